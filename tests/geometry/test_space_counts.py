import numpy as np
import pytest

from wayfix import Space


@pytest.mark.parametrize("kind", [int, np.int64, np.uint8])
def test_a_count_may_be_any_integer(kind):
    assert Space(kind(3)).names == ("x0", "x1", "x2")
