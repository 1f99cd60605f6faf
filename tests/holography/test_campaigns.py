"""The stages `pictures`, `designer` and `design`."""

import gzip
import http.server
import shutil
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError, RunError
from neon_hpc.holography.channels import ChannelProduct
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.glyph_sets import drawn_glyphs
from neon_hpc.holography.optics import Optics
from neon_hpc.stages.holograms import downloads
from neon_hpc.stages.holograms.target_settings import FromGlyphs
from neon_hpc.text.files import Folder
from tests.helpers import ROOT, edit, read, write
from tests.holography import references
from tests.holography.helpers import photo, pillars_in

TABLE = """
    problems:
      pillar: {kind: meta_atom, wavelength: 532 nm, period: 0.4, height: 0.6, below: SiO2, material: TiO2,
               shape: {kind: rectangle, length: l, width: w}}
    stages:
      library:
        {kind: table, file: table.csv, problem: pillar, parameters: {l: l, w: w}, convention: exp(-iwt),
         outputs: {jxx: {real: re, imag: im}}}
"""


def imported_campaign(library, stages):
    length, width = np.meshgrid(library.length[::4], library.width[::4], indexing="ij")
    jxx = library.element(0.532, "jxx")[::4, ::4]
    columns = np.stack([length, width, jxx.real, jxx.imag], -1).reshape(-1, 4)
    np.savetxt("table.csv", columns[::-1], delimiter=",", header="l,w,re,im", comments="", fmt="%.9g")
    return write("c.yaml", TABLE + "".join(f"      {line.strip()}\n" for line in stages))


def run_small(name, store="store", only=(), **variables):
    variables = {"preset": "small", "patches": 0} | variables
    result = neon_hpc.run(ROOT / "campaigns" / name, store, variables=variables, only=only, use_ray=False)
    assert result["state"] == "finished", result["stages"]


@pytest.fixture(scope="module")
def solved_pillars(tmp_path_factory):
    store = tmp_path_factory.mktemp("pillars") / "store"
    run_small("hologram-16.yaml", store, only=["library"])
    return store


@pytest.fixture
def store_with_pillars(folder, solved_pillars):
    """The shipped campaigns have the same pillars, so each solves only the wavelengths that this store lacks."""
    shutil.copytree(solved_pillars, "store")


def test_the_paper_s_run(store_with_pillars):
    run_small("hologram-2k.yaml")
    designs = read(stage="designs")
    library = Designer.load("store/designer/_files/designer.safetensors").optics.library
    assert designs.length.dims == ("design", "y", "x") and designs.target.dims == ("design", "channel", "y", "x")
    assert designs.wavelength.values.tolist() == [0.633, 0.532, 0.48] and set(designs.output.values) == {"H"}
    np.testing.assert_allclose(designs.target * 255, read(stage="test_pictures").picture, atol=1e-3)
    sizes = np.stack([designs.length[1], designs.width[1]], -1)
    clean = references.picture(references.element(library, 0.48, "jxx", sizes), 0.48, 37.5)
    assert references.psnr(clean, designs.target[1, 2].values) == pytest.approx(
        designs.library_psnr_by_noise[1, 0, 2].item(), abs=0.01
    )
    np.testing.assert_allclose(designs.library_psnr_by_noise.sel(noise=0.012), designs.library_psnr, atol=1e-3)
    for stage in ("designer", "pdss_net"):
        assert read(stage=stage).pcc[-1] > read(stage=stage).pcc[0] + 0.1
    assert (
        read(stage="baseline_designs").library_mean_pcc > 0.2
        and read(stage="pdss_designs").library_mean_pcc.mean() > 0.1
    )


