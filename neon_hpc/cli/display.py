"""Progress and tables in the terminal."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from rich.filesize import decimal
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from neon_hpc.campaign.status import JobSummary, StageStatus, Status
from neon_hpc.cli.tables import new_console, print_table
from neon_hpc.reports.summary import excerpt
from neon_hpc.store.cases import is_digest
from neon_hpc.store.root import Store
from neon_hpc.text.wording import listed

if TYPE_CHECKING:  # 'status' needs nothing that reads or runs a campaign
    from neon_hpc.campaign.plan import Plan, StagePlan
    from neon_hpc.campaign.progress import StageProgress

LOG_EVERY_SECONDS = 10
MAX_SECONDS = 1e9  # of a time that is shown; a stage that has hardly begun may promise more than timedelta holds
MAX_EXAMPLE = 200  # characters of a failed case's parameters


def size(count: float | None) -> str:
    """Spell out a number of bytes, as in '1.2 GB'."""
    return "?" if count is None else decimal(int(count))


def _duration(seconds: float | None) -> str:
    return "?" if seconds is None else str(timedelta(seconds=round(min(seconds, MAX_SECONDS))))


class _ProgressDisplay:
    """A bar for each stage in a terminal, and elsewhere, as in a job's log, a line now and then."""

    def __init__(self) -> None:
        self._console = new_console(stderr=True)
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[note]}"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._bar_ids: dict[str, TaskID] = {}
        self._last_logged: dict[str, float] = {}

    def show(self, stages: Mapping[str, "StageProgress"]) -> None:
        for name, stage in stages.items():
            note = f"{stage['rate']:,.1f}/s, {_duration(stage['seconds_left'])} left"
            if stage["new_failures"]:
                note += f", {stage['new_failures']:,} failed"
            if self._console.is_terminal:
                self._move_bar(name, stage, note)
            elif stage["rate"] and stage["finished"] < stage["total"]:
                self._log_if_due(name, stage, note)

    def _move_bar(self, name: str, stage: "StageProgress", note: str) -> None:
        if name not in self._bar_ids:
            self._bar_ids[name] = self.bars.add_task(name, total=stage["total"], note="")
        self.bars.update(self._bar_ids[name], completed=stage["finished"], note=note)

    def _log_if_due(self, name: str, stage: "StageProgress", note: str) -> None:
        if name not in self._last_logged or time.monotonic() - self._last_logged[name] >= LOG_EVERY_SECONDS:
            self._console.print(f"{name}: {stage['finished']:,}/{stage['total']:,}, {note}")
            self._last_logged[name] = time.monotonic()


@contextmanager
def progress_bars() -> Iterator[Callable[[Mapping[str, "StageProgress"]], None]]:
    """Give a function that shows a run's progress on stderr. Its bars vanish when the context ends."""
    display = _ProgressDisplay()
    with display.bars:
        yield display.show


def results(status: Status) -> None:
    """Print what a run has done: each stage's counts, a few of its rows and its failures, and what to do next."""
    store = Store(status["store"])
    for name, stage in status["stages"].items():
        print(
            f"{name}: {stage['done']:,} done, {stage['failed']:,} failed, {stage['pending']:,} pending; "
            f"{stage['computed']:,} computed now"
        )
        group = store.stage(name)
        if group and (table := excerpt(group)).rows:
            print_table(table.headings, table.rows)
        _print_hindrances(name, stage)
    if status["state"] == "interrupted":
        print("Interrupted. Run the same command to go on.")
    elif any(stage["failed"] for stage in status["stages"].values()):
        print("Add --retry-failed to try the failed cases again.")
    print(f"Store: {status['store']}")
    if "report" in status:
        print(f"Report: {status['report']}")


def plan(result: "Plan") -> None:
    """Print a table of what a run would compute and cost, and which stages would not fit on this machine."""
    headings = ["stage", "new", "cached", "failed", "core-hours", "memory", "stored", "files", "why"]
    print_table(headings, [_plan_row(name, stage) for name, stage in result["stages"].items()])
    _print_file_count(result)
    for name, stage in result["stages"].items():
        if stage["refused_here"]:
            print(f"'run' would refuse '{name}' here, though a cluster may take it. {stage['refused_here']}")


def _print_file_count(result: "Plan") -> None:
    uncounted = {name: why for name, stage in result["stages"].items() if (why := stage["uncounted_files"])}
    print(f"Files and folders in all: {'over ' if uncounted else ''}{result['store_files']:,}")
    for why in dict.fromkeys(uncounted.values()):
        names = [name for name in uncounted if uncounted[name] == why]
        print(f"Not all those of {listed(names)} are counted: {why}.")


def _plan_row(name: str, stage: "StagePlan") -> list[str]:
    counts = [f"{count:,}" for count in (stage["new"], stage["cached"], stage["failed"])]
    core_hours = "?" if stage["core_hours"] is None else f"{stage['core_hours']:,.3g}"
    sizes = [size(stage["memory_bytes"]), size(stage["store_bytes"])]
    files = f"{stage['store_files']:,}{'+' if stage['uncounted_files'] else ''}"
    return [name, *counts, core_hours, *sizes, files, stage["reason"]]


def status(result: Status, *, afresh: bool = False) -> None:
    """Print a store's state and a table of its stages. With `afresh`, the terminal is cleared first."""
    if afresh:
        new_console().clear()
    print(_headline(result))
    if len(result["jobs"]) > 1:
        for job in result["jobs"]:
            print(f"  job {job['id']} ({', '.join(job['stages'])}): {_state_with_detail(job)}")
    headings = ["stage", "done", "failed", "pending", "cases/s", "time left"]
    print_table(headings, [_status_row(name, stage) for name, stage in result["stages"].items()])
    for name, stage in result["stages"].items():
        _print_hindrances(name, stage)


def _headline(result: Status) -> str:
    state = result["state"] if len(result["jobs"]) > 1 else _state_with_detail(result)
    return f"{result['campaign']}: {state}"


def _state_with_detail(subject: Status | JobSummary) -> str:
    if not subject["detail"]:
        return subject["state"]
    wall_time = f"; {subject['wall_time_left']} of wall time left" if subject["wall_time_left"] else ""
    return f"{subject['state']} ({subject['detail']}{wall_time})"


def _status_row(name: str, stage: StageStatus) -> list[str]:
    counts = [f"{count:,}" for count in (stage["done"], stage["failed"], stage["pending"])]
    if not stage["rate"]:
        return [name, *counts, "", ""]
    return [name, *counts, f"{stage['rate']:,.1f}", _duration(stage["seconds_left"])]


def _print_hindrances(name: str, stage: StageStatus) -> None:
    """Print what a stage waits for, and why its cases failed."""
    if stage["waits_for"] and stage["pending"]:
        print(f"{name} waits for an input: {stage['waits_for']}.")
    for failure in stage["failures"]:
        example = ", ".join(f"{key}={value}" for key, value in failure["example"].items() if not is_digest(key))
        print(f"{name}: {failure['count']:,} failed, such as {example[:MAX_EXAMPLE]}\n  {failure['cause']}")
