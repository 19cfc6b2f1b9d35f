"""Bounds over a Fréchet class against closed forms and linear programs."""

import numpy as np
import pytest
from scipy import optimize, stats

import frechetbayes as fb
from frechetbayes.frechet.bounds import FrechetClass

N, U, E, LOMAX = stats.norm(), stats.uniform(), stats.expon(), stats.lomax(2)


def total(*x):
    return sum(x)


@pytest.mark.parametrize(
    ("count", "worst"),
    [(2, 26.28), (3, 45.99), (8, 141.67), pytest.param(648, 12_302, marks=pytest.mark.slow)],
)
def test_the_range_of_the_value_at_risk_of_pareto_risks(count, worst):
    # The best is the greater of one risk's quantile and the sum of the means below theirs.
    best = max(9, count * 0.81 / 0.99)
    bounds = FrechetClass([LOMAX] * count).quantile(total, 0.99)
    assert bounds == pytest.approx((best, worst), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3])
def test_probabilities_invert_the_quantiles(count):
    risks = FrechetClass([LOMAX] * count)
    best, worst = risks.quantile(total, 0.99)
    assert risks.probability(lambda *x: sum(x) > worst)[1] == pytest.approx(0.01, rel=2e-3)
    assert risks.probability(lambda *x: sum(x) <= best)[1] == pytest.approx(0.99, abs=2e-5)


def test_makarov_bounds_of_a_difference_of_normals():
    pair = FrechetClass((stats.norm(1), N))
    assert pair.probability(np.greater) == pytest.approx((2 * N.cdf(0.5) - 1, 1))
    assert pair.quantile(np.subtract, 0.9)[1] == pytest.approx(1 + 2 * N.ppf(0.95))
    assert pair.probability(lambda x, y: x + y > 13)[1] == pytest.approx(
        2 * N.sf(6), rel=1e-6, abs=0
    )


def test_monotone_couplings_bound_supermodular_functions():
    pair = FrechetClass((E, E))
    assert pair.expect(np.multiply) == pytest.approx((2 - np.pi**2 / 6, 2), rel=1e-4)
    assert pair.expect(np.maximum) == pytest.approx((1, 1 + np.log(2)), rel=1e-4)
    normals, tail = FrechetClass((N, stats.norm(0, 3))), N.pdf(N.ppf(0.95)) / 0.05
    for f in (np.add, np.subtract):
        assert normals.shortfall(f, 0.95) == pytest.approx((2 * tail, 4 * tail), rel=1e-4)


@pytest.mark.slow
def test_transport_finds_the_maximal_coupling():
    pair = FrechetClass((N, stats.norm(1)))
    assert pair.probability(np.equal) == pytest.approx((0, 2 * N.cdf(-0.5)), abs=2e-3)
    expected = 1 - np.log(0.1), 1 - np.log(0.05)
    assert FrechetClass((E, E)).shortfall(np.maximum, 0.9) == pytest.approx(expected, rel=5e-3)


X, Y = np.arange(5.0), np.array([-1.0, 0.5, 2, 4])
P, Q = np.array([0.1, 0.2, 0.4, 0.2, 0.1]), np.array([0.3, 0.3, 0.3, 0.1])


def programmed(table):
    rows = np.vstack([np.kron(np.eye(5), np.ones(4)), np.kron(np.ones(5), np.eye(4))])
    return [s * optimize.linprog(s * table.ravel(), A_eq=rows, b_eq=[*P, *Q]).fun for s in (1, -1)]


@pytest.mark.slow
@pytest.mark.parametrize("f", [np.add, np.subtract, np.multiply, lambda x, y: np.sin(x * y + x)])
def test_discrete_margins_agree_with_linear_programs(f):
    pair, table = FrechetClass((fb.Empirical(X, P), fb.Empirical(Y, Q))), f(X[:, None], Y)
    assert pair.expect(f) == pytest.approx(programmed(table))
    values = np.unique(table)
    cdfs = np.array([programmed(1.0 * (table <= t)) for t in values])
    for i in (2, len(values) // 2, -3):
        assert pair.probability(lambda x, y, i=i: f(x, y) <= values[i]) == pytest.approx(
            cdfs[i], abs=1e-9
        )
    for q in (0.1, 0.45, 0.7, 0.8):
        assert pair.quantile(f, q) == tuple(values[(cdfs >= q - 1e-9).argmax(axis=0)][::-1])
    least = min(t + programmed(np.maximum(table - t, 0))[0] / 0.25 for t in values)
    greatest = min(
        t + programmed(np.maximum(table - t, 0))[1] / 0.25
        for t in np.linspace(*values[[0, -1]], 41)
    )
    low, high = pair.shortfall(f, 0.75)
    assert low == pytest.approx(least, rel=2e-4) and greatest - 0.1 < high < greatest + 1e-3


def test_sums_of_many_that_can_be_made_constant():
    risks = FrechetClass([U] * 4)
    assert risks.shortfall(total, 0.9) == pytest.approx((2, 3.8), rel=2e-3)
    assert risks.expect(lambda *x: np.maximum(sum(x) - 3, 0)) == pytest.approx((0, 0.125), abs=1e-4)
    assert risks.quantile(lambda *x: -sum(x), 0.2) == pytest.approx((-3.6, -1.6), rel=1e-3)
    coins = FrechetClass([stats.bernoulli(0.1)] * 5)
    assert coins.probability(lambda *x: sum(x) >= 2) == pytest.approx((0, 0.25), abs=1e-3)
    assert coins.quantile(total, [0.6, 0.95])[1].tolist() == [1, 5]


def test_infinite_means():
    risks = FrechetClass([stats.pareto(0.8), E, N])
    assert risks.shortfall(total, 0.9) == (np.inf, np.inf)
    assert np.isfinite(risks.quantile(total, 0.9)).all()


def test_orthants():
    risks = FrechetClass([U, U, N])
    low, high = risks.cdf([[0.9, 0.8, 0], [0.2, np.nan, 0]])
    assert low == pytest.approx([0.2, np.nan], nan_ok=True) and high[0] == 0.5
    assert risks.sf(-1, 0, 9) == pytest.approx((N.sf(9), N.sf(9)), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: FrechetClass([N]), "at least 2"),
        (lambda: FrechetClass([N, None]), r"margins\[1\] must be"),
        (lambda: FrechetClass([N] * 3).cdf(0, 0), "3 coordinates"),
        (lambda: FrechetClass([N] * 3).expect(lambda x, y, z: x * y + z), "sum alone"),
        (lambda: FrechetClass([N] * 3).quantile(lambda *x: sum(x) ** 2, 0.9), "rise or fall"),
        (lambda: FrechetClass([N] * 3).expect(lambda *x: np.sin(sum(x))), "convex or concave"),
        (lambda: FrechetClass([N] * 2).probability(lambda x, y: abs(x - y - 0.3) < 1e-3), "finer"),
    ],
)
def test_what_cannot_be_bounded_is_refused(ask, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ask()
