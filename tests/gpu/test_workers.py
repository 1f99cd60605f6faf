"""A worker's processes beside a real GPU, with no Ray."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from neon_hpc.runtime.gang_processes import gang_environment
from neon_hpc.runtime.resources import Request

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")

CHECK = """
import torch
from neon_hpc.compute import Compute
from neon_hpc.runtime.gpus import GpuCheck
print(GpuCheck(Compute(device="cuda")).fault())
"""
# NCCL's own threads ask the store for news every second, and so it is given time to.
MEET = """
import time, torch
from neon_hpc.runtime.meeting import MeetingStore, Noticeboard, join_process_group
store = MeetingStore(Noticeboard().swap)
join_process_group(store, rank=0, size=1, own_gpu=torch.device("cuda", 0))
torch.distributed.barrier()
time.sleep(3)
total = torch.ones(1, device="cuda")
torch.distributed.all_reduce(total)
print(torch.distributed.get_backend(), int(total))
torch.distributed.destroy_process_group()
"""


def printed_by(program, **request):
    search = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    environment = gang_environment(Request(**request)) | {"PYTHONPATH": search}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=environment, text=True, stderr=subprocess.STDOUT, timeout=120)


def test_a_worker_can_use_the_gpu_that_it_was_given_and_sees_none_otherwise():
    assert printed_by(CHECK, gpus=1).strip() == "None"
    assert "No CUDA GPUs are available" in printed_by(CHECK)


def test_nccl_meets_at_a_noticeboard_and_is_told_its_gpu():
    printed = printed_by(MEET, gpus=1)
    assert "nccl 1" in printed and "guess" not in printed.lower() and "Fail" not in printed, printed
