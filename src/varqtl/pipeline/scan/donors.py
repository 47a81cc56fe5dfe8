"""The table of donors, and the donor map that would mend their likely swaps."""

from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from varqtl.pipeline.scan.cohorts import Cohort
from varqtl.pipeline.scan.inputs import ScanInputs
from varqtl.pipeline.scan.swaps import check_labels
from varqtl.results import tables
from varqtl.results.folder import Folder
from varqtl.results.scan import Scan
from varqtl.results.steps.scan_donors import DONORS

_UNSELECTED = "in no group of --group"
_NAMED = 10  # swaps, in the summary


def donor_table(
    inputs: ScanInputs, scan: Scan, qtls: pd.DataFrame, folder: Folder
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the rows of donors.tsv, and what the record says of the check for swaps."""
    labels, facts = check_labels(inputs, scan, qtls, scan.donors["x_sex"].to_numpy())
    table = _uses(inputs.donors, inputs.cohorts).join(labels)
    table["sample"] = pd.Series(inputs.samples, dtype=object)
    table["family"] = scan.donors["family"].where(lambda number: number > 0)
    if facts["better_matches"]:
        facts["donor_map"] = _write_map(table, folder)
        swapped = table.dropna(subset="better_match")["better_match"]
        facts["swaps"] = dict(swapped.head(_NAMED).items())
    return table.rename_axis("donor").reset_index(), facts


def _uses(donors: list[str], cohorts: list[Cohort]) -> pd.DataFrame:
    used: set[str] = set()
    reasons: dict[str, dict[str, str]] = {}
    for cohort in cohorts:
        left = dict(cohort.dropped)
        if cohort.status is None:
            used.update(cohort.donors)
        else:
            left |= dict.fromkeys(cohort.donors, f"{cohort.status.replace('_', ' ')} in the group")
        for donor, reason in left.items():
            reasons.setdefault(donor, {})[cohort.group] = reason
    rows = {}
    for donor in donors:
        own = reasons.get(donor, {})
        whole = None if donor in used else "; ".join(dict.fromkeys(own.values())) or _UNSELECTED
        partly = "; ".join(map(": ".join, own.items())) if donor in used and own else None
        rows[donor] = (donor in used, whole, partly)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["used", "reason", "left_out_of"])


def _write_map(table: pd.DataFrame, folder: Folder) -> str:
    """Write every donor's sample with the swaps mended, and return the file's path.

    The next scan reads it, so no step owns it. Its content names it, so it replaces nothing.
    """
    mended = table["better_match"].where(table["better_match"].notna(), table["sample"])
    rows = tables.build(DONORS, {"donor": list(table.index), "sample": mended})
    digest = xxhash.xxh32_hexdigest(repr(rows.to_pydict()).encode())
    if not (path := folder.path / f"donor-map-{digest}.tsv").exists():
        tables.write_tsv(rows, path)
    return str(Path(folder.name) / path.name)
