"""What a user wrote is read as it was meant, or refused with its cause, or named as unused."""

import json
from pathlib import Path

import pytest

import neon_hpc
from neon_hpc.campaign.campaign import Campaign, parse_overrides
from neon_hpc.errors import InputError
from neon_hpc.text.files import stamp
from tests.campaign.test_file import GRID, SLAB, cases_of, load
from tests.helpers import write

ON_TABLE = SLAB.replace(GRID, "    cases: cases.csv")
CST = """\
#Parameters = {gap=10; h=300}
#"Frequency / THz"\t"S2,1 (1) [Magnitude]"
#-----------
400\t0.8
450\t0.7
#Parameters = {gap=20; h=300}
#"Frequency / THz"\t"S2,1 (2) [Magnitude]"
#-----------
410\t0.3
460\t0.2
"""
IMPORT = "stages: {s: {kind: table, file: t.txt, parameters: {f: 1}, outputs: {s: 2}}}"


def function_campaign(signature, stage="", arguments="", variables=""):
    write("model.py", f"def f({signature}): ...")
    return write(
        "c.yaml",
        f"""
        variables: {{{variables}}}
        problems:
          p: {{kind: python, function: "model:f", arguments: {{{arguments}}}}}
        stages:
          s: {{kind: sweep, problem: p, {stage}}}
        """,
    )


def calls(campaign):
    """The keywords that the function would get in each case, as JSON, which tells 1 from true and from 1.0."""
    swept = campaign.stages["s"].swept
    cases = map(swept.cases.one, range(len(swept.cases)))
    return json.dumps([case | swept.template(case).arguments for case in cases], sort_keys=True)


def column(cells, heading="x", signature="x", options=""):
    write("cases.csv", "\n".join([f"{heading},w", *(f"{cell},1" for cell in cells.split(","))]))
    campaign = Campaign(function_campaign(f"w, {signature}", f"cases: {{file: cases.csv, {options}}}"))
    return json.dumps([case[signature.split(":")[0].split("=")[0]] for case in json.loads(calls(campaign))])


@pytest.mark.parametrize(
    ("cells", "heading", "signature", "expected"),
    [
        ("TRUE,FALSE,false", "x", "x", [True, False, False]),
        ("yes,no,0", "x", "x=True", [True, False, False]),
        ("yes,no", "x", "x", ["yes", "no"]),
        ("001,002,10", "x", "x", ["001", "002", "10"]),
        ("1_2,1_3", "x", "x", ["1_2", "1_3"]),
        ("2E1,2E2", "id", "id", ["2E1", "2E2"]),
        ("1.1,1.10", "sample_id", "sample_id", ["1.1", "1.10"]),
        ("1,2", "id", "id", [1, 2]),
        ("1,2", "x", "x: str", ["1", "2"]),
        ("001,2E1", "x", "x: float", [1.0, 20.0]),
        ("2E1,1_000", "x", "x", [20.0, 1000.0]),
        ("1735689600001,1735689600002", "x", "x", [1735689600001, 1735689600002]),
        ("#1,#2,#3", "id", "id", ["#1", "#2", "#3"]),
        ("A1,#2,B3", "x", "x", ["A1", "#2", "B3"]),
        ('1,"#2",3', "id", "id", ["1", "#2", "3"]),
        ("100,0.3 um,250", "x (nm)", "x", [0.1, 0.3, 0.25]),
        ("100,250", "X (NM)", "x", [0.1, 0.25]),
        ("1.0D-3,2d+2,3", "x", "x", [0.001, 200.0, 3.0]),
        ("2D,3D1", "x", "x", ["2D", "3D1"]),
        ("FALSE,n/a", "x", "x: str", ["FALSE", "n/a"]),
        ("1.10,2", "x", "x: Optional[str]", ["1.10", "2"]),
        ("1000000000000000,0.5", "x", "x", [1e15, 0.5]),
    ],
)
def test_a_column_takes_the_type_that_is_meant(folder, cells, heading, signature, expected):
    assert column(cells, heading, signature) == json.dumps(expected)


def test_a_column_can_be_declared_text(folder):
    assert column("2E1,2F1", options="text: [x]") == '["2E1", "2F1"]'


