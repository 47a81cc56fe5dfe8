import numpy as np
import pytest

from varqtl import InputError, plot
from varqtl.plotting.gene import _value_range
from varqtl.plotting.gene_view import DonorValues


def lead_of(folders, trait):
    gene = folders.planted.loc[trait, "gene_id"]
    return folders.scanned.qtls.set_index(["gene_id", "trait"], drop=False).loc[gene, trait]


def cells_by_genotype(folders, lead):
    cohort = folders.cohort
    counts = cohort.counts[:, [list(cohort.genes["gene_id"]).index(lead["gene_id"])]].toarray()
    genotypes = folders.genotypes(lead["variant"])[cohort.cells["donor"].cat.codes]
    return [counts[genotypes == copies, 0] for copies in range(3)]


@pytest.mark.parametrize("trait", ["mean", "dispersion"])
def test_donors_lie_at_their_genotype_and_rise_by_beta(folders, ax, drawn, trait):
    lead = lead_of(folders, trait)
    assert plot.by_genotype(folders.scanned, lead["gene_id"], ax=ax) is ax
    assert ax.get_title("left") == trait.capitalize()
    sizes = np.bincount(folders.genotypes(lead["variant"]))
    names = [f"{name}\nn = {n}" for name, n in zip(["A/A", "A/G", "G/G"], sizes, strict=True)]
    assert [label.get_text() for label in ax.get_xticklabels()] == names
    copies, averages = np.concatenate(drawn(ax, "average")).T
    slope = np.polyfit(copies, averages, 1, w=np.sqrt(sizes))[0]
    assert slope == pytest.approx(lead["beta"], rel=0.2)
    assert f"p = {lead['pvalue']:.2g}" in ax.texts[0].get_text()


def test_covariates_are_taken_out_of_the_donors_values(folders, ax, drawn):
    lead = lead_of(folders, "mean")
    plot.by_genotype(folders.scanned, lead["gene_id"], "mean", ax=ax)
    reference = folders.genotypes(lead["variant"]) == 0
    covariates = folders.cohort.covariates.to_numpy()[reference]
    truth = np.log(folders.cohort.means[folders.cohort.genes["gene_id"] == lead["gene_id"]][0])

    def explained(values):
        return max(abs(np.corrcoef(values, each)[0, 1]) for each in covariates.T)

    assert explained(drawn(ax, "donors")[0][:, 1]) < 0.3 < explained(truth[reference])


def test_latent_curves_have_each_genotypes_true_dispersion(folders, ax):
    lead, cohort = lead_of(folders, "dispersion"), folders.cohort
    plot.latent_distributions(folders.scanned, lead["gene_id"], ax=ax)
    row = list(cohort.genes["gene_id"]).index(lead["gene_id"])
    genotypes = folders.genotypes(lead["variant"])
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    for copies, (line, entry) in enumerate(zip(ax.lines, legend, strict=True)):
        means, spreads = (t[row, genotypes == copies] for t in (cohort.means, cohort.dispersions))
        pooled = np.mean(means**2 * (1 + spreads)) / means.mean() ** 2 - 1
        assert float(entry.split("dispersion ")[1].split(",")[0]) == pytest.approx(pooled, rel=0.3)
        x, density = line.get_xydata().T
        mean = float(entry.split("mean ")[1].split(",")[0])
        # The axis ends before the last 2% of the cells, who hold more than 2% of the molecules.
        assert 0.8 * mean < np.sum(x * density) * (x[1] - x[0]) < 1.05 * mean


