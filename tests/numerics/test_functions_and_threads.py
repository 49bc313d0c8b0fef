import functools
import threading
import time

import pytest

import wayfix
from wayfix.numerics.threads import in_threads


def test_a_wrapper_around_a_compiled_model_is_what_runs():
    @wayfix.compiled
    def drift(state, dt):
        return (state[0] + dt,)

    @functools.wraps(drift)
    def twice(state, dt):
        return drift(state, 2 * dt)

    means = []
    for function in drift, twice:
        one = wayfix.make_filter(wayfix.Motion(function, wayfix.Space("x"), noise=0), wayfix.Gaussian([0], 1e-6))
        one.predict(1.0)
        means.append(one.mean[0])
    assert means == pytest.approx([1, 2])


def test_no_thread_works_on_after_the_caller_s_chunk_fails():
    caller, began, ended = threading.current_thread(), threading.Event(), []

    def work(_):
        if threading.current_thread() is caller:
            began.wait(5)
            raise ValueError("failed")
        began.set()
        time.sleep(0.05)
        ended.append(True)

    with pytest.raises(ValueError, match="failed"):
        in_threads(work, [0, 1], 2)
    assert ended == [True]
