"""A trained model's file: safetensors, with its settings as JSON in the header. Nothing in it is code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from neon_hpc.errors import InputError
from neon_hpc.text.files import stamp

FORMAT_VERSION = 1


def model_bytes(kind: str, record: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    header = json.dumps(record | {"format_version": FORMAT_VERSION})
    return safetensors.torch.save(tensors, {f"neon_hpc.{kind}": header})


@contextmanager
def opened_model(kind: str, path: str | Path) -> Iterator[tuple[dict[str, Any], dict[str, Tensor]]]:
    """Its record and tensors. Whatever does not fit together while they are used counts as damage to the file."""
    stamp(path)
    try:
        with safe_open(path, "pt") as file:
            record, names = json.loads(file.metadata()[f"neon_hpc.{kind}"]), file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was made by a later neon-hpc. Upgrade it.")
        yield record, tensors
    except InputError:
        raise
    except (SafetensorError, OSError, TypeError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a neon-hpc {kind}, or is damaged ({str(error)[:100]}).") from None
