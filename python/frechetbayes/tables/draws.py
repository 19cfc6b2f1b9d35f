"""The draws of a flat table: as they are, or at one byte a cell if there are many."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .._types import Array
from ..immutable import Immutable
from .constraints import EXACT, Constraints

#: Draws with more numbers than this are packed.
MOST_DENSE = 2**22

#: The most numbers in all the draws of a table.
MAX_NUMBERS = 2**31

#: Tables that will be packed, and so raked again, need only this accuracy.
_ROUGH = 1e-4

#: No packed cell that has mass has less.
_LEAST = np.float32(1e-35)


class TableDraws(Protocol):
    """Equally likely flat tables."""

    def __len__(self) -> int: ...

    def __getitem__(self, position: int) -> Array: ...

    def blocks(self) -> Iterator[Array]:
        """All the draws in order, a few at a time."""


class Dense(Immutable):
    """Draws that are kept as they are."""

    def __init__(self, masses: Array) -> None:
        self.masses = masses
        masses.flags.writeable = False

    def __len__(self) -> int:
        return len(self.masses)

    def __getitem__(self, position: int) -> Array:
        return self.masses[position]

    def blocks(self) -> Iterator[Array]:
        yield self.masses


class Remainder(NamedTuple):
    """A table is ``base`` plus ``scale`` times one that meets the ``constraints``."""

    constraints: Constraints
    base: Array | float = 0.0
    scale: float = 1.0

    def whole(self, tables: Array) -> Array:
        """The whole tables, from those that meet the constraints."""
        return tables if self.scale == 1 else self.base + self.scale * tables


class Packed(Immutable):
    """Draws whose cells are rounded to 255 levels of their logarithm, and raked when they are read.

    In each block of draws, a cell with the code c > 0 is ``exp(low + c * step)``, and one
    with the code 0 is 0. The rounding is about a hundredth of the cell's standard deviation.
    """

    def __init__(
        self, codes: Array, low: Array, step: Array, block: int, remainder: Remainder
    ) -> None:
        self.codes, self.low, self.step = codes, low, step
        self.block, self.remainder = block, remainder

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, position: int) -> Array:
        number, row = divmod(position, self.block)
        if (block := self._last.get(number)) is None:
            self._last.clear()
            block = self._last[number] = self._unpacked(number)
        return block[row]

    def blocks(self) -> Iterator[Array]:
        return map(self._unpacked, range(len(self.low)))

    @cached_property
    def _last(self) -> dict[int, Array]:
        return {}

    def _unpacked(self, number: int) -> Array:
        codes = self.codes[number * self.block :][: self.block]
        logs = codes * self.step[number]
        logs += self.low[number]
        tables = np.multiply(np.exp(logs, out=logs), codes > 0, dtype=float)
        self.remainder.constraints.rake(tables)
        return self.remainder.whole(tables)


class Plan(NamedTuple):
    """How ``size`` draws of so many ``cells`` are made and kept."""

    size: int
    cells: int

    @property
    def dense(self) -> bool:
        return self.size * self.cells <= MOST_DENSE

    @property
    def tolerance(self) -> float:
        """That to which the draws must be raked."""
        return EXACT if self.dense else _ROUGH

    @property
    def block(self) -> int:
        """The number of draws that are made at a time."""
        return 16 * int(np.clip(2**16 // self.cells, 3, 16))

    def parts(self) -> list[slice]:
        return [slice(i, min(i + self.block, self.size)) for i in range(0, self.size, self.block)]

    def collect(self, blocks: Iterable[Array], remainder: Remainder) -> Dense | Packed:
        """From a block of tables that meet the remainder's constraints, for each of the `parts`."""
        parts = self.parts()
        if self.dense:
            masses = np.empty((self.size, self.cells))
            for part, tables in zip(parts, blocks, strict=True):
                masses[part] = remainder.whole(tables)
            return Dense(masses)
        codes = np.empty((self.size, self.cells), np.uint8)
        low, step = np.empty((2, len(parts), self.cells), np.float32)
        for i, (part, tables) in enumerate(zip(parts, blocks, strict=True)):
            filled, logs = tables > 0, np.log(np.maximum(tables.astype(np.float32), _LEAST))
            greatest = logs.max(axis=0)
            least = np.where(filled, logs, greatest).min(axis=0)
            step[i] = np.maximum(greatest - least, 1e-9) / 254
            low[i] = least - step[i]
            logs -= least
            logs /= step[i]
            logs += 1.5
            codes[part] = np.multiply(logs, filled, out=logs)
        return Packed(codes, low, step, self.block, remainder)
