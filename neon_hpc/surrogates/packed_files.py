"""The files that a model's problem names, such as n,k tables, inside the model's own file."""

import os
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.text.files import Folder, digest


def packed(paths: Mapping[str, str]) -> dict[str, Tensor]:
    return {
        name: torch.frombuffer(bytearray(Path(path).read_bytes()), dtype=torch.uint8) for name, path in paths.items()
    }


def unpacked(contents: Mapping[str, Tensor]) -> Folder:
    """Gives a folder in which the files can be read by their names, for as long as this process lives."""
    copies = {}
    for name, content in contents.items():
        copy = Path(tempfile.mkdtemp(dir=_lasting_folder().name), Path(name).name)
        copy.write_bytes(content.numpy().tobytes())
        copies[name] = str(copy)
    return Folder(os.getcwd(), copies=copies)


@cache
def _lasting_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="neon-model-")


def folder_of_unpacked_model(model: Path, record: Mapping[str, Any]) -> Folder:
    """A model of release 0.1.0 holds only the paths and digests of its files. They may have moved along with it."""
    digests = {os.path.relpath(path, record["folder"]): content for path, content in record["files"].items()}
    for folder in (Folder(str(place)) for place in (*model.resolve().parents, record["folder"], os.getcwd())):
        paths = {folder.locate(name): content for name, content in digests.items()}
        if all(os.path.isfile(path) and digest(path) == content for path, content in paths.items()):
            return folder
    raise InputError(
        f"{' or '.join(record['files'])} has changed or moved since {model} was trained on it. "
        "Put it beside the model, or train the model again."
    )
