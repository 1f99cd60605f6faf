"""python -m benchmarks.audit [--seed N] [--share S] [--workers N] [FAMILY ...]

It prints each problem that fails or misses the aim, and then a table. It exits with 1 unless 97% are within the aim,
none is off by more than three times it without failing, and at most 2% fail.
"""

import argparse
import math
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.audit.judging import judge
from benchmarks.audit.problems import FAMILIES
from benchmarks.measuring import on_one_thread


def row(name, verdicts):
    errors = np.array([verdict.error for verdict in verdicts])
    failed = sum(verdict.failed for verdict in verdicts)
    unjudged = np.isnan(errors).sum() - failed
    seconds = np.median([verdict.seconds for verdict in verdicts])
    print(
        f"| {name} | {len(verdicts)} | {(errors <= 1).sum()} | {failed} | {unjudged} | "
        f"{np.nanmedian(errors):.2f} | {np.nanmax(errors):.2f} | {seconds:.2f} |"
    )
    return (errors <= 1).mean() >= 0.97 and np.nanmax(errors) <= 3 and failed <= 0.02 * len(verdicts)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--workers", type=int, default=2)
    asked = parser.parse_args()
    jobs = [
        (family, asked.seed, number)
        for family in asked.families
        for number in range(math.ceil(asked.share * FAMILIES[family][1]))
    ]
    verdicts = []
    with ProcessPoolExecutor(asked.workers) as pool:
        for verdict in pool.map(judge, *zip(*jobs, strict=True)):
            verdicts.append(verdict)
            if not verdict.error <= 1:
                print(verdict, flush=True)
    print("| Family | Problems | Within the aim | Failed | No reference | Median error | Largest | Median seconds |")
    for family in asked.families:
        row(family, [verdict for verdict in verdicts if verdict.family == family])
    return 0 if row("All", verdicts) else 1


if __name__ == "__main__":
    on_one_thread()
    sys.exit(main())
