"""`Parametric`, and its posterior given one column."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from ..._types import Array, Seed
from ...data.numbers import generator, require
from ...data.pairs import Column
from ...draws.copula import blocks
from ...draws.intervals import Intervals
from ...draws.margin import MarginDraws
from ...immutable import Immutable
from ...inference import smc
from ...inference.mcmc import Diagnostics
from ...inference.newton import Gaussian, laplace, stencil
from ..protocol import Coordinates, MarginModel, Observed, Variable
from ..questions import MarginPosterior, update_alone
from ..unknown import Unseen
from .compression import compress
from .draws import ParametricDraws
from .parameters import Chart, parameters_of

#: The rows are compressed into so many bins, and into four times as many until the error of the
#: log-likelihood, a standard deviation from the mode, is below the tolerance.
_BINS, _TOLERANCE = 20, 0.02


class Parametric(Immutable, MarginModel):
    """A margin from a SciPy family, whose parameters are learned together with the copula.

    Use it in place of a law that was fitted to the same sample: the answers then count the
    uncertainty of the parameters. It takes censored values and gaps.

    Parameters
    ----------
    family : scipy.stats.rv_continuous or scipy.stats.rv_discrete
        Such as ``stats.lomax`` or ``stats.poisson``.
    **parameters
        By SciPy's names. A number fixes a parameter, and a SciPy law is its prior. The rest get
        weak priors that do not depend on the unit of the data. A discrete family's ``loc`` is 0
        unless it is given.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> y = stats.gamma(3.0, scale=2.0).rvs(500, random_state=0)
    >>> posterior = fb.Parametric(stats.gamma, loc=0).update(y, rng=0)
    >>> print(posterior.parameters["a"].median().round())
    3.0
    """

    has_coordinates = True

    def __init__(self, family: Any, **parameters: Any) -> None:
        self.family, self.parameters = family, parameters_of(family, parameters)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        given = {p.name: p.given for p in self.parameters if p.given is not None}
        return {"family": self.family} | given

    def update(
        self,
        y: Any,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        nan_policy: str = "raise",
    ) -> MarginPosterior:
        """The posterior given values of this variable alone.

        Parameters
        ----------
        y : array_like, Interval or scipy.stats.CensoredData
            One column.
        draws, chains : int
            The posterior has ``draws * chains`` draws.
        rng : int or numpy.random.Generator, optional
            A seed or a generator.
        nan_policy : {"raise", "omit"}
            What to do at a missing value.

        Returns
        -------
        MarginPosterior
            It has ``parameters``, ``cdf``, ``sf``, ``ppf`` and ``expect``.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> posterior = fb.Parametric(stats.poisson).update([2, 4, 3, 3], rng=0)
        >>> print(posterior.parameters["mu"].mean().round())
        3.0
        """
        return update_alone(self, None, y, draws, chains, rng, nan_policy)

    def observe(self, observed: Observed) -> Variable:
        return _ParametricVariable(self, observed)

    def check(self, new: Column, whole: Observed) -> None:
        given = {p.name: p.given for p in self.parameters if p.fixed}
        if isinstance(self.family, stats.rv_discrete):
            steps = np.where(new.low == new.high, new.low - given["loc"], 0)
            require(steps % 1 == 0, new.low, whole.name, f"hold whole numbers under {self!r}")
        for end, values, side in (self.family.a, new.high, 1), (self.family.b, new.low, -1):
            if "loc" in given and np.isfinite(end) and (end * side >= 0 or "scale" in given):
                unit = given.get("scale", isinstance(self.family, stats.rv_discrete))
                bound = given["loc"] + end * unit
                need = f"be at {'least' if side > 0 else 'most'} {bound:g} under {self!r}"
                require((values - bound) * side >= 0, values, whole.name, need)

    def note(self, report: Any) -> str:
        return f"{self!r}, and the uncertainty of its parameters is counted"

    def __repr__(self) -> str:
        shown = [
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.arguments.items()
        ]
        return f"Parametric({', '.join([self.family.name, *shown[1:]])})"


class _ParametricVariable(Variable):
    def __init__(self, margin: Parametric, observed: Observed) -> None:
        super().__init__(observed)
        self._margin, self.conjugate = margin, not len(observed.column.low)

    @cached_property
    def coordinates(self) -> Coordinates:
        return _Parameters(self._margin, self.observed)

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        if self.conjugate:
            return Unseen(self.observed.name)
        return self.coordinates.draws(self.coordinates.sample(size, rng), rng)

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> Any:
        return self._margin if draws is None else MarginPosterior(self._margin, draws, diagnostics)


class _Parameters(Coordinates):
    def __init__(self, margin: Parametric, observed: Observed) -> None:
        self._margin, (column, weights) = margin, observed.present()
        if not np.isfinite([column.low, column.high]).any():
            raise ValueError(f"{observed.name} has no value from which to learn {margin!r}")
        self._chart = Chart(margin.family, margin.parameters, column)
        whole, bins = isinstance(margin.family, stats.rv_discrete), _BINS
        self._rows = compress(column, weights, bins, whole)
        self.gaussian = laplace(self.log_density, self._start(observed.name))
        while len(self._rows[1]) < len(weights) and bins < len(weights):
            mean, root = self.gaussian
            probes = mean + stencil(len(mean))[: 1 + len(mean)] @ root.T
            with np.errstate(invalid="ignore"):
                errors = self._total(probes, column, weights) - self._total(probes, *self._rows)
            if np.ptp(errors[np.isfinite(errors) | (np.arange(len(errors)) == 0)]) < _TOLERANCE:
                break
            bins *= 4
            self._rows = compress(column, weights, bins, whole)
            self.gaussian = laplace(self.log_density, self.gaussian)

    def _start(self, name: str) -> Gaussian:
        """The best of many guesses, first near the data's own location and spread."""
        size = self._chart.size
        guesses = np.vstack([np.zeros(size), generator(0).standard_normal((64 * size, size))])
        for width in (1.5, 6.0):
            if np.isfinite(best := (values := self.log_density(width * guesses)).max()):
                return Gaussian(width * guesses[values == best][0], 0.1 * np.eye(size))
        raise ValueError(
            f"{name} cannot come from {self._margin!r}: no parameters were found under which all "
            "its values have a finite, positive density; free or change a fixed parameter, or pass "
            "values at an end of the support as an Interval"
        )

    def draws(self, points: Array, rng: np.random.Generator | None = None) -> ParametricDraws:
        with np.errstate(all="ignore"):
            values = self._chart.values(points)
        learned = [p.name for p in self._margin.parameters if not p.fixed]
        return ParametricDraws(self._margin.family, values, learned)

    def _total(self, points: Array, rows: Column, weights: Array) -> Array:
        parts = blocks(len(points), 16 * len(weights))
        return np.concatenate([self.log_likelihood(points[p], rows) @ weights for p in parts])

    def log_prior(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.nan_to_num(self._chart.log_prior(points), nan=-np.inf, neginf=-np.inf)

    def log_density(self, points: Array) -> Array:
        return self.log_prior(points) + self._total(points, *self._rows)

    def log_likelihood(self, points: Array, rows: Column) -> Array:
        return self.draws(points).log_likelihood(rows)

    def places(self, points: Array, rows: Column) -> Intervals:
        return self.draws(points).covered(rows.take(None))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return smc.sample(self.log_density, self.gaussian, size, rng)
