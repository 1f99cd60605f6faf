"""What a report shows of a stage of pictures."""

from collections.abc import Iterator

from neon_hpc.reports.drawing import flowing_panels
from neon_hpc.reports.parts import Part, Picture
from neon_hpc.reports.reading import StageResults, loaded, thinned
from neon_hpc.reports.summary import spread

MAX_PICTURES = 6
MAX_SIDE = 200  # pixels
MAX_TITLE = 24  # characters, from the end of the file's name


def parts(results: StageResults) -> Iterator[Part]:
    """Show a few of the pictures, small and in one row."""
    numbers = spread(results.done, MAX_PICTURES)
    sizes = results.data.sizes
    figure, axes = flowing_panels(len(numbers), MAX_PICTURES, (1.8, 1.6))
    for panel, number in zip(axes, numbers.tolist(), strict=True):
        picture = loaded(thinned(results.data.picture[number], ["y", "x"], MAX_SIDE))
        panel.imshow(picture.transpose("y", "x", "colour"), extent=(0, sizes["x"], 0, sizes["y"]))
        panel.set_title(str(picture["name"].item())[-MAX_TITLE:])
        panel.set_axis_off()
    yield Picture.of(f"{len(numbers)} of {len(results.done):,} pictures", figure)
