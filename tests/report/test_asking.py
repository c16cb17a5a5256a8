"""The served page in a real browser, against what the models' public methods say."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import pgm_dask as pgm
from tests.report.reading import MARKUP, as_shown, figures, find, fits_a_phone


def card(page, name):
    return page.locator("#answers .card").filter(has=page.get_by_role("button", name=name, exact=True))


def asks(page, *conditions):
    expect(page.locator("#conditions bdi")).to_have_text(list(conditions))
    expect(page.locator("#answers .card").first).to_be_visible()


def shows(page, name, posterior):
    return figures(card(page, name).locator(".share")) == as_shown(posterior.probabilities.values())


@pytest.mark.parametrize("learn", [pgm.learn_bn, pgm.learn_jpt])
def test_evidence_is_clicked_typed_shared_and_cleared(opened, penguins, learn):
    model = learn(penguins)
    page = opened(model, served=True, target="species")
    card(page, "sex").locator(".bar").last.click()
    card(page, "body_mass_g").locator("input").fill(">=4500")
    page.keyboard.press("Enter")
    asks(page, "sex=male", "body_mass_g>=4500")
    given = {"sex": "male", "body_mass_g": pgm.between(4500, None)}
    page.goto(page.url)
    asks(page, "sex=male", "body_mass_g>=4500")
    assert shows(page, "species", model.posterior("species", given))
    prior = model.posterior("species").probabilities.values()
    assert figures(card(page, "species").locator(".bar small")) == as_shown(prior)
    assert figures(page.locator("#probability")) == as_shown([model.probability(given)])

    page.fill("#condition", "year=1900")
    page.press("#condition", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Not applied")
    card(page, "sex").locator(".bar").last.click()
    asks(page, "body_mass_g>=4500")
    page.go_back()
    asks(page, "sex=male", "body_mass_g>=4500")
    page.click("#clear")
    asks(page)
    assert shows(page, "species", model.posterior("species"))

    bars = card(page, "flipper_length_mm").locator(".bar")
    shares = [float(bars.nth(bar).get_attribute("title").split(": ")[1][:-1]) / 100 for bar in (3, 4, 5)]
    bars.nth(3).drag_to(bars.nth(5))
    expect(page.locator("#conditions")).to_contain_text("flipper_length_mm in [")
    assert figures(page.locator("#probability")) == pytest.approx([sum(shares)], abs=0.002)
    assert fits_a_phone(page)


def test_the_keyboard_asks_and_intervenes(opened, penguins):
    model = pgm.learn_bn(penguins, required=[("species", "island")])
    page = opened(model, served=True)
    card(page, "island").locator(".name").focus()
    for key in ("Tab", "ArrowDown", "Enter", "ArrowDown", "Shift+Enter"):
        page.keyboard.press(key)
    asks(page, "island={Dream,Torgersen}")
    page.keyboard.press("Enter")
    asks(page, "island=Torgersen")
    assert shows(page, "species", model.posterior("species", {"island": "Torgersen"}))
    page.locator(".condition .kind").press("Enter")
    expect(page.locator(".condition .kind")).to_have_text("intervention")
    expect(page.locator(".condition .kind")).to_be_focused()
    assert page.url.endswith("?do=island%3DTorgersen")
    assert shows(page, "species", model.posterior("species"))


def test_the_rows_stand_beside_an_answer_that_misses_them(opened, penguins):
    page = opened(pgm.learn_jpt(penguins, max_leaves=1), served=True, target="species")
    card(page, "island").locator(".bar").first.click()
    rows = penguins[penguins["island"] == "Biscoe"]
    expect(page.locator("#remarks")).to_contain_text("misses its rows on species")
    expect(page.locator("#remarks")).to_contain_text(f"Of {len(rows)} such rows")
    expect(card(page, "species").locator(".counted")).to_have_text(f"● observed in {len(rows)} rowsmisses the rows")
    gentoo = card(page, "species").locator(".bar").last.get_attribute("title")
    assert gentoo.endswith(f"observed {(rows['species'] == 'Gentoo').mean():.1%}")
    expect(card(page, "flipper_length_mm")).to_contain_text(f"● mean {rows['flipper_length_mm'].mean():.1f}")
    card(page, "sex").locator(".bar").first.click()  # three variables were not counted together
    expect(card(page, "species").locator(".counted")).to_have_text("may miss the rows")


def test_a_network_with_no_training_rows_is_asked(opened):
    rain = pd.DataFrame([[0.8, 0.2]], columns=["no", "yes"])
    wet = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], pd.Index(["no", "yes"], name="rain"), ["no", "yes"])
    page = opened(pgm.BayesianNetwork.from_cpds({"rain": rain, "wet": wet}), served=True, target="wet")
    assert figures(page.locator("#effects .modelled")) == as_shown([0.1, 0.8])
    card(page, "wet").locator(".bar").last.click()
    expect(page.locator("#chance")).to_have_text("Probability of the evidence: 24.0%")
    assert figures(card(page, "rain").locator(".share")) == as_shown([1 / 3, 2 / 3])
    find(page, "wet")
    expect(page.locator(".rows, #misfits, #remarks p")).to_have_count(0)


def test_a_new_model_and_a_bad_address_are_noticed(opened, penguins, tmp_path):
    page = opened(pgm.learn_bn(penguins), served=True)
    page.goto(page.url + "?given=sex%3Dmale&given=wings%3D2")
    expect(page.get_by_role("alert")).to_contain_text("no variable 'wings'")
    expect(card(page, "sex").locator(".share").first).to_be_hidden()
    pgm.learn_jpt(penguins, max_leaves=2).save(tmp_path / "model.pgm")
    page.get_by_label("Remove wings=2").click()
    expect(page.locator("h1")).to_have_text("Joint probability tree")
    asks(page, "sex=male")


def test_names_and_labels_that_look_like_markup_can_be_asked_about(opened):
    page = opened(pgm.learn_bn(pd.DataFrame(dict.fromkeys(MARKUP, MARKUP * 50))), served=True, target=MARKUP[1])
    find(page, MARKUP[3])
    bars = page.locator("#variable button.bar")
    bars.nth(0).click()
    asks(page, f"{MARKUP[3]}={min(MARKUP)}")
    bars.nth(1).click(modifiers=["Shift"])
    expect(page.locator("#probability")).to_have_text("50.0%")
    assert figures(card(page, MARKUP[3]).locator(".share")) == as_shown([0.5, 0.5, 0, 0])
    expect(page.locator("img, #ask b:not(#probability, #outcome > b)")).to_have_count(0)


def test_a_label_with_no_bar_is_offered_and_the_target_stays_in_view(opened):
    rows = pd.DataFrame({"shop": [f"Shop {n}, High Street" for n in range(20)] * 50, "left": [True, False] * 500})
    model = pgm.learn_bn(rows)
    page = opened(model, served=True, target="left")
    page.fill("#condition", "shop 19")
    page.press("#condition", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("a sign and a value, such as shop=Shop")
    box = card(page, "shop").locator("input")
    box.focus()
    assert set(box.evaluate("box => [...box.list.options].map(({ value }) => value)")) == set(rows["shop"])
    box.evaluate("box => { box.value = 'Shop 9, High Street'; box.dispatchEvent(new Event('input')); }")  # a pick
    asks(page, "shop=Shop 9, High Street")
    answer = model.probability({"left": True}, {"shop": "Shop 9, High Street"})
    assert figures(page.locator("#outcome b")) == as_shown([answer])
