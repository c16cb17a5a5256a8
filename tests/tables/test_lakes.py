"""On tables that deltalake and pyiceberg write."""

import datetime
import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import LongType

import pgm_dask as pgm
from pgm_dask.tables.opening import open_source

ROWS = pa.table(
    {
        "n": range(60),
        "zip": ["02134", "a b%/c", None] * 20,
        "day": [datetime.date(2024, 1, 1 + i // 30) for i in range(60)],
    }
)


def same(ours, theirs):
    return ours.sort_by("n").to_pylist() == theirs.sort_by("n").to_pylist()


@pytest.fixture
def delta(tmp_path):
    path = tmp_path / "lake house" / "visits"
    write_deltalake(path, ROWS, partition_by=["zip", "day"])
    DeltaTable(path).delete("n < 25")
    write_deltalake(path, ROWS[:1].append_column("added", [[True]]), mode="append", schema_mode="merge")
    return path


@pytest.fixture
def iceberg(tmp_path):
    catalog = SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("clinic")
    table = catalog.create_table("clinic.visits", ROWS.schema)
    with table.update_spec() as spec:
        spec.add_identity("day")
    table.append(ROWS)
    table.delete("n < 25")
    return table


def test_delta_gives_one_snapshot_whatever_is_written_meanwhile(delta, read):
    source, expected = open_source(delta), DeltaTable(delta).to_pyarrow_table()
    DeltaTable(delta).delete()
    assert same(read(source), expected) and len(expected) == 36
    assert source.snapshot == {"format": "delta", "version": 2}
    assert len(read(delta)) == 0


def test_delta_partitions_are_filtered_in_their_types(delta, read):
    source = open_source(delta, filters=[("zip", "=", "02134"), ("day", ">", "2024-01-01"), ("n", "<", 40)])
    assert read(source)["n"].to_pylist() == [30, 33, 36, 39] and len(source.files()) == 1


def test_iceberg_finds_columns_by_their_ids(iceberg, read):
    with iceberg.update_schema() as schema:
        schema.rename_column("n", "number").delete_column("zip")
    with iceberg.update_schema() as schema:
        schema.add_column("zip", LongType())
    with iceberg.update_schema() as schema:
        schema.add_column("n", LongType())
    source = open_source(iceberg.metadata_location, filters=[("number", ">=", 30)])
    expected = iceberg.scan("number >= 30").to_arrow()
    assert read(source).to_pylist() == expected.to_pylist() and expected["zip"].null_count == 30
    assert source.snapshot["version"] == iceberg.current_snapshot().snapshot_id


def test_both_are_read_from_s3(bucket, s3_options, read):
    options = {
        "aws_access_key_id": s3_options["key"],
        "aws_secret_access_key": s3_options["secret"],
        "aws_region": "us-east-1",
    }
    write_deltalake(
        f"{bucket}/d",
        ROWS,
        storage_options=options | {"aws_endpoint_url": s3_options["endpoint_url"], "allow_http": "true"},
    )
    options = {
        "s3.access-key-id": s3_options["key"],
        "s3.secret-access-key": s3_options["secret"],
        "s3.endpoint": s3_options["endpoint_url"],
    }
    catalog = SqlCatalog(
        "lake",
        uri="sqlite:///:memory:",
        warehouse=bucket,
        **options,
        **{"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"},
    )
    catalog.create_namespace("clinic")
    (table := catalog.create_table("clinic.visits", ROWS.schema)).append(ROWS)
    for url in (f"{bucket}/d", table.metadata_location):
        assert same(read(url, storage_options=s3_options), ROWS)
    for url, kind in ((f"{bucket}/d/*.parquet", "Delta"), (f"{table.location()}/data", "Iceberg")):
        with pytest.raises(pgm.DataError, match=f"{kind} table"):
            open_source(url, storage_options=s3_options)


def test_no_path_inside_or_around_a_table_is_read_as_plain_files(delta, iceberg, tmp_path):
    (tmp_path / "hudi" / ".hoodie").mkdir(parents=True)
    pq.write_table(ROWS, tmp_path / "hudi" / "a.parquet")
    (tmp_path / "link").symlink_to(delta / "zip=02134")
    inside = [delta / "zip=02134", delta / "*" / "*" / "*.parquet", DeltaTable(delta).file_uris(), tmp_path / "link"]
    for kind, paths in {
        "Delta": [*inside, delta.parent, [delta, delta], delta.parent / "*" / "zip=02134"],
        "Iceberg": [iceberg.location(), f"{iceberg.location()}/data", tmp_path / "clinic"],
        "Hudi": [tmp_path / "hudi", tmp_path / "hudi" / "a.parquet", tmp_path / "hu*" / "*.parquet"],
    }.items():
        for path in paths:
            with pytest.raises(pgm.DataError, match=f"{kind} table"):
                open_source(path)


def test_deletion_vectors_are_refused_once_there_is_one(tmp_path, read):
    write_deltalake(tmp_path, ROWS, configuration={"delta.enableDeletionVectors": "true"})
    assert len(read(tmp_path)) == 60
    log = tmp_path / "_delta_log" / f"{0:020}.json"
    [add] = [action["add"] for action in map(json.loads, log.read_text().splitlines()) if "add" in action]
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": 36, "cardinality": 2}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}]
    log.with_name(f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(pgm.DataError, match="uses deletion vectors"):
        open_source(tmp_path)


def test_delete_files_are_refused(iceberg):
    """pyiceberg writes none, so one is entered in a manifest by hand."""
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=f"{iceberg.location()}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(19723),
        record_count=1,
        file_size_in_bytes=100,
    )
    deletes.spec_id = iceberg.spec().spec_id
    with iceberg.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(deletes)
    with pytest.raises(pgm.DataError, match="has delete files"):
        open_source(iceberg.metadata_location)


def test_a_missing_extra_is_named(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(pgm.DataError, match=r"extra \[delta\]"):
        open_source(delta)
