"""The options of `simulate`."""

from dataclasses import dataclass

from varqtl.options import Options, option, seed_option
from varqtl.simulation.recipe import Range, Recipe


@dataclass
class SimulationOptions(Options):
    donors: int = option(Recipe.donors, "N", "Donors.")
    cells: int | Range = option(Recipe.cells, "N", "Cells per donor.")
    genes: int = option(Recipe.genes, "N", "Genes.")
    variants: int = option(Recipe.variants, "N", "Linked variants per gene.")
    cell_types: int = option(
        Recipe.cell_types, "N", "Cell types. With several, one eQTL in four acts in only one."
    )
    mean_qtls: int = option(Recipe.mean_qtls, "N", "Genes with a mean QTL.")
    dispersion_qtls: int = option(Recipe.dispersion_qtls, "N", "Genes with a dispersion QTL.")
    mean_effect: float = option(Recipe.mean_effect, "X", "Per allele, on the log scale.")
    dispersion_effect: float = option(
        Recipe.dispersion_effect, "X", "Per allele, on the log scale."
    )
    molecules: float | Range = option(Recipe.molecules, "X", "A gene's mean count per cell.")
    dispersion: float | Range = option(Recipe.dispersion, "X", "A gene's dispersion.")
    donor_sd: float = option(Recipe.donor_sd, "X", "The spread between donors, on the log scale.")
    family: str = option(
        Recipe.family, "NAME", "gamma, point-gamma, lognormal, constant or rare-bursts."
    )
    batches: int = option(Recipe.batches, "N", "Batches, which cross donors.")
    covariates: int = option(Recipe.covariates, "N", "Donor covariates, which change the mean.")
    ambient: float | Range = option(Recipe.soup, "SHARE", "The molecules that are ambient RNA.")
    soup: float | Range | None = option(None, "SHARE", "The earlier name of --ambient.")
    doublets: float | Range = option(
        Recipe.doublets, "SHARE", "The droplets that hold a second cell."
    )
    pool_size: int = option(Recipe.pool_size, "N", "The donors in a pool of droplets.")
    interactions: int = option(
        Recipe.interactions, "N", "Genes whose eQTL depends on the cells' state, condition or sex."
    )
    interaction_effect: float = option(
        Recipe.interaction_effect, "X", "Per allele, and per SD of the state or between two levels."
    )
    coexpression_qtls: int = option(0, "N", "Mean QTLs that also change a gene's co-expression.")
    abundance_qtls: int = option(0, "N", "Cell types with an abundance QTL.")
    cohort: int = option(1, "N", "Another number gives the same QTLs in other donors.")
    seed: int = seed_option()
