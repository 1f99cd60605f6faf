"""Without Ray, a user's function shares its process with the caller, with earlier runs and with other stages."""

import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.errors import RunError
from tests.helpers import edit, python_campaign, read, write, write_model

TWO_STAGES = """
    problems:
      mine: {kind: python, function: "model:f"}
    stages:
      first: {kind: sweep, problem: mine, grid: {x: [1]}}
      second: {kind: sweep, problem: mine, grid: {x: [2]}}
"""


def run():
    neon_hpc.run("c.yaml", "store", use_ray=False)


def results_of_both():
    run()
    return [read(stage=stage).y.item() for stage in ("first", "second")]


def test_a_module_in_a_folder_with_no_init_file_is_imported_afresh(folder):
    write("c.yaml", TWO_STAGES)
    write("lib/tools/fit.py", "SLOPE = 1.0")
    write_model("import sys\nsys.path.insert(0, 'lib')\nfrom tools import fit\ndef f(x): return {'y': fit.SLOPE * x}")
    assert results_of_both() == [1, 2]
    edit("lib/tools/fit.py", "1.0", "3.0")
    assert results_of_both() == [3, 6]


def test_a_child_that_a_function_has_forked_does_not_keep_the_store_locked(folder):
    body = """
        import multiprocessing, time
        def f(x):
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[400], daemon=True).start()
            return {"y": x}
    """
    earlier = set(multiprocessing.active_children())
    try:
        for grid in ("x: [1]", "x: [1, 2]"):
            assert neon_hpc.run(python_campaign(body, grid), "store", use_ray=False)["state"] == "finished"
    finally:
        for child in set(multiprocessing.active_children()) - earlier:
            child.kill()
            child.join()


def test_a_material_that_the_process_has_read_already_counts_for_each_stage(folder):
    write("c.yaml", TWO_STAGES)
    write("nk.csv", "wavelength (um),n,k\n0.4,2,0\n0.6,2,0\n")
    write_model(
        "from neon_hpc.problems.materials import Material, permittivity\n"
        "def f(x): return {'y': permittivity(Material(file='HERE/nk.csv'), 0.5).real}"
    )
    assert results_of_both() == [4, 4]
    write("nk.csv", "wavelength (um),n,k\n0.4,3,0\n0.6,3,0\n")
    assert results_of_both() == [9, 9]


@pytest.mark.parametrize("first_use", [run, lambda: __import__("model")], ids=["run", "import"])
def test_installed_code_that_has_changed_under_the_process_is_refused(folder, monkeypatch, first_use):
    write("c.yaml", TWO_STAGES)
    write("site-packages/model.py", "def f(x): return {'y': 1.0}")
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder / "site-packages")])
    try:
        first_use()
        edit("site-packages/model.py", "1.0", "22.0")
        with pytest.raises(RunError, match=r"model.py has changed since this process began.*Restart"):
            run()
    finally:
        del sys.modules["model"]
    assert neon_hpc.status("store")["stages"]["first"]["done"] == 0


def test_what_a_function_sets_holds_for_its_cases_and_for_nothing_else(folder, monkeypatch):
    body = """
        import os, numpy, torch
        os.environ["MODEL_SETTING"] = "7"
        numpy.seterr(over="raise")
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        try:
            import an_optional_module
        except ImportError:
            pass
        def f(x):
            assert numpy.geterr()["over"] == "raise" and not torch.is_grad_enabled()
            return {"y": float(os.environ["MODEL_SETTING"]) * torch.zeros(1).element_size()}
    """
    python_campaign(body)
    write("src/callers_module.py", "")
    monkeypatch.setattr(sys, "path", [*sys.path, "src"])
    numpy_errors = np.geterr()
    run()
    assert (read().y == 56).all()
    assert "MODEL_SETTING" not in os.environ and np.geterr() == numpy_errors
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32
    assert Path(__import__("callers_module").__file__) == folder / "src/callers_module.py"
    del sys.modules["callers_module"]
