"""The identities of the shipped campaigns' stages, worked out without solving anything.

To pin those of a new release: python -m tests.campaign.shipped_identities > tests/campaign/identities-VERSION.json
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from neon_hpc.campaign.campaign import Campaign
from neon_hpc.stages.sweep.stage import Sweep
from neon_hpc.stages.table.stage import TableStage
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Rows, write_rows

CAMPAIGNS = sorted((Path(__file__).parents[2] / "campaigns").glob("*.yaml"))


def with_made_up_results(store, stage, layout):
    """The numbers are exact in binary, so that every machine makes the same ones."""
    group = stage.install(store, layout, retry_failed=False)
    if isinstance(stage, Sweep):
        numbers = np.arange(group.count)
        values = {"seconds": np.zeros(group.count)}
        for name, variable in group.variables.items():
            column = ((numbers * len(name)) % 31 + 1) / 32
            values[name] = np.multiply.outer(column, np.ones(variable.shape)).astype(variable.dtype)
        write_rows(group, [Rows(numbers, values)])
    return group


def made_up_peds_tables(folder):
    rows = (np.arange(3328)[:, None] // 4 ** (np.arange(13) % 6) % 4 + 2) / 8
    heading = ",".join([*(f"w{hole}" for hole in range(1, 11)), "frequency", "t_re", "t_im"])
    for name, part in (("train.csv", rows[:2304]), ("valid.csv", rows[2304:])):
        np.savetxt(Path(folder, name), part, "%g", ",", header=heading, comments="")
    return {"data": folder}


def layouts_in(campaign, store):
    """Gives the layout of each stage that reads nothing but sweeps and tables."""
    layouts = {}
    groups = {}
    for name, stage in campaign.stages.items():
        sources = {key: campaign.stages[source.stage] for key, source in stage.inputs.items()}
        if not all(isinstance(source, Sweep | TableStage) for source in sources.values()):
            continue
        for source in sources.values():
            if source.name not in groups:
                groups[source.name] = with_made_up_results(store, source, layouts[source.name])
        layouts[name] = stage.layout(store, {key: groups[source.name] for key, source in sources.items()})
        if hasattr(stage, "solver"):
            layouts[stage.solver.name] = stage.solver.layout(store, {})
    return layouts


def campaign_layouts(path):
    """A small preset changes counts and sizes, and keeps the stages and their other settings."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"preset": "small"} if "\n  small:" in path.read_text() else {}
        if path.stem == "peds":
            variables = made_up_peds_tables(folder)
        store = Store(Path(folder, "store"), must_exist=False)
        store.describe({})
        return layouts_in(Campaign(path, variables), store)


if __name__ == "__main__":
    families = {}
    for campaign_file in CAMPAIGNS:
        families[campaign_file.stem] = {name: layout.family for name, layout in campaign_layouts(campaign_file).items()}
    print(json.dumps(families, indent=1))
