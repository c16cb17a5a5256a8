import datetime
import decimal
import os
import re

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pgm_dask import DataError, DataWarning, learn_jpt
from pgm_dask.tables.files import File
from pgm_dask.tables.opening import open_source
from pgm_dask.tables.parquet import footers


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def numbered(rows):
    n = np.arange(rows)
    return pa.table({"n": n, "half": n / 2, "label": np.array(["a", "bb", "ccc"])[n % 3], "odd": n % 2 == 1})


@pytest.mark.parametrize(("files", "group_rows"), [(1, 20_000), (1, 7_001), (1, 300), (40, 500), (3, 6_000)])
def test_any_layout_gives_the_same_rows_in_bounded_tiles(tmp_path, read, stripes, small_tiles, files, group_rows):
    table = numbered(20_000)
    for i, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        write(tmp_path / f"{i:03}.parquet", table.take(rows), row_group_size=group_rows)
    assert read(tmp_path).equals(table)
    source = open_source(tmp_path)
    tiles = dask.compute(*(tile for stripe in stripes(source) for tile in stripe.tiles))
    assert small_tiles / 4 < max(tile.nbytes for tile in tiles) <= small_tiles
    assert source.frame().memory_usage_per_partition(index=False).max().compute() <= small_tiles * 1.1


def test_small_files_share_a_stripe_and_one_row_group_is_shared_among_threads(tmp_path, stripes):
    for i in range(50):
        write(tmp_path / "small" / f"{i}.parquet", numbered(10))
    assert [len(stripe.tiles) for stripe in stripes(open_source(tmp_path / "small"))] == [1]
    (stripe,) = stripes(open_source(write(tmp_path / "one.parquet", numbered(400_000))), threads=4)
    assert len(stripe.tiles) >= 3


def test_long_text_in_a_dictionary_counts_at_its_decoded_size(tmp_path, small_tiles):
    frame = open_source(write(tmp_path / "a.parquet", {"text": ["x" * 1000] * 1000})).frame()
    assert frame.memory_usage_per_partition(index=False).max().compute() <= small_tiles * 1.1


def test_text_arrives_in_dictionaries_from_a_dask_dataframe_under_fresh_keys(tmp_path, stripes):
    source = open_source(write(tmp_path / "a.parquet", numbered(9)))
    first, second = (stripes(source, ["label"])[0].tiles[0] for _ in range(2))
    assert pa.types.is_dictionary(first.compute()["label"].type)
    assert source.schema.field("label").type == pa.string()
    assert sorted(map(dask.utils.key_split, first.dask)) == ["read-arrow", "read-parquet"]
    assert not set(first.dask) & set(second.dask)


def test_two_thousand_columns(tmp_path, read):
    table = pa.table({f"c{i}": [i, None] for i in range(2000)})
    assert read(write(tmp_path / "wide.parquet", table)).equals(table)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01", "1"], ["01", "1"]),
        (["1.0", "1.00"], ["1.0", "1.00"]),
        (["10", "9", "__HIVE_DEFAULT_PARTITION__"], [10, 9, None]),
        (["0.5", "1.0"], [0.5, 1.0]),
        (["2024-02-29"], [datetime.date(2024, 2, 29)]),
        (["2024-02-29 10%3A30%3A00"], [datetime.datetime(2024, 2, 29, 10, 30)]),
        (["false", "true"], [False, True]),
        (["NA", "a%2Fb=c", "é"], ["NA", "a/b=c", "é"]),
        (["__HIVE_DEFAULT_PARTITION__"], [None]),
    ],
)
def test_hive_keys(tmp_path, read, values, expected):
    for i, value in enumerate(values):
        write(tmp_path / "run=7" / f"k={value}" / "part.parquet", {"i": [i]})
    listed = sorted((tmp_path / "run=7").glob("*/*"))
    for data in [tmp_path / "run=7", tmp_path / "run=7" / "k=*"] + [listed] * (len(listed) > 1):
        assert repr(read(data).to_pydict()) == repr({"i": list(range(len(values))), "k": expected})


def test_a_hive_key_that_pandas_wrote_as_text_stays_text(tmp_path, read, stripes):
    pd.DataFrame({"k": ["1", "2"], "_n": [1, 2], "x": [5, 6]}).to_parquet(tmp_path, partition_cols=["k", "_n"])
    assert read(tmp_path).to_pydict() == {"x": [5, 6], "k": ["1", "2"], "_n": [1, 2]}
    assert stripes(open_source(tmp_path), ["k"])[0].tiles[0].compute().to_pydict() == {"k": ["1", "2"]}


