import os
import signal
from contextlib import ExitStack

os.environ.setdefault("OMP_NUM_THREADS", "1")
# Ray lowers the priority of its workers, which would then starve beside other lanes or on a busy machine.
os.environ.setdefault("RAY_worker_niceness", "0")

import pytest
from hypothesis import settings

pytest_plugins = ["tests.lanes"]

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_ray():
    """One local Ray, which `neon_hpc.run` uses because this process is connected to it."""
    from neon_hpc.runtime.ray_node import local_ray
    from neon_hpc.runtime.resources import Capacity
    from tests.helpers import start_ray_patiently

    on_terminate = signal.getsignal(signal.SIGTERM)
    with ExitStack() as stack:
        start_ray_patiently(lambda: stack.enter_context(local_ray(Capacity(2, 0, 8e9))))
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler would end one test, and not the session
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with a name as awkward as people's are."""
    path = tmp_path / "étude 1"
    path.mkdir()
    monkeypatch.chdir(path)
    return path
