"""What a reader does and sees on a page."""

import pytest
from playwright.sync_api import expect

MARKUP = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "<b>$x^2$</b> &lt;",
    "\"'`${alert(3)}`, {{ 7*7 }} \\N <!--",
]


def find(page, text, name=None):
    page.fill("#find", text)
    page.press("#find", "Enter")
    expect(page.locator("#variable h2")).to_have_text(name or text)


def figures(cells):
    return numbers(cells.all_text_contents())


def numbers(texts):
    """Percentages as shares."""
    texts = [text.strip("<>").replace(",", "") for text in texts]
    return [float(text[:-1]) / 100 if text.endswith("%") else float(text) for text in texts]


def as_shown(shares):
    return pytest.approx(list(shares), abs=0.0011)


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#find")).to_be_in_viewport(ratio=1)
    return page.evaluate("document.documentElement.scrollWidth") == 390
