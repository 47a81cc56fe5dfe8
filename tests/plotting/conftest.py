import pytest
from matplotlib.figure import Figure

from tests.plotting.folders import folders_in


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return folders_in(tmp_path_factory.getbasetemp())


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def drawn():
    """Return the points of each of the axes' lines that has a given id."""
    return lambda ax, gid: [line.get_xydata() for line in ax.lines if line.get_gid() == gid]
