"""What runs inside a submitted job: a supervisor that outlives the driver, Ray's head, and the wall limit."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from neon_hpc.campaign.submissions import Submission
from neon_hpc.errors import NeonError, RunError
from neon_hpc.runtime import slurm
from neon_hpc.runtime.allocation import Allocation
from neon_hpc.runtime.lifetime import die_with_parent, kill_tree
from neon_hpc.runtime.site import Pool
from neon_hpc.store.disk import read_json, write_json
from neon_hpc.store.root import Store

MAX_FRUITLESS_STARTS = 5
SAVE_SECONDS = 20
DISK_FULL_CODE = 28
EXIT_CODES = {"finished": 0, "failed": 1, "stopped": 3, "cancelled": 143}


def drive(folder: Path, step: int, address: str | None, at_end: Callable[[Store], object]) -> None:
    """One attempt at a job's stages. Its verdict goes into a file, because a crash can leave any exit code."""
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.campaign.run import RunOptions, run
    from neon_hpc.runtime.cluster import Cluster

    submission = Submission.read(folder)
    pool = Pool(**submission.steps[step].pool)
    cluster = Cluster(
        address, (address and address.rpartition(":")[0]) or None, pool.cpus, pool.gpus, pool.memory_bytes
    )

    def first_retry(stage: str) -> bool:
        """Not again after every requeue."""
        is_first = not (marker := folder / f"retried {stage}").exists()
        marker.touch()
        return is_first

    options = RunOptions(
        only=submission.steps[step].stages,
        retry_failed=submission.retry_failed,
        first_retry=first_retry,
        cluster=cluster,
        job=folder.name,
        pins=submission.pins,
    )
    try:
        campaign = Campaign(submission.campaign, submission.overrides, str(submission.mirror))
        outcome = run(campaign, store := Store(folder.parents[2]), options)
        verdict = [
            "cancelled" if outcome.was_cancelled else outcome.state,
            " ".join(f"Stage '{name}' did not run: {cause}." for name, cause in outcome.blocked.items()),
        ]
    except NeonError as error:
        verdict = ["stopped", str(error)]
    try:
        write_json(folder / f"{step}.verdict", verdict)
    except OSError:
        print(*verdict, flush=True)
        sys.exit(DISK_FULL_CODE)
    if verdict[0] in ("finished", "failed"):
        at_end(store)


class Supervisor:
    def __init__(self, folder: Path, step: int) -> None:
        self.submission, self.step = Submission.read(folder), step
        self.store = Store(folder.parents[2])
        self.signalled: int | None = None

    def supervise(self) -> int:
        """Gives the job's exit code."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2):
            signal.signal(number, self._note)
        at_start, fruitless = self._finished_cases(), 0
        latest = at_start
        while True:
            state, detail = self._attempt()
            if state in EXIT_CODES:
                return self._end(state, detail)
            if self.signalled == signal.SIGUSR2 and self.submission.kind == "slurm":
                return self._requeue(made_progress=self._finished_cases() != at_start)
            if self.signalled:
                return self._end("cancelled")
            before, latest = latest, self._finished_cases()
            fruitless = fruitless + 1 if latest == before else 0
            if fruitless >= MAX_FRUITLESS_STARTS:
                return self._end("stopped", f"{detail} That made {fruitless} starts in a row with no progress.")
            print(f"{detail} Starting again.", flush=True)

    def _note(self, number: int, _: object) -> None:
        self.signalled = self.signalled if self.signalled == signal.SIGTERM else number

    def _attempt(self) -> tuple[str, str]:
        folder, kind = self.submission.folder, self.submission.kind
        (verdict := folder / f"{self.step}.verdict").unlink(missing_ok=True)
        allocation = Allocation(Pool(**self.submission.steps[self.step].pool)) if kind == "slurm" else None
        with ExitStack() as stack:
            try:
                stack.enter_context(allocation.running(lambda: bool(self.signalled))) if allocation else None
            except RunError as error:
                return "crashed", str(error)
            if self.signalled:
                return "interrupted", ""
            address = [allocation.address] if allocation else ["auto"] if kind == "ray" else []
            command = [sys.executable, "-P", "-m", "neon_hpc", "drive", str(folder), str(self.step), *address]
            driver = subprocess.Popen(
                command, env=allocation.environment if allocation else None, preexec_fn=die_with_parent
            )
            while driver.poll() is None and not self.signalled and (allocation is None or allocation.head_lives()):
                time.sleep(0.1)
            driver.terminate()
            try:
                driver.wait(SAVE_SECONDS if self.signalled else 2)
            except subprocess.TimeoutExpired:
                kill_tree(driver.pid)
                driver.wait()
            if allocation and not allocation.head_lives() and (read_json(verdict) or ["stopped"])[0] == "stopped":
                return "crashed", "Ray's head died."
        if driver.returncode == DISK_FULL_CODE:
            return "stopped", "The store's disk is full. Free some space and submit again."
        state, detail = read_json(verdict) or ("crashed", "")
        return state, detail if state in EXIT_CODES else f"The driver ended early, with code {driver.returncode}."

    def _requeue(self, *, made_progress: bool) -> int:
        if not made_progress:
            return self._end(
                "stopped",
                "No case finished within the wall time, so the job is not requeued. Raise the site's walltime.",
            )
        print("The wall limit is near. Results are saved, and the job goes back in the queue.", flush=True)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which the requeue sends at once, to scontrol too
        try:
            slurm.requeue()
        except RunError as error:
            return self._end("stopped", f"The job could not be requeued; submit it again to go on. {error}")
        return EXIT_CODES["cancelled"]

    def _end(self, state: str, detail: str = "") -> int:
        with suppress(OSError):  # on a full disk the exit code must still tell
            print(f"The job has ended: {state}. {detail}", flush=True)
            self.submission.record_end(self.step, state, detail)
        return EXIT_CODES[state]

    def _finished_cases(self) -> dict[tuple[str, str], int]:
        groups = filter(None, map(self.store.stage, self.store.attributes.get("stages", ())))
        counts = {
            (group.path.name, group.family): int(np.count_nonzero(group.status(verify=False))) for group in groups
        }
        return {stage: count for stage, count in counts.items() if count}
