"""Designs that are solved in tiles, against the solve of the whole and a direct sum."""

import numpy as np
import pytest
from PIL import Image

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.holography.coupling.error_law import error_share, extended
from neon_hpc.problems import Material, Metasurface, Pillars
from neon_hpc.solvers.metasurface.stitching import Stitcher
from neon_hpc.solvers.metasurface.tiling import Tiling
from neon_hpc.stages.holograms.design_job import case_seed
from tests.helpers import edit, read, write
from tests.holography import references
from tests.reports.pages import read_page

CAMPAIGN = """
problems:
  pillar: {kind: meta_atom, wavelength: 600 nm, period: 400 nm, height: 0.2, below: {index: 1.5}, orders: 5,
           material: {index: 1.9}, shape: {kind: rectangle, length: l, width: w}}
stages:
  library:
    kind: sweep
    problem: pillar
    grid: {l: {start: 0.06, stop: 0.34, step: 0.04}, w: {start: 0.06, stop: 0.34, step: 0.04}}
  designs:
    kind: design
    library: library
    channels: {wavelength: 0.6, depth: 12, input: V}
    targets: {kind: scenes, count: 2}
    size: [13, 9]
    refine: 10
    tolerance: false
    patches: 0
  maxwell: {kind: simulate, design: designs, count: 1, tile: 7, overlap: 5, sample: 3}
"""


def computed(use_ray=False):
    result = neon_hpc.run("c.yaml", "store", use_ray=use_ray)
    assert result["state"] == "finished"
    return {name: stage["computed"] for name, stage in result["stages"].items() if stage.get("computed")}


def test_tiles_give_the_light_of_the_whole_fabricated_copy(folder):
    write("c.yaml", CAMPAIGN)
    planned = neon_hpc.plan("c.yaml", "store")["stages"]["maxwell_tiles"]
    assert planned["new"] == 3 and planned["core_hours"] > 0
    assert computed()["maxwell_tiles"] == 3
    assert 0.7 < read(stage="maxwell").solved_share.item() < 0.85
    edit("c.yaml", ", sample: 3", "")
    assert computed() == {"maxwell_tiles": 1, "maxwell": 1}

    design, simulated = (read(stage=stage).isel(design=0, channel=0) for stage in ("designs", "maxwell"))
    noise = 0.012 * np.random.default_rng(case_seed(0, {"design": 0})).standard_normal((9, 13, 2))
    pillars = Pillars(length=design.length.values + noise[..., 0], width=design.width.values + noise[..., 1])
    media = {"below": Material(index=1.5), "material": Material(index=1.9)}
    whole = neon_hpc.solve(
        Metasurface(wavelength=0.6, period=0.4, height=0.2, pillars=pillars, surround="opaque", **media)
    )["jyy_map"]
    assert np.sqrt(np.mean(abs(simulated.leaving.values - whole) ** 2)) < 0.01
    picture = references.picture(whole, 0.6, 12)
    assert simulated.efficiency == pytest.approx(picture.mean(), rel=0.01)
    assert simulated.psnr == pytest.approx(references.psnr(picture, design.target.values), abs=0.05)
    assert simulated.predicted_mean_psnr == design.library_mean_psnr
    assert simulated.solved_share == 1 and 0 < simulated.library_error < 0.03

    page = read_page(folder / neon_hpc.report("store"))
    assert sum("as fabricated" in caption for caption in page.pictures) == 3


def simulated_whole(light, targets, use_ray=False):
    write("c.yaml", CAMPAIGN.replace("input: V", light).replace("{kind: scenes, count: 2}", targets))
    edit("c.yaml", "tile: 7, overlap: 5, sample: 3", "overlap: 4")
    computed(use_ray)
    return read(stage="maxwell").isel(design=0)


def test_a_lens_is_scored_by_the_light_that_leaves_it(folder, shared_ray):
    lens = simulated_whole("input: H", "{kind: foci}", use_ray=True)
    leaving = lens.leaving.values[0]
    kernel = references.kernel(lens.y.values[:, None] - 1.8, lens.x.values - 2.6, 12, 0.6)
    strehl = abs((leaving * kernel).sum()) ** 2 / abs(kernel).sum() ** 2 / np.mean(abs(leaving) ** 2)
    assert lens.strehl.item() == pytest.approx(strehl, rel=0.01)


