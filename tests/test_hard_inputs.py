"""Kinds of input that have broken other libraries, each with an answer known in closed form."""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_mean

import frechetbayes as fb

MASS = [[0.4, 0.1], [0.1, 0.4]]
POINTS = np.array([[0.1, 0.2], [0.9, 0.8], [0.3, 0.4]])


@pytest.fixture
def board():
    return fb.Checkerboard(MASS)


@pytest.fixture
def beta():
    """With a points on the diagonal and b off it, the diagonal mass is Beta(1 + a, 1 + b)."""
    return fb.PermutationMixture(2, concentration=2)


def assert_diagonal(posterior, expected):
    assert_mean(posterior.cdf(0.5, 0.5), expected / 2, errors=4)


def test_values_exactly_zero_or_one(board, beta):
    corners = [[0, 0], [1, 1], [0, 1]]
    assert board.pdf(corners) == pytest.approx([1.6, 1.6, 0.4])
    assert board.cdf([0.3, 0], [1, 0.7]) == pytest.approx([0.3, 0])
    assert_diagonal(beta.update(corners, rng=0), 3 / 5)


def test_points_outside_the_support(board, beta):
    assert board.pdf([-0.1, 0.2, np.inf], [0.2, 1.5, 0.2]).tolist() == [0, 0, 0]
    assert board.cdf([-np.inf, 7], [0.2, 0.3]) == pytest.approx([0, 0.3])
    with pytest.raises(ValueError, match=r"y has 1\.5 at position 1"):
        beta.update([0.1, 0.2], [0.1, 1.5])
    with pytest.raises(ValueError, match="x must be finite, but has inf at position 0"):
        beta.update([np.inf], [0.1])


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 2, 1]])
def test_ties_and_repeated_rows(board, beta, order):
    pairs = np.array([[0.2, 0.3]] * 3 + [[0.8, 0.9]])[order]
    assert board.logpdf(pairs).sum() == pytest.approx(1.880015, abs=1e-6)
    assert_diagonal(beta.update(pairs, rng=0), 5 / 6)


def test_a_discrete_margin(board):
    joint = fb.Joint(board, margins=(stats.poisson(1), stats.uniform()))
    assert joint.cdf(1, 0.5) - joint.cdf(0, 0.5) == pytest.approx(0.152848, abs=1e-6)
    assert joint.pdf([1, 1.5], 0.25) == pytest.approx([2 * 0.152848, 0], abs=1e-6)
    assert joint.conditional_cdf(0.5, x=1) == pytest.approx(0.152848 * np.e, abs=1e-5)


