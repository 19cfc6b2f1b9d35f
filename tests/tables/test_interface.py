import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import frechetbayes as fb
from frechetbayes.tables import labels

ROWS = pd.Series({"007": 500, "$b": 300, "c": 200}).rename_axis("school")
COLUMNS = pd.Series({"yes": 600, "no": 400}).rename_axis("met")
COUNTS = pd.DataFrame([[8, 2], [3, 3], [0, 4]], ROWS.index, COLUMNS.index)
PRIOR = fb.Table(ROWS, COLUMNS)
SAMPLE = COUNTS.stack().repeat(COUNTS.to_numpy().ravel()).index.to_frame(index=False)


@pytest.fixture(scope="module")
def posterior():
    return PRIOR.update(SAMPLE, rng=0)


def test_tables_are_aligned_by_label(posterior):
    plain = fb.Table(ROWS.tolist(), COLUMNS.to_numpy()).update_counts(COUNTS.to_numpy(), rng=0)
    np.testing.assert_array_equal(plain.mass().draws, posterior.mass().draws)
    crossed = pd.crosstab(SAMPLE.school, SAMPLE.met)
    for held in crossed, SAMPLE.value_counts(), SAMPLE.value_counts().to_dict(), COUNTS[::-1]:
        np.testing.assert_array_equal(labels.table(held, PRIOR._rows, PRIOR._columns, "t"), COUNTS)
    partial = labels.table(COUNTS.iloc[:2], PRIOR._rows, PRIOR._columns, "t")
    assert partial.tolist() == [[8, 2], [3, 3], [0, 0]]


def test_samples_as_users_hold_them():
    x, y = SAMPLE.school, SAMPLE.met
    for held in (
        (x.tolist(), y.to_numpy(str)),
        (x.astype("category"), y[::-1]),
        (SAMPLE.to_numpy().tolist(), None),
        ([*x, None, "c"], [*y, "no", np.nan]),
        (np.ma.masked_equal([*x, "?"], "?"), pd.array([*y, "no"])),
    ):
        tally = labels.tally(*held, PRIOR._rows, PRIOR._columns, "omit")
        np.testing.assert_array_equal(tally, COUNTS)
    bands = pd.cut(pd.Series([1.0, 2.0, 8.0, 9.0]), 2)
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"] * 2))
    prior = fb.Table(bands.value_counts(), days.value_counts())
    for held in days, days.to_numpy(), days.tolist():
        assert (labels.tally(bands, held, prior._rows, prior._columns, "raise") == 1).all()


def test_answers_keep_their_labels(posterior):
    frame = posterior.counts().to_frame()
    assert frame.index.names == ["school", "met"]
    assert frame["mean"].loc["007"].sum() == pytest.approx(500)
    assert posterior.proportions(given="school").mean().sum(axis=1) == pytest.approx(1)
    assert posterior.proportions(given="columns").mean().sum(axis=0) == pytest.approx(1)
    assert posterior[-1].to_frame().sum().to_dict() == pytest.approx(COLUMNS.to_dict())
    assert posterior.predictive().mass() == pytest.approx(posterior.mass().mean())
    assert set(posterior.predictive().rvs(200, rng=0)[:, 0]) == set(ROWS.index)
    assert "007, yes" in posterior.summary() and "given 20 observations" in posterior.summary()
    tree = posterior.to_datatree()
    assert tree["posterior"]["mass"].sel(school="c", met="no").shape == (4, 1000)
    ticks = posterior.plot().axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == list(ROWS.index)


def test_copies_answer_alike(posterior, tmp_path):
    fb.save(posterior, tmp_path / "table.fb")
    for copy in pickle.loads(pickle.dumps(posterior)), fb.load(tmp_path / "table.fb"):
        assert copy.summary() == posterior.summary()
        assert copy.log_evidence == posterior.log_evidence


def test_no_data_give_the_prior():
    prior = PRIOR.update([], [], draws=5, rng=0)
    assert len(prior) == 20 and prior.log_evidence == 0 and "Prior" in prior.summary()


@pytest.mark.parametrize(
    ("rows", "columns", "total"),
    [
        ([33.3, 33.3, 33.3], [50, 50], 99.9),
        ([0.333, 0.333, 0.333], [0.5, 0.5], None),
        ([12_000, 31_000, 18_000], [40_000, 22_000], 61_000),
        ([0.25, 0.75], [600, 400], 1000),
        (np.float32([1, 2]) / 3, np.ones(7) / 7, None),
    ],
)
def test_totals_may_differ_by_rounding(rows, columns, total):
    draw = fb.Table(rows, columns).with_draws(1)[0]
    assert draw.mass().sum(axis=0) == pytest.approx(np.divide(columns, np.sum(columns)))
    assert draw.to_frame().sum().sum() == pytest.approx(total or 1)


