"""The count model: likelihood, fit, confounders, latent moments and diagnostics; arrays only.

Newton's method climbs from a moment estimate until a step promises under 10⁻⁷ nats. Where most
cells are zeros, two nodes of Gaussian quadrature stand in at first for those of each stratum, which
is a donor's cells of one batch and like size. The last steps use every cell. Donors with few
expressing cells or very uneven sizes can have two maxima, and get a second search.

With confounders, Newton's method runs on β, and the donors are refitted at each step. Each donor's
3 × 3 block is eliminated from the information by a Schur complement. Two batches meet there only if
they share a donor, so the Cholesky factor is sparse. A gene's time follows its cells, plus the cube
of the number of batches that stay closely linked. The ridge is 0.05 Σβ², with numeric confounders
at unit SD, and `loglik` leaves it out. A gene that is seen in at most 64 cells gets three searches.

Standard errors come from the information of the parameters that are off their bounds, and include
the error of β. Where φ and π are both 0, the dispersion gets its Poisson error, √(2 / Σm²).
"""

from varqtl.stats.model.design import Confounder, Design, build_design
from varqtl.stats.model.diagnostics import check_fits
from varqtl.stats.model.fit import MODELS, STATUSES, Fits, fit_genes

__all__ = [
    "MODELS",
    "STATUSES",
    "Confounder",
    "Design",
    "Fits",
    "build_design",
    "check_fits",
    "fit_genes",
]
