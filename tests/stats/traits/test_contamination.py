import anndata
import numpy as np
import pytest

from varqtl.simulation.droplets import Droplets
from varqtl.stats.traits.contamination import ASSUMED, Y_GENES, measure


def _measured(levels, soup, seed, pools=None, doublets=0.0):
    """Measure pooled cells, in which each witness has these molecules per cell by donor."""
    rng = np.random.default_rng(seed)
    n = len(next(iter(levels.values())))
    donors = np.repeat(np.arange(n), 50)
    pools = np.arange(n) // 12 if pools is None else pools
    droplets, depths = Droplets.draw(pools[donors], soup, doublets, rng), rng.poisson(5000, 50 * n)
    molecules, pairs = {}, {}
    for name, level in levels.items():
        rates = (level * rng.lognormal(0, 0.2, n))[donors] * rng.gamma(2, 0.5, len(donors))
        y = droplets.fill(rng.poisson(rates), rng)
        molecules[name], pairs[name] = np.bincount(donors, y), np.bincount(donors, y * (y - 1))
    sizes = droplets.fill(depths, rng)
    return measure(molecules, np.bincount(donors, sizes), (pairs, np.bincount(donors, sizes**2)))


@pytest.mark.parametrize("soup", [0.02, 0.08, 0.3, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_the_genes_of_sex_give_a_share_that_covers_the_true_one(soup, seed):
    men = np.random.default_rng(seed).random(120) < 0.45
    found = _measured({Y_GENES: 2.0 * men, "XIST": 1.0 * ~men}, soup, seed)
    assert (found.source, found.witnesses) == ("measured", ("XIST", Y_GENES))
    assert found.seen == pytest.approx(soup, rel=0.25)
    assert soup <= found.share <= 1.5 * soup + 0.02


@pytest.mark.parametrize("doublets", [0, 0.01, 0.04])
@pytest.mark.parametrize("seed", range(3))
def test_pairs_of_molecules_tell_doublets_from_soup(doublets, seed):
    men = np.random.default_rng(seed).random(300) < 0.5
    found = _measured({Y_GENES: 2.0 * men, "XIST": 1.0 * ~men}, 0.1, seed, doublets=doublets)
    assert max(1.25 * doublets, 0.02) <= found.doublets <= 0.02 + 3 * doublets < found.share + 0.01


def test_a_deletion_alone_shows_soup_and_doublets():
    copies = np.random.default_rng(0).binomial(2, 0.35, 200)
    found = _measured({"GSTM1": copies * 1.0}, 0.1, 0, doublets=0.04)
    assert found.seen == pytest.approx(0.13, abs=0.02)
    assert found.doublets is None


def test_only_the_genes_of_sex_can_lower_the_share():
    has = 2.0 * (np.arange(120) % 2)
    assert _measured({"HLA-DRB5": has}, 0.02, 0).share == ASSUMED
    assert _measured({"XIST": has}, 0.02, 0).share < ASSUMED / 2


@pytest.mark.parametrize("n", [3, 4, 8, 20, 200])
def test_a_cohort_of_one_sex_shows_nothing(n):
    for seed in range(20):
        found = _measured({Y_GENES: np.full(n, 2.0), "XIST": np.full(n, 0.002)}, 0.05, seed)
        assert found == (ASSUMED, "assumed", None, (), None)


def test_two_chemistries_do_not_pass_for_two_sexes():
    assert _measured({Y_GENES: np.repeat([2.0, 4.0], 48)}, 0.05, 0).source == "assumed"


def test_pools_of_one_sex_do_not_pass_for_clean():
    men = np.arange(96) < 48
    found = _measured({Y_GENES: 2.0 * men, "XIST": 1.0 * ~men}, 0.08, 0)
    assert (found.share, found.source, found.seen) == (ASSUMED, "assumed", 0)


def test_onek1k_donors_without_hla_drb5_show_a_twentieth(data):
    cells = anndata.read_h5ad(data / "onek1k_cells" / "counts.h5ad")
    donors = cells.obs["donor"].cat.codes
    molecules = np.bincount(donors, cells[:, "ENSG00000198502"].X.toarray().ravel())
    found = measure({"HLA-DRB5": molecules}, np.bincount(donors, cells.obs["total_molecules"]))
    assert found.source == "measured"
    assert 0.04 < found.seen < 0.08
