import pytest

import pgm_dask as pgm


@pytest.fixture(scope="module")
def tree(mixed):
    return pgm.learn_jpt(mixed, max_leaves=40, smooth=False)


def test_the_leaves_behind_an_answer_are_those_of_its_rows(tree, mixed):
    leaves = tree.explain({"group": "b"})
    assert leaves["weight"].to_dict() == pytest.approx(dict(tree.assign(mixed[mixed.group == "b"]).value_counts(True)))
    assert leaves["weight"].is_monotonic_decreasing
    assert leaves[["rule", "rows"]].equals(tree.leaves.loc[leaves.index, ["rule", "rows"]])


def test_an_unlikely_row_is_blamed_on_its_odd_column(mixed):
    odd = mixed[mixed.group == "a"][:20].assign(n=90)
    assert (pgm.learn_jpt(mixed).surprise(odd).idxmax(axis=1) == "n").all()


def test_impossible_evidence_and_unknown_leaves_are_refused(tree):
    with pytest.raises(pgm.ImpossibleEvidence):
        tree.explain({"x": pgm.between(100, None)})
    for leaf in (-1, 40, "0"):
        with pytest.raises(pgm.QueryError, match="numbered 0 to 39"):
            tree.profile(leaf)
