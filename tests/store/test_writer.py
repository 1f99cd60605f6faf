"""The order of a group's writes, and the thread that makes them."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from neon_hpc.store import writer as writing
from neon_hpc.store.arrays import ChunkedArray
from neon_hpc.store.layout import DONE, FAILED, PENDING, Variable
from neon_hpc.store.writer import Rows, Writer, failed_rows, write_rows
from tests.store.layouts import done, line, stored

PATIENCE = 60  # seconds, after which a test that waits for an event has failed


@pytest.fixture
def group(store):
    return store.install("scan", line(range(4)))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(writing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


class SlowDisk:
    """Stands in for `write_rows`. Each write waits until the disk is released, and notes its cases."""

    def __init__(self):
        self.started = threading.Event()
        self.released = threading.Event()
        self.writes = []

    def __call__(self, group, blocks, derive):
        self.started.set()
        assert self.released.wait(PATIENCE)
        self.writes.append([number for block in blocks for number in block.numbers.tolist()])


@pytest.fixture
def disk(monkeypatch):
    disk = SlowDisk()
    monkeypatch.setattr(writing, "write_rows", disk)
    yield disk
    disk.released.set()


def test_rows_are_stored_with_their_derived_outputs_and_optional_ones_may_be_lacking(store):
    variables = {"y": Variable(), "twice": Variable(formula="2 * y"), "estimate": Variable(optional=True)}
    group = store.install("scan", line(range(4), variables))
    writer = Writer(group, lambda numbers, values: {"twice": 2 * values["y"]})
    writer.add(done(3, 0))
    writer.add(failed_rows({1: "no \udcff"}))
    assert (group.status() == PENDING).all()
    writer.close()
    assert group.status().tolist() == [DONE, FAILED, PENDING, DONE]
    np.testing.assert_array_equal(stored(group, "twice"), [0, np.nan, np.nan, 60])
    assert stored(group, "error").tolist() == ["", "no ?", "", ""]


def test_a_case_is_never_shown_as_done_before_all_its_values_are_stored(store, monkeypatch):
    write_chunk = ChunkedArray.write_chunk
    for writes_before_the_cut in range(3):
        group = store.install(f"cut{writes_before_the_cut}", line([writes_before_the_cut]))
        written = []

        def write_until_cut(array, chunk, rows, written=written, most=writes_before_the_cut):
            if len(written) == most:
                raise OSError("power cut")
            written.append(array.path.name)
            write_chunk(array, chunk, rows)

        monkeypatch.setattr(ChunkedArray, "write_chunk", write_until_cut)
        with pytest.raises(OSError, match="power cut"):
            write_rows(group, [done(0)])
        assert group.status(verify=False).tolist() == [PENDING]
    assert written == ["seconds", "y"]


def test_pending_rows_name_cases_and_leave_them_pending(store):
    group = store.install("scan", line([np.nan] * 3))
    write_rows(group, [Rows(np.array([0, 1]), {"x": np.array([7.0, 8.0])}, PENDING), done(1)])
    np.testing.assert_array_equal(store.stage("scan").cases.columns["x"].values, [7, 8, np.nan])
    assert group.status().tolist() == [PENDING, DONE, PENDING]


def test_a_slow_disk_keeps_nobody_waiting_and_rows_stay_in_order(group, disk, clock):
    writer = Writer(group)
    writer.add(done(0))
    writer.tick()
    assert disk.started.wait(PATIENCE)
    for number in (2, 1):
        writer.add(done(number))
        clock.now += 2 * writing.FLUSH_SECONDS
        writer.tick()
    assert disk.writes == []
    disk.released.set()
    writer.close()
    assert disk.writes == [[0], [2, 1]]


def test_rows_are_gathered_until_a_write_is_due(group, disk, clock):
    disk.released.set()
    writer = Writer(group)
    writer.add(done(0))
    writer.flush()
    for number in (1, 2):
        writer.add(done(number))
        clock.now += 0.6 * writing.FLUSH_SECONDS
        writer.tick()
    writer.add(done(3))
    writer.close()
    assert disk.writes == [[0], [1, 2], [3]]


def test_too_many_waiting_bytes_are_written_without_a_tick(group, disk, monkeypatch):
    monkeypatch.setattr(writing, "MAX_BYTES_AT_ONCE", 20)
    disk.released.set()
    writer = Writer(group)
    for number in range(3):
        writer.add(done(number))  # 16 bytes
    writer.close()
    assert disk.writes == [[0, 1], [2]]


def test_the_error_of_a_background_write_is_raised_once_and_later_rows_are_stored(group, clock):
    def derive(numbers, values):
        if 0 in numbers:
            raise OSError("disk full")
        return {}

    writer = Writer(group, derive)
    writer.add(done(0))
    writer.tick()
    writer.add(done(1))
    with pytest.raises(OSError, match="disk full"):
        writer.flush()
    writer.close()
    assert group.status().tolist() == [PENDING, DONE, PENDING, PENDING]
