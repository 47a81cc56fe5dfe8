"""Gather a report's parts, and fill in the template."""

import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jinja2
import matplotlib.style
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

from varqtl.analyses import ANALYSES, TABLES, analyses_of
from varqtl.analyses.cis import plots as of_scans
from varqtl.analyses.cis.relatives import has_structure, relatedness_summary
from varqtl.analyses.cis.spec import QTLS
from varqtl.analyses.compare.plots import volcano
from varqtl.analyses.compare.spec import COMPARISON
from varqtl.analyses.control.show import joint_rates
from varqtl.analyses.fit import plots as of_fits
from varqtl.analyses.fit.plots import MAX_DOTS_PER_ROW, MAX_ROWS
from varqtl.folder.columns import Table
from varqtl.folder.folder import Folder
from varqtl.plotting import listings, sources
from varqtl.plotting.gene_view import view_of
from varqtl.plotting.page import panels, subtitle, title
from varqtl.plotting.pictures import (
    HALF,
    PANEL,
    WIDE,
    Picture,
    draw,
    folder_word,
    panel,
    saving_command,
)
from varqtl.plotting.sections import Section
from varqtl.reporting import accounts, calibration, privacy
from varqtl.reporting.commands import commands
from varqtl.reporting.genes import GeneTable, gene_data
from varqtl.reporting.packing import packed
from varqtl.results import Results
from varqtl.version import __version__
from varqtl.wording import counted, joined

_LIMIT = 14_800_000
_GENE_DATA = "<!-- genes -->"


def render(folder: Folder, limit: int = _LIMIT) -> str:
    """Return the report of a folder's finished steps, in at most `limit` bytes if that can be."""
    results = Results(folder)
    results.check_whole()
    steps, genes = finished_steps(results), results.genes
    ids = pd.Index(genes["gene_id"])
    tables = {table.name: GeneTable(results, table, ids) for table in results.gene_tables()}
    tests = tables.get(QTLS.name) or tables.get(COMPARISON.name)
    tested = len(pd.unique(tests.places[tests.rows["status"] == "tested"])) if tests else None
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("varqtl.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "commas": "{:,}".format,
        "unplaced": privacy.without_folders(steps),
        "unnamed": privacy.without_donors(results, steps),
        "packed": lambda each: packed(each.rows, each.names, each.table, ids),
    }
    environment.globals |= {"ids": ids, "names": genes["symbol"].fillna(genes["gene_id"])}
    with own_style():
        page = environment.get_template("report.html").render(
            name=results.path.resolve().name,
            version=__version__,
            steps=steps,
            unfinished=folder.waiting(),
            sizes=accounts.sizes(results, steps, tested),
            files=accounts.input_files(steps),
            notes=dict.fromkeys(note for step in steps.values() for note in step.get("notes", ())),
            omissions=list(accounts.omissions(steps)),
            commands=list(commands(results.folder, steps)),
            folder=shlex.quote(folder_word(results.folder)),
            methods=methods(steps),
            tables=tables,
            tests=tests and _tests(results, steps, tests.table),
            scan=_scan(results, steps) if "map" in steps else None,
            calibration=_calibration(results, steps) if {"map", "control"} & {*steps} else None,
            further=sections(results, steps),
            fits=_fits(results) if "fit" in steps else None,
        )
    data = gene_data(genes, list(tables.values()), limit - len(page.encode(errors="replace")))
    return page.replace(_GENE_DATA, htmlsafe_json_dumps(data))


@contextmanager
def own_style() -> Iterator[None]:
    """Draw alike whatever the user's style. A name that the font lacks is legible in the tables."""
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def methods(steps: dict[str, Any]) -> str:
    """Return a paragraph about each of the finished steps, which are given by name."""
    versions = joined(dict.fromkeys(step["varqtl_version"] for step in steps.values()))
    seeds = dict.fromkeys(str(s["seed"]) for s in steps.values() if s["seed"] is not None)
    seeded = f" (random seed {joined(seeds)})" if seeds else ""
    paragraphs = (
        " ".join(each.part("show", "methods")(steps[each.name]))
        for each in analyses_of(steps)
        if each.name in steps
    )
    return f"Data were analysed with varqtl {versions}{seeded}. " + "\n\n".join(paragraphs)


def finished_steps(results: Results) -> dict[str, dict[str, Any]]:
    steps = {each.name: step for each in ANALYSES if (step := results.folder.finished(each.name))}
    if not steps:
        results.folder.require(next(iter(results.folder.waiting()), "fit"))
    if sources.has_fits(results):
        steps = {"fit": results.folder.fits_folder().require("fit")} | steps
    return steps


