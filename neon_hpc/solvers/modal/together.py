"""Plain problems stacked into batches, in which each gets what it would get alone, but for rounding.

Problems are sorted twice. Those of one *form* differ only in their numbers, so that they can be one problem of tensors.
Among those, the members of one `Treatment` get the same bases and layers, and are solved together.
"""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch

from neon_hpc.errors import InputError, NeonError, SolveError
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.unit_cell import UnitCell
from neon_hpc.solvers.modal.bases import Expandable
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.refinement import climb_ladder, failures_to_settle, shared_ladder, treatments
from neon_hpc.solvers.outcomes import Outcome
from neon_hpc.solvers.patches.grid import shapes_of
from neon_hpc.solvers.truncation import Ladder

Key = TypeVar("Key", bound=Hashable)

# These bound the memory of the stacked problems themselves. That of their solves is bounded rung by rung.
MOST_STACKED_PROBLEMS = 1024
MOST_STACKED_PIXELS = 2**20
MORE_ON_A_GPU = 8  # times as many of both

# Fields whose numbers count or name something, or say how a problem is solved, and so cannot differ within a batch.
_SETTINGS = {
    "orders",
    "tolerance",
    "samples",
    "order",
    "edge_layers",
    "resolution",
    "domain",
    "absorber",
    "solver",
    "layer",
}
# Fields that only say where a pixel map's shades come from.
_MAP_SOURCE = {"file", "values", "axes"}
_NUMBER = int | float | complex


def solve_in_batches(problems: Sequence[Expandable], device: torch.device) -> list[Outcome]:
    """Give each problem's outputs as numbers and NumPy arrays, or its error, in the problems' order."""
    if len(problems) == 1:
        return _solve_or_split(problems, device)
    outcomes: dict[int, Outcome] = {}
    for places in _places_by_key(map(_form, problems)).values():
        for some in _stackable_parts(places, problems[places[0]], device):
            outcomes.update(zip(some, _solve_or_split([problems[place] for place in some], device), strict=True))
    return [outcomes[place] for place in range(len(problems))]


def _places_by_key(keys: Iterable[Key]) -> dict[Key, list[int]]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return places


def _stackable_parts(places: list[int], example: Expandable, device: torch.device) -> Iterator[list[int]]:
    shapes = shapes_of(example) if isinstance(example, UnitCell) else example.shapes
    pixels = sum(np.size(shape.shades()) for shape in shapes if isinstance(shape, Pixels))
    step = min(MOST_STACKED_PIXELS // (pixels + 1) + 1, MOST_STACKED_PROBLEMS)
    if device.type == "cuda":
        step *= MORE_ON_A_GPU
    for start in range(0, len(places), step):
        yield places[start : start + step]


def _solve_or_split(problems: Sequence[Expandable], device: torch.device) -> list[Outcome]:
    """Solve problems of one form. After an error that names no member, halve them until the one at fault is alone."""
    error: NeonError
    try:
        return _solve_one_form(problems, device)
    except (InputError, SolveError) as cause:
        error = cause.with_traceback(None)  # whose frames would keep the batch's memory
    except torch.linalg.LinAlgError as cause:  # type: ignore[attr-defined]
        error = SolveError(f"The modal equations are singular: {cause}")
    except torch.OutOfMemoryError:
        error = SolveError("The GPU has too little free memory for this case. Give each worker more of one, or none.")
    if len(problems) == 1:
        return [error]
    middle = len(problems) // 2
    return _solve_or_split(problems[:middle], device) + _solve_or_split(problems[middle:], device)


def _solve_one_form(problems: Sequence[Expandable], device: torch.device) -> list[Outcome]:
    if len(problems) == 1:
        batch = ProblemBatch(problems[0], device)
        return _solve_alike(problems[0], batch, shared_ladder(problems[0], batch))
    whole, batch = _as_batch(problems, device)
    outcomes: dict[int, Outcome] = {}
    for treatment, places in _places_by_key(treatments(whole, batch)).items():
        alike = batch.part(whole, torch.tensor(places, device=device))
        outcomes.update(zip(places, _solve_alike(*alike, treatment.ladder), strict=True))
    return [outcomes[place] for place in range(len(problems))]


def _solve_alike(problem: Expandable, batch: ProblemBatch, ladder: Ladder) -> list[Outcome]:
    """Solve a batch whose members have one treatment, and give each member's outcome."""
    outputs = climb_ladder(problem, batch, ladder)
    arrays = [values.numpy(force=True) for values in outputs.values()]
    columns = [values.tolist() if values.ndim == 1 else [row.copy() for row in values] for values in arrays]
    outcomes: list[Outcome] = [dict(zip(outputs, member, strict=True)) for member in zip(*columns, strict=True)]
    is_finite = np.all([np.isfinite(values).reshape(batch.size, -1).all(axis=1) for values in arrays], axis=0)
    for place in np.flatnonzero(~is_finite).tolist():
        outcomes[place] = SolveError("The modal solver gave no finite answer.")
    for place, error in failures_to_settle(problem, outputs, ladder).items():
        outcomes[place] = error
    return outcomes


def _form(node: object) -> Hashable:
    """Give what is left of a problem, or of a part of one, without the numbers that may differ within a batch."""
    if node is None or isinstance(node, str):
        return node
    if isinstance(node, _NUMBER):
        return complex
    if isinstance(node, tuple):
        return tuple(map(_form, node))
    if isinstance(node, Pixels):
        return node.kind, node.shades().shape, _form(node.epsilon), _form(node.x)
    if dataclasses.is_dataclass(node):
        fields = tuple(part if key in _SETTINGS else _form(part) for key, part in vars(node).items())
        return type(node).__name__, fields
    return object()  # equal to no other, so that such a problem is solved alone


def _as_batch(problems: Sequence[Expandable], device: torch.device) -> tuple[Expandable, ProblemBatch]:
    """Make one problem of tensors, and its independent batch, from several problems of one form."""
    problem = copy.copy(problems[0])  # not made anew, since the numbers have been checked
    vars(problem).update(_stacked_fields(problems, device))
    # Equal numbers stay plain, so that equal problems would otherwise be a single member.
    vars(problem).update(wavelength=torch.tensor(np.array([p.wavelength for p in problems], float), device=device))
    return problem, ProblemBatch(problem, device, is_independent=True)


def _stacked_fields(owners: Sequence[object], device: torch.device) -> dict[str, object]:
    maps = [owner.shades() for owner in owners if isinstance(owner, Pixels)]
    keys = vars(owners[0]).keys() - _SETTINGS - (_MAP_SOURCE if maps else set())
    fields = {key: _stacked([getattr(owner, key) for owner in owners], device) for key in keys}
    if any(not np.array_equal(shades, maps[0]) for shades in maps[1:]):
        fields.update(values=torch.tensor(np.array(maps), device=device), file=None, axes="yx", layer=None)
    return fields


def _stacked(nodes: Sequence[object], device: torch.device) -> object:
    """Join the same part of several problems into one, with a tensor for each number that differs."""
    first = nodes[0]
    if all(node is first for node in nodes):
        return first
    if isinstance(first, tuple):
        return tuple(_stacked(parts, device) for parts in zip(*nodes, strict=True))
    if dataclasses.is_dataclass(first):
        joined = copy.copy(first)
        vars(joined).update(_stacked_fields(nodes, device))
        return joined
    if all(node == first for node in nodes):
        return first
    is_complex = any(isinstance(node, complex) for node in nodes)
    return torch.tensor(nodes, dtype=torch.complex128 if is_complex else torch.float64, device=device)
