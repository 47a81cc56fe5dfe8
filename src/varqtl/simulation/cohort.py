"""A whole cohort with planted QTLs: cells, genes, genotypes, covariates and the truth."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.arrays import FloatArray, IntArray
from varqtl.seeds import generator
from varqtl.simulation.cell_types import CellTypes
from varqtl.simulation.contexts import CONTEXTS, Contexts
from varqtl.simulation.droplets import Droplets
from varqtl.simulation.expression import draw_counts, linked_factors, sparse_column
from varqtl.simulation.linkage import linked_dosages
from varqtl.simulation.recipe import Range, Recipe
from varqtl.simulation.size import check_size

_Site = tuple[str, str, int]  # a variant's id, chromosome and position

MEDIAN_DEPTH = 5000
_COVARIANCE_EFFECT, _ABUNDANCE_EFFECT = 0.15, 0.5  # per allele, on the log scale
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
    # As `truth`, for co-expression and abundance, with the partner or the type that each is `of`.
    further: pd.DataFrame = field(default_factory=pd.DataFrame)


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
    covariates = pd.DataFrame(
        rng.standard_normal((recipe.donors, recipe.covariates)).round(4),
        index=pd.Index(donor_ids, name="donor"),
        columns=_ids("covariate", recipe.covariates),
    )
    genes = _place_genes(recipe.genes)
    plan = _plan_effects(recipe, rng)
    partners, hosts = _plan_further(recipe, genes, plan)
    types, type_ids, homes = None, _ids("type", recipe.cell_types), dict[str, int | None]()
    if recipe.cell_types > 1:
        qtls = [_ABUNDANCE_EFFECT * _draw_window(recipe, gene, True)[-1] for gene in hosts]
        rng = generator(recipe.seed, "cell types")
        types = CellTypes.draw(recipe.cell_types, donors, rng, qtls)
        cells["cell_type"] = pd.Categorical.from_codes(types.types, type_ids)

    columns, variants, dosages, truth, traits = [], [], [], [], []
    for gene, effects in zip(genes.itertuples(), plan, strict=True):
        rng, sites, calls, causal, dosage = _draw_window(recipe, gene, bool(effects))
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
        for pair in (pair for pair in partners.items() if gene.gene_id in pair):
            links = effects.get("coexpression", 0) * dosage[donors]
            sides = linked_factors(links, generator(recipe.seed, *pair))
            exposures *= sides[pair.index(gene.gene_id)]
        counts = draw_counts(exposures, donors, means, dispersions, recipe.family, rng)
        counts = droplets.fill(counts, rng) if droplets else counts
        columns.append(sparse_column(counts))
        variants += sites
        dosages.append(calls)
        traits.append((means, dispersions))
        truth += [(gene.gene_id, t, sites[causal][0], e) for t, e in effects.items()]
    planted = pd.DataFrame(truth, columns=["gene_id", "trait", "variant", "effect"])
    if types:
        own = {gene: type_ids[home] for gene, home in homes.items() if home is not None}
        planted["cell_type"] = [own.get(g, "all") if t == "mean" else "all" for g, t, *_ in truth]
    targets = partners | dict(zip((each.gene_id for each in hosts), type_ids[::-1], strict=False))
    further = planted[planted["trait"].isin(["coexpression", "abundance"])].iloc[:, :4]
    planted = planted.drop(further.index)
    interacts = planted["trait"].isin(CONTEXTS)
    interactions = planted[interacts].assign(context=planted["trait"][interacts], trait="mean")
    return Cohort(
        scipy.sparse.hstack(columns, format="csc").tocsr(),
        cells,
        genes,
        pd.DataFrame(variants, columns=["variant", "chromosome", "position"]),
        np.vstack(dosages),
        covariates,
        planted[~interacts].reset_index(drop=True),
        np.array([means for means, _ in traits]),
        np.array([dispersions for _, dispersions in traits]),
        interactions.reset_index(drop=True),
        further.assign(of=further["gene_id"].map(targets)).reset_index(drop=True),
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


def _plan_further(
    recipe: Recipe, genes: pd.DataFrame, plan: list[dict[str, float]]
) -> tuple[dict[str, str], list[Any]]:
    """Add to the plan. Return each gene's partner, and the genes beside the abundance QTLs."""
    rows, n_pairs = list(zip(genes.itertuples(), plan, strict=True)), recipe.coexpression_qtls
    eqtls, spare = [row for row in rows if "mean" in row[1]], [row for row in rows if not row[1]]
    hosts, partners = spare[n_pairs:][: recipe.abundance_qtls], {}
    for (gene, effects), (partner, _) in zip(eqtls[:n_pairs], spare, strict=False):
        effects["coexpression"], partners[gene.gene_id] = _COVARIANCE_EFFECT, partner.gene_id
    for _, effects in hosts:
        effects["abundance"] = _ABUNDANCE_EFFECT
    return partners, [gene for gene, _ in hosts]


def _draw_window(
    recipe: Recipe, gene: Any, is_planted: bool
) -> tuple[np.random.Generator, list[_Site], IntArray, int, FloatArray]:
    """Return a gene's generator, variants and calls, and its causal variant's row and dosages."""
    rng = generator(recipe.seed, gene.gene_id, "simulation")
    causal = int(rng.integers(recipe.variants))
    sites, calls = _draw_variants(recipe, gene, causal if is_planted else None, rng)
    return rng, sites, calls, causal, calls[causal] - 2 * recipe.planted_maf


def _draw_variants(
    recipe: Recipe, gene: pd.Series, causal: int | None, rng: np.random.Generator
) -> tuple[list[_Site], IntArray]:
    frequencies = _draw(recipe.maf, recipe.variants, rng)
    if causal is not None:
        frequencies[causal] = recipe.planted_maf
    offsets = np.sort(rng.choice(2 * _VARIANT_REACH, recipe.variants, replace=False))
    positions = gene.tss - _VARIANT_REACH + offsets
    sites = [(f"snp{gene.chromosome}_{at}", gene.chromosome, at) for at in positions.tolist()]
    calls = linked_dosages(frequencies, recipe.donors, rng)
    if recipe.cohort > 1:  # The first cohort's calls were drawn so that all later draws are alike.
        own = generator(recipe.seed, gene.gene_id, "cohort", recipe.cohort)
        calls = linked_dosages(frequencies, recipe.donors, own)
    return sites, calls
