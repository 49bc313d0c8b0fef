"""Numba's compiler, without the work that is thrown away.

Numba optimizes every function that a kernel calls and makes machine code of it, then links its IR into the kernel and
does both again. It also compiles such a function anew for each set of its callers' options, though most of those
cannot affect it. This pipeline does each of these once. Other users of Numba in the process keep the default one.
"""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType

import llvmlite.binding as llvm
from llvmlite.ir import Module
from numba.core import ir, types, typing
from numba.core.codegen import Codegen, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult, StateDict
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering, NopythonRewrites

from wayfix.numerics.lowering import Lowering

_WRAPPERS = ("_ZN7cpython", "cfunc.")
_ENVIRONMENT = "_ZN08NumbaEnv"
_FOR_CALLEES = {
    **{"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "release_gil": False},
    **{"forceinline": False, "fastmath": {"contract"}},
}
"""The options that any callee is compiled under, unless it has its own."""
_UNUSED = {"annotate_types", "dump_parfor_diagnostics"}


class _Library(JITCodeLibrary):
    _final_module: llvm.ModuleRef

    def __init__(self, codegen: Codegen, name: str) -> None:
        super().__init__(codegen, name)
        self._nested = len(ConfigStack()) > 1

    def add_ir_module(self, module: Module) -> None:
        """Numba wraps its own `min`, `np.empty` and the like for C, though only compiled code will call them."""
        defined = [function.name for function in module.functions if not function.is_declaration]
        if not (self._nested and all(name.startswith("cfunc.") for name in defined) and self._environments()):
            super().add_ir_module(module)

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Numba would also build a pass manager for each declaration. Fewer passes than these leave slower code."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not (function.is_declaration or function.name.startswith(_WRAPPERS)):
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    def _environments(self) -> list[str]:
        """Of a function that only other compiled functions can call; empty for any other library."""
        module = self._final_module
        if any(function.name.startswith(_WRAPPERS) for function in module.functions):
            return []
        return [one.name for one in module.global_variables if one.name.startswith(_ENVIRONMENT)]

    def _optimize_final_module(self) -> None:
        if not self._environments():
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        """Numba needs the address of each function's environment, so that much is made into machine code."""
        whole = self._final_module
        if names := self._environments():
            self._final_module = llvm.parse_assembly("\n".join(f'@"{name}" = common global i8* null' for name in names))
            self._final_module.data_layout = self._codegen._data_layout
        super()._finalize_final_module()
        self._final_module = whole


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(NativeLowering):
    _name = "wayfix_lowering"
    lowering_class = Lowering


@register_pass(mutates_CFG=True, analysis_only=False)
class _FusingPass(NopythonRewrites):
    """Fuses arithmetic on whole arrays, which few kernels hold."""

    _name = "wayfix_fusing"

    def run_pass(self, state: StateDict) -> bool:
        results = (call.return_type for one, call in state.calltypes.items() if _is_operator(one))
        return any(isinstance(kind, types.Array) for kind in results) and super().run_pass(state)


def _is_operator(node: object) -> bool:
    return isinstance(node, ir.Expr) and node.op in ("binop", "unary")


class Pipeline(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        for name, value in _FOR_CALLEES.items():
            setattr(ConfigStack().top(), name, value)  # a copy of the options, which keys the callees' caches
        (pipeline,) = super().define_pipelines()
        code = self.state.func_id.code
        nests = any(isinstance(one, CodeType) for one in code.co_consts) or {"array", "reduce"} & {*code.co_names}
        unused = _UNUSED if nests else {*_UNUSED, "inline_closure_likes"}
        ours = {NativeLowering: _LoweringPass, NopythonRewrites: _FusingPass}
        pipeline.passes = [(ours.get(step, step), name) for step, name in pipeline.passes if step.name() not in unused]
        return [pipeline]

    def _compile_core(self) -> CompileResult:
        """Numba's compiler lock is held, so no other compilation sees what is replaced here."""
        with ExitStack() as restore:
            restore.enter_context(_replaced(self.state.targetctx.codegen(), "_library_class", _Library))
            restore.enter_context(_replaced(types.Function, "get_call_type", _call_type))
            if gc.isenabled():  # nearly all that the compiler makes lives until it is done
                gc.disable()
                restore.callback(gc.enable)
            return super()._compile_core()


_resolve = types.Function.get_call_type
_resolved: dict[object, tuple[typing.Signature, object]] = {}


def _call_type(
    function: types.Function, context: typing.Context, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
) -> typing.Signature:
    """Numba tries dozens of templates for each `+` or `[]`, on every round of type inference.

    A call on plain numbers counts no references, so one compilation of it serves lean callers and the rest.
    """
    key = function, *args, *dict(keywords).items()
    own = *key, ConfigStack().top().nrt
    if not (found := _resolved.get(key) or _resolved.get(own)):
        signature = _resolve(function, context, args, keywords)
        found = signature, function.get_impl_key(signature)
        _resolved[key if all(map(_is_plain, (*signature.args, signature.return_type))) else own] = found
    signature, function._impl_keys[found[0].args] = found
    return signature


def _is_plain(kind: types.Type) -> bool:
    return (
        all(map(_is_plain, kind))
        if isinstance(kind, types.BaseTuple)
        else isinstance(kind, types.Number | types.Boolean)
    )


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
