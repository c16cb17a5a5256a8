import datetime
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pgm_dask import DataError
from pgm_dask.tables.frames import to_arrow
from pgm_dask.tables.opening import open_source


def lazily(frame, partitions=2):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=partitions, sort=False)


@pytest.mark.parametrize("form", [pd.DataFrame, lazily])
def test_values_stay_as_stored(read, form):
    frame = pd.DataFrame(
        {
            "flag": [None, None, True, False],
            "big": pd.array([2**53 + 1, None, 0, 1], "Int64"),
            7: pd.Categorical(["a", "a", "b", None], ["a", "b", "c"]),
            "x": [0.5, np.nan, np.inf, 1],
        },
        pd.Index([9, 9, 7, 8], name="id"),
    )
    table = read(form(frame))
    assert repr(table.to_pydict()) == repr(
        {
            "flag": [None, None, True, False],
            "big": [2**53 + 1, None, 0, 1],
            "7": ["a", "a", "b", None],
            "x": [0.5, None, np.inf, 1.0],
            "id": [9, 9, 7, 8],
        }
    )
    assert table["7"].combine_chunks().dictionary.to_pylist() == ["a", "b", "c"]
    assert open_source(form(frame)).pandas_types == {"flag": "object", "big": "Int64"}
    assert "id" not in open_source(form(frame.reset_index(drop=True))).schema.names


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table, lazily, lambda frame: lazily(frame, 30)])
def test_large_frames_are_cut_into_bounded_tiles(read, stripes, small_tiles, form):
    frame = pd.DataFrame(np.arange(80_000).reshape(-1, 10), columns=list("abcdefghij"))
    assert read(form(frame)).to_pandas().equals(frame)
    tiles = dask.compute(*(tile for stripe in stripes(open_source(form(frame))) for tile in stripe.tiles))
    assert max(tile.nbytes for tile in tiles) <= small_tiles


def test_a_frame_is_not_copied_and_a_task_carries_only_its_own_slice(stripes):
    frame = pd.DataFrame({"x": np.arange(1_000_000), "y": 1})
    tiles = [stripe.tiles[0] for stripe in stripes(open_source(frame), ["x"], threads=4)]
    assert np.shares_memory(tiles[0].compute()["x"].chunk(0).to_numpy(), frame["x"].to_numpy())
    shipped = pickle.dumps(tiles)
    assert len(tiles) == 4 and len(shipped) < 8_100_000
    assert pickle.loads(shipped)[-1].compute()["x"][-1].as_py() == 999_999


def test_unknown_categories_and_empty_partitions(read):
    frame = lazily(pd.DataFrame({"n": range(6), "label": list("aabbcd")}), 3).astype({"label": "category"})
    table = read(frame[~frame.n.between(2, 3)])
    assert pa.types.is_dictionary(table["label"].type)
    assert table["label"].to_pylist() == list("aacd")
    assert len(read(frame[frame.n < 0])) == 0


def test_a_frame_persisted_on_a_cluster_that_is_not_the_default(client):
    frame = client.persist(lazily(pd.DataFrame({"flag": [None, None, True, False]})))
    source = open_source(frame)
    (stripe,) = source.stripes(["flag"], threads=2, compute=lambda tasks: client.compute(tasks, sync=True))
    assert client.compute(stripe.tiles[0], sync=True)["flag"].to_pylist() == [None, None, True, False]


def test_a_dask_frame_that_gives_other_rows_the_second_time_is_refused(stripes):
    sizes = [3, 2]
    frame = dd.from_map(lambda _: pd.DataFrame({"x": range(sizes.pop())}), [0], meta={"x": "int64"})
    with pytest.raises(DataError, match="other rows"):
        stripes(open_source(frame))[0].tiles[0].compute()


def test_a_dask_frame_whose_partitions_break_its_dtypes_is_refused(read):
    frame = dd.from_map(lambda value: pd.DataFrame({"x": [value]}), [1, 1.5], meta={"x": "int64"})
    with pytest.raises(DataError, match="'x' of a partition"):
        read(frame)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [1, "1"]}), "'x' mixes values of types int, str"),
        (pd.DataFrame({"x": [True, 2]}), "'x' mixes"),
        (pd.DataFrame({"x": ["a", b"a"]}), "'x' mixes"),
        (pd.DataFrame({"x": [0.5, True]}), "'x' mixes"),
        (pd.DataFrame({"x": [datetime.date.min, datetime.datetime.max]}), "'x' mixes"),
        (pd.DataFrame({"x": [1j]}), "'x' cannot be read"),
        (pd.DataFrame({"x": [2**70]}), "'x' cannot be read"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "is named 'x'"),
        (pd.DataFrame({1: [1], "1": [2]}), "is named '1'"),
    ],
)
def test_columns_without_one_type_or_name(frame, message):
    with pytest.raises(DataError, match=message):
        to_arrow(frame)


def test_intervals_from_cut_become_ordered_labels():
    column = to_arrow(pd.DataFrame({"x": pd.cut([11, 1], [0, 2, 10, 20])}))["x"].combine_chunks()
    assert column.dictionary.to_pylist() == ["(0, 2]", "(2, 10]", "(10, 20]"] and column.type.ordered
    assert column.to_pylist() == ["(10, 20]", "(0, 2]"]


def test_an_index_that_repeats_a_column_sparse_columns_and_no_columns():
    frame = pd.DataFrame({"id": [3, 1], "s": pd.arrays.SparseArray([0, 2])}).set_index("id", drop=False)
    assert to_arrow(frame).to_pydict() == {"id": [3, 1], "s": [0, 2]}
    assert to_arrow(pd.DataFrame(index=range(3))).shape == (3, 0)
