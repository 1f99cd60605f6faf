"""What runs inside a submitted job.

The site starts a supervisor (`neon-hpc job`), which starts a driver (`neon-hpc drive`), which runs the campaign. The
supervisor does so little that it outlives the driver and Ray's head, and can act on the wall limit.
"""

import errno
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeGuard

import numpy as np

from neon_hpc.campaign.backends.base import Ending, Job, JobRay
from neon_hpc.campaign.submissions import Submission, downloads_folder, record_end, run_lock
from neon_hpc.errors import DISK_FULL, NeonError, NodesLostError, RunError, lack_of_room
from neon_hpc.runtime.lifetime import die_with_parent, kill_tree
from neon_hpc.store.disk import read_json, write_json
from neon_hpc.store.lock import JobPlace
from neon_hpc.store.root import Store

MAX_FRUITLESS_STARTS = 5
SAVE_SECONDS = 20  # for a driver to store its results, once the job has been signalled
EXIT_SECONDS = 2  # for a driver to go, once its Ray has
POLL_SECONDS = 0.1
EXIT_CODES: dict[Ending, int] = {"finished": 0, "failed": 1, "stopped": 3, "cancelled": 143}


class Verdict(NamedTuple):
    """How one start of the driver ended. After an interruption, a crash or the loss of nodes the job may go on."""

    state: Literal[Ending, "interrupted", "crashed", "short of nodes"]
    detail: str = ""


def drive(
    folder: Path, number: int, address: str | None, at_end: Callable[[Store], object], *, only_looks: bool = False
) -> None:
    """Make one attempt at a job's stages. The verdict goes into a file, because a crash can leave any exit code.

    Args:
        folder: The submission's folder.
        number: The job's place in the submission.
        address: That of the Ray to use. With None, one is started on this machine.
        at_end: Called with the store once no case of the job is left to try.
        only_looks: Whether only to learn if any stage has its inputs. If one has, the verdict is 'interrupted'.
    """
    submission = Submission.read(folder)
    job = submission.jobs[number]
    try:
        verdict = _run_stages(submission, job, address, only_looks=only_looks)
    except NodesLostError as error:
        verdict = Verdict("short of nodes", str(error))
    except NeonError as error:
        verdict = Verdict("stopped", str(error))
    try:
        write_json(job.file("verdict"), verdict)
    except OSError as error:
        print(verdict.state, verdict.detail, flush=True)
        sys.exit(errno.EDQUOT if error.errno == errno.EDQUOT else errno.ENOSPC)  # from which the supervisor can tell
    if verdict.state in ("finished", "failed"):
        # Of two jobs that end together, the one that began its report earlier must not finish it later.
        with run_lock(submission.store).turn_at("report"):
            at_end(submission.store)


def _run_stages(submission: Submission, job: Job, address: str | None, *, only_looks: bool) -> Verdict:
    # The supervisor imports this module too, and needs none of these.
    from neon_hpc.campaign.campaign import Campaign
    from neon_hpc.campaign.run import RunOptions, run
    from neon_hpc.campaign.sharing import JobScope
    from neon_hpc.runtime.cluster import Cluster
    from neon_hpc.stages.holograms.downloads import brought_along_in

    head_host = (address or "").rpartition(":")[0]  # 'auto' names none
    cluster = Cluster(
        address=address,
        node_address=head_host or None,
        cpus=job.pool.cpus,
        gpus=job.pool.gpus,
        memory=job.pool.memory_bytes,
        node_count=job.pool.nodes if submission.backend.requeues else 0,
        promised=submission.backend.promised_nodes(job.pool),
    )
    beside = submission.beside(job)
    place = JobPlace(submission.folder.name, job.number, frozenset(other.number for other in beside))
    options = RunOptions(
        only=job.stages,
        retry_failed=submission.retry_failed,
        first_retry=partial(_claim_retry, submission.folder),
        cluster=cluster,
        job=JobScope(place, frozenset(name for other in beside for name in other.stages)),
        pins=submission.pins,
        only_looks=only_looks,
    )
    campaign = Campaign(submission.campaign, submission.overrides, str(submission.mirror))
    with brought_along_in(downloads_folder(submission.store)):
        outcome = run(campaign, submission.store, options)
    detail = " ".join(f"Stage '{name}' did not run: {cause}." for name, cause in outcome.blocked.items())
    return Verdict("cancelled" if outcome.was_cancelled else outcome.state, detail)


def _claim_retry(folder: Path, stage: str) -> bool:
    """Give True only the first time for each stage, so that failed cases are not tried again after every requeue."""
    marker = folder / f"retried {stage}"
    is_first = not marker.exists()
    marker.touch()
    return is_first


def _is_ending(state: str) -> TypeGuard[Ending]:
    return state in EXIT_CODES


