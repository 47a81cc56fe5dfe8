"""Refuse a cohort that is too large to hold, before any of it is drawn."""

import os

import numpy as np

from varqtl.errors import InputError
from varqtl.simulation.recipe import Range, Recipe


def peak_bytes(recipe: Recipe) -> float:
    """Return roughly the most memory that simulating a cohort takes."""
    cells = recipe.donors * _evenly(recipe.cells).mean()
    dispersions = _evenly(recipe.dispersion)[:, None]
    zeros = np.exp(-np.log1p(_evenly(recipe.molecules) * dispersions) / dispersions).mean()
    per_gene = (
        24 * cells * (1 - zeros)  # The counts are held three times as they are joined.
        + recipe.variants * (2 * recipe.donors + 300)
        + 32 * recipe.donors
    )
    return float(recipe.genes * per_gene + 130 * cells + 20 * recipe.variants * recipe.donors)


def _evenly(bounds: Range) -> np.ndarray:
    return np.geomspace(max(bounds[0], 1e-9), max(bounds[1], 1e-9), 50)


def check_size(recipe: Recipe) -> None:
    needed, memory = peak_bytes(recipe), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise InputError(
            f"Simulating {recipe.genes:,} genes in {recipe.donors:,} donors, with up to "
            f"{max(recipe.cells):,.0f} cells a donor and {recipe.variants:,} variants a gene, "
            f"would take about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{memory / 1e9:,.0f}. Ask for fewer --donors, --cells, --genes or --variants."
        )
