"""A design's scores, worked out again in NumPy."""

import numpy as np
from scipy.interpolate import RegularGridInterpolator


def picture(field, wavelength, depth, pitch=0.4):
    ky, kx = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(2 * side, pitch) for side in field.shape), indexing="ij")
    kz = np.sqrt(((2 * np.pi / wavelength) ** 2 - kx**2 - ky**2).clip(min=0))
    height, width = np.array(field.shape) * pitch
    spectrum = np.fft.fft2(field, kz.shape) * np.exp(1j * kz * depth)
    spectrum[(abs(kx) * depth >= kz * width) | (abs(ky) * depth >= kz * height)] = 0
    return abs(np.fft.ifft2(spectrum)[: field.shape[0], : field.shape[1]]) ** 2


def element(library, wavelength, name, sizes):
    table = RegularGridInterpolator((library.length, library.width), library.element(wavelength, name))
    return table(sizes.clip(library.length[0], library.length[-1]))


def psnr(pictures, targets):
    """Of pictures that share one gain."""
    gain = np.linalg.lstsq(pictures.reshape(-1, 1), targets.ravel())[0]
    return -10 * np.log10(np.square((gain * pictures).clip(0, 1) - targets).mean((-2, -1)))
