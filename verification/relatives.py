"""With relatives and ancestry, and nothing planted, all three traits are calibrated."""

import itertools
import zlib

import numpy as np

from verification.cohorts import decided, fitted
from verification.findings import Finding, is_calibrated, rates
from verification.related_cohorts import bred, hapmap, with_cells

TRAITS = ["mean", "variance", "dispersion"]
DESIGNS = (
    "sibships of 4",
    "each genome twice",
    "two populations with families",
    "bred from 8 founders",
    "HapMap families",
)
HERITABILITIES = {"0.8": (0.8, 0.8), "0 to 0.8": (0, 0.8), "0": (0, 0)}


def _batches(settings, design, h, plain):
    """Yield each gene's p-values. At the highest h, `plain` gets those that ignore kinship."""
    for number in itertools.count():
        rng = np.random.default_rng(zlib.crc32(f"{design} {h} {number}".encode()))
        n, loci = (48, 300) if settings.tiny else (400, 1000)
        genomes = hapmap(settings.data) if "HapMap" in design else bred(design, n, rng, loci)
        cohort = with_cells(genomes, rng.uniform(*HERITABILITIES[h], settings.tests), rng)
        with fitted(cohort, settings, model="nb") as study:

            def pvalues(study=study, window=genomes.window, **options):
                qtls = study.scan(fdr=0, window=window, **options).qtls
                return qtls.pivot(index="gene_id", columns="trait", values="p_beta").dropna()

            if h == "0.8" and not plain:
                plain.append(pvalues(kinship="none"))
            yield pvalues()


def _passes(genes):
    return all(is_calibrated(genes[trait]) for trait in TRAITS)


def check(settings):
    rows, verdicts = [], []
    for design, h in itertools.product(settings.grid(*DESIGNS), settings.grid(*HERITABILITIES)):
        if "HapMap" in design and hapmap(settings.data) is None:
            continue
        plain = []
        genes, mark = decided(_batches(settings, design, h, plain), settings, _passes)
        verdicts.append(_passes(genes))
        ignored = (f"{100 * (each[t] <= 0.05).mean():.0f}" for each in plain for t in TRAITS)
        rows.append(
            {"donors": design, "heritability": h, "genes": f"{len(genes)}{mark}"}
            | {trait: rates(genes[trait]) for trait in TRAITS}
            | {"the three with `--kinship none`, p ≤ 0.05": ", ".join(ignored)}
        )
    return Finding(rows, all(verdicts))
