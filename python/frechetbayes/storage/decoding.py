"""Nodes back into objects. Nothing is built that the catalogue or the recipes do not list."""

import dataclasses
import math
import re
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from .._types import Array
from .catalogue import class_of
from .encoding import PLAIN_KINDS
from .recipes import BUILDERS

_DTYPE = re.compile(rf"[<|][{PLAIN_KINDS}][1-9]\d{{0,8}}(\[\w{{1,8}}\])?")


class Decoder:
    """Builds the nodes in order, and takes the arrays from the ``size`` bytes of ``stream``."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self.unread = stream, size
        self._built: list[Any] = []

    def add(self, node: Any) -> None:
        match node:
            case {"array": str(dtype), "shape": list(shape), "order": "C" | "F" as order}:
                built: Any = self._array(dtype, shape, order)
                built.flags.writeable = node.get("writeable") is True
            case {"class": str(tag), "state": dict(state)}:
                built = _instance(tag, {name: self.value(part) for name, part in state.items()})
            case {"build": str(builder), "arguments": dict(arguments)} if builder in BUILDERS:
                built = BUILDERS[builder](**{k: self.value(v) for k, v in arguments.items()})
            case _:
                raise ValueError(f"node {len(self._built)} is of no known kind")
        self._built.append(built)

    def value(self, item: Any) -> Any:
        match item:
            case None | bool() | int() | float() | str():
                return item
            case list():
                return [self.value(part) for part in item]
            case {"node": int(number)} if 0 <= number < len(self._built):
                return self._built[number]
            case {"scalar": int(number)}:
                return self.value({"node": number})[()]
            case {"int": str(digits)}:
                return int(digits, 16)
            case {"float": "inf" | "-inf" | "nan" as name}:
                return float(name)
            case {"tuple": list(parts)}:
                return tuple(map(self.value, parts))
            case {"dict": list(pairs)}:
                return {self.value(key): self.value(part) for key, part in pairs}
        raise ValueError(f"a value in node {len(self._built)} is of no known kind")

    def _array(self, code: str, shape: list[Any], order: str) -> Array:
        if not _DTYPE.fullmatch(code) or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"node {len(self._built)} is not a plain array")
        dtype = np.dtype(code)
        # The claim is weighed against the file's real length before any memory is taken.
        size = math.prod(shape[:65]) * dtype.itemsize
        if size > self.unread:
            raise ValueError(f"an array claims more than the {self.unread:,} bytes that are left")
        array = np.empty(shape[::-1] if order == "F" else shape, dtype)
        if size and self._stream.readinto(array.reshape(-1).view(np.uint8).data) != size:  # type: ignore[attr-defined]
            raise ValueError("the file changed while it was being read")
        self.unread -= size
        array = array.astype(dtype.newbyteorder("="), copy=False)
        return array.T if order == "F" else array


def _instance(tag: str, state: dict[str, Any]) -> Any:
    kind = class_of(tag)
    if issubclass(kind, tuple) or dataclasses.is_dataclass(kind):
        return kind(**state)
    for name in state:
        member = getattr(kind, name, None)
        if (
            name.startswith("__")
            or callable(member)
            or isinstance(member, property | cached_property)
        ):
            raise ValueError(f"{tag} has no attribute {name!r}")
    instance: Any = object.__new__(kind)
    vars(instance).update(state)
    return instance
