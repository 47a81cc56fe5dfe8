"""Run a command in a process of its own, and measure it."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

VARQTL = [sys.executable, "-m", "varqtl"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Cost(NamedTuple):
    seconds: float
    peak_gib: float
    output: str
    cpu_seconds: float


def measure(*words, **variables):
    """Return the wall time, the peak resident memory, the output and the CPU time of a command."""
    start = time.perf_counter()
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, words)), env=os.environ | variables, **settings) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"{words} failed:\n{output}")
    # Linux counts kibibytes, and macOS bytes.
    peak = usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    return Cost(seconds, peak, output, usage.ru_utime + usage.ru_stime)
