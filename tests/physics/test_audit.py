"""A small part of benchmarks/audit, and the checks that every solve makes of itself."""

import pytest

from benchmarks.audit.judging import judge
from neon_hpc import solve
from neon_hpc.errors import SolveError
from neon_hpc.solvers.helmholtz import ports
from neon_hpc.solvers.modal import stack
from neon_hpc.solvers.unit_cell.response import ElementResponse
from tests.physics.references import grating, pillar

SEED = 14
NUMBERS = {
    "round pillars": [0],
    "clad pillars": [2],
    "deep gratings": [0, 1, 2],
    "metal gratings": [2],
    "deep metal gratings": [2],
    "emitters on stacks": range(6),
    "wires on stacks": range(4),
}


@pytest.mark.parametrize("family", NUMBERS)
def test_default_results_are_within_the_aim_of_an_independent_reference(family):
    for number in NUMBERS[family]:
        verdict = judge(family, SEED, number)
        assert verdict.error <= 1, verdict


@pytest.mark.parametrize("problem", [grating(method="rcwa"), pillar()], ids=["grating", "pillar"])
def test_a_modal_solve_that_loses_its_digits_fails(monkeypatch, problem):
    exact = stack.times
    monkeypatch.setattr(stack, "times", lambda left, right: exact(left, right) * (1 + 0.01j))
    with pytest.raises(SolveError, match="went wrong"):
        solve(problem)


def test_elements_whose_power_does_not_balance_fail(monkeypatch):
    exact = ports.Port.power
    monkeypatch.setattr(ports.Port, "power", lambda port, waves: exact(port, waves) * (1 + 0.01 * port.outward))
    with pytest.raises(SolveError, match="not conserved"):
        solve(grating())
    monkeypatch.setattr(ElementResponse, "_absorbed", lambda *_: 1e-3)
    with pytest.raises(SolveError, match="not conserved"):
        solve(pillar(method="fem", order=2))
