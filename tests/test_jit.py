import gc
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

import varqtl
from varqtl.jit import borrowed, kernel, larger, smaller, subroutine
from varqtl.stats.model.elementary import exp, log


@subroutine
def _sum(x):
    total = 0.0
    for j in range(len(x)):
        total += log(exp(x[j]))
    return total


def test_borrowed_arrays_are_the_kernels_own_and_are_not_kept(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @kernel
    def add_rows(nested, out):
        (rows, factor), out = borrowed((nested, out))
        for row in range(len(rows)):
            out[row] = factor * _sum(rows[row, 1:])

    rows, out = np.arange(12.0).reshape(3, 4).copy(), np.zeros(3)
    add_rows((rows, 2), out)
    gc.collect()
    references = sys.getrefcount(rows), sys.getrefcount(out)
    add_rows((rows, 3), out)
    assert (sys.getrefcount(rows), sys.getrefcount(out)) == references
    assert out == pytest.approx(3 * rows[:, 1:].sum(axis=1))
    assert gc.isenabled()


def test_larger_and_smaller_choose_as_python_does():
    both = numba.njit(lambda a, b: (larger(a, b), smaller(a, b)))
    for a, b in [(1, -2), (np.uint32(2**31), -1), (3, 3.5), (np.nan, 1.0), (1.0, np.nan)]:
        np.testing.assert_equal(both(a, b), (max(a, b), min(a, b)))


def test_an_edit_to_an_imported_constant_reaches_a_cached_kernel(tmp_path):
    (tmp_path / "doubling.py").write_text(
        "from varqtl.factor import FACTOR\nfrom varqtl.jit import kernel\n"
        "@kernel\ndef scaled(x):\n    return FACTOR * x\n"
    )
    code = "import varqtl as v; v.__path__.append('.'); import doubling; print(doubling.scaled(1))"
    for factor in (2, 30):
        (tmp_path / "factor.py").write_text(f"FACTOR = {factor}\n")
        assert int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) == factor


def test_without_the_compiler_a_command_ends_with_one_message(tmp_path):
    cells = varqtl.simulate(tmp_path / "study", donors=5, genes=3).cells
    words = ["fit", cells, "--donor", "donor", "--size-factor", "sum", "--out", tmp_path / "out"]
    ended = subprocess.run(
        [sys.executable, "-m", "varqtl", *words],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode
    assert "NUMBA_DISABLE_JIT is set" in ended.stderr
    assert "Traceback" not in ended.stderr
