"""A model's function, plain NumPy or compiled, behind one C signature, so that the engines compile only once."""

import ctypes
import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError
from numba.extending import intrinsic, overload, register_jitable

from wayfix.errors import InputError
from wayfix.numerics.compiled import callback
from wayfix.numerics.lanes import function_caller
from wayfix.typedefs import Array

F = TypeVar("F", bound=Callable[..., Any])
SIGNATURE = types.int64(*[types.int64] * 11, types.float64)
"""points, outputs, count, stride, state size, noise size, output size, given, its size, constants, their size, dt.

Points and outputs are addresses of rows `stride` numbers apart. A point is a state followed by its noise draws.
Returns 1 if all went well.
"""
call_function = function_caller(SIGNATURE)
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 11, ctypes.c_double)
STATE, DT, NOISE, CONSTANTS, GIVEN = range(5)
_ROLES = {"dt": DT, "noise": NOISE, "constants": CONSTANTS}
_MACHINE_CODE: dict[object, Any] = {}
"""For each `compiled` function, once a model has used it. As an attribute, `functools.wraps` would copy it."""


class ModelError(InputError):
    """A user's function raised an exception, or returned something that a filter cannot use."""


def compiled(function: F) -> F:
    """Have filters run this model as machine code. Called from Python, it is still the same function.

    It is compiled for one point at a time, so it may also branch with `if`. It returns a tuple or a 1-D array.
    Compiling freezes the function's globals, so pass values that change as the model's `constants`.

    >>> @compiled
    ... def bounce(state, dt):
    ...     height, speed = state
    ...     return (0.0, -speed) if height + speed * dt < 0 else (height + speed * dt, speed)
    >>> ball = make_filter(Motion(bounce, Space("height speed"), noise=0), Gaussian([1, -2], 1e-6))
    >>> ball.predict(1.0)
    >>> ball.mean.round(6)
    array([0., 2.])
    """
    ours = function.__module__.startswith("wayfix.")
    register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True, boundscheck=not ours)(function)
    _MACHINE_CODE.setdefault(function, None)
    return function


