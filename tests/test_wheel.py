"""A wheel in an empty environment outside the checkout, where there is no PETSc."""

import subprocess
import sys
import tomllib

import numpy as np

from tests.helpers import ROOT, read
from tests.physics.references import GRATING


def test_a_wheel_solves_with_scipy_and_carries_the_sites(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", ROOT], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", "../env"], check=True)
    install = ["../env/bin/python", "-m", "pip", "install", "--quiet"]
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    subprocess.run([*install, "--no-deps", *folder.glob("dist/*.whl")], check=True)
    # These two take gigabytes, and a sweep by 2D elements must import neither.
    subprocess.run([*install, *(need for need in needs if not need.startswith(("torch", "ngsolve")))], check=True)

    def neon(*arguments):
        return subprocess.run(["../env/bin/neon-hpc", *arguments], capture_output=True, text=True, check=False)

    (grating,) = folder.parent.glob("env/lib/*/site-packages/neon_hpc/_shipped/campaigns/grating.yaml")
    assert {path.name for path in grating.parents[2].glob("*/*.safetensors")} == {
        "colour.safetensors",
        "slab.safetensors",
    }
    refused = neon("run", grating)
    assert refused.returncode == 2 and "micromamba create" in refused.stderr
    assert neon("run", grating, "--set", "ranks=1").returncode == 0
    np.testing.assert_allclose(
        read("runs/grating.zarr").transmittance, [GRATING["Ez"], GRATING["Hz"]], atol=1e-4, rtol=0
    )
    assert "#SBATCH --nodes=2" in neon("submit", grating, "--set", "ranks=1", "--site", "slurm-cpu", "--dry-run").stdout
