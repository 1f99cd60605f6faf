"""What hologram stages read, refuse and keep, without Ray."""

import shutil
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError
from neon_hpc.holography.designer import Designer
from neon_hpc.holography.optics import Optics
from neon_hpc.store.root import Store
from tests.helpers import edit, read, write
from tests.holography import references
from tests.holography.helpers import layout_of, photo, pillars_in

SWEPT = """
problems:
  pillar: {kind: meta_atom, wavelength: 532 nm, period: 400 nm, height: 0.6, below: SiO2, material: TiO2,
           shape: {kind: rectangle, length: l, width: w}}
stages:
  library: {kind: sweep, problem: pillar, grid: {l: [0.06, 0.2, 0.34], w: [0.06, 0.2, 0.34]}}
  net: {kind: designer, library: library, channels: {wavelength: 0.532, depth: 15}, size: [16, 16],
        targets: {kind: scenes, count: 4}}
  designs: {kind: design, designer: net, targets: {kind: foci}, size: [24, 24]}
"""


@pytest.fixture
def released(folder):
    """A campaign and its store, as release 0.1.0 left them. Its made-up tables are not worth solving patches of."""
    shutil.unpack_archive(Path(__file__).with_name("release-0.1.0.zip"))
    edit("c.yaml", "refine: 0, tolerance: false", "refine: 0, tolerance: false, patches: 0")
    edit("c.yaml", "mask: oas", "mask: oas, patches: 0")


def test_a_design_by_the_paper_s_loss_follows_from_its_seed(folder):
    baseline = """
      baseline: {kind: design, library: library, channels: {wavelength: 0.532, depth: 15}, size: [48, 48], refine: 3,
                 targets: {kind: scenes, count: 1}, objective: {kind: paper, perceptual: none, dnn_steps: 5},
                 patches: 0}
    """
    write("c.yaml", SWEPT.partition("  net:")[0] + textwrap.indent(textwrap.dedent(baseline), "  "))
    edit("c.yaml", "material: TiO2,", "material: TiO2, orders: 3,")
    for store in ("store", "again"):
        assert neon_hpc.run("c.yaml", store, use_ray=False)["state"] == "finished"
    np.testing.assert_array_equal(read(stage="baseline").length, read("again", "baseline").length)


def planned(key="new"):
    return {name: stage[key] for name, stage in neon_hpc.plan("c.yaml", "store")["stages"].items() if stage[key]}


def layers_of(path):
    return sorted(info.layer for info in layout_of(path).layer_infos())


def test_of_a_released_store_only_what_was_wrong_is_computed_again(released):
    before = neon_hpc.open("store").load()
    model = Path("store/designer/_files/designer.safetensors").read_bytes()
    designs = dict.fromkeys(["lens", "far_lens", "wet_lens", "round_lens"], 1) | {"designs": 2}
    assert planned() == {"far_designer": 1, "designer_of_logos": 1} | designs
    chosen = ["library", "wet_library", "round_library", "photos", "designer", *designs]
    stages = neon_hpc.run("c.yaml", "store", only=chosen, use_ray=False)["stages"]
    assert {name for name, stage in stages.items() if stage.get("computed")} == designs.keys()
    assert Path("store/designer/_files/designer.safetensors").read_bytes() == model
    np.testing.assert_allclose(read(stage="lens").library_strehl, before["lens"].strehl, rtol=0.02)
    assert [layers_of(mask) for mask in Path("store/designs/_files").glob("*.oas")] == [[1, 2]] * 2

    # The footprint that a parameter names is drawn.
    lens = read(stage="round_lens")
    areas = pillars_in("store/round_lens/_files/0.gds")[:, 4]
    np.testing.assert_allclose(areas, np.pi / 4 * (lens.length * lens.width).values.ravel(), rtol=0.02)

    # Under water, the focus lies at the depth that was asked for.
    wet = read(stage="wet_lens")
    library = Designer.load("store/designer/_files/designer.safetensors").optics.library
    leaving = references.element(library, 0.532, "jxx", np.stack([wet.length[0], wet.width[0]], -1))
    depths = np.arange(8, 25)
    on_axis = [abs(references.summed(leaving, 0, 0, 0.532 / 1.33, depth)) for depth in depths]
    assert depths[np.argmax(on_axis)] == 14


def test_a_released_designer_is_scored_with_the_pillars_of_its_library(released):
    edit("c.yaml", "mask: oas, patches: 0", "mask: oas")
    campaign, store = Campaign("c.yaml"), Store("store")
    stage = campaign.stages["designs"]
    layout = stage.layout(store, {key: store.stage(source.stage) for key, source in stage.inputs.items()})
    assert "patches of each design" in layout.attributes["scored_by"]
    photo()
    assert "psnr" not in neon_hpc.design("photo.png", model="store").scores  # its file alone does not know them


def test_a_released_designer_is_kept_under_another_name_and_a_new_one_starts_from_it(released):
    model = Path("store/designer/_files/designer.safetensors").read_bytes()
    edit("c.yaml", "  designer: &designer", "  first: &designer")
    edit("c.yaml", "  far_designer:", "  designer: {<<: *designer, start: first, rate: 1.0e-9}\n  far_designer:")
    stages = neon_hpc.run("c.yaml", "store", only=["library", "first", "designer"], use_ray=False)["stages"]
    assert (stages["first"]["computed"], stages["designer"]["computed"]) == (0, 1)
    files = [Path("store", stage, "_files/designer.safetensors") for stage in ("first", "designer")]
    assert files[0].read_bytes() == model
    first, later = (Designer.load(file).network.state_dict() for file in files)
    torch.testing.assert_close(later, first, atol=1e-6, rtol=0)


