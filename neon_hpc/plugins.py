"""The kinds of solver, stage and report that installed packages offer, this one among them."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from neon_hpc.errors import RunError

SOLVERS = "neon_hpc.solvers"
STAGES = "neon_hpc.stages"
REPORTS = "neon_hpc.reports"
COMPARISONS = "neon_hpc.comparisons"


@cache
def offered(group: str) -> dict[str, EntryPoint]:
    """Give the entry points of one of the groups above by their names. None of them is imported."""
    points: dict[str, EntryPoint] = {}
    for point in entry_points(group=group):
        first = points.setdefault(point.name, point)
        if first.value != point.value:
            raise RunError(
                f"Both {first.value} and {point.value} are installed as '{point.name}' under {group}. Uninstall one."
            )
    if not points:
        raise RunError(f"No installed package offers {group}. Install neon-hpc again, as with 'make setup'.")
    return dict(sorted(points.items()))


def load(group: str, name: str) -> object:
    """Import and give what is offered under this name, which must be one of `offered(group)`."""
    point = offered(group)[name]
    try:
        return point.load()
    except (ImportError, AttributeError) as error:
        raise RunError(f"'{name}' is installed under {group} as {point.value}, which fails: {error}") from error
