"""A layer's Fourier coefficients, against shapely's polygons, closed forms and finite differences."""

import numpy as np
import pytest
import shapely
import torch
from scipy.special import j0, j1, jv

from neon_hpc.errors import GeometryError
from neon_hpc.problems import Circle, Ellipse, Layer, Material, Pixels, Polygon, Rectangle, UnitCell
from neon_hpc.problems.painting import painted_regions
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.spectra import LayerSpectra

SQUARE = ((1.0, 0.0), (0.0, 1.0))
HEXAGONAL = ((1.0, 0.0), (0.5, 0.75**0.5))
LEFT_HANDED = ((0.2, 0.9), (1.1, -0.1))
GLASS, SILICON, METAL = (Material(epsilon=value) for value in (2.25, 12, -9 + 1j))


def orders_up_to(highest):
    return torch.cartesian_prod(*[torch.arange(-highest, highest + 1)] * 2)


ORDERS = orders_up_to(3)


def spectra_of(shapes, lattice=SQUARE, height_share=0.5, thickness=0.3, fill=GLASS):
    layer = Layer(thickness=thickness, fill=fill, shapes=shapes)
    cell = UnitCell(wavelength=1, lattice=lattice, layers=(layer,))
    return LayerSpectra(layer, cell.lattice_vectors(), ProblemBatch(cell), height_share)


def all_of(spectra, orders=ORDERS):
    epsilon, inverse, edges = spectra.coefficients(orders)
    return torch.cat([epsilon[:, None], inverse[:, None], edges], dim=1)


def by_polygons(shapes, lattice, height_share=0.5):
    """Give the five coefficients from shapely's regions, by closed forms on each of their straight sides."""
    layer = Layer(thickness=0.3, fill=GLASS, shapes=shapes)
    regions = painted_regions(layer, lattice, height_share, arc_step=0.004)
    epsilons = np.array([2.25, *(shape.material.epsilon for shape in shapes)], complex)
    waves = 2 * np.pi * ORDERS.numpy() @ np.linalg.inv(lattice).T
    squares = (waves**2).sum(axis=1)
    total = np.zeros((5, len(waves)), complex)
    for region, epsilon in zip(regions, epsilons, strict=True):
        for ring in shapely.get_rings([shapely.geometry.polygon.orient(part) for part in region.geoms] or None):
            corners = shapely.get_coordinates(ring.segmentize(0.001))  # since what lies beyond a side changes
            sides = np.diff(corners, axis=0)
            middles = corners[:-1] + sides / 2
            means = np.exp(-1j * middles @ waves.T) * np.sinc(sides @ waves.T / (2 * np.pi))
            normals = sides[:, ::-1] * [1, -1]
            area = 1j * (normals @ waves.T * means).sum(axis=0) / np.where(squares, squares, 1)
            area[squares == 0] = (middles * normals).sum() / 2
            total[:2] += np.outer([epsilon, 1 / epsilon], area)
            lengths = np.hypot(*sides.T)
            beyond = (middles + 1e-7 * normals / lengths[:, None]) @ np.linalg.inv(lattice)
            beyond = (beyond - beyond.round()) @ np.array(lattice)
            others = epsilons[np.argmax([shapely.contains_xy(other, beyond) for other in regions], axis=0)]
            weights = abs(np.log(others) - np.log(epsilon)) ** 2 / lengths / 2
            total[2:] += (normals[:, [0, 0, 1]] * normals[:, [0, 1, 1]]).T * weights @ means
    return total / abs(np.linalg.det(lattice))


def random_shape(random, *, is_on_grid):
    """Give any shape. Those on a coarse grid often share edges and corners, touch, or fill the cell."""

    def numbers(low, high, count):
        values = random.uniform(low, high, count)
        return ((values * 4).round() / 4 if is_on_grid else values).tolist()

    center = np.array(numbers(-1, 1, 2))
    length, width = numbers(0.15, 1.2, 2)
    common = {"material": [GLASS, SILICON, METAL, Material(epsilon=1)][random.integers(4)]}
    common["sidewall_angle"] = 0 if is_on_grid else random.uniform(-8, 8)
    rotation = 90 * int(random.integers(4)) if is_on_grid else random.uniform(0, 360)
    radius = random.choice([0, 0, 0.125])
    match random.integers(5):
        case 0:
            return Circle(center=center, radius=length / 2, **common)
        case 1:
            return Ellipse(center=center, length=length, width=width, rotation=rotation, **common)
        case 2:
            corners = np.array([[0, 0], [2, 0], [2, 1], [1, 1], [0, 2]])[:: random.choice([-1, 1])]
            vertices = center + corners * [max(length, 0.5), max(width, 0.5)] / 2
            return Polygon(vertices=vertices, rotation=0 if is_on_grid else rotation, corner_radius=radius, **common)
    x, y = center
    return Rectangle(x=(x, x + length), y=(y, y + width), rotation=rotation, corner_radius=radius, **common)


