"""A whole cohort with planted QTLs: cells, genes, genotypes, covariates and the truth."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.arrays import FloatArray, IntArray
from varqtl.seeds import generator
from varqtl.simulation.cell_types import CellTypes
from varqtl.simulation.contexts import CONTEXTS, Contexts
from varqtl.simulation.droplets import Droplets
from varqtl.simulation.expression import draw_counts
from varqtl.simulation.linkage import linked_dosages
from varqtl.simulation.recipe import Range, Recipe
from varqtl.simulation.size import check_size

MEDIAN_DEPTH = 5000
_GENE_SPACING, _VARIANT_REACH, _CHROMOSOMES = 250_000, 90_000, 22


@dataclass(frozen=True)
class Cohort:
    counts: scipy.sparse.csr_array  # cells × genes
    cells: pd.DataFrame
    genes: pd.DataFrame
    variants: pd.DataFrame
    dosages: IntArray  # variants × donors
    covariates: pd.DataFrame  # by donor
    truth: pd.DataFrame  # one row per planted effect
    means: FloatArray  # genes × donors, per unit of size factor
    dispersions: FloatArray
    interactions: pd.DataFrame = field(default_factory=pd.DataFrame)  # `truth`, with the `context`


def _draw(bounds: Range, size: int, rng: np.random.Generator) -> FloatArray:
    return np.exp(rng.uniform(np.log(bounds[0]), np.log(bounds[1]), size))


def _ids(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:0{len(str(count))}d}" for number in range(1, count + 1)]


def simulate_cohort(recipe: Recipe) -> Cohort:
    check_size(recipe)
    rng = generator(recipe.seed, "cohort")
    donor_ids = _ids("donor", recipe.donors)
    donors = np.repeat(
        np.arange(recipe.donors), np.rint(_draw(recipe.cells, recipe.donors, rng)).astype(int)
    )
    # The totals are drawn before the counts, which is fair while each gene is a small part of them.
    median_depth = max(MEDIAN_DEPTH, 1000 * max(recipe.molecules))
    depths = np.ceil(median_depth * rng.lognormal(0, 0.4, len(donors)))
    batches = rng.integers(recipe.batches, size=len(donors))
    cells = pd.DataFrame(
        {
            "donor": pd.Categorical.from_codes(donors, donor_ids),
            "batch": pd.Categorical.from_codes(batches, _ids("batch", recipe.batches)),
            "total_molecules": depths.astype(np.int64),
        },
        index=_ids("cell", len(donors)),
    )
    droplets = _pool(recipe, donors, cells)
    contexts = None
    if recipe.interactions:
        contexts = Contexts.draw(donors, generator(recipe.seed, "contexts"))
        cells = cells.assign(**contexts.columns)
    types, type_ids, homes = None, _ids("type", recipe.cell_types), dict[str, int | None]()
    if recipe.cell_types > 1:
        types = CellTypes.draw(recipe.cell_types, donors, generator(recipe.seed, "cell types"))
        cells["cell_type"] = pd.Categorical.from_codes(types.types, type_ids)
    covariates = pd.DataFrame(
        rng.standard_normal((recipe.donors, recipe.covariates)).round(4),
        index=pd.Index(donor_ids, name="donor"),
        columns=_ids("covariate", recipe.covariates),
    )
    genes = _place_genes(recipe.genes)
    plan = _plan_effects(recipe, rng)

    columns, variants, dosages, truth, traits = [], [], [], [], []
    for gene, effects in zip(genes.itertuples(), plan, strict=True):
        rng = generator(recipe.seed, gene.gene_id, "simulation")
        causal = int(rng.integers(recipe.variants))
        sites, calls = _draw_variants(recipe, gene, causal if effects else None, rng)
        dosage = calls[causal] - 2 * recipe.planted_maf
        logs = {
            t: effects.get(t, 0) * dosage + rng.normal(0, recipe.donor_sd, recipe.donors)
            for t in ("mean", "dispersion")
        }
        logs["mean"] += covariates.to_numpy() @ rng.normal(
            0, recipe.covariate_sd, recipe.covariates
        )
        means = _draw(recipe.molecules, 1, rng) * np.exp(logs["mean"]) / depths.mean()
        dispersions = _draw(recipe.dispersion, 1, rng) * np.exp(logs["dispersion"])
        shifts = rng.normal(0, recipe.batch_sd, recipe.batches)
        exposures = depths * np.exp(shifts - shifts.mean())[batches]
        if contexts:
            exposures *= contexts.factors(
                effects, dosage, generator(recipe.seed, gene.gene_id, "contexts")
            )
        if types:
            if "mean" in effects:
                homes[gene.gene_id] = types.home(len(homes))
            exposures *= types.factors(
                effects.get("mean", 0) * dosage,
                homes.get(gene.gene_id),
                recipe.donor_sd / 2,
                generator(recipe.seed, gene.gene_id, "cell types"),
            )
        counts = draw_counts(exposures, donors, means, dispersions, recipe.family, rng)
        counts = droplets.fill(counts, rng) if droplets else counts
        columns.append(scipy.sparse.csc_array(counts.astype(np.int32)[:, None]))
        variants.append(sites)
        dosages.append(calls)
        traits.append((means, dispersions))
        truth += [(gene.gene_id, t, sites["variant"][causal], e) for t, e in effects.items()]
    planted = pd.DataFrame(truth, columns=["gene_id", "trait", "variant", "effect"])
    if types:
        own = {gene: type_ids[home] for gene, home in homes.items() if home is not None}
        planted["cell_type"] = [own.get(g, "all") if t == "mean" else "all" for g, t, *_ in truth]
    interacts = planted["trait"].isin(CONTEXTS)
    interactions = planted[interacts].assign(context=planted["trait"][interacts], trait="mean")
    return Cohort(
        scipy.sparse.hstack(columns, format="csc").tocsr(),
        cells,
        genes,
        pd.concat(variants, ignore_index=True),
        np.vstack(dosages),
        covariates,
        planted[~interacts].reset_index(drop=True),
        np.array([means for means, _ in traits]),
        np.array([dispersions for _, dispersions in traits]),
        interactions.reset_index(drop=True),
    )


def _pool(recipe: Recipe, donors: IntArray, cells: pd.DataFrame) -> Droplets | None:
    """Draw droplets if there is foreign RNA, and give the `cells` their pools and new totals."""
    if not max(*recipe.soup, *recipe.doublets):
        return None
    rng, pools = generator(recipe.seed, "droplets"), donors // recipe.pool_size
    soup, doublets = (
        rng.uniform(min(r), max(r), pools[-1] + 1) for r in (recipe.soup, recipe.doublets)
    )
    droplets = Droplets.draw(pools, soup, doublets, rng)
    cells["pool"] = pd.Categorical.from_codes(pools, _ids("pool", len(soup)))
    cells["total_molecules"] = droplets.fill(cells["total_molecules"].to_numpy(), rng)
    return droplets


def _place_genes(count: int) -> pd.DataFrame:
    """Space genes so that their default windows do not meet."""
    chromosome, slot = np.divmod(np.arange(count), max(100, -(-count // _CHROMOSOMES)))
    tss = (slot + 4) * _GENE_SPACING
    forward = slot % 2 == 0
    return pd.DataFrame(
        {
            "gene_id": _ids("gene", count),
            "chromosome": (chromosome + 1).astype(str),
            "start": np.where(forward, tss, tss - 10_000),
            "end": np.where(forward, tss + 10_000, tss),
            "strand": np.where(forward, "+", "-"),
            "tss": tss,
        }
    )


def _plan_effects(recipe: Recipe, rng: np.random.Generator) -> list[dict[str, float]]:
    mean, dispersion = recipe.mean_effect, recipe.dispersion_effect
    plan = [{"mean": mean * (-1) ** i} for i in range(recipe.mean_qtls)]
    plan += [{"dispersion": dispersion * (-1) ** i} for i in range(recipe.dispersion_qtls)]
    plan += [
        {"mean": mean * (-1) ** (i // 2), "dispersion": dispersion * (-1) ** i}
        for i in range(recipe.both_qtls)
    ]
    plan += [
        {CONTEXTS[i % len(CONTEXTS)]: recipe.interaction_effect * (-1) ** i}
        for i in range(recipe.interactions)
    ]
    plan += [{} for _ in range(recipe.genes - len(plan))]
    return [plan[index] for index in rng.permutation(recipe.genes)]


def _draw_variants(
    recipe: Recipe, gene: pd.Series, causal: int | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, IntArray]:
    frequencies = _draw(recipe.maf, recipe.variants, rng)
    if causal is not None:
        frequencies[causal] = recipe.planted_maf
    offsets = np.sort(rng.choice(2 * _VARIANT_REACH, recipe.variants, replace=False))
    positions = gene.tss - _VARIANT_REACH + offsets
    sites = {
        "variant": [f"snp{gene.chromosome}_{position}" for position in positions],
        "chromosome": gene.chromosome,
        "position": positions,
    }
    return pd.DataFrame(sites), linked_dosages(frequencies, recipe.donors, rng)
