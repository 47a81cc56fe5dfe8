"""`map`: check the inputs, scan them, and take the steps that build on the scan."""

from functools import partial
from pathlib import Path

from varqtl.analyses.cis.run import map_step
from varqtl.analyses.contexts.kinds import Columns, define_contexts
from varqtl.analyses.contexts.run import contexts_step
from varqtl.errors import InputError
from varqtl.folder.executors import start_executor
from varqtl.folder.fingerprints import describe_files
from varqtl.folder.folder import Folder
from varqtl.options import Arguments, MapOptions, flag
from varqtl.pipeline.follow_on import follow_on
from varqtl.pipeline.report import with_current_report
from varqtl.pipeline.scan.earlier import departures, with_earlier_scan
from varqtl.progress import log
from varqtl.readers.phenotypes import Phenotypes, read_phenotypes
from varqtl.results.opened import Results
from varqtl.scan.inputs import ScanInputs, locate_fits, subjects_of
from varqtl.scan.store import Store


def map(given: Arguments) -> Results:
    given = with_earlier_scan(given)
    options = MapOptions.of(given)
    source: Store | Phenotypes
    if "phenotypes" in given:
        _check_bulk_usage(given, options)
        source, target = read_phenotypes(given["phenotypes"]), Folder(given["out"])
        inputs = ScanInputs.for_bulk(source, given, options)
        inputs.fingerprints["phenotypes"] = describe_files([Path(given["phenotypes"])])
    elif "folder" in given:
        source, target, link = locate_fits(given["folder"], given["out"])
        inputs = ScanInputs.for_cells(subjects_of(source), source.genes, given, options)
        inputs.fingerprints.update(link)
    else:
        raise InputError("There is nothing to scan. Name a folder of fits, or give --phenotypes.")
    contexts = define_contexts(given, partial(Columns.of, source), inputs)
    inputs.check(source.options["confounders"] if isinstance(source, Store) else ())
    for note in departures(given, options, inputs.fingerprints, target):
        log.info(note)
        inputs.notes.append(note)
    with start_executor(given["threads"], given["scheduler"]) as executor, target.locked():
        map_step(inputs, options, source, target, executor, given["overwrite"])
        contexts_step(contexts, options.fdr, inputs, target, executor)
        follow_on(given, inputs, target, executor)
    return with_current_report(target, given)


def _check_bulk_usage(given: Arguments, options: MapOptions) -> None:
    if "out" not in given:
        raise InputError("--phenotypes needs --out, the folder to write.")
    spare = [
        what for n, what in (("folder", "a folder of fits"), ("genes", "--genes")) if n in given
    ]
    for name in ("method", "traits", "donor_covariates", "contamination"):
        spare += [flag(name)] if getattr(options, name) != getattr(MapOptions, name) else []
    if spare:
        raise InputError(f"--phenotypes brings its own values and positions. Leave out {spare[0]}.")
