"""Which torch `make setup` chooses. Make only prints its commands here."""

import os
import subprocess

import pytest

from tests.helpers import ROOT, write

CPU_TORCH_DROPPED = "/- pytorch-cpu/d"


@pytest.fixture
def make(tmp_path):
    def commands(*arguments, driver=None):
        says = f"echo 'CUDA Version: {driver}'" if driver else "exit 9"
        write(tmp_path / "nvidia-smi", f"#!/bin/sh\n{says}\n").chmod(0o755)
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA": "/usr/local/cuda", "GPU": "yes"}
        command = ["make", "--dry-run", f"VENV={tmp_path}/venv", "CONDA=conda", *arguments]
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)

    return commands


def test_torch_has_cuda_where_there_is_a_gpu_or_on_request_and_suits_the_driver(make):
    assert "  - pytorch-cpu\n" in (ROOT / "environment.yml").read_text()
    assert CPU_TORCH_DROPPED not in make("setup")
    for commands in (make("setup", "GPU=yes"), make("setup", driver="13.0"), make("test", driver="13.0")):
        assert CPU_TORCH_DROPPED in commands and "--index-url" not in commands
    assert "whl/cu126" in make("setup", driver="12.4")
    assert "whl/cu128" in make("setup", "GPU=yes", "CUDA=12.8")


def test_an_environment_is_made_again_only_when_asked_for_a_cuda_that_it_lacks(make, tmp_path):
    write(tmp_path / "venv/.created", "")
    write(tmp_path / "venv/.installed", "")
    assert "rm -rf" not in make("test", driver="13.0")
    assert "rm -rf" in make("setup", driver="13.0")
    write(tmp_path / "venv/.cuda-12.6", "")
    assert "rm -rf" not in make("setup") + make("setup", "GPU=yes") + make("setup", driver="12.4")
    assert "rm -rf" in make("setup", "GPU=yes", "CUDA=12.8")
    assert "whl/cu126" in make("setup", "--new-file=environment.yml"), "as after a pull, on a login node"
