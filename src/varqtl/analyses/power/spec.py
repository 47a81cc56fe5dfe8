"""The options of `power`, which writes no folder."""

from dataclasses import dataclass

from varqtl.options import Options, contamination_option, option, seed_option, threads_option


@dataclass
class PowerOptions(Options):
    trait: str = option("dispersion", "mean|dispersion", "The trait that the QTL changes.")
    donors: int | None = option(None, "N", "Donors.")
    cells: int | None = option(None, "N", "Cells per donor.")
    effect: float | None = option(None, "X", "Per minor allele, on the trait's log scale.")
    power: float | None = option(None, "X", "The power to reach, such as 0.8.")
    molecules: float = option(0.6, "X", "A gene's mean count per cell.")
    dispersion: float = option(0.4, "X", "A gene's dispersion.")
    maf: float = option(0.3, "FREQ", "The minor allele frequency.")
    donor_sd: float = option(0.15, "X", "The spread between donors, on the log scale.")
    alpha: float = option(5e-6, "P", "The nominal p-value that counts as found.")
    mean_effect: float = option(
        0.0, "X", "What the allele of a dispersion QTL also does to the ln mean."
    )
    contamination: float | None = contamination_option()
    total_cells: int | None = option(None, "N", "With PILOT, the cells to split.", "donors × cells")
    seed: int = seed_option()
    threads: int | None = threads_option()
