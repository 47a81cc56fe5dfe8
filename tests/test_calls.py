import numpy as np
import pytest

from varqtl.calls import MISSING, as_calls, as_dosages, packed_calls, unpacked_calls


def test_calls_and_dosages_turn_into_each_other():
    calls = np.array([[0, 1, 2, MISSING]], np.uint8)
    dosages = np.array([[0, 1, 2, np.nan]], np.float32)
    for values in (calls, dosages):
        np.testing.assert_array_equal(as_dosages(values), dosages, strict=True)
        np.testing.assert_array_equal(as_calls(values), calls, strict=True)
    assert as_calls(np.float32([0.49, 0.5, 1.6])).tolist() == [0, 1, 2]


@pytest.mark.parametrize("n_samples", [1, 4, 7, 1001])
def test_packed_calls_are_numpys_bits_and_come_back(n_samples):
    calls = np.random.default_rng(n_samples).integers(4, size=(300, n_samples), dtype=np.uint8)
    bits = np.unpackbits(calls[..., None], axis=2, count=2, bitorder="little").reshape(300, -1)
    packed = packed_calls(calls)
    np.testing.assert_array_equal(packed, np.packbits(bits, axis=1, bitorder="little"), strict=True)
    np.testing.assert_array_equal(unpacked_calls(packed, n_samples), calls, strict=True)
