"""Every feature through every interface that it has, on a small and a large input. It writes interfaces.md.

python -m benchmarks.interfaces
"""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import neon_hpc
from benchmarks.measuring import NEON, measure
from neon_hpc.api.surrogates import predict_table
from neon_hpc.campaign.campaign import Campaign
from tests.helpers import ROOT, write

# None of these problems is a shipped one, or was used to set a default.
RODS = """
    kind: helmholtz, wavelength: wavelength, period: 0.62, angle: 7, polarization: Hz, below: SiO2,
    shapes: [{kind: circle, center: [0, 0.3], radius: size / 2, material: {index: 2.7}}]"""
BARS = """
    kind: helmholtz, wavelength: wavelength, period: 0.75, below: SiO2,
    shapes: [{kind: rectangle, x: [0, size], y: [0, 0.41], material: {index: 2.7}}]"""
PILLARS = """
    kind: meta_atom, wavelength: wavelength, period: 0.52, height: 0.7, below: SiO2, material: {index: 2.2},
    shape: {kind: ellipse, length: size, width: 0.25}"""
CELLS = """
    kind: unit_cell, wavelength: wavelength, lattice: {hexagonal: 0.66}, angle: 12, azimuth: 20, below: SiO2,
    layers: [{thickness: 0.04, fill: Al2O3}, {thickness: 0.35, shapes: [
      {kind: ellipse, length: size, width: 0.2, rotation: 25, material: {index: 2.2}},
      {kind: circle, center: [0.33, 0.19], radius: 0.07, material: {index: 2.2}}]}]"""
RANGES = "ranges: {size: [0.15, 0.45], wavelength: [0.9, 1.3]}"
HEADING = """# Times through each interface

Seconds on two cores, from `python -m benchmarks.interfaces`. The command line and a campaign are timed from the
command to its end, with all imports and the start of Ray. Python is timed in a process that has made a small call
before, and uses one core unless it runs a campaign.

| Feature | Input | Command line | Python | Campaign |
| --- | --- | --- | --- | --- |
"""


def campaign(problem, *stages):
    return write("c.yaml", f"problems:\n  p: {{{problem}}}\nstages:\n" + "".join(f"  {own}\n" for own in stages))


def sweep(count):
    return f"scan: {{kind: sweep, problem: p, sample: {{count: {count}, {RANGES}}}}}"


def command(*arguments):
    return measure(*NEON, *arguments).seconds


def call(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def run(afresh=True):
    shutil.rmtree("store", ignore_errors=True) if afresh else None
    return command("run", "c.yaml", "--store", "store")


def solve_all():
    template, cases = Campaign("c.yaml").stages["scan"].problem
    for number in range(len(cases)):
        neon_hpc.solve(template(cases.one(number)))


def both(name, *arguments, **options):
    """A command, and the function of the same name."""
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    return command(name, *arguments, *words), call(getattr(neon_hpc, name), *arguments, **options), None


def rows(is_large):
    for name, problem, count in (
        ("Rods, `fem`", RODS, 600),
        ("Pillars, `rcwa`", PILLARS, 600),
        ("Oblique cells of two shapes, `rcwa`", CELLS, 100),
        ("Bars, `fem`", BARS, 4000),
    ):
        campaign(problem, sweep(count := count if is_large else 16))
        yield name, f"{count:,} cases", None, call(solve_all), run()
    size = f"{count:,} cases"
    yield "`run` with nothing to do", size, *both("run", "c.yaml", store="store")
    yield "`plan`", size, *both("plan", "c.yaml", store="store")
    yield "`status`", size, *both("status", "store")
    yield "`preview`", size, *both("preview", "c.yaml")
    yield "`report`", size, *both("report", "store")
    for suffix in ("csv", "parquet", "nc"):
        yield f"`export` as .{suffix}", size, *both("export", "store", "scan", output=f"out.{suffix}")

    stages = [sweep(count), "fit: {kind: surrogate, data: scan, outputs: [transmittance], model: A}"]
    campaign(BARS, *stages)
    yield "`surrogate`", size, None, None, run(afresh=False)
    yield "`compare`", size, *both("compare", "store", "fit")
    lines = 1_000_000 if is_large else 100
    table = np.random.default_rng(0).uniform([0.25, 1], [0.35, 1.2], (lines, 2))
    np.savetxt("in.csv", table, "%.9g", ",", header="size,wavelength", comments="")
    model = neon_hpc.Neon.from_pretrained("store", "fit")
    in_shell = command("predict", "store", "fit", "in.csv", "-o", "out.csv")
    yield "`predict`", f"{lines:,} rows", in_shell, call(predict_table, model, "in.csv", "out.csv"), None
    candidates, search = 10**7 if is_large else 10**4, f"problem: p, {RANGES}, objective: {{minimize: transmittance}}"
    campaign(BARS, *stages, f"best: {{kind: screen, surrogate: fit, {search}, candidates: {candidates}}}")
    yield "`screen`", f"{candidates:,} candidates", None, None, run(afresh=False)
    seeds, learning = 4 if is_large else 1, "outputs: [transmittance], initial: 16, batch: 8, rounds: 2"
    campaign(BARS, f"study: {{kind: active_learning, {search}, {learning}, seeds: {seeds}}}")
    yield "`active_learning`", f"{9 * seeds} rounds", None, None, run()
    campaign(BARS, "rows: {kind: table, file: in.csv, parameters: {size: size}, outputs: {y: wavelength}}")
    np.savetxt("in.csv", np.c_[np.arange(lines), table[:, 1]], "%.9g", ",", header="size,wavelength", comments="")
    yield "`table`", f"{lines:,} rows", None, None, run()

    sides = (1400, 1000) if is_large else (300, 200)
    Image.effect_mandelbrot(sides, (-2, -1.2, 1, 1.2), 60).save("photo.png")
    in_shell, in_python, _ = both("design", "photo.png", output="mask.oas")
    model = ROOT / "neon_hpc/holography/colour.safetensors"
    campaign(
        BARS,
        f"photo: {{kind: pictures, source: photo.png, size: {list(sides)}}}",
        f"designs: {{kind: design, designer: {{file: '{model}'}}, targets: photo, mask: oas, tolerance: false,",
        "  resources: {cpus: 2}}",
    )
    yield "`design`", "{} × {}".format(*sides), in_shell, in_python, run()
    yield "`mask`", "{} × {}".format(*sides), *both("mask", "store", "designs", output="mask.oas")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        list(rows(False))  # for the imports
        found = [row for pair in zip(list(rows(False)), list(rows(True)), strict=True) for row in pair]
        found += [(f"`{name}`", "", command(name), None, None) for name in ("--help", "init", "schema", "doctor")]
    lines = [
        " | ".join([name, size, *("" if own is None else f"{own:.2g}" if own < 10 else f"{own:.0f}" for own in times)])
        for name, size, *times in found
    ]
    Path(__file__).with_suffix(".md").write_text(HEADING + "".join(f"| {line} |\n" for line in lines))
    print(*lines, sep="\n")
