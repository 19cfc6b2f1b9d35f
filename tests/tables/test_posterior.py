import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb
from frechetbayes.laws.sampled import SampledLaw
from frechetbayes.tables import approximation, inference
from frechetbayes.tables.constraints import summed
from frechetbayes.tables.sampler import Exact


def margin(table, *axes):
    """The totals of an array on some axes, as a Series of the variables "0", "1", ..."""
    levels = [range(table.shape[axis]) for axis in axes]
    index = pd.MultiIndex.from_product(levels, names=list(map(str, axes)))
    return pd.Series(summed(table, axes, table.ndim).ravel(), index)


@pytest.mark.parametrize("counts", [[[9, 0], [2, 7]], [[3000, 1100], [1900, 4000]]])
def test_two_by_two_matches_quadrature(counts):
    prior = fb.Table([0.4, 0.6], [0.5, 0.5])
    posterior, effects = prior.update_counts(counts, rng=0), prior.model.effects()[0]
    # The log odds ratio is normal given the scales of the four cells, and sets the first cell.
    first = 0.4 * special.expit(np.linspace(-25, 25, 40_001))
    cells = np.array([first, 0.4 - first, 0.5 - first, 0.1 + first])
    odds = np.array([1, -1, -1, 1]) @ np.log(cells)
    normals = stats.norm.ppf(stats.qmc.Sobol(5, rng=0).random(2048))
    logs = effects.log_sd[-4:] + effects.loadings[-1] * normals[:, :1]
    sd = np.linalg.norm(np.exp(logs + effects.tails[-4:] * normals[:, 1:]), axis=1)
    density = np.interp(odds, odds[::40], stats.norm.pdf(odds[::40, None], scale=sd).mean(axis=1))
    likelihood = np.ravel(counts) @ np.log(cells / np.array([[0.2], [0.2], [0.3], [0.3]]))
    logs = likelihood + np.log(density * np.gradient(odds))
    chances = special.softmax(logs)
    assert_mean(posterior.mass(), (cells @ chances).reshape(2, 2))
    for level in 0.05, 0.95:
        quantile = np.interp(level, chances.cumsum() - chances / 2, first)
        assert_mean(posterior.apply(lambda t, q=quantile: t.mass()[0, 0] <= q), level)
    assert_within(posterior.log_evidence, special.logsumexp(logs), posterior.log_evidence_error, 4)


ROWS, COLUMNS = np.array([0.2, 0.5, 0.3]), np.array([0.3, 0.1, 0.35, 0.25])
COUNTS = np.array([[4, 0, 0, 0], [1, 1, 5, 0], [0, 0, 1, 4]])
CUBE = np.array([[[4, 1], [2, 3], [1, 1]], [[1, 2], [5, 1], [2, 6]]], float)
OLDER = [[5, 2, 1, 0], [3, 3, 9, 4], [1, 1, 4, 8]]
PRIORS = {
    "unordered": lambda: fb.Table(ROWS, COLUMNS),
    "individuals": lambda: fb.Table(160 * ROWS, 160 * COLUMNS, center=OLDER),
    "ordered": lambda: fb.Table(ROWS, COLUMNS, ordered=True),
    "ordered rows": lambda: fb.Table(ROWS, COLUMNS, ordered=(True, False)),
    "zeros": lambda: fb.Table(ROWS, COLUMNS, zeros=[(0, 3), (2, 0)]),
    "centre": lambda: fb.Table(ROWS, COLUMNS, center=OLDER, ordered=True),
    "estimated": lambda: fb.Table(ROWS, fb.Estimated(COLUMNS, 30), ordered=(False, True)),
    "overlapping": lambda: fb.Table.from_margins([margin(CUBE, 0, 1), margin(CUBE, 1, 2)]),
    "three ways": lambda: fb.Table.from_margins(
        [margin(CUBE, 0), margin(CUBE, 1), fb.Estimated(margin(CUBE, 2, 1), 40)], ordered=["1"]
    ),
}
QUICK = "zeros", "overlapping", "three ways"


def exact(prior, counts):
    model = prior.model
    effects, counts = model.effects(counts.ravel())[0], counts.ravel()[model.cells].astype(float)
    return Exact(approximation.fit(effects, model.random, model.center, counts), counts)


