"""Against an S3 server on loopback."""

import io
import os
import traceback
import zipfile

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest

import pgm_dask as pgm
from pgm_dask import DataError
from pgm_dask.tables.opening import open_source
from pgm_dask.tables.writing import write_parquet
from tests.s3 import SECRET


def parquet(*values):
    return pd.DataFrame({"x": values}).to_parquet()


def counting(rows, partitions):
    return dd.from_pandas(pd.DataFrame({"n": range(rows)}), npartitions=partitions)


@pytest.mark.filterwarnings("error::pgm_dask.DataWarning")
def test_a_dataset_is_read_and_watched(s3, bucket, s3_options, read, stripes):
    files = {"k=01/a [é].parquet": parquet("a", "b"), "k=02/000_0": parquet("c"), "_SUCCESS": b"", "k=03/": b""}
    for name, content in files.items():
        s3.call_s3("put_object", Bucket=bucket[5:], Key=f"data/{name}", Body=content)
    for url in (f"{bucket}/data", f"{bucket}/data/", f"{bucket}/data/k=*"):
        assert read(url, storage_options=s3_options).to_pydict() == {"x": ["a", "b", "c"], "k": ["01", "01", "02"]}
    source = open_source(f"{bucket}/data", storage_options=s3_options)
    tile = stripes(source)[0].tiles[0]
    assert source.files()[1].path == f"{bucket}/data/k=02/000_0"
    assert SECRET not in repr([source.name, source.files(), dict(tile.dask)])
    s3.pipe_file(f"{bucket}/data/k=02/000_0", parquet("d"))
    for attempt in (tile.compute, source.check_unchanged):
        with pytest.raises(DataError, match="000_0 changed"):
            attempt()


def test_csv_and_a_row_group_in_pieces(s3, bucket, s3_options, read, small_tiles):
    s3.pipe_file(f"{bucket}/a.csv", b"x;y\n1;a\n")
    assert read(f"{bucket}/a.csv", storage_options=s3_options).to_pydict() == {"x": [1], "y": ["a"]}
    s3.pipe_file(f"{bucket}/a.parquet", parquet(*range(12_000)))
    assert read(f"{bucket}/a.parquet", storage_options=s3_options)["x"].to_pylist() == list(range(12_000))


def test_failures_name_the_url_and_no_secret(s3, bucket, s3_options):
    s3.pipe_file(f"{bucket}/cut.parquet", parquet(1)[:-9])
    with_password = f"s3://me:{SECRET}@{bucket[5:]}/absent"
    for url, cause in (
        (f"{bucket}/cut.parquet", "truncated"),
        (f"{bucket}/absent", "no file"),
        (with_password, "reach"),
    ):
        with pytest.raises(DataError, match=cause) as caught:
            open_source(url, storage_options=s3_options)
        assert bucket in str(caught.value)
        assert SECRET[:10] not in "".join(traceback.format_exception(caught.value))


def test_workers_read_and_write_and_an_output_is_replaced(s3, bucket, s3_options, client):
    client.run(lambda: os.environ.update(AWS_EC2_METADATA_DISABLED="true"))
    write_parquet(counting(9, 3), f"{bucket}/out", storage_options=s3_options)
    s3.pipe_file(f"{bucket}/in.parquet", parquet(4, 5))
    source = open_source(f"{bucket}/in.parquet", storage_options=s3_options)
    assert (
        write_parquet(source.frame(), f"{bucket}/out/", client=client, storage_options=s3_options, source=source).rows
        == 2
    )
    assert pd.read_parquet(f"{bucket}/out", storage_options=s3_options).to_dict("list") == {"x": [4, 5]}
    assert len(s3.find(bucket)) == 3
    again = open_source(f"{bucket}/out", storage_options=s3_options)
    for url, cause in (
        (f"{bucket}/out", "own input"),
        (bucket, "top of a bucket"),
        ("s3://absent/out", "Cannot write"),
    ):
        with pytest.raises(DataError, match=cause):
            write_parquet(again.frame(), url, storage_options=s3_options, source=again)


def test_a_model_goes_from_bucket_to_bucket_without_its_credentials(s3, bucket, s3_options):
    s3.pipe_file(f"{bucket}/in.parquet", parquet("a", "a", "a", "b"))
    model = pgm.learn_bn(f"{bucket}/in.parquet", storage_options=s3_options, smooth=False)
    model.save(f"{bucket}/model.pgm", storage_options=s3_options)
    assert pgm.load(f"{bucket}/model.pgm", storage_options=s3_options).probability({"x": "a"}) == pytest.approx(0.75)
    with zipfile.ZipFile(io.BytesIO(s3.cat_file(f"{bucket}/model.pgm"))) as archive:
        assert not any(SECRET[:10].encode() in archive.read(name) for name in archive.namelist())


def test_a_replacement_cut_short_does_not_look_whole(s3, bucket, s3_options, monkeypatch):
    url = f"{bucket}/out"
    write_parquet(counting(9, 3), url, storage_options=s3_options)
    with monkeypatch.context() as patch:
        patch.setattr(s3, "cp_file", lambda *paths: 1 / 0)
        with pytest.raises(DataError, match="Cannot write"):
            write_parquet(counting(2, 1), url, storage_options=s3_options)
    with pytest.raises(pa.ArrowInvalid, match="incomplete"):
        pd.read_parquet(url, storage_options=s3_options)
    with pytest.raises(DataError, match="incomplete"):
        open_source(url, storage_options=s3_options)
    write_parquet(counting(2, 1), url, storage_options=s3_options)
    assert pd.read_parquet(url, storage_options=s3_options)["n"].tolist() == [0, 1]


@pytest.mark.parametrize("cache", ["filecache", "simplecache"])
def test_a_cached_url_reaches_the_store_and_is_never_stale(s3, bucket, s3_options, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url, options = f"{cache}::{bucket}", {"s3": s3_options}
    for label in "ab":
        s3.pipe_file(f"{bucket}/in.parquet", parquet(label))
        pgm.learn_bn(f"{url}/in.parquet", storage_options=options).save(f"{url}/model.pgm", options)
        for model in (pgm.load(f"{bucket}/model.pgm", s3_options), pgm.load(f"{url}/model.pgm", options)):
            assert list(model.posterior("x").probabilities) == [label]
    write_parquet(counting(2, 1), f"{url}/out", storage_options=options)
    assert len(pd.read_parquet(f"{bucket}/out", storage_options=s3_options)) == 2 and not os.listdir()
