"""Cells in polynomials that are fitted to their outlines: any lattice and light, each symmetry, and metals."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from neon_hpc.problems import (
    Circle,
    Ellipse,
    Footprint,
    HexagonalLattice,
    Layer,
    Material,
    MetaAtom,
    Rectangle,
    UnitCell,
)
from neon_hpc.solvers import modal
from neon_hpc.solvers.modal import near_field
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.cell import solve_cell, solve_faces
from neon_hpc.solvers.modal.fitted import fitted_grid, fitted_survey, in_polynomials
from neon_hpc.solvers.modal.plane_waves import in_plane_waves
from neon_hpc.solvers.patches import survey
from neon_hpc.solvers.patches.grid import GridSymmetry

GLASS = Material(index=1.46)
DENSE = Material(index=1.8)
LOSSY = Material(index=1.7 + 0.2j)
GOLD = Material(epsilon=-24.1 + 1.5j)
HEXAGONAL = {"period": None, "lattice": HexagonalLattice(hexagonal=0.45)}
BAR = {"length": 0.25, "width": 0.12}
POST = {"kind": "circle", "diameter": 0.25}


def atom(shape, **changes):
    settings = {"wavelength": 0.532, "period": 0.4, "height": 0.15, "material": DENSE, "below": GLASS}
    return MetaAtom(shape=Footprint(**shape), **settings | changes).cell()


def box(x, y, material=DENSE, **more):
    return Rectangle(x=x, y=y, material=material, **more)


def cell(*layers, **changes):
    layers = [layer if isinstance(layer, Layer) else Layer(thickness=0.08, shapes=layer) for layer in layers]
    return UnitCell(layers=tuple(layers), **{"wavelength": 0.532, "period": 0.4, "below": GLASS} | changes)


def solved(problem, orders, basis=in_polynomials):
    return solve_cell(problem, ProblemBatch(problem), basis, orders, negligible_loss=0)


def difference(first, second):
    return max(float((first[name] - second[name]).detach().abs().max()) for name in first)


def grid_of(problem):
    return fitted_grid(problem, ProblemBatch(problem))


def variable(value):
    return torch.tensor(value, dtype=torch.float64, requires_grad=True)


@pytest.fixture
def takes_dielectrics(monkeypatch):
    """Has any dielectric fitted that a metal would be, so that plane waves can check it."""
    are_taken = survey.GridSurvey._are_taken

    def as_for_metals(self, facts, ranked, lines):
        return are_taken(self, facts._replace(has_half_turn=np.True_), ranked, np.minimum(lines, 2))

    monkeypatch.setattr(survey.GridSurvey, "_are_taken", as_for_metals)


L_SHAPE = (box((0, 0.3), (0, 0.1), LOSSY), box((0, 0.1), (0, 0.25)))
SPLIT_RING = (box((-0.15, 0.15), (0, 0.1)), box((-0.15, -0.05), (0, 0.25)), box((0.05, 0.15), (0, 0.25)))
OFF_CENTRE = (box((0.1, 0.3), (0, 0.1)),)
CELLS = {
    "square": (atom({"length": 0.2, "width": 0.2}, azimuth=20), GridSymmetry.SQUARE),
    "ring": (atom({"kind": "ring", "diameter": 0.3, "inner_diameter": 0.12}), GridSymmetry.SQUARE),
    "rounded": (atom(BAR | {"corner_radius": 0.03, "rotation": 90}), GridSymmetry.MIRRORS),
    "off centre, on a film": (
        cell(Layer(thickness=0.1, fill=LOSSY), OFF_CENTRE, period=(0.4, 0.45)),
        GridSymmetry.MIRRORS,
    ),
    "fishnet": (cell((box(None, (-0.05, 0.05)), box((-0.1, 0.1), None))), GridSymmetry.MIRRORS),
    "dimer": (cell((box((-0.15, -0.05), (0, 0.2)), box((0.05, 0.15), (0, 0.2)))), GridSymmetry.UNLIKE_MIRRORS),
    "turned cross": (atom(BAR | {"kind": "cross", "arm": 0.06, "rotation": 40}), GridSymmetry.HALF_TURN),
    "turned ellipse": (atom(BAR | {"kind": "ellipse", "rotation": 30}), GridSymmetry.HALF_TURN),
    "hexagonal": (atom(POST, **HEXAGONAL), GridSymmetry.DIAGONAL),
    "oblique": (atom(BAR, angle=-25), GridSymmetry.MIRROR_V),
    "conical": (atom(POST, angle=25, azimuth=33, material=LOSSY, **HEXAGONAL), GridSymmetry.NONE),
    "split ring": (cell(SPLIT_RING, angle=20, azimuth=90), GridSymmetry.MIRROR_U),
    "L": (cell(L_SHAPE, angle=20, azimuth=40), GridSymmetry.NONE),
    "Z, with a face through its centre": (
        cell((box((-0.15, 0.05), (0, 0.1)), box((-0.05, 0.15), (-0.1, 0)))),
        GridSymmetry.NONE,
    ),
}


@pytest.mark.usefixtures("takes_dielectrics")
@pytest.mark.parametrize("name", CELLS)
def test_each_symmetry_is_found_and_gives_the_outputs_and_the_field_of_plane_waves(name):
    problem, symmetry = CELLS[name]
    grid = grid_of(problem)
    assert grid.symmetry is symmetry
    orders = 6 if grid.sizing.lines == 2 else 9 - (symmetry is GridSymmetry.NONE)
    outputs = solved(problem, orders)
    assert difference(outputs, solved(problem, 5, in_plane_waves)) < 0.006
    for light in "xy":
        in_orders = outputs[f"transmitted_orders_{light}"].sum() + outputs[f"reflected_orders_{light}"].sum()
        assert float(in_orders + outputs[f"absorptance_{light}"]) == pytest.approx(1, abs=1e-9)

    x, y = torch.tensor(np.random.default_rng(1).uniform(-0.7, 0.9, (2, 40)))
    fitted, in_waves = (
        near_field._field(faces, x, y, float(faces.light.k) * np.array([-20, 0.04, 0.5]))
        for faces in (
            solve_faces(problem, ProblemBatch(problem), basis, count, is_lossless=False)
            for basis, count in ((in_polynomials, orders), (in_plane_waves, 4))
        )
    )
    # Plane waves ring near a face, so it is the typical point that counts.
    assert np.median(abs(fitted - in_waves).max(axis=(0, 1)), axis=-1).max() < 0.06


def turned_bar(length=0.2, width=0.2, rotation=0, angle=0, azimuth=0, wavelength=0.532, index=1.8, height=0.15):
    shape = {"length": length, "width": width, "rotation": rotation}
    settings = {"wavelength": wavelength, "material": Material(index=index), "height": height}
    return atom(shape, angle=angle, azimuth=azimuth, **settings)


def post(radius=0.1, x=0, shear=0.2, rise=0.2 * 3**0.5, angle=0):
    disc = Circle(center=(x, 0), radius=radius, material=LOSSY)
    return cell((disc,), period=None, lattice=((0.4, 0), (shear, rise)), angle=angle)


def capped(length=0.2, width=0.1):
    layers = [(box((-length / 2, length / 2), (-width / 2, width / 2), material),) for material in (GOLD, DENSE)]
    return cell(*layers)


def dimer(gap=0.03, left=0.1, right=0.1):
    return cell((box((-gap - left, -gap), (-0.1, 0.1), GOLD), box((gap, gap + right), (-0.1, 0.1), GOLD)))


def cross(length=0.25, arm=0.08, rotation=0):
    return atom({"kind": "cross", "length": length, "width": 0.25, "arm": arm, "rotation": rotation})


def rounded(corner_radius=0.03, rotation=10):
    return atom(BAR | {"corner_radius": corner_radius, "rotation": rotation})


@pytest.mark.parametrize(
    ("make", "values", "symmetry"),
    [
        (turned_bar, {"azimuth": 0, "wavelength": 0.532, "index": 1.8, "height": 0.15}, GridSymmetry.SQUARE),
        (turned_bar, {"length": 0.2}, GridSymmetry.MIRRORS),
        (turned_bar, {"rotation": 0, "width": 0.12}, GridSymmetry.HALF_TURN),
        (turned_bar, {"angle": 0}, GridSymmetry.MIRROR_V),
        (turned_bar, {"angle": 20, "azimuth": 0, "wavelength": 0.532}, GridSymmetry.NONE),
        (post, {"radius": 0.1, "x": 0}, GridSymmetry.DIAGONAL),
        (post, {"shear": 0.2, "rise": 0.2 * 3**0.5, "angle": 0}, GridSymmetry.NONE),
        (capped, {"length": 0.2, "width": 0.1}, GridSymmetry.MIRRORS),
        (dimer, {"gap": 0.03}, GridSymmetry.UNLIKE_MIRRORS),
        (dimer, {"left": 0.1}, GridSymmetry.MIRROR_V),
        (cross, {"arm": 0.08}, GridSymmetry.SQUARE),
        (cross, {"length": 0.25, "rotation": 0}, GridSymmetry.HALF_TURN),
        (rounded, {"corner_radius": 0.03, "rotation": 10}, GridSymmetry.HALF_TURN),
    ],
)
def test_gradients_match_differences_and_keep_only_the_symmetry_that_they_cannot_break(make, values, symmetry):
    def mixed(**numbers):
        chance = np.random.default_rng(0)
        outputs = solved(make(**numbers), 4).values()
        return sum((part * torch.tensor(np.exp(6j * chance.random(part.shape)))).real.sum() for part in outputs)

    variables = {name: variable(float(value)) for name, value in values.items()}
    assert grid_of(make(**variables)).symmetry is symmetry
    total = mixed(**variables)
    assert float(total.detach()) == pytest.approx(float(mixed(**values)), abs=1e-8)
    for (name, value), gradient in zip(values.items(), torch.autograd.grad(total, [*variables.values()]), strict=True):
        ahead, behind = (float(mixed(**values | {name: value + step})) for step in (1e-5, -1e-5))
        assert float(gradient) == pytest.approx((ahead - behind) / 2e-5, rel=1e-3, abs=1e-5)


def test_equal_sizes_of_two_layers_each_have_their_own_gradient_and_a_retained_one_is_not_disturbed():
    def gradients(upper):
        sizes = variable([0.1, upper]) * 1
        sizes.retain_grad()
        layers = [
            (box((-size, size), (-0.1, 0.1), medium),) for size, medium in zip(sizes, (DENSE, GLASS), strict=True)
        ]
        solved(cell(*layers), 6)["jxx"].real.backward()
        return sizes.grad

    np.testing.assert_allclose(gradients(0.1), gradients(0.1005), rtol=0.03)


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (lambda rotation: atom(BAR | {"rotation": rotation}), [0, 20, 45, 90]),
        (lambda length: atom({"length": length, "width": 0.2}), [0, 0.2, 0.3, 0.4]),
        (lambda diameter: atom(POST | {"diameter": diameter}, **HEXAGONAL), [0, 0.1, 0.3]),
        (lambda angle: atom(POST, angle=angle, wavelength=0.7), [0, 5, 10]),
    ],
    ids=["rotation", "length", "diameter", "angle"],
)
def test_a_batch_with_less_symmetry_than_its_members_gives_what_they_give(make, values):
    together = solved(make(torch.tensor(values, dtype=torch.float64)), 4)
    for place, value in enumerate(values):
        assert difference(solved(make(value), 4), {name: part[place] for name, part in together.items()}) < 1e-9


def test_the_orders_powers_add_up_right_beside_a_wood_anomaly():
    outputs = solved(atom(BAR, wavelength=0.4 * (1 - 1e-10)), 4)
    assert float(outputs["transmitted_orders_x"].sum()) == pytest.approx(float(outputs["transmittance_x"]), abs=1e-7)


def test_members_are_taken_one_by_one_and_what_is_not_fitted_is_left_to_plane_waves():
    diameters = torch.tensor([0.2, 0.3, 0.445], dtype=torch.float64)
    posts = atom(POST | {"diameter": diameters}, **HEXAGONAL)
    small, large, touching = fitted_survey(posts, ProblemBatch(posts)).choices(3)
    assert small == large is not None
    assert touching is None
    assert grid_of(posts) is None

    two_posts = [Circle(center=(x, 0), radius=0.05, material=GOLD) for x in (0, 0.15)]
    askew = (box((0, 0.1), (0, 0.1), GOLD), box((0.2, 0.3), (0, 0.1), GOLD, rotation=10))
    mixed = (two_posts[0], askew[0])
    too_large = (Circle(radius=0.21, material=GOLD),)
    unlike = tuple(
        Ellipse(length=a, width=b, rotation=turn, material=GOLD) for a, b, turn in ((0.25, 0.1, 0), (0.15, 0.2, 90))
    )
    for shapes in (unlike, tuple(two_posts), askew, mixed, too_large, L_SHAPE, (box(None, (0, 0.1), GOLD),)):
        assert grid_of(cell(shapes)) is None
    assert grid_of(atom(BAR | {"sidewall_angle": 5})) is None
    assert grid_of(cell(tuple(replace(shape, material=GOLD) for shape in L_SHAPE))) is not None


OF_GOLD = {"wavelength": 0.8, "material": GOLD}
ABSORBER = (
    Layer(thickness=0.03, shapes=(Circle(radius=0.05, material=GOLD),)),
    Layer(thickness=0.03, fill=Material(index=1.45)),
)


@pytest.mark.parametrize(
    ("problem", "orders", "by_elements"),
    [
        (
            atom({"length": 0.2, "width": 0.08, "rotation": 45}, period=0.3, height=0.03, **OF_GOLD),
            10,
            {"jxx": 0.7371 + 0.0573j, "jxy": -0.1541 - 0.3273j, "ryy": -0.0646 - 0.2144j},
        ),
        (
            atom(
                POST | {"diameter": 0.15}, period=None, lattice=HexagonalLattice(hexagonal=0.3), height=0.04, **OF_GOLD
            ),
            8,
            {"jxx": 0.6376 + 0.6167j, "jyy": 0.6377 + 0.6167j, "rxx": -0.1888 + 0.3665j},
        ),
        (
            cell(*ABSORBER, wavelength=0.8, period=0.3, angle=50, below=Material(index=1), above=GOLD),
            8,
            {"rxx": 0.1583 - 0.9498j, "ryy": -0.4637 - 0.8569j},
        ),
    ],
    ids=["turned bar", "hexagonal discs", "oblique absorber"],
)
def test_gold_matches_the_finite_elements(problem, orders, by_elements):
    outputs = solved(problem, orders)
    assert {name: complex(outputs[name]) for name in by_elements} == pytest.approx(by_elements, abs=0.005)


def test_by_default_a_turned_gold_bar_settles_within_its_estimate_and_a_sweep_sorts_its_cases_by_basis():
    bar = atom({"length": 0.2, "width": 0.08, "rotation": 45}, period=0.3, height=0.03, **OF_GOLD)
    outputs = modal.solve(bar)
    assert abs(outputs["jxy"] - (-0.1541 - 0.3273j)) < outputs["error_estimate"] <= 0.01

    posts = [atom(POST | {"diameter": diameter}, orders=4, **HEXAGONAL) for diameter in (0.2, 0.445, 0.3)]
    together = [outcome["jxx"] for outcome in modal.solve_together(posts)]
    alone = [
        solved(*case) for case in zip(posts, [4] * 3, (in_polynomials, in_plane_waves, in_polynomials), strict=True)
    ]
    assert together == pytest.approx([complex(outputs["jxx"]) for outputs in alone], abs=1e-9)
