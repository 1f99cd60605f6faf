"""Seeded random problems, in families that are hard in different ways. Each has default settings."""

import zlib
from functools import partial

import numpy as np

from neon_hpc.problems import Circle, Footprint, Helmholtz, Material, MetaAtom, PointSource, Rectangle
from neon_hpc.problems.materials import permittivity


def clear(index):
    return Material(index=float(index))


def pillar(random, kinds=("rectangle", "ellipse"), index=(2, 2.6), fill=(0.2, 0.85), height=(0.6, 1.4), above=(1, 1)):
    """Its height is in wavelengths, and its period lets at most the first orders into the substrate."""
    wavelength = random.uniform(0.45, 1.6)
    index, below, above = random.uniform(*index), random.uniform(1.44, 1.8), random.uniform(*above)
    period = wavelength * random.uniform(0.35, min(0.85, 2.2 / index))
    length, width = period * random.uniform(*fill, 2)
    kind = str(random.choice(kinds))
    if kind == "circle":
        kind, width = "ellipse", length
    arm = min(length, width) * random.uniform(0.25, 0.7) if kind == "cross" else None
    return MetaAtom(
        wavelength=wavelength,
        period=period,
        height=wavelength * random.uniform(*height),
        shape=Footprint(kind=kind, length=length, width=width, arm=arm),
        material=clear(index),
        below=clear(below),
        above=clear(above),
    )


def metal_pillar(random):
    metal, shortest, longest = [("Au", 0.7, 1.8), ("Ag", 0.55, 1.6), ("Al", 0.45, 1.5), ("Au/Olmon-ev", 3, 8)][
        random.integers(4)
    ]
    wavelength, below = random.uniform(shortest, longest), random.uniform(1.44, 2 if longest < 2 else 3.4)
    period = wavelength * random.uniform(0.4, 0.95) / below
    length, width = period * random.uniform(0.15, 0.75, 2)
    return MetaAtom(
        wavelength=wavelength,
        period=period,
        height=random.uniform(0.03, 0.1),
        shape=Footprint(kind=str(random.choice(["rectangle", "ellipse"])), length=length, width=width),
        material=metal,
        below=clear(below),
    )


def grating(random, is_metal, depth):
    """One or two ridges, on a half-space of their own material or of glass. The depth is in wavelengths."""
    wavelength = random.uniform(0.6, 1.6)
    period = wavelength * random.uniform(0.3, 1.8)
    material = str(random.choice(["Au", "Ag", "Al", "Cu"])) if is_metal else clear(random.uniform(1.5, 3.5))
    edges = period * np.cumsum(random.dirichlet([4] * 2 * random.integers(1, 3)))
    ridges = tuple(
        Rectangle(x=(left, right), y=(-wavelength * random.uniform(*depth), 0), material=material)
        for left, right in edges.reshape(-1, 2)
    )
    return Helmholtz(
        wavelength=wavelength,
        period=period,
        angle=random.uniform(-60, 60),
        polarization=str(random.choice(["Ez", "Hz"], p=[0.35, 0.65])),
        shapes=ridges,
        above=material if random.random() < 0.5 else clear(1.5),
    )


def silicon_carbide(wavelength):
    """Its phonon resonance, as a Lorentz oscillator with wavenumbers in 1/cm."""
    wavenumber = 1e4 / wavelength
    return Material(epsilon=6.7 * (1 + (969**2 - 793**2) / (793**2 - wavenumber**2 - 4.76j * wavenumber)))


def on_plasmonic_stack(random, has_wire):
    """A line current or a wire before thin films, where many plasmons are near resonance or run backwards."""
    if random.random() < 0.3:
        wavelength = random.uniform(10.4, 11.8)
        metal = silicon_carbide(wavelength)
    else:
        metal, shortest, longest = [("Ag", 0.34, 0.48), ("Ag", 0.34, 0.8), ("Au", 0.5, 0.9)][random.integers(3)]
        wavelength = random.uniform(shortest, longest)
        metal = Material(epsilon=permittivity(metal, wavelength))
    dielectric = Material(epsilon=random.uniform(2, 9))
    films = [[dielectric], [metal], [metal, dielectric], [dielectric, metal], [metal, dielectric, metal]][
        random.integers(5)
    ]
    faces = wavelength * np.cumsum([0, *random.uniform(0.01, 0.1, len(films))])
    layers = tuple(Rectangle(y=(faces[i], faces[i + 1]), material=film) for i, film in enumerate(films))
    stack = {"wavelength": wavelength, "polarization": "Hz", "above": metal if films[-1] is dielectric else clear(1.5)}
    gap, radius = wavelength * random.uniform(0.01, 0.08), wavelength * random.uniform(0.02, 0.12)
    if not has_wire:
        return Helmholtz(shapes=layers, sources=(PointSource(position=(0, -gap)),), **stack)
    wire = Circle(center=(0, -gap - radius), radius=radius, material=[metal, clear(3.5)][random.integers(2)])
    return Helmholtz(shapes=(*layers, wire), angle=random.uniform(-60, 60), **stack)


# Each family's maker, and its share of 500 problems.
FAMILIES = {
    "library pillars": (partial(pillar, kinds=("rectangle", "rectangle", "cross")), 35),
    "round pillars": (partial(pillar, kinds=("circle", "ellipse")), 50),
    "tall pillars": (partial(pillar, height=(1.8, 3.5)), 30),
    "narrow gaps": (partial(pillar, fill=(0.9, 0.99)), 30),
    "high index": (partial(pillar, index=(3.2, 4.2), height=(0.3, 0.8)), 30),
    "clad pillars": (partial(pillar, index=(2.4, 3.6), height=(0.4, 0.9), above=(1.33, 1.6)), 30),
    "metal pillars": (metal_pillar, 25),
    "deep gratings": (partial(grating, is_metal=False, depth=(1, 8)), 60),
    "metal gratings": (partial(grating, is_metal=True, depth=(0.05, 1)), 45),
    "deep metal gratings": (partial(grating, is_metal=True, depth=(1, 6)), 35),
    "emitters on stacks": (partial(on_plasmonic_stack, has_wire=False), 70),
    "wires on stacks": (partial(on_plasmonic_stack, has_wire=True), 60),
}


def problem(family, seed, number):
    return FAMILIES[family][0](np.random.default_rng([zlib.crc32(family.encode()), seed, number]))
