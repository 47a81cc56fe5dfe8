import json

import pytest

import varqtl
from verification.findings import Settings
from verification.power_predictions import mapped

GENE = {"molecules": 0.6, "dispersion": 0.4, "maf": 0.3, "alpha": 5e-6}


def test_the_command_prints_one_object_and_saves_the_curve(command, tmp_path):
    words = (
        "power --trait dispersion --donors 300 --cells 80 --molecules 0.6 --dispersion 0.4 "
        "--effect 0.3 --maf 0.3 --donor-sd 0.15 --alpha 5e-6 --json --plot"
    )
    plan = json.loads(command(*words.split(), tmp_path / "power.svg").stdout)
    assert plan["power"] == pytest.approx(plan["paper_power"], abs=0.11)
    assert "<svg" in (tmp_path / "power.svg").read_text(encoding="utf-8")


def test_a_prediction_is_what_map_finds():
    design = GENE | {"trait": "mean", "donors": 100, "cells": 20, "effect": 0.2, "alpha": 1e-3}
    found = mapped(design, 300, Settings(False, 1, None, None)).mean()
    assert 0.2 < found < 0.8
    assert varqtl.power(**design).power == pytest.approx(found, abs=0.1)


@pytest.mark.parametrize("name", ["donors", "cells", "effect"])
def test_whichever_is_left_out_is_found(name):
    design = {"trait": "mean", "donors": 300, "cells": 80, "effect": 0.1}
    target = varqtl.power(**design).power
    plan = varqtl.power(**design | {name: None}, power=target - 1e-9)
    assert (plan.solved_for, getattr(plan, name)) == (name, pytest.approx(design[name], rel=1e-3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donors": 100}, "missing: --cells, --effect, --power"),
        ({"donors": 100, "cells": 50, "effect": 0.2, "power": 0.8}, "all four are given"),
        ({"donors": 100, "cells": 50, "effect": 0.2, "maf": 0.7}, "--maf is 0.7"),
        ({"donors": 100, "cells": 50, "effect": 0.2, "trait": "variance"}, "mean, dispersion"),
        ({"donors": 100, "effect": 0.01, "power": 0.8, "trait": "mean"}, "Raise --donors"),
    ],
)
def test_a_question_without_an_answer_is_refused(options, message):
    with pytest.raises(varqtl.InputError, match=message):
        varqtl.power(**options)


def test_a_shallow_pilot_shows_the_whole_spread_of_its_donors(tmp_path):
    gene = {"molecules": (0.1, 0.1), "donor_sd": 0.4, "mean_qtls": 0, "dispersion_qtls": 0}
    files = varqtl.simulate(tmp_path, donors=40, cells=80, genes=200, covariates=0, **gene)
    pilot = varqtl.fit(
        files.cells, donor="donor", size_factor="total_molecules", out=tmp_path / "p"
    )
    plan = varqtl.power(pilot, trait="mean", donors=300, cells=80, effect=0.15)
    assert plan.groups["donor_sd"][0] == pytest.approx(0.4, rel=0.15)


def test_a_pilot_gives_back_the_genes_it_was_drawn_from(tmp_path):
    gene = {"molecules": (2, 2), "dispersion": (0.5, 0.5), "donor_sd": 0.2}
    nothing = {"mean_qtls": 0, "dispersion_qtls": 0, "batches": 1, "covariates": 0}
    files = varqtl.simulate(tmp_path, donors=30, cells=200, genes=60, **gene, **nothing)
    pilot = varqtl.fit(
        files.cells, donor="donor", size_factor="total_molecules", out=tmp_path / "p"
    )
    asked = {"trait": "mean", "donors": 300, "cells": 40, "effect": 0.11}
    plan = varqtl.power(pilot, **asked)
    assert plan.groups["donor_sd"][0] == pytest.approx(0.2, rel=0.15)
    assert plan.genes["dispersion"].median() == pytest.approx(0.5, rel=0.1)
    truth = varqtl.power(**asked, molecules=2, dispersion=0.5, donor_sd=0.2)
    assert plan.power == pytest.approx(truth.power, abs=0.15)
    # Donors that differ make more donors worth more than more cells.
    assert plan.best_split["cells"] < 40
    assert plan.best_split["donors"] * plan.best_split["cells"] <= 12_000
    assert varqtl.plot.power_curve(plan).get_xlabel() == "Donors"


def test_a_solved_study_has_the_power_that_was_asked_for():
    design = {"cells": 50, "molecules": 2, "donors": 200, "alpha": 1e-3}
    plan = varqtl.power(**design, power=0.8)
    assert plan.power_se is not None
    assert plan.summary().splitlines()[1].startswith("Power 0.80")
    assert varqtl.power(**design, effect=plan.effect, seed=1).power == pytest.approx(0.8, abs=0.09)
