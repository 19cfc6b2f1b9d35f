"""Arrays as nodes and bytes. All of it is lossless."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._types import Array
from .calls import PLAIN_KINDS

Node = dict[str, Any]

_DTYPE = re.compile(rf"[<|][{PLAIN_KINDS}][1-9]\d{{0,8}}(\[\w{{1,8}}\])?")

#: Fewer bytes than this are written as they are.
_SMALL = 4096
#: An array is deflated if a sample of so many of its bytes shrinks by a fifth.
_SAMPLE = 2**16
#: No deflated stream grows by more than this factor.
_GREATEST_RATIO = 1032


def pack(arrays: Sequence[Array]) -> Iterator[tuple[Node, memoryview]]:
    """The node and the bytes of each array.

    Margins hold the sorted values of the data's columns, and those are stored as references.
    """
    columns = {
        i: array
        for i, array in enumerate(arrays)
        if array.ndim == 1 and array.dtype == float and array.nbytes >= _SMALL
    }
    rising = {i for i, array in columns.items() if (array[1:] >= array[:-1]).all()}
    sources = {i: array for i, array in columns.items() if i not in rising} if rising else {}
    references: dict[int, Node] = {}
    for source, column in sources.items():
        for distinct in False, True:
            values = _sorted(column, distinct).view(np.uint64)
            for i in rising - references.keys():
                if np.array_equal(arrays[i].view(np.uint64), values):
                    references[i] = {"sorted": source, "distinct": distinct}
    for i, array in enumerate(arrays):
        node, data = (references[i], memoryview(b"")) if i in references else _packed(array)
        yield node | {"writeable": array.flags.writeable}, data


def _sorted(column: Array, distinct: bool) -> Array:
    return np.unique(column) if distinct else np.sort(column)


def _packed(array: Array) -> tuple[Node, memoryview]:
    # The layout is kept because sums may round differently in another.
    fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    dtype = array.dtype.newbyteorder("<")
    node = {"array": dtype.str, "shape": array.shape, "order": "F" if fortran else "C"}
    data = (array.T if fortran else array).astype(dtype, copy=False).ravel().view(np.uint8).data
    sample = data[max(len(data) - _SAMPLE, 0) // 2 :][:_SAMPLE]
    if len(data) < _SMALL or len(zlib.compress(sample, 1)) > 0.8 * len(sample):
        return node, data
    data = memoryview(zlib.compress(data, 1))
    return node | {"deflated": len(data)}, data


def unpack(nodes: Sequence[Node], stream: BinaryIO, size: int) -> list[Array]:
    """The array of each node, from the next ``size`` bytes of ``stream``."""
    stored: dict[int, Array] = {}
    for i, node in enumerate(nodes):
        if "sorted" not in node:
            stored[i], used = _read(node, stream, size)
            size -= used
    if size:
        raise ValueError("its header does not account for its contents")
    arrays = [
        stored[i] if i in stored else _sorted(stored[node["sorted"]], node["distinct"])
        for i, node in enumerate(nodes)
    ]
    for node, array in zip(nodes, arrays, strict=True):
        array.flags.writeable = node.get("writeable") is True
    return arrays


def _read(node: Node, stream: BinaryIO, left: int) -> tuple[Array, int]:
    """An array, and how many of the bytes that are ``left`` it took."""
    code, shape, order, deflated = node["array"], node["shape"], node["order"], node.get("deflated")
    whole = all(type(n) is int and n >= 0 for n in [*shape, deflated or 0])
    if not (_DTYPE.fullmatch(code) and whole and order in ("C", "F")):
        raise ValueError("it holds an array that is not plain")
    dtype = np.dtype(code)
    # The claim is weighed against the file's real length before any memory is taken.
    size = math.prod(shape[:65]) * dtype.itemsize
    if (used := deflated or size) > left or size > _GREATEST_RATIO * used:
        raise ValueError(f"an array claims more than the {left:,} bytes that are left")
    array = np.empty(shape[::-1] if order == "F" else shape, dtype)
    room = array.reshape(-1).view(np.uint8).data
    if deflated:
        inflated = zlib.decompressobj().decompress(stream.read(used), size + 1)
        if len(inflated) != size:
            raise ValueError("a deflated array does not have the length of its shape")
        room[:] = inflated
    elif stream.readinto(room) != size:  # type: ignore[attr-defined]
        raise ValueError("the file changed while it was being read")
    array = array.astype(dtype.newbyteorder("="), copy=False)
    return array.T if order == "F" else array, used
