"""Where networks run, and in which precision. The optics always stay in single precision."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


@cache
def network_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. It has single precision's range, so losses need no scaling."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16, enabled=network_dtype(device) == torch.bfloat16)
