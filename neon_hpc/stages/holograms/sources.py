"""What every kind of target in a campaign file has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from typing_extensions import override

from neon_hpc.holography.optics import Optics
from neon_hpc.holography.targets import Targets
from neon_hpc.identity import identity_of
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.pictures.folder import MAX_PICTURES
from neon_hpc.text.files import Folder
from neon_hpc.text.pictures import picture_digest

Size = tuple[int, int]  # width, height
PATH_KEYS = ("source", "fonts", "files")


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """The settings of one kind of target. They are small, and build their `Targets` in a worker."""

    @property
    def target_count(self) -> int:
        """The number of its targets, unless they come from a stage."""
        return 1

    def located(self, folder: Folder) -> Self:
        """Give the same source, with paths that lead to its files from anywhere."""
        return self

    def paths(self) -> list[str]:
        """List the files that it reads."""
        return []

    def fetched(self) -> Self:
        """Download whatever it names, and give the same source with the path of that."""
        return self

    def check(self, optics: Optics, size: Size, use: str) -> None:
        """Refuse, before anything has run, what `build` would refuse."""
        self.build(optics, size, use, None)

    def identity(self) -> dict[str, object]:
        """Give all that each of its targets depends on.

        Files count by their content. The count does not, as the first targets are the same however many follow.
        """
        return identity_of(self, leave_out=("count", *PATH_KEYS)) | {"files": list(map(picture_digest, self.paths()))}

    @abstractmethod
    def build(self, optics: Optics, size: Size, use: str, stored: Path | None) -> Targets:
        """Make the targets.

        Args:
            optics: The pillars and channels that are to show them.
            size: The width and height of a design, in pillars.
            use: 'train', 'validation' or 'test'. Generated targets differ between them.
            stored: The group of the stage that the source names, if it names one.
        """


@dataclass(frozen=True, kw_only=True)
class Generated(Source):
    """Targets that are drawn at random, `count` of them."""

    count: int

    def __post_init__(self) -> None:
        check_whole(self, "count", 1, MAX_PICTURES)

    @property
    @override
    def target_count(self) -> int:
        return self.count
