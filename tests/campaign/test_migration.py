"""The rule of identity, and results that are carried over from earlier identities."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from neon_hpc.identity import identity_of
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.layout import DONE, FAILED, PENDING, Layout, Variable
from neon_hpc.store.migration import EarlierIdentity
from neon_hpc.store.root import Store
from neon_hpc.store.writer import Rows, failed_rows, write_rows

OLD = Layout({"version": 1}, combine({}, {"x": np.arange(4)}), {"y": Variable()})
NEW = replace(OLD, identity={"version": 2}, variables={"y": Variable(), "error_estimate": Variable(optional=True)})


@dataclass(frozen=True)
class Settings:
    rate: float = 0.006
    sizes: list[float] = field(default_factory=list)
    seed: int = 0
    mask: str | None = None
    resources: int = 1


@pytest.fixture
def store(folder):
    store = Store("store", must_exist=False)
    store.describe({})
    return store


def solve(store, layout, failed=()):
    group = store.install("scan", layout)
    numbers = np.setdiff1d(np.arange(group.count), failed).astype(int)
    done = Rows(numbers, {"y": numbers * 10.0, "seconds": np.ones(len(numbers))})
    write_rows(group, [done, *([failed_rows(dict.fromkeys(failed, "no"))] if failed else [])])
    return group


def test_an_identity_holds_what_can_change_a_result_and_nothing_more():
    assert identity_of(Settings(rate=0.006, sizes=[], mask="oas", resources=8), leave_out=["mask"]) == {}
    assert identity_of(Settings(sizes=[2, 0.1 + 0.2])) == identity_of(Settings(sizes=[2.0, 0.3])) != {}
    assert identity_of(Settings(seed=1735689600001)) != identity_of(Settings(seed=1735689600002))


def test_only_cases_that_are_still_right_are_carried_over_and_failures_are_tried_again(store):
    assert solve(store, OLD, failed=[3]).status().tolist() == [DONE, DONE, DONE, FAILED]
    earlier = EarlierIdentity(OLD.identity, lambda case, outputs: case["x"] != 0 and outputs["y"] != 20)
    group = store.install("scan", replace(NEW, earlier=[earlier]))
    assert group.status().tolist() == [PENDING, DONE, PENDING, PENDING]
    np.testing.assert_array_equal(group.arrays["y"].read(np.arange(4)), [np.nan, 10, np.nan, np.nan])
    assert store.reuse("scan", OLD).status.tolist() == [DONE, DONE, DONE, FAILED]  # nothing was deleted


def test_an_optional_output_changes_no_digest(store):
    released = solve(store, OLD).content_digest()
    group = store.install("scan", replace(NEW, earlier=[EarlierIdentity(OLD.identity)]))
    assert (group.status() == DONE).all()
    assert np.isnan(group.arrays["error_estimate"].read(np.arange(4))).all()
    group.arrays["error_estimate"].write(np.arange(4), np.full(4, 1e-4))
    assert group.content_digest() == released


def test_a_digest_that_counted_an_output_before_it_became_optional_is_still_known(store):
    counted = replace(OLD, variables={"y": Variable(), "error_estimate": Variable()})
    group = store.install("scan", counted)
    write_rows(group, [Rows(np.arange(4), dict.fromkeys(("y", "error_estimate", "seconds"), np.ones(4)))])
    released = group.content_digest()
    assert released in store.install("scan", replace(NEW, earlier=[EarlierIdentity(OLD.identity)])).content_digests()


def test_results_of_an_ambiguous_identity_go_to_one_family_only(store):
    solve(store, OLD)
    first = replace(NEW, earlier=[EarlierIdentity(OLD.identity, is_ambiguous=True)])
    assert (store.install("scan", first).status() == DONE).all()
    assert (store.install("scan", replace(first, identity={"version": 2, "missed": 1})).status() == PENDING).all()
