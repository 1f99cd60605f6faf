"""What keeps the source readable, and that ruff cannot hold."""

import ast
import inspect
import re
from collections import Counter

import pytest

import neon_hpc
from tests.helpers import ROOT

SOURCES = [path.read_text(encoding="utf-8") for path in (ROOT / "neon_hpc").rglob("*.py")]
NODES = [node for source in SOURCES for node in ast.walk(ast.parse(source))]


def test_any_stands_at_most_150_times():
    assert 0 < sum(len(re.findall(r"\bAny\b", source)) for source in SOURCES) <= 150


def test_no_class_name_means_two_things():
    counts = Counter(node.name.lstrip("_") for node in NODES if isinstance(node, ast.ClassDef))
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_variable_has_a_name_that_says_nothing():
    names = {node.id for node in NODES if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    assert "case" in names and not names & {"own", "found"}


@pytest.mark.parametrize("name", [name for name in neon_hpc.__all__ if name.islower()])
def test_help_describes_every_argument_of_a_public_function(name):
    function = getattr(neon_hpc, name)
    described = inspect.getdoc(function)
    assert [argument for argument in inspect.signature(function).parameters if f"{argument}:" not in described] == []
    assert "Returns:" in described or inspect.signature(function).return_annotation is None
