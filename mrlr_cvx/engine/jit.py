"""How code is compiled: lazily, without the GIL, and cached on disk."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# numpy's error model leaves out the zero-division branches, which would block vector code.
INLINED = {"error_model": "numpy", "forceinline": True}

_ENGINE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]
_method_names: set[str] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    # numba watches only the kernel's own file, and names its cache after the function.
    # The digest in the name makes an edit to a callee in the engine count too.
    function.__qualname__ += f"_{_ENGINE_DIGEST}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, register_jitable(**INLINED)(function))


def with_methods(cls: Class) -> Class:
    """Let kernels call the methods of a NamedTuple. Unlike a jitclass, it can be cached."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and name[0] != "_" and name not in _method_names:
            _method_names.add(name)
            _register_method(name, inspect.signature(member))
    return cls


def _register_method(name: str, signature: inspect.Signature) -> None:
    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, None)

    implementation.__signature__ = signature  # type: ignore[attr-defined]
    register = overload_method(numba.types.BaseNamedTuple, name, jit_options=INLINED, strict=False)
    register(implementation)
