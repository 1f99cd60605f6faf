"""Small layouts, and rows for them."""

import numpy as np

from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.writer import Rows

BULKY = Variable(dims=("point",), shape=(2000,))


def line(values, variables=None, **others):
    """Cases along the parameter x, with the output y unless other variables are given."""
    cases = Cases({"x": len(values)}, {"x": Column(("x",), np.array(values, float))})
    return Layout({"version": 1}, cases, variables or {"y": Variable()}, **others)


def done(*numbers, **more):
    """Rows in which y is ten times the case's number."""
    numbers = np.array(numbers)
    return Rows(numbers, {"y": 10.0 * numbers, "seconds": np.ones(len(numbers)), **more})


def stored(group, name="y"):
    return group.arrays[name].read(np.arange(group.count))
