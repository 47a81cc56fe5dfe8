"""The options of `export`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from varqtl.options import Names, Options, TableSource, option, switch

FORMATS = ("h5ad", "tensorqtl", "qtltools", "sumstats", "mashr", "ld", "supplement", "meta")


@dataclass
class ExportOptions(Options):
    format: Names | None = option(
        None, "A,B", f"Of {', '.join(FORMATS)}.", "all that FOLDER allows, but the last three"
    )
    out: str | Path | None = option(None, "DIR", "The folder to write.", "FOLDER/export")
    group: str | Sequence[str] | None = option(
        None, "NAME", "Only this group; repeat it for several.", repeated=True
    )
    traits: Names | None = option(None, "A,B", "Only these traits.")
    gene: str | Sequence[str] | None = option(
        None, "GENE", "For ld, only this gene's hits; repeat it for several.", repeated=True
    )
    genes: "TableSource | None" = option(
        None, "FILE", "Gene positions, for a BED file from fits that have no scan."
    )
    chr_prefix: bool | None = option(None, "", "Write chr1 for 1.", "in BED files, as the VCF does")
    overwrite: bool = switch("Replace files of the same names, and exports of other results.")
