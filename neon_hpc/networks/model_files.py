"""A trained model's file: safetensors, with its settings as JSON in the header. Nothing in it is code."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.text.files import stamp

FORMAT_VERSION = 2

# A model's settings, as JSON gave them. Each kind of model has its own keys, and a damaged file may hold anything.
ModelRecord = dict[str, Any]


def model_bytes(kind: str, record: Mapping[str, object], tensors: dict[str, Tensor]) -> bytes:
    """Give the content of a model's file.

    Args:
        kind: What the model is, such as 'designer'. The file opens only as that.
        record: Its settings, as data that JSON can hold.
        tensors: Its arrays by name, each contiguous and on the CPU.
    """
    header = json.dumps({**record, "format_version": FORMAT_VERSION})
    return safetensors.torch.save(tensors, {f"neon_hpc.{kind}": header})


@contextmanager
def opened_model(kind: str, path: str | Path) -> Iterator[tuple[ModelRecord, dict[str, Tensor]]]:
    """Give the record and the tensors of a model's file.

    Build the model inside the `with` block: whatever does not fit together there counts as damage to the file.

    Raises:
        InputError: If the file is missing or damaged, holds another kind of model, or has a later format.
    """
    stamp(path)  # refuses a missing file in the usual words
    try:
        with safe_open(path, "pt") as file:
            record = json.loads(file.metadata()[f"neon_hpc.{kind}"])
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was made by a later neon-hpc. Upgrade it.")
        yield record, tensors
    except InputError:
        raise
    except (SafetensorError, OSError, TypeError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a neon-hpc {kind}, or is damaged ({str(error)[:100]}).") from None
