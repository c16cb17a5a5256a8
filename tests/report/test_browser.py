"""Reports in a real browser, against what the models' public methods say."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import pgm_dask as pgm
from tests.report.reading import MARKUP, as_shown, figures, find, fits_a_phone


def chain(variables, rows):
    """Each column is a noisy copy of a random earlier one."""
    rng = np.random.default_rng(0)
    table = rng.random((variables, rows)) < 0.15
    table[0] = rng.random(rows) < 0.5
    for column in range(1, variables):
        table[column] ^= table[rng.integers(column)]
    return pd.DataFrame(table.T, columns=[f"column_{column}" for column in range(variables)])


@pytest.mark.parametrize(
    "learn", [pgm.learn_bn, lambda rows: pgm.learn_bn(rows, cpd="tree"), pgm.learn_dn], ids=["table", "tree", "dn"]
)
def test_a_click_shows_the_distribution_and_the_cpd(opened, penguins, learn):
    model = learn(penguins)
    page = opened(model, target="sex")
    expect(page.locator("#canvas .box")).to_have_count(8)
    expect(page.locator("#canvas .link")).to_have_count(len(model.graph.to_undirected().edges))
    unfixed = [fixed for *_, fixed in model.graph.edges(data="direction_fixed") if fixed is False]
    expect(page.locator("#canvas .link.uncertain")).to_have_count(len(unfixed))

    box = page.locator("#canvas .box", has_text="island")
    box.press("Enter")
    expect(page.locator("#variable h2")).to_be_focused()
    counts = penguins["island"].value_counts(normalize=True).sort_index()
    assert figures(page.locator("#variable .chart .share")) == as_shown(counts)
    assert figures(page.locator(".cpd .share")) == as_shown(model.cpd("island").to_numpy().ravel())
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    expect(box).to_be_focused()
    assert fits_a_phone(page)


def test_the_target_has_its_associations_and_the_page_says_how_the_model_was_learned(opened, penguins):
    with pytest.warns(UserWarning, match="empty"):
        model = pgm.learn_bn(penguins.assign(empty=None, SameSex=penguins["year"] > 2007), k=3)
    page = opened(model, target="sex", evaluation={"held out": -12.5})
    assert page.locator("#associations .name").all_text_contents() == list(model.associations("sex").index)
    expect(page.locator("#left-out + div")).to_contain_text("empty")
    expect(page.locator("#columns tbody tr", has_text="male")).to_contain_text(f"{penguins['sex'].isna().mean():.1%}")
    assert {"k3", "held out-12.5"} <= set(page.locator("#learning tr").all_text_contents())
    expect(page.locator("#serving")).to_contain_text("pgm-dask serve")
    find(page, "SEX", "sex")
    page.fill("#find", "wings")
    expect(page.locator("#matches")).to_have_text("No variable matches “wings”.")


def test_a_leaf_is_shown_against_the_whole(opened, penguins):
    model = pgm.learn_jpt(penguins, max_leaves=3, linked=True)
    page = opened(model, target="body_mass_g")
    page.press("#rules [data-leaf='1']", "Enter")
    expect(page.locator("#leaf h3")).to_contain_text(f"Leaf 1: {model.leaves['rows'][1]} rows")
    profile = model.profile(1)
    assert page.locator("#leaf .card .name").all_text_contents() == list(profile.index)
    mean = figures(page.locator("#leaf .card", has_text="body_mass_g").locator("h4 b"))
    assert mean == pytest.approx([profile["leaf"]["body_mass_g"]], abs=1)
    linked = {frozenset(pair.locator(".name").all_text_contents()) for pair in page.locator("#links .chip").all()}
    assert linked == {frozenset((a, b)) for a, others in profile["linked_to"].items() for b in others} != set()
    page.locator("#icicle .block[title*='leaf 0']").click()
    expect(page.locator("#leaf h3")).to_contain_text("Leaf 0:")


def test_clusters_are_compared_in_a_table(opened, penguins):
    model = pgm.learn_clusters(penguins[["flipper_length_mm", "body_mass_g"]].dropna())
    page = opened(model)
    column = page.locator("#clusters thead .name").all_text_contents().index("body_mass_g")
    means = penguins["body_mass_g"].dropna().groupby(model.assign(penguins.dropna(subset="body_mass_g"))).mean()
    shown = figures(page.locator(f"#clusters td:nth-of-type({column + 2})"))
    assert shown == pytest.approx([*means, penguins["body_mass_g"].mean()], rel=0.02)


@pytest.mark.filterwarnings("ignore::pgm_dask.FitWarning")
@pytest.mark.parametrize(
    ("learn", "blind"), [(pgm.learn_bn, {"max_parents": 0}), (pgm.learn_jpt, {"max_leaves": 1})], ids=["bn", "jpt"]
)
def test_a_mixture_shows_its_own_answers(opened, penguins, learn, blind):
    rows = penguins[["species", "island"]]
    model = learn(rows, ensemble=2)
    model = replace(model, members=(learn(rows, **blind), model.members[1]))
    page = opened(model, target="species")
    expect(page.locator("#members tbody tr")).to_have_count(2)
    chart = page.locator("#effects .card").first
    islands = [{"island": name} for name in chart.locator("tbody th").all_text_contents()]
    rates = [
        [one.probability({"species": "Chinstrap"}, given) for given in islands] for one in (model, model.members[0])
    ]
    assert figures(chart.locator(".modelled")) == as_shown(rates[0])
    assert rates[0] != as_shown(rates[1])


@pytest.mark.parametrize("learn", [pgm.learn_bn, pgm.learn_clusters])
def test_names_and_labels_stay_text(opened, learn):
    rows = pd.DataFrame(dict.fromkeys(MARKUP, MARKUP * 50))
    page = opened(learn(rows, kinds={MARKUP[1]: "categorical"}), target=MARKUP[0], evaluation={MARKUP[1]: MARKUP[0]})
    assert page.locator("#columns .name").all_text_contents() == MARKUP
    find(page, MARKUP[3])
    assert page.locator("#variable .bar bdi").all_text_contents() == sorted(MARKUP)
    expect(page.locator("img, :is(td, th, bdi) > b:text('x')")).to_have_count(0)
    expect(page.locator("body script")).to_have_count(2)


def test_80_variables_are_legible(opened):
    page = opened(pgm.learn_bn(chain(80, 500), refine=False))
    measure = "boxes => boxes.map(box => ['rect', 'text'].map(tag => box.querySelector(tag).getBoundingClientRect()))"
    boxes = page.locator("#canvas .box").evaluate_all(measure)
    assert len(boxes) == 80
    assert all(text["width"] <= frame["width"] and text["height"] >= 10 for frame, text in boxes)
    for (a, _), (b, _) in combinations(boxes, 2):
        assert abs(a["y"] - b["y"]) >= a["height"] or a["right"] <= b["left"] or b["right"] <= a["left"]


def test_a_wide_tree_with_long_lists_of_labels_gives_short_true_rules(opened):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"plane": rng.integers(200, size=8000), "x": rng.normal(size=8000).round(1)})
    rows["delay"] = 3 * (rows["x"] > 0.5) + rows["plane"] % 2 + rng.normal(size=8000)
    rows["plane"] = "aircraft number " + rows["plane"].astype(str)
    page = opened(pgm.learn_jpt(rows, targets=["delay"], max_leaves=500, min_leaf=2, min_gain=0), target="delay")
    conditions = page.evaluate("data.nodes.conditions")
    assert page.locator("#rules .node").count() < 100 < len(conditions)
    assert any("of 200 values, such as" in words for words in conditions)
    assert max(map(len, conditions)) < 140

    groups = page.locator("#groups tbody tr").all()
    assert len(groups) >= 2
    for group in groups:
        rule = " and ".join(group.locator(".chip").all_text_contents())
        inside = rows.query(re.sub(r"x in \[(.*?), (.*?)\)", r"\1 <= x < \2", rule))
        assert "delay" not in rule
        assert figures(group.locator(".rows")) == pytest.approx([len(inside)], rel=0.05)
        assert figures(group.locator(".modelled")) == pytest.approx([inside["delay"].mean()], abs=0.3)
    assert fits_a_phone(page)


def test_1000_variables_can_be_searched(opened):
    page = opened(pgm.learn_bn(chain(1000, 200), refine=False))
    find(page, "column_987")
    expect(page.locator("#canvas .box.chosen")).to_be_in_viewport()
    expect(page.locator("#canvas .box.chosen text")).to_have_text("column_987")
    expect(page.locator(".cpd")).to_be_visible()
