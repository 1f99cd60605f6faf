"""Sommerfeld integrals for Hz before a stack of layers on y > 0, with vacuum below. They use none of our code."""

import numpy as np
from scipy import special

HIGHEST_MULTIPOLE = 24


def _reflection_and_transmission(wavelength, layers, above, kx):
    """Of (ε, thickness) layers, by input admittances; and the power that an amplitude of 1 sends on."""
    k = 2 * np.pi / wavelength

    def wave(epsilon):
        ky = np.sqrt(k**2 * epsilon - kx**2 + 0j)
        return ky, ky / epsilon

    admittance, gain = wave(above)[1], 1.0
    for epsilon, thickness in reversed(layers):
        ky, layer = wave(epsilon)
        phase = np.exp(1j * ky * thickness)
        echo = (layer - admittance) / (layer + admittance)
        gain = gain * phase * (1 + echo) / (1 + echo * phase**2)
        admittance = layer * (1 - echo * phase**2) / (1 + echo * phase**2)
    reflection = (wave(1)[1] - admittance) / (wave(1)[1] + admittance)
    return reflection, abs((1 + reflection) * gain) ** 2 * wave(above)[1].real


def _directions(k, height, index_above):
    """Complex angles α with kx = k sin α, from −π/2 + i∞ to π/2 − i∞, and their weights."""
    points, weights = np.polynomial.legendre.leggauss(8)

    def panels(edges):
        half = np.diff(edges)[:, None] / 2
        return (edges[:-1, None] + half * (1 + points)).ravel(), (half * weights).ravel()

    real, real_weights = panels(np.linspace(0, np.pi / 2, 100))
    last, critical = np.arccosh(50 / (k * height) + 2), np.arccosh(max(index_above, 1.001))
    towards_critical = critical + np.outer([-1, 1], np.geomspace(1e-9, 1e-3, 30)).ravel()
    depth, depth_weights = panels(np.unique(np.r_[np.linspace(0, last, 4000), towards_critical]))
    angles, angle_weights = np.r_[real, np.pi / 2 - 1j * depth], np.r_[real_weights, -1j * depth_weights]
    return np.r_[-angles, angles], np.r_[angle_weights, angle_weights]


def emitter(wavelength, layers, above, height):
    """The power that a unit line current at y = −height sends to the far field, and that which is absorbed."""
    k = 2 * np.pi / wavelength
    angles, weights = _directions(k, height, np.sqrt(above + 0j).real)
    kx, ky = (k * np.sin(angles)).real, k * np.cos(angles)
    reflection, onward = _reflection_and_transmission(wavelength, layers, above, kx)
    echo = reflection * np.exp(2j * ky * height)
    total = k / 4 * (1 + (weights @ echo).real / np.pi)
    downwards = weights.real @ abs(1 + echo) ** 2
    upwards = abs(weights) @ (onward * abs(np.exp(2j * ky * height) / ky)) * (above.imag == 0)
    radiated = k / (8 * np.pi) * (downwards + upwards)
    return {"radiated_power": radiated, "absorbed_power": total - radiated}


def wire(wavelength, layers, above, height, radius, epsilon, angle):
    """The widths of a wire at y = −height, by cylindrical waves and their reflections."""
    k, index = 2 * np.pi / wavelength, np.sqrt(epsilon + 0j)
    n, size = np.arange(-HIGHEST_MULTIPOLE, HIGHEST_MULTIPOLE + 1), k * radius
    inner = special.jvp(n, index * size) / special.jv(n, index * size) / index
    hankel = special.hankel1(n, size)
    mie = -(inner * special.jv(n, size) - special.jvp(n, size)) / (inner * hankel - special.h1vp(n, size))

    # With azimuths from +y towards +x, a wave along α is Σ iⁿ Jn exp(in(φ − α)), and it comes back along π − α.
    angles, weights = _directions(k, height, np.sqrt(above + 0j).real)
    reflection = _reflection_and_transmission(wavelength, layers, above, (k * np.sin(angles)).real)[0]
    sums = np.arange(-2 * HIGHEST_MULTIPOLE, 2 * HIGHEST_MULTIPOLE + 1)
    moments = np.exp(1j * np.outer(sums, angles) + 2j * k * height * np.cos(angles)) @ (weights * reflection) / np.pi
    pairs = n[:, None] + n
    mirror = (-1j) ** pairs * moments[pairs + 2 * HIGHEST_MULTIPOLE]

    angle = np.radians(angle)
    specular = _reflection_and_transmission(wavelength, layers, above, k * np.sin(angle))[0]
    delay = np.exp(1j * k * height * np.cos(angle))
    incident = 1j**n * (np.exp(-1j * n * angle) / delay + specular * delay * np.exp(-1j * n * (np.pi - angle)))
    # The unknowns are scaled to the field on the wire's surface, which keeps the matrix well conditioned.
    system = np.eye(len(n)) - (hankel * mie)[:, None] * mirror / hankel
    outgoing = np.linalg.solve(system, hankel * mie * incident) / hankel
    scattered = 4 / k * (outgoing.conj() @ (outgoing + mirror @ outgoing)).real
    return {"scattering_width": scattered, "absorption_width": -scattered - 4 / k * (outgoing.conj() @ incident).real}
