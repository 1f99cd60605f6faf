"""The identity that surrogates had in release 0.1.0, which counted defaults and missed the problem's files."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.networks.model_files import opened_model
from neon_hpc.stages.input_identity import with_inputs
from neon_hpc.stages.surrogate.stored import model_file
from neon_hpc.stages.surrogate.task import Study
from neon_hpc.store.group import Group
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.text.files import digest


@dataclass(frozen=True)
class _TrainedOnTheseFiles(EarlierIdentity):
    """A model may have been trained on another folder's file of the same name. Its header tells."""

    digests: Collection[str] = ()

    @property
    def keeps_all(self) -> bool:
        return not self.digests

    def kept(self, group: Group, numbers: Array) -> Array:
        return np.array([self.keeps_all or self._read_these(group, number) for number in numbers.tolist()], bool)

    def _read_these(self, group: Group, number: int) -> bool:
        try:
            with opened_model("surrogate", group.file(model_file(group.cases.one(number)))) as (record, _):
                return set(record["files"].values()) <= set(self.digests)
        except InputError:
            return False


def earlier_identities(study: Study, inputs: Mapping[str, Group]) -> list[EarlierIdentity]:
    identity: dict[str, Any] = {
        "surrogates' version": 1,
        "learning": asdict(study.learning),
        "outputs": study.outputs,
        "split": [study.shares, study.outside, sorted(study.conditions), study.ranges],
        "problem": study.template and study.template.canonical(),
    }
    return with_inputs([_TrainedOnTheseFiles(identity, digests=[*map(digest, study.problem_files.values())])], inputs)
