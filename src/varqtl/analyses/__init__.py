"""The analyses, one folder each. Commands, results and the report are built from this list."""

from collections.abc import Mapping
from typing import Any

from varqtl.analyses.abundance.spec import ABUNDANCE
from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.coexpression.spec import COEXPRESSION
from varqtl.analyses.coloc.spec import COLOCALISE
from varqtl.analyses.compare.spec import COMPARE
from varqtl.analyses.contexts.spec import CONTEXTS
from varqtl.analyses.control.spec import CONTROL
from varqtl.analyses.finemap.spec import FINEMAP
from varqtl.analyses.fit.spec import FIT
from varqtl.analyses.joint.spec import JOINT
from varqtl.analyses.meta.spec import META
from varqtl.analyses.replicate.spec import REPLICATE
from varqtl.analyses.trans.spec import TRANS
from varqtl.folder.analysis import Analysis, is_pooled

# Each comes after those that it depends on.
ANALYSES: tuple[Analysis, ...] = (
    FIT,
    MAP,
    JOINT,
    CONTEXTS,
    COEXPRESSION,
    ABUNDANCE,
    FINEMAP,
    COLOCALISE,
    TRANS,
    REPLICATE,
    CONTROL,
    COMPARE,
)
# Their options are those of `map` and `run`.
ADDED_TO_MAP = tuple(each for each in ANALYSES if each.command == "map" and each is not MAP)
TABLES = {table.name: (each, table) for each in ANALYSES for table in each.tables}
TABLES |= {table.name: (META, table) for table in META.tables if table.name not in TABLES}


def analyses_of(steps: Mapping[str, Any]) -> tuple[Analysis, ...]:
    """Return the analyses behind a folder's entries. In a meta-analysis, its own is the scan."""
    return tuple(META if each is MAP and is_pooled(steps) else each for each in ANALYSES)
