"""Columns and frames as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

import frechetbayes as fb
from frechetbayes.data.coding import BOOLEANS, NUMBERS, Coding
from frechetbayes.data.numbers import generator, streams
from frechetbayes.data.pairs import points
from frechetbayes.data.reader import read, read_column

SIZES = ["small", "medium", "large"]
PLAIN = {
    "size": ["large", "small", None],
    "job": ["b", "a", "b"],
    "ok": [True, None, False],
    "pay": [1.5, 2.5, 3.5],
}


def lows(data):
    return [column.low.tolist() for column in data.columns]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(PLAIN).astype({"size": pd.CategoricalDtype(SIZES, True), "ok": "boolean"}),
        pl.DataFrame(PLAIN).cast({"size": pl.Enum(SIZES), "job": pl.Categorical}),
        pl.LazyFrame(PLAIN).cast({"size": pl.Enum(SIZES)}),
        PLAIN | {"size": pd.Categorical(PLAIN["size"], SIZES, ordered=True)},
    ],
)
def test_frames_of_any_library_read_alike_and_come_back(frame):
    data, gap = read(frame, nan_policy="keep"), -np.inf
    assert data.names == tuple(PLAIN)
    assert data.codings == (Coding(tuple(SIZES)), Coding(("a", "b"), False), BOOLEANS, NUMBERS)
    assert lows(data) == [[2, 0, gap], [1, 0, 1], [1, gap, 0], [1.5, 2.5, 3.5]]
    assert data.columns[0].missing.tolist() == [False, False, True] and data.columns[1].exact
    back = data.table(np.array([[1.0, 0, 1, 7]]))
    assert [list(back[name]) for name in PLAIN] == [["medium"], ["a"], [True], [7]]
    assert read(frame, nan_policy="omit").omitted == 2
    assert read(frame, names=["pay", "job"]).names == ("pay", "job")
    with pytest.raises(ValueError, match=r"column 'size' has a missing .* 2.*'keep'.*'omit'"):
        read(frame)


def test_a_declared_order_is_the_order():
    falling = pd.Categorical([1, 3, 2], [3, 2, 1], ordered=True)
    assert lows(read_column(falling, "x")) == [[2, 0, 1]]
    assert lows(read_column(falling.reorder_categories([1, 2, 3]), "x")) == [[1, 3, 2]]
    with pytest.raises(ValueError, match=r"order \[3, 2, 1\], but its margin"):
        read_column(falling, "x", coding=NUMBERS)
    with pytest.raises(ValueError, match="use one order"):
        read_column(falling, "x", coding=Coding((1, 2, 3)))
    with pytest.raises(TypeError, match="no declared order"):
        read(falling.as_unordered(), [1, 2, 3]).in_order()
    assert lows(read(pd.Categorical([5, 7]), [1, 2]).in_order()) == [[5, 7], [1, 2]]


def test_classes_are_categories_or_intervals():
    classes = pd.cut([0.5, 7, 3], [0, 1, 5, np.inf])
    assert read_column(classes, "x").codings[0].labels == ("(0.0, 1.0]", "(1.0, 5.0]", "(5.0, inf]")
    (column,) = read_column(classes, "x", coding=NUMBERS).columns
    assert np.array_equal(column, [[0, 5, 1], [1, np.inf, 5]])
    (column,) = read_column(pd.cut([1], [1, 5], right=False), "x", coding=NUMBERS).columns
    assert column.low < 1 and 4 < column.high < 5
    text = ["[20, inf)", "[-5, 2)", "[10, 20)", "[2, 10)"]
    for classes in text, pl.Series(text, dtype=pl.Categorical):
        assert lows(read_column(classes, "x").in_order()) == [[3, 0, 2, 1]]


@pytest.mark.parametrize("hold", [list, lambda v: pd.Series(v, dtype="Int64"), pl.Series])
def test_big_integers_stay_distinct(hold):
    values = [2**60 + 2, None, 2**60, 2**60 + 1]
    data = read_column(hold(values), "x", nan_policy="omit")
    assert lows(data) == [[2, 0, 1]]
    assert data.codings[0].decode(data.columns[0].low).tolist() == [2**60 + 2, 2**60, 2**60 + 1]
    assert data.codings[0].encode([0, 2**60 + 1, 2**61], "x").tolist() == [-0.5, 1, 2.5]


def test_series_join_on_all_their_labels_and_weights_follow():
    days = pd.date_range("2020", periods=4)
    x, y = pd.Series([3.0, 2, 1], days[:0:-1]), pd.Series([10.0, 11], days[:2])
    data = read(x, y, nan_policy="keep")
    assert lows(data) == [[3, 2, 1, -np.inf], [-np.inf, -np.inf, 11, 10]]
    assert data.time_order.tolist() == [3, 2, 1, 0] and read([1], [2]).time_order is None
    assert data.per_row(pd.Series([0, 1, 2, 3], days), "weights")[0].tolist() == [3, 2, 1, 0]
    with pytest.raises(ValueError, match=r"different indexes.*nan_policy='keep'"):
        read(x, y)
    dropped = read([1, None, 3], [1, 2, 3], nan_policy="omit")
    assert dropped.per_row(["b", None, "a"], "clusters")[0].tolist() == [1, 0]


def test_levels_and_dimensions_go_by_name():
    index = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["site", "year"])
    x = pd.Series([1.0, 2, 3, 4], index)
    for y in x.swaplevel().sort_index(), x.swaplevel():
        assert lows(read(x, y)) == [[1, 2, 3, 4]] * 2
    with pytest.raises(ValueError, match="levels"):
        read(x, x.rename_axis(["year", "farm"]))
    grid = xr.DataArray.from_series(x)
    assert np.array_equal(*points(grid, grid.T[::-1]))
    assert lows(read(grid[0], grid[0][::-1])) == [[1, 2]] * 2
    assert points(grid[0], grid[:, 0])[0].shape == (2, 2)
    assert read(xr.Dataset({"a": grid, "b": grid.T})).names == ("a", "b")


def test_censored_data_are_paired_only_in_a_known_order():
    censored = stats.CensoredData.right_censored([5.0, 2.0], [True, False])
    assert np.array_equal(read_column(censored, "x").columns[0], [[2, 5], [2, np.inf]])
    with pytest.raises(ValueError, match="forgets their rows"):
        read(censored, [0, 1])
    assert lows(read(stats.CensoredData(right=[5, 2]), [0, 1]))[0] == [5, 2]
    assert lows(read(fb.Interval.from_scipy(censored), [0, 1]))[0] == [2, 5]


def test_later_data_may_bring_new_labels():
    both = read(["b", None], [1, 2], nan_policy="keep").joined(read(["a", "b"], [3, 4]))
    assert both.codings[0].labels == ("b", "a") and lows(both)[0] == [0, -np.inf, 1, 0]
    with pytest.raises(ValueError, match=r"'Small ' at position 1.*nearest is 'small'"):
        read_column(["large", "Small "], "x", coding=Coding(tuple(SIZES)))
    for text in ["0.1", "0.2", "n/a"], [0.1, "n/a"]:
        with pytest.raises(TypeError, match="must hold real numbers"):
            read_column(text, "x")


def test_functions_get_labels_in_their_order_and_booleans_that_add():
    size = Coding(tuple(SIZES)).argument(np.arange(3.0))
    assert (size >= "medium").tolist() == [False, True, True]
    assert (size == "small").tolist() == np.isin(size, ["small"]).tolist() == [True, False, False]
    with pytest.raises(TypeError, match="not numbers"):
        size + 1
    flag = BOOLEANS.argument(np.array([0.0, 1]))
    assert (flag + flag).tolist() == [0, 2] and (~flag & (flag < 1)).tolist() == [True, False]


def test_a_seed_gives_the_same_streams_each_time():
    sequence = np.random.SeedSequence(1)
    for seed in lambda: sequence, lambda: np.random.RandomState(1):
        first, second = (generator(seed()).spawn(1)[0].random() for _ in range(2))
        assert first == second
    jumped = [streams(generator(np.random.PCG64(0).jumped()), 1)[0].random() for _ in range(2)]
    assert jumped[0] == jumped[1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_vector_reads_frames_by_name(frame):
    vector = fb.Vector(
        frame({"age": [20.0, 30, 40], "size": [1, 2, 5]}), pd.Series({"size": 1, "age": 0})
    )
    rows = {"note": ["a", "b"], "size": [5, 1], "age": [40, 20]}
    for later in (
        pd.DataFrame(rows),
        pl.DataFrame(rows),
        xr.DataArray(pd.DataFrame(rows).iloc[:, 1:]),
    ):
        assert vector.scores(later).tolist() == [5, 1]
    numbered = pd.DataFrame([[20.0, 1], [30, 2]])
    assert fb.Vector(numbered, [0, 1]).scores(numbered[[1, 0]]).tolist() == [1, 2]
