"""The package that the manual builds is installed, and gets all that the built-in kinds have."""

import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import neon_hpc
from neon_hpc.config.document import Document
from neon_hpc.errors import InputError
from tests.helpers import ROOT, blocks, cli, edit, read, write
from tests.physics.references import stack
from tests.reports.pages import read_page

PAGE = "docs/extending.md"
CAMPAIGN = blocks(PAGE, "yaml")[0]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Each block of the manual begins with the name of its file."""
    source = tmp_path_factory.mktemp("neon-films")
    write(source / "neon_films/__init__.py", "")
    for block in (*blocks(PAGE, "toml"), *blocks(PAGE, "python")):
        write(source / block.splitlines()[0].removeprefix("# "), block)
    target = tmp_path_factory.mktemp("installed") / "site-packages"
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "--target", target, source], check=True)
    return target


def computed():
    return [stage["computed"] for stage in neon_hpc.run("mirror.yaml", use_ray=False)["stages"].values()]


def test_its_solver_and_its_stage_run_through_ray_and_stand_in_the_report(folder, installed):
    search_path = os.pathsep.join(filter(None, [str(installed), os.environ.get("PYTHONPATH")]))
    finished = cli("run", write("mirror.yaml", CAMPAIGN), env=os.environ | {"PYTHONPATH": search_path})
    assert finished.returncode == 0, finished.stderr

    scan = read("runs/mirror.zarr")
    films = [(index**2, 0.15 / index) for index in [2.3, 1.45] * 3 + [2.3]]
    expected = [stack(wavelength, films, above=1.5**2)[1] for wavelength in scan.wavelength.values]
    np.testing.assert_allclose(scan.r, expected, atol=1e-12)
    np.testing.assert_allclose(scan.loss, 1 - np.abs(expected) ** 2, atol=1e-12)
    top = read("runs/mirror.zarr", "top").sel(output="reflectance")
    assert top.wavelength == 0.6 and f"= {top.height.item():.4f}." in (ROOT / PAGE).read_text()

    assert "Along wavelength" in read_page(Path("runs/mirror.html")).pictures
    assert "Where each output peaks" in Path("runs/mirror.html").read_text()
    # This process has not got the package.
    without = neon_hpc.report("runs/mirror.zarr", "without.html").read_text()
    assert "height" in without and "Where each output peaks" not in without


def test_no_line_of_ours_names_them():
    ours = [ROOT / "pyproject.toml", *(ROOT / "neon_hpc").rglob("*.py")]
    words = ("thin_film", "ThinFilm", "neon_films", "PeakStage", '"peak"')
    assert len(ours) > 100
    assert [(path, word) for path in ours for word in words if word in path.read_text()] == []


def test_they_are_planned_and_only_what_changes_is_computed_again(folder, installed, use_packages, monkeypatch):
    use_packages(installed)
    planned = neon_hpc.plan(write("mirror.yaml", CAMPAIGN.replace("report: true", "")))["stages"]
    assert [stage["new"] for stage in planned.values()] == [36, 1]
    assert planned["scan"]["core_hours"] == pytest.approx(36 * 7e-5 / 3600)
    assert computed() == [36, 1]
    edit("mirror.yaml", "[reflectance]", "[loss, reflectance]")
    edit("mirror.yaml", "scan", "renamed")
    assert computed() == [0, 1]
    edit("mirror.yaml", "stop: 800 nm", "stop: 820 nm")
    assert computed() == [2, 2]
    monkeypatch.setattr(sys.modules["neon_films.stage"].PeakStage, "version", 2)
    assert computed() == [0, 2]
    monkeypatch.setattr(sys.modules["neon_films.solver"].ThinFilmSolver, "version", 2)
    assert neon_hpc.plan("mirror.yaml")["stages"]["renamed"]["reason"] == "changed: solver version"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kind: thin_film", "kind: thinfilm", "line 7.*Did you mean 'thin_film'"),
        ("    above:", "    abov:", "line 11.*Did you mean 'above'"),
        ('"600 nm /', '"-600 nm /', r"line 10.*films\[0\].thickness.*thinner than nothing"),
        ("450 nm, stop: 800 nm, step: 10 nm", "450, stop: 800, step: 10", "line 17.*Did you mean '450 nm'"),
        ("[reflectance]", "[reflection]", "line 21.*no output 'reflection'"),
        ("spectrum: scan", "spectrum: top", "line 20.*of the kind peak, and this needs sweep or table"),
        ("problem: mirror", "problem: mirror\n    keep: [field]", "solver gives none"),
        ("problem: mirror", "problem: mirror\n    verify: 2", "line 17.*no other method"),
        ("problem: mirror", "problem: mirror\n    resources: {gpus: 1}", "line 17.*runs on CPUs"),
    ],
)
def test_a_mistake_is_shown_with_its_line(folder, installed, use_packages, old, new, message):
    use_packages(installed)
    edit(write("mirror.yaml", CAMPAIGN), old, new)
    with pytest.raises(InputError, match=message):
        neon_hpc.plan("mirror.yaml")


def test_they_are_in_the_schema(installed, use_packages):
    use_packages(installed)
    validator = jsonschema.Draft7Validator(neon_hpc.schema())
    validator.validate(Document("mirror.yaml", CAMPAIGN).data)
    for old, new in (("films:", "film:"), ("spectrum:", "spectra:")):
        assert not validator.is_valid(Document("mirror.yaml", CAMPAIGN.replace(old, new)).data)
