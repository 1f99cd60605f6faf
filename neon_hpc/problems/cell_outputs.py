"""The names of what a solve of a periodic cell gives.

The first letter of an amplitude is `j` for transmission or `r` for reflection. Then come the polarisation that leaves
and the one that comes in. Off the normal, x stands for p and y for s.

An output by order has two axes, m and n, of odd lengths, with order (0, 0) in the middle. They reach the highest |m|
and |n| that propagate in either half-space. An output by layer has one axis, from the lowest layer up.
"""

AXES = "xy"
POWERS = ("transmittance", "reflectance", "absorptance")

AMPLITUDES = tuple(f"{side}{leaving}{incident}" for side in "jr" for leaving in AXES for incident in AXES)
SHARES = tuple(f"{power}_{incident}" for power in POWERS for incident in AXES)
AMPLITUDES_BY_ORDER = tuple(f"{name}_orders" for name in AMPLITUDES)
SHARES_BY_ORDER = tuple(f"{side}_orders_{incident}" for side in ("transmitted", "reflected") for incident in AXES)
BY_ORDER = (*SHARES_BY_ORDER, *AMPLITUDES_BY_ORDER)
BY_LAYER = tuple(f"layer_absorptance_{incident}" for incident in AXES)

OUTPUTS: dict[str, type[float] | type[complex]] = {
    name: complex if name in (*AMPLITUDES, *AMPLITUDES_BY_ORDER) else float
    for name in (*AMPLITUDES, *SHARES, *BY_ORDER, *BY_LAYER)
}


def incident_of(name: str) -> str:
    """Give the incident polarisation that an output is for."""
    return name.removesuffix("_orders")[-1]
