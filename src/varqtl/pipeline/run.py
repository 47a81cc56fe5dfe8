"""`run`: fit, map and report, with everything checked that can be before the fit."""

from functools import partial

from varqtl.analyses.cis.run import map_step
from varqtl.analyses.contexts.kinds import Columns, define_contexts
from varqtl.analyses.contexts.run import contexts_step
from varqtl.analyses.fit.run import fit_step
from varqtl.folder.executors import start_executor
from varqtl.folder.folder import Folder
from varqtl.options import Arguments, MapOptions
from varqtl.pipeline.follow_on import follow_on
from varqtl.pipeline.report import write_report
from varqtl.results.opened import Results
from varqtl.results.steps import MAP
from varqtl.scan.cells import Cells
from varqtl.scan.inputs import ScanInputs, Subjects, subjects_of
from varqtl.scan.store import Store


def run(given: Arguments) -> Results:
    settings, overwrite, opened = MapOptions.of(given), given["overwrite"], Cells.open(given)
    opened.counts.refuse_partial_columns(settings.donor_covariates, "--donor-covariates")

    def open_inputs(subjects: Subjects) -> ScanInputs:
        return ScanInputs.for_cells(subjects, opened.counts.genes, given, settings)

    layout = opened.expected_layout()
    inputs = open_inputs(
        Subjects(opened.counts.name, layout.units, layout.donor_columns(opened.counts))
    )
    define_contexts(given, partial(Columns.of_input, opened, layout), inputs)
    inputs.check(opened.options.confounders)
    folder = Folder(given["out"])
    with start_executor(given["threads"], given["scheduler"]) as executor, folder.locked():
        folder.check(MAP, settings, inputs.fingerprints, overwrite)
        folder.check_report()
        fit_step(opened, folder, executor, overwrite)
        store = Store(folder.path)
        # Cells that turn out to be empty can take a donor below --min-cells.
        if not store.units["n_cells"].equals(layout.units["n_cells"]):
            inputs = open_inputs(subjects_of(store))
        contexts = define_contexts(given, partial(Columns.of, store), inputs)
        map_step(inputs, settings, store, folder, executor, overwrite)
        contexts_step(contexts, settings.fdr, inputs, folder, executor)
        follow_on(given, inputs, folder, executor)
        return write_report(folder)
