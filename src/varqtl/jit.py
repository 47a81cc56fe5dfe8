"""The decorators that compile every kernel, so that numba's settings are decided once."""

import gc
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, is_jitted, overload

from varqtl import interrupts
from varqtl.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops use vector instructions. NaN and infinity keep their
# meaning, since kernels use them for what cannot be estimated.
_OPTIONS: Any = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


@cache
def _sources(module: str) -> frozenset[str]:
    """Return the text of a module, and of those of varqtl that it imports from at any remove."""
    text = Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
    imported = re.findall(r"^from (varqtl\.[\w.]+) import", text, re.MULTILINE)
    return frozenset({text}).union(*(_sources(name) for name in imported if name in sys.modules))


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and keep the machine code between runs.

    Only Python may call a kernel.
    """
    # numba's cache misses edits in the files that a kernel calls into. Its key holds the
    # function's name, so a digest of those files goes there.
    sources = "".join(sorted(_sources(function.__module__)))
    function.__qualname__ += "_" + hashlib.sha256(sources.encode()).hexdigest()[:10]
    try:
        compiled = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, as in a read-only container.
        compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    ready = False

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal ready
        if ready:
            return compiled(*arguments)
        if not is_jitted(compiled):
            raise InputError(
                "NUMBA_DISABLE_JIT is set, but varqtl's kernels use vector instructions and run "
                "only when compiled. Unset that environment variable."
            )
        interrupts.check()
        # The compiler makes millions of objects, and searching them for cycles frees few.
        collecting = gc.isenabled()
        gc.disable()
        try:
            result, ready = compiled(*arguments), True
            return result
        finally:
            if collecting:
                gc.enable()

    return cast(Function, call)


def _callable_when_compiled(function: Function, **options: Any) -> Function:
    # Unlike `njit`, an overload makes no entry for Python, and no copy for each constant.
    # A function that stayed apart would be optimised twice, and a first run would call the other
    # copy than later runs, whose sums differ in their last digits.
    @overload(function, jit_options=_OPTIONS | {"forceinline": True} | options, strict=False)
    def implementation(*_: Any) -> Function:
        interrupts.check()
        return function

    return function


def subroutine(function: Function) -> Function:
    """Let compiled code call a function."""
    return _callable_when_compiled(function)


def inline(function: Function) -> Function:
    """Make a subroutine whose arithmetic keeps the order in which it is written."""
    return _callable_when_compiled(function, fastmath={"contract"})


def instruction(declare: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for compiled code, from one that returns its signature and its generator."""
    return cast(Callable[..., Any], intrinsic(declare))


def _choice(comparison: str) -> Any:
    def declare(_: Any, first: Any, second: Any) -> Any:
        common = numba.from_dtype(np.promote_types(first.name, second.name))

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
    return bits(bits), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(1))


@instruction
def borrowed(_: Any, arguments: Any) -> Any:
    """Return a kernel's arrays, or tuples of them, as views that count no references.

    Otherwise each slice, and each array passed to a subroutine, costs two atomic operations. The
    views are safe because Python holds the kernel's arguments until it returns.
    """

    def view(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()  # as numba's guide to extending ends a structure
        members: Any = kind if isinstance(kind, numba.types.BaseTuple) else ()
        for place, inner in enumerate(members):
            own = view(context, builder, inner, builder.extract_value(value, place))
            value = builder.insert_value(value, own, place)
        return value

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return view(context, builder, arguments, given[0])

    return arguments(arguments), generate
