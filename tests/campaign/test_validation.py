"""A fault inside a union is that of the member that was meant, for dataclasses from anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import pytest
from pydantic import Field

from neon_hpc.config.validation import validated
from neon_hpc.errors import InputError
from neon_hpc.problems import Circle, Helmholtz


@dataclass(frozen=True, kw_only=True)
class Lens:
    kind: Literal["lens"] = "lens"
    focus: float | list[float]


@dataclass(frozen=True, kw_only=True)
class Stack:
    kind: Literal["stack"] = "stack"
    parts: "Sequence[str | Lens | Stack]"


@dataclass(frozen=True, kw_only=True)
class Bench:
    optic: str | Lens | Stack | None = None
    spares: Mapping[str, Lens | Stack] = field(default_factory=dict)
    mount: tuple[str, int | Lens] | None = None
    gaps: dict[str, tuple[float, float]] | Lens | None = None
    label: Annotated[str, Field(max_length=3)] | Lens = ""


def fault(schema, data):
    with pytest.raises(InputError) as caught:
        validated(schema, data)
    return caught.value.path, str(caught.value)


@pytest.mark.parametrize(
    ("data", "path", "message"),
    [
        ({"optic": {"kind": "lense", "focus": 1}}, ("optic", "kind"), "Did you mean 'lens'?"),
        ({"optic": {"kind": "stack", "focus": 1}}, ("optic", "focus"), "Unknown key 'focus'"),
        ({"optic": {"kind": "lens"}}, ("optic", "focus"), "The key 'focus' is missing."),
        ({"optic": {"prats": []}}, ("optic", "prats"), "Did you mean 'parts'?"),
        ({"optic": {"focus": [1, "far"]}}, ("optic", "focus", 1), "Expected a number; got 'far'."),
        ({"optic": {"focus": {}}}, ("optic", "focus"), "Expected a number, or a list; got {}."),
        ({"optic": 3}, ("optic",), "Expected text, or keys and values; got 3."),
        ({"optic": {"parts": ["a", {"parts": [{"focus": "x"}]}]}}, ("optic", "parts", 1, "parts", 0, "focus"), "'x'"),
        ({"spares": {"old": {"parts": 1}}}, ("spares", "old", "parts"), "got 1."),
        ({"mount": ["post", {"focsu": 1}]}, ("mount", 1, "focsu"), "Did you mean 'focus'?"),
        ({"mount": ["post"]}, ("mount", 1), "too short"),
        ({"gaps": {"w": [1]}}, ("gaps", "w", 1), "too short"),
        ({"label": "long"}, ("label",), "at most 3 characters"),
    ],
)
def test_a_fault_is_told_at_its_place(data, path, message):
    told_path, told = fault(Bench, data)
    assert told_path == path
    assert message in told


@pytest.mark.parametrize(
    ("settings", "path", "message"),
    [
        ({"shapes": [{"radius": -1, "material": "air"}]}, ("shapes", 0, "radius"), "must not be negative"),
        ({"probes": [{"position": [0, 0]}]}, ("probes", 0, "name"), "is missing"),
        ({"solver": {"method": "cg"}}, ("solver", "method"), "Choose from: bicgstab, gmres, tfqmr."),
    ],
)
def test_without_a_kind_the_keys_say_what_was_meant(settings, path, message):
    told_path, told = fault(Helmholtz, {"wavelength": 1, **settings})
    assert told_path == path
    assert message in told


def test_a_kind_may_be_left_out():
    problem = validated(Helmholtz, {"wavelength": 1, "shapes": [{"radius": 1, "material": "air"}]})
    assert problem.shapes == (Circle(radius=1, material="air"),)
