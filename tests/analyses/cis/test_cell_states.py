import pytest

from verification.cell_states import BY_STATE, TRUE, state_cohort
from verification.cohorts import fitted
from verification.findings import Settings


@pytest.fixture(scope="module", params=[True, False], ids=["two arms", "continuous"])
def checked(request):
    cells, cohort, truth = state_cohort(request.param, donors=150, planted=15, others=90)
    with fitted(cohort, Settings(True, 1, None, None), cells, model="nb") as study:
        results = study.scan(traits="dispersion", gene_list=list(truth.index[truth <= TRUE]))
        yield request.param, results, results.hits.assign(truth=results.hits["gene_id"].map(truth))


def test_a_state_explains_the_eqtls_that_depend_on_it_and_no_dispersion_qtl(checked):
    hits = checked[2]
    by_state, true = (hits[hits["truth"] == kind] for kind in (BY_STATE, TRUE))
    assert min(len(by_state), len(true)) >= 6
    assert (by_state["driver"] == "state").mean() >= 0.9
    assert (true["driver"] == "dispersion").mean() >= 0.9
    assert true["p_given_state"].median() < 1e-3 < by_state["p_given_state"].median()
    assert hits["p_mean"].between(0, 1).all()


def test_the_summary_counts_them_apart_and_names_only_a_column_that_the_state_follows(checked):
    arms, results, hits = checked
    explained = hits[hits["driver"] == "state"]
    assert f"Cell states explain {len(explained)} of the {len(hits)} disp" in results.summary()
    assert set(explained["state_follows"].fillna("none")) == {"arm" if arms else "none"}
    assert ("--context arm" in results.summary()) == arms


def test_without_a_state_every_hit_stands(scanned):
    hits = scanned.hits.query("trait == 'dispersion'")
    means = scanned.nominal(trait="mean").merge(hits[["gene_id", "variant", "p_mean"]])
    assert len(means) == len(hits) > 0
    assert list(means["p_mean"]) == pytest.approx(list(means["pvalue"]))
    assert list(hits["p_given_state"]) == pytest.approx(list(hits["pvalue"]))
    assert set(hits["driver"]) == {"dispersion"}
    assert "No cell state stands above the noise" in scanned.summary()