class ModelFunction:
    """`function(state, ...)`, whose other arguments are `dt`, `noise`, `constants`, and one of any other name."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function: Any = function
        if isinstance(function, Dispatcher):
            plain = cast(Any, function).py_func
            function = self.function = plain if plain in _MACHINE_CODE else compiled(plain)
        code = getattr(function, "__code__", None)
        place = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
        self.name = getattr(function, "__name__", type(function).__name__) + place
        self.roles = self._roles()
        self.is_compiled = inspect.isfunction(function) and function in _MACHINE_CODE
        self._faults: list[BaseException] = []
        self._plain = _C_FUNCTION(_on_blocks(function, self.roles, self._faults))
        if self.is_compiled and _MACHINE_CODE[function] is None:
            _MACHINE_CODE[function] = self._compile()
        self.address: Any = (
            _MACHINE_CODE[function].address if self.is_compiled else ctypes.cast(self._plain, ctypes.c_void_p).value
        )

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return ModelFunction, (self.function,)  # built anew, since it holds addresses in this process

    def _roles(self) -> tuple[int, ...]:
        roles = [STATE]
        parameters = list(inspect.signature(self.function).parameters.values())[1:]
        for parameter in parameters:
            if parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
                break
            if parameter.name not in _ROLES and parameter.default is not parameter.empty:
                break
            roles.append(_ROLES.get(parameter.name, GIVEN))
        if roles.count(GIVEN) > 1 or any(left.name in _ROLES for left in parameters[len(roles) - 1 :]):
            raise ModelError(
                f"{self.name}: after the state, a model takes dt, noise, constants and at most one argument of another"
                " name, for a control or a landmark; arguments with defaults of their own come last"
            )
        return tuple(roles)

    def _compile(self) -> Any:
        loop = _point_by_point(self.function, self.roles)
        if self.function.__module__.startswith("wayfix."):
            # Cached under the model's own module. A user's function is not, since it freezes globals that may change.
            loop.__module__, loop.__qualname__ = self.function.__module__, self.function.__name__ + "_loop"
            return callback(SIGNATURE, loop)
        try:
            return numba.cfunc(SIGNATURE)(_guarded(register_jitable(error_model="numpy")(loop)))
        except NumbaError as fault:
            raise ModelError(
                f"{self.name} does not compile; it gets one point, so return a tuple, or leave out @compiled"
            ) from fault

    def __call__(self, *arguments: Any) -> None:
        """Run on the memory that SIGNATURE describes."""
        if (_MACHINE_CODE[self.function].ctypes if self.is_compiled else self._plain)(*arguments) != 1:
            raise self.fault(arguments)

    def fault(self, arguments: tuple[Any, ...]) -> BaseException:
        """Why the call with these arguments failed."""
        if self.is_compiled:  # machine code keeps no traceback, so run the first point again in Python
            self._plain(*arguments[:2], 1, *arguments[3:])
        cause = self._faults.pop() if self._faults else None
        if cause is not None and not isinstance(cause, Exception):
            return cause
        what = f"{type(cause).__name__}: {cause}" if cause else "an exception in compiled code"
        if not self.is_compiled and ("truth value" in what or "Python scalars" in what):
            what += "; it gets many points at once, so use NumPy in place of math and `if`, or use @wayfix.compiled"
        error = ModelError(f"{self.name}: {cause if isinstance(cause, ModelError) else what}")
        error.__cause__ = cause
        return error


@lru_cache(256)
def _block(address: int, count: int, stride: int, size: int) -> Array:
    """The (size, count) view of memory that holds a point a row."""
    memory = (ctypes.c_double * (count * stride)).from_address(address)
    return np.frombuffer(memoryview(memory)).reshape(count, stride)[:, :size].T


def _on_blocks(
    function: Callable[..., object], roles: tuple[int, ...], faults: list[BaseException]
) -> Callable[..., int]:
    proven = False

    def call(*arguments: Any) -> int:
        nonlocal proven
        try:
            points, outputs, count, stride, n, draws, size, given, givens, constants, fixed, dt = arguments

            def evaluate(block: Array, results: Array) -> Array:
                values = (
                    block[:n],
                    dt,
                    block[n:],
                    CONSTANTS in roles and _block(constants, 1, fixed, fixed)[:, 0].copy(),
                    GIVEN in roles and _block(given, 1, givens, givens)[:, 0].copy(),
                )
                _fill(results, function(*[values[role] for role in roles]))
                return results

            block = _block(points, count, stride, n + draws)
            if not proven and (block != block[:, :1]).any():
                _check_points_apart(lambda part: evaluate(part.copy(), np.empty((size, part.shape[1]))), block)
                proven = True
            evaluate(block, _block(outputs, count, stride, size))
        except BaseException as fault:  # no exception can cross the C frames above this one
            faults[:] = [fault]
            return 0
        return 1

    return call


def _check_points_apart(evaluate: Callable[[Array], Array], block: Array) -> None:
    """A norm or a sum with no axis runs over all the points of a block, and gives a wrong result of a right shape."""
    together = evaluate(block)
    for i in (0, -1):
        alone, again = (evaluate(block[:, [i]])[:, 0] for _ in range(2))
        # One that draws its own random numbers cannot be checked.
        if (alone == again).all() and not np.allclose(together[:, i], alone, rtol=1e-5, atol=1e-9):
            raise ModelError(
                "its result for a point depends on the other points of the block; give axis=0 to each norm, sum or "
                "mean, or use @wayfix.compiled, which gets one point at a time"
            )


def _fill(outputs: Array, result: Any) -> None:
    size, count = outputs.shape
    if isinstance(result, tuple | list):
        if len(result) != size:
            raise ModelError(f"it returned {len(result)} components, where {size} are needed")
        for i, component in enumerate(result):
            if getattr(component, "shape", ()) not in ((count,), ()) or component is None:
                raise ModelError(f"component {i} of its result has shape {np.shape(component)}, not ({count},)")
            outputs[i] = component
    elif np.shape(result) == (size, count) or (size == 1 and np.shape(result) == (count,)):
        outputs[:] = result
    else:
        got = "None" if result is None else f"shape {np.shape(result)}"
        raise ModelError(f"it returned {got}, where ({size}, {count}) is needed: a row a component, a column a point")


@intrinsic
def _pointer(_: object, address: types.Type) -> Any:
    kind = types.CPointer(types.float64)
    return kind(types.int64), lambda context, builder, _, at: builder.inttoptr(at[0], context.get_value_type(kind))


def _put(output: Array, filled: int, size: int, value: Any) -> int:
    """Append a number, an array or a tuple of those to `output`, and count all that was offered."""
    raise TypeError("_put works only inside a kernel")


@overload(_put, jit_options={"forceinline": True}, strict=False)
def _choose_put(output: types.Type, filled: types.Type, size: types.Type, value: types.Type) -> Any:
    def number(output: Array, filled: int, size: int, value: Any) -> int:
        if filled < size:
            output[filled] = value
        return filled + 1

    def several(output: Array, filled: int, size: int, value: Any) -> int:
        for one in value:
            filled = _put(output, filled, size, one)
        return filled

    if isinstance(value, types.Number):
        return number
    if isinstance(value, types.Array) and value.ndim == 0:
        return lambda output, filled, size, value: _put(output, filled, size, value.item())
    if isinstance(value, types.Tuple):  # of mixed types, so it cannot be looped over
        if len(value) == 0:
            return lambda output, filled, size, value: filled
        return lambda output, filled, size, value: _put(output, _put(output, filled, size, value[0]), size, value[1:])
    return several


def _point_by_point(function: Callable[..., object], roles: tuple[int, ...]) -> Callable[..., int]:
    arity = len(roles)
    a, b, c, d = (*roles[1:], 0, 0, 0, 0)[:4]

    def loop(
        points: int, outputs: int, count: int, stride: int, n: int, draws: int, size: int,
        given: int, givens: int, constants: int, fixed: int, dt: float,
    ) -> int:  # fmt: skip
        shared, extra = numba.carray(_pointer(constants), fixed), numba.carray(_pointer(given), givens)
        for i in range(count):
            point = points + 8 * stride * i
            state, noise = numba.carray(_pointer(point), n), numba.carray(_pointer(point + 8 * n), draws)
            values = (state, dt, noise, shared, extra)
            if arity == 1:
                result = function(state)
            elif arity == 2:
                result = function(state, values[a])
            elif arity == 3:
                result = function(state, values[a], values[b])
            elif arity == 4:
                result = function(state, values[a], values[b], values[c])
            else:
                result = function(state, values[a], values[b], values[c], values[d])
            if _put(_pointer(outputs + 8 * stride * i), 0, size, result) != size:
                return 0
        return 1

    return loop


def _guarded(loop: Callable[..., int]) -> Callable[..., int]:
    def call(
        points: int, outputs: int, count: int, stride: int, n: int, draws: int, size: int,
        given: int, givens: int, constants: int, fixed: int, dt: float,
    ) -> int:  # fmt: skip
        try:
            return loop(points, outputs, count, stride, n, draws, size, given, givens, constants, fixed, dt)
        except Exception:
            return 0

    return call
