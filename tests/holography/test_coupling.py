"""The coupling between unlike neighbours: its patches, its learned model, and the scores that include it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.holography import scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import ChannelProduct
from neon_hpc.holography.coupling import tables
from neon_hpc.holography.coupling.error_law import ErrorLaw, LightPair, error_share, sines
from neon_hpc.holography.coupling.model import check_agrees
from neon_hpc.holography.coupling.patches import PatchSolver, cut
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.leaving import JonesElement, by_library, seen, with_coupling
from neon_hpc.holography.optics import Optics
from neon_hpc.problems import Material, Metasurface, Pillars
from neon_hpc.stages.holograms.libraries import read_library
from neon_hpc.store.root import Store
from neon_hpc.text.files import Folder
from tests.helpers import edit, read, write
from tests.holography.helpers import CPU, photo
from tests.reports.pages import read_page

pytestmark = pytest.mark.starts_first

# Short pillars, whose patches are solved quickly.
CAMPAIGN = """
problems:
  pillar: {kind: meta_atom, wavelength: 700 nm, period: 400 nm, height: 0.35, below: {index: 1.5}, orders: 5,
           material: {index: 2.3}, shape: {kind: rectangle, length: l, width: w}}
stages:
  library:
    kind: sweep
    problem: pillar
    grid: {l: {start: 0.06, stop: 0.34, step: 0.02}, w: {start: 0.06, stop: 0.34, step: 0.02}}
  plain: &design
    kind: design
    library: library
    channels: &channels {wavelength: 0.7, depth: 14, input: V}
    targets: {kind: scenes, count: 1}
    size: [20, 16]
    refine: 40
    tolerance: false
"""
LEARNING = """
  coupling: {kind: coupling, library: library, channels: *channels, targets: {kind: scenes, count: 9}, size: [20, 16],
             refine: 40, rounds: 2, designs: 3, patches: 6}
  designs: {<<: *design, coupling: coupling}
  net: &net
       {kind: designer, library: library, channels: *channels, coupling: coupling, size: [20, 16], steps: 4,
        targets: {kind: scenes, count: 4}, network: {kind: unrolled, stages: 3}, resources: {workers: 2}}
  by_net: {kind: design, designer: net, targets: {kind: scenes, count: 1}, size: [20, 16]}
  maxwell: {kind: simulate, design: designs, overlap: 6}
