"""Reports, exports and previews."""

import csv
import itertools
import shutil
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pandas
import pytest
import xarray
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

import neon_hpc
from neon_hpc import plugins
from neon_hpc.campaign.preview import drawing
from neon_hpc.errors import InputError
from neon_hpc.problems import (
    Circle,
    Footprint,
    Helmholtz,
    HexagonalLattice,
    Layer,
    Material,
    Pixels,
    Rectangle,
    UnitCell,
)
from neon_hpc.reports import Comparison, Picture, StageResults, Table, panels
from neon_hpc.reports.drawing import cell_edges
from neon_hpc.store.root import Store
from tests.helpers import ROOT, cli, write
from tests.physics.references import pillar
from tests.reports.pages import read_page

NAME = "<img src=x onerror=alert(1)> $a^$"
PILLAR_COLOUR = (0x5B, 0x9B, 0xD5)
WHITE = (255, 255, 255)
MODEL = """
    import numpy as np
    def f(x, y, name):
        if x == y == 2:
            raise ValueError("<script>alert(2)</script>")
        return {"z": complex(x, y), "z_re": -x, "$_$": y, "curve": x * np.arange(3), "map": np.full((70, 70), 1j * x)}
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("é #1")
    write(folder / "model.py", MODEL)
    campaign = f"""
        description: "<b>bold</b>"
        problems: {{mine: {{kind: python, function: "model:f"}}}}
        stages:
          "{NAME}":
            {{kind: sweep, problem: mine, grid: {{name: ["=SUM(A1)", "$^$"], x: &five [5, 1, 2, 3, 4], y: *five}}}}
          later: {{kind: sweep, problem: mine, grid: {{name: a, x: 9, y: 9}}}}
    """
    neon_hpc.run(write(folder / "c.yaml", campaign), folder / "s.zarr", only=[NAME], use_ray=False)
    return folder / "s.zarr"


def test_a_report_shows_results_and_failures_and_keeps_names_as_text(store):
    assert cli("report", store).returncode == 0
    page = read_page(store.with_suffix(".html"))
    assert not page.tags & {"script", "b", "link"} and {NAME, "<b>bold</b>", "No case is done."} <= set(page.texts)
    start = page.texts.index("core-hours")
    assert page.texts[start + 1 : start + 6] == [NAME, "sweep", "48", "2", "0"]
    assert any(text.startswith("ValueError: <script>alert(2)") for text in page.texts)
    assert page.texts[page.texts.index("z_re") :][:4] == ["z_re", "-5", "-3.04167", "-1"]
    assert {"z over x and y", "curve, in 3 of 48 cases", "map, in 3 of 48 cases"} <= page.pictures.keys()


def test_a_store_opens_as_a_lazy_tree(store):
    tree = neon_hpc.open(store)
    assert list(tree) == [NAME, "later"] and tree[NAME]["map"].chunks and tree[NAME].z.sel(x=1, y=3)[0] == 1 + 3j


def test_exports_hold_what_the_store_does(store, folder):
    data = neon_hpc.open(store, NAME).load()
    assert "left out: map" in cli("export", store, NAME, "-o", "out.csv").stderr
    first = next(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [first[key] for key in ("name", "status", "z_re", "z_re_", "curve_2")] == [
        "'=SUM(A1)",
        "done",
        "-5",
        "5",
        "10",
    ]
    neon_hpc.export(store, NAME, "out.parquet", outputs=["z"])
    table = pandas.read_parquet("out.parquet")
    np.testing.assert_array_equal(table.z_re + 1j * table.z_im, data.z.values.ravel())
    assert (
        table["name"][0] == "=SUM(A1)"
        and table.error.str.contains("alert").tolist() == (table.status == "failed").tolist()
    )
    neon_hpc.export(store, NAME, "out.nc")
    with xarray.open_dataset("out.nc") as again:
        np.testing.assert_array_equal(again.map_im, data["map"].imag)
        assert again.error.values.tolist() == data.error.values.tolist() and again["name"][1] == "$^$"
    for output, outputs, message in (("out.xls", [], "must end in .csv"), ("out.csv", ["map"], "Export it as .nc")):
        with pytest.raises(InputError, match=message):
            neon_hpc.export(store, NAME, output, outputs=outputs)
    assert sorted(path.name for path in folder.iterdir()) == ["out.csv", "out.nc", "out.parquet"]


def test_damage_is_told_and_never_drawn(folder):
    write("rows.csv", "x,y\n1,2\n2,4\n")
    neon_hpc.run(
        write("c.yaml", "stages: {scan: {kind: table, file: rows.csv, parameters: {x: x}, outputs: {y: y}}}"), "s"
    )
    next(Path("s/scan/y").glob("c.*")).unlink()
    assert read_page(neon_hpc.report("s")).texts.count("No case is done.") == 1
    neon_hpc.export("s", None, "out.csv")
    assert pandas.read_csv("out.csv").status.tolist() == ["pending"] * 2


def has_pillar_colour(picture):
    """Smoothing blends the pixels along its edges."""
    return (abs(picture.astype(int) - PILLAR_COLOUR) < 30).all(axis=2)


def test_a_preview_shows_the_shapes_on_the_solver_s_mesh():
    rod = Helmholtz(wavelength=1, shapes=(Circle(radius=0.4, material=Material(epsilon=4)),))
    materials, meshed, _ = drawing({"rod": rod}).axes
    picture = materials.images[0]
    segments = np.array(meshed.collections[0].get_segments())
    area = np.prod(np.diff(np.reshape(picture.get_extent(), (2, 2))))
    assert (picture.get_array() == 4).mean() * area == pytest.approx(np.pi * 0.4**2, rel=0.01)
    assert (abs(np.hypot(*segments.T) - 0.4) < 1e-9).all(0).sum() >= 8


@pytest.mark.parametrize(
    ("shape", "share"),
    [
        (Footprint(length=0.3, width=0.1), 0.03 / 0.16),
        (Footprint(kind="ellipse", length=0.3, width=0.1), np.pi / 4 * 0.03 / 0.16),
        (Footprint(kind="cross", length=0.3, width=0.2, arm=0.1), 0.04 / 0.16),
    ],
    ids=["rectangle", "ellipse", "cross"],
)
def test_a_pillar_s_preview_shows_its_footprint_with_its_length_along_x(shape, share):
    figure = drawing({"pillar": pillar(shape=shape)})
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    left, bottom, right, top = figure.axes[0].get_window_extent().extents.round().astype(int)
    is_pillar = has_pillar_colour(np.asarray(canvas.buffer_rgba())[::-1][bottom:top, left:right, :3])
    pixels_in_a_period = (right - left) * 0.4 / np.ptp(figure.axes[0].get_xlim())  # its neighbours are paler
    assert is_pillar.sum() / pixels_in_a_period**2 == pytest.approx(share, rel=0.07)
    assert is_pillar.any(axis=0).sum() / pixels_in_a_period == pytest.approx(0.75, abs=0.02)


def drawn_cell(**keys):
    """Give the figure, and a function for the colour that a plan (from 0) or the section (-1) has at a place."""
    figure = drawing({"cell": UnitCell(wavelength=1, **keys)})
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = np.asarray(canvas.buffer_rgba())[::-1]

    def colour(view, *place):
        column, row = figure.axes[view].transData.transform(place).astype(int)
        return pytest.approx(tuple(picture[row, column, :3].tolist()), abs=2)

    return figure, colour


def test_a_cell_s_preview_wraps_its_layers_and_cuts_through_its_sloped_shapes(folder):
    write("$a^$.csv", "wavelength (um), n\n0.5, 2\n2, 2\n")
    cone = Circle(center=(0.6, 0.3), radius=0.1, sidewall_angle=10, material=Material(file="$a^$.csv"))
    corner = Pixels(x=(-0.4, 0), y=(-0.3, 0), values=[[4, 1], [1, 1]])
    layers = [Layer(thickness=0.6, shapes=[cone]), *[Layer(thickness=0.1, shapes=[corner])] * 2]
    figure, colour = drawn_cell(lattice=HexagonalLattice(hexagonal=1), layers=layers, angle=30, azimuth=180)
    assert [axes.get_title() for axes in figure.axes[:2]] == ["layer 1, at half height", "layers 2, 3"]
    assert "$a^$.csv, ε = 4" in [text.get_text() for text in figure.subfigs[0].legends[0].get_texts()]
    assert [colour(0, 0.6, 0.25), colour(1, -0.3, -0.22)] == [PILLAR_COLOUR] * 2
    assert [colour(1, -0.1, -0.22), colour(1, -0.3, -0.1)] == [WHITE] * 2
    assert colour(0, -0.4, 0.25) == (165, 200, 232)  # the cone of the next cell, paler
    assert figure.axes[-1].get_xlabel() == "x (µm), at y = 0.3"
    assert [colour(-1, -0.4 + 0.1, z) for z in (0.1, 0.5)] == [PILLAR_COLOUR, WHITE]
    (light,) = figure.axes[-1].texts
    assert np.degrees(np.arctan2(*np.subtract(light.xy, light.xyann))) == pytest.approx(-30)


def test_a_preview_cuts_across_stripes_and_shows_each_of_many_layers():
    stripes = [Rectangle(y=(0.1, 0.15 + 0.005 * number), material="Si") for number in range(20)]
    figure, colour = drawn_cell(period=1, layers=[Layer(thickness=0.05, shapes=[stripe]) for stripe in stripes])
    assert len(figure.axes) == 21
    assert figure.axes[-1].get_xlabel() == "y (µm), at x = 0"
    assert [colour(-1, 0.2, z) for z in (0.1, 0.9)] == [WHITE, PILLAR_COLOUR]


@pytest.mark.parametrize("name", ["grating", "absorbers", "pillars", "neon-design"])
def test_previews_of_campaigns(folder, name):
    with Image.open(neon_hpc.preview(ROOT / f"campaigns/{name}.yaml")) as picture:
        assert picture.height == 528 * (1 + (name == "neon-design"))
        colours = np.asarray(picture.convert("RGB"), int)
    assert (colours[..., 2] > colours[..., 0] + 60).mean() > 0.01  # the shapes are blue, and all text is black


def test_a_campaign_s_pillar_is_previewed_to_scale_from_above_and_from_the_side(folder):
    with Image.open(neon_hpc.preview(ROOT / "campaigns/pillars.yaml", at={"length": 0.3, "width": 0.1})) as picture:
        is_pillar = has_pillar_colour(np.asarray(picture.convert("RGB")))
    views = np.array_split(is_pillar[: -len(is_pillar) // 8], 2, axis=1)  # without the legend
    # The section shows 0.03 of each neighbour too.
    for view, length_to_depth in zip(views, (0.3 / 0.1, 0.36 / 0.6), strict=True):
        assert view.any(axis=0).sum() / view.any(axis=1).sum() == pytest.approx(length_to_depth, rel=0.08)


def test_a_preview_takes_parameters(folder):
    campaign = ROOT / "campaigns/grating.yaml"
    assert cli("preview", campaign, "--at", "width=250 nm", "--at", "polarization=Ez", "-o", "a.svg").returncode == 0
    assert "polarization = Ez, width = 0.25, wavelength = 1.4" in Path("a.svg").read_text()
    with pytest.raises(InputError, match="Did you mean 'width'"):
        neon_hpc.preview(campaign, at={"widht": 1})


def test_a_curve_s_name_holds_every_axis_and_tells_close_values_apart(folder):
    rows = itertools.product([1.5501, 1.5502], [1, 2], [1, 2], [1, 2], [1, 10, 100])
    write("rows.csv", "a,b,c,d,x,y\n" + "".join(",".join(map(str, [*row, row[3]])) + "\n" for row in rows))
    stage = "{kind: table, file: rows.csv, parameters: {a: a, b: b, c: c, d: d, x: x}, outputs: {y: y}}"
    neon_hpc.run(write("c.yaml", f"stages: {{scan: {stage}}}"), "s")
    assert StageResults(Store("s").stage("scan")).title(dict.fromkeys("abcd", 1)) == "a 1.5502, b 2, c 2, d 2"
    np.testing.assert_allclose(cell_edges(np.array([1, 10, 100])), 10 ** np.arange(-0.5, 3))
    np.testing.assert_allclose(cell_edges(np.array([1, 21, 41])), [-9, 11, 31, 51])


def outside_parts(results):
    figure, axes = panels(1, 1)
    axes[0, 0].plot(results.data.x, results["y"])
    yield Picture.of("An outside picture", figure)
    yield Table.of("An outside table", [{"cases": len(results.done), "sum": float(results.small().y.sum())}])


def outside_comparison(data):
    return Comparison([{"y": (float(data.y.mean()), 0.5)}])


@pytest.fixture
def outside_store(folder):
    """A store with a stage of the kind 'outside', whose outputs have names that the shipped kinds use."""
    write("rows.csv", "x,y\n1,2\n2,4\n")
    stage = "{kind: table, file: rows.csv, parameters: {x: x}, outputs: {y: y, baseline_mae: y, failed_solves: y}}"
    neon_hpc.run(write("c.yaml", f"stages: {{scan: {stage}}}"), "s")
    Store("s").stage("scan").update_record(kind="outside")
    return "s"


def test_a_kind_that_offers_nothing_is_shown_as_a_sweep_and_cannot_be_compared(outside_store):
    page = read_page(neon_hpc.report(outside_store))
    assert list(page.pictures) == ["Along x"] and "outside" in page.texts
    with pytest.raises(InputError, match="active_learning, screen or surrogate can be compared"):
        neon_hpc.compare(outside_store)


def test_another_package_shows_and_compares_its_kind(outside_store, monkeypatch):
    for group, function in ((plugins.REPORTS, "outside_parts"), (plugins.COMPARISONS, "outside_comparison")):
        monkeypatch.setitem(plugins.offered(group), "outside", EntryPoint("outside", f"{__name__}:{function}", group))
    page = read_page(neon_hpc.report(outside_store))
    assert list(page.pictures) == ["An outside picture"]
    assert page.texts[page.texts.index("An outside table") :][1:5] == ["cases", "sum", "2", "6"]
    assert neon_hpc.compare(outside_store) == [{"y": (3.0, 0.5)}]


def test_every_shipped_kind_of_a_released_store_is_shown_with_neither_torch_nor_ray(folder):
    shutil.unpack_archive(ROOT / "tests/campaign/release-0.1.0.zip")
    program = """if True:
        import sys
        import neon_hpc.reports.summary
        assert not {"matplotlib", "xarray"} & sys.modules.keys()
        neon_hpc.report("store")
        for stage, column in (("models", "model"), ("study", "strategy"), ("best", "search")):
            assert column in neon_hpc.compare("store", stage)[0]
        import neon_hpc.stages.pictures.report
        assert not {"torch", "ray"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    captions = {caption.split(".")[0] for caption in read_page(Path("store.html")).pictures}
    assert {"Training", "The design, as fabricated", "Learning curves", "The surrogate beside the solver"} <= captions
