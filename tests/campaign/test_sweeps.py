"""Helmholtz campaigns into the store, and what a second run does."""

import json
import shutil

import numpy as np
import pytest
import zarr

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.problems import Helmholtz, Material, Rectangle
from tests.helpers import DONE, FAILED, PENDING, ROOT, assert_same_results, edit, read, require_petsc, write
from tests.physics.references import GRATING, grating, stack

SLAB = """
    problems:
      slab:
        kind: helmholtz
        wavelength: wavelength
        period: 0.2
        shapes:
          - {kind: rectangle, y: [0, thickness], material: {epsilon: 4}}
    stages:
      scan:
        kind: sweep
        problem: slab
        keep: [field]
        grid:
          thickness: [0.1, 0.2, 0.3]
          wavelength: [0.7, 0.8]
"""


def run(**options):
    """How many cases each stage computed."""
    return [stage["computed"] for stage in neon_hpc.run("c.yaml", "store", use_ray=False, **options)["stages"].values()]


def planned():
    return neon_hpc.plan("c.yaml", "store")["stages"]["scan"]


def assert_is_the_slab(data, epsilon=4):
    for thickness in data.thickness.values:
        for wavelength in data.wavelength.values:
            case, (t, r) = (
                data.sel(thickness=thickness, wavelength=wavelength),
                stack(wavelength, [(epsilon, thickness)]),
            )
            assert case.t.item() == pytest.approx(t, abs=1e-6)
            assert case.field.sel(x=0, y=0).item() == pytest.approx(1 + r, abs=1e-6)


@pytest.fixture(scope="module")
def finished_slab(tmp_path_factory):
    path = tmp_path_factory.mktemp("slab")
    neon_hpc.run(write(path / "c.yaml", SLAB), path / "store", use_ray=False)
    return path


@pytest.fixture
def slab(folder, finished_slab):
    shutil.copytree(finished_slab, folder, dirs_exist_ok=True)
    return folder


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_shipped_grating(folder, shared_ray, ranks):
    if ranks > 1:
        require_petsc()
    result = neon_hpc.run(ROOT / "campaigns/grating.yaml", variables={"ranks": ranks})
    data = read("runs/grating.zarr")
    assert result["state"] == "finished"
    assert data.transmittance.dims == ("polarization", "width", "wavelength")
    np.testing.assert_allclose(
        data.transmittance.sel(polarization=["Ez", "Hz"]), [GRATING["Ez"], GRATING["Hz"]], atol=1e-4, rtol=0
    )
    case, direct = data.sel(polarization="Hz", width=0.4, wavelength=1.3), neon_hpc.solve(grating("Hz"))
    np.testing.assert_allclose(case.field, direct.field(data.x.values, data.y.values[:, None]), atol=1e-9)
    np.testing.assert_allclose(case.reflected_orders, direct["reflected_orders"], atol=1e-9)
    assert (data.wavelength.units, data.x.units) == ("µm", "µm")


def test_the_store_describes_itself(slab):
    attributes = zarr.open_group("store", mode="r").attrs
    assert attributes["format_version"] == 2
    assert attributes["campaign"]["stages"]["scan"]["grid"]["wavelength"] == [0.7, 0.8]
    assert attributes["versions"]["zarr"] == zarr.__version__
    assert_is_the_slab(neon_hpc.open("store").load())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[0.1, 0.2, 0.3]", "[300 nm, 0.1, 0.1 + 0.1]"),
        ("period: 0.2", "period: 200 nm\n    angle: 0"),
        ("kind: sweep", "kind: sweep\n    resources: {timeout: 1 h}"),
        (
            "      thickness: [0.1, 0.2, 0.3]\n      wavelength: [0.7, 0.8]",
            "      wavelength: [0.8, 0.7]\n      thickness: [0.1, 0.2, 0.3]",
        ),
    ],
    ids=["values", "units and defaults", "resources", "axes"],
)
def test_an_edit_that_changes_no_number_computes_nothing(slab, old, new):
    edit("c.yaml", old, new)
    assert (planned()["new"], planned()["cached"], run()) == (0, 6, [0])
    assert_is_the_slab(read())
    assert neon_hpc.prune("store") == {}


