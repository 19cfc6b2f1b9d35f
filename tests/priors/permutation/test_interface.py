import math
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_mean, assert_within

import frechetbayes as fb
from frechetbayes.draws.grid import even_edges
from frechetbayes.draws.intervals import Observations
from frechetbayes.priors.permutation import sampler
from frechetbayes.priors.permutation.chains import Plan
from frechetbayes.priors.permutation.draws import MixtureDraws
from frechetbayes.priors.permutation.model import Model, learned_concentration

B = fb.PermutationMixture(2, concentration=2)
concentrations = st.floats(-4, 6).map(lambda power: 10**power)
mallows_parameters = st.sampled_from([None, 0]) | st.floats(-300, 300)

#: For data that a coarse grid or a uniform margin cannot hold, on purpose.
misfit = pytest.mark.filterwarnings("ignore::frechetbayes.warnings.ModelWarning")


def assert_uniform_margins(masses):
    k = masses.shape[-1]
    assert (masses >= 0).all()
    for axis in (1, 2):
        np.testing.assert_allclose(k * masses.sum(axis), 1, rtol=0, atol=1e-12)


def gaussian(n, correlation):
    a, b = np.random.default_rng(0).standard_normal((2, n))
    return stats.norm.cdf(a), stats.norm.cdf(correlation * a + math.sqrt(1 - correlation**2) * b)


@given(st.integers(1, 40), st.none() | concentrations, mallows_parameters)
def test_prior_draws_have_their_margins(k, concentration, mallows):
    prior = fb.PermutationMixture(k, concentration, mallows)
    assert_uniform_margins(prior.with_draws(10 if mallows == 0 else 2, rng=0).mass().draws)


@given(
    st.integers(1, 12),
    st.none() | concentrations,
    mallows_parameters,
    st.integers(0, 7),
    st.integers(0, 2**32),
)
def test_posterior_draws_have_their_margins(k, concentration, mallows, digits, seed):
    rng = np.random.default_rng(seed)
    digits = min(digits, 3) if (concentration or 0) > 300 else digits
    table = rng.multinomial(10**digits, rng.dirichlet(np.full(k * k, 0.3))).reshape(k, k)
    low, high = (concentration,) * 2 if concentration else learned_concentration(k, mallows)
    model = Model(k, low, high, mallows=mallows)
    plan = Plan.choose(model, model.count(Observations.of_table(table, *[even_edges(k)] * 2)))
    if plan.sampler == "importance":
        chain = plan.warm(1, rng, 1)
    else:
        chain = plan.start(1, rng, 1)
        chain.warm_up(15 if model.symmetric else 4, None)
    for partition in chain.run([2], 1, [], True, None)[0][0]:
        assert_uniform_margins(MixtureDraws.given(plan.model, partition, 2, rng).cells())


@pytest.mark.parametrize(("k", "alpha"), [(3, 1e-4), (9, 2.0), (12, 3000.0), (20, 1e6)])
def test_the_prior_has_its_moments(k, alpha):
    prior = fb.PermutationMixture(k, alpha).with_draws(1000, rng=0)
    rho, cell = prior.spearman_rho().draws, k * prior.mass().draws[:, 0, 1]
    variance = (1 - k**-2) ** 2 / ((k - 1) * (alpha + 1))
    assert_within(np.mean(rho**2), variance, stats.sem(rho**2), 4)
    if alpha > 1:
        assert stats.kstest(cell, stats.beta(alpha / k, alpha - alpha / k).cdf).pvalue > 1e-4


@pytest.mark.parametrize("k", [4, 7, {3: 0.5, 6: 0.5}])
@pytest.mark.parametrize("concentration", [3.0, None])
def test_the_components_make_the_draw(k, concentration):
    draw = fb.PermutationMixture(k, concentration).update(*gaussian(12, 0.7), draws=5, rng=0)[3]
    permutations, weights = draw.components()
    assert len(np.unique(permutations, axis=0)) == len(weights)
    assert (np.diff(weights) <= 0).all()
    rebuilt = fb.Checkerboard.from_permutations(permutations, weights)
    np.testing.assert_allclose(rebuilt.mass(), draw.mass(), atol=1e-14)


