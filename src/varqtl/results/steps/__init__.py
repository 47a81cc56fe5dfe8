"""One file declares each step: its options, tables, files, summary and methods."""

from varqtl.results.steps.coloc import COLOCALISE
from varqtl.results.steps.compare import COMPARE
from varqtl.results.steps.contexts import CONTEXTS
from varqtl.results.steps.control import CONTROL
from varqtl.results.steps.finemap import FINEMAP
from varqtl.results.steps.fit import FIT
from varqtl.results.steps.scan import MAP
from varqtl.results.steps.trans import TRANS

# Each comes after those that it is built on.
STEPS = {
    step.name: step for step in (FIT, MAP, CONTEXTS, FINEMAP, COLOCALISE, TRANS, CONTROL, COMPARE)
}
TABLES = tuple(table for step in STEPS.values() for table in step.tables)
