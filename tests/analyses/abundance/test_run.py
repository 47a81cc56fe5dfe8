import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import varqtl
from varqtl import InputError
from varqtl.analyses.abundance.plots import sections
from varqtl.simulation.files import write_vcf
from varqtl.simulation.gwas import as_catalog, draw_scores
from varqtl.simulation.linkage import linked_dosages

DONORS, WINDOW = 400, 12
TYPES, SHARES = np.array(["T", "NK", "B", "mono", "DC"]), np.array([0.5, 0.2, 0.15, 0.13, 0.02])
FAR, MARKED, LOADED = 5, WINDOW + 5, 2 * WINDOW + 5


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three variants act. One, far from any gene, raises T cells when they are stimulated.

    The second raises a marker of B cells, and so their number. The third doubles all stimulated
    cells. A housekeeping gene has the second as its eQTL too.
    """
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("abundance")
    calls = np.vstack([linked_dosages(np.full(WINDOW, 0.4), DONORS, rng) for _ in range(3)])
    sites = pd.DataFrame({"chromosome": np.repeat(["1", "2", "3"], WINDOW)})
    sites = sites.assign(position=10**6 + 1000 * sites.index, variant="v" + sites.index.astype(str))
    ids = np.array([f"d{n:03d}" for n in range(DONORS)])
    write_vcf(folder / "g.vcf.gz", list(ids), [(sites, calls)])
    logs = rng.normal(np.log(50 * SHARES)[:, None], 0.2, (2, len(TYPES), DONORS))
    logs += rng.normal(0, 0.3, (len(TYPES), 10))[:, np.arange(DONORS) % 10]
    logs[1, 0] += 0.7 * (calls[FAR] - 1.0)
    logs[:, 2] += 0.6 * (calls[MARKED] - 1.0)
    logs[1] += 0.7 * (calls[LOADED] - 1.0)
    places = np.arange(logs.size).repeat(rng.poisson(np.exp(logs)).ravel())
    stimulated, types, donors = np.unravel_index(places, logs.shape)
    eqtl = np.exp(0.5 * calls[MARKED, donors])
    counts = rng.poisson([eqtl * np.where(types == 2, 1, 0.05), 3 * eqtl])
    obs = {"donor": ids[donors], "pool": "p" + (donors % 10).astype(str).astype(object)}
    obs |= {"state": np.where(stimulated, "stim", "rest"), "cell_type": TYPES[types]}
    obs |= {"lineage": np.where(types < 3, "lymphoid", "myeloid"), "total": 5000}
    cells = anndata.AnnData(
        scipy.sparse.csr_array(counts.T),
        obs=pd.DataFrame(obs, np.arange(len(donors)).astype(str)),
        var=pd.DataFrame(index=["marker", "housekeeper"]),
    )
    genes = pd.DataFrame({"gene_id": cells.var_names, "chromosome": "2", "strand": "+"})
    options = {"donor": "donor", "size_factor": "total", "model": "nb", "traits": "mean"}
    options |= {"genotypes": folder / "g.vcf.gz", "genes": genes.assign(start=10**6, end=10**6)}
    options |= {"abundance": True, "no_report": True, "permutations": 10, "threads": 2}
    gwas = as_catalog(sites, calls, draw_scores(calls, FAR, 9, rng))
    return cells, options, gwas


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    cells, options, _ = study
    more = {"by": ["state", "cell_type"], "confounders": "pool", "group": "rest_B"}
    return varqtl.run(cells, **options, **more, out=tmp_path_factory.mktemp("results"))


def test_shares_are_within_a_condition_and_no_group_mirrors_another(results):
    rows = results.abundance.set_index(["group", "variant"]).sort_index()
    planted = [("rest_B", f"v{MARKED}"), ("stim_B", f"v{MARKED}"), ("stim_T", f"v{FAR}")]
    assert list(rows.index) == planted
    assert list(rows["beta"]) == pytest.approx([0.6, 0.6, 0.7], abs=0.12)
    assert (rows["qvalue"] < 1e-6).all()
    assert list(rows["marker_gene"].fillna("")) == ["marker", "", ""]
    assert rows["rival"].isna().all()
    for words in ("each cell_type, within each level of state", "adjusted for pool"):
        assert words in results.summary()


def test_donors_who_lack_a_group_count_in_its_abundance(results):
    assert (results.store.units["group"] == "rest_DC").sum() < DONORS
    rest, stimulated = results.record["abundance"]["conditions"]
    assert rest["donors"] == stimulated["donors"] + len(stimulated["dropped"]) == DONORS
    assert set(stimulated["dropped"].values()) == {"too few cells"}


def test_a_locus_far_from_genes_is_fine_mapped_and_colocalised(results, study):
    rows = varqtl.coloc(results, gwas=study[2], threads=1).coloc.query("trait == 'abundance'")
    (shared,) = rows.query("pp_h4 > 0.9").itertuples()
    assert (shared.group, shared.variant) == ("stim_T", f"v{FAR}")
    own = results.abundance.set_index("group").loc["stim_T"]
    assert (shared.gene_id, shared.beta) == (own["locus"], pytest.approx(own["beta"], rel=1e-4))
    assert len(results.pips(gene=own["locus"], trait="abundance")) == WINDOW
    ax = varqtl.plot.colocalisation(results, own["locus"], ax=Figure().add_subplot())
    assert "abundance in stim_T" in ax.get_title("left")
    dropped = varqtl.map(results, fdr=0, drop="coloc", threads=1)
    assert dropped.record["abundance"]["hits"] == {}
    assert dropped.finemapped.empty
    varqtl.map(results, fdr=0.05, drop="finemap", threads=1)


def test_the_plots_show_the_shares_and_the_other_groups_at_rest(results):
    def drawn(plot, gid):
        ax = plot(results, "stim_T", ax=Figure().add_subplot())
        return np.array([line.get_xydata()[0] for line in ax.lines if line.get_gid() == gid])

    shares = drawn(varqtl.plot.abundance_by_genotype, "average")[:, 1]
    assert shares == pytest.approx([0.33, 0.5, 0.67], abs=0.08)
    effects = np.sort(drawn(varqtl.plot.abundance_effects, "effect")[:, 0])
    assert effects == pytest.approx([0, 0, 0, 0, 0.7], abs=0.2)
    assert next(sections(results, results.record["abundance"])).table.total == 3


def test_groups_that_only_lose_their_share_are_dropped_and_counted(study, tmp_path):
    cells, options, _ = study
    own = cells[(cells.obs["state"] == "stim") & cells.obs["cell_type"].isin(["T", "NK", "mono"])]
    found = varqtl.run(own.copy(), **options, confounders="pool", group="T", out=tmp_path)
    assert list(found.abundance["group"]) == ["T"]
    assert "Left out 2 effects that only mirrored" in found.summary()


def test_of_two_groups_the_smaller_is_tested_and_the_other_is_its_rival(study, tmp_path):
    cells, options, _ = study
    own = cells[(cells.obs["state"] == "stim") & cells.obs["cell_type"].isin(["T", "mono"])].copy()
    found = varqtl.run(own, **options, by=["lineage", "cell_type"], method="counts", out=tmp_path)
    (row,) = found.abundance.itertuples()
    assert (row.group, row.rival, row.beta < 0) == ("myeloid_mono", "lymphoid_T", True)
    assert found.record["abundance"]["untested"] == {"lymphoid_T": "the_larger_of_two"}


def test_without_any_locus_the_later_steps_still_run(study, tmp_path):
    cells, options, _ = study
    own = cells[(cells.obs["state"] == "rest") & (cells.obs["cell_type"] != "B")].copy()
    found = varqtl.run(own, **options, group="T", finemap=True, fdr=0.5, out=tmp_path)
    assert found.abundance.empty
    assert len(found.pips(gene="housekeeper")) == WINDOW
    with pytest.raises(InputError, match="no rows"):
        varqtl.plot.abundance_effects(found)


def test_one_group_is_refused_before_any_work(study, tmp_path):
    with pytest.raises(InputError, match=r"one group.*--by"):
        varqtl.run(study[0], **study[1], by="none", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
