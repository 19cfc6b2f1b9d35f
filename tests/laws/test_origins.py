"""Answers combine only if they come from one posterior."""

import numpy as np
import pytest
from scipy import stats

import frechetbayes as fb


def test_a_margin_answers_for_its_own_posterior():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    joint = fb.Joint(fb.Independence(), (fb.Parametric(stats.norm), stats.norm()))
    one, other = (joint.update(x, y, draws=25, rng=seed) for seed in (0, 1))
    assert (one.margins[0].cdf(0.0) / one.cdf(0.0, 0.0)).draws == pytest.approx(2)
    with pytest.raises(ValueError, match="different posteriors"):
        one.margins[0].cdf(0.0) / other.cdf(0.0, 0.0)
