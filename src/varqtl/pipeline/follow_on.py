"""The steps that `map` and `run` add to a finished scan."""

from varqtl.analyses.coloc.run import coloc_step
from varqtl.analyses.finemap.run import finemap_step
from varqtl.analyses.trans.run import trans_step
from varqtl.folder.executors import Executor
from varqtl.folder.folder import Folder
from varqtl.options import Arguments, TransOptions
from varqtl.results.steps import COLOCALISE, FINEMAP, TRANS
from varqtl.scan.inputs import ScanInputs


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
