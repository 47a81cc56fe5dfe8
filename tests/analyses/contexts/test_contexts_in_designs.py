"""Contexts beside relatives, in groups of two columns, and on a cluster."""

import numpy as np
import pandas as pd
import pytest

from verification.cohorts import fitted
from verification.context_cohorts import CONDITION, NUMBER, Design, context_cohort
from verification.findings import Settings

SETTINGS = Settings(True, 1, None, None)


def test_groups_of_two_columns_are_compared_within_the_other_column():
    design = Design(CONDITION, donors=40, cells=(120, 120), genes=3, interaction=0.6)
    cells, cohort, planted = context_cohort(design)
    cells.obs["type"] = np.where(np.arange(cells.n_obs) % 2, "B", "T")
    with fitted(cohort, SETTINGS, cells, by="type,condition") as study:
        results = study.scan(context="condition,type", traits="mean")
        rows = results.interaction_nominal()
        rows = rows[rows["variant"].isin(planted)]
        effects = rows.groupby(["context", "level", "group"])["beta"].mean().to_dict()
    assert effects == pytest.approx(
        {("condition", "b", g): 0.6 for g in ("B_b", "T_b")}
        | {("type", "T", g): 0 for g in ("T_a", "T_b")},
        abs=0.15,
    )


def test_twins_who_share_their_slopes_make_no_interaction_given_their_kinship():
    cells, cohort, _ = context_cohort(Design(NUMBER, 30, (160, 160), genes=60, response_sd=0.5))
    # Each donor's cells become those of four donors with one genotype.
    cells.obs["sample"] = cells.obs["donor"].astype(str)
    cells.obs["donor"] = cells.obs["sample"] + np.resize(list("abcd"), cells.n_obs)
    with fitted(cohort, SETTINGS, cells, model="nb") as study:
        options = {"context": NUMBER, "traits": "mean", "donor_map": "sample", "permutations": 100}
        allowed, ignored = (study.scan(**options, kinship=k).interactions for k in (None, "none"))
    assert (allowed["p_beta"] <= 0.05).mean() < 0.15 < 0.3 < (ignored["p_beta"] <= 0.05).mean()


def test_a_cluster_gives_the_same_interactions():
    distributed = pytest.importorskip("distributed")
    cells, cohort, _ = context_cohort(Design(CONDITION, donors=30, genes=6, dispersion_qtl=1))
    with (
        fitted(cohort, SETTINGS, cells) as study,
        distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client,
    ):
        here, there = (study.scan(context=CONDITION, scheduler=each) for each in (None, client))
        pd.testing.assert_frame_equal(here.interactions, there.interactions)
        pd.testing.assert_frame_equal(here.qtls, there.qtls)


@pytest.mark.parametrize("kind", ["groups", "cells", "donors"])
def test_an_eqtl_of_one_level_in_three_is_no_hit_in_the_others(kind):
    cells, cohort, planted = context_cohort(Design(CONDITION, donors=120, cells=(90, 90), genes=5))
    rng, donors = np.random.default_rng(0), cells.obs["donor"].cat.codes.to_numpy()
    levels = (donors if kind == "donors" else np.arange(cells.n_obs)) % 3
    cells.obs["type"] = np.array(list("ABC"))[levels]
    dosages = cohort.dosages[cohort.variants["variant"].isin(planted)][:, donors].T
    rates = np.exp(0.7 * (dosages - 1) * (levels == 0)[:, None])
    cells.X = rng.poisson(rates * cells.obs[["total_molecules"]].to_numpy() / 2000)
    with fitted(cohort, SETTINGS, cells, by="type" if kind == "groups" else None) as study:
        rows = study.scan(context="type", traits="mean").interactions
    hits = rows.groupby("level")["qvalue"].agg(lambda qvalues: (qvalues <= 0.05).sum())
    assert hits.to_dict() == {"A": 5, "B": 0, "C": 0}
    assert rows.loc[rows["level"] != "A", "pvalue"].median() < 1e-3
