import sys

import pytest

from neon_hpc import plugins
from neon_hpc.solvers.base import solvers_of
from neon_hpc.stages.base import stage_class


@pytest.fixture
def use_packages(monkeypatch):
    """Gives a function that puts a folder of installed packages on Python's path until the test ends."""
    folders = []

    def forget_kinds():
        for lookup in (plugins.offered, solvers_of, stage_class):
            lookup.cache_clear()

    def use(folder):
        monkeypatch.syspath_prepend(folder)
        folders.append(str(folder))
        forget_kinds()

    yield use
    forget_kinds()
    for name, module in list(sys.modules.items()):
        if name.startswith("neon_") and str(vars(module).get("__file__")).startswith(tuple(folders)):
            del sys.modules[name]
