"""Known margins of every kind."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import frechetbayes as fb
from frechetbayes.margins.known import as_margin


class Capped(stats.rv_continuous):
    """An exponential loss with a limit of 1, where it has an atom."""

    def _cdf(self, t):
        return np.where(t < 1, -np.expm1(-t), 1.0)

    def _pdf(self, t):
        return np.where(t < 1, np.exp(-t), 0.0)

    def _ppf(self, q):
        return np.minimum(-np.log1p(-q), 1.0)


LAWS = {
    "frozen": stats.gamma(2.0, scale=3),
    "unfrozen": stats.norm,
    "new": stats.Normal(mu=3, sigma=2),
    "new mixture": stats.Mixture([stats.Normal(), stats.Normal(mu=4)], weights=[0.4, 0.6]),
    "histogram": stats.rv_histogram(([1, 2, 1], [0, 1, 2, 3]), density=False),
    "lattice": stats.poisson(4, loc=0.5),
    "new lattice": stats.Binomial(n=10, p=0.3),
    "listed": stats.rv_discrete(values=([0.1, 0.25, 7], [0.2, 0.5, 0.3])),
    "own class": Capped(a=0, b=2)(),
    "register": fb.Empirical([3, 1, 2, 2], weights=[1, 2, 0.5, 0.5]),
    "two continuous": fb.Mixture([stats.norm(), 1, stats.expon()], [1, 1, 2]),
    "atoms outside": fb.Mixture([-2, stats.uniform(), 0.5, 3], [1, 1, 1, 2]),
    "mixed": fb.Mixture([0, stats.poisson(2), stats.expon()], [1, 1, 2]),
}


@pytest.mark.parametrize("name", LAWS)
@given(level=st.floats(1e-6, 1 - 1e-6))
def test_a_quantile_stands_for_its_level(name, level):
    margin, q = as_margin(LAWS[name], "law"), np.array([level])
    for value in (margin.ppf(q), margin.isf(1 - q)):
        low, high = margin.spans(value)
        assert low - 1e-9 <= q <= high + 1e-9
        assert margin.cdf(value) + margin.sf(value) == pytest.approx(1)
        assert high == low or np.exp(margin.log_density(value)) == pytest.approx(
            high - low, abs=1e-12
        )


def test_the_newer_binomial_is_a_step_function():
    joint = fb.Joint(fb.Independence(), (LAWS["new lattice"], stats.uniform()))
    assert joint.cdf(2.5, 1) == pytest.approx(stats.binom(10, 0.3).cdf(2))


def test_an_atom_in_a_users_own_class_enters_as_a_rectangle():
    joint = fb.Joint(
        fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), (LAWS["own class"], stats.uniform())
    )
    assert joint.pdf([1.0, 0.5], 0.75) == pytest.approx([1.6 / np.e, 0.4 / np.e**0.5])


def test_weights_follow_their_labels():
    values, weights = pd.Series({"a": 1, "b": 2}), pd.Series({"b": 3, "a": 1})
    assert fb.Empirical(values, weights).cdf(1) == 0.25


@pytest.mark.parametrize(
    ("law", "message"),
    [
        ([1, 2, 3], r"margins\[1\] must be a SciPy distribution"),
        (stats.gamma, "lacks its parameters"),
        (stats.Normal, "must be a SciPy distribution"),
        (stats.norm(0, -1), "valid parameters"),
        (stats.norm([0, 1]), "one distribution"),
    ],
)
def test_what_is_no_margin_is_named(law, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.Joint(fb.Independence(), (stats.norm(), law))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "at least one number"),
        (([1, np.nan],), "values has a missing value at position 1"),
        (([1, 2], [1]), "one entry for each"),
        (([1, 2], [1, -1]), "weights must be finite and not negative"),
        (([1, 2], [0, 0]), "must not all be 0"),
    ],
)
def test_a_bad_register_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fb.Empirical(*arguments)
