import pytest

from neon_hpc.holography.designer import Designer


@pytest.fixture(scope="package")
def bundled():
    return Designer.load()


@pytest.fixture(scope="package")
def library(bundled):
    return bundled.optics.library
