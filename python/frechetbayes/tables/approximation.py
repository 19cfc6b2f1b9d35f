"""A variational fit of the posterior, which is also the preconditioner of the exact chains.

The effects are jointly normal given their scales. The likelihood is replaced by its expected
quadratic, as in variational Poisson regression. Each effect's scale is integrated out against what
the data and the other effects say of it, as in expectation propagation.
"""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .effects import Effects
from .estimated import RandomMargins
from .linear import Factor, Normal

#: A larger table has the sizes of its cells' own effects follow the pattern that is fitted.
SMALL_TABLE = 40

#: That pattern is the one after so many steps of the fit.
_PILOT_STEPS = 4

_MOST_STEPS = 80

#: The fit ends when a step moves no cell and no hyperparameter by more than so many of its sds.
_SETTLED = 0.1

#: The most that one step moves a cell's logarithm, and a hyperparameter.
_LONGEST_STEP, _LONGEST_HYPER_STEP = 2.0, 1.0

#: The rule that integrates a log scale, in its sds. An outlier needs the large values.
_NODES = np.linspace(-3, 5, 9)[:, None]


class Approximation(NamedTuple):
    """What `_core.table.Transport` maps standard normal coordinates through.

    The coefficients have a ``mean``, and the covariance ``factor`` at the prior ``variance``. Each
    cell's log likelihood is a quadratic with a ``slope`` at 0 and a ``curvature``; the entries of
    ``curvature`` before the cells' are the coefficients', and ``dilution`` is how fast their
    logarithms fall with that of the ``cell_variance``. The effects sum to ``field`` at their
    means, which gives ``table``. No cell is above its ``ceiling``.
    ``parameters`` are those of the ``random`` margins.
    """

    effects: Effects
    random: RandomMargins
    hyper: Normal
    parameters: Normal
    local_mean: Array
    local_sd: Array
    mean: Array
    variance: Array
    cell_variance: Array
    dilution: Array
    curvature: Array
    slope: Array
    factor: Factor
    raked: Factor
    field: Array
    table: Array
    mean_table: Array
    ceiling: Array
    converged: bool = True

    @property
    def log_jacobian(self) -> float:
        """The constant that the transport's density leaves out."""
        roots = [self.hyper.root.diagonal(), self.parameters.root.diagonal(), self.local_sd]
        flat = self.effects.log_sd[self.effects.flat].sum()
        volume = self.factor.log_determinant - self.raked.log_determinant + flat
        return float(np.log(np.concatenate(roots)).sum() + volume)

    def with_fixed_scales(self) -> "Approximation":
        """With each coefficient's scale held at its fitted value, as independent draws have it.

        That value allows for the scale's uncertainty. Moving many overlapping coefficients with
        their scales, as chains do, would need the correction that chains make.
        """
        effects, loadings = self.effects, self.effects.loadings.copy()
        loadings[:-1] = 0
        log_sd = np.append(np.log(self.variance) / 2, effects.log_sd[len(self.variance) :])
        effects = effects._replace(log_sd=log_sd, loadings=loadings)
        return self._replace(effects=effects, dilution=0 * self.dilution)

    def normal(self) -> "Approximation":
        """With every scale held at its fitted value, so that the effects are jointly normal."""
        effects = self.effects._replace(
            log_sd=np.log(np.append(self.variance, self.cell_variance)) / 2,
            loadings=0 * self.effects.loadings,
            tails=0 * self.effects.tails,
            least_variance=0 * self.effects.least_variance,
        )
        return self._replace(effects=effects)

    def with_ceiling(self, counts: Array) -> "Approximation":
        """With no cell far above what these counts allow, where a normal law's tail would go."""
        expected, cells = self.curvature[len(self.mean) :], len(counts)
        most = np.maximum(counts, expected)
        # The number of observations that a unit of mass stands for is less in unsampled parts.
        rate = np.minimum(expected / np.maximum(self.mean_table, 1e-300), counts.sum())
        limits = np.divide(most + 6 * np.sqrt(most) + 3, rate, out=np.ones(cells), where=rate > 0)
        return self._replace(ceiling=np.maximum(limits, self.mean_table))


