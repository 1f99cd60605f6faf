"""Running a test's function on MPI ranks."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from neon_hpc.runtime.mpi import mpi_launcher
from tests.helpers import ROOT, require_petsc

PROGRAM = """
import pickle, sys
from pathlib import Path
from mpi4py.MPI import COMM_WORLD
exchange = Path(sys.argv[1])
function, arguments = pickle.loads(exchange.read_bytes())
answers = COMM_WORLD.gather(function(COMM_WORLD, *arguments))
if COMM_WORLD.rank == 0:
    exchange.write_bytes(pickle.dumps(answers))
"""

# Ranks that wait sleep instead of spinning, since there may be more of them than cores.
MPI_SETTINGS = {
    "UCX_TLS": "self,sm",
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
    "MPIR_CVAR_POLLS_BEFORE_YIELD": "10",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMP_NUM_THREADS": "1",
}


def on_ranks(count, function, *arguments):
    """Give what `function(comm, *arguments)` returns on each of so many ranks. An error on one ends them all."""
    require_petsc()
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        command = [*mpi_launcher(), "-n", str(count), sys.executable, "-m", "mpi4py", "-c", PROGRAM, exchange]
        environment = os.environ | MPI_SETTINGS
        subprocess.run(command, check=True, cwd=ROOT, timeout=600, stdin=subprocess.DEVNULL, env=environment)
        return pickle.loads(exchange.read_bytes())
