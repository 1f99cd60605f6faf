"""Any periodic cell by fmmax and by meent, in our conventions. It uses none of our code.

python -m benchmarks.cell_peers     checks the conventions against closed forms, and the peers against each other

A peer with its settings has two methods. `solve(cell)` gives outputs under our names. `value_and_gradient(cell)` gives
`transmitted_orders_x[1, 0]`, and its derivatives with respect to the first layer's real permittivities.
"""

import dataclasses
import importlib
import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np

DEFLECTED = (1, 0)


@dataclass(frozen=True)
class RasterCell:
    """Layers from the lowest up, each a thickness and ε: one number, or a raster over (second vector, first vector).

    A raster covers one cell, centred on the origin. The half-spaces are given by their ε, which is real. meent takes
    only rectangles along the axes, so rasters may cover a larger cell, `drawn_on`. Orders are still those of `lattice`.
    """

    wavelength: float
    lattice: tuple
    layers: tuple
    below: float = 1.0
    above: float = 1.0
    angle: float = 0.0
    azimuth: float = 0.0
    drawn_on: tuple | None = None

    @property
    def vectors(self):
        """Those of the cell that the rasters cover, as rows."""
        return np.array(self.drawn_on or self.lattice, float)

    @property
    def thicknesses(self):
        return [thickness for thickness, _ in self.layers]

    @property
    def rasters(self):
        return [np.atleast_2d(epsilon) for _, epsilon in self.layers]

    def wavevectors(self, orders):
        """In the plane and in units of 2π / wavelength, for orders of the cell that the rasters cover."""
        incident = np.sqrt(self.below) * np.sin(np.radians(self.angle)) * direction(np.radians(self.azimuth))
        return incident + self.wavelength * np.asarray(orders) @ np.linalg.inv(self.vectors).T


def direction(azimuth):
    return np.stack([np.cos(azimuth), np.sin(azimuth)], -1)


def p_and_s(azimuth):
    """The two unit vectors in the plane, over (..., p or s, x or y)."""
    return np.stack([direction(azimuth), direction(azimuth + np.pi / 2)], -2)


def ellipse(length, width, rotation=0, center=(0, 0)):
    """A shape is a function that says which points, given as x + iy, lie inside it."""

    def is_inside(points):
        unturned = (points - complex(*center)) * np.exp(-1j * np.radians(rotation))
        return (unturned.real / length) ** 2 + (unturned.imag / width) ** 2 < 1 / 4

    return is_inside


def rectangle(length, width, rotation=0, center=(0, 0)):
    def is_inside(points):
        unturned = (points - complex(*center)) * np.exp(-1j * np.radians(rotation))
        return (abs(unturned.real) < length / 2) & (abs(unturned.imag) < width / 2)

    return is_inside


def raster(lattice, pixels, shapes, fill=1.0, drawn_on=None, samples=4):
    """ε of (shape, ε) pairs that repeat on a lattice. Each pixel is the mean of `samples` × `samples` points.

    `pixels` counts along the first vector and the second. Make rasters before the clock starts.
    """
    first, second = np.array(drawn_on or lattice) @ [1, 1j]
    along_first, along_second = ((np.arange(count * samples) + 0.5) / (count * samples) - 0.5 for count in pixels)
    points = along_first * first + along_second[:, None] * second
    epsilon = np.full(points.shape, fill)
    shifts = np.array(list(itertools.product((-1, 0, 1), repeat=2))) @ np.array(lattice) @ [1, 1j]
    for is_inside, value in shapes:
        epsilon = np.where(np.any([is_inside(points - shift) for shift in shifts], axis=0), value, epsilon)
    return epsilon.reshape(pixels[1], samples, pixels[0], samples).mean(axis=(1, 3))


def normal_wavenumber(epsilon, wavevectors):
    return np.sqrt(epsilon - (wavevectors**2).sum(-1) + 0j)


