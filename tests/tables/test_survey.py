import numpy as np
import pandas as pd
import pytest
from support import assert_within

import frechetbayes as fb


def survey():
    """Three strata of 12 clusters of 50 rows, with unequal weights. No random numbers are used."""
    row = np.arange(1800)
    cluster, stratum = row // 50, row // 600
    x = (row * 0.618034 % 1 < 0.35 + 0.1 * stratum + 0.1 * np.sin(cluster)).astype(int)
    level = row * 0.754878 % 1 + (x - 0.5) * (0.15 + 0.25 * np.cos(2.3 * cluster))
    weight = np.array([10, 25, 60])[stratum] * (1 + x / 2)
    y = np.digitize(level, [0.35, 0.7])
    return pd.DataFrame({"x": x, "y": y, "stratum": stratum, "cluster": cluster, "weight": weight})


ROWS = survey()
PRIOR = fb.Table(
    pd.Series([28_000, 44_000]).rename_axis("x"),
    pd.Series([24_000, 24_000, 24_000]).rename_axis("y"),
)

#: The totals of the cells with x = 0 and their standard errors, from `svytotal` in R's survey
#: package, after `calibrate(design, ~ x + y, totals, calfun="raking")`.
FIGURES = {
    "strata": ([11796.6, 9484.3, 6719.0], [465.99, 449.92, 432.62]),
    "clusters": ([11796.6, 9484.3, 6719.0], [773.08, 261.72, 682.25]),
}


@pytest.mark.parametrize("name", FIGURES)
def test_standard_errors_agree_with_the_survey_package(name):
    clusters = ROWS.cluster if name == "clusters" else None
    options = {"weights": ROWS.weight, "strata": ROWS.stratum, "clusters": clusters}
    counts, (totals, errors) = PRIOR.update(ROWS, **options, rng=0).counts(), FIGURES[name]
    assert_within(counts.mean()[0], totals, np.multiply(errors, 0.1), 3)
    assert_within(counts.std()[0] / errors, 1, 0.04, 3)


def test_a_second_update_and_a_saved_file_keep_the_design(tmp_path):
    def updated(table, rows, **options):
        return table.update(rows, weights=rows.weight, clusters=rows.cluster, draws=50, **options)

    once = updated(PRIOR, ROWS, rng=0)
    fb.save(updated(PRIOR, ROWS[:900]), tmp_path / "half.fb")
    twice = updated(fb.load(tmp_path / "half.fb"), ROWS[900:], rng=0)
    np.testing.assert_array_equal(once.mass().draws, twice.mass().draws)
    assert "count the weights and clusters" in twice.summary()
    with pytest.raises(ValueError, match="weights was given for"):
        once.update(ROWS)
    with pytest.raises(ValueError, match="weights was given for"):
        once.update_counts([[1, 1, 1], [1, 1, 1]])


def test_the_unit_of_the_weights_does_not_matter():
    small, large = (
        PRIOR.update(ROWS, weights=ROWS.weight * k, serial=False, draws=25, rng=0)
        for k in (1e-6, 1e6)
    )
    np.testing.assert_allclose(small.mass().draws, large.mass().draws, rtol=1e-6)


def test_margins_that_vary_by_cluster_raise_no_alarm():
    clusters = np.repeat(np.arange(10), 200)
    x, y = (clusters < 7).astype(int), np.arange(2000) % 2
    assert fb.Table([1, 1], [1, 1]).update(x, y, clusters=clusters, rng=0).diagnostics.converged


def test_a_time_series_is_counted_by_default():
    rng = np.random.default_rng(0)
    states = np.repeat(rng.integers(6, size=1500), rng.geometric(0.4, 1500))
    prior, rows = fb.Table([3, 3], [2, 2, 2]), np.column_stack(np.divmod(states, 3))
    counted, ignored = (prior.update(rows, serial=flag, rng=0) for flag in (None, False))
    # Runs of geometric length multiply a variance by their mean square over their mean.
    assert_within(counted.mass().std() / ignored.mass().std(), np.sqrt(1.6 / 0.4), 0.12, 3)
    assert "serially correlated" in counted.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -ROWS.weight}, "weights must not be negative"),
        ({"weights": [1, 2]}, "one value for each of the 1,800 rows"),
        ({"strata": ROWS.cluster, "clusters": ROWS.cluster}, "only one cluster"),
        ({"weights": ROWS.weight, "method": "mcmc"}, "needs a likelihood"),
        ({"weights": ROWS.weight, "replace": False}, "without weights"),
    ],
)
def test_bad_designs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        PRIOR.update(ROWS, **options)
