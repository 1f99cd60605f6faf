"""The identity that surrogates had in release 0.1.0, which counted defaults and missed the problem's files."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError
from neon_hpc.networks.model_files import opened_model
from neon_hpc.stages.input_identity import with_inputs
from neon_hpc.stages.surrogate.stored import model_file
from neon_hpc.stages.surrogate.task import Study
from neon_hpc.store.group import Group
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.surrogates.surrogate import FILE_KIND
from neon_hpc.text.files import digest


@dataclass(frozen=True)
class _TrainedOnTheseFiles(EarlierIdentity):
    """A model may have been trained on another folder's file of the same name. Its header tells."""

    digests: Collection[str] = ()

    @property
    @override
    def keeps_all(self) -> bool:
        return not self.digests

    @override
    def kept(self, group: Group, numbers: Array) -> Array:
        return np.array([self.keeps_all or self._read_these(group, number) for number in numbers.tolist()], bool)

    def _read_these(self, group: Group, number: int) -> bool:
        try:
            with opened_model(FILE_KIND, group.file(model_file(group.cases.one(number)))) as (record, _):
                return set(record["files"].values()) <= set(self.digests)
        except InputError:
            return False


def earlier_identities(study: Study, inputs: Mapping[str, Group]) -> list[EarlierIdentity]:
    """Give the identities under which release 0.1.0 may have stored a study's models."""
    identity = {
        "surrogates' version": 1,
        "learning": asdict(study.learning),
        "outputs": study.outputs,
        "split": [study.shares, study.outside, sorted(study.conditions), study.ranges],
        "problem": study.template.canonical() if study.template else None,
    }
    digests = [digest(path) for path in study.problem_files.values()]
    return with_inputs([_TrainedOnTheseFiles(identity, digests=digests)], inputs)