@pytest.mark.parametrize("concentration", [20.0, None])
def test_the_weights_make_the_mean_masses(concentration):
    post = fb.PermutationMixture(6, concentration).update(*gaussian(30, 0.7), rng=0)
    assert_mean(post.mass(), fb.permutations.mass(6, post.permutation_weights()))


@misfit
def test_weights_that_have_not_converged_say_so():
    post = fb.PermutationMixture(8, 8.0).update(*gaussian(300_000, 0.3), draws=400, rng=0)
    assert post.diagnostics.converged
    with pytest.warns(fb.ConvergenceWarning, match="single permutations"):
        post.permutation_weights()


@misfit
def test_a_run_that_cannot_mix_says_so(monkeypatch):
    monkeypatch.setattr(sampler, "CHAIN_WORK", 0)
    with pytest.warns(fb.ConvergenceWarning, match="without converging"):
        post = fb.PermutationMixture(10, mallows=0).update(
            *gaussian(100_000, 0.97), draws=100, rng=0
        )
    assert not post.diagnostics.converged


def test_updating_again_is_one_update_on_all_the_data():
    x, y = gaussian(200, 0.5)
    prior = fb.PermutationMixture(5, 5.0)
    whole, again = prior.update(x, y, rng=1), prior.update(x[:80], y[:80], rng=0)
    table = np.histogram2d(x[80:], y[80:], [even_edges(5)] * 2)[0]
    np.testing.assert_array_equal(
        again.update_counts(table, rng=1).mass().draws, whole.mass().draws
    )


@pytest.mark.parametrize("prior", [fb.PermutationMixture(6), fb.PermutationMixture({2: 1, 5: 1})])
def test_the_thread_count_and_copying_change_nothing(prior):
    one, three = (prior.update(*gaussian(40, 0.5), draws=50, rng=0, threads=t) for t in (1, 3))
    copied = pickle.loads(pickle.dumps(three))
    np.testing.assert_array_equal(one.spearman_rho().draws, copied.spearman_rho().draws)
    assert (one.log_evidence, one.k_probabilities) == (copied.log_evidence, copied.k_probabilities)


@misfit
def test_a_posterior_does_not_keep_its_observations():
    x, y = gaussian(300_000, 0.3)
    fb.PermutationMixture(4, 8.0).update(x[:9], y[:9], rng=0)
    tracemalloc.start()
    post = fb.PermutationMixture(4, 8.0).update(x, y, rng=0)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert post.diagnostics.converged
    assert held < x.nbytes / 2


@pytest.mark.parametrize(
    ("x", "y", "mean"),
    [
        ([0.2, 0.8, 0.2, 0.2], [0.3, 0.9, 0.3, 0.3], 5 / 6),
        ([0, 1, 0], [0, 1, 1], 3 / 5),
        ((np.arange(200) + 0.5) / 200, (np.arange(200) + 0.5) / 200, 201 / 202),
        ((np.arange(200) + 0.5) / 200, 1 - (np.arange(200) + 0.5) / 200, 1 / 202),
        ([0.2], [0.3], 2 / 3),
        ([], [], 1 / 2),
    ],
)
@misfit
def test_the_two_by_two_model_is_conjugate(x, y, mean):
    post = B.update(x, y, rng=0)
    assert post.permutation_weights()[0] == pytest.approx(mean)
    assert_mean(post.cdf(0.5, 0.5), mean / 2)


@misfit
def test_perfect_dependence_stays_within_the_grid():
    u = (np.arange(200) + 0.5) / 200
    post = fb.PermutationMixture(4).update(u, u, rng=0)
    assert post.diagnostics.converged
    assert 0.9 < post.spearman_rho().mean() <= post.spearman_rho().draws.max() <= 0.9375 + 1e-12
    assert post.kendall_tau().draws.max() <= 0.75 + 1e-12


def test_an_atom_enters_as_a_rectangle():
    """X = 1 covers (1/e, 2/e]; the likelihood of one point is linear in the diagonal's mass."""
    post = fb.Joint(B, margins=(stats.poisson(1), stats.uniform())).update([1], [0.2], rng=0)
    share = (0.5 - 1 / math.e) * math.e
    assert_mean(post.copula.cdf(0.5, 0.5), (1 + share) / 6)


