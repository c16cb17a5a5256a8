from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pgm_dask as pgm
from pgm_dask.engine.runner import Runner
from pgm_dask.tables import tiling
from pgm_dask.tables.holdout import Holdout, Without, scan, take
from pgm_dask.tables.opening import open_source
from pgm_dask.tables.row_hashes import row_hashes
from tests.pipeline.project import weather


def divided(data, columns, share=0.1, is_key=False, filters=()):
    source = open_source(data, filters=filters)
    [(positions, _)] = scan(Runner(False), source, [Holdout(share, columns, is_key)]).drawn
    return Without(source, positions), take(Runner(False), source, source.schema.names, positions)


def test_the_learner_gets_exactly_the_other_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_BYTES", 20_000)
    table = weather(3000, seed=0)
    table.to_parquet(tmp_path / "data.parquet", row_group_size=700)
    training, held_out = divided(tmp_path / "data.parquet", list(table), filters=[("lane", "<", 3)])
    rest = table[(table["lane"] < 3) & ~table["speed"].isin(held_out["speed"].tolist())]
    assert 150 < len(held_out) < 250
    pgm.learn_bn(training).save(tmp_path / "split.pgm")
    pgm.learn_bn(pa.Table.from_pandas(rest, preserve_index=False)).save(tmp_path / "rest.pgm")
    assert (tmp_path / "split.pgm").read_bytes() == (tmp_path / "rest.pgm").read_bytes()


def test_a_row_keeps_its_side_when_the_table_slides_and_is_shuffled():
    table = weather(4000, seed=0)
    before = set(divided(table[:3000], list(table))[1]["speed"])
    after = set(divided(table[1000:].sample(frac=1, random_state=0), list(table))[1]["speed"])
    common = set(table["speed"][1000:3000])
    assert before & common == after & common and len(after & common) > 150
    assert set(divided(table[:3000], list(table), share=0.05)[1]["speed"]) < before


@pytest.mark.parametrize("tile_bytes", [20_000, 10**8])
def test_copies_of_a_row_go_to_both_sides(monkeypatch, tile_bytes):
    monkeypatch.setattr(tiling, "TILE_BYTES", tile_bytes)
    table = weather(20_000, seed=0)[["sky", "wet"]]
    shares = divided(table, list(table))[1].astype(str).value_counts() / table.astype(str).value_counts()
    np.testing.assert_allclose(shares, 0.1, atol=0.04)


def test_rows_with_one_key_go_together():
    table = weather(3000, seed=0).assign(car=np.arange(3000) % 300)
    assert set(divided(table, ["car"], is_key=True)[1]["car"].value_counts()) == {10}


@pytest.mark.parametrize(
    ("values", "types"),
    [
        ([*range(99), None], [pa.int8(), pa.uint64(), pa.float32(), pa.decimal128(9, 2)]),
        ([Decimal(n) / 10 for n in range(100)], [pa.decimal128(4, 1), pa.decimal128(20, 5)]),
        ([*map(str, range(99)), None], [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]),
        (list(pd.date_range("2024", periods=100)), [pa.timestamp("s"), pa.timestamp("us"), pa.date32()]),
    ],
)
def test_the_stored_type_does_not_change_the_draw(values, types):
    drawn = [
        Holdout(0.5, ["x"], False).drawn(row_hashes(pa.table({"x": pa.array(values, dtype)}), ["x"]), 0)
        for dtype in types
    ]
    assert len({tuple(one.positions) for one in drawn}) == 1 and 30 < len(drawn[0].positions) < 70
