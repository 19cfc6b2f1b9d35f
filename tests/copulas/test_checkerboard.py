import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import frechetbayes as fb

D = np.array([[0.4, 0.1], [0.1, 0.4]])


def clayton(u, v):
    return (u**-3.0 + v**-3.0 - 1) ** (-1 / 3)


def test_values_on_the_border_and_in_any_layout():
    copula = fb.Checkerboard(D)
    assert copula.pdf([0, 1, 0], [0, 1, 1]) == pytest.approx([1.6, 1.6, 0.4])
    assert copula.cdf([0.3, 0], [1, 0.7]) == pytest.approx([0.3, 0])
    points = np.asfortranarray([[0.1, 0.2], [0.9, 0.8], [0.3, 0.4]])
    assert copula.pdf(points) == pytest.approx([1.6] * 3)
    assert pickle.loads(pickle.dumps(copula)).cdf(0.3, 0.6) == copula.cdf(0.3, 0.6)


def test_the_masses_are_copied_and_mended():
    mass = D.copy()
    copula = fb.Checkerboard(mass)
    mass[:] = 0
    np.testing.assert_array_equal(copula.mass(), D)
    mended = fb.Checkerboard(np.float32([[0.1, 0.2], [0.3, 0.4]]), [0, 0.3, 1], [0, 0.4, 1]).mass()
    assert mended.sum(axis=1) == pytest.approx([0.3, 0.7], abs=1e-13)


def test_samples_follow_the_masses():
    mass = np.array([[0.2, 0, 0.1], [0.05, 0.35, 0.3]])
    copula = fb.Checkerboard(mass, [0, 0.3, 1], [0, 0.25, 0.6, 1])
    u, v = copula.rvs(100_000, rng=0).T
    counts, wanted = np.histogram2d(u, v, 20, [[0, 1], [0, 1]])[0], 100_000 * copula.mass(20)
    possible = wanted > 1e-6
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], wanted[possible]).pvalue > 1e-3


@given(st.integers(1, 70), st.integers(1, 400), st.sampled_from([0.05, 1]), st.integers(0, 99))
def test_birkhoff_rebuilds_the_masses(k, size, shape, seed):
    rng = np.random.default_rng(seed)
    weights = rng.gamma(shape, size=size) + 1e-300
    copula = fb.Checkerboard.from_permutations(fb.permutations.random(k, size, rng=rng), weights)
    permutations, weights = copula.birkhoff()
    assert len(weights) <= (k - 1) ** 2 + 1
    assert weights[-1] > 0 and np.all(np.diff(weights) <= 0) and weights.sum() == pytest.approx(1)
    rebuilt = fb.Checkerboard.from_permutations(permutations, weights)
    np.testing.assert_allclose(rebuilt.mass(), copula.mass(), atol=1e-13, rtol=0)


def test_birkhoff_makes_no_terms_of_rounding():
    assert len(fb.Checkerboard(np.full((7, 7), 1 / 49)).birkhoff()[1]) == 7
    assert len(fb.Checkerboard.from_copula(fb.Countermonotone(), 30).birkhoff()[1]) == 1
    assert len(fb.Checkerboard.from_copula(lambda u, v: max(u + v - 1, 0), 30).birkhoff()[1]) == 1


@pytest.mark.parametrize("k", [2, 3, 6])
@pytest.mark.parametrize("source", [clayton, np.minimum])
def test_a_checkerboard_is_within_the_sharp_wasserstein_bound(source, k):
    ot = pytest.importorskip("ot")
    fine = 24
    centres = (np.indices((fine, fine)).reshape(2, -1).T + 0.5) / fine
    original = fb.Checkerboard.from_copula(source, fine).mass().ravel()
    coarse = fb.Checkerboard.from_copula(source, k).mass(fine).ravel()
    squared = ot.dist(centres, centres)
    w1, w2 = ot.emd2(original, coarse, squared**0.5), ot.emd2(original, coarse, squared) ** 0.5
    # Both laws are uniform within the fine cells, so moving their centres bounds the true cost.
    assert w1 <= w2 <= 1 / (np.sqrt(3) * k)
    if source is np.minimum:
        assert w1 >= 0.95 / (3 * np.sqrt(2) * k)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Checkerboard([0.5, 0.5]), "rows and columns"),
        (lambda: fb.Checkerboard(2 * D), "sum to 1, not 2"),
        (lambda: fb.Checkerboard([[0.6, -0.1], [-0.1, 0.6]]), r"-0.1 at position \(0, 1\)"),
        (lambda: fb.Checkerboard([[0.1, 0.2], [0.4, 0.3]]), "row 0 sums to 0.3 and is 0.5 wide"),
        (lambda: fb.Checkerboard(D, [0, 1]), "x_edges must have 3 values"),
        (lambda: fb.Checkerboard(D, None, [0, 0.5, 2]), "y_edges must run from 0 to 1"),
        (lambda: fb.Checkerboard(D, [0, np.nan, 1]), "x_edges must rise"),
        (lambda: fb.Checkerboard([[0.5, 0.5]]).birkhoff(), "equal cells"),
        (lambda: fb.Checkerboard.from_permutations([[0, 1]], [1, 2]), "one value for each"),
        (lambda: fb.Checkerboard.from_permutations([0, 1], 0), "not all be 0"),
        (lambda: fb.Checkerboard.from_copula(clayton, 10**6), "k must be at most"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
