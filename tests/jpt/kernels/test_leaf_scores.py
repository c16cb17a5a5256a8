import numpy as np
import pytest

import pgm_dask as pgm
from pgm_dask.jpt import row_scorer


@pytest.mark.parametrize("room", [1, 2**20])
def test_routing_rows_matches_a_sum_over_all_leaves(penguins, monkeypatch, room):
    monkeypatch.setattr(row_scorer, "_ENTRIES_AT_ONCE", room)
    tree, rng = pgm.learn_jpt(penguins, max_leaves=12)._tree, np.random.default_rng(0)
    tables = [np.column_stack([pieces.dense(np.arange(12)), np.ones(12)]) for pieces in tree.pieces]
    nulls = np.array([[len(pieces.base)] for pieces in tree.pieces])
    cells = np.where(rng.random((8, 200)) < 0.3, nulls, rng.integers(nulls, size=(8, 200)))
    joint = tree.weights[:, None] * np.prod([table[:, row] for table, row in zip(tables, cells, strict=True)], axis=0)
    scorer = row_scorer.RowScorer(tree)
    np.testing.assert_allclose(scorer.log_probabilities(cells), np.log(joint.sum(axis=0)))
    np.testing.assert_array_equal(scorer.likeliest_leaves(cells), joint.argmax(axis=0))
