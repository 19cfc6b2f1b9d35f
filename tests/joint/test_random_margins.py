"""The posterior from the pairs, against exact posteriors."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within, reference_cases

import frechetbayes as fb
from frechetbayes.inference.gibbs import sampler

D = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
NORMAL, UNIFORM = stats.norm(), stats.uniform()


def law(spec):
    if spec["family"] == "uniform":
        return stats.uniform(spec["low"], spec["high"] - spec["low"])
    if spec["family"] == "normal":
        return stats.norm(spec["mean"], spec["sd"])
    return stats.expon(scale=1 / spec["rate"])


def fgm(theta):
    return lambda u, v: u * v * (1 + theta * (1 - u) * (1 - v))


def copula(spec):
    family = spec["family"]
    if family == "independence":
        return fb.Independence()
    if family == "fgm":
        return fgm(spec["theta"])
    if family == "fgm_uniform":
        odd = [lambda t: 1 - 2 * t]
        return fb.Series(odd, odd, [stats.uniform(spec["low"], spec["high"] - spec["low"])])
    if family == "clayton":
        return lambda u, v: (u ** -spec["theta"] + v ** -spec["theta"] - 1) ** (-1 / spec["theta"])
    pv = pytest.importorskip("pyvinecopulib")
    return pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[spec["rho"]]]))


def assert_sd(answer, expected):
    # The squared deviations have the autocorrelation of their own chain.
    squares = (answer.draws - answer.mean()) ** 2
    batches = squares.reshape(40, -1, *answer.shape).mean(axis=1)
    assert_within(squares.mean(axis=0), np.square(expected), stats.sem(batches))


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            case, id=case["id"], marks=[pytest.mark.slow] * ("theta_mean" in case["expected"])
        )
        for (case,), *_ in reference_cases("copula_dirichlet_pairs")
    ],
)
def test_reference(case):
    inputs, expected = case["inputs"], case["expected"]
    margins = law(inputs["mu"]), fb.DirichletProcess(inputs["c"], law(inputs["nu"]))
    prior = fb.Joint(copula(inputs["copula"]), margins)
    draws = 400 if "theta_mean" in expected else 1000  # a random copula is dearer
    posterior = prior.update(inputs["x"], inputs["y"], draws=draws, rng=0)
    x, y = np.transpose(inputs["points"])
    assert posterior.diagnostics.converged
    assert_mean(posterior.margins[1].cdf(y), expected["G_mean"])
    assert_sd(posterior.margins[1].cdf(y), expected["G_sd"])
    assert_mean(posterior.cdf(x, y), expected["F_mean"])
    assert_mean(prior.update(y=inputs["y"]).margins[1].cdf(y), expected["G_mean_given_y_only"])
    if "theta_mean" in expected:
        assert_mean(posterior.spearman_rho(), expected["theta_mean"] / 3)
    evidence = posterior.log_evidence
    assert_within(evidence, expected["log_evidence_x_given_y"], posterior.log_evidence_error)
    assert posterior.log_evidence_error < 0.05


def sample(n, seed=0, copula=D):
    return fb.Joint(copula, (NORMAL, NORMAL)).rvs(n, rng=seed).T


def rank_posterior(x, y):
    """The mean diagonal mass and the evidence of a 2 × 2 grid, summed over both cuts."""
    n = len(x)
    table = np.zeros((n + 1, n + 1))
    table[stats.rankdata(x).astype(int), stats.rankdata(y).astype(int)] = 1
    cuts = np.arange(n + 1)
    on = n - np.add.outer(cuts, cuts) + 2 * table.cumsum(axis=0).cumsum(axis=1)
    prior = stats.binom.logpmf(cuts, n, 0.5)
    logs = np.add.outer(prior, prior) + special.betaln(1 + on, 1 + n - on) + n * np.log(2)
    return (special.softmax(logs) * (1 + on) / (2 + n)).sum(), special.logsumexp(logs)


@pytest.mark.slow
def test_a_random_copula_under_the_exact_rank_likelihood():
    # The dependence is strong enough for the margins to be moved together.
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.85], [0.85, 1]], 16).T
    prior = fb.Joint(fb.PermutationMixture(2, concentration=2), (None, None))
    posterior, (mean, evidence) = (
        prior.update(x, -y, draws=400, rng=0),
        rank_posterior(x, -y),
    )
    assert_mean(posterior.spearman_rho(), 0.75 * (2 * mean - 1))
    assert_within(posterior.log_evidence, evidence, posterior.log_evidence_error)
    np.testing.assert_array_equal(posterior.copula.mass().draws, posterior.mass().draws)


@pytest.mark.slow
def test_a_random_grid_size_is_weighed_under_moving_margins():
    x, y = sample(12, 3)
    prior = fb.Joint(fb.PermutationMixture({1: 0.5, 2: 0.5}, concentration=2), (None, None))
    posterior, (mean, evidence) = prior.update(x, y, draws=400, rng=0), rank_posterior(x, y)
    error = posterior.log_evidence_error
    assert_within(posterior.log_evidence, np.logaddexp(0, evidence) - np.log(2), error)
    rho, expected = posterior.spearman_rho(), special.expit(evidence) * 0.75 * (2 * mean - 1)
    assert_within(rho.mean(), expected, rho.mcse + abs(expected) * error)


@pytest.mark.parametrize(
    "margin", [None, fb.DirichletProcess(None, NORMAL), fb.PolyaTree(NORMAL, depth=9)], ids=repr
)
def test_classes_give_the_posterior_of_the_grouped_data(margin, monkeypatch):
    monkeypatch.setattr(sampler, "MOST_EXACT_ROWS", 100)
    x, y = sample(200)
    posterior = fb.Joint(D, (NORMAL, margin)).update(x, y, draws=400, rng=0)
    assert "in 8 classes" in " ".join(str(posterior.summary()).split())
    with pytest.warns(fb.ModelWarning, match="contradict"):
        alone = fb.Joint(fb.Independence(), (NORMAL, margin)).update(x, y, draws=2000, rng=1)
    # The tails of an unknown margin are drawn afterwards.
    alone, drawn = (getattr(p.batch.y, "body", p.batch.y) for p in (alone, posterior))
    ends = class_ends(drawn, np.sort(y))
    levels = np.pad(alone.cdf(ends[None]), ((0, 0), (1, 1)), constant_values=(0, 1))
    lower = np.clip((0.5 - levels[:, :-1]) / np.maximum(np.diff(levels), 1e-300), 0, 1)
    lower = lower[:, np.searchsorted(ends, y)]
    shares = special.softmax(np.log(0.4 + 1.2 * np.where(x <= 0, lower, 1 - lower)).sum(axis=1))
    mean, law = shares @ levels[:, 1:-1], posterior._law(drawn.cdf(ends[None]))
    error = np.sqrt(shares**2 @ (levels[:, 1:-1] - mean) ** 2)
    assert_within(law.mean(), mean, np.hypot(error, law.mcse))


def class_ends(draws, ordered):
    """The values at which the draws keep their cdf."""
    knots = draws._knots[1:-1]
    if hasattr(draws, "_tree"):
        return NORMAL.ppf(draws._tree.edges[knots])
    return ordered[
        np.unique(np.searchsorted(draws._line.places, knots).clip(1, len(ordered) - 1)) - 1
    ]


def test_a_wrong_fixed_copula_biases_the_margin_as_theory_says():
    pv, n = pytest.importorskip("pyvinecopulib"), 1000
    x, y = NORMAL.ppf(stats.qmc.Halton(2, rng=0).random(n)).T
    wrong = pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[0.8]]))
    prior = fb.Joint(wrong, (NORMAL, fb.DirichletProcess(1, NORMAL)))
    with pytest.warns(fb.ModelWarning):
        posterior = prior.update(x, y, draws=400, rng=0)
    law, t = posterior.margins[1].cdf([-1, 0, 1]), np.array([-1, 0, 1])
    assert_within(law.mean(), special.ndtr(np.sqrt(1 - 0.8**2) * t), law.std(), 1)


@pytest.mark.parametrize(
    ("copula", "margins"),
    [
        (fb.PermutationMixture(2, 2), (None, None)),
        (D, (fb.PolyaTree(NORMAL, 0.01, depth=8), fb.DirichletProcess(1, NORMAL))),
    ],
    ids=["prior", "fixed"],
)
def test_a_grid_that_only_approximates_the_data_does_not_pin_the_margins(copula, margins):
    n, rho = 4000, 0.7
    pairs = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], n)
    with pytest.warns(fb.ModelWarning, match="contradict"):
        posterior = fb.Joint(copula, margins).update(pairs, draws=400, rng=0)
    assert posterior.diagnostics.method == "cut"
    assert posterior.diagnostics.converged and "its own values alone" in posterior.summary()
    levels = posterior.cdf([0, np.inf], [np.inf, 0])
    assert_mean(levels, (pairs <= 0).mean(axis=0))
    assert levels.std() == pytest.approx(0.5 / np.sqrt(n), rel=0.1)
    # The sampling theory of the two shares, and of Blomqvist's beta.
    beta = 2 / np.pi * np.arcsin(rho)
    assert np.corrcoef(levels.draws.T)[0, 1] == pytest.approx(beta, abs=0.1)
    if copula is not D:
        found = posterior.spearman_rho()
        assert found.std() == pytest.approx(0.75 * np.sqrt((1 - beta**2) / n), rel=0.1)
        assert_within(found.mean(), 0.75 * beta, found.std(), 3)


RANDOM = [
    fb.DirichletProcess(None, NORMAL),
    fb.PitmanYor(1, 0.3, NORMAL),
    fb.PolyaTree(NORMAL, depth=6),
    None,
]


@settings(max_examples=10)
@given(
    margin=st.sampled_from(RANDOM),
    known=st.sampled_from([stats.poisson(2), stats.expon()]),
    y=st.lists(st.sampled_from([-1.0, 0.0, 0.25, 3.0]), min_size=1, max_size=6),
    paired=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_every_draw_has_the_known_margin(margin, known, y, paired, seed):
    prior, t = fb.Joint(D, (known, margin)), np.array([0, 0.5, 1, 3, 9])
    x = known.rvs(len(y), random_state=seed % 2**32) if paired or margin is None else None
    posterior = prior.update(x, y, draws=10, rng=seed)
    np.testing.assert_allclose(posterior.cdf(t, np.inf).draws - known.cdf(t), 0, atol=1e-10)
    np.testing.assert_allclose(posterior[3].sf(t, -np.inf), known.sf(t), atol=1e-10)


@pytest.mark.parametrize("margin", RANDOM, ids=repr)
def test_updating_again_equals_one_update_in_any_row_order(margin):
    x, y = np.array([[0.3, -1, 0.3, 2, 0.1], [2, 5, 5, 9, 5]]) / 4
    prior = fb.Joint(D, (NORMAL, margin))
    once = prior.update(x, y, draws=20, rng=1)
    twice = prior.update(x[:2:-1], y[:2:-1], draws=1).update(x[:3], y[:3], draws=20, rng=1)
    for posterior in (twice, pickle.loads(pickle.dumps(twice))):
        np.testing.assert_array_equal(posterior.cdf(0, y).draws, once.cdf(0, y).draws)


def test_threads_do_not_change_the_draws(monkeypatch):
    monkeypatch.setattr(sampler, "_THREADED_ROWS", 1)
    prior, (x, y) = fb.Joint(D, (None, RANDOM[0])), sample(20)
    one, two = (prior.update(x, y, draws=20, rng=0, threads=t).cdf(0, 0).draws for t in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_under_independence_an_unknown_margin_is_the_bayesian_bootstrap():
    posterior = fb.Joint(fb.Independence(), (None, None)).update([2, 5, 5, 9], [1, 2, 3, 4], rng=0)
    assert stats.kstest(posterior.cdf(5, np.inf).draws, stats.beta(3, 1).cdf).pvalue > 1e-4
    assert_mean(posterior.cdf(2, 2), 1 / 8)
    assert posterior.log_evidence == 0 and posterior.margins == (None, None)


def test_two_equal_random_margins_are_independent():
    margin = fb.DirichletProcess(1, NORMAL)
    x, y = fb.Joint(D, (margin, margin)).margins
    assert abs(np.corrcoef(x.cdf(0).draws, y.cdf(0).draws)[0, 1]) < 5 / np.sqrt(4000)


def test_margins_move_to_where_a_sparse_copula_has_mass():
    x = np.linspace(-2, 0.5, 12)
    prior = fb.Joint(fb.Checkerboard([[0.5, 0], [0, 0.5]]), (NORMAL, None))
    # Nine values of x are below its median, so exactly nine ranks of y are below a half.
    levels = prior.update(x, x**3, draws=400, rng=0).cdf(np.inf, x[[8, 9]] ** 3).draws
    assert (levels[:, 1] > 0.5).all() and (levels[:, 0] < 0.5).mean() > 0.1
    with pytest.raises(ValueError, match="copula gives no mass to"):
        prior.update(x, -x, rng=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Joint(D, (NORMAL, None)).cdf(0, 0), "margin of y is unknown"),
        (lambda: fb.Joint(D, (NORMAL, None)).update(y=[1.0]), "y was given alone"),
        (lambda: fb.Joint(D, (NORMAL, RANDOM[0])).update([1.0, 2.0]), "x was given alone"),
        (lambda: fb.Joint(D, (UNIFORM, RANDOM[0])).pdf(0.5, 0), r"\.copula\.pdf"),
        (
            lambda: fb.Joint(D, (NORMAL, RANDOM[0])).update([0], [0]).margins[1].update([1]),
            "update the Joint posterior",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
