"""On real LD, coloc finds a GWAS's weaker signals and bridges its gaps, with few false calls.

Half of GEUVADIS is scanned, and the GWAS has the LD of the other half. Each window has a gene that
shares the GWAS's weakest signal, and a gene with a variant of its own.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import varqtl
from varqtl.simulation.gwas import as_catalog
from varqtl.stats.colocalisation import approximate_log_bfs, hypotheses, probabilities
from verification.findings import Finding
from verification.geuvadis import Genomes, haplotypes

WINDOW, SPACING, SPLITS = 100_000, 210_000, 3
# Two signals are apart below the first r². Above the second, two variants pass for one.
APART, ALIKE = 0.3, 0.9
_ERRORS = ("effect_allele_frequency", "odds_ratio", "standard_error")
JOINT = "one signal, and weak QTLs in four groups"


class Design(NamedTuple):
    scores: tuple[float, ...]  # of the causal variants, the shared one first
    stronger: str = "apart"  # how the stronger signal's variant is chosen
    founders: int = 0  # if any, the GWAS's people are mosaics of so many haplotypes
    lacks: tuple[str, ...] = ()
    kept: float = 1
    partial: float = 0  # the share of variants that have 40% of the sample


DESIGNS = {
    "one signal": Design((9,)),
    "two signals, z 8 and 14": Design((8, 14)),
    "z 7 and 12": Design((7, 12)),
    "z 9 and 25": Design((9, 25)),
    "z 8 and 14, at any r²": Design((8, 14), "any"),
    "one signal, a fifth of the variants": Design((9,), kept=0.2),
    "one signal, a third in 40% of the sample": Design((9,), partial=1 / 3),
    "two signals, a fifth of the variants": Design((8, 14), kept=0.2),
    "another population, one signal": Design((9,), founders=20),
    "another population, two signals": Design((8, 14), founders=20),
    "the same, without frequencies": Design((8, 14), founders=20, lacks=_ERRORS[:1]),
    "the same, with z and n alone": Design((8, 14), founders=20, lacks=_ERRORS),
}


def _units(dosages):
    centred = dosages - dosages.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)


def _mosaics(people, positions, founders, rng):
    """Return the dosages of 300 descendants of a few haplotypes, in pieces of about 100 kb."""
    pool = people.reshape(-1, len(positions))[rng.choice(2 * len(people), founders, replace=False)]
    pieces = (rng.random((600, len(positions))) < np.diff(positions, prepend=0) / 1e5).cumsum(1)
    sources = np.take_along_axis(rng.integers(founders, size=(600, pieces.max() + 1)), pieces, 1)
    return pool[sources, np.arange(len(positions))].reshape(2, 300, -1).sum(axis=0).T


def _windows(genomes, rng):
    """Return each window's rows and causal variants."""
    positions, windows = genomes.variants["position"].to_numpy(), {}
    for tss in range(positions[0] + WINDOW, positions[-1], SPACING):
        rows = np.flatnonzero((np.abs(positions - tss) <= WINDOW) & genomes.common)
        if len(rows) < 50:
            continue
        units, order = _units(genomes.dosages[rows]), rng.permutation(len(rows))
        causal = {"shared": order[0], "distinct": order[1], "any": order[2]}
        causal["apart"] = order[2:][np.argmax((units[order[2:]] @ units[order[0]]) ** 2 < APART)]
        windows[tss] = rows, causal
    return windows


def _scan(genomes, windows, groups, scores, folder, settings, rng):
    """Give each window two genes, whose z in each group lies within `scores`."""
    for group in groups:
        genes = [
            ["22", tss - 1, tss, f"{kind}_{tss}", *(rng.uniform(*scores) * unit + noise)]
            for tss, (rows, causal) in windows.items()
            for kind in ("shared", "distinct")
            for unit in _units(genomes.dosages[rows[[causal[kind]]]])
            for noise in [rng.standard_normal(len(unit))]
        ]
        table = pd.DataFrame(genes, columns=["#chr", "start", "end", "id", *genomes.donors])
        table.to_csv(folder / f"{group}.bed", sep="\t", index=False)
    inputs = {"phenotypes": [folder / f"{g}.bed" for g in groups], "genotypes": folder / "g.vcf.gz"}
    options = {"window": WINDOW, "permutations": 100, "finemap": True, "no_report": True, "pcs": 0}
    return varqtl.map(**inputs, **options, out=folder / groups, threads=settings.threads)


