"""Summaries, checks, plots and the export to ArviZ."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import frechetbayes as fb
from frechetbayes.laws.sampled import SampledLaw

MARGINS = stats.lognorm(1.5), stats.poisson(4)
PAIRS = fb.Joint(fb.Checkerboard(np.eye(3) / 3), MARGINS).rvs(200, rng=0)


@pytest.fixture(scope="module")
def post():
    return fb.Joint(fb.PermutationMixture(3, 3), MARGINS).update(PAIRS, rng=0)


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def test_the_summary_flags_serial_correlation(post):
    series = signal.lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=(2, 300)))
    with pytest.warns(fb.ModelWarning, match="serially correlated"):
        correlated = fb.Joint(fb.PermutationMixture(2, 2), (stats.norm, stats.norm)).update(
            *series, rng=0
        )
    assert "serially correlated" in correlated.summary()
    assert "serially" not in post.summary() and "<table>" in post.summary()._repr_html_()


def test_the_predictive_check_tells_a_poor_prior_from_a_good_one(post):
    assert 0.01 < post.predictive_check(rng=0).p_value[0] < 0.99
    with pytest.warns(fb.ModelWarning, match="contradict the model: Spearman's rho"):
        poor = fb.Joint(fb.PermutationMixture(3, 1e4), MARGINS).update(PAIRS, rng=0)
    assert "contradict" in poor.summary() and "contradict" not in post.summary()
    assert poor.predictive_check(lambda x, y: stats.kendalltau(x, y)[0], rng=0).p_value == 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_the_tree(post):
    import arviz as az

    tree = post.to_datatree()
    data = az.from_datatree(tree) if az.__version__ < "1" else tree
    assert az.summary(data, round_to="none").loc["spearman_rho", "mean"] == pytest.approx(
        post.spearman_rho().mean()
    )
    score = fb.compare({"only": post})["only"].loo
    loo = az.loo(data)
    assert (loo.elpd_loo if az.__version__ < "1" else loo.elpd) == pytest.approx(score, abs=0.5)


@pytest.mark.parametrize("scale", ["data", "uniform", "normal"])
def test_the_plotted_density_integrates_to_one(post, ax, scale):
    assert post.plot(scale=scale, ax=ax) is ax.figure
    mesh, points = ax.collections
    corners = np.asarray(mesh.get_coordinates())
    x, y = corners[0, :, 0], corners[:, 0, 1]
    widths = np.diff(np.log10(x) if ax.get_xscale() == "log" else x)
    assert np.diff(y) @ mesh.get_array().data @ widths == pytest.approx(1, abs=0.005)
    assert len(points.get_offsets()) == len(PAIRS)


def test_other_plots_show_their_answers(post, ax):
    grid = np.linspace(0.5, 4, 9)
    curve = post.conditional_mean(x=grid)
    curve.plot(ax=ax)
    curve.plot(2 * grid, ax=ax, label="wide")
    assert np.array_equal(ax.lines[0].get_xydata().T, [grid, curve.median()])
    assert np.array_equal(ax.lines[1].get_xdata(), 2 * grid) and ax.lines[1].get_label() == "wide"
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert np.array_equal(curve.to_frame().index, grid)
    assert post.plot("uncertainty").axes[0].collections[0].get_array().min() > 0
    assert post.spearman_rho().plot().axes[0].get_ylabel() == "density"
    contour = post.contour(2, "or")
    assert np.array_equal(contour.plot().axes[0].lines[0].get_xydata(), contour.median())
    with pytest.raises(ValueError, match="scale must be"):
        post.plot(scale="log")


@pytest.mark.parametrize(
    "prior",
    [
        fb.Joint(fb.PermutationMixture(2, 2), MARGINS),
        fb.Joint(fb.Independence(), (MARGINS[0], fb.DirichletProcess(1, MARGINS[1]))),
    ],
)
def test_column_names_reach_summaries_and_plots_and_may_not_be_swapped(prior, ax):
    frame = pd.DataFrame(PAIRS[:20], columns=["loss, $ or $1000", "<b>claims"])
    posterior = prior.update(frame, rng=0).update(PAIRS[20:25], rng=0)
    assert "y is '<b>claims'" in str(posterior.summary())
    assert "<b>claims" not in posterior.summary()._repr_html_()
    posterior.plot(ax=ax)
    assert ax.get_xlabel() == frame.columns[0] and not ax.xaxis.label.get_parse_math()
    for swapped in [frame.iloc[:, ::-1]], [frame.iloc[:, 1], PAIRS[:20, 1]]:
        with pytest.raises(ValueError, match="x is named '<b>claims', which was y"):
            posterior.update(*swapped)


def test_labels_stay_text(ax):
    labels = [r"$5 to \ $10", "007"]
    SampledLaw.of(np.ones((4, 2, 2)), axes=[("$", labels), ("b", labels)]).plot(ax=ax)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_yticklabels()] == labels


def test_an_exact_law_can_be_pickled():
    law = fb.PermutationMixture.over([[0, 1], [1, 0]]).cdf(0.5, 0.5)
    twin = pickle.loads(pickle.dumps(law))
    assert twin.exact and twin.cdf(0.1) == law.cdf(0.1) and np.array_equal(twin.draws, law.draws)


def test_a_gross_failure_has_a_small_p_in_either_direction():
    with pytest.warns(fb.ModelWarning):
        poor = fb.Joint(fb.PermutationMixture(3, 1e4), MARGINS).update(PAIRS, rng=0)
    check = poor.predictive_check(replicates=100, rng=0)
    assert check.p_value[check.names.index("x low, y high")] < 0.1
    assert poor.predictive_check(lambda x, y: -np.corrcoef(x, y)[0, 1], rng=0).p_value == 0
    assert "MISFIT: rank correlation is higher" in repr(check)


@pytest.fixture(scope="module")
def coarse():
    """A posterior given x censored above 1 in 200 rows, and y missing in the first 60."""
    x, y = PAIRS.T
    censored = fb.Interval(np.minimum(x, 1), np.where(x > 1, np.inf, x))
    prior = fb.Joint(fb.PermutationMixture(3, 3), MARGINS)
    return prior.update(
        censored, np.where(np.arange(200) < 60, np.nan, y), nan_policy="keep", rng=0
    )


def test_censoring_and_gaps_do_not_fail_the_predictive_check(coarse):
    # Values filled in from their margins alone would show little more than half the correlation.
    check = coarse.predictive_check(replicates=100, rng=0)
    assert check.observed[0] == pytest.approx(stats.spearmanr(PAIRS)[0], abs=0.08)
    assert "MISFIT" not in repr(check)
    assert "missing, taken as at random: 60" in coarse.summary()


@pytest.mark.parametrize("scale", ["data", "uniform", "normal"])
def test_censored_values_are_not_plotted_as_data(coarse, ax, scale):
    coarse.plot(scale=scale, ax=ax)
    _, exact, censored, alone = (part.get_offsets() for part in ax.collections)
    assert len(exact) == np.sum(PAIRS[60:, 0] <= 1) == 140 - len(censored) and len(alone) == 60
    assert np.allclose(censored[:, 0], {"data": 1, "uniform": 0.5, "normal": 0}[scale])
    assert "censored" in ax.get_legend().get_texts()[0].get_text()


def plotted(margin, ax):
    fb.Joint(fb.Independence(), (margin, stats.uniform())).plot(ax=ax)
    mesh = ax.collections[0]
    return mesh.norm(mesh.get_array()[40]).data


def test_a_register_is_plotted_without_stripes(ax):
    shades = plotted(fb.Empirical(stats.norm(170, 12).rvs(3000, random_state=0).round()), ax)
    assert np.abs(np.diff(shades[10:-10], 2)).max() < 0.01


def test_zeros_do_not_blank_the_other_losses(ax):
    shades = plotted(fb.Mixture([0, stats.lognorm(2)], [0.7, 0.3]), ax)
    assert np.mean(shades[1:] > 0.25) > 0.5 and ax.get_xscale() == "log"
    assert "0\n(70%)" in [text.get_text() for text in ax.get_xticklabels()]


def test_categories_are_plotted_by_label_in_their_order(ax):
    labels = ["none", "$5 to $10", "more"]
    plotted(fb.Empirical(pd.Categorical(labels, labels, ordered=True), [1, 2, 3]), ax)
    assert [text.get_text() for text in ax.get_xticklabels()] == labels


def test_named_answers_and_tables_say_what_they_show(ax):
    draws = np.random.default_rng(0).gamma(2, 100, size=(400, 2, 2))
    SampledLaw.of(draws, axes=[("a", "pq"), ("b", "rs")]).plot(ax=ax)
    assert ax.get_title() == "mean, and 95% interval" and " to " in ax.texts[0].get_text()
    named = SampledLaw.of(draws[:, 0], axes=[("variable", ("loss", "fee"))]).plot().axes[0]
    assert [text.get_text() for text in named.get_yticklabels()] == ["loss", "fee"]
