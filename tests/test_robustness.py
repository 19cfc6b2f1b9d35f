"""Hypothesis hunts for panics and NaN, and input past the size limits is refused."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from calibration import MARGINS, PRIORS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import frechetbayes as fb

FIXED = {
    "independence": fb.Independence,
    "comonotone": fb.Comonotone,
    "countermonotone": fb.Countermonotone,
    "empty cells": lambda: fb.Checkerboard([[0, 0.3], [0.7, 0]], [0, 0.3, 1], [0, 0.7, 1]),
    "function": lambda: lambda u, v: u * v * (1 + (1 - u) * (1 - v)),
}
SIDES = {
    "unit": lambda: (stats.uniform(), stats.uniform()),
    "constant": lambda: (fb.Empirical([2.0]), stats.cauchy()),
    **{kind: MARGINS[kind] for kind in ("continuous", "discrete", "random")},
}
EDGES = st.sampled_from([0.0, -0.0, 1.0, 0.5, 2.0, 5e-324, 1e308, np.inf, -np.inf])
NUMBERS = EDGES | st.floats(allow_nan=False) | st.floats(0, 5)


@cache
def model(name, kind):
    joint = fb.Joint((FIXED | PRIORS)[name](), SIDES[kind]())
    return joint.with_draws(6, rng=0) if isinstance(joint, fb.RandomCoupling) else joint


def values(answer):
    return answer.draws if isinstance(answer, fb.Law) else answer


@pytest.mark.filterwarnings("ignore::frechetbayes.AccuracyWarning")
@pytest.mark.parametrize("name", FIXED | PRIORS)
@settings(max_examples=20)
@given(kind=st.sampled_from(list(SIDES)), x=NUMBERS, y=NUMBERS, q=EDGES | st.floats(0, 1))
def test_any_point_gets_a_number_in_range_or_a_clear_error(name, kind, x, y, q):
    joint, slack = model(name, kind), 1e-9
    for ask, low, high in (
        (lambda: joint.pdf(x, y), 0, np.inf),
        (lambda: joint.logpdf(x, y), -np.inf, np.inf),
        (lambda: joint.cdf(x, y), 0, 1),
        (lambda: joint.sf(x, y), 0, 1),
        (lambda: joint.conditional_cdf(y, x=x), 0, 1),
        (lambda: joint.conditional_ppf(q, y=y), -np.inf, np.inf),
        (lambda: joint.tail_dependence(q), 0, 1),
        (lambda: joint.return_period(x, y, "or"), 1, np.inf),
        (lambda: joint.return_period(x, y, "kendall"), 1, np.inf),
    ):
        try:
            found = values(ask())
        except ValueError as error:
            assert any(word in str(error) for word in ("must", "density")), error
        else:
            assert np.all((found >= low - slack) & (found <= high + slack)), found


OVERSIZED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
import numpy as np
import frechetbayes as fb

board, prior, wide = fb.Independence(), fb.PermutationMixture(3), np.zeros((10**5, 1))
for request in (
    lambda: board.rvs(10**12),
    lambda: board.mass(10**6),
    lambda: board.pdf(wide, wide.T),
    lambda: board.cdf(wide, wide.T),
    lambda: board.conditional_cdf(wide, x=wide.T),
    lambda: board.return_period(wide, wide.T, "and"),
    lambda: board.conditional_rvs(10**12, x=0.5),
    lambda: board.contour(10, "or", points=10**9),
    lambda: prior.with_draws(10**12),
    lambda: prior.cdf(wide, 0.5).draws,
    lambda: prior.update_counts(np.full((3, 3), 1e30)),
    lambda: fb.PermutationMixture(10**6),
    lambda: fb.Checkerboard.from_copula(board, 10**6),
    lambda: fb.permutations.table(20),
    lambda: fb.permutations.random(1000, 10**10),
    lambda: fb.Table(np.ones(10**4), np.ones(10**4)),
):
    try:
        request()
    except ValueError:
        continue
    raise SystemExit(f"line {request.__code__.co_firstlineno} was not refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_oversized_requests_are_refused_under_a_cap_on_memory():
    subprocess.run([sys.executable, "-c", OVERSIZED], check=True, timeout=120)
