"""Decide, for each group and condition, which units are compared and with which covariates."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.compare.pools import LEANING, Pools
from varqtl.analyses.compare.stats import MIN_DONORS_PER_CONDITION
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.covariates import Covariates, of_group
from varqtl.readers.files import examples
from varqtl.scan.cohorts import expand, gaps_in
from varqtl.stats.model import Design
from varqtl.stats.regression.contrasts import Contrast, contrast_given
from varqtl.wording import counted


@dataclass(frozen=True)
class Comparison:
    """One condition against the reference, in one group."""

    group: str
    level: str
    units: IntArray  # among those of the group
    sizes: tuple[int, int]  # the donors of the reference and of the level
    dropped: dict[str, str]  # the reason for each donor that has enough cells but is left out
    contrast: Contrast | None = None
    status: str | None = None  # why nothing is tested
    culprit: str | None = None  # the confounder or covariate that brought the status
    replicates: str | None = None  # the column of the pools, where those are the replicates
    lone_pools: str | None = None  # a column whose pools go with the condition, but are too few


def find_reference(units: pd.DataFrame, condition: str, reference: object, source: str) -> str:
    """Return the level that is spelt as `reference` or, failing that, has its value."""
    levels, name = sorted(set(units["condition"])), str(reference).strip()
    if name in levels:
        return name
    near = []
    if (value := _number(name)) is None:
        near = difflib.get_close_matches(name.lower(), levels, n=1)
    else:
        # In a column of float32, the level 0.1 is 0.10000000149011612.
        forms = (value, value if value.is_integer() else float(np.float32(value)))
        if len(equal := [str(level) for level in levels if _number(level) in forms]) == 1:
            return equal[0]
    raise InputError(
        f"{source}: --reference {name} is not a level of {condition}, which has "
        f"{', '.join(levels) if len(levels) <= 10 else examples(levels)}. "
        + (f"Did you mean {near[0]}?" if near else "Name one of them.")
    )


def _number(text: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return None


def plan_comparisons(
    units: pd.DataFrame,
    designs: Mapping[str, Design],
    pools: Mapping[str, Pools],
    covariates: Sequence[Covariates],
    condition: str,
    reference: str,
    source: str,
) -> list[Comparison]:
    """Return every group's comparisons, or stop if the study cannot answer the question."""
    levels = sorted(set(units["condition"]))
    reference = find_reference(units, condition, reference, source)
    if len(levels) == 1:
        raise InputError(
            f"{source}: every cell has {condition} {reference}, so there is nothing to compare. "
            "Name another column as --condition, or add the cells of the other conditions."
        )
    by_level = [
        [
            _plan(str(group), level, reference, rows, designs[str(group)], pools, covariates)
            for group, rows in units.groupby("group", sort=False)
        ]
        for level in levels
        if level != reference
    ]
    hopeless = [
        max(own, key=lambda each: (each.culprit is not None, min(each.sizes)))
        for own in by_level
        if all(each.status for each in own)
    ]
    for each in sorted(hopeless, key=lambda each: each.culprit is None):
        if each.status == "confounded" or len(hopeless) == len(by_level):
            raise InputError(f"{source}: {_complaint(each, condition, reference)}")
    return [each for own in zip(*by_level, strict=True) for each in own]


def _plan(
    group: str,
    level: str,
    reference: str,
    units: pd.DataFrame,
    design: Design,
    pools: Mapping[str, Pools],
    covariates: Sequence[Covariates],
) -> Comparison:
    first, covariates = units.index[0], of_group(covariates, group)
    units = units.reset_index(drop=True)
    units = units[units["usable"] & units["condition"].isin([reference, level])]
    if units["donor"].duplicated(keep=False).all():
        covariates = []  # A donor is its own control.
    dropped = gaps_in(covariates, units["donor"])
    units = units[~units["donor"].isin(dropped)]
    treated, rows = (units["condition"] == level).to_numpy(), units.index.to_numpy()
    known = (group, level, rows, (int((~treated).sum()), int(treated.sum())), dropped)
    if min(known[3]) < MIN_DONORS_PER_CONDITION:
        return Comparison(*known, status="too_few_donors")

    terms = {f"confounder {name}": each[rows] for name, each in design.donor_covariates.items()}
    for each in covariates:
        table = each.table.loc[units["donor"]]
        for name in table:  # Two tables may each have a PC1.
            label = f"covariate {name}"
            terms[f"{label} of {each.name}" if label in terms else label] = expand(table[[name]])
    pools = {name: each.of(first + rows) for name, each in pools.items()}
    return Comparison(*known, **_test_of(pd.factorize(units["donor"])[0], treated, terms, pools))


def _test_of(
    donors: IntArray, treated: BoolArray, terms: dict[str, FloatArray], pools: Mapping[str, Pools]
) -> dict[str, Any]:
    """Return the fields of a `Comparison` that say how it is tested, or why it is not."""
    # A confounder whose levels lie within the conditions has no effect that could be taken out.
    nested = [
        name
        for name, each in pools.items()
        if (label := f"confounder {name}") in terms
        and each.hold_whole_units
        and Contrast.of(donors, treated, terms[label]).problem() == "confounded"
    ]
    fixed = terms.keys() - {f"confounder {name}" for name in nested}
    found = contrast_given(donors, treated, {name: terms[name] for name in terms if name in fixed})
    if not isinstance(found, Contrast):
        return {"status": found[0], "culprit": found[1]}
    leans = {name: each.lean(treated) for name, each in pools.items()}
    pooled = {
        name: found.in_pools(pools[name].shares.toarray())
        for name in sorted(pools, key=lambda name: -leans[name])
        if leans[name] > LEANING and (name in nested or not pools[name].is_confounder)
    }
    lone = [name for name, each in pooled.items() if each is None]
    for name in (name for name in lone if name in nested):
        return {"status": "confounded", "culprit": f"confounder {name}"}
    best = next((name for name in pooled if name not in lone), None)
    contrast = found if best is None else pooled[best]
    return {"contrast": contrast, "replicates": best, "lone_pools": next(iter(lone), None)}


def _complaint(failed: Comparison, condition: str, reference: str) -> str:
    sides = f"{counted(failed.sizes[0], 'donor')} in {reference} and {failed.sizes[1]:,} in "
    sides += failed.level + ("" if failed.group == "all" else f" (in {failed.group}, at best)")
    if failed.status == "confounded":
        return (
            f"{failed.culprit} cannot be told from {condition} ({failed.level} against "
            f"{reference}), so any difference could be due to either. To compare regardless, leave "
            "it out, and read the results as the effect of both."
        )
    if failed.status == "too_many_covariates":
        return f"with {sides}, nothing is left to test after {failed.culprit}. Adjust for less."
    remedy = "Check --donor, --by and --min-cells."
    if failed.dropped:
        donor, reason = next(iter(failed.dropped.items()))
        remedy = f"Fill the gaps in the covariates ({donor} has {reason}), or leave them out."
    return (
        f"too few donors: there are {sides}. Donors are the replicates, and each condition needs "
        f"{MIN_DONORS_PER_CONDITION} with enough cells. {remedy}"
    )
