"""A fitted network for one wavelength, with the pillars that it is for, the error that it leaves, and its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.holography.coupling.error_law import ErrorLaw
from neon_hpc.holography.coupling.network import CouplingNetwork
from neon_hpc.holography.fabrication import LENGTH_ROUNDING, Fabrication
from neon_hpc.holography.library import Library
from neon_hpc.holography.library_files import library_record, library_tensors, read_library
from neon_hpc.networks.model_files import ModelRecord, model_bytes, opened_model
from neon_hpc.networks.training import prefixed, section

_SAME_PILLARS = 1e-3  # the share by which heights and indices may differ
_LEAST_AGREEMENT = 0.95  # of two tables of the same pillars, which differ at sharp resonances
_SIZE_ROUNDING = 1e-6  # µm


@dataclass(frozen=True)
class PillarErrors:
    """The laws by which solved light differs from a prediction, for light that comes in along x.

    Attributes:
        straight: That of the light which leaves along x.
        crossed: That of the light which the pillars turn into y. No prediction has any.
    """

    straight: ErrorLaw
    crossed: ErrorLaw

    def law(self, leaving: str, incident: str) -> ErrorLaw:
        """Give the law of one Jones element, by its two axes."""
        law = self.straight if leaving == incident else self.crossed
        return law if incident == "x" else law.transposed()


@dataclass(frozen=True, eq=False)
class CouplingModel:
    """What leaves each pillar among unlike neighbours, at one wavelength.

    Attributes:
        library: The pillars, with jxx at that wavelength alone.
        sizes: The least and the greatest side of the designs that it was fitted to, in µm.
        network: The frozen network, on the CPU.
        errors: What it missed on patches that it was not fitted to.
    """

    library: Library
    sizes: tuple[float, float]
    network: CouplingNetwork
    errors: PillarErrors

    @property
    def wavelength(self) -> float:
        """The wavelength in vacuum, in µm."""
        return float(self.library.wavelength[0])

    def agreement_with(self, library: Library) -> complex:
        """Give the overlap of its pillars' jxx with those of a library, at the points of the coarser table.

        The magnitude is 1 for the same pillars, and the phase is that by which the library's reference planes differ.
        """
        tables = (self.library, library.along_x(self.wavelength))
        coarser = min(tables, key=lambda table: table.jones["jxx"].size)
        sizes = torch.cartesian_prod(*(torch.tensor(side, dtype=torch.float32) for side in coarser.sides.values()))
        for table in tables:
            low, high = torch.tensor(table.corners)
            sizes = sizes[((sizes > low - _SIZE_ROUNDING) & (sizes < high + _SIZE_ROUNDING)).all(1)]
        learned, given = (table.looked_up(self.wavelength, "jxx", sizes) for table in tables)
        return complex(torch.vdot(learned, given) / (learned.norm() * given.norm()).clamp(min=1e-30))

    def record(self) -> dict[str, object]:
        """Give what its `tensors` do not hold, as data for JSON."""
        return {"library": library_record(self.library), "sizes": list(self.sizes)}

    def tensors(self) -> dict[str, Tensor]:
        """Give its arrays by name, as safetensors takes them."""
        tensors = prefixed(library_tensors(self.library), "library.") | prefixed(self.network.state_dict(), "network.")
        for name, law in vars(self.errors).items():
            tensors |= prefixed({"gain": torch.view_as_real(law.gain), "noise": law.noise}, f"{name}.")
        return tensors

    @classmethod
    def of(cls, record: ModelRecord, tensors: dict[str, Tensor]) -> Self:
        """Undo `record` and `tensors`."""
        with torch.device("meta"):
            network = CouplingNetwork()
        network.load_state_dict(section(tensors, "network."), assign=True)
        straight, crossed = (
            ErrorLaw(torch.view_as_complex(tensors[f"{name}.gain"]), tensors[f"{name}.noise"])
            for name in ("straight", "crossed")
        )
        library = read_library(record["library"], section(tensors, "library."))
        return cls(library, tuple(record["sizes"]), network.requires_grad_(False), PillarErrors(straight, crossed))

    def to_bytes(self) -> bytes:
        """Give the content of its file."""
        return model_bytes("coupling", self.record(), self.tensors())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read its file, or raise an InputError if that is missing or damaged."""
        with opened_model("coupling", path) as (record, tensors):
            return cls.of(record, tensors)


def model_for(wavelength: float, models: Mapping[float, CouplingModel]) -> CouplingModel:
    """Pick the model of a wavelength, or raise an InputError if there is none."""
    check_has_wavelength(wavelength, list(models))
    return models[min(models, key=lambda held: abs(held - wavelength))]


def check_has_wavelength(wavelength: float, learned: list[float]) -> None:
    """Refuse a wavelength that is not among those at which a coupling is learned."""
    if not np.isclose(learned, wavelength, rtol=1e-6, atol=0).any():
        held = ", ".join(f"{value:g}" for value in learned)
        raise InputError(f"The coupling lacks the wavelength {wavelength:g} µm. It has {held}.", ("coupling",))


def check_serves(model: CouplingModel, library: Library, fabrication: Fabrication) -> None:
    """Refuse a model that was learned for other pillars, or for a narrower range of sizes."""
    learned, wanted = (pillars.stack_at(model.wavelength) for pillars in (model.library, library))
    is_alike = wanted is None or (learned is not None and np.allclose(learned, wanted, rtol=_SAME_PILLARS))
    if not is_alike or model.library.lattice != library.lattice:
        raise InputError(
            "The coupling was learned for other pillars: their period, footprint, height or materials differ.",
            ("coupling",),
        )
    check_sizes(model.sizes, fabrication)


def check_agrees(model: CouplingModel, library: Library) -> None:
    """Refuse a model whose pillars give other light than the library's, whatever either says that they are."""
    if (agreement := abs(model.agreement_with(library))) < _LEAST_AGREEMENT:
        raise InputError(
            f"The coupling was learned for other pillars: at {model.wavelength:g} µm, the overlap of their light with "
            f"this library's is only {agreement:.2f}.",
            ("coupling",),
        )


def check_sizes(learned: Sequence[float], fabrication: Fabrication) -> None:
    """Refuse a range of sizes that reaches beyond the one for which a coupling is learned."""
    (low, high), (least, greatest) = learned, fabrication.sizes
    if least < low - LENGTH_ROUNDING or greatest > high + LENGTH_ROUNDING:
        raise InputError(
            f"The coupling was learned for sides of {low:g} to {high:g} µm, and these reach from {least:g} to "
            f"{greatest:g}.",
            ("coupling",),
        )
