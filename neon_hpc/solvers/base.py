"""What a campaign needs from a solver, and the lookup of those that are installed.

A package offers a solver by an entry point in the group `neon_hpc.solvers`. Its name is the `kind` of the problem or,
where the problem has a `method`, 'kind.method'.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar

from neon_hpc import plugins
from neon_hpc.arrays import Array, Values
from neon_hpc.compute import Compute
from neon_hpc.errors import InputError, KeyPath, RunError, suggestion

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

Problem = TypeVar("Problem")

# MUMPS keeps tables of all unknowns, and buffers, on every rank. This was measured on 4 and 12 ranks.
MUMPS_GROWTH_PER_RANK = 0.04


@dataclass(frozen=True)
class Output:
    """One of the results that a solver gives for each case.

    Attributes:
        dtype: `float` or `complex`.
        unit: Its unit as it is shown, such as 'µm'.
        axes: For an array, the name of each axis with its coordinates, or with just its length.
        pad: What a finished case holds where an axis has since grown. By default that is NaN.
        optional: Whether it is a by-product that a case may lack, such as an estimate of the error.
        compared: Whether `verify` compares it between two methods. An array must be among `compared_arrays` too.
        is_addition: Whether results that are still right were stored without it. Those are solved again only if the
            campaign names it, and a user's own parameter, variable or output of its name takes its place.
    """

    dtype: type[float] | type[complex] = float
    unit: str | None = None
    axes: Mapping[str, Array | int] = field(default_factory=dict)
    pad: float | None = None
    optional: bool = False
    compared: bool = True
    is_addition: bool = False


@dataclass(frozen=True)
class Cost:
    """What one solve is expected to take. `plan` shows it, and the memory decides how many solves share a node.

    Attributes:
        seconds: The time on one core.
        bytes: The most memory that it holds at once, over all ranks, without that of Python and its libraries.
        growth_per_rank: The share of `bytes` that each rank after the first adds, for what every rank holds whole.
    """

    seconds: float
    bytes: float = 0
    growth_per_rank: float = 0

    def bytes_on(self, ranks: int) -> float:
        """Give the most memory that so many ranks hold together."""
        return self.bytes * (1 + self.growth_per_rank * (ranks - 1))


@dataclass(frozen=True)
class Survey(Generic[Problem]):
    """The cases of a sweep, as far as a solver needs them to say what it will give.

    Attributes:
        examples: The problems of a few cases, among them the extremes of every swept number.
        swept: The keys that lead to each setting that changes from case to case, such as ('shape', 'width').
        values: Gives one number of the problem over all cases, by its key or the keys that lead to it. Its arrays
            broadcast with one another.
    """

    examples: Sequence[Problem]
    swept: Collection[KeyPath]
    values: Callable[[str | KeyPath], Array]


@dataclass(frozen=True)
class FieldExtent:
    """Where a problem has a field, from which a sweep chooses the points that it keeps. Lengths are in µm.

    Attributes:
        spans: The low and high end along each of 'x', 'y' and perhaps 'z'.
        shortest_wavelength: That in the densest material, or any length that the field changes over.
        labels: The leading axes of a field with several components, each with the names of its entries.
        pixel_edges: Where the field is known on pixels only, the two edges of one of them along each axis.
    """

    spans: Mapping[str, tuple[float, float]]
    shortest_wavelength: float
    labels: Mapping[str, list[str]] = field(default_factory=dict)
    pixel_edges: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Symmetry:
    """Two settings whose exchange only renames the outputs, so that a sweep over both solves half of its cases.

    Attributes:
        settings: The keys that lead to each of the two.
        renamed: What each output is called after the exchange.
        converted: Where new names are not enough, gives the outputs that change in other ways. It takes all of them
            under their new names, with a row for each case.
    """

    settings: tuple[KeyPath, KeyPath]
    renamed: Mapping[str, str]
    converted: Callable[[Mapping[str, Array]], Mapping[str, Array]] | None = None


class Solver(ABC, Generic[Problem]):
    """One method for one kind of problem. A subclass must set `problem`, and define `outputs` and `solve`.

    It is made without arguments, in the driver and in each worker. Its module is imported whenever a campaign names
    its kind, so slow imports belong in `start` or `solve`.

    Attributes:
        problem: The frozen dataclass of the problem. Its fields are the keys in a campaign file, and one of them is
            `kind`. Its `__post_init__` raises `InputError` for values that cannot work.
        version: Raise it whenever the numbers change, so that stored results are computed again.
        earlier_versions: Those whose results are kept wherever `is_still_right` says so.
        accuracy_keys: The fields that say how finely the problem is solved. Results that differ only in these can be
            learned from together.
        minor_outputs: Those that a report leaves out of its plots.
        vanishing_outputs: Amplitudes that symmetry often makes zero. A report leaves them out wherever it has.
        compared_arrays: The outputs with axes whose largest difference between two methods counts for `verify`.
        listed_axes: The axes along which each entry is a result of its own, as a diffraction order is. Reports and
            exports name such entries by their coordinates.
        uses_ranks: Whether several MPI ranks can share one solve.
        uses_gpu: Whether it can compute on the device 'cuda'.
        process_bytes: The memory of one process that has imported it.
        symmetry: Two settings whose exchange needs no second solve.
    """

    problem: type[Problem]
    version: int = 1
    earlier_versions: tuple[int, ...] = ()
    accuracy_keys: frozenset[str] = frozenset()
    minor_outputs: frozenset[str] = frozenset()
    vanishing_outputs: frozenset[str] = frozenset()
    compared_arrays: frozenset[str] = frozenset()
    listed_axes: frozenset[str] = frozenset()
    uses_ranks: bool = False
    uses_gpu: bool = False
    process_bytes: float = 0.15e9
    symmetry: Symmetry | None = None

    @abstractmethod
    def outputs(self, survey: Survey[Problem]) -> Mapping[str, Output]:
        """Give what `solve` returns for each case of a sweep, by name, or raise `InputError` to refuse the sweep."""

    @abstractmethod
    def solve(self, problem: Problem, on: Compute) -> Mapping[str, object]:
        """Solve one problem.

        Args:
            problem: An instance of `problem`, with plain numbers.
            on: The ranks and the device. With several ranks, all of them are called with the same problem.

        Returns:
            A number or a NumPy array for each of the `outputs`.

        Raises:
            SolveError: If there is no answer that can be trusted. In a sweep, only this case fails.
        """

    def batch_size(self, problem: Problem) -> int:
        """Give the most problems like this one that a sweep is to hand to `solve_together` at once."""
        return 1

    def solve_together(self, problems: Sequence[Problem], on: Compute) -> Sequence[Mapping[str, object]]:
        """Give what `solve` gives for each of these problems. After an error, a sweep solves them one by one."""
        return [self.solve(problem, on) for problem in problems]

    def start(self, on: Compute) -> None:
        """Prepare a worker before its first case, so that slow imports count towards no case's time."""

    def check(self, problem: Problem, ranks: int) -> None:
        """Raise `InputError` if this installation cannot solve a problem on so many ranks."""

    def cost(self, problem: Problem) -> Cost | None:
        """Estimate what a problem takes, or give None where only a run can tell."""
        return None

    def field_extent(self, problem: Problem) -> FieldExtent | None:
        """Say where the field of a problem lies, or give None if this method gives no field."""
        return None

    @property
    def gives_field(self) -> bool:
        """Whether the subclass defines `field_extent`."""
        return type(self).field_extent is not Solver.field_extent

    def sampled(self, solution: Mapping[str, object], axes: Mapping[str, Array]) -> Values:
        """Give a solution's outputs as a sweep stores them.

        Args:
            solution: What `solve` has returned.
            axes: The coordinates of the outputs' axes. If the sweep keeps the field, they include those of the
                `field_extent`, and the result must hold 'field', over the labels and then z, y and x.
        """
        return dict(solution)

    def solve_and_sample(self, problem: Problem, on: Compute, axes: Mapping[str, Array]) -> Values:
        """Solve one case of a sweep. Give the first rank what `sampled` gives, and the others nothing.

        All ranks make this call. A solver whose ranks each hold a share of the field overrides it, to sample in shares.
        """
        solution = self.solve(problem, on)
        return self.sampled(solution, axes) if on.is_first_rank else {}

    def draw(self, problem: Problem, figure: "SubFigure") -> None:
        """Draw a problem into a Matplotlib subfigure of 9.5 × 4.8 inches, for `neon-hpc preview`."""
        raise InputError(f"The solver {type(self).__name__} cannot draw its problems.")

    @property
    def can_draw(self) -> bool:
        """Whether the subclass defines `draw`."""
        return type(self).draw is not Solver.draw

    def symmetry_in(self, survey: Survey[Problem]) -> Symmetry | None:
        """Give the `symmetry` if it holds for every case of a sweep, as by default it does."""
        return self.symmetry

    def version_for(self, problem: Problem) -> int:
        """Give the version that counts for a sweep of such problems. A change that touches few need not raise all."""
        return self.version

    def is_still_right(self, problem: Problem, stored: Values, version: int) -> bool:
        """Say whether one of the `earlier_versions` solved a problem well, given the single numbers that it stored."""
        return False


