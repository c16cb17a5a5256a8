import datetime
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from pgm_dask import DataError, SettingsError
from pgm_dask.tables.opening import open_source

n = np.arange(3000)
FRAME = pd.DataFrame(
    {
        "n": n,
        "small": pd.array(np.where(n % 7, n % 100, None), "Int8"),
        "x": np.where(n % 5, n / 10, np.nan).astype("float32"),
        "label": np.array(["a", "b", "7"])[n // 1000],
        "grade": pd.Categorical(np.array(["low", "high"])[n % 2]),
        "flag": n % 3 == 0,
        "at": pd.date_range("2024-01-01", periods=len(n), freq="h", tz="Asia/Tokyo"),
        "day": pd.date_range("2024-01-01", periods=len(n)).date,
        "price": [decimal.Decimal(int(i)) / 4 for i in n],
    }
)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([("n", ">=", "2500"), ("flag", "==", "true")], (n >= 2500) & FRAME.flag),
        ([("small", "<", 17.5)], FRAME.small < 17.5),
        ([("small", "!=", 1000)], FRAME.small.notna()),
        ([("small", "not in", [1, 2])], (FRAME.small != 1) & (FRAME.small != 2)),
        ([("x", "=", 0.1)], n == 1),
        ([("x", "!=", 0.1)], (n != 1) & (n % 5 > 0)),
        ([("label", "in", ["a", 7])], FRAME.label != "b"),
        ([("grade", "=", "low")], n % 2 == 0),
        ([("at", "<", "2024-01-02")], n < 24),
        ([("at", "<", datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC))], n < 9),
        ([("day", "<=", datetime.date(2024, 1, 3))], n < 3),
        ([("day", ">", "2024-01-03")], n > 2),
        ([("price", "<", 0.6)], n < 3),
        ([("label", "in", [])], n < 0),
    ],
)
def test_filters_choose_the_rows_that_pandas_does(tmp_path, stripes, small_tiles, filters, expected):
    FRAME.to_parquet(tmp_path / "a.parquet", row_group_size=700)
    expected = n[pd.array(expected, "boolean").to_numpy(bool, na_value=False)].tolist()
    for data in (tmp_path, FRAME, dd.from_pandas(FRAME.convert_dtypes(dtype_backend="pyarrow"), npartitions=2)):
        source = open_source(data, filters=filters)
        found = stripes(source, ["n"])
        assert [i for stripe in found for i in stripe.tiles[0].compute()["n"].to_pylist()] == expected
        assert sum(stripe.rows for stripe in found) == len(expected)
        assert source.frame(["n"]).compute()["n"].tolist() == expected


def test_folders_that_a_filter_rules_out_are_neither_read_nor_watched(tmp_path, read):
    FRAME[["n", "label"]].to_parquet(tmp_path, partition_cols=["label"])
    assert len(read(tmp_path, filters=[("label", "=", "absent")])) == 0
    (tmp_path / "label=a" / "0.parquet").write_text("being written")
    source = open_source(tmp_path, filters=[("label", "=", "b")])
    assert read(source)["n"].to_pylist() == list(range(1000, 2000))
    assert len(source.files()) == 1
    (tmp_path / "label=a" / "late.parquet").write_text("being written")
    source.check_unchanged()
    (tmp_path / "label=b" / "late.parquet").write_text("being written")
    with pytest.raises(DataError, match="was added"):
        source.check_unchanged()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (("lable", "=", "a"), "Did you mean 'label'"),
        (("n", "~", 1), "operator '~'"),
        (("n", "in", 1), "take a list"),
        (("n", "=", "many"), "cannot compare 'many'"),
        (("n", "=", None), "cannot compare None"),
        (("day", "<", "01/02/2024"), "cannot compare '01/02/2024'"),
        (("at", "<", 2024), "cannot compare 2024"),
    ],
)
def test_filters_that_make_no_sense(condition, message):
    with pytest.raises(SettingsError, match=message):
        open_source(FRAME, filters=[condition])
