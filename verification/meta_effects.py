"""Pooled effects are those that SciPy makes of QTLtools' slopes, which `replicate` reads too."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import varqtl
from verification.findings import Finding
from verification.meta_power import SPLITS
from verification.meta_real import Bulk

GENES, SITE = 60, ["gene_id", "position"]


def _qtltools(study, people):
    """Return the file of its nominal pass. Its errors ignore covariates, so it gets none."""
    out = Path(tempfile.mkdtemp(dir=study.folder))
    (out / "people").write_text("\n".join(people) + "\n")
    words = ["QTLtools", "cis", "--vcf", study.genotypes, "--bed", study.file, "--nominal", "1"]
    words += ["--include-samples", out / "people", "--std-err", "--window", "100000"]
    words += ["--region", f"chr22:1-{study.bed['end'].max()}", "--out", out / "qtltools.txt"]
    subprocess.run(words, check=True, capture_output=True)
    return out / "qtltools.txt"


def _inverse_variance(files):
    """Return the effect, its error and Cochran's p-value, for the variants of all cohorts."""
    names = {0: "gene_id", 9: "position", 13: "beta", 14: "se"}
    tables = (
        pd.read_csv(f, sep=" ", header=None, usecols=names).rename(columns=names) for f in files
    )
    both = pd.concat(
        [each.drop_duplicates(SITE, keep=False).set_index(SITE) for each in tables], axis=1
    )
    both = both[(both["se"] > 0).all(axis=1)].dropna()
    beta, weights = both["beta"].to_numpy(), both["se"].to_numpy() ** -2
    mean, total = np.average(beta, axis=1, weights=weights, returned=True)
    q = (weights * (beta - mean[:, None]) ** 2).sum(axis=1)
    columns = {"mean": mean, "error": total**-0.5, "cochran": stats.chi2.sf(q, len(files) - 1)}
    return pd.DataFrame(columns, both.index).reset_index()


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir() or not shutil.which("QTLtools"):
        return None
    rows, verdicts, rng = [], [], np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as name:
        study = Bulk(settings, Path(name), GENES, covariates=0)
        for split in settings.grid(*SPLITS):
            cohorts = np.split(rng.permutation(study.people), np.cumsum(SPLITS[split])[:-1])
            scans, files = zip(
                *((study.scan(c), _qtltools(study, c)) for c in cohorts), strict=True
            )
            ours = study.meta(scans).nominal().query(f"n_cohorts == {len(cohorts)}")
            both = ours.merge(_inverse_variance(files))
            found = varqtl.replicate(scans[0], study=[scans[1], files[1]], threads=settings.threads)
            effects = (
                found.replication.query("proxy.isna()")
                .pivot(index="gene_id", columns="study", values="study_beta")
                .dropna()
                .to_numpy()
            )
            gaps = {
                "`beta`, in errors": (both["beta"] - both["mean"]) / both["error"],
                "`se`, relative": both["se"] / both["error"] - 1,
                "`p_heterogeneity`": both["p_heterogeneity"] - both["cochran"],
                "`study_beta`, relative": effects[:, 0] / effects[:, 1] - 1,
            }
            gaps = {name: np.abs(each).max() for name, each in gaps.items()}
            rows.append({"cohorts": split, "tests": len(both), "hits looked up": len(effects)})
            rows[-1] |= {name: f"{gap:.5f}" for name, gap in gaps.items()}
            verdicts.append(max(gaps.values()) < 1e-3)
    return Finding(rows, all(verdicts))
