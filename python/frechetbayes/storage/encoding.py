"""An object as a list of JSON nodes, in which each node refers only to earlier ones."""

import dataclasses
import math
from typing import Any

import numpy as np

from .._types import Array
from ..immutable import Immutable
from .catalogue import tag_of
from .recipes import recipe

#: The kinds of array that are stored as they are: none of them holds a Python object.
PLAIN_KINDS = "biufcSUMm"


class Encoder:
    """Collects ``nodes``, and the ``arrays`` whose bytes follow them in the same order."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.arrays: list[Array] = []
        # Each value is kept beside its number, so that its id cannot pass to another.
        self._seen: dict[int, tuple[Any, int]] = {}

    def value(self, value: Any, where: str) -> Any:
        """The JSON for a value. ``where`` says what holds it, for the error."""
        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            return value if abs(value) < 2**53 else {"int": hex(value)}
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, np.str_):
            return str(value)
        if isinstance(value, np.generic):
            return {"scalar": self._reference(np.asarray(value), where)}
        if kind is list:
            return [self.value(item, where) for item in value]
        if kind is tuple:
            return {"tuple": [self.value(item, where) for item in value]}
        if kind is dict:
            return {"dict": [[self.value(part, where) for part in item] for item in value.items()]}
        return {"node": self._reference(value, where)}

    def _reference(self, value: Any, where: str) -> int:
        if id(value) not in self._seen:
            node = self._node(value, where)
            self._seen[id(value)] = value, len(self.nodes)
            self.nodes.append(node)
        return self._seen[id(value)][1]

    def _node(self, value: Any, where: str) -> dict[str, Any]:
        if type(value) is np.ndarray and value.dtype.kind in PLAIN_KINDS:
            return self._array(value)
        if (tag := tag_of(type(value))) is not None:
            state = {
                name: self.value(part, f"{where}.{name.lstrip('_')}")
                for name, part in _state(value).items()
            }
            return {"class": tag, "state": state}
        if (found := recipe(value)) is not None:
            arguments = {name: self.value(part, where) for name, part in found[1].items()}
            return {"build": found[0], "arguments": arguments}
        raise TypeError(_refusal(value, where))

    def _array(self, array: Array) -> dict[str, Any]:
        # The layout is kept because sums may round differently in another.
        fortran = array.flags.f_contiguous and not array.flags.c_contiguous
        dtype = array.dtype.newbyteorder("<")
        self.arrays.append((array.T if fortran else array).astype(dtype, copy=False))
        return {
            "array": dtype.str,
            "shape": array.shape,
            "order": "F" if fortran else "C",
            "writeable": array.flags.writeable,
        }


def _state(value: Any) -> dict[str, Any]:
    if isinstance(value, Immutable):
        return value.__getstate__()
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _refusal(value: Any, where: str) -> str:
    if callable(value) and hasattr(value, "__name__"):
        what = f"the function {getattr(value, '__qualname__', value.__name__)!r}"
    else:
        what = f"an object of the class {type(getattr(value, 'dist', value)).__qualname__!r}"
    return (
        f"cannot save {where}, which is {what}: a saved file holds no code, so nothing was "
        "written. Save a form without it, such as Checkerboard(coupling.mass(k)), or use pickle"
    )