def test_added_values_are_computed_alone_even_when_the_raster_and_the_orders_grow(slab):
    before = read()
    edit("c.yaml", "[0.7, 0.8]", "[0.15, 0.7, 0.8, 2.0]")
    assert (planned()["new"], run()) == (6, [6])
    after = read()
    assert_is_the_slab(after)
    assert after.sizes["y"] > before.sizes["y"]
    np.testing.assert_array_equal(after.field.sel(wavelength=before.wavelength, y=before.y), before.field)
    np.testing.assert_allclose(
        after.transmitted_orders.sum("diffraction_order", skipna=False), after.transmittance, atol=1e-9
    )


def test_an_edit_shows_no_stale_value_and_destroys_nothing_until_prune(slab):
    edit("c.yaml", "epsilon: 4", "epsilon: 9")
    assert (planned()["new"], planned()["reason"], run()) == (6, "changed: shapes", [6])
    assert_is_the_slab(read(), 9)
    edit("c.yaml", "epsilon: 9", "epsilon: 4")
    assert run() == [0]
    assert_is_the_slab(read(), 4)
    assert len(neon_hpc.prune("store")) == 1
    edit("c.yaml", "epsilon: 4", "epsilon: 9")
    assert planned()["new"] == 6


@pytest.mark.parametrize(
    ("old", "new"), [("[0.1, 0.2, 0.3]", "[0.2]"), ("keep: [field]", "keep: []"), ("scan:", "renamed:")]
)
def test_what_an_edit_leaves_out_comes_back_with_no_solve(slab, old, new):
    edit("c.yaml", old, new)
    assert run() == [0]
    edit("c.yaml", new, old)
    assert run() == [0]
    assert_is_the_slab(read())
    assert not (slab / "store/renamed").exists()


def test_a_table_uses_the_results_of_a_grid(slab):
    edit(
        "c.yaml",
        SLAB[SLAB.index("grid:") :].replace("\n    ", "\n"),
        "cases: [{thickness: 0.3, wavelength: 0.7}, {thickness: 0.25, wavelength: 0.7}]",
    )
    assert run() == [1]
    assert read().t.dims == ("case",)
    assert read().thickness.values.tolist() == [0.3, 0.25]


def test_arithmetic_outputs_are_added_and_edited_with_no_solve(slab):
    edit("c.yaml", "period: 0.2", "period: 0.2\n    outputs: {delay: phase(t) * wavelength, twice: 2 * delay + 1i}")
    assert run() == [0]
    np.testing.assert_allclose(read().twice, 2 * np.angle(read().t) * np.array([0.7, 0.8]) + 1j)
    edit("c.yaml", "2 * delay + 1i", "delay")
    edit("c.yaml", "[0.7, 0.8]", "[0.7, 0.8, 0.9]")
    assert run() == [3]
    np.testing.assert_allclose(read().twice, np.angle(read().t) * np.array([0.7, 0.8, 0.9]))


@pytest.mark.parametrize("damage", ["empty", "short", "gone"])
@pytest.mark.parametrize(
    ("chunk", "lost"), [("field/c.1.1.0.0", 1), ("t/c.0.0", 6), ("status/c.0.0", 6), ("wavelength/c.0", 0)]
)
def test_a_damaged_chunk_is_found_and_computed_again(slab, damage, chunk, lost):
    before, path = read(), slab / "store/scan" / chunk
    if damage == "gone":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: -7 if damage == "short" else 0])
    assert neon_hpc.status("store")["stages"]["scan"]["pending"] == lost
    assert run() == [lost]
    assert_same_results(read(), before)


def test_values_that_a_kill_left_without_their_status_are_blanked(slab):
    zarr.open_array("store/scan/status")[0, 0] = PENDING
    edit("c.yaml", "stages:", "stages:\n  other: {kind: sweep, problem: slab, grid: {thickness: 0.2, wavelength: 0.8}}")
    assert run(only=["other"]) == [0, 0]
    pending = read().isel(thickness=0, wavelength=0)
    assert pending.t.isnull() and pending.field.isnull().all()


