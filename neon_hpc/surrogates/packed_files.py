"""The files that a model's problem names, such as n,k tables, inside the model's own file."""

import os
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.text.files import Folder, digest


def packed(paths: Mapping[str, str]) -> dict[str, Tensor]:
    """Read files into tensors of bytes, each under the name that the problem calls it by."""
    return {
        name: torch.frombuffer(bytearray(Path(path).read_bytes()), dtype=torch.uint8) for name, path in paths.items()
    }


def unpacked(contents: Mapping[str, Tensor]) -> Folder:
    """Give a folder in which packed files can be read by their names, for as long as this process lives."""
    copies = {}
    for name, content in contents.items():
        copy = Path(tempfile.mkdtemp(dir=_lasting_folder().name), Path(name).name)
        copy.write_bytes(content.numpy().tobytes())
        copies[name] = str(copy)
    return Folder(os.getcwd(), copies=copies)


@cache
def _lasting_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="neon-model-")


def folder_with_files(model: Path, trained_in: str, digests: Mapping[str, str]) -> Folder:
    """Find the files of a model of release 0.1.0, which holds only their paths and digests.

    They may have moved along with it, so the folders above it are tried before the one that it was trained in.

    Args:
        model: The model's file.
        trained_in: The campaign's folder at the time of training.
        digests: The digest of each file, by its path at that time.
    """
    by_name = {os.path.relpath(path, trained_in): content for path, content in digests.items()}
    for place in (*model.resolve().parents, trained_in, os.getcwd()):
        folder = Folder(str(place))
        by_path = {folder.locate(name): content for name, content in by_name.items()}
        if all(os.path.isfile(path) and digest(path) == content for path, content in by_path.items()):
            return folder
    raise InputError(
        f"{' or '.join(digests)} has changed or moved since {model} was trained on it. "
        "Put it beside the model, or train the model again."
    )
