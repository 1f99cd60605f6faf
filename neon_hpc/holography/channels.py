"""What a hologram shows, and under which light."""

import cmath
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from neon_hpc.errors import InputError, suggestion

MAX_CHANNELS = 256
NO_LIGHT = 1e-9  # a weight of a Jones element that is below this is zero but for rounding
# θ and δ of (cos θ, sin θ exp(iδ)). L turns from x to y: anticlockwise, for one who faces the oncoming light.
NAMED_POLARISATIONS = {"H": (0, 0), "V": (90, 0), "D": (45, 0), "A": (-45, 0), "L": (45, 90), "R": (45, -90)}

Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class PolarisationEllipse:
    """The polarisation whose Jones vector is (cos θ, sin θ exp(iδ)).

    Attributes:
        theta: The angle θ that shares the amplitude between x and y, in degrees.
        delta: The phase δ by which y lags behind x, in degrees.
    """

    theta: float
    delta: float = 0


Polarisation = str | PolarisationEllipse


def ellipse(polarisation: Polarisation) -> PolarisationEllipse:
    """Give the angles of a polarisation, which may be named by a letter of either case."""
    if isinstance(polarisation, PolarisationEllipse):
        return polarisation
    if polarisation.upper() not in NAMED_POLARISATIONS:
        hint = suggestion(polarisation, NAMED_POLARISATIONS)
        raise InputError(f"Unknown polarisation '{polarisation}'.{hint} Or give {{theta: …, delta: …}}.")
    theta, delta = NAMED_POLARISATIONS[polarisation.upper()]
    return PolarisationEllipse(theta=theta, delta=delta)


def label(polarisation: Polarisation) -> str:
    """Name a polarisation by its letter, or by its angles if it has none."""
    state = ellipse(polarisation)
    for name, angles in NAMED_POLARISATIONS.items():
        if angles == (state.theta, state.delta):
            return name
    return f"theta={state.theta:g},delta={state.delta:g}"


def jones_vector(polarisation: Polarisation) -> tuple[complex, complex]:
    """Give the amplitudes along x and y of unit light. They are rounded, so that V has exactly none along x."""
    state = ellipse(polarisation)
    theta = math.radians(state.theta)
    along_x = complex(round(math.cos(theta), 15))
    along_y = round(math.sin(theta), 15) * cmath.exp(1j * math.radians(state.delta))
    return along_x, along_y


class PicturePlane(NamedTuple):
    """A wavelength and a depth, in µm. The channels that share them differ only in their polarisations."""

    wavelength: float
    depth: float


@dataclass(frozen=True, kw_only=True)
class Channel:
    """One picture of a hologram.

    Attributes:
        wavelength: The light's wavelength in vacuum, in µm.
        depth: The distance from the pillars to the picture, in µm.
        input: The polarisation in which the light comes in: H, V, D, A, L, R or a `PolarisationEllipse`.
        output: The polarisation that the analyser before the picture passes.
    """

    wavelength: float
    depth: float
    input: Polarisation = "H"
    output: Polarisation = "H"

    def __post_init__(self) -> None:
        for key in ("wavelength", "depth"):
            if not 0 < getattr(self, key) < math.inf:
                raise InputError(f"{key} must be above zero; got {getattr(self, key):g}.", (key,))
        if max(map(abs, self.weights)) < NO_LIGHT:
            raise InputError(
                f"No light passes from {label(self.input)} to {label(self.output)}: these pillars do not turn it.",
                ("output",),
            )

    @property
    def plane(self) -> PicturePlane:
        """The wavelength and depth, which channels must share to have one brightness gain."""
        return PicturePlane(self.wavelength, self.depth)

    @property
    def weights(self) -> tuple[complex, complex]:
        """The factors of Jxx and Jyy in the amplitude that is seen, output† · diag(Jxx, Jyy) · input."""
        in_x, in_y = jones_vector(self.input)
        out_x, out_y = jones_vector(self.output)
        return out_x.conjugate() * in_x, out_y.conjugate() * in_y

    def __str__(self) -> str:
        return f"{self.wavelength * 1000:g} nm {label(self.input)}→{label(self.output)} at {self.depth:g} µm"


@dataclass(frozen=True, kw_only=True)
class ChannelProduct:
    """A channel for every combination of these values. With no `output`, light is seen as it came in."""

    wavelength: float | list[float]
    depth: float | list[float]
    input: Polarisation | list[Polarisation] = "H"
    output: Polarisation | list[Polarisation] | None = None

    def __post_init__(self) -> None:
        self.channels()  # refuses a combination that is no channel

    def channels(self) -> list[Channel]:
        """List the combinations. Depths vary slowest, then wavelengths and inputs, and outputs fastest."""
        depths: list[float] = _listed(self.depth)
        wavelengths: list[float] = _listed(self.wavelength)
        inputs: list[Polarisation] = _listed(self.input)
        outputs = self.output if isinstance(self.output, list) else [self.output]
        _check_count(len(depths) * len(wavelengths) * len(inputs) * len(outputs))
        return [
            Channel(wavelength=wavelength, depth=depth, input=incoming, output=outgoing or incoming)
            for depth, wavelength, incoming in itertools.product(depths, wavelengths, inputs)
            for outgoing in outputs
        ]


def check_channels(channels: Sequence[Channel]) -> None:
    """Refuse no channels, too many, or one that is listed twice."""
    _check_count(len(channels))
    names = list(map(str, channels))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The channel {repeated[0]} is listed twice.")


def _listed(value: Item | list[Item]) -> list[Item]:
    return value if isinstance(value, list) else [value]


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_CHANNELS:
        raise InputError(f"There must be 1 to {MAX_CHANNELS} channels; got {count:,}.")
