"""r_b recovers a planted correlation of effects, whatever the size of the second study."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import varqtl
from verification.findings import Finding
from verification.geuvadis import Genomes, haplotypes

CORRELATIONS, OURS, THEIRS, GENES = (0.9, 0.6, 0.3, 0.0), 200, (158, 60), 2400


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rng, n = np.random.default_rng(0), 40 if settings.tiny else GENES
    positions, people = haplotypes(settings.data, 3000 if settings.tiny else None)
    genomes, rows, verdicts = Genomes.of("22", positions, people, 1, rng), [], []
    causal = np.sort(rng.choice(np.flatnonzero(genomes.common), n, replace=False))
    calls, donors = genomes.dosages[causal].astype(float), np.array(genomes.donors)
    spreads = calls.std(axis=1)
    beta = rng.uniform(3, 10, n) * rng.choice([-1, 1], n) / (spreads * np.sqrt(OURS))
    # Each gene's second effect has a part of its own, as large as the first effects are.
    own = rng.permutation(beta * spreads) / spreads
    with tempfile.TemporaryDirectory() as name:
        genotypes = genomes.write((folder := Path(name)) / "g.vcf.gz")

        def scan(effects, who, **options):
            values = effects[:, None] * calls[:, who] + rng.standard_normal(calls[:, who].shape)
            bed = {"#chr": 22, "start": positions[causal] - 1, "end": positions[causal]}
            bed = pd.DataFrame(bed | {"gene_id": range(n)}).join(
                pd.DataFrame(values, columns=donors[who])
            )
            bed.to_csv(file := folder / "genes.bed", sep="\t", index=False, float_format="%.4f")
            options |= {"window": 10_000, "pcs": 0, "kinship": "none", "threads": settings.threads}
            out = tempfile.mkdtemp(dir=folder)
            return varqtl.map(
                phenotypes=file, genotypes=genotypes, out=out, no_report=True, **options
            )

        ours = scan(beta, slice(OURS))
        for correlation in settings.grid(*CORRELATIONS):
            second = correlation * beta + np.sqrt(1 - correlation**2) * own
            for size in settings.grid(*THEIRS):
                study = scan(second, slice(OURS, OURS + size), permutations=100)
                results = varqtl.replicate(
                    ours, study=study, overwrite=True, threads=settings.threads
                )
                found = results.replication_rates.iloc[0]
                plain = results.replication[["beta", "study_beta"]].corr().iloc[0, 1]
                rows.append({"planted": correlation, "its donors": size, "hits": found["n_found"]})
                rows[-1] |= {"r_b": f"{found['rb']:.3f} ± {found['rb_se']:.3f}"}
                rows[-1] |= {"plain correlation": f"{plain:.3f}", "π₁": f"{found['pi1']:.2f}"}
                verdicts.append(abs(found["rb"] - correlation) <= 0.05)
    return Finding(rows, all(verdicts))
