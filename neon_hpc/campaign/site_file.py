"""Reading a site file."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path

from neon_hpc.campaign.backends import BACKENDS
from neon_hpc.config.document import Document
from neon_hpc.config.validation import validated
from neon_hpc.errors import InputError, suggestion
from neon_hpc.runtime.site import Pool, Site
from neon_hpc.shipped import shipped


def read_site(name: str | Path) -> tuple[Site, dict[str, Pool]]:
    """Read and check a site.

    Args:
        name: A file, or the name of a shipped site.

    Returns:
        The site, and its pools with all their settings filled in. A site that names no pools has one, 'default'.

    Raises:
        InputError: There is no such site, or its file holds a mistake, whose line the message names.
    """
    document = Document.read(_path_of(name))
    with document.at():
        written = document.data
        _split_setup(written)
        site = validated(Site, written)
        backend = BACKENDS[site.kind](site.address)
        if unused := sorted(written.keys() - backend.keys - {"kind"}):
            raise InputError(f"A site of kind '{site.kind}' has no use for '{unused[0]}'.", (unused[0],))
        pools = _filled_pools(site, written.get("pools", {}))
        for pool_name, pool in pools.items():
            backend.check_settings(pool, ("pools", pool_name))
    return site, pools


def _path_of(name: str | Path) -> str | Path:
    if Path(name).is_file():
        return name
    shipped_sites = {path.stem: path for path in shipped("cluster").glob("*.yaml")}
    if str(name) not in shipped_sites:
        raise InputError(f"There is no site file {name}.{suggestion(Path(name).stem, shipped_sites)}")
    return shipped_sites[str(name)]


def _split_setup(written: object) -> None:
    """Turn a `setup` that is one text into a list of its lines, in a site and its pools, before they are checked."""
    if not isinstance(written, dict):
        return
    if isinstance(written.get("setup"), str):
        written["setup"] = written["setup"].splitlines()
    if isinstance(written.get("pools"), dict):
        for pool in written["pools"].values():
            _split_setup(pool)


def _filled_pools(site: Site, written_keys: Mapping[str, Collection[str]]) -> dict[str, Pool]:
    """Give each pool the site's settings, but for the keys that the file writes under that pool."""
    shared = Pool(**{setting.name: getattr(site, setting.name) for setting in fields(Pool)})
    pools = {}
    for name, pool in site.pools.items():
        changes = {key: getattr(pool, key) for key in written_keys[name]}
        pools[name] = replace(shared, **changes)
    return pools or {"default": shared}