def test_defaults_and_masks_are_no_part_of_an_identity(released):
    kept = ["library", "designer", "lens"]
    neon_hpc.run("c.yaml", "store", only=kept, use_ray=False)
    edit("c.yaml", "steps: 2,", "steps: 2, rate: 0.006, patch: [24, 24], seed: 0, fabrication: {noise: 12 nm},")
    edit("c.yaml", "layers: 1}", "layers: 1, gather: 0}, objective: {kind: fidelity, brightness: 0.2}")
    edit("c.yaml", "refine: 0,", "refine: 0, fine_tune: 0, gather: 0, objective: {kind: focus}, mask: npz,")
    edit("c.yaml", "{kind: foci}", "{kind: foci, foci: [{x: 0, y: 0}]}")
    assert not planned().keys() & kept
    neon_hpc.run("c.yaml", "store", only=kept, use_ray=False)
    mask = np.load("store/lens/_files/0.npz")
    np.testing.assert_array_equal(mask["length"], read(stage="lens").length[0])
    assert mask["opaque_surround"] > 100
    edit("c.yaml", "rate: 0.006", "rate: 0.005")
    assert planned()["designer"] == 1


def test_a_designer_s_file_keeps_the_medium_above(bundled, library, folder):
    immersed = Optics(replace(library, index_above=np.full(3, 1.33 + 0j)), bundled.optics.channels)
    Path("wet.safetensors").write_bytes(replace(bundled, optics=immersed).to_bytes())
    loaded = Designer.load("wet.safetensors").optics
    assert not loaded.difference_from(immersed) and loaded.difference_from(bundled.optics) == "its library differs"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("400 nm", "445 nm", "line 6.*must divide half the period"),
        ("width: w", "width: l * w / w", "must hold each wavelength, length and width once"),
        ("width: w}", "width: w}, above: Ag", "it is a metal"),
        ("height: 0.6", "height: 3 * w", "must have one height, and it changes with 'w'"),
        ("l: [0.06, 0.2, 0.34]", "l: [0.06, 0.2, 0.44]", "a length of 0.44 µm, which is more than its period"),
        ("l: [0.06, ", "l: [0.1, ", "must cover 0.064 to 0.336"),
        ("wavelength: 0.532", "wavelength: 0.633", "lacks the wavelength 0.633"),
        ("kind: scenes, count: 4", "kind: glyphs, count: 4, source: emnist, characters: AB", "2 characters for 1 ch"),
        ("kind: scenes, count: 4", "kind: glyphs, count: 4, source: emnist, fonts: [a.ttf]", "no font is used"),
        ("[24, 24]", "[240, 240]", "line 8.*needs an NA of 0.95"),
        ("designer: net,", "designer: net, fabrication: {noise: 0},", "line 8.*trained for other optics"),
        ("designer: net,", "designer: net, resources: {ranks: 2},", "line 8.*'ranks' would not be used"),
        ("designer: net,", "designer: net, resources: {gpus: 2},", "line 8.*one GPU at most"),
        ("[16, 16],", "[16, 16], resources: {ranks: 2},", "line 6.*'ranks' would not be used"),
        ("[16, 16],", "[16, 16], resources: {max_concurrent: 2},", "line 6.*'max_concurrent' would not be used"),
        (
            "stages:",
            "stages:\n  p: {kind: pictures, source: a, size: [8, 8], resources: {gpus: 1}}",
            "'gpus' would not",
        ),
    ],
)
def test_plan_refuses_what_a_run_would_refuse_once_the_library_is_solved(folder, old, new, message):
    write("c.yaml", SWEPT.replace(old, new))
    with pytest.raises(InputError, match=message):
        neon_hpc.plan("c.yaml")


def test_a_library_of_one_diameter_is_refused_before_it_is_solved(folder):
    write("c.yaml", SWEPT.replace("width: w", "width: l").replace(", w: [0.06, 0.2, 0.34]", ""))
    with pytest.raises(InputError, match="Sweep the length and the width separately"):
        neon_hpc.plan("c.yaml")


def test_each_file_of_a_folder_is_read_or_named_and_a_job_reads_its_frozen_copy(folder, caplog):
    for subfolder in ("photos/.cache", "elsewhere"):
        Path(subfolder).mkdir(parents=True)
    for name in ("photos/a.JFIF", "elsewhere/b.png"):
        photo(name)
    for name in ("phone.HEIC", "notes.txt", ".DS_Store"):
        write(f"photos/{name}", "no picture")
    Path("photos/linked").symlink_to(folder / "elsewhere")
    Path("elsewhere/back").symlink_to(folder / "photos")
    campaign = Campaign(write("c.yaml", "stages: {p: {kind: pictures, source: photos, size: [8, 8]}}"))
    assert campaign.stages["p"].files == [str(folder / "photos" / name) for name in ("a.JFIF", "linked/b.png")]
    (note,) = campaign.notes
    assert ": .cache, notes.txt, phone.HEIC. HEIC" in note and note.startswith("c.yaml, line 1") and note in caplog.text

    for file in (folder / "c.yaml", *campaign.stages["p"].files):
        Path(f"frozen{file}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, f"frozen{file}")
    store = Store("store", must_exist=False)
    submitted = campaign.stages["p"].layout(store, {}).signature()
    photo("photos/a.JFIF", 9, 9)
    photo("photos/later.png")
    assert Campaign("c.yaml", mirror=str(folder / "frozen")).stages["p"].layout(store, {}).signature() == submitted
