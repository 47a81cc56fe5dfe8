"""Open again the inputs that a step's record names. Data frames are kept beside the step."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from varqtl.errors import InputError
from varqtl.folder.atomic import atomic
from varqtl.folder.fingerprints import Fingerprint
from varqtl.folder.folder import Folder
from varqtl.folder.record import Entry
from varqtl.folder.steps import Workspace
from varqtl.options import ScanFiles, ScanOptions, flag, paths_of
from varqtl.readers.covariates import list_tables
from varqtl.scan.cohorts import choose_cohorts
from varqtl.scan.inputs import Donors, ScanInputs, Subjects, scannable_store
from varqtl.scan.opened import Scan

INPUTS = tuple(each.name for each in dataclasses.fields(ScanFiles))


def _kept_name(fingerprint: dict[str, Any], place: int) -> str:
    return f"given-{fingerprint['digest']}-{place}.parquet"


def keep_frames(inputs: ScanInputs, work: Workspace) -> None:
    work.directory.mkdir(exist_ok=True)
    recorded = work.folder.record()[work.analysis.name]["inputs"]
    for name in recorded.keys() & set(INPUTS):
        given = getattr(inputs.files, name)
        for place, frame in enumerate(list_tables(given) if name == "covariates" else [given]):
            if isinstance(frame, pd.DataFrame):
                # Parquet cannot mix types in a column, and the readers take text as well.
                mixed = {c: "string" for c, own in frame.items() if own.dtype == object}
                with atomic(work.directory / _kept_name(recorded[name], place)) as temporary:
                    frame.astype(mixed).rename(columns=str).to_parquet(temporary)


def recorded_files(folder: Folder, entry: Entry, names: Iterable[str] = INPUTS) -> dict[str, Any]:
    """Return what a step in the folder was given for those of some inputs that it had."""
    found = {}
    for name in sorted(entry["inputs"].keys() & set(names)):
        own = entry["inputs"][name]
        if gone := [path for path in own["paths"] if not Path(path).exists()]:
            others = " with the scan's other inputs and options" * (name == "genotypes")
            raise InputError(
                f"{gone[0]}: the scan in {folder.name} read this, and it is gone. Put it back, or "
                f"give {flag(name)}{others}."
            )
        sources = paths_of(own.get("given", own["paths"])) or [None]
        for place in (place for place, each in enumerate(sources) if each is None):
            if not (kept := sorted(folder.path.glob(f"*/{_kept_name(own, place)}"))):
                raise InputError(
                    f"{folder.name}: its scan took its {name} from a data frame. Pass `{name}` "
                    "again."
                )
            sources[place] = pd.read_parquet(kept[0])
        found[name] = sources if len(sources) > 1 else sources[0]
    return found


def inputs_of(step: str, work: Workspace) -> ScanInputs:
    """Return a step's inputs: as the command opened them, or else from its record."""
    entry, opened = work.folder.record()[step], work.opened.get(step)
    store = None if "phenotypes" in entry["inputs"] else scannable_store(work.folder)
    if opened is None:
        files = ScanFiles.of(recorded_files(work.before, entry))
        inputs = ScanInputs.open(store, files, ScanOptions.of(entry["options"]))
        for name, now in inputs.fingerprints.items():
            if now["paths"] and now["digest"] != entry["inputs"][name]["digest"]:
                raise InputError(
                    f"{now['paths'][0]}: this has changed since the scan in {work.folder.name} "
                    f"read it. Put the old file back, or give {flag(name)} to scan again."
                )
        work.unread.extend(e for e in inputs.fingerprints.values() if isinstance(e, Fingerprint))
        return inputs
    # Cells that turn out to be empty can take a donor below --min-cells.
    if store and not store.units["n_cells"].equals(opened.subjects.units["n_cells"]):
        opened, notes = ScanInputs.open(store, opened.files, opened.options), opened.notes
        opened.notes.extend(note for note in notes if note not in opened.notes)
    return opened


def donors_of(folder: Folder, opened: ScanInputs | None = None) -> Donors:
    """Return the donors of a finished scan, which takes no input but the covariates."""
    scan, entry = Scan.of(folder), folder.require("map")
    options = ScanOptions.of(entry["options"])
    if scan.plan["method"] == "bulk":
        everyone = {"all": sorted(pd.read_parquet(scan.path / "donors.parquet")["donor"])}
        name = ", ".join(entry["inputs"]["phenotypes"]["paths"])
        subjects = Subjects.of_bulk(name, scan.plan["bulk_samples"] or everyone)
    else:
        subjects = Subjects.of(scan.store)
    files = opened.files if opened else ScanFiles.of(recorded_files(folder, entry, ["covariates"]))
    covariates, genotyped = subjects.covariates(files.covariates, options), scan.genotypes.samples
    cohorts = choose_cohorts(
        subjects.name, subjects.units, set(genotyped), covariates, options, scan.plan["every_donor"]
    )
    return Donors(subjects, covariates, cohorts)
