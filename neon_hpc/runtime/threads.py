"""Limiting the threads of numerical libraries, whose number can change the last digits of a sum."""

import ctypes
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from neon_hpc.runtime.environment import variables_set
from neon_hpc.runtime.machine import usable_cpus

_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_LIBRARY_PATH = re.compile(r"/\S*/lib(?:mkl_rt|(?:scipy_)?openblas|[gi]?omp5?\b)[^/\s]*$", re.MULTILINE)
# The variable that a library reads as it loads, and its functions that read and set the number later.
_CONTROLS = (
    ("MKL_NUM_THREADS", "MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("OPENBLAS_NUM_THREADS", "openblas_get_num_threads", "openblas_set_num_threads"),
    ("OPENBLAS_NUM_THREADS", "scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("OPENBLAS_NUM_THREADS", "scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("OMP_NUM_THREADS", "omp_get_max_threads", "omp_set_num_threads"),
)


class _ThreadPool(NamedTuple):
    variable: str
    size: Callable[[], int]
    resize: Callable[[int], object]


def thread_variables(count: int) -> dict[str, str]:
    """Give the environment under which libraries that have yet to load use so many threads."""
    return dict.fromkeys(_VARIABLES, str(count))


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
    setting = os.environ.get(pool.variable) or os.environ.get("OMP_NUM_THREADS", "")
    return int(setting) if setting.isdigit() and int(setting) else usable_cpus()


@functools.lru_cache(maxsize=1)
def _loaded_pools(module_count: int) -> dict[str, _ThreadPool]:
    """Find the pools in this process. Libraries come with modules, so it looks again only when their count changes."""
    pools = {}
    if torch := sys.modules.get("torch"):  # it holds an MKL of its own, and comes first as it sets OpenMP's number too
        pools["torch"] = _ThreadPool("OMP_NUM_THREADS", torch.get_num_threads, torch.set_num_threads)
    for path in _loaded_libraries():
        with suppress(OSError):
            library = ctypes.CDLL(path, os.RTLD_NOLOAD)
            for variable, getter, setter in _CONTROLS:
                if hasattr(library, getter):
                    pools[path] = _ThreadPool(variable, getattr(library, getter), getattr(library, setter))
                    break
    return pools


def _loaded_libraries() -> list[str]:
    """Give the paths of the threaded libraries in this process. Only Linux lists them."""
    try:
        mapped = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return []
    return sorted(set(_LIBRARY_PATH.findall(mapped)))
