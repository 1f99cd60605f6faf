"""Users' own functions: staleness, faults that stay with their case, and stages that feed one another."""

import importlib
import os
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import neon_hpc
from neon_hpc.errors import InputError, RunError
from tests.helpers import (
    DONE,
    FAILED,
    PENDING,
    edit,
    python_campaign,
    read,
    require_petsc,
    wait_until,
    write,
    write_model,
)

pytestmark = pytest.mark.usefixtures("shared_ray")


def run(**options):
    return neon_hpc.run("c.yaml", "store", **options)["stages"]


def planned(stage="scan"):
    return neon_hpc.plan("c.yaml", "store")["stages"][stage]


def test_numbers_and_arrays_of_any_size_are_stored(folder):
    python_campaign(
        """
        import numpy as np
        def f(x, label, scale):
            print("working on", x, type(x).__name__)
            many = np.full((50, 60), (6 - x) ** 0.5)
            return {"y": x * scale, "root": (4 - x) ** 0.5, "few": [x, len(label)], "many": many}
        """,
        grid="x: {start: 0, stop: 9, step: 1}, label: [one, three]",
        problem="arguments: {scale: 500 nm}",
    )
    assert run()["scan"]["done"] == 20
    data, x = read().sel(label="three"), np.arange(10)
    np.testing.assert_array_equal(data.y, x / 2)
    np.testing.assert_allclose(data.root, np.sqrt(4 - x + 0j), atol=1e-15)  # real at first, then complex
    np.testing.assert_array_equal(data.few, np.c_[x, [5] * 10])
    np.testing.assert_allclose(data.many[:, 3, 4], np.sqrt(6 - x + 0j), atol=1e-15)
    assert "working on 7 int" in Path("store/_run/run.log").read_text()
    edit("c.yaml", "stop: 9", "stop: 10")
    assert run()["scan"]["computed"] == 2


