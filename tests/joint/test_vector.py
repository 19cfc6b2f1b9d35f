import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_mean, assert_within

import frechetbayes as fb

D = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
NORMAL = stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])
REGISTER = np.random.default_rng(0).poisson(2, (300, 2)) / 10
LAWS = {
    "normal": NORMAL,
    "independent": [stats.expon(), stats.bernoulli(0.3)],
    "sampled": stats.multivariate_t([0, 0], df=8),
    "register": REGISTER,
}
FIRST_ABOVE = {
    "normal": stats.norm.sf(0.25),
    "independent": np.exp(-0.25),
    "sampled": stats.t(8).sf(0.25),
    "register": np.mean(REGISTER[:, 0] > 0.25),
}


def total(x):
    return x.sum(axis=1)


def prior(vector, y=None):
    return fb.Joint(fb.PermutationMixture(2, concentration=2), (vector, y or stats.norm()))


@pytest.mark.parametrize("name", LAWS)
def test_every_draw_keeps_both_margins(name):
    joint = prior(fb.Vector(LAWS[name], total)).with_draws(200, rng=0)
    law = joint.probability([lambda x, y: x[:, 0] > 0.25, lambda x, y: y > 0.3])
    assert_mean(law, [FIRST_ABOVE[name], stats.norm.sf(0.3)])
    assert law.std()[0] < 1e-12
    assert law.std()[1] < 1e-4
    assert law.mcse.max() < 3e-3


def test_expectations_match_closed_forms():
    joint = fb.Joint(D, (fb.Vector(NORMAL, [1, 1]), stats.norm()))
    # E[X0 | S] = S / 2, S has variance 3, and each sign agrees with the other with chance 0.8.
    expected = np.sqrt(3) / 2 * 0.6 * 2 / np.pi
    assert joint.expect(lambda x, y: x[:, 0] * y) == pytest.approx(expected, rel=3e-3)
    assert joint.probability(lambda x, y: (total(x) > 0) & (y > 0)) == pytest.approx(0.4, rel=3e-3)
    assert joint.conditional_cdf(0, x=[[1, 2], [-3, 1]]) == pytest.approx([0.2, 0.8])


def test_a_register_is_summed_exactly_with_its_ties():
    vector = fb.Vector([[0, 1], [1, 0], [2, 2], [-1, 0]], total)
    joint = fb.Joint(D, (vector, stats.bernoulli(0.5)))
    # The two rows with the score 1 share the middle half of the first axis.
    assert joint.conditional_mean(x=[[0, 1], [1, 0], [2, 2]]) == pytest.approx([0.5, 0.5, 0.8])
    assert joint.expect(lambda x, y: x[:, 0] * y) == pytest.approx((0.5 + 2 * 0.8 - 0.2) / 4)


def test_the_tail_of_y_is_integrated_or_found_to_diverge():
    def mean(index):
        joint = fb.Joint(fb.Independence(), (fb.Vector(NORMAL, total), stats.pareto(index)))
        return joint.expect(lambda x, y: y + x[:, 0])

    assert mean(1.13) == pytest.approx(1.13 / 0.13, rel=3e-3)
    assert mean(0.9) == np.inf


@pytest.mark.parametrize("name", LAWS)
def test_samples_keep_both_margins_and_give_back_the_copula(name):
    vector = fb.Vector(LAWS[name], total)
    rows = fb.Joint(D, (vector, stats.norm())).rvs(3000, rng=1)
    assert rows.shape == (3000, 3)
    assert_within(np.mean(rows[:, 0] > 0.25), FIRST_ABOVE[name], 0.5 / np.sqrt(3000))
    assert stats.kstest(rows[:, 2], "norm").pvalue > 1e-4
    post = prior(vector).update(rows, rng=0, draws=100)
    assert_within(post.spearman_rho().mean(), 0.45, post.spearman_rho().std())
    assert post.predictive().rvs(1, rng=0).shape == post[0].rvs(1, rng=0).shape == (1, 3)


def test_the_error_of_a_tabulated_score_is_counted():
    # Two exponential variables sum to a gamma variable, which gives the exact answer.
    vector = fb.Vector([stats.expon(), stats.expon()], total)
    at = np.array([[0.1, 0.2], [1.0, 0.7], [3.0, 2.0]])
    error = vector.level_error(total(at))
    assert_within(vector.score_margin.cdf(total(at)), stats.gamma(2).cdf(total(at)), error)
    assert 0 < error.max() < 5e-4
    joint = fb.Joint(fb.Series.legendre([0.9]), (vector, stats.norm())).update(
        at, [-1, 0, 1], rng=0
    )
    plain = joint.by_score.conditional_cdf(0.0, x=total(at))
    assert np.all(joint.conditional_cdf(0.0, x=at).mcse > plain.mcse)


@pytest.mark.parametrize("margin", [None, "random"])
def test_y_may_have_a_random_or_unknown_margin(margin):
    vector = fb.Vector(NORMAL, total)
    rows = fb.Joint(D, (vector, stats.norm())).rvs(100, rng=2)
    margin = margin and fb.DirichletProcess(1, stats.norm())
    post = fb.Joint(D, (vector, margin)).update(rows[:, :2], rows[:, 2], rng=0, draws=100)
    law = post.probability(lambda x, y: (total(x) > 0) & (y > 0))
    assert_within(law.mean(), 0.4, law.std())
    assert law.std() > 0.01


def test_frames_are_read_by_label():
    register = pd.DataFrame(REGISTER, columns=["age", "size"])
    joint = prior(fb.Vector(register, pd.Series({"size": 0.3, "age": 1.0})))
    x, y = register.iloc[:40], pd.Series(np.random.default_rng(3).normal(size=40))
    clean = prior(fb.Vector(REGISTER, [1.0, 0.3])).update(x.to_numpy(), y.to_numpy(), rng=0)
    labelled = joint.update(x[["size", "age"]], y[::-1], rng=0)
    np.testing.assert_array_equal(labelled.spearman_rho().draws, clean.spearman_rho().draws)
    row = register.iloc[7]
    assert (
        labelled.conditional_cdf(0, x=row[::-1]).mean()
        == clean.conditional_cdf(0, x=REGISTER[7]).mean()
    )
    with pytest.raises(ValueError, match="one column 'age'"):
        joint.update(x.rename(columns={"age": "years"}), y)


def test_bad_input_is_named():
    joint = prior(fb.Vector(NORMAL, total))
    with pytest.raises(ValueError, match="2 coordinates"):
        joint.update(np.zeros((5, 3)), np.zeros(5))
    with pytest.raises(ValueError, match="x has a missing value at position 1"):
        joint.update([[0, 0], [np.nan, 1]], [0, 1])
    with pytest.raises(ValueError, match="one number for each row"):
        fb.Vector(NORMAL, lambda x: x[0])
    with pytest.raises(TypeError, match="one coordinate"):
        fb.Vector(stats.norm(), total)
    with pytest.raises(TypeError, match=r"by_score\.cdf"):
        joint.cdf([0, 0], 0)
    with pytest.raises(TypeError, match="y given x"):
        joint.conditional_mean(y=0)
    with pytest.raises(TypeError, match=r"only margins\[0\]"):
        fb.Joint(D, (stats.norm(), fb.Vector(NORMAL, total)))