def named_outputs(cell, orders, transmitted, reflected):
    """Our outputs, from a peer's tangential E over (order, x or y, incident p or s).

    The incident tangential E is 1, and phases are referred to the raster's first corner, as both peers have them.
    """
    on_lattice = orders @ np.linalg.inv(cell.vectors).T @ np.array(cell.lattice).T
    wavevectors = cell.wavevectors(orders)
    lengths = np.linalg.norm(wavevectors, axis=1)
    propagates = lengths <= np.sqrt(max(cell.below, cell.above))
    kept = propagates & np.isclose(on_lattice, on_lattice.round()).all(axis=1)
    labels = on_lattice[kept].round().astype(int)
    reach = abs(labels).max(axis=0)

    has_own_azimuth = orders.any(axis=1) & (lengths > 1e-12)
    azimuths = np.where(has_own_azimuth, np.arctan2(*wavevectors.T[::-1]), np.radians(cell.azimuth))
    to_the_centre = (-1.0) ** orders.sum(axis=1)

    def admittances(epsilon, wavevectors):
        normal = normal_wavenumber(epsilon, wavevectors)
        return np.stack([epsilon / normal, normal], -1).real.clip(0)

    incoming = admittances(cell.below, cell.wavevectors([0, 0]))
    outputs = {}
    sides = (("j", "transmitted", transmitted, cell.above), ("r", "reflected", reflected, cell.below))
    for letter, side, field, epsilon in sides:
        scale = np.sqrt(admittances(epsilon, wavevectors)[..., None] / incoming) * to_the_centre[:, None, None]
        amplitudes = np.zeros((*(2 * reach + 1), 2, 2), complex)
        amplitudes[tuple((labels + reach).T)] = (p_and_s(azimuths) @ field * scale)[kept]
        for column, incident in enumerate("xy"):
            outputs[f"{side}_orders_{incident}"] = (abs(amplitudes[..., column]) ** 2).sum(-1)
            for row, leaving in enumerate("xy"):
                outputs[f"{letter}{leaving}{incident}_orders"] = amplitudes[..., row, column]
                outputs[f"{letter}{leaving}{incident}"] = amplitudes[(*reach, row, column)]
    return outputs


@dataclass(frozen=True)
class Fmmax:
    """fmmax, compiled once for each lattice and size of rasters. The vector field is worked out in every call.

    Attributes:
        terms: About how many plane waves, within a circle.
        formulation: One of `FORMULATIONS`, or any other of fmmax's.
        bits: 64 for single precision, or 128 for double.
    """

    FORMULATIONS = ("JONES_DIRECT_FOURIER", "NORMAL_FOURIER", "POL_FOURIER")

    terms: int
    formulation: str = "JONES_DIRECT_FOURIER"
    bits: int = 64

    def solve(self, cell):
        orders, waves, _ = self._compiled(cell)
        transmitted, reflected = (np.array(magnetic) for magnetic in self._call(waves, cell))
        wavevectors = cell.wavevectors(orders)
        forward = electric_from_magnetic(cell.above, wavevectors) @ transmitted
        backward = -electric_from_magnetic(cell.below, wavevectors) @ reflected
        return named_outputs(cell, orders, forward, backward)

    def value_and_gradient(self, cell):
        _, _, power_and_gradient = self._compiled(cell)
        electric = electric_from_magnetic(cell.above, cell.wavevectors(DEFLECTED))
        # The flux along z is Ex Hy − Ey Hx, and the incident one is the admittance of a p wave.
        flux = np.array([[0, -1], [1, 0]]) @ electric * np.cos(np.radians(cell.angle)) / np.sqrt(cell.below)
        value, gradients = self._call(power_and_gradient, cell, flux)
        return float(value), np.array(gradients[0]).real

    def _compiled(self, cell):
        return _compiled_fmmax(self, tuple(map(tuple, cell.vectors)))

    def _call(self, function, cell, *more):
        import jax

        incident = cell.wavevectors([0, 0])
        magnetic = np.linalg.solve(electric_from_magnetic(cell.below, incident), p_and_s(np.radians(cell.azimuth)).T)
        media = np.array([cell.below, cell.above], complex)
        light = (cell.wavelength, 2 * np.pi / cell.wavelength * incident, magnetic)
        with jax.enable_x64(self.bits == 128):
            return jax.block_until_ready(function(cell.rasters, np.array(cell.thicknesses, float), media, light, *more))


def electric_from_magnetic(epsilon, wavevectors):
    """The matrices that give (Ex, Ey) from (Hx, Hy), for plane waves that go towards +z."""
    x, y = np.moveaxis(wavevectors, -1, 0)
    rows = np.array([[x * y, epsilon - x**2], [y**2 - epsilon, -x * y]])
    return np.moveaxis(rows / (epsilon * normal_wavenumber(epsilon, wavevectors)), (0, 1), (-2, -1))


