"""A store of each released format opens, whole, and is not computed again."""

import shutil
from pathlib import Path

import numpy as np

import neon_hpc
from tests.physics.references import stack


def test_format_1(folder):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"))
    assert [stage["done"] for stage in neon_hpc.status("store")["stages"].values()] == [2, 1]
    assert [stage["failed"] for stage in neon_hpc.status("store")["stages"].values()] == [0, 1]
    slab = neon_hpc.open("store", "slab").load()
    np.testing.assert_allclose(slab.t, [stack(0.8, [(4, thickness)])[0] for thickness in (0.1, 0.2)], atol=1e-7)
    assert slab.field.notnull().all()
    assert "ZeroDivisionError" in neon_hpc.open("store", "mine").error.values[0]
    assert neon_hpc.plan("c.yaml", "store")["stages"]["mine"]["new"] == 0
