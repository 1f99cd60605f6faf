"""The errors that users are meant to read."""

import difflib
import errno
from collections.abc import Iterable

# The keys and list indices that lead from the top of a file to one of its values.
KeyPath = tuple[str | int, ...]

# The error numbers by which a system says that a disk, or a quota on it, is full.
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

_MAX_COMPARED_CHARACTERS = 100
_MAX_CHOICES_SHOWN = 25


class NeonError(Exception):
    """A fault whose message says all that the user needs; no traceback is shown."""


class InputError(NeonError, ValueError):
    """Bad input.

    Attributes:
        path: The keys that lead to the place in the campaign file, as far as the raiser knows them.
    """

    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.path = path

    def under(self, *parents: str | int) -> "InputError":
        """Put `parents` before the path, and give this same error, to be raised from further up the file."""
        self.path = (*parents, *self.path)
        return self


class GeometryError(InputError):
    """Sizes that describe no structure. In a sweep, only the cases with such sizes fail."""


class SolveError(NeonError):
    """A solve that gave no trustworthy number."""


class RunError(NeonError):
    """A fault that stops a whole run, and says nothing about any one case."""


def guess(word: object, choices: Iterable[str]) -> str:
    """Give a sentence, after a space, that names the choice nearest to `word`. It is empty if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).lower()[:_MAX_COMPARED_CHARACTERS], by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Give a sentence, after a space, that names the choice nearest to `word`, or else lists the choices."""
    distinct = list({choice.lower(): choice for choice in choices}.values())
    if not distinct:
        return ""
    shown = ", ".join(distinct[:_MAX_CHOICES_SHOWN])
    if len(distinct) > _MAX_CHOICES_SHOWN:
        shown += ", …"
    return guess(word, distinct) or f" Choose from: {shown}."
