"""Fit the cells by condition, run the comparisons, and write their table."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.compare import trait_files
from varqtl.analyses.compare.moderation import MIN_GENES
from varqtl.analyses.compare.plan import Comparison, find_reference, plan_comparisons
from varqtl.analyses.compare.spec import COMPARISON
from varqtl.analyses.fit.run import fit_step
from varqtl.analyses.fit.store import Layout
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.executors import Executor, start_executor
from varqtl.folder.folder import Folder, Step
from varqtl.options import Arguments, CompareOptions
from varqtl.pipeline.report import with_current_report, write_report
from varqtl.readers.columns import check_stated, plain
from varqtl.readers.covariates import Covariates, list_tables
from varqtl.results.opened import Results
from varqtl.results.steps import COMPARE
from varqtl.scan.accounts import gene_account
from varqtl.scan.cells import Cells
from varqtl.scan.contamination import entry_of, settle
from varqtl.scan.inputs import Subjects, describe_tables
from varqtl.scan.store import Store, confounder
from varqtl.stats.model import Design, build_design
from varqtl.wording import counted


def compare(given: Arguments) -> Results:
    settings, opened = CompareOptions.of(given), Cells.open(given)
    condition, covariates, overwrite = (
        settings.condition,
        list_tables(given["covariates"]),
        given["overwrite"],
    )
    if plain(condition) in map(plain, (opened.table.by or "").split(",")):
        raise InputError(
            f"{opened.counts.name}: the cells are grouped by {condition}, so no group holds two "
            "conditions. Give --by another column, or none."
        )
    opened.counts.refuse_partial_columns(settings.donor_covariates, "--donor-covariates")
    layout = opened.expected_layout()
    subjects = Subjects(opened.counts.name, layout.units, layout.donor_columns(opened.counts))
    adjustments = subjects.covariates(covariates, settings)
    columns = [*opened.options.confounders, *(name for each in adjustments for name in each.table)]
    check_stated(columns, settings.categorical, settings.numeric)
    settings.reference = find_reference(layout.units, condition, settings.reference, subjects.name)
    question = (adjustments, condition, settings.reference, subjects.name)
    plan_comparisons(layout.units, dict(_expected_designs(opened, layout)), *question)

    inputs = {"covariates": describe_tables(covariates)} if covariates else {}
    folder = Folder(given["out"])
    with start_executor(given["threads"], given["scheduler"]) as executor, folder.locked():
        folder.check(COMPARE, settings, inputs, overwrite)
        if not given["no_report"]:
            folder.check_report()
        fit_step(opened, folder, executor, overwrite)
        with folder.step(COMPARE, settings, inputs, overwrite) as step:
            if not step.finished:
                store = Store(folder.path)
                # Cells that turn out to be empty can take a donor below --min-cells.
                comparisons = plan_comparisons(store.units, store.designs, *question)
                found = settle(store, settings.contamination)
                rows = _write_tests(
                    store, comparisons, settings.traits, found.share, step, executor
                )
                facts = _facts(store, rows, comparisons, adjustments, step.options)
                step.finish(**facts, contamination=entry_of(store, found))
    return with_current_report(folder) if given["no_report"] else write_report(folder)


def _expected_designs(cells: Cells, layout: Layout) -> Iterator[tuple[str, Design]]:
    """Yield each group's design as far as it is known before the counts are read."""
    starts = np.append(0, np.cumsum(layout.units["n_cells"]))
    for group, units in layout.units.groupby("group", sort=False).indices.items():
        bounds = starts[units[0] : units[-1] + 2]
        table = cells.table.confounders.iloc[layout.order[bounds[0] : bounds[-1]]]
        confounders = [confounder(str(name), values) for name, values in table.items()]
        offsets, sizes = bounds - bounds[0], np.ones(len(table))
        yield group, build_design(offsets, sizes, confounders, min_cells=cells.options.min_cells)