def test_spark_leftovers_and_files_without_an_extension(tmp_path, read):
    folder = tmp_path / "_données [2024] *"
    write(folder / "000000_0", {"x": [1]})
    write(folder / "part-1.snappy.parquet", {"x": [2]})
    write(folder / "no rows.parquet", {"x": pa.array([], pa.string())})
    write(folder / "_temporary" / "0" / "part-9.parquet", {"x": [9]})
    for name in ("_SUCCESS", ".part-1.snappy.parquet.crc", "_metadata", "k=1_$folder$"):
        (folder / name).write_text("not data")
    assert read(folder).to_pydict() == {"x": [1, 2]}
    (folder / "README.md").write_text("About")
    (folder / "zero.parquet").touch()
    with pytest.warns(DataWarning, match=r"README\.md.*zero\.parquet"):
        assert read(folder).to_pydict() == {"x": [1, 2]}


def test_files_are_read_once_in_the_order_of_their_paths(tmp_path, read):
    a, b = write(tmp_path / "a.parquet", {"x": [1]}), write(tmp_path / "b.parquet", {"x": [2]})
    assert read([b, f"file://{a}", tmp_path]).to_pydict() == {"x": [1, 2]}


def test_another_filesystem(tmp_path, read):
    url = f"memory://{tmp_path.name}"
    pd.DataFrame({"x": [1]}).to_parquet(f"{url}/a.parquet")
    assert read(url).to_pydict() == {"x": [1]}


def test_links_are_followed(tmp_path, read):
    write(tmp_path / "store" / "a.parquet", {"x": [1]})
    write(tmp_path / "data" / "c.parquet", {"x": [2]})
    (tmp_path / "data" / "a.parquet").symlink_to(tmp_path / "store" / "a.parquet")
    (tmp_path / "data" / "b").symlink_to(tmp_path / "store")
    (tmp_path / "latest").symlink_to(tmp_path / "data")
    assert read(tmp_path / "data").to_pydict() == read(tmp_path / "latest").to_pydict() == {"x": [1, 1, 2]}


NOON = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1], pa.int8()), pa.array([2**53 + 1, None])),
        (pa.array([200], pa.uint8()), pa.array([-1], pa.int8())),
        (pa.array([1]), pa.array([0.5, float("inf")], pa.float32())),
        (pa.array(["a"], pa.large_string()), pa.array(["b"], pa.string_view())),
        (pa.array(["a", "b"]).dictionary_encode(), pa.array(["c", "b"]).dictionary_encode()),
        (pa.array(["a"]), pa.array(["c"]).dictionary_encode()),
        (pa.array([decimal.Decimal("1.5")]), pa.array([decimal.Decimal("100.25")])),
        (pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")), pa.array([NOON], pa.timestamp("us", "UTC"))),
        (pa.nulls(2), pa.array(["a"])),
        (pa.nulls(2, pa.float64()), pa.array(["a"])),
        (pa.nulls(2, pa.float64()), pa.array([2**53 + 1])),
        (pa.nulls(2, pa.string()), pa.array([True])),
        (pa.nulls(2, pa.string()).dictionary_encode(), pa.array([1.5])),
        (pa.nulls(2, pa.int32()), pa.array(["a"]).dictionary_encode()),
    ],
)
def test_types_that_drift_keep_their_values(tmp_path, read, first, second):
    for one, other in ((first, second), (second, first)):
        write(tmp_path / "a.parquet", {"x": one})
        write(tmp_path / "b.parquet", {"x": other})
        assert read(tmp_path)["x"].to_pylist() == one.to_pylist() + other.to_pylist()


def test_columns_that_move_come_and_go(tmp_path, read):
    write(tmp_path / "a.parquet", {"x": [1], "gone": ["g"], "a.b": [0]})
    write(tmp_path / "b.parquet", {"new": ["n"], "a.b": [5], "x": [2]})
    assert read(tmp_path).to_pydict() == {"x": [1, 2], "gone": ["g", None], "a.b": [0, 5], "new": [None, "n"]}


@pytest.mark.parametrize("other", [pa.array(["one"]), pa.array([0.5])])
def test_types_that_cannot_agree_name_the_column_and_the_file(tmp_path, read, other):
    write(tmp_path / "a.parquet", {"x": [2**53 + 1]})
    write(tmp_path / "b.parquet", {"x": other})
    with pytest.raises(DataError, match=r"'x'.*a\.parquet"):
        read(tmp_path)


def test_what_pandas_stored(tmp_path, read):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["low", "low", "high"], ["low", "unused", "high"], ordered=True),
            "class": pd.Categorical([3, 1, 3]),
            "big": pd.array([2**60 + 1, None, 0], "Int64"),
        }
    )
    frame.to_parquet(tmp_path / "a.parquet", index=True)
    table = read(tmp_path)
    assert table.to_pydict() == {"grade": ["low", "low", "high"], "class": [3, 1, 3], "big": [2**60 + 1, None, 0]}
    assert table["grade"].type.ordered and pa.types.is_dictionary(table["class"].type)
    assert table["grade"].combine_chunks().dictionary.to_pylist() == ["low", "unused", "high"]
    assert open_source(tmp_path).pandas_types == {"big": "Int64"}


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 40_005, 2, name="id"), pd.Index(np.arange(20_000) ** 2, name="id")])
def test_a_named_index_is_a_column(tmp_path, read, small_tiles, index):
    frame = pd.DataFrame({"x": 1.0}, index)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=7_000)
    for data in (tmp_path, frame, pa.table(frame)):
        assert read(data)["id"].to_pylist() == list(index)


