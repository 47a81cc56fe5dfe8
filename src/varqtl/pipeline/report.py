"""`report`: one HTML file about whatever a folder holds."""

from varqtl.folder.atomic import atomic
from varqtl.folder.executors import start_executor
from varqtl.folder.folder import Folder
from varqtl.folder.record import REPORT_DUE
from varqtl.options import Arguments
from varqtl.progress import log
from varqtl.results.opened import Results, folder_of
from varqtl.results.ownership import REPORT, is_our_report


def report(given: Arguments) -> Results:
    return write_report(folder_of(given["folder"]))


def write_report(folder: Folder) -> Results:
    # Loading matplotlib takes a while, and commands that draw nothing import this module too.
    from varqtl.reporting.page import render

    results = Results(folder)
    with results.folder.locked(), start_executor(threads=1):
        folder.check_report()
        results.check_whole()
        log.info("Writing the report")
        page = render(results)
        with atomic(results.path / REPORT) as temporary:
            temporary.write_text(page, encoding="utf-8", errors="replace")
        record = results.record
        if record.pop(REPORT_DUE, False):
            results.folder.save(record)
    return results


def asks_for_report(given: Arguments) -> bool:
    """Tell whether a command writes a folder of its own, which then gets a report."""
    return "out" in given and not given["no_report"]


def with_current_report(folder: Folder, given: Arguments | None = None) -> Results:
    """Open the results, after writing their report if they have or had one, or it is asked for."""
    results = Results(folder)
    due = REPORT_DUE in results.record and not (folder.path / REPORT).exists()
    had = due or is_our_report(folder.path)
    return write_report(folder) if had or (given and asks_for_report(given)) else results
