//! Rank correlations of a draw's copula, for all pairs of ordered variables.

use std::f32::consts::{LOG2_E, PI};
use std::sync::LazyLock;

use multiversion::multiversion;

use super::draw::Mixture;
use super::lanes::{LANES, Lanes, exp2};
use super::margin::{COARSE, Margin};
use super::{NODE_WEIGHTS, NODES, normal};

const POINTS: usize = 24;
const ORDERS: usize = 12;

/// Equally spaced scores, and at each its normal weight times the orthonormal Hermite polynomials.
static RULE: LazyLock<[(f32, [f32; ORDERS]); POINTS]> = LazyLock::new(|| {
    let x: [f64; POINTS] = std::array::from_fn(|i| (i as f64 - (POINTS - 1) as f64 / 2.0) * 0.42);
    let mut rows = [x.map(normal::density); ORDERS];
    let total: f64 = rows[0].iter().sum();
    rows[0] = rows[0].map(|weight| weight / total);
    for r in 1..ORDERS {
        let (last, before) = (rows[r - 1], rows[r.saturating_sub(2)]);
        let (own, lower) = ((r as f64).sqrt(), (r as f64 - 1.0).sqrt());
        rows[r] = std::array::from_fn(|i| (x[i] * last[i] - lower * before[i]) / own);
    }
    std::array::from_fn(|i| (x[i] as f32, rows.map(|row| row[i] as f32)))
});

/// A margin's cdf less 1/2, on equal steps of x / (1 + |x|) for the standardised value x.
struct Ranks {
    median: f64,
    unit: f32,
    table: [f32; 256],
}

const STEPS: usize = 160;

impl Ranks {
    fn new(margin: &Margin) -> Self {
        let median = margin.value(0.0).0;
        let unit = (margin.value(1.2).0 - margin.value(-1.2).0) / 1.5;
        let mut table = [0.5; 256];
        for (i, rank) in table[..=STEPS].iter_mut().enumerate() {
            let t = 2.0 * i as f64 / STEPS as f64 - 1.0;
            let score = margin.score(median + unit * t / (1.0 - t.abs()).max(1e-3));
            *rank = (normal::cdf(score.clamp(-9.0, 9.0)) - 0.5) as f32;
        }
        Self {
            median,
            unit: unit as f32,
            table,
        }
    }

    /// At values from which the median has been taken.
    #[inline(always)]
    fn at(&self, x: Lanes) -> Lanes {
        // Adding ROUND leaves the nearest integer in the low bits.
        const ROUND: f32 = 1.5 * (1 << 23) as f32;
        let position = (x / (x.map(f32::abs) + self.unit) + 1.0) * (STEPS / 2) as f32;
        let rounded = position - 0.499_99 + ROUND;
        let entry = |i: usize, step: u8| {
            self.table[usize::from((rounded.0[i].to_bits() as u8).wrapping_add(step))]
        };
        let (left, right) = (Lanes::of(|i| entry(i, 0)), Lanes::of(|i| entry(i, 1)));
        left + (position - (rounded - ROUND)) * (right - left)
    }
}

/// A number for each scale, and 0 in the last lane.
#[inline(always)]
fn by_scale(values: [f64; NODES]) -> Lanes {
    Lanes::of(|m| values.get(m).map_or(0.0, |&value| value as f32))
}

/// The Hermite coefficients of a rank and of its square, under normal laws.
#[multiversion(targets("x86_64+avx2+fma"))]
fn hermite_series(ranks: &Ranks, mean: Lanes, sd: Lanes, out: &mut [[Lanes; ORDERS]; 2]) {
    let (rule, mut powers) = (&*RULE, [[Lanes::default(); POINTS]; 2]);
    for (i, (x, _)) in rule.iter().enumerate() {
        let rank = ranks.at(mean + sd * *x);
        (powers[0][i], powers[1][i]) = (rank, rank * rank);
    }
    for (out, values) in out.iter_mut().zip(&powers) {
        let mut sums = [Lanes::default(); ORDERS];
        // The rule is symmetric, and the polynomials are even and odd in turn.
        for (i, (_, weights)) in rule[..POINTS / 2].iter().enumerate() {
            let mirrored = values[POINTS - 1 - i];
            let parts = [values[i] + mirrored, values[i] - mirrored];
            for r in 0..ORDERS {
                sums[r] = sums[r] + parts[r % 2] * weights[r];
            }
        }
        *out = sums;
    }
}

