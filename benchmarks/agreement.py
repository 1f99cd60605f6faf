"""Agreement with other people's five-point solvers: Ceviche's fields, and the labels of the PEDS benchmark.

python -m benchmarks.agreement [PEDS.csv]

PEDS.csv has the columns w1 … w10, frequency, t_re and t_im: the Maxwell(10) data of Pestourie, Mroueh, Rackauckas, Das
and Johnson, Nature Machine Intelligence (2023), doi:10.1038/s42256-023-00761-y.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import neon_hpc
from benchmarks.grating_peers import import_ceviche
from benchmarks.measuring import on_one_thread
from neon_hpc.problems import Absorber, Domain, Helmholtz, Pixels, PointSource

LABELS = 100
LABEL_UNIT = -0.10161943423814 + 0.33187625392181j
PEDS_CAMPAIGN = """
problems:
  cell:
    kind: helmholtz
    wavelength: 1 / frequency
    period: 0.95
    order: 1
    above: {index: 1.45}
    shapes:
      - {kind: pixels, x: [0, 0.95], y: [-1.9875, 19.0125], file: maps.npy, layer: design}
    sources: [{kind: line, y: 16}]
    probes: [{kind: line, name: monitor, y: 1}]
    domain: {y: [0, 17]}
    absorber: {thickness: 2}
stages:
  labels: {kind: sweep, problem: cell, cases: cases.csv}
"""


def correlation_with_ceviche(polarization, step):
    """A point source beside a rod and a block, in a window of 3 µm."""
    ceviche, count, pml = import_ceviche(), round(4.5 / step), round(0.75 / step)
    x = (np.arange(count) + 0.5) * step
    epsilon = (
        1
        + 3.0 * (np.hypot(x[:, None] - 2.6, x - 2.3) < 0.4)
        + 1.1 * ((abs(x[:, None] - 1.6) < 0.2) & (abs(x - 2.8) < 0.5))
    )
    source, spot, inside = np.zeros((count, count), complex), round(1.5 / step), slice(pml, -pml)
    source[spot, spot] = 1
    simulation = ceviche.fdfd_ez if polarization == "Ez" else ceviche.fdfd_hz
    theirs = (
        simulation(2 * np.pi * ceviche.constants.C_0 * 1e6, step * 1e-6, epsilon, [pml, pml]).solve(source)[2].conj()
    )
    # Ceviche puts Hz on a pixel's corner, and takes each face's permittivity from the two pixels before it.
    offset = 0.0 if polarization == "Ez" else -step / 2
    problem = Helmholtz(
        wavelength=1,
        polarization=polarization,
        order=1,
        shapes=(Pixels(x=(0, 4.5), y=(0, 4.5), values=epsilon, axes="xy"),),
        sources=(PointSource(position=(x[spot] + offset,) * 2),),
        domain=Domain(x=(0.7, 3.8), y=(0.7, 3.8)),
        absorber=Absorber(thickness=0.7),
    )
    ours, theirs = neon_hpc.solve(problem).field(x[inside, None] + offset, x[inside] + offset), theirs[inside, inside]
    return abs(np.vdot(ours, theirs)) / np.linalg.norm(ours) / np.linalg.norm(theirs)


def peds_errors(table):
    rows = np.loadtxt(table, delimiter=",", skiprows=1, max_rows=LABELS)
    maps = np.full((len(rows), 840, 38), 1.45**2)
    maps[:, :292] = 1
    from_centre = abs(np.arange(38) - 18.5) - 0.5
    for hole in range(10):
        air = (rows[:, hole, None] / 0.05 - from_centre).clip(0, 1)
        maps[:, 306 + 43 * hole : 336 + 43 * hole] -= (1.45**2 - 1) * air[:, None]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "maps.npy", maps)
        (folder / "cases.csv").write_text(
            "design,frequency\n" + "".join(f"{i},{row[10]}\n" for i, row in enumerate(rows))
        )
        (folder / "peds.yaml").write_text(PEDS_CAMPAIGN)
        neon_hpc.run(folder / "peds.yaml", folder / "store")
        return abs(neon_hpc.open(folder / "store").monitor.values / LABEL_UNIT - (rows[:, 11] + 1j * rows[:, 12]))


if __name__ == "__main__":
    on_one_thread()
    warnings.simplefilter("ignore")
    for polarization, step in (("Ez", 0.025), ("Hz", 0.025), ("Hz", 0.0125), ("Hz", 0.00625)):
        print(
            f"Ceviche, {polarization}, pixels of {step}: correlation {correlation_with_ceviche(polarization, step):.8f}"
        )
    if sys.argv[1:]:
        print(f"PEDS: the largest error in {LABELS} labels is {peds_errors(sys.argv[1]).max():.1e}")
