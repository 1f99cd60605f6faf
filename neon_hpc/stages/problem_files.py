"""The files that a problem names. A group keeps copies, so that it can be understood wherever its store is taken."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neon_hpc.errors import InputError, KeyPath
from neon_hpc.store.cases import DIGEST_SUFFIX, Cases
from neon_hpc.store.disk import keep_by_content, read_json, write_json
from neon_hpc.store.group import Group
from neon_hpc.store.layout import Attributes, Layout, digest_of
from neon_hpc.text.files import Folder
from neon_hpc.text.pictures import picture_digest
from neon_hpc.text.placeholders import Text
from neon_hpc.text.trees import leaves

INDEX = "problem-files.json"  # among a group's files: the name of each copy, by the name that the problem uses
MAX_KEPT_FILES = 256
MAX_KEPT_BYTES = 50_000_000


@dataclass(frozen=True)
class FileSetting:
    """A key `file` in a problem, and the names under which that file's content counts in a sweep's identity."""

    path: KeyPath

    @property
    def digest_parameter(self) -> str:
        """The column of the cases that holds the digest, where the file's name depends on the case."""
        return self._joined_keys + DIGEST_SUFFIX

    @property
    def identity_key(self) -> str:
        """The part of the identity that holds the digest, where all cases have the same file."""
        return f"file of {self._joined_keys}"

    @property
    def _joined_keys(self) -> str:
        return "_".join(map(str, self.path))


def _named_files(problem: Mapping[str, object], cases: Cases) -> list[tuple[str, FileSetting]]:
    """Give the files of a problem in plain data over all of its cases, each as typed, with the parameters filled in."""
    files = []
    for path, typed in leaves(problem):
        if path[-1:] == ("file",):
            text = Text(str(typed))
            naming = Cases(cases.sizes, {name: cases.columns[name] for name in text.names})
            distinct = np.unique(naming.find_in(naming, np.arange(len(cases)))).tolist() if text.names else [0]
            files += [(text(naming.one(number)), FileSetting(path)) for number in distinct]
    return files


def files_in(folder: Folder, problem: Mapping[str, object], cases: Cases) -> dict[str, str]:
    """Give the path of each file that a problem of this campaign names."""
    return {name: folder.locate(name) for name, _ in _named_files(problem, cases)}


def keep_problem_files(group: Group, folder: Folder) -> None:
    """Copy the files of a group's problem into the group, unless they are many or large."""
    if paths := _files_to_keep(folder, group.attributes, group.cases):
        group.make_room_for_files()
        index = {name: keep_by_content(Path(path), group.file("")) for name, path in paths.items()}
        if index != read_json(group.file(INDEX)):
            write_json(group.file(INDEX), index)


def count_problem_files(layout: Layout, folder: Folder) -> int:
    """Count the files that `keep_problem_files` makes: the copies, and their index."""
    copies = len(_files_to_keep(folder, layout.attributes, layout.cases))
    return copies + 1 if copies else 0


def _files_to_keep(folder: Folder, attributes: Attributes, cases: Cases) -> dict[str, str]:
    paths = files_in(folder, attributes.get("problem", {}), cases)
    if len(paths) > MAX_KEPT_FILES or not all(map(os.path.isfile, paths.values())):
        return {}
    return paths if sum(map(os.path.getsize, paths.values())) <= MAX_KEPT_BYTES else {}


def files_of_other_store(group: Group, folder: Folder) -> dict[str, str]:
    """Give the path of each file that another campaign's problem names, with the content that it was solved with.

    Where the group has no copy, the file is looked for in the folders above its store, and then in `folder`.
    """
    index = read_json(group.file(INDEX)) or {}
    folders = [*(Folder(str(above)) for above in group.path.parents), folder]
    paths = {}
    for name, setting in _named_files(group.attributes.get("problem", {}), group.cases):
        candidates = [str(group.file(index[name]))] if name in index else []
        candidates += [place.locate(name) for place in folders]
        matches = (path for path in candidates if os.path.isfile(path) and _was_solved_with(group, setting, path))
        match = next(matches, None)
        if match is None:
            raise InputError(
                f"{group.path} was solved with the file '{name}', and no file with that content is to be found. "
                "Run that campaign again, or put the file beside its store."
            )
        paths[name] = match
    return paths


def _was_solved_with(group: Group, setting: FileSetting, path: str) -> bool:
    """Say whether a file has the content that a group records. An imported table records none, and accepts any."""
    if by_case := group.cases.columns.get(setting.digest_parameter):
        return picture_digest(path) in by_case.values
    content = digest_of(picture_digest(path))
    return group.record["identity"].get(setting.identity_key, content) == content
