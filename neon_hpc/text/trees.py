"""Walks over nested dicts and lists, such as the content of a YAML file."""

from collections.abc import Iterable, Iterator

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
