import pytest

from tests.cluster.sandbox import SLURM_PROGRAMS, empty_network, slurm_cluster, why_no_sandbox
from tests.helpers import require


@pytest.fixture(scope="module")
def slurm():
    """A real Slurm. Each file has its own, so no file sees the jobs of another lane."""
    reason = why_no_sandbox(SLURM_PROGRAMS)
    require(not reason, f"no test cluster: {reason}")
    with slurm_cluster() as sandbox:
        yield sandbox


@pytest.fixture
def network():
    """A network that holds loopback alone."""
    reason = why_no_sandbox()
    require(not reason, reason)
    with empty_network() as sandbox:
        yield sandbox
