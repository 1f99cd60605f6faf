"""Designers, descent, objectives and scores.

A GPU's networks compute in bfloat16, and descent is chaotic, so designs are compared by what they achieve.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch

from neon_hpc.holography import atom_network, scores, unrolled
from neon_hpc.holography.bench import Bench
from neon_hpc.holography.channels import ChannelProduct
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.designing import Method, design
from neon_hpc.holography.glyph_sets import GlyphSet
from neon_hpc.holography.glyph_targets import Dial, Dials, Glyphs
from neon_hpc.holography.leaving import by_library, with_coupling
from neon_hpc.holography.lenses import Foci, Spot, focus_scores, nearest_phases
from neon_hpc.holography.objectives import Correlation, Fidelity, Focus, Function, Paper, build_objective
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.pdss import PdssSettings
from neon_hpc.holography.perceptual import VGG_BLOCKS, Perceptual
from neon_hpc.holography.polarimetry import fuller_view, region_scores
from neon_hpc.holography.scored_design import DesignAim, scored_design
from neon_hpc.holography.targets import GivenRegions, OnePerChannel, Photographs, PolarisedRegion, Scenes
from neon_hpc.holography.training import DesignerTrainer, Training
from neon_hpc.holography.unrolled import UnrolledSettings
from neon_hpc.networks.seeding import seeded
from tests.gpu.comparing import CPU, assert_alike, assert_as_on_cpu, fetched

SHAPE = (24, 32)
COLOUR = Designer.load().optics
POLARISED = Optics(
    COLOUR.library, ChannelProduct(wavelength=0.532, depth=40, input="D", output=["D", "A", "L", "R"]).channels()
)
PAPER = Paper(kind="paper", perceptual="none", dnn_steps=10)
OBJECTIVES = [
    Fidelity(),
    Correlation(kind="correlation", darkness=0.1),
    Focus(kind="focus"),
    Function(kind="function", function="torch.nn.functional:mse_loss"),
]


def bench_and_scene(device, optics=COLOUR):
    bench = Bench(optics, SHAPE, device, scale=1 / 64 if optics is COLOUR else 1)
    return bench, Scenes(optics.channels, 1).picture(0, SHAPE, device)[None]


def random_sizes(device):
    return torch.tensor(
        np.random.default_rng(0).uniform(0.12, 0.28, (1, *SHAPE, 2)), dtype=torch.float32, device=device
    )


def test_every_kind_of_target(on_gpu):
    chance = np.random.default_rng(0)
    photo = chance.random((3, 40, 50), np.float32)
    glyphs = GlyphSet(chance.choice(np.array([0, 255], np.uint8), (80, 28, 28)), np.arange(80) % 4)
    channels = POLARISED.channels
    kinds = [
        Photographs(COLOUR.channels, 1, lambda index: photo, srgb=True),
        Scenes(COLOUR.channels, 1),
        OnePerChannel(COLOUR.channels, [photo] * 3),
        GivenRegions(channels, [PolarisedRegion(torch.tensor(photo), "L", 40)]),
        Glyphs(channels, 1, glyphs, "0123", "train"),
        Dials(channels, 1, glyphs, [Dial(depth=40, ring=["H", "L"], centre=["D"])], "train"),
        Foci(POLARISED, [Spot(x=1)], SHAPE),
    ]

    def drawn(device):
        return fetched({type(kind).__name__: kind.picture(0, SHAPE, device) for kind in kinds}, device)

    expected = drawn(CPU)
    for name, picture in on_gpu(drawn).items():  # rounding may move a pixel across an edge
        assert expected[name].any() and abs(picture - expected[name]).mean() < 0.005, name


@pytest.mark.parametrize("optics", [COLOUR, POLARISED], ids=["colour", "polarised"])
def test_objectives_with_their_gradients_and_all_scores(on_gpu, optics):
    def judged(device):
        bench, target = bench_and_scene(device, optics)
        sizes = random_sizes(device).requires_grad_()
        results = {}
        for settings in OBJECTIVES:
            loss = build_objective(settings, optics, device)(bench, sizes, target, [0])
            (gradient,) = torch.autograd.grad(loss, sizes)
            results |= {settings.kind: loss, f"slope of {settings.kind}": gradient / gradient.abs().max()}
        with torch.no_grad():
            made = scores.fabricated(bench, sizes, 0)
            light = with_coupling(bench, made, 0, 0) if optics.coupling else partial(by_library, bench)
            results |= scores.scores(bench, light(made), target) | scores.glass_scores(bench, target)
            results |= scores.tolerances(bench, light, sizes, target, 0)
        return fetched(results, device)

    assert_as_on_cpu(on_gpu, judged, atol=3e-3)


def test_the_scores_of_lenses_and_of_polarised_regions(on_gpu):
    def scored(device):
        bench = Bench(POLARISED, SHAPE, device)
        spots = [Spot(x=1)]
        regions = [PolarisedRegion(torch.ones(3, *SHAPE, device=device), "L", 40)]
        fuller, target = fuller_view(bench, regions)
        results = focus_scores(bench, by_library(bench, nearest_phases(bench, spots)), spots)
        results |= region_scores(bench, by_library(bench, random_sizes(device)), regions)
        return results | fetched(
            {"fuller": scores.pictures_of(fuller, by_library(fuller, random_sizes(device))), "target": target}, device
        )

    assert_as_on_cpu(on_gpu, scored, atol=3e-3, rtol=0.01)


@pytest.mark.parametrize(
    ("has_designer", "settings", "method"),
    [
        (True, Fidelity(), Method()),
        (True, Fidelity(), Method(fine_tune=2, refine=3)),
        (False, Fidelity(), Method(refine=30)),
        (False, OBJECTIVES[1], Method(refine=30, gather=0.5)),
        (False, PAPER, Method(refine=3)),
    ],
    ids=["one pass", "fine-tuned", "descent", "gathered", "paper"],
)
def test_a_design_is_as_good(on_gpu, has_designer, settings, method):
    def designed(device):
        bench, target = bench_and_scene(device)
        designer = Designer.load(device=device) if has_designer else None
        with seeded(0):
            objective = build_objective(settings, COLOUR, device)
        objective.prepare(0)
        sizes = design(bench, target, designer, objective, method)
        assert sizes.device.type == device.type
        scored = scored_design(bench, sizes, DesignAim(target), patches=0).scores
        return {"psnr": scored["psnr"].mean() / 20, "pcc": scored["pcc"].mean()}

    assert_as_on_cpu(on_gpu, designed, atol=0.06)


@pytest.mark.parametrize(
    ("network", "objective"),
    [
        (UnrolledSettings(stages=2, width=16), Fidelity()),
        (UnrolledSettings(stages=2, width=16, gather=0.5), OBJECTIVES[1]),
        (UnrolledSettings(stages=2, width=16), OBJECTIVES[2]),
        (PdssSettings(kind="pdss", filters=4, levels=2), PAPER),
    ],
    ids=["fidelity", "correlation", "focus", "paper"],
)
def test_training_goes_on_from_its_state_and_its_file_opens_on_the_cpu(on_gpu, network, objective, tmp_path):
    settings = Training(size=(2040, 1536), patch=(32, 24), steps=8, network=network, objective=objective)

    def trained(device):
        first, resumed = (DesignerTrainer(COLOUR, settings, Scenes(COLOUR.channels, 4), device) for _ in range(2))
        for _ in range(4):
            first.step()
        resumed.restore(safetensors.torch.load(safetensors.torch.save(first.state())))
        for _ in range(4):
            first.step()
            resumed.step()
        loss = resumed.take_loss()
        assert loss == pytest.approx(first.take_loss(), abs=0.01)
        (tmp_path / device.type).write_bytes(resumed.designer.to_bytes())
        validated = resumed.validate(Scenes(COLOUR.channels, 2, "validation"))
        return validated | {"psnr": validated["psnr"] / 20, "loss": loss}

    assert_as_on_cpu(on_gpu, trained, atol=0.05)
    bench, target = bench_and_scene(CPU)
    sizes, expected = (Designer.load(tmp_path / name).network(bench, target) for name in ("cuda", "cpu"))
    assert (sizes - expected).abs().mean() < 0.003


def test_large_pictures_whose_inner_values_are_computed_again(on_gpu, monkeypatch):
    monkeypatch.setattr(unrolled, "RECOMPUTE_PIXELS", 1)
    monkeypatch.setattr(atom_network, "PILLARS_AT_ONCE", {"cpu": 500, "cuda": 500})
    settings = Training(size=(32, 24), network=UnrolledSettings(stages=2, width=16), objective=PAPER)

    def trained(device):
        trainer = DesignerTrainer(COLOUR, replace(settings, batch=1), Scenes(COLOUR.channels, 1), device)
        trainer.step()
        return {"loss": trainer.take_loss()}

    assert_as_on_cpu(on_gpu, trained, atol=0.05)


def vgg_shapes():
    numbers = [number for block in VGG_BLOCKS for number in block]
    return {f"features.{number}.weight": (8, 8 if number else 3, 3, 3) for number in numbers}


def resnet_shapes():
    shapes = {"conv1.weight": (8, 3, 7, 7), "layer2.0.downsample.0.weight": (8, 8, 1, 1)}
    norms = ["bn1", "layer2.0.downsample.1"]
    for block in ("layer1.0", "layer1.1", "layer2.0", "layer2.1"):
        shapes |= {f"{block}.conv{number}.weight": (8, 8, 3, 3) for number in (1, 2)}
        norms += [f"{block}.bn1", f"{block}.bn2"]
    return shapes | {
        f"{norm}.{key}": (8,) for norm in norms for key in ("running_mean", "running_var", "weight", "bias")
    }


@pytest.mark.parametrize("shapes", [vgg_shapes(), resnet_shapes()], ids=["vgg", "resnet"])
def test_the_perceptual_loss(on_gpu, shapes, tmp_path):
    with seeded(0):
        weights = {name: torch.rand(shape) - (0.45 if len(shape) > 1 else 0) for name, shape in shapes.items()}
    safetensors.torch.save_file(weights, tmp_path / "classifier")

    def judged(device):
        first, second = (Scenes(POLARISED.channels, 2).picture(index, SHAPE, device)[None] for index in (0, 1))
        loss = Perceptual(str(tmp_path / "classifier"), device)(first.requires_grad_(), second)
        return fetched({"loss": loss, "slope": torch.autograd.grad(loss, first)[0].norm()}, device)

    assert_as_on_cpu(on_gpu, judged, rtol=0.1)


@torch.no_grad()
def test_torch_s_private_fused_layer_is_the_public_one(on_gpu):
    with seeded(0):
        arguments = [torch.randn(shape) for shape in ((99, 32), (64, 32), (64,))]

    def applied(device):
        return fetched({"layer": unrolled.hidden_layer(*(each.to(device) for each in arguments))}, device)

    assert_alike(on_gpu(applied), {"layer": torch.nn.functional.linear(*arguments).relu().numpy()}, atol=1e-4)
