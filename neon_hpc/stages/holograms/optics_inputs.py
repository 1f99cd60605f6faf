"""Where a stage's optics come from: its own settings, its library, a trained designer, and a model of the coupling."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.holography.coupling.model import CouplingModel, check_agrees, check_has_wavelength, check_sizes
from neon_hpc.holography.designer import BUNDLED, Designer, NetworkSettings
from neon_hpc.holography.optics import Optics
from neon_hpc.stages.base import Input
from neon_hpc.stages.designer.settings import DesignerSettings
from neon_hpc.stages.designer.task import MODEL
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.libraries import read_library
from neon_hpc.stages.holograms.setup import DesignerFile, OpticsSettings
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE
from neon_hpc.text.files import digest

COUPLING = "coupling"  # the key of its stage among the inputs
COUPLING_FILE = "model"  # the variable of that stage which names each wavelength's file
_TRAINED_ON = "designer's library"


class OpticsInputs:
    """The stages and files that one entry's optics are read from.

    If the designer is a stage of this campaign, its library is an input too. Then the entry can be checked before the
    designer is trained.

    Args:
        entry: The entry.
        settings: Its settings. What they leave out is as the designer was trained for.
        designer: The designer that it names, if any.
        coupling: The model of the coupling that it names in place of the designer's, if any.
        designer_key: The key under which it names the designer.

    Attributes:
        inputs: The stages, by key.
    """

    def __init__(
        self,
        entry: Entry,
        settings: OpticsSettings,
        designer: str | Input | DesignerFile | None,
        coupling: str | Input | None,
        designer_key: str = "designer",
    ) -> None:
        self._entry = entry
        self._settings = settings
        self._key = designer_key
        self.inputs = {"library": entry.input("library", settings.library, "results")} if settings.library else {}
        self._file: str | None = None  # the designer's, unless that comes from a stage
        self._training: DesignerSettings | None = None  # those of its stage, if that is one of this campaign
        if isinstance(designer, DesignerFile):
            self._file = designer.file
        elif self._is_bundled(designer):
            self._file = str(BUNDLED)
        elif designer:
            self._add_designer_stage(entry.input(designer_key, designer, "designer"))
        self._has_bundled_coupling = self._is_bundled(coupling)
        if coupling and not self._has_bundled_coupling:
            self.inputs[COUPLING] = entry.input(COUPLING, coupling, "coupling")

    @property
    def files(self) -> list[str]:
        """The files that are read, besides those of stages."""
        return list(dict.fromkeys(filter(None, [self._file, str(BUNDLED) if self._has_bundled_coupling else None])))

    def designer_file(self, inputs: Mapping[str, Group]) -> str | None:
        """Give the designer's file, if there is a designer."""
        return str(inputs[self._key].file(MODEL)) if self._key in self.inputs else self._file

    def designer(self, inputs: Mapping[str, Group]) -> Designer | None:
        """Read the designer, if there is one."""
        file = self.designer_file(inputs)
        with self._entry.at(self._key):
            return Designer.load(file) if file else None

    def network(self, inputs: Mapping[str, Group]) -> NetworkSettings | None:
        """Give the settings of the designer's network, if there is a designer, even before it is trained."""
        if self._training:
            return self._training.network
        designer = self.designer(inputs)
        return designer.settings if designer else None

    def wavelength_count(self) -> int:
        """Count the wavelengths, as far as that can be done before any stage has run."""
        channels = self._settings.listed_channels() or (self._training.listed_channels() if self._training else [])
        return len({channel.wavelength for channel in channels}) or 1

    def coupling_digest(self, inputs: Mapping[str, Group]) -> str | None:
        """Identify the model of the coupling that the entry names, if it names one."""
        if COUPLING in inputs:
            return inputs[COUPLING].content_digest([COUPLING_FILE])
        return digest(str(BUNDLED)) if self._has_bundled_coupling else None

    def optics(self, inputs: Mapping[str, Group]) -> Optics:
        """Give the optics, or refuse them if the designer or the coupling is for others.

        They lack a model of the coupling that is still to be learned.
        """
        if self._training and inputs[self._key].is_expected:
            trained_for: Optics | None = self._named(self._training, _TRAINED_ON, inputs, None)
        else:
            designer = self.designer(inputs)
            trained_for = designer.optics if designer else None
        # A designer's file of format 1 does not say what the pillars are made of, and its library does.
        optics = self._named(self._settings, "library" if "library" in inputs else _TRAINED_ON, inputs, trained_for)
        if trained_for:
            self._check_designer_serves(trained_for, optics, inputs)
        with self._entry.at():
            optics = optics.with_coupling(
                self._coupling(optics, inputs) or (trained_for and trained_for.coupling) or None
            )
            for model in () if self._is_library_expected(inputs) else optics.coupling.values():
                check_agrees(model, optics.library)
        return optics

    def _is_library_expected(self, inputs: Mapping[str, Group]) -> bool:
        return any(inputs[key].is_expected for key in ("library", _TRAINED_ON) if key in inputs)

    def _is_bundled(self, given: object) -> bool:
        return given == "bundled" and "bundled" not in self._entry.context.stages

    def _add_designer_stage(self, designer: Input) -> None:
        self.inputs[self._key] = designer
        if designer.store is None:
            entry = self._entry.other(designer.stage)
            with entry.at():
                self._training = entry.read(DesignerSettings)
                assert self._training.library
                self.inputs[_TRAINED_ON] = entry.input("library", self._training.library, "results")

    def _named(
        self, settings: OpticsSettings, key: str, inputs: Mapping[str, Group], trained_for: Optics | None
    ) -> Optics:
        """Give the optics that some settings name, with the library that has this key among the inputs."""
        if key in inputs:
            with self._entry.at("library"):
                library = read_library(inputs[key], self._entry.folder, is_elsewhere=bool(self.inputs[key].store))
        else:
            assert trained_for
            library = trained_for.library
        with self._entry.at():
            if not trained_for:
                return Optics(library, settings.listed_channels(), settings.fabrication)
            channels = settings.listed_channels() or trained_for.channels
            return Optics(library, channels, settings.fabrication or trained_for.fabrication)

    def _check_designer_serves(self, trained_for: Optics, optics: Optics, inputs: Mapping[str, Group]) -> None:
        if self._is_library_expected(inputs):
            trained_for, optics = _unsolved(trained_for), _unsolved(optics)
        if difference := trained_for.difference_from(optics):
            with self._entry.at(self._key):
                raise InputError(f"The designer was trained for other optics: {difference}.")

    def _coupling(self, optics: Optics, inputs: Mapping[str, Group]) -> Mapping[float, CouplingModel]:
        if COUPLING not in inputs:
            return Designer.load().optics.coupling if self._has_bundled_coupling else {}
        group = inputs[COUPLING]
        if COUPLING_FILE not in group.variables:
            raise InputError(f"'{group.record['stage']}' holds patches, and no model.", (COUPLING,))
        is_done = group.status() == DONE
        for wavelength in optics.wavelengths:
            check_has_wavelength(wavelength, group.cases.columns["wavelength"].values[is_done].tolist())
        check_sizes(group.attributes["sizes"], optics.fabrication)
        names = [] if group.is_expected else group.arrays[COUPLING_FILE].read(np.flatnonzero(is_done)).tolist()
        return {model.wavelength: model for model in map(CouplingModel.load, map(group.file, names))}


def _unsolved(optics: Optics) -> Optics:
    """Blank the Jones elements out, so that pillars which are not solved yet can be compared in all else."""
    jones = {element: np.ones_like(values) for element, values in optics.library.jones.items()}
    return Optics(replace(optics.library, jones=jones), optics.channels, optics.fabrication)