class Supervisor:
    """The first process of a job, which starts Ray and the driver again until the job's stages have ended.

    Args:
        folder: The submission's folder.
        number: The job's place in the submission.
    """

    def __init__(self, folder: Path, number: int) -> None:
        submission = Submission.read(folder)
        self._job = submission.jobs[number]
        self._backend = submission.backend
        self._store = submission.store
        self._may_lack_inputs = submission.may_lack_inputs(self._job)
        self._signal: int | None = None

    def supervise(self) -> int:
        """Run the job to its end or its wall limit, and give its exit code."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2):
            signal.signal(number, self._note_signal)
        if self._job.file("cancel").exists():
            return self._end("cancelled")
        self._job.file("json").unlink(missing_ok=True)  # the end of an earlier start
        if self._may_lack_inputs:
            state, detail = self._look()
            if _is_ending(state):
                return self._end(state, detail)
        return self._keep_starting()

    def _keep_starting(self) -> int:
        at_start = self._finished_cases()
        before_attempt = at_start
        fruitless_starts = 0
        while True:
            state, detail = self._attempt()
            if _is_ending(state):
                return self._end(state, detail)
            if self._signal == signal.SIGUSR2 and self._backend.requeues:
                return self._meet_wall_limit(made_progress=self._finished_cases() != at_start)
            if self._is_signalled():
                return self._end("cancelled")
            after_attempt = self._finished_cases()
            if state == "short of nodes":
                return self._ask_for_other_nodes(detail, made_progress=after_attempt != at_start)
            fruitless_starts = fruitless_starts + 1 if after_attempt == before_attempt else 0
            if fruitless_starts >= MAX_FRUITLESS_STARTS:
                return self._end("stopped", f"{detail} That made {fruitless_starts} starts in a row with no progress.")
            before_attempt = after_attempt
            print(f"{detail} Starting again.", flush=True)

    def _note_signal(self, number: int, _frame: object) -> None:
        if self._signal != signal.SIGTERM:  # a job that was cancelled must not requeue itself
            self._signal = number

    def _is_signalled(self) -> bool:
        return self._signal is not None

    def _look(self) -> Verdict:
        """Start the driver with no Ray, so that a job in which nothing can run gives its nodes back at once."""
        self._job.file("verdict").unlink(missing_ok=True)
        return self._judge(self._run_driver(JobRay(), "--only-look"), head_lives=True)

    def _attempt(self) -> Verdict:
        """Start Ray and the driver once, and see them both to their end."""
        self._job.file("verdict").unlink(missing_ok=True)
        with ExitStack() as stack:
            try:
                ray = stack.enter_context(self._backend.ray(self._job.pool, self._is_signalled))
            except RunError as error:
                return Verdict("crashed", str(error))
            if self._is_signalled():
                return Verdict("interrupted")
            exit_code = self._run_driver(ray)
            return self._judge(exit_code, head_lives=ray.head_lives())

    def _run_driver(self, ray: JobRay, *options: str) -> int:
        """Run the driver until it ends, a signal comes or Ray's head dies, and give its exit code."""
        command = [sys.executable, "-P", "-m", "neon_hpc", "drive", str(self._job.folder), str(self._job.number)]
        if ray.address:
            command.append(ray.address)
        driver = subprocess.Popen([*command, *options], env=ray.environment, preexec_fn=die_with_parent)
        while driver.poll() is None and not self._is_signalled() and ray.head_lives():
            time.sleep(POLL_SECONDS)
        driver.terminate()
        try:
            driver.wait(SAVE_SECONDS if self._is_signalled() else EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            kill_tree(driver.pid)
        return driver.wait()

    def _judge(self, exit_code: int, *, head_lives: bool) -> Verdict:
        """Give the driver's own verdict, unless it left none or its error came from the loss of Ray's head."""
        written = read_json(self._job.file("verdict"))
        verdict = Verdict(*written) if written else Verdict("crashed")
        if not head_lives and verdict.state in ("stopped", "crashed"):
            return Verdict("crashed", "Ray's head died.")
        if exit_code in DISK_FULL:
            return Verdict("stopped", f"{lack_of_room(exit_code, self._store.path)} Then submit again.")
        if _is_ending(verdict.state) or verdict.state == "short of nodes":
            return verdict
        return Verdict(verdict.state, f"The driver ended early, with code {exit_code}.")

    def _meet_wall_limit(self, *, made_progress: bool) -> int:
        if not made_progress:
            return self._end(
                "stopped",
                "No case finished within the wall time, so the job is not requeued. Raise the site's walltime.",
                is_final=False,  # the same signal may warn of a preemption, after which Slurm requeues it
            )
        return self._requeue("The wall limit is near.")

    def _ask_for_other_nodes(self, detail: str, *, made_progress: bool) -> int:
        """Requeue a job that has too few nodes left, unless that has happened again and again with no progress."""
        tally = self._job.file("requeues")
        count = 1 if made_progress else 1 + (read_json(tally) or 0)
        if not self._backend.requeues or count > MAX_FRUITLESS_STARTS:
            return self._end("stopped", detail)
        write_json(tally, count)
        return self._requeue(detail)

    def _requeue(self, why: str) -> int:
        print(f"{why} Results are saved, and the job goes back in the queue.", flush=True)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which the requeue sends at once, to scontrol too
        try:
            self._backend.requeue()
        except RunError as error:
            detail = f"The job could not be requeued; submit it again to go on. {error}"
            return self._end("stopped", detail, is_final=False)  # a slow controller may have done so after all
        return EXIT_CODES["cancelled"]

    def _end(self, state: Ending, detail: str = "", *, is_final: bool = True) -> int:
        with suppress(OSError):  # on a full disk the exit code must still tell
            print(f"The job has ended: {state}. {detail}", flush=True)
            record_end(self._job, state, detail, is_final=is_final)
        return EXIT_CODES[state]

    def _finished_cases(self) -> dict[tuple[str, str], int]:
        """Count the done and failed cases of each of this job's groups that has any, by its name and family."""
        counts = {}
        for name in self._job.groups or self._store.attributes.get("stages", ()):
            group = self._store.stage(name)
            if group is None:
                continue
            if count := int(np.count_nonzero(group.status(verify=False))):
                counts[name, group.family] = count
        return counts