def _write_tests(
    store: Store,
    comparisons: list[Comparison],
    traits: Sequence[str],
    share: float,
    step: Step,
    executor: Executor,
) -> pd.DataFrame:
    target = Parts(step.folder.path / "comparison")
    if target.finished:  # Only the count of hits can differ.
        return pd.read_parquet(target.path / "comparison.parquet")
    parts = Parts(step.work / "traits").start()
    executor.run(
        partial(trait_files.write_partition, store, comparisons, share, parts),
        parts.missing(store.n_partitions, trait_files.SUFFIX),
        "Making the traits",
    )
    found = executor.run(
        partial(trait_files.comparison_rows, store, parts, traits),
        list(enumerate(comparisons)),
        f"Comparing {counted(len(store.genes), 'gene')}",
    )
    rows = pd.concat(found).astype({"trait": pd.CategoricalDtype(traits)})
    rows = rows.sort_values(["group", "gene_id", "trait", "level"], ignore_index=True)
    rows = rows.astype({"trait": object})
    table = tables.build(COMPARISON, rows)
    tables.write_parquet(table, target.start().path / "comparison.parquet")
    tables.write_tsv(table, step.folder.path / COMPARISON.file)
    target.finish()
    return rows


def _facts(
    store: Store,
    rows: pd.DataFrame,
    comparisons: list[Comparison],
    covariates: list[Covariates],
    options: dict[str, Any],
) -> dict[str, Any]:
    tested = rows["status"] == "tested"
    tally = rows.assign(tested=tested, hits=rows["qvalue"] <= options["fdr"])
    tally = tally.groupby(["group", "level", "trait"], sort=False)[["tested", "hits"]].sum()
    untested = rows[~tested].groupby("trait", sort=False)["status"]
    designs = [
        {
            "group": each.group,
            "level": each.level,
            "status": each.status,
            "reference_donors": each.sizes[0],
            "level_donors": each.sizes[1],
            "paired_donors": each.contrast.pairs.shape[1] if each.contrast else None,
        }
        for each in comparisons
    ]
    notes = [note for each in covariates for note in each.notes]
    notes += _design_notes(comparisons, options["reference"], bool(covariates))
    if set(options["traits"]) != {"mean"}:
        notes += _matching_notes(store, comparisons)
    if tally["tested"].between(1, MIN_GENES - 1).any():
        notes.append(f"Where under {MIN_GENES} genes are tested, they share no information.")
    return {
        "condition": options["condition"],
        "reference": options["reference"],
        "comparisons": designs,
        "covariates": list(dict.fromkeys(str(name) for each in covariates for name in each.table)),
        "genes": gene_account(store.path / "comparison" / "comparison.parquet"),
        "dropped": {
            "donors": [
                {"group": each.group, "donor": donor, "reason": reason}
                for each in comparisons
                for donor, reason in each.dropped.items()
            ],
            "genes": {trait: statuses.value_counts().to_dict() for trait, statuses in untested},
        },
        "hits": tally.reset_index().to_dict("records"),
        "notes": notes,
    }


def _design_notes(comparisons: list[Comparison], reference: str, adjusted: bool) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for each in comparisons:
        if each.contrast is None:
            text = f"{each.level} is not compared: {str(each.status).replace('_', ' ')}"
            text += f" ({each.culprit})" if each.culprit else ""
        else:
            paired = each.contrast.pairs.shape[1]
            kinds = {
                "paired": paired,
                f"only in {reference}": each.sizes[0] - paired,
                f"only in {each.level}": each.sizes[1] - paired,
            }
            text = f"Donors for {each.level}: "
            text += ", ".join(f"{n:,} {kind}" for kind, n in kinds.items() if n)
            if adjusted and not len(each.contrast.singles):
                text += ", so donor covariates cancel"
        groups.setdefault(text, []).append(each.group)
    n_groups = len({each.group for each in comparisons})
    for text, names in groups.items():
        yield f"{text}." if len(names) == n_groups else f"{text} ({', '.join(names)})."


def _matching_notes(store: Store, comparisons: list[Comparison]) -> Iterator[str]:
    offsets = {group.name: group.offsets for group in store.groups}
    for level in dict.fromkeys(each.level for each in comparisons):
        made = [(offsets[c.group], c) for c in comparisons if c.level == level and c.contrast]
        total = sum(np.diff(own)[each.units].sum() for own, each in made)
        used = sum(trait_files.cells_for_spread(*pair).sum() for pair in made)
        if used < total:
            yield (
                f"Variance and dispersion for {level} come from {used:,} of {total:,} cells, so "
                "that both conditions have like numbers."
            )
