"""The manual is short, its commands work, and it follows the code. Run this file to regenerate."""

import inspect
import itertools
import re
import shlex
from pathlib import Path

import click
import pandas as pd
import pytest

import varqtl
from varqtl.analyses import TABLES
from varqtl.cli.commands import COMMANDS

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
MARK = "<!-- generated -->"
# The other public attributes of `Results` serve the analyses.
RESULTS = (
    *("hits", "record", "summary", "fits", "confounders", "nominal", "interaction_nominal"),
    *("pips", "gwas"),
)


def text_of(page):
    return page.read_text(encoding="utf-8")


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _gist(thing):
    return inspect.getdoc(thing).splitlines()[0]


def outputs():
    described = set()
    for _, table in TABLES.values():
        yield from ("", f"## {table.file}", "", f"One row per {table.row}.")
        if again := [c.name for c in table.columns if (c.name, c.meaning) in described]:
            yield f"As above: {_code(again)}."
        if new := [each for each in table.columns if each.name not in again]:
            yield ""
        for meaning, columns in itertools.groupby(new, lambda each: each.meaning):
            yield f"- {_code(each.name for each in columns)}: {meaning}"
        described |= {(each.name, each.meaning) for each in new}


def _call(name, function):
    """Show the arguments that are positional or required."""
    own = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    shown = [
        each.name + "=" * (each.kind == each.KEYWORD_ONLY or each.default is not each.empty)
        for each in own
        if each.default is each.empty or each.kind != each.KEYWORD_ONLY
    ]
    return f"`{name}({', '.join(shown + ['…'] * (len(shown) < len(own)))})`"


def api():
    functions = {each.name: getattr(varqtl, each.name) for each in COMMANDS if each.name != "plot"}
    yield from ("", "## Functions", "")
    yield from (f"- {_call(name, each)}: {_gist(each)}" for name, each in functions.items())
    yield from ("", "## Options of run and map", "")
    defaults = inspect.signature(varqtl.map).parameters | inspect.signature(varqtl.run).parameters
    helps = varqtl.map.helps | varqtl.run.helps
    for name in varqtl.run.helps | helps:
        own, default = helps[name], defaults[name].default
        shown = f"={default!r}" * (type(default) in (int, float, str))
        yield f"- `{name}{shown}`: {own.text}"
    yield from ("", "## Results", "", inspect.getdoc(varqtl.Results), "")
    for name in RESULTS:
        member = getattr(varqtl.Results, name)
        yield f"- {_call(name, member) if callable(member) else _code([name])}: {_gist(member)}"
    yield from ("", "## Plots", "", inspect.getdoc(varqtl.plot), "")
    for name in varqtl.plot.__all__:
        yield f"- `{name}`: {_gist(getattr(varqtl.plot, name))}"


GENERATED = {DOCS / "outputs.md": outputs, DOCS / "api.md": api}


def generated(page):
    return "\n".join([text_of(page).partition(MARK)[0] + MARK, *GENERATED[page](), ""])


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_a_generated_page_follows_the_declarations(page):
    assert text_of(page) == generated(page), "Run `python -m tests.test_docs`."


def test_the_manual_has_under_20000_words():
    assert sum(len(text_of(page).split()) for page in PAGES) < 20_000


def test_links_lead_to_pages_and_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    pages = [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("[vb]*/*.md")]
    broken = [
        (page.name, file, anchor)
        for page in pages
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page))
        if not (target := page.parent / (file or page.name)).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert not broken, broken


def test_every_option_that_is_named_exists():
    options = (p for each in COMMANDS for p in each.params if isinstance(p, click.Option))
    known = {"--help", *(name for each in options for name in each.opts + each.secondary_opts)}
    named = {name for page in PAGES for name in re.findall(r"`(--[\w-]+)", text_of(page))}
    assert named <= known


def follow(page, command):
    """Run a page's `python` blocks, and varqtl's commands in its `sh` blocks.

    Return the Python names, and what the commands printed.
    """
    names, printed = {}, ""
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text_of(page), re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in re.findall(r"^varqtl (.*)", code.replace("\\\n", ""), re.MULTILINE):
            outcome = command(*shlex.split(line))
            assert outcome.exit_code == 0, f"{page.name}: {line}\n{outcome.output}"
            printed += outcome.stdout
    return names, printed


def test_the_readme(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    varqtl.simulate(".", donors=25, cells=10, genes=500, variants=2, molecules=0.2)
    _, printed = follow(README, command)
    assert "Found 10 of the 10 planted QTLs" in printed
    assert (tmp_path / "varqtl-demo" / "report.html").stat().st_size
    assert varqtl.Results("results").qtls["gene_id"].nunique() == 500


def test_the_tutorial_ends_at_a_shared_eqtl_of_the_disease_and_other_pages_build_on_it(
    tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    names, _ = follow(tutorial := DOCS / "tutorial.md", command)
    truth = pd.read_csv("study/truth.tsv", sep="\t").query("trait == 'mean'").set_index("gene_id")
    sharing = names["egenes"].set_index("gene_id")["sharing"]
    assert len(sharing) == pytest.approx(24, abs=2)
    planted = truth["cell_type"].where(truth["cell_type"] == "all", "one")
    assert (sharing.reindex(truth.index) == planted).sum() >= 22

    causes = pd.read_csv("study/gwas_truth.tsv", sep="\t").query("shared")
    assert {*names["found"]["gene_id"]} <= {*causes["gene_id"]}
    hit = names["found"].query("gene_id == 'gene01'")
    assert {*hit["variant"]} == {truth.loc["gene01", "variant"]}
    assert hit["beta"].mean() == pytest.approx(-0.35, abs=0.03)
    assert (hit["gwas_beta"] > 0).all()
    replicated = varqtl.Results("results").replication.query("trait == 'mean'")["status"]
    assert (replicated == "replicated").mean() > 0.9
    assert (tmp_path / "coloc.pdf").read_bytes().startswith(b"%PDF")
    report = tmp_path / "results" / "report.html"
    assert "varqtl coloc results --gwas " in text_of(report)

    report.unlink()  # Each further step would spend seconds on bringing it up to date.
    for page in sorted({*PAGES} - {README, tutorial}):
        follow(page, command)
    for file in ("control.tsv", "signals.tsv", "interactions.tsv", "trans.tsv"):
        assert (tmp_path / "results" / file).stat().st_size


if __name__ == "__main__":
    for each in GENERATED:
        each.write_text(generated(each), encoding="utf-8")
