"""The files that a problem names. A group keeps copies, so that it can be understood wherever its store is taken."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neon_hpc.errors import InputError
from neon_hpc.store.cases import Cases
from neon_hpc.store.disk import keep_by_content, read_json, write_json
from neon_hpc.store.group import Group
from neon_hpc.store.layout import digest_of
from neon_hpc.text.files import Folder
from neon_hpc.text.pictures import picture_digest
from neon_hpc.text.template import Text

INDEX = "problem-files.json"
MAX_KEPT_FILES = 256
MAX_KEPT_BYTES = 50_000_000


@dataclass(frozen=True)
class NamedFile:
    name: str  # as it was typed, with any parameters filled in
    setting: str  # the keys that lead to it in the problem, joined by _


def named_files(problem: Mapping[str, Any], cases: Cases) -> list[NamedFile]:
    """Gives the files of a problem in plain data, over all of its cases."""
    files = []
    for setting, text in _file_settings(problem, ()):
        naming = Cases(cases.sizes, {name: cases.columns[name] for name in text.names})
        examples = np.unique(naming.find_in(naming, np.arange(len(cases)))) if text.names else np.zeros(1, int)
        files += [NamedFile(text(naming.one(number)), setting) for number in examples.tolist()]
    return files


def _file_settings(node: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Text]]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _file_settings(value, (*path, str(key)))
    elif path[-1:] == ("file",):
        yield "_".join(path), Text(node)


def files_in(folder: Folder, problem: Mapping[str, Any], cases: Cases) -> dict[str, str]:
    """Gives the path of each file that a problem of this campaign names."""
    return {file.name: folder.locate(file.name) for file in named_files(problem, cases)}


def keep_problem_files(group: Group, folder: Folder) -> None:
    paths = files_in(folder, group.attributes.get("problem", {}), group.cases)
    if not 0 < len(paths) <= MAX_KEPT_FILES or not all(map(os.path.isfile, paths.values())):
        return
    if sum(map(os.path.getsize, paths.values())) <= MAX_KEPT_BYTES:
        group.make_room_for_files()
        index = {name: keep_by_content(Path(path), group.file("")) for name, path in paths.items()}
        if index != read_json(group.file(INDEX)):
            write_json(group.file(INDEX), index)


def files_of_other_store(group: Group, folder: Folder) -> dict[str, str]:
    """Gives the path of each file that another campaign's problem names, with the content that it was solved with.

    Where the group has no copy, the file is looked for in the folders above its store, and then in `folder`.
    """
    index = read_json(group.file(INDEX)) or {}
    paths = {}
    for file in named_files(group.attributes.get("problem", {}), group.cases):
        candidates = [str(group.file(index[file.name]))] if file.name in index else []
        candidates += [
            *(Folder(str(above)).locate(file.name) for above in group.path.parents),
            folder.locate(file.name),
        ]
        matches = (path for path in candidates if os.path.isfile(path) and _was_solved_with(group, file, path))
        if (match := next(matches, None)) is None:
            raise InputError(
                f"{group.path} was solved with the file '{file.name}', and no file with that content is to be found. "
                "Run that campaign again, or put the file beside its store."
            )
        paths[file.name] = match
    return paths


def _was_solved_with(group: Group, file: NamedFile, path: str) -> bool:
    """An imported table was not solved here, and accepts any content."""
    if by_case := group.cases.columns.get(f"{file.setting}_digest"):
        return picture_digest(path) in by_case.values
    content = digest_of(picture_digest(path))
    return bool(group.record["identity"].get(f"file of {file.setting}", content) == content)
