"""What a stage's group holds, and how its arrays are cut into chunks."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from neon_hpc.arrays import Array
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.migration import EarlierIdentity

PENDING, DONE, FAILED = 0, 1, 2
STATUS_NAMES = ("pending", "done", "failed")

LATTICE = "raster_origin_and_step"  # the attribute that says on which points a field lies

WRITTEN_BY_THE_CASES = "written"  # in place of the digest of a file that they read, which then is no input

CHUNK_BYTES = 256_000
# From this size a case has a chunk to itself, which its worker writes.
BULKY_BYTES = 16_000


@dataclass(frozen=True)
class Variable:
    """One output. `dims` and `shape` are those of a single case."""

    dtype: str = "float64"
    dims: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    units: str | None = None
    pad: float | None = None  # what a finished case holds where an axis has since grown; NaN if None
    formula: str | None = None  # for an output that is arithmetic on the others
    sampling: str | None = None  # results that were sampled otherwise cannot be carried over
    # A by-product, such as an estimate of the error. A case may lack it, and it is no part of a group's content digest.
    optional: bool = False
    is_file: bool = False  # it holds the names of files that the group keeps

    @property
    def case_bytes(self) -> int:
        return math.prod(self.shape) * (8 if self.dtype == "str" else np.dtype(self.dtype).itemsize)

    @property
    def is_bulky(self) -> bool:
        return self.case_bytes >= BULKY_BYTES and self.dtype != "str"

    @property
    def blank(self) -> Any:
        return {"str": "", "uint8": PENDING, "complex128": complex(np.nan, np.nan)}.get(self.dtype, np.nan)

    def blank_rows(self, count: int) -> Array:
        dtype = np.dtypes.StringDType() if self.dtype == "str" else self.dtype
        return np.full((count, *self.shape), self.blank, dtype)

    def to_json(self) -> dict[str, Any]:
        """Flags that are off are left out, so that groups written before there were any stay as they are."""
        return {key: value for key, value in asdict(self).items() if value is not False}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Variable":
        return cls(**{**stored, "dims": tuple(stored["dims"]), "shape": tuple(stored["shape"])})


BOOKKEEPING = {"status": Variable("uint8"), "seconds": Variable(units="s"), "error": Variable("str")}


@dataclass(frozen=True)
class Layout:
    """With `open_ended`, the variables are those that the first result turns out to have.

    `identity` holds the parts of the family by name, so that a plan can say which of them changed. The results of
    the `earlier` identities are carried over. Where only some of them are, `files_of` names the files of a case.
    """

    identity: Mapping[str, Any]
    cases: Cases
    variables: Mapping[str, Variable] = field(default_factory=dict)
    coordinates: Mapping[str, Array] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)
    open_ended: bool = False
    labels: Mapping[str, Column] = field(default_factory=dict)  # further coordinates of the outputs' own axes
    earlier: Sequence[EarlierIdentity] = ()
    files_of: Callable[[dict[str, Any]], list[str]] | None = None
    # Whether a file that a group's cases read still has the digest that the group noted.
    is_unchanged: Callable[[str, str], bool] | None = None
    kind: str | None = None  # of the stage, which `Stage.recorded_layout` fills in

    @property
    def family(self) -> str:
        return digest_of(self.identity)

    @cached_property
    def earlier_families(self) -> dict[str, EarlierIdentity]:
        families = {digest_of(earlier.identity): earlier for earlier in self.earlier}
        families.pop(self.family, None)
        return families

    @property
    def families(self) -> list[str]:
        """The present family, and then the earlier ones."""
        return [self.family, *self.earlier_families]

    def signature(self) -> str:
        """Equal for groups that can stand for each other as they are."""
        variables = {name: variable.to_json() for name, variable in self.variables.items()}
        coordinates = {name: values.tolist() for name, values in self.coordinates.items()}
        coordinates |= {name: column.values.tolist() for name, column in self.labels.items()}
        return digest_of([self.family, self.cases.digest(), variables, coordinates, self.attributes])


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]


class Chunks:
    """Chunks that each hold a run of consecutive cases."""

    def __init__(self, shape: tuple[int, ...], chunk_shape: tuple[int, ...]) -> None:
        self.shape, self.chunk_shape = shape, chunk_shape
        self.grid = tuple(-(-size // chunk) for size, chunk in zip(shape, chunk_shape, strict=True))
        corners = np.indices(self.grid).reshape(len(shape), -1) * np.array(chunk_shape)[:, None]
        self.starts = np.append(np.ravel_multi_index(tuple(corners), shape), math.prod(shape))

    @staticmethod
    def shape_for(shape: tuple[int, ...], variable: Variable) -> tuple[int, ...]:
        room, chunk = 1 if variable.is_bulky else CHUNK_BYTES // max(variable.case_bytes, 8), []
        for size in reversed(shape):
            chunk.append(max(min(size, room), 1))
            room //= size
        return tuple(reversed(chunk))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def cases(self, chunk: int) -> slice:
        return slice(int(self.starts[chunk]), int(self.starts[chunk + 1]))

    def place(self, chunk: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(chunk, self.grid)))

    def selection(self, chunk: int) -> tuple[slice, ...]:
        places = zip(self.place(chunk), self.chunk_shape, self.shape, strict=True)
        return tuple(slice(at * step, min((at + 1) * step, size)) for at, step, size in places)

    def split(self, numbers: Array) -> Iterator[tuple[int, Array, Array]]:
        """For each chunk that holds some of the cases: which of `numbers` they are, and their places in it."""
        chunks = np.searchsorted(self.starts, numbers, side="right") - 1
        order = np.argsort(chunks, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1) if len(order) else []:
            chunk = int(chunks[members[0]])
            yield chunk, members, numbers[members] - self.starts[chunk]


def is_valid_name(name: object) -> bool:
    """For a stage or a variable, each of which is a folder."""
    is_text = isinstance(name, str) and name.isprintable() and 0 < len(name.encode()) <= 200
    return is_text and not re.search(r"^[._\s]|[/\\]|\s$|^zarr\.json$", str(name))
