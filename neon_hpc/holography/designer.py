"""A trained network together with the optics that it was trained for, and the file that holds both."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from neon_hpc.holography.channels import Channel, Polarisation, PolarisationEllipse, ellipse
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.library import AXES, Library
from neon_hpc.holography.objectives import Correlation, Fidelity, Focus, PlainObjectiveSettings
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.pdss import Pdss, PdssSettings
from neon_hpc.holography.unrolled import Unrolled, UnrolledSettings
from neon_hpc.networks.model_files import ModelRecord, model_bytes, opened_model
from neon_hpc.networks.precision import channels_last
from neon_hpc.networks.training import prefixed, section

BUNDLED = Path(__file__).with_name("colour.safetensors")

NetworkSettings = UnrolledSettings | PdssSettings

_NETWORKS: dict[str, type[NetworkSettings]] = {"unrolled": UnrolledSettings, "pdss": PdssSettings}
_OBJECTIVES: dict[str, type[PlainObjectiveSettings]] = {
    "fidelity": Fidelity,
    "correlation": Correlation,
    "focus": Focus,
}


def build_network(optics: Optics, settings: NetworkSettings) -> nn.Module:
    """Make an untrained network, which takes a bench and targets and gives sizes."""
    return Pdss(optics, settings) if isinstance(settings, PdssSettings) else Unrolled(optics, settings)


@dataclass(frozen=True)
class Designer:
    """A network that designs a hologram of any size in one pass.

    Attributes:
        optics: The pillars, channels and fabrication that it was trained for, and serves alone.
        settings: The kind and size of the network.
        network: The network, which takes a bench and targets and gives sizes.
        objective: What refining its designs minimises, unless another is named.
    """

    optics: Optics
    settings: NetworkSettings
    network: nn.Module
    objective: PlainObjectiveSettings

    def to_bytes(self) -> bytes:
        """Give the content of the designer's file, which holds the library too."""
        record = {
            "lattice": asdict(self.optics.library.lattice),
            "objective": asdict(self.objective),
            "channels": [_channel_record(channel) for channel in self.optics.channels],
            "fabrication": asdict(self.optics.fabrication),
            "network": asdict(self.settings),
        }
        tensors = prefixed(_library_tensors(self.optics.library), "library.")
        tensors |= prefixed(self.network.state_dict(), "network.")
        return model_bytes("designer", record, tensors)

    @classmethod
    def load(cls, path: str | Path = BUNDLED, device: torch.device | str = "cpu") -> "Designer":
        """Read a designer's file, by default that of the bundled one. Its network comes frozen.

        Raises:
            InputError: If the file is missing, damaged, or holds no designer.
        """
        with opened_model("designer", path) as (record, tensors):
            optics = _read_optics(record, section(tensors, "library."))
            settings = _NETWORKS[record["network"]["kind"]](**record["network"])
            with torch.device("meta"):  # nothing is allocated that the file does not hold
                network = build_network(optics, settings)
            network.load_state_dict(section(tensors, "network."), assign=True)
            channels_last(network.to(device))
            objective = _OBJECTIVES[record["objective"]["kind"]](**record["objective"])
            return cls(optics, settings, network.requires_grad_(False), objective)


def _channel_record(channel: Channel) -> dict[str, object]:
    return {
        "wavelength": float(channel.wavelength),
        "depth": float(channel.depth),
        "input": _angles(channel.input),
        "output": _angles(channel.output),
    }


def _angles(polarisation: Polarisation) -> dict[str, float]:
    return {name: float(angle) for name, angle in asdict(ellipse(polarisation)).items()}


def _library_tensors(library: Library) -> dict[str, Tensor]:
    """Give a library's arrays by name. A complex one has its real and imaginary parts along a last axis."""
    complex_arrays = dict(library.jones)
    if library.index_above is not None:
        complex_arrays["index_above"] = library.index_above
    arrays = {axis: getattr(library, axis).astype(float) for axis in AXES}
    arrays |= {name: np.stack([values.real, values.imag], -1) for name, values in complex_arrays.items()}
    return {name: torch.tensor(values.copy()) for name, values in arrays.items()}


def _read_optics(record: ModelRecord, library_tensors: dict[str, Tensor]) -> Optics:
    arrays = {name: values.numpy() for name, values in library_tensors.items()}
    wavelength, length, width = (arrays.pop(axis) for axis in AXES)
    jones = {name: parts[..., 0] + 1j * parts[..., 1] for name, parts in arrays.items()}
    index_above = jones.pop("index_above", None)
    library = Library(
        **record["lattice"], wavelength=wavelength, length=length, width=width, jones=jones, index_above=index_above
    )
    channels = [
        Channel(
            **channel
            | {"input": PolarisationEllipse(**channel["input"]), "output": PolarisationEllipse(**channel["output"])}
        )
        for channel in record["channels"]
    ]
    fabrication = record["fabrication"] | {"sizes": tuple(record["fabrication"]["sizes"])}
    return Optics(library, channels, Fabrication(**fabrication))