def test_sixteen_channels_and_a_picture_for_each(folder, store_with_pillars):
    run_small("hologram-16.yaml")
    designs = read(stage="designs")
    assert designs.library_mean_pcc > max(0.4, read(stage="one_pass").library_mean_pcc)
    assert designs.input.values.tolist() == ["H", "V"] * 8 and designs.target[0, :8].sum("channel").max() == 1
    np.testing.assert_allclose(designs.library_crosstalk[0].values.diagonal(), designs.library_pcc[0], atol=1e-5)
    for number, picture in enumerate(designs.target[0].values):
        Image.fromarray(picture > 0).save(f"{number:02d}.png")
    from_files = neon_hpc.design(sorted(folder.glob("??.png")), "from_files.oas", model="store", patches=0)
    np.testing.assert_allclose(from_files.target, designs.target[0], atol=1e-6)
    assert from_files.scores["library_pcc"].mean() == pytest.approx(
        read(stage="one_pass").library_mean_pcc.item(), abs=0.05
    )
    with pytest.raises(InputError, match="1 pictures for 16 channels"):
        neon_hpc.design("00.png", model="store/designer")


def test_the_vectorial_campaign(store_with_pillars):
    run_small("hologram-vectorial.yaml")
    designs = read(stage="designs")
    assert designs.sizes["channel"] == 24 and designs.library_mean_pcc > 0.3 and designs.library_extinction.median() > 3


def test_the_wavelength_sweep(store_with_pillars):
    run_small("hologram-wavelengths.yaml", wavelengths=[0.633, 0.48])  # whose pillars the store holds
    pcc = read(stage="designs").library_pcc[0]
    assert pcc.dims == ("channels_used", "channel") and (pcc > 0.5).values.tolist() == [[True, False], [True, True]]
    assert pcc[0, 1].isnull()
    neon_hpc.mask("store", "designs", "most.npz", design=0)
    np.testing.assert_array_equal(np.load("most.npz")["length"], read(stage="designs").length[0, -1])


def test_the_lenses_and_their_masks(store_with_pillars):
    run_small("metalens.yaml")
    green = read(stage="green")
    assert green.library_mean_strehl > 0.85 and read(stage="three_colours").library_mean_focusing_efficiency > 0.25
    neon_hpc.mask("store", "green", "lens.gds")
    for path in ("lens.gds", "store/green/_files/0.oas"):
        np.testing.assert_allclose(pillars_in(path)[:, 2], green.length.values.ravel(), atol=1e-9)
    with pytest.raises(InputError, match="'library' is not a stage of the kind design"):
        neon_hpc.mask("store", "library", "library.gds")
    with pytest.raises(InputError, match="Say which of the 1 designs"):
        neon_hpc.mask("store", "green", "second.gds", design=1)


def test_the_bundled_designer_is_that_of_its_campaign(bundled):
    settings = Campaign(ROOT / "campaigns/hologram-colour.yaml").stages["designer"]._settings
    assert settings.coupling and list(bundled.optics.coupling) == [0.633, 0.532, 0.48]
    assert (settings.network, settings.objective) == (bundled.settings, bundled.objective)
    assert not bundled.optics.difference_from(Optics(bundled.optics.library, settings.listed_channels()))


def test_the_bundled_library_is_the_solver_s(library):
    from neon_hpc.problems import Footprint, MetaAtom

    shape = Footprint(length=library.length[30], width=library.width[12])
    solved = neon_hpc.solve(
        MetaAtom(wavelength=0.532, period=0.4, height=0.6, below="SiO2", material="TiO2", shape=shape)
    )
    assert solved["jxx"] == pytest.approx(library.element(0.532, "jxx")[30, 12], abs=1e-3)


