"""Mistakes in a campaign file are reported with their line and a way out, before anything runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neon_hpc.campaign.campaign import Campaign, parse_overrides
from neon_hpc.errors import InputError
from neon_hpc.store.root import Store
from neon_hpc.text.expressions import Expression
from tests.helpers import ROOT, write

SLAB = """\
name: slab
variables:
  glass: 2.25
problems:
  slab:
    kind: helmholtz
    wavelength: wavelength
    period: 0.2
    shapes:
      - kind: rectangle
        y: [0, thickness]
        material: {epsilon: glass}
stages:
  scan:
    kind: sweep
    problem: slab
    grid:
      thickness: {start: 0.1, stop: 0.5, count: 3}
      wavelength: [720 nm, 0.8]
"""
GRID = SLAB[SLAB.index("    grid:") :]


def load(text, **variables):
    return Campaign(write("c.yaml", text), variables)


def cases_of(text, **variables):
    cases = load(text, **variables).stages["scan"].layout(Store("none", must_exist=False), {}).cases
    return {name: column.values.tolist() for name, column in cases.columns.items()}


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("period:", "peroid:", 8, "Unknown key 'peroid'. Did you mean 'period'"),
        ("stages:", "stage:", 13, "Did you mean 'stages'"),
        ("material:", "materail:", 12, "Did you mean 'material'"),
        ("{epsilon:", "{epsilom:", 12, "Did you mean 'epsilon'"),
        ("kind: rectangle", "kind: rectangel", 10, "Did you mean 'rectangle'"),
        ("kind: helmholtz", "kind: helmholz", 6, "Did you mean 'helmholtz'"),
        ("    period: 0.2\n", "    period: 0.2\n    period: 0.3\n", 9, "already stands on line 8"),
        ("[0, thickness]", "[0, thikness]", 11, "'thikness' is neither.*Did you mean 'thickness'"),
        ("[0, thickness]", "[0, 0.3]", 18, "does not use the parameter 'thickness'"),
        ("[0, thickness]", "[thickness, 0]", 11, "low to high"),
        ("[0, thickness]", "[0]", 11, "too short"),
        ("[0, thickness]", "[0, thickness^2]", 11, r"\*\*"),
        ("[720 nm, 0.8]", "[720 nm, 532]", 19, "Did you mean '532 nm'"),
        ("[720 nm, 0.8]", "{start: 500, stop: 600, count: 3}", 19, "Did you mean '500 nm'"),
        ("[720 nm, 0.8]", "[532e-9]", 19, "Did you mean '5.32e-07 m'"),
        ("[720 nm, 0.8]", "[720 nm, 0.72]", 19, "twice"),
        ("[720 nm, 0.8]", "[720 nn, 0.8]", 19, "Units are nm"),
        ("[720 nm, 0.8]", "[]", 19, "no values"),
        ("[720 nm, 0.8]", "[.nan]", 19, "not finite"),
        ("count: 3", "step: 1e-12", 18, "a stage may have 10,000,000"),
        ("count: 3", "step: 5", 18, "lack a unit"),
        ("count: 3", "cont: 3", 18, "Did you mean 'count'"),
        ("period: 0.2", "period: 0,2", 8, "decimals with a point"),
        ("period: 0.2", "period: -0.2", 8, "above zero"),
        ("period: 0.2", "period: __import__('os').getcwd()", 8, "not arithmetic"),
        ("period: 0.2", "period: 9**9**9**9", 8, "cannot be worked out"),
        ("period: 0.2", "period: !!python/name:os.getcwd", 8, "are not read"),
        ("period: 0.2", "polarization: TE", 8, "Ez, Hz"),
        ("    period: 0.2", "\tperiod: 0.2", 8, "not tabs"),
        ("{epsilon: glass}", "2.25", 12, r"\{index: 2.25\}"),
        ("{epsilon: glass}", "TiO", 12, "Did you mean 'TiO2'"),
        ("{epsilon: glass}", "{index: 2-1j}", 12, "amplify"),
        ("{epsilon: glass}", "{file: gone.csv}", 12, "gone.csv: No such file"),
        ("problem: slab", "problem: slap", 16, "Did you mean 'slab'"),
        ("    grid:", "    ranks: 2\n    grid:", 17, "belongs under 'resources'"),
        ("    grid:", "    resources: {memory: 4}\n    grid:", 17, "'4 GB'"),
        ("    grid:", "    keep: [fields]\n    grid:", 17, "Did you mean 'field'"),
        ("    shapes:", "    outputs: {loss: 1 - transmitance}\n    shapes:", 9, "Did you mean 'transmittance'"),
        ("thickness", "t", 18, "Rename this parameter"),
        ("name: slab", "name: ../up", 1, "slash"),
    ],
)
def test_a_mistake_names_its_line_and_a_way_out(folder, old, new, line, message):
    assert old in SLAB
    with pytest.raises(InputError, match=rf"^c.yaml, line {line}: .*{message}"):
        load(SLAB.replace(old, new))


def test_a_wavelength_without_its_unit_is_caught_through_a_rounding(folder):
    rounded = SLAB.replace("wavelength: wavelength", "wavelength: round(wavelength)")
    with pytest.raises(InputError, match=r"line 19: .*Did you mean '500 nm'"):
        load(rounded.replace("[720 nm, 0.8]", "[500, 600]"))


@pytest.mark.parametrize("typed", ["300 um", "0.3 mm"])
def test_a_long_wavelength_is_believed_with_its_unit(folder, typed):
    assert cases_of(SLAB.replace("[720 nm, 0.8]", f"[{typed}]"))["wavelength"] == [300]


def test_a_file_saved_on_windows_reads_the_same(folder):
    (folder / "windows.yaml").write_bytes(b"\xef\xbb\xbf" + SLAB.replace("\n", "\r\n").encode())
    assert Campaign("windows.yaml").resolved == load(SLAB).resolved


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("{start: 720 nm, stop: 920 nm, step: 40 nm}", [0.72, 0.76, 0.8, 0.84, 0.88, 0.92]),
        ("{start: 0.3, stop: 0.1, step: -0.1}", [0.3, 0.2, 0.1]),
        ("{start: 1e-2, stop: 1, count: 3, spacing: log}", [0.01, 0.1, 1]),
        ("[1e-3, 5E2 nm, 0.1 + 0.2, glass / 2, 2µm]", [0.001, 0.5, 0.3, 1.125, 2]),
        ("0.7", [0.7]),
    ],
)
def test_axes(folder, axis, values):
    assert cases_of(SLAB.replace("{start: 0.1, stop: 0.5, count: 3}", axis))["thickness"] == values


@pytest.mark.parametrize("method", ["sobol", "latin_hypercube", "uniform"])
def test_samples_are_seeded_and_stay_in_range(folder, method):
    def sample(count=16, seed=1):
        ranges = "{thickness: [100 nm, 0.5], wavelength: {min: 0.5, max: 2, spacing: log}}"
        return cases_of(
            SLAB.replace(GRID, f"    sample: {{method: {method}, count: {count}, seed: {seed}, ranges: {ranges}}}")
        )

    first = sample()
    assert first == sample() != sample(seed=2)
    assert 0.1 <= min(first["thickness"]) < 0.2 < 0.4 < max(first["thickness"]) <= 0.5
    if method != "uniform":
        assert sorted(int((value - 0.1) / 0.4 * 16) for value in first["thickness"]) == list(range(16))
    if method != "latin_hypercube":
        assert sample(count=20)["wavelength"][:16] == first["wavelength"]


@pytest.mark.parametrize(
    "table",
    [
        "thickness,wavelength\n0.1,0.5\n0.25,0.633\n",
        "\ufeffCases for the paper\r\n\r\nNote; Wavelength (nm) ;THICKNESS\r\na;500;0,1\r\n;;\r\nb, c;633;0,25\r\n",
        "thickness\twavelength\n100 nm\t500 nm\n250nm\t0.633\n",
    ],
)
def test_a_table_of_cases_is_read_as_people_save_it(folder, table):
    (folder / "my cases.csv").write_bytes(table.encode())
    assert cases_of(SLAB.replace(GRID, "    cases: my cases.csv")) == {
        "thickness": [0.1, 0.25],
        "wavelength": [0.5, 0.633],
    }


def test_a_gap_in_a_table_of_cases_names_its_line(folder):
    write("cases.csv", "thickness,wavelength\n0.1,0.5\n,0.6\n")
    with pytest.raises(InputError, match=r"cases\.csv, line 3, column 'thickness': the cell is empty"):
        load(SLAB.replace(GRID, "    cases: cases.csv"))


def test_paths_start_at_the_campaign_file(folder):
    write("study/nk.csv", "wavelength,n\n0.1,2\n2,2\n")
    campaign = Campaign(write("study/c.yaml", SLAB.replace("{epsilon: glass}", "{file: nk.csv}")))
    assert campaign.stages["scan"].files == [str(folder / "study" / "nk.csv")]


def test_set_takes_yaml_and_knows_its_variables(folder):
    assert parse_overrides(["a=1e-3", "b=[1, 2]", "c=500 nm"]) == {"a": 0.001, "b": [1, 2], "c": "500 nm"}
    with pytest.raises(InputError, match="Did you mean 'glass'"):
        load(SLAB, glas=2)


def test_an_error_in_a_repeated_shape_points_to_where_it_was_written(folder):
    repeated = (
        "      - {kind: circle, repeat: {i: 3}, center: [0, i], radius: 0.05, material: air}\n      - kind: rectangle"
    )
    with pytest.raises(InputError, match=r"line 13: problems\.slab\.shapes\[1\]\.material"):
        load(SLAB.replace("      - kind: rectangle", repeated).replace("{epsilon: glass}", "Unobtainium"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 [1, 2]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(25)), "aliases"),
        ("a: &a [*a]", "levels"),
        ("a: " + "[" * 50_000, "nested"),
        ("#" * 1_000_001, "limit is 1,000,000"),
        (SLAB.replace("      - kind", "      - repeat: {i: 1000, j: 1000}\n        kind"), "repeated 10,000 times"),
        (SLAB.replace("period: 0.2", "period: " + "1+" * 5000 + "1"), "2000 characters"),
        (
            SLAB.replace(
                "  glass:",
                "  a0: [1, 2]\n" + "".join(f"  a{i + 1}: [a{i}, a{i}, a{i}]\n" for i in range(25)) + "  glass:",
            ),
            "values",
        ),
    ],
    ids=["aliases", "cycle", "depth", "size", "repeats", "expression", "variables"],
)
def test_input_past_a_limit_is_refused(folder, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@given(st.floats(0.1, 10), st.floats(0.1, 10), st.integers(1, 999))
def test_expressions_are_ordinary_arithmetic(a, b, nanometres):
    value = Expression(f"-(a + {nanometres} nm) ** 2 / sqrt(b) + max(a, w[2]) * 2i", {"w": [0, 3]})({"a": a, "b": b})
    assert value == pytest.approx(-((a + nanometres / 1000) ** 2) / np.sqrt(b) + max(a, 3) * 2j)


@pytest.mark.parametrize(
    "text", ["a.real", "open('x')", "[a for a in b]", "lambda: 1", "'a' * 9", "a if a else a", "sqrt(a, a)", "f'{a}'"]
)
def test_expressions_cannot_run_code(text):
    with pytest.raises(InputError):
        Expression(text)


@pytest.mark.parametrize("path", sorted((ROOT / "campaigns").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_campaigns_are_valid(path):
    if path.stem == "peds":  # it needs its data, and is run with the surrogates' tests
        with pytest.raises(InputError, match=r"peds/train\.csv: No such file"):
            Campaign(path)
        return
    variables = {"ranks": 1} if "ranks:" in path.read_text() else {}
    assert all(stage.count for stage in Campaign(path, variables).stages.values())


def test_a_quoted_variable_is_text_unless_it_is_a_length(folder):
    text = SLAB.replace("  glass:", '  day: "2024-10-12"\n  thin: "100 nm"\n  glass:').replace(
        "start: 0.1", "start: thin"
    )
    assert cases_of(text)["thickness"][0] == 0.1
    with pytest.raises(InputError, match="2024-10-12"):
        load(text.replace("period: 0.2", "period: day"))