@pytest.mark.parametrize("name", PRIORS)
def test_the_gradient_matches_finite_differences(name):
    prior = PRIORS[name]()
    density = exact(prior, COUNTS.reshape(prior.layout.shape))
    size = density.transport.dimension
    steps = 1e-4 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    values, gradients = density.log_density(
        np.random.default_rng(0).normal(size=size) + steps, 1e-12
    )
    differences = np.subtract(*values[1:].reshape(2, size)) / 2e-4
    np.testing.assert_allclose(gradients[0], differences, atol=1e-5 * np.abs(differences).max())


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in PRIORS],
)
def test_the_posterior_matches_weighted_prior_draws(name):
    prior = PRIORS[name]()
    counts = COUNTS.reshape(prior.layout.shape)
    posterior, draws = prior.update_counts(counts, rng=0), prior.with_draws(30_000, rng=1)
    masses, model = draws.mass().draws.reshape(len(draws), -1), prior.model
    totals = model.random.margins.sums(masses[:3000, model.cells])
    weights, nulls = (
        np.exp(special.xlogy(seen, 12 * tables).sum(axis=1))
        for seen, tables in [
            (counts.ravel(), masses),
            (counts.ravel()[model.cells], inference.independence(model, totals)),
        ]
    )
    shares = weights / weights.sum()

    def summaries(of):
        flat = of.mass().draws.reshape(len(of), -1)
        return np.column_stack([flat, flat**2, *of.hyperparameters.values()])

    values, law = summaries(draws), SampledLaw.of(summaries(posterior), chains=4)
    expected = shares @ values
    error = np.sqrt(shares**2 @ (values - expected) ** 2)
    assert posterior.diagnostics.converged and posterior.diagnostics.method == "mcmc"
    assert_within(law.mean(), expected, np.hypot(law.mcse, error) + 1e-10, 4.5)
    errors = posterior.log_evidence_error, np.linalg.norm(shares), stats.sem(nulls) / nulls.mean()
    evidence = np.log(weights.mean() / nulls.mean())
    assert_within(posterior.log_evidence, evidence, np.linalg.norm(errors), 4)


def test_many_data_give_the_normal_limit():
    truth = np.array([[8, 3, 1], [2, 9, 4], [1, 2, 10]]) / 40
    size = 4 * 10**8
    posterior = fb.Table(truth.sum(1), truth.sum(0)).update_counts(np.rint(size * truth), rng=0)
    moves = np.kron(*2 * [np.diff(np.eye(3), axis=0)])
    covariance = moves.T @ np.linalg.inv(size * moves / truth.ravel() @ moves.T) @ moves
    sd = np.sqrt(covariance.diagonal()).reshape(3, 3)
    assert_mean(posterior.mass(), truth)
    assert_within(posterior.mass().std() / sd, 1, 1 / np.sqrt(2000))


def test_the_variational_fit_is_near_the_exact_posterior():
    rng = np.random.default_rng(0)
    truth = np.exp(rng.normal(0, 0.5, (5, 4, 1)) + rng.normal(0, 0.5, (1, 4, 3)))
    prior = fb.Table.from_margins([margin(truth, axis) for axis in range(3)])
    counts = rng.multinomial(600, truth.ravel() / truth.sum()).reshape(truth.shape)
    quick, chains = (prior.update_counts(counts, rng=0, method=m) for m in ("auto", "mcmc"))
    assert (quick.diagnostics.method, chains.diagnostics.method) == ("variational", "mcmc")
    assert chains.diagnostics.divergences == 0
    ours, theirs = quick.mass(), chains.mass()
    assert np.abs((ours.mean() - theirs.mean()) / theirs.std()).max() < 0.2
    assert np.abs(ours.std() / theirs.std() - 1).max() < 0.15


def test_a_poor_fit_fails_its_check_and_chains_take_over(monkeypatch):
    counts, fit = np.random.default_rng(0).poisson(20, (7, 7)), approximation.fit
    # The fit is shown other counts than the posterior has.
    monkeypatch.setattr(approximation, "fit", lambda *given: fit(*given[:3], given[3][::-1]))
    posterior = fb.Table(np.ones(7), np.ones(7)).update_counts(counts + 15 * np.eye(7, k=3), rng=0)
    assert posterior.diagnostics.method == "mcmc"
    assert posterior.diagnostics.choices["mean_error"] > inference.MOST_MEAN_ERROR


