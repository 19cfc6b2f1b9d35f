"""Tail dependence, return periods and contours against closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

import frechetbayes as fb

MARGINS = stats.gumbel_r(), stats.expon()


def gumbel(theta):
    def cdf(u, v):
        with np.errstate(divide="ignore"):
            return np.exp(-(((-np.log(u)) ** theta + (-np.log(v)) ** theta) ** (1 / theta)))

    return cdf


def kendall_tail(t, theta):
    return 1 - t + t * np.log(t) / theta


@pytest.mark.parametrize("theta", [1, 1.3, 4])
@pytest.mark.parametrize("point", [(0.2, 0.5), (3.0, 2.0), (8.0, 9.0)])
def test_return_periods_of_an_archimedean_copula(theta, point):
    joint = fb.Joint(fb.Independence() if theta == 1 else gumbel(theta), MARGINS)
    u, v = (margin.cdf(at) for margin, at in zip(MARGINS, point, strict=True))
    both = gumbel(theta)(u, v)
    chances = {"and": 1 - u - v + both, "or": 1 - both, "kendall": kendall_tail(both, theta)}
    for kind, chance in chances.items():
        found = joint.return_period(*point, kind, rate=12)
        assert found == pytest.approx(1 / (12 * chance), rel=2e-3 if kind == "kendall" else 1e-6)


@pytest.mark.parametrize("kind", ["and", "or", "kendall"])
@pytest.mark.parametrize("theta", [1, 2])
def test_a_contour_has_its_period(kind, theta):
    joint = fb.Joint(fb.Independence() if theta == 1 else gumbel(theta), MARGINS)
    x, y = joint.contour(100, kind, rate=5, points=9).T
    assert (np.diff(x) >= -1e-6).all() and (np.diff(y) <= 1e-6).all()
    if kind == "kendall":
        level = optimize.brentq(lambda t: kendall_tail(t, theta) - 1 / 500, 0.1, 1 - 1e-9)
        assert 1 - joint.cdf(x, y) == pytest.approx(1 - level, rel=2e-3)
    else:
        assert joint.return_period(x, y, kind, rate=5) == pytest.approx(100, rel=1e-4)


def test_tail_dependence_on_either_side():
    copula = fb.Joint(gumbel(2), MARGINS)
    diagonal = lambda q: q ** (2**0.5)  # noqa: E731
    expected = [diagonal(0.01) / 0.01, (1 - 2 * 0.99 + diagonal(0.99)) / 0.01]
    assert copula.tail_dependence([0.01, 0.99]) == pytest.approx(expected, rel=1e-6)
    assert fb.Comonotone().tail_dependence(0.999) == pytest.approx(1)


def test_an_answer_from_the_corner_cell_says_so():
    board = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
    for ask in (
        lambda: board.tail_dependence(0.9),
        lambda: board.tail_dependence(0.1),
        lambda: board.return_period(0.9, 0.8, "and"),
        lambda: board.contour(100, "or"),
    ):
        with pytest.warns(fb.AccuracyWarning, match="corner cell"):
            ask()
    assert board.return_period(0.25, 0.5, "or") == pytest.approx(1 / 0.8)


def test_a_contour_goes_beyond_the_sample_of_an_unknown_margin_that_has_tails():
    pairs = np.random.default_rng(0).exponential(size=(1000, 2))
    prior = fb.Joint(fb.Independence(), (None, None))
    # Both exceed (x, y) with probability exp(-x - y).
    sums = prior.update(pairs, draws=50, rng=0).contour(1e4, "and").draws.sum(axis=2)
    assert (sums.min(axis=0) < np.log(1e4)).all() and (np.log(1e4) < sums.max(axis=0)).all()
    few = prior.update(pairs[:9], draws=50, rng=0)
    with pytest.warns(fb.AccuracyWarning, match="cut short"):
        few.contour(5, "and")
    with pytest.warns(fb.AccuracyWarning, match="only about 1.8 rows"):
        few.quantile(lambda x, y: x, 0.8)


def test_bad_arguments_are_named():
    copula = fb.Independence()
    with pytest.raises(ValueError, match="kind must be"):
        copula.return_period(0.5, 0.5, "both")
    with pytest.raises(ValueError, match="rate must be positive"):
        copula.return_period(0.5, 0.5, "or", rate=0)
    with pytest.raises(ValueError, match=r"period \* rate must be above 1"):
        copula.contour(0.5, "or")
    with pytest.raises(ValueError, match="q must be above 1/2"):
        copula.tail_dependence(0.5)
