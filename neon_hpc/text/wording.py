"""Parts of messages."""

from collections.abc import Sequence

MAX_LISTED = 20


def listed(items: Sequence[object]) -> str:
    """Give the items with commas between them. Of a long list, give the first ones and the number of the rest."""
    shown = ", ".join(map(str, items[:MAX_LISTED]))
    return shown if len(items) <= MAX_LISTED else f"{shown} and {len(items) - MAX_LISTED:,} more"
