"""Right answers that owe nothing to the solver."""

import numpy as np
from scipy import special

from neon_hpc.problems import Footprint, Helmholtz, Material, MetaAtom, Polygon, Rectangle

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


# Length, width, wavelength, Jxx, Jyy and their uncertainty, by the Fourier modal method with 41 × 41 orders.
PILLARS = [
    (0.258, 0.192, 0.48, -0.69908 + 0.08087j, -0.23528 + 0.53797j, 0.00379),
    (0.114, 0.184, 0.48, -0.26575 - 0.92897j, 0.86433 + 0.36264j, 0.00412),
    (0.248, 0.2, 0.48, -0.60708 + 0.11344j, -0.22896 + 0.45749j, 0.00309),
    (0.3, 0.184, 0.532, 0.04419 + 0.77173j, 0.77958 + 0.46416j, 0.0031),
    (0.186, 0.156, 0.532, 0.71649 - 0.52656j, 0.27751 - 0.8857j, 0.0042),
    (0.292, 0.232, 0.532, -0.26514 + 0.63106j, 0.17313 + 0.79077j, 0.00204),
    (0.226, 0.138, 0.633, -0.96819 + 0.04594j, 0.06344 + 0.99631j, 0.00409),
    (0.252, 0.212, 0.633, 0.15031 - 0.97144j, -0.31864 - 0.93484j, 0.00333),
    (0.146, 0.162, 0.633, 0.34252 + 0.93705j, 0.09331 + 0.9931j, 0.00339),
    (0.25, 0.246, 0.68, -0.67404 - 0.7182j, -0.7014 - 0.69157j, 0.00225),
    (0.186, 0.296, 0.68, -0.90848 + 0.37879j, -0.65291 - 0.74432j, 0.00405),
    (0.21, 0.28, 0.68, -0.96206 - 0.20759j, -0.58191 - 0.79675j, 0.00146),
]


def pillar(length=0.2, width=0.15, wavelength=0.532, **changes):
    settings = {"period": 0.4, "height": 0.6, "below": Material(index=1.46), "material": Material(index=2.4)}
    return MetaAtom(wavelength=wavelength, **settings | {"shape": Footprint(length=length, width=width)} | changes)


def pillar_error(row, jxx, jyy):
    return max(abs(jxx - row[3]), abs(jyy - row[4]))
