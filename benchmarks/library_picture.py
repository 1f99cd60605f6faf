"""Draw docs/library.png: python -m benchmarks.library_picture runs/pillars.zarr"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import neon_hpc
from tests.helpers import ROOT

jxx = neon_hpc.open(sys.argv[1], "library").jxx.load()
figure, axes = plt.subplots(
    2, jxx.sizes["wavelength"], figsize=(11, 5.2), sharex=True, sharey=True, layout="constrained"
)
rows = [
    (np.abs, "viridis", (0, 1), "|Jxx|"),
    (lambda j: np.angle(j, deg=True), "twilight", (-180, 180), "phase of Jxx (°)"),
]
for row, (part, colours, (low, high), label) in zip(axes, rows, strict=True):
    for axis, wavelength in zip(row, jxx.wavelength.values, strict=True):
        values = part(jxx.sel(wavelength=wavelength).transpose("width", "length").values)
        mesh = axis.pcolormesh(jxx.length * 1e3, jxx.width * 1e3, values, cmap=colours, vmin=low, vmax=high)
        axis.set(aspect="equal", title=f"{wavelength * 1e3:.0f} nm")
    figure.colorbar(mesh, ax=row, label=label)
figure.supxlabel("length (nm)")
figure.supylabel("width (nm)")
figure.savefig(ROOT / "docs/library.png", dpi=90)
