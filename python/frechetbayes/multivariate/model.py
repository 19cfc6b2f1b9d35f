"""The two inputs of inference on many variables: a model, and the rows that it has seen."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.coding import NUMBERS
from ..data.design import Design
from ..data.frames import name_of, split
from ..data.pairs import Column
from ..data.reader import Data, read
from ..margins.models import margin_model
from ..margins.protocol import MarginModel
from ..report.data_summary import NO_ROWS
from .draws import labels


def is_multivariate(x: Any, y: Any, margins: Any) -> bool:
    """Whether data have more than two columns, or an unordered category."""
    table = split(x, "x") if x is not None and y is None else None
    if table is not None and len(table.columns) != 2:
        return len(table.columns) > 2
    if x is None or (table is None and y is None):
        return False
    try:
        data = read(x, y, nan_policy="keep")
    except (TypeError, ValueError):
        return False
    if isinstance(margins, Mapping):
        margins = [margins.get(label) for label in labels(data.names)]
    listed = margins if isinstance(margins, list | tuple) else (None, None)
    # What a margin declares wins over the type of the data.
    codings = [getattr(m, "coding", None) or c for m, c in zip(listed, data.codings, strict=False)]
    return any(not (coding.ordered or coding.numeric) for coding in codings)


class Sample(NamedTuple):
    """All the rows so far, and how they were sampled."""

    rows: Data | None = None
    design: Design = Design()

    def with_rows(self, rows: Data, design: Design) -> "Sample":
        # The caller's arrays may change later, and the posterior must not change with them.
        rows = rows._replace(columns=tuple(Column.joined(NO_ROWS, c) for c in rows.columns))
        rows = rows if self.rows is None else self.rows.joined(rows)
        return Sample(rows, self.design.joined(design))


class Model(NamedTuple):
    """What is known or assumed of the margins: one for each column, or some of them by name."""

    margins: dict[Any, MarginModel] | tuple[MarginModel, ...]

    @classmethod
    def of(cls, margins: Any) -> Self:
        """The model of the margins that a user gave."""
        if margins is None or isinstance(margins, Mapping):
            named = (margins or {}).items()
            return cls({key: margin_model(m, f"margins[{key!r}]") for key, m in named})
        if isinstance(margins, list | tuple):
            return cls(tuple(margin_model(m, f"margins[{i}]") for i, m in enumerate(margins)))
        raise TypeError(
            "margins must be a list with one for each column, or a mapping by column name, "
            f"not {type(margins).__name__}"
        )

    @property
    def listed(self) -> tuple[MarginModel, ...]:
        return tuple(self.margins.values()) if isinstance(self.margins, dict) else self.margins

    @property
    def no_rows(self) -> Data:
        """The declared variables, before any data."""
        width = len(self.margins)
        names = tuple(self.margins) if isinstance(self.margins, dict) else (None,) * width
        codings = tuple(margin.coding or NUMBERS for margin in self.listed)
        return Data((NO_ROWS,) * width, names, codings, np.ones(0, bool))

    def read(self, x: Any, y: Any, nan_policy: str, sample: Sample) -> Data:
        """Rows of the same columns as those of the ``sample``."""
        codings: Any
        if isinstance(self.margins, dict):
            table = split(x, "x") if y is None else None
            keys = labels(table.names if table else [name_of(x), name_of(y)])
            codings = [self.margins[key].coding if key in self.margins else None for key in keys]
        else:
            codings = [margin.coding for margin in self.margins]
        earlier = sample.rows.names if sample.rows else ()
        data = read(x, y, nan_policy=nan_policy, codings=codings, names=earlier)
        if None not in (*earlier, *data.names) and earlier and earlier != data.names:
            raise ValueError(f"x must have the columns {list(earlier)}, not {list(data.names)}")
        return data

    def for_columns(self, rows: Data) -> "Model":
        """This model, with a margin for each column in turn."""
        if not isinstance(self.margins, dict):
            return self
        keys = labels(rows.names)
        if stray := [key for key in self.margins if key not in keys]:
            raise ValueError(f"margins names {stray[0]!r}, which is not among the columns {keys}")
        return Model(tuple(self.margins.get(key) or margin_model(None, "") for key in keys))
