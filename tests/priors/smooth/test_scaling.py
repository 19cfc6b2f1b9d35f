import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from frechetbayes._core import field


def assert_scales(matrix, rows, columns):
    scaled = field.scale(matrix, rows, columns)
    np.testing.assert_allclose(scaled.sum(1), rows, rtol=1e-13)
    np.testing.assert_allclose(scaled.sum(0), columns, rtol=1e-13)
    assert not scaled[matrix == 0].any()
    return scaled


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 60), st.floats(0, 0.9), st.integers(0))
def test_any_feasible_matrix_reaches_its_margins(height, width, spread, zeros, seed):
    rng = np.random.default_rng(seed)
    table = np.exp(3 * rng.normal(size=(height, width))) * (rng.random((height, width)) > zeros)
    matrix = np.exp(spread * rng.normal(size=table.shape)) * (table > 0)
    assert_scales(matrix, table.sum(1), table.sum(0))


@pytest.mark.parametrize("strength", [0.1, 10, 1000])
def test_strong_dependence_keeps_its_odds_ratios(strength):
    z = np.linspace(-5, 5, 100)
    width = np.diff(special.ndtr(np.r_[-np.inf, (z[1:] + z[:-1]) / 2, np.inf]))
    matrix = np.exp(-strength * np.subtract.outer(z, z + 0.03) ** 2)
    ratio = (assert_scales(matrix, width, width)[50:52, 50:52] / matrix[50:52, 50:52]).ravel()
    assert ratio[0] * ratio[3] == pytest.approx(ratio[1] * ratio[2], rel=1e-10)


def test_entries_that_the_margins_force_to_zero_vanish():
    totals = np.full(40, 1 / 40)
    scaled = assert_scales(np.tril(np.ones((40, 40))), totals, totals)
    np.testing.assert_allclose(scaled, np.diag(totals), atol=1e-12)


@pytest.mark.parametrize("rows", [[0.7, 0.3], [0.4 + 1e-9, 0.6 - 1e-9], [0.4, 0.7], [0.0, 0.0]])
def test_impossible_margins_are_reported(rows):
    assert field.scale(np.tril(np.ones((2, 2))), np.array(rows), np.array([0.4, 0.6])) is None
