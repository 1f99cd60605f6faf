"""Unit cells, and meta-atoms with all their outputs, from the campaign file to the store and the report."""

import csv
import shutil
from pathlib import Path

import gdstk
import jsonschema
import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError
from neon_hpc.problems import Footprint, Material, MetaAtom
from neon_hpc.problems.cell_outputs import OUTPUTS
from neon_hpc.store.root import Store
from neon_hpc.surrogates.coarse import Coarse, CoarseSolver
from tests.helpers import ROOT, assert_same_results, blocks, edit, read, write
from tests.physics.references import stack
from tests.reports.pages import read_page

HERE = Path(__file__).parent

CELL = """\
variables: {films: [0.05, 0.08]}
problems:
  cell:
    kind: unit_cell
    orders: 3
    wavelength: 800 nm
    period: [size, 300 nm]
    azimuth: turn
    layers:
      - {repeat: {i: 2}, thickness: "films[i]", fill: {index: 1.5 + 0.1j * i}}
      - thickness: 200 nm
        shapes:
          - {repeat: {j: 2}, kind: circle, center: [j * 0.12, 0], radius: 50 nm, material: {index: 2}}
          - {kind: layout, file: fin.gds, center: [-0.1, 0], material: {index: 2.5}}
    outputs:
      turned: transmitted_orders_x[1, 0]
      lost: layer_absorptance_y[2]
stages:
  scan: {kind: sweep, problem: cell, grid: {size: [0.6, 0.7], turn: [0]}}
"""
PILLAR = """\
problems:
  pillar:
    kind: meta_atom
    orders: 6
    wavelength: 500 nm
    period: 750 nm
    height: 300 nm
    below: {index: 1.46}
    shape: {length: length, width: width}
    material: {index: 2 + 0.05j}
stages:
  scan: {kind: sweep, problem: pillar, grid: {length: [0.2, 0.4], width: [0.2, 0.4]}}
"""


def computed(text=None):
    stages = neon_hpc.run(write("c.yaml", text) if text else "c.yaml", "store", use_ray=False)["stages"]
    assert all(stage["done"] == stage["total"] for stage in stages.values())
    return {name: stage["computed"] for name, stage in stages.items() if stage["computed"]}


def write_fin(length):
    library = gdstk.Library()
    library.new_cell("fin").add(gdstk.rectangle((0, -0.05), (length, 0.05)))
    library.write_gds("fin.gds")


