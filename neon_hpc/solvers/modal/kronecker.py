"""Matrices over a cell from those along its two axes, for batches of both. The axis y runs fastest."""

import torch
from torch import Tensor


def kron(first: Tensor, second: Tensor) -> Tensor:
    """Take the Kronecker product of the last two axes alone."""
    product = first[..., :, None, :, None] * second[..., None, :, None, :]
    return product.flatten(-2).flatten(-3, -2)


def summed_kron(first: Tensor, second: Tensor) -> Tensor:
    """Sum the Kronecker products of two sets of matrices, each as [..., term, n, m], over the terms."""
    return torch.einsum("...gij,...gkl->...ikjl", first, second).flatten(-2).flatten(-3, -2)


def symmetric_blocks(xx: Tensor, xy: Tensor, yy: Tensor) -> Tensor:
    """Join the blocks of a symmetric matrix that acts on (Ex, Ey)."""
    return torch.cat([torch.cat([xx, xy], -1), torch.cat([xy.mT, yy], -1)], -2)


def block_diagonal(xx: Tensor, yy: Tensor) -> Tensor:
    """Join the blocks of a matrix that does not mix Ex and Ey."""
    return symmetric_blocks(xx, xx.new_zeros(*xx.shape[:-1], yy.shape[-1]), yy)
