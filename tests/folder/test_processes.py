import os
import threading
import time

import pytest

from varqtl import interrupts
from varqtl.folder.executors import shared


class Forever:
    """Never ends in a helper, and returns at once in the process that made it."""

    def __init__(self):
        self.home = os.getpid()

    def __call__(self, item):
        time.sleep(0.01 if os.getpid() == self.home else 3600)


def test_nobody_waits_for_a_helper_once_the_work_is_called_off(monkeypatch):
    stopping = threading.Event()
    stopping.set()
    monkeypatch.setattr(interrupts, "_worker", threading.local())
    interrupts.watch(stopping)
    with shared(Forever(), 1) as anywhere, pytest.raises(interrupts.Stopped):
        list(map(anywhere, range(100_000)))
