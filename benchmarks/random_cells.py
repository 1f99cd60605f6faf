"""Both methods, at their default settings, on seeded random unit cells.

python -m benchmarks.random_cells [COUNT [SEED [PROCESSES]]]

A cell has one to three layers on a square, rectangular, hexagonal or skewed lattice of 0.45 to 1.1 wavelengths. Its
shapes lie anywhere, turned at random, and may overlap each other and their copies. Three in four are lit obliquely.
"""

import multiprocessing
import sys
import time
from collections import defaultdict
from functools import partial

import numpy as np

import neon_hpc
from benchmarks.measuring import on_one_thread
from neon_hpc.errors import NeonError
from neon_hpc.problems import Circle, Ellipse, HexagonalLattice, Layer, Material, Polygon, Rectangle, UnitCell
from neon_hpc.problems.cell_outputs import AMPLITUDES_BY_ORDER

AIM = 0.01
# Of every twenty cells in turn.
FAMILIES = 5 * ["one shape"] + 6 * ["several shapes"] + 4 * ["two patterns"] + 2 * ["sloped", "metal film"] + ["metal"]


def dielectric(rng, highest):
    return Material(index=rng.uniform(1.4, highest) + 1j * rng.choice([0, 0, rng.uniform(0, 0.15)]))


def metal(rng):
    return Material(index=rng.uniform(0.15, 0.5) + 1j * rng.uniform(3, 6))


def shape(rng, size, material, kinds=4, **more):
    x, y = rng.uniform(-size / 2, size / 2, 2)
    length, width = size * rng.uniform([0.35, 0.2], [0.7, 0.5])
    rotation = rng.uniform(0, 180)
    match rng.integers(kinds):
        case 0:
            return Circle(center=(x, y), radius=length / 2, material=material, **more)
        case 1:
            return Ellipse(center=(x, y), length=length, width=width, rotation=rotation, material=material, **more)
        case 2:
            spans = {"x": (x - length / 2, x + length / 2), "y": (y - width / 2, y + width / 2)}
            radius = rng.choice([0, width / 4])
            return Rectangle(**spans, rotation=rotation, corner_radius=radius, material=material, **more)
    count = rng.integers(3, 7)
    corners = (
        rng.uniform(0.2, 0.42, count) * size * np.exp(2j * np.pi * (np.arange(count) + rng.random(count) / 2) / count)
    )
    return Polygon(vertices=np.c_[corners.real + x, corners.imag + y], rotation=rotation, material=material)


def random_cell(seed, number):
    rng = np.random.default_rng([seed, number])
    family = FAMILIES[number % len(FAMILIES)]
    size = rng.uniform(0.45, 0.7 if family == "metal" else 1.1)
    other = size * rng.uniform(0.75, 1)
    lattice = [
        {"period": size},
        {"period": (size, other)},
        {"lattice": HexagonalLattice(hexagonal=size)},
        {"lattice": [(size, 0), (size * rng.uniform(-0.5, 0.5), other)]},
    ][rng.integers(4)]
    highest = min(3.5, 2.5 / size)  # silicon in the smaller cells

    def patterned(count, **more):
        fill = dielectric(rng, highest) if rng.random() < 0.25 else "air"
        materials = [dielectric(rng, highest) if fill == "air" else "air" for _ in range(count)]
        return Layer(
            thickness=rng.uniform(0.1, 0.6), fill=fill, shapes=[shape(rng, other, m, **more) for m in materials]
        )

    film = [Layer(thickness=rng.uniform(0.03, 0.2), fill=dielectric(rng, 2.4))] * rng.integers(2)
    layers = {
        "one shape": lambda: [*film, patterned(1)],
        "several shapes": lambda: [patterned(rng.integers(2, 4)), *film],
        "two patterns": lambda: [patterned(1), *film, patterned(1)],
        "sloped": lambda: [*film, patterned(1, kinds=3, sidewall_angle=rng.uniform(-4, 8))],
        "metal film": lambda: [patterned(1), *film, Layer(thickness=rng.uniform(0.02, 0.1), fill=metal(rng))],
        "metal": lambda: [*film, Layer(thickness=rng.uniform(0.03, 0.06), shapes=[shape(rng, other, metal(rng), 3)])],
    }[family]()
    light = {"angle": rng.uniform(0, 50) * (rng.random() < 0.75), "azimuth": rng.uniform(0, 360)}
    media = {"below": Material(index=rng.choice([1, 1.45])), "above": Material(index=rng.choice([1, 1, 1.33, 1.5]))}
    return family, {"wavelength": 1, "layers": layers, **lattice, **light, **media}


def compared(seed, number):
    family, settings = random_cell(seed, number)
    solutions, seconds, words = [], [], []
    for method in ("rcwa", "fem"):
        started = time.process_time()
        try:
            solutions.append(neon_hpc.solve(UnitCell(method=method, **settings)))
            word = f"estimate {solutions[-1]['error_estimate']:.4f}"
        except NeonError as error:
            word = str(error)
        seconds.append(time.process_time() - started)
        words.append(f"{method} {seconds[-1]:5.1f} s, {word}")
    apart = np.inf
    if len(solutions) == 2:
        apart = max(abs(solutions[0][name] - solutions[1][name]).max() for name in AMPLITUDES_BY_ORDER)
    print(f"{number:3} {family:15} {apart:.4f}  " + ";  ".join(words), flush=True)
    return family, apart, *seconds


def main(count=100, seed=2035, processes=2):
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        rows = pool.map(partial(compared, seed), range(count), chunksize=1)
    by_family = defaultdict(list)
    for family, *figures in rows:
        by_family[family].append(figures)
    by_family["all"] = [figures for _, *figures in rows]
    print("| Family | Cells | Within 0.01 | Failed | Median | Largest | Median seconds, rcwa and fem |")
    for family, figures in by_family.items():
        apart, by_modes, by_elements = np.array(figures).T
        solved = apart[np.isfinite(apart)]
        print(
            f"| {family} | {len(apart)} | {(apart <= AIM).sum()} | {len(apart) - len(solved)} | {np.median(apart):.4f} "
            f"| {solved.max(initial=0):.4f} | {np.median(by_modes):.1f}, {np.median(by_elements):.1f} |"
        )


if __name__ == "__main__":
    on_one_thread()
    main(*map(int, sys.argv[1:]))
