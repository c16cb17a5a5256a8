import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgm_dask as pgm
from pgm_dask.engine import runner
from pgm_dask.engine.packing import Packed
from pgm_dask.engine.reading import pieces


@pytest.mark.parametrize(("most", "bits"), [(0, 1), (1, 1), (2, 2), (3, 2), (4, 4), (15, 4), (16, 8), (255, 8)])
@given(rows=st.integers(1, 70))
def test_codes_come_back_from_the_fewest_bits(most, bits, rows):
    codes = np.random.default_rng(rows).integers(0, most + 1, rows, dtype=np.int32)
    packed = Packed(codes, most)
    assert packed.unpack(np.empty(rows, np.uint8)).tolist() == codes.tolist()
    assert packed.nbytes == np.ceil(rows * bits / 8)


@pytest.mark.parametrize(("columns", "is_large", "passes"), [(["label"], True, 1), (None, False, 1), (None, True, 2)])
def test_files_are_read_once_unless_the_table_is_large_and_bulky(tmp_path, monkeypatch, columns, is_large, passes):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"label": random.choice(["a", "b", None], 999), "amount": random.normal(size=999)})
    frame.to_parquet(tmp_path / "rows.parquet")
    expected = pgm.mutual_information(frame, columns=columns)
    reads, decode = [], pieces._decode
    monkeypatch.setattr(pieces, "_decode", lambda *arguments: reads.append(1) or decode(*arguments))
    monkeypatch.setattr(runner, "MOST_TASK_BYTES", 100 if is_large else 10**6)
    pd.testing.assert_frame_equal(pgm.mutual_information(tmp_path, columns=columns), expected, check_exact=True)
    assert len(reads) == passes
