"""Calls as a JSON header, in which each call refers only to arrays and to earlier calls."""

import math
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from .._types import Array
from .arrays import Node, pack, unpack
from .calls import Call


def encode(root: Call) -> tuple[Node, list[memoryview]]:
    """The header of a file, and the bytes of its arrays."""
    arrays: list[Array] = []
    calls: list[Node] = []
    references: dict[int, Node] = {}

    def reference(part: Call | Array) -> Node:
        if isinstance(part, Call):
            arguments = {name: visit(value) for name, value in part.arguments.items()}
            calls.append({"form": part.name, "version": part.version, "arguments": arguments})
            return {"call": len(calls) - 1}
        arrays.append(part)
        return {"array": len(arrays) - 1}

    def visit(value: Any) -> Any:
        match value:
            case Call() | np.ndarray():
                if id(value) not in references:
                    references[id(value)] = reference(value)
                return references[id(value)]
            case np.generic() if not isinstance(value, str):
                return {"scalar": reference(np.asarray(value))["array"]}
            case int() if abs(value) >= 2**53:
                return {"int": hex(value)}
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case list():
                return [visit(item) for item in value]
            case tuple():
                return {"tuple": [visit(item) for item in value]}
            case dict():
                return {"dict": [[visit(key), visit(item)] for key, item in value.items()]}
        return value

    visit(root)
    packed = list(pack(arrays))
    return {"arrays": [node for node, _ in packed], "calls": calls}, [data for _, data in packed]


def decode(header: Node, stream: BinaryIO, size: int) -> Call:
    """The last call of a header, whose arrays are the next ``size`` bytes of ``stream``."""
    arrays = dict(enumerate(unpack(header["arrays"], stream, size)))
    calls: dict[int, Call] = {}

    def follow(item: Any) -> Any:
        match item:
            case {"call": int(number)} if number in calls:
                return calls[number]
            case {"array": int(number)} if number in arrays:
                return arrays[number]
            case {"scalar": int(number)} if number in arrays:
                return arrays[number][()]
        raise ValueError(f"a value in call {len(calls)} is of no known kind")

    for number, node in enumerate(header["calls"]):
        match node:
            case {"form": str(name), "version": int(version), "arguments": dict(arguments)}:
                values = {key: decoded(item, follow) for key, item in arguments.items()}
                calls[number] = Call(name, values, version)
            case _:
                raise ValueError(f"call {number} is of no known kind")
    return calls[len(calls) - 1]


def decoded(item: Any, follow: Callable[[Any], Any]) -> Any:
    """The value of some JSON, in which ``follow`` resolves each reference."""
    match item:
        case None | bool() | int() | float() | str():
            return item
        case list():
            return [decoded(part, follow) for part in item]
        case {"int": str(digits)}:
            return int(digits, 16)
        case {"float": "inf" | "-inf" | "nan" as name}:
            return float(name)
        case {"tuple": list(parts)}:
            return tuple(decoded(parts, follow))
        case {"dict": list(pairs)}:
            return dict(decoded(pairs, follow))
    return follow(item)
