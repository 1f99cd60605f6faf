"""How far a store is, and whether anything is working on it. No Ray is needed."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from neon_hpc.campaign import submissions
from neon_hpc.errors import RunError
from neon_hpc.runtime import ray_jobs
from neon_hpc.store import lock
from neon_hpc.store.failures import failures_by_cause
from neon_hpc.store.layout import FAILED
from neon_hpc.store.root import Store

CANCEL_SECONDS = 90


def status(store: Store, *, verify: bool = True) -> dict[str, Any]:
    activity = activity_of(store)
    progress, blocked = activity.pop("progress"), activity.pop("blocked")
    stages = {}
    for name, described in store.attributes["stages"].items():
        group = store.stage(name)
        states = group.status(verify=verify) if group else None
        pending, done, failed = (
            (described["cases"], 0, 0) if states is None else np.bincount(states, minlength=3).tolist()
        )
        stages[name] = {
            "done": done,
            "failed": failed,
            "pending": pending,
            "total": done + failed + pending,
            "rate": progress.get(name, {}).get("rate") if pending else None,
            "seconds_left": progress.get(name, {}).get("seconds_left") if pending else None,
            "waits_for": blocked.get(name),
            "failures": failures_by_cause(group, np.flatnonzero(states == FAILED)) if group and failed else [],
        }
    return {"campaign": store.attributes["campaign"]["name"], "store": str(store.path), **activity, "stages": stages}


def activity_of(store: Store) -> dict[str, Any]:
    """A scheduler's word counts for more than the driver's last record."""
    record, submission = lock.last_run(store) or {}, submissions.latest(store)
    state, detail, wall_time_left = record.get("state", "idle"), record.get("message", ""), None
    if state in ("running", "died"):
        detail = (
            f"process {record['pid']} on {record['host']}, last heard {max(time.time() - record['beat'], 0):.0f} s ago"
        )
    is_later_run = record and submission and record["job"] is None and record["after_job"] == submission.folder.name
    if submission and not is_later_run:
        told = submission.state()
        if told.state != "unknown" or record.get("job") != submission.folder.name:
            state, detail, wall_time_left = told.state, told.detail, told.wall_time_left
    progress = record.get("progress", {}) if state == record.get("state") == "running" else {}
    return {
        "state": state,
        "detail": detail,
        "wall_time_left": wall_time_left,
        "progress": progress,
        "blocked": record.get("blocked", {}),
    }


def cancel(store: Store) -> bool:
    """Stop whatever works on a store, and wait until it has. False if nothing did."""
    if (activity := activity_of(store))["state"] == "unknown":
        raise RunError(f"The job's state cannot be learnt from here, so nothing was cancelled. {activity['detail']}")
    if activity["state"] not in submissions.ACTIVE:
        return False
    if submission := submissions.latest(store):
        submission.cancel()
    if (record := lock.last_run(store)) and record["state"] == "running":
        lock.ask_to_stop(store, record)
    deadline = time.monotonic() + CANCEL_SECONDS
    while activity_of(store)["state"] in submissions.ACTIVE:
        if time.monotonic() > deadline:
            raise RunError(f"The run was told to stop, and has not after {CANCEL_SECONDS} s.")
        time.sleep(0.3)
    return True


def logs(store: Store, *, follow: bool = False) -> Iterator[str]:
    """The run's log, with all that users' functions printed, then those of the latest jobs."""
    submission = submissions.latest(store)
    files = [store.run_folder / "run.log", *(map(submission.log, range(len(submission.steps))) if submission else ())]
    read_to = dict.fromkeys(files, 0)
    while True:
        is_last = not follow or activity_of(store)["state"] not in submissions.ACTIVE
        for path in filter(lambda path: path.exists(), files):
            with path.open("rb") as file:
                file.seek(read_to[path] if read_to[path] <= path.stat().st_size else 0)
                yield file.read().decode(errors="replace")
                read_to[path] = file.tell()
        if is_last:
            break
        time.sleep(2)
    if submission and submission.kind == "ray" and submission.steps[0].handle:
        try:
            yield ray_jobs.logs(str(submission.address), submission.steps[0].handle)
        except RunError as error:
            yield f"{error}\n"