def problem_kinds() -> list[str]:
    """Give the kinds of problem that have a solver. None is imported."""
    return list(dict.fromkeys(name.partition(".")[0] for name in plugins.offered(plugins.SOLVERS)))


@cache
def solvers_of(kind: str) -> dict[str, Solver[object]]:
    """Give the solvers of a kind of problem by their methods, which is '' for a problem that has no `method`."""
    solvers = {}
    for name in plugins.offered(plugins.SOLVERS):
        offered_kind, _, method = name.partition(".")
        if offered_kind == kind:
            solvers[method] = _loaded(name, kind)
    if not solvers:
        raise InputError(f"No installed package solves the kind '{kind}'.{suggestion(kind, problem_kinds())}")
    return solvers


def _loaded(name: str, kind: str) -> Solver[object]:
    offered = plugins.load(plugins.SOLVERS, name)
    if not (isinstance(offered, type) and issubclass(offered, Solver)):
        raise RunError(f"The solver '{name}' must be a subclass of neon_hpc.solvers.Solver; it is {offered!r}.")
    problem = getattr(offered, "problem", None)
    if not dataclasses.is_dataclass(problem) or getattr(problem, "kind", None) != kind:
        raise RunError(f"The `problem` of the solver '{name}' must be a dataclass whose `kind` is '{kind}' by default.")
    return offered()


