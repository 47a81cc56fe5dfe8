"""Planted abundance QTLs are found in their own type alone, and the far tail is calibrated."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import varqtl
from varqtl.seeds import generator
from verification.abundance_cohorts import SHARES, TYPES, draw_cells, inputs, write_genome
from verification.findings import Finding

# The type and the effect of each planted variant.
PLANTED = [(0, 0.6), (0, -0.3), (0, 0.3), (1, 0.6), (1, -0.3), (1, 0.3)]
DESIGNS = {
    "siblings who share pools": {"siblings": True, "pools": 0.4, "confounders": "pool"},
    "unrelated": {},
    "outliers, and pools that are not named": {"pools": 0.4, "wild": True},
}
RARE = 0.005


def _logs(n, rng, siblings=False, pools=0.0, wild=False, confounders=()):
    """Donors differ by an SD of 0.3, of which 60% is heritable; or by a heavy-tailed amount."""
    logs = rng.standard_t(4, (len(SHARES), n)) if wild else rng.standard_normal((len(SHARES), n))
    if siblings:
        logs = 0.7**0.5 * logs + 0.3**0.5 * rng.standard_normal((len(SHARES), n // 4)).repeat(4, 1)
    logs = 0.3 * logs + rng.normal(0, pools, (len(SHARES), n))[:, np.arange(n) // 12]
    logs[2::3] += wild * 3 * (rng.random(logs[2::3].shape) < 0.01)  # clonal expansions
    return logs


def _row(name, settings, folder):
    design, rng = DESIGNS[name], generator(0, name)
    n, n_variants = (400, 2200) if settings.tiny else (1000, 1_000_000)
    sites, read = write_genome(folder, n, n_variants, design.get("siblings"), rng)
    causal = np.arange(1, len(PLANTED) + 1) * (n_variants // 35) * 5
    logs, dosages = _logs(n, rng, **design), read(causal)
    for (kind, effect), dosage in zip(PLANTED, dosages, strict=True):
        logs[kind] += effect * (dosage - 0.6)
    counts = draw_cells(logs, rng, (50, 200) if settings.tiny else (50, 1000))
    cells, options = inputs(folder, counts, sites, 2, rng)
    options |= {"confounders": design.get("confounders", ()), "threads": settings.threads}
    results = varqtl.run(cells, **options, abundance=True, out=folder / "results")

    truth = {(str(v), TYPES[k]): effect for v, (k, effect) in zip(causal, PLANTED, strict=True)}
    rows = results.abundance
    rows["effect"] = [truth.get(key) for key in zip(rows["variant"], rows["group"], strict=True)]
    found, planted = rows.dropna(subset="effect"), rows["variant"].isin(map(str, causal))
    found, null = found[found["qvalue"] <= 0.05], rows[~planted]
    by_share = stats.pearsonr(dosages[:, None], (counts / counts.sum(axis=0))[None], axis=2).pvalue
    by_share[range(len(PLANTED)), [kind for kind, _ in PLANTED]] = 1
    mirrors, tests = planted.sum() - rows["effect"].count(), results.record["abundance"]["tests"]
    row = {
        "donors": name,
        "found of 3, at 45%": (found["group"] == TYPES[0]).sum(),
        "at 3%": (found["group"] == TYPES[1]).sum(),
        "beta / effect": f"{(found['beta'] / found['effect']).mean():.2f}",
        "mirrors": mirrors,
        "mirrors of plain shares": (by_share <= 1e-5).sum(),
    }
    holds, rare = len(found) == len(PLANTED) and not mirrors, TYPES[SHARES < RARE]
    for column, own, expected in (
        ("p ≤ 10⁻⁵", null["pvalue"] <= 1e-5, tests * 1e-5),
        ("p ≤ 10⁻⁶", null["pvalue"] <= 1e-6, tests * 1e-6),
        (
            "p ≤ 10⁻⁶, rare types",
            (null["pvalue"] <= 1e-6) & null["group"].isin(rare),
            tests * 1e-6 * len(rare) / len(TYPES),
        ),
    ):
        row[column] = f"{own.sum()} / {expected:.0f}"
        holds &= own.sum() <= stats.poisson.isf(0.005, expected)
    return row, holds


def check(settings):
    found = []
    for name in settings.grid(*DESIGNS):
        with tempfile.TemporaryDirectory() as folder:
            found.append(_row(name, settings, Path(folder)))
    return Finding([row for row, _ in found], all(holds for _, holds in found))
