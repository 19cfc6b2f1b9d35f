"""A new prior is one class: it gets every question, every kind of margin, and a saved form."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb
from frechetbayes.draws.grid import GridDraws, even_edges
from frechetbayes.inference.protocol import Fit
from frechetbayes.priors.base import CopulaPrior
from frechetbayes.storage.form import declare

DIAGONALS = (np.arange(20) + 0.5) / 20


def boards(which):
    w = DIAGONALS[which]
    return GridDraws(np.moveaxis([[w, 1 - w], [1 - w, w]], 2, 0) / 2, even_edges(2), even_edges(2))


def choose(data, size, rng):
    return rng.choice(20, size, p=special.softmax(boards(np.s_[:]).log_likelihood(data)))


class Diagonal(CopulaPrior):
    """A 2 × 2 checkerboard whose diagonal has one of twenty masses."""

    def sample_prior(self, size, rng):
        return boards(rng.integers(20, size=size))

    def infer(self, data, settings):
        draws = boards(choose(data, settings.size, settings.rng))
        return Fit(draws, fb.Diagnostics.independent(settings.size))

    def evidence(self, data, fit, rng):
        return special.logsumexp(boards(np.s_[:]).log_likelihood(data), b=1 / 20), 0.0

    def chain(self, data, rng):
        return Gibbs(rng)

    def assemble(self, records):
        return boards(records["which"])

    def __repr__(self):
        return "Diagonal()"


class Gibbs:
    def __init__(self, rng):
        self.rng = rng

    def step(self, data, tune):
        self.which = choose(data, 1, self.rng)
        self.copula = boards(self.which)

    def record(self):
        return {"which": self.which[0], "monitor": DIAGONALS[self.which]}


declare("toy-diagonal", Diagonal, [])

X, Y = np.array([0.1, 0.2, 0.9, 0.75, 0.6]), np.array([0.3, 0.1, 0.8, 0.4, 0.7])


@pytest.mark.parametrize("margin", [stats.uniform(), None], ids=["known", "unknown"])
def test_it_agrees_with_the_same_model_of_the_package(margin, tmp_path):
    toy, own = (
        fb.Joint(prior, (stats.uniform(), margin)).update(X, Y, draws=400, rng=0)
        for prior in (Diagonal(), fb.PermutationMixture(2, concentration=2))
    )
    found, expected = toy.spearman_rho(), own.spearman_rho()
    assert_within(found.mean(), expected.mean(), np.hypot(found.mcse, expected.mcse))
    assert "Diagonal()" in toy.summary()
    fb.save(toy, tmp_path / "saved")
    assert np.array_equal(fb.load(tmp_path / "saved").cdf(0.5, 0.4).draws, toy.cdf(0.5, 0.4).draws)


def test_it_answers_before_and_after_the_data():
    assert_mean(Diagonal().probability(lambda u, v: (u < 0.5) & (v < 0.5)), 0.25)
    evidence = np.log(2**5 * np.mean(DIAGONALS**4 * (1 - DIAGONALS)))
    assert Diagonal().update(X, Y).log_evidence == pytest.approx(evidence)
