"""One file declares each step: its options, tables, files, summary and methods."""

from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.coloc.spec import COLOCALISE
from varqtl.analyses.compare.spec import COMPARE
from varqtl.analyses.contexts.spec import CONTEXTS
from varqtl.analyses.control.spec import CONTROL
from varqtl.analyses.finemap.spec import FINEMAP
from varqtl.analyses.fit.spec import FIT
from varqtl.analyses.trans.spec import TRANS

# Each comes after those that it is built on.
STEPS = {
    step.name: step for step in (FIT, MAP, CONTEXTS, FINEMAP, COLOCALISE, TRANS, CONTROL, COMPARE)
}
TABLES = tuple(table for step in STEPS.values() for table in step.tables)
