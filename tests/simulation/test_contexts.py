import pytest

import varqtl


def test_simulated_interactions_are_found_at_their_size(tmp_path):
    sizes = {"donors": 80, "cells": 60, "genes": 5, "mean_qtls": 1, "dispersion_qtls": 0}
    study = varqtl.simulate(tmp_path / "in", **sizes, interactions=3, interaction_effect=0.6)
    assert "--context state,condition,sex" in study.summary()
    fits = varqtl.fit(study.cells, donor="donor", size_factor="total_molecules", out=tmp_path / "o")
    files = {"genotypes": study.genotypes, "genes": study.genes}
    rows = varqtl.map(fits, **files, context="state,condition,sex").interactions
    found = study.interactions.merge(rows, on=["gene_id", "trait", "context"])
    assert (len(study.truth), len(found)) == (1, 3)
    assert (found["qvalue"] < 0.01).all()
    assert list(found["beta"]) == pytest.approx(list(found["effect"]), rel=0.35)
