"""Whether each shipped campaign's small setting gives the same store without Ray as with it, and how long each takes.

python -m benchmarks.without_ray [CAMPAIGN ...]
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import neon_hpc
from neon_hpc.runtime.ray_node import local_ray
from neon_hpc.runtime.resources import Capacity
from tests.campaign.shipped_identities import CAMPAIGNS, made_up_peds_tables
from tests.helpers import write

# Campaigns that have no small preset are made small by their variables, or else by edits of their text.
VARIABLES = {"grating-surrogate": {"seeds": 1}, "holes": {"designs": 8}, "pillars": {"verify": 1}}
EDITS = {
    "peds": {"rows: 1280": "rows: 60", "[1281, 2304]": "[61, 80]"},
    "pillars": {"step: 5 nm": "step: 70 nm"},
    "neon-slab": {"count: 2048": "count: 128", "steps: 12000": "steps: 100"},
}


def small_setting(path):
    """Copy a campaign into the current folder, and give the copy with its variables."""
    text = path.read_text()
    for old, new in EDITS.get(path.stem, {}).items():
        assert old in text
        text = text.replace(old, new)
    variables = {"preset": "small"} if "\n  small:" in text else VARIABLES.get(path.stem, {})
    return write(path.name, text), made_up_peds_tables(os.getcwd()) if path.stem == "peds" else variables


def largest_difference(first, second):
    """Give the largest difference between two stores' numbers, and its place. All else but the times must be equal."""
    stages = list(neon_hpc.status(first)["stages"])
    assert stages == list(neon_hpc.status(second)["stages"])
    largest = (0.0, "")
    for stage in stages:
        one, other = (neon_hpc.open(store, stage).drop_vars("seconds").load() for store in (first, second))
        assert set(one.variables) == set(other.variables)
        for name in one.variables:
            if one[name].dtype.kind in "fc":
                np.testing.assert_array_equal(np.isnan(one[name]), np.isnan(other[name]), f"{stage}.{name}")
                difference = np.nanmax(abs(one[name].values - other[name].values), initial=0)
                largest = max(largest, (difference, f" in {stage}.{name}" if difference else ""))
            else:
                np.testing.assert_array_equal(one[name], other[name], f"{stage}.{name}")
        files = [sorted(file.name for file in Path(store, stage).glob("_files/*")) for store in (first, second)]
        assert files[0] == files[1]
    return largest


def compare(path):
    campaign, variables = small_setting(path)
    seconds = {}
    for store, use_ray in (("with", True), ("without", False)):
        started = time.perf_counter()
        assert neon_hpc.run(campaign, store, variables=variables, use_ray=use_ray)["state"] == "finished"
        seconds[store] = time.perf_counter() - started
    difference, place = largest_difference("with", "without")
    print(
        f"{path.stem}: largest difference {difference:.1e}{place}; "
        f"{seconds['with']:.1f} s on a running Ray, {seconds['without']:.1f} s without",
        flush=True,
    )


if __name__ == "__main__":
    with local_ray(Capacity(2, 0, 16e9)):
        for campaign_file in CAMPAIGNS:
            if campaign_file.stem in sys.argv[1:] or len(sys.argv) == 1:
                with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                    compare(campaign_file)