def test_the_default_finds_the_size_of_a_checkerboard():
    truth = fb.Checkerboard.from_permutations([[0, 2, 4, 1, 3], [1, 0, 2, 3, 4]], [0.6, 0.4])
    post = fb.PermutationMixture().update(truth.rvs(150, rng=0), rng=0)
    assert post.k_probabilities[5] > 0.99
    assert post.permutation_weights([0, 2, 4, 1, 3]) == pytest.approx(0.6, abs=0.12)
    assert post[0].mass().shape == (5, 5)


@misfit
def test_the_default_does_not_take_ranks_for_one_permutation():
    x, y = gaussian(40, 0.3)
    post = fb.Joint(fb.PermutationMixture(), margins=(fb.Empirical(x), fb.Empirical(y))).update(
        x, y, rng=0
    )
    assert post.k_probabilities.get(40, 0) < 0.01


def test_laws_of_k():
    assert max(fb.PermutationMixture().k_probabilities) == 64
    default = fb.PermutationMixture(mallows=0).k_probabilities
    assert fb.PermutationMixture(concentration=2).k_probabilities == default
    assert list(default) == list(range(1, 1001))
    poisson = fb.PermutationMixture(stats.poisson(4, loc=1)).k_probabilities
    assert [poisson[k] for k in (1, 5, 60)] == pytest.approx(
        [default[k] for k in (1, 5, 60)], abs=0, rel=1e-6
    )
    prior = fb.PermutationMixture(stats.randint(2, 5), concentration=lambda k: 2 * k)
    assert prior.k_probabilities == pytest.approx({2: 1 / 3, 3: 1 / 3, 4: 1 / 3})
    assert_mean(prior.concentration, 6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fb.PermutationMixture(0), "k must be at least 1"),
        (lambda: fb.PermutationMixture(1001), "k must be at most 1,000"),
        (lambda: fb.PermutationMixture(2.5), "k must be a whole number"),
        (lambda: fb.PermutationMixture({}), "k must give distinct sizes"),
        (lambda: fb.PermutationMixture({2: -1}), "the probabilities in k"),
        (lambda: fb.PermutationMixture(stats.poisson(3)), "loc=1"),
        (lambda: fb.PermutationMixture(stats.gamma(3)), "whole numbers"),
        (lambda: fb.PermutationMixture(3, 0), "concentration must be positive"),
        (lambda: fb.PermutationMixture(3, 1e12), "concentration must lie between"),
        (lambda: fb.PermutationMixture(3, lambda k: -k), r"concentration\(3\)"),
        (lambda: fb.PermutationMixture(3, mallows=301), "mallows must lie between -300 and 300"),
        (lambda: fb.PermutationMixture(3, mallows=np.nan), "mallows must lie between"),
        (lambda: fb.PermutationMixture(3, mallows=True), "mallows must be one number"),
        (lambda: fb.PermutationMixture.over([[0, 1], [0, 1]]), "row 1 repeats"),
        (lambda: fb.PermutationMixture.over([[0, 1]], [1, 2]), "alpha must be one number or 1"),
        (lambda: fb.PermutationMixture.over([[0, 1]], np.nan), "alpha must lie between"),
        (lambda: fb.PermutationMixture().update_counts([[1]]), "needs a fixed grid"),
        (lambda: fb.PermutationMixture().permutation_weights(), "name the permutations"),
        (lambda: fb.PermutationMixture(11).permutation_weights(), "too many permutations"),
        (lambda: B.permutation_weights([0, 1, 2]), "of length 3"),
        (lambda: B.update_counts([[1e11, 0], [0, 0]]), "at most 10,000,000,000"),
        (lambda: fb.PermutationMixture(30, 1e8).update_counts(np.full((30, 30), 1e6)), "limit"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_rectangle_that_no_listed_permutation_meets():
    joint = fb.Joint(fb.PermutationMixture.over([0, 1, 2, 3]), margins=(stats.uniform(),) * 2)
    with pytest.raises(ValueError, match="none of the listed"):
        joint.update(fb.Interval([0.0], [0.5]), [0.9])
