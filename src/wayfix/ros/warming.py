"""Getting a node's compiled code ready before its first message."""

import gc
import pickle
import subprocess
import sys
from collections.abc import Callable

from numba.core import event

from wayfix.console import notices

_CHILD = "import pickle, sys; pickle.load(sys.stdin.buffer)()"


class _NotCached(BaseException):
    """No handler between Numba and `load` may take it for a failure."""


class _Refusal(event.Listener):
    def on_start(self, _: object) -> None:
        raise _NotCached

    def on_end(self, _: object) -> None:
        """Numba requires the method."""


def load(warm: Callable[[], object]) -> None:
    """Call `warm`. What it lacks is compiled by another process, since the compiler never gives back its memory."""
    try:
        with event.install_listener("numba:compile", _Refusal()):
            warm()
    except _NotCached:
        if subprocess.run([sys.executable, "-c", _CHILD], input=pickle.dumps(warm), capture_output=True).returncode:
            notices.info("Compiling in the node's own process")
        warm()
    # What is loaded lasts. With the collector kept off it, its pauses are short.
    gc.collect()
    gc.freeze()
    gc.set_threshold(1000, 10, 10)
