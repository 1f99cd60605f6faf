import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from neon_hpc.arrays import round_significant
from neon_hpc.stages.sweep.sampling import combine
from neon_hpc.store.layout import Chunks, Variable

axes = st.lists(st.integers(0, 6), min_size=1, max_size=5, unique=True).map(np.array)


@given(axes, axes, st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=20))
def test_cases_are_matched_by_value_whatever_their_layout(a, b, rows):
    grid = combine({}, {"b": b.astype(str), "a": a})
    table = combine({"a": np.array([float(a) for a, _ in rows]), "b": np.array([str(b) for _, b in rows])}, {})
    expected = [rows.index((i, j)) if (i, j) in rows else -1 for j in b for i in a]
    assert grid.find_in(table, np.arange(len(rows))).tolist() == expected


def test_many_parameters_do_not_overflow_the_keys():
    columns = {f"w{i}": np.random.default_rng(i).random(300) for i in range(40)}
    reordered = {name: values[::-1] for name, values in columns.items()}
    assert combine(columns, {}).find_in(combine(reordered, {}), np.arange(300)).tolist() == list(range(299, -1, -1))


@given(st.integers(1, 10**11), st.integers(-20, 8))
def test_rounding_gives_the_number_as_it_would_be_typed(digits, exponent):
    typed = float(f"{digits}e{exponent}")
    assert round_significant([typed * (1 + 3e-15), typed]).tolist() == [typed, typed]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 3000))
def test_chunks_hold_runs_of_consecutive_cases(shape, case_size):
    chunks = Chunks(tuple(shape), Chunks.shape_for(tuple(shape), Variable(dims=("n",), shape=(case_size,))))
    numbers = np.arange(np.prod(shape)).reshape(shape)
    for chunk in range(len(chunks)):
        np.testing.assert_array_equal(numbers[chunks.selection(chunk)].ravel(), numbers.ravel()[chunks.cases(chunk)])
