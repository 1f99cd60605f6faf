"""The Neon study's models B and C: the field along a line through the structure, and what physics says of it.

Beside the outputs, the members predict the field u_j at evenly spaced points y_j. In a uniform layer the field is a
wave that goes forward and one that goes back, u_j = f_j + b_j, and one step along the line turns them by

    f_{j+1} = z f_j,    b_{j+1} = b_j / z,    z = exp(i ky Δy),    ky = k √(ε − ε_below sin² θ),

for the wavenumber k in vacuum and the angle of incidence θ. So b_j = (z u_j − u_{j+1}) / (z − 1/z). The loss adds the
mean squares of these terms to that of model A:

    field      u_j − the solver's field                                 everywhere
    residual   (u_{j+1} + u_{j−1} − (z + 1/z) u_j) / (2 − z − 1/z)      where all three points lie in one material
    boundary   b_j                                                      above the structure, in C only
    source     f_j − the incident wave                                  below the structure, in C only

The residual is the 1D Helmholtz equation, u″ / ky² + u = 0, in differences that are exact at any step. All terms are
zero for the true field of a stack of layers. For a grating, whose field has more orders, the last three are not.
"""

import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import LineProbe
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.surrogates.coarse import SolverTemplate, in_row_order
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.model import PreparedRows, Recipe, SurrogateNetwork, mean_square, unfit
from neon_hpc.surrogates.structures import batches, extent, permittivity_at

WEIGHTS = {"field": 1.0, "residual": 0.1, "boundary": 0.1, "source": 0.1}
MIN_SAMPLES = 5


def centreline(template: SolverTemplate | None) -> LineProbe | None:
    """Find the problem's first probe that samples the field along y at one x."""
    if template is None or not isinstance(template.example, Helmholtz):
        return None
    for probe in template.example.probes:
        if isinstance(probe, LineProbe) and (probe.samples or 0) >= MIN_SAMPLES:
            is_along_y = isinstance(probe.y, tuple | list) and not isinstance(probe.x, tuple | list | None)
            if is_along_y:
                return probe
    return None


class ModelB(SurrogateNetwork):
    """Model A that also predicts the field on the centreline, under the Helmholtz equation along it."""

    terms: tuple[str, ...] = ("field", "residual")

    def __init__(self, recipe: Recipe) -> None:
        line = centreline(recipe.template)
        if line is None or line.samples is None:
            example = "{kind: line, name: centre, x: 0, y: [-1, 1], samples: 64}"
            raise unfit(recipe, f"the field along y: a probe such as {example}")
        problem = recipe.lit_grating()
        if problem is None:
            raise unfit(recipe, "a plane wave and a period")
        super().__init__(recipe, more_outputs=2 * line.samples)
        self._probe_number = problem.probes.index(line)
        self._field_name = f"{line.name}_field"
        self._weights = {term: WEIGHTS[term] for term in self.terms if term not in recipe.without}

    @override
    def for_training(self, labels: Labels, seed: int) -> PreparedRows:
        assert self.recipe.template
        parts = []
        rows_of_parts = []
        for numbers, problem in batches(self.recipe.template, labels.parameters, self.device):
            assert isinstance(problem, Helmholtz)
            parts.append(_along_line(problem, self._probe_number))
            rows_of_parts.append(numbers)
        rows = super().for_training(labels, seed)
        rows.tensors |= in_row_order(parts, rows_of_parts)
        field = labels.outputs[self._field_name]
        rows.tensors["field"] = torch.tensor(field, dtype=torch.complex64, device=self.device)
        return rows

    @override
    def loss(self, rows: PreparedRows, draws: Array) -> Tensor:
        outputs, rest = self.network(rows["features"]).tensor_split([self.recipe.outputs.width], -1)
        field = torch.view_as_complex(rest.contiguous().unflatten(-1, (-1, 2)))
        total = mean_square(outputs - rows["labels"])
        for term, weight in self._weights.items():
            total = total + weight * mean_square(errors(term, field, rows))
        return total


class ModelC(ModelB):
    """Model B in which no wave comes back from above, and the wave that comes from below is the incident one."""

    terms = ("field", "residual", "boundary", "source")


def errors(term: str, field: Tensor, rows: PreparedRows) -> Tensor:
    """Give one of the module's terms for a field over (…, row, point). It is zero where the term does not apply."""
    if term == "field":
        return field - rows["field"]
    if term == "residual":
        twice_cosine = (rows["turn"] + 1 / rows["turn"])[:, 1:-1]
        difference = field[..., 2:] + field[..., :-2] - twice_cosine * field[..., 1:-1]
        return difference * (rows["is_smooth"] / (2 - twice_cosine))
    turn = rows["turn"][:, :-1]
    backward = (field[..., :-1] * turn - field[..., 1:]) * (1 / (turn - 1 / turn))
    if term == "boundary":
        return backward * rows["is_above"]
    forward = field[..., :-1] - backward
    return (forward - rows["incident"][:, :-1]) * rows["is_below"]


def _along_line(problem: Helmholtz, probe_number: int) -> dict[str, Tensor]:
    """Give what `errors` needs of a batch of problems, each over (row, point). The 'turn' is z."""
    line = problem.probes[probe_number]
    assert isinstance(line, LineProbe) and line.samples  # as `centreline` has found it
    assert isinstance(line.y, tuple | list) and not isinstance(line.x, tuple | list | None)
    batch = ProblemBatch(problem)
    x = batch.real(line.x)
    start, end = (batch.real(height)[:, None] for height in line.y)
    y = torch.lerp(start, end, batch.arange(line.samples) / (line.samples - 1))
    epsilon = permittivity_at(problem, x[:, None, None], y[..., None])[..., 0]

    k = 2 * torch.pi / batch.wavelength
    angle = batch.real(problem.angle)
    kx_over_k_squared = batch.permittivity(problem.below).real * angle.deg2rad().sin().square()
    kx = k * kx_over_k_squared.sqrt() * angle.sign()
    ky = k[:, None] * (epsilon - kx_over_k_squared[:, None]).sqrt()

    lowest, highest = extent(problem)
    step = y[:, 1:2] - y[:, :1]
    return {
        "turn": (1j * ky * step).exp().to(torch.complex64),
        "incident": (1j * (ky * y + (kx * x)[:, None])).exp().to(torch.complex64),
        "is_smooth": (epsilon[:, :-2] == epsilon[:, 1:-1]) & (epsilon[:, 2:] == epsilon[:, 1:-1]),
        "is_below": torch.maximum(y[:, 1:], y[:, :-1]) < lowest[:, None],
        "is_above": torch.minimum(y[:, 1:], y[:, :-1]) > highest[:, None],
    }
