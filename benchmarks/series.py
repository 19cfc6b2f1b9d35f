"""The Series, Brownian and RandomDensity priors.

``nuts`` needs NumPyro, and ``sampled`` needs pyvinecopulib.
"""

import os
from collections.abc import Iterator

import numpy as np
from arviz_stats.base import array_stats
from harness import arguments, table, timed
from scipy import special

import frechetbayes as fb

Rows = Iterator[list[object]]


def gaussian(correlation: float, n: int) -> np.ndarray:
    covariance = [[1, correlation], [correlation, 1]]
    return special.ndtr(np.random.default_rng(0).multivariate_normal([0, 0], covariance, n))


def least_ess(draws: np.ndarray) -> float:
    """The least bulk effective sample size of four chains of coefficients."""
    return float(array_stats.ess(draws.T.reshape(-1, 4, len(draws) // 4), method="bulk").min())


def nuts_draws(bounds: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, float]:
    """NumPyro's draws and CPU seconds, in double precision and without compilation."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import numpyro
    from numpyro.infer import NUTS

    numpyro.enable_x64()
    u, v = (np.polynomial.legendre.legvander(1 - 2 * side, len(bounds))[:, 1:] for side in data.T)
    features = jax.numpy.asarray(u * v)

    def model() -> None:
        values = numpyro.sample("U", numpyro.distributions.Uniform(-bounds, bounds))
        numpyro.factor("likelihood", jax.numpy.log1p(features @ values).sum())

    @jax.jit
    def chain(key: jax.Array) -> jax.Array:
        mcmc = numpyro.infer.MCMC(NUTS(model), num_warmup=500, num_samples=1000, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()["U"]

    chain(jax.random.PRNGKey(4)).block_until_ready()
    return timed(lambda: np.concatenate([chain(jax.random.PRNGKey(i)) for i in range(4)]), cpu=True)


def nuts() -> Rows:
    yield ["rows", "terms", "data", "ESS/s", "NUTS ESS/s", "ratio", "means differ by, in sd"]
    for bounds, data, name in [
        ([0.5, 0.2, 0.1, 0.1, 0.05, 0.05], gaussian(0.1, 2000), "Gaussian 0.1"),
        ([1 / 6] * 6, gaussian(0.0, 2000), "independent"),
        ([0.6, 0.3, 0.1], gaussian(0.2, 300), "Gaussian 0.2"),
    ]:
        prior = fb.Series.legendre(bounds)
        prior.update(data, rng=1)
        posterior, seconds = timed(lambda: prior.update(data, rng=0), cpu=True)  # noqa: B023
        ours = posterior.coefficients.draws
        theirs, their_seconds = nuts_draws(np.array(bounds), data)
        rates = least_ess(ours) / seconds, least_ess(theirs) / their_seconds
        gap = (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / ours.std(axis=0)).max()
        yield [len(data), len(bounds), name, *map(round, rates), rates[0] / rates[1], gap]


def fit_row(prior: fb.RandomCoupling, data: np.ndarray, evidence: bool = True) -> list[object]:
    posterior, seconds = timed(lambda: prior.update(data, rng=0), cpu=True)
    row = [
        len(data),
        seconds,
        f"{posterior.diagnostics.rhat:.3f}",
        round(posterior.diagnostics.ess),
    ]
    if not evidence:
        return row
    value, seconds = timed(lambda: posterior.log_evidence, cpu=True)
    return [*row, f"{value:.2f} ± {posterior.log_evidence_error:.2g}", seconds]


FIT = ["rows", "CPU seconds", "R-hat", "ESS", "log evidence", "its CPU seconds"]


def sizes() -> Rows:
    yield ["terms", *FIT]
    for terms, n in (20, 10**3), (20, 10**4), (20, 10**5), (6, 10**5):
        prior = fb.Series.legendre(np.full(terms, 1 / terms))
        yield [terms, *fit_row(prior, prior[0].rvs(n, rng=0))]


def strong_draw(prior: fb.Brownian) -> fb.Coupling:
    """The draw with the greatest rho among fifty."""
    draws = prior.with_draws(50, rng=0)
    return draws[int(draws.spearman_rho().draws.argmax())]


def brownian() -> Rows:
    yield ["φ", "data", *FIT]
    step = fb.Brownian()
    for n in 10**2, 10**3, 10**4:
        yield [
            "default",
            "a prior draw",
            *fit_row(step, strong_draw(step).rvs(n, rng=0), n < 10**4),
        ]


def gradual() -> Rows:
    yield ["φ", "data", *FIT[:4]]
    smooth = fb.Brownian(lambda w: special.ndtr(4 * w))
    for n in 10**2, 10**3, 10**4:
        data = strong_draw(smooth).rvs(n, rng=0)
        yield ["Φ(4w)", "a prior draw", *fit_row(smooth, data, evidence=False)]


def weak() -> Rows:
    yield ["φ", "data", *FIT[:4]]
    for rho in 0.15, 0.1, 0.0:
        data = gaussian(2 * np.sin(np.pi * rho / 6), 10**4)
        yield ["default", f"Gaussian, ρ = {rho}", *fit_row(fb.Brownian(), data, evidence=False)]


def forms() -> Rows:
    """One sample of 1000 rows as points, as ranks, rounded, and under a single path."""
    yield ["form", *FIT[:4]]
    data = gaussian(0.15, 1000)
    yield ["points", *fit_row(fb.Brownian(), data, evidence=False)]
    for name, values in ("ranks", data), ("50 levels", data // 0.02), ("8 levels", data // 0.125):
        prior = fb.Joint(fb.Brownian(), margins=tuple(map(fb.Empirical, values.T)))
        yield [name, *fit_row(prior, values, evidence=False)]
    yield ["points, same path", *fit_row(fb.Brownian(same_path=True), data, evidence=False)]


def sampled() -> Rows:
    import pyvinecopulib as pv

    def sampler(rng: np.random.Generator) -> pv.Bicop:
        return pv.Bicop(family=pv.BicopFamily.gaussian, parameters=rng.uniform(-0.9, 0.9, (1, 1)))

    yield ["job", "CPU seconds"]
    prior = fb.RandomDensity(sampler)
    yield ["spearman_rho of 4000 distinct draws", timed(prior.spearman_rho, cpu=True)[1]]
    yield ["then probability", timed(lambda: prior.probability(np.greater), cpu=True)[1]]
    for n in 100, 1000:
        yield [f"update with {n} rows", fit_row(prior, gaussian(0.5, n), evidence=False)[1]]
    unknown = fb.Joint(prior, margins=(None, None))
    yield ["30 rows, margins unknown", fit_row(unknown, gaussian(0.5, 30), evidence=False)[1]]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nuts, sizes, brownian, gradual, weak, forms, sampled)}
    for name in arguments(__doc__, parts).parts:
        rows = parts[name]()
        table(list(map(str, next(rows))), rows)
