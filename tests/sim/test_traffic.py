import numpy as np
import pytest

from wayfix.sim.traffic import Detector, junction


def test_the_pavements_are_as_busy_at_first_as_later():
    _, _, labels = junction(100, 0, 10, Detector(clutter=0, reach=1000), seed=0)
    counts = np.unique(labels.t, return_counts=True)[1]
    assert counts[0] == pytest.approx(counts[-1], rel=0.12)
