import threading
import time

import numpy as np
import pytest

from tests.reference.cohorts import varied_cohort
from tests.stats.model.comparison import fit
from varqtl import interrupts
from varqtl.folder.executors import Executor


@pytest.mark.parametrize("confounders", [{}, {"batch": np.arange(40) % 2}])
def test_an_interrupt_stops_the_fits_that_are_running(confounders):
    cohort = varied_cohort(np.random.default_rng(0), 3, [20, 20])
    cohort.confounders = confounders
    fit(cohort)
    begun, stopped = threading.Event(), []

    def task(item):
        if item == "interrupt":
            begun.wait()
            raise KeyboardInterrupt
        begun.set()
        try:
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline:
                fit(cohort)
        except interrupts.Stopped:
            stopped.append(item)

    with pytest.raises(KeyboardInterrupt):
        Executor(2).run(task, ["fit", "interrupt"], "Fitting")
    assert stopped == ["fit"]
    interrupts.check()
