"""Limiting the threads of numerical libraries, whose number can change the last digits of a sum."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from neon_hpc.runtime.environment import variables_set
from neon_hpc.runtime.machine import usable_cpus

# The variable that each kind of library reads as it loads.
_VARIABLES = {"openmp": "OMP_NUM_THREADS", "mkl": "MKL_NUM_THREADS", "openblas": "OPENBLAS_NUM_THREADS"}


class _ThreadPool(NamedTuple):
    kind: str
    size: Callable[[], int]
    resize: Callable[[int], object]


def thread_variables(count: int) -> dict[str, str]:
    """Give the environment under which libraries that have yet to load use so many threads."""
    return dict.fromkeys(_VARIABLES.values(), str(count))


@contextmanager
def threads_limited_to(count: int) -> Iterator[None]:
    """Have MKL, OpenBLAS, OpenMP and torch use so many threads, in this process and in those that it starts.

    Afterwards each has the number that it had or, if it was loaded meanwhile, that it would have begun with.
    """
    pools = _loaded_pools(len(sys.modules))
    sizes_before = {name: pool.size() for name, pool in pools.items()}
    try:
        for pool in pools.values():
            _resize(pool, count)
        with variables_set(thread_variables(count)):
            yield
    finally:
        for name, pool in _loaded_pools(len(sys.modules)).items():
            _resize(pool, sizes_before.get(name) or _usual_size(pool))


def _resize(pool: _ThreadPool, count: int) -> None:
    if pool.size() != count:
        pool.resize(count)


def _usual_size(pool: _ThreadPool) -> int:
    setting = os.environ.get(_VARIABLES.get(pool.kind, "")) or os.environ.get("OMP_NUM_THREADS", "")
    return int(setting) if setting.isdigit() and int(setting) else usable_cpus()


@functools.lru_cache(maxsize=1)
def _loaded_pools(module_count: int) -> dict[str, _ThreadPool]:
    """Find the pools in this process. Libraries come with modules, so it looks again only when their count changes."""
    pools = {}
    if torch := sys.modules.get("torch"):  # it holds an MKL of its own, and comes first as it sets OpenMP's number too
        pools["torch"] = _ThreadPool("openmp", torch.get_num_threads, torch.set_num_threads)
    for library in ThreadpoolController().lib_controllers:
        pools[library.filepath] = _ThreadPool(library.internal_api, library.get_num_threads, library.set_num_threads)
    return pools