def test_a_cell_is_stored_extended_exported_and_reported(folder):
    write_fin(0.1)
    assert computed(CELL) == {"scan": 2}
    assert neon_hpc.plan("c.yaml", "other")["stages"]["scan"]["core_hours"] > 0
    narrow = read()
    assert OUTPUTS.keys() < set(narrow) and narrow.order_m.values.tolist() == [0] and not narrow.turned.any()
    assert (narrow["size"].units, narrow.turn.units, narrow.layer.values.tolist()) == ("µm", "degrees", [1, 2, 3])
    np.testing.assert_array_equal(narrow.lost, narrow.layer_absorptance_y.sel(layer=2))
    assert (narrow.lost > 0.1).all()

    edit("c.yaml", "0.7]", "0.7, 1.0]")
    assert computed() == {"scan": 1}
    wide = read()
    assert (wide.turned.squeeze() > 1e-5).values.tolist() == [False, False, True]
    np.testing.assert_array_equal(wide.jxx_orders.sel(order_m=0, order_n=0), wide.jxx)
    np.testing.assert_allclose(
        wide.transmitted_orders_x.sum(["order_m", "order_n"], skipna=False), wide.transmittance_x
    )

    neon_hpc.export("store", "scan", "scan.csv")
    last = list(csv.DictReader(Path("scan.csv").read_text().splitlines()))[-1]
    assert last["transmitted_orders_x[1, 0]"] == last["turned"] and last["layer_absorptance_y[2]"] == last["lost"]
    page = read_page(neon_hpc.report("store", "page.html"))
    assert {"transmitted_orders_x[-1, 0]", "layer_absorptance_x[2]", "turned"} <= set(page.texts)
    assert list(page.pictures) == ["Along size", "Shares of the power along size"]
    assert not any("jxy" in text or "layer_absorptance_x[3]" in text for text in page.texts)

    assert Path("fin.gds").resolve() in map(Path, Campaign("c.yaml").stages["scan"].files)  # which a job takes along
    write_fin(0.12)
    assert neon_hpc.plan("c.yaml", "store")["stages"]["scan"]["reason"] == "changed: file of layers_2_shapes_2_file"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[size, 300 nm]", "[size, 1, 2]", "line 7: .*period: This list is too long"),
        ("[size, 300 nm]", "[size * 1000, 1000]", "line 7: .*period: The cell is too large"),
        ("period: [size, 300 nm]", "lattice: [[size, 0], [1, 0]]", "line 7: .*lattice: .* must not be parallel"),
        ("period: [size, 300 nm]", "lattice: {hexagnal: size}", "line 7: .*Did you mean 'hexagonal'"),
        ("{index: 2.5}", "SiO9", r"line 14: .*layers\[1\].shapes\[1\].material: 'SiO9'"),
        ("file: fin.gds", "file: c.yaml", r"line 14: .*neither a GDS nor an OASIS file"),
        ("{index: 1.5 + 0.1j * i}", "1.5", r"line 10: .*layers\[0\].fill: Say what 1.5 is"),
        ("_y[2]", "_y[4]", "line 17: .*there is no layer 4. That axis runs from 1 to 3"),
        ("_x[1, 0]", "_x[1]", r"line 16: .*takes 2 indices: \[order_m, order_n\]"),
    ],
)
def test_a_mistake_in_a_cell_is_shown_at_its_line(folder, old, new, message):
    write_fin(0.1)
    with pytest.raises(InputError, match=message):
        Campaign(write("c.yaml", CELL.replace(old, new)))


def test_the_schema_takes_repeats_inside_layers(folder):
    write_fin(0.1)
    jsonschema.validate(Campaign(write("c.yaml", CELL)).document.data, neon_hpc.schema())


@pytest.mark.parametrize("method", ["rcwa", "fem"])
def test_a_film_s_field_is_kept_and_verified_by_either_method(folder, method):
    computed(f"""
        problems:
          film:
            kind: unit_cell
            method: {method}
            orders: 1
            order: 3
            wavelength: 0.8
            lattice: {{hexagonal: 0.2}}
            layers: [{{thickness: thickness, fill: {{epsilon: 4}}}}]
        stages:
          scan: {{kind: sweep, problem: film, grid: {{thickness: [0.1]}},
                 keep: [field], raster: {{step: 0.05}}, verify: 1}}
        """)
    t, r = stack(0.8, [(4, 0.1)])[:2]
    field = read().field.squeeze().sel(incident="y", component="Ey")
    np.testing.assert_allclose(field.sel(z=0), 1 + r, atol=2e-3)
    np.testing.assert_allclose(field.sel(z=0.1), t, atol=2e-3)
    check = read(stage="scan_verify").squeeze()
    assert check.rxx == pytest.approx(r, abs=2e-3) and 0 < check.ryy_orders_difference <= check.difference < 2e-3


def test_a_turned_pair_of_pillars_is_solved_once_with_the_same_orders(folder):
    computed(PILLAR)
    halved = read()
    assert np.count_nonzero(halved.seconds) == 3
    assert (abs(halved.ryx_orders.sel(order_m=1, order_n=1)) > 1e-3).all()
    computed(PILLAR.replace("length: length", "length: 1 * length"))
    assert np.count_nonzero(read().seconds) == 4
    assert_same_results(halved, read())
    for change in ("rotation: 10}", "rotation: 0 * length}", "}\n    azimuth: 30", "}\n    angle: 5"):
        sweep = Campaign(write("c.yaml", PILLAR.replace("width: width}", f"width: width, {change}"))).stages["scan"]
        assert sweep.swept.twins(sweep.layout(Store("store"), {})) is None