@pytest.mark.parametrize(
    ("cells", "heading", "signature", "message"),
    [
        *(("1,2", f"x ({unit})", "x", rf"line 1: the unit of 'x \({unit}\)' is not") for unit in ("nM", "mM", "M")),
        ("1,(0.5)", "x", "x", r"line 3, column 'x': '\(0.5\)' may be negative"),
        ("1,1_2", "x", "x: float", "line 3, column 'x': '1_2' is not a number"),
        ("18446744073709551615,1", "x", "x", "line 2, column 'x': .* would lose digits, as it is too long.*'text'"),
        ("0.5,1735689600001", "x", "x", "line 3, column 'x': '1735689600001' would lose digits"),
        ("1735689600001.0", "x", "x: int", "line 2, column 'x': .* would lose digits"),
        ("1,2.5", "x", "x: int", "line 3, column 'x': '2.5' is no whole number"),
        ("FALSE,n/a", "x", "x", "line 3, column 'x': 'n/a' is neither true nor false.*'text'"),
        *((cell, "x", "x", "line 2.*thousands separator.*'text'") for cell in ("1'000", "1.000.000")),
        ("1,j", "x", "x", "line 3, column 'x': 'j' is not a number"),
        ("100 nm,250", "x", "x", "line 3, column 'x': '250' would be in µm"),
        ("10,20 nm", "x (deg)", "x", "line 3.*is a length, and the heading's unit is deg"),
        ("true,maybe", "x", "x: bool", "line 3.*neither true nor false"),
        ("1,#2,3", "id", "id", "line 3: this may be a row whose id starts with #"),
        ("1,2", "raduis", "radius=1", "line 1: the column 'raduis' .*'radius' would keep its default"),
        ("1,2", "radius_nm", "radius=1", "line 1: the column 'radius_nm' .* misspelt"),
    ],
)
def test_a_column_that_is_unclear_is_refused(folder, cells, heading, signature, message):
    with pytest.raises(InputError, match=rf"^c.yaml, line 5.*cases.csv, {message}"):
        column(cells, heading, signature)


@pytest.mark.parametrize(
    ("old", "new", "source"),
    [
        ("", "", "a variable"),
        ("glass: 2.25", "glass: 1.5\n  squared: glass**2", "a variable"),
        ("cases.csv", "cases.csv\n    grid: {wavelength: 0.5}", "on the grid"),
    ],
)
def test_a_column_that_something_else_would_override_is_refused(folder, old, new, source):
    write("cases.csv", "thickness,wavelength,Glass\n0.1,0.5,1.45\n0.1,0.5,2.5")
    text = ON_TABLE.replace(old, new).replace(
        "{epsilon: glass}", "{epsilon: squared}" if "squared" in new else "{epsilon: glass}"
    )
    with pytest.raises(InputError, match=rf"cases.csv, line 1: the column .* would not be used, as .* is {source}"):
        load(text)
    assert not load(
        text.replace(
            "cases.csv",
            "{file: cases.csv, ignore: [glass, wavelength]}" if "grid" in new else "{file: cases.csv, ignore: [glass]}",
        )
    ).notes


def test_a_column_is_not_lost_to_an_argument_of_its_name(folder):
    write("cases.csv", "w,gain\n1,2")
    with pytest.raises(InputError, match="'gain' is among the problem's arguments"):
        Campaign(function_campaign("w, gain", "cases: cases.csv", "gain: 5"))
    assert (
        calls(Campaign(function_campaign("w, gain", "cases: cases.csv", "gain: 3 * gain"))) == '[{"gain": 6.0, "w": 1}]'
    )


def test_unused_columns_and_rows_made_comments_are_named(folder):
    write(
        "cases.csv",
        "thickness,wavelength,id,note,\n0.1,0.5,a,,x\n#0.2,0.5,b,\n# for the paper\n0.3,0.5,c,thick".replace(",x", ""),
    )
    columns, rows = load(ON_TABLE).notes
    assert columns.startswith("c.yaml, line 17") and columns.endswith("these columns are not used: 'id', 'note'.")
    assert rows.endswith("stand above the header: 3.")
    assert cases_of(ON_TABLE)["thickness"] == [0.1, 0.3]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('thickness,wavelength,note\n0.1,0.5,"was\n0.2,0.5,before"', "line 2: a cell in quotes runs past the line"),
        ("thickness,wavelength\n# nm,nm\n100,500", "line 2: put each unit in its heading"),
        ("thickness,wavelength\n0.1,0.5\n# wavelength,thickness\n0.6,0.2", "line 3: a second block"),
        ("thickness,wavelength\n0.1,0.5\nthickness,wavelength\n0.2,0.6", "line 3: the header stands here again"),
    ],
)
def test_a_table_of_cases_that_would_be_misread_is_refused(folder, table, message):
    write("cases.csv", table)
    with pytest.raises(InputError, match=message):
        load(ON_TABLE)


