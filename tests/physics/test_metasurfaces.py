"""Arrays of unlike pillars, against the modal method, Fresnel's formulas and coupled dipoles."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse.linalg
import shapely.affinity
import torch

import neon_hpc
from neon_hpc.errors import InputError, SolveError
from neon_hpc.problems import Ellipse, HexagonalLattice, Layer, Material, Metasurface, Pillars, Rectangle, UnitCell
from neon_hpc.solvers.metasurface import krylov

GLASS = Material(index=1.46)


def metasurface(**changes):
    usual = {"wavelength": 0.6, "height": 0.3, "below": GLASS, "material": Material(index=2.2)}
    return Metasurface(**usual | ({} if "lattice" in changes else {"period": 0.4}) | changes)


def as_one_cell(problem):
    rows, columns = problem.sizes.length.shape
    first, second = np.array(problem.lattice_vectors())
    shapes = []
    for row, column in np.argwhere(problem.sizes.is_present):
        x, y = (column + 0.5) * first + (rows - row - 0.5) * second
        length, width, rotation = (float(values[row, column]) for values in problem.sizes)
        shared = {"rotation": rotation, "material": problem.material}
        if problem.pillars.kind == "rectangle":
            shapes.append(Rectangle(x=(x - length / 2, x + length / 2), y=(y - width / 2, y + width / 2), **shared))
        else:
            shapes.append(Ellipse(center=(x, y), length=length, width=width, **shared))
    light = {key: getattr(problem, key) for key in ("wavelength", "angle", "azimuth", "below", "above")}
    layer = Layer(thickness=problem.height, fill=problem.above, shapes=shapes)
    return UnitCell(lattice=(columns * first, rows * second), layers=[layer], **light)


PATCHES = {
    "unlike": {"pillars": Pillars(length=[[0.25, 0.15], [0.2, 0.3]], width=[[0.12, 0.28], [0.2, 0.16]])},
    "turned": {"pillars": Pillars(length=0.36, width=0.09, rotation=[[20, 75]])},
    "hexagonal": {
        "lattice": HexagonalLattice(hexagonal=0.4),
        "angle": 25,
        "azimuth": 40,
        "pillars": Pillars(kind="circle", diameter=[[0.15, 0.28]]),
    },
    "lossy, in water": {
        "period": (0.35, 0.45),
        "angle": -12,
        "azimuth": 100,
        "above": Material(index=1.33),
        "material": Material(index=2.6 + 0.1j),
        "pillars": Pillars(kind="ellipse", length=[[0.3], [0.1], [0]], width=0.18, rotation=33),
    },
    "lossy on both sides": {
        "angle": 20,
        "below": Material(index=2 + 0.03j),
        "above": Material(index=1.3 + 0.02j),
        "pillars": Pillars(length=0.2, width=0.25),
    },
    "a narrow gap": {"pillars": Pillars(length=0.39, width=0.2)},
}


@pytest.mark.parametrize("name", PATCHES)
def test_a_periodic_patch_is_a_unit_cell(name):
    problem = metasurface(**PATCHES[name])
    solution, cell = neon_hpc.solve(problem), neon_hpc.solve(as_one_cell(problem))
    for output in solution.keys() & cell.keys() - {"error_estimate"}:
        np.testing.assert_allclose(solution[output], cell[output], atol=0.01, err_msg=output)
    points = ([0.1, 0.5], [-0.2, 0.3], [0.5, 2])
    np.testing.assert_allclose(solution.field(*points), cell.field(*points), atol=0.02)
    assert np.isnan(solution.field(0, 0, 0.31)).all()
    assert 0 < solution["error_estimate"] <= 0.02


def test_a_uniform_patch_gives_the_library_s_value_at_every_pillar():
    one = metasurface(pillars=Pillars(length=0.28, width=0.14, rotation=30), angle=10)
    patch = neon_hpc.solve(replace(one, pillars=replace(one.pillars, length=np.full((4, 5), 0.28))))
    cell = neon_hpc.solve(as_one_cell(one))
    for name in ("jxx", "jxy", "jyx", "jyy"):
        np.testing.assert_allclose(patch[f"{name}_map"], np.full((4, 5), cell[name]), atol=0.01)


def test_many_sizes_are_interpolated_and_moving_the_rows_only_moves_the_light():
    random = np.random.default_rng(0)
    length, width = random.uniform(0.1, 0.3, (2, 7, 8))
    length[1, 2] = 0
    low = {"height": 0.15, "wavelength": 0.45}
    solution = neon_hpc.solve(metasurface(pillars=Pillars(length=length, width=width), **low))
    # Mirrored in the diagonal, and moved by two columns, so that other sizes are interpolated between.
    mirrored = [np.roll(sizes[::-1, ::-1].T, 2, axis=1) for sizes in (width, length)]
    other = neon_hpc.solve(metasurface(pillars=Pillars(length=mirrored[0], width=mirrored[1]), **low))
    np.testing.assert_allclose(np.roll(other["jyy_map"], -2, axis=1).T[::-1, ::-1], solution["jxx_map"], atol=0.005)
    delays = np.angle(solution["jxx_map"] / solution["jxx"])
    assert np.corrcoef(delays.ravel(), (length * width).ravel())[0, 1] > 0.7
    assert solution["transmittance_x"] + solution["reflectance_x"] == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("surround", ["periodic", "glass"])
def test_no_pillars_leave_fresnel_s_amplitudes(surround):
    solution = neon_hpc.solve(metasurface(pillars=Pillars(length=0, width=0), angle=30, surround=surround))
    below, above = 1.46 * np.cos(np.radians(30)), np.sqrt(1 - 0.73**2)
    assert solution["ryy"] == pytest.approx((below - above) / (below + above), abs=1e-4)
    assert solution["transmittance_y"] == pytest.approx(4 * below * above / (below + above) ** 2, abs=1e-4)


def test_a_wide_opening_passes_what_glass_does_and_casts_a_shadow():
    solution = neon_hpc.solve(metasurface(pillars=Pillars(length=np.zeros((30, 20)), width=0), surround="opaque"))
    assert solution["transmittance_x"] == pytest.approx(4 * 1.46 / 2.46**2, abs=0.015)
    inside, beside, far = abs(solution.field([4, -1, -5], 6, 0.5)[0, 0, 0, 0])
    assert inside == pytest.approx(2 * 1.46 / 2.46, abs=0.08) and beside < 0.1 and np.isnan(far)


def dipole_fields(offsets, k):
    distance = np.linalg.norm(offsets, axis=-1)[..., None, None]
    distance = np.where(distance == 0, np.inf, distance)
    along = offsets[..., :, None] * offsets[..., None, :] / distance**2
    near = (1j * k / distance - 1 / distance**2) * (np.eye(3) - 3 * along)
    return (
        np.exp(1j * k * np.nan_to_num(distance, posinf=0))
        / (4 * np.pi * distance)
        * (k**2 * (np.eye(3) - along) + near)
    )


def test_two_pillars_in_open_space_are_coupled_dipoles():
    k, step, height, area, epsilon = 2 * np.pi / 0.6, 0.04, 0.24, 0.32, 1.8**2
    boxes = [(0.2, 0.24, 0.12), (0.6, 0.12, 0.2)]
    places = np.concatenate(
        [
            (np.argwhere(np.ones(np.rint(np.array([length, width, height]) / step).astype(int))) + 0.5) * step
            + [x - length / 2, 0.2 - width / 2, 0]
            for x, length, width in boxes
        ]
    )
    incident = k * np.array([np.sin(np.radians(20)), 0, np.cos(np.radians(20))])
    matrix = -dipole_fields(places[:, None] - places, k).transpose(0, 2, 1, 3).reshape(3 * len(places), -1)
    # Clausius and Mossotti's polarisability, with the first corrections for a cube of finite size.
    inverse = (epsilon + 2) / (3 * step**3 * (epsilon - 1)) - 1.59 * k**2 / (4 * np.pi * step) - 1j * k**3 / (6 * np.pi)
    matrix[np.diag_indices(len(matrix))] = inverse
    driving = np.exp(1j * places @ incident)[:, None] * [0, 1, 0]
    dipoles = scipy.sparse.linalg.gmres(matrix, driving.ravel(), rtol=1e-6)[0].reshape(-1, 3)
    forward = 1j * k**2 / (2 * incident[2] * area) * np.vdot(driving, dipoles)
    cosines, weights = np.polynomial.legendre.leggauss(16)
    cosines, around = (cosines[:, None] + 1) / 2, np.arange(32) * np.pi / 16
    sines = np.sqrt(1 - cosines**2)
    directions = np.stack(np.broadcast_arrays(sines * np.cos(around), sines * np.sin(around), cosines), -1)
    far = k**2 / (4 * np.pi) * np.cross(directions, np.exp(-1j * k * directions @ places.T) @ dipoles)
    upwards = (abs(far) ** 2).sum(axis=(1, 2)) @ weights * np.pi / 32 / (area * incident[2] / k)
    point = np.array([0.7, 0.1, 0.9])
    field = np.einsum("nij,nj->i", dipole_fields(point - places, k), dipoles)
    field[1] += np.exp(1j * incident @ point)

    pillars = Pillars(length=[[0.24, 0.12]], width=[[0.12, 0.2]])
    changes = {"height": height, "material": Material(index=1.8), "below": "vacuum", "angle": 20}
    solution = neon_hpc.solve(metasurface(pillars=pillars, surround="glass", **changes))
    assert solution["jyy"] == pytest.approx((1 + forward) * np.exp(1j * incident[2] * height), abs=0.01)
    assert solution["transmittance_y"] == pytest.approx(1 + 2 * forward.real + upwards, abs=0.003)
    np.testing.assert_allclose(solution.field(*point)[1].ravel(), field, atol=0.015)


def test_the_iteration_solves_a_random_system_or_says_that_it_cannot(monkeypatch):
    generator = torch.Generator().manual_seed(1)
    matrix = torch.eye(200) + torch.randn(200, 200, dtype=torch.complex64, generator=generator) / 16
    wanted = torch.randn(200, dtype=torch.complex64, generator=generator)
    solution, _ = krylov.solve_iteratively(matrix.mv, wanted, 1e-4)
    assert (matrix @ solution - wanted).norm() <= 1e-4 * wanted.norm()
    monkeypatch.setattr(krylov, "MOST_PRODUCTS", 10)
    with pytest.raises(SolveError, match="did not settle"):
        krylov.solve_iteratively(matrix.mv, wanted, 1e-4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pillars": {"length": [[0.2, 0.2], [0.2]], "width": 0.1}}, "equally long"),
        ({"pillars": {"length": [[0.2, 0.2]], "width": [[0.2], [0.2]]}}, "length has 1 × 2, width has 2 × 1"),
        ({"pillars": {"length": [[0.2, -0.2]], "width": 0.1}}, "row 1, column 2 cannot be -0.2"),
        ({"pillars": {"length": 0.2}}, "needs 'width'"),
        ({"pillars": {"kind": "circle", "length": 0.2}}, "has no length"),
        ({"pillars": {"length": 200, "width": 100}}, "Sizes are in µm"),
        ({"pillars": {"length": [[0.1, 0.1, 0.1], [0.1, 0.45, 0.45]], "width": 0.1}}, "row 2, column 2 overlaps"),
        ({"pillars": {"length": 0.45, "width": 0.1, "rotation": [[90], [80], [0]]}}, "overlaps"),
        ({"pillars": {"length": 0.395, "width": 0.1}}, "is 0.005 µm from a neighbour"),
        ({"material": Material(index=0.2 + 3j)}, "a metal"),
        ({"height": 600}, "too large"),
        ({"period": 400}, "too large"),
        ({"above": Material(index=1.3 + 0.1j), "surround": "glass"}, "absorbing medium"),
    ],
)
def test_what_cannot_be_solved_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        pillars = Pillars(**changes.get("pillars", {"length": 0.2, "width": 0.2}))
        neon_hpc.solve(metasurface(**changes | {"pillars": pillars}))


def test_gaps_are_those_between_the_footprints():
    fins = metasurface(pillars=Pillars(length=[[0.45, 0.2]], width=0.1, rotation=[[45, 0]]), surround="glass")
    turned = shapely.affinity.rotate(shapely.box(-0.225, -0.05, 0.225, 0.05), 45)
    np.testing.assert_allclose(fins.gaps, turned.distance(shapely.box(0.3, -0.05, 0.5, 0.05)), atol=1e-3)
    posts = metasurface(
        lattice=HexagonalLattice(hexagonal=0.4), pillars=Pillars(kind="circle", diameter=[[0.3], [0.2]])
    )
    np.testing.assert_allclose(posts.gaps, [[0.1], [0.15]])


def test_a_file_of_pillars(tmp_path):
    path = tmp_path / "mask.npz"
    np.savez_compressed(path, Length=np.float32([[0.25, 0.125]]), period=0.4, notes=["anything"])
    assert metasurface(pillars=Pillars(file=path, width=0.1)).sizes.length.tolist() == [[0.25, 0.125]]
    for changes, words in [
        ({"pillars": Pillars(file=path, length=0.1, width=0.1)}, "has 'length' too"),
        ({"pillars": Pillars(file=path, width=0.1), "period": 0.5}, "designed for a period of 0.4"),
    ]:
        with pytest.raises(InputError, match=words):
            neon_hpc.solve(metasurface(**changes))
    for arrays, words in [
        ({"length": np.zeros((300, 300))}, "too large"),
        ({"length": np.zeros(3)}, "must have rows and columns"),
        ({"length": [[np.nan]]}, "cannot be nan"),
        ({"length": [[2e-7]]}, "Sizes are in µm"),
        ({"length": [[0.2]], "theta": [[30]]}, "Call it 'rotation'"),
        ({"length": [[0.2]], "kind": "ellipse"}, "of the kind 'ellipse', not 'rectangle'"),
        ({"length": [[1j]]}, "real numbers"),
        ({"length": np.array([[None]])}, "real numbers"),
    ]:
        np.savez_compressed(path, **arrays)
        with pytest.raises(InputError, match=f"mask.npz: .*{words}"):
            Pillars(file=path, width=0.1).sizes()
    path.write_text("0.2,0.3")
    with pytest.raises(InputError, match="cannot be read"):
        Pillars(file=path).sizes()
