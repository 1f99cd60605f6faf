"""How the stages that a stage reads count in its identity, in this release and in earlier ones."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

from neon_hpc.store.group import Group
from neon_hpc.store.migration import EarlierIdentity

MAX_SPELLINGS = 256


def inputs_identity(inputs: Mapping[str, Group]) -> dict[str, str]:
    """Count each input by its content alone, so that one which is renamed, reordered or migrated changes nothing."""
    return {f"input {key}": group.content_digest() for key, group in inputs.items()}


def with_inputs(earlier: Iterable[EarlierIdentity], inputs: Mapping[str, Group]) -> list[EarlierIdentity]:
    """Add the inputs to earlier identities, with each digest that their present content has had."""
    keys = [f"input {key}" for key in inputs]
    combinations = itertools.product(*(group.content_digests() for group in inputs.values()))
    spellings = [dict(zip(keys, digests, strict=True)) for digests in itertools.islice(combinations, MAX_SPELLINGS)]
    return [replace(entry, identity={**entry.identity, **spelling}) for entry in earlier for spelling in spellings]
