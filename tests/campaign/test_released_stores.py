"""What earlier releases stored opens whole, and is computed again only where its numbers have changed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.store.root import Store
from tests.campaign.shipped_identities import CAMPAIGNS, campaign_layouts
from tests.helpers import edit, read
from tests.physics.references import stack
from tests.store.kills import count_files

HERE = Path(__file__).parent
PINNED = json.loads((HERE / "identities-0.1.0.json").read_text())

FEW_ZONES = "its aperture spans few Fresnel zones, where that release propagated light wrongly"
UNCOUPLED = "its scores left the coupling between neighbours out"
# Stages of the shipped campaigns whose results of release 0.1.0 are all computed again, with the reason.
NO_LONGER_RIGHT: dict[str, str] = {
    "end-to-end.designer": FEW_ZONES,
    "hologram-16.designer": FEW_ZONES,
    "hologram-vectorial.designer": FEW_ZONES,
    "hologram-wavelengths.designs": UNCOUPLED,
    "metalens.green": UNCOUPLED,
    "metalens.three_colours": UNCOUPLED,
}
# The same, for the stages of release-0.1.0.zip.
COMPUTED_AGAIN: dict[str, str] = {
    "designer": FEW_ZONES,
    "design": UNCOUPLED,
}


def test_format_1(folder):
    shutil.unpack_archive(HERE / "format-1.zip")
    assert [stage["done"] for stage in neon_hpc.status("store")["stages"].values()] == [2, 1]
    assert [stage["failed"] for stage in neon_hpc.status("store")["stages"].values()] == [0, 1]
    slab = neon_hpc.open("store", "slab").load()
    np.testing.assert_allclose(slab.t, [stack(0.8, [(4, thickness)])[0] for thickness in (0.1, 0.2)], atol=1e-7)
    assert slab.field.notnull().all()
    assert "ZeroDivisionError" in neon_hpc.open("store", "mine").error.values[0]
    assert neon_hpc.plan("c.yaml", "store")["stages"]["mine"]["new"] == 0


@pytest.mark.parametrize("path", [path for path in CAMPAIGNS if path.stem in PINNED], ids=lambda path: path.stem)
def test_a_released_identity_is_the_present_one_or_an_earlier_one(path):
    families = {family for layout in campaign_layouts(path).values() for family in layout.families}
    lost = {f"{path.stem}.{name}" for name, family in PINNED[path.stem].items() if family not in families}
    assert lost == {stage for stage in NO_LONGER_RIGHT if stage.startswith(f"{path.stem}.")}


def test_a_store_of_release_0_1_opens_whole(folder):
    shutil.unpack_archive(HERE / "release-0.1.0.zip")
    stages = neon_hpc.status("store")["stages"]
    assert {"slabs", "library", "designer", "design", "models", "study", "best", "mean"} <= stages.keys()
    assert all(stage["done"] == stage["total"] > 0 for stage in stages.values())
    slabs = neon_hpc.open("store", "slabs").load()
    np.testing.assert_allclose(slabs.t, [stack(0.8, [(4, d)])[0] for d in slabs.thickness.values], atol=1e-7)
    assert neon_hpc.open("store", "design").reconstruction.notnull().all()
    assert 0 < neon_hpc.Neon.from_pretrained("store", "models").predict(thickness=0.2)["transmittance"] <= 1


def test_a_store_of_release_0_1_computes_again_only_what_has_changed(folder):
    shutil.unpack_archive(HERE / "release-0.1.0.zip")
    before = neon_hpc.open("store").load()
    planned = neon_hpc.plan("c.yaml", "store")["stages"]
    assert {name for name, stage in planned.items() if stage["new"]} == COMPUTED_AGAIN.keys()
    stages = neon_hpc.run("c.yaml", "store", use_ray=False)["stages"]
    assert {name for name, stage in stages.items() if stage["computed"]} == COMPUTED_AGAIN.keys()
    assert all(stage["done"] == stage["total"] > 0 for stage in stages.values())
    for name in stages.keys() - COMPUTED_AGAIN.keys():
        after = neon_hpc.open("store", name)
        for variable, values in before[name].data_vars.items():
            np.testing.assert_array_equal(after[variable], values, f"{name}.{variable}")
    afterwards = neon_hpc.plan("c.yaml", "store")["stages"]
    for name in ("slabs", "library", "models", "designer"):
        assert planned[name]["store_files"] == count_files(f"store/{name}"), name
    assert afterwards["design"]["store_files"] == count_files("store/design")
    assert afterwards["study"]["store_files"] == count_files("store/study") + count_files("store/study_solves")


def test_a_killed_run_of_format_1_is_finished_and_packed_with_nothing_computed_twice(folder):
    shutil.unpack_archive(HERE / "format-1-unfinished.zip")
    planned = neon_hpc.plan("c.yaml", "store")["stages"]
    assert {name: stage["new"] for name, stage in planned.items()} == {"whole": 0, "total": 0, "scan": 3}
    assert planned["scan"]["reason"] == "not finished yet"
    stages = neon_hpc.run("c.yaml", "store", use_ray=False)["stages"]
    assert {name: stage["computed"] for name, stage in stages.items()} == {"whole": 0, "total": 0, "scan": 3}
    scan = read()
    assert scan.field.encoding["shards"] and "no such design" in scan.error.values[3]
    assert (scan.field == scan.x + 1j).all("field_dim0").values.tolist() == [x != 3 for x in range(9)]
    assert neon_hpc.prune("store", dry_run=True) == {}
    # A finished stage is packed by its first edit. That leaves its digest, and so the stage that reads it, as it is.
    assert not read(stage="whole").field.encoding["shards"]
    edit("c.yaml", "[20, 21]", "[21, 20]")
    assert not any(stage["computed"] for stage in neon_hpc.run("c.yaml", "store", use_ray=False)["stages"].values())
    assert read(stage="whole").field.encoding["shards"]


def test_the_format_is_raised_before_a_store_has_a_shard(folder):
    shutil.unpack_archive(HERE / "format-1-unfinished.zip")
    store = Store("store")
    before = store.attributes
    store.install("scan", Campaign("c.yaml").stages["scan"].layout(store, {}))
    assert (before["format_version"], store.attributes) == (1, before | {"format_version": 2})
