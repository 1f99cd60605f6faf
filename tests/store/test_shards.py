"""Bulky outputs in shards: who may write where, what counts as damage, and what an edit costs."""

import os
import pickle
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr

import neon_hpc
from neon_hpc.campaign.campaign import Campaign
from neon_hpc.errors import InputError, RunError
from neon_hpc.runtime.inline import InlineExecutor
from neon_hpc.runtime.resources import Request
from neon_hpc.runtime.task import CaseResults, WorkerReport
from neon_hpc.solvers import Symmetry
from neon_hpc.stages.choosing.on_demand import OnDemandSweep
from neon_hpc.stages.task import StageTask
from neon_hpc.stages.twins import Twins
from neon_hpc.stages.work import StageWork
from neon_hpc.store import layout as layouts
from neon_hpc.store.arrays import DamagedError
from neon_hpc.store.cases import Cases
from neon_hpc.store.dataset import open_dataset
from neon_hpc.store.group import Group
from neon_hpc.store.layout import DONE, FAILED, PENDING, Chunks, Layout, Variable, chunk_count
from neon_hpc.store.rehearsal import RehearsedGroup
from neon_hpc.store.writer import Rows, failed_rows, write_rows
from tests.helpers import python_campaign, read
from tests.store.layouts import BULKY, line, stored

FIELD = {"field": BULKY}


@pytest.fixture
def few_files(monkeypatch):
    """Make arrays of three files at most, so that a few cases share a shard."""
    monkeypatch.setattr(layouts, "FILES_OF_AN_ARRAY", 3)


def fields(values):
    return np.add.outer(np.array(values, float), np.zeros(BULKY.shape))


def store_fields(group, numbers):
    """Make these cases done, each with a field that is its x everywhere."""
    numbers = np.array(numbers)
    values = {"field": fields(group.cases.take(numbers)["x"]), "seconds": np.ones(len(numbers))}
    write_rows(group, [Rows(numbers, values)])


def first_points(stage="scan"):
    """Give one number of each case's field, as plain xarray reads it."""
    return read(stage=stage).field.values[..., 0]


class Constant(StageTask):
    def __init__(self, value):
        self.value = value

    def evaluate(self, case):
        return {"field": np.full(BULKY.shape, float(self.value))}


def start_work(store, layout, twins=None):
    return StageWork(store, store.install("scan", layout), layout, None, Constant(0), Request(), {}, twins)


def compute(batch, value):
    """Do a batch as a worker does, and give its report."""
    batch = pickle.loads(pickle.dumps(batch))
    answers = [Constant(value).run(number, {}, batch.context)["field"] for number in batch.numbers.tolist()]
    column = None if answers[0] is None else np.array(answers)
    return WorkerReport(len(answers), [CaseResults(batch.numbers, {"field": column}, np.ones(len(answers)))])


@pytest.mark.parametrize("shape", [(100_000,), (10**6,), (2, 50_000), (50_000, 2), (195, 513), (3, 7, 11, 13, 37)])
@pytest.mark.parametrize("numbers", [1, 60, 900, 2000, 100_000])
def test_an_array_of_any_shape_has_few_files_until_they_are_large(shape, numbers):
    variable = Variable(dims=("point",), shape=(numbers,))
    chunk_shape = Chunks.shape_for(shape, variable)
    limit = layouts.MAX_SHARD_BYTES if variable.is_bulky else layouts.MAX_CHUNK_BYTES
    file_bytes = np.prod(chunk_shape) * variable.case_bytes
    assert chunk_count(shape, chunk_shape) <= 256 or file_bytes > limit / 4
    assert file_bytes <= limit


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_zarr_reads_what_was_stored_in_any_order_on_a_grid_with_a_ragged_edge(store, few_files, dtype):
    variable = Variable(dtype, ("row", "column"), (127, 131))
    cases = Cases.of_grid({"a": range(7), "b": range(3)})
    group = store.install("scan", Layout({}, cases, {"field": variable}))
    random = np.random.default_rng(0)
    expected = random.uniform(1, 200, (21, 127, 131)).astype(dtype)
    order = random.permutation(21)
    for numbers in np.array_split(order[:-2], 5):
        write_rows(group, [Rows(numbers, {"field": expected[numbers], "seconds": np.ones(len(numbers))})])
    expected[order[-2:]] = variable.blank
    np.testing.assert_array_equal(zarr.open_array("store/scan/field", mode="r")[...].reshape(21, 127, 131), expected)
    np.testing.assert_array_equal(read().field.values.reshape(21, 127, 131), expected)
    np.testing.assert_array_equal(group.arrays["field"].read(order), expected[order])
    assert len(list(Path("store/scan/field").glob("c.*"))) == 2


