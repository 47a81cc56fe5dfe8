"""On the HapMap families, the close pairs are PLINK 2's and the p-values are GEMMA's."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import varqtl
from varqtl.simulation.files import write_vcf
from varqtl.stats.kinship.kinship import DEGREES
from varqtl.stats.kinship.markers import Markers, are_common
from varqtl.stats.kinship.structure import find_structure
from verification.findings import Finding
from verification.related_cohorts import hapmap, heritable


def write_bulk(genomes, values, folder):
    """Write phenotypes (genes, people) at evenly spaced variants, and return `map`'s arguments."""
    ids = [f"donor{number:05d}" for number in range(values.shape[1])]
    sites = genomes.variants.iloc[np.linspace(0, len(genomes.calls) - 1, len(values)).astype(int)]
    positions = sites["position"].to_numpy()
    table = pd.DataFrame(
        {"#chr": sites["chromosome"].to_numpy(), "start": positions - 1, "end": positions}
    ).assign(id=[f"gene{number:05d}" for number in range(len(values))])
    files = {"phenotypes": folder / "values.bed", "genotypes": folder / "genotypes.vcf.gz"}
    table.join(pd.DataFrame(values, columns=ids)).to_csv(files["phenotypes"], sep="\t", index=False)
    write_vcf(files["genotypes"], ids, [(genomes.variants, genomes.calls)])
    return files


def gemma_agreement(genomes, heritabilities, rng):
    """Return the correlation of −log10 p with GEMMA's Wald test, and the number of tests."""
    values = heritable(genomes, heritabilities, rng)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "kinship.txt", genomes.relationship(), "%.6f", "\t")
        np.savetxt(folder / "values.txt", values.T, delimiter="\t")
        ours = varqtl.map(
            **write_bulk(genomes, values, folder),
            kinship=folder / "kinship.txt",
            window=30_000_000,
            permutations=10,
            out=folder / "out",
            no_report=True,
            threads=1,
        ).nominal()
        calls = pd.DataFrame(genomes.calls, genomes.variants["variant"]).replace(-1, np.nan)
        both = []
        for number, (_, own) in enumerate(ours.groupby("gene_id"), 1):
            rows = calls.loc[own["variant"]].set_index(
                [["G"] * len(own), ["A"] * len(own)], append=True
            )
            rows.to_csv(folder / "calls.txt", header=False, na_rep="NA")
            words = (
                f"-g calls.txt -p values.txt -n {number} -k kinship.txt -lmm 1 -miss 0.5 -o peer"
            )
            subprocess.run(["gemma", *words.split()], cwd=folder, check=True, capture_output=True)
            theirs = pd.read_csv(folder / "output" / "peer.assoc.txt", sep="\t")
            both.append(own.merge(theirs, left_on="variant", right_on="rs")[["pvalue", "p_wald"]])
    logs = np.log10(pd.concat(both))
    return logs["pvalue"].corr(logs["p_wald"]), len(logs)


def _plink_pairs(data):
    """Return the relationships that PLINK 2 finds with KING's estimate, as a matrix."""
    with tempfile.TemporaryDirectory() as name:
        prefix = data / "hapmap_families" / "hapmap"
        words = ["plink2", "--bfile", prefix, "--make-king", "square", "--threads", "1"]
        subprocess.run(words, cwd=name, check=True, capture_output=True)
        return 2 * np.loadtxt(Path(name) / "plink2.king")


def check(settings):
    genomes = hapmap(settings.data)
    if genomes is None or not (shutil.which("gemma") and shutil.which("plink2")):
        return None
    calls = np.where(genomes.calls < 0, 3, genomes.calls).astype(np.uint8)
    common = are_common(calls)
    chromosomes = pd.factorize(genomes.variants["chromosome"][common])[0]
    ours = find_structure(Markers.of(calls[common], chromosomes)).kinship.close.toarray()
    upper = np.triu(np.ones(ours.shape, bool), 1)
    limits = sorted(DEGREES.values())
    classes = [4 - np.digitize(each[upper], limits) for each in (ours, _plink_pairs(settings.data))]
    rows, holds = [], True
    for code, name in enumerate(("duplicates", "first-degree pairs", "second-degree pairs")):
        own, theirs = (each == code for each in classes)
        rows.append({"what": name, "varqtl": own.sum(), "peer": theirs.sum()})
        rows[-1]["agreement"] = f"{(own & theirs).sum()} the same"
        holds &= bool((own == theirs).all())
    across = (genomes.populations[:, None] != genomes.populations)[upper]
    counts = [int((each[across] < 4).sum()) for each in classes]
    rows.append({"what": "close pairs across populations", "varqtl": counts[0], "peer": counts[1]})
    rows[-1]["agreement"] = ""
    n_genes = 2 if settings.tiny else 40
    r, n = gemma_agreement(genomes, np.linspace(0, 0.8, n_genes), np.random.default_rng(0))
    rows.append({"what": "tests, h from 0 to 0.8", "varqtl": f"{n:,}", "peer": f"{n:,}"})
    rows[-1]["agreement"] = f"r = {r:.4f} in −log10 p"
    return Finding(rows, holds and counts[0] == 0 and r >= 0.99)
