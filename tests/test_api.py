import inspect

import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl import InputError
from varqtl.cli import main

COMMANDS = [name for name in main.commands if name != "plot"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_function_shows_each_keyword_and_its_command_each_default(name):
    declared = inspect.signature(getattr(varqtl, name)).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in declared.values())
    helps = {each.name: getattr(each, "help", "") for each in main.commands[name].params}
    for keyword, each in declared.items():
        assert keyword in helps
        if type(each.default) in (int, float, str):
            assert helps[keyword].endswith(f"[default: {each.default}]")


@pytest.mark.parametrize("option", [("traits", "mean"), ("fdr", 0.1), ("conditional", True)])
def test_the_control_refuses_what_it_cannot_honour(scanned, command, option):
    with pytest.raises(TypeError, match=option[0]):
        varqtl.control(scanned, **dict([option]))
    assert command("control", scanned.path, f"--{option[0]}", option[1]).exit_code == 2


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        ("fits", "group"),
        ("fits", "donor"),
        ("confounders", "group"),
        ("nominal", "group"),
        ("nominal", "trait"),
    ],
)
def test_a_filter_that_names_nothing_raises(scanned, table, kind):
    with pytest.raises(InputError, match=f"no {kind} 'typo'. Choose from"):
        getattr(scanned, table)(**{kind: ["typo"]})


def test_changing_a_table_leaves_the_results_as_they_are(scanned):
    before, mine = scanned.qtls.copy(), scanned.qtls
    mine["qvalue"] = 1.0
    pd.testing.assert_frame_equal(scanned.qtls, before)
    assert len(scanned.hits)


def test_numpy_values_are_taken_as_pythons(scanned, map_arguments, tmp_path):
    values = {"permutations": np.int32(20), "maf": np.float32(0.25), "threads": np.int64(1)}
    values["gene_list"] = np.array(["gene04", "gene05"])
    step = varqtl.control(scanned, **values, shuffles=np.int64(2), out=tmp_path / "a").record
    assert (step["control"]["options"]["shuffles"], step["control"]["options"]["maf"]) == (2, 0.25)
    study = varqtl.simulate(
        tmp_path / "b", donors=np.int64(3), cells=np.array([2, 4]), genes=np.int8(2)
    )
    assert len(study.truth) == 2
