"""`Smooth`, the default prior on copulas."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._types import Array
from ...draws.copula import CopulaDraws, blocks, spread
from ...draws.intervals import Intervals, Observations
from ...draws.margin import MarginDraws
from ...inference.correction import corrected
from ...inference.field import log_evidence, log_sum, long_chains, monitored, tuned_chain
from ...inference.importance import tilted
from ...inference.mcmc import Diagnostics, Settings, Trace
from ...inference.protocol import Fit, Tilt
from ...margins.ranks import Ranks
from ...warnings import ModelWarning, warn
from ..base import CopulaPrior
from .bins import Bins, unbinned
from .constants import BASES, HYPERPARAMETERS
from .draws import FieldDraws, summaries
from .features import BASE_LOG_PRIOR, Resolution, scales, spline
from .gaussian import GaussianApproximation
from .opinion import Opinion
from .search import VariationalFit, approximate


class Smooth(CopulaPrior):
    """A prior on smooth copula densities, which learns how smooth they are.

    The log density is a Gaussian field on the normal scores, plus the function of u and the
    function of v that make both margins exactly uniform. It holds strong, non-monotone and
    tail dependence, out to tail probabilities of 1e-7, and is the prior behind `fit`.

    Parameters
    ----------
    spearman, kendall : SciPy distribution, optional
        An expert's opinion: the prior is tilted so that Spearman's rho, or Kendall's tau, has this
        continuous law. Give at most one. Any mass outside (-1, 1), up to 5%, is cut off.

    See Also
    --------
    fit : The posterior under this prior, with margins known or not.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> u = rng.random(300)
    >>> v = (u + rng.beta(4, 4, 300)) % 1  # dependent, but not monotone
    >>> posterior = Smooth().update(u, v, draws=50, rng=0)
    >>> bool(posterior.pdf(0.2, 0.7).mean() > 5 * posterior.pdf(0.2, 0.3).mean())
    True

    With few pairs, an opinion counts for much.

    >>> from scipy import stats
    >>> expert = Smooth(spearman=stats.norm(0.5, 0.1))
    >>> print(expert.with_draws(400, rng=0).spearman_rho().mean().round(1))
    0.5
    """

    approximates = True

    def __init__(self, *, spearman: Any = None, kendall: Any = None) -> None:
        self.opinion = Opinion.checked(spearman=spearman, kendall=kendall)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {self.opinion.name: self.opinion.law.source} if self.opinion else {}

    def __repr__(self) -> str:
        return f"Smooth({self.opinion.name}={self.opinion.law!r})" if self.opinion else "Smooth()"

    @property
    def tilt(self) -> Tilt | None:  # type: ignore[override]
        return self.opinion and partial(self.opinion.tilt, _reference_draws)

    def sample_prior(self, size: int, rng: np.random.Generator) -> CopulaDraws:
        def independent(settings: Settings) -> Fit:
            return Fit(_prior_draws(settings.size, rng), Diagnostics.independent(settings.size))

        if not self.tilt:
            return _prior_draws(size, rng)
        draws = tilted(independent, self.tilt, Settings(size, 1, rng, 1, False)).draws
        assert draws
        return draws

    def infer(self, data: Observations, settings: Settings) -> Fit:
        fitted = approximate(data.u, data.v, data.counts)
        trace, diagnostics = _sample(fitted, settings)
        return Fit(FieldDraws(fitted.resolution, trace), diagnostics)

    def approximate(
        self, data: Observations, settings: Settings
    ) -> tuple[Fit, GaussianApproximation]:
        fitted = approximate(data.u, data.v, data.counts)
        trace, diagnostics = _sample(fitted, settings)
        draws = FieldDraws(fitted.resolution, trace)
        return Fit(draws, diagnostics), GaussianApproximation(fitted, draws)

    def rank_likelihood(self) -> "Smooth":
        return self

    def infer_ranks(self, x: Intervals | Ranks, y: Intervals | Ranks, settings: Settings) -> Fit:
        fitted = approximate(x, y, None)
        trace, diagnostics = _sample(fitted, settings)
        margins: list[MarginDraws | None] = []
        levels = trace["levels"]
        for order in fitted.binned.x.order, fitted.binned.y.order:
            own, levels = np.split(levels, [len(order.positions()[0]) if order else 0], axis=1)
            margins.append(order.margins(own, settings.rng) if order else None)
        return Fit(
            FieldDraws(fitted.resolution, trace), diagnostics, None, (margins[0], margins[1])
        )

    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        return _evidence(data.u, data.v, data.counts, fit, rng)

    def rank_evidence(
        self, x: Intervals | Ranks, y: Intervals | Ranks, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        return _evidence(x, y, None, fit, rng)

    def chain(self, data: Observations, rng: np.random.Generator) -> "_Chain":
        return _Chain(data, rng)

    def assemble(self, records: dict[str, Array]) -> FieldDraws:
        return FieldDraws(Resolution(*map(int, records["resolution"][0])), records)


def _reference_draws() -> FieldDraws:
    return _prior_draws(4000, np.random.default_rng(0))


def _prior_draws(size: int, rng: np.random.Generator) -> FieldDraws:
    resolution = Resolution()
    hyper = rng.standard_normal((size, len(HYPERPARAMETERS)))
    sd = scales(resolution.degree).sd(hyper)
    states = {
        "base": rng.choice(BASES, size, p=np.exp(list(BASE_LOG_PRIOR.values()))),
        "hyper": hyper,
        "coefficients": sd * rng.standard_normal(sd.shape),
        "shift": np.tile(np.log(spline(resolution.size).weights), (size, 1)),
    }
    draws = FieldDraws(resolution, states)
    for part in blocks(size, draws.footprint):
        states["shift"][part] = draws.take(part).expand()[1]
    return draws


def _sample(fitted: VariationalFit, settings: Settings) -> tuple[Trace, Diagnostics]:
    if fitted.unresolved:
        warn(
            "the data lie closer to a curve than Smooth() can resolve (to within "
            f"{fitted.resolution.step / 2:.2g} on the normal scores), so the posterior understates "
            "the dependence; use Comonotone() or Countermonotone(), or fit x against the residual "
            "of y",
            ModelWarning,
        )
    sample = partial(corrected, misfit=fitted.unresolved)
    trace, diagnostics = (long_chains if settings.method == "mcmc" else sample)(
        fitted.models, fitted.data, summaries(fitted.resolution.size), settings
    )
    return fitted.states(trace), replace(
        diagnostics, choices={**fitted.choices, **diagnostics.choices}
    )


def _evidence(
    x: Intervals | Ranks,
    y: Intervals | Ranks,
    weights: Array | None,
    fit: Fit,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The evidence of the binned data, times the posterior mean of what binning left out."""
    assert fit.draws
    fitted = approximate(x, y, weights)
    estimate, error = log_evidence(fitted.models, fitted.data, rng)
    binned = fitted.binned
    count = int(np.clip(2e7 // len(binned.x.member), 16, 200))
    chosen, gains = spread(fit.draws.size, count), []
    # Under known margins all the draws see the same intervals, and are asked together.
    for part in chosen[:, None] if fit.margins[0] or fit.margins[1] else [chosen]:
        u, rows = _placed(x, binned.x, fit.margins[0] and fit.margins[0].take(part))
        v, columns = _placed(y, binned.y, fit.margins[1] and fit.margins[1].take(part))
        pooled = Observations(rows.take(binned.first), columns.take(binned.second), binned.counts)
        copula = fit.draws.take(part)
        gains.append(
            copula.log_likelihood(Observations(u, v, weights)) - copula.log_likelihood(pooled)
        )
    gain, gain_error = log_sum(np.concatenate(gains) - np.log(len(chosen)))
    return estimate + gain, float(np.hypot(error, gain_error))


def _placed(
    values: Intervals | Ranks, bins: Bins, margin: MarginDraws | None
) -> tuple[Intervals, Intervals]:
    """The intervals of the observations and of their bins, under one draw of an unknown margin."""
    if isinstance(values, Intervals):
        return values, bins.intervals
    assert margin is not None and bins.order is not None
    levels = np.append(0.0, margin.cdf(values.values[None]))
    ends = levels[np.concatenate([[0], bins.order.cuts, [-1]])]
    return Intervals(levels[:-1], levels[1:]).take(values.group), Intervals(ends[:-1], ends[1:])


class _Chain:
    """One chain on unbinned data, in the coordinates that suit the data at the start."""

    def __init__(self, data: Observations, rng: np.random.Generator) -> None:
        self._fitted = fitted = approximate(data.u, data.v, data.counts)
        weights = summaries(fitted.resolution.size)
        self._chains = tuned_chain(fitted.models, fitted.data, weights, rng)
        self._read()

    def _read(self) -> None:
        self._state = self._fitted.states(self._chains.state())
        self.copula: CopulaDraws = FieldDraws(self._fitted.resolution, self._state)

    def step(self, data: Observations, tune: bool) -> None:
        self._chains.step(unbinned(data, self._fitted.resolution.size), tune)
        self._read()

    def record(self) -> dict[str, Array]:
        state = self._state | {"monitor": monitored(self._state)}
        rows = {name: values[0] for name, values in state.items()}
        return rows | {"resolution": np.array(self._fitted.resolution)}