@pytest.mark.parametrize(
    "x",
    [
        [0.2, np.nan, 0.7],
        [0.2, None, 0.7],
        [0.2, pd.NA, 0.7],
        pd.Series([0.2, pd.NA, 0.7], dtype="Float64"),
        np.ma.array([0.2, 0.4, 0.7], mask=[0, 1, 0]),
    ],
)
def test_missing_values(board, beta, x):
    y = [0.1, 0.5, 0.9]
    with pytest.raises(ValueError, match="x has a missing value at position 1"):
        beta.update(x, y)
    assert_diagonal(beta.update(x, y, nan_policy="omit", rng=0), 3 / 4)
    assert board.pdf(x, y) == pytest.approx([1.6, np.nan, 1.6], nan_ok=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_perfect_dependence(beta, sign):
    u = (np.arange(200) + 0.5) / 200
    # No coarse grid can hold a line, and the user is told so.
    with pytest.warns(fb.ModelWarning, match="contradict"):
        assert_diagonal(beta.update(u, u[::sign], rng=0), (101 + 100 * sign) / 202)
    with pytest.warns(fb.ModelWarning, match="contradict"):
        posterior = fb.PermutationMixture(4).update(u, u[::sign], rng=0)
    assert np.abs(posterior.kendall_tau().draws).max() <= 0.75 + 1e-12
    assert np.abs(posterior.spearman_rho().draws).max() <= 0.9375 + 1e-12


def test_no_rows_or_one_row(board, beta):
    assert_diagonal(beta.update(np.empty((0, 2)), rng=0), 1 / 2)
    one = beta.update([[0.2, 0.3]], rng=0)
    assert_diagonal(one, 2 / 3)
    assert_mean(one.pdf(0.2, 0.3), 4 / 3)
    assert one.predictive().pdf(0.2, 0.3) == pytest.approx(one.pdf(0.2, 0.3).mean())
    assert board.pdf(np.empty((0, 2))).shape == one.pdf(np.empty((0, 2))).mean().shape == (0,)
    assert board.pdf([[0.2, 0.3]]).shape == (1,)


def test_far_tails(board):
    for normal in (stats.norm(), stats.Normal()):
        joint = fb.Joint(board, margins=(normal, normal))
        expected = [-82.367873, -83.754168, -1601.367873]
        assert joint.logpdf([9, 9, 40], [9, -9, 40]) == pytest.approx(expected, abs=1e-6)
        assert joint.sf(9, 9) == pytest.approx(2.03794e-38, rel=1e-5, abs=0)


def layouts():
    read_only = POINTS.copy()
    read_only.flags.writeable = False
    yield from (np.asfortranarray(POINTS), np.repeat(POINTS, 2, axis=1)[:, ::2], read_only)
    yield from (POINTS[::-1, ::-1].copy()[::-1, ::-1], POINTS.astype(">f8"), POINTS.astype(object))
    yield from (POINTS.tolist(), pd.DataFrame(POINTS, columns=["b", "a"]), POINTS.astype("f4"))
    yield POINTS.view(np.matrix)


@pytest.mark.parametrize("pairs", list(layouts()))
def test_memory_layout(board, beta, pairs):
    before = copy.deepcopy(pairs)
    assert board.pdf(pairs) == pytest.approx([1.6] * 3)
    draws = [beta.update(data, rng=0).mass().draws for data in (pairs, POINTS)]
    assert np.array_equal(*draws) and np.array_equal(before, pairs)


@pytest.mark.parametrize("x", [["0.1", "0.2"], [0.1, "n/a"], [1j, 0.2], pd.to_datetime([1, 2])])
def test_what_is_no_number_is_named(beta, x):
    with pytest.raises(TypeError, match="x must hold real numbers"):
        beta.update(x, [0.1, 0.2])


def test_series_pair_by_label(board, beta):
    x, y = pd.Series({"a": 0.1, "b": 0.4, "c": 0.9}), pd.Series({"c": 0.8, "b": 0.3, "a": 0.2})
    assert board.logpdf(x, y).sum() == pytest.approx(1.410011, abs=1e-6)
    assert_diagonal(beta.update(x, y, rng=0), 4 / 5)
    assert_diagonal(beta.update(x, fb.Interval(y, y), rng=0), 4 / 5)
    with pytest.raises(ValueError, match="x and y have different indexes"):
        beta.update(x, y.reset_index(drop=True))


def test_censored_and_rounded_values(beta):
    prior = fb.Joint(beta, margins=(stats.expon(), stats.uniform()))
    # The first x is above the median, the second may be anywhere, and the third is exact.
    x = fb.Interval([1.0, -np.inf, 0.1], [np.inf, np.inf, 0.1])
    posterior = prior.update(x, [0.9, 0.2, 0.3], rng=0)
    assert_mean(posterior.copula.cdf(0.5, 0.5), 3 / 8)
    with pytest.raises(ValueError, match=r"x has \(-2.0, -1.0\] at position 0"):
        prior.update(fb.Interval([-2], [-1]), [0.5])


def test_margins_that_do_not_fit_are_reported(beta):
    x, y = np.random.default_rng(0).normal(size=(2, 300))
    prior = fb.Joint(beta, margins=(stats.norm(), stats.norm()))
    with pytest.warns(fb.ModelWarning, match="y does not fit its known margin") as caught:
        prior.update(x, y + 1, rng=0)
    assert caught[0].filename == __file__
    with pytest.warns(fb.ModelWarning, match="x has heavy ties"):
        prior.update(x.round(1), y, rng=0)
    with pytest.raises(ValueError, match=r"x has 2.5 at position 0.*nearest value is 2"):
        fb.Joint(beta, margins=(fb.Empirical([1, 2, 4]), stats.norm())).update([2.5], [0])


def test_seeds(beta):
    state, shared = np.random.get_state()[1].copy(), np.random.default_rng(0)
    first, second = (beta.update(POINTS, rng=shared).spearman_rho().draws for _ in range(2))
    assert not np.array_equal(first, second)
    assert len({tuple(chain) for chain in first.reshape(4, -1)}) == 4
    assert np.array_equal(state, np.random.get_state()[1])


def test_pickling_keeps_the_parameters_of_a_normal(beta):
    prior = fb.Joint(beta, margins=(stats.Normal(mu=3, sigma=2), stats.poisson(1)))
    posterior = prior.update([2.0, 5.0], [0, 3], rng=0)
    for twin in (pickle.loads(pickle.dumps(posterior)), copy.deepcopy(posterior)):
        assert twin.margins[0].cdf(3) == 0.5
        assert np.array_equal(twin.pdf(1, [1, 1.5]).draws, posterior.pdf(1, [1, 1.5]).draws)


def threaded_fit():
    return fb.PermutationMixture(4).update(POINTS, rng=0, threads=2).spearman_rho().draws


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_after_a_threaded_call():
    expected, context = threaded_fit(), multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=lambda: queue.put(threaded_fit()), daemon=True).start()
    assert np.array_equal(queue.get(timeout=60), expected)


INTERRUPTED = """
import frechetbayes as fb
pairs = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).rvs(10**5, rng=0)
prior = fb.PermutationMixture(200)
try:
    print(flush=True)
    prior.update(pairs, threads=2)
except KeyboardInterrupt:
    print("stopped", flush=True)
print(fb.PermutationMixture(2).update(pairs[:9]).diagnostics.converged)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT")
def test_ctrl_c_stops_a_long_run_and_the_next_fit_works():
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + INTERRUPTED
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0].split() == ["stopped", "True"]
        finally:
            child.kill()
