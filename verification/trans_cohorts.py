"""Genomes of many chromosomes with real LD, and their trans scans."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import varqtl
from verification.geuvadis import Genomes, fit_cells, gene_table, haplotypes


def genome(settings, sibs, rng):
    """Make each chromosome of other variants of chromosome 22, and deal its haplotypes anew."""
    positions, people = haplotypes(settings.data, 600 if settings.tiny else None)
    strands, names = people.reshape(-1, len(positions)), range(1, 4 if settings.tiny else 23)
    rows = [slice(number, None, 5 if settings.tiny else 70) for number in names]
    dealt = np.hstack([rng.permutation(strands[:, own]) for own in rows])
    chromosomes = np.repeat(list(map(str, names)), [len(positions[own]) for own in rows])
    places = np.concatenate([positions[own] for own in rows])
    return Genomes.of(chromosomes, places, dealt.reshape(len(people), 2, -1), sibs, rng)


def cis_shifts(genomes, n_genes, rng):
    """Give a third of the genes an eQTL, of up to 30 in z, and a third a dispersion QTL."""
    rows = rng.choice(np.flatnonzero(genomes.common), n_genes, replace=False)
    sites, shifts = genomes.variants.iloc[rows], {}
    for index, row in enumerate(rows):
        trait, size = [("mean", 30), ("dispersion", 15), ("mean", 0)][index % 3]
        shifts[f"g{index}"] = {trait: genomes.effect([row], [rng.uniform(-size, size)], trait)}
    return gene_table(list(shifts), list(sites["chromosome"]), list(sites["position"])), shifts


@contextmanager
def scanned(genomes, vcf, genes, shifts, settings, rng, foreign=None):
    """Yield a function that scans the cells in trans, with further options."""
    with tempfile.TemporaryDirectory() as name:
        fits = fit_cells(genomes, shifts, Path(name) / "fits", settings, rng, foreign, (0.3, 4))
        fixed = {"genotypes": vcf, "genes": genes, "threads": settings.threads, "no_report": True}
        yield lambda **options: varqtl.map(
            fits, **fixed, trans=True, permutations=100, out=tempfile.mkdtemp(dir=name), **options
        )
