"""Four cells by the modal method, side by side with fmmax and meent at equal accuracy, on one core.

python -m benchmarks.cells [posts] [fin] [conical] [PATTERN.npy ...]

The patterns are silicon metagratings of 45 × 118 pixels, from invrs-gym's leaderboard. One setting must serve them all,
as it must serve all the designs that an optimiser passes through.

Each solver climbs a ladder of settings. It is timed at the first that meets the accuracy, if the next two do so too,
so that none passes by luck. A peer stops once it is slower than one that has passed. The peers work in single
precision, and get their rasters and their compiling for nothing. Ours is also timed at its default settings, which
include an estimate of the error. Times are CPU times.
"""

import os
import sys
import time
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmarks.cell_peers import Fmmax, Meent, RasterCell, ellipse, largest_difference, raster, rectangle
from benchmarks.measuring import on_one_thread
from neon_hpc.problems import (
    Ellipse,
    Footprint,
    HexagonalLattice,
    Layer,
    Material,
    MetaAtom,
    Pixels,
    Rectangle,
    UnitCell,
)
from neon_hpc.solvers import modal

SILICON = 3.45**2
# A peer that takes longer than this for a cell is not refined further, and its time is a lower bound.
LONGEST_SECONDS = 15
PASSES_IN_A_ROW = 3


@dataclass
class Contest:
    """Cells in both forms, and how near their answers must come to `answers`.

    `aspect` is the ratio of the orders along x and y that meent needs.
    """

    ours: list
    theirs: list
    answers: list
    accuracy: float
    aspect: float = 1.0
    meent_backends = ("numpy",)

    def by_us(self, cells, orders):
        return modal.solve_together([replace(cell, orders=orders) for cell in cells])

    def by_peer(self, cells, peer):
        return map(peer.solve, cells)

    def error(self, result, answer):
        return largest_difference(result, answer)


