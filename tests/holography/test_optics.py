"""Propagation, Jones matrices and noise, against closed forms and sums that share no code with them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional.image import multiscale_structural_similarity_index_measure

from neon_hpc.errors import InputError
from neon_hpc.holography import convolution, metrics, scores
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import Channel, ChannelProduct, PolarisationEllipse, jones_vector
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.fields import power
from neon_hpc.holography.leaving import by_library
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.propagation import Propagation, Route
from tests.holography import references
from tests.holography.helpers import pictures_by_library


def propagated(field, wavelength, depth, pitch):
    propagation = Propagation([Route(0, 2 * np.pi / wavelength, depth)], pitch, field.shape)
    return propagation(torch.tensor(field, dtype=torch.complex64)[None, None])[0, 0].numpy()


def grid(rows, columns, pitch):
    return np.meshgrid(*((np.arange(side) - (side - 1) / 2) * pitch for side in (rows, columns)), indexing="ij")


def random_sizes(*shape):
    return torch.tensor(np.random.default_rng(0).uniform(0.1, 0.3, (1, *shape, 2)), dtype=torch.float32)


def test_a_gaussian_beam_has_its_width_curvature_and_gouy_phase():
    y, x = grid(240, 300, 0.4)
    waist = 8
    k = 2 * np.pi / 0.532
    depth = 400
    q = depth - 0.5j * k * waist**2
    expected = (q - depth) / q * np.exp(1j * k * (depth + (x**2 + y**2) / (2 * q)))
    np.testing.assert_allclose(propagated(np.exp(-(x**2 + y**2) / waist**2), 0.532, depth, 0.4), expected, atol=3e-4)


def test_a_tilted_beam_matches_the_rayleigh_sommerfeld_integral():
    y, x = grid(96, 128, 0.2)
    k = 2 * np.pi / 0.633
    depth = 12
    field = np.exp(-((x + 3) ** 2 + (y - 1) ** 2) / 2 + 0.4j * k * x)
    arrived = propagated(field, 0.633, depth, 0.2)
    for row, column in np.random.default_rng(0).integers((30, 50), (70, 100), (25, 2)):
        r = np.sqrt((x - x[row, column]) ** 2 + (y - y[row, column]) ** 2 + depth**2)
        expected = (field * depth / r**2 * (1 / r - 1j * k) * np.exp(1j * k * r)).sum() * 0.2**2 / (2 * np.pi)
        assert abs(arrived[row, column] - expected) < 1e-4


@pytest.mark.parametrize("shape", [(16, 16), (126, 168), (12, 400), (300, 9)])
@pytest.mark.parametrize("depth", [190, 1200, 20_000, 1e6])
def test_far_away_any_field_arrives_as_the_direct_sum_says(shape, depth):
    field = np.exp(2j * np.pi * np.random.default_rng(0).random(shape))
    y, x = grid(*shape, 0.4)
    arrived = propagated(field, 0.638, depth, 0.4)
    for pixel in [(0, 0), (-1, -1), (5, -2), (shape[0] // 2, shape[1] // 2)]:
        expected = references.summed(field, y[pixel], x[pixel], 0.638, depth)
        assert abs(arrived[pixel] - expected) < 1e-5 * abs(arrived).max()


@pytest.mark.parametrize("shape", [(48, 64), (12, 300)])
@pytest.mark.parametrize("depth", [3, 10, 20, 28, 30, 60, 130, 140])
def test_a_smooth_field_arrives_as_the_direct_sum_says_on_both_sides_of_the_change_of_kernel(shape, depth):
    y, x = grid(*shape, 0.4)
    field = np.exp(-((y / y.max() * 2.8) ** 2) - (x / x.max() * 3) ** 2 + 2j * x)
    expected = references.propagated(field, 0.532, depth)
    np.testing.assert_allclose(propagated(field, 0.532, depth, 0.4), expected, atol=2e-4)


@pytest.mark.parametrize("depth", [-3, 0, 0.05, 0.39, 0.41, 1, 3])
@pytest.mark.parametrize("pitch", [0.2, 0.4])
def test_close_by_a_rough_field_arrives_as_its_plane_waves_say(depth, pitch):
    """A lattice of points would add copies of the steep waves, so here the direct sum is no reference."""
    field = np.exp(2j * np.pi * np.random.default_rng(0).random((20, 30)))
    frequencies = np.fft.fftfreq(1024, pitch)
    kz = 2 * np.pi * np.sqrt(0.532**-2 - frequencies**2 - frequencies[:, None] ** 2 + 0j)
    spectrum = np.fft.fft2(field, kz.shape) * np.exp(1j * kz.real * depth - kz.imag * abs(depth))
    np.testing.assert_allclose(propagated(field, 0.532, depth, pitch), np.fft.ifft2(spectrum)[:20, :30], atol=0.01)


@pytest.mark.parametrize("index", [1, 1.33, 1.5 + 1e-4j])
def test_scaled_and_defocused_planes_lie_in_the_medium_above(library, index):
    immersed = replace(library, index_above=np.full(3, index, complex))
    bench = Bench(Optics(immersed, [Channel(wavelength=0.532, depth=4000)]), (20, 28), scale=0.1)
    sizes = random_sizes(20, 28)
    leaving = references.element(library, 0.532, "jxx", sizes[0].numpy())
    target = torch.rand(1, 1, 20, 28, generator=torch.Generator().manual_seed(0))
    curves = scores.tolerances(bench, partial(by_library, bench), sizes, target, 0)
    made = references.element(library, 0.532, "jxx", scores.fabricated(bench, sizes, 0)[0].numpy())
    np.testing.assert_allclose(
        pictures_by_library(bench, sizes)[0, 0], references.picture(leaving, 0.532 / index, 400), rtol=1e-3
    )
    for shift, signal in zip(scores.TOLERANCES["defocus"], curves["signal_by_defocus"][0, :, 0], strict=True):
        expected = np.average(references.picture(made, 0.532 / index, 400 + shift), weights=target[0, 0].numpy())
        assert signal == pytest.approx(expected, rel=1e-4)


def test_a_tolerance_that_the_library_cannot_tell_has_no_value(library):
    within = slice(8, -8)  # 100 to 300 nm
    jones = {"jxx": library.jones["jxx"][:, within, within]}
    narrow = replace(library, length=library.length[within], width=library.width[within], jones=jones)
    sizes = random_sizes(16, 16)
    channels = [Channel(wavelength=0.532, depth=9)]
    for pillars, unknown in ((narrow, [True, False, True]), (library, [False] * 3)):
        bench = Bench(Optics(pillars, channels, Fabrication(noise=0)), (16, 16))
        curves = scores.tolerances(bench, partial(by_library, bench), sizes, sizes[None, ..., 0], 0)
        for score in scores.TOLERANCE_SCORES:
            assert curves[f"{score}_by_bias"][0, ::4, 0].isnan().tolist() == unknown


def test_the_scores_of_a_dim_picture_do_not_depend_on_its_brightness(library):
    bench = Bench(Optics(library, [Channel(wavelength=0.532, depth=9)]), (8, 8))
    picture, target = torch.rand(2, 1, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(scores.likeness(bench, 1e-11 * picture, target), scores.likeness(bench, picture, target))


def test_a_lens_focuses_behind_itself_and_light_does_not_wrap_around():
    y, x = grid(101, 101, 0.4)
    k = 2 * np.pi / 0.532
    lens = np.exp(-1j * k * np.sqrt((x - 4) ** 2 + (y + 8) ** 2 + 80**2))
    focus = abs(propagated(lens, 0.532, 80, 0.4)) ** 2
    assert np.unravel_index(focus.argmax(), focus.shape) == (30, 60)
    assert focus.max() > 300 * (abs(propagated(lens.conj(), 0.532, 80, 0.4)) ** 2).max()
    leaving = np.exp(-((x - 10) ** 2 + y**2) / 16 + 0.35j * k * x)
    assert abs(propagated(leaving, 0.532, 80, 0.4)).max() < 1e-2


def test_evanescent_waves_vanish():
    y, x = grid(64, 64, 0.2)
    field = np.exp(-(x**2 + y**2) / 4) * (-1.0) ** np.indices(x.shape).sum(0)
    assert abs(propagated(field, 0.633, 1200, 0.2)).max() < 1e-4


@given(st.integers(8, 30), st.integers(8, 30), st.floats(0.5, 40), st.integers(0, 99))
def test_the_gradient_is_the_adjoint(rows, columns, depth, seed):
    propagation = Propagation([Route(0, 12, depth), Route(1, 10, depth), Route(0, 12, 2 * depth)], 0.4, (rows, columns))
    generator = torch.Generator().manual_seed(seed)
    fields, beams = (torch.randn(2, n, rows, columns, dtype=torch.complex64, generator=generator) for n in (2, 3))
    forth = (propagation(fields.requires_grad_()) * beams.conj()).sum()
    assert torch.isclose(forth, (fields * propagation.adjoint(beams).conj()).sum(), atol=1e-3)
    torch.testing.assert_close(torch.autograd.grad(forth.real, fields)[0], propagation.adjoint(beams))
    torch.testing.assert_close(torch.autograd.grad(power(fields).sum(), fields)[0], 2 * fields)


def test_left_circular_light_turns_anticlockwise():
    a_quarter_period_later = (np.array(jones_vector("l")) * np.exp(-0.5j * np.pi)).real
    np.testing.assert_allclose([np.real(jones_vector("L")), a_quarter_period_later], np.eye(2) / 2**0.5, atol=1e-9)


def test_scores_agree_with_numpy_for_mixed_polarisations(library):
    outputs = ["D", "R", PolarisationEllipse(theta=20, delta=-50)]
    channels = ChannelProduct(wavelength=[0.48, 0.633], depth=[25, 900], input="A", output=outputs).channels()
    bench = Bench(Optics(library, channels), (27, 34))
    made = scores.fabricated(bench, random_sizes(27, 34), 1)
    targets = torch.rand(1, 12, 27, 34, generator=torch.Generator().manual_seed(0))
    scored = scores.scores(bench, by_library(bench, made), targets)
    leaving = []
    for channel in channels:
        jones = np.stack(
            [references.element(library, channel.wavelength, n, made[0].numpy()) for n in ("jxx", "jyy")], -1
        )
        leaving.append((jones * jones_vector(channel.input)) @ np.conj(jones_vector(channel.output)))
    pictures = np.array([references.picture(u, c.wavelength, c.depth) for u, c in zip(leaving, channels, strict=True)])
    psnr = [references.psnr(pictures[n : n + 3], targets[0, n : n + 3].numpy()) for n in range(0, 12, 3)]
    correlation = np.corrcoef(pictures.reshape(12, -1), targets.reshape(12, -1))[:12, 12:]
    np.testing.assert_allclose(scored["psnr"][0], np.concatenate(psnr), atol=1e-3)
    np.testing.assert_allclose(scored["crosstalk"][0], correlation, atol=1e-4)
    np.testing.assert_allclose(scored["pcc"][0], correlation.diagonal(), atol=1e-4)
    np.testing.assert_allclose(scored["efficiency"][0], pictures.mean((1, 2)), rtol=1e-4)
    np.testing.assert_allclose(scored["undiffracted"][0], abs(np.mean(leaving, (1, 2))) ** 2, atol=1e-6)


def test_the_closed_form_is_the_mean_and_variance_of_sampled_noise(library):
    channels = [Channel(wavelength=0.532, depth=20), Channel(wavelength=0.48, depth=8, input="D", output="L")]
    bench = Bench(Optics(library, channels), (32, 40))
    sizes = random_sizes(32, 40)
    samples = pictures_by_library(bench, scores.fabricated(bench, sizes.expand(1500, -1, -1, -1), 0))
    light = bench.expected(*bench.moments(sizes))
    assert ((samples.mean(0) - light.mean).square().mean((-2, -1)).sqrt() < 0.05 * light.mean.mean((-2, -1))).all()
    torch.testing.assert_close(samples.var(0).mean((-2, -1)), light.variance[0].mean((-2, -1)), rtol=0.05, atol=0)


def test_uneven_axes_are_interpolated_as_they_are(library):
    keep = np.r_[0:57:4, 5, 11, 30]
    keep.sort()
    jones = {"jxx": library.jones["jxx"][:, keep][:, :, keep]}
    uneven = replace(library, length=library.length[keep], width=library.width[keep], jones=jones)
    sizes = random_sizes(8, 8)
    looked_up = Bench(Optics(uneven, [Channel(wavelength=0.633, depth=9)]), (8, 8)).jones(sizes)
    np.testing.assert_allclose(
        looked_up.numpy() @ [1, 1j], references.element(uneven, 0.633, "jxx", sizes.numpy()), atol=0.02
    )


def test_ms_ssim_agrees_with_torchmetrics_and_flat_pictures_give_numbers():
    generator = torch.Generator().manual_seed(0)
    target = torch.nn.functional.interpolate(torch.rand(1, 1, 30, 30, generator=generator), (400, 400), mode="bilinear")
    picture = (target + 0.1 * torch.randn(target.shape, generator=generator)).clamp(0, 1)
    expected = multiscale_structural_similarity_index_measure(picture, target, data_range=1.0)
    assert metrics.ms_ssim(picture, target).item() == pytest.approx(expected.item(), abs=0.005)
    for shown, wanted in ((0 * target, 0 * target), (0 * target + 0.3, target), (1 - target, target)):
        for measure in (metrics.ms_ssim, metrics.pcc, metrics.psnr):
            small = shown[..., :40, :9].clone().requires_grad_()
            value = measure(small, wanted[..., :40, :9])
            assert value.isfinite().all() and torch.autograd.grad(value.sum(), small)[0].isfinite().all()


@pytest.mark.parametrize(
    ("channel", "fabrication", "message"),
    [
        ({"wavelength": 0.55}, {}, "lacks the wavelength 0.55"),
        ({}, {"noise": 0.02}, "must cover 0.04 to 0.36"),
        ({}, {"min_gap": 0.12}, "gap below min_gap"),
        ({}, {"grid": 0.003}, "must divide half the period"),
        ({"output": "V"}, {}, "No light passes from H to V"),
        ({"input": "X"}, {}, "Unknown polarisation 'X'"),
    ],
)
def test_optics_that_cannot_work_are_refused(library, channel, fabrication, message):
    with pytest.raises(InputError, match=message):
        Optics(library, [Channel(**{"wavelength": 0.532, "depth": 10} | channel)], Fabrication(**fabrication))


def test_a_cross_whose_arms_are_too_thick_for_the_gap_is_refused(library):
    channels = [Channel(wavelength=0.532, depth=10)]
    Optics(replace(library, shape="cross", arm=0.3), channels)
    with pytest.raises(InputError, match=r"Pillars of 0\.32 µm .* gap below min_gap"):
        Optics(replace(library, shape="cross", arm=0.32), channels)


def test_both_orders_of_work_give_the_same_convolutions(monkeypatch):
    monkeypatch.setattr(convolution, "VALUES_IN_A_BAND", 100)
    generator = torch.Generator().manual_seed(0)
    beams = list(torch.randn(2, 2, 3, 11, 17, dtype=torch.complex64, generator=generator))
    transfers = list(torch.randn(2, 3, 24, 36, dtype=torch.complex64, generator=generator) / (24 * 36))
    expected = [
        torch.fft.ifft2(torch.fft.fft2(beam, (24, 36)) * transfer, norm="forward")[..., :11, :17]
        for beam in beams
        for transfer in transfers
    ]
    for kind in (convolution.WholeConvolution, convolution.BandedConvolution):
        convolve = kind((11, 17), (24, 36))
        *spread, gathered = torch.empty(3, 2, 3, 11, 17, dtype=torch.complex64)
        convolve.spread(beams[0], transfers, spread)
        convolve.gather(beams, transfers, gathered)
        torch.testing.assert_close([*spread, gathered], [*expected[:2], expected[0] + expected[3]])