def test_a_case_with_impossible_sizes_fails_alone_and_holds_no_number(slab):
    edit("c.yaml", "[0.1, 0.2, 0.3]", "[0.1, -0.2]")
    result = neon_hpc.run("c.yaml", "store", use_ray=False)
    data = read()
    assert result["state"] == "failed"
    assert data.status.values.tolist() == [[DONE] * 2, [FAILED] * 2]
    assert data.t[1].isnull().all() and data.field[1].isnull().all()
    assert [(f["count"], "low to high" in f["cause"]) for f in result["stages"]["scan"]["failures"]] == [(2, True)]
    assert (run(), run(retry_failed=True)) == ([0], [2])


def test_a_solve_that_does_not_converge_is_a_failed_case(slab):
    require_petsc()
    edit(
        "c.yaml", "period: 0.2", "period: 0.2\n    solver: {method: bicgstab, preconditioner: none, max_iterations: 2}"
    )
    run()
    assert (read().status == FAILED).all() and read().transmittance.isnull().all()


def test_editing_one_swept_file_costs_one_case_and_moving_the_study_none(folder):
    for name, epsilon in (("a", 2.0), ("b", 3.0)):
        np.save(f"{name}.npy", np.full((2, 2), epsilon))
    write(
        "c.yaml",
        """
        problems:
          map:
            kind: helmholtz
            wavelength: 1
            period: 0.2
            shapes: [{kind: pixels, x: [0, 0.2], y: [0, 0.3], file: "${id}.npy"}]
        stages:
          scan: {kind: sweep, problem: map, grid: {id: [a, b]}}
        """,
    )
    assert run() == [2]
    np.save("b.npy", np.full((2, 2), 5.0))
    assert run() == [1]
    assert read().t.values == pytest.approx([stack(1, [(epsilon, 0.3)])[0] for epsilon in (2, 5)], abs=1e-7)
    shutil.copytree(folder, folder.parent / "moved")
    assert neon_hpc.plan("../moved/c.yaml", "../moved/store")["stages"]["scan"]["new"] == 0


def test_repeated_shapes_take_vector_parameters(folder):
    neon_hpc.run(ROOT / "campaigns/holes.yaml", "store", variables={"designs": 2}, use_ray=False)
    case = read().isel(case=1).sel(wavelength=2.0)
    widths = [case[f"w{i}"].item() for i in range(1, 11)]
    holes = tuple(
        Rectangle(x=(-w / 2, w / 2), y=(-0.35 - 1.075 * i - 0.75, -0.35 - 1.075 * i), material="air")
        for i, w in enumerate(widths)
    )
    expected = neon_hpc.solve(Helmholtz(wavelength=2, period=0.95, below=Material(index=1.45), shapes=holes))
    assert case.t.item() == pytest.approx(expected["t"], abs=1e-9)


def test_a_problem_too_large_for_any_node_is_refused(folder):
    write(
        "c.yaml",
        SLAB.replace("period: 0.2", "period: 900").replace("[0.1, 0.2, 0.3]", "[300]").replace("keep: [field]", ""),
    )
    with pytest.raises(InputError, match=r"line 9.*GB of memory.*µm"):
        run()


def test_a_folder_that_is_no_store_and_a_store_of_a_later_format_are_left_alone(slab):
    write("mine/thesis.tex", "text")
    with pytest.raises(InputError, match="not a neon-hpc store"):
        neon_hpc.run("c.yaml", "mine")
    metadata = json.loads((slab / "store/zarr.json").read_text())
    metadata["attributes"]["format_version"] += 1
    (slab / "store/zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="Upgrade"):
        run()


def test_fields_from_another_lattice_leave_no_gaps(slab):
    edit("c.yaml", "keep: [field]", "keep: [field]\n    raster: {step: 0.1}")
    assert run() == [6]
    edit("c.yaml", "\n    raster: {step: 0.1}", "")
    edit("c.yaml", "[0.7, 0.8]", "[0.7, 0.8, 0.09]")
    assert run() == [3]
    assert read().field.notnull().all()