def test_a_table_that_gives_no_parameter_is_refused(folder):
    write("cases.csv", "a,b\n1,2\n3,4")
    with pytest.raises(InputError, match="uses none of these columns"):
        Campaign(function_campaign("", "cases: cases.csv"))


def test_an_id_in_a_file_s_name_keeps_its_spelling(folder):
    for name in ("1.10", "2E1"):
        write(f"{name}.csv", "wavelength,n\n0.1,2\n2,2\n")
    write("cases.csv", "thickness,wavelength,run\n0.1,0.5,1.10\n0.1,0.5,2E1")
    for text in (ON_TABLE, SLAB + "      run: [1.10, 2E1]"):
        assert cases_of(text.replace("{epsilon: glass}", '{file: "${run}.csv"}'))["run"] == ["1.10", "2E1"]


@pytest.mark.parametrize(("text", "cause"), [(CST, "'gap'"), (CST.replace("gap=20", "gap=10"), "other headings")])
def test_two_curves_in_one_file_do_not_become_one(folder, text, cause):
    write("t.txt", text)
    named = IMPORT.replace("f: 1", "f: Frequency / THz")
    for campaign in (IMPORT, named):
        with pytest.raises(InputError, match=rf"t.txt, line [67]: a second block of rows starts here.*{cause}"):
            Campaign(write("c.yaml", campaign))
    assert Campaign(write("c.yaml", named.replace("file:", "rows: 2, file:"))).stages["s"].count == 2


def test_an_imported_table_keeps_a_molar_unit_and_names_its_other_columns(folder):
    write("t.txt", "c (nM),s,error\n5,1,0.1\n50,2,0.1")
    campaign = Campaign(write("c.yaml", IMPORT))
    layout = campaign.stages["s"].layout(None, {})
    assert (layout.cases.columns["f"].values.tolist(), layout.units["f"]) == ([5, 50], "nM")
    assert campaign.notes[0].endswith("not used: 'error'.")


@pytest.mark.parametrize(
    ("typed", "signature", "expected"),
    [
        ("2024-10-15", "x", "2024-10-15"),
        ("15/10/2024", "x", "15/10/2024"),
        ("2024-10", "x", "2024-10"),
        ("2024 - 10", "x", 2014.0),
        ("007", "x", "007"),
        ("007", "x: int", 7),
        ("1_2", "x", "1_2"),
        ("1_000", "x", 1000),
        ("2E1", "x: str", "2E1"),
        ("3-1", "x: str", "3-1"),
        ('"3-1"', "x", "3-1"),
        ('"500 nm"', "x: float", 0.5),
        ("no", "x=True", False),
        ("1735689600001", "x", 1735689600001),
        ("1735689600000 + 1", "x", 1735689600001),
    ],
)
@pytest.mark.parametrize("where", ["argument", "grid", "variable", "list variable", "--set"])
def test_a_value_reaches_a_function_as_the_type_that_is_meant(folder, typed, signature, expected, where):
    stage, arguments, variables = {
        "argument": ("", f"x: {typed}", ""),
        "grid": (f"grid: {{x: [{typed}]}}", "", ""),
        "variable": ("", "x: v", f"v: {typed}"),
        "list variable": ("grid: {x: v}", "", f"v: [{typed}]"),
        "--set": ("", "x: v", "v: 0"),
    }[where]
    overrides = parse_overrides([f"v={typed}"] if where == "--set" else [])
    campaign = Campaign(function_campaign(signature, stage, arguments, variables), overrides)
    as_a_job_reads_it = Campaign("c.yaml", json.loads(json.dumps(campaign.overrides)))
    assert calls(campaign) == calls(as_a_job_reads_it) == json.dumps([{"x": expected}])


