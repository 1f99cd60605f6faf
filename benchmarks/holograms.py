"""Colour holograms: the bundled designer, ours against PDSS-Net at equal training time, and the iterative baseline.

usage: holograms.py PHOTOS [PART...] [--vgg FILE]     PHOTOS holds the folders train and valid
"""

import argparse
from functools import cache
from pathlib import Path

import torch

from benchmarks.hologram_tools import DEVICE, MACHINE, clock, design_seconds, means, median_seconds, scored, train_for
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.objectives import Paper, build_objective
from neon_hpc.holography.pdss import PdssSettings
from neon_hpc.holography.targets import Photographs
from neon_hpc.holography.training import DesignerTrainer, Training
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.stages.holograms.downloads import hub_weights
from neon_hpc.text.pictures import read_colour

parser = argparse.ArgumentParser()
parser.add_argument("photos", type=Path)
parser.add_argument("parts", nargs="*", default=["bundled", "networks", "baseline"])
parser.add_argument("--vgg")
parser.add_argument("--size", type=int, nargs=2, default=(2040, 1536))
parser.add_argument("--seconds", type=float, default=60, help="of training, for each network")
parser.add_argument("--steps", type=int, default=1000, help="of the baseline")
options = parser.parse_args()

BUNDLED = Designer.load(device=DEVICE)
OPTICS, SIZE, SHAPE = BUNDLED.optics, tuple(options.size), tuple(options.size[::-1])
BARE = OPTICS.with_coupling(None)  # the paper's comparisons leave the coupling out
SHOWN = ("psnr", "library_psnr", "ms_ssim", "pcc", "efficiency")


def photographs(folder, count=None):
    files = sorted((options.photos / folder).glob("*.jpg"))[:count]
    return Photographs(OPTICS.channels, len(files), cache(lambda index: read_colour(str(files[index]))))


def paper():
    return Paper(kind="paper", perceptual=options.vgg or hub_weights("timm/vgg16.tv_in1k"))


TRAIN, VALID = photographs("train"), photographs("valid")
FIRST = VALID.picture(0, SHAPE, DEVICE)[None]


def bundled():
    found = scored(OPTICS, BUNDLED.network, VALID, SHAPE)
    print("bundled:", means(found, *SHOWN, "undiffracted", "glass_psnr"), f"in {design_seconds(BUNDLED, FIRST):.4f} s")
    if DEVICE.type == "cuda":
        objective = build_objective(BUNDLED.objective, OPTICS, DEVICE)
        for steps in (10, 100):
            found = scored(
                OPTICS, lambda b, t, n=steps: design(b, t, BUNDLED, objective, Method(refine=n)), VALID, SHAPE
            )
            print(f"  refined by {steps} steps:", means(found, *SHOWN))
        for shape in ((384, 510), (768, 1020), (3072, 4080)):
            print(f"  at {shape[::-1]}:", means(scored(OPTICS, BUNDLED.network, VALID, shape), *SHOWN, "glass_psnr"))


def networks():
    """Ours trains on small patches, and then designs at any size. PDSS-Net must train at the size that it designs."""
    small, fast = (SIZE[0] // 8, SIZE[1] // 8), UnrolledSettings(stages=3, width=32, layers=2)
    patch, pdss = (SIZE[0] // 4, SIZE[1] // 4), {"network": PdssSettings(kind="pdss"), "objective": paper()}
    contenders = {
        "ours": (Training(size=SIZE, patch=patch), False),
        "ours, 3 stages": (Training(size=SIZE, patch=patch, network=fast), False),
        "PDSS-Net": (Training(size=SIZE, batch=1, **pdss), False),
        "PDSS-Net at an eighth of the size": (Training(size=SIZE, patch=small, batch=4, **pdss), True),
    }
    for index in range(TRAIN.count):
        TRAIN.read(index)
    for name, (settings, stays_small) in contenders.items():
        trainer = train_for(options.seconds, BARE, settings, TRAIN)
        print(f"{name}, {trainer.steps_done} steps: a design in {design_seconds(trainer.designer, FIRST):.4f} s")
        if not stays_small:
            print("  full size:", means(scored(BARE, trainer.designer.network, VALID, SHAPE), *SHOWN))
        if stays_small or settings.patch:
            print("  an eighth:", means(scored(BARE, trainer.designer.network, VALID, small[::-1], 1 / 8), *SHOWN))
        del trainer
    for name, settings in (("ours", Training(size=SIZE, batch=1)), ("PDSS-Net", contenders["PDSS-Net"][0])):
        if DEVICE.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            seconds = median_seconds(DesignerTrainer(BARE, settings, photographs("train", 1), DEVICE).step)
            print(f"{name}: a full-size step takes {seconds:.3f} s, {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


def baseline():
    objective, one = build_objective(paper(), OPTICS, DEVICE), photographs("valid", 1)
    print(f"The DNN's RMS error: {objective.atoms.fit(paper().dnn_steps, 0):.3f}")
    for steps in (options.steps // 10, options.steps):
        started, method = clock(), Method(refine=steps, rate=0.25)
        found = scored(BARE, lambda b, t, method=method: design(b, t, None, objective, method), one, SHAPE)
        print(f"baseline, {steps} steps in {clock() - started:.1f} s:", means(found, *SHOWN))
    found = scored(OPTICS, BUNDLED.network, one, SHAPE)
    print(f"bundled, in {design_seconds(BUNDLED, FIRST):.4f} s:", means(found, *SHOWN))


print(MACHINE)
for part in options.parts:
    {"bundled": bundled, "networks": networks, "baseline": baseline}[part]()
