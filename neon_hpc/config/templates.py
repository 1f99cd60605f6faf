"""From a problem as a group or a model's file records it, back to its template."""

from collections.abc import Mapping
from typing import Any

from neon_hpc.arrays import Values
from neon_hpc.config.validation import validated
from neon_hpc.solvers.base import problem_class
from neon_hpc.text.field_types import FieldType
from neon_hpc.text.files import Folder
from neon_hpc.text.placeholders import filled, placeholders_in
from neon_hpc.text.resolver import Resolver
from neon_hpc.text.template import Template


def stored_template(problem: Mapping[str, object], folder: Folder, case: Values) -> Template[Any]:
    """Give the template of a solver's problem.

    Args:
        problem: The problem as `Template.described` gave it.
        folder: Where the files that it names are to be found.
        case: One value for each of its parameters, from which the template's example is made.
    """
    schema = problem_class(str(problem["kind"]))
    tree = Resolver({}, case, folder).resolve(dict(problem), FieldType((schema,)))
    return Template(validated(schema, filled(tree, case)), dict(placeholders_in(tree)))
