"""The study's models B and C: the field along a line through the structure, and what physics says of it."""

from typing import Any

import torch
from torch import Tensor

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.sources import LineProbe
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.surrogates.labels import Labels
from neon_hpc.surrogates.model import Recipe, Rows, SurrogateNetwork, mean_square
from neon_hpc.surrogates.structures import batches, extent, permittivity_at
from neon_hpc.text.template import Template

WEIGHTS = {"field": 1.0, "residual": 0.1, "boundary": 0.1, "source": 0.1}


def centreline(template: Template[Any] | None) -> LineProbe | None:
    """The problem's first sampled line along y."""
    probes = getattr(template and template.example, "probes", ())
    lines = (p for p in probes if isinstance(p, LineProbe) and (p.samples or 0) > 4 and isinstance(p.y, tuple | list))
    return next((line for line in lines if not isinstance(line.x, tuple | list | None)), None)


class ModelB(SurrogateNetwork):
    terms: tuple[str, ...] = ("field", "residual")

    def __init__(self, recipe: Recipe) -> None:
        line = centreline(recipe.template)
        super().__init__(recipe, more_outputs=2 * (line.samples or 0) if line else 0)
        self.needs(line, "the field along y: a probe such as {kind: line, name: centre, x: 0, y: [-1, 1], samples: 64}")
        problem = recipe.template and recipe.template.example
        self.needs(
            isinstance(problem, Helmholtz) and problem.period and problem.has_plane_wave, "a plane wave and a period"
        )
        self._weights = {term: WEIGHTS[term] for term in self.terms if term not in recipe.without}

    def for_training(self, labels: Labels, seed: int) -> Rows:
        line, parts = centreline(self.recipe.template), []
        assert line and line.samples and self.recipe.template
        for rows, problem in batches(self.recipe.template, labels.parameters, self.device):
            batch, own = ProblemBatch(problem), problem.probes[self.recipe.template.example.probes.index(line)]
            start, end = (batch.real(place)[:, None] for place in own.y)
            y = torch.lerp(start, end, batch.arange(line.samples) / (line.samples - 1))
            epsilon = permittivity_at(problem, batch.real(own.x)[:, None, None], y[..., None])[..., 0]
            along = batch.permittivity(problem.below).real * batch.real(problem.angle).deg2rad().sin().square()
            ky = (2 * torch.pi / batch.wavelength)[:, None] * (epsilon - along[:, None]).sqrt()
            (low, high), turn = extent(problem), (1j * ky * (y[:, 1:2] - y[:, :1])).exp()
            across = (
                2 * torch.pi / batch.wavelength * along.sqrt() * batch.real(problem.angle).sign() * batch.real(own.x)
            )
            found = {
                "order": torch.tensor(rows, device=self.device),
                "turn": turn.to(torch.complex64),
                "incident": (1j * (ky * y + across[:, None])).exp().to(torch.complex64),
                "is_smooth": (epsilon[:, :-2] == epsilon[:, 1:-1]) & (epsilon[:, 2:] == epsilon[:, 1:-1]),
                "is_below": torch.maximum(y[:, 1:], y[:, :-1]) < low[:, None],
                "is_above": torch.minimum(y[:, 1:], y[:, :-1]) > high[:, None],
            }
            parts.append(found)
        back = torch.cat([part.pop("order") for part in parts]).argsort()
        physics = {name: torch.cat([part[name] for part in parts])[back] for name in parts[0]}
        field = torch.tensor(labels.outputs[f"{line.name}_field"], dtype=torch.complex64, device=self.device)
        return super().for_training(labels, seed) | physics | {"field": field}

    def loss(self, rows: Rows, places: Any) -> Tensor:
        width = self.recipe.outputs.width
        outputs, parts = self.network(rows["features"]).tensor_split([width], -1)
        field = torch.view_as_complex(parts.contiguous().unflatten(-1, (-1, 2)))
        terms = (weight * mean_square(errors(term, field, rows)) for term, weight in self._weights.items())
        return sum(terms, mean_square(outputs - rows["labels"]))


class ModelC(ModelB):
    terms = ("field", "residual", "boundary", "source")


def errors(term: str, field: Tensor, rows: Rows) -> Tensor:
    """Each is zero for the true field of a stack of layers. `turn` is exp(i ky Δy), so the differences are exact."""
    if term == "field":
        return field - rows["field"]
    if term == "residual":
        twice_cosine = (rows["turn"] + 1 / rows["turn"])[:, 1:-1]
        return (field[..., 2:] + field[..., :-2] - twice_cosine * field[..., 1:-1]) * (
            rows["is_smooth"] / (2 - twice_cosine)
        )
    turn = rows["turn"][:, :-1]
    backward = (field[..., :-1] * turn - field[..., 1:]) * (1 / (turn - 1 / turn))
    if term == "boundary":
        return backward * rows["is_above"]
    return (field[..., :-1] - backward - rows["incident"][:, :-1]) * rows["is_below"]
