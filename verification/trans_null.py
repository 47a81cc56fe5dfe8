"""With cis effects, families and foreign RNA, but nothing in trans, scans seldom have a hit."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from verification.findings import Finding
from verification.geuvadis import FOREIGN
from verification.trans_cohorts import cis_shifts, genome, scanned

SCANS, GENES = 20, 150


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rng, found = np.random.default_rng(0), []
    genomes = genome(settings, 4, rng)
    with tempfile.TemporaryDirectory() as name:
        vcf = genomes.write(Path(name) / "genotypes.vcf.gz")
        for _ in range(1 if settings.tiny else SCANS):
            genes, shifts = cis_shifts(genomes, 12 if settings.tiny else GENES, rng)
            with scanned(genomes, vcf, genes, shifts, settings, rng, foreign=FOREIGN) as scan:
                results = scan()
                step, loci = results.record["trans"], results.trans
            for each in step["scans"]:
                own = loci.loc[loci["trait"] == each["trait"], "p_robust"]
                found.append(each | {"under": int((own * each["pairs"] <= 5).sum())})
    rows, limit = [], stats.binom.ppf(0.99, SCANS, 0.05)
    for trait, own in pd.DataFrame(found).groupby("trait", sort=False):
        rows.append(
            {
                "trait": trait,
                "scans": len(own),
                "scans with a hit": int((own["hits"] > 0).sum()),
                "loci where chance allows 5 a scan": f"{own['under'].mean():.1f}",
            }
        )
    return Finding(rows, all(row["scans with a hit"] <= limit for row in rows))
