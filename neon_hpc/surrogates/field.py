"""A network that predicts the whole 2D field, under the residual of the Helmholtz equation over the whole domain.

The residual needs no labels, so the network learns wherever it is told that it will be asked. It also predicts the two
adjoint fields. With them the residual corrects t and r, whose errors are then products of two small ones.
"""

from typing import Any

import numpy as np
import torch
from scipy.stats import qmc
from torch import Tensor

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.model import Recipe, Rows, SurrogateNetwork, mean_square
from neon_hpc.surrogates.structures import batches, extent
from neon_hpc.surrogates.weak_form import POLYNOMIALS, polynomials, weak_form

FIELDS = 3  # the field itself, and the adjoints for the lower and the upper face
UNLABELLED_ROWS = 2048
LABEL_WEIGHT = 0.01
PEAK_POINTS = 48


class FieldModel(SurrogateNetwork):
    terms: tuple[str, ...] = ("residual",)
    rows_at_once = 256
    basis: Tensor

    def __init__(self, recipe: Recipe) -> None:
        problem = recipe.template and recipe.template.example
        is_layered = all(getattr(shape, "x", 0) is None for shape in getattr(problem, "shapes", ()))
        self._highest = 0 if is_layered else recipe.learning.coarse.orders
        self._size = (2 * self._highest + 1) * POLYNOMIALS
        super().__init__(recipe, more_outputs=2 * FIELDS * self._size)
        self.needs(
            isinstance(problem, Helmholtz) and problem.period and problem.has_plane_wave,
            "a 2D problem with a plane wave and a period",
        )
        assert isinstance(problem, Helmholtz)
        self.needs(problem.shapes, "a shape")
        # The network's outputs are the weights of these fields, which are orthonormal in the norm of the residual.
        self.register_buffer("basis", torch.zeros(self._size, self._size))
        self._faces = [self._highest * POLYNOMIALS + side for side in (0, 1)]
        self._derived = {
            "transmittance",
            "reflectance",
            "absorptance",
            *(() if problem.reference_planes else ("t", "r")),
        }
        self._derived -= recipe.learning.coarse.outputs.keys()  # labels that only share the name
        self._derived = (self._derived | ({"peak_intensity"} if is_layered else set())) & recipe.outputs.kinds.keys()

    def prepared(self, parameters: Columns) -> Rows:
        assert self.recipe.template
        orders, forms = zip(
            *(
                (rows, weak_form(own, self._highest))
                for rows, own in batches(self.recipe.template, parameters, self.device)
            ),
            strict=True,
        )
        if not self.basis.any():
            values, vectors = torch.linalg.eigh(forms[0].norm)
            self.basis.copy_(vectors * values.rsqrt() @ vectors.T * forms[0].drive.abs().mean())
        back, basis = np.concatenate(orders).argsort(), self.basis + 0j
        rows = {
            name: torch.cat([getattr(form, name) for form in forms])[back] for name in ("matrix", "drive", "shares")
        }
        # Divided by the drive, all three fields have the same source: a row of the basis.
        matrix = basis.T @ (rows["matrix"] / rows["drive"][:, None, None]).to(torch.complex64) @ basis
        if len(flat := np.flatnonzero((rows["drive"] == 0).cpu())):
            shown = ", ".join(f"{name} = {values[flat[0]]}" for name, values in parameters.items())
            raise InputError(f"The model field needs a structure with some thickness, and there is none for {shown}.")
        return super().prepared(parameters) | {"matrix": matrix, "shares": rows["shares"].float()}

    def for_training(self, labels: Labels, seed: int) -> Rows:
        inputs, random = self.recipe.inputs, np.random.default_rng(seed)
        unit = qmc.Sobol(len(inputs.ranges), rng=random).random(UNLABELLED_ROWS)
        # Crowded towards the ends of each range and onto them, where a fit is at its worst.
        spread = (0.5 - 0.525 * np.cos(np.pi * unit.T)).clip(0, 1)
        drawn = {
            name: low + (high - low) * own
            for (name, (low, high)), own in zip(inputs.ranges.items(), spread, strict=True)
        }
        self._unlabelled = self.prepared(
            drawn | {name: random.choice(own, len(unit)) for name, own in inputs.choices.items()}
        )
        return super().for_training(labels, seed)

    def forward(self, rows: Rows) -> Tensor:
        plain, fields = self._split(rows)
        if not self._derived:
            return plain
        whole = fields[:, :, 0] @ (self.basis.T + 0j)
        residual = self.basis[self._faces[0]] - _times(rows["matrix"], fields[:, :, :1])[:, :, 0]
        amplitudes = whole.unflatten(-1, (-1, POLYNOMIALS))[..., :2].mT.clone()
        amplitudes[..., self._highest] += (fields[:, :, 1:] * residual[:, :, None]).sum(-1)
        amplitudes[..., 0, self._highest] -= 1
        reflectance, transmittance = (
            (torch.view_as_real(amplitudes).square().sum(-1) * rows["shares"]).sum(-1).unbind(-1)
        )
        r, t = amplitudes[..., self._highest].unbind(-1)
        found = {
            "transmittance": transmittance,
            "reflectance": reflectance,
            "absorptance": 1 - transmittance - reflectance,
        }
        found |= {"r": r, "t": t * rows["shares"][:, 1, self._highest].sqrt()}
        if "peak_intensity" in self._derived:
            inside = (
                whole @ whole.new_tensor(polynomials(np.linspace(0, 1, PEAK_POINTS)).T)
                if not self.training
                else whole[..., :2]
            )
            found["peak_intensity"] = torch.maximum(inside.abs().amax(-1), 1 + r.abs()).square()
        outputs = self.recipe.outputs
        is_derived = [
            name in self._derived for name, place in outputs.places().items() for _ in range(place.stop - place.start)
        ]
        derived = outputs.encode({name: found[name] for name in self._derived}, lead=2)
        return derived.where(torch.tensor(is_derived, device=plain.device), plain)

    def loss(self, rows: Rows, places: Any) -> Tensor:
        labelled = torch.nn.functional.smooth_l1_loss(outputs := self(rows), rows["labels"].expand_as(outputs)) * len(
            outputs
        )
        if "residual" in self.recipe.without:
            return labelled
        some = {name: values[places % UNLABELLED_ROWS] for name, values in self._unlabelled.items()}
        fields = self._split(some)[1]
        own = _times(some["matrix"], fields[:, :, :1]) - self.basis[self._faces[0]]
        adjoint = _times(some["matrix"].mT, fields[:, :, 1:]) - self.basis[self._faces]
        return LABEL_WEIGHT * labelled + self._size * mean_square(torch.cat([own, adjoint], 2))

    @torch.no_grad()
    def field(self, parameters: Columns, x: Array, y: Array) -> Array:
        """The members' mean for one row, over (y, x).

        The incident wave has amplitude one and phase zero at the origin.
        """
        assert self.recipe.template
        problem = next(batches(self.recipe.template, parameters, self.device))[1]
        form, (low, high) = weak_form(problem, self._highest), (face.item() for face in extent(problem))
        whole = self._split(self.prepared(parameters))[1][:, 0, 0].mean(0) @ (self.basis.T + 0j)
        weights, kx, (below, above) = (
            own.cpu().numpy() for own in (whole.reshape(-1, POLYNOMIALS), form.kx[0], form.ky[0])
        )
        y, incident = y[:, None], np.arange(len(kx)) == self._highest
        orders = polynomials(((y[:, 0] - low) / (high - low)).clip(0, 1)) @ weights.T
        under, over = (low - y).clip(min=0), (y - high).clip(min=0)
        orders = orders * np.exp(1j * (below * under + above * over)) - 2j * incident * np.sin(
            below[self._highest] * under
        )
        return orders @ np.exp(1j * kx[:, None] * x) * np.exp(1j * below[self._highest] * low)

    def _split(self, rows: Rows) -> tuple[Tensor, Tensor]:
        plain, fields = self.network(rows["features"]).tensor_split([self.recipe.outputs.width], -1)
        return plain, torch.view_as_complex(fields.contiguous().unflatten(-1, (FIELDS, self._size, 2)))


def _times(matrices: Tensor, fields: Tensor) -> Tensor:
    return torch.einsum("bij,mbfj->mbfi", matrices, fields)
