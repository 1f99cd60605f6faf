"""A check that the settings of several hologram classes share."""

from neon_hpc.errors import InputError


def check_between(owner: object, key: str, low: float, high: float) -> None:
    """Refuse a setting of `owner` that lies outside the range, whose ends are allowed."""
    value = getattr(owner, key)
    if not low <= value <= high:
        raise InputError(f"{key} must lie between {low:g} and {high:g}; got {value:g}.", (key,))
