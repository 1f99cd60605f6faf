"""Meta-atom libraries: swept, verified, or imported from a table."""

from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.errors import InputError
from tests.helpers import DONE, FAILED, ROOT, edit, read, require_petsc, write
from tests.physics.references import pillar

PROBLEM = """\
problems:
  pillar:
    kind: meta_atom
    wavelength: wavelength
    period: 400 nm
    height: 600 nm
    below: {index: 1.46}
    shape: {kind: rectangle, length: length, width: width}
    material: {index: 2.4}
"""
SWEEP = """\
stages:
  library:
    kind: sweep
    problem: pillar
    verify: 2
    grid: {wavelength: [532 nm], length: [0.1, 0.2, 0.3, 0.5], width: [0.5, 0.2, 0.1]}
"""
TABLE = """\
stages:
  library:
    kind: table
    file: table.txt
    parameters: {length: l, width: w, wavelength: lda0}
    outputs: {jxx: S21x, jyy: S21y}
"""
HEADER = "% Model:              pillar.mph\n% Version:            COMSOL 6.1.0.357\n% Table:              Table 1\n"
ROWS = [
    ("100", "100", "0.532", "0.1-0.9i", "0.1-0.9i"),
    ("100", "149.99999999999997", "0.532", "-3.3E-5-0.0039i", "0.5"),
    ("150", "100", "0.532", "0.5", "-3.3E-5-0.0039i"),
    ("150.00000000000003", "150", "0.532", "0.3+0.4i", "0.3+0.4i"),
]
JXX = [[0.1 + 0.9j, -3.3e-5 + 0.0039j], [0.5, 0.3 - 0.4j]]


def comsol(rows=ROWS, headings=("l (nm)", "w (nm)", "lda0 (um)", "S21x (1)", "S21y (1)")):
    lines = ["".join(cell.ljust(50) for cell in row) for row in [("% " + headings[0], *headings[1:]), *rows]]
    return HEADER + "\n".join(lines) + "\n"


def imported(text, campaign=TABLE):
    Path("table.txt").write_bytes(text.encode())
    neon_hpc.run(write("c.yaml", campaign), "store")
    return read(stage="library")


def test_a_sweep_solves_one_of_each_turned_pair_and_verifies_by_elements(folder, shared_ray):
    # `order` is for the elements alone, whose refinement has tests of its own.
    text = PROBLEM + "    order: 3\n" + SWEEP.replace(", 0.5]", "]").replace("[0.5, ", "[")
    result = neon_hpc.run(write("c.yaml", text), "store", only=["library"])
    data, check = read(stage="library").isel(wavelength=0), read(stage="library_verify")
    assert [stage["computed"] for stage in result["stages"].values()] == [6, 2]
    assert int((data.seconds == 0).sum()) == 1
    for length in data.length.values:
        for width in data.width.values:
            stored = {
                name: data[name].sel(length=length, width=width).item()
                for name in ("jxx", "jyy", "reflectance_x", "transmittance_y")
            }
            assert stored == pytest.approx(
                {name: neon_hpc.solve(pillar(length, width))[name] for name in stored}, abs=1e-9
            )
    np.testing.assert_allclose(
        check.jxx - check.jxx_difference, data.jxx.sel(length=check.length, width=check.width), atol=1e-9
    )
    assert (check.method, 0 < check.difference.max() < 0.02) == ("fem", True)


def test_a_pillar_wider_than_its_cell_fails_with_its_twin(folder):
    neon_hpc.run(write("c.yaml", PROBLEM + SWEEP.replace("verify: 2", "")), "store", use_ray=False)
    data = read(stage="library").isel(wavelength=0)
    np.testing.assert_array_equal(data.status, np.where((data.length > 0.4) | (data.width > 0.4), FAILED, DONE))


