"""What kernels need to work on small matrices of any size at nearly fixed-size speed.

A `Matrix` is a bare view of memory, with no shape, reference count or negative indices, so it costs nothing to pass.
Rows are padded to a multiple of `LANES` numbers, and loops move one such vector at a time with no remainder to handle.
LLVM maps a vector onto whatever registers the processor has. All but `padded` is for use inside kernels only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import RefType, iternext_impl
from numba.core.imputils import _IternextResult as IternextResult
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from wayfix.numerics.records import Record
from wayfix.typedefs import Array

R = TypeVar("R", bound=Record)
LANES = 8
_DOUBLE, _WORD = ir.DoubleType(), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


def padded(*shape: int) -> Array:
    """Zeros whose rows are widened to whole vectors, and begin on a cache line."""
    shape = (*shape[:-1], max(1, -(-shape[-1] // LANES)) * LANES)
    memory = np.zeros(math.prod(shape) + LANES)
    return memory[-memory.ctypes.data // 8 % LANES :][: len(memory) - LANES].reshape(shape)


class _MatrixType(types.Type):
    pass


class _LanesType(types.Type):
    pass


_MATRIX, _LANES = _MatrixType("Matrix"), _LanesType("Lanes")
_FIELDS = [("data", types.CPointer(types.float64)), ("down", types.int64), ("across", types.int64)]
register_model(_MatrixType)(lambda manager, kind: models.StructModel(manager, kind, _FIELDS))
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(signature: Signature) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels from one that takes an LLVM builder and the arguments' values."""

    def declare(emit: Callable[..., Any]) -> Any:
        def name(*_: object) -> Any:
            raise TypeError(f"{emit.__name__} works only inside a kernel")

        type_callable(name)(lambda _: _typer(signature))
        lower_builtin(name, *signature.args)(lambda context, builder, _, values: emit(builder, *values))
        return name

    return declare


def _typer(signature: Signature) -> Callable[..., Any]:
    return lambda a=None, b=None, c=None, d=None: signature


def _cell(builder: ir.IRBuilder, view: ir.Value, row: ir.Value, column: ir.Value) -> Any:
    data, down, across = cgutils.unpack_tuple(builder, view, 3)
    return builder.gep(data, [builder.add(builder.mul(row, down), builder.mul(column, across))])


def _struct(builder: ir.IRBuilder, *members: ir.Value) -> Any:
    return cgutils.make_anonymous_struct(builder, members)


def _splat(builder: ir.IRBuilder, number: ir.Value) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, _WORD(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


@_instruction(_MATRIX(types.int64, types.int64))
def matrix_at(builder: ir.IRBuilder, address: ir.Value, stride: ir.Value) -> Any:
    """The matrix at `address`, whose rows lie `stride` numbers apart."""
    return _struct(builder, builder.inttoptr(address, _DOUBLE.as_pointer()), stride, _WORD(1))


@_instruction(_MATRIX(_MATRIX))
def transposed(builder: ir.IRBuilder, view: ir.Value) -> Any:
    """A view to read numbers from; vectors cannot be loaded from it."""
    data, down, across = cgutils.unpack_tuple(builder, view, 3)
    return _struct(builder, data, across, down)


@_instruction(_MATRIX(_MATRIX, types.int64))
def from_row(builder: ir.IRBuilder, view: ir.Value, row: ir.Value) -> Any:
    """view[row:]"""
    return builder.insert_value(view, _cell(builder, view, row, _WORD(0)), 0)


@_instruction(types.int64(_MATRIX))
def address_of(builder: ir.IRBuilder, view: ir.Value) -> Any:
    return builder.ptrtoint(builder.extract_value(view, 0), _WORD)


@_instruction(_LANES(_MATRIX, types.int64, types.int64))
def load(builder: ir.IRBuilder, view: ir.Value, row: ir.Value, column: ir.Value) -> Any:
    """view[row, column : column + LANES]"""
    return builder.load(builder.bitcast(_cell(builder, view, row, column), _VECTOR.as_pointer()), align=8)


@_instruction(types.none(_MATRIX, types.int64, types.int64, _LANES))
def store(builder: ir.IRBuilder, view: ir.Value, row: ir.Value, column: ir.Value, lanes: ir.Value) -> Any:
    builder.store(lanes, builder.bitcast(_cell(builder, view, row, column), _VECTOR.as_pointer()), align=8)
    return cgutils.voidptr_t(None)


@_instruction(_LANES())
def zeros(builder: ir.IRBuilder) -> Any:
    return ir.Constant(_VECTOR, None)


@_instruction(_LANES(types.float64, _LANES))
def times(builder: ir.IRBuilder, number: ir.Value, lanes: ir.Value) -> Any:
    return builder.fmul(_splat(builder, number), lanes)


@_instruction(_LANES(_LANES, types.float64, _LANES))
def plus(builder: ir.IRBuilder, total: ir.Value, number: ir.Value, lanes: ir.Value) -> Any:
    """total + number * lanes"""
    return builder.fadd(total, builder.fmul(_splat(builder, number), lanes, flags=["contract"]), flags=["contract"])


class _SpanType(types.SimpleIteratorType):
    pass


_SPAN = _SpanType("Span", types.int64)
_SPAN_FIELDS = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64), ("step", types.int64)]
register_model(_SpanType)(lambda manager, kind: models.StructModel(manager, kind, _SPAN_FIELDS))


