import numpy as np
import pytest

from tests.reference.cohorts import Cohort, real_cohort
from tests.stats.model.comparison import design_of
from varqtl.errors import InputError
from varqtl.stats.model import Confounder, build_design

DONORS = np.repeat(np.arange(12), 20)
RNG = np.random.default_rng(0)
COLUMNS = {
    "batch": RNG.integers(0, 4, 240),
    "cycle": RNG.normal(50, 3, 240),
    "sex": DONORS % 2,
    "age": RNG.uniform(20, 80, 12)[DONORS],
    "pool": DONORS // 4,
    "lane": 2 * (DONORS // 4) + RNG.integers(0, 2, 240),
}
COLUMNS["day"] = COLUMNS["batch"] // 2
COLUMNS["shifted"] = COLUMNS["cycle"] + COLUMNS["age"]
COLUMNS["mixed"] = np.where(DONORS < 4, COLUMNS["day"], 1 + DONORS // 4)


def cohort_with(*names):
    sizes = np.linspace(1, 2, 240)
    return Cohort(np.zeros((0, 240)), sizes, DONORS, {name: COLUMNS[name] for name in names})


def span(*columns):
    """Return the projection on the columns and an intercept."""
    matrix = np.column_stack([np.ones(12), *columns])
    return matrix @ np.linalg.pinv(matrix, rtol=1e-9)


def split_design(cohort):
    """Return the donors' means of the centred design, and the design centred within donors."""
    x, scales = cohort.dense_design()
    means = (x / scales).reshape(12, 20, -1).mean(axis=1)
    return means, x / scales - means[DONORS]


@pytest.mark.parametrize(
    ("names", "widths"),
    [
        ([], {}),
        (["batch", "cycle", "day"], {}),
        (["sex", "age", "pool"], {"sex": 1, "age": 1, "pool": 2}),
        (["lane", "batch"], {"lane": 2}),
        (["mixed"], {"mixed": 2}),
        (["cycle", "sex", "shifted"], {"sex": 1, "shifted": 1}),
        (["cycle", "shifted", "age"], {"age": 1}),
    ],
    ids=str,
)
def test_donor_covariates_span_what_cannot_be_told_from_donor(names, widths):
    cohort = cohort_with(*names)
    covariates = design_of(cohort).donor_covariates
    assert {name: matrix.shape[1] for name, matrix in covariates.items()} == widths
    if names:
        means, within = split_design(cohort)
        _, lengths, directions = np.linalg.svd(within)
        expected = means @ directions[lengths < 1e-9].T
        np.testing.assert_allclose(span(*covariates.values()), span(expected), atol=1e-8)


@pytest.mark.parametrize(
    "names", [["batch"], ["lane", "cycle", "sex"], ["cycle", "shifted", "day"]]
)
def test_shared_errors_factorise_the_covariance_of_donor_means(names):
    cohort = cohort_with(*names)
    means, within = split_design(cohort)
    errors = design_of(cohort).shared_errors()
    expected = means @ np.linalg.pinv(within.T @ within, rtol=1e-10) @ means.T
    np.testing.assert_allclose(errors @ errors.T, expected, atol=1e-12)
    lengths = np.sort((errors**2).sum(axis=0))[::-1]
    np.testing.assert_allclose(errors.T @ errors, np.diag(lengths), atol=1e-12)


def test_nothing_is_shared_without_identified_terms():
    assert design_of(cohort_with("sex", "age")).shared_errors().shape == (12, 0)


def test_effective_size_factors_use_the_centred_design():
    cohort = cohort_with("mixed", "cycle", "age")
    beta = np.array([0.3, np.nan, np.nan, np.nan, -0.05, np.nan])
    expected = cohort.sizes * np.exp(cohort.dense_design()[0] @ np.nan_to_num(beta))
    np.testing.assert_allclose(design_of(cohort).effective_size_factors(beta), expected)


def test_terms_include_unused_levels_and_constant_columns():
    confounders = [
        Confounder("batch", np.array([0, 2, 2, 3, 3], np.int8), ("a", "unused", "b", "c")),
        Confounder("dose", np.full(5, 0.1), None),
        Confounder("site", np.zeros(5, np.uint8), ("only",)),
    ]
    design = build_design(np.array([0, 3, 5]), np.ones(5), confounders, min_cells=2)
    assert design.terms[1::3] == [("batch", "unused"), ("dose", None)]
    assert design.identified.tolist() == [True, False, True, False, False, False]
    assert list(design.donor_covariates) == ["batch"]


def test_a_donor_with_too_few_cells_links_no_batches():
    batch = Confounder("batch", np.array([0, 0, 0, 0, 1, 1, 1, 1]), ("a", "b"))
    offsets = np.array([0, 3, 5, 8])
    linked, apart, empty = (
        build_design(offsets, np.ones(8), [batch], min_cells=n) for n in (2, 3, 4)
    )
    assert linked.identified.all()
    assert not linked.donor_covariates
    assert not apart.identified.any()
    assert apart.donor_covariates["batch"].ravel().tolist() == [0, 0.5, 1]
    assert not empty.identified.any()
    assert empty.donor_covariates["batch"].ravel().tolist() == [0, 0.5, 1]


def test_pools_of_whole_donors_become_covariates(data):
    design = design_of(real_cohort(data / "onek1k_cells" / "counts.h5ad", ["batch", "age"]))
    assert not design.identified.any()
    assert design.donor_covariates["batch"].shape == (40, 28)
    assert design.donor_covariates["age"].shape == (40, 1)


def test_a_confounder_with_a_level_for_every_cell_is_refused():
    barcodes = Confounder("barcode", np.arange(3000), tuple(map(str, range(3000))))
    with pytest.raises(InputError, match="'barcode'"):
        build_design(np.array([0, 3000]), np.ones(3000), [barcodes])


@pytest.mark.parametrize(
    ("offsets", "sizes"),
    [([0, 0, 2], [1, 1]), ([0, 3], [1, 1]), ([0, 2], [1, 0]), ([0, 2], [1, np.nan])],
)
def test_malformed_cells_are_refused(offsets, sizes):
    with pytest.raises(ValueError, match="must"):
        build_design(np.array(offsets), np.array(sizes), [])
