import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from frechetbayes import permutations


def matrix(rows, weights):
    k = rows.shape[1]
    return np.array([np.bincount(column, weights, k) for column in rows.T]) / k


@pytest.mark.parametrize("k", range(1, 9))
def test_the_table_is_lexicographic(k):
    table = permutations.table(k)
    assert table.tolist() == [list(row) for row in itertools.permutations(range(k))]
    ranks = np.arange(len(table))
    np.testing.assert_array_equal(permutations.rank(table), ranks)
    np.testing.assert_array_equal(permutations.unrank(k, ranks), table)


@given(st.sampled_from([3, 7, 12, 20, 21, 127, 128, 300]), st.data())
def test_any_range_of_any_k(k, data):
    total = math.factorial(k)
    start = data.draw(st.integers(0, total))
    stop = min(total, start + data.draw(st.integers(0, 800)))
    table = permutations.table(k, start, stop)
    assert permutations.rank(table).tolist() == list(range(start, stop))
    np.testing.assert_array_equal(permutations.unrank(k, list(range(start, stop))), table)
    pieces = list(permutations.chunks(k, 97, start, stop))
    np.testing.assert_array_equal(np.concatenate([table[:0], *pieces]), table)
    weights = np.random.default_rng(0).random(stop - start)
    np.testing.assert_allclose(permutations.mass(k, weights, start), matrix(table, weights))


def test_large_ranges_add_up_at_any_thread_count():
    start, size = 123_457, 1_500_000
    weights = np.random.default_rng(0).random(size)
    table = permutations.table(11, start, start + size, threads=3)
    np.testing.assert_array_equal(permutations.rank(table), start + np.arange(size))
    whole = permutations.mass(11, weights, start, threads=3)
    np.testing.assert_array_equal(whole, permutations.mass(11, weights, start, threads=1))
    np.testing.assert_allclose(whole, matrix(table, weights), rtol=1e-11)
    parts = permutations.mass(11, weights[:1001], start)
    np.testing.assert_allclose(parts + permutations.mass(11, weights[1001:], start + 1001), whole)


def test_ranks_are_exact_at_large_k():
    assert permutations.rank(np.arange(3000)[::-1]) == math.factorial(3000) - 1
    rows = permutations.random(1000, 3, rng=0)
    np.testing.assert_array_equal(permutations.unrank(1000, permutations.rank(rows)), rows)
    mixed = [1, 2**63 + 1]
    assert permutations.rank(permutations.unrank(21, mixed)).tolist() == mixed


def test_random_permutations_are_uniform():
    counts = np.bincount(permutations.rank(permutations.random(4, 24_000, rng=0)), minlength=24)
    assert np.all(np.abs(counts - 1000) < 4.5 * np.sqrt(1000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: permutations.table(14), r"87,178,291,200 .* 1.14e\+3 GiB.*chunks"),
        (lambda: permutations.table(2000), "chunks"),
        (lambda: permutations.chunks(20, 10**12), "smaller size"),
        (lambda: permutations.random(1000, 10**9), "GiB"),
        (lambda: permutations.table(3, 4, 2), "stop must be at least start"),
        (lambda: permutations.table(0), "k must be at least 1"),
        (lambda: permutations.unrank(3, np.array([1, 6])), "ranks must be from 0 to 5 .* not 6"),
        (lambda: permutations.unrank(30, 1e25), "exact integer"),
        (lambda: permutations.rank([[0, 1, 2], [0, 2, 2]]), r"row 1 is \[0 2 2\], which lacks 1"),
        (lambda: permutations.rank([1, 2, 3]), "count from 0"),
        (lambda: permutations.rank([0.5, 1]), "lacks 0"),
        (lambda: permutations.mass(3, np.ones(6), 1), "only 5 permutations"),
        (lambda: permutations.mass(3, [1, -1, 3]), "-1.0 at position 1"),
        (lambda: permutations.mass(3, [1, np.nan]), "nan at position 1"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("mallows", [0, 1e-12, 1e-7, 2.5, -7, 300, -1e6])
@pytest.mark.parametrize("k", [1, 2, 5, 6])
def test_the_mallows_law_against_its_definition(k, mallows):
    rows = permutations.table(k)
    inversions = np.triu(rows[:, :, None] > rows[:, None]).sum(axis=(1, 2))
    weights = special.softmax(-mallows * inversions / k)
    np.testing.assert_allclose(permutations.mean_table(k, mallows), k * matrix(rows, weights), 1e-9)
    drawn = permutations.rank(permutations.random(k, 20_000, mallows=mallows, rng=0))
    counts, law = np.bincount(drawn, minlength=len(rows)), stats.binom(20_000, weights)
    assert np.minimum(law.cdf(counts), law.sf(counts - 1)).min() > 1e-4 / len(rows)


def test_the_mean_table_tends_to_the_frank_copula():
    table, theta, u = permutations.mean_table(1000, 8), 8, np.arange(1, 1001) / 1000
    frank = (
        -np.log1p(np.outer(np.expm1(-theta * u), np.expm1(-theta * u)) / np.expm1(-theta)) / theta
    )
    np.testing.assert_allclose(table.cumsum(0).cumsum(1) / 1000, frank, atol=1e-3)
    np.testing.assert_allclose([table.sum(0), table.sum(1)], 1, atol=1e-11)
    drawn = permutations.random(1000, 400, mallows=8, rng=0)
    assert (np.sort(drawn) == np.arange(1000)).all()
    means = drawn[:, ::100].mean(axis=0) - table[::100] @ np.arange(1000)
    assert (np.abs(means) < 4 * stats.sem(drawn[:, ::100])).all()


@pytest.mark.parametrize("mallows", [np.nan, np.inf, [1, 2], "a", None])
def test_a_bad_mallows_parameter(mallows):
    with pytest.raises((TypeError, ValueError), match="mallows must"):
        permutations.random(3, 1, mallows=mallows)
