"""A surrogate reads the files that its labels were solved with, wherever they and it are taken."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
from safetensors import safe_open

import neon_hpc
from neon_hpc.errors import InputError
from neon_hpc.store.root import Store
from neon_hpc.text.files import digest
from tests.helpers import edit, read, write
from tests.physics.references import stack
from tests.surrogates.running import run_here

LABELS = """
    problems:
      film:
        kind: helmholtz
        wavelength: 1
        period: 0.2
        shapes: [{kind: rectangle, y: [0, thickness], material: {file: nk.csv}}]
    stages:
      labels: {kind: sweep, problem: film, grid: {thickness: {start: 0.05, stop: 0.4, count: 12}}}
"""
FIT = """
    stages:
      fit:
        {kind: surrogate, data: {store: ../theirs/store, stage: labels}, outputs: [t], model: corrected,
         steps: 1, solver_steps: 0}
"""


def table(folder, index):
    return write(f"{folder}/nk.csv", f"wavelength (um),n,k\n0.5,{index},0\n2,{index},0\n")


def error_of(model, index):
    return abs(neon_hpc.Neon.from_pretrained(model).predict(thickness=0.3)["t"] - stack(1, [(index**2, 0.3)])[0])


def as_release_0_1_wrote_it(model, folder):
    """That held the paths and digests of its files, and not the files."""
    with safe_open(model, "pt") as file:
        record = json.loads(file.metadata()["neon_hpc.surrogate"])
    tensors = {
        name: tensor
        for name, tensor in safetensors.torch.load(model.read_bytes()).items()
        if not name.startswith("files.")
    }
    record |= {"folder": "/gone/study", "files": {"/gone/study/nk.csv": digest(f"{folder}/nk.csv")}}
    model.write_bytes(safetensors.torch.save(tensors, {"neon_hpc.surrogate": json.dumps(record)}))


def test_a_surrogate_on_another_store_s_sweep_reads_that_sweep_s_files_and_can_be_moved(folder):
    table("theirs", 2)
    run_here(write("theirs/c.yaml", LABELS), "theirs/store")
    table("theirs", 2.5)  # edited since, and not solved again
    table("mine", 3)
    run_here(write("mine/c.yaml", FIT), "mine/store")
    assert read("mine/store", "fit").test_error.item() < 0.01
    shutil.move("mine", "moved")
    assert neon_hpc.plan("moved/c.yaml", "moved/store")["stages"]["fit"]["new"] == 0
    assert error_of("moved/store", 2) < 0.01

    shutil.rmtree("theirs/store/labels/_files")  # as in a store of release 0.1.0
    with pytest.raises(InputError, match=r"was solved with the file 'nk\.csv'"):
        neon_hpc.plan("moved/c.yaml", "moved/store")
    table("theirs", 2)
    assert neon_hpc.plan("moved/c.yaml", "moved/store")["stages"]["fit"]["new"] == 0

    as_release_0_1_wrote_it(next(Path("moved/store/fit/_files").glob("*.safetensors")), "theirs")
    with pytest.raises(InputError, match=r"nk\.csv has changed or moved"):
        error_of("moved/store", 2)
    table("moved", 2)
    assert error_of("moved/store", 2) < 0.01


def test_a_surrogate_of_an_imported_table_goes_stale_with_its_problem_s_file_and_with_its_labels(folder):
    table(".", 2)
    write("rows.csv", "thickness,transmittance\n" + "".join(f"{n / 40},{0.5 + n / 50}\n" for n in range(1, 13)))
    stages = """
      rows: {kind: table, file: rows.csv, problem: film, parameters: {thickness: thickness},
             outputs: {transmittance: transmittance}}
      fit: {kind: surrogate, data: rows, outputs: [transmittance], designs: 8, steps: 1, solver_steps: 0}
    """
    write("c.yaml", LABELS.partition("      labels")[0] + stages)
    assert run_here("c.yaml", "store")["stages"]["fit"]["done"] == 1
    table(".", 3)
    assert neon_hpc.plan("c.yaml", "store")["stages"]["fit"]["reason"] == "changed: the problem's files"
    table(".", 2)

    shutil.copytree("store", "released")
    fit = Store("released").stage("fit")
    fit.update_record(family=fit.earlier_families[0], signature="")
    as_release_0_1_wrote_it(next(fit.file("").glob("*.safetensors")), ".")
    for index, new in ((3, 1), (2, 0)):
        table(".", index)
        assert neon_hpc.plan("c.yaml", "released")["stages"]["fit"]["new"] == new

    edit("c.yaml", "file: rows.csv,", "file: rows.csv, rows: 5,")
    with pytest.raises(InputError, match="8 are needed"):
        run_here("c.yaml", "store")
    assert neon_hpc.status("store")["stages"]["fit"]["done"] == 0
    edit("c.yaml", " rows: 5,", "")
    fit = run_here("c.yaml", "store")["stages"]["fit"]
    assert (fit["done"], fit["computed"]) == (1, 0)