def prior(effects: Effects, random: RandomMargins, center: Array) -> Approximation:
    """The transport under which the tables are exact draws of the prior."""
    effects, nothing = effects.with_flat(1e-3), np.zeros(len(center))
    size = len(effects.log_sd) - len(center)
    variance = np.exp(2 * effects.log_sd[:size])
    return Approximation(
        effects,
        random,
        Normal.standard(len(effects.hypers)),
        Normal.standard(len(random.directions)),
        np.zeros_like(effects.log_sd),
        np.ones_like(effects.log_sd),
        np.zeros(size),
        variance,
        np.exp(2 * effects.log_sd[size:]),
        np.zeros(size),
        np.zeros_like(effects.log_sd),
        nothing,
        effects.basis.factor(nothing, 1 / variance),
        effects.raked.factor(nothing, 1 / variance[effects.flat[:size]]),
        nothing,
        center,
        center,
        nothing + np.inf,
    )


class _Scales(NamedTuple):
    """What is learned of the effects' scales.

    Under the prior ``variance``, a coefficient has the mean square of its mixture of scales.
    A cell's effect has the mixture's mean, as it gets its spread from draws of its own scale.
    ``score`` and ``information`` are the evidence's slope and curvature in each log scale.
    """

    variance: Array
    score: Array
    information: Array
    local_mean: Array
    local_sd: Array


def _scales(
    effects: Effects, hyper: Normal, means: Array, variances: Array, assumed: Array
) -> _Scales:
    """From the effects' posterior means and variances under the ``assumed`` prior variances."""
    precision, pull = np.maximum(1 / variances - 1 / assumed, 0), means / variances
    centre = effects.log_sd + (effects.loadings @ hyper.mean)[effects.groups]
    shared = np.square(effects.loadings @ hyper.root).sum(axis=1)[effects.groups]
    spread = np.sqrt(shared + effects.tails**2)
    scaled = np.exp(2 * (centre + _NODES * spread))
    prior = scaled + effects.least_variance
    share = scaled / prior
    free = 1 / (1 + prior * precision)
    variance = prior * free
    fit = pull**2 * variance
    # Far from the present mean, the likelihood falls exponentially faster than its quadratic.
    beyond = np.expm1(np.clip(np.abs(pull * variance - means) - 2, 0, 30))
    # The law of the hyperparameters has seen every effect already, so only a local scale learns.
    logs = (fit + np.log(free)) * (effects.tails > 0) - _NODES**2 - 15 * (precision + 1e-3) * beyond
    weights = np.exp((logs - logs.max(axis=0)) / 2)
    weights /= weights.sum(axis=0)

    def expected(values: Array) -> Array:
        return np.einsum("ne,ne->e", weights, values)

    square = expected(variance * (1 + fit))
    matched = 2 * square / (1 + np.sqrt(1 + 4 * pull**2 * square))
    matched = np.where(effects.tails > 0, expected(variance), matched)
    information = 2 * expected(share * (1 - free)) ** 2
    first, second = _NODES[:, 0] @ weights, _NODES[:, 0] ** 2 @ weights
    own = effects.tails / np.maximum(spread, 1e-100)
    return _Scales(
        matched / np.maximum(1 - matched * precision, free[-1]),
        expected(share * (free * (1 + fit) - 1)),
        information / (1 + information * effects.tails**2),
        own * first,
        np.sqrt(1 + own**2 * (np.maximum(second - first**2, 0.1) - 1)),
    )


def _hyper_step(
    effects: Effects, hyper: Normal, scales: _Scales, surplus: float
) -> tuple[Array, Normal]:
    """Fisher's scoring step of the hyperparameters, and their law with its new covariance.

    There are ``surplus`` times as many cells as degrees of freedom, so the cells' effects are
    correlated, and hold that much more information than they would apart.
    """
    score, information = (
        np.bincount(effects.groups, values, len(effects.loadings))
        for values in (scales.score, scales.information)
    )
    information[-1] *= surplus
    precision = np.eye(len(hyper.mean)) + effects.loadings.T * information @ effects.loadings
    # Coefficients of overlapping terms are correlated too, so their steps are kept short.
    counts = np.bincount(effects.groups, minlength=len(information))
    information[:-1] = np.maximum(information, information**0.75 * (2 * counts) ** 0.25)[:-1]
    cautious = np.eye(len(hyper.mean)) + effects.loadings.T * information @ effects.loadings
    step = np.linalg.solve(cautious, score @ effects.loadings - hyper.mean)
    return step, Normal.of(hyper.mean, precision)