def test_one_more_photo_costs_one_design_and_a_loss_can_be_one_s_own(folder, shared_ray, library):
    write("losses.py", "def negative(pictures, targets): return (pictures * targets).mean() - pictures.mean() / 2")
    stages = [
        "photos: {kind: pictures, source: fotos, size: [32, 24]}",
        "designs: {kind: design, library: library, channels: {wavelength: 0.532, depth: 15}, targets: photos,"
        " refine: 30, patches: 0, mask: npz, tolerance: false,"
        " objective: {kind: function, function: 'losses:negative'}}",
    ]
    Path("fotos").mkdir()
    photo("fotos/b.PNG")
    write("fotos/._b.png", "what macOS leaves")
    neon_hpc.run(imported_campaign(library, stages), "store")
    first = read(stage="designs")
    assert first.library_mean_pcc < -0.2
    photo("fotos/a.jpg", 90, 30)
    assert [stage["computed"] for stage in neon_hpc.run("c.yaml", "store")["stages"].values()] == [0, 1, 1]
    second = read(stage="designs")
    assert (
        second["name"].values.tolist() == ["a.jpg", "b.PNG"]
        and len(list(folder.glob("store/designs/_files/*.npz"))) == 2
    )
    np.testing.assert_array_equal(second.length[1], first.length[0])
    Path("fotos/a.jpg").unlink()
    next(folder.glob("store/designs/_files/b-*.npz")).unlink()
    neon_hpc.run("c.yaml", "store")
    (mask,) = folder.glob("store/designs/_files/*.npz")
    np.testing.assert_array_equal(np.load(mask)["length"], first.length[0])
    edit("losses.py", "/ 2", "/ 3")
    assert neon_hpc.plan("c.yaml", "store")["stages"]["designs"]["reason"] == "changed: objective"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("c.yaml", "problem: pillar, ", "", "line 8.*has no period"),
        ("c.yaml", "wavelength: 0.532", "wavelength: 0.633", "lacks the wavelength 0.633"),
        ("c.yaml", "depth: 15", "depth: 15, input: V", "need jyy"),
        ("c.yaml", "library: library", "library: {stage: library, allow_failed: true}", "has 1 failed cases"),
        ("c.yaml", "kind: design,", "kind: design, designer: bundled,", "trained for other optics"),
    ],
)
def test_a_library_that_cannot_serve_is_refused(folder, library, file, old, new, message):
    stage = "d: {kind: design, library: library, channels: {wavelength: 0.532, depth: 15}, size: [8, 8],"
    stage += " targets: {kind: foci}}"
    imported_campaign(library, [stage])
    edit(file, old, new)
    if "allow_failed" in new:
        Path("table.csv").write_text("".join(Path("table.csv").read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=message):
        neon_hpc.run("c.yaml", "store", use_ray=False)


def test_two_ray_train_workers_that_are_killed_end_as_one_left_alone(folder, shared_ray, library):
    stage = (
        "net: {kind: designer, library: library, channels: {wavelength: 0.532, depth: 15}, size: [24, 24], batch: 2,"
        " targets: {kind: scenes, count: 9}, network: {kind: unrolled, stages: 2}, steps: 120, resources: {workers: 1}}"
    )
    neon_hpc.run(imported_campaign(library, [stage]), "alone", use_ray=False)
    edit("c.yaml", "workers: 1", "workers: 2")
    assert neon_hpc.plan("c.yaml", "alone")["stages"]["net"]["new"] == 0
    listeners = set()
    killed = []

    def kill_a_worker(progress):
        if progress["net"]["finished"] >= 5 and not killed:
            workers = [
                p
                for p in psutil.Process().children(True)
                if "RayTrainWorker" in " ".join(p.cmdline() if p.status() != "zombie" else [])
            ]
            listeners.update(c.laddr.ip for p in workers for c in p.net_connections() if c.status == "LISTEN")
            workers[0].kill()
            killed.append(len(workers))

    assert neon_hpc.run("c.yaml", "shared", on_progress=kill_a_worker)["state"] == "finished"
    assert killed == [2] and {address.removeprefix("::ffff:") for address in listeners} == {"127.0.0.1"}
    assert "cut short" in Path("shared/_run/run.log").read_text()
    alone, shared = (Designer.load(f"{store}/net/_files/designer.safetensors").network for store in ("alone", "shared"))
    torch.testing.assert_close(shared.state_dict(), alone.state_dict(), rtol=0, atol=1e-6)
    np.testing.assert_allclose(read("shared", "net").loss, read("alone", "net").loss, atol=1e-6)

    model = Path("alone/net/_files/designer.safetensors")
    whole = model.read_bytes()
    model.write_bytes(whole[:-9])
    edit("c.yaml", "workers: 2", "workers: 1")
    assert (
        neon_hpc.run("c.yaml", "alone", use_ray=False)["stages"]["net"]["computed"] == 1 and model.read_bytes() == whole
    )
    for old, new in (("steps: 120", "steps: 121"), ("steps: 121", "steps: 120")):
        edit("c.yaml", old, new)
        neon_hpc.run("c.yaml", "alone", only=["library"], use_ray=False)
    assert model.read_bytes() == whole


def test_a_training_that_diverges_fails_and_says_so(folder, shared_ray, library):
    write("losses.py", "def bad(pictures, targets): return (-pictures.sum()).log()")
    stage = (
        "net: {kind: designer, library: library, channels: {wavelength: 0.532, depth: 15}, size: [8, 8], steps: 40,"
        " targets: {kind: scenes, count: 9}, objective: {kind: function, function: 'losses:bad'}}"
    )
    net = neon_hpc.run(imported_campaign(library, [stage]), "store")["stages"]["net"]
    assert net["failed"] == 20 and any("stopped being a number" in failure["cause"] for failure in net["failures"])


def idx(array):
    return gzip.compress(
        bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype("u1").tobytes()
    )


def test_idx_glyphs_stand_upright_and_test_glyphs_are_never_trained_on(folder, library):
    drawn = drawn_glyphs("L7")
    optics = Optics(library, ChannelProduct(wavelength=0.532, depth=[5, 9]).channels())
    Path("a-images-idx3-ubyte.gz").write_bytes(idx(drawn.images.swapaxes(1, 2)))
    Path("a-labels-idx1-ubyte.gz").write_bytes(idx(drawn.labels))
    source = FromGlyphs(kind="glyphs", count=200, source=str(folder), characters="L7")
    seen = {}
    for use in ("train", "validation", "test"):
        targets = source.build(optics, (120, 120), use, None)
        pictures = torch.stack([targets.picture(index, (120, 120), "cpu") for index in range(200)])
        seen[use] = {picture.numpy().tobytes() for picture in pictures.flatten(0, 1)}
        assert pictures[:, 0, 60:].sum() > 1.2 * pictures[:, 0, :60].sum() and pictures.unique().tolist() == [0, 1]
    assert not seen["train"] & seen["test"] and not seen["validation"] & seen["test"] and len(seen["test"]) > 10
    Path("a-images-idx3-ubyte.gz").write_bytes(idx(drawn.images))  # upright, as in MNIST
    np.testing.assert_array_equal(source.located(Folder(".")).glyphs("L7").images, drawn.images)
    Path("a-labels-idx1-ubyte.gz").write_bytes(idx(drawn.labels)[:-12])
    with pytest.raises(InputError, match=r"labels-idx1-ubyte\.gz is damaged"):
        source.build(optics, (120, 120), "test", None)


def test_archives_are_downloaded_once_and_only_when_run(folder, monkeypatch, library):
    drawn = drawn_glyphs("A")
    asked = []
    photo("tall.png", 50, 20)
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("tall.png", "DIV2K_valid_HR/0801.png")
        archive.writestr("gzip/emnist-balanced-train-images-idx3-ubyte.gz", idx(drawn.images))
        archive.writestr("gzip/emnist-balanced-train-labels-idx1-ubyte.gz", idx(drawn.labels))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(downloads.CACHE, "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, archive in downloads.ARCHIVES.items():
            monkeypatch.setitem(
                downloads.ARCHIVES, name, replace(archive, url=f"http://127.0.0.1:{server.server_port}/all.zip")
            )
        write("c.yaml", "stages: {p: {kind: pictures, source: div2k_valid, count: 1, size: [16, 12]}}")
        assert neon_hpc.plan("c.yaml")["stages"]["p"]["new"] == 1 and not asked
        neon_hpc.run("c.yaml", "store", use_ray=False)
        downloads.ARCHIVES["div2k_valid"].fetch()
        assert (
            read(stage="p").picture.shape == (1, 3, 12, 16) and read(stage="p").picture.max() > 200 and len(asked) == 1
        )
        emnist = FromGlyphs(kind="glyphs", count=1, source="emnist")
        with pytest.raises(RunError, match="MD5 hash"):
            emnist.fetched()
        downloads.ARCHIVES["emnist"] = replace(downloads.ARCHIVES["emnist"], checksum=None)
        assert len(emnist.fetched().glyphs("A").images) == len(drawn.images)
        server.shutdown()
