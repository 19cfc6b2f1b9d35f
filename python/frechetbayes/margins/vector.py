"""A known margin for a vector of covariates."""

from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.numbers import floats, frozen, generator, require
from ..draws.margin import Margin
from ..immutable import Immutable
from .empirical import Empirical
from .known import as_margin
from .score import TabulatedScore
from .vector_laws import NormalLaw, Register, as_vector_law, column_names, values_of

#: The independent sets of points whose spread gives every error of integration.
REPLICATES = 8

#: Scores this close, relative to the largest, are one score: a matrix product may round a row
#: differently in another batch.
_SAME = 1e-14


class Vector(Immutable):
    """The known law of a vector X, which a copula joins to Y through ``score(X)``.

    X keeps ``law`` in every draw, and Y depends on X only through its score. Pass it as the
    first margin of a `Joint`.

    Parameters
    ----------
    law : SciPy multivariate law, list of SciPy laws, array or frame
        A list holds independent coordinates. An array or a frame holds the rows of a register;
        later frames are matched with its columns by name.
    score : callable or array_like
        A function from an array of shape (n, d) to n numbers; or d coefficients, for a linear
        score that `save` can store.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> x = Vector(stats.multivariate_normal([0, 0]), lambda x: x[:, 0] + x[:, 1])
    >>> joint = fb.Joint(fb.Comonotone(), margins=(x, stats.uniform()))
    >>> print(joint.conditional_ppf(0.5, x=[1.0, -1.0]).round(3))
    0.5
    """

    def __init__(self, law: Any, score: Any) -> None:
        self._law = as_vector_law(law)
        self._score = score if callable(score) else self._coefficients(score)
        self._raw_scores(self._law.sample(self.dimension + 2, generator(0)))

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"law": self._law, "score": self._score}

    def _coefficients(self, score: Any) -> Array:
        coefficients = self.rows(score, "score")
        if coefficients.shape != (self.dimension,):
            raise ValueError(
                f"score must be a function or {self.dimension} coefficients, "
                f"but has shape {coefficients.shape}"
            )
        require(np.isfinite(coefficients), coefficients, "score", "be finite")
        return frozen(coefficients)

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return self._law.dimension

    @property
    def listed(self) -> bool:
        """Whether the law is a register."""
        return isinstance(self._law, Register)

    def rows(self, x: Any, name: str = "x") -> Array:
        """``x`` as floats with the coordinates on the last axis; labelled ones go by label."""
        ours, theirs = self._law.columns, column_names(x)
        order = None
        if ours is not None and theirs is not None and ours != theirs:
            missing = [label for label in ours if theirs.count(label) != 1]
            # Labels that only count the columns cannot be matched with names.
            counting = tuple(map(str, range(self.dimension)))
            if missing and counting not in (ours, theirs):
                raise ValueError(f"{name} must have one column {missing[0]!r}, as the register has")
            order = None if missing else [theirs.index(label) for label in ours]
        values = values_of(x, name, order)
        if values.shape == (0,):
            return values.reshape(0, self.dimension)
        if values.shape[-1:] != (self.dimension,):
            raise ValueError(
                f"{name} must have the vector's {self.dimension} coordinates along its last axis, "
                f"but has shape {values.shape}"
            )
        return values

    def _raw_scores(self, rows: Array) -> Array:
        if not len(rows):
            return np.empty(0)
        raw = self._score(rows.copy()) if callable(self._score) else rows @ self._score
        scores = floats(raw, "the result of score")
        if scores.shape not in ((len(rows),), (len(rows), 1)):
            raise ValueError(
                f"score must return one number for each row, but gave shape {scores.shape} for "
                f"shape {rows.shape}; the first coordinate is x[:, 0]"
            )
        if not (finite := np.isfinite(scores.ravel())).all():
            first = finite.argmin()
            raise ValueError(f"score must be finite, but is {scores.flat[first]} at {rows[first]}")
        return scores.ravel()

    def scores(self, x: Any) -> Array:
        """The score of each row.

        Parameters
        ----------
        x : array_like or frame
            The coordinates, on the last axis. A frame's columns are matched by name.

        Returns
        -------
        ndarray
            One number for each row; NaN for a row with a missing value.

        Examples
        --------
        >>> Vector([[1, 2], [3, 4]], [1, 10]).scores([[3, 4]])
        array([43.])
        """
        values = self.rows(x)
        require(~np.isinf(values), values, "x", "be finite")
        rows = values.reshape(-1, self.dimension)
        present = ~np.isnan(rows).any(axis=1)
        scores = np.full(len(rows), np.nan)
        scores[present] = _snapped(self._raw_scores(rows[present]), *self._atoms)
        return scores.reshape(values.shape[:-1])

    @cached_property
    def _normal(self) -> Margin | None:
        """The exact law of a linear score of a normal vector."""
        from scipy import stats

        if not isinstance(law := self._law, NormalLaw):
            return None
        z = generator(0).standard_normal((4096, self.dimension))
        z = np.vstack([np.zeros(self.dimension), np.eye(self.dimension), z, 4 * z])
        raw = self._try_scores(law.mean + z @ law.root.T)
        mean, slopes = raw[0], raw[1 : self.dimension + 1] - raw[0]
        sd = np.linalg.norm(slopes)
        linear = sd > 0 and np.abs(raw - mean - z @ slopes).max() < 1e-9 * sd
        return as_margin(stats.norm(mean, sd), "score") if linear else None

    def _try_scores(self, rows: Array) -> Array:
        """Scores far out in the tails, where one that is not linear may well not be finite."""
        try:
            with np.errstate(all="ignore"):
                return self._raw_scores(rows)
        except ValueError:
            return np.zeros(len(rows))

    @cached_property
    def _table(self) -> Array:
        """Raw scores: a row for each replicate, or one row for a register."""
        if isinstance(self._law, Register):
            return self._raw_scores(self._law.rows)[None]
        law, rng = self._law, generator(0)
        size = 2**15 if law.even else 2**17
        step = min(size, 2 ** (22 - (self.dimension - 1).bit_length()))
        parts = [self._raw_scores(law.points(step, rng)) for _ in range(REPLICATES * size // step)]
        return np.reshape(parts, (REPLICATES, size))

    @cached_property
    def _atoms(self) -> tuple[Array, float]:
        """The scores that have mass, and the distance within which others are the same."""
        if self._normal is not None:
            return np.empty(0), 0.0
        scores = np.sort(self._table, axis=None)
        slack = _SAME * float(np.abs(scores[[len(scores) // 100, -1 - len(scores) // 100]]).max())
        firsts = np.flatnonzero(np.diff(scores, prepend=-np.inf) > slack)
        repeated = np.diff(firsts, append=len(scores)) > 1
        return scores[firsts[repeated | self.listed]], slack

    @cached_property
    def score_margin(self) -> Margin:
        """The law of the score: exact for a register, and for a linear score of a normal law."""
        if self._normal is not None:
            return self._normal
        scores = _snapped(self._table.ravel(), *self._atoms)
        return Empirical(scores) if self.listed else TabulatedScore.of(scores)

    def level_error(self, scores: Array) -> Array:
        """The standard error of the tabulated cdf at each score."""
        if self._normal is not None or self.listed:
            return np.zeros(scores.shape)
        size, slack = self._table.shape[1], self._atoms[1]
        levels = [np.searchsorted(np.sort(row), scores + slack, "right") for row in self._table]
        return np.hypot(np.std(levels, axis=0, ddof=1), 0.5) / size / np.sqrt(REPLICATES)

    def sample(self, size: int, rng: Seed = None) -> Array:
        """Independent rows from the vector's law.

        Parameters
        ----------
        size : int
            The number of rows.
        rng : int or numpy.random.Generator, optional
            A seed or a generator.

        Returns
        -------
        ndarray of shape (size, dimension)

        Examples
        --------
        >>> Vector([[1, 2], [3, 4]], [1, 10]).sample(5, rng=0).shape
        (5, 2)
        """
        return self._law.sample(size, generator(rng))

    def points(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """About ``size`` rows to integrate over, and their scores, by increasing score."""
        rows = self._law.points(size, rng)
        scores = self.scores(rows)
        order = np.argsort(scores, kind="stable")
        return rows[order], scores[order]

    def __repr__(self) -> str:
        score = getattr(self._score, "__name__", None) if callable(self._score) else self._score
        return f"Vector({self._law!r}, score={'a function' if score is None else score})"


def _snapped(scores: Array, atoms: Array, slack: float) -> Array:
    """The scores, each moved to the atom that is within ``slack`` of it, if there is one."""
    if not len(atoms):
        return scores
    nearest = atoms[np.searchsorted(atoms[1:] / 2 + atoms[:-1] / 2, scores)]
    return np.where(
        np.abs(scores - nearest) <= 4 * slack + _SAME * np.abs(nearest), nearest, scores
    )
