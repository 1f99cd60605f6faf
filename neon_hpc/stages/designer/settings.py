"""The keys of a `designer` stage."""

import math
from dataclasses import dataclass, fields
from typing import Literal

from neon_hpc.errors import InputError
from neon_hpc.holography.training import Training
from neon_hpc.problems.checks import check_positive
from neon_hpc.stages.base import Input
from neon_hpc.stages.holograms.setup import DesignerFile, OpticsSettings
from neon_hpc.stages.holograms.target_settings import TargetSettings
from neon_hpc.stages.resources import TrainingResources

USUAL_VALIDATIONS = 20
MAX_VALIDATIONS = 10_000


@dataclass(frozen=True, kw_only=True)
class DesignerSettings(Training, OpticsSettings):
    """The training of a network that designs holograms for one set of optics.

    Attributes:
        coupling: The model of the coupling to train with: a `coupling` stage, or 'bundled'. By default it is that of
            the `start`, or none.
        start: A trained designer with the same optics and network, whose weights to start from.
        targets: The pictures to train on: the name of a `pictures` stage, or a kind of target.
        validation: Those to validate on. A stage of pictures needs it. Generated targets give eight more by default.
        validate_every: The steps between two validations. By default there are twenty in all.
        resources: What the training gets. Its `workers` share each batch.
    """

    kind: Literal["designer"]
    coupling: str | Input | None = None
    start: str | Input | DesignerFile | None = None
    targets: str | TargetSettings
    validation: str | TargetSettings | None = None
    validate_every: int | None = None
    resources: TrainingResources = TrainingResources()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_complete()
        check_positive(self, "validate_every")
        self.resources.check_one_process("Each of a training's 'workers'")
        self.resources.refuse("A training's steps run one after another", "max_concurrent")
        if self.steps > MAX_VALIDATIONS * (self.validate_every or self.steps):
            raise InputError(f"A run may validate {MAX_VALIDATIONS:,} times.", ("validate_every",))
        if self.batch < self.resources.workers:
            raise InputError(
                f"The batch counts over all workers, and {self.resources.workers} cannot share {self.batch}.",
                ("batch",),
            )

    def training(self) -> Training:
        """Give those of the settings that the trainer takes."""
        return Training(**{field.name: getattr(self, field.name) for field in fields(Training)})

    def stops(self) -> list[int]:
        """List the steps after which the designer is validated. The last is the end of the training."""
        every = self.validate_every or math.ceil(self.steps / USUAL_VALIDATIONS)
        return [*range(every, self.steps, every), self.steps]
