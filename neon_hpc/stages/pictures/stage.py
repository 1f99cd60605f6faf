"""`kind: pictures`: a folder of images, DIV2K, or generated scenes, decoded once to one size."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from typing_extensions import override

from neon_hpc.arrays import Array, Values
from neon_hpc.errors import InputError, RunError
from neon_hpc.holography.scenery import scenery
from neon_hpc.holography.targets import check_size
from neon_hpc.problems.checks import check_whole
from neon_hpc.stages.base import Stage
from neon_hpc.stages.entry import Entry
from neon_hpc.stages.holograms.downloads import ARCHIVES, Download
from neon_hpc.stages.pictures.folder import MAX_PICTURES, PictureFolder
from neon_hpc.stages.resources import Resources
from neon_hpc.stages.task import StageTask, changed_during_run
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
    """Pictures that are decoded once, for designers and designs to read.

    Attributes:
        source: A folder, one picture, 'div2k_train', 'div2k_valid' or 'generated'.
        size: The width and height in pixels to which each is scaled and cut.
        count: Take only the first so many. Generated pictures need it.
        seed: The seed of generated pictures.
        resources: What each worker gets.
    """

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
    """A stage with a case for each picture, which it stores as bytes over (colour, y, x).

    Attributes:
        note: A sentence that names the files of the folder that are not read, or '' if all are.
    """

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
        self.settings = entry.read(PicturesSettings)
        super().__init__(entry, 0, resources=self.settings.resources)
        self._root = Path(entry.folder.locate(self.settings.source))
        self.note = ""
        try:
            parameters = self._list_pictures()
        except InputError as error:
            raise error.under("source") from None
        self.count = len(parameters["name"])
        columns = {name: Column(("case",), np.array(values)) for name, values in parameters.items()}
        self._cases = Cases({"case": self.count}, columns)

    @override
    def layout(self, store: Store, inputs: Mapping[str, Group]) -> Layout:
        settings = self.settings
        source = "files" if self.files else [settings.source, settings.seed]
        columns, rows = settings.size
        picture = Variable("uint8", ("colour", "y", "x"), (3, rows, columns))
        identity = {"pictures' version": VERSION, "source": source, "size": settings.size}
        return Layout(identity, self._cases, {"picture": picture})

    @override
    def task(self, store: Store, layout: Layout, inputs: Mapping[str, Group]) -> StageTask:
        source = self.settings.source
        root = ARCHIVES[source].fetch() if source in DIV2K_NUMBERS else self._root
        return _Decoder(self.settings, root)

    @override
    def downloads(self) -> list[Download]:
        return [ARCHIVES[self.settings.source]] if self.settings.source in DIV2K_NUMBERS else []

    def _list_pictures(self) -> dict[str, list[str]]:
        """Give the parameters of the cases: each picture's name and, for a user's file, its digest."""
        source = self.settings.source
        if source == GENERATED:
            return {"name": [f"{number:06d}" for number in range(self.settings.count or 0)]}
        if source in DIV2K_NUMBERS:
            return {"name": [f"{number:04d}.png" for number in DIV2K_NUMBERS[source][: self.settings.count]]}
        names = self._names_of_files()
        self.files = [str(self._root / name) for name in names]
        return {"name": names, "picture_digest": list(map(picture_digest, self.files))}

    def _names_of_files(self) -> list[str]:
        """List the source's pictures, and leave the root at the folder that their names start from."""
        stamp(self._root)  # refuses a missing source in the usual words
        if self._root.is_dir():
            contents = PictureFolder(self._root)
            self.note = contents.note
            return contents.pictures[: self.settings.count]
        picture = self._root
        picture_size(str(picture))  # the only picture must be readable, or the run would do nothing
        self._root = picture.parent
        return [picture.name]


@dataclass
class _Decoder(StageTask):
    """Decodes the pictures under `root`, which is a folder or one of DIV2K's archives."""

    settings: PicturesSettings
    root: Path

    @override
    def evaluate(self, case: Values) -> Values:
        if self.settings.source == GENERATED:
            colours = self._generated(int(case["name"]))
        elif self.settings.source in DIV2K_NUMBERS:
            colours = self._from_archive(case["name"])
        else:
            colours = self._from_file(case["name"], case["picture_digest"])
        return {"picture": (colours * 255).round().astype(np.uint8)}

    def _generated(self, number: int) -> Array:
        columns, rows = self.settings.size
        random = np.random.default_rng([self.settings.seed, number, 1])  # the 1 sets it apart from generated targets
        return scenery(random, (rows, columns), channels=3).numpy()

    def _from_archive(self, name: str) -> Array:
        try:
            with zipfile.ZipFile(self.root) as archive, archive.open(f"{self.root.stem}/{name}") as stream:
                return read_colour(name, self.settings.size, stream)
        except (OSError, KeyError, zipfile.BadZipFile) as error:
            raise RunError(f"{self.root} is damaged, or not on every node ({error}).") from None

    def _from_file(self, name: str, expected_digest: str) -> Array:
        path = str(self.root / name)
        colours = read_colour(path, self.settings.size)
        if picture_digest(path) != expected_digest:
            raise changed_during_run(path)
        return colours


@dataclass(frozen=True)
class StoredPictures:
    """The pictures with these case `numbers` in the group at `path`, as a worker reads them."""

    path: Path
    numbers: Array

    def __call__(self, index: int) -> Array:
        """Give one of them over (colour, y, x), between 0 and 1."""
        return Group(self.path).arrays["picture"].read(self.numbers[[index]])[0] / np.float32(255)
