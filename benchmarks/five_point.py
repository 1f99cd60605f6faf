"""A point source in 1000 × 1000 pixels of random permittivity, against Ceviche with PARDISO.

python -m benchmarks.five_point
"""

import json
import resource
import sys
import tempfile
import time

import numpy as np

from benchmarks.grating_peers import import_ceviche
from benchmarks.measuring import environment, measure

COUNT, STEP, PML, REPEATS = 1000, 0.025, 30, 3
INSIDE = slice(PML + 5, -PML - 5)


def permittivity():
    """Random inside, and uniform in the absorbers, where the two solvers' profiles differ."""
    return np.pad(1 + 3 * np.random.default_rng(0).random((COUNT - 2 * PML,) * 2), PML, constant_values=1)


def by_ceviche():
    ceviche, epsilon, source = import_ceviche(), permittivity(), np.zeros((COUNT, COUNT), complex)
    source[COUNT // 2, COUNT // 2] = 1
    started = time.perf_counter()
    field = ceviche.fdfd_ez(2 * np.pi * ceviche.constants.C_0 * 1e6, STEP * 1e-6, epsilon, [PML, PML]).solve(source)[2]
    return time.perf_counter() - started, 1, lambda: field.conj()[INSIDE, INSIDE]


def by_neon():
    from mpi4py.MPI import COMM_WORLD

    from neon_hpc import solve
    from neon_hpc.problems import Absorber, Domain, Helmholtz, Pixels, PointSource

    centres, whole, inner = (np.arange(COUNT) + 0.5) * STEP, (0, COUNT * STEP), (PML * STEP, (COUNT - PML) * STEP)
    problem = Helmholtz(
        wavelength=1,
        order=1,
        shapes=(Pixels(x=whole, y=whole, values=permittivity(), axes="xy"),),
        sources=(PointSource(position=(centres[COUNT // 2],) * 2),),
        domain=Domain(x=inner, y=inner),
        absorber=Absorber(thickness=PML * STEP),
    )
    started = time.perf_counter()
    solution = solve(problem, COMM_WORLD)
    assert solution.mesh.node_count == COUNT**2
    return time.perf_counter() - started, COMM_WORLD, lambda: solution.field(centres[INSIDE, None], centres[INSIDE])


def contend(name, folder):
    seconds, comm, field = {"ceviche": by_ceviche, "neon": by_neon}[name]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if name == "neon":
        peak = comm.allreduce(peak)
        if comm.rank:
            return
    np.save(f"{folder}/{name}.npy", field())
    print(json.dumps([seconds, peak]))


def main():
    from neon_hpc.runtime.mpi import mpi_launcher

    settings = [("ceviche", 1, 1), ("neon", 1, 1), ("ceviche", 1, 2), ("neon", 1, 2), ("neon", 2, 1)]
    results = {setting: [] for setting in settings}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(REPEATS):
            for name, ranks, threads in settings:
                launcher = [*mpi_launcher(), "-n", ranks] if ranks > 1 else []
                command = [*launcher, sys.executable, "-W", "ignore", "-m", __spec__.name, name, folder]
                results[name, ranks, threads].append(json.loads(measure(*command, env=environment(threads)).output))
        ours, theirs = (np.load(f"{folder}/{name}.npy") for name in ("neon", "ceviche"))
    for (name, ranks, threads), runs in results.items():
        (seconds, peak), peer = np.min(runs, axis=0), np.min(results["ceviche", 1, ranks * threads], axis=0)
        print(f"{name:8} ranks {ranks}, threads {threads}: {seconds:5.2f} s, {peak / 1e9:.2f} GB;", end=" ")
        print(f"{peer[0] / seconds:.2f}× Ceviche's speed on as many cores, in {peak / peer[1]:.2f} of its memory")
    print(
        f"correlation of the fields: {abs(np.vdot(ours, theirs)) / np.linalg.norm(ours) / np.linalg.norm(theirs):.8f}"
    )


if __name__ == "__main__":
    contend(*sys.argv[1:]) if sys.argv[1:] else main()
