import dask
import pyarrow as pa
import pytest

from pgm_dask.tables import tiling
from pgm_dask.tables.opening import open_source


def compute(tasks):
    return dask.compute(*tasks, scheduler="sync")


@pytest.fixture
def stripes():
    def stripes(source, columns=None, threads=2):
        return source.stripes(source.schema.names if columns is None else columns, threads=threads, compute=compute)

    return stripes


@pytest.fixture
def read(stripes):
    """The whole table through its tiles, after checking that they keep their promises and that `frame` agrees."""

    def read(data, **options):
        source = open_source(data, **options)
        tables = [pa.Table.from_batches([], source.schema)]
        for stripe in stripes(source):
            tiles = compute(stripe.tiles)
            assert stripe.start == sum(map(len, tables))
            assert stripe.rows > 0 and {len(tile) for tile in tiles} == {stripe.rows}
            assert [name for tile in tiles for name in tile.column_names] == source.schema.names
            columns = [column for tile in tiles for column in tile.columns]
            tables.append(pa.table(columns, names=source.schema.names).cast(source.schema))
        table = pa.concat_tables(tables)
        frame = source.frame().compute(scheduler="sync")
        assert [dtype.pyarrow_dtype for dtype in frame.dtypes] == source.schema.types
        for name in table.column_names:
            assert repr(plain(frame[name].array.__arrow_array__())) == repr(plain(table[name]))
        source.check_unchanged()
        return table

    return read


def plain(column):
    return (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).to_pylist()


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_BYTES", 40_000)
    monkeypatch.setattr(tiling, "SMALLEST_TILE_BYTES", 1_000)
    return tiling.TILE_BYTES
