"""What a stage's group must hold, the identity that its results are filed under, and how they are cut into chunks."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from neon_hpc.arrays import Array, Values
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.migration import EarlierIdentity

# JSON by name, as Zarr keeps it beside a group or an array. Only whoever wrote an entry knows its type.
Attributes = Mapping[str, Any]

PENDING = 0
DONE = 1
FAILED = 2
STATUS_NAMES = ("pending", "done", "failed")

# The group's attribute that says on which points its variables with a `sampling` lie. The store only compares it.
LATTICE = "raster_origin_and_step"

WRITTEN_BY_THE_CASES = "written"  # in place of the digest of a file that they read, which then is no input

CHUNK_BYTES = 256_000
NUMBERS_IN_A_CHUNK = CHUNK_BYTES // 8  # the most, even of a type narrower than a double
BULKY_BYTES = 16_000  # from this size a case's worker stores it, in a shard
# An array's files grow in size until it has no more than so many, as far as these sizes allow. A chunk is rewritten
# whenever it gains a case, and Zarr may hold ten whole shards in memory when it reads across cases.
FILES_OF_AN_ARRAY = 256
MAX_CHUNK_BYTES = 32 * CHUNK_BYTES
MAX_SHARD_BYTES = 2**28
MAX_BYTES_AT_ONCE = 64_000_000  # of results that the driver holds on their way to the disk
DIGEST_LENGTH = 24  # in hexadecimal digits
MAX_NAME_BYTES = 200

_TEXT_BYTES = 8  # what a text counts as, whatever its length


@dataclass(frozen=True)
class Variable:
    """One output of a stage.

    Attributes:
        dtype: The name of a NumPy type, or "str".
        dims: The names of the axes that a single case has. There are none for a single number.
        shape: The lengths of those axes.
        units: The unit of its values, such as "µm".
        pad: What a finished case holds where an axis has since grown. None stands for NaN.
        formula: The expression, for an output that is arithmetic on the others.
        sampling: Any text that says how a continuous result was sampled. Results are carried over only between groups
            that agree in this text and in their attribute LATTICE.
        optional: Whether it is a by-product, such as an estimate of the error. A case may lack it, and it is no part of
            a group's content digest.
        is_file: Whether it holds the names of files that the group keeps.
    """

    dtype: str = "float64"
    dims: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    units: str | None = None
    pad: float | None = None
    formula: str | None = None
    sampling: str | None = None
    optional: bool = False
    is_file: bool = False

    @property
    def case_bytes(self) -> int:
        """The size of one case's values before compression."""
        item_bytes = _TEXT_BYTES if self.dtype == "str" else np.dtype(self.dtype).itemsize
        return math.prod(self.shape) * item_bytes

    @property
    def is_bulky(self) -> bool:
        """Whether a case is so large that its worker stores it, and not the driver."""
        return self.case_bytes >= BULKY_BYTES and self.dtype != "str"

    @property
    def blank(self) -> str | complex:
        """The value of a case that is not done."""
        blanks: dict[str, str | complex] = {"str": "", "uint8": PENDING, "complex128": complex(np.nan, np.nan)}
        return blanks.get(self.dtype, np.nan)

    def blank_rows(self, count: int) -> Array:
        """Give a blank array of the shape (count, *shape)."""
        dtype = np.dtypes.StringDType() if self.dtype == "str" else self.dtype
        return np.full((count, *self.shape), self.blank, dtype)

    def to_json(self) -> Attributes:
        """Give the fields but for flags that are off, so that groups from before a flag existed stay as they are."""
        return {key: value for key, value in asdict(self).items() if value is not False}

    @classmethod
    def from_json(cls, stored: Attributes) -> "Variable":
        """Undo `to_json`, after JSON has turned its tuples into lists."""
        return cls(**{**stored, "dims": tuple(stored["dims"]), "shape": tuple(stored["shape"])})


# What every group holds for each case. The status comes first, so that tidying erases it before any value.
BOOKKEEPING = {"status": Variable("uint8"), "seconds": Variable(units="s"), "error": Variable("str")}


@dataclass(frozen=True)
class Layout:
    """All that the store must know to build a stage's group and to find the results that it already has for it.

    Attributes:
        identity: All that can change a case's result, besides its parameters, as JSON. Its parts have names, so that a
            plan can say which of them changed.
        cases: The parameters of every case.
        variables: The outputs of each case.
        coordinates: The values along the outputs' own axes, by the name of the axis.
        units: The units of parameters and coordinates.
        attributes: Whatever else the group is to say of itself.
        open_ended: Whether the variables are those that the results turn out to have.
        labels: Further coordinates along the outputs' own axes.
        earlier: The identities of earlier releases, whose results are carried over.
        files_of: Names the files of a case, from its parameters. It is needed where only some cases are carried over.
        is_unchanged: Tells from its name and its noted digest whether a file that a group's cases read is as it was.
        kind: The kind of the stage, which `Stage.recorded_layout` fills in.
    """

    identity: Mapping[str, object]
    cases: Cases
    variables: Mapping[str, Variable] = field(default_factory=dict)
    coordinates: Mapping[str, Array] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)
    open_ended: bool = False
    labels: Mapping[str, Column] = field(default_factory=dict)
    earlier: Sequence[EarlierIdentity] = ()
    files_of: Callable[[Values], list[str]] | None = None
    is_unchanged: Callable[[str, str], bool] | None = None
    kind: str | None = None

    @cached_property
    def family(self) -> str:
        """The digest of the identity. Groups of one family give the same result for the same case."""
        return digest_of(self.identity)

    @cached_property
    def earlier_families(self) -> dict[str, EarlierIdentity]:
        """The earlier identities by their digests, without any that equals the present one."""
        families = {digest_of(earlier.identity): earlier for earlier in self.earlier}
        families.pop(self.family, None)
        return families

    @property
    def families(self) -> list[str]:
        """The present family, and then the earlier ones."""
        return [self.family, *self.earlier_families]

    def signature(self) -> str:
        """Give a digest that is equal for groups that can stand for each other as they are."""
        variables = {name: variable.to_json() for name, variable in self.variables.items()}
        coordinates = {name: values.tolist() for name, values in self.coordinates.items()}
        coordinates |= {name: column.values.tolist() for name, column in self.labels.items()}
        return digest_of([self.family, self.cases.digest(), variables, coordinates, self.attributes])


