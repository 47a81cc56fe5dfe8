"""Searching, going back, printing and narrow windows, in each browser that is installed."""

import json
import re
import subprocess

import pandas as pd
import pytest

from tests.reporting import browsers
from varqtl.plotting import listings
from varqtl.reporting.page import render


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def reader(request, tmp_path_factory):
    if request.param == "firefox":
        with browsers.Firefox.started(tmp_path_factory.mktemp("profile")) as firefox:
            yield firefox
    else:
        with browsers.chromium() as browser:
            yield browsers.Chromium(browser.new_page())


@pytest.fixture(scope="module")
def long_report(folders, tmp_path_factory):
    """520 hits, with long names in every column that can have one."""
    hits = listings.find_hits(folders.scanned)
    many = hits.iloc[[*range(len(hits))] * 520].head(520).reset_index(drop=True)
    numbers = pd.Series(many.index).astype(str).str.zfill(3)
    many = many.assign(symbol="S" + numbers, gene_id="ENSG00000000" + numbers)
    many = many.assign(group="CD14-positive monocytes", variant="chr22_17000000_ACGT_A", ref="ACGT")
    file = tmp_path_factory.mktemp("long") / "report.html"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listings, "find_hits", lambda results: many)
        patch.setattr(listings, "PAGES", {})
        file.write_text(render(folders.scanned.folder), encoding="utf-8")
    return file


def each(reader, selector, what="it.innerText"):
    return reader.js(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {what})")


def printed(reader):
    words = [browsers.program("pdftotext"), "-layout", "-", "-"]
    return subprocess.check_output(words, input=reader.pdf()).decode()


def test_a_gene_that_is_no_hit_is_told_from_a_typo(reader, report_of, folders):
    qtls, hits = folders.scanned.qtls, folders.scanned.hits
    best = qtls[~qtls["gene_id"].isin(hits["gene_id"])].nsmallest(1, "p_beta").iloc[0]
    reader.open(report_of(folders.scanned))
    reader.type("#hits input", best["gene_id"].upper())
    row = dict(zip(each(reader, "#genes th"), each(reader, "#genes td"), strict=True))
    assert [row[n] for n in ("gene", "status", "trait")] == [
        best["gene_id"],
        "tested",
        best["trait"],
    ]
    assert float(row["q"]) == pytest.approx(best["qvalue"], rel=0.01)
    reader.type("#hits input", "gene77")
    assert each(reader, "#hits output") == ["No gene or variant matches"]
    assert each(reader, "#genes", "it.hidden") == [True]


@pytest.mark.parametrize("form", ["{position:,}", "{position}", "chr{chromosome}:{position:,}"])
def test_a_position_is_found_as_it_is_shown(reader, report_of, folders, form):
    hit = folders.scanned.hits.iloc[0]
    reader.open(report_of(folders.scanned))
    reader.type("#hits input", form.format(**hit))
    assert set(each(reader, "#hits td.variant")) == {hit["variant"]}


@pytest.mark.parametrize("away", ["to a gene", "to another page"])
def test_after_back_the_filters_and_the_table_agree(reader, report_of, folders, away):
    gene = folders.planted.loc["mean", "gene_id"]
    reader.open(report_of(folders.scanned))
    reader.type("#hits input", gene)
    before = each(reader, "#hits tbody tr")
    if away == "to a gene":
        reader.click("#hits a")
        reader.type("#hits input", "something else")
    else:
        reader.leave()
    reader.back()
    assert each(reader, "#hits input", "it.value") == [gene]
    assert each(reader, "#hits tbody tr") == before
    assert 0 < len(before) < len(folders.scanned.hits)


def test_a_print_has_every_column_and_says_where_it_cuts(reader, long_report):
    reader.open(long_report)
    numbers = each(reader, "#hits tbody tr:first-child td:not(.text)")
    headings, text = each(reader, "#hits th"), printed(reader)
    assert len(headings) >= 16
    first = text[text.index("This print holds 500 of 520 rows") : text.index("S001")]
    assert [number for number in numbers if number not in first] == []
    assert re.search(r"alt +gene", first)
    assert len(set(re.findall(r"\bS\d{3}\b", text.split("Top hits")[0]))) == 500
    assert len(each(reader, "#hits tbody tr")) == 25

    reader.type("#hits input", "S01")
    assert "10 of 520 rows, chosen by “S01”" in printed(reader)


def test_a_whole_table_prints_with_no_note(reader, report_of, folders):
    reader.open(report_of(folders.scanned))
    assert "This print holds" not in printed(reader)


@pytest.mark.parametrize("width", [390, 1024])
def test_a_window_shows_what_matters_of_a_hit(reader, report_of, folders, long_report, width):
    box = "it.getBoundingClientRect()"
    for file in (long_report, report_of(folders.scanned)):
        reader.open(file, width)
        assert reader.js("document.documentElement.scrollWidth") <= reader.js("innerWidth") == width
        assert each(reader, "#hits th")[:4] == ["gene", "variant", "beta", "p"]
        assert each(reader, "#hits th", f"{box}.right")[3] <= width
        left = each(reader, "#hits td", f"{box}.left")[0]
        each(reader, "#hits .scroll", "it.scrollLeft = 500")
        assert each(reader, "#hits td", f"{box}.left")[0] == pytest.approx(left, abs=1)
    assert min(each(reader, ".page img", f"{box}.width")) > 300
    assert len(set(each(reader, ".page img", f"{box}.left"))) == (1 if width == 390 else 3)
