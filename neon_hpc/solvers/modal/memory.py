"""How many members of a batch are solved at once."""

import torch

from neon_hpc.problems.helmholtz import Helmholtz
from neon_hpc.problems.shapes import Pixels
from neon_hpc.problems.sources import LineProbe
from neon_hpc.solvers.modal.bases import Expandable
from neon_hpc.solvers.modal.batch import ProblemBatch
from neon_hpc.solvers.modal.fitted import fitted_grid
from neon_hpc.solvers.plane_wave_sizes import MATRICES_PER_STEP, plane_wave_bytes

# On a CPU a larger solve is slower for each member, since it does not stay in the cache.
CPU_BYTES = 2**25
# Of the memory that is left on a GPU. The rest is for the estimate's error, and for other workers on the same GPU.
GPU_SHARE = 0.4
COMPLEX_BYTES = 16

# Roughly how many matrices are alive while one layer is crossed, and how many are kept for each layer.
_WORKING_MATRICES = 32
_MATRICES_PER_LAYER = 4
# The same for the tables of waves that give a layer's Fourier series or a probe's profile.
_WORKING_TABLES = 4


def members_at_once(problem: Expandable, batch: ProblemBatch, orders: int) -> int:
    """Give the number of members whose solve with so many orders fits the device's share of memory, and at least 1."""
    return max(int(_bytes_for_a_solve(batch.wavelength.device) / _bytes_of_a_member(problem, batch, orders)), 1)


def _bytes_of_a_member(problem: Expandable, batch: ProblemBatch, orders: int) -> float:
    if isinstance(problem, Helmholtz):
        return COMPLEX_BYTES * _grating_entries(problem, orders)
    grid = fitted_grid(problem, batch)
    if grid is None:
        return plane_wave_bytes(problem, orders)
    functions, sectors = grid.functions(orders)
    matrices = _WORKING_MATRICES + MATRICES_PER_STEP * (len(problem.layers) - 1)
    return COMPLEX_BYTES * sectors * matrices * functions**2


def _bytes_for_a_solve(device: torch.device) -> int:
    if device.type != "cuda":
        return CPU_BYTES
    free, _ = torch.cuda.mem_get_info(device)
    kept_by_torch = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(GPU_SHARE * (free + kept_by_torch))


def _grating_entries(problem: Helmholtz, orders: int) -> int:
    unknowns = 2 * orders + 1
    grids = [shape.shades().shape[-2:] if isinstance(shape, Pixels) else (1, 1) for shape in problem.shapes]
    layers = sum(rows + 1 for rows, _ in grids) + len(problem.sources) + len(problem.probes)
    stretches = sum(columns + 1 for _, columns in grids)
    samples = sum(int(probe.samples or 0) for probe in problem.probes if isinstance(probe, LineProbe))
    matrices = _WORKING_MATRICES + _MATRICES_PER_LAYER * layers
    return matrices * unknowns**2 + _WORKING_TABLES * (2 * stretches + samples) * unknowns
