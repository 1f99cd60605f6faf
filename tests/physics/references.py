"""Right answers that owe nothing to the solver."""

import numpy as np
from scipy import special

from neon_hpc.problems import Helmholtz, Material, Polygon, Rectangle

WIDTHS, WAVELENGTHS = (0.2, 0.4, 0.6), (1.2, 1.3, 1.4, 1.5, 1.6)
# Transmittance of campaigns/grating.yaml by the Fourier modal method with 321 orders, good to 6e-6 (Ez) and 3e-5 (Hz).
GRATING = {
    "Ez": [
        [0.0603318, 0.1713730, 0.1330406, 0.0709504, 0.1813800],
        [0.0465130, 0.5199312, 0.5273840, 0.6591181, 0.9761464],
        [0.1182976, 0.2399150, 0.3819888, 0.0872111, 0.3112293],
    ],
    "Hz": [
        [0.5624334, 0.7250740, 0.9045137, 0.9635633, 0.9917657],
        [0.1789833, 0.1743197, 0.3722136, 0.5039176, 0.3862876],
        [0.5512905, 0.4049659, 0.2952816, 0.0496480, 0.6608169],
    ],
}


def box(x, y, material, as_polygon=False):
    if as_polygon:
        return Polygon(vertices=((x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])), material=material)
    return Rectangle(x=x, y=y, material=material)


def grating(polarization="Ez", width=0.4, wavelength=1.3, as_polygon=False, **changes):
    ridge = box((-width / 2, width / 2), (0, 0.3), Material(epsilon=12), as_polygon)
    settings = {"angle": 10, "period": 0.9, "below": Material(index=1.45), "shapes": (ridge,)}
    return Helmholtz(wavelength=wavelength, polarization=polarization, **settings | changes)


def stack(wavelength, layers, below=1.0, above=1.0, angle=0.0, polarization="Ez"):
    """t and r of (epsilon, thickness) layers by characteristic matrices, scaled to shares of power."""
    k = 2 * np.pi / wavelength
    kx = k * np.sqrt(below + 0j).real * np.sin(np.radians(angle))

    def wave(epsilon):
        ky = np.sqrt(k**2 * epsilon - kx**2 + 0j)
        return ky, ky / (epsilon if polarization == "Hz" else 1)

    first, last = wave(below)[1], wave(above)[1]
    field, slope = 1, last
    for epsilon, thickness in reversed(layers):
        ky, admittance = wave(epsilon)
        cos, sin = np.cos(ky * thickness), np.sin(ky * thickness)
        field, slope = cos * field - 1j * sin * slope / admittance, cos * slope - 1j * sin * field * admittance
    incident, reflected = (field + slope / first) / 2, (field - slope / first) / 2
    return np.sqrt(last.real / first.real) / incident, reflected / incident


def cylinder(radius, epsilon, polarization, wavelength=1.0):
    """Scattering and absorption widths by the Bessel series."""
    k, index, n = 2 * np.pi / wavelength, np.sqrt(epsilon + 0j), np.arange(-30, 31)
    x, ratio = k * radius, index if polarization == "Ez" else 1 / index
    inner = ratio * special.jvp(n, index * x) / special.jv(n, index * x)
    a = (inner * special.jv(n, x) - special.jvp(n, x)) / (inner * special.hankel1(n, x) - special.h1vp(n, x))
    return 4 / k * (abs(a) ** 2).sum(), 4 / k * (a.real - abs(a) ** 2).sum()
