"""Rows that lack one of the variables."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_within

import frechetbayes as fb

BOARD = fb.Checkerboard([[0.45, 0.05], [0.05, 0.45]])


def test_a_row_with_a_gap_counts_in_the_ranks_of_what_it_has():
    x, y = np.array([0.9, 0.8, 0.1, 0.3, 0.2]), np.array([0.7, 0.6, np.nan, np.nan, np.nan])
    prior = fb.Joint(BOARD, (None, stats.uniform()))
    law = prior.update(x, y, nan_policy="keep", draws=600, rng=0).cdf(0.3, 1)
    places = np.sort(np.random.default_rng(1).random((100_000, 5)))
    weights = np.where(places[:, 3:] > 0.5, 1.8, 0.2).prod(axis=1)
    values = places[:, 2] / places[:, 4]
    assert_within(law.mean(), np.average(values, weights=weights), np.hypot(law.mcse, 1e-3))


@pytest.mark.slow
def test_gaps_and_censoring_together_under_a_checkerboard():
    x, y = BOARD.rvs(12, rng=0).T
    seen = fb.Interval(np.append(y, 0.5), np.append(y, np.inf))
    prior = fb.Joint(BOARD, (None, None))
    posterior = prior.update(np.append(x, np.nan), seen, nan_policy="keep", draws=50, rng=0)
    assert posterior.diagnostics.converged
    assert posterior.cdf(np.inf, 0.5).mean() == pytest.approx(np.sum(y <= 0.5) / 13, abs=0.15)


@pytest.mark.parametrize(
    "margins",
    [(None, None), (stats.norm(), fb.Parametric(stats.norm)), (None, fb.Parametric(stats.norm))],
    ids=["unknown", "parametric", "mixed"],
)
def test_selection_on_the_other_variable_is_corrected(margins):
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    y = np.where(x > 0, 0.8 * x + 0.6 * noise, np.nan)
    posterior = fb.fit(x, y, margins=margins, nan_policy="keep", draws=100, rng=0)
    law = posterior.expect(lambda x, y: y)
    assert posterior.diagnostics.converged
    assert 0.02 < law.std() < 0.2
    assert_within(law.median(), 0, law.std(), 3)


@pytest.mark.parametrize("width", [2, 3])
def test_random_gaps_give_the_tails_no_more_weight(width):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(6):
        rows = rng.normal(size=(45, width))
        rows[np.arange(5 * width), np.arange(5 * width) % width] = np.nan
        posterior = fb.fit(rows, nan_policy="keep", serial=False, draws=250, rng=rng)
        margins = posterior.fit.margins if width == 2 else posterior.fit.joints.margins
        for margin, values in zip(margins, np.sort(rows.T)[:, :40], strict=True):
            inner = margin.cdf(values[None, [7, -9]]).mean(axis=0)
            ratios.append((inner[0] + 1 - inner[1]) / (16 / 40))
    assert_within(np.mean(ratios), 1, np.hypot(stats.sem(ratios), 0.003))


@pytest.mark.slow
def test_a_long_record_sharpens_the_other_margin():
    x, noise = np.random.default_rng(0).normal(size=(2, 900))
    long, short = pd.Series(x), pd.Series(0.9 * x + 0.19**0.5 * noise)[:50]
    # The answer has long tails, so its interval takes many draws to settle.
    posterior = fb.fit(long, short, nan_policy="keep", draws=8000, rng=0)
    law, error = posterior.expect(lambda x, y: y), np.sqrt(0.19 / 50 + 0.81 / 900)
    line = stats.linregress(x[:50], short)
    assert_within(law.median(), line.intercept + line.slope * x.mean(), error, 1)
    assert 0.8 * error < np.ptp(law.interval(0.95)) / 3.92 < 1.5 * error
    assert "850" in posterior.summary()


def test_dropped_rows_are_counted_and_the_error_names_both_policies():
    x, y = [0.1, np.nan, 0.4, np.nan], [0.2, 0.3, 0.5, 0.9]
    prior = fb.PermutationMixture(2, 2)
    with pytest.raises(ValueError, match=r"'keep'.*'omit'"):
        prior.update(x, y)
    omitted, kept = (prior.update(x, y, nan_policy=policy, rng=0) for policy in ("omit", "keep"))
    assert "missing value: 2" in omitted.summary()
    assert kept.log_evidence == omitted.log_evidence