def test_a_range_of_long_seeds_is_exact(folder):
    campaign = Campaign(function_campaign("x", "grid: {x: {start: 1735689600001, stop: 1735689600003, step: 1}}"))
    assert calls(campaign) == json.dumps([{"x": 1735689600001 + number} for number in range(3)])


def test_ids_that_start_with_a_zero_make_all_of_their_list_text(folder):
    assert calls(Campaign(function_campaign("x", "grid: {x: [09, 10]}"))) == '[{"x": "09"}, {"x": "10"}]'


@pytest.mark.parametrize(("value", "typed"), [("600 nm", '"H"'), ("600 nm", "H"), ("V", '"H"')])
def test_a_variable_does_not_replace_text_of_its_name(folder, value, typed):
    text = f"""
        variables: {{H: {value}}}
        stages:
          d: {{kind: design, designer: bundled, targets: {{kind: scenes, count: 1}}, size: [8, 8],
              channels: {{wavelength: 633 nm, depth: 1.2 mm, input: {typed}, output: {{theta: 9}}}}}}
    """
    campaign = Campaign(write("c.yaml", text))
    assert campaign.stages["d"].settings.channels.input == "H"
    assert ["line 4" in note and "${H}" in note for note in campaign.notes] == [True] * (value == "V")


@pytest.mark.parametrize("typed", ["film", '"${film}"'])
@pytest.mark.parametrize("value", ["SiO2", "{index: 2}"])
def test_a_variable_may_stand_for_a_material(folder, typed, value):
    direct = SLAB.replace("{epsilon: glass}", value)
    named = SLAB.replace("{epsilon: glass}", typed)
    templates = [
        load(text.replace("glass: 2.25", f"film: {value}")).stages["scan"].swept.template for text in (direct, named)
    ]
    assert templates[0].canonical() == templates[1].canonical()


def test_a_campaign_written_as_json_may_name_variables_in_its_quotes(folder):
    campaign = load(SLAB.replace("{epsilon: glass}", "film").replace("glass: 2.25", "film: SiO2"))
    assert load(json.dumps(campaign.document.data)).stages["scan"].swept.template.example.shapes[0].material == "SiO2"


@pytest.mark.parametrize("typed", ["10m", "limit"])
def test_a_time_is_no_length(folder, typed):
    campaign = Campaign(function_campaign("", f"resources: {{timeout: {typed}}}", variables="limit: 10m"))
    assert campaign.stages["s"].request.timeout == 600


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count: 3", "step: 0.03", "line 18.*miss the stop, 0.5. Stop at 0.49 or 0.52"),
        ("period: 0.2", "period: true", "line 8.*Expected a number; got true"),
        ("period: 0.2", "period: 2024-10-15", "line 8.*is a date"),
        ("    grid:", "    resources: {gpus: 1}\n    grid:", "line 17.*'gpus' would not be used"),
        (GRID, "    cases: [{thickness: 1, wavelength: 1, w: [1], w1: 2}]", "line 17.*gives 'w1' twice"),
    ],
)
def test_a_value_that_would_be_dropped_or_retyped_is_refused(folder, old, new, message):
    with pytest.raises(InputError, match=message):
        load(SLAB.replace(old, new))


def test_a_derived_output_cannot_take_the_name_of_a_text_parameter(folder):
    text = SLAB.replace("{epsilon: glass}", "film\n    outputs: {film: 1 - transmittance}") + "      film: [Si, SiO2]"
    with pytest.raises(InputError, match=r"line 13.*The name 'film' is taken"):
        load(text)


def test_a_word_given_with_set_is_a_path_only_where_one_is_taken(folder):
    Path("SiO2").mkdir()
    write("SiO2/nk.csv", "wavelength,n\n0.1,2\n2,2\n")
    text = SLAB.replace("glass: 2.25", "film: Si")
    write("study/c.yaml", text.replace("{epsilon: glass}", "film"))
    assert Campaign("study/c.yaml", parse_overrides(["film=SiO2"])).overrides == {"film": "SiO2"}
    write("study/c.yaml", text.replace("{epsilon: glass}", '{file: "${film}/nk.csv"}'))
    campaign = Campaign("study/c.yaml", parse_overrides(["film=SiO2"]))
    assert campaign.stages["scan"].files == [str(folder / "SiO2" / "nk.csv")]


