"""Plots of a results folder.

Each takes a `Results` or the folder's path, draws on `ax` (a new figure by default), and returns
the axes. `gene_page` and `save_gene_page` put a gene's plots together. `power_curve` takes a plan.
"""

from varqtl.analyses.compare.plots import by_condition, volcano
from varqtl.analyses.contexts.plots import along_context, context_page, effect_by_level
from varqtl.analyses.fit.plots import (
    cells_per_donor,
    confounder_effects,
    depth_per_donor,
    dispersion_against_mean,
    fit_statuses,
    goodness_of_fit,
)
from varqtl.analyses.power.plots import power_curve, save_power_curve
from varqtl.analyses.trans.plots import trans_map
from varqtl.plotting.fine_mapping import colocalisation, credible_sets
from varqtl.plotting.gene import by_genotype, latent_distributions, observed_counts
from varqtl.plotting.genome import manhattan, negative_control, qq
from varqtl.plotting.page import gene_page, save_gene_page
from varqtl.plotting.window import locus, signals

__all__ = [
    "along_context",
    "by_condition",
    "by_genotype",
    "cells_per_donor",
    "colocalisation",
    "confounder_effects",
    "context_page",
    "credible_sets",
    "depth_per_donor",
    "dispersion_against_mean",
    "effect_by_level",
    "fit_statuses",
    "gene_page",
    "goodness_of_fit",
    "latent_distributions",
    "locus",
    "manhattan",
    "negative_control",
    "observed_counts",
    "power_curve",
    "qq",
    "save_gene_page",
    "save_power_curve",
    "signals",
    "trans_map",
    "volcano",
]
