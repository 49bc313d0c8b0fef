"""Numba's compiler, without the work that is thrown away.

Numba optimizes every function that a kernel calls and makes machine code of it, then links its IR into the kernel and
does both again. It also compiles such a function anew for each set of its callers' options, though most of those
cannot affect it. This pipeline does each of these once. Other users of Numba in the process keep the default one.
"""

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_machinery import PassManager
from numba.core.targetconfig import ConfigStack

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


class Pipeline(Compiler):
    def define_pipelines(self) -> list[PassManager]:
        for name, value in _FOR_CALLEES.items():
            setattr(ConfigStack().top(), name, value)  # a copy of the options, which keys the callees' caches
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, name) for step, name in pipeline.passes if step.name() not in _UNUSED]
        return [pipeline]

    def _compile_core(self) -> CompileResult:
        codegen = self.state.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _Library  # Numba's compiler lock is held
        try:
            return super()._compile_core()
        finally:
            codegen._library_class = usual
