"""`Smooth`, the default prior on copulas."""

import numpy as np

from ..._core import field as kernels
from ..._types import Array
from ...data.numbers import seeds, thread_count
from ...draws.copula import CopulaDraws, blocks, spread
from ...draws.intervals import Intervals, Observations
from ...draws.margin import MarginDraws
from ...inference.field import FieldSampler, log_evidence, log_sum, monitored, refined
from ...inference.mcmc import Diagnostics, Settings, Trace, run_chains
from ...inference.protocol import Fit
from ...margins.ranks import Ranks
from ...warnings import ModelWarning, warn
from ..base import CopulaPrior
from .bins import Classes, ungrouped
from .draws import FieldDraws, probes
from .features import FRAMES, HYPERPARAMETERS, Resolution, frame_log_prior, scales, spline
from .search import STRONGEST, Found, search


class Smooth(CopulaPrior):
    """A prior on smooth copula densities, which learns how smooth they are.

    The log density is a Gaussian field on the normal scores, plus the function of u and the
    function of v that make both margins exactly uniform. It holds strong, non-monotone and
    tail dependence, out to tail probabilities of 1e-7, and is the prior behind `fit`.

    >>> rng = np.random.default_rng(0)
    >>> u = rng.random(300)
    >>> v = (u + rng.beta(4, 4, 300)) % 1  # dependent, but not monotone
    >>> posterior = Smooth().update(u, v, rng=0)
    >>> bool(posterior.pdf(0.2, 0.7).mean() > 5 * posterior.pdf(0.2, 0.3).mean())
    True
    """

    def __repr__(self) -> str:
        return "Smooth()"

    def sample_prior(self, size: int, rng: np.random.Generator) -> FieldDraws:
        resolution = Resolution()
        hyper = rng.standard_normal((size, len(HYPERPARAMETERS)))
        sd = scales(resolution.degree).sd(hyper)
        states = {
            "frame": rng.choice(FRAMES, size, p=np.exp([frame_log_prior(f) for f in FRAMES])),
            "hyper": hyper,
            "coefficients": sd * rng.standard_normal(sd.shape),
            "shift": np.tile(np.log(spline(resolution.size).weights), (size, 1)),
        }
        draws = FieldDraws(resolution, states)
        for part in blocks(size, draws.footprint):
            states["shift"][part] = draws.take(part).expand()[1]
        return draws

    def infer(self, data: Observations, settings: Settings) -> Fit:
        found = search(data.u, data.v, data.counts, settings.threads)
        trace, diagnostics = _sample(found, settings)
        return Fit(FieldDraws(found.resolution, trace), diagnostics)

    def rank_likelihood(self) -> "Smooth":
        return self

    def infer_ranks(self, x: Intervals | Ranks, y: Intervals | Ranks, settings: Settings) -> Fit:
        found = search(x, y, None, settings.threads)
        trace, diagnostics = _sample(found, settings)
        margins: list[MarginDraws | None] = []
        levels = trace["levels"]
        for ladder in found.grouped.x.ladder, found.grouped.y.ladder:
            own, levels = np.split(levels, [len(ladder.rungs()[0]) if ladder else 0], axis=1)
            margins.append(ladder.margins(own, settings.rng) if ladder else None)
        return Fit(FieldDraws(found.resolution, trace), diagnostics, None, (margins[0], margins[1]))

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


def _sample(found: Found, settings: Settings) -> tuple[Trace, Diagnostics]:
    if (correlation := abs(found.grouped.correlation())) > STRONGEST:
        warn(
            f"the data lie almost on a curve (their normal scores have correlation "
            f"{correlation:.4f}), which is beyond the reach of Smooth(), so the posterior "
            "understates the dependence; use Comonotone() or Countermonotone(), or fit x against "
            "the residual of y",
            ModelWarning,
        )
    sampler = FieldSampler(found.models, found.data, probes(found.resolution.size), settings)
    trace, diagnostics = run_chains(sampler, settings)
    trace["frame"] = found.frames[trace["model"]]
    return trace, diagnostics


def _evidence(
    x: Intervals | Ranks,
    y: Intervals | Ranks,
    weights: Array | None,
    fit: Fit,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The evidence of the grouped data, times the posterior mean of what grouping left out."""
    assert fit.draws
    found = search(x, y, weights, thread_count())
    estimate, error = log_evidence(found.models, found.data, rng)
    grouped = found.grouped
    count = int(np.clip(2e7 // len(grouped.x.member), 16, 200))
    chosen, gains = spread(fit.draws.size, count), []
    # Under known margins all the draws see the same spans, and are asked together.
    for part in chosen[:, None] if fit.margins[0] or fit.margins[1] else [chosen]:
        u, rows = _placed(x, grouped.x, fit.margins[0] and fit.margins[0].take(part))
        v, columns = _placed(y, grouped.y, fit.margins[1] and fit.margins[1].take(part))
        pooled = Observations(
            rows.take(grouped.first), columns.take(grouped.second), grouped.counts
        )
        copula = fit.draws.take(part)
        gains.append(
            copula.log_likelihood(Observations(u, v, weights)) - copula.log_likelihood(pooled)
        )
    gain, gain_error = log_sum(np.concatenate(gains) - np.log(len(chosen)))
    return estimate + gain, float(np.hypot(error, gain_error))


def _placed(
    values: Intervals | Ranks, classes: Classes, margin: MarginDraws | None
) -> tuple[Intervals, Intervals]:
    """The spans of the observations and of their classes, under one draw of an unknown margin."""
    if isinstance(values, Intervals):
        return values, classes.spans
    assert margin is not None and classes.ladder is not None
    levels = np.append(0.0, margin.cdf(values.values[None]))
    ends = levels[np.concatenate([[0], classes.ladder.cuts, [-1]])]
    return Intervals(levels[:-1], levels[1:]).take(values.group), Intervals(ends[:-1], ends[1:])


class _Chain:
    """One chain on ungrouped data, in the coordinates that suit the data at the start."""

    def __init__(self, data: Observations, rng: np.random.Generator) -> None:
        self._found = found = search(data.u, data.v, data.counts, 1)
        self._probes = probes(found.resolution.size)
        models = refined(found.models, found.data, rng, 1)
        self._chains = kernels.Chains(models, found.data, seeds(rng, 1), 1)
        self._chains.warm_up(found.data, FieldSampler.warmup, lambda _: None)
        self._read()

    def _read(self) -> None:
        self._state = self._chains.state(self._probes)
        self._state["frame"] = self._found.frames[self._state["model"]]
        self.copula: CopulaDraws = FieldDraws(self._found.resolution, self._state)

    def step(self, data: Observations, tune: bool) -> None:
        self._chains.step(ungrouped(data, self._found.resolution.size), tune)
        self._read()

    def record(self) -> dict[str, Array]:
        state = self._state | {"monitor": monitored(self._state)}
        rows = {name: values[0] for name, values in state.items()}
        return rows | {"resolution": np.array(self._found.resolution[:2])}