def digest_of(content: object) -> str:
    """Give a digest of anything that JSON can hold. The order of a mapping's keys does not count."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def is_valid_name(name: object) -> bool:
    """Tell whether a stage or a variable, each of which is a folder, can have this name."""
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        return False
    return not re.search(r"^[._\s]|[/\\]|\s$|^zarr\.json$", name)


def count_by_status(status: Array) -> dict[str, int]:
    """Count the cases that are pending, done and failed, under those words."""
    return dict(zip(STATUS_NAMES, np.bincount(status, minlength=len(STATUS_NAMES)).tolist(), strict=True))


def status_with_values(name: str) -> int:
    """Give the status of the cases that hold something in this array: failed ones have an error, and nothing else."""
    return FAILED if name == "error" else DONE


def chunk_count(shape: tuple[int, ...], chunk_shape: tuple[int, ...]) -> int:
    """Count the chunks that cover an array."""
    return math.prod(math.ceil(size / step) for size, step in zip(shape, chunk_shape, strict=True))


def consecutive_shape(shape: tuple[int, ...], room: int) -> tuple[int, ...]:
    """Give the largest shape of up to `room` consecutive cases."""
    backwards = []
    for size in reversed(shape):
        backwards.append(max(min(size, room), 1))
        room //= size
    return tuple(reversed(backwards))


class CasesInChunk(NamedTuple):
    """Those of a list of cases that lie in one chunk.

    Attributes:
        chunk: The chunk's number.
        in_list: Where they stand in the list.
        in_chunk: Where they stand among the chunk's cases.
    """

    chunk: int
    in_list: Array
    in_chunk: Array


class Chunks:
    """Files that each hold a run of consecutive cases. They are numbered in C order, as cases are.

    Args:
        shape: The number of cases along each dimension.
        chunk_shape: The same for one chunk, as `shape_for` gives it.
    """

    def __init__(self, shape: tuple[int, ...], chunk_shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.chunk_shape = chunk_shape
        self.grid = tuple(math.ceil(size / step) for size, step in zip(shape, chunk_shape, strict=True))
        corners = np.indices(self.grid).reshape(len(shape), -1) * np.array(chunk_shape)[:, None]
        # The number of each chunk's first case, and at the end the number of all cases.
        self.starts = np.append(np.ravel_multi_index(tuple(corners), shape), math.prod(shape))

    @staticmethod
    def shape_for(shape: tuple[int, ...], variable: Variable) -> tuple[int, ...]:
        """Choose the shape of a chunk. It is filled from the last dimension on, so that its cases are consecutive."""
        case_bytes = max(variable.case_bytes, 1)
        room = 1 if variable.is_bulky else max(min(CHUNK_BYTES // case_bytes, NUMBERS_IN_A_CHUNK), 1)
        most_room = (MAX_SHARD_BYTES if variable.is_bulky else MAX_CHUNK_BYTES) // case_bytes
        while chunk_count(shape, consecutive_shape(shape, room)) > FILES_OF_AN_ARRAY and 2 * room <= most_room:
            room *= 2
        return consecutive_shape(shape, room)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def cases(self, chunk: int) -> slice:
        """Give the range of case numbers in a chunk."""
        return slice(int(self.starts[chunk]), int(self.starts[chunk + 1]))

    def case_count(self, chunk: int) -> int:
        """Count a chunk's cases. One at the end of a dimension may have fewer than the others."""
        return int(self.starts[chunk + 1] - self.starts[chunk])

    def place(self, chunk: int) -> tuple[int, ...]:
        """Give a chunk's indices in the grid of chunks, which name its file."""
        return tuple(map(int, np.unravel_index(chunk, self.grid)))

    def selection(self, chunk: int) -> tuple[slice, ...]:
        """Give the slices that cut a chunk out of the whole array."""
        axes = zip(self.place(chunk), self.chunk_shape, self.shape, strict=True)
        return tuple(slice(index * step, min((index + 1) * step, size)) for index, step, size in axes)

    def split(self, numbers: Array) -> Iterator[CasesInChunk]:
        """Sort a list of case numbers by the chunks that hold them."""
        if not len(numbers):
            return
        chunk_of_case = np.searchsorted(self.starts, numbers, side="right") - 1
        order = np.argsort(chunk_of_case, kind="stable")
        boundaries = np.flatnonzero(np.diff(chunk_of_case[order])) + 1
        for in_list in np.split(order, boundaries):
            chunk = int(chunk_of_case[in_list[0]])
            yield CasesInChunk(chunk, in_list, numbers[in_list] - self.starts[chunk])
