"""Uniform films under and over the patterned layers, which mix no plane waves and so need no matrices.

A film turns the admittance Y behind it, and the field e in front of it, into

    (Y C − i Q S) / D    and    e G / D behind it,        D = C − i Y S P,

with the symbols of `stack` for its whole thickness. So the films at each end only change what the patterned layers
take for a half-space.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from torch import Tensor

from neon_hpc.solvers.modal.stack import FaceFields, ModalLayer, bounded_cos_and_sin, solve_stack, times


class _Film(NamedTuple):
    """A film in front of a half-space, or of other films. Each number is [row, n].

    Attributes:
        behind: The admittance behind the film.
        in_front: That in front of it.
        passed: The field behind it, for a field of 1 in front. A current behind it comes through by the same factor.
        impedance: The field behind it, for a current of 1 there and no field in front.
    """

    behind: Tensor
    in_front: Tensor
    passed: Tensor
    impedance: Tensor


def solve_lit_stack(
    layers: Sequence[ModalLayer], below: Tensor, above: Tensor, incident: Tensor, independent_members: int
) -> FaceFields:
    """Do what `solve_stack` does for waves that come in from below, whose e at face 0 is `incident`."""
    lower = _films(layers, below)
    upper = _films(layers[len(lower) :][::-1], above)
    currents = [2 * times(below, incident)]
    for film in lower:
        currents.append(times(film.passed, currents[-1]))

    e, h = solve_stack(
        layers[len(lower) : len(layers) - len(upper)],
        lower[-1].in_front if lower else below,
        upper[-1].in_front if upper else above,
        {0: currents.pop()},
        independent_members,
    )
    for film in reversed(lower):
        current = currents.pop()
        e.insert(0, times(film.passed, e[0]) + times(film.impedance, current))
        h.insert(0, current - times(film.behind, e[0]))
    for film in reversed(upper):
        e.append(times(film.passed, e[-1]))
        h.append(times(film.behind, e[-1]))
    return FaceFields(e, h)


def _films(layers: Sequence[ModalLayer], admittance: Tensor) -> list[_Film]:
    """Cross the uniform layers with which a stack begins, from the half-space inwards."""
    if admittance.ndim > 2:
        return []
    films = []
    for layer in takewhile(lambda layer: layer.is_diagonal, layers):
        cos, sin, bound = bounded_cos_and_sin(layer.p * layer.q, layer.thickness[:, None])
        denominator = cos - 1j * admittance * sin * layer.p
        in_front = (admittance * cos - 1j * layer.q * sin) / denominator
        films.append(_Film(admittance, in_front, bound / denominator, -1j * sin * layer.p / denominator))
        admittance = in_front
    return films
