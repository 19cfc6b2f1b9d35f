"""The smooth prior's definition: its splines, its features and their prior scales."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core import field as kernels
from ..._types import Array

#: The splines' knots reach this normal score, a tail probability of 1e-7.
REACH = 5.2

#: Frame i is aligned with a Gaussian copula whose correlation is tanh(FRAME_STEP × i).
FRAME_STEP = 0.3
FRAMES = np.arange(-13, 13)

#: The names of the hyperparameters.
HYPERPARAMETERS = ("amplitude", "decay", "shape_scale")


class Resolution(NamedTuple):
    """The number of splines on each axis, and the total degree at which the series is cut."""

    size: int = 56
    degree: int = 14

    @property
    def step(self) -> float:
        """The distance between knots, in normal scores."""
        return 2 * REACH / (self.size - 4)

    @property
    def scores(self) -> Array:
        """The normal score at the centre of each spline."""
        return self.step * (np.arange(self.size) - (self.size - 1) / 2)


def normal_edges(cells: int) -> Array:
    """Edges of [0, 1], evenly spaced in normal scores and exactly symmetric; ``cells`` is even."""
    upper = np.append(special.ndtr(np.linspace(0, REACH, cells // 2)), 1.0)
    return np.concatenate([1 - upper[:0:-1], upper])


@lru_cache
def spline(size: int) -> kernels.Spline:
    return kernels.Spline(normal_edges(size - 2))


def frame_log_prior(frame: int) -> float:
    """The log probability of a frame: normal on Fisher's scale."""
    return float(special.log_softmax(-0.5 * frame_angle(FRAMES) ** 2)[frame - FRAMES[0]])


def _orders(degree: int) -> Array:
    """The pairs of Hermite degrees, so ordered that a higher cut only appends."""
    return np.array([(a, total - a) for total in range(degree + 1) for a in range(total + 1)])


def _hermite(z: Array, degree: int) -> Array:
    functions = np.empty((degree + 1, len(z)))
    functions[0] = np.exp(-z * z / 4)
    functions[1] = z * functions[0]
    for i in range(1, degree):
        functions[i + 1] = (z * functions[i] - np.sqrt(i) * functions[i - 1]) / np.sqrt(i + 1)
    return functions


C = dict(zoom=1.6, generic=0.15, classic=0.5, amp=0.08, ampsd=1.5, power=2.5, powersd=0.8, gauss=0.2, csd=0.5, gsd=1.0, knee=3, extra=1, keep=None, lean=0, leansd=0, ridge=0, ramp=0.05, rpower=1.5, rsd=1.5, local=0, glocal=0, zs=1.0, rzoom=2.0)


def _generic(s, t, x, y, angle):
    soft_t, soft_r, bend = np.sqrt(1 + t * t), np.sqrt(1 + t * t + s * s), np.tanh(s / 2)
    g = [soft_t, soft_t * bend, soft_t * bend**2, soft_r, soft_r * bend, soft_t * s / 2, t * bend, t * bend**2]
    return g if C["keep"] is None else [g[i] for i in C["keep"]]


def _classic(x, y, angle):
    rho = np.tanh(angle)
    tau = 2 / np.pi * np.arcsin(rho)
    gaussian = -np.sinh(2 * angle) / 4 * (x - y) ** 2

    def clayton(x, y):
        theta = 2 * tau / (1 - tau)
        a, b = -theta * special.log_ndtr(x), -theta * special.log_ndtr(y)
        top = np.logaddexp(a, b)
        return -(2 + 1 / theta) * (top + np.log1p(-np.exp(-top)) - (a + b) / 2)

    def gumbel(x, y):
        theta = 1 / (1 - tau)
        a, b = -special.log_ndtr(x), -special.log_ndtr(y)
        total = np.logaddexp(theta * np.log(a), theta * np.log(b))
        root = np.exp(total / theta)
        return -root + (1 / theta - 2) * total + np.log(root + theta - 1)

    def frank():
        theta = 4 * tau / (1 - tau) + 5 * tau / (1 + 3*tau**2) ** 0.8
        u, v = special.ndtr(x), special.ndtr(y)
        return -2 * np.log(-np.exp(-theta * u) * np.expm1(-theta * v) - np.exp(-theta * v) * np.expm1(-theta * (1 - v)))

    def student(df):
        a, b = (np.sign(z[:, :1] if i == 0 else z[:1]) * -special.stdtrit(df, special.ndtr(-abs(z[:, :1] if i == 0 else z[:1]))) for i, z in enumerate((x, y)))
        return -(df + 2) / 2 * np.log1p((a * a - 2 * rho * a * b + b * b) / (df * (1 - rho**2)))

    def normal(r):
        return -0.5 * np.log(1 - r * r) - (r * r * (x * x + y * y) - 2 * r * x * y) / (2 * (1 - r * r))

    out = [clayton(x, y), clayton(-x, -y), gumbel(x, y), gumbel(-x, -y), frank(), student(4)]
    if C["extra"] >= 1:
        out.append(np.logaddexp(normal(np.tanh(angle + 0.6)), normal(np.tanh(angle - 0.6))))
    def tawn(x, y):
        share = max(0.45, (1 + tau) / 2)
        theta = 1 / (1 - min(tau / share, 0.5 + tau / 2)) + 0.2
        p, q = -special.log_ndtr(x), -special.log_ndtr(y)
        a, b = p, share * q
        total = np.logaddexp(theta * np.log(a), theta * np.log(b))
        root = np.exp(total / theta)
        la, lb = (a / root) ** (theta - 1), (b / root) ** (theta - 1)
        return -root + np.log(la) + np.log(1 - share + share * lb * (1 + (theta - 1) / root))
    if C["extra"] >= 3:
        out += [tawn(x, y), tawn(y, x)]
    out = [f - gaussian for f in out]
    out = [f - (np.diag(f)[:, None] + np.diag(f)) / 2 for f in out]
    return out


