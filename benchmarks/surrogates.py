"""Surrogates' speed on one core: batched members against a loop, and predictions against our own solver.

usage: surrogates.py GRATING_STORE PEDS_STORE     of grating-surrogate.yaml and peds.yaml
"""

import sys
import time
from dataclasses import replace

import numpy as np
import torch

import neon_hpc
from benchmarks.measuring import on_one_thread, seconds_each
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.training import SurrogateTrainer

on_one_thread()
grating, peds = sys.argv[1:]


def drawn(model, count):
    random = np.random.default_rng(0)
    return {name: random.uniform(*span, count) for name, span in model.ranges.items()}


for title, store, stage, names in (
    ("grating", grating, "models", ("A", "corrected")),
    ("ten holes", peds, "corrected", ("corrected",)),
):
    models = {name: neon_hpc.Neon.from_pretrained(store, stage, model=name) for name in names}
    template = models["corrected"]._surrogate.model.recipe.template
    rows = drawn(models["corrected"], 20)
    problems = [(template({name: float(values[row]) for name, values in rows.items()}),) for row in range(20)]
    solver = seconds_each(neon_hpc.solve, problems)
    for name, model in models.items():
        count = 200_000 if name == "A" else 4096
        each = seconds_each(lambda rows, model=model: model.predict(**rows), [(drawn(model, count),)]) / count
        print(f"{title}: {name} takes {each * 1e6:.2f} µs, and the solver {solver * 1e3:.1f} ms: {solver / each:,.0f}×")

network = neon_hpc.Neon.from_pretrained(grating, "models", model="A")
recipe = network._surrogate.model.recipe
rows = drawn(network, 1000)
labels = Labels(rows, network.predict(**rows))
times = {}
for members, runs in ((1, 1), (5, 1), (1, 5)):  # the first warms up
    started = time.perf_counter()
    for seed in range(runs):
        SurrogateTrainer(
            replace(recipe, learning=replace(recipe.learning, members=members)), labels, seed, torch.device("cpu")
        ).finished()
    times[members] = time.perf_counter() - started
print(f"Five members: {times[5]:.2f} s as one model, {times[1]:.2f} s in a loop: {times[1] / times[5]:.1f}×")
