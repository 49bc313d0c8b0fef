import numpy as np
import pytest

from wayfix import Trajectory
from wayfix.evaluation.accuracy import compare

T = np.arange(1000) / 10
WITH_A_HOLE = np.r_[T[:300], T[600:]]


def circling(t):
    return Trajectory(t, np.c_[5 * np.cos(t / 5), 5 * np.sin(t / 5), t / 5])


@pytest.mark.parametrize(
    ("ours", "theirs", "coverage"),
    [
        (T, WITH_A_HOLE + 0.05, 0.7),
        (T, np.sort(np.r_[WITH_A_HOLE + 0.03, WITH_A_HOLE + 0.07]), 0.7),
        (T, T[::50] + 0.05, 1),
        (WITH_A_HOLE, T[::5] + 0.05, 0.7),
    ],
    ids=["a hole in the reference", "in a denser one", "a sparse reference", "lost for a while"],
)
def test_a_perfect_track_has_no_error_against_a_reference_with_other_stamps(ours, theirs, coverage):
    errors = compare(circling(ours), circling(theirs), np.setdiff1d(T, ours))
    assert errors.interpolated and errors.position.max() < 1e-3
    assert errors.coverage == pytest.approx(coverage, abs=0.01)
    assert len(errors.breaks) == (coverage < 1)
