"""Every constant of the smooth prior, and every rule by which the data choose its resolution.

The first part defines the basis, on which saved draws depend. The second is the prior of the
coefficients in that basis. The third holds the switches on the sample size n; what they choose for
one fit is in its ``diagnostics.choices``.
"""

from math import inf
from typing import NamedTuple

# The basis

#: The splines' knots are evenly spaced in normal scores out to this, a tail probability of 1e-7.
LAST_KNOT = 5.2

#: Base i is the Gaussian copula with correlation tanh(BASE_STEP × (i + 1/2)).
BASE_STEP = 0.3
BASES = range(-20, 20)

#: The Hermite functions take the whitened scores s times `HERMITE_ZOOM`, and are multiplied by
#: 1 + `HERMITE_GROWTH` × s², as the tails are less certain than the middle.
HERMITE_ZOOM, HERMITE_GROWTH = 1.7, 0.25

#: They fade from this many radians a knot. The splines would average faster waves away, and data
#: could then tell nothing of them but their effect on the mean.
HERMITE_CUTOFF = 2.0


# The prior

#: Fisher's transform of the base correlation is standard normal up to `BASE_KNEE`. Past that its
#: log density falls by only `BASE_TAIL` a unit, as two measures of one quantity are common data.
BASE_KNEE, BASE_TAIL = 2.0, 1.2

#: Each is standard normal.
HYPERPARAMETERS = ("amplitude", "decay", "shape_scale")


class Normal(NamedTuple):
    """The prior of a coefficient, given the hyperparameters.

    Its log standard deviation is that of ``scale``, plus each hyperparameter times the field of
    that name. It levels off at ``ceiling``, or huge terms that cancel would fit rough data.
    """

    scale: float
    ceiling: float = inf
    amplitude: float = 0.0
    decay: float = 0.0
    shape_scale: float = 0.0


#: The Gaussian term, which gives the correlations between two bases.
GAUSSIAN = Normal(0.13)
#: Clayton's and Gumbel's shapes, in both tails, and Student's. A coefficient of 1 gives that
#: copula. Gumbel's and Student's differ from the Gaussian copula mostly beyond the data, so their
#: priors must reach that far by themselves, or joint tails would come out too light.
CLAYTON = Normal(0.32, 0.8, amplitude=0.2, shape_scale=0.7)
GUMBEL = Normal(1.0)
STUDENT = Normal(0.5, 1.0, amplitude=0.2, shape_scale=0.7)
#: Frank's shape and that of two regimes move probabilities near the middle, where known margins
#: make intervals short. Shrinking them further would leave the truth outside.
FRANK = Normal(0.8)
TWO_REGIMES = Normal(0.45, 2.2, amplitude=0.2, shape_scale=1.5)
ASYMMETRY = Normal(0.125, 0.7, amplitude=0.2, shape_scale=0.7)
CORNER = Normal(0.06, 0.7, amplitude=1.2, shape_scale=0.8)
GROWING = Normal(0.14, 1.2, amplitude=1.8)
#: The Hermite terms of total degree 3. At degree d the scale is multiplied by (3 + d) / 6 to a
#: power: the first of these numbers, plus the others times ``amplitude`` and ``decay``.
HERMITE = Normal(0.025, 1.0, amplitude=1.8)
HERMITE_POWER = (-2.5, 0.35, -0.8)


# What the data choose

#: The numbers of splines on an axis, each with the least n for which a fit's own sharpness may ask
#: for it. The correlation of the normal scores may ask for any. Prior draws have `PRIOR_SIZE`.
SIZES = {40: 0, 56: 0, 72: 0, 96: 2000, 128: 5000}
PRIOR_SIZE = 56

#: The knots lie this share of a ridge's width apart; less, as the sixth root of n, above `LARGE`.
RIDGE_SHARE, LARGE = 0.6, 2000
#: The coarsest splines serve only ridges wider than this, since tails are narrower than middles.
COARSE_RIDGE = 0.85

#: Above this correlation of the normal scores, the data's core is measured apart from any rows
#: beside it, and the knots lie at most `CORE_SHARE` of its width apart.
STRONG, CORE_SHARE = 0.75, 1.0
#: A core narrower than this gets a table that holds only a band around its diagonal, with one of
#: these sizes, each from so many rows. The band reaches `BAND_WIDTHS` widths of the core past the
#: farthest row, and the table has at most `MOST_CELLS` cells.
NARROW = 0.12
BANDED_SIZES = {128: 0, 192: 0, 256: 0, 384: 50, 512: 150, 768: 500, 1024: 1000}
BAND_WIDTHS, MOST_CELLS = 3, 24_000
#: A core that even the finest table cannot resolve is taken to be this wide, with a warning.
ON_CURVE = 0.06

#: The degrees at which the Hermite series may be cut, each with the least n for which it is tried.
#: The next is tried if the data determine more than `INFORMED` coefficients of the last two.
DEGREES = {8: 0, 14: 0, 20: 300, 27: 2000}
PRIOR_DEGREE, INFORMED = 14, 1.0

#: A base is tried if it has the sign of the data's correlation, or lies within `NEAR` plus
#: `NEAR_ERRORS` standard errors of that on Fisher's scale. Others could fit only by terms that
#: cancel them. Above degree `PRIOR_DEGREE` the series makes up for any base, so only one is kept.
NEAR, NEAR_ERRORS = 0.75, 6.0
#: A few rows far from a ridge can give the correlation any size or sign, and the bases near that
#: then fit only roughly. If the amplitude exceeds `ROUGH`, the search starts again from these.
ROUGH, STRONG_STARTS = 1.2, (-6, 5)
#: No base has a ridge narrower than `SHARPEST` times the distance between knots, or wider than
#: `WIDEST` times the reach of a band.
SHARPEST, WIDEST = 0.35, 0.6
#: Bases whose log posterior probability is this far below the best are left out.
NEGLIGIBLE = 6.0

#: Up to so many rows fill few bins however fine these are, and get `FINER` times as many.
FEW, FINER = 64, 8
#: A base is then left out if all of eight draws of its fit fall so far short of its log evidence.
MOST_SHORTFALL = 12.0
#: Ranks are cut on at most so many cells, as each cut is a parameter. A bin of them holds at least
#: one row, and one more for each hundred rows, up to the second number.
RANK_BINS = 122, 3
#: The same where the core is narrower than `TIGHT`, and than `TIGHT_ROWS` over n. It then spans
#: few ranks, and the cuts of small bins would lock together too sharply for the chains to move.
TIGHT, TIGHT_ROWS, TIGHT_RANK_BINS = 0.3, 400, (54, 30)
#: Each outermost bin expects at least so many observations. A value of exactly 0 or 1, as from
#: ranks over n, then counts as the extreme that it is, and not as a one-in-ten-million event.
OUTER = 0.05
