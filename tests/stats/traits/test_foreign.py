import numpy as np
import pytest

from varqtl.simulation.droplets import Droplets
from varqtl.sparse import GeneCounts
from varqtl.stats.traits.contamination import MARGIN
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.weighted import weighted_traits

DONORS, CELLS = 300, 600
CLASSES = np.arange(DONORS) % 3


def _by_class(soup, doublets, share, molecules):
    """Return the traits of three classes of donors, who differ in their means alone."""
    rng, donors = np.random.default_rng(0), np.repeat(np.arange(DONORS), CELLS)
    droplets = Droplets.draw(np.zeros_like(donors), soup, doublets, rng)
    depths = np.ceil(5000 * rng.lognormal(0, 0.3, len(donors)))
    rates = molecules * np.array([0.4, 0.9, 1.7])[CLASSES][donors] * depths / 5000
    counts = droplets.fill(rng.poisson(rates * rng.gamma(4, 0.25, len(donors))), rng)
    gene, sizes = GeneCounts.from_matrix(counts[:, None]), droplets.fill(depths, rng)
    offsets, usable = np.arange(DONORS + 1) * CELLS, np.ones(DONORS, bool)
    records = weighted_traits(gene, offsets, usable, [sizes], Foreign.of(share, gene, sizes))[0]
    return {name: np.bincount(CLASSES, records[name]) * 3 / DONORS for name in records.dtype.names}


@pytest.mark.parametrize("molecules", [3, 30])
def test_dispersion_in_soup_follows_the_soup_curve(molecules):
    found = _by_class(0.1, 0, 0.1, molecules)
    assert np.ptp(found["dispersion"]) > 0.05
    assert found["dispersion"] == pytest.approx(found["dispersion_soup"], abs=0.012)


@pytest.mark.parametrize("molecules", [0.5, 3, 30])
def test_the_doublet_curve_of_the_least_margin_bounds_what_doublets_do_and_not_by_far(molecules):
    found = _by_class(0, 0.04, 0.04 * MARGIN, molecules)
    seen, bound = (
        found[name][0] - found[name][2] for name in ("dispersion", "dispersion_doublets")
    )
    assert bound / 3 < seen < bound


def test_a_gene_with_variance_of_its_own_needs_no_curve_for_it():
    assert not _by_class(0.05, 0.02, 0.08, 3)["variance_doublets"].any()


@pytest.mark.parametrize("usable", [[True] * 3, [False, True, True], [False] * 3])
def test_genes_with_next_to_nothing_have_finite_curves_wherever_they_have_a_trait(usable):
    counts = GeneCounts.from_matrix(
        np.random.default_rng(0).poisson(np.linspace(0, 1, 50), (9, 50))
    )
    sizes, offsets = np.ones(9), np.array([0, 1, 4, 9])
    foreign = Foreign.of(0.9, counts, sizes)
    records = weighted_traits(counts, offsets, np.array(usable), [sizes] * 50, foreign)
    for name in ("dispersion_soup", "dispersion_doublets", "variance_doublets"):
        assert np.isfinite(records[name][np.isfinite(records[name.split("_")[0]])]).all()