@pytest.mark.parametrize("loss", ["lost", "crashed", "driver killed", "group rebuilt"])
def test_a_worker_that_was_given_up_changes_no_result(store, few_files, loss):
    layout = line(range(12), FIELD)
    work = start_work(store, layout)
    numbers = np.arange(12)
    late = work.batch(numbers, 1)
    if loss == "lost":
        work.put_back(numbers)
    elif loss == "crashed":
        work.settle(numbers, WorkerReport(crash="It died."))
    else:
        work = start_work(store, layout if loss == "driver killed" else replace(layout, identity={"version": 2}))
    report = compute(work.batch(numbers, 1), 1)
    assert report.results[0].values["field"] is None  # the worker has stored them
    compute(late, 2)
    work.settle(numbers, report)
    work.close()
    compute(late, 3)
    assert (read().field == 1).all() and (read().status == DONE).all()


def test_cases_that_are_handed_back_leave_no_gap_and_a_failed_one_shows_no_values(store, few_files):
    work = start_work(store, line(range(12), FIELD))
    numbers = np.arange(12)
    for _ in range(3):
        work.batch(numbers, 1)
        work.settle(numbers, WorkerReport())
    work.settle(numbers[1:], compute(work.batch(numbers[1:], 1), 1))
    compute(work.batch(numbers[:1], 1), 1)
    work.settle(numbers[:1], WorkerReport(1, failures={0: "It passed its timeout."}))
    work.close()
    np.testing.assert_array_equal(first_points(), [np.nan, *[1] * 11])
    assert sum(file.stat().st_size for file in Path("store/scan/field").glob("c.*")) < 13 * BULKY.case_bytes + 3 * 4096


def test_a_twin_gets_its_bulky_outputs(store):
    work = start_work(store, line(range(2), FIELD), Twins(np.array([1, 0]), Symmetry((("a",), ("b",)), {})))
    batch = work.assign(1, 1)
    work.settle(batch.numbers, compute(batch, 5))
    work.close()
    assert work.is_finished and first_points().tolist() == [5, 5]


@pytest.mark.parametrize("fault", ["never arrived", "replaced"])
def test_values_that_are_not_in_the_shard_stop_the_run_and_are_not_shown_as_done(store, fault):
    work = start_work(store, line([1], FIELD))
    batch = work.assign(1, 1)
    shard = Path("store/scan/field/c.0.0")
    before = shard.read_bytes()
    work.settle(batch.numbers, compute(batch, 1))
    shard.write_bytes(before if fault == "never arrived" else before[:16] + bytes(16) + shard.read_bytes()[32:])
    with pytest.raises(RunError, match=r"c\.0\.0 lacks what a worker"):
        work.close()
    assert read().status.values.tolist() == [PENDING]


def with_word(content, position, word):
    return content[: 8 * position] + word + content[8 * position + 8 :]


@pytest.mark.parametrize(
    ("spoil", "lost"),
    [
        (lambda content: b"", [4, 5, 6, 7]),
        (lambda content: content[:40], [4, 5, 6, 7]),
        (lambda content: bytes(len(content)), [4, 5, 6, 7]),
        (lambda content: content[:-1], [7]),
        (lambda content: content[:-20_000], [6, 7]),
        (lambda content: with_word(content, 3, bytes(8)), [5]),
        (lambda content: with_word(content, 2, content[:8]), [4, 5]),
    ],
    ids=["empty", "half an index", "zeros", "a byte short", "cut", "a wrong length", "another case's offset"],
)
def test_damage_to_a_shard_costs_the_cases_that_it_touches(store, few_files, spoil, lost):
    layout = line(range(12), FIELD)
    store_fields(store.install("scan", layout), range(12))
    shard = Path("store/scan/field/c.1.0")
    shard.write_bytes(spoil(shard.read_bytes()))
    assert np.flatnonzero(store.stage("scan").status() == PENDING).tolist() == lost
    group = store.install("scan", layout)
    assert np.flatnonzero(np.isnan(first_points())).tolist() == lost
    store_fields(group, lost)
    assert first_points().tolist() == list(range(12)) and (group.status() == DONE).all()


def test_a_cut_shard_is_not_linked_into_an_edited_group_and_an_input_can_be_saved(folder, few_files, monkeypatch):
    body = """
        import os, numpy as np
        def f(x):
            assert x != int(os.environ.get("FAILING", -1))
            return {"v": np.full(2047, float(x))}
    """
    neon_hpc.run(python_campaign(body, f"x: {list(range(15))}"), "store", use_ray=False)
    shard = Path("store/scan/v/c.1.0")
    os.truncate(shard, 4096 + 16384)
    lost = Group(Path("store/scan")).status() == PENDING
    monkeypatch.setenv("FAILING", str(np.flatnonzero(lost)[0]))
    neon_hpc.run(python_campaign(body, f"x: {list(range(16))}"), "store", use_ray=False)
    data = read()
    assert lost.sum() > 1 and (data.status == FAILED).sum() == 1
    np.testing.assert_array_equal(data.v[:, 0], data.x.where(data.status == DONE))
    open_dataset("store/scan", with_dask=False).v.isel(x=0).to_zarr("selection", consolidated=False)


