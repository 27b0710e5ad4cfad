import pytest

from tests.conftest import require_dependency
from tests.support.postgres import find_bin_directory, run_cluster


@pytest.fixture
def cluster():
    """A dedicated PostgreSQL server, which the test may stop."""
    require_dependency(find_bin_directory(), "PostgreSQL's server programs are not installed")
    with run_cluster() as running_cluster:
        yield running_cluster
