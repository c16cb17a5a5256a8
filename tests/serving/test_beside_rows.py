"""What the page is told of the training rows, against pandas."""

import numpy as np
import pandas as pd
import pytest

import pgm_dask as pgm
from pgm_dask.serving.answers import Answers
from pgm_dask.serving.requests import Request


@pytest.fixture(scope="module")
def rows():
    """Shop c is like the whole, so a model with no edges misses only a and b."""
    rng, size = np.random.default_rng(0), 3000
    shop = rng.choice(["a", "b", "c"], size)
    left = rng.random(size) < pd.Series(shop).map({"a": 0.2, "b": 0.8, "c": 0.5})
    spend = np.where(rng.random(size) < 0.3, 0, rng.lognormal(4, 1, size)).round(2)
    return pd.DataFrame({"shop": shop, "left": left, "spend": spend})


@pytest.fixture(scope="module")
def ask(rows):
    answers = Answers(model := pgm.fit_bn(rows, []), "", "left")

    def ask(*given):
        found = answers.distributions(Request(given=given))
        return found | {name: found["variables"][model._schema.index(name)] for name in rows}

    return ask


def test_a_misfit_is_that_of_the_question_asked(rows, ask):
    for shop in "ab":
        found, own = ask(f"shop={shop}"), rows[rows["shop"] == shop]
        assert found["left"]["misfit"] and "misfit" not in found["spend"]
        assert f"Of {len(own):,} such rows, {own['left'].mean():.1%} have left = True" in found["warnings"][0]
    assert ask("shop=c")["warnings"] == []
    assert "on a related question" in ask("shop=c", "spend>50")["warnings"][0]


def test_the_rows_are_shown_with_no_evidence_and_for_a_common_number(rows, ask):
    for given, own in [((), rows), (("spend=0",), rows.query("spend == 0")), (("spend>0",), rows.query("spend > 0"))]:
        found = ask(*given)["left"]
        assert (found["rows"], found["observed"][1] / 1e6) == (len(own), pytest.approx(own["left"].mean(), abs=1e-5))
    assert float(ask()["spend"]["observed_mean"]) == pytest.approx(rows["spend"].mean(), abs=0.5)


def test_a_range_that_was_not_counted_names_the_nearest_that_was(rows, ask):
    found = ask("spend>=50")
    own = rows.query(found["nearest"])
    assert len(own) == found["left"]["rows"] == pytest.approx((rows["spend"] >= 50).sum(), rel=0.25)
    assert found["left"]["observed"][1] / 1e6 == pytest.approx(own["left"].mean(), abs=1e-5)
    assert ask("spend=0")["nearest"] is None and "rows" not in ask("spend=50..50.5")["left"]
