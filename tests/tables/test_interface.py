import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import frechetbayes as fb
from frechetbayes.tables import sample

ROWS = pd.Series({"007": 500, "$b": 300, "c": 200}).rename_axis("school")
COLUMNS = pd.Series({"yes": 600, "no": 400}).rename_axis("met")
COUNTS = pd.DataFrame([[8, 2], [3, 3], [0, 4]], ROWS.index, COLUMNS.index)
PRIOR = fb.Table(ROWS, COLUMNS)
SAMPLE = COUNTS.stack().repeat(COUNTS.to_numpy().ravel()).index.to_frame(index=False)


@pytest.fixture(scope="module")
def posterior():
    return PRIOR.update(SAMPLE, rng=0)


def counted(table, prior=PRIOR, count=None):
    return sample.counted(table, prior.layout, count, None)[1].tolist()


def tallied(x, y=None, prior=PRIOR, nan_policy="omit"):
    layout, data = sample.individuals(x, y, prior.layout, nan_policy)
    return sample.tally(data, layout, None, None).counts.tolist()


def test_tables_are_aligned_by_label(posterior):
    plain = fb.Table(ROWS.tolist(), COLUMNS.to_numpy()).update_counts(COUNTS.to_numpy(), rng=0)
    np.testing.assert_array_equal(plain.mass().draws, posterior.mass().draws)
    long = SAMPLE.value_counts().reset_index(name="n")
    for held in (
        pd.crosstab(SAMPLE.school, SAMPLE.met),
        pd.crosstab(SAMPLE.school, SAMPLE.met, margins=True),
        pd.crosstab(SAMPLE.school, SAMPLE.met, margins=True, margins_name="Both"),
        pd.crosstab(SAMPLE.school, SAMPLE.met, margins=True).stack(),
        SAMPLE.value_counts(),
        SAMPLE.value_counts().swaplevel(),
        SAMPLE.value_counts().to_dict(),
        SAMPLE.value_counts().unstack(),
        SAMPLE.value_counts().to_xarray().T,
        COUNTS[::-1],
        COUNTS.T,
        COUNTS.reset_index(),
        long,
        long[["n", "met", "school"]],
        pl.DataFrame(long.to_dict("list")),
        pl.DataFrame(long.to_dict("list")).pivot("met", index="school", values="n"),
    ):
        assert counted(held) == COUNTS.to_numpy().tolist()
    assert counted(COUNTS.iloc[:2]) == [[8, 2], [3, 3], [0, 0]]
    assert counted(pd.concat([long, long]).assign(year=1), count="n")[0] == [16, 4]


def test_samples_as_users_hold_them():
    x, y = SAMPLE.school, SAMPLE.met
    for held in (
        (x.tolist(), y.to_numpy(str)),
        (x.astype("category"), y[::-1]),
        (x.to_xarray(), y[::-1].to_xarray()),
        (SAMPLE.to_numpy().tolist(), None),
        (SAMPLE.assign(age=1)[["met", "age", "school"]], None),
        (pl.DataFrame(SAMPLE.to_dict("list")).select("met", "school"), None),
        ([*x, None, "c"], [*y, "no", np.nan]),
        (np.ma.masked_equal([*x, "?"], "?"), pd.array([*y, "no"])),
    ):
        assert tallied(*held) == COUNTS.to_numpy().tolist()
    assert tallied([*x, None], [*y, "no"], nan_policy="keep") == COUNTS.to_numpy().tolist()
    bands = pd.cut(pd.Series([1.0, 2.0, 8.0, 9.0]), 2)
    days = pd.Series(pd.to_datetime(["2020-01-01", "2020-01-02"] * 2))
    prior = fb.Table(bands.value_counts(), days.value_counts())
    for held in days, days.to_numpy(), days.tolist():
        assert tallied(bands, held, prior) == [[1, 1], [1, 1]]


