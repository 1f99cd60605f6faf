"""A library as a part of a model's file."""

from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from neon_hpc.holography.library import AXES, INDICES, Library
from neon_hpc.networks.model_files import ModelRecord


def library_record(library: Library) -> dict[str, object]:
    """Give a library's single numbers and words, as data for JSON."""
    return asdict(library.lattice) | {"height": library.height}


def library_tensors(library: Library) -> dict[str, Tensor]:
    """Give a library's arrays by name. A complex one has its real and imaginary parts along a last axis."""
    complex_arrays = library.jones | {name: getattr(library, name) for name in INDICES}
    arrays = {axis: getattr(library, axis).astype(float) for axis in AXES}
    arrays |= {
        name: np.stack([values.real, values.imag], -1) for name, values in complex_arrays.items() if values is not None
    }
    return {name: torch.tensor(values.copy()) for name, values in arrays.items()}


def read_library(record: ModelRecord, tensors: dict[str, Tensor]) -> Library:
    """Undo `library_record` and `library_tensors`."""
    arrays = {name: values.numpy() for name, values in tensors.items()}
    axes = {axis: arrays.pop(axis) for axis in AXES}
    jones = {name: parts[..., 0] + 1j * parts[..., 1] for name, parts in arrays.items()}
    indices = {name: jones.pop(name, None) for name in INDICES}
    settings: ModelRecord = {**record, **axes, **indices}
    return Library(**settings, jones=jones)
