"""Summary statistics of a disease whose causal variants are, or lie beside, planted QTLs."""

import numpy as np
import pandas as pd
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.seeds import generator
from varqtl.simulation.cohort import Cohort

CASES = CONTROLS = 20_000
CAUSAL_Z = 9


def draw_scores(
    dosages: IntArray, causal: int | None, strength: float, rng: np.random.Generator
) -> FloatArray:
    """Return the z scores of a large study with the LD of `dosages` (variants, donors)."""
    centred = dosages - dosages.mean(axis=1, keepdims=True)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    signal = 0 if causal is None else strength * units[causal]
    return units @ (signal + rng.standard_normal(units.shape[1]))


def as_catalog(variants: pd.DataFrame, dosages: IntArray, scores: FloatArray) -> pd.DataFrame:
    """Return the scores as a case-control study, in the GWAS Catalog's columns."""
    frequencies = np.clip(dosages.mean(axis=1) / 2, 0.001, 0.999)
    se = np.sqrt((1 / CASES + 1 / CONTROLS) / (2 * frequencies * (1 - frequencies)))
    columns = {
        "chromosome": variants["chromosome"],
        "base_pair_location": variants["position"],
        "effect_allele": "G",
        "other_allele": "A",
        "odds_ratio": np.exp(scores * se),
        "standard_error": se,
        "effect_allele_frequency": frequencies,
        "p_value": 2 * special.ndtr(-np.abs(scores)),
        "n": CASES + CONTROLS,
    }
    return pd.DataFrame(columns)


def simulate_gwas(cohort: Cohort, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a GWAS, and its causal variants with their genes.

    Of the planted QTLs of each trait or context in turn, one shares its variant, one has another
    beside it, and the third has none.
    """
    rng = generator(seed, "gwas")
    planted = cohort.truth[cohort.truth["trait"].isin(["mean", "dispersion"])]
    if len(cohort.interactions):
        planted = pd.concat(
            [planted, cohort.interactions.assign(trait=cohort.interactions["context"])]
        )
    if len(cohort.further):
        planted = pd.concat([planted, cohort.further.query("trait == 'abundance'")])
    turns = planted.assign(turn=planted.groupby("trait").cumcount() % 3).drop_duplicates("gene_id")
    by_gene = dict(zip(turns["gene_id"], turns.itertuples(), strict=True))
    ids, scores, causes = cohort.variants["variant"].to_numpy(), [], []
    windows = np.array_split(np.arange(len(ids)), len(cohort.genes))
    for gene, rows in zip(cohort.genes["gene_id"], windows, strict=True):
        calls, causal = cohort.dosages[rows], None
        if (qtl := by_gene.get(gene)) is not None and qtl.turn < 2:
            causal = int(np.argmax(ids[rows] == qtl.variant))
            causal = (causal + qtl.turn * (len(rows) // 2)) % len(rows)
            causes.append((gene, ids[rows[causal]], ids[rows[causal]] == qtl.variant))
        scores.append(draw_scores(calls, causal, CAUSAL_Z, rng))
    table = as_catalog(cohort.variants, cohort.dosages, np.concatenate(scores))
    return table, pd.DataFrame(causes, columns=["gene_id", "variant", "shared"])
