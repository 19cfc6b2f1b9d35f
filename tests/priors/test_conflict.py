import numpy as np
import pytest
from scipy import special, stats

import frechetbayes as fb
from frechetbayes.draws.intervals import Intervals, Observations
from frechetbayes.priors import conflict

PRIORS = [fb.Series.legendre([1.0]), fb.Series.cosine([0.5, 0.3]), fb.Brownian()]


def points(u, v):
    return Observations(Intervals.at(u), Intervals.at(v))


def gaussian(correlation, n):
    covariance = [[1, correlation], [correlation, 1]]
    return special.ndtr(
        np.random.default_rng(0).multivariate_normal([0, 0], covariance, n)
    ).T.copy()


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("correlation", [0.8, -0.8])
def test_update_names_a_prior_that_fits(prior, correlation):
    with pytest.warns(fb.ModelWarning, match=r"Spearman.*Smooth\(\)"):
        prior.update(*gaussian(correlation, 200), draws=10, rng=0)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_dependence_that_is_not_monotone(prior):
    u = gaussian(0, 500)[0]
    with pytest.warns(fb.ModelWarning, match="degrees 2 in x and 1 in y"):
        prior.warn_of_conflict(points(u, np.abs(2 * u - 1)))


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("n", [3, 300, 100_000])
def test_the_strongest_draws_and_a_slight_misfit_pass(prior, n):
    strongest = prior[int(prior.spearman_rho().draws.argmax())]
    prior.warn_of_conflict(points(*strongest.rvs(n, rng=0).T.copy()))
    prior.warn_of_conflict(points(*gaussian(0.15, n)))


def test_discrete_margins_have_limits_of_their_own():
    # Legendre's rho of 1/3 shows as only 3/16 between two coins.
    coins = fb.Joint(PRIORS[0], margins=2 * (stats.bernoulli(0.5),))

    def table(agreeing):
        counts = np.array([agreeing, 5000 - agreeing, 5000 - agreeing, agreeing])
        return np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)

    coins.update(*table(3125), draws=10, rng=0)
    with pytest.warns(fb.ModelWarning, match="beyond the reach"):
        coins.update(*table(3400), draws=10, rng=0)


def test_cells_without_data_add_nothing_to_the_limits():
    u, v = gaussian(0, 20)
    limits = conflict.limits_of(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])._draws.copulas)
    scores = np.random.default_rng(0).normal(size=(2, 4, 20))
    assert np.abs(limits(points(u, v), *scores)).max() < 1.6 * np.abs(scores).sum() ** 2
