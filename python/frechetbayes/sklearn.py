"""An imputer and a regressor for scikit-learn, on the posterior of many variables."""

from typing import Any, Self

import numpy as np
from scipy import special

from ._types import Array
from .data.numbers import generator, probabilities
from .data.pairs import Column
from .draws.copula import blocks, spread
from .multivariate.posterior import Multivariate
from .multivariate.simulation import Points

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("this module needs scikit-learn: install frechetbayes[sklearn]") from error

__all__ = ["CopulaImputer", "CopulaRegressor"]

#: A prediction rests on so many draws, with so many points in each.
_DRAWS, _POINTS = 64, 16

_CHECKS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Estimator(BaseEstimator):
    """A posterior of the columns, and the predictive law of those that a row lacks."""

    margins: Any
    draws: int
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    def _learn(self, table: Array, extra: list[str]) -> None:
        if (empty := np.isnan(table).all(axis=0)).any():
            raise ValueError(f"X has no value at all in column {empty.argmax()}; drop the column")
        names = getattr(self, "feature_names_in_", None)
        keys = [*(range(self.n_features_in_) if names is None else names), *extra]
        if len(set(keys)) < len(keys):
            raise ValueError("X must not have a column named 'y', which is the name of the target")
        self.posterior_ = Multivariate(self.margins).update(
            dict(zip(keys, table.T, strict=True)),
            nan_policy="keep",
            draws=self.draws,
            rng=self._seed(),
            serial=False,
        )

    def _predictive(self, table: Array, levels: Array) -> Array:
        """For each cell, the predictive mean and quantiles: shape (1 + levels, rows, columns)."""
        joints = self.posterior_.batch
        joints = joints.take(spread(joints.size, _DRAWS))
        # Every row gets the same points, so that its answer does not depend on the other rows.
        noise = special.ndtri(Points(1 + table.shape[1], generator(0))(_DRAWS * _POINTS))
        noise = noise.reshape(_DRAWS, _POINTS, -1)[: joints.size]
        out, gaps = np.tile(table, (1 + len(levels), 1, 1)), np.isnan(table)
        todo = np.flatnonzero(gaps.any(axis=1))
        todo = todo[np.lexsort(gaps[todo].T)]
        for rows in (todo[part] for part in blocks(len(todo), 2 * noise.size)):
            columns = _columns(table[rows])
            layers = np.repeat(noise, len(rows), axis=0)
            points, weights = joints.copulas.sample(joints.rows(columns), layers)
            values = joints.values(points, dict(enumerate(columns))).transpose(1, 3, 0, 2)
            weights = (weights + 1e-300) / (weights + 1e-300).sum(axis=-1, keepdims=True)
            row, column = np.nonzero(gaps[rows])
            own, shares = values[row, column], weights.transpose(1, 0, 2)[row]
            # Some draws of an unknown margin have no mean, so the draws' means are not averaged.
            out[0, rows[row], column] = np.median(np.sum(own * shares, axis=-1), axis=-1)
            out[1:, rows[row], column] = np.quantile(
                own.reshape(len(row), -1),
                levels,
                axis=1,
                weights=shares.reshape(len(row), -1),
                method="inverted_cdf",
            )
        return out


def _columns(table: Array) -> list[Column]:
    ends = (np.where(np.isnan(table), end, table).T for end in (-np.inf, np.inf))
    return list(map(Column, *ends))


def _interval_levels(confidence: float) -> Array:
    tail = (1 - probabilities(confidence, "confidence", ends=False).item()) / 2
    return np.array([tail, 1 - tail])


class CopulaImputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """Fills each missing value from the posterior predictive law, given the rest of its row.

    Parameters
    ----------
    margins : sequence or mapping, optional
        As in `frechetbayes.fit`. By default all are unknown.
    sample_posterior : bool
        Whether to draw each value at random, for multiple imputation, instead of taking its mean.
    draws : int
        How many draws to keep from each chain.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Attributes
    ----------
    posterior_ : Multivariate
        The posterior of the columns.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(80, 1)) + [0, 10]
    >>> x += np.random.default_rng(1).normal(0, 0.3, x.shape)
    >>> CopulaImputer(draws=20, random_state=0).fit(x).transform([[1, np.nan]]).round()
    array([[ 1., 11.]])
    """

    def __init__(
        self,
        *,
        margins: Any = None,
        sample_posterior: bool = False,
        draws: int = 100,
        random_state: Any = None,
    ) -> None:
        self.margins, self.sample_posterior = margins, sample_posterior
        self.draws, self.random_state = draws, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the joint law of the columns of ``X``, where NaN is a gap; ``y`` is ignored."""
        self._learn(validate_data(self, X, ensure_min_features=2, **_CHECKS), [])
        self._stream = generator(self._seed())
        return self

    def _table(self, X: Any) -> Array:
        check_is_fitted(self, "posterior_")
        return validate_data(self, X, reset=False, **_CHECKS)

    def transform(self, X: Any) -> Array:
        """``X`` with its gaps filled, as an array of the same shape."""
        table = self._table(X)
        if not self.sample_posterior:
            return self._predictive(table, np.empty(0))[0]
        joints = self.posterior_.batch
        draw = joints.take(self._stream.integers(joints.size, size=1))
        return draw.completed(_columns(table), self._stream)

    def transform_interval(self, X: Any, confidence: float = 0.9) -> tuple[Array, Array]:
        """The two ends of each cell's predictive interval; an observed value is its own."""
        _, low, high = self._predictive(self._table(X), _interval_levels(confidence))
        return low, high


class CopulaRegressor(RegressorMixin, _Estimator):
    """Predicts a target from the posterior of its joint law with the features, which may have gaps.

    Parameters
    ----------
    margins : sequence or mapping, optional
        As in `frechetbayes.fit`. The target comes last, and has the name "y".
    draws : int
        How many draws to keep from each chain.
    random_state : int, RandomState or Generator, optional
        The source of randomness.

    Attributes
    ----------
    posterior_ : Multivariate
        The posterior of the features and the target.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100))
    >>> model = CopulaRegressor(random_state=0).fit(x[:, None], x + 0.2 * noise)
    >>> low, high = model.predict_interval([[1.0]])
    >>> bool(0.4 < low[0] < 1 < high[0] < 1.6)
    True
    """

    def __init__(self, *, margins: Any = None, draws: int = 100, random_state: Any = None) -> None:
        self.margins, self.draws, self.random_state = margins, draws, random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the joint law of the columns of ``X`` and of the target ``y``."""
        X, y = validate_data(self, X, y, y_numeric=True, **_CHECKS)
        self._learn(np.column_stack([X, y]), ["y"])
        return self

    def _target(self, X: Any, levels: Array) -> Array:
        check_is_fitted(self, "posterior_")
        table = validate_data(self, X, reset=False, **_CHECKS)
        return self._predictive(np.pad(table, ((0, 0), (0, 1)), constant_values=np.nan), levels)[
            ..., -1
        ]

    def predict(self, X: Any) -> Array:
        """The predictive mean of the target, for each row of ``X``."""
        return self._target(X, np.empty(0))[0]

    def predict_quantiles(self, X: Any, q: Any) -> Array:
        """The predictive quantiles at the levels ``q``, of shape (rows, *shape of q)."""
        levels = probabilities(q, "q", ends=False)
        quantiles = self._target(X, levels.ravel())[1:].T
        return quantiles.reshape(len(quantiles), *levels.shape)

    def predict_interval(self, X: Any, confidence: float = 0.9) -> tuple[Array, Array]:
        """The two ends of each row's equal-tailed predictive interval."""
        _, low, high = self._target(X, _interval_levels(confidence))
        return low, high
