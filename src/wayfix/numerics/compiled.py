"""Numba decorators whose disk cache cannot go stale.

Numba checks only a kernel's own file, so an edited helper elsewhere leaves its callers stale. Here a module's cache
folder is named after its source and that of every wayfix module that it imports. The folder is in the user's cache,
so a read-only install also compiles only once.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.typing import Signature
from numba.extending import register_jitable
from platformdirs import user_cache_dir

from wayfix.console import notices
from wayfix.numerics.pipeline import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

# Everything in `fastmath` but the assumption that NaN and infinity never occur: real scans hold both.
REORDER = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_JIT = {**_OPTIONS, "pipeline_class": Pipeline, "no_cfunc_wrapper": True}
_SOURCES = Path(__file__).parents[2]


def _path(module: str) -> Path:
    path = _SOURCES.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _source(module: str) -> str:
    return _path(module).read_text(encoding="utf-8")


@cache
def _imports(module: str) -> list[str]:
    found = []
    for source, names in re.findall(r"^from (wayfix\.[\w.]+) import (\(.*?\)|.*?$)", _source(module), re.M | re.S):
        is_package = _path(source).name == "__init__.py"
        found += (
            [f"{source}.{name}" for name in re.findall(r"(?<!as )\b(?!as\b)\w+", names)] if is_package else [source]
        )
    # Settings reach kernels as arguments only.
    return [name for name in found if not name.startswith("wayfix.settings")]


@cache
def _fingerprint(module: str) -> str:
    parts = [_source(module), *map(_fingerprint, _imports(module))]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def _root() -> str:
    return numba.config.CACHE_DIR or user_cache_dir("wayfix")


class _Locator:
    """Where a function's code is kept. Unlike Numba's own, it reads a folder that it cannot write, and ignores the
    source's time, which copying an image may change."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._folder, self._line = Path(_root(), _fingerprint(function.__module__)), function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., object], _: str) -> "_Locator":
        return cls(function)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Storage(CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(FunctionCache):
    """A cache that is damaged or cannot be written only costs the time to compile."""

    _impl_class = _Storage

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can fail in any way
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        try:
            with suppress(EOFError, UnpicklingError):
                super().save_overload(signature, result)
        except OSError:
            _warn_of(_root())


@cache
def _warn_of(folder: str) -> None:
    notices.warning(f"{folder} cannot be written, so every run compiles; set NUMBA_CACHE_DIR to a folder that can")


def cache_folder() -> Path:
    """Where compiled code is kept. Raises OSError if it cannot be written."""
    Path(_root()).mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=_root()).close()
    return Path(_root())


class _Kernel(CPUDispatcher):
    """Other kernels call it as a routine, so that it is not also made into machine code for Python, which may never."""

    @cached_property
    def _routine(self) -> CPUDispatcher:
        options = {**self.targetoptions, "no_cpython_wrapper": True, "nogil": False}
        return CPUDispatcher(self.py_func, targetoptions=options, pipeline_class=Pipeline)

    @property
    def _numba_type_(self) -> types.Dispatcher:
        return types.Dispatcher(self._routine)


def _cached(function: F, **options: object) -> F:
    options = {**_OPTIONS, "nopython": True, "nogil": True, "no_cfunc_wrapper": True, **options}
    dispatcher = _Kernel(function, targetoptions=options, pipeline_class=Pipeline)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile on first call, cache on disk, and release the GIL."""
    return _cached(function)


def summing_kernel(function: F) -> F:
    """A `kernel` that may reorder its arithmetic, which lets a loop that sums use vector instructions."""
    return _cached(function, fastmath=REORDER)


def lean_kernel(function: F) -> F:
    """A `kernel` that makes no arrays. It counts no references, so it compiles sooner and passes tuples cheaply."""
    return _cached(function, _nrt=False)


def lean_routine(function: F) -> F:
    """A part of `lean_kernel`s, which Python cannot call. It compiles once, however deep the calls to it lie."""
    return cast(F, numba.njit(_nrt=False, no_cpython_wrapper=True, **_JIT)(function))


def routine(function: F) -> F:
    """Compile with the kernels that call it. Unlike a `helper` it need not be inlined, so it compiles quickly."""
    return cast(F, register_jitable(**_JIT)(function))


def summing_routine(function: F) -> F:
    """A `routine` that may reorder its arithmetic."""
    return cast(F, register_jitable(**{**_JIT, "fastmath": REORDER})(function))


def helper(function: F) -> F:
    """Plain Python when called from Python; inside a kernel, compiled and inlined so that the loop can vectorize."""
    return cast(F, register_jitable(forceinline=True, **_JIT)(function))


def callback(signature: Signature, function: Callable[..., object]) -> CFunc:
    """Compile now to a cached C function, for engines that take a model by its address."""
    compiled = CFunc(
        function, (signature.args, signature.return_type), locals={}, options=dict(_OPTIONS), pipeline_class=Pipeline
    )
    compiled._cache = _Cache(function)
    compiled.compile()
    return compiled


class _SayOnce(event.Listener):
    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            notices.info("Compiling for this processor. This happens once; later runs start at once.")

    def on_end(self, _: object) -> None:
        """Numba requires the method; the notice is already out."""


event.register("numba:compile", _SayOnce())
