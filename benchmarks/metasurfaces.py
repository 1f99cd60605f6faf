"""Time and memory for periodic patches of a designed mask, in green light along x, on one core.

python -m benchmarks.metasurfaces [SIDE ...]

The mask is the bundled designer's for a generated picture, with fabrication noise. Times include the error estimate.
"""

import resource
import sys
import time

import numpy as np
import torch

from benchmarks.measuring import on_one_thread
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.scenery import scenery
from neon_hpc.holography.scores import fabricated
from neon_hpc.problems import Metasurface, Pillars
from neon_hpc.solvers.metasurface.refinement import settled_waves
from neon_hpc.solvers.metasurface.resolution import PillarResolution
from neon_hpc.solvers.metasurface.scene import PillarScene

SHAPE = (384, 512)


def main(*sides):
    designer = Designer.load()
    bench = Bench(designer.optics, SHAPE)
    target = scenery(np.random.default_rng(0), SHAPE, channels=3)[None]
    made = fabricated(bench, designer.network(bench, target), seed=0)[0].numpy()
    for side in map(int, sides or (6, 12, 24, 48, 96)):
        length, width = np.moveaxis(made[150 : 150 + side, 200 : 200 + side], -1, 0)
        pillars = Pillars(length=length, width=width)
        problem = Metasurface(wavelength=0.532, period=0.4, height=0.6, material="TiO2", below="SiO2", pillars=pillars)
        started = time.perf_counter()
        scene = PillarScene.of(problem)
        waves, basis, estimate = settled_waves(scene, problem.tolerance, torch.device("cpu"), polarisations=(0,))
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1e3
        planned = PillarResolution.first(scene, problem.tolerance).cost(scene, polarisations=1)
        print(
            f"{side} × {side}: {seconds:.0f} s, {seconds / side**2 * 1e3:.0f} ms for a pillar, {waves.products} steps, "
            f"{peak / 1e9:.2f} GB, estimate {estimate:.4f}; planned {planned.seconds:.0f} s and "
            f"{planned.bytes / 1e9:.2f} GB; {basis.resolution}",
            flush=True,
        )


if __name__ == "__main__":
    on_one_thread()
    main(*sys.argv[1:])
