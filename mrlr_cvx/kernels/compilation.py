"""How code is compiled: lazily, without the GIL, and cached on disk."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, cast

import numba
from numba.extending import overload_method

# numpy's error model leaves out the zero-division branches, which would block vector code.
# Kernels allocate nothing, so they need not count references, which is slow to compile and to run.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED = _OPTIONS | {"forceinline": True}

# A kernel may call only code in these folders.
_COMPILED = ("kernels", "design", "losses", "penalties", "solver")
_SOURCES = [path for name in _COMPILED for path in (Path(__file__).parents[1] / name).glob("*.py")]
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_SOURCES)))).hexdigest()[:12]
_method_names: set[str] = set()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It cannot make or return an array."""
    if numba.config.DISABLE_JIT:  # The vector instructions have no meaning in plain Python.
        return cast(Function, _ask_for_the_compiler)
    # numba watches only the kernel's own file, and names its cache after the function.
    # The digest in the name makes an edit to a callee in another count too.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        compiled.enable_caching()
    return cast(Function, compiled)


def _ask_for_the_compiler(*arguments: Any) -> NoReturn:
    raise RuntimeError(
        "Fitting needs numba's compiler, which NUMBA_DISABLE_JIT has turned off. Unset that "
        "variable and start again. A model that is already fitted predicts without it."
    )


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function into the kernels that call it. Python cannot call it."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **INLINED)(function))


def for_this_processor[Class: type](cls: Class) -> Class:
    """Refuse pickling. A copy would lose the alignment of its arrays, and its threads."""

    def refuse(self: Any) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} is laid out for this processor, and cannot be pickled. "
            "Send the plain arrays, and build it where it is used."
        )

    cls.__reduce__ = refuse  # type: ignore[method-assign, assignment]
    return cls


def with_methods[Class: type](cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple. Unlike a jitclass, it can be cached."""
    # The cache would miss edits to a foreign type, and fail in a process that cannot import it.
    if cls.__module__.rpartition(".")[0] not in [f"mrlr_cvx.{name}" for name in _COMPILED]:
        raise TypeError("Kernels take only the package's types. Use mrlr_cvx.Loss or Penalty.")
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and name[0] != "_" and name not in _method_names:
            _method_names.add(name)
            _register_method(name, inspect.signature(member))
    return for_this_processor(cls)


def _register_method(name: str, signature: inspect.Signature) -> None:
    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, None)

    implementation.__signature__ = signature  # type: ignore[attr-defined]
    register = overload_method(numba.types.BaseNamedTuple, name, jit_options=INLINED, strict=False)
    register(implementation)
