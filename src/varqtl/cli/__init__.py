"""The command line: parse, call the API, print."""

import atexit
import errno
import gc
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from varqtl.cli.commands import COMMANDS
from varqtl.errors import CONTINUES, InputError, WorkLostError
from varqtl.version import __version__

_REMEDIES = {
    errno.ENOSPC: "Free some space and run the same command: it continues from the finished parts.",
    errno.EDQUOT: "Free some space and run the same command: it continues from the finished parts.",
    errno.EFBIG: "Raise the limit and run the same command: it continues from the finished parts.",
    errno.EACCES: "Check the permissions, or choose another path.",
    errno.EROFS: "Choose an --out that can be written.",
    errno.ENOTDIR: "Check the path.",
    errno.EISDIR: "Name a file.",
    errno.ENOENT: "If a results folder has lost it, copy that again, or use --overwrite.",
}


class _Refusal(click.ClickException):
    exit_code = 2


class _Terminated(SystemExit):
    """A batch system has called the run off."""


def _terminate(number: int, _: Any) -> None:
    raise _Terminated(128 + number)


@contextmanager
def _ending_in_order() -> Iterator[None]:
    """Let a batch system's SIGTERM unwind as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _Commands(click.Group):
    """Lists commands in the order of use, and turns bad input into one message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        log, handler = logging.getLogger("varqtl"), logging.StreamHandler()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            with _ending_in_order():
                return super().invoke(ctx)
        except InputError as error:
            raise _Refusal(str(error)) from error
        except WorkLostError as error:
            raise click.ClickException(str(error)) from error
        except (KeyboardInterrupt, _Terminated) as error:
            click.echo(f"Stopped. {CONTINUES}", err=True)
            sys.exit(getattr(error, "code", 128 + signal.SIGINT))
        except OSError as error:
            if isinstance(error, FileNotFoundError) and error.errno is None:  # Arrow's has none.
                raise _Refusal(f"{error}: no such file. {_REMEDIES[errno.ENOENT]}") from error
            if error.errno not in _REMEDIES:
                raise
            where = error.filename or "The results folder"
            raise _Refusal(f"{where}: {error.strerror}. {_REMEDIES[error.errno]}") from error
        finally:
            log.removeHandler(handler)


@click.group(
    cls=_Commands,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="varqtl")
def main() -> None:
    """Map the variants that change the mean, variance and dispersion of single-cell expression.

    Start with `varqtl demo`, then give `varqtl run` your own counts and genotypes.
    """
    # Most objects are the libraries' own, and searching them for cycles costs a second a run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
