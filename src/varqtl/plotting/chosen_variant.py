"""Find a variant that the user names: in the gene's window, or else in the genotype files."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.readers.genome import named_site, recorded_numbering
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.genotypes.blocks import COLUMNS
from varqtl.readers.matching import match_donors
from varqtl.results import Results, while_current
from varqtl.scan.opened import Gene

# Genotype files have no index of ids, so one is sought only this far from the TSS.
REACH = 2_000_000


class ChosenVariant(NamedTuple):
    site: dict[str, Any]  # variant, chromosome, position, ref, alt
    dosages: FloatArray  # of all the scan's genotyped donors; NaN where missing


@while_current
def find_variant(results: Results, gene: Gene, name: str) -> ChosenVariant:
    """Take an id, CHR:POS or CHR:POS:REF:ALT."""
    site = named_site(name, recorded_numbering(results.folder.require("map")))
    place = (site["chromosome"], site["position"]) if site else None
    for variants, dosages in _sources(results, gene, place):
        found = variants["variant"] == name
        if site and not found.any():
            found = (variants[list(site)] == pd.Series(site)).all(axis=1)
        rows = variants.loc[found, COLUMNS]
        if len(rows) > 1:
            sites = (":".join(map(str, row[1:])) for row in rows.itertuples(index=False))
            raise InputError(
                f"{results.name}: --variant {name} could mean {', '.join(sites)}. Give one."
            )
        if len(rows):
            return ChosenVariant(rows.iloc[0].to_dict(), dosages[found.to_numpy()][0].astype(float))
    where = "" if site else f" within {REACH:,} bases of {gene.symbol or gene.gene_id}"
    remedy = "Check the site and its genome build." if site else "Give its site, as CHR:POS."
    raise InputError(f"{results.name}: its genotypes have no variant {name}{where}. {remedy}")


def _sources(
    results: Results, gene: Gene, place: tuple[str, int] | None
) -> Iterator[tuple[pd.DataFrame, FloatArray]]:
    scan, step = results.scan, results.folder.require("map")
    stretch = scan.stretch([gene])
    yield stretch.variants.to_pandas(), stretch.dosages
    try:
        genotypes = open_genotypes(
            step["inputs"]["genotypes"]["given"],
            bgen_effect_allele=step["options"]["bgen_effect_allele"],
            min_r2=0,
            keep_filtered=True,
            numbering=recorded_numbering(step),
        )
    except InputError as error:
        raise InputError(
            f"{results.name}: that variant was not tested for this gene, so it is sought in the "
            f"scan's genotypes, which cannot be read. {error}"
        ) from error
    donors = scan.genotypes.samples
    if (scan.path / "donors.parquet").is_file():
        samples = results.donors.set_index("donor")["sample"].to_dict()
    else:
        samples = match_donors(donors, genotypes, source=results.name, minimum=len(donors))
    columns, wanted = pd.factorize(np.array([samples[donor] for donor in donors], object))
    chromosome, centre, reach = (*place, 0) if place else (gene.chromosome, gene.tss, REACH)
    for piece in genotypes.pieces(
        {chromosome: np.array([[max(centre - reach, 1), centre + reach]])}
    ):
        for block in piece.read(list(wanted)):
            yield block.variants, block.dosages[:, columns]
