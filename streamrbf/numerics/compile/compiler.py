"""Numba's compiler, less the work that our code does not need. It takes under half as long.

Compiled code here never allocates, never indexes from the end, and defines no closure. So it needs
no reference counts, no wrap-around and few passes, and its hot loops are the shorter for it.
"""

from __future__ import annotations

import functools
import gc
import operator
from typing import Any, ClassVar

import llvmlite.binding as llvm
from numba import types
from numba.core import codegen, compiler, compiler_machinery, typed_passes, untyped_passes
from numba.core.lowering import Lower

from streamrbf.numerics.compile import arrays


class _Types:
    """A typing context that remembers its answers. Numba's tries every template for every call."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._resolve = functools.cache(self._resolve_afresh)
        self.resolve_setitem = functools.cache(context.resolve_setitem)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def _resolve_afresh(self, function: Any, args: Any, keywords: Any) -> Any:
        return self._context.resolve_function_type(function, args, dict(keywords))

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        return self._resolve(function, tuple(args), tuple(dict(keywords).items()))


_types_of = functools.cache(_Types)


class _Lower(Lower):
    """Writes the commonest operations directly, and leaves the others to Numba."""

    def _indices(self, array: Any, index: Any) -> list[Any] | None:
        """The whole numbers that index a contiguous array; `None` for any other subscript."""
        kind, value = self.typeof(index.name), self.loadvar(index.name)
        kinds = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
        is_whole = all(isinstance(each, types.Integer) for each in kinds)
        if not is_whole or getattr(self.typeof(array.name), "layout", None) != "C":
            return None
        if isinstance(kind, types.Integer):
            return [self.context.cast(self.builder, value, kind, types.intp)]
        values = (self.builder.extract_value(value, axis) for axis in range(len(kinds)))
        pairs = zip(values, kinds, strict=True)
        return [self.context.cast(self.builder, *pair, types.intp) for pair in pairs]

    def lower_assign(self, kind: Any, assignment: Any) -> Any:
        if isinstance(kind, types.Dispatcher):  # its address is never used, and cannot be cached
            return self.context.get_dummy_value()
        return super().lower_assign(kind, assignment)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op in ("getitem", "static_getitem"):
            array = expression.value
            index = expression.index if expression.op == "getitem" else expression.index_var
            if index and (indices := self._indices(array, index)):
                kind, value = self.typeof(array.name), self.loadvar(array.name)
                item, item_kind = arrays.read(self.context, self.builder, kind, value, indices)
                return self.context.cast(self.builder, item, item_kind, result)
        if expression.op == "call" and self._is_length_of_array(expression):
            return arrays.lengths(self.builder, self.loadvar(expression.args[0].name))[0]
        return super().lower_expr(result, expression)

    def _is_length_of_array(self, call: Any) -> bool:
        is_length = getattr(self.typeof(call.func.name), "typing_key", None) is len
        return is_length and isinstance(self.typeof(call.args[0].name), types.Array)

    def lower_setitem(self, array: Any, index: Any, item: Any, signature: Any) -> Any:
        kind, indices = self.typeof(array.name), self._indices(array, index)
        if not indices or len(indices) < kind.ndim:
            return super().lower_setitem(array, index, item, signature)
        context, builder = self.context, self.builder
        value = context.cast(builder, self.loadvar(item.name), self.typeof(item.name), kind.dtype)
        pointer = arrays.locate(context, builder, self.loadvar(array.name), indices)
        return context.pack_value(builder, kind.dtype, value, pointer)

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        if function in (operator.pow, operator.ipow):  # only a power gains from a constant operand
            return super().lower_binop(result, expression, function)
        context, builder, known = self.context, self.builder, _types_of(self.context.typing_context)
        function, given = known.resolve_value_type(function), self.fndesc.calltypes[expression].args
        signature = known.resolve_function_type(function, given, {})
        operands = [
            context.cast(builder, self.loadvar(operand.name), self.typeof(operand.name), kind)
            for operand, kind in zip((expression.lhs, expression.rhs), signature.args, strict=True)
        ]
        value = context.get_function(function, signature)(builder, operands)
        return context.cast(builder, value, signature.return_type, result)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "streamrbf_lowering", _Lower


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class _EntryLibrary(codegen.JITCodeLibrary):
    """Optimises a function with all its callees, in one pass."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Hot loops are written in `Lanes`. The rest are short, and only grow longer by unrolling.
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = False
        options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class EntryCompiler(compiler.CompilerBase):
    """For a function that Python calls."""

    library_class: ClassVar[Any] = _EntryLibrary

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _types_of(self.state.typingctx)
        passes = compiler_machinery.PassManager("streamrbf")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = self.library_class(generator, function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # it would spend a tenth of the time on objects that all stay alive
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class _NoMachineCode:
    """Stands for the code generator, which would write to a variable that was never emitted."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _CalleeLibrary(_EntryLibrary):
    codegen = _NoMachineCode()

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class CalleeCompiler(EntryCompiler):
    """For a function that only compiled code calls: it stays as LLVM's intermediate code.

    Numba would optimise and emit it by itself, and again inside each caller up the chain.
    """

    library_class = _CalleeLibrary
