"""Planted trans effects are found at the stated rate; components absorb some, and make others."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.stats.trans import DISTANCE
from verification.findings import Finding
from verification.geuvadis import DONOR_SD
from verification.trans_cohorts import cis_shifts, genome, scanned

COHORTS, GENES, FACTORS = 3, 600, 4


def _plant(genomes, genes, shifts, rng):
    """Add hidden factors, lone trans effects, and one variant that raises a fifth of the genes.

    Its targets are the genes that load most on the first factor, as those of one pathway would.
    """
    n, truth, common = len(genomes.families), [], np.flatnonzero(genomes.common)
    chromosomes = genomes.variants["chromosome"].to_numpy()
    factors, loadings = rng.standard_normal((FACTORS, n)), rng.normal(0, 0.6, (len(genes), FACTORS))
    hot_spot = rng.choice(common)
    for index, (gene, loading) in enumerate(zip(genes.itertuples(), loadings, strict=True)):
        own = shifts[gene.gene_id]
        own["mean"] = own.get("mean", 0) + DONOR_SD * loading @ factors
        far = common[chromosomes[common] != gene.chromosome]
        if loading[0] > 0.5 and hot_spot in far:
            kind, trait, row, size = "hot spot", "mean", hot_spot, rng.uniform(6, 14)
        elif index % 5 < 2:
            kind = trait = ("mean", "dispersion")[index % 5]
            row, size = rng.choice(far), rng.uniform(6, 14) * rng.choice([-1, 1])
        else:
            continue
        own[trait] = own.get(trait, 0) + genomes.effect([row], [size], trait)
        truth.append((gene.gene_id, trait, kind, *genomes.variants.iloc[row][1:]))
    return pd.DataFrame(truth, columns=["gene_id", "trait", "kind", "chromosome", "place"])


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rng, hits, planted = np.random.default_rng(1), [], []
    genomes = genome(settings, 1, rng)
    with tempfile.TemporaryDirectory() as name:
        vcf = genomes.write(Path(name) / "genotypes.vcf.gz")
        for _ in range(1 if settings.tiny else COHORTS):
            genes, shifts = cis_shifts(genomes, 12 if settings.tiny else GENES, rng)
            planted.append(truth := _plant(genomes, genes, shifts, rng))
            with scanned(genomes, vcf, genes, shifts, settings, rng) as scan:
                for components in (False, True):
                    loci = scan(trans_pcs=components, traits="mean,dispersion").trans
                    loci = loci.query("qvalue <= 0.05").merge(truth, how="left")
                    true = np.abs(loci["position"] - loci["place"]) <= DISTANCE
                    hits.append(loci.assign(true=true, components=components))
    every, counts, rows = pd.concat(hits), pd.concat(planted)["kind"].value_counts(), []
    for components in (False, True):
        own = every[every["components"] == components]
        rows.append({"components": "`--trans-pcs`" if components else "none (default)"})
        for kind, n in sorted(counts.items(), reverse=True):
            rows[-1][f"found: {kind}"] = f"{own[own['kind'] == kind]['true'].sum() / n:.0%} of {n}"
        for trait in ("mean", "dispersion"):
            false = ~own.loc[own["trait"] == trait, "true"]
            rows[-1][f"false: {trait}"] = f"{false.sum()} of {len(false)}"
    by_trait = every[~every["components"]].groupby("trait")["true"].mean()
    return Finding(rows, len(by_trait) == 2 and bool((by_trait >= 0.95).all()))
