"""A network that predicts the whole 2D field, under the residual of the Helmholtz equation over the whole domain.

`weak_form` gives the equations A u = d. A member predicts the weights w of u = B w, where the columns of B are
orthogonal and of one size in the weak form's norm, so that all weights matter alike. With M = Bᵀ A B / d_00, and e_0
and e_1 for the rows of B that give the zeroth order's amplitude on the lower and the upper face, the residual is

    ρ = e_0 − M w.

It needs no labels, so the network learns wherever it is told that it will be asked. The member also predicts two
adjoint fields v_j, for which Mᵀ v_j = e_j. With them the amplitudes that give r and t are taken as

    a_j = e_jᵀ w + v_jᵀ ρ,

whose error, (v_j − exact v_j)ᵀ M (exact w − w), is the product of two small ones. See Pierce and Giles, "Adjoint
recovery of superconvergent functionals from PDE approximations", SIAM Review 42, 247 (2000).
"""

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.ranges import unit_points
from neon_hpc.surrogates.coarse import in_row_order
from neon_hpc.surrogates.labels import Columns, Labels
from neon_hpc.surrogates.model import PreparedRows, Recipe, SurrogateNetwork, mean_square, unfit
from neon_hpc.surrogates.structures import batches, extent
from neon_hpc.surrogates.weak_form import POLYNOMIALS, WeakForm, polynomials, weak_form

FIELDS = 3  # the field itself, and the adjoints for the lower and the upper face
UNLABELLED_ROWS = 2048
CROWDING = 0.525  # a little over a half, so that some unlabelled points lie on the very ends of each range
LABEL_WEIGHT = 0.01  # of the labels' loss, beside the residual's
PEAK_POINTS = 48  # along y, among which the peak intensity is sought