def test_zeros_that_leave_one_table():
    prior = fb.Table([0.4, 0.6], [0.4, 0.6], zeros=[[False, True], [False, False]])
    posterior = prior.update_counts([[2, 0], [0, 1]], rng=0)
    assert posterior.mass().mean() == pytest.approx(np.diag([0.4, 0.6]))
    assert posterior.log_evidence == pytest.approx(-np.log(0.4**2 * 0.6))
    with pytest.raises(ValueError, match=r"\(1, 0\), but the totals and the other zeros"):
        prior.update([1], [0])


def test_an_empty_category_stays_empty():
    posterior = fb.Table([5, 0, 5], [4, 6]).update_counts([[3, 1], [0, 0], [1, 5]], rng=0)
    assert not posterior.mass().draws[:, 1].any() and posterior.kendall_tau().mean() > 0
    assert np.isnan(posterior.proportions("rows").mean()[1]).all()


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_possible_cells_agree_with_linear_programming(seed):
    rng = np.random.default_rng(seed)
    table, zeros = rng.poisson(1.0, (4, 3)) + np.eye(4, 3), rng.random((4, 3)) < 0.35
    sums = np.vstack([np.kron(np.eye(4), np.ones(3)), np.kron(np.ones(4), np.eye(3))])
    problem = {
        "A_eq": sums,
        "b_eq": sums @ table.ravel(),
        "bounds": [(0, 99 * (not z)) for z in zeros.flat],
    }
    if not optimize.linprog(np.zeros(12), **problem).success:
        with pytest.raises(ValueError, match="no table fits"):
            fb.Table(table.sum(1), table.sum(0), zeros=zeros)
    else:
        most = [-optimize.linprog(-cell, **problem).fun for cell in np.eye(12)]
        center = fb.Table(table.sum(1), table.sum(0), zeros=zeros).with_draws(1, rng=0)[0].mass()
        np.testing.assert_array_equal(center.ravel() > 0, np.greater(most, 0.5))


def test_a_sample_at_odds_with_the_totals_is_flagged():
    with pytest.warns(fb.ModelWarning, match="known school: 'c' has a share of 0.6"):
        assert PRIOR.update_counts([[20, 10], [5, 5], [30, 30]], rng=0).diagnostics.converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Table([30, 70], [45, 60]), "sum to 100 and 105"),
        (lambda: fb.Table([0.3, 0.7], [0.45, 0.6]), "sum to 1 and 1.05"),
        (lambda: fb.Table([3000, 7001], [4500, 5550]), "sum to 10001 and 10050"),
        (lambda: fb.Table([1, -1], [0]), "rows must be finite and not negative"),
        (lambda: fb.Table([0, 0], [1]), "positive, finite sum"),
        (lambda: fb.Table(ROWS.iloc[[0, 0]], COLUMNS), "'007' twice"),
        (lambda: fb.Table(np.ones(200), np.ones(200)), "at most 25,000"),
        (
            lambda: fb.Table([0.7, 0.3], [0.4, 0.6], zeros=[(0, 1)]),
            "no table fits.*row 0 needs 0.7.*only column 0, with 0.4",
        ),
        (lambda: fb.Table(ROWS, COLUMNS, zeros=[("d", "no")]), "zeros has the label 'd'"),
        (lambda: fb.Table(ROWS, COLUMNS, center=COUNTS.iloc[:2]), "center lacks the label 'c'"),
        (lambda: fb.Table(ROWS, COLUMNS, ordered="yes"), "ordered must be"),
        (lambda: PRIOR.update(["c", 7], ["no", "no"]), "x has the label 7 at position 1"),
        (lambda: PRIOR.update(["c", "c"], ["no", pd.NA]), "y has a missing value at position 1"),
        (lambda: PRIOR.update(["c", "c"], ["no"]), "one length"),
        (lambda: PRIOR.update(SAMPLE.met, SAMPLE.school), "exchange them"),
        (lambda: PRIOR.update_counts(COUNTS.T), "transpose it"),
        (lambda: PRIOR.update_counts(COUNTS / 2), "whole counts"),
        (lambda: PRIOR.update_counts(np.ones((2, 3))), r"shape \(3, 2\)"),
        (lambda: fb.Table(ROWS, COLUMNS, zeros=COUNTS == 2).update(SAMPLE), "zeros marks it"),
        (lambda: fb.Table([0.5, 0.5], [1]).counts(), "total is needed"),
        (lambda: PRIOR.proportions(given=0), "given must be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
