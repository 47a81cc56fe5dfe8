"""Simulated studies as files, and the demo's account of what was planted in one."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.errors import InputError
from varqtl.folder.lock import exclusive_scratch
from varqtl.options import choose, within
from varqtl.progress import log
from varqtl.results import Results
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.contexts import CONTEXTS
from varqtl.simulation.expression import FAMILIES
from varqtl.simulation.files import FILES, FURTHER, INTERACTIONS, write_cohort, write_gwas
from varqtl.simulation.recipe import Recipe
from varqtl.wording import counted

_RECIPE, _WORK = "simulation.json", ".simulation-work"
ANALYSIS = {
    "donor": "donor",
    "size_factor": "total_molecules",
    "confounders": "batch",
    "context": CONTEXTS,
    "by": "cell_type",
    "group": "type1",  # The others are there for their abundance.
    "coexpression": True,
    "abundance": True,
}


@dataclass(frozen=True)
class Simulation:
    """The files of a simulated cohort."""

    cells: Path
    genotypes: Path
    genes: Path
    covariates: Path
    truth: pd.DataFrame  # gene_id, trait, variant, log effect per allele, and any cell_type
    gwas: Path  # of a disease
    gwas_truth: pd.DataFrame  # gene_id, its causal variant, and whether the gene's QTL `shared` it
    interactions: pd.DataFrame  # as `truth`, with the `context` that each effect depends on
    further: pd.DataFrame  # as `truth`, with the partner or cell type that each effect is `of`

    def summary(self) -> str:
        more = contexts = ""
        if len(self.interactions):
            more = f", and {counted(len(self.interactions), 'interaction')} in {INTERACTIONS}"
            contexts = f"--context {','.join(CONTEXTS)} "
        if len(self.further):
            more += f", and {len(self.further):,} more in {FURTHER}"
            contexts += "".join(f"--{trait} " for trait in self.further["trait"].unique())
        return (
            f"Planted {counted(len(self.truth), 'effect')}, listed in "
            f"{self.cells.with_name(FILES['truth'])}{more}. To look for them:\n  varqtl run "
            f"{self.cells} --donor donor --size-factor total_molecules --confounders batch "
            f"--genotypes {self.genotypes} --genes {self.genes} --covariates {self.covariates} "
            f"{contexts}--out results\n  varqtl coloc results --gwas {self.gwas}"
        )


def write_study(recipe: Recipe, folder: Path) -> Simulation:
    description = _described(recipe)
    if _recipe_in(folder) != description:
        if folder.exists() and (
            not folder.is_dir() or any(f.name != _WORK for f in folder.iterdir())
        ):
            raise InputError(f"{folder}: this holds other files. Give --out a new or empty folder.")
        log.info(f"Simulating {counted(recipe.genes, 'gene')} in {counted(recipe.donors, 'donor')}")
        cohort = simulate_cohort(recipe)
        with exclusive_scratch(folder, _WORK) as work:
            write_cohort(cohort, work)
            write_gwas(cohort, recipe.seed, work)
            (work / _RECIPE).write_text(description)
            for file in sorted(work.iterdir(), key=lambda file: file.name == _RECIPE):
                file.rename(folder / file.name)
    paths = {name: folder / file for name, file in FILES.items()}
    truths = {name: pd.read_csv(paths.pop(name), sep="\t") for name in ("truth", "gwas_truth")}
    truths["interactions"] = truths["truth"].iloc[:0].assign(context="")
    if recipe.interactions:
        truths["interactions"] = pd.read_csv(folder / INTERACTIONS, sep="\t")
    truths["further"] = truths["truth"].iloc[:0].assign(of="")
    if recipe.coexpression_qtls or recipe.abundance_qtls:
        truths["further"] = pd.read_csv(folder / FURTHER, sep="\t")
    return Simulation(**truths, **paths)


def _recipe_in(folder: Path) -> str | None:
    """Describe the cohort in a folder, with the defaults for what its file does not say."""
    try:
        return _described(Recipe(**json.loads((folder / _RECIPE).read_text())))
    except (OSError, ValueError, TypeError):
        return None


def _described(recipe: Recipe) -> str:
    return json.dumps(dataclasses.asdict(recipe), indent=2) + "\n"


def checked_recipe(given: dict[str, Any]) -> Recipe:
    if "ambient" in given:
        given["soup"] = given.pop("ambient")
    for name in given.keys() & {"cells", "molecules", "dispersion", "soup", "doublets"}:
        given[name] = tuple(np.broadcast_to(given[name], 2).tolist())
    share = min(Recipe.mean_qtls, given.get("genes", Recipe.genes) // 2)
    recipe = dataclasses.replace(Recipe(mean_qtls=share, dispersion_qtls=share), **given)
    choose("family", recipe.family, FAMILIES)
    spare = recipe.genes - recipe.mean_qtls - recipe.dispersion_qtls - recipe.interactions
    limits = {
        "donors": (2, 100_000),
        "cells": (1, 100_000),
        "genes": (1, 40_000),
        "variants": (1, 100_000),
        "cell_types": (1, 100),
        "mean_qtls": (0, recipe.genes),
        "dispersion_qtls": (0, recipe.genes - recipe.mean_qtls - recipe.both_qtls),
        "interactions": (0, recipe.genes - recipe.mean_qtls - recipe.dispersion_qtls),
        "coexpression_qtls": (0, min(recipe.mean_qtls, spare)),
        "abundance_qtls": (0, min(recipe.cell_types - 1, spare - recipe.coexpression_qtls)),
        "interaction_effect": (-1, 1),
        "mean_effect": (-3, 3),
        "dispersion_effect": (-3, 3),
        "molecules": (1e-6, 100_000),
        "dispersion": (1e-6, 100),
        "donor_sd": (0, 2),
        "batches": (1, 10_000),
        "covariates": (0, 100),
        "soup": (0, 0.9),
        "doublets": (0, 0.9),
        "pool_size": (1, 100_000),
        "cohort": (1, 1000),
    }
    for name, (low, high) in limits.items():
        for value in np.ravel(getattr(recipe, name)):
            within(name.replace("soup", "ambient").replace("_", "-"), value, low, high)
    return recipe


class Demo(Results):
    """The results of the demo, which knows what was planted."""

    def __init__(self, path: Path, study: Simulation) -> None:
        super().__init__(path)
        self.truth, self.planted_interactions = study.truth, study.interactions
        self.planted_further = study.further

    def summary(self, *steps: str) -> str:
        others = self.hits.merge(self.truth[["gene_id", "trait"]], how="left", indicator=True)
        others = others[others["_merge"] == "left_only"]
        follows = (others["trait"] == "variance") & others["gene_id"].isin(self.truth["gene_id"])
        by_context = others["gene_id"].isin(self.planted_interactions["gene_id"])
        explained = by_context & (others["driver"] == "state")
        lines = [
            _found(self.truth, self.qtls, "trait", "QTLs"),
            f"  {counted(int(follows.sum()), 'variance hit')} follow from them, as variance = "
            f"mean² × dispersion. {counted(int((~follows & ~by_context).sum()), 'other hit')} had "
            "nothing planted.",
            _found(self.planted_interactions, self.interactions, "context", "interactions"),
            f"  {counted(int(by_context.sum()), 'hit')} of the main scan follow from them, and "
            f"{explained.sum()} of those have the driver `state`.",
            *map(self._further, self.planted_further.itertuples()),
            f"To be quick, the demo scans only the genes of {ANALYSIS['group']}. The tutorial "
            "takes several cell types together.",
            f"Open {self.path / 'report.html'} in a browser.",
        ]
        return "\n".join([super().summary(*steps), "", *lines])

    def _further(self, planted: Any) -> str:
        if planted.trait == "abundance":
            hits, what = self.abundance.query("group == @planted.of"), "abundance QTL of"
        else:
            hits = self.coexpression.query(
                "gene_id == @planted.gene_id & partner_id == @planted.of"
            )
            what = f"co-expression QTL of {planted.gene_id} with"
        found = ((hits["qvalue"] <= 0.05) & (hits["beta"] > 0)).any()
        return f"{'Found' if found else 'Missed'} the planted {what} {planted.of}."


def _found(truth: pd.DataFrame, tests: pd.DataFrame, kind: str, what: str) -> str:
    """Set planted effects against their tests, by trait or by context."""
    tests = tests[tests["group"] == ANALYSIS["group"]]
    planted = truth.merge(tests, on=list(dict.fromkeys(["gene_id", "trait", kind])))
    found = (planted["qvalue"] <= 0.05) & (planted["beta"] * planted["effect"] > 0)
    missed = ", ".join(planted.loc[~found, "gene_id"])
    return (
        f"Found {found.sum()} of the {len(planted)} planted {what}, under the right {kind} and "
        f"sign.{f' Missed: {missed}.' if missed else ''}"
    )


def demo_study(folder: Path, seed: int) -> Simulation:
    recipe = Recipe(seed=seed, soup=(0.02, 0.06), doublets=(0.01, 0.03), interactions=6)
    recipe = dataclasses.replace(
        recipe, cells=(110, 260), cell_types=3, coexpression_qtls=1, abundance_qtls=1
    )
    return write_study(recipe, folder)
