"""Renews the pictures of the manual, which are those of reports: python -m benchmarks.pictures RUNS

RUNS holds the stores of the campaigns named below.
"""

import base64
import io
import sys
from pathlib import Path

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

for name, (campaign, caption) in PICTURES.items():
    pictures = read_page(neon_hpc.report(Path(sys.argv[1], f"{campaign}.zarr"))).pictures
    source = next(own for text, own in pictures.items() if text.startswith(caption))
    picture = Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))).convert("RGB")
    picture.quantize(256).save(ROOT / f"docs/{name}.png", optimize=True)
