"""From a picture to a mask, with no Ray."""

import json
from dataclasses import replace
from pathlib import Path

import klayout.db
import numpy as np
import pytest
import torch
from PIL import Image

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.holography import scores
from neon_hpc.holography.channels import ChannelProduct
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.fabrication import Fabrication, Lattice
from neon_hpc.holography.lenses import Foci, Spot, focus_scores, nearest_phases
from neon_hpc.holography.masks import write_mask
from neon_hpc.holography.objectives import Correlation, Fidelity, Focus, Paper, build_objective
from neon_hpc.holography.optics import Bench, Optics
from neon_hpc.holography.pdss import PdssSettings
from neon_hpc.holography.perceptual import HUB_MODELS, Perceptual
from neon_hpc.holography.polarimetry import fuller_view, region_scores
from neon_hpc.holography.targets import Region, Scenes, projected
from neon_hpc.holography.training import Trainer, Training
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.problems.pictures import read_colour
from neon_hpc.stages.downloads import hub_weights
from tests.helpers import cli
from tests.holography import references

CPU = torch.device("cpu")


def photo(name="photo.png", rows=40, columns=56):
    y, x = np.indices((rows, columns))
    pixels = np.stack([x * 255 // columns, y * 255 // rows, 255 * (x + 2 * y < columns / 2)], -1).astype(np.uint8)
    Image.fromarray(pixels).save(name)
    return pixels


def pillars_in(path):
    """Each pillar's centre, sides and area in µm, from the top left, as KLayout reads them."""
    layout = klayout.db.Layout()
    layout.read(str(path))
    shapes = [shape.dpolygon for shape in layout.top_cell().shapes(layout.layer(1, 0)).each()]
    found = np.array(
        [(*(b.center().x, b.center().y), b.width(), b.height(), s.area()) for s in shapes for b in [s.bbox()]]
    )
    return found[np.lexsort((found[:, 0].round(6), -found[:, 1].round(6)))]


def test_the_command_designs_an_upright_picture_far_better_than_glass(folder, library):
    target = photo(rows=300, columns=400).transpose(2, 0, 1) / 255
    done = cli("design", "photo.png", "-o", "mask.npz", "--json")
    said, mask = json.loads(done.stdout), np.load("mask.npz")
    made = np.stack([mask["length"], mask["width"]], -1) + np.random.default_rng(7).normal(0, 0.012, (300, 400, 2))
    for channel, wavelength in enumerate((0.633, 0.532, 0.48)):
        picture = references.picture(references.element(library, wavelength, "jxx", made), wavelength, 1200)
        assert references.psnr(picture, target[channel]) == pytest.approx(said["psnr"][channel], abs=0.5)
    assert np.mean(said["psnr"]) > np.mean(said["glass_psnr"]) + 7
    assert np.corrcoef(np.asarray(Image.open(said["preview"])).transpose(2, 0, 1).ravel(), target.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("suffix", ["oas", "GDS"])
def test_klayout_reads_the_designed_sizes(folder, suffix):
    photo()
    result = neon_hpc.design("photo.png", f"mask.{suffix}")
    found, (row, column) = pillars_in(f"mask.{suffix}"), np.indices((40, 56)).reshape(2, -1)
    expected = [(column + 0.5) * 0.4, (39.5 - row) * 0.4, result.length.ravel(), result.width.ravel()]
    np.testing.assert_allclose(found[:, :4].T, expected, atol=1e-9)
    assert result.length.min() >= 0.1 and result.width.max() <= 0.3 and np.ptp(result.length) > 0.02
    assert sorted(path.name for path in folder.iterdir()) == [
        f"mask.{suffix}",
        f"mask.{suffix}.preview.png",
        "photo.png",
    ]


def test_masks_draw_the_library_s_footprint(folder):
    length, width = np.array([[0.2, 0.3, 0.1]]), np.array([[0.3, 0.1, 0.1]])
    write_mask("e.oas", length, width, Lattice(0.4, "ellipse"), Fabrication())
    np.testing.assert_allclose(pillars_in("e.oas")[:, 4], np.pi / 4 * (length * width)[0], rtol=0.015)
    write_mask("c.oas", length, width, Lattice(0.4, "cross", 0.12), Fabrication())
    np.testing.assert_allclose(pillars_in("c.oas")[:, 4], [0.5 * 0.12 - 0.12**2, 0.3 * 0.12, 0.024 - 0.01], atol=1e-9)


def test_pictures_are_read_as_people_see_them(folder):
    pixels = photo()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save("turned.png", exif=exif)
    Image.fromarray(np.dstack([pixels, np.where(pixels[..., 2], 0, 255).astype(np.uint8)])).save("clear.png")
    Image.fromarray(pixels[..., 0]).save("grey.png")
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save("deep.png")
    Image.fromarray(pixels // 128 * 255).quantize(8).save("palette.png")
    grey = pixels[..., [0, 0, 0]]
    expected = {"turned": pixels, "clear": np.where(pixels[..., 2:], 255, pixels), "grey": grey, "deep": grey}
    for name, seen in (expected | {"palette": pixels // 128 * 255}).items():
        np.testing.assert_allclose(read_colour(f"{name}.png").transpose(1, 2, 0), seen / 255, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("colour", ["black", "white", "red"])
def test_a_picture_of_one_colour_gives_numbers(folder, colour):
    Image.new("RGB", (33, 17), colour).save("flat.png")
    result = neon_hpc.design("flat.png", refine=25)
    assert all(np.isfinite(values).all() for values in (result.length, result.reconstruction, *result.scores.values()))


def test_bad_input_is_named_and_nothing_is_written(folder):
    photo()
    photo("tiny.png", 4, 4)
    Path("text.jpg").write_text("no picture")
    for pictures, options, message in [
        ("text.jpg", {}, "text.jpg: cannot be read as a picture"),
        ("tiny.png", {}, "tiny.png: A design has 8 pillars a side"),
        ("photo.png", {"size": (9000, 9000)}, "20,000,000 in all at most"),
        ("photo.png", {"model": "text.jpg"}, "not a neon-hpc designer"),
        ("photo.png", {"output": "mask.dxf"}, "ends in .oas, .gds or .npz"),
        ("photo.png", {"output": "nowhere/mask.oas"}, "folder is missing"),
        (["photo.png"] * 2, {}, "2 pictures for 3 channels"),
    ]:
        with pytest.raises(InputError, match=message):
            neon_hpc.design(pictures, **{"output": "mask.oas"} | options)
    assert not list(folder.glob("mask*"))


def test_a_designer_refuses_other_optics(bundled, library):
    for optics, message in [
        (Optics(library, [replace(channel, depth=900) for channel in bundled.optics.channels]), "its channels"),
        (Optics(library, bundled.optics.channels, Fabrication(noise=0.005)), "its fabrication"),
        (Optics(replace(library, jones={"jxx": library.jones["jxx"].conj()}), bundled.optics.channels), "its library"),
    ]:
        with pytest.raises(InputError, match=message):
            design(Bench(optics, (8, 8)), torch.ones(1, 3, 8, 8), bundled, None, Method())


def test_refining_and_fine_tuning_lower_the_loss(bundled):
    bench, objective = Bench(bundled.optics, (48, 64), scale=1 / 32), build_objective(Fidelity(), bundled.optics, CPU)
    target = Scenes(bundled.optics.channels, 1, "test").picture(0, bench.shape, CPU)[None]
    methods = (Method(), Method(refine=3), Method(refine=60), Method(fine_tune=10), Method())
    one_pass, few, many, tuned, again = (
        objective(bench, design(bench, target, bundled, objective, m), target, []) for m in methods
    )
    assert many < few < one_pass and tuned < one_pass == again


@pytest.mark.parametrize(
    "network", [UnrolledSettings(stages=3, width=32), PdssSettings(kind="pdss", filters=8, levels=2)]
)
def test_training_learns_and_goes_on_from_its_state(bundled, network):
    paper = Paper(kind="paper", perceptual=hub_weights(HUB_MODELS["resnet18"]), dnn_steps=60)
    objective = paper if network.kind == "pdss" else Fidelity()
    settings = Training(size=(2040, 1536), patch=(32, 24), steps=40, network=network, objective=objective)
    whole, resumed = (Trainer(bundled.optics, settings, Scenes(bundled.optics.channels, 20), CPU) for _ in range(2))
    validation = Scenes(bundled.optics.channels, 4, "validation")
    before = whole.validate(validation)
    for step in range(40):
        if step == 35:
            resumed.restore({name: value.clone() for name, value in whole.state().items()})
        whole.step()
    for _ in range(5):
        resumed.step()
    assert whole.validate(validation)["pcc"] > before["pcc"] + 0.1
    assert resumed.designer.to_bytes() == whole.designer.to_bytes() and resumed.take_loss() == whole.take_loss()


def test_the_perceptual_loss_minds_noise_more_than_a_shift_of_brightness(bundled):
    perceptual = Perceptual(hub_weights(HUB_MODELS["resnet18"]))
    target = Scenes(bundled.optics.channels, 1).picture(0, (64, 64), CPU)[None]
    noise = 0.05 * torch.randn(target.shape, generator=torch.Generator().manual_seed(0))
    assert 0 == perceptual(target, target) < perceptual(target + 0.05, target) < perceptual(target + noise, target)


def lens(library, wavelengths, spots, depth=16 * (1 - 0.09) ** 0.5 / 0.3):
    channels = ChannelProduct(wavelength=wavelengths, depth=depth).channels()
    bench = Bench(Optics(library, channels, Fabrication(noise=0)), (80, 80))
    target = Foci(channels, spots, 0.4, bench.shape).picture(0, bench.shape, CPU)[None]
    return bench, design(
        bench, target, None, build_objective(Focus(kind="focus"), bench.optics, CPU), Method(refine=80)
    )


def test_a_lens_of_na_0_3_is_limited_by_diffraction(library):
    found = focus_scores(*lens(library, 0.532, [Spot()]), [Spot()])
    assert 0.9 < found["strehl"].item() < 1.02 and 0.7 < found["focusing_efficiency"].item() < 0.95
    assert found["spot_width"].item() == pytest.approx(0.886 * 0.532 / 0.6, rel=0.03)


def test_a_lens_of_three_colours_beats_the_nearest_phases(library):
    bench, sizes = lens(library, [0.633, 0.532, 0.48], spots := [Spot()])
    ours, textbook = focus_scores(bench, sizes, spots), focus_scores(bench, nearest_phases(bench, spots), spots)
    assert all(ours[key].mean() > textbook[key].mean() for key in ("strehl", "focusing_efficiency"))


def test_foci_share_the_light_and_y_points_up(library):
    bench, sizes = lens(library, 0.532, spots := [Spot(x=5, y=7), Spot(x=-6, y=7)])
    np.testing.assert_allclose(focus_scores(bench, sizes, spots)["focusing_efficiency"], 0.33, atol=0.06)
    assert bench.pictures(sizes)[0, 0].sum(1).argmax() == 22
    with pytest.raises(InputError, match=r"NA of 0\.848 .* 0\.665 at most"):
        lens(library, 0.532, [Spot()], depth=10)


def test_regions_shine_in_their_polarisations(library):
    channels = ChannelProduct(wavelength=0.532, depth=40, input="D", output=["D", "A", "L", "R"]).channels()
    bench, patches = Bench(Optics(library, channels), (48, 48)), torch.zeros(3, 3, 48, 48)
    for number in range(3):
        patches[number, :, 18:28, 4 + 15 * number : 14 + 15 * number] = 1
    regions = [Region(patch, state, 40) for patch, state in zip(patches, "LAV", strict=True)]
    target = projected(regions, channels)[None]
    np.testing.assert_allclose(
        target[0, :, 20, [5, 20, 35]].T, [[0.5, 0.5, 1, 0], [0, 1, 0.5, 0.5], [0.5] * 4], atol=1e-6
    )
    objective = build_objective(Correlation(kind="correlation", darkness=0.15), bench.optics, CPU)
    sizes = design(bench, target, None, objective, Method(refine=80), 0, fuller_view(bench, regions))
    found = region_scores(bench, scores.fabricated(bench, sizes, 0), regions)
    assert (found["extinction"] > 10).all() and (found["stokes_error"] < 0.5).all()
    swapped = region_scores(bench, sizes, [replace(regions[0], polarisation="R")])
    assert swapped["extinction"] < -10 and swapped["stokes_error"] > 1.9
