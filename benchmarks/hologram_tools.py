"""What the hologram benchmarks share. They need torch, SciPy, Pillow and safetensors, and neither Ray nor Zarr."""

import statistics
import time
from dataclasses import replace

import torch

from neon_hpc.holography import scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.leaving import by_library, with_coupling
from neon_hpc.holography.training import DesignerTrainer
from neon_hpc.networks.precision import best_device

DEVICE = best_device()
MACHINE = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} cores"


def clock():
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def median_seconds(function):
    """After one call to warm up."""
    times = []
    for _ in range(11 if DEVICE.type == "cuda" else 2):
        started = clock()
        function()
        times.append(clock() - started)
    return statistics.median(times[1:])


@torch.no_grad()
def design_seconds(designer, target):
    bench = Bench(designer.optics, target.shape[-2:], DEVICE)
    return median_seconds(lambda: designer.network(bench, target))


def train_for(seconds, optics, settings, targets):
    """Steps are timed as they go, so that the rate's schedule ends with the time. Fitting the DNN is not counted."""
    trainer = DesignerTrainer(optics, replace(settings, steps=10**9), targets, DEVICE)
    for _ in range(4):
        trainer.step()
    started = clock()
    while trainer.steps_done < trainer.settings.steps:
        trainer.step()
        if trainer.steps_done % 10 == 0:
            pace = (clock() - started) / (trainer.steps_done - 4)
            trainer.settings = replace(settings, steps=int(seconds / pace) + 4)
    return trainer


@torch.no_grad()
def scored(optics, sizes_for, targets, shape, scale=1.0):
    """Every score over (target, channel, …) of the design `sizes_for(bench, target)`, with any coupling's model."""
    bench, found = Bench(optics, shape, DEVICE, scale=scale), []
    for index in range(targets.count):
        target = targets.picture(index, shape, DEVICE)[None]
        made = scores.fabricated(bench, sizes_for(bench, target), index)
        of_library = scores.scores(bench, by_library(bench, made), target) | scores.glass_scores(bench, target)
        own = of_library | {"library_psnr": of_library["psnr"]}
        if optics.coupling:
            own |= scores.scores(bench, with_coupling(bench, made, 0, index)(made), target)
        own["excess"] = own["crosstalk"] - scores.metrics.crosstalk(target, target)
        found.append({name: values[0].cpu() for name, values in own.items() if name != "reconstruction"})
    return {name: torch.stack([one[name] for one in found]) for name in found[0]}


def means(found, *names):
    return ", ".join(f"{name} {found[name].mean():.3f}" for name in names)
