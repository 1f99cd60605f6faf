"""The types that a user's function declares for its arguments, read from its source."""

from typing import Any

from neon_hpc.stages.sweep.python.arguments import declared_types
from neon_hpc.stages.sweep.python.problem import locate_function
from neon_hpc.text.files import Folder


def argument_types(function: str, folder: Folder) -> tuple[dict[str, Any], list[str]]:
    """Give the type of each argument, and the names of those that have a default. Refuse a function that is missing."""
    locate_function(function, folder)
    return declared_types(function, folder)
