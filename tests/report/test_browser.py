"""Reports in a real browser, against what the models' public methods say."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import pgm_dask as pgm

MARKUP = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "<b>$x^2$</b> &lt;",
    "\"'`${alert(3)}` {{ 7*7 }} \\N <!--",
]


def find(page, name):
    page.fill("#find", name)
    page.press("#find", "Enter")
    expect(page.locator("#variable h2")).to_have_text(name)


def drawn(chart):
    """The traces of a chart, once it is in view and has bars."""
    chart.scroll_into_view_if_needed()
    expect(chart.locator(".point").first).to_be_attached()
    return chart.evaluate("chart => chart.data")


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

    page.locator("#canvas .box", has_text="island").click()
    counts = penguins["island"].value_counts(normalize=True).sort_index()
    assert drawn(page.locator("#variable .chart"))[0]["x"] == pytest.approx(counts.tolist(), abs=1e-4)
    cells = [float(text.strip("<>%")) / 100 for text in page.locator(".cpd .share").all_text_contents()]
    assert cells == pytest.approx(model.cpd("island").to_numpy().ravel().tolist(), abs=0.0011)
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()


def test_the_target_has_its_associations_and_the_page_says_how_the_model_was_learned(opened, penguins):
    with pytest.warns(UserWarning, match="empty"):
        model = pgm.learn_bn(penguins.assign(empty=None), k=3)
    page = opened(model, target="sex", evaluation={"held out": -12.5})
    table = model.associations("sex").query("role != 'unrelated'")
    assert page.locator("#associations .name").all_text_contents() == list(table.index)
    assert drawn(page.locator("#effects .chart").first)[0]["x"] == pytest.approx([*table["by_value"].iloc[0].values()])
    expect(page.locator("#left-out + table")).to_contain_text("empty")
    expect(page.locator("#columns tbody tr", has_text="sex")).to_contain_text(f"{penguins['sex'].isna().mean():.1%}")
    assert {"k3", "held out-12.5"} <= set(page.locator("#learning tr").all_text_contents())


def test_a_leaf_is_shown_against_the_whole(opened, penguins):
    model = pgm.learn_jpt(penguins, max_leaves=5)
    page = opened(model, target="body_mass_g")
    page.click("#rules [data-leaf='2']")
    expect(page.locator("#leaf h3")).to_contain_text(f"Leaf 2: {model.leaves['rows'][2]} rows")
    assert " and ".join(page.locator("#leaf .chip").all_text_contents()) == model.leaves["rule"][2]
    profile = model.profile(2)
    assert page.locator("#leaf .card .name").all_text_contents() == list(profile.index)
    whole, leaf = drawn(page.locator("#leaf .card", has_text="body_mass_g").locator(".chart"))
    assert np.dot(leaf["x"], leaf["y"]) == pytest.approx(profile["leaf"]["body_mass_g"], rel=0.01)
    assert np.dot(whole["x"], whole["y"]) == pytest.approx(penguins["body_mass_g"].mean(), rel=0.01)

    page.locator("#icicle").scroll_into_view_if_needed()
    page.locator("#icicle .slice").last.click()
    expect(page.locator("#leaf h3")).not_to_contain_text("Leaf 2:")


@pytest.mark.parametrize("learn", [pgm.learn_bn, pgm.learn_jpt])
def test_a_mixture_lists_its_members(opened, penguins, learn):
    page = opened(learn(penguins, ensemble=2), target="species")
    expect(page.locator("#members tbody tr")).to_have_count(2)
    expect(page.locator(".notice").first).to_contain_text("first member")


@pytest.mark.parametrize("learn", [pgm.learn_bn, pgm.learn_clusters])
def test_names_and_labels_stay_text(opened, learn):
    rows = pd.DataFrame(dict.fromkeys(MARKUP, MARKUP * 50))
    page = opened(learn(rows, kinds={MARKUP[1]: "categorical"}), target=MARKUP[0], evaluation={MARKUP[1]: MARKUP[0]})
    assert page.locator("#columns .name").all_text_contents() == MARKUP
    find(page, MARKUP[3])
    drawn(page.locator("#variable .chart"))
    assert MARKUP[2] in page.locator("#variable .ytick").all_text_contents()
    page.locator("#variable .point").nth(2).hover(force=True)
    expect(page.locator("#variable .hovertext")).to_contain_text(f"{sorted(MARKUP)[2]}: 25.0%")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # draws every chart
    expect(page.locator(".chart:not(.js-plotly-plot)")).to_have_count(0)
    expect(page.locator("img, .chart tspan[style*=bold]")).to_have_count(0)
    expect(page.locator("body script")).to_have_count(3)


def test_80_variables_are_legible(opened):
    page = opened(pgm.learn_bn(chain(80, 500), refine=False))
    measure = "boxes => boxes.map(box => ['rect', 'text'].map(tag => box.querySelector(tag).getBoundingClientRect()))"
    boxes = page.locator("#canvas .box").evaluate_all(measure)
    assert len(boxes) == 80
    assert all(text["width"] <= frame["width"] and text["height"] >= 10 for frame, text in boxes)
    for (a, _), (b, _) in combinations(boxes, 2):
        assert abs(a["y"] - b["y"]) >= a["height"] or a["right"] <= b["left"] or b["right"] <= a["left"]


def test_500_leaves_open_a_few_at_a_time(opened):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 3)), columns=list("xyz"))
    page = opened(pgm.learn_jpt(rows, max_leaves=500, min_leaf=2, min_gain=0), target="x")
    expect(page.locator(".facts")).to_contain_text("500 leaves")
    assert page.locator("#rules .node").count() < 100
    lowest = page.locator("#extremes [data-leaf]").last
    lowest.click()
    expect(page.locator("#rules .chosen")).to_have_attribute("data-leaf", lowest.get_attribute("data-leaf"))


def test_1000_variables_can_be_searched(opened):
    page = opened(pgm.learn_bn(chain(1000, 200), refine=False))
    find(page, "column_987")
    expect(page.locator("#canvas .box.chosen")).to_be_in_viewport()
    expect(page.locator("#canvas .box.chosen text")).to_have_text("column_987")
    expect(page.locator(".cpd")).to_be_visible()
