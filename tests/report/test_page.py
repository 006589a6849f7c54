"""report.html in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.report.made_up import HOSTILE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, study, width=1440):
    """The page, which must raise no error, open no dialog and ask for nothing but itself."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    trouble, requests = [], []
    for event in ("console", "pageerror"):
        page.on(event, lambda what: trouble.append(what))
    page.on("dialog", lambda dialog: (trouble.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    address = (study / "report.html").as_uri()
    page.goto(address)
    yield page
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.close()
    assert trouble == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_the_table_sorts(browser, full):
    with opened(browser, full) as page:
        table = page.get_by_role("region", name="Results")
        place = table.locator("thead th").all_inner_texts().index("Δ") + 1
        heading = table.get_by_role("button", name="Δ")
        cells = table.locator(f"tbody tr > :nth-child({place})")
        blank, *differences = cells.all_inner_texts()
        ascending = sorted(differences, key=float)
        assert differences != ascending
        for expected in ([*ascending, blank], [*ascending[::-1], blank], [blank, *differences]):
            heading.click()
            assert cells.all_inner_texts() == expected


def test_the_page_opens_with_the_findings_and_has_every_part(browser, full):
    with opened(browser, full) as page:
        assert page.locator("h2").all_inner_texts() == [
            "Findings",
            "Differences from the baseline",
            "Results",
            "Notes",
            "Seed noise and test-set noise",
            "By sentence length",
            "Learning curves",
            "Rank by layer",
            "Score against compute",
            "Analyses",
            "Where translations differ most",
            "To repeat this study",
        ]
        small = page.locator(".forest .line").first
        bar, zero = (small.locator(part).bounding_box() for part in (".seeds", ".zero"))
        assert (
            bar["x"]
            < small.locator(".point").bounding_box()["x"]
            < bar["x"] + bar["width"]
            < zero["x"]
        )


@pytest.mark.parametrize("study", ["full", "hostile"])
def test_the_page_fits_a_phone(request, browser, study):
    with opened(browser, request.getfixturevalue(study), width=360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator(".changes").first.is_visible()


def test_hostile_names_are_shown_as_typed(browser, hostile):
    with opened(browser, hostile) as page:
        assert page.locator(".forest b").all_inner_texts() == HOSTILE[1:]
        assert page.locator("h1").inner_text() == HOSTILE[0]
