import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import pgm_dask as pgm

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, it owns this thread's event loop."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's report offline. The test fails on any error, dialog or request for another file."""
    path, faults = tmp_path / "report.html", []
    page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))

    def open_report(model, **options):
        pgm.write_report(model, path, **options)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert faults == []
