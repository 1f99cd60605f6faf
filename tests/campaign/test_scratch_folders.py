"""A function's files: each case works in a scratch folder, what it reads is tracked, and what it returns is kept."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.errors import RunError
from neon_hpc.stages.sweep.python import file_watch, scratch
from neon_hpc.text.files import Folder
from tests.helpers import DONE, edit, python_campaign, read, wait_until, write


def run(**options):
    return neon_hpc.run("c.yaml", "store", **options)["stages"]["scan"]


def planned(folder="."):
    return neon_hpc.plan(Path(folder, "c.yaml"), Path(folder, "store"))["stages"]["scan"]


def test_cases_that_drive_a_program_through_files_harm_neither_one_another_nor_the_user(folder, shared_ray):
    mine = {"job.in": "value = X\n", "job.out": "an old result\n", "parts/mesh.txt": "fine\n"}
    for name, text in mine.items():
        write(name, text)
    body = """
        import os, subprocess
        from pathlib import Path
        def f(x):
            assert not os.path.exists("job.log")
            job = Path(__file__).with_name("job.in")
            job.write_text(job.read_text().replace("X", str(x)))
            program = "sleep 0.01; cut -d= -f2 job.in > job.out; echo solved $(cat job.out) > job.log; rm -r parts"
            subprocess.run(program, shell=True, check=True)
            return {"y": float(Path("job.out").read_text()), "log": Path("job.log")}
    """
    python_campaign(body, grid="x: {start: 0, stop: 59, step: 1}")
    assert run()["done"] == 60
    np.testing.assert_array_equal(read().y, np.arange(60))
    assert {name: Path(name).read_text() for name in mine} == mine
    assert not Path("job.log").exists()
    write("job.out", "what a case overwrites is no input")
    assert planned()["new"] == 0

    edit("c.yaml", "start: 0, stop: 59, step: 1", "start: 59, stop: 0, step: -1")
    assert run()["computed"] == 0
    logs = neon_hpc.open("store").log
    assert Path(logs.sel(x=7).item()).read_text() == "solved 7\n"
    neon_hpc.export("store", "scan", "scan.csv")
    neon_hpc.export("store", "scan", "scan.nc")
    neon_hpc.report("store")
    Path(logs.sel(x=7).item()).unlink()
    assert planned()["new"] == 1
    write("job.in", "value = 1X\n")
    assert planned() | {"new": 60, "reason": "changed: job.in"} == planned()


UNLISTED = {
    "by_python.txt": "1",
    "by_a_program.txt": "1",
    "by_spec.py": "A = 1",
    "by_runpy.py": "A = 1",
    "by_name.py": "A = 1",
    "at_import.txt": "1",
    "../beside/helper.py": "A = 1",
    "../by_full_path.txt": "1",
    "spectra/a.txt": "1",
}


@pytest.mark.parametrize("use_ray", [True, False])
def test_files_that_a_function_reads_count_without_being_listed(folder, shared_ray, use_ray):
    for name, text in (UNLISTED | {"notes.txt": "1"}).items():
        write(name, text)
    body = """
        import glob, importlib, importlib.util, runpy, subprocess, sys
        sys.path.insert(0, "../beside")
        import helper
        FIRST = float(open("at_import.txt").read())
        def f(x):
            spec = importlib.util.spec_from_file_location("loaded", "by_spec.py")
            spec.loader.exec_module(loaded := importlib.util.module_from_spec(spec))
            terms = [FIRST, helper.A, loaded.A, runpy.run_path("by_runpy.py")["A"]]
            terms += [importlib.import_module("by_" + "name").A, open("HERE/../by_full_path.txt").read()]
            terms += [open(name).read() for name in ("by_python.txt", *glob.glob("spectra/*"))]
            terms += [subprocess.check_output("cat by_a_program.txt", shell=True)]
            return {"y": sum(map(float, terms))}
    """
    python_campaign(body, grid="x: [0]")
    run(use_ray=use_ray)
    assert read().y.item() == len(UNLISTED)
    write("notes.txt", "2")
    for name in UNLISTED:
        assert planned()["new"] == 0
        edit(name, "1", "2")
        assert Path(name).name in planned()["reason"]
        edit(name, "2", "1")
    shutil.copytree(folder, "../copy")
    write("../copy/by_python.txt", "another licence")
    edit("../copy/c.yaml", '"model:f",', '"model:f", independent_of: [by_py*],')
    write("spectra/b.txt", "10")
    assert planned("../copy")["new"] == 0
    run(use_ray=use_ray)
    assert read().y.item() == len(UNLISTED) + 10
    Path("spectra/b.txt").unlink()
    assert run()["computed"] == 0
    assert read().y.item() == len(UNLISTED)


def test_files_count_that_a_case_adds_to_or_maps_or_names_in_a_command(folder, shared_ray, caplog):
    names = ["deck.in", "../mapped.txt", "../shell.txt", "../system.txt", "../option.txt", "../beside/started.txt"]
    for name in [*names, "../counter.txt", "../errors.txt"]:
        write(name, "1\n")
    body = """
        import os, subprocess, numpy as np
        def f(x):
            with open("deck.in", "a") as deck: deck.write("x = 0")
            with open("../counter.txt", "r+") as counter: counter.write("2")
            np.memmap("../mapped.txt")
            subprocess.run("cat deck.in<../shell.txt 2>> ../errors.txt", shell=True, check=True)
            os.system("cat '../system.txt' > job.out")
            subprocess.run(["dd", "if=../option.txt"], check=True)
            subprocess.run(["cat", "started.txt"], cwd="../beside", check=True)
            return {"y": x}
    """
    python_campaign(body, grid="x: [0, 1]")
    assert run()["done"] == 2
    assert caplog.text.count("deck.in, job.out will not be kept") == 1
    write("../counter.txt", "3")
    write("../errors.txt", "3")
    for name in names:
        assert planned()["new"] == 0
        edit(name, "1", "2")
        assert name in planned()["reason"]
        edit(name, "2", "1")


def test_a_file_that_an_argument_names_is_the_case_s_own_copy_and_counts_for_that_case_alone(folder, shared_ray):
    for name in "ab":
        write(f"{name}.txt", "1")
    body = "def f(file):\n    y = float(open(file).read())\n    open(file, 'w').close()\n    return {'y': y}"
    python_campaign(body, grid="name: [a, b]", problem="arguments: {file: '${name}.txt'}")
    assert run()["done"] == 2
    edit("b.txt", "1", "2")
    assert planned()["new"] == 1


def test_a_job_s_scratch_folder_holds_the_frozen_files_beside_the_others(folder):
    for name in ("listed.txt", "spectra/unlisted.txt"):
        write(name, "present")
    frozen = write(f"../mirror{folder}/listed.txt", "frozen").resolve()
    place = scratch.Scratch(Folder(str(folder), str(folder.parent / "mirror")), [str(frozen)])
    assert [Path(place.path, name).read_text() for name in ("listed.txt", "spectra/unlisted.txt")] == [
        "frozen",
        "present",
    ]


def test_a_case_that_returns_early_costs_no_other_case_its_outputs(folder, shared_ray):
    body = """
        import numpy as np
        def f(x):
            if x == 0: return {"converged": 0, "spectrum": np.nan}
            return {"converged": 1, "q": x, "spectrum": [x] * min(x, 3), "field": np.full(3000, x)}
    """
    python_campaign(body, grid="x: [0, 1, 2, 3]", stage="resources: {max_concurrent: 1}")
    assert run()["computed"] == 4
    data = read()
    assert (data.status == DONE).all()
    np.testing.assert_array_equal(data.q, [np.nan, 1, 2, 3])
    np.testing.assert_array_equal(data.field[:, 5], [np.nan, 1, 2, 3])
    np.testing.assert_array_equal(data.spectrum[:, 1], [np.nan, np.nan, 2, 3])
    edit("c.yaml", "[0, 1, 2, 3]", "[3, 0]")
    assert run()["computed"] == 0
    np.testing.assert_array_equal(read().field[:, 5], [3, np.nan])


def test_a_killed_worker_leaves_no_scratch_folder(folder):
    program = (
        "import os; from neon_hpc.stages.sweep.python.scratch import Folder, Scratch; "
        "scratch = Scratch(Folder(os.getcwd()), []); print(scratch.path, flush=True); os.kill(os.getpid(), 9)"
    )
    path = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stdout.strip()
    assert "neon-scratch" in path
    wait_until(lambda: not os.path.exists(path))


@pytest.mark.parametrize("has_inotify", [True, False])
def test_a_scratch_folder_is_made_as_new_whatever_a_program_did_to_it(folder, monkeypatch, has_inotify):
    if not has_inotify:
        monkeypatch.setattr(file_watch.FileWatch, "take_events", lambda self: None)
    for name in ("a.txt", "deep/er/b.txt", "deep/c.txt", "../common/listed.txt", "read.txt"):
        write(name, name)
    place = scratch.Scratch(Folder(str(folder)), [str(folder.parent / "common" / "listed.txt")])
    damage = "echo >> a.txt; rm -r deep; echo > deep; echo > ../common/listed.txt; mkdir -p new/er; cat read.txt"
    for _ in range(2):
        subprocess.run(damage, shell=True, check=True, cwd=place.path)
        assert os.path.join(place.path, "read.txt") in place.finish_case()[0]
        assert sorted(os.listdir(place.path)) == ["a.txt", "deep", "read.txt"]
        for name in ("a.txt", "deep/er/b.txt", "../common/listed.txt"):
            assert Path(place.path, name).read_text() == Path(name).read_text() == name


def test_a_file_too_large_to_copy_is_copied_before_python_writes_to_it(folder, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_UNLISTED_BYTES", 10)
    write("large.h5", "x" * scratch.LARGE_BYTES)
    place = scratch.Scratch(Folder(str(folder)), [])
    link = Path(place.path, "large.h5")
    place.copy_before_writing(str(link))
    link.write_text("new")
    place.finish_case()
    assert link.is_symlink() and len(link.read_text()) == scratch.LARGE_BYTES
    assert place.finish_case()[0] == {str(link)}
    subprocess.run("echo > large.h5", shell=True, check=True, cwd=place.path)
    with pytest.raises(RunError, match=r"large\.h5 was written to"):
        place.finish_case()