def test_a_width_that_also_sets_the_height_has_no_twin(folder):
    text = PROBLEM.replace("600 nm", "3 * width") + SWEEP.replace("verify: 2", "").replace(", 0.3, 0.5]", "]").replace(
        "[0.5, ", "["
    )
    neon_hpc.run(write("c.yaml", text), "store", use_ray=False)
    assert (read(stage="library").seconds > 0).all()


def test_elements_on_two_ranks_keep_the_near_field(folder, shared_ray):
    require_petsc()
    stage = (
        SWEEP[: SWEEP.index("    verify")].replace("library", "scan") + "    keep: [field]\n    resources: {ranks: 2}\n"
    )
    stage += "    grid: {wavelength: 0.532, length: 0.2, width: 0.15}"
    # A layer of tiny elements at the edges raises the two solvers' rounding in the field from 1e-9 to 3e-7.
    neon_hpc.run(write("c.yaml", PROBLEM + "    method: fem\n    order: 2\n    edge_layers: 0\n" + stage), "store")
    data, direct = read().squeeze(), neon_hpc.solve(pillar(method="fem", solver="scipy", order=2, edge_layers=0))
    assert data.field.dims == ("incident", "component", "z", "y", "x")
    assert data.jxx.item() == pytest.approx(direct["jxx"], abs=1e-9)
    np.testing.assert_allclose(data.field, direct.field(data.x, data.y, data.z), rtol=0, atol=1e-7, equal_nan=False)


def test_a_grating_is_verified_by_modes(folder):
    write("c.yaml", (ROOT / "campaigns/grating.yaml").read_text().replace("keep: [field]", "verify: 4"))
    neon_hpc.run("c.yaml", "store", variables={"ranks": 1}, use_ray=False)
    assert 0 < read(stage="scan_verify").difference.max() < 1e-3


def test_a_comsol_export_becomes_a_grid_in_our_units_and_convention(folder):
    data = imported(comsol())
    assert data.jxx.dims == ("length", "width", "wavelength")
    assert (data.length.values.tolist(), data.width.values.tolist(), data.length.units) == (
        [0.1, 0.15],
        [0.1, 0.15],
        "µm",
    )
    np.testing.assert_array_equal(data.jxx.sel(wavelength=0.532), JXX)
    assert neon_hpc.plan("c.yaml", "store")["stages"]["library"]["cached"] == 4
    assert imported(comsol().replace("0.3+0.4i", "0.3+0.5i")).jxx[1, 1].item() == 0.3 - 0.5j


@pytest.mark.parametrize(
    "text",
    [
        "% Model,pillar.mph\r\n% Version,COMSOL 6.1\r\n"
        '% l (nm),w (nm),lda0 (µm),"Norm, point 4 (V/m)",S21x (1),S21y (1)\r\n'
        + "".join(f"{','.join(row[:3])},7,{','.join(row[3:])}\r\n" for row in ROWS),
        comsol(ROWS[::-1] + ROWS[:2]),
        comsol([("100.0000015", *ROWS[0][1:]), *ROWS[1:]]),
        HEADER + '"% l (nm)","w （nm）","lda0 (um)","S21x","S21y"\n' + "\n".join(map(",".join, ROWS)),
    ],
    ids=["csv", "shuffled and repeated", "single precision", "saved again by a spreadsheet"],
)
def test_other_forms_of_an_export_read_the_same(folder, text):
    data = imported(text)
    assert data.length.values.tolist() == [0.1, 0.15]
    np.testing.assert_array_equal(data.jxx.squeeze(), JXX)


@pytest.mark.parametrize(("rows", "cause"), [(ROWS[:3], "no row"), ([*ROWS[:3], (*ROWS[3][:4], "NaN")], "line 8")])
def test_a_missing_row_is_a_failed_case(folder, rows, cause):
    data = imported(comsol(rows)).squeeze()
    assert data.status.values.tolist() == [[DONE, DONE], [DONE, FAILED]]
    assert cause in data.error[1, 1].item() and data.jxx[1, 1].isnull()


