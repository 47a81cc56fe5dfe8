"""Carry a command's requests out, with the report that goes with them."""

from collections.abc import Sequence
from pathlib import Path

from varqtl.analyses import ANALYSES
from varqtl.errors import InputError
from varqtl.folder.analysis import Analysis, Request
from varqtl.folder.commit import REPORT, refuse_to_replace
from varqtl.folder.executors import start_executor
from varqtl.folder.folder import Folder
from varqtl.folder.steps import carry_out, stage_report
from varqtl.options import Running
from varqtl.results import Results


def complete(
    folder: Folder, requests: Sequence[Request], running: Running, report: bool = False
) -> Results:
    """A report that the folder has is kept current. With `report`, it gets one if it has none."""
    ran = carry_out(ANALYSES, folder, requests, running, _render, report and not running.no_report)
    results = Results(folder)
    results.steps_taken = ran or [each.analysis.name for each in requests]
    return results


def reports_in(out: str | Path | None) -> bool:
    """Tell whether a scan gets a report, as it does in a folder of its own."""
    return out is not None


def write_report(folder: Folder) -> None:
    with folder.locked(), start_executor(threads=1):
        refuse_to_replace(folder.path, [REPORT], ())
        stage_report(folder, _render).replace(folder.path / REPORT)


def _render(folder: Folder) -> str:
    from varqtl.reporting.page import render  # matplotlib takes a while to load.

    return render(folder)


def folder_for(out: str | Path, analysis: Analysis, running: Running) -> Folder:
    """Return the folder for new fits. Those of `compare` are by condition, and serve no scan."""
    folder, compares = Folder(out), analysis.name == "compare"
    others = [
        name
        for name in folder.entries()
        if name not in ("fit", *running.drop) and (name == "compare") != compares
    ]
    if others:
        raise InputError(
            f"{folder.name}: it holds results of `{others[0]}`, which these fits cannot serve. "
            f"Choose another --out, or add --drop {','.join(others)}."
        )
    return folder
