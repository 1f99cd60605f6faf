"""An array of pillars on a GPU."""

import numpy as np

from neon_hpc.problems import Material, Metasurface, Pillars
from neon_hpc.solvers.metasurface.solution import MetasurfaceSolution
from tests.gpu.comparing import CPU


def test_an_open_array_of_turned_pillars(on_gpu):
    pillars = Pillars(length=[[0.25, 0.15]], width=0.1, rotation=30)
    problem = Metasurface(
        wavelength=1, period=0.4, height=0.2, material=Material(index=2), pillars=pillars, angle=10, surround="glass"
    )
    solution, expected = on_gpu(lambda device: MetasurfaceSolution(problem, device)), MetasurfaceSolution(problem, CPU)
    for name in expected:
        np.testing.assert_allclose(solution[name], expected[name], atol=2e-3, err_msg=name)
