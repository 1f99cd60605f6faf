"""Fields in shards, on a real Ray, under kills and beside a reader. benchmarks/fields.py does the same at full size."""

import neon_hpc
from tests.store.kills import count_files, sweep_with_kills


def test_kills_lose_no_field_and_xarray_can_read_all_along(folder):
    observed = sweep_with_kills(30, 40, ["worker", "driver"], seconds=0.02)
    assert neon_hpc.status("store")["stages"]["scan"]["done"] == 1200
    assert count_files("store/scan") == neon_hpc.plan("c.yaml", "store")["store_files"]
    assert observed.most_files < 250
