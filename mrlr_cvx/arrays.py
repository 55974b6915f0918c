"""The types of arrays."""

from typing import Any

from numpy.typing import NDArray

# The names say what an array holds. numpy's stubs lose the exact dtype too often to check it.
Floats = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]
