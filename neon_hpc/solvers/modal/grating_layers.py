"""A grating cut into layers at every face, source and probe, and the matrices of each layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from neon_hpc.solvers.modal.diffraction import ABOVE, BELOW, DiffractionOrders, mean_wave
from neon_hpc.solvers.modal.matrix_functions import highest_index_of
from neon_hpc.solvers.modal.stack import ModalLayer
from neon_hpc.solvers.modal.tiles import Tiles

THINNEST_LAYER = 1e-12  # in µm


class Cuts:
    """The heights at which a grating is cut, in rising order.

    A cut is known by its rank in that order, and gap g lies between the cuts of rank g and g + 1. Layers are painted
    by rank and not by height, which stays clear where faces coincide. Each member has its own order.

    Args:
        faces: The heights of the structure's lowest and highest face, each as [member].
        tiles: The shapes, each of whose rows has a cut on either side.
        has_interface: Whether to cut at y = 0, where the half-spaces meet.
        marks: The heights of the sources and probes, each as [member, 1].

    Attributes:
        heights: In µm, as [member, rank].
        is_thick: Whether a gap has any thickness, as [member, gap].
        ranks: The ranks of all cuts, as [member, cut].
        face_ranks: Those of the lowest and the highest face, each as [member].
        mark_ranks: Those of each source and probe, likewise.
    """

    def __init__(
        self, faces: tuple[Tensor, Tensor], tiles: Sequence[Tiles], has_interface: bool, marks: Sequence[Tensor]
    ) -> None:
        lowest, highest = (face[:, None] for face in faces)
        interface = lowest.new_zeros(len(lowest), 1 if has_interface else 0)
        parts = [lowest, *(shape.y for shape in tiles), interface, *marks, highest]
        self.heights, order = torch.cat(parts, dim=1).sort(dim=1, stable=True)
        self.is_thick = self.heights.diff(dim=1) > THINNEST_LAYER
        self.ranks = order.argsort(dim=1)

        lowest_rank, *inner_ranks, highest_rank = self.ranks.split([part.shape[1] for part in parts], dim=1)
        self.face_ranks = (lowest_rank[:, 0], highest_rank[:, 0])
        self.mark_ranks = [rank[:, 0] for rank in inner_ranks[len(tiles) + 1 :]]
        self._ranked_tiles = list(zip(tiles, inner_ranks[: len(tiles)], strict=True))
        self._interface_rank = inner_ranks[len(tiles)]

        # A layer of no thickness does nothing, but it has a gradient.
        self._is_layer = self.is_thick.any(dim=0) | self.heights.requires_grad
        self._layers_under = torch.cat([self._is_layer.new_zeros(1), self._is_layer]).cumsum(0)

    def stack_face(self, ranks: Tensor) -> Tensor:
        """Give the face of the stack of layers on which the cuts of these ranks lie."""
        return self._layers_under[ranks]

    def layers(self, orders: DiffractionOrders, polarization: str) -> list[ModalLayer]:
        """Give the stack of layers, from the lowest up."""
        layers = []
        for gap in self._is_layer.nonzero()[:, 0].tolist():
            thickness = orders.k[:, 0] * (self.heights[:, gap + 1] - self.heights[:, gap])
            edges, epsilon = self._profile(gap, orders)
            layers.append(_fourier_layer(edges, epsilon, thickness, orders, polarization))
        return layers

    def _profile(self, gap: int, orders: DiffractionOrders) -> tuple[Tensor, Tensor]:
        """Give the edges that cut one period of a gap into stretches of one material, and the ε of each stretch."""
        present = []
        for tiles, ranks in self._ranked_tiles:
            row = (ranks <= gap).sum(dim=1) - 1
            row = torch.where(row < tiles.rows, row, -1)
            if (row >= 0).any():
                present.append((tiles, row))

        wrapped = [tiles.x % orders.period for tiles, _ in present if tiles.x is not None]
        edges = torch.cat(wrapped, dim=1).sort(dim=1).values if wrapped else torch.zeros_like(orders.k)
        edges = torch.cat([edges, edges[:, :1] + orders.period], dim=1)
        middles = _middles(edges.detach())[:, None]

        is_below = (self._interface_rank > gap).any(dim=1, keepdim=True)
        epsilon = torch.where(is_below, orders.media[BELOW], orders.media[ABOVE])[:, None].expand_as(middles)
        for tiles, row in present:
            epsilon = tiles.painted(epsilon, middles, row[:, None, None], orders.period.detach()[:, None])
        return edges, epsilon[:, 0]


def _middles(edges: Tensor) -> Tensor:
    return (edges[:, 1:] + edges[:, :-1]) / 2


def _fourier_layer(
    edges: Tensor, epsilon: Tensor, thickness: Tensor, orders: DiffractionOrders, polarization: str
) -> ModalLayer:
    """Give the matrices of a layer whose ε is constant between these edges.

    Let ⟦f⟧ be the matrix that multiplies by f(x): its entry (m, n) is the Fourier coefficient m − n of f, which is
    integrated exactly. With K the diagonal matrix of kx,

        for Ez:  e = Ez,  P = 1,         Q = ⟦ε⟧ − K²;
        for Hz:  e = Hz,  P = ⟦1/ε⟧⁻¹,   Q = 1 − K ⟦ε⟧⁻¹ K.

    For Hz, ε and Ex jump together at a wall while their product does not. The truncated series of that product
    converges quickly only if it is taken as ⟦1/ε⟧⁻¹ Ex (Lalanne and Morris, J. Opt. Soc. Am. A 13, no. 4, 1996).
    """
    highest = orders.highest
    lengths = edges.diff(dim=1)
    differences = torch.arange(-2 * highest, 2 * highest + 1, dtype=edges.dtype, device=edges.device)
    wavenumbers = 2 * math.pi / orders.period[..., None] * differences
    mean_waves = mean_wave(-wavenumbers, _middles(edges)[..., None], lengths[..., None])
    spectra = (lengths / orders.period)[..., None] * mean_waves  # of each stretch, as [member, stretch, m − n]
    coefficients = torch.stack([epsilon, 1 / epsilon], dim=1) @ spectra
    toeplitz = (orders.numbers[:, None] - orders.numbers).long() + 2 * highest

    times_epsilon = coefficients[:, 0][:, toeplitz]
    identity = torch.diag_embed(torch.ones_like(orders.ky[BELOW]))
    index = highest_index_of(epsilon)
    if polarization == "Ez":
        q = times_epsilon - torch.diag_embed(orders.kx**2)
        return ModalLayer(identity, q, thickness, is_symmetric=False, highest_index=index)
    over_epsilon = coefficients[:, 1][:, toeplitz]
    q = identity - orders.kx[..., None] * torch.linalg.inv(times_epsilon) * orders.kx[:, None]
    return ModalLayer(torch.linalg.inv(over_epsilon), q, thickness, is_symmetric=False, highest_index=index)
