"""Convolutions by padded FFTs, in the order of work that suits a GPU and in that which suits a CPU.

Fields are complex, over (batch, field, y, x). A transfer function is over (field, padded y, padded x), and includes the
inverse transform's factor.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from typing_extensions import override

from neon_hpc.holography.point_response import Shape

VALUES_IN_A_BAND = 2**17  # for each thread, so that a band stays in its cache


class Convolution(ABC):
    """Convolves fields of one `shape` through transforms of the `padded` one."""

    def __init__(self, shape: Shape, padded: Shape) -> None:
        self._shape = shape
        self._padded = padded
        self._buffers: dict[tuple[int, ...], Tensor] = {}

    @abstractmethod
    def spread(self, fields: Tensor, transfers: Sequence[Tensor], beams: Sequence[Tensor]) -> None:
        """Write into each of the `beams` the fields' convolution by its transfer function."""

    @abstractmethod
    def gather(self, beams: Sequence[Tensor], transfers: Sequence[Tensor], fields: Tensor) -> None:
        """Write into the `fields` the sum of each beam's convolution by its transfer function."""

    def _buffer(self, like: Tensor, sides: Shape, number: int = 0) -> Tensor:
        """Give room for so many fields of these sides. It is zero at first, and is kept between calls."""
        key = (number, *like.shape[:2], *sides)
        if key not in self._buffers:
            self._buffers[key] = like.new_zeros(key[1:])
        return self._buffers[key]


class WholeConvolution(Convolution):
    """Transforms whole planes at once, for a GPU."""

    @override
    def spread(self, fields: Tensor, transfers: Sequence[Tensor], beams: Sequence[Tensor]) -> None:
        spectrum = self._spectrum(fields)
        for transfer, beam in zip(transfers[:-1], beams, strict=False):
            beam.copy_(self._field(spectrum * transfer))
        beams[-1].copy_(self._field(spectrum.mul_(transfers[-1])))  # the last may use the spectrum up

    @override
    def gather(self, beams: Sequence[Tensor], transfers: Sequence[Tensor], fields: Tensor) -> None:
        total = self._spectrum(beams[0]).mul_(transfers[0])
        for beam, transfer in zip(beams[1:], transfers[1:], strict=True):
            total.addcmul_(self._spectrum(beam), transfer)
        fields.copy_(self._field(total))

    def _spectrum(self, fields: Tensor) -> Tensor:
        padded = self._buffer(fields, self._padded)  # whose padding stays zero
        padded[..., : self._shape[0], : self._shape[1]] = fields
        return torch.fft.fft2(padded)

    def _field(self, spectrum: Tensor) -> Tensor:
        return torch.fft.ifft2(spectrum, norm="forward")[..., : self._shape[0], : self._shape[1]]


class BandedConvolution(Convolution):
    """Transforms the rows that are no padding, and then takes a few columns at a time there and back, for a CPU.

    No padded plane is ever held, which makes it twice as quick. A transfer function's columns should be contiguous.
    """

    @override
    def spread(self, fields: Tensor, transfers: Sequence[Tensor], beams: Sequence[Tensor]) -> None:
        columns = self._columns_of(fields, 0)
        results = [self._buffer(fields, (self._padded[1], self._shape[0]), number) for number in range(len(beams))]
        for band in self._bands(self._padded[1], self._padded[0]):
            spectrum = torch.fft.fft(columns[:, :, band], self._padded[0])
            for transfer, result in zip(transfers, results, strict=True):
                result[:, :, band] = self._along_y(spectrum * transfer.mT[:, band])
        for result, beam in zip(results, beams, strict=True):
            self._write_rows(result, beam)

    @override
    def gather(self, beams: Sequence[Tensor], transfers: Sequence[Tensor], fields: Tensor) -> None:
        first, *others = (self._columns_of(beam, number) for number, beam in enumerate(beams))
        for band in self._bands(self._padded[1], self._padded[0]):
            total = torch.fft.fft(first[:, :, band], self._padded[0]).mul_(transfers[0].mT[:, band])
            for columns, transfer in zip(others, transfers[1:], strict=True):
                total.addcmul_(torch.fft.fft(columns[:, :, band], self._padded[0]), transfer.mT[:, band])
            first[:, :, band] = self._along_y(total)
        self._write_rows(first, fields)

    def _columns_of(self, fields: Tensor, number: int) -> Tensor:
        """Transform along x, into the buffer with this number, over (batch, field, padded x, y)."""
        columns = self._buffer(fields, (self._padded[1], self._shape[0]), number)
        for band in self._bands(self._shape[0], self._padded[1]):
            columns[..., band] = torch.fft.fft(fields[:, :, band], self._padded[1]).mT
        return columns

    def _along_y(self, spectrum: Tensor) -> Tensor:
        return torch.fft.ifft(spectrum, norm="forward")[..., : self._shape[0]]

    def _write_rows(self, columns: Tensor, fields: Tensor) -> None:
        for band in self._bands(self._shape[0], self._padded[1]):
            rows = columns[..., band].mT.contiguous()
            fields[:, :, band] = torch.fft.ifft(rows, norm="forward")[..., : self._shape[1]]

    @staticmethod
    def _bands(lines: int, length: int) -> Iterator[slice]:
        at_once = max(VALUES_IN_A_BAND * torch.get_num_threads() // length, 1)
        return (slice(first, first + at_once) for first in range(0, lines, at_once))
