"""On real LD, sets hold a causal variant, coloc tells shared ones, and both agree with R's."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import varqtl
from varqtl.analyses.finemap.hits import Hits
from varqtl.analyses.finemap.stats import Whitened
from varqtl.simulation.gwas import CAUSAL_Z, as_catalog, draw_scores
from varqtl.stats.colocalisation import approximate_log_bfs, hypotheses
from varqtl.stats.susie import fit_single_effects
from verification import peers
from verification.findings import Finding
from verification.geuvadis import FOREIGN, Genomes, fit_cells, gene_table, haplotypes

WINDOW, SPACING, STRONG, COMPARED = 100_000, 210_000, 8, 40
# A variant that is drawn as distinct can be a near-perfect proxy of a causal one.
MOST_FALSE = 0.08
LINKAGE = {"under 0.5": (0, 0.5), "0.5 to 0.9": (0.5, 0.9), "0.9 or more": (0.9, np.inf)}
# Each window has a gene of each kind: its causal variants for the mean, and for dispersion.
KINDS = {f"mean{n}": (range(n), ()) for n in (1, 2, 3)}
KINDS |= {f"dispersion{n}": ((), range(n)) for n in (1, 2, 3)}
KINDS |= {"shared": ((0,), (0,)), "apart": ((1,), (0,))}


def _plant(genomes, rng):
    """Return the genes, their shifts, the truth, and a GWAS that shares a variant and one not."""
    positions, common = genomes.variants["position"].to_numpy(), genomes.common
    genes, shifts, truth = [], {}, []
    scores = {name: np.zeros(len(positions)) for name in ("same", "other")}
    for tss in range(positions[0] + WINDOW, positions[-1], SPACING):
        rows = np.flatnonzero((np.abs(positions - tss) <= WINDOW) & common)
        if len(rows) < 50:
            continue
        causal = rng.choice(len(rows), 4, replace=False)
        for name, own in (("same", causal[0]), ("other", causal[3])):
            scores[name][rows] = draw_scores(genomes.dosages[rows], own, CAUSAL_Z, rng)
        with_other = np.corrcoef(genomes.dosages[rows[causal]])[3] ** 2
        for kind, picks in KINDS.items():
            genes.append((gene := f"{kind}_{tss}", "22", tss))
            shifts[gene] = {}
            for trait, own in zip(("mean", "dispersion"), picks, strict=True):
                chosen = rows[causal[list(own)]]
                sizes = rng.uniform(4, 11, len(own)) * rng.choice([-1, 1], len(own))
                shifts[gene][trait] = genomes.effect(chosen, sizes, trait)
                r2 = with_other[list(own)].max(initial=0)
                truth += [(gene, kind, trait, f"v{row}", k, r2) for k, row in enumerate(chosen)]
    truth = pd.DataFrame(truth, columns=["gene_id", "kind", "trait", "variant", "rank", "r2"])
    return gene_table(*zip(*genes, strict=True)), shifts, truth, scores


def _study(settings, folder, sibs, foreign):
    rng = np.random.default_rng([sibs, foreign is not None])
    positions, people = haplotypes(settings.data, 600 if settings.tiny else None)
    genomes = Genomes.of(np.full(len(positions), "22"), positions, people, sibs, rng)
    genes, shifts, truth, scores = _plant(genomes, rng)
    fits = fit_cells(genomes, shifts, folder / "results", settings, rng, foreign)
    genomes.kinship().to_csv(folder / "kinship.tsv", sep="\t", index=False)
    varqtl.map(
        fits,
        genotypes=genomes.write(folder / "genotypes.vcf.gz"),
        genes=genes,
        traits="mean,dispersion",
        kinship=folder / "kinship.tsv" if sibs > 1 else None,
        permutations=100,
        threads=settings.threads,
    )
    for name, own in scores.items():
        as_catalog(genomes.variants, genomes.dosages, own).to_csv(folder / name, index=False)
    return varqtl.coloc(fits, gwas=[folder / n for n in scores], threads=settings.threads), truth


def _against_r(results):
    """Return the largest differences from susieR's PIPs and coloc's H4 of one signal."""
    hits, tasks = Hits.of(results)
    every = (hit for task in tasks for own in hits.walk(*task) for hit in own)
    step = len(results.hits) // COMPARED + 1
    seen = [Whitened.of(hit.given([]), hit.window) for i, hit in enumerate(every) if i % step == 0]
    theirs, _ = peers.susie_in_r([(w.units[w.patterns], w.residuals, w.n) for w in seen])
    ours = [fit_single_effects(w.units, w.patterns, w.residuals, w.n).pips() for w in seen]
    pairs, inputs = results.coloc.query("status == 'tested'")[:: 2 * step + 1], []
    for pair in pairs.itertuples():
        rows = results.pips(gene=pair.gene_id, trait=pair.trait).merge(results.gwas(pair.gwas))
        own = np.stack(rows["log_bfs"])[:, pair.credible_set - 1]
        inputs.append((own, rows["gwas_beta"].to_numpy(), rows["gwas_se"].to_numpy(), 0.2))
    h4 = [hypotheses(own, approximate_log_bfs(*gwas))[4] for own, *gwas in inputs]
    return (
        np.abs(np.concatenate(ours) - np.concatenate(theirs)).max(),
        np.abs(peers.coloc_in_r(inputs)[:, 4] - h4).max(),
    )


def _share(values):
    return f"{np.mean(values):.1%} of {len(values):,}" if len(values) else "-"


def _column(results, truth):
    """Return one cohort's figures, and whether they hold."""
    key, figures, verdicts = ["gene_id", "trait"], {}, []
    members = results.credible_sets.merge(truth, on=[*key, "variant"], how="left")
    sets = members.groupby([*key, "credible_set"])["kind"].agg(["count", "size"]).reset_index()
    for trait, own in sets.groupby("trait"):
        figures[f"sets that hold a causal variant: {trait}"] = _share(own["count"] > 0)
        figures[f"median size: {trait}"] = f"{own['size'].median():g}"
        verdicts.append(np.mean(own["count"] > 0) >= 0.92)
    found = truth.merge(members[[*key, "variant", "credible_set"]], how="left")
    figures["causal variants in a set"] = _share(found["credible_set"].notna())

    firsts = truth[truth["rank"] == 0].merge(results.pips(), on=[*key, "variant"])
    strong = firsts[firsts["neg_log_pvalue"] >= STRONG]
    best = results.coloc.groupby([*key, "gwas"])["pp_h4"].max().unstack()
    pairs = strong[~strong["kind"].isin(["shared", "apart"])].join(best, on=key)
    for name, label in (("same", "shared"), ("other", "distinct")):
        figures[f"`pp_h4` > 0.8: {label} variants"] = _share(pairs[name] > 0.8)
    for label, bounds in LINKAGE.items():
        own = pairs.loc[pairs["r2"].between(*bounds, inclusive="left"), "other"]
        figures[f"of those, at an r² of {label}"] = _share(own > 0.8)
    verdicts += [np.mean(pairs["same"] > 0.8) >= 0.85, np.mean(pairs["other"] > 0.8) <= MOST_FALSE]
    both = strong[strong.duplicated("gene_id")][["gene_id", "kind"]]
    both = both.merge(results.hits.query("trait == 'dispersion'"))
    for kind, label in (("shared", "shared"), ("apart", "distinct")):
        own = both.loc[both["kind"] == kind, "pp_shared_with_mean"]
        figures[f"`pp_shared_with_mean` > 0.8: {label} variants"] = _share(own > 0.8)
    if peers.RSCRIPT:
        gaps = _against_r(results)
        for name, gap in zip(("susieR's PIPs", "coloc's H4"), gaps, strict=True):
            figures[f"largest difference from {name}"] = f"{gap:.1g}"
        verdicts.append(max(gaps) <= 0.01)
    return figures, all(verdicts)


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    columns, verdicts = {}, []
    cases = (
        ("unrelated", 1, None),
        ("sibships of 4", 4, None),
        ("5% ambient RNA, 2% doublets", 1, FOREIGN),
    )
    for name, sibs, foreign in settings.grid(*cases):
        with tempfile.TemporaryDirectory() as folder:
            columns[name], holds = _column(*_study(settings, Path(folder), sibs, foreign))
            verdicts.append(holds)
    return Finding(
        pd.DataFrame(columns).rename_axis("").reset_index().to_dict("records"), all(verdicts)
    )
