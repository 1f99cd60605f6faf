"""What a hologram shows, and under which light."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

from neon_hpc.errors import InputError, suggestion

MAX_CHANNELS = 256
# θ and δ of (cos θ, sin θ exp(iδ)). L turns from x to y: anticlockwise, for one who faces the oncoming light.
NAMED = {"H": (0, 0), "V": (90, 0), "D": (45, 0), "A": (-45, 0), "L": (45, 90), "R": (45, -90)}


@dataclass(frozen=True, kw_only=True)
class Ellipse:
    """The Jones vector (cos θ, sin θ exp(iδ)), in degrees."""

    theta: float
    delta: float = 0


Polarisation = str | Ellipse


def ellipse(polarisation: Polarisation) -> Ellipse:
    if isinstance(polarisation, Ellipse):
        return polarisation
    if polarisation.upper() not in NAMED:
        raise InputError(
            f"Unknown polarisation '{polarisation}'.{suggestion(polarisation, NAMED)} Or give {{theta: …, delta: …}}."
        )
    theta, delta = NAMED[polarisation.upper()]
    return Ellipse(theta=theta, delta=delta)


def label(polarisation: Polarisation) -> str:
    state = ellipse(polarisation)
    names = [name for name, angles in NAMED.items() if angles == (state.theta, state.delta)]
    return names[0] if names else f"theta={state.theta:g},delta={state.delta:g}"


def jones_vector(polarisation: Polarisation) -> tuple[complex, complex]:
    state = ellipse(polarisation)
    theta, delta = math.radians(state.theta), math.radians(state.delta)
    return complex(round(math.cos(theta), 15)), round(math.sin(theta), 15) * cmath.exp(1j * delta)


@dataclass(frozen=True, kw_only=True)
class Channel:
    """One picture: light of `wavelength` comes in as `input`, and is seen through `output` at `depth`."""

    wavelength: float
    depth: float
    input: Polarisation = "H"
    output: Polarisation = "H"

    def __post_init__(self) -> None:
        for key in ("wavelength", "depth"):
            if not 0 < getattr(self, key) < math.inf:
                raise InputError(f"{key} must be above zero; got {getattr(self, key):g}.", (key,))
        if max(map(abs, self.weights)) < 1e-9:
            raise InputError(
                f"No light passes from {label(self.input)} to {label(self.output)}: these pillars do not turn it.",
                ("output",),
            )

    @property
    def weights(self) -> tuple[complex, complex]:
        """Of Jxx and Jyy in the amplitude that is seen."""
        (in_x, in_y), (out_x, out_y) = jones_vector(self.input), jones_vector(self.output)
        return out_x.conjugate() * in_x, out_y.conjugate() * in_y

    def __str__(self) -> str:
        return f"{self.wavelength * 1000:g} nm {label(self.input)}→{label(self.output)} at {self.depth:g} µm"


@dataclass(frozen=True, kw_only=True)
class ChannelProduct:
    """Every combination: depths vary slowest and outputs fastest. With no `output`, each input is its own."""

    wavelength: float | list[float]
    depth: float | list[float]
    input: Polarisation | list[Polarisation] = "H"
    output: Polarisation | list[Polarisation] | None = None

    def __post_init__(self) -> None:
        self.channels()

    def channels(self) -> list[Channel]:
        depths, wavelengths, inputs, outputs = (
            value if isinstance(value, list) else [value]
            for value in (self.depth, self.wavelength, self.input, self.output)
        )
        _check_count(len(depths) * len(wavelengths) * len(inputs) * len(outputs))
        return [
            Channel(wavelength=wavelength, depth=depth, input=incoming, output=outgoing or incoming)  # type: ignore[arg-type]
            for depth in depths
            for wavelength in wavelengths
            for incoming in inputs
            for outgoing in outputs
        ]


def check_channels(channels: Sequence[Channel]) -> None:
    _check_count(len(channels))
    names = list(map(str, channels))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The channel {repeated[0]} is listed twice.")


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_CHANNELS:
        raise InputError(f"There must be 1 to {MAX_CHANNELS} channels; got {count:,}.")
