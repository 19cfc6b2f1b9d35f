"""Simulation-based calibration; benchmarks/calibration.py has the method.

Each slow test also proves its own power: the same posteriors must fail once their width is wrong.
"""

import numpy as np
import pytest
from calibration import MARGINS, PRIORS, p_value, rescaled, simulate
from scipy import stats

import frechetbayes as fb

LEVEL = 1e-3


@pytest.mark.slow
def test_the_default_fit_has_the_right_width():
    values = simulate(fb.Smooth(), "unknown", 280, rows=200, seed=0, update=fb.fit)
    assert p_value(values) > LEVEL
    assert p_value(rescaled(values, 0.8)) < LEVEL
    assert p_value(rescaled(values, 1.2)) < LEVEL


# Discrete margins exercise points and rectangles at once. Moving margins share one sampler over
# all the priors, so one prior stands for the rest. A prior with few parameters needs more
# replicates, as its quantities all tell the same.
REPLICATES = {
    ("smooth", "discrete"): 110,
    ("permutations", "discrete"): 250,
    ("listed", "discrete"): 300,
    ("random-k", "discrete"): 300,
    ("series", "discrete"): 350,
    ("brownian", "discrete"): 400,
    ("random-density", "discrete"): 300,
    ("listed", "random"): 110,
    ("listed", "unknown"): 110,
}
CASES = [(name, "discrete") for name in PRIORS] + [("listed", "random"), ("listed", "unknown")]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_each_prior_has_the_right_width(name, kind):
    rows = 60 if name == "smooth" else 25
    values = simulate(PRIORS[name](), kind, REPLICATES.get((name, kind), 300), rows, seed=1)
    assert p_value(values) > LEVEL
    assert p_value(rescaled(values, 0.8)) < LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("ordered", [False, True])
def test_a_table_has_the_right_width(ordered):
    prior, values = fb.Table([10, 20, 30, 40], [35, 30, 20, 10, 5], ordered=ordered), []
    for rng in np.random.default_rng(2).spawn(100):
        truth = prior.with_draws(1, rng=rng)[0].mass()
        counts = rng.multinomial(150, truth.ravel()).reshape(truth.shape)
        draws = prior.update_counts(counts, draws=25, rng=rng).mass().draws
        values.append(np.vstack([truth[None], draws]).reshape(-1, truth.size))
    assert p_value(np.array(values)) > LEVEL
    assert p_value(rescaled(np.array(values), 0.8)) < LEVEL


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_no_prior_is_grossly_miscalibrated(name, kind):
    replicates = 4 if kind != "discrete" or name == "smooth" else 12
    assert p_value(simulate(PRIORS[name](), kind, replicates, rows=25, seed=0)) > LEVEL


class Overeager(fb.PermutationMixture):
    """The real sampler, but with the likelihood cubed in every acceptance ratio."""

    def infer(self, data, settings):
        return super().infer(data._replace(counts=3 * data.weights), settings)


def test_a_broken_acceptance_ratio_fails_where_the_right_one_passes():
    prior, kind = fb.PermutationMixture(3, 6), "continuous"
    broken = fb.Joint(Overeager(3, 6), MARGINS[kind]()).update
    assert p_value(simulate(prior, kind, 40, 25, seed=0)) > LEVEL
    assert p_value(simulate(prior, kind, 40, 25, seed=0, update=broken)) < LEVEL


def test_the_test_keeps_its_level_when_quantities_are_correlated_or_tied():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(100, 30, 101, 1)) + [0, 0.3, 1] * rng.normal(size=(100, 30, 101, 3))
    values[..., 2] = values[..., 2].round()
    assert sum(p_value(study) < 0.1 for study in values) <= stats.binom(100, 0.1).isf(LEVEL)
