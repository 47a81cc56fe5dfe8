"""In sibships, the power is near that of least squares with the true covariance."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import varqtl
from verification.cohorts import fitted
from verification.findings import Finding
from verification.mixed_model_peers import write_bulk
from verification.related_cohorts import MEAN_SD, bred, heritable, with_cells

LEVEL = 0.001


def _oracle(values, dosages, noise, between, h, size=4):
    """Return the power of generalised least squares on the first `size` of each sibship."""
    y, x, v = (each.reshape(len(values), -1, 4)[..., :size] for each in (values, dosages, noise))
    family = np.eye(size) * (1 - h / 2) + h / 2
    precision = np.linalg.inv(v[..., None] * np.eye(size) + between[:, None, None, None] * family)
    columns = np.stack([np.ones(y.shape), x, y], axis=-1)
    products = (columns.mT @ precision @ columns).sum(axis=1)
    inverse = np.linalg.inv(products[:, :2, :2])
    z = (inverse @ products[:, :2, 2:])[:, 1, 0] / np.sqrt(inverse[:, 1, 1])
    return float(np.mean(stats.chi2.sf(z**2, 1) <= LEVEL))


def _power(results, variants):
    nominal = results.nominal().set_index(["gene_id", "variant"])["pvalue"]
    planted = [(f"gene{number:05d}", variant) for number, variant in enumerate(variants)]
    return float((nominal.reindex(planted) <= LEVEL).mean())


def _bulk(genomes, h, rng, settings):
    rows = np.linspace(0, len(genomes.calls) - 1, settings.tests).astype(int)
    dosages = genomes.calls[rows]
    values = heritable(genomes, np.full(len(rows), h), rng) + 0.3 * dosages
    with tempfile.TemporaryDirectory() as name:
        files = write_bulk(genomes, values, Path(name))
        options = {"permutations": 10, "no_report": True, "threads": settings.threads}
        results = varqtl.map(**files, out=Path(name) / "out", **options)
        ours = _power(results, genomes.variants["variant"][rows])
    return ours, (values, dosages, np.zeros(values.shape), np.ones(len(rows)))


def _cells(genomes, h, rng, settings):
    cohort = with_cells(genomes, np.full(settings.tests, h), rng, effects=(0.1, 0))
    with fitted(cohort, settings, model="nb") as study:
        results = study.scan(traits="mean", permutations=10, fdr=0)
        genes = sorted(gene for part in results.scan.parts for gene in part)
        records = np.array([results.scan.records(gene) for gene in genes])
        ours = _power(results, cohort.truth["variant"])
    dosages = genomes.calls[genomes.variants["variant"].isin(cohort.truth["variant"])]
    values, noise = (records[name].astype(float) for name in ("mean", "mean_noise"))
    return ours, (values, dosages, noise, (MEAN_SD * records["mean_slope"].mean(axis=1)) ** 2)


def check(settings):
    rng = np.random.default_rng(0)
    genomes = bred("sibships of 4", *((48, rng, 300) if settings.tiny else (400, rng)))
    rows, ratios = [], []
    for name, scan in {"bulk": _bulk, "mean": _cells}.items():
        for h in settings.grid(0.8, 0.4, 0):
            ours, truth = scan(genomes, h, rng, settings)
            best, one = _oracle(*truth, h), _oracle(*truth, h, size=1)
            ratios.append(ours / max(best, 1e-9))
            rows.append(
                {"trait": name, "heritability": h, "varqtl": f"{ours:.2f}"}
                | {"true covariance": f"{best:.2f}", "ratio": f"{ratios[-1]:.2f}"}
                | {"one donor per family": f"{one:.2f}"}
            )
    return Finding(rows, min(ratios) >= 0.9)
