"""Elements of arrays as outputs, labels and objectives, and the gradients of expressions."""

import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError
from neon_hpc.problems import Helmholtz, Material, Rectangle
from neon_hpc.text.expressions import FUNCTIONS, Expression
from tests.helpers import edit, read, write, write_model

GRATING = """\
variables: {back: -1, weights: [2, 3]}
problems:
  ridge:
    kind: helmholtz
    method: rcwa
    orders: 3
    wavelength: 1
    period: 1 / sin(radians(deflection))
    angle: 10
    shapes: [{kind: rectangle, x: [0, width], y: [0, 0.4], material: {index: 2}}]
    probes: [{kind: line, name: top, y: 0.6, x: [0, 1], samples: 1000}]
    outputs:
      first: transmitted_orders[1]
      mixed: weights[2] * transmitted_orders[back] + reflected_orders[40] + first
      sample: top_field[3]
"""
SWEEP = "stages: {scan: {kind: sweep, problem: ridge, grid: {deflection: [40, 70], width: [0.3, 0.5]}}}\n"
TINY = "members: 2, width: 4, layers: 1, steps: 5, solver_steps: 2"


def run(text):
    return neon_hpc.run(write("c.yaml", text), "store", use_ray=False)["stages"]


def test_formulas_index_by_coordinate_and_an_edit_solves_nothing(folder):
    run(GRATING + "      chosen: transmitted_orders[m]\n" + SWEEP.replace("width:", "m: [-1, 9], width:"))
    scan = read()
    orders = scan.transmitted_orders
    np.testing.assert_array_equal(scan["first"], orders.sel(diffraction_order=1))
    np.testing.assert_allclose(scan.mixed, 3 * orders.sel(diffraction_order=-1) + scan["first"])
    np.testing.assert_array_equal(scan["sample"], scan.top_field.isel(top_sample=3))
    np.testing.assert_array_equal(scan.chosen.sel(m=-1), orders.sel(m=-1, diffraction_order=-1))
    # Order 1 is cut off at the shorter period, and order 9 lies beyond the axis.
    assert (scan["first"].sel(deflection=40) > 0.01).all() and not scan["first"].sel(deflection=70).any()
    assert not scan.chosen.sel(m=9).any()

    assert scan.top_field.encoding["shards"]  # so that workers store it, and an edit would only link it
    edit("c.yaml", "top_field[3]", "top_field[999]")
    assert not neon_hpc.run("c.yaml", "store", use_ray=False)["stages"]["scan"]["computed"]
    np.testing.assert_array_equal(read()["sample"], scan.top_field.isel(top_sample=999))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("transmitted_orders[1, 0]", r"takes 1 index: \[diffraction_order\]"),
        ("transmitted_orders[0.5]", "must be a whole number; got 0.5"),
        ("transmitted_orders[10 * width + 2 * (width - 0.3)]", "must be a whole number; got 5.4"),
        ("transmitted_orders[first]", "'first' is neither a parameter nor a variable"),
        ("transmitted_orders", r"Pick one number, as transmitted_orders\[diffraction_order\]"),
        ("transmited_orders[1]", "Did you mean 'transmitted_orders'"),
        ("top_field[1000]", "no top_sample 1000. That axis runs from 0 to 999"),
        ("t[1]", "t is a single number"),
        ("weights[0]", "Entries count from 1"),
    ],
)
def test_a_wrong_index_is_refused_at_its_line(folder, formula, message):
    with pytest.raises(InputError, match=f"line 16: problems.ridge.outputs.bad: .*{message}"):
        Campaign(write("c.yaml", f"{GRATING}      bad: {formula}\n{SWEEP}"))


def test_an_order_is_learned_by_the_coarse_solver_and_sought(folder):
    stages = f"""\
stages:
  study:
    <<: &search
      problem: ridge
      ranges: {{width: [0.2, 0.8]}}
      grid: {{deflection: [40]}}
      objective: {{maximize: "transmitted_orders[-1]"}}
      constraints: ["reflected_orders[0] + first < 2"]
    kind: active_learning
    outputs: ["transmitted_orders[back]", "reflected_orders[ 0 ]", first]
    surrogate: {{{TINY}}}
    initial: 4
    batch: 2
    rounds: 0
    test: 8
  labels: {{kind: sweep, problem: ridge, grid: {{deflection: [40], width: {{start: 0.2, stop: 0.8, count: 8}}}}}}
  fit:
    kind: surrogate
    data: labels
    outputs: ["transmitted_orders[-1]", "reflected_orders[0]", first]
    <<: {{{TINY}}}
  best: {{<<: *search, kind: screen, surrogate: fit, candidates: 20, refine: 1, top: 2}}
"""
    assert all(stage["done"] == stage["total"] for stage in run(GRATING + stages).values())
    fit = read(stage="fit").squeeze()
    assert fit.model == "corrected" and fit.baseline_mae.sel(subset="test", baseline="coarse").max() < 1e-9
    for name in ("study", "best"):
        solved = read(stage=f"{name}_solves").transmitted_orders.sel(diffraction_order=-1)
        assert read(stage=name).best_objective.max() == solved.max() > 0.01

    edit("c.yaml", 'maximize: "transmitted_orders[-1]"', 'maximize: "transmitted_orders[0]"')
    with pytest.raises(InputError, match=r'Add "transmitted_orders\[0\]" to the outputs that it learns'):
        neon_hpc.plan("c.yaml", "store")
    edit("c.yaml", '"reflected_orders[ 0 ]"', '"reflected_orders[0, 0]"')
    with pytest.raises(InputError, match=r"study.outputs\[1\]: .* takes 1 index"):
        Campaign("c.yaml")


