"""How quickly input past each stated limit is refused, with the address space capped at 3 GB.

python -m benchmarks.limits
"""

import contextlib
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from PIL import Image

from benchmarks.measuring import NEON, environment
from tests.helpers import ROOT, write

CAP = 3_000_000_000
SLAB = (ROOT / "campaigns/slab.yaml").read_text()
ACTIVE = (ROOT / "campaigns/neon-active.yaml").read_text()
PIXELS = "{kind: pixels, x: [0, 0.2], y: [0, 1], file: huge.png, epsilon: [1, 4]}"
CAMPAIGNS = {
    "file size": SLAB + "#" * 50_000_000,
    "nesting": "a: " + "[" * 400_000,
    "aliases": "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(38)),
    "variables": "stages: {s: {kind: sweep}}\nvariables:\n  a0: [1]\n"
    + "".join(f"  a{n + 1}: [a{n}, a{n}, a{n}]\n" for n in range(38)),
    "cases": SLAB.replace("count: 21", "count: 100000000000"),
    "repeats": SLAB.replace("y: [0,", "repeat: {i: 100000, j: 100000}\n        y: [0,"),
    "expression": SLAB.replace("0.2", "1" + " + 1" * 100_000),
    "power": SLAB.replace("period: 0.2", "period: 9 ** 9 ** 9 ** 9"),
    "table": SLAB + "    cases: huge.csv\n",
    "pixel map": SLAB.replace("shapes:", f"shapes:\n      - {PIXELS}"),
    "field": SLAB + "    keep: [field]\n    raster: {step: 1e-6}\n",
    "rounds": ACTIVE.replace("seeds: 10", "seeds: 9000000"),
    "test set": ACTIVE.replace("test: 64", "test: 9000000"),
}


def refusal(*arguments):
    started = time.perf_counter()
    with subprocess.Popen(
        [*NEON, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    ) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 2, message
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB: {message.strip()[-110:]}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Image.new("1", (13_000, 13_000)).save("huge.png")
        with Path("huge.csv").open("wb") as file:
            file.truncate(10**10)
        for name, text in CAMPAIGNS.items():
            print(f"{name}:", refusal("plan", write("c.yaml", text)))
        print("picture:", refusal("design", "huge.png", "-o", "mask.oas"))
        Image.new("RGB", (8000, 6000)).save("phone.jpg")
        print("photograph:", refusal("design", "phone.jpg", "-o", "mask.oas"))
