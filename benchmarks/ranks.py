"""The peak memory of each of four ranks, against that of one rank alone.

python -m benchmarks.ranks [grid] [quadrilaterals] [triangles] [meta_atom] [unit_cell] [--scale 0.5] [--ranks 4]
"""

import argparse
import json
import resource
import sys

import numpy as np

from benchmarks.measuring import environment, measure
from neon_hpc.compute import Compute
from neon_hpc.problems import (
    Absorber,
    Circle,
    Domain,
    Footprint,
    Helmholtz,
    HexagonalLattice,
    Layer,
    Material,
    MetaAtom,
    Pixels,
    PointSource,
    Rectangle,
    UnitCell,
)
from neon_hpc.solvers.base import solver_for

STEP, PML = 0.025, 30


def grid(scale):
    """A point source in 1500 × 1500 pixels of random permittivity."""
    count = round(1500 * scale)
    epsilon = np.pad(1 + 3 * np.random.default_rng(0).random((count - 2 * PML,) * 2), PML, constant_values=1)
    whole, inner = (0, count * STEP), (PML * STEP, (count - PML) * STEP)
    return Helmholtz(
        wavelength=1,
        order=1,
        shapes=(Pixels(x=whole, y=whole, values=epsilon),),
        sources=(PointSource(position=((count // 2 + 0.5) * STEP,) * 2),),
        domain=Domain(x=inner, y=inner),
        absorber=Absorber(thickness=PML * STEP),
    )


def quadrilaterals(scale):
    """A plane wave on a glass square of 60 wavelengths."""
    side = (-30 * scale, 30 * scale)
    return Helmholtz(wavelength=1, order=8, shapes=(Rectangle(x=side, y=side, material=Material(index=1.5)),))


def triangles(scale):
    """A plane wave on a glass rod of 50 wavelengths."""
    return Helmholtz(wavelength=1, order=6, shapes=(Circle(radius=25 * scale, material=Material(index=1.5)),))


def meta_atom(scale):
    """A square silicon pillar, at a high order."""
    shape = Footprint(kind="rectangle", length=0.5, width=0.5)
    silicon = Material(index=3.5)
    order = round(5 * scale)
    return MetaAtom(wavelength=1.55, period=0.8, height=1.2, shape=shape, material=silicon, order=order, method="fem")


def unit_cell(scale):
    """Two layers of silicon posts on a hexagonal lattice, one with sloped walls, lit obliquely."""
    silicon = Material(index=3.5)
    lower = Layer(thickness=0.6, shapes=(Circle(radius=0.3, sidewall_angle=5, material=silicon),))
    upper = Layer(thickness=0.6, shapes=(Circle(center=(0.3, 0.1), radius=0.2, material=silicon),))
    lattice = HexagonalLattice(hexagonal=1)
    order = round(5 * scale)
    return UnitCell(wavelength=1.55, lattice=lattice, angle=20, layers=(lower, upper), order=order, method="fem")


PROBLEMS = {make.__name__: make for make in (grid, quadrilaterals, triangles, meta_atom, unit_cell)}


def contend(name, scale):
    """Solve as one of the ranks, and sample the field as a sweep does that keeps it."""
    from mpi4py.MPI import COMM_WORLD

    problem = PROBLEMS[name](scale)
    solver = solver_for(problem)
    spans = solver.field_extent(problem).spans
    axes = {axis: np.linspace(*span, round(250_000 ** (1 / len(spans)))) for axis, span in spans.items()}
    values = solver.solve_and_sample(problem, Compute(COMM_WORLD), axes)
    peaks = COMM_WORLD.gather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
    if COMM_WORLD.rank == 0:
        print(json.dumps({"peaks": peaks, "norm": float(np.linalg.norm(values["field"]))}))


def main():
    from neon_hpc.runtime.mpi import mpi_launcher

    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rank:
        contend(*arguments.names, arguments.scale)
        return
    for name in arguments.names:
        command = [sys.executable, "-m", __spec__.name, name, "--scale", arguments.scale, "--as-rank"]
        alone, shared = (
            json.loads(measure(*mpi_launcher(), "-n", count, *command, env=environment()).output)
            for count in (1, arguments.ranks)
        )
        problem = PROBLEMS[name](arguments.scale)
        solver = solver_for(problem)
        foreseen = solver.cost(problem).bytes_on(arguments.ranks) + arguments.ranks * solver.process_bytes
        peaks = np.array(shared["peaks"]) / 1e9
        peak_alone = alone["peaks"][0] / 1e9
        print(f"{name}: one rank {peak_alone:.2f} GB; {arguments.ranks} ranks {peaks.round(2)} GB")
        print(f"  the largest is {peaks.max() / peak_alone:.3f} of one rank")
        print(f"  their sum is {peaks.sum():.2f} GB, and a plan foresees {foreseen / 1e9:.2f} GB")
        print(f"  the fields differ by {abs(shared['norm'] / alone['norm'] - 1):.0e} in their norm", flush=True)


if __name__ == "__main__":
    main()
