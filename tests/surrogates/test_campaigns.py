"""The stage `surrogate`, and the commands that read it."""

import csv
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.config.document import Document
from neon_hpc.config.templates import stored_template
from neon_hpc.errors import InputError
from neon_hpc.text.files import Folder
from tests.helpers import ROOT, cli, edit, read, write
from tests.physics.references import stack
from tests.reports.pages import read_page
from tests.surrogates.running import output_of, run_here

TABLE = """
    stages:
      rows: {kind: table, file: rows.csv, parameters: {a: a, kind_of: sort}, outputs: {y: y}}
      fit: {kind: surrogate, data: rows, outputs: [y], steps: 300, batch: 32, resources: {workers: 1}}
"""


def table_campaign():
    a = np.random.default_rng(0).uniform(0, 1, 100)
    write("rows.csv", "a,sort,y\n" + "".join(f"{v},{'pq'[n % 2]},{np.sin(3 * v) + n % 2}\n" for n, v in enumerate(a)))
    return write("c.yaml", TABLE)


def test_the_study(folder):
    result = run_here(ROOT / "campaigns/neon-study.yaml", "store", variables={"preset": "small", "steps": 150})
    ladder = read(stage="ladder")
    ablation = read(stage="ablation")
    assert result["state"] == "finished" and ladder.test_error.dims == ("model", "designs", "seed")
    assert (ladder.training_rows == 72).all() and len(np.unique(ablation.test_error)) == 8
    assert (ladder.ood_error.sel(model="field") < ladder.ood_error.sel(model="A")).all()
    assert ladder.baseline_mae.sel(baseline="coarse", output="transmittance").max() < 1e-6
    rows = {row["model"]: row for row in neon_hpc.compare("store", "ladder") if row["subset"] == "test"}
    paired = (ladder.test_error.sel(model="C") - ladder.test_error.sel(model="A")).values.ravel()
    assert rows["C"]["difference"] == pytest.approx((paired.mean(), 12.706 * abs(np.diff(paired).item()) / 2), rel=1e-3)
    assert list(rows) == ["A", "B", "C", "field", "mean", "gaussian_process", "coarse"]
    assert "Calibration" in " ".join(read_page(neon_hpc.report("store")).pictures)
    assert "C without source" in output_of("compare", "store", "ablation")
    # The spectrum runs from 0.76 to 0.95, so no constant is within 0.09 of it. After these 150 steps, of the 1,000 in
    # the study, B is within 0.010 and `field`, which learns more slowly, within 0.061.
    wavelengths = np.linspace(0.72, 0.92, 6)
    true = [abs(stack(wavelength, [(3, 0.3)])[0]) ** 2 for wavelength in wavelengths]
    for model, bound in (("B", 0.02), ("field", 0.075)):
        loaded = neon_hpc.Neon.from_pretrained("store", "ladder", model=model, seed=1)
        predicted = loaded.predict(thickness=0.3, epsilon_real=3, wavelength=wavelengths)["transmittance"]
        np.testing.assert_allclose(predicted, true, rtol=0, atol=bound)
    errors = ladder.sel(subset="test", output="transmittance")
    assert (errors.mae < 0.55 * errors.baseline_mae.sel(baseline="mean")).all()


def test_the_peds_campaign_on_labels_of_our_own_solver(folder):
    text = (
        (ROOT / "campaigns/peds.yaml").read_text().replace("rows: 1280", "rows: 60").replace("[1281, 2304]", "[61, 80]")
    )
    write("peds.yaml", text + "    steps: 100\n    solver_steps: 30\n")
    rows = np.c_[np.random.default_rng(0).uniform(0.15, 0.85, (100, 10)), np.full(100, 0.5)]
    names = [*(f"w{n}" for n in range(1, 11)), "frequency"]

    cell = Document("peds", text).data["problems"]["cell"] | {"method": "rcwa", "orders": 8}
    problem = stored_template(cell, Folder("."), dict(zip(names, rows[0].tolist(), strict=True)))
    t = np.array([neon_hpc.solve(problem(dict(zip(names, row, strict=True))))["monitor"] for row in rows.tolist()])
    t /= -0.10161943423814 + 0.33187625392181j
    Path("peds").mkdir()
    for name, part in (("train", slice(80)), ("valid", slice(80, 100))):
        header = ",".join([*names, "t_re", "t_im"])
        np.savetxt(f"peds/{name}.csv", np.c_[rows, t.real, t.imag][part], delimiter=",", header=header, comments="")
    assert len(Campaign("peds.yaml").stages) == 4 and run_here("peds.yaml", "store")["state"] == "finished"
    output_of("predict", "store", "corrected", "peds/valid.csv", "-o", "out.csv")
    out = np.genfromtxt("out.csv", delimiter=",", names=True)
    error = np.linalg.norm(out["t_re"] + 1j * out["t_im"] - t[80:]) / np.linalg.norm(t[80:])
    assert (
        error == pytest.approx(read(stage="corrected").fractional_error[0, 0, 0, 0].item(), rel=1e-3) and error < 0.01
    )
    np.testing.assert_allclose(out["t_re_given"], t[80:].real)
    assert (out["t_radius"] > 0).all()


def test_a_table_is_learned_alike_by_one_worker_and_two(folder, shared_ray):
    run_here(table_campaign(), "store")
    edit("c.yaml", "steps", "seeds: 2, steps")
    assert neon_hpc.run("c.yaml", "store")["stages"]["fit"]["computed"] == 1
    edit("c.yaml", "workers: 1", "workers: 2")
    neon_hpc.run("c.yaml", "two")
    alone = read(stage="fit")
    assert alone.model == "A" and alone.test_error.max() < 0.02 and alone.ood_error.isnull().all()
    np.testing.assert_allclose(read("two", "fit").test_error, alone.test_error, rtol=0.02)

    Path("in.csv").write_text("\ufeffMy table\r\nnote; A ;Kind_of\r\n=1+1;0,5;q\r\n\r\n-3;2,5;p\r\n", newline="")
    done = cli("predict", "store", "fit", "in.csv", "-o", "out.csv")
    first, second = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert "1 of 2 values of a, such as 2.5, lie outside" in done.stderr
    assert (first["note"], second["note"], first["A"]) == ("'=1+1", "-3", "0.5")
    assert float(first["y_low"]) < float(first["y"]) == pytest.approx(np.sin(1.5) + 1, abs=0.03)
    edit("in.csv", ";q", ";r")
    with pytest.raises(InputError, match="has not seen kind_of = 'r'"):
        output_of("predict", "store", "fit", "in.csv", "-o", "out.csv")


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("outputs: [yy]", "line 3.*no output 'yy'. Did you mean 'y'"),
        ("outputs: [y], model: corrected", "needs a periodic problem"),
        ("outputs: [y], model: C", "needs the field along y"),
        ("outputs: [y], designs: [5, 500]", "70 designs are left to train on, and 500 are needed"),
        ("outputs: [y], without: sauce", "Did you mean 'source'"),
        ("outputs: [y], without: source", "None of these models has the term 'source'"),
        ("outputs: [y], out_of_distribution: {b: [0, 1]}", "'b' is no numeric parameter"),
        ("outputs: [y], test: 0.5, calibration: 0.5", "must leave some to train on"),
    ],
)
def test_mistakes_are_named_before_any_training(folder, new, message):
    edit(table_campaign(), "outputs: [y]", new)
    with pytest.raises(InputError, match=message):
        run_here("c.yaml", "store")
