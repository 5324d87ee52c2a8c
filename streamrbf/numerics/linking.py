"""Halves the time to compile, by making machine code for entry points alone.

Numba optimises and emits every function by itself, and again inside each caller up the chain. A
function that only compiled code calls needs neither: it is kept as LLVM's intermediate code.
"""

from __future__ import annotations

from typing import Any

from numba.core import codegen, compiler


class _NoMachineCode:
    """Stands for the code generator, which would write to a variable that was never emitted."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _CalleeLibrary(codegen.JITCodeLibrary):
    codegen = _NoMachineCode()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class CalleeCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
