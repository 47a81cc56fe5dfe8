"""The steps that `map` and `run` add to a finished scan."""

from varqtl.options import Arguments, TransOptions
from varqtl.pipeline.execution.executors import Executor
from varqtl.pipeline.finemap.coloc import coloc_step
from varqtl.pipeline.finemap.sets import finemap_step
from varqtl.pipeline.scan.inputs import ScanInputs
from varqtl.pipeline.trans.table import trans_step
from varqtl.results.folder import Folder
from varqtl.results.steps import COLOCALISE, FINEMAP, TRANS


def follow_on(given: Arguments, inputs: ScanInputs, folder: Folder, executor: Executor) -> None:
    """Take the steps that are asked for, and make those that are there follow the present hits."""
    if given["finemap"] or folder.entry(FINEMAP.name):
        with folder.locked():
            finemap_step(folder, executor)
            if (old := folder.entry(COLOCALISE.name)) and "studies" in old:
                coloc_step(folder, old["studies"], old["options"]["p12"])
    fdr, old = folder.require("map")["options"]["fdr"], folder.finished(TRANS.name)
    if given["trans"] or given["trans_pcs"]:
        trans_step(inputs, TransOptions(given["trans_pcs"], fdr), folder, executor)
    elif old:
        trans_step(inputs, TransOptions(old["options"]["trans_pcs"], fdr), folder, executor)
