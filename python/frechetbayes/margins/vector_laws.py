"""The three ways to state the law of a vector, each able to sample it and to integrate over it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from ..data.alignment import is_xarray, row_labels
from ..data.frames import split
from ..data.numbers import floats, frozen, generator, require
from ..immutable import Immutable
from .known import as_margin
from .recipes import snapshot

MAX_DIMENSION = 1000


def _sobol(dimension: int, size: int, rng: np.random.Generator) -> Array:
    """Scrambled points strictly inside the unit cube; ``size`` is a power of 2."""
    from scipy.stats import qmc

    return qmc.Sobol(dimension, bits=50, rng=rng).random(size) + 2.0**-51


class VectorLaw(Immutable, ABC):
    """A law on ``dimension`` coordinates, which the user's data may name by ``columns``."""

    dimension: int
    columns: tuple[str, ...] | None = None

    #: Whether `points` are spread more evenly than independent ones.
    even = True

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Independent rows."""

    @abstractmethod
    def points(self, size: int, rng: np.random.Generator) -> Array:
        """About ``size`` rows, over which the average of any function is unbiased."""


class IndependentLaws(VectorLaw):
    def __init__(self, laws: Any) -> None:
        self._margins = tuple(as_margin(law, f"law[{i}]") for i, law in enumerate(laws))
        self.dimension = len(self._margins)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"laws": self._margins}

    def _at(self, levels: Array) -> Array:
        return np.column_stack([m.ppf(u) for m, u in zip(self._margins, levels.T, strict=True)])

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return self._at(np.maximum(rng.random((size, self.dimension)), 2.0**-54))

    def points(self, size: int, rng: np.random.Generator) -> Array:
        return self._at(_sobol(self.dimension, size, rng))

    def __repr__(self) -> str:
        return repr(list(self._margins))


class NormalLaw(VectorLaw):
    """The law of ``mean + root @ z``, for standard normal z."""

    def __init__(self, mean: Array, root: Array) -> None:
        self.mean, self.root, self.dimension = frozen(mean), frozen(root), len(mean)

    @classmethod
    def of(cls, law: Any) -> "NormalLaw":
        """From SciPy's frozen ``multivariate_normal``."""
        variances, axes = np.linalg.eigh(law.cov)
        # The widest directions come first, where Sobol's points are the most even.
        return cls(law.mean, (axes * np.sqrt(np.maximum(variances, 0.0)))[:, ::-1])

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + rng.standard_normal((size, self.dimension)) @ self.root.T

    def points(self, size: int, rng: np.random.Generator) -> Array:
        return self.mean + special.ndtri(_sobol(self.dimension, size, rng)) @ self.root.T

    def __repr__(self) -> str:
        return f"multivariate_normal({self.dimension} coordinates)"


class SampledVectorLaw(VectorLaw):
    """Any other law that has SciPy's ``rvs``."""

    even = False

    def __init__(self, law: Any) -> None:
        shape = np.shape(law.rvs(size=3, random_state=generator(0)))
        if len(shape) != 2 or shape[0] != 3:
            raise TypeError(
                f"law must be that of a vector, but three draws of it have shape {shape}; "
                "for one coordinate, pass the law itself as the margin"
            )
        self._law, self.dimension = snapshot(law), shape[1]

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"law": self._law}

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        rows = self._law.rvs(size=max(size, 2), random_state=rng)
        return np.asarray(rows, float)[:size]

    def points(self, size: int, rng: np.random.Generator) -> Array:
        return self.sample(size, rng)

    def __repr__(self) -> str:
        return f"{type(self._law).__name__.removesuffix('_frozen')}({self.dimension} coordinates)"


class Register(VectorLaw):
    """Equal mass on each of ``rows``."""

    def __init__(self, rows: Any) -> None:
        self.rows = frozen(values_of(rows, "law"))
        if self.rows.ndim != 2 or not self.rows.size:
            raise ValueError(
                "law must be a SciPy multivariate law, a list of laws, or a register with a row "
                f"for each unit, but has shape {self.rows.shape}"
            )
        require(np.isfinite(self.rows), self.rows, "law", "be finite")
        self.dimension = self.rows.shape[1]
        self.columns = column_names(rows)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return self.rows[rng.integers(len(self.rows), size=size)]

    def points(self, size: int, rng: np.random.Generator) -> Array:
        if len(self.rows) <= size:
            return np.tile(self.rows, (size // len(self.rows), 1))
        return self.rows[rng.choice(len(self.rows), size, replace=False)]

    def __repr__(self) -> str:
        return f"register({len(self.rows):,} rows of {self.dimension})"


def column_names(table: Any) -> tuple[str, ...] | None:
    """The labels of a frame's columns, or of the entries of one labelled row; else None."""
    if isinstance(table, np.ndarray | list | tuple):
        return None
    names = columns.names if (columns := split(table, "x")) else row_labels(table)
    if is_xarray(table) and not isinstance(table, Mapping):
        names = table.indexes.get(table.dims[-1]) if table.dims else None
    return None if names is None or None in list(names) else tuple(map(str, names))


def values_of(table: Any, name: str, columns: Sequence[int] | None = None) -> Array:
    """A table or an array as floats; of its last axis only ``columns``, if they are given."""
    if isinstance(table, np.ndarray | list | tuple) or not (parts := split(table, name)):
        return floats(table, name)[..., slice(None) if columns is None else columns]
    chosen = parts.columns if columns is None else [parts.columns[i] for i in columns]
    return np.stack([floats(column, name) for column in chosen], axis=-1)


def as_vector_law(law: Any) -> VectorLaw:
    """The law of a vector from what the user passed as ``law``."""
    vector: VectorLaw
    if isinstance(law, VectorLaw):
        vector = law
    elif type(law).__name__ == "multivariate_normal_frozen":
        vector = NormalLaw.of(law)
    elif hasattr(law, "rvs") and not callable(law):
        vector = SampledVectorLaw(law)
    elif isinstance(law, list | tuple) and any(hasattr(part, "cdf") for part in law):
        vector = IndependentLaws(law)
    elif hasattr(law, "__len__"):
        vector = Register(law)
    else:
        raise TypeError(
            "law must be a SciPy multivariate law with its parameters, a list of independent "
            f"laws, or the rows of a register, not {type(law).__name__}"
        )
    if vector.dimension > MAX_DIMENSION:
        raise ValueError(
            f"law must have at most {MAX_DIMENSION} coordinates, not {vector.dimension}"
        )
    return vector
