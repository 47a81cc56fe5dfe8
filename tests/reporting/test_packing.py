from decimal import Decimal

import numpy as np

from varqtl.reporting.packing import rounded


def test_a_number_is_rounded_once():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-8, 6, 20_000)
    numbers = np.append(numbers, [0.478523, 1.449e-7, 9.96e-4, 1.002e-3, 0.99996, 2.3e-308, 0])
    codes, texts = rounded(np.append(numbers, np.nan))
    assert codes[-1] == -1
    shown = [texts[code] for code in codes[:-1]]
    assert shown[-7:] == ["0.479", "1.4e-7", "1.0e-3", "0.00100", "1.00", "2.3e-308", "0"]
    for number, text in zip(map(Decimal, numbers[:-1]), shown, strict=False):
        digits = 2 if abs(number) < 0.001 else 3
        assert Decimal(text) == round(number, digits - 1 - number.adjusted())
