import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgm_dask as pgm
from pgm_dask.engine import runner
from pgm_dask.learning import coding
from pgm_dask.learning.packing import Packed
from pgm_dask.tables import tiling
from pgm_dask.tables.parquet import decoding


@pytest.mark.parametrize(("most", "bits"), [(0, 1), (1, 1), (2, 2), (3, 2), (4, 4), (15, 4), (16, 8), (255, 8)])
@given(rows=st.integers(1, 70))
def test_codes_come_back_from_the_fewest_bits(most, bits, rows):
    codes = np.random.default_rng(rows).integers(0, most + 1, rows, dtype=np.int32)
    packed = Packed(codes, most)
    assert packed.unpack(np.empty(rows, np.uint8)).tolist() == codes.tolist()
    assert packed.take(np.arange(rows, dtype=np.uint32)[::-1]).tolist() == codes[::-1].tolist()
    assert packed.nbytes == np.ceil(rows * bits / 8)


@pytest.mark.parametrize(("columns", "is_large", "passes"), [(["label"], True, 1), (None, False, 1), (None, True, 2)])
def test_files_are_read_once_unless_the_table_is_large_and_bulky(tmp_path, monkeypatch, columns, is_large, passes):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"label": random.choice(["a", "b", None], 999), "amount": random.normal(size=999)})
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = pgm.mutual_information(frame, columns=columns)
    reads, decode = [], decoding._decode
    monkeypatch.setattr(decoding, "_decode", lambda *arguments: reads.append(1) or decode(*arguments))
    monkeypatch.setattr(runner, "MOST_TASK_BYTES", 100 if is_large else 10**6)
    pd.testing.assert_frame_equal(pgm.mutual_information(tmp_path, columns=columns), expected, check_exact=True)
    assert len(reads) == passes


@pytest.mark.parametrize("learner", [pgm.learn_bn, pgm.learn_jpt])
@pytest.mark.parametrize("group_rows", [100, 2_000])
@pytest.mark.parametrize("task_bytes", [100, 10**6])
def test_tiles_blocks_and_packing_leave_no_trace(tmp_path, monkeypatch, learner, group_rows, task_bytes):
    random = np.random.default_rng(0)
    count = random.integers(0, 3, 2_000)
    frame = pd.DataFrame({"count": count, "label": np.array(["a", "b", None])[count], "amount": random.normal(count)})
    frame.to_parquet(path := tmp_path / "rows.parquet", row_group_size=group_rows)
    learner(path).save(tmp_path / "whole.pgm")
    monkeypatch.setattr(tiling, "TILE_BYTES", 40 * group_rows // 3)
    monkeypatch.setattr(coding, "_BLOCK_BYTES", 300)
    monkeypatch.setattr(runner, "MOST_TASK_BYTES", task_bytes)
    learner(path).save(tmp_path / "cut.pgm")
    assert (tmp_path / "cut.pgm").read_bytes() == (tmp_path / "whole.pgm").read_bytes()
