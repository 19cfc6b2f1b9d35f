"""Copulas with known densities, against which estimates are scored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyvinecopulib as pv
from scipy import special, stats


class Truth(NamedTuple):
    """``pdf`` takes an (n, 2) array of points; ``sample(n, rng)`` returns one."""

    pdf: Callable[[np.ndarray], np.ndarray]
    sample: Callable[[int, np.random.Generator], np.ndarray]


def family(name: str, *parameters: float, rotation: int = 0) -> Truth:
    column = np.array(parameters, float)[:, None]
    copula = pv.Bicop(family=getattr(pv.families, name), rotation=rotation, parameters=column)

    def sample(n: int, rng: np.random.Generator) -> np.ndarray:
        uniform = rng.random((n, 2))
        return np.column_stack([uniform[:, 0], copula.hinv1(uniform)])

    return Truth(copula.pdf, sample)


def mixture(share: float, first: Truth, second: Truth) -> Truth:
    def sample(n: int, rng: np.random.Generator) -> np.ndarray:
        return np.where(rng.random((n, 1)) < share, first.sample(n, rng), second.sample(n, rng))

    return Truth(lambda uv: share * first.pdf(uv) + (1 - share) * second.pdf(uv), sample)


def clusters(*parts: tuple[float, float, float, float, float, float]) -> Truth:
    """The copula of a normal mixture; a part is its weight, two means, two sds and correlation."""
    table = np.array(parts)
    weights, means, sds, rho = table[:, 0], table[:, 1:3], table[:, 3:5], table[:, 5]
    line = np.linspace(-15, 15, 30_001)
    scores = [
        special.ndtri(np.minimum(special.ndtr((line[:, None] - m) / s) @ weights, 1))
        for m, s in zip(means.T, sds.T, strict=True)
    ]

    def pdf(uv: np.ndarray) -> np.ndarray:
        xy = np.column_stack([np.interp(special.ndtri(uv[:, i]), scores[i], line) for i in (0, 1)])
        z = (xy[:, None] - means) / sds
        rest = np.sqrt(1 - rho**2)
        joint = stats.norm.pdf(z[..., 0]) * stats.norm.pdf(z[..., 1], rho * z[..., 0], rest)
        margins = np.einsum("npi,p->ni", stats.norm.pdf(z) / sds, weights)
        return joint / sds.prod(axis=1) @ weights / margins.prod(axis=1)

    def sample(n: int, rng: np.random.Generator) -> np.ndarray:
        part, z = rng.choice(len(weights), n, p=weights), rng.standard_normal((n, 2))
        z[:, 1] = rho[part] * z[:, 0] + np.sqrt(1 - rho[part] ** 2) * z[:, 1]
        xy = means[part] + sds[part] * z
        return np.einsum("npi,p->ni", special.ndtr((xy[:, None] - means) / sds), weights)

    return Truth(pdf, sample)


def folded(inner: Truth) -> Truth:
    """A V shape: |2u - 1| and v have the copula ``inner``."""

    def sample(n: int, rng: np.random.Generator) -> np.ndarray:
        w, v = inner.sample(n, rng).T
        return np.column_stack([(1 + rng.choice([-1, 1], n) * w) / 2, v])

    return Truth(lambda uv: inner.pdf(np.column_stack([abs(2 * uv[:, 0] - 1), uv[:, 1]])), sample)


#: The prior's constants were chosen with these in view.
DESIGN = {
    "Gaussian 0.5": family("gaussian", 0.5),
    "Gaussian 0.9": family("gaussian", 0.9),
    "t 0.6, 4 df": family("student", 0.6, 4),
    "Clayton 2": family("clayton", 2),
    "Gumbel 2": family("gumbel", 2),
    "Frank 6": family("frank", 6),
    "Frank -12": family("frank", -12),
    "Joe 2, turned 90°": family("joe", 2, rotation=90),
    "Tawn": family("tawn", 0.9, 0.4, 3),
    "Gaussians ±0.7": mixture(0.5, family("gaussian", 0.7), family("gaussian", -0.7)),
    "Clayton 3 and Gumbel 2": mixture(0.5, family("clayton", 3), family("gumbel", 2)),
    "Gaussian 0.85 and independence": mixture(0.6, family("gaussian", 0.85), family("gaussian", 0)),
    "Clayton 2 and turned Gumbel 2": mixture(
        0.65, family("clayton", 2), family("gumbel", 2, rotation=90)
    ),
    "two clusters": clusters((0.4, -1.2, -1, 0.6, 0.8, 0.3), (0.6, 1, 0.8, 0.8, 0.7, -0.3)),
    "arch": clusters(
        (0.3, -1.3, 0.8, 0.6, 0.7, -0.6),
        (0.4, 0, -0.6, 0.6, 0.5, 0),
        (0.3, 1.3, 0.8, 0.6, 0.7, 0.6),
    ),
}

#: These played no part in that choice.
FRESH = {
    "independence": family("gaussian", 0),
    "t -0.3, 3 df": family("student", -0.3, 3),
    "Clayton 0.7, turned 180°": family("clayton", 0.7, rotation=180),
    "Gumbel 4": family("gumbel", 4),
    "BB1": family("bb1", 0.8, 1.5),
    "BB8": family("bb8", 4, 0.8),
    "Frank 7 and t -0.4": mixture(0.6, family("frank", 7), family("student", -0.4, 5)),
    "Gumbel 2.5 and independence": mixture(0.5, family("gumbel", 2.5), family("gaussian", 0)),
    "V shape": folded(family("frank", 6)),
    "three clusters": clusters(
        (0.5, 0, 0, 1, 1, 0.6), (0.3, 2, -1, 0.7, 0.7, 0), (0.2, -1.5, 1.5, 0.6, 0.8, 0.2)
    ),
}


def divergence(truth: Truth) -> Callable[[Callable[[np.ndarray], np.ndarray]], float]:
    """The function that gives KL(truth, estimate) for a density, by quadrature in normal scores."""
    z = np.linspace(-4.8, 4.8, 280)
    u, width = special.ndtr(z), stats.norm.pdf(z) * (z[1] - z[0])
    points = np.column_stack([np.repeat(u, len(u)), np.tile(u, len(u))])
    true, area = truth.pdf(points), np.outer(width, width).ravel()
    return lambda pdf: float(area @ special.kl_div(true, np.maximum(pdf(points), 1e-300)))
