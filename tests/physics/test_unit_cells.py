"""Any periodic cell by the modal method: closed forms, published values, invariances, gradients and fields."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.errors import SolveError
from neon_hpc.problems import (
    Circle,
    Ellipse,
    Footprint,
    Helmholtz,
    HexagonalLattice,
    Layer,
    Material,
    MetaAtom,
    Pixels,
    Polygon,
    Rectangle,
    UnitCell,
)
from neon_hpc.problems.cell_outputs import AMPLITUDES_BY_ORDER, OUTPUTS
from neon_hpc.solvers import modal
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.block_system import solve_blocks
from neon_hpc.solvers.modal.light import CellLight
from neon_hpc.solvers.modal.plane_waves import in_plane_waves

GLASS = Material(index=1.5)
DENSE = Material(index=2.3)
LOSSY = Material(index=2 + 0.2j)


def order(array, m, n):
    return array[..., array.shape[-2] // 2 + m, array.shape[-1] // 2 + n]


def jones(solution, m=0, n=0, letter="j"):
    return np.array([[order(solution[f"{letter}{out}{into}_orders"], m, n) for into in "xy"] for out in "xy"])


def difference(first, second):
    return max(np.abs(np.asarray(first[name]) - np.asarray(second[name])).max() for name in OUTPUTS)


def turned(point, degrees):
    moved = complex(*point) * cmath.rect(1, math.radians(degrees))
    return moved.real, moved.imag


def lopsided(shift=(0, 0), turn=0, material=LOSSY, **settings):
    """A cell with no symmetry, which can be shifted and turned as a whole."""

    def place(x, y):
        return turned((x + shift[0], y + shift[1]), turn)

    triangle = Polygon(vertices=[place(0.1, 0.1), place(0.45, 0.2), place(0.2, 0.4)], material=material)
    ellipse = Ellipse(center=place(-0.2, -0.1), length=0.35, width=0.2, rotation=20 + turn, material=DENSE)
    layers = [
        Layer(thickness=0.1, fill=DENSE),
        Layer(thickness=0.25, shapes=[triangle, ellipse]),
        Layer(thickness=0.05, fill=GLASS),
        Layer(thickness=0.1, fill=GLASS, shapes=[Circle(center=place(0.1, 0), radius=0.2, material="air")]),
        Layer(thickness=0.07, fill=material),
    ]
    lattice = [turned((0.8, 0), turn), turned((0.2, 0.7), turn)]
    defaults = {"wavelength": 0.9, "lattice": lattice, "below": GLASS, "angle": 25, "azimuth": 40 + turn, "orders": 4}
    return UnitCell(layers=layers, **(defaults | settings))


def sector_sizes(cell):
    batch = ProblemBatch(cell)
    sectors = in_plane_waves(cell, batch, CellLight(cell, batch), cell.orders, True).sectors
    return [sector.plane_waves.shape[-1] for sector in sectors], not sectors[0].layers[0].p.is_complex()


@pytest.mark.parametrize(("angle", "azimuth"), [(0, 0), (30, 0), (55, 130), (-20, 75)])
@pytest.mark.parametrize("layers", [[], [Layer(thickness=0, fill=DENSE)]])
def test_an_interface_has_fresnels_amplitudes_with_their_signs(angle, azimuth, layers):
    solution = neon_hpc.solve(
        UnitCell(wavelength=1, period=0.3, angle=angle, azimuth=azimuth, above=GLASS, layers=layers)
    )
    cos_in = math.cos(math.radians(angle))
    cos_out = math.sqrt(1 - (math.sin(math.radians(angle)) / 1.5) ** 2)
    r_s = (cos_in - 1.5 * cos_out) / (cos_in + 1.5 * cos_out)
    r_p = (cos_out - 1.5 * cos_in) / (cos_out + 1.5 * cos_in)  # of the tangential E, so equal to r_s at 0°
    assert jones(solution, letter="r") == pytest.approx(np.diag([r_p, r_s]), abs=1e-12)
    assert jones(solution) == pytest.approx(np.diag(np.sqrt([1 - r_p**2, 1 - r_s**2])), abs=1e-12)


@pytest.mark.parametrize("is_patterned", [False, True])
def test_films_give_the_characteristic_matrices_amplitudes_absorption_and_field(is_patterned):
    films = [(0.12, 2.3), (0.02, 0.3 + 3j), (0.3, 1.4), (0.08, 2 + 0.2j), (0.1, 1.0)]
    layers = [Layer(thickness=thickness, fill=Material(index=index)) for thickness, index in films]
    if is_patterned:  # too faintly to matter, so that matrices carry the field through the second and fourth
        for place in (1, 3):
            faint = Material(index=films[place][1] + 1e-8)
            shapes = [
                Circle(center=(0.1 * place, 0.05), radius=0.1, material=faint),
                Circle(radius=0.05, material=faint),
            ]
            layers[place] = replace(layers[place], shapes=shapes)
    cell = UnitCell(
        wavelength=0.8, period=0.8, below=GLASS, above=DENSE, angle=50, azimuth=-60, layers=layers, orders=2
    )
    solution = neon_hpc.solve(replace(cell, reference_planes=(-0.2, 1.0)))

    k = 2 * np.pi / 0.8
    tilt = 1.5 * np.sin(np.radians(50))
    epsilon = np.array([1.5, *(index for _, index in films), 2.3]) ** 2
    kz = np.sqrt(epsilon - tilt**2)
    faces = np.cumsum([0, *(thickness for thickness, _ in films)])
    heights = np.r_[-0.3, faces[:-1] + 0.01, 0.9]
    field = solution.field(0.2, -0.1, heights)[..., 0, 0] / np.exp(1j * k * tilt * (0.2 * 0.5 + 0.1 * 0.75**0.5))
    for incident, (axis, admittance) in enumerate((("x", epsilon / kz), ("y", kz))):

        def moved(fields, region, distance, admittance=admittance):
            phase = k * kz[region] * distance
            return np.cos(phase) * fields + 1j * np.sin(phase) * fields[::-1] * admittance[region] ** np.array([-1, 1])

        at_faces = [np.array([1, admittance[-1]])]
        for region in range(len(films), 0, -1):
            at_faces.insert(0, moved(at_faces[0], region, -films[region - 1][0]))
        e, h = np.array(at_faces).T / ((at_faces[0][0] + at_faces[0][1] / admittance[0]) / 2)
        before, after = np.exp(1j * k * kz[[0, -1]] * [0.2, 1.0 - faces[-1]])
        through = e[-1] * np.sqrt(admittance[-1] / admittance[0]) * before * after
        assert solution[f"j{axis}{axis}"] == pytest.approx(through, abs=1e-6)
        assert solution[f"r{axis}{axis}"] == pytest.approx((e[0] - 1) * before**2, abs=1e-6)
        absorbed = -np.diff((e.conj() * h).real) / admittance[0].real
        assert solution[f"layer_absorptance_{axis}"] == pytest.approx(absorbed, abs=1e-6)
        for region, z in enumerate(heights):
            face = max(region - 1, 0)
            along, magnetic = moved(np.array([e[face], h[face]]), region, z - faces[face])
            if axis == "x":
                expected = (
                    np.array([0.5 * along, -(0.75**0.5) * along, -tilt * magnetic / epsilon[region]]) * kz[0] / 1.5
                )
            else:
                expected = np.array([0.75**0.5 * along, 0.5 * along, 0])
            assert field[incident, :, region] == pytest.approx(expected, abs=1e-5)


def test_crossed_gratings_and_a_turned_fin_have_the_values_of_fmmax():
    dense = Material(epsilon=2.56)
    layer = Layer(thickness=1, shapes=[Circle(radius=0.5, material=dense)])
    posts = UnitCell(wavelength=1, lattice=[[1, 3**0.5], [2, 0]], angle=30, azimuth=30, above=dense, layers=[layer])
    powers = neon_hpc.solve(posts)["transmitted_orders_x"]
    expected = [0.0592, 0.1105, 0.1130, 0.1193]
    assert [order(powers, *mn) for mn in ((0, 0), (1, 1), (-1, -1), (0, 1))] == pytest.approx(expected, abs=0.003)

    layer = Layer(thickness=1, shapes=[Rectangle(x=(-0.625, 0.625), y=(-0.625, 0.625), material=GLASS)])
    board = neon_hpc.solve(UnitCell(wavelength=1, lattice=[[1.25, 1.25], [-1.25, 1.25]], below=GLASS, layers=[layer]))
    values = [order(board["transmitted_orders_x"], 0, n) for n in (0, 1)] + [board["reflectance_x"]]
    assert values == pytest.approx([0.1753, 0.1286, 0.1006], abs=0.003)

    shape = Footprint(length=0.25, width=0.095, rotation=30)
    materials = {"below": Material(index=1.46), "material": Material(index=2.43)}
    fin = neon_hpc.solve(MetaAtom(wavelength=0.532, period=0.325, height=0.6, shape=shape, **materials))
    assert abs(jones(fin).ravel()) ** 2 == pytest.approx([0.240, 0.715, 0.714, 0.252], abs=0.005)


@pytest.mark.parametrize("angle", [0, 25])
def test_a_shift_changes_only_the_phases_of_the_orders(angle):
    cell = lopsided(angle=angle)
    shift = np.array([1.37, -0.41])
    still, moved = neon_hpc.solve(cell), neon_hpc.solve(lopsided(shift, angle=angle))
    numbers = np.indices(still["jxx_orders"].shape).T - np.array(still["jxx_orders"].shape) // 2
    phases = np.exp(-2j * np.pi * numbers @ np.linalg.inv(cell.lattice).T @ shift).T
    assert abs(jones(still, -1, 0, "r")).max() > 0.02
    assert difference(moved, still | {name: still[name] * phases for name in AMPLITUDES_BY_ORDER}) < 1e-3


def test_turning_the_cell_with_the_light_changes_nothing():
    assert difference(neon_hpc.solve(lopsided()), neon_hpc.solve(lopsided(turn=107))) < 1e-9


def test_other_lattice_vectors_only_renumber_the_orders():
    cell = lopsided()
    change = np.array([[3, 1], [2, 1]])[::-1]  # which is also left-handed
    first, second = neon_hpc.solve(cell), neon_hpc.solve(replace(cell, lattice=change @ cell.lattice))
    assert second["reflectance_y"] == pytest.approx(first["reflectance_y"], abs=1e-9)
    for numbers in ((0, 0), (-1, 0), (0, -1), (-1, -1)):
        assert jones(second, *change @ numbers, "r") == pytest.approx(jones(first, *numbers, "r"), abs=1e-9)


@pytest.mark.parametrize("defect", [0, 1e-6])
def test_a_doubled_cell_has_the_same_even_orders_and_no_odd_ones(defect):
    cell = lopsided(orders=5)
    beside = lopsided(shift=(0.8 + defect, 0))
    layers = [
        replace(one, shapes=one.shapes + other.shapes) for one, other in zip(cell.layers, beside.layers, strict=True)
    ]
    single = neon_hpc.solve(cell)
    double = neon_hpc.solve(replace(cell, lattice=[(1.6, 0), (0.2, 0.7)], layers=layers, orders=7))
    for m, n in ((0, 0), (-1, 0), (-1, -1)):
        assert jones(double, 2 * m, n, "r") == pytest.approx(jones(single, m, n, "r"), abs=2e-3)
    assert abs(jones(double, -1, 0, "r")).max() < 1e-3


def test_light_that_retraces_an_order_has_the_transposed_amplitudes():
    cell = lopsided(orders=7)
    forth = neon_hpc.solve(cell)
    incident = 1.5 * math.sin(math.radians(25)) * np.array(turned((1, 0), 40))
    for numbers, allowed in (((0, 0), 1e-6), ((-1, 0), 3e-3)):  # the orders of the second are cut off otherwise
        back = -complex(*(incident + 0.9 * np.array(numbers) @ np.linalg.inv(cell.lattice).T))
        light = {"angle": math.degrees(math.asin(abs(back) / 1.5)), "azimuth": math.degrees(cmath.phase(back))}
        retraced = neon_hpc.solve(replace(cell, **light))
        assert jones(retraced, *numbers, "r") == pytest.approx(jones(forth, *numbers, "r").T, abs=allowed)
    upside_down = replace(cell, layers=cell.layers[::-1], below=cell.above, above=cell.below)
    angle = math.degrees(math.asin(np.linalg.norm(incident)))
    assert jones(neon_hpc.solve(replace(upside_down, angle=angle, azimuth=220))) == pytest.approx(
        jones(forth).T, abs=1e-6
    )


def dimer(center=(0, 0), turn=0, nudge=0, material=DENSE, **settings):
    """Two equal discs on a line through `center`. A `nudge` takes all symmetry from them."""
    x, y = turned((0.17, 0), turn)
    discs = [
        Circle(center=(center[0] + x + nudge, center[1] + y + 2 * nudge), radius=0.13 + nudge, material=material),
        Circle(center=(center[0] - x, center[1] - y), radius=0.13, material=material),
    ]
    defaults = {"wavelength": 0.7, "period": 0.75, "below": GLASS, "orders": 4}
    return UnitCell(layers=[Layer(thickness=0.3, shapes=discs)], **(defaults | settings))


def four_discs(nudge=0, **settings):
    discs = [disc for turn in (0, 90) for disc in dimer(turn=turn, nudge=nudge).layers[0].shapes]
    return replace(dimer(**settings), layers=[Layer(thickness=0.3, shapes=discs)])


@pytest.mark.parametrize(
    ("make", "settings", "share", "is_real"),
    [
        (dimer, {"azimuth": 20}, [1 / 4, 1 / 4], True),
        (dimer, {"center": (0.31, -0.12), "turn": 45}, [1 / 4, 1 / 4], True),
        (dimer, {"turn": 30, "period": None, "lattice": HexagonalLattice(hexagonal=0.8)}, [1 / 4, 1 / 4], True),
        (dimer, {"center": (0.2, 0.1), "turn": 17}, [1 / 2], True),
        (dimer, {"center": (0.2, 0.1), "angle": -20, "azimuth": 90}, [1 / 2, 1 / 2], True),
        (dimer, {"center": (0.2, 0.1), "angle": 20, "azimuth": 33}, [1], True),
        (four_discs, {"azimuth": 10}, [1 / 4], True),
    ],
)
def test_symmetries_are_found_anywhere_in_the_cell_and_change_no_answer(make, settings, share, is_real):
    symmetric, broken = make(**settings), make(nudge=1e-8, **settings)
    sizes, found_real = sector_sizes(symmetric)
    (whole,), _ = sector_sizes(broken)
    assert np.array(sizes) / whole == pytest.approx(share, rel=0.15)
    assert found_real == is_real
    first, second = neon_hpc.solve(symmetric), neon_hpc.solve(broken)
    assert difference(first, second) < 1e-3
    points = [-0.3, 0.02, 0.21], [-0.25, 0.06], [-0.1, 0.11, 0.5]
    assert first.field(*points) == pytest.approx(second.field(*points), abs=5e-3)
    with_loss = [neon_hpc.solve(dimer(nudge=nudge, material=LOSSY, **settings)) for nudge in (0, 1e-8)]
    assert difference(*with_loss) < 1e-3


@pytest.mark.parametrize(("polarization", "axis"), [("Ez", "y"), ("Hz", "x")])
def test_stripes_are_a_grating_and_take_only_its_orders(polarization, axis):
    light = {"wavelength": 0.6, "angle": 20, "below": GLASS}
    ridge = Rectangle(x=(0.1, 0.4), y=(0, 0.3), material=LOSSY)
    grating = neon_hpc.solve(Helmholtz(period=0.9, polarization=polarization, shapes=[ridge], **light))
    layer = Layer(thickness=0.3, shapes=[replace(ridge, y=None)])
    cell = UnitCell(period=(0.9, 0.9), layers=[layer], tolerance=1e-3, **light)
    solution = neon_hpc.solve(cell)
    for side in ("transmitted", "reflected"):
        by_order = solution[f"{side}_orders_{axis}"]
        assert by_order[:, by_order.shape[1] // 2] == pytest.approx(grating[f"{side}_orders"], abs=1e-3)
    assert sector_sizes(replace(cell, orders=30))[0] == [61, 61]


def assert_gradients_match(make, start, function, step=1e-5):
    numbers = torch.tensor(start, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(function(modal.solve(make(numbers))), numbers)
    directions = torch.randn(3, *numbers.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for direction in directions:
        up, down = (function(modal.solve(make(numbers.detach() + sign * step * direction))) for sign in (1, -1))
        assert float((gradient * direction).sum()) == pytest.approx(float(up - down) / (2 * step), rel=2e-3, abs=1e-5)


FUNCTIONS = {
    "symmetric": lambda outputs: outputs["jxx"].angle() + outputs["reflectance_y"] + outputs["absorptance_x"],
    "forbidden": lambda outputs: outputs["jxy"].real + outputs["ryx"].imag + outputs["jxx"].real,
    "one order": lambda outputs: order(outputs["reflected_orders_x"], 1, 1) + order(outputs["rxy_orders"], -1, 0).real,
}


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("moves_light", [False, True])
def test_gradients_of_symmetric_shapes_at_normal_incidence_match_differences(function, moves_light):
    def make(numbers):
        length, width, rotation, x, radius, index, loss, height, film, wavelength, period, angle, azimuth, skew = (
            numbers
        )
        material = Material(index=torch.complex(index, loss))
        bar = Rectangle(
            x=(x - length / 2, x + length / 2), y=(-width / 2, width / 2), rotation=50 * rotation, material=material
        )
        layers = [
            Layer(thickness=film, fill=DENSE),
            Layer(thickness=height, shapes=[bar, Circle(center=(0.4, 0.4), radius=radius, material=DENSE)]),
        ]
        light = {"period": period, "azimuth": 50 * azimuth}
        if moves_light:
            light = {"lattice": [(period, 0), (skew, 0.8)], "angle": 50 * angle, "azimuth": 50 * azimuth}
        return UnitCell(wavelength=wavelength, below=GLASS, layers=layers, orders=3, **light)

    start = [0.3, 0.3, 0, 0, 0.15, 2.1, 0.05, 0.3, 0.1, 0.75, 0.8, 0, 0, 0]
    assert_gradients_match(make, start, FUNCTIONS[function])


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("kind", ["grey", "mirrored", "random"])
def test_gradients_of_pixels_match_differences(function, kind):
    shades = np.random.default_rng(1).random((8, 10))
    start = {"grey": 0 * shades + 0.5, "mirrored": (shades + shades[::-1]) / 2, "random": shades}[kind]

    def make(values):
        layer = Layer(thickness=0.25, shapes=[Pixels(values=values, epsilon=(1, 6))])
        return UnitCell(wavelength=0.75, period=(0.9, 0.8), below=GLASS, layers=[layer], orders=3)

    assert_gradients_match(make, start, FUNCTIONS[function])


def test_gradients_of_stripes_that_repeat_within_their_cell_match_differences():
    def make(values):
        layer = Layer(thickness=0.25, shapes=[Pixels(values=values, epsilon=(1, 6))])
        return UnitCell(wavelength=0.75, period=0.9, azimuth=40, angle=15, below=GLASS, layers=[layer], orders=40)

    start = np.tile(np.random.default_rng(3).random((1, 16)), 2)
    assert sector_sizes(make(torch.tensor(start, requires_grad=True)))[0] == [162]
    assert_gradients_match(make, start, lambda outputs: order(outputs["rxy_orders"], -1, 0).real + outputs["jyy"].imag)


@pytest.mark.parametrize("case", ["stripe", "crossed stripes", "dispersion", "no thickness", "grazing", "opposed"])
def test_gradients_match_differences_where_a_shortcut_would_lose_them(case):
    def make(number):
        stripe = Rectangle(x=(0, 0.3), material=DENSE)
        triangle = Polygon(vertices=[(0, 0), (0.3, 0), (0.1, 0.3)], material="TiO2")
        bars = [Rectangle(x=(-half, half), y=(-0.1, 0.1), material=DENSE) for half in (0.1, 0.2)]
        settings = {"wavelength": 1, "period": 0.8, "below": GLASS, "orders": 3}
        varied = Material(index=1 + number)
        if case == "stripe":
            layers = [Layer(thickness=0.3, fill=varied, shapes=[stripe])]
        elif case == "crossed stripes":
            layers = [
                Layer(
                    thickness=0.3,
                    shapes=[Rectangle(y=(0, 0.3), material=varied), stripe, replace(stripe, x=(0.4, 0.5))],
                )
            ]
        elif case == "dispersion":
            layers = [Layer(thickness=0.3, shapes=[triangle])]
            settings |= {"wavelength": 0.45 + number / 100, "period": 0.42}
        elif case == "no thickness":
            layers = [Layer(thickness=number / 10, fill=LOSSY)]
        elif case == "grazing":
            layers = [Layer(thickness=0.3)]
            settings |= {"below": Material(index=2), "above": Material(index=2), "angle": 30 + number}
        else:
            layers = [Layer(thickness=0.2, shapes=[bar]) for bar in bars]
            settings |= {"angle": number * torch.tensor([1.0, -1.0]), "period": (0.8, 0.5), "orders": 6}
        return UnitCell(layers=layers, **settings)

    def function(number):
        outputs = modal.solve(make(number))
        return (
            outputs["transmittance_y"] + outputs["jxx"].imag + outputs["rxx_orders"].real.flatten(-2)[..., 0]
        ).flatten()[0]

    number = torch.zeros((), dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(function(number), number)
    ahead, further = (function((number + step).detach().requires_grad_()).item() for step in (1e-5, 2e-5))
    assert gradient.item() == pytest.approx((further - ahead) / 1e-5, rel=3e-3)


@pytest.mark.parametrize(("tile", "repeats"), [([[1, 0], [0, 0]], (7, 7)), ([[1, 0]], (1, 6))])
def test_a_pattern_that_the_first_orders_cannot_see_is_still_resolved(tile, repeats):
    def solved(values, period):
        layer = Layer(thickness=0.4, shapes=[Pixels(values=values, epsilon=(1, 6))])
        return neon_hpc.solve(UnitCell(wavelength=1.55, period=period, layers=[layer]))

    fine = solved(np.tile(tile, repeats), 0.9)
    assert fine["jxx"] == pytest.approx(solved(np.array(tile), 0.9 / repeats[1])["jxx"], abs=0.01)
    assert fine["error_estimate"] > 1e-6
    with pytest.raises(SolveError, match="too fine"):
        solved(np.tile(tile, (60, 60)), 0.9)


def test_the_field_of_a_cross_is_finite_on_its_faces_and_at_a_wood_anomaly():
    shape = Footprint(kind="cross", length=0.5, width=0.5, arm=0.1)
    points = np.linspace(-0.35, 0.35, 29)
    at_anomaly, beside = (
        neon_hpc.solve(MetaAtom(wavelength=each, period=0.7, height=0.3, shape=shape, material=DENSE, orders=6))
        for each in (0.7, 0.7 - 1e-7)
    )
    assert at_anomaly.field(points, points, [0.1, 2]) == pytest.approx(beside.field(points, points, [0.1, 2]), abs=0.05)


def test_a_batch_gives_what_each_member_gives_alone():
    wavelengths = [0.7, 0.9, 1.6]
    turns = [0, 20, 45]
    cells = [[dimer(turn=turn, wavelength=each, angle=10, material=LOSSY) for turn in turns] for each in wavelengths]
    alone = [neon_hpc.solve(cell) for row in cells for cell in row]
    together = modal.solve_together([cell for row in cells for cell in row])
    assert max(map(difference, alone, together)) < 1e-9
    batch = modal.solve(replace(cells[0][1], wavelength=torch.tensor(wavelengths, dtype=torch.float64)))
    assert batch["rxy_orders"].shape == (3, *alone[1]["rxy_orders"].shape)
    assert batch["rxy"].numpy() == pytest.approx(np.array([solution["rxy"] for solution in alone[1::3]]), abs=1e-9)


@pytest.mark.parametrize("azimuth", [0, 30])
@pytest.mark.parametrize("incident", "xy")
def test_one_polarisation_alone_has_the_same_outputs_and_gradients(incident, azimuth):
    shades = np.random.default_rng(2).random((4, 6))
    values = torch.tensor(np.vstack([shades, shades[::-1]]), requires_grad=True)
    layer = Layer(thickness=0.25, shapes=[Pixels(values=values, epsilon=(1, 6 + 0.1j))])
    cell = UnitCell(
        wavelength=0.75, period=(0.9, 0.8), angle=10 * (not azimuth), azimuth=azimuth, layers=[layer], orders=3
    )
    alone, both = modal.solve(cell, incident), modal.solve(cell)
    assert len(alone) == len(both) / 2
    assert max((alone[name] - both[name]).abs().max() for name in alone) < 1e-12
    for n in (0, 1):
        first, second = (
            torch.autograd.grad(order(outputs[f"transmitted_orders_{incident}"], 0, n), values, retain_graph=True)[0]
            for outputs in (alone, both)
        )
        assert first.abs().max() > 1e-4 and (first - second).abs().max() < 1e-10


def test_a_basis_that_would_not_fit_is_refused():
    with pytest.raises(SolveError, match="GB"):
        neon_hpc.solve(lopsided(orders=150))


def test_a_system_of_blocks_has_the_solution_and_both_derivatives_of_the_whole_matrix():
    chance = torch.Generator().manual_seed(0)
    matrix = torch.randn(2, 6, 8, dtype=torch.complex128, generator=chance, requires_grad=True)

    def solution(matrix):
        upper, lower = (rows.split([3, 3, 2], dim=-1) for rows in matrix.chunk(2, dim=-2))
        return torch.cat(solve_blocks(upper, lower), dim=-2)

    torch.testing.assert_close(solution(matrix), torch.linalg.solve(matrix[..., :6], matrix[..., 6:]))
    assert torch.autograd.gradcheck(solution, matrix, fast_mode=True)
    assert torch.autograd.gradgradcheck(solution, matrix, fast_mode=True)
