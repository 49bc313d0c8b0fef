import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayfix.numerics.pipeline import Pipeline

compiled = numba.njit(pipeline_class=Pipeline)
BLOCK = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
ends = st.integers(-8, 8)


@compiled
def picks(block, i, j, k, start, stop):
    row = block[i, j]
    return block[i, j, k], block[i], row, row[start:stop], block[i, start:], block[:stop], block[i, j, start:stop][::2]


@given(st.integers(-3, 2), st.integers(-4, 3), st.integers(-5, 4), ends, ends)
def test_indexing_picks_what_numpy_does(i, j, k, start, stop):
    ours, theirs = picks(BLOCK, i, j, k, start, stop), picks.py_func(BLOCK, i, j, k, start, stop)
    assert ours[0] == theirs[0]
    for one, other in zip(ours[1:], theirs[1:], strict=True):
        np.testing.assert_array_equal(one, other, strict=True)
        assert not one.size or (one.strides, one.ctypes.data) == (other.strides, other.ctypes.data)


@compiled
def fill(table, flags, row, value):
    table[row, -1], table[np.uint32(0)][1], flags[row] = value, value > 2, value
    table[1] = value


@pytest.mark.parametrize("order", "CF")
def test_assignments_cast_and_land_as_in_numpy(order):
    ours, theirs = ((np.zeros((3, 4), np.int16, order), np.zeros(3, bool)) for _ in range(2))
    fill(*ours, -1, 2.75)
    fill.py_func(*theirs, -1, 2.75)
    assert [one.tolist() for one in ours] == [one.tolist() for one in theirs]


@compiled
def visits(start, stop, step):
    seen, again = [0], range(start, stop)
    for i in range(stop):
        for j in range(start, i):
            if j == 2:
                continue
            seen.append(j)
            if j == 5:
                break
        else:
            seen.append(100 + i)
    for i in range(start, stop, step):
        seen.append(i)
    for n, i in enumerate(again):
        seen.append(n * i)
    return seen, len(again), [i * i for i in again]


@given(ends, ends, st.sampled_from([-3, -1, 1, 2]))
def test_loops_visit_what_python_does(start, stop, step):
    assert visits(start, stop, step) == visits.py_func(start, stop, step)


def test_references_are_neither_kept_nor_lost():
    @compiled
    def tail(values, fresh):
        return np.arange(9.0)[3:] if fresh else values[1:]

    @compiled
    def passed_on(values, other, rounds):
        kept = values
        for i in range(rounds):
            other = tail(other, i == 1)
            kept = tail(kept, False)
        return values, kept, other

    values = np.arange(8.0)
    passed_on(values, values, 1)
    before = sys.getrefcount(values)
    for rounds in range(4):
        _, kept, other = passed_on(values, values, rounds)
        assert sys.getrefcount(values) > before
    assert (kept.tolist(), other.tolist()) == ([3, 4, 5, 6, 7], [4, 5, 6, 7, 8])
    del _, kept, other
    assert sys.getrefcount(values) == before


def test_generators_and_array_arithmetic_still_compile():
    @compiled
    def doubled(values):
        for i in range(len(values)):
            yield (2 * values + 1)[i]

    assert list(doubled(np.arange(3))) == [1, 3, 5]
