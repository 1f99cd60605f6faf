"""From a picture to a mask, with no Ray."""

import json
import typing
from dataclasses import replace
from pathlib import Path

import gdstk
import klayout.db
import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from scipy.optimize import brentq
from scipy.special import fresnel

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.holography import scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import Channel, ChannelProduct
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.fabrication import Fabrication, Lattice
from neon_hpc.holography.leaving import by_library
from neon_hpc.holography.lenses import Foci, Spot, focus_scores, nearest_phases
from neon_hpc.holography.masks import OUTLINES, MaskStyle, write_mask
from neon_hpc.holography.objectives import Correlation, Fidelity, Focus, Paper, build_objective
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.pdss import PdssSettings
from neon_hpc.holography.perceptual import HUB_MODELS, Perceptual
from neon_hpc.holography.polarimetry import fuller_view, region_scores
from neon_hpc.holography.targets import PolarisedRegion, Scenes, projected
from neon_hpc.holography.training import DesignerTrainer, Training
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.problems import Footprint
from neon_hpc.stages.holograms.downloads import hub_weights
from neon_hpc.store.outputs import writing_output
from neon_hpc.text.files import digest
from neon_hpc.text.pictures import picture_digest, read_colour, read_grey
from tests.helpers import cli
from tests.holography import references
from tests.holography.helpers import CPU, layout_of, photo, pictures_by_library, pillars_in


