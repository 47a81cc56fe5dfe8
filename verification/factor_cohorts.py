"""Cohorts whose genes share hidden factors: simulated, or real cells with planted effects."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.simulation.cohort import Cohort
from varqtl.simulation.linkage import linked_dosages

VARIANTS = 20


@dataclasses.dataclass(frozen=True)
class Genetics:
    """Genes in turn on 22 chromosomes. The first have variants, and every other one an eQTL."""

    genes: pd.DataFrame
    variants: pd.DataFrame
    dosages: np.ndarray
    truth: pd.DataFrame  # by gene that has variants: the `variant` that may act, and its `effect`
    shifts: np.ndarray  # (genes, donors) of ln mean

    @classmethod
    def draw(cls, donors, genes, tested, effect, rng, variants=VARIANTS):
        slots, chromosomes = np.divmod(np.arange(genes), 22)
        tss = (slots + 1) * 250_000
        table = pd.DataFrame(
            {"gene_id": [f"gene{number:05d}" for number in range(genes)], "strand": "+"}
            | {"chromosome": (chromosomes + 1).astype(str), "start": tss, "end": tss, "tss": tss}
        )
        frequencies = rng.uniform(0.15, 0.5, (tested, variants))
        dosages = np.vstack([linked_dosages(each, donors, rng) for each in frequencies])
        sites = pd.DataFrame(
            {
                "variant": [f"snp{number}" for number in range(len(dosages))],
                "chromosome": table["chromosome"][:tested].repeat(variants).to_numpy(),
                "position": np.add.outer(tss[:tested], _offsets(variants)).ravel(),
            }
        )
        causal = variants * np.arange(tested) + rng.integers(variants, size=tested)
        effects = effect * np.resize([1, 0, -1, 0], tested)
        shifts = np.zeros((genes, donors))
        shifts[:tested] = effects[:, None] * (dosages[causal] - 1)
        truth = table[["gene_id"]][:tested].assign(variant=sites["variant"].to_numpy()[causal])
        return cls(table, sites, dosages, truth.assign(effect=effects), shifts)

    def cohort(self, counts, cells):
        """Take counts (cells, genes), and the cells with their donors as numbers."""
        ids = [f"donor{number:05d}" for number in range(self.dosages.shape[1])]
        cells = cells.assign(donor=pd.Categorical.from_codes(cells["donor"], ids))
        cells.index = [f"cell{number}" for number in range(len(cells))]
        sites = self.variants.astype({"chromosome": int})
        order = sites.sort_values(["chromosome", "position"]).index
        return Cohort(
            scipy.sparse.csr_array(counts, dtype=np.int32),
            cells,
            self.genes,
            self.variants.iloc[order],
            self.dosages[order],
            pd.DataFrame(index=pd.Index(ids, name="donor")),
            self.truth,
            np.exp(self.shifts),
            np.zeros_like(self.shifts),
        )


def _offsets(variants):
    return np.linspace(-90_000, 90_000, variants).astype(int)


def hidden(genes, donors, factors, rng):
    """Return ln means: each donor's own part, and factors whose variance falls as 1 / rank."""
    loadings = 0.15 * rng.standard_t(5, (genes, factors)) / np.sqrt(np.arange(1, factors + 1))
    return loadings @ rng.normal(size=(factors, donors)) + rng.normal(0, 0.15, (genes, donors))


def simulated(genetics, n_cells, rng, factors=60, molecules=(0.05, 5), batches=1):
    """Return a cohort with so many cells of each donor, in batches that cross the donors."""
    donors = np.repeat(np.arange(len(n_cells)), n_cells)
    depths = np.ceil(5000 * max(molecules[1] / 5, 1) * rng.lognormal(0, 0.4, len(donors)))
    batch = rng.integers(batches, size=len(donors))
    logs = genetics.shifts + hidden(*genetics.shifts.shape, factors, rng)
    logs += rng.uniform(*np.log(molecules), (len(logs), 1))
    columns = []
    for some in np.array_split(logs, len(logs) // 500 + 1):
        means = np.exp(some[:, donors] + rng.normal(0, 0.15, (len(some), batches))[:, batch])
        spread = rng.uniform(0.3, 0.8, (len(some), 1))
        means *= depths / depths.mean() * rng.gamma(1 / spread, spread, means.shape)
        columns.append(scipy.sparse.csr_array(rng.poisson(means), dtype=np.int32))
    cells = {"donor": donors, "total_molecules": depths, "batch": np.char.mod("b%d", batch)}
    return genetics.cohort(scipy.sparse.vstack(columns).T, pd.DataFrame(cells))


def real_cells(data, source, rng):
    """Return counts (cells, genes), and the cells' donors and totals.

    Each of Kang's 8 donors is dealt into 12, which differ in their mixture of cell types.
    """
    file = "onek1k_cells/counts.h5ad" if source == "OneK1K" else "kang2018/ctrl_8donors.h5ad"
    cells = anndata.read_h5ad(data / file)
    donors, kinds = (pd.factorize(cells.obs[name])[0] for name in ("donor", "cell_type"))
    totals = np.asarray(cells.obs.get("total_molecules", np.ravel(cells.X.sum(axis=1))))
    if source != "OneK1K":
        liking = rng.lognormal(0, 0.4, (8, 8, 12)) * rng.lognormal(0, 0.5, (8, 1, 12))
        chosen = np.log(liking[donors, kinds]) + rng.gumbel(size=(len(donors), 12))
        donors = pd.factorize(12 * donors + chosen.argmax(axis=1))[0]
    table = pd.DataFrame({"donor": donors, "total_molecules": totals})
    return scipy.sparse.coo_array(cells.X[:, rng.permutation(cells.n_vars)]), table


def thinned(counts, cells, effect, rng, depth=1.0, tested=None):
    """Give real cells new genotypes, and plant eQTLs by keeping each molecule with some chance."""
    donors, n = cells["donor"].to_numpy(), counts.shape[1]
    genetics = Genetics.draw(donors.max() + 1, n, tested or n, effect, rng)
    chances = depth * np.exp(genetics.shifts - genetics.shifts.max(axis=1, keepdims=True))
    kept = rng.binomial(counts.data, chances[counts.col, donors[counts.row]])
    counts = scipy.sparse.csr_array((kept, (counts.row, counts.col)), counts.shape)
    counts.eliminate_zeros()
    return genetics.cohort(counts, cells)


def outcomes(results, truth):
    """Return each tested gene's row of the QTLs, with its `effect`, and `z` at that variant."""
    rows = results.nominal().merge(truth, on=["gene_id", "variant"])
    rows = rows.assign(z=rows["beta"] / rows["se"], true_beta=rows["beta"], p=rows["pvalue"])
    columns = ["gene_id", "trait", "effect", "z", "true_beta", "p"]
    return results.qtls.merge(rows[columns], on=["gene_id", "trait"])
