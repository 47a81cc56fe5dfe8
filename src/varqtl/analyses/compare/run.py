"""Run the comparisons between conditions, and write their table."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.compare import trait_files
from varqtl.analyses.compare.moderation import MIN_GENES
from varqtl.analyses.compare.plan import Comparison, find_reference, plan_comparisons
from varqtl.analyses.compare.spec import COMPARE, COMPARISON, CompareOptions
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.accounts import gene_account
from varqtl.folder.analysis import Request
from varqtl.folder.steps import Facts, Workspace
from varqtl.readers.columns import check_stated, plain
from varqtl.readers.covariates import Covariates, list_tables
from varqtl.scan.cells import Cells, Layout, with_own_stated
from varqtl.scan.contamination import entry_of, settle
from varqtl.scan.inputs import Subjects, describe_tables
from varqtl.scan.store import Store, confounder
from varqtl.stats.model import Design, build_design
from varqtl.wording import counted


def request(cells: Cells, options: CompareOptions, covariates: Any, afresh: bool) -> Request:
    """Check, before the fit, that the cells can answer the question."""
    condition, sources = options.condition, list_tables(covariates)
    if plain(condition) in map(plain, (cells.table.by or "").split(",")):
        raise InputError(
            f"{cells.counts.name}: the cells are grouped by {condition}, so no group holds two "
            "conditions. Give --by another column, or none."
        )
    cells.counts.refuse_partial_columns(options.donor_covariates, "--donor-covariates")
    layout, subjects = cells.expected_layout, Subjects.of(cells)
    adjustments = subjects.covariates(sources, options)
    names = [str(name) for each in adjustments for name in each.table]
    check_stated([*cells.options.confounders, *names], options.categorical, options.numeric)
    options = with_own_stated(options, names)
    options.reference = find_reference(layout.units, condition, options.reference, subjects.name)
    question = (adjustments, condition, options.reference, subjects.name)
    plan_comparisons(layout.units, dict(_expected_designs(cells, layout)), *question)
    inputs = {"covariates": describe_tables(sources)} if sources else {}
    return Request(COMPARE, options, inputs, question, afresh)


def run(options: CompareOptions, work: Workspace) -> Facts:
    store, question = Store(work.folder), work.opened[COMPARE.name]
    # Cells that turn out to be empty can take a donor below --min-cells.
    comparisons = plan_comparisons(store.units, store.designs, *question)
    found = settle(store, options.contamination)
    if not work.revised:
        _write_tests(store, comparisons, options.traits, found.share, work)
    rows = pd.read_parquet(table := work.directory / COMPARISON.twin)
    facts = _facts(store, rows, comparisons, question[0], options.as_record())
    return facts | {"genes": gene_account(table), "contamination": entry_of(store, found)}


def _expected_designs(cells: Cells, layout: Layout) -> Iterator[tuple[str, Design]]:
    """Yield each group's design as far as it is known before the counts are read."""
    starts = np.append(0, np.cumsum(layout.units["n_cells"]))
    for group, units in layout.units.groupby("group", sort=False).indices.items():
        bounds = starts[units[0] : units[-1] + 2]
        table = cells.table.confounders.iloc[layout.order[bounds[0] : bounds[-1]]]
        confounders = [confounder(str(name), values) for name, values in table.items()]
        offsets, sizes = bounds - bounds[0], np.ones(len(table))
        yield group, build_design(offsets, sizes, confounders, min_cells=cells.options.enough_cells)


def _write_tests(
    store: Store,
    comparisons: list[Comparison],
    traits: Sequence[str],
    share: float,
    work: Workspace,
) -> None:
    parts, executor = work.scratch("traits"), work.executor
    executor.complete(
        partial(trait_files.write_partition, store, comparisons, share, parts),
        range(store.n_partitions),
        partial(parts.part, suffix=trait_files.SUFFIX),
        "Making the traits",
    )
    found = executor.run(
        partial(trait_files.comparison_rows, store, parts, traits),
        list(enumerate(comparisons)),
        f"Comparing {counted(len(store.genes), 'gene')}",
    )
    rows = pd.concat(found).astype({"trait": pd.CategoricalDtype(traits)})
    rows = rows.sort_values(["group", "gene_id", "trait", "level"], ignore_index=True)
    work.write(COMPARISON, tables.build(COMPARISON, rows.astype({"trait": object})))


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