@pytest.mark.parametrize("cell", ["1.000,5", "1,000.5"])
def test_a_number_with_both_separators_is_not_passed_on_as_text(folder, cell):
    write("cases.csv", f"x;w\n{cell};2")
    with pytest.raises(InputError, match=r"cases.csv, line 2, column 'x': .*thousands separator"):
        Campaign(function_campaign("x, w", "cases: cases.csv"))
    assert cell in calls(Campaign(function_campaign("x, w", "cases: {file: cases.csv, text: [x]}")))


@pytest.mark.parametrize("signature", ["a", "**any"])
def test_a_lone_column_may_hold_cells_with_units(folder, signature):
    write("cases.csv", "a (nm)\n200\n0.3 um")
    assert calls(Campaign(function_campaign(signature, "cases: cases.csv"))) == '[{"a": 0.2}, {"a": 0.3}]'


def test_a_worker_calls_a_function_with_the_types_that_it_declares(folder, capsys):
    write("cases.csv", "seed,n\n18446744073709551615,2.0")
    signature = "seed: int, n: int, m: 'int | None', sizes: list[int], names: list[str], by: dict[str, str], table"
    arguments = "m: 0.1 * 15 * n, sizes: [1e3], names: [1.10], by: {1: 1.10}, table: {1: a, '2': b, 03: c}"
    path = function_campaign(signature, "cases: {file: cases.csv, text: [seed]}", arguments)
    write("model.py", f"def f({signature}):\n    print(*locals().values())\n    return {{'y': 1}}")
    assert neon_hpc.run(path, "store", use_ray=False)["state"] == "finished"
    assert (
        capsys.readouterr().out
        == "18446744073709551615 2 3 [1000] ['1.10'] {'1': '1.10'} {1: 'a', '2': 'b', '03': 'c'}\n"
    )


@pytest.mark.parametrize(
    ("stage", "arguments", "message"),
    [
        ("grid: {n: [1, 2.5]}", "", r"grid.n: The function declares 'n' as int, and 2.5 is no whole"),
        ("grid: {n: [auto]}", "", r"grid.n: .*'auto' is no whole"),
        ("sample: {count: 2, ranges: {n: [1, 9]}}", "", r"sample.ranges.n: .*no whole number"),
        ("", "n: 2.5", r"arguments.n: .*2.5 is no whole"),
        ("grid: {x: [2, 4, 5, 6, 8]}", "n: x / 2", r"arguments.n: .*2.5 is no whole"),
        ("grid: {n: [1735689600001, 0.5]}", "", r"grid.n\[0\]: 1735689600001 would lose its last digits"),
    ],
)
def test_a_value_that_is_no_int_is_refused_where_one_is_declared(folder, stage, arguments, message):
    with pytest.raises(InputError, match=message):
        Campaign(function_campaign("n: int", stage, arguments))


def test_a_sampled_parameter_can_be_rounded_for_an_int(folder):
    assert Campaign(function_campaign("n: int", "sample: {count: 2, ranges: {n: [1, 9]}}", "n: round(n)")).stages


def test_a_key_that_is_a_whole_number_differs_from_text_also_in_a_job(folder):
    def identity(overrides):
        campaign = Campaign(function_campaign("x", "", "x: v", "v: {'1': 2}"), overrides)
        return campaign.stages["s"].swept.identity(), json.loads(json.dumps(campaign.overrides))

    whole, for_a_job = identity(parse_overrides(["v={1: 2}"]))
    assert whole == identity(for_a_job)[0] != identity({})[0]


def test_a_variable_that_is_called_like_an_unused_default_is_named(folder):
    (note,) = Campaign(function_campaign("b=3", variables="b: 7")).notes
    assert "variables.b: The function of the problem 'p' keeps its own default for 'b'" in note
    assert not Campaign(function_campaign("b=3", "", "b: b", "b: 7")).notes


def test_a_link_that_leads_nowhere_is_called_so(folder):
    Path("dead.png").symlink_to("gone.png")
    with pytest.raises(InputError, match=r"^dead.png: this is a link to .*gone.png, which does not exist.$"):
        stamp("dead.png")
