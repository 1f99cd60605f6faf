"""Commands that run campaigns and tend stores."""

import json
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from neon_hpc.cli.options import STOPPED, File, Json, Only, RetryFailed, Set, StoreArgument, StoreOption

EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 130}
WATCH_SECONDS = 3


def run(
    file: File,
    store: StoreOption = None,
    assignments: Set = None,
    only: Only = None,
    retry_failed: RetryFailed = False,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores to use.  [default: all]")] = None,
    no_ray: Annotated[bool, typer.Option("--no-ray", help="Run in this process, for a debugger or profiler.")] = False,
) -> None:
    """Compute what the store lacks, on this machine."""
    from neon_hpc.api import campaigns
    from neon_hpc.cli import display

    with ExitStack() as bars:
        show = bars.enter_context(display.progress_bars())
        if no_ray and sys.stderr.isatty():
            _when_a_debugger_starts(bars.close)  # they would be drawn over its prompt
        result = campaigns.run(
            file,
            store,
            variables=_variables(assignments),
            only=only or (),
            retry_failed=retry_failed,
            cpus=cpus,
            use_ray=not no_ray,
            on_progress=show,
        )
    display.results(result)
    raise typer.Exit(EXIT_CODES.get(result["state"], STOPPED))


def plan(
    file: File,
    store: StoreOption = None,
    assignments: Set = None,
    only: Only = None,
    retry_failed: RetryFailed = False,
    as_json: Json = False,
) -> None:
    """Show what would run and why, and what it would cost."""
    from neon_hpc.api import campaigns
    from neon_hpc.cli import display

    result = campaigns.plan(file, store, variables=_variables(assignments), only=only or (), retry_failed=retry_failed)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        display.plan(result)


def submit(
    file: File,
    site: Annotated[str, typer.Option(help="A site file, or the name of a shipped one.", metavar="SITE")],
    store: StoreOption = None,
    assignments: Set = None,
    only: Only = None,
    retry_failed: RetryFailed = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the job's script, and submit nothing.")] = False,
) -> None:
    """Hand a campaign to Slurm, a Ray cluster or the background."""
    from neon_hpc.api import campaigns

    result = campaigns.submit(
        file,
        site,
        store,
        variables=_variables(assignments),
        only=only or (),
        retry_failed=retry_failed,
        dry_run=dry_run,
    )
    for job in result["jobs"]:
        awaited = ", ".join(str(result["jobs"][number]["id"]) for number in job["after"])
        order = f" (after {awaited})" if awaited else ""
        print(job["script"] if dry_run else f"Submitted job {job['id']}: {', '.join(job['stages'])}{order}")
    if not dry_run:
        print(f"Follow it with: neon-hpc status --watch {shlex.quote(result['store'])}")


def status(
    store: StoreArgument,
    as_json: Json = False,
    watch: Annotated[bool, typer.Option("--watch", help="Repeat until the run ends.")] = False,
) -> None:
    """Show done, failed and pending cases, and the jobs' states."""
    from neon_hpc.api import stores
    from neon_hpc.cli import display

    while True:
        result = stores.status(store, verify=not watch)
        if as_json:
            print(json.dumps(result, indent=None if watch else 2), flush=True)
        else:
            display.status(result, afresh=watch)
        if not watch or result["state"] not in ("queued", "running", "unknown"):
            return
        time.sleep(WATCH_SECONDS)


def logs(
    store: StoreArgument,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run ends.")] = False,
) -> None:
    """Print the logs of a store's runs and latest jobs."""
    from neon_hpc.api import stores

    for text in stores.logs(store, follow=follow):
        print(text, end="", flush=True)


def cancel(store: StoreArgument) -> None:
    """Stop the run or jobs on a store. Finished results stay."""
    from neon_hpc.api import stores

    print("Cancelled." if stores.cancel(store) else "Nothing is running on this store.")


def prune(
    store: StoreArgument, dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False
) -> None:
    """Delete the results that edits have set aside."""
    from neon_hpc.api import stores
    from neon_hpc.cli import display

    sizes = stores.prune(store, dry_run=dry_run)
    for name, size in sizes.items():
        print(f"{'Would delete' if dry_run else 'Deleted'} {name} ({display.size(size)})")
    if not sizes:
        print("Nothing is set aside.")


def job(folder: Path, step: int) -> None:
    """Supervise one job of the submission in a folder. A site runs this."""
    from neon_hpc.campaign.job import Supervisor

    raise typer.Exit(Supervisor(folder, step).supervise())


def drive(
    folder: Path, step: int, address: Annotated[str | None, typer.Argument()] = None, only_look: bool = False
) -> None:
    """Make one attempt at a job's stages, on the Ray at an address. The job's supervisor runs this."""
    from neon_hpc.api.reports import report_if_asked
    from neon_hpc.campaign import job

    job.drive(folder, step, address, report_if_asked, only_looks=only_look)


def _variables(assignments: list[str] | None) -> dict[str, object]:
    from neon_hpc.config.variables import parse_overrides

    return parse_overrides(assignments or [])


def _when_a_debugger_starts(action: Callable[[], None]) -> None:
    """Listen for Python's audit events. A hook on breakpoint() would have the debugger stop in the hook's own frame."""

    def listen(event: str, arguments: object) -> None:
        if event in ("builtins.breakpoint", "pdb.Pdb"):
            action()

    sys.addaudithook(listen)
