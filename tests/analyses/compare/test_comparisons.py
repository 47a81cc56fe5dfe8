import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.analyses.compare.plan import find_reference
from varqtl.readers.columns import as_labels
from verification.conditions import simulated


def level_of(values, reference):
    units = pd.DataFrame({"condition": as_labels(pd.Series(values))})
    return find_reference(units, "dose", reference, "cells.h5ad")


@pytest.mark.parametrize(
    ("values", "references", "level"),
    [
        ([0.0, 0.5], ["0.0", "0", 0, 0.0, np.float32(0)], "0"),
        ([0.0, 0.5], ["0.50", ".5", 0.5], "0.5"),
        (["0.0", "0.5"], [0, "0"], "0.0"),
        (np.float32([0.1, 0.2]), [0.1, "0.1", np.float32(0.1)], str(float(np.float32(0.1)))),
        ([True, False], [True, np.True_, "true", "TRUE", 1], "True"),
        ([0, 1], [True, 1.0], "1"),
        (["01", "1"], ["01"], "01"),
    ],
)
def test_a_reference_is_found_by_its_value(values, references, level):
    assert {level_of(values, reference) for reference in references} == {level}


@pytest.mark.parametrize(
    ("values", "reference"), [([0.5, 1.0], 0.0), (["01", "1"], 1.0), ([20240104, 1], 20240103)]
)
def test_another_number_is_neither_taken_nor_suggested(values, reference):
    with pytest.raises(varqtl.InputError, match=r"not a level of dose.*Name one of them"):
        level_of(values, reference)


def test_a_dose_of_zero_is_a_reference(tmp_path):
    cells = simulated("paired", 4, ["same"] * 3, np.random.default_rng(0), molecules=(3, 10))
    cells.obs["dose"] = np.where(cells.obs["condition"] == "a", 0.0, 0.5)
    study = {"donor": "donor", "condition": "dose", "size_factor": "total", "no_report": True}
    results = varqtl.compare(cells, **study, reference=0.0, out=tmp_path)
    assert set(results.comparison["level"]) == {"0.5"}
    assert results.record["compare"]["reference"] == "0"
