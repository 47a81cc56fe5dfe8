import html
import re

import pytest
from click.testing import CliRunner

from tests.plotting.folders import AWKWARD
from varqtl import plot
from varqtl.cli import main


def run(*arguments):
    return CliRunner().invoke(main, ["plot", *map(str, arguments)])


def texts(results, gene, tmp_path, **options):
    """Return the text of a page as it is drawn."""
    file = plot.save_gene_page(results, gene, tmp_path / "page.svg", **options)
    found = re.findall(r"<text[^>]*>([^<]*)</text>", file.read_text(encoding="utf-8"))
    return [html.unescape(text) for text in found]


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("new/a.PDF", b"%PDF")])
def test_the_name_sets_the_format(folders, tmp_path, name, start):
    result = run(folders.bulk.path, "--gene", "gene1", "--out", tmp_path / name)
    assert result.exit_code == 0, result.output
    assert (tmp_path / name).read_bytes().startswith(start)


def test_another_format_is_refused(folders, tmp_path):
    result = run(folders.scanned.path, "--gene", "gene1", "--out", tmp_path / "a.gif")
    assert result.exit_code == 2
    assert ".png, .pdf or .svg" in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "A gene's page needs --gene"),
        (["--figure", "pie"], "by-condition, by-genotype"),
        (["--figure", "locus"], "--figure locus needs --gene"),
        (["--figure", "qq", "--gene", "gene1"], "has no use for --gene"),
    ],
)
def test_a_figure_gets_what_it_needs_and_no_more(folders, words, message):
    result = run(folders.scanned.path, *words)
    assert result.exit_code == 2
    assert message in result.output


def test_a_gene_id_is_not_taken_for_a_path(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(folders.awkward.path, "--gene", "a/b").exit_code == 0
    assert [file.name for file in tmp_path.iterdir()] == ["a_b.png"]


def test_names_are_drawn_as_they_are(folders, tmp_path):
    symbol = f"<i>${AWKWARD.index('$x^$')}^$"
    assert f"{symbol} ($x^$) in $x^$" in texts(folders.awkward, symbol, tmp_path, group="$x^$")
    legends = [text for text in texts(folders.compared, "gene1", tmp_path) if ": mean" in text]
    assert [text.split(":")[0] for text in legends] == ["_a", "$x^$"]


def test_a_page_says_when_its_variant_is_no_hit(folders):
    gene = folders.planted.loc["mean", "gene_id"]
    hit, other = (plot.gene_page(folders.scanned, gene, lead=t) for t in (None, "dispersion"))
    assert hit.texts[1].get_text().startswith("Mean QTL")
    assert other.texts[1].get_text().startswith("Best variant for dispersion, not a hit")
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in hit.axes)


def test_a_silent_gene_has_a_page_that_says_so(folders, tmp_path):
    cells = folders.cells()[:, :1].copy()
    cells.X = cells.X * 0
    assert "No molecule was seen." in texts(folders.fit("silent", cells), "gene1", tmp_path)
