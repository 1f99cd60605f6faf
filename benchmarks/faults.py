"""The seeded fault test at full length, on the test cluster. As root: python -m benchmarks.faults [KILLS] [SEED]"""

import contextlib
import sys
import tempfile

from tests.cluster.faults import survive_kills
from tests.cluster.sandbox import slurm_cluster


def main(kills=55, seed=1):
    with slurm_cluster() as slurm, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(f"Nothing was lost or changed by these kills: {dict(survive_kills(slurm, kills, seed))}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
