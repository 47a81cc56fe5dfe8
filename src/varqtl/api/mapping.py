"""Turn the arguments of `map` and `run` into requests, and check all that can be checked now."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from varqtl.analyses import ADDED_TO_MAP
from varqtl.analyses.cis.spec import MAP, MapOptions
from varqtl.errors import InputError
from varqtl.folder.analysis import Request
from varqtl.folder.commit import staged_entry
from varqtl.folder.folder import Folder
from varqtl.folder.record import Entry, chosen_options, differences
from varqtl.options import STATED, Options, Running, ScanFiles, flag
from varqtl.progress import log
from varqtl.readers.columns import check_stated
from varqtl.results import Results, folder_of
from varqtl.scan.cells import Cells, with_own_stated
from varqtl.scan.inputs import PlannedScan, ScanInputs, scannable_store
from varqtl.scan.recall import INPUTS, recorded_files

# A new choice of genes takes the place of the old one, and does not narrow it.
_GENE_CHOICE = {"gene_list", "region"}
# No scan is without them, so None leaves them as they were.
_NEEDED = {"genotypes", "genes", "phenotypes"}
# These choose what is tested and reported, and change no statistic.
_SCOPE = {*_GENE_CHOICE, "group", "traits", "fits", *MapOptions.late}


def of_cells(
    cells: Cells,
    folder: Folder,
    files: ScanFiles,
    options: MapOptions,
    further: Sequence[Options],
    running: Running,
) -> list[Request]:
    """Return the requests for a scan of cells that are yet to be fitted."""
    cells.counts.refuse_partial_columns(options.donor_covariates, "--donor-covariates")
    inputs = ScanInputs.open(cells, files, _with_signals(options, folder, running))
    scan = Request(MAP, inputs.options, inputs.fingerprints, inputs, running.overwrite)
    planned = PlannedScan(folder, scan.options, cells, inputs)
    return _checked(scan, planned, options, further, running)


def of_folder(
    folder: str | Path | Results | None,
    out: str | Path | None,
    files: ScanFiles,
    asked: MapOptions,
    further: Sequence[Options],
    running: Running,
) -> tuple[Folder, list[Request]]:
    """Return the folder to write, and the requests for a scan of fits or of bulk phenotypes."""
    if files.phenotypes is not None:
        _check_bulk_usage(folder, out, files, asked)
    if (written := out or folder) is None or (folder is None and files.phenotypes is None):
        raise InputError("There is nothing to scan. Name a folder of fits, or give --phenotypes.")
    source, target = folder_of(folder or written), folder_of(written)
    options, earlier = _with_signals(asked, target, running), None
    if files.genotypes is None and files.phenotypes is None:
        earlier = source.finished(MAP.name) or staged_entry(source.path, MAP.name)
    is_bulk = files.phenotypes is not None or "phenotypes" in (earlier or {}).get("inputs", ())
    store = None if is_bulk else scannable_store(source)
    in_place = source.path.resolve() == target.path.resolve()
    if earlier and in_place and (scan := _as_it_is(target, files, options, running)):
        planned = PlannedScan(target, scan.options, store, None)
        return target, _checked(scan, planned, asked, further, running)
    if earlier:
        options = _continued(options, earlier, chosen_options(earlier))
        lacking = set(INPUTS) - files.given - (files.unset - _NEEDED)
        files = ScanFiles.of(recorded_files(source, earlier, lacking) | files.chosen)
    inputs = ScanInputs.open(store, files, options)
    link = store.folder.link_from(target) if store else {}
    scan = Request(MAP, inputs.options, inputs.fingerprints | link, inputs, running.overwrite)
    if folder is not None and not in_place and (old := source.finished(MAP.name)):
        found = [text for name, text in differences(old, scan).items() if name not in _SCOPE]
        if found:
            note = f"This scan differs from the one in {source.name}, which had {'; '.join(found)}."
            log.info(note)
            inputs.notes.append(note)
    planned = PlannedScan(target, scan.options, store, inputs)
    return target, _checked(scan, planned, asked, further, running)


def _with_signals(options: MapOptions, target: Folder, running: Running) -> MapOptions:
    """Keep --conditional as any step is kept: until it is dropped."""
    target.require_donors()
    named = dict.fromkeys(options.unset) | options.chosen
    if "conditional" in running.drop:
        running.drop = tuple(name for name in running.drop if name != "conditional")
        return options.of(named | {"conditional": False})
    held = target.finished(MAP.name)
    return (
        options.of({"conditional": True} | named)
        if held and held["options"]["conditional"]
        else options
    )


def _continued(asked: MapOptions, earlier: Entry, recorded: dict[str, Any]) -> MapOptions:
    replaced = _GENE_CHOICE if asked.given & _GENE_CHOICE else set()
    options = asked.over({name: value for name, value in recorded.items() if name not in replaced})
    # A name that is stated for a context alone leaves the scan's own as they are.
    if not any(getattr(with_own_stated(asked, earlier.get("covariates", ())), k) for k in STATED):
        for kind in STATED:
            setattr(options, kind, (*recorded[kind], *getattr(asked, kind)))
    return options


def _as_it_is(
    folder: Folder, files: ScanFiles, asked: MapOptions, running: Running
) -> Request | None:
    """Return a request that leaves the folder's scan alone, if nothing calls for a new one."""
    if running.overwrite or not (earlier := folder.finished(MAP.name)):
        return None
    if files.given or (files.unset - _NEEDED) & earlier["inputs"].keys():
        return None
    options = with_own_stated(_continued(asked, earlier, earlier["options"]), earlier["covariates"])
    scan = Request(MAP, options, earlier["inputs"])
    return scan if differences(earlier, scan).keys() <= set(options.late) else None


def _checked(
    scan: Request,
    planned: PlannedScan,
    asked: MapOptions,
    further: Sequence[Options],
    running: Running,
) -> list[Request]:
    source, inputs = planned.source, planned.inputs
    requests = [scan, *_further(planned, further, running)]
    columns = inputs.covariate_names if inputs else planned.folder.require(MAP.name)["covariates"]
    if source:
        fitted = source.options.as_record() if isinstance(source, Cells) else source.options
        columns = [*fitted["confounders"], *columns]
    named = [name for each in further for name in each.columns()]
    check_stated([*columns, *named], asked.categorical, asked.numeric)
    if inputs:
        inputs.check()
    return requests


def _further(
    planned: PlannedScan, further: Sequence[Options], running: Running
) -> Iterator[Request]:
    for analysis, options in zip(ADDED_TO_MAP, further, strict=True):
        if getattr(options, analysis.asked_by, analysis.name not in running.drop):
            followed = {
                n: getattr(planned.options, n) for n in analysis.followed if hasattr(options, n)
            }
            options = dataclasses.replace(options, **followed)
            request = analysis.part("run", "request")
            yield request(options, planned) if request else Request(analysis, options)


def _check_bulk_usage(folder: Any, out: Any, files: ScanFiles, options: MapOptions) -> None:
    if out is None:
        raise InputError("--phenotypes needs --out, the folder to write.")
    spare = ["a folder of fits"] * (folder is not None) + ["--genes"] * (files.genes is not None)
    for name in ("method", "traits", "donor_covariates", "contamination"):
        spare += [flag(name)] if getattr(options, name) != getattr(MapOptions, name) else []
    if spare:
        raise InputError(f"--phenotypes brings its own values and positions. Leave out {spare[0]}.")
