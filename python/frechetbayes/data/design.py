"""How the rows were sampled: their weights, strata, clusters and order in time."""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .coding import Coding
from .numbers import require
from .reader import Data


class Groups(NamedTuple):
    """The group that each row is in, and what the groups are called."""

    codes: Array
    coding: Coding

    def joined(self, later: "Groups", name: str) -> "Groups":
        """These rows and then later ones, among which a label means the same group."""
        coding = self.coding.merged(later.coding)
        parts = [part.coding.recode(part.codes, coding, name) for part in (self, later)]
        return Groups(np.concatenate(parts), coding)


class Design(NamedTuple):
    """The options ``weights``, ``strata``, ``clusters`` and ``serial``, checked against the data.

    Attributes
    ----------
    rows : int
        The number of rows.
    weights : ndarray or None
        Sampling weights, in the user's unit.
    strata, clusters : Groups or None
        Equal cluster labels in different strata are different clusters.
    serial : bool or None
        Whether the rows are a time series; None leaves that to the data.
    order : ndarray or None
        The rows from first to last, if they were labelled by times.
    """

    rows: int = 0
    weights: Array | None = None
    strata: Groups | None = None
    clusters: Groups | None = None
    serial: bool | None = None
    order: Array | None = None

    @classmethod
    def checked(
        cls,
        data: Data,
        weights: Any = None,
        strata: Any = None,
        clusters: Any = None,
        serial: bool | None = None,
    ) -> "Design":
        if not (serial is None or isinstance(serial, bool | np.bool_)):
            raise TypeError(f"serial must be True, False or None, not {serial!r}")
        if weights is not None:
            weights, coding = data.per_row(weights, "weights")
            if coding.labels and not coding.boolean:
                raise TypeError(f"weights must hold real numbers, but has {coding.labels[0]!r}")
            require(np.isfinite(weights) & (weights >= 0), weights, "weights", "not be negative")
            if data.size and not weights.any():
                raise ValueError("weights must not all be 0")
        strata, clusters = (
            None if values is None else Groups(*data.per_row(values, name))
            for values, name in ((strata, "strata"), (clusters, "clusters"))
        )
        serial = None if serial is None else bool(serial)
        return cls(data.size, weights, strata, clusters, serial, data.time_order)

    @property
    def options(self) -> list[str]:
        """The names of the options by which the user said that the rows are no random sample."""
        given = [
            name for name in ("weights", "strata", "clusters") if getattr(self, name) is not None
        ]
        return given + ["serial"] * bool(self.serial)

    def joined(self, later: "Design") -> "Design":
        """The design of these rows and then later ones, which must be described alike."""
        serial = self.serial if later.serial is None else later.serial
        if not (self.rows and later.rows):
            return (self if self.rows else later)._replace(serial=serial)
        for name in "weights", "strata", "clusters":
            if (getattr(self, name) is None) != (missing := getattr(later, name) is None):
                first, second = ("earlier", "these") if missing else ("these", "earlier")
                raise ValueError(
                    f"{name} was given for {first} rows but not for {second} ones; "
                    "give it in every update, or in none"
                )
        order = None
        if self.order is not None or later.order is not None:
            order = np.concatenate([self.time_order, self.rows + later.time_order])
        return Design(
            self.rows + later.rows,
            None if self.weights is None else np.append(self.weights, later.weights),  # type: ignore[arg-type]
            self.strata and later.strata and self.strata.joined(later.strata, "strata"),
            self.clusters and later.clusters and self.clusters.joined(later.clusters, "clusters"),
            serial,
            order,
        )

    @property
    def time_order(self) -> Array:
        """The rows from first to last."""
        return np.arange(self.rows) if self.order is None else self.order

    def take(self, kept: Array) -> "Design":
        """The design of the rows at which a mask is true."""
        strata, clusters = (
            groups and groups._replace(codes=groups.codes[kept])
            for groups in (self.strata, self.clusters)
        )
        order = self.order
        return Design(
            int(kept.sum()),
            None if self.weights is None else self.weights[kept],
            strata,
            clusters,
            self.serial,
            None if order is None else (np.cumsum(kept) - 1)[order[kept[order]]],
        )