def test_observed_counts_are_the_cells_own_and_the_fit_follows_them(folders, ax, drawn):
    lead = lead_of(folders, "dispersion")
    plot.observed_counts(folders.scanned, lead["gene_id"], ax=ax)
    curves = cells_by_genotype(folders, lead), drawn(ax, "observed"), drawn(ax, "fitted")
    for counts, observed, fitted in zip(*curves, strict=True):
        width = round(observed[1, 0] - observed[0, 0])
        shares = [np.mean(counts // width == index) for index in range(len(observed))]
        np.testing.assert_allclose(observed[:, 1], shares)
        np.testing.assert_allclose(fitted[:, 1], shares, atol=0.04)


def test_locus_shows_every_variant_and_sizes_it_by_linkage(folders, ax, drawn):
    lead = lead_of(folders, "dispersion")
    plot.locus(folders.scanned, lead["gene_id"], ax=ax)
    tss = folders.cohort.genes.set_index("gene_id").loc[lead["gene_id"], "tss"]
    assert {marks.get_gid() for marks in ax.collections} == {"mean", "variance", "dispersion"}
    for marks in ax.collections:
        rows = folders.scanned.nominal(gene=lead["gene_id"], trait=marks.get_gid())
        expected = np.column_stack([(rows["position"] - tss) / 1000, rows["neg_log_pvalue"]])
        np.testing.assert_allclose(marks.get_offsets(), expected)
        r = np.corrcoef([folders.genotypes(v) for v in (lead["variant"], *rows["variant"])])[0, 1:]
        assert np.corrcoef(marks.get_sizes(), r**2)[0, 1] == pytest.approx(1, abs=1e-5)
    assert drawn(ax, "lead")[0][0, 1] == lead["neg_log_pvalue"]


def test_without_a_scan_the_fits_are_shown(folders, ax, drawn):
    plot.by_genotype(folders.fitted, "gene1", "dispersion", ax=ax)
    shown = drawn(ax, "donors")[0][:, 1]
    assert len(shown) > 80
    assert np.isin(shown, folders.fitted.fits(gene="gene1")["dispersion"]).all()


def test_conditions_take_the_place_of_genotypes(folders, ax, drawn):
    plot.by_genotype(folders.compared, "gene1", "mean", ax=ax)
    reference, doubled = (point[0, 1] for point in drawn(ax, "average"))
    test = folders.compared.comparison.query("gene_id == 'gene1' and trait == 'mean'").iloc[0]
    assert doubled - reference == pytest.approx(test["beta"], abs=0.03)
    assert f"p = {test['pvalue']:.2g}" in ax.texts[0].get_text()


@pytest.mark.parametrize("trait", ["variance", "dispersion"])
def test_conditions_are_drawn_in_the_units_of_their_beta(folders, ax, drawn, trait):
    plot.by_condition(folders.compared, "gene1", trait, ax=ax)
    test = folders.compared.comparison.query("gene_id == 'gene1' and trait == @trait").iloc[0]
    steps = [line[1, 1] - line[0, 1] for line in drawn(ax, "donor")]
    assert np.mean(steps) == pytest.approx(test["beta"], abs=test["se"])


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"gene": "nobody"}, "no gene has the id or symbol 'nobody'"),
        ({"gene": "gene1", "group": "liver"}, "no group 'liver'. Choose from all"),
        ({"gene": "gene1", "trait": "skew"}, "no trait 'skew'"),
        ({"gene": "gene1", "lead": "skew"}, "no trait 'skew'"),
    ],
)
def test_unknown_names_are_refused(folders, ax, choice, message):
    with pytest.raises(InputError, match=message):
        plot.by_genotype(folders.scanned, ax=ax, **choice)


def test_a_wild_donor_leaves_the_axis_but_a_rare_genotype_does_not():
    common = DonorValues(np.append(np.linspace(0, 1, 199), -500), np.zeros(200), np.ones(200))
    common.weights[-1] = 1e-6
    low, high = _value_range([common, DonorValues(np.array([9.0, 10]), np.zeros(2), np.ones(2))])
    assert -20 < low < 0
    assert high > 10


def test_signals_are_ringed_and_numbered(folders, ax, drawn):
    gene = folders.planted.loc["dispersion", "gene_id"]
    plot.signals(folders.scanned, gene, ax=ax)
    assert drawn(ax, "signals")[0][:, 1] == lead_of(folders, "dispersion")["neg_log_pvalue"]
    assert [text.get_text() for text in ax.texts] == ["1"]
    assert ax.get_title("left") == f"{gene}: 1 independent dispersion signal"
    signal = folders.scanned.signals.query("gene_id == @gene and trait == 'dispersion'")
    assert drawn(ax, "conditional")[0][:, 1] == signal["neg_log_pvalue"].item()
