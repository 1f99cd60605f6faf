"""What stands in plain data for a value that depends on a case's parameters: arithmetic, or text with ${name}."""

import cmath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from neon_hpc.errors import GeometryError, InputError, KeyPath
from neon_hpc.text.expressions import Expression
from neon_hpc.text.files import Folder
from neon_hpc.text.trees import leaves

NAME_IN_TEXT = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Text:
    """Text in which ${name} stands for a parameter. With a `folder`, it is a path that starts there."""

    pattern: str
    folder: Folder | None = None

    @property
    def names(self) -> set[str]:
        """The parameters that a call must give values for."""
        return set(NAME_IN_TEXT.findall(self.pattern))

    def __call__(self, values: Mapping[str, object]) -> str:
        """Give the text for the `values` of its parameters, or the path to read if it names a file."""
        text = NAME_IN_TEXT.sub(lambda match: str(values[match[1]]), self.pattern)
        return text if self.folder is None else self.folder.locate(text)

    def canonical(self) -> str:
        """Give what counts for an identity. A file counts by its content alone, so its path is left out."""
        return self.pattern if self.folder is None else "a file"


Placeholder = Expression | Text


def value_of(placeholder: Placeholder, values: Mapping[str, object], path: KeyPath) -> object:
    """Work out a placeholder that stands at `path`.

    Raises:
        GeometryError: It has no finite value for these parameters. Other cases may still have one.
    """
    try:
        value = placeholder(values)
    except InputError as error:
        raise GeometryError(str(error), path) from None
    if isinstance(placeholder, Expression) and isinstance(value, float | complex):
        if not cmath.isfinite(value):
            raise GeometryError(f"'{placeholder.text}' comes to {value}.", path)
        return complex(value) if isinstance(value, complex) else float(value)
    if isinstance(placeholder, Expression) and hasattr(value, "isfinite") and not value.isfinite().all():
        raise GeometryError(f"'{placeholder.text}' is not finite for some of the values of its parameters.", path)
    return value


def placeholders_in(node: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Placeholder]]:
    """Give each placeholder in nested dicts and lists, with the keys that lead to it after `path`."""
    for place, leaf in leaves(node, path):
        if isinstance(leaf, Placeholder):
            yield place, leaf


def filled(node: object, values: Mapping[str, object], path: KeyPath = ()) -> Any:
    """Give a copy of nested dicts and lists, with each placeholder's value in its place."""
    if isinstance(node, dict):
        return {key: filled(value, values, (*path, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [filled(value, values, (*path, index)) for index, value in enumerate(node)]
    return value_of(node, values, path) if isinstance(node, Placeholder) else node
