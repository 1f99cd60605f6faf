"""`kind: pictures`: a folder of images, DIV2K, or generated scenes, decoded once to one size."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array
from neon_hpc.errors import InputError, RunError
from neon_hpc.holography.scenery import scenery
from neon_hpc.holography.targets import check_size
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.base import Stage
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.downloads import ARCHIVES
from neon_hpc.stages.pictures.folder import MAX_PICTURES, PictureFolder
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.task import StageTask
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Layout, Variable
from neon_hpc.store.root import Store
from neon_hpc.text.files import stamp
from neon_hpc.text.pictures import picture_digest, picture_size, read_colour

VERSION = 1  # raised when the same source gives other pixels
GENERATED = "generated"
DIV2K_NUMBERS = {"div2k_train": range(1, 801), "div2k_valid": range(801, 901)}


@dataclass(frozen=True, kw_only=True)
class PicturesSettings:
    """`source` is a folder, a picture, 'div2k_train', 'div2k_valid' or 'generated'. `count` takes the first so many."""

    kind: Literal["pictures"]
    source: str
    size: tuple[int, int]
    count: int | None = None
    seed: int = 0
    resources: Resources = Resources()

    def __post_init__(self) -> None:
        check_whole(self, "count", 1, MAX_PICTURES)
        check_whole(self, "seed", 0, 2**31)
        check_size(*self.size)
        self.resources.refuse("A picture is decoded by one process, on one core", "ranks", "cpus", "gpus")
        if self.source == GENERATED and self.count is None:
            raise InputError("Say how many pictures to generate, as in 'count: 100'.")


class PicturesStage(Stage):
    """`note` names the files of the folder that are not read."""

    settings_class = PicturesSettings
    provides = frozenset({"pictures"})
    seconds = 0.2

    @classmethod
    @override
    def build(cls, entry: Entry) -> list[Stage]:
        stage = cls(entry)
        if stage.note:
            entry.note(stage.note, "source")
        return [stage]

    def __init__(self, entry: Entry) -> None:
        self.settings = settings = entry.read(PicturesSettings)
        super().__init__(entry, 0, resources=settings.resources)
        self._root = Path(entry.folder.locate(settings.source))
        self.note = ""
        if settings.source == GENERATED:
            columns = {"name": [f"{number:06d}" for number in range(settings.count or 0)]}
        elif settings.source in DIV2K_NUMBERS:
            columns = {"name": [f"{number:04d}.png" for number in DIV2K_NUMBERS[settings.source][: settings.count]]}
        else:
            try:
                names = self._names_of_files()
                self.files = [str(self._root / file) for file in names]
                columns = {"name": names, "picture_digest": list(map(picture_digest, self.files))}
            except InputError as error:
                raise error.under("source") from None
        self.count = len(columns["name"])
        self._cases = Cases({"case": self.count}, {k: Column(("case",), np.array(v)) for k, v in columns.items()})

    def _names_of_files(self) -> list[str]:
        stamp(self._root)
        if self._root.is_dir():
            contents = PictureFolder(self._root)
            self.note = contents.note
            return contents.pictures[: self.settings.count]
        picture_size(str(self._root))  # the only picture must be readable, or the run would do nothing
        self._root, name = self._root.parent, self._root.name
        return [name]

    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings = self.settings
        source = "files" if self.files else [settings.source, settings.seed]
        picture = Variable("uint8", ("colour", "y", "x"), (3, *settings.size[::-1]))
        identity = {"pictures' version": VERSION, "source": source, "size": settings.size}
        return Layout(identity, self._cases, {"picture": picture})

    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        settings = self.settings
        root = ARCHIVES[settings.source].fetch() if settings.source in DIV2K_NUMBERS else self._root
        return _Decoder(settings, root)


@dataclass
class _Decoder(StageTask):
    settings: PicturesSettings
    root: Path

    def evaluate(self, case: dict[str, Any]) -> dict[str, Any]:
        return {"picture": (self._colours(case) * 255).round().astype(np.uint8)}

    def _colours(self, case: dict[str, Any]) -> Array:
        name, (columns, rows) = case["name"], self.settings.size
        if self.settings.source == GENERATED:
            return scenery(np.random.default_rng([self.settings.seed, int(name), 1]), (rows, columns), 3).numpy()
        if self.settings.source in DIV2K_NUMBERS:
            try:
                with zipfile.ZipFile(self.root) as archive, archive.open(f"{self.root.stem}/{name}") as stream:
                    return read_colour(name, (columns, rows), stream)
            except (OSError, KeyError, zipfile.BadZipFile) as error:
                raise RunError(f"{self.root} is damaged, or not on every node ({error}).") from None
        colours = read_colour(path := str(self.root / name), (columns, rows))
        if picture_digest(path) != case["picture_digest"]:
            raise RunError(f"{path} changed during the run. Run again to use it as it is now.")
        return colours


@dataclass(frozen=True)
class StoredPictures:
    """Reads the done pictures of a stage, in a worker."""

    path: Path
    numbers: Array

    def __call__(self, index: int) -> Array:
        return Group(self.path).arrays["picture"].read(self.numbers[[index]])[0] / np.float32(255)
