"""The genes that --region and --gene-list ask for."""

import difflib
import re

import pandas as pd

from varqtl.errors import InputError
from varqtl.options import ScanOptions
from varqtl.readers.genes import unversioned
from varqtl.readers.genome import Numbering


def select_genes(
    genes: pd.DataFrame, options: ScanOptions, name: str, numbering: Numbering
) -> pd.DataFrame:
    """Mark the genes that --region and --gene-list leave out."""
    wanted = pd.Series(True, genes.index)
    if isinstance(options.gene_list, tuple) and options.gene_list:
        wanted &= _listed(genes, options.gene_list)
    if options.region:
        wanted &= _in_region(genes, options.region, numbering)
    if not (wanted & genes["problem"].isna()).any():
        raise InputError(
            f"{name}: none of the genes that --region and --gene-list ask for has a position here. "
            "A gene is in a region when its TSS is."
        )
    return genes.assign(problem=genes["problem"].astype(object).where(wanted, "not_selected"))


def _listed(genes: pd.DataFrame, names: tuple[str, ...]) -> pd.Series:
    forms = pd.concat([genes["gene_id"], unversioned(genes["gene_id"]), genes["symbol"].dropna()])
    known, stems = set(forms), unversioned(pd.Series(names))
    names = tuple(n if n in known else stem for n, stem in zip(names, stems, strict=True))
    if unknown := [name for name in names if name not in known]:
        near = difflib.get_close_matches(unknown[0], known, n=1)
        raise InputError(
            f"--gene-list: {', '.join(unknown[:5])} is neither a file nor a gene of this study. "
            + (f"Did you mean {near[0]}?" if near else "Give ids or symbols, or a file of them.")
        )
    return pd.Series(genes.index.isin(forms.index[forms.isin(names)]), genes.index)


def _in_region(genes: pd.DataFrame, region: str, numbering: Numbering) -> pd.Series:
    parsed = re.fullmatch(r"([^:]+)(?::(\d+)-(\d+))?", region.replace(",", "").strip())
    if not parsed:
        raise InputError(f"--region {region}: write it as 22 or as 22:17000000-18000000.")
    inside = genes["chromosome"] == numbering(parsed[1])
    if parsed[2]:
        inside &= genes["tss"].between(int(parsed[2]), int(parsed[3]))
    return inside.fillna(False).astype(bool)
