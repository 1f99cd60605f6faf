"""Reports and exports of large stores. It needs 17 GB of disk.

python -m benchmarks.reports
"""

import contextlib
import tempfile
from pathlib import Path

from benchmarks.measuring import NEON, measure
from neon_hpc.store.disk import folder_bytes
from tests.helpers import python_campaign

FIELDS = """
    import numpy as np
    def f(x):
        wave = np.exp(1j * x * np.linspace(0, 1, 1000))
        return {"field": np.outer(wave, wave), "power": x}
"""
WAVES = "import cmath\ndef f(x, y, wavelength): return {'t': y * cmath.exp(1j * x / wavelength), 'sum': x + y}"
HUNDRED = "{start: 1, stop: 3, count: 100}"


def timed(name, exports):
    measure(*NEON, "run", "c.yaml", "--store", "store")
    print(f"{name}: {folder_bytes(Path('store')) / 1e9:.2f} GB")
    for arguments in (["report", "store"], *(["export", "store", "-o", f"out.{suffix}"] for suffix in exports)):
        found = measure(*NEON, *arguments)
        print(f"  {' '.join(arguments)}: {found.seconds:.1f} s, {found.peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        python_campaign(FIELDS, "x: {start: 1, stop: 50, count: 512}")
        timed("512 fields of 16 MB", ["nc"])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        python_campaign(WAVES, f"x: {HUNDRED}, y: {HUNDRED}, wavelength: {HUNDRED}")
        timed("A million cases on a grid", ["csv", "parquet", "nc"])
        python_campaign(WAVES, "", "sample: {count: 1000000, ranges: {x: [1, 3], y: [1, 3], wavelength: [1, 3]}}")
        timed("A million sampled cases", ["csv", "parquet", "nc"])
