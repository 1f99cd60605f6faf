"""Every kind of stage that takes a GPU, in a whole campaign. These alone need the packages of a full installation."""

import importlib.util
import os

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.runtime.resources import Request
from tests.gpu.comparing import assert_as_on_cpu, fetched

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") and not all(map(importlib.util.find_spec, ("pydantic", "zarr"))),
    reason="Campaigns need pydantic and Zarr.",
)

CAMPAIGN = """
problems:
  pillar: {kind: meta_atom, wavelength: 0.633, period: 0.4, height: 0.6, below: SiO2, material: TiO2, orders: 3,
           shape: {length: l, width: w}}
stages:
  library: {kind: sweep, problem: pillar, grid: {l: [0.06, 0.15, 0.25, 0.34], w: [0.06, 0.15, 0.25, 0.34]}}
  net: {kind: designer, library: library, channels: {wavelength: 0.633, depth: 15}, size: [16, 16], steps: 4,
        network: {stages: 2, width: 8}, targets: {kind: scenes, count: 2}, validation: {kind: scenes, count: 1}}
  designs: {kind: design, designer: net, targets: {kind: foci}, size: [16, 16], refine: 2, tolerance: true,
            patches: 1}
  fit: {kind: surrogate, data: library, outputs: [jxx], model: corrected, steps: 2, solver_steps: 1, width: 8}
  study:
    <<: &space {problem: pillar, ranges: {l: [0.1, 0.3], w: [0.1, 0.3]}, objective: {maximize: abs(jxx)}}
    kind: active_learning
    outputs: [jxx]
    surrogate: {steps: 2, width: 8, members: 2, warm_start: true}
    strategies: [spread]
    initial: 4
    batch: 2
    rounds: 1
    test: 4
  best: {<<: *space, kind: screen, surrogate: fit, candidates: 8, refine: 1, top: 1}
"""


class ProductsByDevice(TorchFunctionMode):
    """Notes the kinds of device on which matrices are multiplied."""

    def __init__(self):
        super().__init__()
        self.kinds = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.Tensor.matmul, torch.baddbmm):
            self.kinds.add(args[0].device.type)
        return function(*args, **kwargs or {})


@pytest.fixture
def campaign(tmp_path):
    (tmp_path / "c.yaml").write_text(CAMPAIGN)
    return tmp_path / "c.yaml"


def test_every_stage_computes_on_the_device_that_its_worker_is_told(on_gpu, campaign, tmp_path, monkeypatch):
    neon_hpc.run(campaign, tmp_path / "cpu", only=["library"], use_ray=False)

    def run(device):
        monkeypatch.setattr(Request, "device", str(device))
        for stage in ("library", "net", "designs", "fit", "study", "best"):
            with ProductsByDevice() as products:
                state = neon_hpc.run(campaign, tmp_path / "gpu", only=[stage], use_ray=False)["stages"][stage]
            assert state["done"] and not state["failed"], stage
            assert "cuda" in products.kinds, stage

    on_gpu(run)
    library, expected = (neon_hpc.open(tmp_path / store)["library"] for store in ("gpu", "cpu"))
    np.testing.assert_allclose(library.jxx, expected.jxx, atol=1e-9, equal_nan=False)


def test_a_modal_sweep_takes_one_gpu_and_its_verification_none(campaign):
    from neon_hpc.campaign.campaign import Campaign

    def stages_with(settings, method="rcwa"):
        text = CAMPAIGN.partition("  net:")[0].replace("sweep,", f"sweep, {settings},")
        campaign.write_text(text.replace("orders: 3", f"method: {method}"))
        return Campaign(campaign).stages

    stages = stages_with("verify: 1, resources: {gpus: 1}")
    assert [stages[name].request.gpus for name in ("library", "library_verify")] == [1, 0]
    with pytest.raises(InputError, match=r"line 6.*one GPU at most"):
        stages_with("resources: {gpus: 2}")
    with pytest.raises(InputError, match=r"line 6.*runs on CPUs"):
        stages_with("resources: {gpus: 1}", "fem")


def test_a_problem_of_a_file_is_differentiated_on_the_device_of_its_tensors(on_gpu, tmp_path):
    (tmp_path / "c.yaml").write_text("""
        problems:
          ridge: {kind: helmholtz, orders: 2, wavelength: 1, period: 1 / sin(radians(tilt)),
                  shapes: [{kind: rectangle, x: [0, "min(width, 0.4)"], y: [0, 0.3], material: {index: 2}}],
                  outputs: {merit: "transmitted_orders[m] * abs(1j * t)", plain: 2 * pi}}
        """)

    def outputs_and_gradient(device):
        tilt = torch.tensor([40.0, 50.0], device=device, requires_grad=True)
        outputs = neon_hpc.differentiable(tmp_path / "c.yaml", "ridge")(tilt=tilt, width=[0.3, 0.5], m=[1, 7])
        return fetched(outputs | {"gradient": torch.autograd.grad(outputs["merit"].sum(), tilt)[0]}, device)

    assert_as_on_cpu(on_gpu, outputs_and_gradient, atol=1e-7)
