"""A trained network together with the optics that it was trained for, and the file that holds both."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from neon_hpc.holography.channels import Channel, Polarisation, PolarisationEllipse, ellipse
from neon_hpc.holography.coupling.model import CouplingModel
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.library_files import library_record, library_tensors, read_library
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
        optics: The pillars, channels and fabrication that it was trained for, and serves alone, with any model of the
            coupling that it was trained with.
        settings: The kind and size of the network.
        network: The network, which takes a bench and targets and gives sizes.
        objective: What refining its designs minimises, unless another is named.
    """

    optics: Optics
    settings: NetworkSettings
    network: nn.Module
    objective: PlainObjectiveSettings

    def to_bytes(self) -> bytes:
        """Give the content of the designer's file, which holds the library and the coupling too."""
        record = {
            "lattice": library_record(self.optics.library),
            "objective": asdict(self.objective),
            "channels": [_channel_record(channel) for channel in self.optics.channels],
            "fabrication": asdict(self.optics.fabrication),
            "network": asdict(self.settings),
            "coupling": [model.record() for model in self.optics.coupling.values()],
        }
        tensors = prefixed(library_tensors(self.optics.library), "library.")
        tensors |= prefixed(self.network.state_dict(), "network.")
        for number, model in enumerate(self.optics.coupling.values()):
            tensors |= prefixed(model.tensors(), f"coupling.{number}.")
        return model_bytes("designer", record, tensors)

    @classmethod
    def load(cls, path: str | Path = BUNDLED, device: torch.device | str = "cpu") -> "Designer":
        """Read a designer's file, by default that of the bundled one. Its network comes frozen.

        Raises:
            InputError: If the file is missing, damaged, or holds no designer.
        """
        with opened_model("designer", path) as (record, tensors):
            optics = _read_optics(record, tensors)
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


def _read_optics(record: ModelRecord, tensors: dict[str, Tensor]) -> Optics:
    library = read_library(record["lattice"], section(tensors, "library."))
    models = [
        CouplingModel.of(of_model, section(tensors, f"coupling.{number}."))
        for number, of_model in enumerate(record.get("coupling", []))  # files of format 1 have none
    ]
    channels = [
        Channel(
            **channel
            | {"input": PolarisationEllipse(**channel["input"]), "output": PolarisationEllipse(**channel["output"])}
        )
        for channel in record["channels"]
    ]
    fabrication = record["fabrication"] | {"sizes": tuple(record["fabrication"]["sizes"])}
    return Optics(library, channels, Fabrication(**fabrication), {model.wavelength: model for model in models})
