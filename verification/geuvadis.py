"""Simulated cells on the real haplotypes of GEUVADIS, with effects planted at chosen variants."""

import gzip
from dataclasses import dataclass
from functools import cache
from itertools import islice

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import varqtl
from varqtl.simulation.droplets import Droplets
from varqtl.simulation.expression import draw_counts, sparse_column
from varqtl.simulation.families import crossover_chances, dosages_of, sibships
from varqtl.simulation.files import write_vcf

DEPTH, DONOR_SD, POOL = 5000, 0.15, 12
FOREIGN = (0.05, 0.02)  # soup and doublets
# What a donor's estimate varies by, on the log scale, at the default cells and counts.
NOISE = {"mean": 0.22, "dispersion": 0.45}


@cache
def haplotypes(data, limit=None):
    """Return the positions and the people (people, 2, variants) of chromosome 22."""
    positions, calls = [], []
    with gzip.open(data / "geuvadis_chr22" / "genotypes.chr22.vcf.gz") as file:
        for line in islice((line for line in file if not line.startswith(b"#")), limit):
            fields = line.split(b"\t", 9)
            positions.append(int(fields[1]))
            calls.append(np.frombuffer(fields[9], np.int8)[::2] - ord("0"))
    return np.array(positions), np.array(calls).T.reshape(-1, 2, len(calls))


@dataclass(frozen=True)
class Genomes:
    variants: pd.DataFrame
    dosages: np.ndarray
    families: np.ndarray  # of each donor

    @classmethod
    def of(cls, chromosomes, positions, people, sibs, rng):
        """Take the people as they are, or breed as many in sibships of `sibs`."""
        families = np.arange(len(people)) // sibs
        if sibs > 1:
            parents = people[rng.permutation(len(people))[: 2 * (families[-1] + 1)]]
            people = sibships(parents, sibs, crossover_chances(chromosomes, positions), rng)
        ids = [f"v{index}" for index in range(len(positions))]
        sites = pd.DataFrame({"variant": ids, "chromosome": chromosomes, "position": positions})
        return cls(sites, dosages_of(people)[:, : len(families)], families)

    @property
    def donors(self):
        return [f"d{index:04d}" for index in range(len(self.families))]

    @property
    def common(self):
        return np.abs(self.dosages.mean(axis=1) - 1) <= 0.9

    def write(self, path):
        write_vcf(path, self.donors, [(self.variants, self.dosages)])
        return path

    def kinship(self):
        first, second = np.nonzero(np.triu(self.families[:, None] == self.families, 1))
        ids = np.array(self.donors)
        return pd.DataFrame({"id1": ids[first], "id2": ids[second], "kinship": 0.25})

    def effect(self, rows, scores, trait):
        """Return the donors' shifts on the log scale, for variants that get about these z."""
        calls = self.dosages[rows].astype(float)
        standard = (calls - calls.mean(axis=1, keepdims=True)) / calls.std(axis=1, keepdims=True)
        return NOISE[trait] / np.sqrt(calls.shape[1]) * (np.asarray(scores) @ standard)

    def background(self, heritability, rng):
        """Return differences between donors, of which siblings share half the heritable part."""
        shared = heritability / 2 * (self.families[-1] + 1 < len(self.families))
        common = rng.standard_normal(self.families[-1] + 1)[self.families]
        own = rng.standard_normal(len(self.families))
        return DONOR_SD * (np.sqrt(shared) * common + np.sqrt(1 - shared) * own)


def fit_cells(genomes, shifts, folder, settings, rng, foreign=None, molecules=(1, 4)):
    return fit(draw_cells(genomes, shifts, rng, foreign, molecules), folder, settings)


def draw_cells(genomes, shifts, rng, foreign=None, molecules=(1, 4)):
    """Return cells whose genes have `shifts`, {gene: {trait: by donor}}, on top of a background."""
    n = len(genomes.families)
    donors = np.repeat(np.arange(n), np.rint(np.exp(rng.uniform(3.4, 4.6, n))).astype(int))
    depths = np.ceil(DEPTH * rng.lognormal(0, 0.4, len(donors))).astype(int)
    droplets = Droplets.draw(rng.permutation(n)[donors] // POOL, *(foreign or FOREIGN), rng)
    columns = []
    for own in shifts.values():
        heritability = rng.uniform(0, 0.8)
        logs = {t: own.get(t, 0) + genomes.background(heritability, rng) for t in NOISE}
        means = np.exp(rng.uniform(*np.log(molecules)) + logs["mean"]) / DEPTH
        dispersions = rng.uniform(0.3, 0.8) * np.exp(logs["dispersion"])
        counts = draw_counts(depths, donors, means, dispersions, "gamma", rng)
        counts = droplets.fill(counts, rng) if foreign else counts
        columns.append(sparse_column(counts))
    obs = {"donor": np.array(genomes.donors)[donors]}
    obs["total"] = droplets.fill(depths, rng) if foreign else depths
    return anndata.AnnData(
        scipy.sparse.hstack(columns),
        pd.DataFrame(obs, index=pd.Index([f"c{i}" for i in range(len(donors))], dtype=object)),
        pd.DataFrame(index=pd.Index(list(shifts), dtype=object)),
    )


def fit(cells, folder, settings):
    options = {"size_factor": "total", "model": "nb", "threads": settings.threads}
    return varqtl.fit(cells, donor="donor", out=folder, **options)


def gene_table(ids, chromosomes, tss):
    columns = {"gene_id": ids, "chromosome": chromosomes, "start": tss, "end": tss, "strand": "+"}
    return pd.DataFrame(columns)