def test_no_rows_give_no_stripes(tmp_path, read, stripes):
    path = write(tmp_path / "a.parquet", numbered(0))
    assert stripes(open_source(path)) == []
    assert read(path).column_names == ["n", "half", "label", "odd"]


def test_what_cannot_be_read_is_named(tmp_path, read):
    whole = write(tmp_path / "a.parquet", numbered(1000)).read_bytes()
    for content, cause in (
        (whole[:-100], "truncated"),
        (whole[:4], "truncated"),
        (whole[:4] + bytes(500) + whole[504:], "Cannot read"),
        (whole[:-200] + bytes(192) + whole[-8:], "Cannot read"),
    ):
        (tmp_path / "b.parquet").write_bytes(content)
        with pytest.raises(DataError, match=cause) as caught:
            read(tmp_path)
        assert "b.parquet" in str(caught.value)
    write(tmp_path / "b.parquet", pa.table([[1], [2]], names=["x", "x"]))
    with pytest.raises(DataError, match=r"b\.parquet is named 'x'"):
        read(tmp_path)


def test_paths_without_usable_data(tmp_path):
    for data in (tmp_path / "absent", tmp_path / "*.parquet", tmp_path):
        with pytest.raises(DataError, match=f"There is no .*{re.escape(str(data))}"):
            open_source(data)
    for data in (None, [], "", np.zeros(3), [pd.DataFrame()]):
        with pytest.raises(DataError, match="Give a path"):
            open_source(data)
    write(tmp_path / "a.parquet", {"x": [1]})
    (tmp_path / "a.csv").write_text("x\n1\n")
    with pytest.raises(DataError, match="both Parquet"):
        open_source(tmp_path)
    write(tmp_path / "_delta_log" / "0.checkpoint.parquet", {"x": [1]})
    with pytest.raises(DataError, match="Delta table"):
        open_source(tmp_path)


def test_changed_input_is_refused_by_the_driver_and_by_a_task_run_again(tmp_path, stripes):
    path = write(tmp_path / "a.parquet", {"x": [1]})
    source = open_source(tmp_path)
    tile, frame = stripes(source)[0].tiles[0], source.frame()
    (tmp_path / "_SUCCESS").touch()
    source.check_unchanged()

    added = write(tmp_path / "b.parquet", {"x": [2]})
    with pytest.raises(DataError, match=r"b\.parquet was added"):
        source.check_unchanged()
    added.unlink()
    assert tile.compute().to_pydict() == {"x": [1]}

    os.utime(write(path, {"x": [3]}), (0, 0))
    for attempt in (tile.compute, frame.compute, source.check_unchanged):
        with pytest.raises(DataError, match=r"a\.parquet changed"):
            attempt()
    path.unlink()
    for attempt in (tile.compute, source.check_unchanged):
        with pytest.raises(DataError, match=r"a\.parquet was removed"):
            attempt()


def test_the_files_of_other_writers_read_as_arrow_reads_them(shared, read):
    paths = sorted((shared / "parquet-testing").glob("*.parquet"))
    assert len(paths) > 30
    for path in paths:
        expected, table = pq.read_table(path, coerce_int96_timestamp_unit="us"), read(path)
        assert (table.column_names, len(table)) == (expected.column_names, len(expected))
        for name in table.column_names:
            if not pa.types.is_floating(table[name].type):  # NaN differs from itself
                assert table[name].equals(expected[name]), (path, name)
    spark = read(shared / "parquet-testing" / "int96_from_spark.parquet")
    assert spark[0][2].as_py().year == 9999


def test_workers_read_the_footers_of_many_files(tmp_path, read, client, monkeypatch):
    monkeypatch.setattr(footers, "_FILES_A_TASK", 2)
    for number in range(7):  # one has no values, under a type of its own
        x = pa.array([number, 10], pa.int64()) if number != 3 else pa.nulls(2, pa.string())
        pq.write_table(pa.table({"file": [number] * 2, "x": x}), tmp_path / f"{number}.parquet")
    filters = [("file", ">", 1)]
    expected, opened, open_file = read(tmp_path, filters=filters), [], File.open
    with monkeypatch.context() as patch:
        patch.setattr(File, "open", lambda file: opened.append(file.path) or open_file(file))
        source = open_source(tmp_path, filters=filters, connect=lambda: client)
    assert opened == [str(tmp_path / "0.parquet")] and read(source) == expected and len(expected) == 10
    (tmp_path / "5.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(DataError, match=r"5\.parquet has no Parquet footer"):
        learn_jpt(tmp_path, client=client)
