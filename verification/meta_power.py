"""Cohorts that are scanned apart and combined find nearly what one scan of all their cells does."""

import tempfile
from pathlib import Path

import numpy as np

import varqtl
from verification.findings import Finding, is_calibrated, rates
from verification.geuvadis import Genomes, draw_cells, fit, gene_table, haplotypes

SPLITS = {"two": (200, 158), "five": (150, 90, 55, 38, 25)}
# Molecules in a cell, and how much larger an effect must then be for the same z.
COUNTS = {(1, 4): {"mean": 0.9, "dispersion": 1.0}, (0.12, 0.4): {"mean": 1.6, "dispersion": 3.0}}
TRAITS, PLANTED, KEPT = ("mean", "dispersion"), 600, 0.92


def scans(settings, molecules, folder):
    """Scan all people and each cohort. Return each gene's planted trait, and the folders."""
    rng, n = np.random.default_rng(list(COUNTS).index(molecules)), 6 if settings.tiny else PLANTED
    positions, people = haplotypes(settings.data, 600 if settings.tiny else None)
    genomes = Genomes.of("22", positions, people, 1, rng)
    planted = [*TRAITS] * n + ["none"] * (2 * n // 3)
    truth = {f"g{number:04d}": trait for number, trait in enumerate(planted)}
    causal = rng.choice(np.flatnonzero(genomes.common), len(truth))
    tss = positions[causal] + rng.laplace(0, 20_000, len(truth)).clip(-90_000, 90_000).astype(int)
    sizes = rng.uniform(3, 7, len(truth)) * rng.choice([-1, 1], len(truth))
    shifts = {
        gene: {t: genomes.effect([row], [z * COUNTS[molecules][t]], t) for t in {trait} - {"none"}}
        for (gene, trait), row, z in zip(truth.items(), causal, sizes, strict=True)
    }
    cells = draw_cells(genomes, shifts, rng, molecules=molecules)
    options = {"genes": gene_table(list(truth), "22", tss), "traits": TRAITS, "fdr": 0}
    options |= {"genotypes": genomes.write(folder / "g.vcf.gz"), "threads": settings.threads}

    def scan(name, donors, **more):
        fits = fit(
            cells[cells.obs["donor"].isin(donors).to_numpy()].copy(), folder / name, settings
        )
        return varqtl.map(fits, **options, **more).path

    found = {"all": scan("all", genomes.donors)}
    for split in settings.grid(*SPLITS):
        cohorts = np.split(rng.permutation(genomes.donors), np.cumsum(SPLITS[split])[:-1])
        # A cohort's own gene-level p-values are not used.
        found[split] = [scan(f"{split}{i}", own, permutations=100) for i, own in enumerate(cohorts)]
    return truth, found


def judged(truth, found, molecules, settings):
    """Yield a row for each split and trait, and whether it holds."""
    whole = varqtl.Results(found["all"]).qtls
    for split in settings.grid(*SPLITS):
        with tempfile.TemporaryDirectory() as out:
            pooled = varqtl.meta(
                found[split], out=out, no_report=True, threads=settings.threads
            ).qtls
        for trait in TRAITS:
            one, own = (
                each[each["trait"] == trait].assign(
                    true=lambda t: t["gene_id"].map(truth) == t["trait"]
                )
                for each in (whole, pooled)
            )
            (wanted, _), (true, false) = (
                [
                    ((each["qvalue"] <= 0.05) & (each["true"] == side)).sum()
                    for side in (True, False)
                ]
                for each in (one, own)
            )
            null, theirs = (each.loc[~each["true"], "p_beta"].dropna() for each in (own, one))
            row = {"molecules a cell": "{} to {}".format(*molecules), "cohorts": split}
            row |= {"trait": trait, "true hits, one scan": wanted, "`meta`": true}
            row |= {
                "kept": f"{true / max(wanted, 1):.1%}",
                "false hits": f"{false / max(true + false, 1):.1%}",
            }
            row |= {"null genes, one scan": rates(theirs), "null genes, `meta`": rates(null)}
            yield row, true >= KEPT * wanted and is_calibrated(null)


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    found = []
    for molecules in settings.grid(*COUNTS):
        with tempfile.TemporaryDirectory() as name:
            found += judged(*scans(settings, molecules, Path(name)), molecules, settings)
    return Finding([row for row, _ in found], all(holds for _, holds in found))
