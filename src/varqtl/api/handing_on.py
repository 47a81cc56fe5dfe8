"""The functions that hand finished results on, to people and to other tools."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from varqtl.api import runs
from varqtl.options import Names, TableSource

if TYPE_CHECKING:
    import pandas as pd

    from varqtl.results.opened import Results


@runs("pipeline.report")
def report(folder: str | Path | Results) -> Results:
    """Write FOLDER/report.html again.

    It is one file that opens offline, and covers whichever steps have finished in FOLDER.
    """


@runs("exports.export")
def export(
    folder: str | Path | Results,
    *,
    format: Names | None = None,
    out: str | Path | None = None,
    group: str | Sequence[str] | None = None,
    traits: Names | None = None,
    gene: str | Sequence[str] | None = None,
    genes: TableSource | None = None,
    chr_prefix: bool | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write fits, traits and statistics for other tools, and list the files.

    Fits go to AnnData (h5ad), traits to a phenotype BED file (tensorqtl, qtltools), nominal
    statistics to indexed text for coloc (sumstats), and effects by group to mashr. On request, each
    hit's z scores go with their LD to susieR (ld).
    """