def test_pillars_that_were_stored_without_orders_are_solved_again_only_when_a_new_output_is_named(folder):
    shutil.unpack_archive(HERE / "pillars-without-orders.zip")
    before = neon_hpc.open("store").load()
    assert not any(stage["new"] for stage in neon_hpc.plan("c.yaml", "store")["stages"].values())
    assert computed() == {}
    for name in before:
        assert_same_results(neon_hpc.open("store", name).load(), before[name].to_dataset(), tolerance=0)

    # The user's own jxy, rxx, ryy and layer keep their meanings beside the outputs that are new.
    edit("c.yaml", "[0.1, 0.2], layer", "[0.1, 0.2, 0.3], layer")
    assert computed() == {"named": 1} and "jyx" not in read(stage="named")
    edit("c.yaml", "scaled:", "mirror: 'abs(jyx) + reflected_orders_x[0, 0]', scaled:")
    assert computed() == {"named": 3}
    named = read(stage="named")
    np.testing.assert_allclose(named.scaled, 2 * (1 - named.transmittance_x) + named.jxy)
    np.testing.assert_allclose(named.mirror, named.reflectance_x, atol=1e-9)

    edit("c.yaml", "outputs: [jxx]", "outputs: [jxx, rxx]")
    planned = neon_hpc.plan("c.yaml", "store")["stages"]
    assert (planned["library"]["new"], planned["library_verify"]["new"]) == (9, 0)
    neon_hpc.run("c.yaml", "store", only=["library"], use_ray=False)
    glass, pillar = (Material(index=index) for index in (1.46, 2))
    shape = Footprint(length=0.3, width=0.1)
    atom = MetaAtom(wavelength=0.532, period=0.4, height=0.3, below=glass, shape=shape, material=pillar, orders=6)
    assert read(stage="library").rxx.sel(length=0.3, width=0.1) == pytest.approx(neon_hpc.solve(atom)["rxx"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("period: 750 nm", "lattice: {hexagonal: 750 nm}", "has a lattice"),
        ("period: 750 nm", "period: [750 nm, 600 nm]", "has a period for each axis"),
        ("orders: 6", "angle: 5", "is lit at an angle"),
        ("orders: 6", "azimuth: 45", "has an azimuth"),
        ("width: width}", "width: width, rotation: 90 * (length - 0.2)}", "is turned"),
        ("width: width}", "width: width, corner_radius: 10 nm}", "has rounded corners"),
        ("width: width}", "width: width, sidewall_angle: 2}", "has sloped walls"),
        ("length: length, width: width", "kind: ring, diameter: length, inner_diameter: width / 4", "is a ring"),
    ],
)
def test_what_assumes_an_upright_pillar_refuses_any_other(folder, old, new, cause):
    for stage in (
        "{kind: design, library: scan, channels: {wavelength: 0.5, depth: 15}, targets: {kind: foci}, size: [16, 16]}",
        "{kind: surrogate, data: scan, outputs: [jxx], model: corrected}",
    ):
        with pytest.raises(InputError, match=cause):
            neon_hpc.plan(write("c.yaml", f"{PILLAR.replace(old, new)}  later: {stage}\n"), "store")


def test_a_table_s_cross_terms_move_from_its_ports_and_oblique_light_is_refused(folder):
    write("table.csv", "length,width,t\n0.2,0.4,0.5i\n")
    table = "{kind: table, file: table.csv, problem: pillar, ports: [0, 0.425], convention: exp(-iwt), "
    table += "parameters: {length: length, width: width}, outputs: {jxx: t, jxy: t}}"
    computed(PILLAR.partition("stages:")[0] + f"stages: {{scan: {table}}}")
    np.testing.assert_allclose([read().jxx.item(), read().jxy.item()], 0.5, atol=1e-12)  # a quarter of a wave less
    edit("c.yaml", "orders: 6", "angle: 5")
    with pytest.raises(InputError, match="at normal incidence only"):
        Campaign("c.yaml")


