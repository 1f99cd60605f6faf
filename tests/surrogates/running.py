"""Runs for tests of a stage's logic, which need no workers."""

from functools import partial

import neon_hpc

run_here = partial(neon_hpc.run, use_ray=False)
