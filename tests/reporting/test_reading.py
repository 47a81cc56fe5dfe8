"""The search, a gene's view, the tables, print and narrow windows, in each installed browser."""

import re
import shutil

import pytest

import varqtl
from benchmarks.report_size import enlarge
from tests.plotting.folders import AWKWARD
from tests.reporting import browsers
from varqtl.analyses.cis.spec import QTLS
from varqtl.plotting.listings import find_hits, top_hits
from varqtl.reporting.page import render

LIMIT = 1_600_000
CELLS = "[...it.cells].map(cell => cell.textContent)"


@pytest.fixture(scope="module", params=[browsers.Chromium, browsers.Firefox])
def reader(request, tmp_path_factory):
    with request.param.started(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture(scope="module")
def page(report_of, folders):
    return report_of(folders.study)


@pytest.fixture(scope="module")
def large(folders, tmp_path_factory):
    """A study with more results than its page has room for."""
    home = shutil.copytree(folders.study.path, tmp_path_factory.mktemp("large") / "results")
    enlarge(varqtl.Results(home), 4000)
    results = varqtl.Results(home)
    (home / "report.html").write_text(render(results.folder, LIMIT), encoding="utf-8")
    return results


def search(reader, query):
    """Return what is said of each gene that is found."""
    reader.type("#search", query)
    names, facts = (reader.each(f".matches {part}") for part in ("h2 a", "dl"))
    return dict(zip(names, (text.replace("\xa0", " ") for text in facts), strict=True))


def column(reader, table, heading):
    at = reader.each(f"{table} th button").index(heading) + 1
    return reader.each(f"{table} td:nth-child({at})")


def blocks(reader, file):
    """Return the rows of each block of a table in a gene's view, by the columns' headings."""
    own = f"it.closest('section').querySelector('code').textContent == '{file}'"
    found = reader.each("#view table", f"{own} && [...it.rows].map(it => {CELLS})")
    return [[dict(zip(each[0], row, strict=False)) for row in each[1:]] for each in found if each]


def test_the_search_takes_what_a_reader_types(reader, page, folders):
    study = folders.study
    qtls, hit = study.qtls.query("symbol == 'CD74'"), study.hits.iloc[0]
    reader.open(page)
    for words, own in [
        ("CD74 monoc", qtls.query("group == 'monoc'")),
        ("cd74 B mem dispersion", qtls.query("group == 'B memory' and trait == 'dispersion'")),
        (qtls["gene_id"].iloc[0] + ".12", qtls),
    ]:
        ((name, facts),) = search(reader, words).items()
        assert name == "CD74"
        assert f"q {own['qvalue'].min():#.3g}" in facts
    # Neither the group cd4nc nor the status `tested` is a gene.
    assert list(search(reader, "CD4")) == ["CD40"]
    assert list(search(reader, "TES")) == ["TESK1"]
    for form in ("{position:,}", "chr{chromosome}:{position}", "{variant}"):
        assert "mean" in search(reader, form.format(**hit))[hit["symbol"]]
    assert hit["symbol"] in search(reader, f"{hit['chromosome']}:{hit['position'] + 1}")
    in_group = study.hits.query("group == 'monoc' and trait == 'mean'")
    assert {*in_group["symbol"]} <= {*search(reader, "monoc mean")}
    assert search(reader, "LYX") == {}
    assert "Nothing here is called “lyx”" in reader.each("#view .notice")[0]


def test_an_interaction_is_found_by_its_gene_and_by_its_lead(reader, page, folders):
    best = folders.study.interactions.nsmallest(1, "p_beta").iloc[0]
    reader.open(page)
    for words in (best["symbol"], best["variant"]):
        assert "Interactions" + "mean × state" in search(reader, words)[best["symbol"]]


def test_an_untested_gene_has_the_reason_of_each_group(reader, page, folders):
    reasons = folders.study.gene("MUTE").qtls.groupby("status")["group"].unique()
    reader.open(page)
    facts = search(reader, "MUTE")["MUTE"]
    assert len(reasons) > 1
    assert [status for status in reasons.index if status.replace("_", " ") not in facts] == []


def test_a_genes_view_has_its_rows_of_every_table(reader, page, folders):
    gene = folders.study.gene("LYZ")
    reader.open(page, "#gene=lyz")
    assert reader.each("#view h1") == ["LYZ"]
    for name in ("qtls", "joint_genes", "joint", "interactions", "credible_sets", "coloc"):
        assert sum(map(len, blocks(reader, f"{name}.tsv"))) == len(gene[name]) > 0
    means = gene.qtls.query("trait == 'mean'").set_index("group")
    for row in blocks(reader, "qtls.tsv")[0]:
        if (own := means.loc[row["group"]])["status"] == "tested":
            assert (row["variant"], row["beta"]) == (own["variant"], f"{own['beta']:#.3g}")
            assert row["position"] == f"{own['chromosome']}:{own['position']:,}"
        else:
            assert row["q"] == "not tested: " + own["status"].replace("_", " ")
    assert "mean with gwas" in reader.each("#view .findings")[0]
    reader.open(page, f"#gene={top_hits(find_hits(folders.study, QTLS))['gene_id'].iloc[0]}")
    assert len(reader.each("#view .page img")) == 6


def test_names_link_to_their_genes_and_back_leads_to_the_same_place(reader, page, folders):
    reader.open(page)
    assert min(reader.each("img", "it.naturalWidth")) > 300
    links = dict(reader.each("a", "[it.hash, it.className]"))
    genes = {f"#gene={name}" for name in folders.study.genes["gene_id"]}
    assert {address for address, kind in links.items() if kind} <= genes
    assert all(len(reader.each(address)) == 1 for address, kind in links.items() if not kind)
    assert reader.each("td.gene:not(:has(a))") == []
    reader.js("document.querySelector('#found').scrollIntoView()")
    name, place = reader.each("#hits a")[0], reader.js("scrollY")
    reader.click("#hits a")
    reader.until("document.querySelector('#view h1')")
    assert reader.each("#view h1") == [name]
    assert list(search(reader, "CD74")) == ["CD74"]
    reader.js("history.go(-2)")
    reader.until(f"!document.querySelector('#overview').hidden && (scrollY - {place}) ** 2 < 1")
    assert reader.each("#search", "it.value") == [""]


def test_a_table_sorts_by_number_with_blanks_last_and_is_filtered(reader, page, folders):
    reader.open(page)
    hits = folders.study.hits
    for descending in (False, True):
        reader.click("#hits th.beta")
        expected = sorted(hits["beta"], reverse=descending)[:15]
        assert column(reader, "#hits", "beta") == [f"{beta:#.3g}" for beta in expected]

    for _ in range(2):
        reader.click("#hits th.driver")
        assert column(reader, "#hits", "driver")[0]
    reader.each("#hits select[name=trait]", "[it.value = 'mean', it.onchange()]")
    assert column(reader, "#hits", "trait") == ["mean"] * (hits["trait"] == "mean").sum()


def test_names_stay_text(reader, report_of, folders):
    reader.open(report_of(folders.awkward))
    hits = folders.awkward.hits
    assert {*column(reader, "#hits", "gene id")} == {*hits["gene_id"]} == {*AWKWARD}
    assert reader.each("#overview h1") == ["<b>awkward"]
    assert "</script><b>" in reader.each(".tally")[0]
    assert "'<b>awkward'" in reader.each("#commands")[0]
    for name, symbol in hits.drop_duplicates("gene_id")[["gene_id", "symbol"]].to_numpy():
        assert list(search(reader, name)) == [symbol]
        reader.click(".matches a")
        reader.until("document.querySelector('#view h1')")
        assert reader.each("#view h1") == [symbol]


def test_a_page_without_room_keeps_every_test_and_says_what_it_lacks(reader, large):
    assert (large.path / "report.html").stat().st_size <= LIMIT
    members = large.credible_sets["gene_id"].value_counts()
    gene = large.gene(members.index[0])
    reader.open(large.path / "report.html", f"#gene={gene.gene_id}")
    rows = [row for block in blocks(reader, "qtls.tsv") for row in block]
    assert len(rows) == len(gene.qtls)
    assert len(reader.each("#view section:nth-of-type(2) tr.found")) == sum(
        gene.qtls["qvalue"] <= 0.05
    )
    shown = sum(map(len, blocks(reader, "credible_sets.tsv")))
    assert f"no room for {members.iloc[0] - shown} further rows" in reader.each("#view")[0]


def test_a_print_has_every_column_and_whole_ids_and_says_where_it_cuts(reader, large):
    reader.open(large.path / "report.html")
    reader.js("document.querySelectorAll('#overview > :not(#found)').forEach(it => it.remove())")
    (first, *_), text = reader.each("#hits tbody tr", CELLS), reader.printed()
    assert re.search(r"This print holds 500 of [\d,]+ rows", text)
    assert len(first) >= 13
    assert [word for word in " ".join(first).split() if word not in text] == []
    assert len(re.findall(r"ENSG\d{11}", text)) == text.count("ENSG") == 500
    assert len(reader.each("#hits tbody tr")) == 15


def test_a_genes_view_prints_alone_and_whole(reader, page, folders):
    reader.open(page, "#gene=LYZ")
    assert reader.each("#view .block:not([open])")
    text = reader.printed()
    assert [v for v in folders.study.gene("LYZ").qtls["variant"].dropna() if v not in text] == []
    assert "What went in" not in text


def test_a_phone_shows_what_matters_and_breaks_no_id(reader, page):
    box = "it.getBoundingClientRect()"
    lines = "(range => (range.selectNodeContents(it), range))(new Range()).getClientRects()"
    for address in ("#gene=LYZ", "#search=CD", ""):
        reader.open(page, address, 390)
        assert reader.js("document.documentElement.scrollWidth") <= reader.js("innerWidth") == 390
        tops = reader.each("td:is(.variant, .id, .site)", f"[...{lines}].map(box => box.top)")
        assert max(len(set(each)) for each in tops) <= 1
    assert reader.each("#hits th button")[:4] == ["gene", "variant", "beta", "p"]
    assert reader.each("#hits th", f"{box}.right")[3] <= 390
    assert min(reader.each(".page img", f"{box}.width")) > 300
