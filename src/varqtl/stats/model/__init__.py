"""The count model: likelihood, fit, confounders, latent moments and diagnostics; arrays only."""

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
