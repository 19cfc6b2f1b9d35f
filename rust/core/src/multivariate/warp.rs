//! The increasing map from a column's normal scores to the scale on which the mixture lives.
//!
//! Heavy-tailed or skewed components have margins that are not normal, so without this map the
//! normal margins of the scores would rule them out. Clusters need a steep stretch between them,
//! so each map learns how rough it is.

use std::sync::LazyLock;

use multiversion::multiversion;

use super::dense::{Factor, inner};
use super::normal::variate;
use crate::numeric::variates::{Stream, accept, below};
use crate::numeric::{add_scaled, dot, exp, ln};

/// The slope is linear between so many knots, and constant beyond them.
pub const KNOTS: usize = 21;
const SPACING: f64 = 0.32;
const PIECES: usize = KNOTS + 1;

/// Under a Student law whose log scale has variance v, the log slope is close to this × v s².
pub const CURVATURE: f64 = 0.3;
const LOCATION_PRECISION: f64 = 4.0;

/// The score at a knot.
pub fn knot(m: usize) -> f64 {
    (m as f64 - (KNOTS / 2) as f64) * SPACING
}

/// The sd of the rough part of the log slopes takes so many values, in a geometric series.
const ROUGHNESSES: usize = 16;
const ROUGHER: f64 = 1.22;

fn rough_sd(roughness: usize) -> f64 {
    0.04 * ROUGHER.powi(roughness as i32)
}

/// For each roughness, the factor of the log slopes' covariance: a level, a trend, a curvature
/// and the rough part. With it, the log of the roughness's prior mass over its determinant.
static COVARIANCES: LazyLock<[(Factor, f64); ROUGHNESSES]> = LazyLock::new(|| {
    std::array::from_fn(|roughness| {
        let sd = rough_sd(roughness);
        let factor = Factor::of(KNOTS, |m, n| {
            let (s, t) = (knot(m), knot(n));
            let smooth = 0.3_f64.powi(2) + 0.25_f64.powi(2) * s * t + (0.04 * s * t).powi(2);
            smooth + sd * sd * (-(s - t).abs() / 0.7).exp()
        });
        let log_determinant: f64 = (0..KNOTS).map(|m| factor.row(m)[m].ln()).sum();
        (factor, 0.5 * sd.ln() - sd / 0.3 - log_determinant)
    })
});

#[multiversion(targets("x86_64+avx2+fma"))]
fn in_place(values: &mut [f64], function: impl Fn(f64) -> f64) {
    for value in values {
        *value = function(*value);
    }
}

/// The log slopes less the quadratic that fits them best.
fn rough_part(log_slopes: [f64; KNOTS]) -> [f64; KNOTS] {
    let knots: [f64; KNOTS] = std::array::from_fn(knot);
    let mean_square = inner(&knots, &knots) / KNOTS as f64;
    let orthogonal = [[1.0; KNOTS], knots, knots.map(|t| t * t - mean_square)];
    orthogonal.iter().fold(log_slopes, |rest, shape| {
        let loading = inner(&rest, shape) / inner(shape, shape);
        std::array::from_fn(|m| rest[m] - loading * shape[m])
    })
}

#[derive(Clone, Copy)]
pub struct Warp {
    /// The image of the score 0.
    pub location: f64,
    pub log_slopes: [f64; KNOTS],
    /// The position of its prior among the `COVARIANCES`.
    roughness: usize,
    /// For each piece: where it starts, and the coefficients of a quadratic from there.
    pieces: [[f64; 4]; PIECES],
}

impl Warp {
    pub fn new(location: f64, log_slopes: [f64; KNOTS]) -> Self {
        let mut slopes = log_slopes;
        in_place(&mut slopes, |x| exp(x.clamp(-30.0, 30.0)));
        let mut pieces = [[knot(0), 0.0, slopes[0], 0.0]; PIECES];
        let mut value = 0.0;
        for m in 0..KNOTS {
            let next = slopes[(m + 1).min(KNOTS - 1)];
            pieces[m + 1] = [
                knot(m),
                value,
                slopes[m],
                (next - slopes[m]) * (0.5 / SPACING),
            ];
            value += SPACING * (slopes[m] + next) / 2.0;
        }
        let shift = location - pieces[KNOTS / 2 + 1][1];
        pieces.iter_mut().for_each(|piece| piece[1] += shift);
        Self {
            location,
            log_slopes,
            roughness: 2 * ROUGHNESSES / 3,
            pieces,
        }
    }

