"""Events and functions that fall between the nodes of the mesh, or that reduce their arrays."""

import numpy as np
import pytest
from scipy import stats

import frechetbayes as fb

N, U = stats.norm(), stats.uniform()
CLAIMS = np.round(np.random.default_rng(0).lognormal(8, 1, 100_000))
REGISTER = fb.Empirical(CLAIMS)


def free(x, y):
    return fb.Joint(fb.Independence(), (x, y))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x >= 3000) & (x < 3010),
        lambda x: x % 100 == 0,
        pytest.param(lambda x: x == CLAIMS[7], marks=pytest.mark.slow),
        pytest.param(lambda x: x * (x % 7 == 3), marks=pytest.mark.slow),
    ],
)
def test_a_register_is_summed_over_its_values(f):
    assert free(REGISTER, U).expect(lambda x, y: f(x)) == pytest.approx(f(CLAIMS).mean(), rel=3e-4)


@pytest.mark.slow
def test_a_register_in_second_place_under_dependence():
    joint = fb.Joint(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), (N, REGISTER))
    values = np.arange(100.0, CLAIMS.max() + 1, 100)
    expected = np.sum(joint.cdf(-0.3, values) - joint.cdf(-0.3, values - 1))
    found = joint.probability(lambda x, y: (x <= -0.3) & (y % 100 == 0))
    assert found == pytest.approx(expected, rel=3e-4)


@pytest.mark.parametrize("shift", [0, pytest.param(37, marks=pytest.mark.slow)])
def test_two_long_registers_agree(shift):
    law = stats.randint(0, 10_000)
    found = free(law, law).probability(lambda x, y: x == y + shift)
    assert found == pytest.approx((10_000 - shift) / 1e8, rel=3e-4)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (lambda x, y: abs(x - y - 0.3) < 0.005, np.diff(N.cdf(np.array([0.295, 0.305]) / 2**0.5))),
        pytest.param(
            lambda x, y: abs(x - 0.7071) < 5e-4,
            np.diff(N.cdf([0.7066, 0.7076])),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            lambda x, y: (x - 0.51) ** 2 + (y + 0.2) ** 2 < 0.004**2,
            [stats.ncx2(2, 0.3001).cdf(0.004**2)],
            marks=pytest.mark.slow,
        ),
        pytest.param(
            lambda x, y: (x > 1) | (abs(y - x) < 0.002) & (x < 0),
            [N.sf(1) + N.cdf(0.002 / 2**0.5) - 0.5],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_thin_events_are_found(event, expected):
    assert free(N, N).probability(event) == pytest.approx(expected[0], rel=5e-4)


@pytest.mark.slow
def test_the_quantile_of_a_function_of_a_few_values():
    def f(x, y):
        return x * (x % 100 == 0)

    expected = np.quantile(f(CLAIMS, 0), 0.995, method="inverted_cdf")
    assert free(REGISTER, U).quantile(f, 0.995) == expected


@pytest.mark.parametrize("periodic", [False, True])
def test_a_narrow_event_varies_between_draws_as_the_cdf_does(periodic):
    x, y = CLAIMS[:4000], np.random.default_rng(1).normal(size=4000)
    posterior = fb.Joint(fb.Independence(), (None, None)).update(x, y, draws=50, rng=0)
    if periodic:
        law = posterior.probability(lambda x, y: (x % 100 == 0) & (x < 20_000))
        ends = np.arange(200.0, 20_000, 100)[:, None] - [1, 0]
    else:
        law = posterior.probability(lambda x, y: (x > 3000) & (x <= 3010))
        ends = np.array([[3000.0, 3010.0]])
    expected = np.diff(posterior.cdf(ends, np.inf).draws).sum(axis=(1, 2))
    assert law.draws == pytest.approx(expected, abs=0.05 * expected.std())


FEW = fb.Empirical(np.arange(-4.0, 6))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: np.max([x, y]),
        lambda x, y: np.all([x > 3, y > 3]),
        lambda x, y: np.mean([x, y**2]),
        lambda x, y: np.linalg.norm([x, y]),
        lambda x, y: np.maximum(np.sum([x, y]) - 8, 0),
        lambda x, y: 2.5,
    ],
)
def test_a_function_that_reduces_its_arrays_is_taken_point_by_point(f):
    expected = np.mean([f(x, y) for x in range(-4, 6) for y in range(-4, 6)])
    assert free(FEW, FEW).expect(f) == pytest.approx(expected)


@pytest.mark.slow
def test_reducing_functions_under_continuous_and_vector_margins():
    assert free(N, N).expect(lambda x, y: np.max([x, y])) == pytest.approx(np.pi**-0.5, rel=1e-4)
    rows = np.random.default_rng(0).normal(size=(64, 3))
    joint = fb.Joint(fb.Independence(), (fb.Vector(rows, score=[1, 1, 1]), FEW))
    found = joint.expect(lambda x, y: np.linalg.norm(x))
    assert found == pytest.approx(np.linalg.norm(rows, axis=1).mean(), rel=3e-3)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: x - np.mean(x),
        lambda x, y: x * np.max([x, y]),
        lambda x, y: y > np.quantile(y, 0.9),
        lambda x, y: np.var(x),
    ],
)
def test_a_function_that_mixes_its_points_is_refused(f):
    with pytest.raises(ValueError, match="depends on the other points"):
        free(FEW, FEW).expect(f)
