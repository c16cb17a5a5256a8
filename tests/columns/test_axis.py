import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pgm_dask.columns.axis import Axis

NOON = pd.Timestamp("2024-03-01 12:00")


@pytest.mark.parametrize(
    ("dtype", "origin", "values"),
    [
        (pa.float32(), 0, [0.1, -3e30]),
        (pa.int8(), 0, [-128, 127]),
        (pa.int64(), 2**62, [2**62 + 1, 2**62 - 3]),
        (pa.uint64(), 2**64 - 9, [2**64 - 1, 2**64 - 20]),
        (pa.decimal128(6, 2), 0, [Decimal("0.10"), Decimal("-9999.98")]),
        (pa.date32(), 19_000, [dt.date(2024, 2, 29), dt.date(1900, 1, 1)]),
        (pa.date64(), 19_000 * 86_400_000, [dt.date(2024, 2, 29)]),
        (pa.timestamp("ns"), NOON.value, [NOON + pd.Timedelta(7, "ns")]),
        (pa.timestamp("s", "Asia/Tokyo"), 0, [NOON.tz_localize("Asia/Tokyo")]),
        (pa.time64("us"), 0, [dt.time(23, 59, 59, 999_999)]),
        (pa.duration("ms"), 0, [dt.timedelta(days=-2, milliseconds=1)]),
    ],
)
def test_values_survive_the_trip(dtype, origin, values):
    axis, array = Axis(dtype, origin), pa.array([*values, None], dtype)
    positions = axis.positions(array)
    assert axis.values(positions).equals(array)
    assert [axis.position(value) for value in values] == pytest.approx(positions[:-1], rel=1e-14, abs=0)


@pytest.mark.parametrize("midnight", ["2024-03-02", dt.date(2024, 3, 2), np.datetime64("2024-03-02")])
def test_coarser_values_are_placed_exactly_on_a_finer_axis(midnight):
    assert Axis(pa.timestamp("ns"), NOON.value).position(midnight) == 12 * 3600


def test_a_time_without_a_zone_is_read_on_the_columns_clock():
    axis = Axis(pa.timestamp("us", "Asia/Tokyo"))
    assert axis.position("2024-03-01 12:00") == axis.position(pd.Timestamp("2024-03-01 03:00", tz="UTC"))


def test_positions_beyond_a_type_come_back_as_its_ends():
    far = np.array([-1e30, 1e30])
    assert Axis(pa.uint8()).values(far).to_pylist() == [0, 255]
    assert [day.year for day in Axis(pa.date32(), 19_000).values(far).to_pylist()] == [1, 9999]
    assert Axis(pa.time32("s")).values(far).to_pylist() == [dt.time(0), dt.time(23, 59, 59)]


@pytest.mark.parametrize(("dtype", "value"), [(pa.float64(), "3"), (pa.float64(), True), (pa.date32(), 3)])
def test_a_value_of_another_family_is_refused(dtype, value):
    with pytest.raises(TypeError):
        Axis(dtype).position(value)
