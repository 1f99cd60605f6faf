"""Large nanophotonics studies from one campaign file. Names load on first use, so importing this is instant."""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from neon_hpc.api.campaigns import plan, run, submit
    from neon_hpc.api.doctor import doctor
    from neon_hpc.api.holograms import design
    from neon_hpc.api.masks import mask
    from neon_hpc.api.reports import export, preview, report
    from neon_hpc.api.starting import init, schema
    from neon_hpc.api.stores import cancel, compare, open, prune, status  # noqa: A004
    from neon_hpc.api.surrogates import Neon
    from neon_hpc.solvers.dispatch import solve

__all__ = [
    "Neon",
    "cancel",
    "compare",
    "design",
    "doctor",
    "export",
    "init",
    "mask",
    "open",
    "plan",
    "preview",
    "prune",
    "report",
    "run",
    "schema",
    "solve",
    "status",
    "submit",
]

_HOMES = {
    **dict.fromkeys(("plan", "run", "submit"), "neon_hpc.api.campaigns"),
    **dict.fromkeys(("cancel", "compare", "open", "prune", "status"), "neon_hpc.api.stores"),
    **dict.fromkeys(("export", "preview", "report"), "neon_hpc.api.reports"),
    **dict.fromkeys(("init", "schema"), "neon_hpc.api.starting"),
    "doctor": "neon_hpc.api.doctor",
    "design": "neon_hpc.api.holograms",
    "mask": "neon_hpc.api.masks",
    "Neon": "neon_hpc.api.surrogates",
    "solve": "neon_hpc.solvers.dispatch",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'neon_hpc' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
