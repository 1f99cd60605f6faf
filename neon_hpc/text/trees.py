"""Walks over nested dicts and lists, such as the content of a YAML file."""

from collections.abc import Callable, Iterable, Iterator

from neon_hpc.errors import KeyPath


def children(node: object) -> Iterable[tuple[str | int, object]]:
    """Give the items of a dict by key, those of a list by index, and nothing for a single value."""
    if isinstance(node, dict):
        return node.items()
    if isinstance(node, list):
        return enumerate(node)
    return ()


def leaves(node: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, object]]:
    """Give each single value in `node`, in the order written, with the keys that lead to it after `path`."""
    if not isinstance(node, dict | list):
        yield path, node
    for key, child in children(node):
        yield from leaves(child, (*path, key))


def with_leaves(node: object, convert: Callable[[object], object]) -> object:
    """Give a copy of `node` with each single value converted."""
    if isinstance(node, dict):
        return {key: with_leaves(child, convert) for key, child in node.items()}
    if isinstance(node, list):
        return [with_leaves(child, convert) for child in node]
    return convert(node)
