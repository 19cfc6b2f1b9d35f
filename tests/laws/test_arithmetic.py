"""Operators, indexing and ufuncs of laws act draw by draw."""

import pickle

import numpy as np
import pytest

import frechetbayes as fb
from frechetbayes.laws import sampled
from frechetbayes.laws.sampled import SampledLaw

DRAWS = np.random.default_rng(0).lognormal(size=(400, 3, 2))
AXES = [("size", ("s", "m", "l")), ("met", ("no", "yes"))]
TABLE, NUMBER = SampledLaw.of(DRAWS, axes=AXES), SampledLaw.of(DRAWS[:, 0, 1])


@pytest.mark.parametrize(
    "formula",
    [
        lambda t, n: t / n - 2 * t,
        lambda t, n: 1 / n**2 + np.arange(2),
        lambda t, n: np.arange(2) * -abs(n),
        lambda t, n: np.log(t[1:, ::-1]) * np.maximum(n, 1),
        lambda t, n: t[..., 0][[2, 0]],
        lambda t, n: t @ [0.3, 0.7],
        lambda t, n: np.sum(t) + np.sum(t, axis=-1) + np.max(t, axis=0, keepdims=True)[0, 0],
        lambda t, n: np.add.accumulate(t, axis=1),
        lambda t, n: (t > n) & ~(t >= 2),
        lambda t, n: np.modf(n)[1],
        lambda t, n: (np.floor(t) == 0) | (t != n),
    ],
)
def test_a_formula_acts_on_each_draw(formula):
    expected = [formula(draw, draw[0, 1]) for draw in DRAWS]
    assert formula(TABLE, NUMBER).draws == pytest.approx(np.array(expected, float))


def test_streamed_laws_are_combined_in_step(monkeypatch):
    monkeypatch.setattr(sampled, "KEPT_ELEMENTS", 10)
    first, second = (SampledLaw(lambda k=k: np.array_split(DRAWS, k), 400, (3, 2)) for k in (3, 7))
    assert np.array_equal((first * second)[1].draws, DRAWS[:, 1] ** 2)


def test_labels_follow_the_elements():
    assert (2 * TABLE).to_frame().loc[("m", "yes"), "mean"] == pytest.approx(
        2 * DRAWS[:, 1, 1].mean()
    )
    assert np.array_equal(TABLE["l", "no"].draws, DRAWS[:, 2, 0])
    assert TABLE[1:, 0].axes == [("size", ("m", "l"))] and np.sum(TABLE, axis=0).axes == AXES[1:]
    assert [row.shape for row in TABLE] == [(2,)] * 3
    with pytest.raises(KeyError, match="'xl' is not one of the labels"):
        TABLE["xl"]


def test_a_comparison_is_an_event():
    event = NUMBER > 1
    assert event.mean() == pytest.approx(np.mean(DRAWS[:, 0, 1] > 1))
    with pytest.raises(ValueError, match="true in some draws"):
        bool(event)


def test_the_error_of_integration_is_carried_along():
    law = SampledLaw(lambda: [np.full(100, 2.0)], 100, (), error=1e-3)
    assert (law**2).mcse == pytest.approx(4e-3, rel=0.01)


def test_exact_and_sampled_answers_of_one_prior_combine():
    prior = fb.PermutationMixture(2, concentration=2).with_draws(200, rng=0)
    corner = pickle.loads(pickle.dumps(prior.cdf(0.5, 0.5)))
    assert corner.exact
    assert (3 * corner - 0.75 - prior.spearman_rho()).draws == pytest.approx(0, abs=1e-12)


def test_a_law_prints_its_median_and_interval():
    law = SampledLaw.of(1 / np.linspace(1e-6, 1, 1000))
    assert repr(law) == "Law(sampled, median 1.998, 95% interval 1.026 to 39.96)"
    assert "m, yes  median" in repr(TABLE)


def test_a_law_is_unequal_to_what_is_no_number():
    assert NUMBER not in (None, "text") and {NUMBER: 1}[NUMBER] == 1


def test_two_numbers_on_one_plot_are_told_apart():
    figure = NUMBER.plot(label="one")
    (2 * NUMBER).plot(ax=(ax := figure.axes[0]), label="two")
    assert {"one", "two"} <= {text.get_text() for text in ax.get_legend().get_texts()}
    assert len({line.get_color() for line in ax.lines}) == 2