def sections(results: Results, steps: dict[str, Any]) -> list[Section]:
    found = [
        section
        for each in analyses_of(steps)
        if each.name in steps and (make := each.part("plots", "sections"))
        for section in make(results, steps[each.name])
    ]
    return sorted(found, key=lambda section: (section.aside, section.id != "joint"))


def overviews(results: Results, step: dict[str, Any], table: Table) -> dict[str, list[Picture]]:
    """Return each tested trait's plots of all genes."""
    plots: list[Any] = [(of_scans.qq, PANEL), (of_scans.manhattan, WIDE)]
    return {
        trait: [
            draw(plot, size, results, trait=trait)
            for plot, size in ([(volcano, PANEL)] if table is COMPARISON else plots)
        ]
        for trait, total in accounts.tally(step).totals.items()
        if total["tested"]
    }


def _tests(results: Results, steps: dict[str, Any], table: Table) -> dict[str, Any]:
    """Return what a scan and a comparison have in common."""
    step, hits = steps[TABLES[table.name][0].name], listings.find_hits(results, table)
    pictures = overviews(results, step, table)
    return {
        "step": step,
        "table": table,
        "tally": accounts.tally(step),
        "follow_ups": [] if table is COMPARISON else list(accounts.follow_ups(hits)),
        "hits": listings.hit_listing(hits, table) if len(hits) else None,
        "nearest": listings.nearest_listing(results, table) if pictures and hits.empty else None,
        "pages": _pages(results, listings.top_hits(hits)),
        "genes": accounts.genes(step),
        "overviews": pictures,
    }


def _scan(results: Results, steps: dict[str, Any]) -> dict[str, Any]:
    step, joint = steps["map"], steps.get("joint", {"traits": (), "groups": ()})
    scan = {
        "study": {each["trait"]: each for each in joint["traits"] if each["tested"]},
        "together": {(each["group"], each["trait"]): each["together"] for each in joint["groups"]},
        "signals": listings.signal_listing(results) if step["options"].get("conditional") else None,
        "doubts": accounts.doubts(step),
    }
    if "variants" not in step:  # It read no donors and no genotypes.
        return scan | {"kinship": [], "variants": None}
    kinship = [] if has_structure(step) else list(relatedness_summary(step))
    return scan | {"kinship": kinship, "variants": accounts.variants(step)}


def _pages(results: Results, top: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield each page only when it is drawn, since just one gene's view is kept."""
    for hit in top.itertuples():
        chosen = {"gene": hit.gene_id, "group": hit.group, "lead": hit.trait}
        view = view_of(results, *chosen.values(), None)
        # Only matplotlib needs its dollar signs escaped.
        heading, facts = (text(view).replace(r"\$", "$") for text in (title, subtitle))
        yield {
            "gene": hit.gene_id,
            "trait": hit.trait,
            "title": heading,
            "facts": facts,
            "panels": [panel(each) for each in panels(results, **chosen)],
            "command": saving_command(results, None, **chosen),
        }


def control_picture(results: Results) -> Picture:
    return draw(of_scans.negative_control, (7.4, 2.4), results)


def _calibration(results: Results, steps: dict[str, Any]) -> dict[str, Any]:
    scan, control = steps.get("map"), steps.get("control")
    halves = calibration.upper_halves(results) if scan else []
    return {
        "verdict": calibration.judge(scan, control, halves, folder_word(results.folder)),
        "halves": [half for half in halves if half.above_half.total],
        "control": calibration.control_shares(control) if control else None,
        "joint": list(joint_rates(control)) if control else [],
        "picture": control_picture(results) if control else None,
    }


def _fits(results: Results) -> dict[str, Any]:
    n_groups = len(results.store.groups)
    wide = (HALF[0], 1.7 + 0.19 * min(n_groups, MAX_ROWS))
    checks = sources.diagnostics(results)
    gof, inflation = (checks.rows[name].dropna() for name in checks.rows)
    effects = sources.confounder_sample(results)
    return {
        "cells": draw(of_fits.cells_per_donor, wide, results),
        "depth": draw(of_fits.depth_per_donor, wide, results),
        "groups_shown": min(n_groups, MAX_ROWS),
        "dots": MAX_DOTS_PER_ROW,
        "enough_cells": results.store.enough_cells,
        "statuses": draw(of_fits.fit_statuses, HALF, results),
        "dispersion": draw(of_fits.dispersion_against_mean, HALF, results),
        "summarised": sources.gene_summaries(results),
        "goodness": draw(of_fits.goodness_of_fit, HALF, results),
        "checked": checks,
        "misfits": calibration.Share(int((gof <= 0.05).sum()), len(gof)),
        "inflated": calibration.Share(int((inflation <= 0.05).sum()), len(inflation)),
        "effects": draw(of_fits.confounder_effects, HALF, results) if len(effects.rows) else None,
    }