def test_totals_as_people_save_them():
    wide = pd.crosstab(SAMPLE.school, SAMPLE.met, margins=True)
    prior = fb.Table(wide["All"], wide.loc["All"])
    assert prior.labels == {"school": ("$b", "007", "c"), "met": ("no", "yes")}
    assert prior.column_labels == ("no", "yes")
    assert prior.layout.total == 20 and np.sum(counted(wide, prior)) == 20
    assert fb.Table({"None": 2, "Some": 3, "All": 9}, [7, 7]).row_labels[-1] == "All"
    assert fb.Table(ROWS, 100 * COLUMNS / COLUMNS.sum()).layout.total == 1000
    assert fb.Table([33.3, 33.3, 33.3], COLUMNS).layout.total == 1000
    frame = pl.DataFrame(SAMPLE.to_dict("list"))
    assert fb.Table(frame["school"].value_counts(), [8, 12]).layout.names[0] == "school"


def test_codes_match_their_text():
    prior = fb.Table({1: 5, 7: 5}, {"0.5": 4, "2": 6})
    assert tallied(["1", "007", "7.0"], [0.5, 2, 2.0], prior) == [[1, 0], [0, 2]]
    saved = pd.DataFrame([[1, 2], [3, 4]], ["7", "1"], [2, 0.5])
    assert counted(saved, prior) == [[4, 3], [2, 1]]


def test_a_range_index_is_labels():
    prior = fb.Table(pd.Series([5, 3, 2]), {1: 4, 0: 6})
    assert counted(pd.DataFrame(COUNTS.to_numpy()), prior) == [[2, 8], [3, 3], [4, 0]]
    with pytest.raises(ValueError, match="has the label 3"):
        counted(pd.DataFrame(COUNTS.to_numpy(), [1, 2, 3]), prior)


def test_a_declared_order_is_the_scale():
    grades = pd.Series(pd.Categorical(list("aabbbc"), list("cab"), ordered=True))
    assert fb.Table(grades.value_counts(), [3, 3], ordered=True).row_labels == tuple("cab")
    for values, message in ([1, 1, 2, 2, 2, 3], "out of order"), (list("aabbbc"), "by frequency"):
        with pytest.raises(ValueError, match=message):
            fb.Table(pd.Series(values).value_counts(), [3, 3], ordered=True)
    with pytest.warns(fb.ModelWarning, match="in the order given"):
        fb.Table({2: 3, 1: 2, 3: 1}, [3, 3]).with_draws(1).spearman_rho()


def test_grossed_up_counts_need_their_sample_size():
    grossed = [[401, 100], [150, 151], [50, 149]]
    with pytest.raises(ValueError, match="grossed up"):
        PRIOR.update_counts(grossed)
    with pytest.warns(fb.ModelWarning, match="grossed up"):
        PRIOR.update_counts([[400, 100], [150, 150], [50, 150]], draws=1)
    assert "given 40 observations" in PRIOR.update_counts(grossed, size=40, rng=0).summary()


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
        (lambda: fb.Table(np.ones(1000), np.ones(1000)), "at most 500,000"),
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
        (lambda: PRIOR.update(["c"], ["No "]), "the nearest is 'no'"),
        (lambda: PRIOR.update_counts(COUNTS.rename({"c": "C"})), "the nearest is 'c'"),
        (lambda: fb.Table({"a": 5, "b": 3, "Total": 10}, [4, 4]), "drop it if it is a total"),
        (
            lambda: fb.Table([10, 6, 4, 20], [11, 9, 20]).update_counts(
                [[8, 2, 10], [3, 3, 6], [0, 4, 4], [11, 9, 20]]
            ),
            "looks like a total",
        ),
        (lambda: PRIOR.update_counts(COUNTS / 2), "whole counts"),
        (lambda: PRIOR.update_counts(np.ones((2, 3))), r"shape \(3, 2\)"),
        (lambda: fb.Table(ROWS, COLUMNS, zeros=COUNTS == 2).update(SAMPLE), "zeros marks it"),
        (lambda: fb.Table([0.5, 0.5], [1]).counts(), "total is needed"),
        (lambda: PRIOR.proportions(given=2), "given must be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


PEOPLE = pd.DataFrame(
    np.random.default_rng(0).integers([3, 2, 4], size=(3000, 3)), columns=["age", "sex", "area"]
)


def totals(*names):
    return PEOPLE.groupby(list(names)).size()


def test_many_ways_from_totals_to_a_published_table_and_people():
    prior = fb.Table.from_margins(
        [totals("sex", "age"), totals("area", "sex")[::-1]], ordered=["age"]
    )
    assert prior.labels == {"sex": (0, 1), "age": (0, 1, 2), "area": (3, 2, 1, 0)}
    posterior = prior.update(PEOPLE[:300], draws=50, rng=0)
    by_area = posterior.marginal("area", "sex").counts().to_frame()["mean"]
    assert by_area.to_dict() == pytest.approx(totals("area", "sex").to_dict())
    assert posterior.proportions(given=["sex", "area"]).mean().sum(axis=1) == pytest.approx(1)
    pair = posterior.marginal("age", "area")
    with pytest.warns(fb.ModelWarning, match="area are taken in the order given"):
        np.testing.assert_allclose(posterior.kendall_tau().draws[:, 1, 2], pair.kendall_tau().draws)
    wide = posterior.crosstab(["sex", "age"], "area")
    assert wide.shape == (7, 15) and wide.loc[("Total", ""), "Total"].tolist() == pytest.approx(
        [3000] * 3
    )
    assert wide[2, "low"].iloc[0] == posterior.counts().interval()[0][0, 0, 1]
    people = posterior.population(rng=0)
    for names in ["sex", "age"], ["area", "sex"]:
        pd.testing.assert_series_equal(people.groupby(names).size(), totals(*names))
    legend = posterior.plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()][-1] == "sample, scaled"


