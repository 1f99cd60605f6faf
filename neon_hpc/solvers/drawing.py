"""The colours and marks that the drawings of all problems share."""

from matplotlib.axes import Axes

SOURCE_COLOUR = "#d1342f"
METAL_COLOUR = "#e0b040"
MESH_COLOUR = "0.35"
MESH_LINE_WIDTH = 0.35
MAX_TRUE_ASPECT = 4  # a longer view is stretched


def draw_incident_wave(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    """Draw the arrow of a plane wave between two points, in the coordinates of the data."""
    axes.annotate("", end, start, arrowprops={"color": SOURCE_COLOUR, "arrowstyle": "-|>", "linewidth": 2})
