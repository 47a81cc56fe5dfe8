"""Bring the record of a folder of format 1 or 2 to today's form. No other file knows of them.

It is done in memory, so that opening a folder never changes it. The next command that changes
the folder saves the new record.
"""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.accounts import gene_account, variant_account

# What each step could write. Those records did not list their files one by one.
_NAMES = {
    "fit": "store traits fits.parquet confounders.parquet",
    "map": "scan qtls.tsv signals.tsv donors.tsv nominal.parquet dropped_variants.parquet",
    "contexts": "contexts interactions.tsv interaction_nominal.parquet",
    "finemap": "finemap finemapped.tsv credible_sets.tsv pips.parquet",
    "coloc": "coloc coloc.tsv",
    "trans": "trans trans.tsv",
    "control": "control.tsv control_tests.parquet",
    "compare": "comparison comparison.tsv",
}
_STORED = (
    "cells cell_columns donor_columns dropped_cells genes units batches repeated_ids relatives "
    "qtls signals donors interactions finemapped credible_sets coloc trans comparison "
    "embedding-??? gwas-*"
)
_INNER = (
    *("part-[0-9][0-9][0-9][0-9][0-9][.-]*", "plan.json", "samples.json", "values.npy"),
    *("components-???.npz", "group-???.npz", "covariates-????.npz"),
    *(f"{name}.parquet" for name in _STORED.split()),
)
# The options that came after 0.1.0, with the values that it ran under.
_OF_A_SCAN = {"kinship": "none", "min_r2": 0.0, "keep_filtered": True, "test": "best"}
_BLIND = {"contamination": 0.0}
_LATER: dict[str, dict[str, Any]] = {
    "map": _OF_A_SCAN | _BLIND,
    "control": _OF_A_SCAN | _BLIND,
    "compare": _BLIND | {"no_scaling": True},
}
# What it did not look for.
_UNKNOWN = {
    "fit": ("estimated",),
    "map": ("relatedness", "contamination", "labels", "states", "leakage"),
    "control": ("contamination",),
    "compare": ("contamination",),
}


def migrated(record: dict[str, Any], root: Path) -> dict[str, Any]:
    if "replaced" in record:
        raise InputError(
            f"{root}: varqtl 0.2.0 was killed while it replaced results here. Run `varqtl report` "
            "of that version on the folder, which brings the old results back."
        )
    new = {name: record[name] for name in ("format_version", "varqtl_version")}
    for name in (name for name in _NAMES if name in record):
        entry = {"edition": 1} | dict.fromkeys(_UNKNOWN.get(name, ())) | record[name]
        later = {k: v for k, v in _LATER.get(name, {}).items() if k not in entry["options"]}
        entry |= {"options": entry["options"] | later, "later_options": list(later)}
        if "genotypes" in entry.get("inputs", {}):
            entry["inputs"]["genotypes"]["x_number"] = 23  # Every species was read as human.
        if name == "fit" and entry["options"]["min_cells"] == 10:  # The default stood as a number.
            entry["options"]["min_cells"] = None
        entry["files"] = _files(root, name, entry)
        if entry["finished"]:
            _complete(root, name, entry)
        new[name] = entry
    return new


def scan_plan(plan: dict[str, Any]) -> dict[str, Any]:
    """Complete a scan's plan.json. Its traits could lie with the fits, in a folder of this name."""
    shared = plan.get("traits_with_fits") and plan.get("traits_key", plan["method"])
    lacking = {"contamination": 0.0, "doublets": None, "traits_key": None, "every_donor": False}
    return lacking | {"bulk_samples": None} | plan | {"shared_traits": shared}


def _files(root: Path, step: str, entry: dict[str, Any]) -> dict[str, int]:
    measured, files = entry.get("files"), dict[str, int]()
    if measured is None:
        unwritten = {
            "donors.tsv",
            *(() if entry["options"].get("conditional") else ["signals.tsv"]),
        }
        measured = dict.fromkeys(set(_NAMES[step].split()) - unwritten)
    for name in (name for name in _NAMES[step].split() if name in measured or name == "traits"):
        path = root / name
        inside = (f for f in sorted(path.rglob("*")) if any(fnmatchcase(f.name, p) for p in _INNER))
        own = {
            f.relative_to(root).as_posix(): f.stat().st_size for f in (path, *inside) if f.is_file()
        }
        parts = [size for file, size in own.items() if file.startswith(f"{name}/part-")]
        if measured.get(name) not in (None, [len(parts), sum(parts)]) or (
            path.is_dir() and not own
        ):
            own[f"{name}/part-lost"] = 1  # It is then refused as any incomplete copy is.
        files |= {k: v for k, v in own.items() if k != "traits/part-lost"}
    return files


def _complete(root: Path, step: str, entry: dict[str, Any]) -> None:
    options = entry["options"]
    if step == "map" and entry["contamination"]:
        entry["contamination"].setdefault("doublets", None)
    if step in ("map", "compare"):
        supplied = ["the supplied donor covariates"] * ("covariates" in entry["inputs"])
        if "covariates" in entry:
            _keep_own_stated(options, entry["covariates"])
        entry.setdefault("covariates", [*options["donor_covariates"], *supplied])
        if "genes" not in entry:
            table = "scan/qtls.parquet" if step == "map" else "comparison/comparison.parquet"
            entry["genes"] = gene_account(root / table)
    if step == "map":
        for group in (each for each in entry["groups"] if each["status"] is None):
            group |= {
                "factors": dict.fromkeys(group["pcs"], 0),
                "confounders_left_out_of_spread": [],
            }
            group["with_enough_cells"] = group["donors"]
    if step == "fit":
        _keep_own_stated(options, options["confounders"])
    elif step == "map" and "variants" not in entry:
        groups = [each["name"] for each in entry["groups"] if each["status"] is None]
        dropped = root / "dropped_variants.parquet"
        entry["variants"] = variant_account(dropped, entry["used"]["variants"], groups)
    elif step == "compare":
        for each in entry["comparisons"]:
            each |= {"replicates": None, "adjusted": False, "scale": None}
    elif step == "contexts":
        options["reference"] = {e["name"]: e["reference"] for e in entry[step] if e["reference"]}
    elif step in ("finemap", "trans"):
        entry["inputs"], options[step] = {}, True
    elif step == "coloc":
        for each in entry["studies"]:
            each |= dict.fromkeys(("chain", "series", "others", "effect_allele", "fst"))
        entry["gwas"] = [each | {"basis": None, "genes": None} for each in entry["studies"]]
        kept = ("path", "digest", "given_sd", "chain", "series")
        studies = {each["name"]: {key: each[key] for key in kept} for each in entry["studies"]}
        entry["options"] = {"p12": options["p12"], "gwas": studies}


def _keep_own_stated(options: dict[str, Any], columns: list[str]) -> None:
    def plain(name: str) -> str:
        return re.sub(r"[\W_]+", "", name.casefold())

    for kind in ("categorical", "numeric"):
        options[kind] = [name for name in options[kind] if plain(name) in map(plain, columns)]
