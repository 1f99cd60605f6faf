"""A design's scores, worked out again in NumPy."""

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.signal import fftconvolve


def kernel(y, x, depth, wavelength):
    """Give the Rayleigh–Sommerfeld kernel of the first kind."""
    r = np.sqrt(x**2 + y**2 + depth**2)
    k = 2 * np.pi / wavelength
    return depth / r**2 * (1 / r - 1j * k) * np.exp(1j * k * r) / (2 * np.pi)


def summed(field, y, x, wavelength, depth, pitch=0.4):
    """Give the field at one point, from the middle of the aperture with y downwards, pillar by pillar."""
    rows, columns = ((np.arange(side) - (side - 1) / 2) * pitch for side in field.shape)
    return (field * kernel(y - rows[:, None], x - columns, depth, wavelength)).sum() * pitch**2


def propagated(field, wavelength, depth, pitch=0.4):
    """Give the same sum for every pixel."""
    y, x = (np.arange(1 - side, side) * pitch for side in field.shape)
    return fftconvolve(kernel(y[:, None], x, depth, wavelength) * pitch**2, field, "valid")


def picture(field, wavelength, depth, pitch=0.4):
    return abs(propagated(field, wavelength, depth, pitch)) ** 2


def element(library, wavelength, name, sizes):
    table = RegularGridInterpolator((library.length, library.width), library.element(wavelength, name))
    return table(sizes.clip(library.length[0], library.length[-1]))


def psnr(pictures, targets):
    """Give the PSNR of each of some pictures that share one gain."""
    gain = np.linalg.lstsq(pictures.reshape(-1, 1), targets.ravel())[0]
    return -10 * np.log10(np.square((gain * pictures).clip(0, 1) - targets).mean((-2, -1)))
