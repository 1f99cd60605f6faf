"""What the stages that make designs share: their settings, and how a design follows from them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from neon_hpc.errors import InputError
from neon_hpc.holography.designing import Method
from neon_hpc.holography.objectives import Fidelity, Focus, ObjectiveSettings
from neon_hpc.holography.optics import Optics
from neon_hpc.holography.targets import check_size
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.base import Input
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.design_job import DesignJob
from neon_hpc.stages.holograms.optics_inputs import OpticsInputs
from neon_hpc.stages.holograms.setup import (
    VERSION,
    BoundObjective,
    BoundTargets,
    DesignerFile,
    OpticsSettings,
    source_of,
)
from neon_hpc.stages.holograms.sources import Size
from neon_hpc.stages.holograms.target_settings import FromFoci, FromStage, TargetSettings
from neon_hpc.stages.resources import Resources
from neon_hpc.store.group import Group
from neon_hpc.text.files import digest


@dataclass(frozen=True, kw_only=True)
class DesigningSettings(Method, OpticsSettings):
    """How holograms or lenses are made for given targets.

    Attributes:
        designer: The network that gives the first sizes: a `designer` stage, a file, or 'bundled'. Without one, they
            are chosen from the library.
        targets: What is to be shown: the name of a `pictures` stage, or a kind of target.
        size: The width and height of a design, in pillars. By default it is that of the stage's pictures.
        objective: What is minimised. By default it is `focus` for foci, else the designer's, else `fidelity`.
        seed: The seed of the fabrication's noise, and of whatever else is drawn at random.
        resources: What each worker gets.
    """

    designer: str | Input | DesignerFile | None = None
    targets: str | TargetSettings
    size: Size | None = None
    objective: ObjectiveSettings | None = None
    seed: int = 0
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole(self, "seed", 0, 2**31)
        if self.size:
            check_size(*self.size)
        self.resources.check_one_process("A design")
        if self.designer is None:
            self.check_complete()
            if self.fine_tune:
                raise InputError("Only a designer can be fine-tuned. Did you mean 'refine'?", ("fine_tune",))
        elif self.gather:
            raise InputError("gather is for designs without a designer, which has its own.", ("gather",))

    def method(self) -> Method:
        """Give those of the settings that say how much work goes into one design."""
        return Method(**{field.name: getattr(self, field.name) for field in fields(Method)})


class Designing:
    """What one entry's designs are made from.

    Args:
        entry: The entry.
        settings: Its settings.
        coupling: The model of the coupling that it names, if any.

    Attributes:
        origins: Where its optics come from.
        source: Where its targets come from.
        inputs: All stages that it reads, by key.
        files: All other files that it reads.
    """

    def __init__(self, entry: Entry, settings: DesigningSettings, coupling: str | Input | None = None) -> None:
        self._entry = entry
        self._settings = settings
        self.origins = OpticsInputs(entry, settings, settings.designer, coupling)
        self.inputs = dict(self.origins.inputs)
        self.source = source_of(entry, "targets", settings.targets, self.inputs)
        if settings.size is None and not isinstance(self.source, FromStage):
            raise InputError("Say how many pillars a design has, width first, as in 'size: [600, 600]'.")
        with entry.at("objective"):
            self._objective = BoundObjective(settings.objective, entry.folder) if settings.objective else None
        self.files = [*(self._objective.files if self._objective else []), *self.source.paths(), *self.origins.files]

    def checked_optics(self, inputs: Mapping[str, Group], use: str) -> Optics:
        """Give the optics, once it is known that they can show the targets of this use."""
        optics = self.origins.optics(inputs)
        with self._entry.at("targets"):
            self.source.check(optics, self.size(inputs), use)
        return optics

    def size(self, inputs: Mapping[str, Group]) -> Size:
        """Give the width and height of a design."""
        if self._settings.size:
            return self._settings.size
        _, rows, columns = inputs["targets"].variables["picture"].shape
        return columns, rows

    def identity(self, inputs: Mapping[str, Group], optics: Optics) -> dict[str, object]:
        """Give all that the design of one target depends on, besides the target's number or its stored picture."""
        model = self.origins.designer_file(inputs)
        objective = self._objective.identity() if self._objective else identity_of(self._usual_objective(inputs))
        return {
            **identity_of(self._settings.method().spelt_out(has_designer=bool(model))),
            **optics.identity(),
            "designs' version": VERSION,
            "designer": digest(model) if model else None,
            "coupling": self.origins.coupling_digest(inputs),
            "targets": [self.source.identity(), inputs["targets"].family if "targets" in inputs else None],
            "objective": objective,
            "size": self.size(inputs),
            "seed": self._settings.seed,
        }

    def targets(self, inputs: Mapping[str, Group], optics: Optics, use: str) -> BoundTargets:
        """Give what the designs are to show, for a worker to build."""
        stored = inputs["targets"].path if "targets" in inputs else None
        with self._entry.at("targets"):
            return BoundTargets(self.source, self.size(inputs), use, stored).fetched(optics)

    def job(self, inputs: Mapping[str, Group], use: str, scaled_to: Size | None = None) -> DesignJob:
        """Give what a worker needs to make the designs, at their size or a smaller one."""
        optics = self.origins.optics(inputs)
        return DesignJob(
            optics=optics,
            targets=self.targets(inputs, optics, use),
            size=scaled_to or self.size(inputs),
            model=self.origins.designer_file(inputs),
            objective=self._objective.fetched() if self._objective else self._usual_objective(inputs),
            bound_objective=self._objective,
            method=self._settings.method(),
            seed=self._settings.seed,
        )

    def _usual_objective(self, inputs: Mapping[str, Group]) -> ObjectiveSettings:
        if isinstance(self.source, FromFoci):
            return Focus(kind="focus")
        designer = self.origins.designer(inputs)
        return designer.objective if designer else Fidelity()
