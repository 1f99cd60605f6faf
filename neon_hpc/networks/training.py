"""What every training loop needs: its place among the workers, shared gradients, and a state to go on from."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, distributed
from torch.optim import Optimizer


def rank_and_workers() -> tuple[int, int]:
    """Give this process's number among those that train together, and how many they are. One alone has (0, 1)."""
    if not distributed.is_initialized():
        return 0, 1
    return distributed.get_rank(), distributed.get_world_size()


def add_up(parts: Sequence[Tensor]) -> None:
    """Replace each tensor by its sum over all workers, in one exchange."""
    if not distributed.is_initialized():
        return
    flat = torch.cat([part.flatten() for part in parts])
    distributed.all_reduce(flat)
    for part, summed in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
        part.copy_(summed.view(part.shape))


def prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Put a prefix before the tensors' names, and give them as safetensors takes them: contiguous, on the CPU."""
    return {f"{prefix}{name}": value.detach().cpu().contiguous() for name, value in tensors.items()}


def section(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Pick the tensors that were `prefixed` so, under their first names."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def moments(optimisers: Iterable[Optimizer]) -> dict[str, Tensor]:
    """Give what the optimisers remember of each weight, under names such as '3.exp_avg'."""
    return {
        f"{number}.{name}": value
        for number, (optimiser, weight) in enumerate(_optimised_weights(optimisers))
        for name, value in optimiser.state.get(weight, {}).items()
    }


def restore_moments(optimisers: Iterable[Optimizer], saved: dict[str, Tensor]) -> None:
    """Give optimisers of the same weights copies of the `moments` that were saved."""
    for number, (optimiser, weight) in enumerate(_optimised_weights(optimisers)):
        # The fused update takes moments to lie in memory as their weights do.
        optimiser.state[weight] = {
            name: torch.empty_like(weight).copy_(value) if value.ndim else value.to(weight.device, copy=True)
            for name, value in section(saved, f"{number}.").items()
        }


def _optimised_weights(optimisers: Iterable[Optimizer]) -> Iterator[tuple[Optimizer, Tensor]]:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            for weight in group["params"]:
                yield optimiser, weight
