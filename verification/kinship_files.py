"""A file of kinship either corrects the scan or is refused, and a right one is never refused."""

import tempfile
import zlib
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import varqtl
from varqtl.errors import InputError
from varqtl.simulation import families
from verification.findings import Finding
from verification.mixed_model_peers import write_bulk
from verification.related_cohorts import Genomes, bred, hapmap, heritable

DESIGNS = (
    "sibships of 4",
    "two populations with families",
    "bred from 8 founders",
    "inbred lines",
    "HapMap families",
)
RIGHT = ("GRM", "GRM of other variants")


def cohort(design, n, loci, rng, data=None):
    """Return genomes and, where they were bred here, the pedigree's relationships."""
    if "HapMap" in design:
        return hapmap(data), None
    if design == "two populations with families":
        quarter = np.kron(np.eye(n // 16), np.full((4, 4), 0.5)) + np.eye(n // 4) / 2
        pedigree = np.kron(np.diag([0, 1, 0, 1]), quarter)
        np.fill_diagonal(pedigree, 1)
        return bred(design, n, rng, loci), pedigree
    genomes = bred("sibships of 4", n, rng, loci)
    if design == "sibships of 4":
        return genomes, (np.kron(np.eye(n // 4), np.ones((4, 4))) + np.eye(n)) / 2
    sites = genomes.variants
    crossovers = families.crossover_chances(sites["chromosome"].to_numpy(), sites["position"])
    people, pedigree = families.founders(rng.uniform(0.1, 0.9, len(sites)), 8, rng), np.eye(8)
    for _ in range(5):
        parents = np.array([rng.choice(len(people), 2, replace=False) for _ in range(n)])
        people = families.children(people, parents, crossovers, rng)
        mothers = pedigree[np.ix_(parents[:, 0], parents[:, 0])]
        inbreeding = pedigree[*parents.T] / 2
        pedigree = pedigree[parents].mean(axis=1)[:, parents].mean(axis=2)
        np.fill_diagonal(pedigree, 1 + inbreeding)
    if design == "inbred lines":
        people[:, 1], pedigree = people[:, 0], mothers  # Doubled haploids.
        np.fill_diagonal(pedigree, 2)
    return Genomes(sites, families.dosages_of(people), genomes.populations), pedigree


def king(calls):
    """Return KING's robust estimate of twice the kinship."""
    called, values, heterozygous = (
        each.astype(float) for each in (calls >= 0, calls.clip(0), calls == 1)
    )
    squares = (values**2).T @ called
    hets = heterozygous.T @ called
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 - (squares + squares.T - 2 * values.T @ values) / (hets + hets.T)


def write_files(genomes, others, pedigree, folder, rng):
    """Yield each kind of file in turn. `others` are further variants of the same people."""
    matrix, rough = genomes.relationship(), king(genomes.calls)
    n = len(matrix)
    ids = np.array([f"donor{number:05d}" for number in range(n)])
    first, second = np.triu_indices(n, 1)

    def square(values, moved=0):
        order = np.arange(n)
        some = rng.choice(n, int(moved * n), replace=False)
        order[some] = rng.permutation(some)
        np.savetxt(folder / "k.txt", values[np.ix_(order, order)], "%.5f", "\t")
        return folder / "k.txt"

    def pairs(values, kept):
        table = {"id1": ids[first], "id2": ids[second], "relationship": values[first, second]}
        pd.DataFrame(table)[kept].to_csv(folder / "k.tsv", sep="\t", index=False, na_rep="nan")
        return folder / "k.tsv"

    yield "GRM", square(matrix)
    yield "GRM of other variants", square(others.relationship())
    yield "KING's table", pairs(rough, first >= 0)
    yield "KING's, first degree only", pairs(rough, ~(rough[first, second] < 0.354))
    yield "GRM cut at 0.125", square(matrix * (matrix >= 0.125))
    yield "pedigree", None if pedigree is None else square(pedigree)
    yield "KING's, less a tenth of pairs", pairs(rough, rng.random(len(first)) > 0.1)
    yield "KING's, less half", pairs(rough, rng.random(len(first)) > 0.5)
    yield "GRM, a third of rows moved", square(matrix, 1 / 3)
    yield "GRM in another order", square(matrix, 1)


def check(settings):
    rows, holds = {}, True
    for design in settings.grid(*DESIGNS):
        rng = np.random.default_rng(zlib.crc32(design.encode()))
        whole, pedigree = cohort(
            design, *(48, 400) if settings.tiny else (240, 1000), rng, settings.data
        )
        if whole is None:
            continue
        genomes, others = (
            Genomes(whole.variants[half::2], whole.calls[half::2], whole.populations)
            for half in (0, 1)
        )
        values = heritable(whole, np.full(settings.tests, 0.8), rng)
        with tempfile.TemporaryDirectory() as name:
            files = write_bulk(genomes, values, folder := Path(name))
            given = write_files(genomes, others, pedigree, folder, rng)
            for kind, file in chain({"`none`": "none", "no option": None}.items(), given):
                cell = ""
                if file is not None or kind == "no option":
                    inflation = _inflation(files, file, whole.window, folder, settings)
                    cell = "refused" if inflation is None else f"{inflation:.2f}"
                    safe = kind not in RIGHT if inflation is None else inflation <= 1.1
                    holds &= safe or kind == "`none`"
                rows.setdefault(kind, {"`--kinship`": kind})[design] = cell
    return Finding(list(rows.values()), holds)


def _inflation(files, kinship, window, folder, settings):
    """Return the mean χ² of all variants near the genes, or None if the file is refused."""
    options = {"window": window, "permutations": 10, "fdr": 0, "threads": settings.threads}
    try:
        results = varqtl.map(
            **files, kinship=kinship, out=tempfile.mkdtemp(dir=folder), no_report=True, **options
        )
    except InputError as error:
        if str(kinship) not in str(error):
            raise
        return None
    return stats.chi2.isf(results.nominal()["pvalue"], 1).mean()
