"""Arithmetic on complex fields and on pictures, with as few passes over memory as can be."""

from typing import Protocol

import torch
from torch import Tensor


def power(field: Tensor) -> Tensor:
    """Give the intensity |field|² of a complex field, element by element."""
    return _SquaredMagnitude.apply(field)


def weighted(field: Tensor, weights: Tensor) -> Tensor:
    """Multiply a complex field by real weights, without making the weights complex first."""
    return torch.view_as_complex(torch.view_as_real(field.resolve_conj()) * weights[..., None])


def pixel_mean(pictures: Tensor) -> Tensor:
    """Average (…, y, x) over its pixels, to (…, 1, 1)."""
    return pictures.mean((-2, -1), keepdim=True)


class _TensorKeeper(Protocol):
    """The part of autograd's context that keeps tensors for the backward pass."""

    saved_tensors: tuple[Tensor, ...]

    def save_for_backward(self, *tensors: Tensor) -> None: ...


class _SquaredMagnitude(torch.autograd.Function):
    """Autograd's way through the real and imaginary parts takes five passes over a field, and this takes one."""

    @staticmethod
    def forward(context: _TensorKeeper, field: Tensor) -> Tensor:
        context.save_for_backward(field)
        return field.real.square().addcmul_(field.imag, field.imag)

    @staticmethod
    def backward(context: _TensorKeeper, gradient: Tensor) -> Tensor:
        (field,) = context.saved_tensors
        return weighted(field, 2 * gradient)
