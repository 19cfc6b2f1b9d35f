import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb


@pytest.mark.parametrize("counts", [[[9, 0], [2, 7]], [[3000, 1100], [1900, 4000]]])
def test_two_by_two_matches_quadrature(counts):
    prior = fb.Table([0.4, 0.6], [0.5, 0.5])
    posterior, field = prior.update_counts(counts, rng=0), prior._field
    # The log odds ratio is normal given the one hyperparameter, and sets the first cell.
    first = 0.4 * special.expit(np.linspace(-20, 20, 40_001))
    cells = np.array([first, 0.4 - first, 0.5 - first, 0.1 + first])
    odds = np.array([1, -1, -1, 1]) @ np.log(cells)
    hyper, weights = np.polynomial.hermite_e.hermegauss(60)
    sd = np.exp(field.base[0] + field.design[0, 0] * hyper) * np.linalg.norm(field.spreads)
    density = stats.norm.pdf(odds[:, None], scale=sd) @ weights / weights.sum()
    likelihood = np.ravel(counts) @ np.log(cells / np.array([[0.2], [0.2], [0.3], [0.3]]))
    logs = likelihood + np.log(density * np.gradient(odds))
    chances = special.softmax(logs)
    assert_mean(posterior.mass(), (cells @ chances).reshape(2, 2))
    for level in 0.05, 0.95:
        quantile = first[np.searchsorted(chances.cumsum(), level)]
        assert_mean(posterior.apply(lambda t, q=quantile: t.mass()[0, 0] <= q), level)
    assert_within(posterior.log_evidence, special.logsumexp(logs), posterior.log_evidence_error, 4)


ROWS, COLUMNS = np.array([0.2, 0.5, 0.3]), np.array([0.3, 0.1, 0.35, 0.25])
COUNTS = np.array([[4, 0, 0, 0], [1, 1, 5, 0], [0, 0, 1, 4]])
PRIORS = {
    "unordered": {},
    "ordered": {"ordered": True},
    "ordered rows": {"ordered": (True, False)},
    "ordered columns": {"ordered": (False, True)},
    "zeros": {"zeros": [(0, 3), (2, 0)]},
    "centre": {"center": [[5, 2, 1, 0], [3, 3, 9, 4], [1, 1, 4, 8]], "ordered": True},
}


@pytest.mark.parametrize("name", PRIORS)
def test_the_posterior_matches_weighted_prior_draws(name):
    prior = fb.Table(ROWS, COLUMNS, **PRIORS[name])
    posterior, draws = prior.update_counts(COUNTS, rng=0), prior.with_draws(30_000, rng=1)
    masses = draws.mass().draws
    weights = np.exp(special.xlogy(COUNTS, masses / np.outer(ROWS, COLUMNS)).sum(axis=(1, 2)))
    shares = weights / weights.sum()

    def summaries(of):
        flat = of.mass().draws.reshape(len(of), -1)
        return np.hstack([flat, flat**2, of._tables.hyper])

    values, law = summaries(draws), posterior._answer(summaries(posterior))
    expected = shares @ values
    error = np.sqrt(shares**2 @ (values - expected) ** 2)
    assert posterior.diagnostics.converged
    assert_within(law.mean(), expected, np.hypot(law.mcse, error), 4.5)
    error = np.hypot(posterior.log_evidence_error, np.linalg.norm(shares))
    assert_within(posterior.log_evidence, np.log(weights.mean()), error, 4)


def test_many_data_give_the_normal_limit():
    truth = np.array([[8, 3, 1], [2, 9, 4], [1, 2, 10]]) / 40
    size = 4 * 10**8
    posterior = fb.Table(truth.sum(1), truth.sum(0)).update_counts(np.rint(size * truth), rng=0)
    moves = np.kron(*2 * [np.diff(np.eye(3), axis=0)])
    covariance = moves.T @ np.linalg.inv(size * moves / truth.ravel() @ moves.T) @ moves
    sd = np.sqrt(covariance.diagonal()).reshape(3, 3)
    assert_mean(posterior.mass(), truth)
    assert_within(posterior.mass().std() / sd, 1, 1 / np.sqrt(2000))


@settings(max_examples=12)
@given(st.integers(1, 4), st.integers(1, 5), st.tuples(st.booleans(), st.booleans()), st.data())
def test_every_draw_has_the_margins_and_the_zeros(rows, columns, ordered, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    zeros = rng.random((rows, columns)) < 0.25
    zeros[0, 0] = False
    truth = rng.gamma(0.7, size=zeros.shape) * ~zeros
    truth /= truth.sum()
    prior = fb.Table(truth.sum(1), truth.sum(0), ordered=ordered, zeros=zeros)
    counts = rng.multinomial(40, truth.ravel()).reshape(truth.shape)
    for table in prior.with_draws(200, rng=0), prior.update_counts(counts, draws=20, rng=0):
        masses = table.mass().draws
        assert masses.min() >= 0 and not masses[:, zeros].any()
        assert np.abs(masses.sum(axis=2) - truth.sum(1)).max() < 1e-10
        assert np.abs(masses.sum(axis=1) - truth.sum(0)).max() < 1e-10


def test_perfect_dependence_is_learned():
    posterior = fb.Table([1, 1, 1], [1, 1, 1], ordered=True).update_counts(70 * np.eye(3), rng=0)
    assert posterior.diagnostics.converged and np.trace(posterior.mass().mean()) > 0.98


def test_an_older_table_is_the_centre():
    older = np.array([[30, 2, 9], [4, 25, 3], [11, 1, 40]])
    prior = fb.Table(older.sum(1), older.sum(0), center=7 * older)
    assert np.abs(prior.counts().median() - older).max() < 1
    sample = np.rint(0.8 * older)
    plain = fb.Table(older.sum(1), older.sum(0)).update_counts(sample, rng=0)
    assert prior.update_counts(sample, rng=0).log_evidence > plain.log_evidence + 3


def test_seeds_threads_and_updating_again():
    prior = fb.Table(ROWS, COLUMNS, ordered=True)
    once = prior.update_counts(COUNTS + 1, rng=0, threads=1, draws=400)
    twice = prior.update_counts(COUNTS, draws=1).update_counts(
        0 * COUNTS + 1, rng=0, threads=3, draws=400
    )
    np.testing.assert_array_equal(once.mass().draws, twice.mass().draws)
    assert len(once) == 1600 and (once[0].mass() != once[400].mass()).all()
