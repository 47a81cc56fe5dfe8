"""Cohorts of many cell types on real linkage, with eQTLs in known types, and how calls fare."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.simulation.droplets import Droplets
from varqtl.simulation.files import write_vcf
from verification.geuvadis import FOREIGN, POOL, Genomes, gene_table, haplotypes

CELLS, DEPTH, WINDOW, DISPERSION = 900, 5000, 100_000, 0.4
DONOR_SD, COMMON, LINEAGE = 0.16, 0.45, 0.25
MEDIAN_EFFECT = 0.13
TWELVE = np.array([34, 18, 13, 10, 7, 5, 4, 3, 2, 1.7, 1.3, 1]) / 100


@dataclass(frozen=True)
class Design:
    genes: int = 1000
    types: int = 12
    donors: int = 200
    with_eqtl: float = 0.55
    # The shares of the eQTLs that act in all types, in a lineage, in one type, and scattered.
    patterns: tuple = (0.5, 0.25, 0.25, 0)
    graded: bool = False  # each type has a share of the effect, from 0 to 1
    opposite: float = 0  # the share of eQTLs whose sign is drawn anew in each type
    heavy_tails: bool = False  # of the effects and of the donors
    two_variants: float = 0  # the share of eGenes with one variant in each of two lineages
    overlap: float = 1  # the chance that a donor is in a type; at 0, the types split the donors
    untested: float = 0  # the chance that a type lacks a gene
    effect: float = MEDIAN_EFFECT
    cells: int = CELLS  # of a donor
    molecules: tuple = (0.1, 3)  # the range of genes' levels in a cell
    sibs: int = 1  # donors in a family, who have 40% of their variance in common
    pooled: bool = False  # in droplets with 5% ambient RNA and 2% doublets
    # Types without a gene's eQTL hardly express it. Cells have 2% of their donor's ambient RNA,
    # and 1% of them are another of its cells.
    leaky: bool = False

    @property
    def shares(self):
        steps = np.exp(np.interp(np.linspace(0, 11, self.types), range(12), np.log(TWELVE)))
        return np.array([0.8, 0.2]) if self.types == 2 else steps / steps.sum()

    @property
    def lineages(self):
        return np.arange(self.types) % max(round(self.types**0.5), 2)


SCATTERED = Design(patterns=(1 / 3, 1 / 6, 1 / 6, 1 / 3))


@dataclass(frozen=True)
class Gene:
    tss: int
    window: slice
    causal: list  # rows of the chromosome
    effects: np.ndarray  # (causal variants, types)
    log_means: np.ndarray  # (types, donors) of molecules per cell
    tested: np.ndarray


def cohort_of(design, settings, number=0):
    """Draw a cohort on the genotypes of GEUVADIS, with a seed of its own."""
    positions, people = haplotypes(settings.data, 3000 if settings.tiny else None)
    design = replace(design, genes=20) if settings.tiny else design
    seed = zlib.crc32(f"{design} {number}".encode())
    chromosomes, rng = np.full(len(positions), "22"), np.random.default_rng(seed)
    dosages = Genomes.of(chromosomes, positions, people, design.sibs, rng).dosages
    return Cohort(design, positions, dosages, seed)


class Cohort:
    def __init__(self, design, positions, dosages, seed):
        self.design, self.rng = design, (rng := np.random.default_rng(seed))
        order = np.arange if design.sibs > 1 else rng.permutation
        dosages = dosages[:, order(dosages.shape[1])[: design.donors]]
        self.families = np.arange(design.donors) // design.sibs
        common = np.abs(dosages.mean(axis=1) - 1) <= 0.9
        self.positions, self.dosages = positions[common], dosages[common].astype(np.float32)
        shape = design.types, design.donors
        self.cells = rng.poisson(
            design.cells * design.shares[:, None] * rng.lognormal(-0.08, 0.4, shape)
        )
        own = np.arange(design.donors) % design.types == np.arange(design.types)[:, None]
        self.cells *= own | (rng.random(shape) < design.overlap)
        self.genes = [self._gene(tss) for tss in np.sort(rng.choice(self.positions, design.genes))]

    def _gene(self, tss):
        design, rng, k = self.design, self.rng, self.design.types
        window = slice(*self.positions.searchsorted([tss - WINDOW, tss + WINDOW + 1]))
        masks = []
        if rng.random() < design.with_eqtl:
            masks = [self._mask()]
            if rng.random() < design.two_variants:
                masks = [
                    design.lineages == each
                    for each in rng.permutation(design.lineages.max() + 1)[:2]
                ]
        # Causal variants lie nearer the TSS than others, but not by the model's own weights.
        nearness = np.exp(-np.abs(self.positions[window] - tss) / 20_000) + 0.03
        causal = window.start + rng.choice(len(nearness), len(masks), p=nearness / nearness.sum())
        effects = np.array([mask * self._effects() for mask in masks]).reshape(-1, k)
        shape = 1 + 2 * k, design.donors
        draws = rng.standard_t(3, shape) / 3**0.5 if design.heavy_tails else rng.normal(size=shape)
        if design.sibs > 1:
            draws = 0.6**0.5 * draws + 0.4**0.5 * rng.normal(size=shape)[:, self.families]
        donors = COMMON**0.5 * draws[0] + LINEAGE**0.5 * draws[1 + design.lineages]
        donors += (1 - COMMON - LINEAGE) ** 0.5 * draws[1 + k :]
        level = rng.uniform(*np.log(design.molecules)) + rng.normal(0, 0.3, (k, 1))
        if design.leaky and masks:
            level[~effects.any(axis=0)] += np.log(rng.choice([1e-4, 0.03, 0.1]))
        centred = self.dosages[causal] - self.dosages[causal].mean(axis=1, keepdims=True)
        log_means = level + DONOR_SD * donors + effects.T @ centred
        return Gene(tss, window, list(causal), effects, log_means, rng.random(k) >= design.untested)

    def _mask(self):
        design, rng, k = self.design, self.rng, self.design.types
        lone = np.arange(k) == rng.integers(k)
        scattered = lone | (rng.random(k) < rng.uniform(0.15, 0.7))
        lineage = design.lineages == rng.choice(design.lineages)
        return [np.ones(k, bool), lineage, lone, scattered][rng.choice(4, p=design.patterns)]

    def _effects(self):
        design, rng, k = self.design, self.rng, self.design.types
        spread = 0.6 * (np.clip(rng.standard_t(2), -4, 4) if design.heavy_tails else rng.normal())
        effects = rng.choice([-1, 1]) * design.effect * np.exp(spread + rng.normal(0, 0.2, k))
        effects *= rng.random(k) if design.graded else 1
        return effects * (rng.choice([-1, 1], k) if rng.random() < design.opposite else 1)

    def cells_of(self):
        """Return the cells, in which no gene is much of the total."""
        rng, (types, donors) = np.random.default_rng(0), np.nonzero(self.cells)
        units = np.repeat(np.arange(len(types)), self.cells[types, donors])
        types, donors, depths = types[units], donors[units], rng.lognormal(-0.08, 0.4, len(units))
        columns, states, design = [], types, self.design
        totals, cells = np.ceil(DEPTH * depths).astype(int), np.bincount(donors)
        if design.leaky:
            others = rng.choice(design.types, len(units), p=design.shares)
            states = np.where(rng.random(len(units)) < 0.01, others, types)
        if design.pooled:
            droplets = Droplets.draw(donors // POOL, *FOREIGN, rng)
            totals = droplets.fill(totals, rng)
        for gene in self.genes:
            rates = (np.exp(gene.log_means) * gene.tested[:, None])[states, donors] * depths
            counts = rng.poisson(rates * rng.gamma(1 / DISPERSION, DISPERSION, len(units)))
            if design.leaky:
                counts += rng.poisson(0.02 * (np.bincount(donors, counts) / cells)[donors])
            counts = droplets.fill(counts, rng) if design.pooled else counts
            columns.append(scipy.sparse.csc_array(counts.astype(np.int32)[:, None]))
        obs = {
            "donor": pd.Categorical.from_codes(donors, self.donors),
            "cell_type": pd.Categorical.from_codes(types, self.types),
            "total": totals,
        }
        return anndata.AnnData(
            scipy.sparse.hstack(columns).tocsr(),
            pd.DataFrame(obs, index=pd.Index([f"c{n}" for n in range(len(units))], dtype=object)),
            pd.DataFrame(index=pd.Index(self.gene_ids, dtype=object)),
        )

    def write(self, folder):
        """Write the cohort as a user's files, and return the arguments of `run` for them."""
        ids = [f"v{row}" for row in range(len(self.positions))]
        sites = pd.DataFrame({"variant": ids, "chromosome": "22", "position": self.positions})
        files = {"cells": "cells.h5ad", "genotypes": "genotypes.vcf.gz", "genes": "genes.tsv"}
        cells, genotypes, genes = paths = [str(folder / name) for name in files.values()]
        self.cells_of().write_h5ad(cells)
        write_vcf(Path(genotypes), self.donors, [(sites, self.dosages.astype(np.int8))])
        places = gene_table(self.gene_ids, "22", [gene.tss for gene in self.genes])
        places.to_csv(genes, sep="\t", index=False)
        columns = {"donor": "donor", "by": "cell_type", "size_factor": "total"}
        if self.design.sibs > 1:
            pairs = np.nonzero(np.triu(self.families[:, None] == self.families, 1))
            first, second = np.array(self.donors)[list(pairs),]
            columns["kinship"] = pd.DataFrame({"id1": first, "id2": second, "kinship": 0.25})
        return dict(zip(files, paths, strict=True)) | columns

    @property
    def donors(self):
        return [f"d{number:03d}" for number in range(self.design.donors)]

    @property
    def types(self):
        return [f"type{number:02d}" for number in range(self.design.types)]

    @property
    def gene_ids(self):
        return [f"gene{number:04d}" for number in range(self.design.genes)]

    def numbered(self, table):
        """Return the mean's rows of one of the product's tables, in the form that `judge` takes."""
        table = table[table["trait"] == "mean"]
        words = {"gene_id": "gene_id", "group": "group", "row": "variant"}
        return table.assign(
            **{
                name: pd.to_numeric(table[column].str.replace(r"^\D+", "", regex=True))
                for name, column in words.items()
                if column in table
            }
        )

    def truth(self):
        """Return whether each gene has an eQTL in each type that tests it (genes, types)."""
        return np.array([gene.effects.any(axis=0) & gene.tested for gene in self.genes])

    def judge(self, genes, rows):
        """Count true and false calls, in tables that are like the product's.

        Their `gene_id` and `group` are numbers, and `row` is the lead's on the chromosome.
        """
        truth, called = self.truth(), rows[rows["effect"] == "present"]
        pairs = called[["gene_id", "group"]].drop_duplicates().to_numpy()
        right = truth[pairs[:, 0], pairs[:, 1]]
        found = genes[genes["qvalue"] <= 0.05]
        real = truth[found["gene_id"]].any(axis=1)
        labelled = found[found["sharing"] != "undecided"]
        leads = rows[rows["signal"] == 1].groupby("gene_id")["row"].first()
        labels = [
            label in self._labels(self.genes[gene], leads[gene])
            for gene, label in zip(labelled["gene_id"], labelled["sharing"], strict=True)
        ]
        signs = [
            self._effect(self.genes[each.gene_id], each.row)[each.group] * each.posterior_beta > 0
            for each in called.itertuples()
        ]
        absent = [
            not _sizeable(self._effect(self.genes[each.gene_id], each.row))[each.group]
            for each in rows[rows["effect"] == "absent"].itertuples()
        ]
        return pd.Series(
            {
                "pairs": right.sum(),
                "small": right[pairs[:, 1] >= self.design.types * 2 / 3].sum(),
                "false pairs": _mean(~right),
                "astray": 1 - _mean(signs, 1),
                "genes": real.sum(),
                "false genes": _mean(~real),
                "labelled": len(labelled) / max(len(found), 1),
                "right labels": _mean(labels, np.nan),
                "right absences": _mean(absent, np.nan),
            }
        )

    def _effect(self, gene, lead):
        """Return the effects of the causal variant that the lead tags best, for its allele."""
        if not gene.causal:
            return np.zeros(self.design.types)
        linkage = np.corrcoef(self.dosages[[lead, *gene.causal]])[0, 1:]
        nearest = np.abs(linkage).argmax()
        return gene.effects[nearest] * np.sign(linkage[nearest])

    def _labels(self, gene, lead):
        """Return the labels that are right. A very small effect may count as one or as none."""
        effects = self._effect(gene, lead)[gene.tested]
        counts = range(_sizeable(effects).sum(), np.count_nonzero(effects) + 1)
        return {"all" if n == len(effects) else "one" if n == 1 else "some" for n in counts if n}


def _sizeable(effects):
    return np.abs(effects) > np.abs(effects).max() / 5


def _mean(values, empty=0.0):
    return float(np.mean(values)) if len(values) else empty
