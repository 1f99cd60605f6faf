"""The errors that users are meant to read."""

import difflib
import errno
from collections.abc import Iterable

KeyPath = tuple[str | int, ...]

# The error numbers by which a system says that a disk, or a quota on it, is full.
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class NeonError(Exception):
    """A fault whose message says all that the user needs; no traceback is shown."""


class InputError(NeonError, ValueError):
    """Bad input. `path` leads to the place in the campaign file, as far as the raiser knows it."""

    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.path = path

    def under(self, *parents: str | int) -> "InputError":
        """The same error, seen from further up the file."""
        self.path = (*parents, *self.path)
        return self


class GeometryError(InputError):
    """Sizes that describe no structure. In a sweep, only the cases with such sizes fail."""


class SolveError(NeonError):
    """A solve that gave no trustworthy number."""


class RunError(NeonError):
    """A fault that stops a whole run, and says nothing about any one case."""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """A sentence naming the choice nearest to `word`, or else the choices."""
    by_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(str(word).lower()[:100], by_case, n=1):
        return f" Did you mean '{by_case[close[0]]}'?"
    shown = list(by_case.values())
    return f" Choose from: {', '.join(shown[:25])}{', …' if len(shown) > 25 else ''}." if shown else ""
