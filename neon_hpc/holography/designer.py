"""A trained network together with the optics that it was trained for, and the file that holds both."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neon_hpc.holography.channels import Channel, Ellipse, ellipse
from neon_hpc.holography.fabrication import Fabrication
from neon_hpc.holography.library import AXES, Library
from neon_hpc.holography.objectives import Correlation, Fidelity, Focus
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.pdss import Pdss, PdssSettings
from neon_hpc.holography.unrolled import Unrolled, UnrolledSettings
from neon_hpc.networks.model_files import model_bytes, opened_model
from neon_hpc.networks.training import prefixed, section

BUNDLED = Path(__file__).with_name("colour.safetensors")

_OBJECTIVES: dict[str, Any] = {"fidelity": Fidelity, "correlation": Correlation, "focus": Focus}

NetworkSettings = UnrolledSettings | PdssSettings


def build_network(optics: Optics, settings: NetworkSettings) -> nn.Module:
    return Pdss(optics, settings) if isinstance(settings, PdssSettings) else Unrolled(optics, settings)


def described(channel: Channel) -> dict[str, Any]:
    ends = {
        key: {k: float(v) for k, v in asdict(ellipse(getattr(channel, key))).items()} for key in ("input", "output")
    }
    return {"wavelength": float(channel.wavelength), "depth": float(channel.depth), **ends}


@dataclass(frozen=True)
class Designer:
    """`objective` is what refining its designs minimises, unless another is named."""

    optics: Optics
    settings: NetworkSettings
    network: nn.Module
    objective: Fidelity | Correlation | Focus

    def to_bytes(self) -> bytes:
        library = self.optics.library
        arrays = {axis: getattr(library, axis).astype(float) for axis in AXES}
        medium = {} if library.index_above is None else {"index_above": library.index_above}
        arrays |= {name: np.stack([values.real, values.imag], -1) for name, values in (library.jones | medium).items()}
        tensors = {f"library.{name}": torch.tensor(values.copy()) for name, values in arrays.items()}
        tensors |= prefixed(self.network.state_dict(), "network.")
        record = {
            "lattice": asdict(library.lattice),
            "objective": asdict(self.objective),
            "channels": list(map(described, self.optics.channels)),
            "fabrication": asdict(self.optics.fabrication),
            "network": asdict(self.settings),
        }
        return model_bytes("designer", record, tensors)

    @classmethod
    def load(cls, path: str | Path = BUNDLED, device: torch.device | str = "cpu") -> "Designer":
        with opened_model("designer", path) as (record, tensors):
            return cls._assembled(record, tensors, device)

    @classmethod
    def _assembled(cls, record: dict[str, Any], tensors: dict[str, Tensor], device: torch.device | str) -> "Designer":
        arrays = {name: value.numpy() for name, value in section(tensors, "library.").items()}
        axes: dict[str, Any] = {axis: arrays.pop(axis) for axis in AXES}
        jones = {name: parts[..., 0] + 1j * parts[..., 1] for name, parts in arrays.items()}
        index_above = jones.pop("index_above", None)
        library = Library(**record["lattice"], jones=jones, index_above=index_above, **axes)
        channels = [Channel(**c | {key: Ellipse(**c[key]) for key in ("input", "output")}) for c in record["channels"]]
        fabrication = Fabrication(**record["fabrication"] | {"sizes": tuple(record["fabrication"]["sizes"])})
        optics = Optics(library, channels, fabrication)
        settings = (PdssSettings if record["network"]["kind"] == "pdss" else UnrolledSettings)(**record["network"])
        with torch.device("meta"):  # nothing is allocated that the file does not hold
            network = build_network(optics, settings)
        network.load_state_dict(section(tensors, "network."), assign=True)
        network = network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        objective = _OBJECTIVES[record["objective"]["kind"]](**record["objective"])
        return cls(optics, settings, network.requires_grad_(False), objective)
