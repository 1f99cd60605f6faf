"""A campaign on a closed form, whose solves are logged, and fail for x above 0.9."""

from pathlib import Path

import numpy as np
import xarray

from tests.helpers import read, write

MODEL = """
    import time
    def f(x, y, colour, log, pause):
        with open(log, "a") as file:
            print(x, y, colour, file=file)
        time.sleep(pause)
        if x > 0.9:
            raise ValueError("too wide")
        return {"depth": (x - 0.3) ** 2 + (y - 0.6) ** 2 + colour, "wave": complex(x, y)}
"""
CAMPAIGN = """
    variables: {seeds: 2, rounds: 3, pause: 0, log: LOG}
    problems:
      bowl: {kind: python, function: "model:f", arguments: {log: "${log}", pause: pause}}
    stages:
      study:
        <<: &space {problem: bowl, ranges: {x: [0, 1], y: [0, 1]}, grid: {colour: [0, 1]}, objective: {minimize: depth}}
        kind: active_learning
        outputs: [depth, wave]
        surrogate: {steps: 100, width: 16, members: 3, warm_start: true}
        strategies: [objective, spread]
        initial: 12
        batch: 4
        rounds: rounds
        seeds: seeds
        test: 20
        out_of_distribution: {y: [1, 2]}
"""


def bowl(more=""):
    write("model.py", MODEL)
    return write("c.yaml", CAMPAIGN.replace("LOG", f"'{Path('solves.log').resolve()}'") + more)


def solves():
    return Path("solves.log").read_text().splitlines()


def assert_same_study(first, second):
    for stage in ("study", "study_solves"):
        one, other = (read(store, stage).drop_vars("seconds") for store in (first, second))
        assert np.count_nonzero(one.status) == one.status.size
        xarray.testing.assert_equal(one, other)
