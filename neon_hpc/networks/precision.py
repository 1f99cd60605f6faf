"""Where networks run, and in which precision. The optics always stay in single precision."""

from functools import cache

import torch
from torch import nn


def best_device() -> torch.device:
    """Give this process's GPU if it has one, and else the CPU."""
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


@cache
def network_dtype(device: torch.device) -> torch.dtype:
    """Give bfloat16 where the hardware has it, and else float32. Both have one range, so losses need no scaling."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """Give a context in which layers compute in the device's `network_dtype`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=network_dtype(device) == torch.bfloat16)


def channels_last(network: nn.Module) -> None:
    """Lay the weights of a network's convolutions out with the channels last, which matrix units take fastest."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
