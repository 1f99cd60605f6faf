"""Renews the pictures of the manual: python -m benchmarks.pictures [RUNS]

RUNS holds the stores of the campaigns named below, from whose reports most pictures come.
"""

import base64
import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import neon_hpc
from tests.helpers import ROOT
from tests.reports.pages import read_page

PICTURES = {
    "library": ("pillars", "jxx over"),
    "hologram": ("end-to-end", "The design"),
    "holes-active": ("holes-active", "Learning curves"),
    "neon-active": ("neon-active", "Learning curves of model C"),
}


def draw_conventions():
    """A cell's axes and half-spaces, and the incident wave's angles and polarisations, in oblique projection."""
    figure = Figure((4.6, 3.3), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlim=(-2.2, 2.6), ylim=(-1.75, 1.7))
    axes.set_axis_off()

    def seen(points):
        return np.asarray(points) @ [[1, 0], [0.5, 0.4], [0, 1]]

    def arrow(start, step, name, colour="0.15"):
        tip = np.add(start, step)
        axes.annotate("", seen(tip), seen(start), arrowprops={"arrowstyle": "-|>", "color": colour, "shrinkA": 0})
        axes.text(*seen(tip) + 0.2 * seen(step) / np.hypot(*seen(step)), name, color=colour, ha="center", va="center")

    def towards(angle, azimuth):
        angle, azimuth = np.radians(np.broadcast_arrays(angle, azimuth))
        return np.stack([np.sin(angle) * np.cos(azimuth), np.sin(angle) * np.sin(azimuth), np.cos(angle)], -1)

    angle = azimuth = 35
    origin = np.zeros(3)
    red = "#d1342f"
    green = "#1a8f4c"
    light = towards(angle, azimuth)
    in_plane = towards(90, azimuth)
    axes.fill(*seen([(-1.5, -1.2, 0), (1.5, -1.2, 0), (1.5, 1.2, 0), (-1.5, 1.2, 0)]).T, color="#dbe8f5")
    for step, name in zip(np.diag([2.2, 1.9, 1.4]), "xyz", strict=True):
        arrow(origin, step, name)
    arrow(-1.7 * light, 1.7 * light, "", red)
    axes.plot(*seen([-1.7 * light, -1.7 * light * [1, 1, 0], 2 * in_plane]).T, ":", color=red, linewidth=1)
    axes.plot(*seen([origin, (0, 0, -0.85)]).T, ":", color="0.15", linewidth=1)
    arrow(-1.0 * light, 0.55 * towards(angle + 90, azimuth), "p (x)", green)
    arrow(-1.0 * light, 1.1 * towards(90, azimuth + 90), "s (y)", green)
    for arc, name in (
        (-0.7 * towards(np.linspace(0, angle), azimuth), "angle"),
        (1.1 * towards(90, np.linspace(0, azimuth)), "azimuth"),
    ):
        axes.plot(*seen(arc).T, color="0.15", linewidth=1)
        axes.annotate(name, seen(arc[0] if name == "angle" else arc[20]), (4, 0), textcoords="offset points")
    for place, text in (((-2.1, 1.1), "layers, then above"), ((0.6, -1.4), "below"), ((-1.9, -0.43), "z = 0")):
        axes.text(*place, text)
    figure.savefig(ROOT / "docs/cell.png", dpi=110)


def copy_from_reports(runs):
    for name, (campaign, caption) in PICTURES.items():
        pictures = read_page(neon_hpc.report(Path(runs, f"{campaign}.zarr"))).pictures
        source = next(picture for text, picture in pictures.items() if text.startswith(caption))
        picture = Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))).convert("RGB")
        picture.quantize(256).save(ROOT / f"docs/{name}.png", optimize=True)


draw_conventions()
if sys.argv[1:]:
    copy_from_reports(sys.argv[1])