def _gwas(design, genomes, others, windows, rng):
    """Return a GWAS, and each distinct gene's highest r² with a causal variant of it."""
    frames, linkage = [], {}
    for tss, (rows, causal) in windows.items():
        variants, dosages = genomes.variants.iloc[rows], others[:, :, rows].sum(axis=1).T
        if design.founders:
            positions = variants["position"].to_numpy()
            dosages = _mosaics(others[:, :, rows], positions, design.founders, rng)
        units, causes = _units(dosages), [causal["shared"], causal[design.stronger]]
        causes = causes[: len(design.scores)]
        signed = np.array(design.scores) * rng.choice([-1, 1], len(causes))
        whole, noise = (units @ rng.standard_normal(units.shape[1]) for _ in range(2))
        shares = np.where(rng.random(len(rows)) < design.partial, 0.4, 1)
        scores = np.sqrt(shares) * (whole + units @ (signed @ units[causes]))
        table = as_catalog(variants, dosages, (scores + np.sqrt(1 - shares) * noise))
        table = table.assign(
            odds_ratio=table["odds_ratio"] ** shares**-0.5,
            standard_error=table["standard_error"] / np.sqrt(shares),
            n=table["n"] * shares,
        )
        frames.append(table[units.any(axis=1) & (rng.random(len(rows)) < design.kept)])
        own = _units(genomes.dosages[rows[[causal["distinct"], *causes]]])
        linkage[f"distinct_{tss}"] = ((own[1:] @ own[0]) ** 2).max()
    table = pd.concat(frames)
    table["z"] = np.log(table["odds_ratio"]) / table["standard_error"]
    return table.drop(columns=list(design.lacks)), linkage


def _plain(rows):
    """Return H4 as coloc.abf's one signal gives it, at the variants that both have."""
    ours, had = np.stack(rows["log_bfs"])[:, 0], rows["gwas_beta"].notna().to_numpy()
    if probabilities(ours)[had].sum() < 0.5:
        return np.nan
    beta, se = (rows[name].to_numpy()[had] for name in ("gwas_beta", "gwas_se"))
    return hypotheses(ours[had], approximate_log_bfs(beta, se, 0.2))[4]


def _split(settings, number, folder):
    rng = np.random.default_rng(number)
    positions, people = haplotypes(settings.data, 900 if settings.tiny else None)
    ours, others = np.array_split(people[rng.permutation(len(people))], 2)
    genomes = Genomes.of(np.full(len(positions), "22"), positions, ours, 1, rng)
    genomes.write(folder / "g.vcf.gz")
    windows = _windows(genomes, rng)
    results = _scan(genomes, windows, "a", (6, 12), folder, settings, rng)
    drawn = {name: _gwas(own, genomes, others, windows, rng) for name, own in DESIGNS.items()}
    varqtl.coloc(results, gwas={n: own[0] for n, own in drawn.items()}, threads=settings.threads)
    pairs = results.coloc.query("credible_set == 1")
    pips = results.pips().query("gene_id in @pairs.gene_id")[["gene_id", "position", "log_bfs"]]
    for name, (_, linkage) in drawn.items():
        both = pips.merge(results.gwas(name), how="left")
        plain = {gene: _plain(own) for gene, own in both.groupby("gene_id")}
        own = pairs[pairs["gwas"] == name]
        yield own.assign(plain=own["gene_id"].map(plain), r2=own["gene_id"].map(linkage))
    if number == 0:
        table, linkage = drawn["one signal"]
        results = _scan(genomes, windows, "bcde", (3, 6), folder, settings, rng)
        varqtl.coloc(results, gwas=table, threads=settings.threads)
        own = results.joint_coloc.query("signal == 1").set_index("gene_id")
        own = own.reindex(results.scan.genes["gene_id"]).assign(gwas=JOINT)
        plain = results.coloc.groupby("gene_id")["pp_h4"].max()
        yield own.assign(plain=plain, r2=own.index.map(linkage)).reset_index()


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    found = []
    for number in settings.grid(*range(SPLITS)):
        with tempfile.TemporaryDirectory() as folder:
            found += _split(settings, number, Path(folder))
    rates, rows = {}, []
    for name, own in pd.concat(found).groupby("gwas", sort=False):
        shared, distinct = own[own["r2"].isna()], own[own["r2"].notna()]
        parts = {"found": shared, "false": distinct[distinct["r2"] < ALIKE], "all": distinct}
        rate = {
            k: [(part[c] > 0.8).mean() for c in ("pp_h4", "plain")] for k, part in parts.items()
        }
        rates[name] = rate | {"verdict": [own[c].notna().mean() for c in ("pp_h4", "plain")]}
        shown = {key: "{:.1%} ({:.1%})".format(*pair) for key, pair in rates[name].items()}
        rows.append(
            {
                "the GWAS": name,
                "sets": len(own),
                "with a verdict": shown["verdict"],
                "shared: found": shown["found"],
                "shared: `pp_h3` > 0.8": f"{(shared['pp_h3'] > 0.8).mean():.1%}",
                f"distinct, r² < {ALIKE}: called shared": shown["false"],
                "all distinct": shown["all"],
            }
        )
    one, two, _, _, _, fifth, _, _, foreign_one, *foreign_two, joint = rates.values()
    holds = [
        two["found"][0] >= 0.75,
        one["found"][0] >= one["found"][1] - 0.01,
        one["false"][0] <= one["false"][1] + 0.01,
        fifth["verdict"][0] >= 0.7,
        fifth["false"][0] <= one["false"][1] + 0.01,
        foreign_one["false"][0] <= foreign_one["false"][1] + 0.01,
        all(each["false"][0] <= two["false"][0] + 0.01 for each in foreign_two),
        joint["found"][0] >= joint["found"][1],
        all(each["all"][0] <= 0.08 for each in rates.values()),
    ]
    return Finding(rows, all(holds))