def test_a_changed_bit_in_a_field_is_an_error_for_every_reader(store):
    group = store.install("scan", line([1], FIELD))
    store_fields(group, [0])
    shard = Path("store/scan/field/c.0.0")
    content = bytearray(shard.read_bytes())
    content[-100] ^= 1
    shard.write_bytes(content)
    with pytest.raises(DamagedError, match="checksum"):
        stored(group, "field")
    with pytest.raises(ValueError, match="checksum"):
        read()


def test_a_lazy_dataset_reads_less_than_a_shard_and_can_be_saved_elsewhere(store, monkeypatch):
    monkeypatch.setattr(layouts, "FILES_OF_AN_ARRAY", 1)
    store_fields(store.install("scan", line(range(100), FIELD)), range(100))
    lazy = open_dataset("store/scan")
    assert lazy.field.chunks == ((62, 38), (2000,))
    lazy[["field"]].isel(x=slice(3, None)).to_zarr("copy", consolidated=False)
    assert read("copy", None).field[:, 0].values.tolist() == list(range(3, 100))
    store.install("scan", line(range(101), FIELD))
    with pytest.raises(InputError, match="Open it again"):
        lazy.field[5].load()


def shared_shards():
    return sorted(file.name for file in Path("store/more/field").glob("c.*") if file.stat().st_nlink > 1)


def test_shards_that_can_stay_are_shared_and_adding_to_one_leaves_the_other_group_as_it_is(store, few_files):
    donor = store.install("scan", line(range(10), FIELD))
    store_fields(donor, [0, 1, 2, 4, 5, 6, 8, 9])
    write_rows(donor, [failed_rows({3: "no"})])
    before = first_points()
    longer = line(range(12), FIELD)
    group = store.install("more", longer)
    assert shared_shards() == ["c.0.0", "c.2.0"]  # a run may still add case 7 to the other
    assert group.status()[3] == FAILED
    store_fields(store.install("more", longer, retry_failed=True), [3, 7, 10, 11])
    assert first_points("more").tolist() == list(range(12))
    np.testing.assert_array_equal(first_points(), before)


@pytest.mark.parametrize("values", [[11, 3, 0, 7, 20, 5, 4, 1, 2], [0, 1, 2, 20, 4, 5, 6, 7, 8], range(1, 30)])
def test_cases_that_change_their_places_keep_their_fields(store, few_files, values):
    store_fields(store.install("scan", line(range(12), FIELD)), range(12))
    store.install("scan", line(values, FIELD))
    np.testing.assert_array_equal(first_points(), [value if value < 12 else np.nan for value in values])


@pytest.mark.parametrize("values", [range(12), range(11, -1, -1)], ids=["same order", "reversed"])
def test_a_rehearsal_has_the_digest_and_copies_no_field_unless_it_is_opened_by_its_path(store, few_files, values):
    store_fields(store.install("scan", line(range(12), FIELD)), range(12))
    layout = line(values, FIELD)
    group = RehearsedGroup(Path("rehearsal").resolve(), "new", layout, store.reuse("new", layout), None)
    assert group.content_digest() == store.stage("scan").content_digest()
    assert stored(group, "field")[:, 0].tolist() == list(values)
    assert not list(Path("rehearsal/field").glob("c.*"))
    assert stored(Group(group.path), "field")[:, 0].tolist() == list(values)


def test_a_donor_that_another_run_reorders_meanwhile_gives_no_case_the_wrong_results(store, few_files, monkeypatch):
    store_fields(store.install("scan", line(range(12), FIELD)), range(12))
    other_run = type(store)("store")
    create = Group.create

    def create_while_the_other_run_installs(*arguments):
        monkeypatch.setattr(Group, "create", create)
        group = create(*arguments)
        other_run.install("scan", line(range(11, -1, -1), FIELD))
        return group

    monkeypatch.setattr(Group, "create", create_while_the_other_run_installs)
    store.install("more", line(range(12), FIELD))
    assert first_points("more").tolist() == list(range(12))


def test_cases_that_are_asked_for_one_by_one_keep_their_bulky_outputs_and_answer_with_them(store):
    python_campaign(
        "import numpy as np\ndef f(x): return {'field': np.full(2000, x), 'other': np.full(2000, -x)}", "x: [0.5]"
    )
    answers = []
    for asked, new in (([5.0, 1.0, 3.0], 3), ([2.0, 5.0], 1)):
        sweep = Campaign("c.yaml").stages["scan"]
        work = OnDemandSweep(store, sweep, 4, {"field": np.zeros((0, 2000))}, retry_failed=False)
        work.ask({"x": np.array(asked)}, answers.append)
        with closing(InlineExecutor()) as executor:
            executor.add(work)
            while not executor.step():
                pass
        work.close()
        assert work.computed == new and answers.pop()["field"][:, 0].tolist() == asked
        assert first_points().tolist() == sorted(asked) and (read().other == -read().x).all()