def frame_angle(frame):
    return FRAME_STEP * (frame + 0.5)


@lru_cache(maxsize=64)
def surface(resolution: Resolution, frame: int) -> kernels.Surface:
    """The features in one frame: the Gaussian copula's term, the shapes, the Hermite series."""
    angle, z = abs(frame_angle(frame)), resolution.scores
    rho, sign = np.tanh(angle), -1 if frame < 0 else 1
    long, short = np.sqrt(2 * (1 + rho)), np.sqrt(2 * (1 - rho))
    # A negative frame is the mirror image of a positive one, so sum and difference swap roles.
    x, y = np.meshgrid(z, z, indexing="ij")
    s, t = (x + y) / long, (y - x) / short
    gaussian = -((x - y) ** 2) / 2
    dense = np.array([np.cosh(2 * angle) * gaussian, *_classic(x, y, angle), *_generic(s, t, x, y, angle)], np.float32)
    line = resolution.step * np.arange(1 - resolution.size, resolution.size)
    along, across = (_hermite(C["zoom"] * line / sd, resolution.degree) for sd in (long / C["zs"], short))
    along = np.vstack([along, np.ones_like(line), np.tanh(line / long / 2) * 1.5])
    across = np.vstack([across, _hermite(C["rzoom"] * line / short, max(C["ridge"], 1))])
    d = resolution.degree + 1
    pairs = np.array([(d + a, d + b) for b in range(C["ridge"]) for a in (0, 1)] + _orders(resolution.degree).tolist())
    along, across = (along, across)[::sign]
    weights = spline(resolution.size).weights
    return kernels.Surface(
        weights,
        weights,
        np.ascontiguousarray(np.sinh(2 * angle) / 2 * gaussian[:, ::sign]),
        np.ascontiguousarray(dense[..., ::sign]).reshape(len(dense), -1),
        (along, across, pairs[:, ::sign].tolist()),
    )


@lru_cache
def scales(degree: int) -> tuple[Array, Array]:
    """The coefficients' log prior standard deviations are ``base + design @ hyper``."""
    orders = _orders(degree)
    order = np.log((C["knee"] + orders.sum(axis=1)) / (C["knee"] + 3))
    lean = np.log(2 + orders[:, 1]) - np.log(2 + orders[:, 0])
    c, g = 6 + C["extra"], 8 if C["keep"] is None else len(C["keep"])
    r = 2 * C["ridge"]
    rorder = np.log((3 + np.repeat(np.arange(C["ridge"]), 2)) / 6)
    base = np.concatenate([[np.log(C["gauss"])], np.full(c, np.log(C["classic"])), np.full(g, np.log(C["generic"])), np.log(C["ramp"]) - C["rpower"] * rorder, np.log(C["amp"]) - C["power"] * order + C["lean"] * lean])
    design = np.zeros((len(base), 6 + c + g))
    o = 1 + c + g + r
    design[o:, 0], design[o:, 1], design[o:, 4] = C["ampsd"], -C["powersd"] * order, C["leansd"] * lean
    design[o - r : o, 5] = C["rsd"]
    design[1 : 1 + c, 2] = C["csd"]
    design[1 + c : 1 + c + g, 0 if C.get("tie") else 3] = C["gsd"]
    design[1 : 1 + c + g, 6:] = np.diag([C["local"]] * c + [C["glocal"]] * g)
    return base, np.ascontiguousarray(design[:, design.any(axis=0)])
