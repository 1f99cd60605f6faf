"""The light that leaves the pillars of one fabricated copy: by the library alone, or with its neighbours' coupling."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neon_hpc.errors import SolveError
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import NO_LIGHT, Channel, Polarisation, jones_vector
from neon_hpc.holography.coupling.model import PillarErrors
from neon_hpc.holography.coupling.patches import SHAPES, PatchSolver, cut, errors_on
from neon_hpc.problems.cell_outputs import AXES

# One seed gives a random stream for the places of the patches, and one for the light that no model explains.
_PATCH_STREAM = 1
_ERROR_STREAM = 2


class JonesElement(NamedTuple):
    """One Jones element at one wavelength, by the axes along which its light leaves and comes in."""

    wavelength: float
    leaving: str
    incident: str


JonesMaps = dict[JonesElement, Tensor]  # complex, over (batch, y, x)
CopyLight = Callable[[Tensor], JonesMaps]  # from the sizes as they were made, over (batch, y, x, 2)


def element_weights(channel: Channel, analyser: Polarisation | None = None) -> dict[JonesElement, complex]:
    """Give the weight of each element that a channel shows, behind its own analyser or another."""
    weights = {
        JonesElement(channel.wavelength, leaving, incident): passed.conjugate() * incoming
        for leaving, passed in zip(AXES, jones_vector(analyser or channel.output), strict=True)
        for incident, incoming in zip(AXES, jones_vector(channel.input), strict=True)
    }
    return {element: weight for element, weight in weights.items() if abs(weight) > NO_LIGHT}


def seen(maps: JonesMaps, channels: Sequence[Channel], analyser: Polarisation | None = None) -> Tensor:
    """Give each channel's field right behind the pillars, over (batch, channel, y, x). A missing element is dark."""
    example = next(iter(maps.values()))
    fields = example.new_zeros(len(example), len(channels), *example.shape[1:])
    for field, channel in zip(fields.unbind(1), channels, strict=True):
        for element, weight in element_weights(channel, analyser).items():
            if element in maps:
                field.add_(maps[element], alpha=weight)
    return fields


def by_library(bench: Bench, made: Tensor) -> JonesMaps:
    """Give the light of pillars that each stand among their like."""
    return _as_maps(bench, bench.jones(made))


def with_coupling(bench: Bench, made: Tensor, patches: int, seed: int) -> CopyLight:
    """Give the light of pillars among their real neighbours, as well as it can be told, for any copy of one design.

    If the optics have a model of the coupling, this is the model's light with a draw of the error that it is known to
    leave. Otherwise it is the library's, with a draw of the error that is found on so many `patches` of the copy that
    was `made`, for each wavelength and incident axis.
    """
    optics = bench.optics
    if optics.coupling:
        errors = {wavelength: model.errors for wavelength, model in optics.coupling.items()}
        predicted = bench.coupled_jones
    else:
        errors = {
            wavelength: _errors_found(bench, made, wavelength, patches, seed) for wavelength in optics.wavelengths
        }
        predicted = bench.jones
    return lambda sizes: _with_errors(bench, _as_maps(bench, predicted(sizes)), errors, seed)


def _as_maps(bench: Bench, jones: Tensor) -> JonesMaps:
    elements = [JonesElement(wavelength, name[1], name[2]) for wavelength, name in bench.optics.sources]
    return dict(zip(elements, torch.complex(jones[..., 0::2], jones[..., 1::2]).unbind(-1), strict=True))


def _with_errors(bench: Bench, predicted: JonesMaps, errors: Mapping[float, PillarErrors], seed: int) -> JonesMaps:
    random = np.random.default_rng([seed, _ERROR_STREAM])
    dark = torch.zeros_like(next(iter(predicted.values())))
    shown = dict.fromkeys(element for channel in bench.optics.channels for element in element_weights(channel))
    maps = {}
    for element in shown:
        law = errors[element.wavelength].law(element.leaving, element.incident)
        maps[element] = law.applied(
            predicted.get(element, dark), bench.optics.library.cycles(element.wavelength), random
        )
    return maps


def _errors_found(bench: Bench, made: Tensor, wavelength: float, count: int, seed: int) -> PillarErrors:
    """Solve patches of a copy. One that sits on a sharp resonance, and does not settle, gives way to the next."""
    optics = bench.optics
    solver = PatchSolver.of(optics.library, optics.fabrication, wavelength)
    random = np.random.default_rng([seed, _PATCH_STREAM])
    sizes = made[0].cpu().numpy()
    axes = optics.incident_axes(wavelength)
    wanted = count * len(axes)
    patches = []
    for number in range(2 * wanted):
        try:
            patch = cut(sizes, SHAPES[number % len(SHAPES)], random)
            patches.append(solver.solved(patch, axes[number % len(axes)], bench.device))
        except SolveError:
            continue
        if len(patches) == wanted:
            along_x = optics.library.along_x(wavelength)
            predictions = [along_x.looked_up(wavelength, "jxx", patch.sizes) for patch in patches]
            return errors_on(patches, predictions, optics.library.cycles(wavelength))
    raise SolveError(f"Most patches do not settle at {wavelength:g} µm. 'patches: 0' gives the library's scores alone.")
