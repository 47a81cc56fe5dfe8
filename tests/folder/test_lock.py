import errno
import fcntl
import os
import subprocess
import sys

import pytest

from varqtl import InputError
from varqtl.folder import lock

HOLDER = """
import errno, fcntl, pathlib, socket, sys
def flock(*_): raise OSError(errno.ENOLCK, "")
fcntl.flock = flock
if sys.argv[2]: socket.gethostname = lambda: sys.argv[2]
from varqtl.folder import lock
lock.LEASE_SECONDS = 1.5
with lock.holding(pathlib.Path(sys.argv[1]), ""): print(flush=True); input()
"""


def without_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.5)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_serves(tmp_path, monkeypatch, number):
    without_flock(monkeypatch, number)
    with lock.holding(tmp_path, "") as outer, lock.holding(tmp_path, "") as inner:
        assert (outer, inner) == (True, False)
    assert not (tmp_path / "run.lease").exists()


@pytest.mark.parametrize("machine", ["", "another-node"])
def test_a_lease_holds_while_its_run_lives_and_no_longer(tmp_path, monkeypatch, machine):
    without_flock(monkeypatch, errno.ENOLCK)
    words = [sys.executable, "-c", HOLDER, tmp_path, machine]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        refusal = pytest.raises(InputError, match=r"another run.*run\.lease")
        with refusal, lock.holding(tmp_path, ""):
            pass
        other.kill()
    assert (tmp_path / "run.lease").exists()
    with lock.holding(tmp_path, "") as outer:
        assert outer