def test_the_command_designs_an_upright_picture_far_better_than_glass(folder, library):
    target = photo(rows=300, columns=400).transpose(2, 0, 1) / 255
    done = cli("design", "photo.png", "-o", "mask.npz", "--json")
    said = json.loads(done.stdout)
    mask = np.load("mask.npz")
    made = np.stack([mask["length"], mask["width"]], -1) + np.random.default_rng(7).normal(0, 0.012, (300, 400, 2))
    for channel, wavelength in enumerate((0.633, 0.532, 0.48)):
        picture = references.picture(references.element(library, wavelength, "jxx", made), wavelength, 1200)
        assert references.psnr(picture, target[channel]) == pytest.approx(said["library_psnr"][channel], abs=0.5)
    assert np.mean(said["psnr"]) > np.mean(said["glass_psnr"]) + 7
    assert np.corrcoef(np.asarray(Image.open(said["preview"])).transpose(2, 0, 1).ravel(), target.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("suffix", ["oas", "GDS"])
def test_klayout_reads_the_designed_sizes(folder, suffix):
    photo()
    result = neon_hpc.design("photo.png", f"mask.{suffix}")
    row, column = np.indices((40, 56)).reshape(2, -1)
    expected = [(column + 0.5) * 0.4, (39.5 - row) * 0.4, result.length.ravel(), result.width.ravel()]
    np.testing.assert_allclose(pillars_in(f"mask.{suffix}")[:, :4].T, expected, atol=1e-9)
    assert result.length.min() >= 0.1 and result.width.max() <= 0.3 and np.ptp(result.length) > 0.02
    assert sorted(path.name for path in folder.iterdir()) == [
        f"mask.{suffix}",
        f"mask.{suffix}.preview.png",
        "photo.png",
    ]


@pytest.mark.parametrize("suffix", ["oas", "gds"])
def test_a_wide_beam_on_the_mask_as_written_shows_the_scored_picture(folder, library, suffix):
    photo(rows=90, columns=120)
    result = neon_hpc.design("photo.png", f"mask.{suffix}")
    layout = layout_of(f"mask.{suffix}")
    opaque = klayout.db.Region(layout.top_cell().shapes(layout.layer(2, 0))).merged()
    assert opaque.count() == 1 and opaque.holes().area() == 48_000 * 36_000
    assert opaque.holes().bbox() == klayout.db.Box(0, 0, 48_000, 36_000)
    # A plane wave, less what falls on the frame and the pillars, by Fresnel's integrals.
    outer = opaque.bbox().to_dtype(layout.dbu)
    scale = (2 / (0.633 * 1200)) ** 0.5
    across = []
    for low, high, pillars in ((outer.bottom, outer.top, 90), (outer.left, outer.right, 120)):
        sine, cosine = fresnel(scale * (np.array([[low], [high]]) - (np.arange(pillars) + 0.5) * 0.4))
        across.append(np.diff(cosine + 1j * sine, axis=0)[0] / (1 + 1j))
    bypassing = (1 - np.outer(*across)) * np.exp(2j * np.pi * 1200 / 0.633)
    leaving = references.element(library, 0.633, "jxx", np.stack([result.length, result.width], -1))
    scored = references.propagated(leaving, 0.633, 1200)
    assert references.psnr(abs(scored + bypassing) ** 2, result.target[0]) == pytest.approx(
        references.psnr(abs(scored) ** 2, result.target[0]), abs=0.1
    )


def test_a_tiny_design_is_as_dim_as_its_aperture_makes_it(folder, library):
    photo()
    result = neon_hpc.design("photo.png", size=(16, 16))
    sizes = torch.tensor(np.stack([result.length, result.width], -1))
    made = (sizes + 0.012 * scores.size_errors(sizes, 0)).numpy()
    for wavelength, efficiency in zip((0.633, 0.532, 0.48), result.scores["library_efficiency"], strict=True):
        picture = references.picture(references.element(library, wavelength, "jxx", made), wavelength, 1200)
        assert efficiency == pytest.approx(picture.mean(), rel=1e-3) and efficiency < 0.005


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_light_in_a_channel_that_should_be_dark_counts_against_it(folder, suffix):
    pixels = np.zeros((160, 200, 3), np.uint8)
    pixels[40:120, 50:150, 0] = 255
    Image.fromarray(pixels).save(f"logo.{suffix}", quality=95)
    result = neon_hpc.design(f"logo.{suffix}")
    # A channel's picture is shown with the gain of the red one, so the light that it passes is seen.
    gains = result.reconstruction.mean((1, 2)) / result.scores["efficiency"]
    assert (gains[1:] > 0.99 * gains[0]).all() and result.scores["psnr"].mean() < 30


@pytest.mark.parametrize("settings", [Fidelity(), Correlation(kind="correlation")])
def test_descent_darkens_an_empty_channel(library, settings):
    bench = Bench(Optics(library, ChannelProduct(wavelength=[0.633, 0.532], depth=60).channels()), (32, 32))
    target = torch.zeros(1, 2, 32, 32)
    target[0, 0, 8:24, 8:24] = 1
    sizes = design(bench, target, None, build_objective(settings, bench.optics, CPU), Method(refine=60))
    lit, dark = pictures_by_library(bench, sizes).mean((0, 2, 3))
    assert dark < lit / 10


def style_of(kind, arm=None):
    return MaskStyle(Lattice(0.4, kind, arm), Fabrication(), surround=1)


def test_every_footprint_with_a_length_and_a_width_has_an_outline_and_no_other_is_drawn():
    assert set(OUTLINES) == set(typing.get_args(typing.get_type_hints(Footprint)["kind"])) - {"circle", "ring"}
    with pytest.raises(InputError, match="cannot draw pillars of the kind 'ring'"):
        style_of("ring")
    for kind, arm in (("cross", None), ("rectangle", 0.1)):
        with pytest.raises(InputError, match="thickness of a cross's arms"):
            style_of(kind, arm)


@pytest.mark.parametrize("suffix", ["oas", "gds"])
def test_a_mask_that_was_cut_short_leaves_the_earlier_one(folder, monkeypatch, suffix):
    path = Path(f"mask.{suffix}")
    sizes = np.full((30, 30), 0.2)
    write_mask(path, sizes, sizes, style_of("rectangle"), writing_output)
    whole = path.read_bytes()

    class LibraryOnAFullDisk(gdstk.Library):
        def write_oas(self, draft, **options):
            Path(draft).write_bytes(whole[:100] + whole[-5:])

        write_gds = write_oas

    monkeypatch.setattr(gdstk, "Library", LibraryOnAFullDisk)
    with pytest.raises(OSError, match="cut short"):
        write_mask(path, sizes, sizes / 2, style_of("rectangle"), writing_output)
    assert [file.read_bytes() for file in folder.iterdir()] == [whole]


def test_masks_draw_the_library_s_footprint(folder):
    length = np.array([[0.2, 0.3, 0.1]])
    width = np.array([[0.3, 0.1, 0.1]])
    write_mask(Path("e.oas"), length, width, style_of("ellipse"), writing_output)
    np.testing.assert_allclose(pillars_in("e.oas")[:, 4], np.pi / 4 * (length * width)[0], rtol=0.015)
    write_mask(Path("c.oas"), length, width, style_of("cross", 0.12), writing_output)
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


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("<u2", 65535), ("f4", 1)])
def test_a_tiff_whose_0_is_white_is_not_inverted(folder, dtype, white):
    brightness = photo()[..., 0] / 255
    Image.fromarray(((1 - brightness) * white + 0.5 * (white > 1)).astype(dtype)).save("black.tif")
    black_is_zero = bytes([6, 1, 3, 0, 1, 0, 0, 0, 1, 0])  # tag 262, which holds one short number
    content = Path("black.tif").read_bytes()
    Path("white.tif").write_bytes(content.replace(black_is_zero, black_is_zero[:-2] + bytes(2), 1))
    np.testing.assert_allclose(read_colour("white.tif")[1], brightness, atol=1e-6)
    np.testing.assert_allclose(read_grey("black.tif"), 1 - brightness, atol=1e-6)
    # Only the files that release 0.1.0 misread have another digest than they had then.
    assert picture_digest("black.tif") == digest("black.tif")
    assert (picture_digest("white.tif") == digest("white.tif")) == (white == 255)