@cache
def _compiled_fmmax(peer, vectors):
    """The orders, a function for the tangential H that leaves on each side, and one for a power and its gradient."""
    import fmmax
    import jax
    import jax.numpy as jnp

    first, second = np.array(vectors)
    expansion = fmmax.generate_expansion(fmmax.LatticeVectors(u=first, v=second), peer.terms, fmmax.Truncation.CIRCULAR)
    orders = np.array(expansion.basis_coefficients)

    def waves(rasters, thicknesses, media, light):
        wavelength, wavevector, incident = light
        lattice = fmmax.LatticeVectors(u=jnp.asarray(first), v=jnp.asarray(second))
        formulation = fmmax.Formulation[peer.formulation]
        modes = [
            fmmax.eigensolve_isotropic_media(wavelength, wavevector, lattice, epsilon.T + 0j, expansion, formulation)
            for epsilon in (media[0].reshape(1, 1), *rasters, media[1].reshape(1, 1))
        ]
        matrix = fmmax.stack_s_matrix(modes, list(jnp.pad(thicknesses, 1)))
        # In a uniform medium its amplitudes are those of Hx, then of Hy, and order (0, 0) is the first.
        leaving = [block[:, :: len(orders)] @ incident for block in (matrix.s11, matrix.s21)]
        return [magnetic.reshape(2, len(orders), 2).swapaxes(0, 1) for magnetic in leaving]

    def power(rasters, thicknesses, media, light, flux):
        magnetic = waves(rasters, thicknesses, media, light)[0][orders.tolist().index(list(DEFLECTED)), :, 0]
        return (magnetic.conj() @ flux @ magnetic).real

    return orders, jax.jit(waves), jax.jit(jax.value_and_grad(power))