def test_rounded_margins_are_reconciled_with_the_first():
    first, second = totals("age", "sex"), 10 * (totals("sex", "area") / 10).round()
    table = fb.Table.from_margins([first, second]).with_draws(1)[0]
    assert table.marginal("age", "sex").counts().ravel() == pytest.approx(first)
    assert np.abs(table.marginal("sex", "area").counts().ravel() - second).max() < 5


def test_an_unknown_margin_takes_its_categories_from_the_data():
    first = fb.Table(ROWS, None).update(SAMPLE, draws=5, rng=0)
    assert first.labels["met"] == ("no", "yes")
    second = first.update(["c"], ["maybe"], draws=5, rng=0)
    assert second.sample.counts.tolist() == [[0, 2, 8], [0, 3, 3], [1, 4, 0]]


def pair(values, *names):
    return pd.Series(np.ravel(values), pd.MultiIndex.from_product([[0, 1]] * 2, names=names))


ALIKE, UNLIKE = [[45, 5], [5, 45]], [[5, 45], [45, 5]]


@pytest.mark.parametrize(
    ("margins", "options", "message"),
    [
        (
            [pair(ALIKE, "a", "b"), pair([[40, 20], [20, 20]], "b", "c")],
            {},
            "a × b and b × c conflict: they give 50 and (60|40) for b",
        ),
        (
            [
                pair(ALIKE, "a", "b"),
                pair(ALIKE, "b", "c"),
                pair(UNLIKE, "a", "c"),
                pair(ALIKE, "d", "e"),
            ],
            {},
            "the margins a × b, b × c and a × c conflict",
        ),
        (
            [totals("age"), totals("sex"), totals("area")],
            {"zeros": [{"age": [0, 1], "sex": 0}]},
            "age 0, 1 need .* only sex 1",
        ),
        ([totals("age"), totals("sex")], {"ordered": ["Age"]}, "the nearest is 'age'"),
        ([totals("age"), totals("sex").to_numpy()], {}, r"margins\[1\] must be a Series"),
        ([totals("age"), totals("age", "sex").rename({2: 9})], {}, "has the label 9"),
        ([totals("age")], {}, "number of variables must be at least 2"),
        ([totals("age", "sex")], {"unknown": ["sex"]}, "which is in a margin"),
    ],
)
def test_bad_margins_are_refused(margins, options, message):
    with pytest.raises(ValueError, match=message):
        fb.Table.from_margins(margins, **options)
