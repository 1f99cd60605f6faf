"""What every part of a campaign file is read with: its variables, its folder, and the lines that errors name."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from neon_hpc.config.document import Document
from neon_hpc.errors import KeyPath
from neon_hpc.text.files import Folder
from neon_hpc.text.resolver import Resolver

log = logging.getLogger(__name__)

# The keys and values of one entry under `problems` or `stages`, as they were typed.
Written = dict[str, Any]


@dataclass(frozen=True)
class Context:
    """A campaign file whose variables have been worked out.

    Attributes:
        document: The file, which knows the line of each key.
        folder: Where its relative paths start.
        variables: The value of each variable.
        typed_variables: The same as they were written, with their units.
        stages: The entries under `stages`.
        notes: What the user has been told is not used.
    """

    document: Document
    folder: Folder
    variables: Mapping[str, object]
    typed_variables: Mapping[str, object]
    stages: Mapping[str, Written]
    notes: list[str] = field(default_factory=list)

    def note(self, message: str, path: KeyPath) -> None:
        """Tell the user, once, of something that they wrote or named at this place and that is not used."""
        placed = str(self.document.error(message, path))
        if placed not in self.notes:
            self.notes.append(placed)
            log.warning("Note: %s", placed)

    def resolver(self, parameters: Collection[str] = (), *, keeps_quoted_text: bool = False) -> Resolver:
        """Give a resolver that knows the variables, and leaves placeholders for these parameters."""
        resolver = Resolver(self.variables, parameters, self.folder)
        resolver.keeps_quoted_text = keeps_quoted_text
        return resolver
