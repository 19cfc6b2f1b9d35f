"""What is declared about a table: its variables, its margins, and its impossible cells."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from .._types import Array
from .constraints import summed


def listed(labels: Sequence[Any]) -> str:
    """The first few labels, for a message."""
    return ", ".join(map(repr, labels[:8])) + (", ..." if len(labels) > 8 else "")


class Variable(NamedTuple):
    """One axis of a table. Without labels of the user's, the labels are the positions.

    A variable with an unknown margin has no labels until the data bring them.
    """

    name: str
    labels: tuple[Any, ...]
    labelled: bool = True
    ordered: bool = False


class Totals(NamedTuple):
    """The margin on some ``axes``, from a sample of this ``size``: infinite if it is known."""

    axes: tuple[int, ...]
    values: Array
    size: float = math.inf

    @property
    def known(self) -> bool:
        return self.size == math.inf


class Layout(NamedTuple):
    """The variables, the margins, the size of the population, the zeros and the older table.

    A variable that is in no margin has an unknown one.
    """

    variables: tuple[Variable, ...]
    margins: tuple[Totals, ...]
    total: float | None
    zeros: Array | None = None
    center: Array | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(variable.labels) for variable in self.variables)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def unknown(self) -> list[int]:
        """The axes that are in no margin."""
        given = {axis for margin in self.margins for axis in margin.axes}
        return [axis for axis in range(len(self.variables)) if axis not in given]

    def title(self, axes: Sequence[int]) -> str:
        """The name of the margin on these axes."""
        return " × ".join(self.variables[axis].name for axis in axes)

    def cell(self, index: Iterable[Any], axes: Sequence[int] | None = None) -> Any:
        """The labels of a cell of the table, or of the margin on ``axes``; a lone one is bare."""
        axes = range(len(self.variables)) if axes is None else axes
        labels = tuple(self.variables[axis].labels[i] for axis, i in zip(axes, index, strict=True))
        return labels[0] if len(labels) == 1 else labels

    def axis(self, name: Any, argument: str) -> int:
        """The axis of a variable, by its name or its position."""
        names = {own: axis for axis, own in enumerate(self.names) if self.names.count(own) == 1}
        if len(self.variables) == 2:
            names = {"rows": 0, "row": 0, "x": 0, "columns": 1, "column": 1, "y": 1} | names
        if isinstance(name, str | Integral) and str(name) in names:
            return names[str(name)]
        if (
            isinstance(name, Integral)
            and not isinstance(name, bool)
            and 0 <= int(name) < len(self.variables)
        ):
            return int(name)
        raise ValueError(
            f"{argument} must be the name or the position of a variable ({listed(self.names)}), "
            f"not {name!r}"
        )

    def axes(self, names: Any, argument: str) -> tuple[int, ...]:
        """The axes of one variable or of several."""
        several = isinstance(names, list | tuple)
        axes = tuple(self.axis(name, argument) for name in (names if several else [names]))
        if len(set(axes)) < len(axes):
            raise ValueError(f"{argument} must name each variable once, not {names!r}")
        return axes

    def chosen(self, names: Sequence[Any]) -> tuple[int, ...]:
        """The axes that the arguments of ``marginal`` name, one by one or in a list."""
        axes = self.axes(names[0] if len(names) == 1 else list(names), "each of names")
        if not axes:
            raise TypeError("names is missing: give at least one variable")
        return axes

    def marginal(self, axes: Sequence[int]) -> "Layout":
        """The layout of the margin on ``axes``, with what the given margins say of it."""
        margins = []
        for margin in self.margins:
            if common := [i for i, axis in enumerate(margin.axes) if axis in axes]:
                values = summed(margin.values, common, len(margin.axes))
                margins.append(
                    Totals(tuple(axes.index(margin.axes[i]) for i in common), values, margin.size)
                )
        return Layout(tuple(self.variables[axis] for axis in axes), tuple(margins), self.total)

    def __str__(self) -> str:
        return " × ".join(f"{len(own.labels) or '?'} {own.name}" for own in self.variables)