@_instruction(_SPAN(types.int64))
def span(builder: ir.IRBuilder, stop: ir.Value) -> Any:
    """range(stop), for a short loop. LLVM would unroll a `range`, which is slower here, and far slower to compile."""
    return _struct(builder, cgutils.alloca_once_value(builder, _WORD(0)), stop, _WORD(1))


@_instruction(_SPAN(types.int64))
def vectors(builder: ir.IRBuilder, columns: ir.Value) -> Any:
    """range(0, columns, LANES), likewise."""
    return _struct(builder, cgutils.alloca_once_value(builder, _WORD(0)), columns, _WORD(LANES))


@lower_builtin("iternext", _SPAN)
@iternext_impl(RefType.UNTRACKED)
def _next(
    context: BaseContext, builder: ir.IRBuilder, _: object, values: list[ir.Value], result: IternextResult
) -> None:
    counter, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    index = builder.load(counter)
    # An empty instruction hides the loop's length from the optimizer.
    hidden = builder.asm(ir.FunctionType(_WORD, [_WORD]), "", "=r,0", [index], side_effect=False)
    hidden.attributes.add("readnone")
    result.set_valid(builder.icmp_signed("<", hidden, stop))
    result.yield_(index)
    builder.store(builder.add(index, step, flags=["nsw"]), counter)


_PLACE = types.UniTuple(types.int64, 2)
type_callable(operator.getitem)(lambda _: lambda a, b: types.float64(a, _PLACE) if a == _MATRIX else None)
type_callable(operator.setitem)(
    lambda _: lambda a, b, c: types.none(a, _PLACE, types.float64) if a == _MATRIX else None
)


@lower_builtin(operator.getitem, _MATRIX, _PLACE)
def _get(context: BaseContext, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> Any:
    return builder.load(_cell(builder, values[0], *cgutils.unpack_tuple(builder, values[1], 2)))


@lower_builtin(operator.setitem, _MATRIX, _PLACE, types.float64)
def _set(context: BaseContext, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> Any:
    builder.store(values[2], _cell(builder, values[0], *cgutils.unpack_tuple(builder, values[1], 2)))
    return context.get_dummy_value()


def record_reader(kind: type[R] | np.dtype[np.void]) -> Callable[[int], R]:
    """A function for kernels that gives the record of this type at an address. Integers are the quickest arguments."""
    record = from_dtype(kind if isinstance(kind, np.dtype) else kind.layout())

    @intrinsic
    def record_at(_: object, address: types.Type) -> Any:
        def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(record))

        return record(types.int64), generate

    return record_at


def function_caller(signature: Signature) -> Any:
    """A function for kernels, `call(address, arguments)`, that runs the C function of this signature at an address."""

    @intrinsic
    def call(_: object, address: types.Type, arguments: types.Type) -> Any:
        def generate(context: BaseContext, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> Any:
            kind = ir.FunctionType(_WORD, [context.get_value_type(one) for one in signature.args])
            return builder.call(
                builder.inttoptr(values[0], kind.as_pointer()), cgutils.unpack_tuple(builder, values[1])
            )

        return types.int64(types.int64, types.Tuple(signature.args)), generate

    return call