@dataclass(frozen=True)
class Meent:
    """meent, which keeps a rectangle of orders and factorises by Li's rules along the axes.

    Attributes:
        highest: The highest order along x and along y.
        backend: "numpy" or "torch". Gradients are always by torch.
        is_continuous: Whether it transforms the pixels exactly, or by FFT. The exact way joins equal rows and columns,
            which gives wrong gradients for the pixels, so gradients are always by FFT.
        bits: 64 for single precision, or 128 for double. In single precision numpy can meet a singular matrix.
    """

    highest: tuple
    backend: str = "numpy"
    is_continuous: bool = True
    bits: int = 64

    def solve(self, cell):
        indices = self._indices(cell)
        solver = self._solver(cell, indices[:, ::-1].copy() if self.is_continuous else indices)  # which it flips
        result = solver.conv_solve()
        along_x, along_y = (np.arange(-highest, highest + 1) for highest in self.highest)
        orders = np.stack(np.meshgrid(along_x, along_y), -1).reshape(-1, 2)
        straight = len(orders) // 2
        kx, ky = np.meshgrid(*(_as_array(k).real.astype(float) for k in solver.get_kx_ky_vector(solver.wavelength)))
        # Its p and s are by arctan(ky / kx), so they may point against ours, for the incident wave too.
        bases = p_and_s(np.arctan(ky / kx).ravel())
        sign = np.sign(bases[straight, 0] @ direction(np.radians(cell.azimuth)))
        incident = sign * np.array([np.cos(np.radians(cell.angle)), 1])
        # Its FFT puts the origin in the middle of the first pixel.
        to_the_corner = 1 if self.is_continuous else np.exp(-1j * np.pi * orders @ (1 / np.array(indices.shape[:0:-1])))

        def electric(letter, epsilon):
            magnetic_s, electric_s = self._amplitudes(result, letter, np.sqrt(epsilon), np.where(kx < 0, -1, 1).ravel())
            impedance = normal_wavenumber(epsilon, cell.wavevectors(orders))[:, None] / epsilon
            field = bases.mT @ np.stack([impedance * magnetic_s, electric_s], 1) / incident
            return field * np.reshape(to_the_corner, (-1, 1, 1))

        return named_outputs(cell, orders, electric("T", cell.above), electric("R", cell.below))

    def _amplitudes(self, result, letter, index, sign_of_kx):
        """H along s (with its sign changed in reflection) and E along s, over (order, incident p or s), for exp(−iωt).

        Each backend has conventions of its own, and that of torch conjugates reflection but not transmission.
        """
        lights = (result.res_tm_inc, result.res_te_inc)
        p, s = (np.stack([_as_array(getattr(lit, f"{letter}_{to}")).ravel() for lit in lights], -1) for to in "ps")
        if self.backend == "numpy":
            return np.array([(1j if letter == "R" else -1j) * p.conj(), s.conj()]) * [-1, 1]
        if letter == "T":
            return -index * p.conj(), s.conj()
        return np.array([index * p, s]) * sign_of_kx[:, None] * sign_of_kx[len(p) // 2]

    def value_and_gradient(self, cell):
        import torch

        indices = torch.tensor(self._indices(cell), requires_grad=True)
        solver = dataclasses.replace(self, backend="torch", is_continuous=False)._solver(cell, indices)
        m, n = np.add(self.highest, DEFLECTED)
        power = solver.conv_solve().res_tm_inc.de_ti[n, m]
        power.backward()
        return power.item(), (indices.grad[0].conj() / (2 * indices[0])).real.numpy(force=True)

    def _indices(self, cell):
        """Over (layer, y, x). Two rows or more keep it from taking the cell for a grating of lines."""
        shape = np.lcm.reduce([(2, 2) if raster.size == 1 else raster.shape for raster in cell.rasters])
        stretched = [np.kron(raster, np.ones(shape // raster.shape)) for raster in cell.rasters]
        return np.sqrt(np.array(stretched, complex)).conj()

    def _solver(self, cell, indices):
        import meent

        (period_x, skew_x), (skew_y, period_y) = cell.vectors
        assert skew_x == skew_y == 0, "meent needs rasters that are drawn on a rectangle."
        library = importlib.import_module(self.backend)
        return meent.call_mee(
            backend=0 if library is np else 2,
            type_complex=getattr(library, f"complex{self.bits}"),
            fto=list(self.highest),
            fourier_type=int(self.is_continuous),
            enhanced_dfs=False,  # else it repeats each pixel hundreds of times
            period=[float(period_x), float(period_y)],
            thickness=cell.thicknesses,
            ucell=indices,
            wavelength=cell.wavelength,
            theta=float(np.radians(cell.angle)),
            phi=float(np.radians(cell.azimuth)),
            pol=1,
            n_top=np.sqrt(cell.below).item(),
            n_bot=np.sqrt(cell.above).item(),
        )


def _as_array(values):
    return values.numpy(force=True) if hasattr(values, "requires_grad") else values


def largest_difference(first, second):
    """Between the complex amplitudes of two sets of outputs, over all orders."""
    names = [f"{letter}{leaving}{incident}_orders" for letter in "jr" for leaving in "xy" for incident in "xy"]
    return max(abs(np.asarray(first[name]) - np.asarray(second[name])).max() for name in names)


def by_characteristic_matrices(cell):
    """The diagonal of a multilayer's Jones matrices, in closed form."""
    media = np.array([cell.below, *(epsilon for _, epsilon in cell.layers), cell.above])
    normal = normal_wavenumber(media, cell.wavevectors([0, 0]))
    outputs = {}
    for name, admittance in (("xx", media / normal), ("yy", normal)):
        fields = np.array([1, admittance[-1]])
        for layer in range(len(cell.layers), 0, -1):
            phase = 2 * np.pi / cell.wavelength * normal[layer] * cell.thicknesses[layer - 1]
            across = -1j * np.sin(phase) * np.array([[0, 1 / admittance[layer]], [admittance[layer], 0]])
            fields = np.cos(phase) * fields + across @ fields
        incident = (fields[0] + fields[1] / admittance[0]) / 2
        outputs[f"j{name}"] = np.sqrt(admittance[-1].real / admittance[0].real) / incident
        outputs[f"r{name}"] = fields[0] / incident - 1
    return outputs


def main():
    lattice = ((0.9, 0), (0, 0.7))
    peers = [Fmmax(100), Meent((5, 4), "torch", is_continuous=False), Meent((5, 4), "torch")]
    peers += [Meent((5, 4), "numpy", is_continuous, bits=128) for is_continuous in (False, True)]
    for angle, azimuth in ((0, 0), (0, 130), (35, 200), (-20, 90)):
        stack = RasterCell(0.8, lattice, ((0.11, 5.0), (0.02, -9 + 1j), (0.2, 2.0)), 2.1, 1.4, angle, azimuth)
        exact = by_characteristic_matrices(stack)
        solutions = [peer.solve(stack) for peer in peers]
        errors = [max(abs(solution[name] - exact[name]) for name in exact) for solution in solutions]
        print(f"multilayer at {angle}°, azimuth {azimuth}°: errors", *(f"{error:.0e}" for error in errors))
    shapes = [(ellipse(0.5, 0.25, 25, (0.1, 0.05)), 2.5 + 0.1j), (rectangle(0.2, 0.15, 0, (-0.3, -0.2)), 2.0)]
    cell = RasterCell(0.8, lattice, ((0.3, raster(lattice, (180, 140), shapes)), (0.1, 1.8)), 2.1, 1.4, 25, 140)
    first, *others = (peer.solve(cell) for peer in peers)
    print("no symmetry: meent differs from fmmax by", *(f"{largest_difference(first, other):.4f}" for other in others))
    cell = dataclasses.replace(cell, angle=-10, azimuth=20)
    (value, gradient), (other_value, other_gradient) = (peer.value_and_gradient(cell) for peer in peers[:2])
    apart = np.linalg.norm(gradient - other_gradient) / np.linalg.norm(gradient)
    print(f"order (1, 0): {value:.5f} and {other_value:.5f}, with gradients {apart:.0%} apart")


if __name__ == "__main__":
    main()
