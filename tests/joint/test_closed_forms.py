import numpy as np
import pytest
from scipy import integrate, special, stats
from support import assert_mean, assert_within, reference_cases

import frechetbayes as fb

UNIFORM = stats.uniform()


def margin(spec):
    if spec["family"] == "uniform":
        return stats.uniform(spec["low"], spec["high"] - spec["low"])
    if spec["family"] == "normal":
        return stats.norm(spec["mean"], spec["sd"])
    return stats.expon(scale=1 / spec["rate"])


def event(region):
    def in_rectangles(x, y):
        sides = region["rectangles"]
        return np.any([(a < x) & (x <= b) & (c < y) & (y <= d) for (a, b), (c, d) in sides], axis=0)

    return {
        "y_le_x": lambda x, y: y <= x,
        "disk": lambda x, y: x**2 + y**2 <= region["radius"] ** 2,
        "xy_le": lambda x, y: x * y <= region["bound"],
        "band": lambda x, y: abs(x - y) <= region["half_width"],
        "rectangles": in_rectangles,
    }[region["type"]]


def gaussian(u, v, rho):
    # Plackett's formula: the cdf grows with the correlation at the rate of the density.
    h, k = (special.ndtri(np.clip(w, 1e-300, 1 - 1e-16))[..., None] for w in (u, v))
    nodes, weights = special.roots_sh_legendre(40)
    r = rho * nodes
    density = np.exp((2 * r * h * k - h**2 - k**2) / (2 - 2 * r**2)) / np.sqrt(1 - r**2)
    return u * v + rho * density @ weights / (2 * np.pi)


def copula(spec):
    theta, family = spec.get("theta"), spec["family"]
    if family == "fgm_uniform":
        law = stats.uniform(spec["low"], spec["high"] - spec["low"])
        return fb.Series([lambda u: 1 - 2 * u], [lambda v: 1 - 2 * v], [law])
    return {
        "independence": fb.Independence(),
        "comonotone": fb.Comonotone(),
        "countermonotone": fb.Countermonotone(),
        "fgm": lambda u, v: u * v * (1 + theta * (1 - u) * (1 - v)),
        "clayton": lambda u, v: (u**-theta + v**-theta - 1) ** (-1 / theta),
        "gaussian": lambda u, v: gaussian(u, v, spec["rho"]),
    }[family]


def prior(inputs, joined_by):
    random = fb.DirichletProcess(inputs["c"], margin(inputs["nu"]))
    return fb.Joint(joined_by, margins=(margin(inputs["mu"]), random))


def assert_close(got, case, name):
    tolerance = case["tolerance"]
    np.testing.assert_allclose(got, case["expected"][name], tolerance["rel"], tolerance["abs"])


def product(x=UNIFORM, c=1, base=UNIFORM):
    return fb.Joint(fb.Independence(), margins=(x, fb.DirichletProcess(c, base)))


@pytest.mark.parametrize("case", reference_cases("product_dirichlet"))
def test_theorem_5(case):
    inputs = case["inputs"]
    post = prior(inputs, fb.Independence()).update(inputs["x"], inputs["y"], rng=0)
    law = post.probability(event(inputs["region"]))
    assert law.exact
    assert_close(law.mean(), case, "mean")
    assert_close(law.var(), case, "variance")
    assert_close(law.cdf(inputs["levels"]), case, "cdf")
    predicted = post.predictive().probability(event(inputs["region"]))
    assert predicted == pytest.approx(case["expected"]["predictive"], rel=2e-4)


@pytest.mark.parametrize("case", reference_cases("copula_dirichlet"))
def test_theorem_6_and_corollary_7(case):
    inputs = case["inputs"]
    post = prior(inputs, copula(inputs["copula"])).update(y=inputs["y"], rng=0)
    law = post.cdf(*inputs["point"])
    assert law.exact
    assert_close(law.mean(), case, "mean")
    assert_close(law.cdf(inputs["levels"]), case, "cdf")
    if inputs["copula"]["family"] != "fgm_uniform" or inputs["y"]:
        assert law.cdf(law.ppf(0.45)) == pytest.approx(0.45, abs=1e-8)


def test_the_printed_theorem_5_fails_a_direct_simulation():
    rng = np.random.default_rng(0)
    sticks = rng.beta(1, 1, (40_000, 40))
    weights = sticks * np.cumprod(np.insert(1 - sticks[:, :-1], 0, 1, axis=1), axis=1)
    atoms, x = rng.random(weights.shape), rng.random((len(weights), 1))
    # P(Y <= X) averages Q(0, x] over x; the printed law is that of Q(0, x] at one random x.
    simulated, printed = (weights * (1 - atoms)).sum(axis=1), (weights * (atoms <= x)).sum(axis=1)
    law, levels = product().probability(lambda x, y: y <= x), np.array([0.1, 0.3, 0.6, 0.8])
    assert law.var() == pytest.approx(1 / 24)
    assert_within((simulated[:, None] <= levels).mean(axis=0), law.cdf(levels), 0.5 / 200)
    for draws, variance in ((simulated, 1 / 24), (printed, 1 / 6)):
        squares = (draws - 0.5) ** 2
        assert_within(squares.mean(), variance, squares.std() / 200)