/// Writes two matrices: Spearman's rho, and the correlations of (U - 1/2)².
///
/// Within a term, Mehler's formula makes each product moment a series in the correlation.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn rank_correlations(mixture: &Mixture, out: &mut [f64]) {
    let width = mixture.width;
    let ranks: Vec<Ranks> = mixture.margins(COARSE).iter().map(Ranks::new).collect();
    let mut means = vec![[0.0; 2]; width];
    let mut series = vec![[[Lanes::default(); ORDERS]; 2]; width];
    out.fill(0.0);
    for c in &mixture.components {
        let weights = by_scale(NODE_WEIGHTS) * c.weight as f32;
        for j in 0..width {
            let mean = |w: f64| c.mean[j] + (w - 1.0) * c.skew[j] - ranks[j].median;
            let sd = by_scale(mixture.scales.map(|w| w * c.covariance(j, j))).map(f32::sqrt);
            hermite_series(
                &ranks[j],
                by_scale(mixture.scales.map(mean)),
                sd,
                &mut series[j],
            );
            for (mean, own) in means[j].iter_mut().zip(&series[j]) {
                *mean += (weights * own[0]).sum();
            }
            for l in 0..=j {
                let rho = c.correlation(j, l) as f32;
                for (power, (own, other)) in series[j].iter().zip(&series[l]).enumerate() {
                    let mut product = Lanes::default();
                    for r in (0..ORDERS).rev() {
                        product = product * rho + own[r] * other[r];
                    }
                    out[(power * width + j) * width + l] += (weights * product).sum();
                }
            }
        }
    }
    for (power, out) in out.chunks_exact_mut((width * width).max(1)).enumerate() {
        // Dividing by the computed variances cancels most of the error of the series.
        let covariance =
            |j: usize, l: usize| out[j * width + l] - means[j][power] * means[l][power];
        let matrix = symmetric(width, |j, l| {
            covariance(j, l) / (covariance(j, j) * covariance(l, l)).sqrt()
        });
        out.copy_from_slice(&matrix);
    }
}

/// The correlation matrix whose entries below the diagonal are these.
fn symmetric(width: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let cells = (0..width).flat_map(|j| (0..width).map(move |l| (j.max(l), j.min(l))));
    let bounded = |(j, l)| {
        if j == l {
            1.0
        } else {
            entry(j, l).clamp(-1.0, 1.0)
        }
    };
    cells.map(bounded).collect()
}

/// Gauss's rule of four points for the law of `NODE_SCORES`.
const GAUSS_SCORES: [f64; 4] = [-1.52184, -0.17637, 1.53003, 3.8967];
const GAUSS_WEIGHTS: [f32; 4] = [0.150746, 0.603287, 0.23273, 0.013237];

/// Pairs of components that are lighter than this are left out.
const NEGLIGIBLE: f64 = 2e-5;

/// As `normal::orthant_excess`, in single precision.
#[inline(always)]
fn orthant_excess(h: Lanes, k: Lanes, rho: Lanes, rule: &[(f32, f32); 4]) -> Lanes {
    let end = rho / (rho.map(|r| (1.0 - r * r).abs().sqrt()) + 1.0);
    let (cross, squares) = (h * k * (2.0 * LOG2_E), (h * h + k * k) * (0.5 * LOG2_E));
    let mut total = Lanes::default();
    for &(node, weight) in rule {
        let t = end * node;
        let (plus, minus) = (t * t + 1.0, t * t - 1.0);
        let power = (cross * t - squares * plus) * plus / (minus * minus);
        total = total + power.map(exp2::<true>) * weight / plus;
    }
    total * end * PI.recip()
}

/// Writes the matrix of Kendall's tau: the mean product of the signs of a difference of two points.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn kendall_tau(mixture: &Mixture, out: &mut [f64]) {
    let (width, (nodes, weights)) = (mixture.width, normal::legendre::<4>());
    let rule = std::array::from_fn(|i| (nodes[i] as f32, weights[i] as f32));
    let scales = GAUSS_SCORES.map(|score| (mixture.tail.sqrt() * score).exp() as f32);
    let [mut inverse_sd, mut centres, mut signs] = [(); 3].map(|()| vec![Lanes::default(); width]);
    let (components, mut total) = (&mixture.components, 0.0);
    out.fill(0.0);
    for (a, b) in (0..components.len()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
        let (count, a, b) = (
            if a == b { 1.0 } else { 2.0 },
            &components[a],
            &components[b],
        );
        let weight = count * a.weight * b.weight;
        if weight < NEGLIGIBLE {
            continue;
        }
        total += weight;
        // The lanes hold the sixteen pairs of scales, half at a time.
        for first in [0, LANES] {
            let (of_a, of_b) = (|i: usize| (first + i) / 4, |i: usize| i % 4);
            let (v, w) = (
                Lanes::of(|i| scales[of_a(i)]),
                Lanes::of(|i| scales[of_b(i)]),
            );
            let weights = Lanes::of(|i| GAUSS_WEIGHTS[of_a(i)] * GAUSS_WEIGHTS[of_b(i)]);
            let covariance = |j, l| v * a.covariance(j, l) as f32 + w * b.covariance(j, l) as f32;
            for j in 0..width {
                let skews = (v - 1.0) * a.skew[j] as f32 - (w - 1.0) * b.skew[j] as f32;
                inverse_sd[j] = covariance(j, j).map(|x| x.sqrt().recip());
                let centre = (skews + (a.mean[j] - b.mean[j]) as f32) * inverse_sd[j];
                let beyond = centre.normal_tail().0;
                centres[j] = centre;
                signs[j] = Lanes::of(|i| (1.0 - 2.0 * beyond.0[i]).copysign(centre.0[i]));
                for l in 0..j {
                    let rho = covariance(j, l) * (inverse_sd[j] * inverse_sd[l]);
                    let excess = orthant_excess(centre, centres[l], rho, &rule);
                    let products = signs[j] * signs[l] + excess * 4.0;
                    out[j * width + l] += weight * (weights * products).sum();
                }
            }
        }
    }
    let matrix = symmetric(width, |j, l| out[j * width + l] / total);
    out.copy_from_slice(&matrix);
}
