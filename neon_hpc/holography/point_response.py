"""The field that one pillar sends to a plane above it, for exp(−iωt).

A field that is known on the plane z = 0, and has no sources above it, follows from the Green's function of the half
space. Each unit of its area contributes the first Rayleigh–Sommerfeld kernel

    h(x, y) = −(1 / 2π) ∂/∂z [exp(ikr) / r] = z / (2π r²) × (1 / r − ik) × exp(ikr),    r² = x² + y² + z²,

at the depth z, in a medium of wavenumber k. Its Fourier transform is the angular spectrum exp(i kz z), with
kz² = k² − kx² − ky². A pillar stands for one cell of the lattice, so far away its response is pitch² × h.

Close by, the picture also receives light at angles that the lattice cannot steer, whose sine is above λ / (2 × pitch).
A lattice of points would send copies of every beam there, each with the beam's full power. So the kernel is then
limited to the angles that the lattice can steer, |kx| and |ky| ≤ π / pitch.
"""

import itertools
import math

import torch
from torch import Tensor

Shape = tuple[int, int]  # rows, columns

# A band-limited kernel is worked out over this many further pillars, so that cutting it off leaves no ripple.
MARGIN = 64
# Sampling makes evanescent copies of the kernel's spectrum. They must have decayed by exp(−2π × this).
COPY_DECAY = 1.5
CACHED_POINTS = 100_000  # a CPU is several times faster on so many at a time, as they stay in its cache
SMALL_FACTORS = (2 * 3 * 5) ** 30  # which every length divides that a Fourier transform takes quickly


def fast_length(least: int) -> int:
    """Give the first even length from `least` on that has no prime factor above 5."""
    even_lengths = itertools.count(least + least % 2, 2)
    return next(length for length in even_lengths if SMALL_FACTORS % length == 0)


def rayleigh_sommerfeld(y: Tensor, x: Tensor, depth: float, wavenumber: complex) -> Tensor:
    """Give the kernel h at the offsets (y, x) and at `depth`, in µm⁻².

    The offsets must have double precision, as the phase reaches millions of turns. An absorbing medium has a complex
    `wavenumber`.
    """
    distance = (y.square() + depth**2 + x.square()).sqrt_()
    phase = (distance * (wavenumber.real / math.tau)).frac_().float() * math.tau
    distance = distance.float()
    amplitude = depth / math.tau / distance.square() * (-wavenumber.imag * distance).exp_()
    return torch.polar(amplitude, phase).mul_(distance.reciprocal() - 1j * wavenumber)


def point_response(wavenumber: complex, depth: float, pitch: float, shape: Shape, device: torch.device | str) -> Tensor:
    """Give the field that a pillar sends to the pixels 0 to `shape` − 1 rows and columns away from it.

    Args:
        wavenumber: That of the medium above the pillars, in radians per µm. It is complex if the medium absorbs.
        depth: The distance to the plane, in µm. A negative one gives the virtual image that a microscope sees when
            it is focused behind the pillars.
        pitch: The distance between pillars, and between pixels, in µm.
        shape: The rows and columns of the result.
        device: Where the result is computed.
    """
    if depth < 0:
        return point_response(wavenumber, -depth, pitch, shape, device).conj_physical()
    if depth < pitch:  # the kernel's peak is too narrow to sample, and its spectrum is smooth
        return _from_angular_spectrum(wavenumber, depth, pitch, shape, device)
    wavelength = math.tau / wavenumber.real
    y, x = (_sample_offsets(side, wavelength, depth, pitch, device) for side in shape)
    response = torch.empty(len(y), len(x), dtype=torch.complex64, device=device)
    at_once = _lines_at_once(response)
    for rows, result in zip(y.split(at_once), response.split(at_once), strict=True):
        torch.mul(rayleigh_sommerfeld(rows[:, None], x, depth, wavenumber), pitch**2, out=result)
    for axis, side in enumerate(shape):
        if response.shape[axis] > side:
            response = _band_limited(response, axis, side)
    return response


def _sample_offsets(side: int, wavelength: float, depth: float, pitch: float, device: torch.device | str) -> Tensor:
    """Give the offsets along one axis at which the kernel is sampled: those of the pillars, if that does not alias."""
    steepest_sine = side * pitch / math.hypot(side * pitch, depth)
    if steepest_sine < wavelength / (2 * pitch) and depth > 2 * pitch:
        return pitch * torch.arange(side, dtype=torch.float64, device=device)
    # The samples are so close that no copy of the spectrum reaches into the lattice's band.
    samples_a_pillar = max(0.5 + pitch / wavelength + COPY_DECAY * pitch / depth, 1)
    pillars = fast_length(side + MARGIN)
    samples = fast_length(math.ceil(samples_a_pillar * pillars))
    return torch.linspace(0, pillars * pitch, samples + 1, dtype=torch.float64, device=device)


def _band_limited(samples: Tensor, axis: int, side: int) -> Tensor:
    """Keep the frequencies that the lattice can hold along one axis. Give the result at the first `side` pillars."""
    pillars = fast_length(side + MARGIN)
    places = torch.linspace(0, pillars, samples.shape[axis], device=samples.device)
    # The samples fade from one to zero across the margin, as sin².
    fading = ((pillars - places) / (pillars - side)).clamp_(max=1).mul_(math.pi / 2).sin_().square_()
    spectrum = even_transform(samples * fading.unsqueeze(1 - axis), axis) / (2 * (samples.shape[axis] - 1))
    return even_transform(spectrum.narrow(axis, 0, pillars + 1), axis).narrow(axis, 0, side)


def _from_angular_spectrum(
    wavenumber: complex, depth: float, pitch: float, shape: Shape, device: torch.device | str
) -> Tensor:
    """Give the point response as the inverse transform of exp(i kz z) over the lattice's band."""
    rows, columns = (fast_length(side + MARGIN) for side in shape)
    ky = torch.linspace(0, math.pi / pitch, rows + 1, device=device)[:, None]
    kx = torch.linspace(0, math.pi / pitch, columns + 1, device=device)
    kz = (complex(wavenumber) ** 2 - kx.square() - ky.square()).sqrt()
    spectrum = torch.polar((-depth * kz.imag.abs()).exp(), depth * kz.real) / (4 * rows * columns)
    return even_transform(even_transform(spectrum, 0), 1)[: shape[0], : shape[1]]


def _lines_at_once(lines: Tensor) -> int:
    return len(lines) if lines.is_cuda else max(CACHED_POINTS // lines.shape[1], 1)


def mirrored(half: Tensor, axis: int) -> Tensor:
    """Give a whole period of an even function, from its values between zero and the middle of the period."""
    return torch.cat([half, half.narrow(axis, 1, half.shape[axis] - 2).flip(axis)], axis)


def even_transform(half: Tensor, axis: int) -> Tensor:
    """Give the Fourier transform of an even function of (y, x). Both run from zero to the middle of their period."""
    lines = half.movedim(axis, 1)
    at_once = _lines_at_once(lines)
    transform = torch.empty_like(half)
    for part, result in zip(lines.split(at_once), transform.movedim(axis, 1).split(at_once), strict=True):
        result.copy_(torch.fft.fft(mirrored(part, 1))[:, : lines.shape[1]])
    return transform
