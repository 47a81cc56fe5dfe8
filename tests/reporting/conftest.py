from functools import cache

import pytest

import varqtl
from tests.plotting.folders import folders_in


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return folders_in(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def report_of():
    """Return the path of a folder's report, which is written once."""
    return cache(lambda results: varqtl.report(results).path / "report.html")
