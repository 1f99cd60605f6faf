"""A solution that reads like a dict of its outputs, and cannot be changed like one."""

from collections.abc import Iterator, Mapping
from typing import Any

from neon_hpc.arrays import Values


class NamedOutputs(Mapping[str, Any]):
    """The base of the solutions that also hold a field. A subclass sets `outputs`."""

    outputs: Values

    def __getitem__(self, name: str) -> Any:
        return self.outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.outputs})"
