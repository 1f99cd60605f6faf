"""The library of campaigns/pillars.yaml on one GPU, beside one core of the same machine.

python -m benchmarks.gpu_library [KIND_OF_PILLAR]

Both run a sweep's task as a worker does, in the batches that a work cuts, so all the Python for each case counts. The
store is left out, and with it Ray, Zarr and pydantic. Mirrored twins are solved once. The core solves a sample.
"""

import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import torch
import yaml

from neon_hpc.problems import Footprint, MetaAtom
from neon_hpc.runtime.gang_processes import MALLOC_SETTINGS
from neon_hpc.runtime.inline import InlineExecutor
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import Assignment
from neon_hpc.runtime.work import Work
from neon_hpc.stages.sweep.task import SolverTask
from neon_hpc.stages.task import Destination
from neon_hpc.text.expressions import Expression
from neon_hpc.text.template import Template

CAMPAIGN = Path(__file__).parents[1] / "campaigns/pillars.yaml"
SAMPLE = 250
PASSES = 3


def library(kind):
    """The campaign's problem, and the parameters of those cases that are solved."""
    campaign = yaml.safe_load(CAMPAIGN.read_text())
    problem = campaign["problems"]["pillar"]
    grid = campaign["stages"]["library"]["grid"]

    def length(text):
        return Expression(text)({})

    def sizes(start, stop, step):
        return np.arange(length(start), length(stop) + length(step) / 2, length(step)).round(9)

    axes = [list(map(length, grid["wavelength"])), sizes(**grid["length"]), sizes(**grid["width"])]
    cases = {name: values.ravel() for name, values in zip(grid, np.meshgrid(*axes, indexing="ij"), strict=True)}
    example = MetaAtom(
        wavelength=axes[0][0],
        shape=Footprint(kind=kind or problem["shape"]["kind"], length=0, width=0),
        **{key: length(problem[key]) for key in ("period", "height")},
        **{key: problem[key] for key in ("below", "material")},
    )
    paths = [("wavelength",), ("shape", "length"), ("shape", "width")]
    template = Template(example, {path: Expression(path[-1]) for path in paths})
    return template, {name: values[cases["length"] <= cases["width"]] for name, values in cases.items()}


class TimedWork(Work):
    """Keeps the results, the size of each batch, and the time from the first batch to the last answer."""

    def __init__(self, template, cases, numbers, gpus):
        super().__init__("library", pickle.dumps(SolverTask(template, {})), Request(gpus=gpus), numbers, {})
        self.cases = cases
        self.jones = np.full((len(cases["length"]), 2), np.nan, complex)
        self.sizes = []

    def batch(self, numbers, seconds):
        if not self.sizes:
            self.started = time.perf_counter()
        self.sizes.append(len(numbers))
        parameters = {name: values[numbers] for name, values in self.cases.items()}
        return Assignment(numbers, parameters, seconds, Destination("", "", {}))

    def record(self, results):
        self.jones[results.numbers] = np.stack([results.values["jxx"], results.values["jyy"]], 1)

    def record_failures(self, causes):
        sys.exit(f"Some cases failed: {causes}")

    def save(self):
        pass

    def close(self):
        pass

    def run(self):
        executor = InlineExecutor()
        executor.add(self)
        while not executor.step():
            pass
        self.seconds_each = (time.perf_counter() - self.started) / sum(self.sizes)
        return self


def main(kind=None):
    if not torch.cuda.is_available():
        sys.exit("There is no GPU.")
    template, cases = library(kind)
    numbers = np.arange(len(cases["length"]))
    sample = np.sort(np.random.default_rng(0).choice(numbers, SAMPLE, replace=False))
    TimedWork(template, cases, sample[::50], gpus=0).run()  # which reads the materials
    core = TimedWork(template, cases, sample, gpus=0).run()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {len(numbers):,} solves")
    print(f"one core: {core.seconds_each * 1e3:.2f} ms for a solve, from a sample of {SAMPLE}")
    for number in range(PASSES):  # the first also has CUDA load the kernels for these sizes
        gpu = TimedWork(template, cases, numbers, gpus=1).run()
        print(
            f"GPU, pass {number + 1}: {gpu.seconds_each * len(numbers):.2f} s, {gpu.seconds_each * 1e3:.3f} ms for a "
            f"solve, {core.seconds_each / gpu.seconds_each:.0f}× one core, in batches of {gpu.sizes}"
        )
    difference = abs(gpu.jones - core.jones)[sample].max()
    print(f"largest difference: {difference:.1e}; most GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


if __name__ == "__main__":
    if os.environ.get("GLIBC_TUNABLES") != MALLOC_SETTINGS:  # a worker's allocator, which is chosen at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": MALLOC_SETTINGS})
    main(*sys.argv[1:])