def test_a_photograph_that_is_too_large_is_refused_without_decoding_it(folder, monkeypatch):
    Image.new("1", (8000, 6000)).save("large.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("It was decoded."))
    with pytest.raises(InputError, match=r"large\.png: .* got 8000 × 6000"):
        neon_hpc.design("large.png")


@pytest.mark.parametrize("colour", ["black", "white", "red"])
def test_a_picture_of_one_colour_gives_numbers(folder, colour):
    Image.new("RGB", (33, 17), colour).save("flat.png")
    result = neon_hpc.design("flat.png", refine=25)
    assert all(np.isfinite(values).all() for values in (result.length, result.reconstruction, *result.scores.values()))


def test_bad_input_is_named_and_nothing_is_written(folder):
    photo()
    photo("tiny.png", 4, 4)
    Path("text.jpg").write_text("no picture")
    Path("phone.HEIC").write_text("no picture")
    Image.new("L", (9, 9)).save("stack.tif", save_all=True, append_images=[Image.new("L", (9, 9), 9)])
    for pictures, options, message in [
        ("phone.HEIC", {}, "phone.HEIC: .* save them as JPEG"),
        ("stack.tif", {}, "stack.tif holds 2 frames"),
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
    bench = Bench(bundled.optics, (48, 64), scale=1 / 32)
    objective = build_objective(Fidelity(), bundled.optics, CPU)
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
    whole, resumed = (
        DesignerTrainer(bundled.optics, settings, Scenes(bundled.optics.channels, 20), CPU) for _ in range(2)
    )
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
    target = Foci(bench.optics, spots, bench.shape).picture(0, bench.shape, CPU)[None]
    return bench, design(
        bench, target, None, build_objective(Focus(kind="focus"), bench.optics, CPU), Method(refine=80)
    )


def test_a_lens_of_na_0_3_is_limited_by_diffraction(library):
    bench, sizes = lens(library, 0.532, [Spot()])
    scored = focus_scores(bench, by_library(bench, sizes), [Spot()])
    assert 0.9 < scored["strehl"].item() < 1.02 and 0.7 < scored["focusing_efficiency"].item() < 0.95
    assert scored["spot_width"].item() == pytest.approx(0.886 * 0.532 / 0.6, rel=0.03)


@pytest.mark.parametrize(
    ("shape", "depth", "index", "spot"),
    [
        ((200, 200), 2000, 1, Spot()),
        ((40, 40), 1e5, 1, Spot()),
        ((70, 70), 30, 1.33, Spot()),
        ((90, 110), 45, 1, Spot(x=5.1, y=-3)),
        ((12, 120), 60, 1, Spot()),
    ],
)
def test_a_spot_s_scores_are_those_of_the_direct_sum(library, shape, depth, index, spot):
    immersed = replace(library, index_above=np.full(3, index, complex))
    bench = Bench(Optics(immersed, [Channel(wavelength=0.532, depth=depth)]), shape)
    sizes = scores.fabricated(bench, nearest_phases(bench, [spot]), 0)
    scored = {name: values.item() for name, values in focus_scores(bench, by_library(bench, sizes), [spot]).items()}
    leaving = references.element(library, 0.532, "jxx", sizes[0].numpy())

    def intensity(y, x, field=leaving):
        return abs(references.summed(field, y - spot.y, x + spot.x, 0.532 / index, depth)) ** 2

    y, x = ((np.arange(side) - (side - 1) / 2) * 0.4 for side in shape)
    perfect = np.exp(-2j * np.pi * index / 0.532 * np.sqrt((y[:, None] + spot.y) ** 2 + (x - spot.x) ** 2 + depth**2))
    strehl = intensity(0, 0) / intensity(0, 0, perfect) / np.mean(abs(leaving) ** 2)
    assert scored["strehl"] == pytest.approx(strehl, abs=0.002) and strehl > 0.7
    radii = [
        brentq(lambda r, y=y, x=x: intensity(y * r, x * r) - intensity(0, 0) / 2, 0, 0.532 * depth / (0.4 * side))
        for y, x, side in [(1, 0, shape[0]), (-1, 0, shape[0]), (0, 1, shape[1]), (0, -1, shape[1])]
    ]
    assert scored["spot_width"] == pytest.approx(sum(radii) / 2, rel=0.005)
    if shape == (40, 40):
        steps = np.linspace(-3, 3, 41) * scored["spot_width"]
        power = sum(intensity(y, x) for y in steps for x in steps if np.hypot(y, x) <= steps[-1])
        assert scored["focusing_efficiency"] == pytest.approx(power * (np.ptp(steps) / 40 / 16) ** 2, rel=0.005)


def test_a_lens_of_three_colours_beats_the_nearest_phases(library):
    spots = [Spot()]
    bench, sizes = lens(library, [0.633, 0.532, 0.48], spots)
    ours = focus_scores(bench, by_library(bench, sizes), spots)
    textbook = focus_scores(bench, by_library(bench, nearest_phases(bench, spots)), spots)
    assert all(ours[key].mean() > textbook[key].mean() for key in ("strehl", "focusing_efficiency"))


def test_foci_share_the_light_and_y_points_up(library):
    spots = [Spot(x=5, y=7), Spot(x=-6, y=7)]
    bench, sizes = lens(library, 0.532, spots)
    np.testing.assert_allclose(
        focus_scores(bench, by_library(bench, sizes), spots)["focusing_efficiency"], 0.33, atol=0.06
    )
    assert pictures_by_library(bench, sizes)[0, 0].sum(1).argmax() == 22
    with pytest.raises(InputError, match=r"NA of 0\.848 .* 0\.665 at most"):
        lens(library, 0.532, [Spot()], depth=10)


def test_regions_shine_in_their_polarisations(library):
    channels = ChannelProduct(wavelength=0.532, depth=40, input="D", output=["D", "A", "L", "R"]).channels()
    bench = Bench(Optics(library, channels), (48, 48))
    patches = torch.zeros(3, 3, 48, 48)
    for number in range(3):
        patches[number, :, 18:28, 4 + 15 * number : 14 + 15 * number] = 1
    regions = [PolarisedRegion(patch, state, 40) for patch, state in zip(patches, "LAV", strict=True)]
    target = projected(regions, channels)[None]
    np.testing.assert_allclose(
        target[0, :, 20, [5, 20, 35]].T, [[0.5, 0.5, 1, 0], [0, 1, 0.5, 0.5], [0.5] * 4], atol=1e-6
    )
    objective = build_objective(Correlation(kind="correlation", darkness=0.15), bench.optics, CPU)
    sizes = design(bench, target, None, objective, Method(refine=80), 0, fuller_view(bench, regions))
    scored = region_scores(bench, by_library(bench, scores.fabricated(bench, sizes, 0)), regions)
    assert scored["extinction"].shape == scored["stokes_error"].shape == (3,)
    assert (scored["extinction"] > 10).all() and (scored["stokes_error"] < 0.5).all()
    swapped = region_scores(bench, by_library(bench, sizes), [replace(regions[0], polarisation="R")])
    assert swapped["extinction"] < -10 and swapped["stokes_error"] > 1.9