def test_a_partition_has_a_joint_law():
    events = [lambda x, y: y <= x / 2, lambda x, y: (y > x / 2) & (y <= x), lambda x, y: y > x]
    law = product(c=2).with_draws(1000, rng=0).probability(events)
    assert law.exact
    np.testing.assert_allclose(law.mean(), [0.25, 0.25, 0.5])
    np.testing.assert_allclose(law.draws.sum(axis=1), 1, atol=2e-3)
    # The sections of the first and last events have the covariance -1/12 under the base.
    products = (law.draws[:, 0] - 0.25) * (law.draws[:, 2] - 0.5)
    assert_within(products.mean(), -1 / 12 / 3, products.std() / np.sqrt(len(products)))


@pytest.mark.parametrize(
    ("known", "concentration"),
    [(stats.norm(), None), (stats.poisson(2), 3), (fb.Mixture([0, stats.expon()], [1, 2]), 3)],
)
def test_exact_laws_agree_with_their_own_draws_in_either_order(known, concentration):
    random, values = fb.DirichletProcess(concentration, stats.norm(1, 2)), [0.3, 0.3, 2.0, -1.0]
    post = fb.Joint(fb.Independence(), (random, known)).update(x=values, rng=1, draws=250)
    for law in (
        post.probability(lambda x, y: x >= 2 * y),
        post.expect(lambda x, y: np.maximum(x - 2 * y, 0)),
        post.sf(0.3, 0.0),
    ):
        assert law.exact
        size = len(law.draws)
        assert_within(law.draws.mean(), law.mean(), law.std() / np.sqrt(size))
        assert_within(np.mean(law.draws <= law.ppf(0.8)), 0.8, 0.4 / np.sqrt(size))


def test_a_thin_band_and_a_far_tail_are_found():
    band = product().probability(lambda x, y: abs(x - y) <= 2e-4)
    assert band.mean() == pytest.approx(1 - (1 - 2e-4) ** 2, rel=1e-6)
    normal = product(stats.norm(), 2, stats.norm())
    far = normal.probability(lambda x, y: x + y > 12)
    assert far.mean() == pytest.approx(stats.norm.sf(12 / np.sqrt(2)), rel=1e-6, abs=0)
    assert normal.sf(9, 9).mean() == pytest.approx(stats.norm.sf(9) ** 2, rel=1e-6, abs=0)


def test_a_narrow_range_of_y_is_found_in_the_base_and_among_many_observations():
    y = np.random.default_rng(4).random(50_000)
    inside = np.count_nonzero((y > 0.3137) & (y < 0.3139))
    for seen, count in ((y[:0], 0), (y, inside)):
        law = (
            product().update(y=seen).probability(lambda x, y: (x < 0.5) & (abs(y - 0.3138) < 1e-4))
        )
        exact = stats.beta(count + 2e-4, len(seen) + 1 - count - 2e-4, scale=0.5)
        np.testing.assert_allclose([law.mean(), law.var()], exact.stats(), rtol=1e-6)


def test_a_heavy_tail_is_integrated():
    law = product(stats.pareto(1.2), 2, stats.pareto(1.5)).expect(lambda x, y: x * y)
    assert law.mean() == pytest.approx(6 * 3, rel=1e-5)
    assert law.var() == np.inf


def test_many_observations_are_condensed_without_changing_the_law():
    y = np.random.default_rng(2).normal(size=40_000)
    law = product(stats.norm(), 1, stats.norm()).update(y=y, rng=0).probability(lambda x, y: y <= x)
    alone = fb.DirichletProcess(1, stats.norm()).update(y).expect(stats.norm.sf)
    np.testing.assert_allclose(law.interval(), alone.interval(), atol=1e-3 * alone.std())


def test_a_flat_piece_of_the_copula_is_an_atom():
    board = fb.Checkerboard.from_permutations([[0, 2, 1]])
    law = fb.Joint(board, (UNIFORM, fb.DirichletProcess(2, UNIFORM))).cdf(2 / 3, 0.5)
    # The section is 1/3 for v from 1/3 to 2/3, and G(0.5) is uniform.
    np.testing.assert_allclose(law.cdf([1 / 3 - 1e-9, 1 / 3]), [1 / 3, 2 / 3], atol=1e-8)
    np.testing.assert_allclose(law.ppf([0.4, 0.6]), 1 / 3)
    assert law.var() == pytest.approx(2 / 81)


def test_points_outside_the_base_give_constants():
    law = product().cdf([0.5, 0.5, 0.0], [-1.0, 2.0, 0.5])
    np.testing.assert_allclose([law.mean(), *law.interval()], [[0, 0.5, 0]] * 3, atol=1e-15)
    np.testing.assert_allclose(law.var(), 0, atol=1e-28)
    assert law.cdf([0.0, 0.49, 0.5]).tolist() == [[1, 0, 1], [1, 0, 1], [1, 1, 1]]


def test_corollary_7_averages_over_the_draws_of_any_prior():
    def sampler(rng):
        w = rng.random() / 2
        return fb.Checkerboard([[w, 0.5 - w], [0.5 - w, w]])

    joint = fb.Joint(fb.RandomDensity(sampler), (UNIFORM, fb.DirichletProcess(2, UNIFORM)))
    law = joint.with_draws(500, rng=0).cdf(0.5, 0.5)

    def below(w, a=0.2):
        return a / (2 * w) if w > a else 0.5 + (a - w) / (1 - 2 * w)

    assert not law.exact
    assert_mean(law, 0.25)
    assert_within(law.cdf(0.2), 2 * integrate.quad(below, 0, 0.5, points=[0.2])[0], 0.2 / 500**0.5)
