"""The design of a simulated cohort. `--help` reads this file, so it imports nothing heavy."""

from dataclasses import dataclass, field

Range = tuple[float, float]


@dataclass(frozen=True)
class Recipe:
    """What to simulate. A pair is a range from which each gene or donor draws log-uniformly."""

    donors: int = 200
    cells: Range = (60, 140)  # per donor
    genes: int = 100
    variants: int = 20  # per gene
    cell_types: int = 1
    mean_qtls: int = 5
    dispersion_qtls: int = 5
    both_qtls: int = 0  # genes in which one variant changes both
    mean_effect: float = 0.4  # per allele, on the log scale, with alternating sign
    dispersion_effect: float = 0.5
    molecules: Range = (1.0, 5.0)  # per cell
    dispersion: Range = (0.3, 0.8)
    donor_sd: float = 0.15  # of both traits on the log scale
    maf: Range = (0.1, 0.5)
    planted_maf: float = 0.3
    family: str = "gamma"
    batches: int = 4  # which cross donors
    batch_sd: float = 0.15
    covariates: int = 2
    covariate_sd: float = 0.05  # of their effects on the log mean
    seed: int = 0
    # Others have the same variants and QTLs, with genotypes of their own. The checks take their
    # seeds from a recipe's text.
    cohort: int = field(default=1, repr=False)
    coexpression_qtls: int = 0  # eQTLs that also change the gene's covariance with a partner
    abundance_qtls: int = 0  # each in one of the cell types, from the rarest on
    # Each pool draws these two uniformly.
    soup: Range = (0.0, 0.0)  # as a share of molecules
    doublets: Range = (0.0, 0.0)  # as a share of droplets
    pool_size: int = 12  # donors
    # Genes whose eQTL depends on a context. With any, the cells get a state, a condition and a sex.
    interactions: int = 0
    interaction_effect: float = 0.3  # per allele, and per SD of the state or between two levels