def problem_class(kind: str) -> type[object]:
    """Give the dataclass of a kind of problem."""
    return next(iter(solvers_of(kind).values())).problem


def kind_of_problem(problem: object) -> str:
    """Give the `kind` of a problem, or else the name of the class of whatever this is."""
    return getattr(problem, "kind", type(problem).__name__)


def method_of(problem: object) -> str:
    """Give the `method` of a problem, or '' if it has none."""
    return getattr(problem, "method", "")


def solver_for(problem: object) -> Solver[object]:
    """Give the solver of a problem's `kind` and `method`."""
    solvers = solvers_of(kind_of_problem(problem))
    method = method_of(problem)
    if method in solvers:
        return solvers[method]
    if "" in solvers:  # one solver may serve all the methods of its problem
        return solvers[""]
    raise InputError(f"No installed package has the method '{method}'.{suggestion(method, solvers)}", ("method",))


def _solvers_of_stored(problem: Mapping[str, object]) -> Collection[Solver[object]]:
    """A store may hold a function's results, or those of a package that is not installed here."""
    kind = str(problem.get("kind"))
    return solvers_of(kind).values() if kind in problem_kinds() else ()


def minor_outputs(problem: Mapping[str, object]) -> set[str]:
    """Give the outputs that a report leaves out of its plots, for a problem as a group records it."""
    return {name for solver in _solvers_of_stored(problem) for name in solver.minor_outputs}


def vanishing_outputs(problem: Mapping[str, object]) -> set[str]:
    """Give the outputs that a report leaves out where they are zero, for a problem as a group records it."""
    return {name for solver in _solvers_of_stored(problem) for name in solver.vanishing_outputs}


def listed_axes(problem: Mapping[str, object]) -> set[str]:
    """Give the axes whose entries go by their coordinates, for a problem as a group records it."""
    return {axis for solver in _solvers_of_stored(problem) for axis in solver.listed_axes}


def accuracy_keys(problem: Mapping[str, object]) -> set[str]:
    """Give the keys that say how finely a problem is solved, for a problem as a group records it."""
    return {key for solver in _solvers_of_stored(problem) for key in solver.accuracy_keys}
