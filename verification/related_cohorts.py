"""Cohorts of relatives: genotypes bred or real, and cells whose traits are heritable."""

import dataclasses

import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.genotypes.blocks import EVERYWHERE
from varqtl.simulation import families
from varqtl.simulation.cohort import Cohort
from varqtl.simulation.expression import draw_counts, sparse_column

MEAN_SD, DISPERSION_SD = 0.3, 0.4  # between donors, on the log scale
_CHROMOSOME_LENGTH = 150_000_000


@dataclasses.dataclass(frozen=True)
class Genomes:
    variants: pd.DataFrame
    calls: np.ndarray  # variants × people, −1 if missing
    populations: np.ndarray
    window: int = 100_000

    def standardised(self):
        centred = np.where(self.calls < 0, np.nan, self.calls).astype(np.float32)
        centred = np.nan_to_num(centred - np.nanmean(centred, axis=1, keepdims=True))
        return centred / np.maximum(centred.std(axis=1, keepdims=True), 0.1)

    def relationship(self):
        standard = self.standardised().astype(float)
        return standard.T @ standard / len(standard)


def bred(design, n, rng, loci=1000, per_locus=10):
    """Return about n people of a design, with runs of variants on 22 chromosomes."""
    chromosomes = np.repeat(np.arange(loci) * 22 // loci + 1, per_locus)
    slots = np.repeat(np.arange(loci), per_locus) - (chromosomes - 1) * loci // 22
    step = _CHROMOSOME_LENGTH * 22 // loci
    positions = (slots + 1) * step + np.tile(np.arange(per_locus) * 500, loci)
    crossovers = families.crossover_chances(chromosomes, positions)
    frequencies = rng.uniform(0.1, 0.9, len(positions))

    def unrelated(size, own=frequencies):
        return families.founders(own, size, rng)

    def sibships(size, own=frequencies):
        return families.sibships(unrelated(size // 2, own), 4, crossovers, rng)

    def population(size):
        own = families.drifted(frequencies, 0.1, rng)
        return np.vstack([unrelated(size // 2, own), sibships(size // 2, own)])

    parts = {
        "unrelated": lambda: [unrelated(n)],
        "sibships of 4": lambda: [sibships(n)],
        "each genome twice": lambda: [np.repeat(unrelated(n // 2), 2, axis=0)],
        "two populations with families": lambda: [population(n // 2), population(n // 2)],
        "bred from 8 founders": lambda: [families.descendants(unrelated(8), n, 5, crossovers, rng)],
    }[design]()
    sites = {"variant": np.char.add("snp", np.arange(len(positions)).astype(str))}
    return Genomes(
        pd.DataFrame(sites | {"chromosome": chromosomes.astype(str), "position": positions}),
        families.dosages_of(np.vstack(parts)),
        np.repeat(np.arange(len(parts)), list(map(len, parts))),
    )


def hapmap(data):
    """Return the autosomes of the HapMap families, or None if there is no real data."""
    folder = data / "hapmap_families"
    if not folder.is_dir():
        return None
    genotypes = open_genotypes([folder / "hapmap.bed"])
    blocks = [b for piece in genotypes.pieces(EVERYWHERE) for b in piece.read(genotypes.samples)]
    blocks = [b for b in blocks if b.variants["chromosome"].str.isdecimal().all()]
    populations = pd.read_csv(folder / "populations.tsv", sep="\t", index_col=0).iloc[:, -1]
    variants = pd.concat([block.variants for block in blocks], ignore_index=True)
    return Genomes(
        variants.assign(variant="snp" + variants.index.astype(str)),  # Some of its ids repeat.
        np.nan_to_num(np.vstack([block.dosages for block in blocks]), nan=-1).astype(np.int8),
        pd.factorize(populations[genotypes.samples])[0],
        window=1_000_000,
    )


def heritable(genomes, heritabilities, rng):
    """Return values (genes, people) of variance 1. Every variant adds a little to each gene."""
    standard = genomes.standardised()
    effects = rng.standard_normal((len(heritabilities), len(standard)), np.float32)
    genetic = effects @ standard / np.sqrt(len(standard))
    h = np.asarray(heritabilities)[:, None]
    return np.sqrt(h) * genetic + np.sqrt(1 - h) * rng.standard_normal(genetic.shape)


def with_cells(genomes, heritabilities, rng, effects=(0, 0), cells=(20, 80), molecules=(0.5, 5)):
    """Return a cohort with one gene for each heritability, which holds for both of its traits.

    `effects` are those of the variant at each gene's TSS, on ln mean and on ln dispersion.
    """
    n_genes, n = len(heritabilities), genomes.calls.shape[1]
    ids = [f"donor{number:05d}" for number in range(n)]
    common = np.flatnonzero(np.abs(genomes.calls.clip(0).mean(axis=1) - 1) < 0.7)
    causal = common[np.linspace(0, len(common) - 1, n_genes).astype(int)]
    sites = genomes.variants.iloc[causal].reset_index(drop=True)
    genes = sites[["chromosome"]].assign(
        gene_id=[f"gene{number:05d}" for number in range(n_genes)],
        start=sites["position"],
        end=sites["position"] + 1000,
        strand="+",
        tss=sites["position"],
    )
    dosages = genomes.calls[causal].clip(0) - genomes.calls[causal].clip(0).mean(axis=1)[:, None]
    logs = []
    for effect, sd in zip(effects, (MEAN_SD, DISPERSION_SD), strict=True):
        # Populations differ for other reasons than their genes, too.
        shifts = rng.normal(0, 0.5, (n_genes, genomes.populations.max() + 1))
        shifts -= shifts.mean(axis=1, keepdims=True)
        between = heritable(genomes, heritabilities, rng) + shifts[:, genomes.populations]
        logs.append(np.reshape(effect, (-1, 1)) * dosages + sd * between)

    def drawn(bounds, size):
        return np.exp(rng.uniform(*np.log(bounds), size))

    donors = np.repeat(np.arange(n), np.rint(drawn(cells, n)).astype(int))
    depths = np.ceil(5000 * rng.lognormal(0, 0.4, len(donors)))
    means = drawn(molecules, (n_genes, 1)) * np.exp(logs[0]) / depths.mean()
    dispersions = drawn((0.3, 0.8), (n_genes, 1)) * np.exp(logs[1])
    counts = [
        sparse_column(draw_counts(depths, donors, *own, "gamma", rng))
        for own in zip(means, dispersions, strict=True)
    ]
    table = pd.DataFrame(
        {"donor": pd.Categorical.from_codes(donors, ids), "total_molecules": depths.astype(int)},
        index=[f"cell{number}" for number in range(len(donors))],
    )
    return Cohort(
        scipy.sparse.hstack(counts, format="csc").tocsr(),
        table,
        genes,
        genomes.variants,
        genomes.calls,
        pd.DataFrame(index=pd.Index(ids, name="donor")),
        genes[["gene_id"]].assign(variant=sites["variant"], h=heritabilities),
        means,
        dispersions,
    )
