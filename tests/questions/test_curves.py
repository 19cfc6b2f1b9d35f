"""Interpolated curves against the same curves worked out at every point."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import frechetbayes as fb
from frechetbayes.questions import curves

MARGINS = stats.norm(), stats.gamma(2.0)
ROWS = fb.Joint(fb.Checkerboard([[0.3, 0.2], [0.2, 0.3]]), MARGINS).rvs(200, rng=0)
AT = np.random.default_rng(0).uniform(-2.5, 2.5, 2000)

MODELS = {
    "grid": lambda: fb.Joint(fb.PermutationMixture(5, 3), MARGINS).with_draws(200, rng=0),
    "smooth": lambda: fb.fit(ROWS, margins=MARGINS, draws=50, rng=0),
    "unknown": lambda: fb.fit(ROWS, draws=50, rng=0),
    "counts": lambda: fb.Joint(fb.Smooth(), (MARGINS[0], stats.poisson(3))).with_draws(200, rng=0),
}


@pytest.mark.parametrize(
    "name",
    [name if name == "grid" else pytest.param(name, marks=pytest.mark.slow) for name in MODELS],
)
def test_interpolation_stays_within_a_small_share_of_the_sd(name, monkeypatch):
    model = MODELS[name]()

    def answers():
        return [
            model.conditional_mean(x=AT),
            model.conditional_ppf([[0.2], [0.9]], x=AT),
            model.conditional_cdf(2.0, x=AT),
        ]

    exact = answers()
    monkeypatch.setattr(curves, "_LEAST_ELEMENTS", 1)
    for law, expected in zip(answers(), exact, strict=True):
        errors = np.sqrt(((law - expected) ** 2).mean())
        assert (errors <= 0.06 * expected.std() + 1e-12).all()


def test_a_curve_over_categories_has_their_labels():
    grades = ["poor", "fair", "good"]
    margins = fb.Empirical([1.0, 2.0]), fb.Empirical(pd.Categorical(grades, grades, ordered=True))
    prior = fb.Joint(fb.PermutationMixture(2, 2), margins).with_draws(20, rng=0)
    for law in prior.conditional_mean(y=grades[::2]), prior.conditional_cdf(grades[::2], x=1):
        assert list(law.to_frame().index) == ["poor", "good"]
    with pytest.raises(TypeError, match="needs numbers"):
        prior.conditional_mean(x=1)