    /// Another warp with the same prior.
    pub fn moved(&self, location: f64, log_slopes: [f64; KNOTS]) -> Self {
        Self {
            roughness: self.roughness,
            ..Self::new(location, log_slopes)
        }
    }

    /// The prior mean, for components with this `tail`.
    pub fn typical(tail: f64) -> Self {
        Self::new(
            0.0,
            std::array::from_fn(|m| CURVATURE * tail * knot(m).powi(2)),
        )
    }

    #[inline(always)]
    fn piece(score: f64) -> usize {
        (((score - knot(0)) * SPACING.recip() + 1.0) as u32).min(KNOTS as u32) as usize
    }

    /// The image of a finite score, and the slope there.
    #[inline(always)]
    pub fn apply(&self, score: f64) -> (f64, f64) {
        let [start, a, b, c] = self.pieces[Self::piece(score)];
        let r = score - start;
        (a + r * (b + r * c), b + 2.0 * r * c)
    }

    #[inline(always)]
    pub fn invert(&self, z: f64) -> f64 {
        let piece = self.pieces[1..].partition_point(|piece| piece[1] <= z);
        let [start, a, b, c] = self.pieces[piece];
        start + 2.0 * (z - a) / (b + (b * b + 4.0 * c * (z - a)).max(0.0).sqrt())
    }

    pub fn log_prior(&self, tail: f64) -> f64 {
        let mut excess: [f64; KNOTS] =
            std::array::from_fn(|m| self.log_slopes[m] - CURVATURE * tail * knot(m).powi(2));
        let (factor, constant) = &COVARIANCES[self.roughness];
        factor.forward(&mut excess);
        constant - 0.5 * (inner(&excess, &excess) + LOCATION_PRECISION * self.location.powi(2))
    }
}

/// All that a warp's likelihood needs of a column whose images have known normal laws.
///
/// Below, r is a score's distance from the start of its piece.
#[derive(Default)]
pub struct WarpStatistics {
    /// Σ precision × r^i.
    powers: [[f64; 5]; PIECES],
    /// Σ precision × mean × r^i.
    targets: [[f64; 3]; PIECES],
    /// Σ weight × r^i.
    counts: [[f64; 4]; PIECES],
}

/// A warp at location 0, its log posterior with the location integrated out, and the normal law
/// of the location.
struct Candidate {
    warp: Warp,
    log_posterior: f64,
    mean: f64,
    precision: f64,
}

impl WarpStatistics {
    #[inline(always)]
    pub fn add(&mut self, score: f64, mean: f64, precision: f64, weight: f64) {
        let piece = Warp::piece(score);
        let r = score - knot(piece.max(1) - 1);
        let powers = [1.0, r, r * r, r * r * r, r * r * r * r];
        add_scaled(&mut self.powers[piece], weight * precision, &powers);
        add_scaled(&mut self.targets[piece], weight * precision * mean, &powers);
        add_scaled(&mut self.counts[piece], weight, &powers);
    }

    /// For each piece, Gauss's two points and weights for the sum of the log slope over its rows.
    fn rules(&self) -> [[(f64, f64); 2]; PIECES] {
        self.counts.map(|sums| {
            let [_, mean, square, cube] = sums.map(|sum| sum / sums[0].max(1e-300));
            let variance = (square - mean * mean).max(1e-12);
            let lean = (cube - 3.0 * mean * square + 2.0 * mean.powi(3)) / (2.0 * variance);
            let radius = (lean * lean + variance).sqrt();
            [-1.0, 1.0].map(|side| {
                let point = (mean + lean + side * radius).clamp(0.0, SPACING);
                (point, sums[0] * (1.0 - side * lean / radius) / 2.0)
            })
        })
    }

    fn candidate(&self, warp: Warp, tail: f64, rules: &[[(f64, f64); 2]; PIECES]) -> Candidate {
        let (mut total, mut pull, mut precision) = (warp.log_prior(tail), 0.0, LOCATION_PRECISION);
        let (mut slopes, mut weights) = ([1.0; 2 * PIECES], [0.0; 2 * PIECES]);
        for i in (0..PIECES).filter(|&i| self.counts[i][0] > 0.0) {
            let (c, p, t) = (&warp.pieces[i][1..], &self.powers[i], &self.targets[i]);
            let square: f64 = (0..3).map(|i| c[i] * inner(c, &p[i..])).sum();
            for (at, (r, weight)) in (2 * i..).zip(rules[i]) {
                (slopes[at], weights[at]) = (c[1] + 2.0 * r * c[2], weight);
            }
            total += inner(c, t) - square / 2.0;
            pull += t[0] - inner(c, p);
            precision += p[0];
        }
        in_place(&mut slopes, ln);
        total += dot(&slopes, &weights);
        Candidate {
            warp,
            log_posterior: total + pull * pull / (2.0 * precision),
            mean: pull / precision,
            precision,
        }
    }