@settings(max_examples=12)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), st.integers(0, 999), st.booleans())
def test_every_draw_has_the_margins_and_the_zeros(shape, seed, replace):
    rng, axes = np.random.default_rng(seed), range(len(shape))
    zeros = rng.random(shape) < 0.2
    zeros.flat[0] = False
    truth = (2 + rng.poisson(20 * rng.gamma(0.7, size=shape))) * ~zeros
    overlaps = [tuple(rng.permutation(axes)[:2]) for _ in range(rng.integers(3))]
    sets = [(axis,) for axis in axes] + overlaps
    ordered = [str(axis) for axis in axes if rng.random() < 0.5]
    prior = fb.Table.from_margins(
        [margin(truth, *own) for own in sets], ordered=ordered, zeros=zeros
    )
    counts = rng.binomial(truth, 0.3)
    posterior = prior.update_counts(counts, replace=replace, draws=20, rng=0)
    for table in prior.with_draws(100, rng=0), posterior:
        masses = table.mass().draws
        assert masses.min() >= 0 and not masses[:, zeros].any()
        for own in sets:
            wanted = summed(truth, own, truth.ndim) / truth.sum()
            assert np.abs(summed(masses, own, truth.ndim) - wanted).max() < 1e-10
    assert replace or (posterior.counts().draws >= counts - 1e-9).all()
    people = posterior.population(rng=0)
    for own in sets:
        wanted = margin(truth, *own)
        seen = people.value_counts(list(map(str, own)))
        assert sorted(seen) == sorted(wanted[wanted > 0])


@pytest.mark.slow
def test_perfect_dependence_is_learned():
    for ordered, size in (True, 3), (False, 10):
        prior = fb.Table(np.ones(size), np.ones(size), ordered=ordered)
        posterior = prior.update_counts(70 * np.eye(size), rng=0)
        assert posterior.diagnostics.converged and np.trace(posterior.mass().mean()) > 0.98


def test_an_unordered_table_keeps_the_strength_of_its_association():
    rng, cuts = np.random.default_rng(0), stats.norm.ppf(np.linspace(0, 1, 61)).clip(-9, 9)
    pairs = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 10_000)
    counts = np.histogram2d(*pairs.T, [cuts, cuts[::4]])[0]
    prior = fb.Table(np.ones(60) / 60, np.ones(15) / 15)
    rho = prior.update_counts(counts, draws=100, rng=0).spearman_rho()
    assert_within(rho.mean(), 6 / np.pi * np.arcsin(0.3) * (1 - 1 / 15**2), rho.std(), 3)


def test_cells_of_a_few_individuals_are_covered():
    rng, shape = np.random.default_rng(0), (10, 10, 8)
    people = rng.multinomial(4000, np.full(800, 1 / 800)).reshape(shape)
    prior = fb.Table.from_margins([margin(people, axis) for axis in range(3)])
    counts = rng.multinomial(500, people.ravel() / 4000).reshape(shape)
    low, high = prior.update_counts(counts, rng=0).counts().interval(0.95)
    assert 0.92 < ((low <= people) & (people <= high)).mean() < 0.99


def test_independent_effects_are_not_taken_for_a_pattern():
    rng = np.random.default_rng(0)
    for shape in (4, 5), (12, 12):
        counts = rng.poisson(100 * np.exp(rng.normal(0, 0.3, shape)))
        prior = fb.Table(counts.sum(1), counts.sum(0))
        assert not prior.model.effects(counts.ravel())[1]


def test_an_older_table_is_the_centre():
    older = np.array([[30, 2, 9], [4, 25, 3], [11, 1, 40]])
    prior = fb.Table(older.sum(1), older.sum(0), center=7 * older)
    assert np.abs(prior.counts().median() - older).max() < 1
    sample = np.rint(0.8 * older)
    plain = fb.Table(older.sum(1), older.sum(0)).update_counts(sample, rng=0)
    assert prior.update_counts(sample, rng=0).log_evidence > plain.log_evidence + 3


