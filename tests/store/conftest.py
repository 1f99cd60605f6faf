import pytest

from neon_hpc.store.root import Store


@pytest.fixture
def store(folder):
    store = Store("store", must_exist=False)
    store.describe({})
    return store