def test_a_cell_s_order_is_learned_and_sought(folder):
    write_fin(0.1)
    search = "problem: cell, ranges: {size: [0.7, 1.2]}, grid: {turn: [0]}, objective: {maximize: turned}"
    stages = f"""\
  fit: {{kind: surrogate, data: scan, outputs: [turned, "jxx_orders[-1, 0]"], members: 2, width: 4, steps: 5}}
  best: {{kind: screen, {search}, constraints: ["abs(jxx_orders[-1, 0]) < 1"], surrogate: fit, candidates: 8, top: 1}}
"""
    computed(CELL.replace("0.6, 0.7", "0.7, 0.9, 1.1") + stages)
    best, solves = (read(stage=name).squeeze() for name in ("best", "best_solves"))
    assert best.model == "A" and best.best_objective == solves.turned
    assert best["jxx_orders[-1, 0]"] == solves.jxx_orders.sel(order_m=-1)


def test_the_manual_s_gradients_and_those_of_pixels(folder):
    problem = next(block for block in blocks("docs/campaigns.md", "yaml") if "deflector" in block)
    write("deflector.yaml", problem.replace("    below:", "    orders: 3\n    below:"))
    exec(blocks("docs/campaigns.md", "python")[0], names := {})
    above, below = (names["deflector"](deflection=50 + step, length=[0.3, 0.4])["efficiency"] for step in (1e-3, -1e-3))
    assert names["deflection"].grad.item() == pytest.approx((above - below).sum().item() / 2e-3, rel=1e-3)

    edit("deflector.yaml", "ellipse, length: length, width: 300 nm, material: {index: 3.45}", "pixels, values: map")
    pixels = (1 + torch.arange(12.0, dtype=torch.float64).reshape(2, 2, 3) ** 2 % 7).requires_grad_()
    deflector = neon_hpc.differentiable("deflector.yaml", "deflector")
    efficiency = deflector(deflection=50, map=pixels)["efficiency"]
    assert efficiency.shape == (2,) and torch.autograd.grad(efficiency[0], pixels)[0][0].all()


def test_the_shipped_crossed_gratings_read_as_they_are_written():
    stages = Campaign(ROOT / "campaigns/crossed.yaml").stages
    assert stages["posts"].swept.template.example.lattice == ((1, pytest.approx(3**0.5)), (2, 0))
    assert stages["fin"].units == {"rotation": "degrees"}


def test_the_coarse_solver_takes_circles_and_ellipses_and_refuses_turned_shapes(folder):
    def coarse(problem, parameters):
        sweep = Campaign(write("c.yaml", f"problems: {{p: {{{problem}}}}}\n{sweep_of_p}")).stages["scan"]
        kinds = {name: {"shape": []} for name in ("t", "jxx")}
        solver = CoarseSolver(sweep.swept.template, Coarse(), kinds, {"d": np.zeros(1)})
        return next(iter(solver.unadjusted({"d": np.array(parameters)}).values()))

    sweep_of_p = "stages: {scan: {kind: sweep, problem: p, grid: {d: [0]}}}"
    rod = "kind: helmholtz, wavelength: 0.6, period: 0.4, shapes: [{{material: SiO2, {}}}]".format
    post = "kind: meta_atom, wavelength: 0.6, period: 0.4, height: 0.3, material: SiO2, shape: {{{}}}".format
    ellipse = "kind: ellipse, length: d, width: d"
    for form, circle in ((rod, "kind: circle, radius: d / 2"), (post, "kind: circle, diameter: d")):
        torch.testing.assert_close(coarse(form(circle), [0.1, 0.3]), coarse(form(ellipse), [0.1, 0.3]))
    for key in ("rotation", "corner_radius"):
        with pytest.raises(InputError, match=f"no shape with a {key}"):
            coarse(rod(f"kind: rectangle, x: [0, 0.2], y: [0, 0.1], {key}: d"), [0.0])