def test_an_estimated_margin_is_pooled_with_the_sample():
    survey, counts = np.array([300, 500, 200]), np.array([[90, 110, 50], [90, 110, 50]])
    posterior = fb.Table([1, 1], fb.Estimated(survey, 1000)).update_counts(counts, rng=0)
    shares, pooled = posterior.marginal("columns").mass(), stats.dirichlet(survey + counts.sum(0))
    sd = np.sqrt(pooled.var())
    assert_within(shares.mean(), pooled.mean(), 0.1 * sd, 1.5)
    assert_within(shares.std() / sd, 1, 0.02, 4)


def test_an_unknown_margin_is_post_stratified():
    counts = np.array([[400, 100], [100, 400]])
    with pytest.warns(fb.ModelWarning, match="does not fit the known rows"):
        share = fb.Table([0.8, 0.2], None).update_counts(counts, rng=0).marginal(1).mass()
    assert_within(share.mean()[0], 0.8 * 0.8 + 0.2 * 0.2, 0.001, 3)
    assert_within(share.std()[0] / np.sqrt(0.68 * 0.16 / 500), 1, 0.02, 4)


def test_sampling_without_replacement_leaves_only_the_rest_uncertain():
    people = np.array([[3000, 1000], [2000, 4000]])
    prior = fb.Table(people.sum(1), people.sum(0))
    census = prior.update_counts(people, replace=False, rng=0).counts()
    assert not census.std().any() and census.mean() == pytest.approx(people)
    part, replaced = (
        prior.update_counts(0.75 * people, replace=flag, rng=0).counts() for flag in (False, True)
    )
    assert_within(part.std() / replaced.std(), np.sqrt(1 - 0.75), 0.01, 4)
    with pytest.raises(ValueError, match="has 4,001 of rows 0, whose total is 4,000"):
        prior.update_counts([[3001, 1000], [1900, 4000]], replace=False)


def test_margins_that_allow_no_whole_table_give_the_nearest():
    halves = np.full((2, 2, 2), 0.5)
    # Each of the three margins is whole, but the zeros leave only a table of halves.
    cube = np.zeros((2, 2, 2, 2)) + (np.indices((2, 2, 2, 2)).sum(axis=0) % 2 == 0) * halves
    sets = [(i, j) for i in range(4) for j in range(i + 1, 4)]
    prior = fb.Table.from_margins([margin(cube, *own) for own in sets], zeros=cube == 0)
    with pytest.warns(fb.ModelWarning, match="this is the nearest"):
        assert len(prior.with_draws(1).population(rng=0)) == 4


def test_large_draws_are_packed_and_keep_their_margins(monkeypatch, tmp_path):
    counts = np.random.default_rng(0).poisson(6, (12, 9))
    prior = fb.Table(np.ones(12) / 12, np.ones(9) / 9, zeros=counts == 1)
    dense = prior.update_counts(counts * (counts != 1), draws=150, rng=0).mass()
    monkeypatch.setattr("frechetbayes.tables.draws.MOST_DENSE", 0)
    posterior = prior.update_counts(counts * (counts != 1), draws=150, rng=0)
    packed = posterior.mass().draws
    assert (np.abs(packed - dense.draws) <= 0.1 * dense.std()).all()
    assert np.abs(packed.sum(axis=2) - 1 / 12).max() < 1e-10
    fb.save(posterior, path := tmp_path / "table.fb")
    np.testing.assert_array_equal(fb.load(path)[-1].mass(), packed[-1])
    assert path.stat().st_size < packed.nbytes / 5


def test_seeds_threads_and_updating_again():
    for counts in 5 * COUNTS + 5, np.tile(COUNTS, (2, 2)):
        prior = fb.Table(counts.sum(1) / counts.sum(), counts.sum(0) / counts.sum(), ordered=True)
        once = prior.update_counts(counts + 1, rng=0, threads=1, draws=400)
        twice = prior.update_counts(counts, draws=1).update_counts(
            0 * counts + 1, rng=0, threads=3, draws=400
        )
        np.testing.assert_array_equal(once.mass().draws, twice.mass().draws)
        assert len(once) == 1600 and (once[0].mass() != once[400].mass()).all()
