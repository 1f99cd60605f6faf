"""Progress and tables in the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.filesize import decimal
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from neon_hpc.cli.tables import new_console, print_table
from neon_hpc.reports.summary import excerpt
from neon_hpc.store.root import Store

LOG_EVERY_SECONDS = 10


def size(count: float | None) -> str:
    return "?" if count is None else decimal(int(count))


def _duration(seconds: float | None) -> str:
    return "?" if seconds is None else str(timedelta(seconds=round(min(seconds, 1e9))))


@contextmanager
def progress_bars() -> Iterator[Callable[[dict[str, dict[str, Any]]], None]]:
    """Bars in a terminal; elsewhere a line now and then."""
    console, tasks, logged = new_console(stderr=True), dict[str, TaskID](), dict[str, float]()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}"),
    )
    bars = Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)

    def show(stages: dict[str, dict[str, Any]]) -> None:
        for name, stage in stages.items():
            failures = f", {stage['new_failures']:,} failed" if stage["new_failures"] else ""
            note = f"{stage['rate']:,.1f}/s, {_duration(stage['seconds_left'])} left{failures}"
            if name not in tasks:
                tasks[name] = bars.add_task(name, total=stage["total"], note="")
            bars.update(tasks[name], completed=stage["finished"], note=note)
            is_due = time.monotonic() - logged.get(name, -LOG_EVERY_SECONDS) >= LOG_EVERY_SECONDS
            if not console.is_terminal and is_due and stage["rate"] and stage["finished"] < stage["total"]:
                console.print(f"{name}: {stage['finished']:,}/{stage['total']:,}, {note}")
                logged[name] = time.monotonic()

    with bars:
        yield show


def _notes(name: str, stage: dict[str, Any]) -> None:
    if stage["waits_for"] and stage["pending"]:
        print(f"{name} waits for an input: {stage['waits_for']}.")
    for failure in stage["failures"]:
        example = ", ".join(
            f"{key}={value}" for key, value in failure["example"].items() if not key.endswith("_digest")
        )
        print(f"{name}: {failure['count']:,} failed, such as {example[:200]}\n  {failure['cause']}")


def results(status: dict[str, Any]) -> None:
    store = Store(status["store"])
    for name, stage in status["stages"].items():
        print(
            f"{name}: {stage['done']:,} done, {stage['failed']:,} failed, {stage['pending']:,} pending; "
            f"{stage['computed']:,} computed now"
        )
        if (group := store.stage(name)) and (shown := excerpt(group)).rows:
            print_table(shown.headings, shown.rows)
        _notes(name, stage)
    if status["state"] == "interrupted":
        print("Interrupted. Run the same command to go on.")
    elif any(stage["failed"] for stage in status["stages"].values()):
        print("Add --retry-failed to try the failed cases again.")
    print(f"Store: {status['store']}")
    if "report" in status:
        print(f"Report: {status['report']}")


def plan(result: dict[str, Any]) -> None:
    rows = [
        [
            name,
            *(f"{stage[key]:,}" for key in ("new", "cached", "failed")),
            "?" if stage["core_hours"] is None else f"{stage['core_hours']:,.3g}",
            size(stage["memory_bytes"]),
            size(stage["store_bytes"]),
            stage["reason"],
        ]
        for name, stage in result["stages"].items()
    ]
    print_table(["stage", "new", "cached", "failed", "core-hours", "memory", "stored", "why"], rows)
    for name, stage in result["stages"].items():
        if stage["refused_here"]:
            print(f"'run' would refuse '{name}' here, though a cluster may take it. {stage['refused_here']}")


def status(result: dict[str, Any], *, afresh: bool = False) -> None:
    if afresh:
        new_console().clear()
    wall = f"; {result['wall_time_left']} of wall time left" if result["wall_time_left"] else ""
    print(f"{result['campaign']}: {result['state']}" + (f" ({result['detail']}{wall})" if result["detail"] else ""))
    rows = [
        [
            name,
            *(f"{stage[key]:,}" for key in ("done", "failed", "pending")),
            *((f"{stage['rate']:,.1f}", _duration(stage["seconds_left"])) if stage["rate"] else ("", "")),
        ]
        for name, stage in result["stages"].items()
    ]
    print_table(["stage", "done", "failed", "pending", "cases/s", "time left"], rows)
    for name, stage in result["stages"].items():
        _notes(name, stage)
