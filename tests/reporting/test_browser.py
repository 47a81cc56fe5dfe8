"""The report as a reader meets it, in headless Chromium."""

import pytest

from tests.plotting.folders import AWKWARD
from tests.reporting.browsers import chromium
from varqtl.plotting import listings
from varqtl.reporting.page import render


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open a file. Afterwards, it must have logged nothing and fetched nothing else."""
    page, faults = browser.new_page(), []

    def open_file(file):
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))
        page.goto(file.as_uri())
        return page

    yield open_file
    page.close()
    assert [fault for fault in faults if not fault.startswith("data:")] == []


def column(page, heading):
    at = page.locator("#hits th").all_inner_texts().index(heading) + 1
    return page.locator(f"#hits td:nth-child({at})").all_inner_texts()


def sort_by(page, heading):
    page.locator("#hits th button").get_by_text(heading, exact=True).click()


def test_pictures_load_and_links_lead_somewhere(visit, report_of, folders):
    page = visit(report_of(folders.scanned))
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) > 12
    assert min(widths) > 300
    targets = page.eval_on_selector_all("a", "links => links.map(link => link.hash)")
    assert [target for target in targets if page.locator(target).count() != 1] == []
    link = page.locator("#hits a").first
    picture = page.locator(f"{link.get_attribute('href')} img").first.get_attribute("alt")
    assert link.inner_text() == folders.planted.loc["dispersion", "gene_id"]
    assert link.inner_text() in picture


def test_sorting_is_by_number_with_blanks_last(visit, report_of, folders):
    page, hits = visit(report_of(folders.scanned)), folders.scanned.hits
    for descending in (False, True):
        sort_by(page, "beta")
        expected = sorted(hits["beta"], reverse=descending)
        assert [float(text) for text in column(page, "beta")] == pytest.approx(expected, rel=0.01)
    for _ in range(2):
        sort_by(page, "driver")
        assert column(page, "driver")[0]
        assert not column(page, "driver")[-1]


def test_search_and_the_trait_filter(visit, report_of, folders):
    page, hits = visit(report_of(folders.scanned)), folders.scanned.hits
    gene = folders.planted.loc["mean", "gene_id"]
    page.fill("#hits input", gene.upper())
    assert column(page, "gene") == [gene] * (hits["gene_id"] == gene).sum()
    page.select_option("#hits select", "mean")
    assert column(page, "trait") == ["mean"]
    page.fill("#hits input", "no such gene")
    assert page.inner_text("#hits output") == "No gene or variant matches"


def test_names_stay_text(visit, report_of, folders):
    page, hits = visit(report_of(folders.awkward)), folders.awkward.hits
    assert set(hits["gene_id"]) == set(AWKWARD)
    assert sorted(column(page, "gene id")) == sorted(hits["gene_id"])
    assert sorted(column(page, "gene")) == sorted(hits["symbol"])
    assert page.inner_text("h1") == "<b>awkward"
    assert "</script><b>" in page.inner_text(".tally")
    assert "'<b>awkward'" in page.inner_text("#commands")
    page.fill("#hits input", "=1+1")
    assert set(column(page, "gene id")) == {"=1+1"}


def test_a_long_table_is_capped_by_trait_and_paged(visit, folders, tmp_path, monkeypatch):
    hits = listings.find_hits(folders.scanned)
    many = hits.loc[hits.index.repeat(100)].reset_index(drop=True)
    monkeypatch.setattr(listings, "find_hits", lambda results: many)
    monkeypatch.setattr(listings, "MAX_ROWS_PER_TRAIT", 20)
    monkeypatch.setattr(listings, "PAGES", {})
    (file := tmp_path / "report.html").write_text(render(folders.scanned.folder), encoding="utf-8")
    page = visit(file)
    assert f"60 of {len(many):,} rows. All are in qtls.tsv" in page.inner_text("#found > .notice")
    assert column(page, "trait") == ["dispersion"] * 20 + ["variance"] * 5
    for _ in range(2):
        page.click("#hits .next")
    assert column(page, "trait") == ["mean"] * 10
    assert page.is_disabled("#hits .next")
