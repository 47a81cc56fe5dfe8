import numpy as np

from varqtl.calls import MISSING, as_calls, as_dosages


def test_calls_and_dosages_turn_into_each_other():
    calls = np.array([[0, 1, 2, MISSING]], np.uint8)
    dosages = np.array([[0, 1, 2, np.nan]], np.float32)
    for values in (calls, dosages):
        np.testing.assert_array_equal(as_dosages(values), dosages, strict=True)
        np.testing.assert_array_equal(as_dosages(values, np.zeros_like(dosages)), dosages)
        np.testing.assert_array_equal(as_calls(values), calls, strict=True)
    assert as_calls(np.float32([0.49, 0.5, 1.6])).tolist() == [0, 1, 2]
