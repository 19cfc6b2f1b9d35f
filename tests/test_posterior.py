"""What every posterior has, whatever its draws are."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import frechetbayes as fb

ROWS = np.random.default_rng(0).normal(size=(80, 3))
VECTOR = fb.Vector(stats.multivariate_normal([0, 0]), lambda x: x.sum(axis=-1))
KINDS = {
    "pair": lambda: (fb.Joint(fb.Smooth(), (stats.norm(), None)), ROWS[:, :2]),
    "vector": lambda: (fb.Joint(fb.Smooth(), (VECTOR, stats.norm())), ROWS),
    "many": lambda: (fb.Joint(fb.Smooth(), [stats.norm(), None, None]), ROWS),
    "table": lambda: (fb.Table([50, 50], [50, 50]), 1 * (ROWS[:, :2] > 0)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_update_gives_a_posterior_and_leaves_the_prior_as_it_was(kind, tmp_path):
    prior, rows = KINDS[kind]()
    before = dict(vars(prior))
    posterior = prior.update(rows[:60], draws=25, rng=0)
    assert isinstance(posterior, fb.Posterior) and not isinstance(prior, fb.Posterior)
    assert all(vars(prior)[name] is value for name, value in before.items())
    assert len(posterior) == posterior.size == 100 and posterior.whole
    assert posterior.diagnostics is posterior.fit.diagnostics
    assert posterior.summary().startswith("Posterior given 60")
    assert posterior.to_datatree()["posterior"].sizes["draw"] in (25, 100)
    assert posterior.update(rows[60:], draws=25, rng=0).summary().startswith("Posterior given 80")
    if kind != "vector":
        fb.save(posterior, tmp_path / "saved.fb")
        for copy in fb.load(tmp_path / "saved.fb"), pickle.loads(pickle.dumps(posterior)):
            assert type(copy) is type(posterior) and copy.summary() == posterior.summary()


def test_a_part_of_a_posterior_answers_but_is_not_updated(tmp_path):
    copula = fb.fit(ROWS[:, :2], draws=25, rng=0).copula
    fb.save(copula, tmp_path / "part.fb")
    levels = stats.norm.cdf(ROWS)
    for part, rows in [
        (copula, levels[:, :2]),
        (copula.copula, levels[:, :2]),
        (fb.load(tmp_path / "part.fb"), levels[:, :2]),
        (fb.Joint(copula, (stats.norm(), stats.norm())), ROWS[:, :2]),
        (fb.Joint(copula, (VECTOR, stats.norm())), ROWS),
        (fb.fit(ROWS, draws=25, rng=0).copula, levels),
    ]:
        assert isinstance(part, fb.Posterior) and len(part.spearman_rho().draws) == 100
        with pytest.raises(ValueError, match="this is a part of a posterior"):
            part.update(rows)


def test_the_draws_of_many_variables_go_to_arviz_with_their_labels():
    frame = pd.DataFrame(ROWS, columns=list("abc")).assign(kind=np.resize(["p", "q", "r"], 80))
    posterior = fb.fit(frame, margins={"b": fb.Parametric(stats.norm)}, draws=25, rng=0)
    draws = posterior.to_datatree()["posterior"]
    rho = draws["spearman_rho"].sel(pair="a, c").values.ravel()
    np.testing.assert_array_equal(rho, posterior.spearman_rho().draws[:, 0, 2])
    assert list(draws["kind_level"]) == ["p", "q", "r"]
    np.testing.assert_allclose(draws["kind_shares"].sum("kind_level"), 1)
    scale = posterior.margins["b"].parameters["scale"].draws
    np.testing.assert_array_equal(draws["b_scale"].values.ravel(), scale)