class GradientContest(Contest):
    meent_backends = ("torch",)

    def by_us(self, cells, orders):
        return (self.value_and_gradient(cell, orders) for cell in cells)

    def value_and_gradient(self, cell, orders):
        values = torch.tensor(cell.layers[0].shapes[0].values, requires_grad=True)
        layer = replace(cell.layers[0], shapes=[Pixels(values=values, epsilon=(1, SILICON))])
        powers = modal.solve(replace(cell, layers=[layer], orders=orders), incident="x")["transmitted_orders_x"]
        power = powers[powers.shape[0] // 2 + 1, powers.shape[1] // 2]
        power.backward()
        return power.item(), values.grad

    def by_peer(self, cells, peer):
        return map(peer.value_and_gradient, cells)

    def error(self, result, answer):
        return abs(result[0] - answer)


def converged(cells):
    return modal.solve_together([replace(cell, tolerance=0.001) for cell in cells])


def metagratings(files):
    """The value and the gradient of a deflector's efficiency."""
    periods = (1.05 / np.sin(np.radians(50)), 0.525)
    ours, theirs, answers = [], [], []
    for pattern in (np.load(file).astype(float) for file in files):
        layer = Layer(thickness=0.325, shapes=[Pixels(values=pattern, epsilon=(1, SILICON))])
        ours.append(UnitCell(wavelength=1.05, period=periods, below=Material(index=1.45), layers=[layer]))
        theirs.append(
            RasterCell(1.05, tuple(map(tuple, np.diag(periods))), ((0.325, 1 + (SILICON - 1) * pattern),), 1.45**2)
        )
        answers.append(modal.solve(replace(ours[-1], orders=17), incident="x")["transmitted_orders_x"][2, 0].item())
    return GradientContest(ours, theirs, answers, 0.005, periods[0] / periods[1])


def posts():
    """A library of silicon posts on a hexagonal lattice. meent takes the rectangle that holds two of them."""
    lattice = ((0.8, 0), (0.4, 0.4 * 3**0.5))
    two_posts = ((0.8, 0), (0, 0.8 * 3**0.5))
    materials = {"below": Material(index=1.444), "material": Material(index=3.43)}
    ours, theirs = [], []
    for diameter in np.linspace(0.52, 0.2, 17):
        shape = Footprint(kind="circle", diameter=diameter)
        ours.append(
            MetaAtom(wavelength=1.55, lattice=HexagonalLattice(hexagonal=0.8), height=0.94, shape=shape, **materials)
        )
        post = [(ellipse(diameter, diameter), 3.43**2)]
        for_fmmax = RasterCell(1.55, lattice, ((0.94, raster(lattice, (256, 256), post)),), 1.444**2)
        on_rectangle = raster(lattice, (256, 444), post, drawn_on=two_posts)
        theirs.append({Fmmax: for_fmmax, Meent: replace(for_fmmax, layers=((0.94, on_rectangle),), drawn_on=two_posts)})
    # fmmax's error is 0.011 with 161 terms and 0.013 with 1,001, so 0.01 would be out of its reach.
    return Contest(ours, theirs, converged(ours), 0.015, 3**-0.5)


def fin():
    """The fin of crossed.yaml, turned by 15°, 30° and 45°."""
    lattice = ((0.325, 0), (0, 0.325))
    materials = {"below": Material(index=1.46), "material": Material(index=2.43)}
    ours, theirs = [], []
    for rotation in (30, 15, 45):
        shape = Footprint(length=0.25, width=0.095, rotation=rotation)
        ours.append(MetaAtom(wavelength=0.532, period=0.325, height=0.6, shape=shape, **materials))
        pixels = raster(lattice, (325, 325), [(rectangle(0.25, 0.095, rotation), 2.43**2)])
        theirs.append(RasterCell(0.532, lattice, ((0.6, pixels),), 1.46**2))
    return Contest(ours, theirs, converged(ours), 0.01)


def conical():
    """An ellipse and a lossy bar with no symmetry, lit at 25° from the normal and an azimuth of 40°."""
    lattice = ((0.6, 0), (0, 0.5))
    shapes = [
        Ellipse(center=(0.08, 0.06), length=0.34, width=0.18, rotation=25, material=Material(index=2.4)),
        Rectangle(x=(-0.26, -0.08), y=(-0.2, -0.08), rotation=-20, material=Material(index=3 + 0.05j)),
    ]
    light = {"angle": 25, "azimuth": 40}
    layers = [Layer(thickness=0.4, shapes=shapes)]
    ours = [UnitCell(wavelength=0.7, lattice=lattice, below=Material(index=1.45), layers=layers, **light)]
    drawn = [
        (ellipse(0.34, 0.18, 25, (0.08, 0.06)), 2.4**2),
        (rectangle(0.18, 0.12, -20, (-0.17, -0.14)), (3 + 0.05j) ** 2),
    ]
    theirs = [RasterCell(0.7, lattice, ((0.4, raster(lattice, (360, 300), drawn)),), 1.45**2, **light)]
    return Contest(ours, theirs, modal.solve_together([replace(ours[0], orders=16)]), 0.01, 1.2)


def cpu_seconds(solve, cells, setting):
    started = time.process_time()
    list(solve(cells, setting))
    return (time.process_time() - started) / len(cells)


def first_to_pass(name, contest, solve, cells, ladder, too_slow=np.inf):
    """Give the mean seconds for a cell at the setting that counts."""
    passes = 0
    for setting in ladder:
        errors = map(contest.error, solve(cells, setting), contest.answers)
        worst = 0.0
        for error in errors:
            worst = max(worst, np.nan_to_num(error, nan=np.inf))
            if worst > contest.accuracy:
                break
        passes = passes + 1 if worst <= contest.accuracy else 0
        if passes <= 1:
            timed = cells if passes else cells[:1]
            latest = (min(cpu_seconds(solve, timed, setting) for _ in range(1 + passes)), setting, worst)
        if passes == PASSES_IN_A_ROW or latest[0] > min(too_slow, LONGEST_SECONDS):
            break
    seconds, setting, worst = latest
    print(
        f"  {name:6} {seconds * 1e3:9.1f} ms at {setting}, error {worst:.4f}" + " (not there yet)" * (not passes),
        flush=True,
    )
    return seconds


def side_by_side(name, contest):
    print(name, flush=True)
    ours = first_to_pass("ours", contest, contest.by_us, contest.ours, range(3, 20))
    default = first_to_pass("ours", contest, contest.by_us, contest.ours, [None])
    terms = [round(65 * 1.2**step) for step in range(18)]
    along_y = range(2, 20)
    ladders = [[Fmmax(count, formulation) for count in terms] for formulation in Fmmax.FORMULATIONS]
    highest = [(round(y * max(contest.aspect, 1)), round(y / min(contest.aspect, 1))) for y in along_y]
    ladders += [[Meent(orders, backend) for orders in highest] for backend in contest.meent_backends]
    peer = np.inf
    for ladder in ladders:
        kind = type(ladder[0])
        cells = [cell[kind] if isinstance(cell, dict) else cell for cell in contest.theirs]
        peer = min(peer, first_to_pass(kind.__name__, contest, contest.by_peer, cells, ladder, peer))
    print(f"  {peer / ours:.1f}× the faster peer, and {peer / default:.2f}× at default settings", flush=True)


if __name__ == "__main__":
    on_one_thread()
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX has threads of its own
    if files := [name for name in sys.argv[1:] if name.endswith(".npy")]:
        side_by_side("metagratings", metagratings(files))
    for make in (posts, fin, conical):
        if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
            side_by_side(make.__name__, make())
