"""Declared orders and labels, from the data to the answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import frechetbayes as fb

N = stats.norm()
SIZES = ["small", "medium", "large"]
X, NOISE = np.random.default_rng(0).normal(size=(2, 120))
Y = 0.8 * X + 0.6 * NOISE
CODES = np.digitize(X, N.ppf([1 / 3, 2 / 3]))


def categories(codes, labels):
    return pd.Categorical.from_codes(codes, labels, ordered=True)


def fitted(x, margin=None):
    return fb.fit(x, Y, margins=(margin, N), draws=100, rng=0)


@pytest.fixture(scope="module")
def sized():
    return fitted(categories(CODES, SIZES))


@pytest.mark.parametrize(
    "x",
    [
        categories(CODES, [3, 2, 1]),
        pd.cut(X, N.ppf([0, 1 / 3, 2 / 3, 1])),
        pl.Series(np.array(SIZES)[CODES], dtype=pl.Enum(SIZES)),
        2**60 + CODES,
    ],
    ids=["falling", "classes", "polars", "big"],
)
def test_only_the_declared_order_counts(sized, x):
    assert np.array_equal(fitted(x).spearman_rho().draws, sized.spearman_rho().draws)
    assert sized.spearman_rho().mean() > 0.6


def test_labels_under_an_unknown_margin(sized, tmp_path):
    at_most = sized.cdf("medium", np.inf).draws
    assert at_most.mean() == pytest.approx(np.mean(CODES <= 1), abs=0.03)
    assert sized.probability(lambda x, y: x <= "medium").draws == pytest.approx(at_most, abs=2e-3)
    assert (np.diff(sized.conditional_mean(x=SIZES).mean()) > 0).all()
    for coupling in sized[0], sized.predictive():
        assert set(coupling.rvs(200, rng=0)[:, 0]) == set(SIZES)
    assert [text.get_text() for text in sized.plot().axes[0].get_xticklabels()] == SIZES
    assert sized.predictive_check(lambda x, y: y[x == "large"].mean(), rng=0).p_value > 0.02
    fb.save(sized, tmp_path / "sized.fb")
    assert np.array_equal(fb.load(tmp_path / "sized.fb").cdf("medium", np.inf).draws, at_most)


def test_labels_under_a_known_margin():
    census = fb.Empirical(categories([0, 1, 2], SIZES))
    posterior = fb.Joint(fb.Smooth(), (census, N)).update(
        np.array(SIZES)[CODES], Y, draws=100, rng=0
    )
    assert posterior.cdf("small", np.inf).draws == pytest.approx(1 / 3)
    assert posterior.predictive().conditional_ppf(0.5, y=[-3, 3]).tolist() == ["small", "large"]
    with pytest.raises(TypeError, match="not numbers"):
        posterior.expect(lambda x, y: x * y)


def test_falling_numbers_keep_their_values():
    joint = fb.Joint(fb.Comonotone(), (fb.Empirical(categories([0, 1, 1, 2], [30, 20, 0])), N))
    assert joint.expect(lambda x, y: x) == pytest.approx(17.5, rel=1e-4)
    assert joint.conditional_mean(y=-3) == pytest.approx(30)
    assert joint.conditional_ppf(0.5, y=-3) == 30


def test_booleans_combine_and_add():
    posterior = fb.fit(X > 0, Y > 0, draws=100, rng=0)
    both = posterior.probability(lambda x, y: x & y).mean()
    assert both == pytest.approx(np.mean((X > 0) & (Y > 0)), abs=0.04)
    total = posterior.expect(lambda x, y: x + y).mean()
    assert total == pytest.approx(np.mean(X > 0) + np.mean(Y > 0), abs=0.04)
