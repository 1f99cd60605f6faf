"""What a group knows of itself, what counts as damage, and which groups are donors."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr

from neon_hpc.store import disk
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.cases import Cases, Column
from neon_hpc.store.layout import DONE, FAILED, LATTICE, PENDING, Variable
from neon_hpc.store.root import Store
from neon_hpc.store.synced import SyncedStore
from neon_hpc.store.writer import failed_rows, write_rows
from tests.helpers import ROOT
from tests.store.layouts import done, line, stored

LEARNERS_AND_DESIGNS = {
    "models": "surrogate",
    "study": "active_learning",
    "best": "screen",
    "designer": "designer",
    "design": "design",
}
RELEASED_KINDS = {
    "format-1": dict.fromkeys(["slab", "mine"], "sweep"),
    "release-0.1.0": LEARNERS_AND_DESIGNS
    | dict.fromkeys(["slabs", "mean", "library", "study_test", "study_solves", "best_solves"], "sweep"),
}


@pytest.mark.parametrize("release", RELEASED_KINDS)
def test_the_groups_of_a_released_store_know_their_kinds(folder, release):
    shutil.unpack_archive(ROOT / f"tests/campaign/{release}.zip")
    store = Store("store")
    groups = {name: store.stage(name) for name in store.attributes["stages"]}
    assert not any("kind" in group.record for group in groups.values())
    assert {name: group.kind for name, group in groups.items()} == RELEASED_KINDS[release]


def test_a_recorded_kind_counts_for_more_than_the_campaign(store):
    store.describe({"campaign": {"stages": {"scan": {"kind": "table"}}}})
    assert store.install("scan", line([1], kind="ports")).kind == "ports"


@pytest.mark.parametrize("name", ["y", "seconds", "status"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: b"",
        lambda content: bytes(4),
        lambda content: bytes(len(content)),
        lambda content: content[:-1],
        lambda content: content[:10] + bytes([content[10] ^ 1]) + content[11:],
    ],
    ids=["empty", "a checksum of nothing", "zeros", "cut short", "one bit"],
)
def test_cases_in_a_damaged_chunk_are_pending_and_can_be_stored_anew(store, name, spoil):
    layout = line(range(2))
    write_rows(store.install("scan", layout), [done(0, 1)])
    chunk = Path("store/scan", name, "c.0")
    chunk.write_bytes(spoil(chunk.read_bytes()))
    assert store.stage("scan").status().tolist() == [PENDING, PENDING]
    group = store.install("scan", layout)
    write_rows(group, [done(1)])
    assert group.status().tolist() == [PENDING, DONE]
    np.testing.assert_array_equal(stored(group), [np.nan, 10])


@pytest.mark.parametrize("spoil", [lambda text: text[:50], lambda text: text.replace("zstd", "zsti"), lambda _: "{}"])
def test_a_group_with_damaged_metadata_is_not_opened_though_it_was_before(store, spoil):
    store.install("scan", line([1]))
    assert store.stage("scan")
    metadata = Path("store/scan/y/zarr.json")
    metadata.write_text(spoil(metadata.read_text()))
    assert store.stage("scan") is None


def test_reading_a_group_that_was_moved_away_leaves_nothing_in_its_place(store):
    write_rows(store.install("scan", line(range(2))), [done(0, 1)])
    group = store.stage("scan")
    store.set_aside("scan")
    with pytest.raises(DamagedError):
        stored(group)
    assert not group.is_in_place() and not Path("store/scan").exists()


def test_zarr_s_writes_are_synced_before_and_after_their_rename(folder, monkeypatch):
    array = zarr.create_array(SyncedStore(folder), shape=(2,), dtype="uint8", chunk_key_encoding={"name": "v2"})
    synced = []
    monkeypatch.setattr(disk, "sync", lambda path: synced.append((path.suffix or path, (folder / "0").exists())))
    array[...] = 1
    assert synced == [(disk.PARTIAL, False), (folder, True)]


def test_a_store_that_is_open_for_reading_takes_no_write(folder):
    zarr.create_array(SyncedStore(folder), shape=(2,), dtype="uint8")
    with pytest.raises(ValueError, match="read"):
        zarr.open_array(SyncedStore(folder, read_only=True), mode="r")[...] = 1
    assert [path.name for path in folder.iterdir()] == ["zarr.json"]


def test_sampled_results_of_any_name_are_carried_over_only_on_the_same_lattice(store):
    sampled = line(range(2), {"y": Variable(sampling="every step")}, attributes={LATTICE: {"x": [0, 0.1]}})
    write_rows(store.install("scan", sampled), [done(0, 1)])
    shifted = replace(sampled, attributes={LATTICE: {"x": [0.05, 0.1]}})
    assert store.reuse("other", sampled).status.tolist() == [DONE, DONE]
    assert store.reuse("other", shifted).status.tolist() == [PENDING, PENDING]


def test_a_result_in_any_donor_counts_for_more_than_a_failure(store):
    groups = [store.install(name, line([1, 2])) for name in ("a", "b")]
    write_rows(groups[0], [failed_rows({0: "no", 1: "no"})])
    write_rows(groups[1], [done(1)])
    assert store.reuse("c", line([2, 3, 1])).status.tolist() == [DONE, PENDING, FAILED]
    assert store.reuse("c", line([2, 3, 1]), retry_failed=True).status.tolist() == [DONE, PENDING, PENDING]


@pytest.mark.parametrize(
    ("values", "other_values", "is_apart"),
    [([1, 2], [3], True), ([1, 2], [2.0, 3.5], False), ([np.nan], [np.nan], False), (["a"], ["ab"], True)],
)
def test_the_quick_look_at_a_donor_s_values_agrees_with_the_search(values, other_values, is_apart):
    cases, other = (Cases({"x": len(x)}, {"x": Column(("x",), np.array(x))}) for x in (values, other_values))
    assert cases.is_plainly_apart_from(other) == (cases.counterparts_in(other) == -1).all() == is_apart