def test_an_entry_of_a_function_s_array_is_sought_beside_numbered_parameters(folder):
    write_model("def f(w1):\n    return {'spectrum': [0, w1, -w1]}")
    run(f"""
        problems: {{mine: {{kind: python, function: "model:f"}}}}
        stages:
          study:
            kind: active_learning
            problem: mine
            ranges: {{w: {{min: 1, max: 2, size: 1}}}}
            objective: {{minimize: "spectrum[2] - w[1]"}}
            outputs: ["spectrum[2]"]
            surrogate: {{{TINY}}}
            initial: 3
            batch: 1
            rounds: 0
            test: 2
        """)
    study = read(stage="study")
    np.testing.assert_array_equal(study["spectrum[2]"].squeeze(), -study.w1.squeeze())
    np.testing.assert_array_equal(study.best_objective, -2 * study.w1.max("pick"))


def test_all_of_the_language_keeps_values_gradients_and_batches():
    texts = [f"{name}(a)" for name in FUNCTIONS] + [f"{name}(a + 2i * b)" for name in ("abs", "phase", "imag", "sqrt")]
    texts += [
        f"a {sign} b + 2 {sign} a + sqrt(5) {sign} b + a {sign} 0.17" for sign in ("+", "-", "*", "/", "**", "%", "//")
    ]
    texts += ["min(a, b, 0.4)", "max(0.5, a, b)", "-a * exp(1j) + +b * 300 nm", "conj(1j * a)", "real(1j * a + b)"]
    values = {"a": np.array([0.23, 0.61]), "b": np.array([[0.37], [0.83]])}
    tensors = [torch.tensor(value, requires_grad=True) for value in values.values()]
    for text in texts:
        expression = Expression(text)

        def result(a, b, expression=expression):
            return expression({"a": a, "b": b})

        np.testing.assert_allclose(result(*tensors).numpy(force=True), expression(values), atol=1e-14, err_msg=text)
        assert result(*tensors).requires_grad and torch.autograd.gradcheck(result, tensors), text


def test_the_root_of_an_order_without_power_leaves_the_gradient_finite():
    scale = torch.tensor(4.0, requires_grad=True)
    Expression("sqrt(power)")({"power": scale * torch.tensor([0.0, 1.0])}).sum().backward()
    assert scale.grad == 0.25


def test_a_problem_of_a_file_is_a_function_of_tensors(folder):
    ridge = neon_hpc.differentiable(write("c.yaml", GRATING), "ridge", variables={"back": 0})
    deflection = torch.tensor([40.0, 70.0], dtype=torch.float64, requires_grad=True)
    width = torch.tensor([[0.3], [0.5]], dtype=torch.float64, requires_grad=True)
    outputs = ridge(deflection=deflection, width=width)
    shape = Rectangle(x=(0, 0.5), y=(0, 0.4), material=Material(index=2))
    period = 1 / np.sin(np.radians(40))
    one = neon_hpc.solve(Helmholtz(method="rcwa", orders=3, wavelength=1, period=period, angle=10, shapes=[shape]))
    _, straight, first = one["transmitted_orders"]
    assert outputs["mixed"][1, 0].item() == pytest.approx(3 * straight + first) and not outputs["first"][:, 1].any()
    assert outputs["sample"].equal(outputs["top_field"][..., 3])
    assert torch.autograd.gradcheck(
        lambda a, b: ridge(deflection=a, width=b)["mixed"], (deflection, width), fast_mode=True
    )

    for parameters, message in (
        ({"width": 0.3}, "line 8: .*'deflection' is neither a parameter"),
        ({"width": 0.3, "deflection": 40, "widht": 1}, "Did you mean 'width'"),
        ({"width": 0.3, "deflection": [40, 0]}, "line 8: .*is not finite"),
        ({"width": 0.3, "deflection": 40, "back": 1}, "is a variable of the file"),
    ):
        with pytest.raises(InputError, match=message):
            ridge(**parameters)
