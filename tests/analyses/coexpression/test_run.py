import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure

import varqtl
from varqtl import InputError
from varqtl.analyses.coexpression.plots import sections
from varqtl.simulation.expression import linked_factors
from varqtl.simulation.files import write_vcf

DONORS, CELLS, GENES, EFFECT = 120, 80, 40, 0.2
NAMES = [f"g{number:02d}" for number in range(GENES)]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Five genes have eQTLs.

    That of g00 changes its covariance with g01. That of g02 changes how it follows a state, as g10
    to g37 do. Neighbours g03 and g04 have one variant, which changes their covariance too.
    g05 has a pure eQTL and a constant covariance with g06. g39 is nearly silent.
    """
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pairs")
    donors, ids = np.arange(DONORS).repeat(CELLS), [f"d{n:03d}" for n in range(DONORS)]
    calls = rng.binomial(2, 0.4, (GENES, DONORS))
    calls[4] = calls[3]
    dosages, state = calls[:, donors] - 1.0, rng.standard_normal(len(donors))
    rates = 3 * rng.gamma(8, 1 / 8, dosages.shape)
    rates[[0, 2, 3, 4, 5]] *= np.exp(0.6 * dosages[[0, 2, 3, 4, 5]])
    for first, covariances in ((0, EFFECT * dosages[0]), (3, EFFECT * dosages[3]), (5, 0.2)):
        rates[first : first + 2] *= linked_factors(covariances + 0 * state, rng)
    rates[2] *= np.exp(0.3 * dosages[2] * state)
    rates[10:38] *= np.exp(rng.choice([-0.4, 0.4], (28, 1)) * state)
    rates[39] /= 1000
    depths = rng.lognormal(0, 0.3, len(donors))
    counts = rng.poisson(rates * depths)
    totals = counts.sum(axis=0) + rng.poisson(3000 * depths)
    cells = anndata.AnnData(
        scipy.sparse.csr_array(counts.T),
        obs=pd.DataFrame(
            {"donor": np.array(ids)[donors], "total": totals, "cycle": state},
            np.arange(len(donors)).astype(str),
        ),
        var=pd.DataFrame({"symbol": [f"S${name}" for name in NAMES]}, NAMES),
    )
    sites = pd.DataFrame({"chromosome": "1", "position": 10**6 * np.arange(1, GENES + 1)})
    write_vcf(folder / "g.vcf.gz", ids, [(sites.assign(variant=[f"v{n}" for n in NAMES]), calls)])
    genes = sites[["chromosome"]].assign(gene_id=NAMES, start=sites["position"], strand="+")
    return varqtl.run(
        cells,
        donor="donor",
        size_factor="total",
        model="nb",
        genotypes=folder / "g.vcf.gz",
        genes=genes.assign(end=genes["start"]),
        traits="mean",
        coexpression=True,
        no_report=True,
        threads=1,
        out=folder / "results",
    )


@pytest.fixture
def copy(results, tmp_path):
    return shutil.copytree(results.path, tmp_path / "copy")


def hits_of(results):
    return results.coexpression.query("qvalue <= 0.05").set_index(["gene_id", "partner_id"])


def test_planted_pairs_are_found_and_a_pure_eqtl_is_not(results):
    hits = hits_of(results)
    assert hits.loc[("g00", "g01"), "beta"] == pytest.approx(EFFECT, abs=0.05)
    genes = results.coexpression_genes.set_index("gene_id")
    assert set(genes.query("qvalue <= 0.01").index) == {"g00", "g02", "g03", "g04"}
    assert genes.loc["g05", "n_hits"] == 0
    assert set(genes["n_partners"]) == {GENES - 2}
    assert genes.loc["g02", "p_summed"] < 1e-6


def test_each_hit_names_what_drives_it(results):
    hits = hits_of(results)
    assert hits.loc[("g00", "g01"), "driver"] == "coexpression"
    assert hits.loc[("g03", "g04"), "driver"] == "partner_eqtl"
    by_state = hits.loc["g02"].reindex(NAMES[10:38]).dropna(subset="driver")
    assert len(by_state) > 24
    assert set(by_state["driver"] + by_state["state_follows"]) == {"statecycle"}
    assert "along cycle" in results.summary()


def test_the_screen_loses_no_pair_that_the_scan_of_its_window_finds(results, copy):
    pairs = pd.DataFrame({"gene_id": "g02", "partner_id": NAMES[:2] + NAMES[3:]})
    scanned = varqtl.map(copy, pairs=pairs, threads=2).coexpression.query("gene_id == 'g02'")
    assert scanned.set_index("partner_id").loc["g39", "status"] == "too_few_molecules"
    kept = results.coexpression.query("gene_id == 'g02'").set_index("partner_id")["pvalue"]
    passing = scanned.set_index("partner_id")["pvalue"].loc[lambda p: p <= 1 / (GENES - 2)]
    assert kept.to_dict() == pytest.approx(passing.to_dict(), rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "g00\tg01\ng05\tnone\n",
        "\ufeffr,first,second\r\n0.3,S$g00,S$g01\r\n0.1,S$g05,none\r\n0.3,S$g01,S$g00\r\n",
    ],
)
def test_a_file_of_pairs_is_read_as_it_was_saved_and_outlives_its_scan(copy, command, text):
    (file := copy.parent / "pairs.txt").write_text(text, encoding="utf-8", newline="")
    assert command("map", copy, "--pairs", file, "--threads", 1).exit_code == 0
    rows = varqtl.Results(copy).coexpression
    assert list(rows["status"]) == ["tested"] * 2 + ["not_in_counts"] * 2
    assert list(hits_of(varqtl.Results(copy)).index) == [("g00", "g01")]
    file.unlink()
    again = varqtl.map(copy, fdr=0.01, threads=1)
    assert again.record["coexpression"]["options"]["fdr"] == 0.01
    pd.testing.assert_frame_equal(again.coexpression, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [("g00\tg01\ng02\tg03\ng04\tg04\n", "two different genes"), ("A\tB\nC\tD\n", "no two columns")],
)
def test_a_bad_file_of_pairs_is_refused(copy, text, message):
    (file := copy.parent / "pairs.txt").write_text(text)
    with pytest.raises(InputError, match=f"pairs.txt.*{message}"):
        varqtl.map(copy, pairs=file)


def test_a_scan_without_hits_has_empty_tables(copy):
    found = varqtl.map(copy, fdr=0, threads=1)
    assert (len(found.coexpression), len(found.coexpression_genes)) == (0, 0)
    assert "No hit in mean or dispersion" in found.summary()
    assert not next(sections(found, found.record["coexpression"])).pictures


def test_the_plots_show_the_planted_pair(results):
    def drawn(plot, gid, gene="S$g00"):
        ax = plot(results, gene, ax=Figure().add_subplot())
        return [line for line in ax.lines if line.get_gid() == gid]

    averages = [e.get_ydata()[0] for e in drawn(varqtl.plot.coexpression_by_genotype, "average")]
    assert np.diff(averages) == pytest.approx([EFFECT] * 2, abs=0.08)
    lines = drawn(varqtl.plot.coexpression_in_cells, "cells")
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in lines]
    assert slopes[0] < -0.1 < slopes[1] < 0.1 < slopes[2]
    (partners,) = drawn(varqtl.plot.coexpression_partners, "effects", "g02")
    assert len(partners.get_xdata()) == 20
    with pytest.raises(InputError, match="no test of g20"):
        varqtl.plot.coexpression_partners(results, "g20")