@pytest.mark.parametrize(
    ("file", "reason"),
    [("model.py", "code"), ("tools/__init__.py", "code"), ("tools/deep.py", "code"), ("data/a.txt", "depends_on")],
)
@pytest.mark.parametrize("use_ray", [True, False])
def test_editing_code_or_data_makes_results_stale(folder, file, reason, use_ray):
    write("tools/__init__.py", "from .deep import DEEP\nTOP = 1")
    write("tools/deep.py", "DEEP = 1")
    write("data/a.txt", "1")
    write("unrelated.py", "A = 1")
    body = "def f(x):\n    import tools\n    return {'y': 1 + tools.TOP + tools.DEEP + int(open('data/a.txt').read())}"
    python_campaign(body, grid="x: [0]", problem="depends_on: [data]")
    run(use_ray=use_ray)
    edit("unrelated.py", "1", "2")
    assert planned()["new"] == 0
    before = os.stat(file)
    edit(file, "1", "2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert planned()["reason"] == f"changed: {reason}"
    run(use_ray=use_ray)
    assert read().y.item() == 5


def test_an_edit_during_a_run_files_nothing_under_the_old_content(folder):
    write("data.txt", "1")
    python_campaign(
        f"def f(x):\n    open({str(folder / 'data.txt')!r}, 'w').write('22')\n    return {{'y': 1}}",
        grid="x: [0]",
        problem="depends_on: [data.txt]",
    )
    with pytest.raises(RunError, match="changed during the run"):
        run()
    assert read().status.item() == PENDING


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def g(x): pass", "no function 'f'"),
        ("def f(x, yy): pass", "needs 'yy'"),
        ("def f(): pass", "does not use the parameter 'x'"),
        ("def f(x:", "line 1"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_before_it_runs(folder, body, message):
    python_campaign(body)
    with pytest.raises(InputError, match=message):
        planned()


def test_a_module_that_cannot_be_imported_stops_the_run_and_fails_no_case(folder):
    python_campaign("import meep_is_absent\ndef f(x): pass")
    with pytest.raises(RunError, match="No module named 'meep_is_absent'"):
        run()
    assert (read().status == PENDING).all()


def test_each_kind_of_fault_fails_its_own_case_alone(folder):
    python_campaign(
        """
        import ctypes, os, subprocess, sys, time
        def f(x):
            if not os.path.exists("HERE/mended"):
                if x == 100: raise ValueError("no such mode")
                if x == 101: ctypes.string_at(0)
                if x == 102: os._exit(7)
                if x == 103: sys.exit("gave up")
                if x == 104: raise TimeoutError
                if x == 105: hoard = b"x" * 600_000_000; time.sleep(600)
                if x == 106: return None
                if x == 107: return {"y": "text"}
                if x == 108: os.kill(os.getppid(), 9), time.sleep(600)
            return {"y": x}
        """,
        grid="x: {start: 0, stop: 299, step: 1}",
        stage="resources: {memory: 400 MB}",
    )
    run()
    data = read()
    causes = [
        "ValueError: no such mode (model.py, line 4)",
        "SIGSEGV",
        "code 7",
        "gave up",
        "TimeoutError",
        "out of memory",
        "dict",
        "must be a number",
        "worker died",
    ]
    assert np.flatnonzero(data.status == FAILED).tolist() == list(range(100, 109))
    assert [cause for cause, error in zip(causes, data.error.values[100:], strict=False) if cause not in error] == []
    np.testing.assert_array_equal(data.y, data.x.where(data.status == DONE))
    write("mended", "")
    assert run()["scan"]["computed"] == 0
    assert run(retry_failed=True)["scan"]["computed"] == 9
    assert (read().status == DONE).all() and (read().error == "").all()


def test_a_case_past_its_timeout_fails_alone_and_its_programs_end(folder):
    body = """
        import os
        def f(x):
            if x == 1: os.system("echo $$ > 'HERE/child'; exec sleep 600")
            return {"y": x}
    """
    python_campaign(body, grid="x: [0, 1, 2]", stage="resources: {timeout: 4 s, max_concurrent: 1}")
    run()
    assert read().status.values.tolist() == [DONE, FAILED, DONE] and "timeout" in read().error.values[1]
    child = int(Path("child").read_text())
    wait_until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE)


def test_a_killed_mpi_rank_costs_a_retry(folder):
    require_petsc()
    python_campaign(
        """
        import os
        from mpi4py import MPI
        def f(x):
            if x == 3 and MPI.COMM_WORLD.rank == 1 and not os.path.exists("HERE/killed"):
                open("HERE/killed", "w").close()
                os.kill(os.getpid(), 9)
            if x == 5 and MPI.COMM_WORLD.rank == 1:
                raise ValueError("only here")
            return {"y": MPI.COMM_WORLD.allreduce(x)}
        """,
        stage="resources: {ranks: 2}",
    )
    run()
    np.testing.assert_array_equal(read().y, [0, 2, 4, 6, 8, np.nan, 12, 14, 16, 18])
    assert Path("killed").exists()


def test_results_reach_the_store_while_a_slow_case_runs_and_a_second_run_is_refused(folder):
    body = """
        import os, time
        def f(x):
            while x == 50 and not os.path.exists("HERE/go"): time.sleep(0.1)
            return {"y": x}
    """
    python_campaign(body, grid="x: {start: 0, stop: 50, step: 1}", stage="resources: {max_concurrent: 1}")
    first = threading.Thread(target=run)
    first.start()
    try:
        wait_until(lambda: Path("store/scan").exists() and neon_hpc.status("store")["stages"]["scan"]["done"] == 50)
        np.testing.assert_array_equal(read().y, [*range(50), np.nan])
        assert neon_hpc.status("store")["state"] == "running"
        for second in (run, lambda: neon_hpc.prune("store")):
            with pytest.raises(InputError, match="in use by another run"):
                second()
    finally:
        write("go", "")
        first.join()
    assert neon_hpc.status("store")["state"] == "finished"


TWO_STAGES = """
    problems:
      mine: {kind: python, function: "model:f", %s}
    stages:
      scan: {kind: sweep, problem: mine, grid: {x: [1, 2, 3]}}
      other: {kind: sweep, problem: mine, grid: {x: [4, 5, 6]}}
"""


def test_stages_run_side_by_side(folder):
    write_model(
        """
        import os, time
        def f(x):
            open(f"HERE/started {x > 3}", "w").close()
            deadline = time.time() + 300
            while not os.path.exists(f"HERE/started {x <= 3}"):
                assert time.time() < deadline
                time.sleep(0.05)
            return {"y": x}
        """,
    )
    write("c.yaml", TWO_STAGES % "")
    assert [stage["done"] for stage in run().values()] == [3, 3]


def test_a_licence_count_holds_over_all_stages(folder):
    write_model(
        "import os, time\ndef f(x):\n    os.mkdir('HERE/licence'); time.sleep(0.3); "
        "os.rmdir('HERE/licence')\n    return {'y': x}",
    )
    write("c.yaml", TWO_STAGES % "max_concurrent: 1")
    assert [stage["done"] for stage in run().values()] == [3, 3]


@pytest.mark.parametrize("resources", ["{cpus: 3}", "{gpus: 1}", "{memory: 2 TB}"])
def test_a_request_that_no_node_can_meet_is_refused(folder, resources):
    python_campaign("def f(x): pass", stage=f"resources: {resources}")
    assert "Each worker needs" in planned()["refused_here"]
    with pytest.raises(InputError, match="Each worker needs"):
        run()


CHAIN = """
    problems:
      square: {kind: python, function: "model:f"}
      total: {kind: python, function: "later:g"}
    stages:
      sum: {kind: sweep, problem: total, inputs: {squares: scan}, grid: {scale: [1, 10]}}
      scan: {kind: sweep, problem: square, grid: {x: [1, 2, 3]}}
"""


@pytest.fixture
def chain(folder):
    write("model.py", "def f(x): return {'y': x * x + 0 / x}")
    write("later.py", "def g(squares, scale): return {'total': scale * float(squares.y.sum())}")
    write("c.yaml", CHAIN)


def test_a_stage_follows_its_input_and_goes_stale_with_it(chain):
    assert "not finished" in planned("sum")["reason"]
    assert [stage["done"] for stage in run(only=["scan"]).values()] == [3, 0]
    run()
    assert read(stage="sum").total.values.tolist() == [14, 140]
    edit("c.yaml", "[1, 2, 3]", "[1, 2, 3, 4]")
    assert run(only=["sum"])["sum"] | {"failures": 0} == {
        **{"done": 0, "failed": 0, "pending": 2, "total": 2, "computed": 0, "failures": 0},
        **{"rate": None, "seconds_left": None, "waits_for": "'scan' is not finished"},
    }
    assert not Path("store/sum").exists()
    run()
    assert read(stage="sum").total.values.tolist() == [30, 300]


def test_an_input_with_failed_cases_holds_its_stage_back_unless_allowed(chain):
    edit("c.yaml", "[1, 2, 3]", "[0, 2, 3]")
    assert "1 failed cases" in run(use_ray=False)["sum"]["waits_for"]
    edit("c.yaml", "squares: scan", "squares: {stage: scan, allow_failed: true}")
    assert run(use_ray=False)["sum"]["done"] == 2


def test_another_store_is_read_only_and_pinned_by_content(chain):
    def snapshot():
        return {path: path.read_bytes() for path in Path("library").rglob("*") if path.is_file()}

    neon_hpc.run(write("library.yaml", CHAIN), "library", only=["scan"], use_ray=False)
    before = snapshot()
    edit("c.yaml", "squares: scan", "squares: {store: library, stage: scan}")
    run(only=["sum"], use_ray=False)
    assert read(stage="sum").total.values.tolist() == [14, 140]
    assert snapshot() == before
    digest = neon_hpc.plan("c.yaml", "store")["stages"]["sum"]["inputs"]["squares"]
    edit("library.yaml", "[1, 2, 3]", "[1, 2]")
    neon_hpc.run("library.yaml", "library", only=["scan"], use_ray=False)
    assert planned("sum")["reason"] == "changed: input squares"
    edit("c.yaml", "stage: scan}", f"stage: scan, digest: '{digest}'}}")
    with pytest.raises(InputError, match="has changed"):
        planned("sum")


def test_a_run_without_ray_imports_the_code_as_it_is_now_and_leaves_this_process_as_it_was(folder, monkeypatch):
    write("../beside/helper.py", "A = 1")
    body = """
        import sys
        sys.path.insert(0, "../beside")
        import helper
        def f(x): return {"y": helper.A + 10}
    """
    python_campaign(body, grid="x: [0]")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    outer_path = sys.path[:]
    notebooks = {name: importlib.import_module(name) for name in ("model", "helper")}
    sys.path[:] = outer_path
    try:
        edit("model.py", "10", "20")
        for value in (2, 3):
            edit("../beside/helper.py", str(value - 1), str(value))
            assert run(use_ray=False)["scan"]["computed"] == 1
            assert read().y.item() == 20 + value
        assert {name: sys.modules[name] for name in notebooks} == notebooks
        assert sys.path == outer_path and Path.cwd() == folder
    finally:
        for name in notebooks:
            del sys.modules[name]


def test_quoted_text_stays_text_and_no_case_changes_the_next_one_s_arguments(folder):
    body = """
        def f(x, day, layers, half):
            layers.append(1)
            return {"y": [x == "1.10" or x == "5m", day == "2024-10-12", len(layers), half]}
    """
    python_campaign(
        body,
        grid='x: ["1.10", "5m"]',
        stage="resources: {max_concurrent: 1}",
        problem='arguments: {day: "2024-10-12", layers: [0], half: 1 / 2}',
    )
    run()
    assert read().y.values.tolist() == [[1, 1, 2, 0.5]] * 2


def test_reordering_an_input_s_grid_leaves_later_stages_current(chain):
    run(use_ray=False)
    edit("c.yaml", "[1, 2, 3]", "[3, 1, 2]")
    assert [stage["computed"] for stage in run(use_ray=False).values()] == [0, 0]
