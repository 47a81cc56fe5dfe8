"""The decorators that compile every kernel, so that numba's settings are decided once."""

import gc
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types import unliteral
from numba.extending import intrinsic

from varqtl import interrupts

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops use vector instructions. NaN and infinity keep their
# meaning, since kernels use them for what cannot be estimated.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp"}


@cache
def _source_digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


class _Deferred(JITCodeLibrary):
    """Code that is optimised and turned into machine code only as part of a kernel.

    numba would do both for every function, with all that it calls, so that a loop six calls deep
    is compiled six times. That takes longer than everything else together.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        tuning = llvm.create_pipeline_tuning_options()
        passes.run(self._final_module, llvm.create_pass_builder(self._codegen._tm, tuning))


class _Compact(JITCodeLibrary):
    """Code whose loops are vectorised, but not unrolled."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                # The optimiser may then change its arguments, so no other code must find it.
                function.linkage = "private"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


def _compiler(library: type[JITCodeLibrary]) -> type[Compiler]:
    class WithLibrary(Compiler):
        def compile_extra(self, func: Any) -> Any:
            interrupts.check()
            self.state.library = library(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.enable_object_caching()
            # The compiler makes millions of objects, and searching them for cycles frees few.
            collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile_extra(func)
            finally:
                if collecting:
                    gc.enable()

    return WithLibrary


def _jit(function: Function, library: type[JITCodeLibrary], **options: Any) -> Function:
    options = {"fastmath": _FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    return cast(Function, numba.njit(pipeline_class=_compiler(library), **options)(function))


def _cached(function: Function, library: type[JITCodeLibrary], **options: Any) -> Function:
    # numba's cache misses edits in the files that a kernel calls into. Its key holds the
    # function's name, so a digest of the whole folder goes there.
    function.__qualname__ += "_" + _source_digest(Path(inspect.getfile(function)).parent)
    try:
        return _jit(function, library, nogil=True, cache=True, **options)
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return _jit(function, library, nogil=True, **options)


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and keep the machine code between runs.

    A kernel may call only the subroutines of its own folder.
    """
    return _cached(function, JITCodeLibrary)


def compact_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing and has no loop that gains from unrolling.

    Its machine code is half as long, and is made in half the time.
    """
    return _cached(function, _Compact, _nrt=False)


def _internal(function: Function, **options: Any) -> Function:
    # Without reference counting, passing an array costs no atomic operations.
    compiled: Any = _jit(function, _Deferred, _nrt=False, no_cpython_wrapper=True, **options)
    # numba would compile it once more for each integer constant that it is called with.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda given, named: resolve(tuple(map(unliteral, given)), named)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that allocates nothing and that only compiled code may call."""
    return _internal(function)


def inline(function: Function) -> Function:
    """Compile a subroutine into its callers, so that a loop around it can be vectorised.

    Its arithmetic keeps the order in which it is written.
    """
    return _internal(function, fastmath={"contract"}, forceinline=True)


def instruction(declare: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for compiled code, from one that returns its signature and its generator."""
    return cast(Callable[..., Any], intrinsic(declare))


def _choice(comparison: str) -> Any:
    def declare(typing_context: Any, first: Any, second: Any) -> Any:
        common = typing_context.unify_types(*map(unliteral, (first, second)))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if isinstance(common, numba.types.Float):
                compare = builder.fcmp_ordered
            else:
                compare = builder.icmp_signed if common.signed else builder.icmp_unsigned
            return builder.select(compare(comparison, *arguments[::-1]), *arguments[::-1])

        return common(common, common), generate

    return instruction(declare)


# Python's `max` and `min` of two numbers, for compiled code. numba compiles its own anew for each
# pair of types and each decorator.
larger, smaller = _choice(">"), _choice("<")


@instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set."""
    return bits(bits), lambda _, builder, __, given: builder.cttz(given[0], cgutils.true_bit)
