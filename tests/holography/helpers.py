"""Pictures to design, and masks as another program reads them."""

import klayout.db
import numpy as np
import torch
from PIL import Image

from neon_hpc.holography.leaving import by_library
from neon_hpc.holography.scores import pictures_of

CPU = torch.device("cpu")


def pictures_by_library(bench, sizes):
    return pictures_of(bench, by_library(bench, sizes))


def photo(name="photo.png", rows=40, columns=56):
    """Save a picture that changes under every flip and turn, and give its bytes."""
    y, x = np.indices((rows, columns))
    pixels = np.stack([x * 255 // columns, y * 255 // rows, 255 * (x + 2 * y < columns / 2)], -1).astype(np.uint8)
    Image.fromarray(pixels).save(name)
    return pixels


def layout_of(path):
    layout = klayout.db.Layout()
    layout.read(str(path))
    return layout


def pillars_in(path):
    """Give each pillar's x, y, length, width and area in µm, from the top left, as KLayout reads them."""
    layout = layout_of(path)
    rows = []
    for shape in layout.top_cell().shapes(layout.layer(1, 0)).each():
        box = shape.dbbox()
        rows.append((box.center().x, box.center().y, box.width(), box.height(), shape.dpolygon.area()))
    pillars = np.array(rows)
    return pillars[np.lexsort((pillars[:, 0].round(6), -pillars[:, 1].round(6)))]
