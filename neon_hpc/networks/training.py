"""What every training loop needs: its place among the workers, shared gradients, and a state to go on from."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, distributed


def rank_and_workers() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def add_up(parts: Sequence[Tensor]) -> None:
    """Leave every worker with the sums over all workers."""
    if distributed.is_initialized():
        flat = torch.cat([part.flatten() for part in parts])
        distributed.all_reduce(flat)
        for part, summed in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
            part.copy_(summed.view(part.shape))


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """As safetensors takes them."""
    return {f"{prefix}{name}": value.detach().cpu().contiguous() for name, value in tensors.items()}


def moments(optimisers: Iterable[torch.optim.Optimizer]) -> dict[str, Tensor]:
    pairs = ((own, weight) for own in optimisers for group in own.param_groups for weight in group["params"])
    return {
        f"{number}.{name}": value
        for number, (own, weight) in enumerate(pairs)
        for name, value in own.state.get(weight, {}).items()
    }


def restore_moments(optimisers: Iterable[torch.optim.Optimizer], saved: dict[str, Tensor]) -> None:
    pairs = ((own, weight) for own in optimisers for group in own.param_groups for weight in group["params"])
    for number, (own, weight) in enumerate(pairs):
        # The fused update takes moments to lie in memory as their weights do.
        own.state[weight] = {
            name: torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device, copy=True)
            for name, value in section(saved, f"{number}.").items()
        }