def fit(effects: Effects, random: RandomMargins, center: Array, counts: Array) -> Approximation:
    """The approximate posterior given ``counts``, which need not be whole."""
    margins, basis, total = random.margins, effects.basis, counts.sum()
    # The flat coefficients get the weakest prior under which the factors keep their accuracy.
    effects = effects.with_flat(max(1e-5, 1e-12 * total) ** -0.5)
    cells, size = len(center), len(effects.log_sd) - len(center)
    flat, possible = effects.flat[:size], center > 0
    surplus = possible.sum() / max(possible.sum() - flat.sum(), 1)
    hyper, parameters = (
        Normal.standard(len(effects.hypers)),
        Normal.standard(len(random.directions)),
    )
    variance = np.exp(2 * (effects.log_sd + effects.tails**2)) + effects.least_variance
    table, field, inflation, pending = center, *np.zeros((3, cells))
    rate, hyper_rate, last, last_hyper = 1.0, np.ones_like(hyper.mean), 0 * field, 0 * hyper.mean

    for steps in range(_MOST_STEPS):
        # The mean table, and the likelihood's slope and curvature there.
        targets = margins.sums(random.tilted(parameters.mean))
        table = margins.raked(np.maximum(table * np.exp(pending), 1e-30 * center), targets, 1e-9)
        gradient = margins.residuals(table, counts - total * table)
        weights = np.maximum(counts - gradient, 0.05 * total * table)
        weights = np.maximum(weights, min(1e-3, 1 / cells)) * possible
        slope = gradient + weights * field

        # The normal law of the effects, with the cells' own integrated out.
        kept = 1 / (1 + variance[size:] * weights)
        own = variance[size:] * kept
        factor = basis.factor(weights * kept, 1 / variance[:size])
        raked = effects.raked.factor(weights, 1 / variance[:size][flat])
        mean = factor.solve(basis.correlate(kept * slope))
        predictor, (spread, predicted) = basis.expand(mean), factor.variances()
        means = np.append(mean, own * (slope - weights * predictor))
        spreads = np.append(spread, own + (1 - kept) ** 2 * predicted)
        remaining = np.maximum(own + kept**2 * predicted - raked.variances()[1], 0) * possible

        if cells > SMALL_TABLE and steps < _PILOT_STEPS:
            effects = effects.following(table * np.exp(-np.clip(means[size:], -5, 5)))
        scales = _scales(effects, hyper, means, spreads, variance)
        hyper_step, hyper = _hyper_step(effects, hyper, scales, surplus)
        margin_step, parameters = random.updated(parameters, table, counts)

        step = predictor + means[size:] - field
        step = (
            step - raked.basis.expand(raked.solve(raked.basis.correlate(weights * step)))
        ) * possible
        widening = np.minimum(remaining, 20) / 2 - inflation
        moved = step + widening
        moves = np.concatenate(
            [
                step / np.sqrt(remaining + 1e-3 / total) * np.minimum(np.sqrt(weights), 1),
                hyper_step / np.linalg.norm(hyper.root, axis=1),
                margin_step,
            ]
        )
        converged = steps > 0 and np.abs(moves).max() < _SETTLED
        if converged or steps == _MOST_STEPS - 1:
            break

        # A step that turns back has gone too far, and the next ones are shorter.
        turned = (weights * moved) @ last < -0.7 * (weights * last) @ last
        rate, last = max(0.6 * rate, 0.1) if turned else min(1.2 * rate, 1), moved
        hyper_rate = np.where(hyper_step * last_hyper < 0, 0.6, 1.2) * hyper_rate
        hyper_rate, last_hyper = np.clip(hyper_rate, 0.1, 1.5), hyper_step
        step, widening = np.clip(
            [rate * step, 0.7 * rate * widening], -_LONGEST_STEP, _LONGEST_STEP
        )
        field, inflation, pending = field + step, inflation + widening, step + widening
        change = np.clip(hyper_rate * hyper_step, -_LONGEST_HYPER_STEP, _LONGEST_HYPER_STEP)
        hyper = hyper._replace(mean=hyper.mean + change)
        margin_step = random.limited(parameters.root @ margin_step)
        parameters = parameters._replace(mean=parameters.mean + rate * margin_step)
        free = 1 - np.sqrt(scales.information / 2) * (effects.tails > 0)
        free *= np.maximum(1 - effects.least_variance / variance, 0)
        variance = variance**0.25 * scales.variance**0.75
        variance *= np.exp(2 * free * (effects.loadings @ change)[effects.groups])

    return Approximation(
        effects,
        random,
        hyper,
        parameters,
        scales.local_mean,
        scales.local_sd,
        mean,
        variance[:size],
        variance[size:],
        basis.squared().correlate(weights * kept * (1 - kept)) / (factor.curvature + 1e-100),
        np.append(factor.curvature, weights),
        slope,
        factor,
        raked,
        field,
        margins.raked(table * np.exp(-inflation), targets),
        table,
        np.full(cells, np.inf),
        bool(converged),
    )
