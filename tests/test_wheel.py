"""A wheel in an empty environment outside the checkout, where there is no PETSc."""

import shlex
import subprocess
import sys
import sysconfig
import tomllib

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, blocks, read
from tests.physics.references import GRATING


def test_a_wheel_does_what_the_manual_says(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", ROOT], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "venv", "../env"], check=True)
    install = ["../env/bin/python", "-m", "pip", "install", "--quiet"]
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    subprocess.run([*install, "--no-deps", *folder.glob("dist/*.whl")], check=True)
    # These two take gigabytes, and a sweep by 2D elements must import neither.
    subprocess.run([*install, *(need for need in needs if not need.startswith(("torch", "ngsolve")))], check=True)

    def neon(*arguments):
        return subprocess.run(["../env/bin/neon-hpc", *arguments], capture_output=True, text=True, check=False)

    assert neon("init", "grating").returncode == 0
    grating = "grating.yaml"
    refused = neon("run", grating)
    assert refused.returncode == 2 and "micromamba create" in refused.stderr
    assert neon("run", grating, "--set", "ranks=1").returncode == 0
    np.testing.assert_allclose(
        read("runs/grating.zarr").transmittance, [GRATING["Ez"], GRATING["Hz"]], atol=1e-4, rtol=0
    )
    assert "#SBATCH --nodes=2" in neon("submit", grating, "--set", "ranks=1", "--site", "slurm-cpu", "--dry-run").stdout
    for line in (
        line for page in ("first-campaign", "reports") for line in blocks(f"docs/{page}.md", "sh")[0].splitlines()
    ):
        done = neon(*shlex.split(line, comments=True)[1:])
        assert done.returncode == 0, done.stderr
    exec(blocks("docs/first-campaign.md", "python")[0], names := {})
    assert names["spectrum"][2] == pytest.approx(0.97520563)
    assert all((folder / name).stat().st_size > 5000 for name in ("slab.preview.png", "runs/slab.html", "slab.csv"))

    # Torch is borrowed from here. Its folder comes last on the path, so neon_hpc is still the wheel's.
    (packages,) = folder.parent.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    Image.radial_gradient("L").save("photo.jpg")
    assert "256 × 256 pillars" in neon("design", "photo.jpg", "-o", "mask.oas").stdout
    assert (packages / "neon_hpc/surrogates/slab.safetensors").exists()
