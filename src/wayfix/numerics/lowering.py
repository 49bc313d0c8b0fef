"""Shorter LLVM IR for what kernels mostly hold: variables, `range` loops and indexing of contiguous arrays.

Numba spends 40 instructions on `a[i]`, over 100 on a slice or a loop, and more on references that nothing counts.
Building, printing, parsing and then simplifying those is a third of its time. The meaning of the code is the same.
"""

from collections import Counter
from functools import reduce

from llvmlite import ir as llvm
from numba.core import cgutils, ir, lowering, types
from numba.core.typing import Signature
from numba.np.arrayobj import load_item, store_item

_INDEX = llvm.IntType(types.intp.bitwidth)
_ZERO, _ONE = _INDEX(0), _INDEX(1)
_RANGE = types.range_state64_type


class Lowering(lowering.Lower):
    def init(self) -> None:
        super().init()
        self._counts: dict[types.Type, bool] = {}
        self._unit_ranges: dict[llvm.Value, tuple[llvm.Value, llvm.Value]] = {}
        assigned = Counter(one.target.name for block in self.blocks.values() for one in block.find_insts(ir.Assign))
        self._values: dict[str, llvm.Value | None] = {
            one.target.name: None
            for one in self.blocks[min(self.blocks)].find_insts(ir.Assign)
            if assigned[one.target.name] == 1
            and not self.generator_info
            and (self._is_borrowed(one) or not self._is_counted(self.typeof(one.target.name)))
        }
        """Variables that are set once, before any branch, and own no reference. They need no place on the stack."""

    def _is_borrowed(self, assignment: ir.Assign) -> bool:
        """An argument, which the caller keeps alive."""
        value, kind = assignment.value, self.typeof(assignment.target.name)
        return isinstance(value, ir.Arg) and self.typeof(f"arg.{value.name}") == kind

    def _is_counted(self, kind: types.Type) -> bool:
        if kind not in self._counts:
            model = self.context.data_model_manager[kind]
            self._counts[kind] = self.context.enable_nrt and model.contains_nrt_meminfo()
        return self._counts[kind]

    def incref(self, kind: types.Type, value: llvm.Value) -> None:
        if self._is_counted(kind):
            super().incref(*self._owner(kind, value))

    def decref(self, kind: types.Type, value: llvm.Value) -> None:
        if self._is_counted(kind):
            super().decref(*self._owner(kind, value))

    def _owner(self, kind: types.Type, value: llvm.Value) -> tuple[types.Type, llvm.Value]:
        if isinstance(kind, types.Array):
            return types.MemInfoPointer(kind.dtype), self._field(kind, value, "meminfo")
        return kind, value

    def _alloca_var(self, name: str, kind: types.Type) -> None:
        if name not in self._values:
            super()._alloca_var(name, kind)

    def loadvar(self, name: str) -> llvm.Value:
        return self._values[name] if name in self._values else super().loadvar(name)

    def storevar(self, value: llvm.Value, name: str, argidx: int | None = None) -> None:
        if name in self._values:
            self._values[name] = value
        elif name in self._singly_assigned_vars or self._is_counted(self.typeof(name)):
            super().storevar(value, name, argidx)
        else:
            self.builder.store(value, self.getvar(name))

    def delvar(self, name: str) -> None:
        if name not in self._values and self._is_counted(self.typeof(name)):
            super().delvar(name)

    def lower_assign(self, kind: types.Type, assignment: ir.Assign) -> llvm.Value:
        if assignment.target.name in self._values and self._is_borrowed(assignment):
            return self.fnargs[assignment.value.index]
        return super().lower_assign(kind, assignment)

    def lower_expr(self, kind: types.Type, expr: ir.Expr) -> llvm.Value:
        builder = self.builder
        if expr.op == "call" and kind == _RANGE and self._is_unit_range(expr):
            start, stop = [_ZERO, *(self._cast_var(bound, types.int64) for bound in expr.args)][-2:]
            self._unit_ranges[value := cgutils.make_anonymous_struct(builder, [start, stop, _ONE])] = start, stop
            return value
        if expr.op == "getiter" and self.typeof(expr.value.name) == _RANGE and not self.generator_info:
            if bounds := self._unit_ranges.get(self.loadvar(expr.value.name)):
                return self._range_iterator(*bounds)
        elif expr.op == "iternext" and self.typeof(expr.value.name) == _RANGE.iterator_type:
            return self._range_next(self.loadvar(expr.value.name))
        elif expr.op in ("pair_first", "pair_second") and not self._is_counted(kind):
            return builder.extract_value(self.loadvar(expr.value.name), int(expr.op == "pair_second"))
        return super().lower_expr(kind, expr)

    def _is_unit_range(self, call: ir.Expr) -> bool:
        function = self.typeof(call.func.name)
        return getattr(function, "typing_key", None) is range and len(call.args) in (1, 2) and not call.vararg

    def _range_iterator(self, start: llvm.Value, stop: llvm.Value) -> llvm.Value:
        """In Numba's layout: where the next value is kept, the stop, the step, and where the count left is kept."""
        value, left = (cgutils.alloca_once_value(self.builder, one) for one in (start, self.builder.sub(stop, start)))
        return cgutils.make_anonymous_struct(self.builder, [value, stop, _ONE, left])

    def _range_next(self, iterator: llvm.Value) -> llvm.Value:
        builder = self.builder
        at_value, step, at_left = (builder.extract_value(iterator, field) for field in (0, 2, 3))
        value, left = builder.load(at_value), builder.load(at_left)
        with builder.if_then(goes_on := builder.icmp_signed(">", left, _ZERO)):
            builder.store(builder.add(value, step), at_value)
            builder.store(builder.sub(left, _ONE, flags=["nsw"]), at_left)
        return cgutils.make_anonymous_struct(builder, [value, goes_on])

    def lower_getitem(
        self, kind: types.Type, expr: ir.Expr, target: ir.Var, index: ir.Var, call: Signature
    ) -> llvm.Value:
        if not self._is_plain(target, call):
            return super().lower_getitem(kind, expr, target, index, call)
        array_kind, array = self.typeof(target.name), self.loadvar(target.name)
        data, shape = self._locate(array_kind, array, self._cast_var(index, call.args[1]), call.args[1])
        if shape:
            self.incref(array_kind, array)
            found = self._view(array_kind, array, call.return_type, data, shape)
        else:
            found = load_item(self.context, self.builder, array_kind, data)
        return self.context.cast(self.builder, found, call.return_type, kind)

    def lower_setitem(self, target: ir.Var, index: ir.Var, value: ir.Var, call: Signature) -> None:
        array_kind, index_kind, value_kind = call.args
        if not (
            self._is_plain(target, call) and _is_element(array_kind, index_kind) and value_kind == array_kind.dtype
        ):
            return super().lower_setitem(target, index, value, call)
        data, _ = self._locate(array_kind, self.loadvar(target.name), self._cast_var(index, index_kind), index_kind)
        store_item(self.context, self.builder, array_kind, self._cast_var(value, value_kind), data)

    def _is_plain(self, target: ir.Var, call: Signature) -> bool:
        """Whether a contiguous array of numbers is indexed by integers, and perhaps last by a slice with no step."""
        kind, indices = self.typeof(target.name), _members(call.args[1])
        return (
            isinstance(kind, types.Array)
            and kind.layout == "C"
            and isinstance(kind.dtype, types.Number | types.Boolean)
            and not self.context.enable_boundscheck
            and len(indices) > 0
            and all(isinstance(one, types.Integer) for one in indices[:-1])
            and (isinstance(indices[-1], types.Integer) or indices[-1] == types.slice2_type)
        )

    def _locate(
        self, kind: types.Array, array: llvm.Value, index: llvm.Value, index_kind: types.Type
    ) -> tuple[llvm.Value, list[llvm.Value]]:
        """The first item that an index picks, and the shape of what it picks."""
        builder = self.builder
        shape = cgutils.unpack_tuple(builder, self._field(kind, array, "shape"), kind.ndim)
        kinds = _members(index_kind)
        indices = (
            cgutils.unpack_tuple(builder, index, len(kinds)) if isinstance(index_kind, types.BaseTuple) else [index]
        )
        offset, picked = None, []
        for value, one, size in zip(indices, kinds, shape, strict=False):
            if isinstance(one, types.Integer):
                value = self.context.cast(builder, value, one, types.intp)
                first = self._wrapped(value, size) if one.signed else value
            else:
                first, stop = (self._clamped(builder.extract_value(value, end), size) for end in (0, 1))
                picked.append(builder.select(builder.icmp_signed(">", stop, first), builder.sub(stop, first), _ZERO))
            offset = first if offset is None else builder.add(builder.mul(offset, size), first)
        rest = shape[len(kinds) :]
        return builder.gep(self._field(kind, array, "data"), [reduce(builder.mul, rest, offset)]), picked + rest

    def _wrapped(self, index: llvm.Value, size: llvm.Value) -> llvm.Value:
        builder = self.builder
        if isinstance(index, llvm.Constant) and index.constant >= 0:
            return index
        return builder.select(builder.icmp_signed("<", index, _ZERO), builder.add(index, size), index)

    def _clamped(self, end: llvm.Value, size: llvm.Value) -> llvm.Value:
        builder, end = self.builder, self._wrapped(end, size)
        end = builder.select(builder.icmp_signed("<", end, _ZERO), _ZERO, end)
        return builder.select(builder.icmp_signed(">", end, size), size, end)

    def _view(
        self, kind: types.Array, array: llvm.Value, view_kind: types.Array, data: llvm.Value, shape: list[llvm.Value]
    ) -> llvm.Value:
        builder, strides = self.builder, self._field(kind, array, "strides")
        kept = [builder.extract_value(strides, axis) for axis in range(kind.ndim - len(shape), kind.ndim)]
        fields = {name: self._field(kind, array, name) for name in ("meminfo", "parent", "itemsize")}
        fields |= {"nitems": reduce(builder.mul, shape), "data": data}
        fields |= {"shape": cgutils.pack_array(builder, shape), "strides": cgutils.pack_array(builder, kept)}
        model = self.context.data_model_manager[view_kind]
        view = model.get_value_type()(llvm.Undefined)
        for name, value in fields.items():
            view = model.set(builder, view, value, name)
        return view

    def _field(self, kind: types.Array, array: llvm.Value, name: str) -> llvm.Value:
        return self.context.data_model_manager[kind].get(self.builder, array, name)


def _members(kind: types.Type) -> tuple[types.Type, ...]:
    return kind.types if isinstance(kind, types.BaseTuple) else (kind,)


def _is_element(kind: types.Array, index: types.Type) -> bool:
    return len(_members(index)) == kind.ndim and isinstance(_members(index)[-1], types.Integer)
