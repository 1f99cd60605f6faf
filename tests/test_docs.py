"""The manual's examples work."""

import re
from pathlib import Path

import pytest
from PIL import Image

import neon_hpc
from tests.helpers import ROOT, blocks, write
from tests.reports.pages import read_page


def test_the_first_campaign(folder):
    campaign = write("film.yaml", blocks("docs/campaigns.md", "yaml")[0])
    assert neon_hpc.run(campaign, use_ray=False)["stages"]["scan"]["done"] == 6


def test_a_function_of_one_s_own(folder, shared_ray):
    write("cavity.py", blocks("docs/functions.md", "python")[0])
    write("geometry.mph", "")
    write("materials/gold.txt", "")
    neon_hpc.run(write("c.yaml", blocks("docs/functions.md", "yaml")[0].replace("8 GB", "1 GB")), "store")
    assert neon_hpc.open("store").q.values.tolist() == [2000, 2500]


def test_the_python_examples():
    names = {}
    for page in ("docs/helmholtz.md", "docs/meta-atoms.md", "docs/unit-cells.md"):
        exec(blocks(page, "python")[0], names)
    assert names["solution"]["scattering_width"] == pytest.approx(3.04704, abs=1e-4)
    assert names["length"].grad.isfinite().all()
    assert names["powers"].shape == (3, 1) and names["density"].grad.abs().min() > 0


def test_the_unit_cell_example(folder):
    neon_hpc.run(write("c.yaml", blocks("docs/unit-cells.md", "yaml")[0]), "store", use_ray=False)
    spectrum = neon_hpc.open("store").load()
    assert (spectrum.deflected == spectrum.transmitted_orders_x.sel(order_m=-1, order_n=0)).all()
    assert spectrum.deflected.max() > 0.01


def test_the_metasurface_examples(folder):
    deflector, simulation = blocks("docs/metasurfaces.md", "yaml")
    neon_hpc.run(write("c.yaml", deflector), "store", use_ray=False)
    result = neon_hpc.open("store").squeeze().load()
    assert result.deflected > 0.5 and result.jxx_map.mean() == pytest.approx(result.jxx.item(), abs=1e-5)
    Path("my photos").mkdir()
    Image.radial_gradient("L").save("my photos/spot.png")
    assert neon_hpc.plan(write("d.yaml", simulation), "other")["stages"]["maxwell_tiles"]["new"] == 12


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_hologram_example(folder):
    Path("my photos").mkdir()
    Image.radial_gradient("L").save("my photos/spot.png")
    neon_hpc.run(
        write("c.yaml", blocks("docs/holograms.md", "yaml")[0].replace("510, 384", "200, 160")), "store", use_ray=False
    )
    designs = neon_hpc.open("store", "designs")
    assert (designs.psnr > designs.glass_psnr).all() and len(list(folder.glob("store/designs/_files/spot-*.oas"))) == 1


def test_the_surrogate_examples(folder):
    exec(blocks("docs/surrogates.md", "python")[0], names := {})
    assert names["spectrum"]["transmission"][1] == pytest.approx(names["result"]["transmission"], abs=1e-5)
    neon_hpc.run(write("c.yaml", blocks("docs/surrogates.md", "yaml")[0]), "store", use_ray=False)
    fit = neon_hpc.open("store", "fit").squeeze()
    assert fit.model == "corrected" and fit.test_error < fit.baseline_mae.sel(subset="test").mean("output").min()


def test_the_active_learning_example(folder):
    neon_hpc.run(write("c.yaml", blocks("docs/active-learning.md", "yaml")[0]), "store", use_ray=False)
    confirmed = neon_hpc.open("store", "best").squeeze().load()
    best = confirmed.isel(rank=0)
    assert best.objective == best.reflectance.min() == best.best_objective and best.height < best.width
    best_of_chain = float(neon_hpc.open("store", "study").best_objective.sel(strategy="objective").max())
    assert best.objective >= best_of_chain
    # A scan of 17 × 16 designs shows a broad hill whose top is 0.75, with a fifth of the designs above 0.72. Higher
    # values lie on a resonance 0.02 µm wide, which 40 designs meet only by luck. So the bounds are the hill's, and
    # they hold for the designs that the search found by itself, without the chain's best.
    searched = confirmed.objective[confirmed.objective != best_of_chain]
    assert searched.size >= 7 and searched.max() > 0.745 and searched.median() > 0.72


def test_the_campaign_from_end_to_end(folder, shared_ray):
    result = neon_hpc.run(ROOT / "campaigns/end-to-end.yaml", variables={"preset": "small", "patches": 0})
    captions = " ".join(read_page(Path(result["report"])).pictures)
    assert all(
        words in captions for words in ("jxx over length", "Training", "as fabricated", "crosstalk", "Tolerance")
    )
    assert result["report"] == str(folder / "runs/end-to-end.html") and any(folder.glob("runs/*/designs/_files/*.oas"))