def test_scattered_rows_are_a_list_of_cases(folder):
    assert imported(comsol([(str(100 + i), str(200 - i), "0.5", "1", "1") for i in range(5)])).jxx.dims == ("case",)


def test_a_plain_file_states_its_convention_and_may_split_its_complex_numbers(folder):
    text = "Pillars\nl;w;lda0;re;im;size;angle (deg)\n100;100;532;0,6;0,8;0,5;90\n"
    campaign = TABLE.replace("S21x", "{real: re, imag: im}").replace("S21y", "{magnitude: size, phase: angle}")
    with pytest.raises(InputError, match=r"units: \{wavelength: nm"):
        imported(text, campaign)
    campaign += "    units: {length: nm, width: nm, wavelength: nm}\n"
    with pytest.raises(InputError, match="convention: exp"):
        imported(text, campaign)
    for convention, sign in (("exp(-iwt)", 1), ("exp(+iwt)", -1)):
        data = imported(text, campaign + f"    convention: {convention}").sel(length=0.1, width=0.1, wavelength=0.532)
        assert (data.jxx.item(), data.jyy.item()) == pytest.approx((0.6 + 0.8j * sign, 0.5j * sign))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (comsol([*ROWS, (*ROWS[0][:3], "0.7", "0.7")]), "lines 5 and 9.*different"),
        (comsol().replace("S21y", "S12y"), r"outputs\.jyy.*no column is called 'S21y'"),
        (comsol().replace("0.5 ", "0.5x"), "line 7.*'0.5x' is not a number"),
        (comsol([(f"{row[0]}%", *row[1:]) for row in ROWS]), "line 5.*'100%' is not a number"),
    ],
)
def test_a_table_that_is_unclear_names_the_place(folder, text, message):
    with pytest.raises(InputError, match=message):
        imported(text)


def test_a_table_names_its_problem_and_moves_phases_from_the_ports_as_a_sweep_would_have_them(folder):
    at_ports = neon_hpc.solve(pillar(reference_planes=(-0.3, 1.0)))
    row = ("200", "150", "0.532", *(f"{at_ports[name].conjugate():.12f}".replace("j", "i") for name in ("jxx", "jyy")))
    table = imported(comsol([row]), PROBLEM + TABLE + "    problem: pillar\n    ports: [-300 nm, 1000 nm]\n")
    write("c.yaml", PROBLEM + SWEEP.replace("verify: 2", ""))
    edit("c.yaml", "length: [0.1, 0.2, 0.3, 0.5], width: [0.5, 0.2, 0.1]", "length: 0.2, width: 0.15")
    neon_hpc.run("c.yaml", "swept", use_ray=False)
    swept = read("swept", "library")
    assert (table.jxx.item(), table.jyy.item()) == pytest.approx((swept.jxx.item(), swept.jyy.item()), abs=1e-9)
    assert table.problem == swept.problem and table.problem["period"] == 0.4


def test_a_tables_reflection_moves_from_the_ports_too(folder):
    at_ports = neon_hpc.solve(pillar(reference_planes=(-0.3, 1.0)))
    row = ("200", "150", "0.532", *(f"{at_ports[name].conjugate():.12f}".replace("j", "i") for name in ("jxx", "rxx")))
    stage = TABLE.replace("jyy:", "rxx:") + "    problem: pillar\n    ports: [-300 nm, 1000 nm]\n"
    table = imported(comsol([row]), PROBLEM + stage)
    assert table.rxx.item() == pytest.approx(neon_hpc.solve(pillar())["rxx"], abs=1e-9)


def test_columns_with_one_name_are_told_apart_by_number(folder):
    text = comsol().replace("S21y", "S21x")
    with pytest.raises(InputError, match=r"columns 4 and 5.*number"):
        imported(text)
    np.testing.assert_array_equal(imported(text, TABLE.replace("S21x", "4").replace("S21y", "5")).jxx.squeeze(), JXX)
