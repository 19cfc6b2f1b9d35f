"""The check of a model against its data: it has power, and a true model raises no alarm."""

import numpy as np
import pytest
from scipy import signal, stats

import frechetbayes as fb
from frechetbayes.data.pairs import Column
from frechetbayes.draws.intervals import Observations
from frechetbayes.report.data_summary import DataSummary
from frechetbayes.report.misfit import findings

N = stats.norm()
BOARD = fb.Checkerboard(np.eye(5) * 0.18 + 0.004)
MARGINS = {
    "continuous": (N, N),
    "discrete": (stats.bernoulli(0.2), stats.poisson(2)),
    "mixed": (fb.Mixture([0, stats.expon()], [0.6, 0.4]), N),
}


def exact(values):
    return Column(values, values)


def check(joint, x, y, weights=None, effective_size=None):
    x, y = (column if isinstance(column, Column) else exact(column) for column in (x, y))
    return findings(joint._draws, DataSummary(least_size=effective_size).extended(x, y, weights))


def coarsened(x, y):
    """x censored above its median, and y seen only where x is not low."""
    unseen = x < np.quantile(x, 0.2)
    limit = np.median(x)
    return (
        Column(np.minimum(x, limit), np.where(x > limit, np.inf, x)),
        Column(np.where(unseen, -np.inf, y), np.where(unseen, np.inf, y)),
    )


@pytest.mark.parametrize("name", MARGINS)
@pytest.mark.parametrize("replicates", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_a_true_model_raises_no_alarm(name, replicates):
    joint, rng = fb.Joint(BOARD, MARGINS[name]), np.random.default_rng(0)
    for size in [30, 300, 20_000] * replicates:
        x, y = joint.rvs(size, rng=rng).T
        assert not check(joint, x, y) and not check(joint, *coarsened(x, y))


@pytest.mark.parametrize("name", MARGINS)
def test_a_wrong_copula_is_found(name):
    x, y = fb.Joint(BOARD, MARGINS[name]).rvs(1000, rng=0).T
    wrong = fb.Joint(fb.Independence(), MARGINS[name])
    assert "Spearman's rho is 0." in check(wrong, x, y)[0]
    assert "contradict" in check(wrong, *coarsened(x, y))[0]


def test_dependence_without_correlation_is_found():
    u, noise = np.random.default_rng(0).random((2, 500))
    (finding,) = check(fb.Independence(), u, (6 * np.abs(u - 0.5) + noise / 2) % 1)
    assert "of the rows have x between" in finding


def test_a_margin_with_too_light_a_tail_is_found():
    x, y = stats.t(4, scale=0.8).rvs(2000, random_state=0), N.rvs(2000, random_state=1)
    (finding,) = check(fb.Joint(fb.Independence(), (N, N)), x, y)
    assert finding.startswith("x does not fit its known margin, norm()")


def test_a_few_values_far_beyond_a_margin_are_found():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    joint = fb.Joint(fb.Independence(), (N, N))
    assert not check(joint, x, y)
    y[:2] = 4.5, 5
    assert "0.4% of its values are at least 4.5" in check(joint, x, y)[0]
    assert "at most -4.5" in check(joint, x, -y)[0]


def test_counted_cells_are_checked():
    edges = np.linspace(0, 1, 6)
    cells = Observations.of_table(np.rint(1000 * BOARD.mass()), edges, edges)
    record = DataSummary().with_counts(cells)
    assert findings(fb.Independence()._draws, record, cells=cells)
    assert not findings(BOARD._draws, record, cells=cells)


def test_weights_and_dependent_rows_are_allowed_for():
    joint, rng = fb.Joint(fb.Independence(), (N, N)), np.random.default_rng(0)
    x, y = rng.normal(size=(2, 4000))
    inclusion = np.where(x * y > 0, 1.0, 0.3)
    seen = rng.random(4000) < inclusion
    assert check(joint, x[seen], y[seen])
    assert not check(joint, x[seen], y[seen], 1 / inclusion[seen])
    slow = signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], [x, y])
    assert check(joint, *slow) and not check(joint, *slow, effective_size=40)


@pytest.mark.parametrize("replicates", [1, pytest.param(12, marks=pytest.mark.slow)])
def test_a_variable_that_is_shared_within_clusters_raises_no_alarm(replicates):
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(40), 50)
    for _ in range(replicates):
        x, y = rng.normal(size=40)[clusters] + 0.01 * rng.normal(size=2000), rng.normal(size=2000)
        posterior = fb.fit(x, y, margins=(N, N), clusters=clusters, draws=50, rng=rng)
        check = posterior.predictive_check(lambda x, y: x.mean(), replicates=100, rng=rng)
        assert "WARNING" not in posterior.summary()
        assert check.replicated.std() > 0.8 / np.sqrt(40)
