"""One small study, in the columns of each source."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from varqtl.readers.gwas import SITE, open_gwas

RNG = np.random.default_rng(0)
_ALLELES = [("A", "G"), ("CT", "C"), ("C", "T"), ("G", "T"), ("A", "T"), ("T", "C")] * 10
SITES = pd.DataFrame(_ALLELES, columns=["ref", "alt"]).assign(
    chromosome=np.repeat(["2", "X"], 30),
    position=100_000 + 700 * np.arange(60),
    variant=[f"rs{number}" for number in range(60)],
    af=np.abs(RNG.integers(0, 2, 60) - RNG.uniform(0.1, 0.35, 60)),
)
CHROM, POS, REF, ALT, RSID, AF = (SITES[name] for name in (*SITE, "variant", "af"))
N = 4000
SE = (1 / np.sqrt(2 * AF * (1 - AF) * N)).to_numpy()
BETA = RNG.normal(0, 0.1, 60)
Z = BETA / SE
P = 2 * stats.norm.sf(np.abs(Z))
LOG_P = -np.log10(P)
# Half of the rows give the effect of REF.
FLIP = RNG.random(60) < 0.5
A1, A2, F1 = ALT.mask(FLIP, REF), REF.mask(FLIP, ALT), AF.mask(FLIP, 1 - AF)
B1 = np.where(FLIP, -BETA, BETA)
SSF = {"chromosome": CHROM.replace("X", "23"), "base_pair_location": POS}
SSF |= {"effect_allele": A1, "other_allele": A2}
PLAIN = SSF | {"beta": B1, "standard_error": SE}
FULL = PLAIN | {"effect_allele_frequency": F1, "p_value": P}


def written(path, columns, separator="\t"):
    pd.DataFrame(columns).to_csv(path, sep=separator, index=False)
    return path


def matched(tmp_path, columns, sites=SITES):
    return open_gwas(written(tmp_path / "a.tsv", columns)).match(sites)


def assert_right(found, rows=slice(None), beta=BETA, se=SE, rel=1e-4):
    assert found.sites[SITE].to_dict("list") == SITES[SITE][rows].to_dict("list")
    assert found.sites["beta"].to_numpy() == pytest.approx(beta[rows], rel=rel)
    assert found.sites["se"].to_numpy() == pytest.approx(se[rows], rel=rel)
