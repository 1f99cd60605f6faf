"""First weights that follow from a seed. Torch's layers draw them from its global stream."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's global random stream on the CPU, and put it back as it was at the end."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield
