"""Multiplexed holograms: 16 channels against PDSS-Net, tolerance with and without noise, vectorial, and lenses.

usage: multiplexed.py DESIGNER GLYPHS [PART...] [--vgg FILE]

DESIGNER is the file that hologram-16.yaml trained, which also holds the library. GLYPHS is a folder of IDX files.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.hologram_tools import DEVICE, MACHINE, clock, design_seconds, means, scored, train_for
from neon_hpc.holography import scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import ChannelProduct, Ellipse
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.glyph_sets import idx_glyphs, read_idx
from neon_hpc.holography.glyph_targets import Dial, Dials, Glyphs, default_characters
from neon_hpc.holography.leaving import by_library
from neon_hpc.holography.lenses import Foci, Spot, focus_scores, nearest_phases
from neon_hpc.holography.objectives import Correlation, Focus, Paper, build_objective
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.pdss import PdssSettings
from neon_hpc.holography.polarimetry import fuller_view, region_scores
from neon_hpc.holography.training import Training
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.stages.holograms.downloads import hub_weights

parser = argparse.ArgumentParser()
parser.add_argument("designer")
parser.add_argument("glyphs", type=Path)
parser.add_argument("parts", nargs="*", default=["time", "scalar", "vectorial", "lenses"])
parser.add_argument("--vgg")
parser.add_argument("--side", type=int, default=600)
parser.add_argument("--seconds", type=float, default=40, help="of training, for each network")
parser.add_argument("--refine", type=int, default=250)
options = parser.parse_args()
np.set_printoptions(precision=3, suppress=True, linewidth=120)

TRAINED = Designer.load(options.designer, DEVICE)
LIBRARY, SHAPE, PATCH = TRAINED.optics.library, (options.side,) * 2, (options.side // 2,) * 2
FILES = [next(options.glyphs.glob(f"*idx{dimensions}*")) for dimensions in (3, 1)]
GLYPHS = idx_glyphs(*(read_idx(f.name, f.open("rb"), n) for f, n in zip(FILES, (3, 1), strict=True)), transposed=True)
COLOURS = [0.633, 0.532, 0.48]


def glyphs(use, count):
    return Glyphs(TRAINED.optics.channels, count, GLYPHS, default_characters(TRAINED.optics.channels), use)


def time():
    print(f"One pass: {design_seconds(TRAINED, glyphs('test', 1).picture(0, SHAPE, DEVICE)[None]):.4f} s")


def report(name, optics, sizes_for):
    found = scored(optics, sizes_for, glyphs("test", 4), SHAPE)
    excess = found["excess"].masked_fill(torch.eye(16, dtype=torch.bool), -1).max()
    print(f"{name}: {means(found, 'pcc', 'efficiency')}, least PCC {found['pcc'].min():.3f}, crosstalk {excess:+.3f}")


@torch.no_grad()
def tolerance(designer):
    bench, targets = Bench(TRAINED.optics, SHAPE, DEVICE), glyphs("test", 4)
    own = Bench(designer.optics, SHAPE, DEVICE)
    pictures = torch.stack([targets.picture(index, SHAPE, DEVICE) for index in range(targets.count)])
    curves = scores.tolerances(bench, partial(by_library, bench), designer.network(own, pictures), pictures, 0)
    for name in ("psnr_by_noise", "pcc_by_noise", "pcc_by_bias", "pcc_by_defocus"):
        print(f"  {name}: {curves[name].mean((0, 2)).cpu().numpy()}")


def scalar():
    paper = Paper(kind="paper", perceptual=options.vgg or hub_weights("timm/vgg16.tv_in1k"))
    contenders = {
        "ours": Training(size=SHAPE, patch=PATCH, batch=1, network=TRAINED.settings, objective=TRAINED.objective),
        "PDSS-Net": Training(size=SHAPE, batch=1, network=PdssSettings(kind="pdss"), objective=paper, rate=1.2e-3),
    }
    for name, settings in contenders.items():
        for noise in (0.012, 0):
            optics = Optics(LIBRARY, TRAINED.optics.channels, replace(TRAINED.optics.fabrication, noise=noise))
            trainer = train_for(options.seconds, optics, settings, glyphs("train", 800))
            designer, target = trainer.designer, glyphs("test", 1).picture(0, SHAPE, DEVICE)[None]
            print(
                f"{name}, noise {noise}, {trainer.steps_done} steps: "
                f"a design in {design_seconds(designer, target):.4f} s"
            )
            tolerance(designer)
            if noise:
                report("  one pass", optics, designer.network)
            if noise and name == "ours":
                objective, method = build_objective(designer.objective, optics, DEVICE), Method(refine=options.refine)
                report("  refined", optics, lambda b, t, d=designer, o=objective, m=method: design(b, t, d, o, m))


def vectorial():
    linear = [Ellipse(theta=theta) for theta in (22.5, 67.5, -22.5, -67.5)]
    elliptical = [Ellipse(theta=-45, delta=delta) for delta in (45, 135, -135, -45)]
    channels = ChannelProduct(wavelength=COLOURS, depth=300, input="D", output=linear).channels()
    channels += ChannelProduct(wavelength=COLOURS, depth=800, input="A", output=elliptical).channels()
    dials = [Dial(depth=300, ring=linear, centre=linear), Dial(depth=800, ring=["H"], centre=elliptical)]
    optics, wanted = Optics(LIBRARY, channels), Correlation(kind="correlation", darkness=0.35)
    settings = Training(
        size=SHAPE, patch=PATCH, batch=1, network=UnrolledSettings(stages=6, width=128), objective=wanted
    )
    designer = train_for(options.seconds, optics, settings, Dials(channels, 1000, GLYPHS, dials, "train")).designer
    bench, targets = Bench(optics, SHAPE, DEVICE), Dials(channels, 4, GLYPHS, dials, "test")
    objective = build_objective(wanted, optics, DEVICE)
    for method in (Method(), Method(fine_tune=options.refine // 10), Method(refine=options.refine * 13 // 25)):
        pcc, regions_found, seconds = [], [], []
        for index in range(targets.count):
            target, regions = targets.picture(index, SHAPE, DEVICE)[None], targets.regions(index, SHAPE, DEVICE)
            started = clock()
            sizes = design(bench, target, designer, objective, method, index, fuller_view(bench, regions))
            seconds.append(clock() - started)
            made = scores.fabricated(bench, sizes, index)
            pcc.append(float(scores.scores(bench, by_library(bench, made), target)["pcc"].mean()))
            regions_found.append(list(region_scores(bench, by_library(bench, made), regions).values()))
        extinction, stokes = np.moveaxis(regions_found, 1, 0)
        print(f"{method}: {np.median(seconds):.2f} s, PCC {np.mean(pcc):.3f}, Stokes error {stokes.mean():.2f}")
        print(f"  extinction, the least of each region: {extinction.min(0)}")


def lenses():
    shape, spots = (250, 250), [Spot()]
    for wavelengths in ([0.532], COLOURS):
        channels = ChannelProduct(wavelength=wavelengths, depth=50 * (1 - 0.3**2) ** 0.5 / 0.3).channels()
        bench = Bench(optics := Optics(LIBRARY, channels, Fabrication(noise=0)), shape, DEVICE)
        target = Foci(optics, spots, shape).picture(0, shape, DEVICE)[None]
        ours = design(bench, target, None, build_objective(Focus(kind="focus"), optics, DEVICE), Method())
        for name, sizes in (("descent", ours), ("nearest phases", nearest_phases(bench, spots))):
            print(
                wavelengths,
                name,
                {key: found[:, 0] for key, found in focus_scores(bench, by_library(bench, sizes), spots).items()},
            )


print(MACHINE)
for part in options.parts:
    {"time": time, "scalar": scalar, "vectorial": vectorial, "lenses": lenses}[part]()