def random_layer(seed):
    random = np.random.default_rng(seed)
    is_on_grid = seed % 2
    shapes = [random_shape(random, is_on_grid=is_on_grid) for _ in range(random.integers(1, 5))]
    lattices = [SQUARE, ((1, 0), (0.5, 0.75)), ((0.5, 0.5), (-0.5, 0.5))] if is_on_grid else [HEXAGONAL, LEFT_HANDED]
    return shapes, lattices[random.integers(len(lattices))]


@pytest.mark.parametrize("seed", range(12))
def test_random_layers_have_the_coefficients_of_shapely_s_regions(seed):
    shapes, lattice = random_layer(seed)
    ours = all_of(spectra_of(shapes, lattice, 0.8))[0].numpy()
    expected = by_polygons(shapes, lattice, 0.8)
    assert ours[:2] == pytest.approx(expected[:2], abs=1e-4)
    assert ours[2:] == pytest.approx(expected[2:], abs=0.01 * abs(expected[2:]).max() + 1e-6)


@pytest.mark.parametrize("by_points", [False, True])
def test_a_ring_has_the_coefficients_of_bessel_s_functions_at_high_orders(by_points):
    orders = orders_up_to(70)
    hole = Ellipse(length=0.2, width=0.2, material=GLASS) if by_points else Circle(radius=0.1, material=GLASS)
    shapes = [Circle(radius=0.47, material=METAL), hole]
    waves = 2 * np.pi * orders.numpy() @ np.linalg.inv(HEXAGONAL).T @ [1, 1j] + 1e-30
    expected = np.zeros((5, len(orders)), complex)
    for radius, sign in ((0.47, 1), (0.1, -1)):
        phase = abs(waves) * radius
        jumps = sign * np.array([-9 + 1j - 2.25, 1 / (-9 + 1j) - 1 / 2.25])
        expected[:2] += np.outer(jumps, 2 * np.pi * radius**2 * j1(phase) / phase)
        second = jv(2, phase) * (waves / abs(waves)) ** 2
        normals = np.array([j0(phase) - second.real, -second.imag, j0(phase) + second.real])
        expected[2:] += abs(np.log((-9 + 1j) / 2.25)) ** 2 * np.pi * radius * normals
    expected /= 0.75**0.5
    expected[:2, len(orders) // 2] += [2.25, 1 / 2.25]
    assert abs(all_of(spectra_of(shapes, HEXAGONAL), orders)[0].numpy() - expected).max() < 1e-12


def as_rectangles(values, x, y):
    xs = np.linspace(*x, values.shape[1] + 1)
    ys = np.linspace(*y, values.shape[0] + 1)
    return [
        Rectangle(x=xs[column : column + 2], y=ys[row : row + 2], material=Material(epsilon=value))
        for (row, column), value in np.ndenumerate(values)
    ]


@pytest.mark.parametrize(
    ("lattice", "x", "y", "repeats"),
    [
        (SQUARE, (0.1, 1.1), (-0.5, 0.5), 1),
        (SQUARE, (0, 1), (0.1, 0.6), 1),
        (HEXAGONAL, (0, 1), (0, 0.75**0.5), 1),
        (LEFT_HANDED, (-0.3, 0.3), (0.1, 0.7), 25),
    ],
)
def test_a_map_between_shapes_is_the_rectangles_of_its_pixels(lattice, x, y, repeats):
    random = np.random.default_rng(0)
    values = random.uniform(1, 12, (3, 4)) + 1j * random.uniform(0, 1, (3, 4))
    under = Ellipse(center=(0.2, 0), length=0.9, width=0.5, rotation=20, material=METAL)
    over = [
        Circle(center=(0.3, 0.3), radius=0.22, material=SILICON),
        Rectangle(x=(-0.25, 0), y=(0, 0.6), material=GLASS),
    ]
    pixels = Pixels(values=np.kron(values, np.ones((repeats, repeats))), x=x, y=y)
    places = random.uniform(-2, 2, (2, 500))
    for later in ([], over):
        ours = spectra_of([under, pixels, *later], lattice)
        expected = spectra_of([under, *as_rectangles(values, x, y), *later], lattice)
        assert abs(all_of(ours) - all_of(expected))[:, :2].max() < 1e-12
        assert torch.equal(ours.permittivity_at(*places), expected.permittivity_at(*places))
        # The map's own edges are smoothed, and so are alike only roughly.
        assert all_of(ours)[0, 2::2, 24].real == pytest.approx(all_of(expected)[0, 2::2, 24].real, rel=0.15)


@pytest.mark.parametrize("lattice", [SQUARE, HEXAGONAL, LEFT_HANDED])
def test_a_staircase_has_the_normals_of_the_curve_that_it_stands_for(lattice):
    shares = (np.indices((100, 101))[::-1].T + 0.5) / [101, 100] - 0.5
    x, y = (shares @ np.array(lattice)).T
    values = np.where(np.hypot((x - 0.05) / 0.35, y / 0.2) < 1, 12, 2.25)
    ours = all_of(spectra_of([Pixels(values=values)], lattice))
    expected = all_of(spectra_of([Ellipse(center=(0.05, 0), length=0.7, width=0.4, material=SILICON)], lattice))
    assert abs(ours - expected)[:, :2].max() < 0.02
    # The smoothing is by pixels, so slanted ones weigh the directions a little differently.
    assert abs(ours - expected)[:, 2:].max() < 0.15 * abs(expected[:, 2:]).max()


def pillars(a):
    return [
        Rectangle(x=(-0.2, a[0] + 0.2), y=(-0.2, 0.2), rotation=50 * a[1], corner_radius=a[2], material=SILICON),
        Ellipse(center=(0.5, 0.5 + a[3]), length=0.3 + a[4], width=0.3, sidewall_angle=50 * a[5], material=METAL),
    ], ((1 + a[6], a[7]), (0, 1))


def crossed(a):
    vertices = [(0, 0), (0.7 + a[0], 0.1), (0.3, 0.3 + a[1]), (0.1, 1.3)]
    return [
        Polygon(vertices=vertices, corner_radius=0.02 + a[2], rotation=50 * a[3], sidewall_angle=3, material=SILICON),
        Ellipse(length=1.3 + a[4], width=0.4, rotation=10, material=Material(epsilon=2.25 + a[5] + 1j * a[6])),
        Circle(center=(0.3, 0.2), radius=0.2 + a[7], material=METAL),
    ], ((1, 0), (0.5 + a[8], 0.9))


def abutting(a):
    """Each number keeps the edges together, or makes them overlap."""
    return [
        Rectangle(y=(-0.1 + a[0], 0.2 + a[1]), material=SILICON),
        Rectangle(x=(0, 0.3 + a[2]), y=(0.2 + a[1] - a[3], 0.5), material=METAL),
    ], ((1 + a[4], 0), (0, 1))


def mapped(a):
    values = 1 + np.arange(12.0).reshape(3, 4) % 5 + 0j
    values = torch.as_tensor(values) + torch.eye(3, 4) * torch.as_tensor(a[0] + 1j * a[1])[..., None, None]
    return [
        Circle(radius=0.31 + a[2], material=SILICON),
        Pixels(values=values, x=(a[3], 0.6), y=(-0.1, 0.5 + a[4])),
        Circle(center=(0.5, 0.3), radius=0.13 + a[5], material=METAL),
    ], ((1, a[6]), (0.3, 0.9))


def filled(a):
    values = torch.eye(3, 4, dtype=torch.float64) + torch.eye(3, 4).flip(0) * torch.as_tensor(a[0])[..., None, None]
    return [Pixels(values=values, epsilon=(1, 12 + a[1]))], ((1 + a[2], a[3]), (0, 1))


def ring(a):
    """Its differences are taken in closed form, and its gradient by Gauss points."""
    return [
        Circle(center=(0.1 + a[0], 0.2), radius=0.3 + a[1], material=SILICON),
        Circle(center=(0.1, 0.1), radius=a[2], material=METAL),
    ], ((0.2, 0.9 + a[3]), (1.1, -0.1))


@pytest.mark.parametrize(
    ("make", "count"), [(ring, 4), (pillars, 8), (crossed, 9), (abutting, 5), (mapped, 7), (filled, 4)]
)
def test_gradients_match_one_sided_differences_taken_in_one_batch(make, count):
    weights = torch.randn(5, len(ORDERS), dtype=torch.complex128, generator=torch.Generator().manual_seed(0))

    def measure(numbers):
        return (all_of(spectra_of(*make(numbers), height_share=0.9)) * weights).real.sum(dim=(1, 2))

    start = torch.zeros(count, dtype=torch.float64, requires_grad=True)
    value = measure(start)
    value.backward()
    steps = 1e-6 * torch.eye(count, dtype=torch.float64)[:, None] * torch.tensor([1, 2])[:, None]
    near, far = measure(steps).reshape(2, count)
    differences = (4 * near - far - 3 * value.detach()) / 2e-6
    assert start.grad.tolist() == pytest.approx(differences.tolist(), rel=1e-5, abs=1e-5)


def centred(length, width, **more):
    return Rectangle(x=(-length / 2, length / 2), y=(-width / 2, width / 2), material=SILICON, **more)


@pytest.mark.parametrize(
    ("shapes", "lattice"),
    [
        ([centred(1.25, 1.25)], ((1.25, 1.25), (-1.25, 1.25))),
        ([centred(1, 0.3), centred(0.3, 1)], SQUARE),
        ([centred(0.9, 0.9, corner_radius=0.2, rotation=45)], SQUARE),
        ([Ellipse(length=1.2, width=0.05, rotation=turn, material=SILICON) for turn in (45, -45)], SQUARE),
        ([Circle(radius=0.5, material=SILICON)], SQUARE),
        ([Circle(radius=0.6, material=SILICON), Circle(center=(0.5, 0.5), radius=0.3, material=METAL)], SQUARE),
        ([Pixels(values=np.pad([[5]], 1, constant_values=2)), Circle(radius=0.2, material=METAL)], SQUARE),
    ],
)
def test_a_cell_with_the_symmetries_of_a_square_has_them_in_its_coefficients(shapes, lattice):
    grid = all_of(spectra_of(shapes, lattice), orders_up_to(9))[0].unflatten(1, (19, 19))
    scalars = torch.cat([grid[:2], grid[2:3] + grid[4:]])
    assert abs(scalars - scalars.flip(1)).max() < 1e-12
    assert abs(scalars - scalars.mT).max() < 1e-12
    assert abs(grid[2] - grid[4].T.flip(0)).max() < 1e-12


def test_rounded_squares_that_graze_their_neighbours_leave_the_right_holes():
    mean, _, xx, xy, yy = all_of(spectra_of([centred(1, 1, corner_radius=0.2)]))[0, :, len(ORDERS) // 2].tolist()
    assert mean == pytest.approx(12 - 9.75 * 0.04 * (4 - np.pi), abs=1e-8)
    half_of_edges = np.log(12 / 2.25) ** 2 * 0.2 * np.pi
    assert [xx, xy, yy] == pytest.approx([half_of_edges, 0, half_of_edges], abs=1e-3)


def test_only_what_shows_counts_as_present():
    hidden = [Circle(radius=0.2, material=METAL), centred(1, 0.5), Rectangle(y=(0.25, 0.75), material=SILICON)]
    covered = spectra_of(hidden)
    assert covered.is_uniform
    assert set(covered.permittivities[0].tolist()) == {12}
    assert (
        abs(all_of(covered)[0] - torch.outer(torch.tensor([12, 1 / 12, 0, 0, 0], dtype=float), ~ORDERS.any(1))).max()
        < 1e-12
    )
    cones = spectra_of([Circle(radius=torch.tensor([0.01, 0.2]), sidewall_angle=20, material=METAL)], height_share=1)
    assert [set(member.tolist()) for member in cones.permittivities] == [{2.25}, {2.25, -9 + 1j}]
    assert not cones.is_uniform
    assert cones.permittivity_at(np.array([1.1, 0.5]), np.array(3.0)).tolist() == [[2.25, 2.25], [-9 + 1j, 2.25]]
    assert set(spectra_of([*hidden, Pixels(values=[[2, 3, 4]])]).permittivities[0].tolist()) == {2, 4}
    assert spectra_of([]).is_uniform
    assert spectra_of([Pixels(values=[[2, 2]])]).is_uniform
    # A gradient can make a pattern of what is uniform.
    glass = Material(epsilon=torch.tensor(2.25, requires_grad=True))
    assert not spectra_of([Circle(radius=0.2, material=glass)]).is_uniform
    assert not spectra_of([Pixels(values=torch.ones(2, 2, requires_grad=True))]).is_uniform


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([Circle(radius=250, material=SILICON), Circle(radius=2500, material=SILICON)], "in µm"),
        ([Pixels(values=[[1, 2]], x=(0, 1.1), y=(0, 1))], "overlaps its copies"),
        ([Rectangle(y=(0, 0.1), rotation=1, material=SILICON)], "lattice vector along it"),
    ],
)
def test_what_no_cell_can_hold_is_refused(shapes, message):
    with pytest.raises(GeometryError, match=message):
        spectra_of(shapes)
