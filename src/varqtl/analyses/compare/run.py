"""Run the comparisons between conditions, and write their table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.compare import trait_files
from varqtl.analyses.compare.moderation import MIN_GENES
from varqtl.analyses.compare.plan import Comparison, find_reference, plan_comparisons
from varqtl.analyses.compare.pools import find_pools
from varqtl.analyses.compare.spec import COMPARE, COMPARISON, UNITS, CompareOptions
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
from varqtl.wording import counted, joined

_UNIT = ["group", "donor", "condition"]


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
    pools = find_pools(cells.counts.cells, cells.table.confounders, layout.unit_codes)
    plan_comparisons(layout.units, dict(_expected_designs(cells, layout)), pools, *question)
    inputs = {"covariates": describe_tables(sources)} if sources else {}
    return Request(COMPARE, options, inputs, (layout.units, pools, question), afresh)


def run(options: CompareOptions, work: Workspace) -> Facts:
    store, (expected, pools, question) = Store(work.folder), work.opened[COMPARE.name]
    # Cells that turn out to be empty can take a donor below --min-cells, or away altogether.
    before, now = (pd.MultiIndex.from_frame(each[_UNIT]) for each in (expected, store.units))
    pools = {name: each.of(before.get_indexer(now)) for name, each in pools.items()}
    comparisons = plan_comparisons(store.units, store.designs, pools, *question)
    found = settle(store, options.contamination)
    if not work.revised:
        _write_tests(store, comparisons, options, found.share, work)
    rows = pd.read_parquet(table := work.directory / COMPARISON.twin)
    units = pd.read_parquet(work.directory / UNITS)
    facts = _facts(store, rows, units, comparisons, question[0], options.as_record())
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
    options: CompareOptions,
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
        partial(trait_files.comparison_rows, store, parts, options.traits, not options.no_scaling),
        list(enumerate(comparisons)),
        f"Comparing {counted(len(store.genes), 'gene')}",
    )
    rows = pd.concat(each[0] for each in found).astype(
        {"trait": pd.CategoricalDtype(options.traits)}
    )
    rows = rows.sort_values(["group", "gene_id", "trait", "level"], ignore_index=True)
    work.write(COMPARISON, tables.build(COMPARISON, rows.astype({"trait": object})))
    pd.concat(each[1] for each in found).to_parquet(work.directory / UNITS, index=False)


def _facts(
    store: Store,
    rows: pd.DataFrame,
    units: pd.DataFrame,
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
            "replicates": each.replicates,
            "adjusted": bool(each.contrast and each.contrast.design.shape[1] > 2),
            "scale": _scale(each, units),
        }
        for each in comparisons
    ]
    notes = [note for each in covariates for note in each.notes]
    notes += _design_notes(comparisons, options["reference"], bool(covariates))
    notes += _scaling_notes(designs, options)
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


def _scale(comparison: Comparison, units: pd.DataFrame) -> float | None:
    """Return the level's average factor over the reference's, if the units were scaled."""
    own = units[(units["group"] == comparison.group) & (units["level"] == comparison.level)]
    if comparison.contrast is None or own["scale"].isna().any():
        return None
    logs, treated = np.log(own["scale"].to_numpy()), comparison.contrast.treated
    return round(float(np.exp(logs[treated].mean() - logs[~treated].mean())), 3)


def _scaling_notes(designs: list[dict[str, Any]], options: dict[str, Any]) -> Iterator[str]:
    if options["no_scaling"]:
        yield "Size factors were not scaled for the library's composition (--no-scaling)."
        return
    made = [each for each in designs if each["status"] is None]
    places = [
        each["level"] + ("" if each["group"] == "all" else f" in {each['group']}") for each in made
    ]
    named = list(zip(places, (each["scale"] for each in made), strict=True))
    if scaled := [f"{scale:.2f} for {place}" for place, scale in named if scale]:
        yield (
            "Size factors were scaled so that most genes do not differ from "
            f"{options['reference']}, by {joined(scaled)}. --no-scaling leaves them as they are."
        )
    if left := [place for place, scale in named if not scale]:
        yield (
            "Size factors were not scaled for the library's composition"
            + (f" for {joined(left)}" if scaled else "")
            + ": the genes are too few to show it, or the size factors are not the cells' totals."
        )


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
        for text in _pool_notes(each):
            groups.setdefault(text, []).append(each.group)
    n_groups = len({each.group for each in comparisons})
    for text, names in groups.items():
        yield f"{text}." if len(names) == n_groups else f"{text} ({', '.join(names)})."


def _pool_notes(each: Comparison) -> Iterator[str]:
    if each.contrast and each.contrast.pools is not None:
        yield (
            f"The replicates for {each.level} are the {each.contrast.pools.shape[1]:,} levels of "
            f"{each.replicates}, which go with the condition"
        )
    if each.lone_pools:
        yield (
            f"The differences for {each.level} include any between the levels of "
            f"{each.lone_pools}, which go with the condition and cannot serve as replicates"
        )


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
