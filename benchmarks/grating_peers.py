"""The grating of campaigns/grating.yaml, as the users of Ceviche and NGSolve would solve it at their best."""

import ctypes
import sys
from functools import lru_cache
from pathlib import Path

import numpy as np

PERIOD, HEIGHT, RIDGE, GLASS, ANGLE = 0.9, 0.3, 12.0, 1.45**2, np.radians(10)


def import_ceviche():
    """Ceviche finds PARDISO only if MKL loads under the name libmkl_rt.so."""
    ctypes.CDLL(str(Path(sys.prefix, "lib", "libmkl_rt.so")), ctypes.RTLD_GLOBAL)
    import ceviche
    import ceviche.solvers

    assert ceviche.solvers.HAS_MKL, "Ceviche did not find PARDISO"
    return ceviche


def wavenumbers(wavelength):
    k = 2 * np.pi / wavelength
    return k, k * np.sqrt(GLASS) * np.sin(ANGLE)


def ceviche_transmittance(polarization, width, wavelength, cells_per_100nm, pml_cells):
    """Faces lie on cell edges. The incident wave is told from the reflected one on two rows, so one solve is enough."""
    ceviche = import_ceviche()
    step, (k, kx) = 0.1 / cells_per_100nm, wavenumbers(wavelength)
    margin = pml_cells + round(0.3 / step)
    x = (np.arange(round(PERIOD / step)) + 0.5) * step
    y = (np.arange(-margin, round(HEIGHT / step) + margin) + 0.5) * step
    epsilon = np.where((x[:, None] < width) & (y > 0) & (y < HEIGHT), RIDGE, np.where(y < 0, GLASS, 1.0))
    source = np.zeros(epsilon.shape, complex)
    source[:, pml_cells + 1] = np.exp(-1j * kx * x)  # Ceviche is exp(+iωt)
    simulation = (ceviche.fdfd_ez if polarization == "Ez" else ceviche.fdfd_hz)(
        ceviche.constants.C_0 * k * 1e6, step * 1e-6, epsilon, [0, pml_cells], bloch_phases=[-kx * PERIOD, 0]
    )
    specular = np.exp(-1j * kx * x) @ simulation.solve(source)[2].conj()
    sine_x = 2 * np.sin(kx * step / 2) / step
    ky_glass, ky_air = (2 / step * np.arcsin(np.sqrt(k**2 * e - sine_x**2) * step / 2) for e in (GLASS, 1))
    row = pml_cells + 3
    incident = (specular[row + 1] - specular[row] * np.exp(-1j * ky_glass * step)) / (2j * np.sin(ky_glass * step))
    flux_ratio = np.sin(ky_air * step) / np.sin(ky_glass * step) * (GLASS if polarization == "Hz" else 1)
    return abs(specular[-pml_cells - 3] / incident) ** 2 * flux_ratio  # only order 0 propagates in the air


BUFFER, PML = 0.4, 1.0


@lru_cache
def ngsolve_mesh(width, size, levels, pml_cells):
    """Triangles, refined geometrically at the ridge's corners. One mesh serves all wavelengths."""
    import ngsolve as ng
    from netgen.geom2d import SplineGeometry

    geometry = SplineGeometry()
    depths = BUFFER + PML * np.arange(pml_cells + 1) / pml_cells
    heights = [*(-depths[::-1]), 0, *(HEIGHT + depths)]
    left, right = ([geometry.AppendPoint(side * PERIOD / 2, y) for y in heights] for side in (-1, 1))
    corners = [(-width / 2, 0), (width / 2, 0), (width / 2, HEIGHT), (-width / 2, HEIGHT)]
    a, b, c, d = (geometry.AppendPoint(x, y, hpref=1) for x, y in corners)
    floor, ridge = pml_cells + 1, len(heights)
    for band in range(1, len(heights)):
        side = geometry.Append(["line", left[band - 1], left[band]], leftdomain=0, rightdomain=band)
        geometry.Append(["line", right[band - 1], right[band]], leftdomain=band, rightdomain=0, copy=side)
    for line in range(len(heights)):
        if line != floor:
            name = "port" if line == floor + 1 else "other"
            geometry.Append(["line", left[line], right[line]], leftdomain=(line + 1) % ridge, rightdomain=line, bc=name)
    for start, end, above in ((left[floor], a, floor + 1), (a, b, ridge), (b, right[floor], floor + 1)):
        geometry.Append(["line", start, end], leftdomain=above, rightdomain=floor)
    for start, end in ((b, c), (c, d), (d, a)):
        geometry.Append(["line", start, end], leftdomain=ridge, rightdomain=floor + 1)
    geometry.SetDomainMaxH(ridge, size / 2)
    mesh = ng.Mesh(geometry.GenerateMesh(maxh=size))
    if levels:
        mesh.RefineHP(levels, 0.15)
    return mesh


def ngsolve_transmittance(polarization, width, wavelength, order, size, levels, pml_cells):
    """Scattered field, static condensation, and a stretch that triples from one PML layer to the next."""
    import ngsolve as ng

    ng.SetNumThreads(1)
    mesh, (k, kx) = ngsolve_mesh(width, size, levels, pml_cells), wavenumbers(wavelength)
    stretch = [(1 + 1j) * 1.2 * 3**layer * pml_cells / PML / 2 for layer in range(pml_cells)]
    s = np.array([*stretch[::-1], 1, 1, *stretch, 1])
    epsilon = np.array([GLASS] * (pml_cells + 1) + [1] * (pml_cells + 1) + [RIDGE])
    a = np.ones_like(epsilon) if polarization == "Ez" else 1 / epsilon
    ax, ay, mass = (ng.CF(list(map(complex, values))) for values in (a * s, a / s, k**2 * a * epsilon * s))
    space = ng.Periodic(ng.H1(mesh, order=order, complex=True), phase=[np.exp(1j * kx * PERIOD)] * (len(s) - 1))
    u, v = space.TnT()
    form = ng.BilinearForm(space, condense=True)
    form += (ax * ng.grad(u)[0] * ng.grad(v)[0] + ay * ng.grad(u)[1] * ng.grad(v)[1] - mass * u * v) * ng.dx
    ky = np.sqrt(k**2 - kx**2)
    admittance = a[0] * np.sqrt(k**2 * GLASS - kx**2)
    bare = 2 * admittance / (admittance + ky)
    wave, load = bare * ng.exp(1j * (kx * ng.x + ky * ng.y)), ng.LinearForm(space)
    ridge = ng.dx(definedon=ng.Region(mesh, ng.VOL, ng.BitArray([band == len(s) - 1 for band in range(len(s))])))
    slope = 1j * (kx * ng.grad(v)[0] + ky * ng.grad(v)[1])
    load += wave * ((1 - a[-1]) * slope + k**2 * (a[-1] * RIDGE - 1) * v) * ridge
    form.Assemble(), load.Assemble()
    field = ng.GridFunction(space)
    load.vec.data += form.harmonic_extension_trans * load.vec
    field.vec.data = form.mat.Inverse(space.FreeDofs(True), inverse="umfpack") * load.vec
    scattered = ng.Integrate(field * ng.exp(-1j * kx * ng.x), mesh, definedon=mesh.Boundaries("port"), order=2 * order)
    return abs(bare * np.exp(1j * ky * (HEIGHT + BUFFER)) + scattered / PERIOD) ** 2 * ky / admittance
