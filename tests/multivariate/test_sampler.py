import numpy as np
import pytest
from scipy import special, stats

from frechetbayes.inference.mcmc import Settings
from frechetbayes.multivariate.design import Weighting
from frechetbayes.multivariate.draws import GAP, stacked_rows
from frechetbayes.multivariate.sampler import MixtureSampler

LEVELS = (3,)


def chain(scores, codes, draws, thin, seed, chains=1, threads=1):
    """Uncorrected draws given two ordered variables and a category, with their warps."""
    rows = stacked_rows(scores, [codes], len(codes))
    settings = Settings.checked(draws, chains, seed, threads, False)
    sampler = MixtureSampler(rows, LEVELS, Weighting(np.ones(len(codes))), settings)
    sampler.noise[:] = 0
    sampler.warm_up(lambda _: None)
    trace = sampler.run(draws, thin, lambda _: None)
    trace = {key: a.reshape(chains * draws, *a.shape[2:]) for key, a in trace.items()}
    return sampler.copulas(trace), trace["warps"][:, sampler.positions]


def prior(draws, thin, seed):
    return chain([(np.empty(0),) * 2] * 2, np.empty(0, int), draws, thin, seed)


def features(copulas, warps):
    margin = copulas.margin_scores(1, warps[:, 1], np.array([-1.0, 0.5]))
    correlations = copulas.rank_correlations()[:, :, 0, 1]
    slope = warps[:, 0, 10] - warps[:, 0, 12]
    columns = correlations, margin, copulas.shares(0)[:, 0], copulas.weights[:, 0], copulas.tails
    return np.column_stack([*columns, slope])


def test_draws_do_not_depend_on_the_number_of_threads():
    scores = np.random.default_rng(0).normal(size=(2, 40))
    one, two = (
        chain([(s, s) for s in scores], np.arange(40) % 3, 5, 1, 0, 2, threads)[0].moments
        for threads in (1, 2)
    )
    np.testing.assert_array_equal(one, two)
    assert (one[0] != one[5]).any()


def test_rows_that_say_nothing_leave_the_prior():
    empty = chain([GAP, GAP], np.full(4, -1), 400, 60, 1)
    for first, second in zip(features(*prior(400, 40, 0)).T, features(*empty).T, strict=True):
        assert stats.ks_2samp(first, second).pvalue > 1e-4


@pytest.mark.slow
def test_the_sampler_is_calibrated_on_the_scale_of_the_scores():
    # With two ordered variables nothing in the prior depends on the data.
    rng, grid, (truths, warps) = (
        np.random.default_rng(0),
        np.sinh(np.linspace(-5, 5, 2001)),
        prior(300, 200, 0),
    )
    ranks = []
    for i, truth in enumerate(features(truths, warps)):
        own = truths.take([i])
        free = stacked_rows([GAP, GAP], [[-1]], 1)
        points = own.sample(free, rng.normal(size=(1, 25, 4)))[0][0, 0]
        x, y = (
            np.interp(points[:, j], own.margin_scores(j, warps[[i], j], grid)[0], grid)
            for j in (0, 1)
        )
        # Some values of y are rounded, and some are missing.
        low, high = y.copy(), y.copy()
        low[:5], high[:5] = np.floor(y[:5]), np.ceil(y[:5])
        low[5:8], high[5:8] = -np.inf, np.inf
        # Normal scores never lie far out, and choosing sets by their data keeps ranks uniform.
        if np.abs([*x, *low[:5], *high[:5], *y[8:]]).max() > 5:
            continue
        draws = features(*chain([(x, x), (low, high)], points[:, 2].astype(int), 39, 100, rng))
        ranks.append(((draws < truth).sum(axis=0) + rng.random(len(truth))) / 40)
    assert len(ranks) > 150
    for column in special.ndtri(ranks).T:
        assert abs(column.mean()) < 4 / np.sqrt(len(ranks))
        assert abs(column.std() - 1) < 4 / np.sqrt(2 * len(ranks))
