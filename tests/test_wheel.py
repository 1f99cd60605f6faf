"""A wheel in an empty environment outside the checkout, where there is no PETSc."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, blocks, read
from tests.physics.references import GRATING

pytestmark = pytest.mark.starts_first


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def install_wheel(environment):
    """Build the wheel from a source distribution, and install it without torch."""
    uv("build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    uv("venv", "--python", sys.executable, environment)
    install = ["pip", "install", "--python", environment]
    uv(*install, "--no-deps", *Path("dist").glob("*.whl"))
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    # Torch takes gigabytes, and a sweep by 2D elements must not import it.
    uv(*install, *(need for need in needs if not need.startswith("torch")))


def neon(*arguments):
    # The checkout must not be on the path. uv compiles nothing, so each module is compiled once, when it is first used.
    unset = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if name not in unset}
    command = ["../env/bin/neon-hpc", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=variables)


def test_a_wheel_does_what_the_manual_says(folder):
    install_wheel(folder.parent / "env")
    (packages,) = folder.parent.glob("env/lib/*/site-packages")
    assert (packages / "neon_hpc/__init__.pyi").exists()
    assert (packages / "neon_hpc/surrogates/slab.safetensors").exists()

    assert neon("init", "grating").returncode == 0
    refused = neon("run", "grating.yaml")
    assert refused.returncode == 2 and "micromamba create" in refused.stderr
    assert neon("run", "grating.yaml", "--set", "ranks=1").returncode == 0
    np.testing.assert_allclose(
        read("runs/grating.zarr").transmittance, [GRATING["Ez"], GRATING["Hz"]], atol=1e-4, rtol=0
    )
    script = neon("submit", "grating.yaml", "--set", "ranks=1", "--site", "slurm-cpu", "--dry-run").stdout
    assert "#SBATCH --nodes=2" in script

    for page in ("first-campaign", "reports"):
        for line in blocks(f"docs/{page}.md", "sh")[0].splitlines():
            done = neon(*shlex.split(line, comments=True)[1:])
            assert done.returncode == 0, done.stderr
    names = {}
    exec(blocks("docs/first-campaign.md", "python")[0], names)
    assert names["spectrum"][2] == pytest.approx(0.97520563)
    assert all((folder / name).stat().st_size > 5000 for name in ("slab.preview.png", "runs/slab.html", "slab.csv"))

    # Torch is borrowed from here. Its folder comes last on the path, so neon_hpc is still the wheel's.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    Image.radial_gradient("L").save("photo.jpg")
    assert "256 × 256 pillars" in neon("design", "photo.jpg", "-o", "mask.oas").stdout
