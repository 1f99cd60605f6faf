"""The Python classes check their arguments as a campaign file's keys are checked."""

import dataclasses
import inspect
import re

import numpy as np
import pytest
import torch

from neon_hpc import problems, solve
from neon_hpc.errors import InputError
from neon_hpc.problems import (
    Absorber,
    Circle,
    Footprint,
    Helmholtz,
    IterativeSolver,
    LineProbe,
    Material,
    Pixels,
    PointSource,
    Polygon,
    Rectangle,
)
from tests.physics.references import grating, pillar

ROD = Circle(radius=0.1, material="Si")
SPANS = {"x": (0, 1), "y": (0, 1)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Footprint(kind="square", length=0.1, width=0.1), "kind must be 'rectangle' or 'ellipse' or 'cross'"),
        (lambda: pillar(method="RCWA"), "Did you mean 'rcwa'"),
        (lambda: grating(solver="superlu"), "solver must be"),
        (lambda: Pixels(values=[[1, 2]], axes="XY", **SPANS), "Did you mean 'xy'"),
        (lambda: Pixels(values=np.ma.masked_equal([[1, 2]], 2), **SPANS), "masked"),
        (lambda: Pixels(values=[[[1]], [[2]]], layer=0.5, **SPANS), "layer must be a whole number"),
        (lambda: Helmholtz(wavelength=1 + 0.1j), "wavelength must be a finite real number"),
        (lambda: Helmholtz(wavelength=torch.tensor(1j)), "wavelength must be a finite real number"),
        (lambda: Helmholtz(wavelength="532 nm"), "wavelength must be a finite real number"),
        (lambda: Helmholtz(wavelength=1, shapes=ROD), "shapes must be a list"),
        (lambda: Helmholtz(wavelength=1, probes=(PointSource(position=(0, 0)),)), "probes must be"),
        (lambda: Helmholtz(wavelength=1, below=1.45), r"Material\(index=1.45\)"),
        (lambda: Rectangle(y=(0, 1, 2), material="Si"), "y must be a pair"),
        (lambda: Circle(center=(0, np.nan), radius=1, material="Si"), "center must be a pair"),
        (lambda: LineProbe(name="cut", y=0, samples=2.5), "samples must be a whole number"),
        (lambda: Absorber(kind="PML"), "Did you mean 'pml'"),
        (lambda: IterativeSolver(method="cg"), "method must be"),
        (lambda: Material(index="1.5"), "index must be a finite number"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_lists_arrays_and_numpy_s_numbers_stand_for_tuples_and_floats():
    corners = np.array([[-0.2, 0], [0.2, 0], [0.2, 0.3], [-0.2, 0.3]])
    ridge = Polygon(vertices=corners, material=Material(epsilon=np.int64(12)))
    assert grating(shapes=[ridge], angle=np.float32(10)) == grating(as_polygon=True)


def test_elements_take_a_tensor_of_pixels_as_its_numbers():
    def t(values):
        return solve(grating(shapes=(Pixels(x=(0, 0.9), y=(0, 0.3), values=values),)))["t"]

    assert t(torch.tensor([[1.0, 4, 2]], requires_grad=True)) == t([[1, 4, 2]])


@pytest.mark.parametrize("name", problems.__all__)
def test_help_describes_every_field_and_its_default(name):
    documented = getattr(problems, name)
    entries = {}
    for owner in reversed(documented.__mro__):
        attributes = inspect.getdoc(owner).partition("Attributes:")[2]
        _, *parts = re.split(r"^    (\w+): ", attributes, flags=re.MULTILINE)
        entries |= dict(zip(parts[::2], parts[1::2], strict=True))
    assert list(entries) == [field.name for field in dataclasses.fields(documented)]
    for field in dataclasses.fields(documented):
        default = re.search(r"(?:Default:|Always)\s(.*)", entries[field.name], flags=re.DOTALL)
        assert bool(default) == (field.default is not dataclasses.MISSING), field.name
        if isinstance(field.default, str):
            assert default[1].startswith(f'"{field.default}"'), field.name
