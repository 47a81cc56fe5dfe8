"""What went into a run, what was left out, and what was found."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from varqtl.folder.accounts import reason_of
from varqtl.folder.record import RECORD
from varqtl.options import FitOptions
from varqtl.reporting.commands import file_names, inputs_of
from varqtl.results import Results
from varqtl.wording import counted, joined

Step = dict[str, Any]

_EXAMPLES = 5


class Tally(NamedTuple):
    """Hits and tests: `cells[group][trait]`, and `totals[trait]` over the groups."""

    cells: dict[str, dict[str, Step]]
    totals: dict[str, Step]
    most: int  # the hits of any one cell


class Size(NamedTuple):
    given: int
    analysed: int


class Omission(NamedTuple):
    what: str
    reason: str
    file: str  # that lists them


def tally(step: Step) -> Tally:
    cells: dict[str, dict[str, Step]] = {}
    for each in step["hits"]:
        row = f"{each['group']}: {each['level']}" if "level" in each else each["group"]
        cells.setdefault(row, {})[each["trait"]] = each
    totals = {
        trait: {key: sum(each[key] for each in own) for key in ("hits", "tested")}
        for trait in dict.fromkeys(each["trait"] for each in step["hits"])
        if (own := [each for each in step["hits"] if each["trait"] == trait])
    }
    return Tally(cells, totals, max((each["hits"] for each in step["hits"]), default=0))


def follow_ups(hits: pd.DataFrame) -> Iterator[str]:
    """Say what became of the dispersion and variance hits when they were looked into."""
    spread = hits[hits["trait"] == "dispersion"]
    rest = spread[spread["driver"] != "state"]
    if spread["p_mean_matched"].notna().any():
        states = f"cell states explain {len(spread) - len(rest):,} of"
        if spread["driver"].isna().all():
            states = "cell states were not looked into for the"
        yield (
            f"Dispersion: {states} {counted(len(spread), 'hit')}. "
            f"{(rest['p_mean_matched'] <= 0.01).sum():,} of the {len(rest):,} "
            f"{'others ' * (len(rest) < len(spread))}keep p ≤ 0.01 when the means are made equal."
        )
    drivers = hits.loc[hits["trait"] == "variance", "driver"].value_counts()
    if len(drivers):
        yield (
            "Variance is mean² × dispersion. Its hits come from: "
            f"{', '.join(f'{name} ({n:,})' for name, n in drivers.items())}."
        )


def doubts(step: Step) -> str | None:
    """Warn of donors whose cells may not be their own."""
    labels = step.get("labels") or {}
    kinds = {
        "better_matches": "fit another genotype better",
        "fit_no_genotype": "fit no genotype",
        "other_sex": "show the other sex",
    }
    found = [
        f"of {counted(labels[key], 'donor')} {text}"
        for key, text in kinds.items()
        if labels.get(key)
    ]
    return f"Samples may be swapped: the values {joined(found)}. See donors.tsv." if found else None


def input_files(steps: dict[str, Step]) -> dict[str, str]:
    """Return the names of each input's files."""
    files: dict[str, dict[str, None]] = {}
    for kind, entry in inputs_of(steps):
        for name in file_names(kind, entry):
            name = re.sub(r"^(\d+)_FILES_OF_\w+", rf"\1 files, listed in {RECORD}", name)
            files.setdefault(kind, {})[re.sub(r"\w+_FROM_PYTHON", "given in memory", name)] = None
    return {
        kind.replace("_", " ").replace("gwas", "GWAS"): ", ".join([*names][:_EXAMPLES])
        + f" and {len(names) - _EXAMPLES:,} more" * (len(names) > _EXAMPLES)
        for kind, names in files.items()
    }


def sizes(results: Results, steps: dict[str, Step], tested: int | None) -> dict[str, Size]:
    """Count what was given, and what is behind some result. `tested` is that count of genes."""
    found = {}
    if fit := steps.get("fit"):
        used, lost = fit["used"], fit["dropped"]
        found["cell"] = Size(used["cells"] + sum(lost["cells"].values()), used["cells"])
        donors = {*results.store.units["donor"], *(each["donor"] for each in lost["donors"])}
        found["donor"] = Size(len(donors), used["donors"])
        found["gene"] = Size(used["genes"] + len(lost.get("input_genes", ())), used["genes"])
        found["group"] = Size(len(used["groups"]), len(used["groups"]))
    if scan := steps.get("map"):
        used, groups = scan["used"], scan["groups"]
        found.setdefault("donor", Size(used["genotyped_donors"], used["genotyped_donors"]))
        found.setdefault("gene", Size(used["genes"], used["genes"]))
        if scan.get("labels"):
            found["donor"] = Size(found["donor"].given, int(results.donors["used"].sum()))
        given = found["group"].given if fit else len(groups)
        found["group"] = Size(given, sum(each["status"] is None for each in groups))
        found["variant"] = Size(
            scan.get("variants", {}).get("read", used["variants"]), used["variants"]
        )
    if tested is not None:
        found["gene"] = Size(found["gene"].given, tested)
    return {noun: size for noun, size in found.items() if noun != "group" or size.given > 1}


def omissions(steps: dict[str, Step]) -> Iterator[Omission]:
    """Count the cells and donors that were left out. Nobody is named."""
    listed = "donors.tsv" if steps.get("map", {}).get("labels") else RECORD
    for name, step in steps.items():
        dropped = step.get("dropped", {})
        for reason, n in dropped.get("cells", {}).items():
            yield Omission(counted(n, "cell"), reason, "store/dropped_cells.parquet")
        # The scan records again the donors that the fit left out.
        donors = [
            d for d in dropped.get("donors", ()) if name == "fit" or d["reason"] != "too few cells"
        ]
        for reason in dict.fromkeys(each["reason"] for each in donors):
            own = [each for each in donors if each["reason"] == reason]
            groups = {each.get("group", "all") for each in own} - {"all"}
            where = f", from one or more of {counted(len(groups), 'group')}" if groups else ""
            if reason == "too few cells":
                reason = f"under {counted(FitOptions.of(step['options']).enough_cells, 'cell')}"
                reason += ", for all but the mean's QTLs" * (step["options"]["min_cells"] is None)
            yield Omission(
                counted(len({each["donor"] for each in own}), "donor") + where, reason, listed
            )
        if n := dropped.get("samples_without_a_donor"):
            yield Omission(counted(n, "genotyped sample"), "no such donor", "")


def variants(step: Step) -> Step:
    """Return the account of a scan's variants, with a column for each reason."""
    account = step["variants"]
    rows = [account["everywhere"], *account["groups"].values()]
    reasons = {name: reason_of(name, step["options"]) for row in rows for name in row}
    return account | {
        "reasons": reasons,
        "rows": sum(sum(row.values()) for row in rows) + account["collinear"],
    }


def genes(step: Step) -> Step:
    """Return each trait's genes by status, and the statuses in words."""
    account = step["genes"]
    names = dict.fromkeys(["tested", *(name for each in account.values() for name in each)])
    return {"traits": account, "statuses": {name: name.replace("_", " ") for name in names}}