def test_a_polarised_picture_is_scored_by_both_components(folder):
    Image.new("L", (13, 9), 255).save("white.png")
    targets = "{kind: polarised, pictures: [{file: white.png, polarisation: H, depth: 12}]}"
    simulated = simulated_whole("input: D, output: [H, V, D]", targets)
    along_x, along_y, diagonal = simulated.leaving.values
    np.testing.assert_allclose(diagonal, (along_x + along_y) / np.sqrt(2), atol=1e-6)
    parallel, crossed = (references.picture(light, 0.6, 12).sum() for light in (along_x, along_y))
    assert simulated.extinction.item() == pytest.approx(10 * np.log10(parallel / crossed), abs=0.01)
    assert (simulated.library_error < 0.1).all()


def test_the_first_tiles_stand_for_the_others():
    random = np.random.default_rng(0)
    library, noise = random.standard_normal((2, 200, 300, 2)) @ [1, 1j]
    library += 2
    noise = 0.2 * (noise + np.roll(noise, 1, axis=1))
    truth = 0.8j * library + noise
    is_solved = np.zeros(truth.shape, bool)
    is_solved[20:70, 100:150] = True
    light = extended(truth * is_solved, library, is_solved, 1, random)
    np.testing.assert_array_equal(light[is_solved], truth[is_solved])
    drawn = (light - 0.8j * library)[100:]
    assert drawn.var() == pytest.approx(noise.var(), rel=0.1)
    assert np.mean(drawn * np.roll(drawn, 1, axis=1).conj()).real == pytest.approx(noise.var() / 2, rel=0.2)
    assert error_share(light, library) == pytest.approx(0.04 + noise.var() / 6, rel=0.1)


def test_a_corner_of_a_lens_stands_for_directions_that_it_does_not_light():
    y, x = np.indices((200, 200)) - 100
    lens = np.exp(0.01j * (x**2 + y**2))
    is_solved = (x < -70) & (y < -70)
    light = extended(0.9j * lens * is_solved, lens, is_solved, 1, np.random.default_rng(0))
    np.testing.assert_allclose(light, 0.9j * lens, atol=1e-6)


def test_a_library_s_reference_planes_do_not_show_at_a_core_s_edge():
    stitcher = Stitcher(Tiling((20, 20), side=8, overlap=4), cycles=0.7)
    cores = {(1, 1): np.ones((16, 16))}
    np.testing.assert_allclose(*(stitcher.joined(cores, np.full((20, 20), sign)) for sign in (1, -1)), atol=1e-5)


def test_a_design_of_fewer_channels_needs_fewer_lights(folder):
    write("c.yaml", CAMPAIGN.replace("input: V}", "input: [H, V]}\n    channels_used: [1, 2]"))
    assert neon_hpc.plan("c.yaml", "store")["stages"]["maxwell_tiles"]["new"] == 3 * (1 + 2)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("design: designs", "design: library", "no design stage 'library'"),
        ("sample: 3", "region: {x: [50, 60]}", "misses the design, which is 5.2 × 3.6"),
        (
            "sample: 3",
            "pillars: {height: 0.2, material: TiO2, below: SiO2, above: {index: 1.33}}",
            "for an index of 1 above",
        ),
        ("sample: 3", "pillars: {height: 200, material: TiO2, below: SiO2}", "too large"),
        ("kind: rectangle,", "kind: cross, arm: 0.05,", "of the kind cross"),
    ],
)
def test_what_cannot_be_simulated_is_refused_before_anything_runs(folder, old, new, words):
    write("c.yaml", CAMPAIGN.replace(old, new))
    with pytest.raises(InputError, match=words):
        neon_hpc.plan("c.yaml", "store")


def test_a_region_takes_the_tiles_that_reach_into_it(folder):
    write("c.yaml", CAMPAIGN.replace("sample: 3", "region: {x: [0, 5], y: [0, 400 nm]}"))
    assert neon_hpc.plan("c.yaml", "store")["stages"]["maxwell_tiles"]["new"] == 2
