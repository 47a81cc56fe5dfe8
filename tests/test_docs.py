"""The manual's commands work, and its tables follow the code. Run this file to rewrite them."""

import re
import shlex
from pathlib import Path

import pytest

import varqtl
from varqtl.analyses import TABLES

ROOT = Path(__file__).parents[1]
OUTPUTS = ROOT / "docs" / "outputs.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def outputs_page():
    lines, described = [], {}
    for _, table in TABLES.values():
        lines += [f"### {table.file}", "", f"One row per {table.row}.", ""]
        if again := [f"`{column.name}`" for column in table.columns if column in described]:
            lines += [f"As above: {', '.join(again)}.", ""]
        new = [column for column in table.columns if column not in described]
        lines += ["| column | meaning |", "| --- | --- |"]
        lines += [*(f"| `{column.name}` | {column.meaning} |" for column in new), ""]
        described |= dict.fromkeys(new)
    head = OUTPUTS.read_text(encoding="utf-8").split("<!-- tables -->")[0]
    return "\n".join([f"{head}<!-- tables -->", *lines, "<!-- /tables -->", ""])


def test_the_outputs_page_follows_the_declared_columns():
    assert OUTPUTS.read_text(encoding="utf-8") == outputs_page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def follow(page, command):
    """Run a page's Python blocks and its `varqtl` commands, and return the Python names."""
    names = {}
    text = (ROOT / page).read_text(encoding="utf-8")
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            if words := re.search(r"(?:^|bin/)varqtl (.*)", line):
                outcome = command(*shlex.split(words[1]))
                assert outcome.exit_code == 0, outcome.output
    return names


def test_the_readme_and_the_pages_that_build_on_it(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    varqtl.simulate(".", donors=60, cells=40)
    follow("README.md", command)
    for page in ("handing-on", "report", "power", "fine-mapping", "trans"):
        follow(f"docs/{page}.md", command)
    for file in (
        "varqtl-demo/report.html",
        "results/control.tsv",
        "signals/signals.tsv",
        "for-coloc/all.dispersion.sumstats.tsv.gz",
    ):
        assert (tmp_path / file).stat().st_size
    assert "two-stage" in (tmp_path / "results" / "report.html").read_text(encoding="utf-8")
    assert "Found 10 of the 10 planted QTLs" in command("demo").stdout


def test_the_tutorial_ends_at_a_planted_interaction_that_a_gwas_shares(
    tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    names = follow("docs/tutorial.md", command)
    study, spread, hit = names["study"], names["spread"], names["hit"]
    planted = study.truth.set_index("gene_id").loc[spread["gene_id"]]
    assert (planted["trait"], planted["effect"] > 0) == ("dispersion", spread["beta"] > 0)
    assert "state" in set(names["hits"]["driver"])

    planted = study.interactions.set_index("gene_id").loc[hit["gene_id"]]
    assert planted["context"] == hit["context"]
    assert planted["variant"] in set(names["its_set"]["variant"])
    assert study.gwas_truth.set_index("gene_id").loc[hit["gene_id"], "shared"]
    assert hit["pp_h4"] > 0.8
    assert (tmp_path / "talk.pdf").read_bytes().startswith(b"%PDF")
    page = (tmp_path / "tutorial" / "report.html").read_text(encoding="utf-8")
    sections = re.findall(r'<section id="(.*?)"', page)
    assert {"explained", "interactions", "credible-sets", "colocalisation", "foreign"} <= {
        *sections
    }
    assert not {"trans", "relatives"} & {*sections}
    assert "--finemap" in page
    assert "varqtl coloc tutorial --gwas " in page


if __name__ == "__main__":
    OUTPUTS.write_text(outputs_page(), encoding="utf-8")