"""


def test_a_coupling_is_learned_in_rounds_and_predicts_the_whole_device(folder, shared_ray):
    write("c.yaml", CAMPAIGN + LEARNING)
    planned = neon_hpc.plan("c.yaml", "store")["stages"]
    assert planned["coupling_patches_2"]["new"] == 3 and planned["maxwell_tiles"]["core_hours"] > 0
    assert neon_hpc.run("c.yaml", "store")["state"] == "finished"
    fitted = read(stage="coupling")
    assert fitted.patches == 30 and fitted.model_error < 0.4 * fitted.library_error

    design, simulated = read(stage="designs"), read(stage="maxwell")
    assert design.attrs["scored_by"] == "a model of the coupling" == read(stage="by_net").attrs["scored_by"]
    assert simulated.predicted_mean_psnr == design.mean_psnr
    assert abs(design.mean_efficiency - simulated.mean_efficiency) < 0.03
    rms_errors = [10 ** (-stage.mean_psnr.item() / 20) for stage in (design, simulated)]
    assert abs(np.diff(rms_errors)) < 0.005  # of white; what is left is the diffraction at so small an aperture's edge

    # The model that the designer's file holds is the stage's.
    optics = Designer.load("store/net/_files/designer.safetensors").optics
    assert optics.coupling[0.7].to_bytes() == Path("store/coupling/_files", fitted.model.item()).read_bytes()
    assert "held-out patches" in str(read_page(folder / neon_hpc.report("store")).texts)

    assert not any(stage["new"] for stage in neon_hpc.plan("c.yaml", "store")["stages"].values())
    edit("c.yaml", "rounds: 2", "rounds: 3")
    planned = neon_hpc.plan("c.yaml", "store")["stages"]
    assert [planned[f"coupling_patches_{number}"]["new"] for number in (1, 2, 3)] == [0, 0, 3]


def test_with_no_model_the_scores_take_in_the_error_of_a_few_patches(folder):
    write("c.yaml", CAMPAIGN.replace("tolerance: false", "patches: 3"))
    assert neon_hpc.run("c.yaml", "store", use_ray=False)["state"] == "finished"
    design = read(stage="plain")
    assert design.mean_psnr < design.library_mean_psnr - 1 and "patches of each design" in design.attrs["scored_by"]
    for prefix in ("", "library_"):
        curve = design[f"{prefix}psnr_by_noise"]
        np.testing.assert_allclose(curve.sel(noise=0.012), design[f"{prefix}psnr"], atol=1e-3)

    # The error that is drawn is as strong as that of the whole array.
    library = read_library(Store("store").stage("library"), Folder("."))
    bench = Bench(Optics(library, ChannelProduct(wavelength=0.7, depth=14, input="V").channels()), (12, 16))
    made = random_design(12, 16)
    whole = PatchSolver.of(library, Fabrication(), 0.7).solved(made[0].numpy(), "y", CPU).light[0].T
    (drawn,), (alone,) = (maps.values() for maps in (with_coupling(bench, made, 3, 0)(made), by_library(bench, made)))
    alone = torch.fft.ifft2(torch.fft.fft2(alone) * (sines((12, 16), 0.4 / 0.7) <= 1)).numpy()
    assert error_share(drawn.numpy(), alone) == pytest.approx(error_share(whole.numpy(), alone), rel=0.3)


def test_a_patch_under_either_polarisation_is_the_metasurface_s(library):
    media = {"index_inside": np.full(3, 1.9 + 0j), "index_below": np.full(3, 1.5 + 0j)}
    solver = PatchSolver.of(replace(library, height=0.3, shape="ellipse", **media), Fabrication(), 0.633)
    sizes = np.random.default_rng(0).uniform(0.1, 0.3, (4, 3, 2))
    pillars = Pillars(kind="ellipse", length=sizes[..., 0], width=sizes[..., 1])
    media = {"material": Material(index=1.9), "below": Material(index=1.5)}
    whole = neon_hpc.solve(Metasurface(wavelength=0.633, period=0.4, height=0.3, pillars=pillars, **media))
    along_x, along_y = (solver.solved(sizes, incident, CPU).light.numpy() for incident in "xy")
    np.testing.assert_allclose(along_x, [whole["jxx_map"], whole["jyx_map"]], atol=0.02)
    np.testing.assert_allclose(along_y[0].T, whole["jyy_map"], atol=0.02)


def test_the_bundled_model_leaves_little_of_the_library_s_error_on_a_new_mask(folder, bundled):
    photo(rows=60, columns=80)
    design = neon_hpc.design("photo.png")
    assert design.scores["psnr"].mean() > design.scores["glass_psnr"].mean()
    random = np.random.default_rng(0)
    made = cut(np.stack([design.length, design.width], -1), (8, 8), random) + random.normal(0, 0.012, (8, 8, 2))
    patch = PatchSolver.of(bundled.optics.library, bundled.optics.fabrication, 0.532).solved(made, "x", CPU)
    bench = Bench(bundled.optics, (24, 24))
    repeated = patch.sizes.repeat(1, 3, 3, 1)
    is_propagating = sines((8, 8), 0.4 / 0.532) <= 1
    by_model, by_library = (
        error_share(patch.light[0].numpy(), torch.fft.ifft2(torch.fft.fft2(light) * is_propagating).numpy())
        for light in (bench.leaving(jones(repeated))[0, 8:16, 8:16, 1] for jones in (bench.coupled_jones, bench.jones))
    )
    assert by_model < by_library / 3


def random_design(rows, columns):
    return 0.1 + 0.2 * torch.rand(1, rows, columns, 2, generator=torch.Generator().manual_seed(0))


def test_the_model_keeps_the_lattice_s_symmetries_and_its_tiles_do_not_show(bundled, monkeypatch):
    channels = ChannelProduct(wavelength=0.48, depth=20, input=["H", "V"]).channels()
    light = Bench(bundled.optics.with_channels(channels), (21, 34)).coupled_jones
    sizes = random_design(21, 34).requires_grad_()
    whole = light(sizes)
    for axis in (1, 2):
        torch.testing.assert_close(light(sizes.flip(axis)).flip(axis), whole, atol=1e-4, rtol=0)
    transposed = light(sizes.transpose(1, 2).flip(3)).transpose(1, 2)
    torch.testing.assert_close(transposed[..., :2], whole[..., 2:], atol=1e-4, rtol=0)
    monkeypatch.setitem(tables.TILE_SIDE, "cpu", 8)
    monkeypatch.setattr(tables, "RECOMPUTE_PILLARS", 1)
    tiled = light(sizes)
    torch.testing.assert_close(tiled, whole, atol=1e-4, rtol=0)
    slopes = [torch.autograd.grad(jones.square().sum(), sizes)[0] for jones in (tiled, whole)]
    torch.testing.assert_close(*slopes, atol=0.01, rtol=1e-3)


def test_among_its_like_a_pillar_mostly_gives_the_library_s_light(bundled):
    bench = Bench(bundled.optics, (1, 1))
    sizes = bench.size_choices(15)[:, None, None]
    coupled, alone = (bench.leaving(jones(sizes))[:, 0, 0] for jones in (bench.coupled_jones, bench.jones))
    assert ((coupled - alone).abs().median(0).values < 0.08).all()


def test_the_model_s_closed_form_is_the_mean_of_sampled_noise(bundled):
    bench = Bench(bundled.optics, (12, 12))
    sizes = random_design(12, 12)
    samples = bench.coupled_jones(scores.fabricated(bench, sizes.expand(200, -1, -1, -1), 0))
    mean, _ = bench.moments(sizes)
    assert (samples.mean(0) - mean).square().mean() < 0.03 * samples.var(0).mean()


def test_turned_light_reaches_a_crossed_analyser(bundled):
    channels = ChannelProduct(wavelength=0.532, depth=20, input="D", output=["H", "V"]).channels()
    bench = Bench(bundled.optics.with_channels(channels), (40, 40))
    made = random_design(40, 40)
    maps = with_coupling(bench, made, 0, 0)(made)
    assert 0.002 < maps[JonesElement(0.532, "x", "y")].abs().square().mean() < 0.03
    expected = (maps[JonesElement(0.532, "x", "x")] + maps[JonesElement(0.532, "x", "y")]) / 2**0.5
    torch.testing.assert_close(seen(maps, channels)[:, 0], expected)
    assert len(maps) == 4 and len(by_library(bench, made)) == 2


def test_the_noise_of_a_single_patch_is_not_taken_for_a_gain():
    random = np.random.default_rng(0)
    lights = torch.tensor(random.standard_normal((200, 2, 8, 8, 2)) @ [1, 1j], dtype=torch.complex64)
    laws = [ErrorLaw.fitted([LightPair(predicted + 0.1 * noise, predicted)], 0.8) for predicted, noise in lights]
    assert 0.013 < np.mean([law.noise_near_axis(0.8) for law in laws]) < 0.025


def test_an_error_s_law_is_found_from_patches_of_any_shapes():
    random = np.random.default_rng(0)
    comparisons = []
    for shape in [(8, 8), (7, 9), (10, 6)] * 40:
        predicted, noise = torch.tensor(random.standard_normal((2, *shape, 2)) @ [1, 1j], dtype=torch.complex64)
        comparisons.append(LightPair(0.7j * predicted + 0.1 * noise, predicted))
    law = ErrorLaw.fitted(comparisons, cycles=0.6)
    assert law.noise_near_axis(0.6) == pytest.approx(0.02, rel=0.1) and abs(law.gain[0, 0] - 0.7j) < 0.03
    spectrum = torch.fft.fft2(law.applied(torch.ones(64, 64, dtype=torch.complex64), 0.6, random), norm="forward")
    assert abs(spectrum[0, 0] - 0.7j) < 0.03 and spectrum[32, 32].abs() < 1e-6


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("kind: rectangle,", "kind: cross, arm: 0.05,", "of the kind cross"),
        ("{index: 2.3}", "Ag", "a metal"),
    ],
)
def test_pillars_that_cannot_be_solved_have_the_library_s_scores_alone(folder, caplog, old, new, cause):
    write("c.yaml", CAMPAIGN.replace(old, new))
    neon_hpc.plan("c.yaml", "store")
    assert "only the library's scores" in caplog.text and cause in caplog.text
    write("c.yaml", CAMPAIGN.replace(old, new) + LEARNING)
    with pytest.raises(InputError, match=f"No coupling can be learned.*{cause}"):
        neon_hpc.plan("c.yaml", "store")


def test_a_table_that_names_no_problem_has_the_library_s_scores_alone_and_says_so(folder, caplog, library):
    length, width = np.meshgrid(library.length[::4], library.width[::4], indexing="ij")
    jxx = library.element(0.532, "jxx")[::4, ::4]
    columns = np.stack([0 * length + 0.4, 0 * length + 0.532, length, width, jxx.real, jxx.imag], -1).reshape(-1, 6)
    np.savetxt("table.csv", columns, delimiter=",", header="p,lda,l,w,re,im", comments="", fmt="%.9g")
    write(
        "c.yaml",
        """
        stages:
          library: {kind: table, file: table.csv, parameters: {period: p, wavelength: lda, length: l, width: w},
                    convention: exp(-iwt), outputs: {jxx: {real: re, imag: im}}}
          lens: {kind: design, library: library, channels: {wavelength: 0.532, depth: 15}, size: [16, 16], refine: 20,
                 targets: {kind: foci}}
        """,
    )
    assert neon_hpc.run("c.yaml", "store", use_ray=False)["state"] == "finished"
    lens = read(stage="lens")
    assert lens.library_mean_strehl > 0.7 and "strehl" not in lens and "only the library's scores" in caplog.text
    assert lens.attrs["scored_by"].startswith("the library alone")
    assert "by the library alone" in str(read_page(folder / neon_hpc.report("store")).texts)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("coupling: coupling}", "coupling: library}", "of the kind sweep, and this needs coupling"),
        ("coupling: coupling}", "coupling: bundled}", "lacks the wavelength 0.7"),
        ("coupling: coupling}", "coupling: coupling, fabrication: {sizes: [0.098, 0.3]}}", "sides of 0.1 to 0.3"),
        ("  by_net:", "  later: {<<: *net, start: net, network: {kind: unrolled}}\n  by_net:", "has another network"),
        ("designs: 3", "designs: 1", "designs"),
        ("rounds: 2", "rounds: 2, scaled_to: [40, 40]", "only be scaled down"),
        ("steps: 4,", "steps: 4, start: bundled,", "trained for other optics"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(folder, old, new, message):
    write("c.yaml", (CAMPAIGN + LEARNING).replace(old, new))
    with pytest.raises(InputError, match=message):
        neon_hpc.plan("c.yaml", "store")


def test_a_model_takes_the_reference_planes_of_the_library(bundled, library):
    optics = bundled.optics
    turned = replace(library, jones={"jxx": 1j * library.jones["jxx"]})
    benches = [
        Bench(Optics(pillars, optics.channels, coupling=optics.coupling), (9, 9)) for pillars in (library, turned)
    ]
    usual, of_turned = (bench.leaving(bench.coupled_jones(random_design(9, 9))) for bench in benches)
    torch.testing.assert_close(of_turned, 1j * usual, atol=1e-4, rtol=0)
    check_agrees(optics.coupling[0.532], turned)
    with pytest.raises(InputError, match="overlap of their light"):
        check_agrees(optics.coupling[0.532], replace(library, jones={"jxx": library.jones["jxx"].conj()}))


def test_a_model_serves_only_the_pillars_and_sizes_that_it_learned(bundled, library):
    optics = bundled.optics
    with pytest.raises(InputError, match="learned for other pillars"):
        Optics(replace(library, height=0.5), optics.channels, coupling=optics.coupling)
    with pytest.raises(InputError, match=r"sides of 0\.1 to 0\.3"):
        Optics(library, optics.channels, Fabrication(sizes=(0.08, 0.3), noise=0), optics.coupling)