class FieldModel(SurrogateNetwork):
    """The model 'field'. Outputs that do not follow from the field are predicted as in model A.

    Attributes:
        basis: B, which is set from the first rows that are prepared, and is kept with the weights.
    """

    terms: tuple[str, ...] = ("residual",)
    rows_at_once = 256
    basis: Tensor

    def __init__(self, recipe: Recipe) -> None:
        problem = recipe.lit_grating()
        if problem is None:
            raise unfit(recipe, "a 2D problem with a plane wave and a period")
        if not problem.shapes:
            raise unfit(recipe, "a shape")
        is_layered = all(getattr(shape, "x", 0) is None for shape in problem.shapes)
        # The highest order is also the index of the zeroth, as orders run from −highest.
        self._highest = 0 if is_layered else recipe.learning.coarse.orders
        self._unknowns = (2 * self._highest + 1) * POLYNOMIALS
        super().__init__(recipe, more_outputs=2 * FIELDS * self._unknowns)
        self.register_buffer("basis", torch.zeros(self._unknowns, self._unknowns))
        self._faces = [self._highest * POLYNOMIALS + side for side in (0, 1)]
        self._derived = _outputs_of_field(recipe, problem, is_layered)
        self._is_derived = [name in self._derived for name in recipe.outputs.name_of_each_entry()]

    @override
    def prepared(self, parameters: Columns) -> PreparedRows:
        problems = self._problems(parameters)
        forms = [weak_form(problem, self._highest) for _, problem in problems]
        if not self.basis.any():
            self._set_basis(forms[0])
        parts = [{"matrix": form.matrix, "drive": form.drive, "shares": form.shares} for form in forms]
        equations = in_row_order(parts, [numbers for numbers, _ in problems])
        _check_thickness(equations["drive"], parameters)
        basis = self.basis + 0j
        scaled = (equations["matrix"] / equations["drive"][:, None, None]).to(torch.complex64)
        rows = super().prepared(parameters)
        rows.tensors |= {"matrix": basis.T @ scaled @ basis, "shares": equations["shares"].float()}
        return rows

    @override
    def for_training(self, labels: Labels, seed: int) -> PreparedRows:
        self._unlabelled = self.prepared(self._unlabelled_points(np.random.default_rng(seed)))
        return super().for_training(labels, seed)

    @override
    def forward(self, rows: PreparedRows) -> Tensor:
        plain, fields = self._outputs_and_fields(rows)
        if not self._derived:
            return plain
        read = self._read_off(fields, rows)
        derived = self.recipe.outputs.encode({name: read[name] for name in self._derived}, lead=2)
        return derived.where(torch.tensor(self._is_derived, device=plain.device), plain)

    @override
    def loss(self, rows: PreparedRows, draws: Array) -> Tensor:
        outputs = self(rows)
        labelled = torch.nn.functional.smooth_l1_loss(outputs, rows["labels"].expand_as(outputs)) * len(outputs)
        if "residual" in self.recipe.without:
            return labelled
        points = self._unlabelled.take(draws % UNLABELLED_ROWS)
        _, fields = self._outputs_and_fields(points)
        direct = _times(points["matrix"], fields[:, :, :1]) - self.basis[self._faces[0]]
        adjoint = _times(points["matrix"].mT, fields[:, :, 1:]) - self.basis[self._faces]
        return LABEL_WEIGHT * labelled + self._unknowns * mean_square(torch.cat([direct, adjoint], 2))

    @torch.no_grad()
    def field(self, parameters: Columns, x: Array, y: Array) -> Array:
        """Give the members' mean field for one row of parameters, over (y, x) for places in µm.

        The incident wave has amplitude one and phase zero at the origin.
        """
        [(_, problem)] = self._problems(parameters)
        form = weak_form(problem, self._highest)
        kx = form.kx[0].cpu().numpy()
        ky_below, ky_above = form.ky[0].cpu().numpy()
        bottom, top = (face.item() for face in extent(problem))
        _, fields = self._outputs_and_fields(self.prepared(parameters))
        coefficients = (fields[:, 0, 0].mean(0) @ (self.basis.T + 0j)).reshape(-1, POLYNOMIALS).cpu().numpy()

        # Over (y, order). Outside the structure, each order goes on from the nearest face as a wave that leaves.
        amplitudes = polynomials(((y - bottom) / (top - bottom)).clip(0, 1)) @ coefficients.T
        depth = (bottom - y[:, None]).clip(min=0)
        altitude = (y[:, None] - top).clip(min=0)
        amplitudes = amplitudes * np.exp(1j * (ky_below * depth + ky_above * altitude))
        # The incident part of the zeroth order arrives instead: exp(−i ky depth) in place of exp(i ky depth).
        incident_ky = ky_below[self._highest]
        amplitudes[:, self._highest] -= 2j * np.sin(incident_ky * depth[:, 0])
        return amplitudes @ np.exp(1j * kx[:, None] * x) * np.exp(1j * incident_ky * bottom)

    def _problems(self, parameters: Columns) -> list[tuple[Array, Helmholtz]]:
        assert self.recipe.template
        problems = batches(self.recipe.template, parameters, self.device)
        return [(numbers, problem) for numbers, problem in problems if isinstance(problem, Helmholtz)]  # as all are

    def _set_basis(self, form: WeakForm) -> None:
        """B is the norm's inverse square root, times the size of the drive, which makes the weights about one."""
        values, vectors = torch.linalg.eigh(form.norm)
        self.basis.copy_(vectors * values.rsqrt() @ vectors.T * form.drive.abs().mean())

    def _unlabelled_points(self, generator: np.random.Generator) -> Columns:
        """Draw parameters that crowd towards the ends of each range and onto them, where a fit is at its worst."""
        inputs = self.recipe.inputs
        even = unit_points("sobol", UNLABELLED_ROWS, len(inputs.ranges), generator)
        crowded = (0.5 - CROWDING * np.cos(np.pi * even.T)).clip(0, 1)
        numbers = {
            name: low + (high - low) * places
            for (name, (low, high)), places in zip(inputs.ranges.items(), crowded, strict=True)
        }
        texts = {name: generator.choice(choices, UNLABELLED_ROWS) for name, choices in inputs.choices.items()}
        return numbers | texts

    def _outputs_and_fields(self, rows: PreparedRows) -> tuple[Tensor, Tensor]:
        """Give the outputs as model A does, and the weights w, v_0 and v_1 over (member, row, field, unknown)."""
        plain, rest = self.network(rows["features"]).tensor_split([self.recipe.outputs.width], -1)
        return plain, torch.view_as_complex(rest.contiguous().unflatten(-1, (FIELDS, self._unknowns, 2)))

    def _read_off(self, fields: Tensor, rows: PreparedRows) -> dict[str, Tensor]:
        """Give the outputs that follow from the fields, each over (member, row)."""
        zeroth = self._highest
        coefficients = fields[:, :, 0] @ (self.basis.T + 0j)
        residual = self.basis[self._faces[0]] - _times(rows["matrix"], fields[:, :, :1])[:, :, 0]
        amplitudes = coefficients.unflatten(-1, (-1, POLYNOMIALS))[..., :2].mT.clone()  # (member, row, side, order)
        amplitudes[..., zeroth] += (fields[:, :, 1:] * residual[:, :, None]).sum(-1)
        amplitudes[..., 0, zeroth] -= 1  # the incident wave
        powers = torch.view_as_real(amplitudes).square().sum(-1) * rows["shares"]
        reflectance, transmittance = powers.sum(-1).unbind(-1)
        reflected, transmitted = amplitudes[..., zeroth].unbind(-1)
        outputs = {
            "transmittance": transmittance,
            "reflectance": reflectance,
            "absorptance": 1 - transmittance - reflectance,
            "r": reflected,
            "t": transmitted * rows["shares"][:, 1, zeroth].sqrt(),
        }
        if "peak_intensity" in self._derived:
            outputs["peak_intensity"] = self._peak_intensity(coefficients, reflected)
        return outputs

    def _peak_intensity(self, coefficients: Tensor, reflected: Tensor) -> Tensor:
        """Give the highest |u|² in a stack of layers, or in the standing wave below it.

        Training looks only at the two faces, which is cheaper.
        """
        if self.training:
            inside = coefficients[..., :2]
        else:
            inside = coefficients @ coefficients.new_tensor(polynomials(np.linspace(0, 1, PEAK_POINTS)).T)
        return torch.maximum(inside.abs().amax(-1), 1 + reflected.abs()).square()


def _outputs_of_field(recipe: Recipe, problem: Helmholtz, is_layered: bool) -> set[str]:
    """Give the names of those learned outputs that can be read off the field."""
    names = {"transmittance", "reflectance", "absorptance"}
    if not problem.reference_planes:
        names |= {"t", "r"}
    names -= recipe.learning.coarse.outputs.keys()  # labels that only share the name
    if is_layered:
        names.add("peak_intensity")
    return names & recipe.outputs.kinds.keys()


def _check_thickness(drives: Tensor, parameters: Columns) -> None:
    flat = np.flatnonzero((drives == 0).cpu())
    if len(flat):
        shown = ", ".join(f"{name} = {values[flat[0]]}" for name, values in parameters.items())
        raise InputError(f"The model field needs a structure with some thickness, and there is none for {shown}.")


def _times(matrices: Tensor, fields: Tensor) -> Tensor:
    """Apply each row's matrix to its fields, which run over (member, row, field, unknown)."""
    return torch.einsum("bij,mbfj->mbfi", matrices, fields)