    /// Moves the slopes and the roughness by random walks, and draws the location.
    pub fn update(&self, warp: &Warp, tail: f64, rng: &mut Stream) -> Warp {
        let rules = self.rules();
        let mut current = self.candidate(warp.moved(0.0, warp.log_slopes), tail, &rules);
        let offer =
            |current: &mut Candidate, proposed: Warp, log_jacobian: f64, rng: &mut Stream| {
                let proposed = self.candidate(proposed, tail, &rules);
                if accept(
                    rng,
                    proposed.log_posterior - current.log_posterior + log_jacobian,
                ) {
                    *current = proposed;
                }
            };
        let information =
            |pieces: std::ops::Range<usize>| pieces.map(|i| self.powers[i][0]).sum::<f64>();
        for m in (below(rng, 3)..KNOTS).step_by(3) {
            let (mut slopes, of_prior) = (
                current.warp.log_slopes,
                2.0 / rough_sd(current.warp.roughness).powi(2),
            );
            // A slope moves every row beyond its knot, as seen from the middle.
            let beyond = information(if m < KNOTS / 2 { 0..m + 2 } else { m..PIECES });
            slopes[m] += 2.4 * variate(rng) / (of_prior + 0.07 * beyond + self.counts[m][0]).sqrt();
            let proposed = current.warp.moved(0.0, slopes);
            offer(&mut current, proposed, 0.0, rng);

            // Slope that passes to a neighbour moves only the rows between the two.
            let (mut slopes, left) = (current.warp.log_slopes, m.min(KNOTS - 2));
            let (a, b) = (slopes[left], slopes[left + 1]);
            let local = 0.07 * information(left..left + 3) + self.counts[left + 1][0];
            let ratio = b - a + 4.0 * variate(rng) / (2.0 * of_prior + local).sqrt();
            slopes[left] = a + (b - a).exp().ln_1p() - ratio.exp().ln_1p();
            slopes[left + 1] = slopes[left] + ratio;
            let proposed = current.warp.moved(0.0, slopes);
            offer(&mut current, proposed, 0.0, rng);
        }
        for (power, of_prior) in [(0, 10.0), (1, 16.0), (2, 600.0)] {
            let moved = |i: usize| (knot(i) - SPACING / 2.0).powi(power + 1) / f64::from(power + 1);
            let of_rows: f64 = (0..PIECES)
                .map(|i| 2.0 * self.powers[i][0] * moved(i).powi(2))
                .sum();
            let step = 2.4 * variate(rng) / (of_prior + of_rows).sqrt();
            let slopes =
                std::array::from_fn(|m| current.warp.log_slopes[m] + step * knot(m).powi(power));
            let proposed = current.warp.moved(0.0, slopes);
            offer(&mut current, proposed, 0.0, rng);
        }
        // The roughness moves by itself, and then with the rough part scaled to match.
        for scaled in [0.0, 1.0] {
            let (
                Warp {
                    log_slopes,
                    roughness,
                    ..
                },
                up,
            ) = (current.warp, below(rng, 2));
            let (roughness, factor) = (
                (roughness + 2 * up).wrapping_sub(1),
                ROUGHER.powf(scaled * (2.0 * up as f64 - 1.0)),
            );
            if roughness < ROUGHNESSES {
                let rough = rough_part(log_slopes);
                let slopes = std::array::from_fn(|m| log_slopes[m] + (factor - 1.0) * rough[m]);
                let proposed = Warp {
                    roughness,
                    ..Warp::new(0.0, slopes)
                };
                offer(
                    &mut current,
                    proposed,
                    (KNOTS - 3) as f64 * factor.ln(),
                    rng,
                );
            }
        }
        let location = current.mean + variate(rng) / current.precision.sqrt();
        current.warp.moved(location, current.warp.log_slopes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warp_has_its_slope_and_its_inverse() {
        let warp = Warp::new(0.3, std::array::from_fn(|m| (m as f64).sin()));
        assert!((warp.apply(0.0).0 - 0.3).abs() < 1e-12);
        for score in (-60..60).map(|i| f64::from(i) * 0.101) {
            let (z, slope) = warp.apply(score);
            assert!((warp.invert(z) - score).abs() < 1e-10);
            assert!(((warp.apply(score + 1e-7).0 - z) / 1e-7 - slope).abs() < 1e-5);
        }
    }
}
