import shutil

import numpy as np
import pandas as pd
import pytest

import varqtl
from tests.executors import Scripted, interrupt
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe

CONTEXTS = "state,arm,sex,age,cell_type"
# In genes 1 to 6, whose first variant it belongs to: the context, the trait and the effect.
PLANTED = [
    ("state", "mean", 0.25),
    ("arm", "mean", -0.5),
    ("sex", "mean", 0.5),
    ("age", "mean", -0.3),
    ("cell_type", "mean", 0.5),
    ("arm", "dispersion", 1.0),
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Cells with a context of each kind. Genes 7 and 8 have an eQTL, the same in all contexts."""
    folder, rng = tmp_path_factory.mktemp("contexts"), np.random.default_rng(0)
    recipe = Recipe(90, (120, 160), 8, 4, mean_qtls=0, dispersion_qtls=0, maf=(0.35, 0.5))
    cohort = simulate_cohort(recipe)
    cells = as_anndata(cohort)
    donors, n = cells.obs["donor"].cat.codes.to_numpy(), cells.n_obs
    ages = rng.normal(50, 10, 90).round(1)
    values = {"state": rng.normal(size=n), "age": (ages[donors] - 50) / ages.std()}
    values |= {name: rng.integers(2, size=n) for name in ("arm", "cell_type")} | {"sex": donors % 2}
    for name, levels in (("arm", "cs"), ("cell_type", "BT"), ("sex", "FM")):
        cells.obs[name] = pd.Categorical.from_codes(values[name], list(levels))
    cells.obs["state"], cells.obs["time"] = 3 * values["state"], rng.integers(3, size=n)
    cells.obsm["X_pca"] = np.column_stack([rng.normal(size=n), values["state"]])
    counts = []
    for gene, (context, trait, effect) in enumerate([*PLANTED, *[("state", "eQTL", 0.6)] * 2]):
        dosage = cohort.dosages[4 * gene, donors] - 1
        planted = {trait: effect * dosage * (1 if trait == "eQTL" else values[context])}
        logs = planted.get("mean", 0) + planted.get("eQTL", 0) + rng.normal(0, 0.1, 90)[donors]
        logs += 0.3 * values["state"] + 0.5 * values["arm"]
        spread = 0.4 * np.exp(planted.get("dispersion", np.zeros(n)))
        means = cells.obs["total_molecules"] / 1500 * np.exp(logs)
        counts.append(rng.poisson(means * rng.gamma(1 / spread, spread)))
    cells.X = np.column_stack(counts)
    write_vcf(folder / "g.vcf.gz", cohort.covariates.index, [(cohort.variants, cohort.dosages)])
    cohort.genes.drop(columns="tss").to_csv(folder / "genes.tsv", sep="\t", index=False)
    cohort.covariates.assign(age=ages).to_csv(folder / "covariates.tsv", sep="\t")
    files = {"genotypes": "g.vcf.gz", "genes": "genes.tsv", "covariates": "covariates.tsv"}
    scan = {name: folder / file for name, file in files.items()} | {"permutations": 200}
    return cells, scan | {"threads": 1}, list(cohort.variants["variant"][::4])


def fit(cells, out, **options):
    return varqtl.fit(cells, donor="donor", size_factor="total_molecules", out=out, **options)


@pytest.fixture(scope="module")
def tested(study, tmp_path_factory):
    return varqtl.map(fit(study[0], tmp_path_factory.mktemp("out")), **study[1], context=CONTEXTS)


@pytest.fixture
def copy(tested, tmp_path):
    return varqtl.Results(shutil.copytree(tested.path, tmp_path / "copy"))


def test_each_kind_finds_its_planted_interaction_at_its_size(study, tested):
    rows, statistics = tested.interactions, tested.interaction_nominal()
    for gene, (context, trait, effect) in enumerate(PLANTED):
        where = f"context == '{context}' and trait == '{trait}' and gene_id == 'gene{gene + 1}'"
        assert (rows.query(where)["qvalue"] < 0.05).all(), where
        own = statistics.query(f"{where} and variant == '{study[2][gene]}'")
        assert len(own) == (1 if context == "cell_type" else 2)
        assert list(own["beta"]) == pytest.approx([effect] * len(own), rel=0.35), where
    assert rows.query("gene_id > 'gene6'")["p_beta"].min() > 1e-3


def test_the_table_has_every_row_and_the_summary_each_kind(tested):
    rows = pd.read_csv(tested.path / "interactions.tsv", sep="\t")
    assert set(rows) >= {"context", "level", *pd.read_csv(tested.path / "qtls.tsv", sep="\t")}
    assert set(rows["status"]) == {"tested"}
    found = rows.fillna({"level": "", "reference": ""}).groupby(["context", "level", "reference"])
    assert found.size().to_dict() == {
        ("state", "", ""): 16,
        ("age", "", ""): 32,
        ("arm", "s", "c"): 32,
        ("sex", "M", "F"): 32,
        ("cell_type", "T", "B"): 16,
    }
    for sentence in (
        "state is a number that varies within donors. Effects are per SD (",
        "arm is a category within donors",
        "sex is a category of donors",
        "age is a number that describes donors",
        "cell_type is the column that makes the groups",
    ):
        assert sentence in tested.summary()


def test_contexts_are_added_to_a_scan_and_another_reference_turns_the_sign(study, tested, copy):
    stamp = (copy.path / "qtls.tsv").stat().st_mtime_ns
    varqtl.map(copy, **study[1], context="arm,X_pca:2", reference="s", fdr=0.05)
    assert (copy.path / "qtls.tsv").stat().st_mtime_ns == stamp
    assert list(copy.interactions["context"].unique()) == [*CONTEXTS.split(","), "X_pca:2"]
    assert set(copy.interaction_nominal("arm")["level"]) == {"c"}
    for new, old, sign in (("arm", "arm", -1), ("X_pca:2", "state", 1)):
        now, before = copy.interaction_nominal(new), tested.interaction_nominal(old)
        np.testing.assert_allclose(now["beta"], sign * before["beta"], atol=1e-4)
    varqtl.map(copy, **study[1], fdr=0)
    assert copy.record["contexts"]["contexts"][0]["contrasts"][0]["hits"] == {"mean": 0}
    assert len(list((copy.path / "contexts").glob("*/plan.json"))) == 6
    varqtl.map(copy, **study[1], drop="contexts")
    assert not (copy.path / "interactions.tsv").exists()


def test_three_levels_are_set_against_the_others_or_a_reference_or_read_as_numbers(study, copy):
    def levels(**options):
        rows = varqtl.map(copy, **study[1], context="time", **options).interactions
        rows = rows.query("context == 'time'").fillna({"level": "", "reference": ""})
        return set(zip(rows["level"], rows["reference"], strict=True))

    assert levels() == {("0", ""), ("1", ""), ("2", "")}
    assert "--numeric time makes it a number" in copy.summary()
    assert levels(reference=1) == {("0", "1"), ("2", "1")}
    assert levels(numeric="time") == {("", "")}


def test_an_interrupted_context_is_continued_with_the_same_result(study, tested, tmp_path):
    fits, rest = varqtl.map(fit(study[0][::-1].copy(), tmp_path), **study[1]), Scripted()
    before_scanning = fits.store.n_partitions + len(fits.scan.groups)
    with pytest.raises(KeyboardInterrupt):
        varqtl.map(fits, context="arm", scheduler=Scripted(before_scanning + 1, interrupt))
    rows = varqtl.map(fits, context="arm", scheduler=rest).interactions
    assert rest.tasks == len(fits.scan.parts) - 1 > 0
    pd.testing.assert_frame_equal(
        rows, tested.interactions.query("context == 'arm'").reset_index(drop=True)
    )


def test_cells_and_donors_without_a_value_or_a_level_are_counted_and_left_out(study, tmp_path):
    cells = study[0].copy()
    donors = cells.obs["donor"].cat.codes.to_numpy()
    cells.obs.loc[donors < 10, "arm"] = "c"
    cells.obs.loc[donors < 5, ["state", "sex"]] = np.nan
    cells.obs["rare"] = np.where(np.arange(cells.n_obs) % 200, cells.obs["arm"], "x")
    cells.X[:, 7] = 0
    fits = fit(cells, tmp_path, by="none")
    results = varqtl.map(fits, **study[1], context="arm,state,sex,rare")
    rows = results.interactions.query("trait == 'mean'")
    assert rows.groupby("context")["n"].max().to_dict() == {
        "arm": 80,
        "state": 85,
        "sex": 85,
        "rare": 80,
    }
    assert set(rows.query("level == 'x'")["status"]) == {"too_few_donors"}
    assert set(rows.query("gene_id == 'gene8' and level != 'x'")["status"]) == {"not_expressed"}
    assert "Left out 5 of 90 donors, no value" in results.summary()
    assert f"Left out {(donors < 5).sum()} of {cells.n_obs:,} cells" in results.summary()


def test_bulk_phenotypes_give_the_least_squares_interaction(study, tested, tmp_path):
    covariates = pd.read_csv(study[1]["covariates"], sep="\t", index_col=0)
    gene = tested.scan.parts[0][0]
    dosages, rng = tested.scan.stretch([gene]).dosages, np.random.default_rng(1)
    age = (covariates["age"] - covariates["age"].mean()).to_numpy() / covariates["age"].std(ddof=0)
    values = dosages[0] * (2 + 0.5 * age) + rng.normal(0, 0.3, 90)
    site = {"#chr": "1", "start": gene.tss - 1, "end": gene.tss, "gene_id": "g"}
    bed = pd.DataFrame([site | dict(zip(covariates.index, values, strict=True))])
    bed.to_csv(tmp_path / "b.bed", sep="\t", index=False)
    given = {name: study[1][name] for name in ("genotypes", "covariates")}
    results = varqtl.map(phenotypes=tmp_path / "b.bed", **given, context="age", out=tmp_path / "o")
    for dosage, beta in zip(dosages, results.interaction_nominal()["beta"], strict=True):
        known = np.column_stack([np.ones(90), covariates])
        lead, bends = dosages[0][:, None] ** [1, 2], age[:, None] ** [2, 3]
        terms = np.column_stack([dosage * age, dosage, lead, bends, known, known * age[:, None]])
        assert beta == pytest.approx(np.linalg.lstsq(terms, values)[0][0], rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": "stat"}, "Did you mean 'state'"),
        ({"context": "X_pca:3"}, "no column 'X_pca:3'"),
        ({"context": "donor"}, "has 90 levels"),
        ({"context": "arm", "reference": "x"}, "no level of arm. Choose from 'c', 's'"),
        ({"reference": "c"}, "Give --context too"),
        ({"context": "state", "traits": "dispersion"}, "Add mean to --traits"),
        ({"context": "arm", "method": "counts"}, "Scan without --method"),
        ({"context": "same"}, "fewer than two values"),
        ({"context": "lineage"}, "If it names kinds of cells"),
        ({"context": "arm", "min_cells": 50}, "with 50 cells or more in each of two levels"),
    ],
)
def test_run_refuses_a_context_before_it_fits(study, tmp_path, options, message):
    cells = study[0].copy()
    cells.obs["same"], cells.obs["lineage"] = 1.5, cells.obs["cell_type"]
    with pytest.raises(varqtl.InputError, match=message):
        varqtl.run(
            cells,
            donor="donor",
            size_factor="total_molecules",
            out=tmp_path / "o",
            **study[1],
            **options,
        )
    assert not (tmp_path / "o").exists()


def test_fits_without_the_cells_columns_test_what_they_have_and_say_what_they_lack(study, copy):
    for file in ("cell_columns", "embedding-000"):
        (copy.path / "store" / f"{file}.parquet").unlink()
    with pytest.raises(varqtl.InputError, match="run `varqtl fit` again"):
        varqtl.map(copy, **study[1], context="state")
    before = copy.interactions.query("context in ('sex', 'cell_type')").reset_index(drop=True)
    again = varqtl.map(varqtl.map(copy, drop="contexts"), context="sex,cell_type")
    pd.testing.assert_frame_equal(again.interactions, before)


def test_plots_show_the_planted_effects(study, tested, command, tmp_path):
    from matplotlib.figure import Figure

    def drawn(draw, gene, context, gid, **options):
        ax = draw(tested, gene, context, ax=Figure().add_subplot(), **options)
        return next(line.get_xydata() for line in ax.lines if line.get_gid() == gid)

    for gene, (context, _, effect) in enumerate(PLANTED[:5]):
        names, chosen = (f"gene{gene + 1}", context), {"variant": study[2][gene]}
        effects = drawn(varqtl.plot.effect_by_level, *names, "effects", **chosen)[:, 0]
        span = 2.2 if context in ("state", "age") else 1  # between the outer thirds, in SDs
        assert effects[-1] - effects[0] == pytest.approx(span * effect, rel=0.35)
        low, high = (
            drawn(varqtl.plot.along_context, *names, f"genotype{g}", **chosen) for g in (0, 2)
        )
        assert np.diff(np.log(high[:, 1] / low[:, 1])[[0, -1]]) * effect > 0
    scanned = tested.nominal(gene="gene7", trait="mean").query(f"variant == '{study[2][6]}'")
    effects = drawn(varqtl.plot.effect_by_level, "gene7", None, "effects", variant=study[2][6])
    assert list(effects[:, 0]) == pytest.approx(list(scanned["beta"]), rel=0.02)
    words = ["plot", tested.path, "--gene", "gene6", "--out", tmp_path / "a.png", "--context"]
    assert command(*words, "arm").exit_code == 0
    assert "Run `varqtl map` on it with --context time" in command(*words, "time").output


def test_interactions_are_fine_mapped_and_a_new_context_joins_them(study, copy):
    sets = varqtl.map(copy, finemap=True).credible_sets.set_index(["gene_id", "context", "trait"])
    for gene, (context, trait, _) in enumerate(PLANTED):
        own = sets[sets.index == (f"gene{gene + 1}", context, trait)]
        assert study[2][gene] in set(own["variant"]), context
    assert "mean × state" in copy.summary()
    hits = varqtl.map(copy, context="X_pca:2").finemapped
    assert "X_pca:2" in set(hits["context"])
    assert len(hits) == len(copy.hits) + (copy.interactions["qvalue"] <= 0.05).sum()


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("yes,no", ["yes", "no"]),
        (["no", "yes"], ["no", "yes"]),
        ("yes", ["yes", "yes"]),
        ("treated=yes", ["no", "yes"]),
        ({"smoker": "yes"}, ["yes", "no"]),
    ],
)
def test_contexts_with_the_same_levels_each_get_their_own_reference(
    scanned, reference, expected, tmp_path
):
    donors, rng = scanned.donors["donor"], np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["yes", "no"], (80, 2)), columns=["smoker", "treated"])
    asked = {"context": "smoker,treated", "gene_list": "gene04", "permutations": 20}
    asked |= {"covariates": table.assign(donor=donors), "traits": "mean", "out": tmp_path}
    assert (
        list(
            varqtl.map(scanned, **asked, reference=reference).interactions.dropna(subset="beta")[
                "reference"
            ]
        )
        == expected
    )
    with pytest.raises(varqtl.InputError, match="could give smoker the level no or yes"):
        varqtl.map(scanned, **asked, reference="yes,no,yes")
