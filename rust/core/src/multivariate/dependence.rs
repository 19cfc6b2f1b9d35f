//! Rank correlations of a draw's copula, for all pairs of ordered variables.

use std::sync::LazyLock;

use multiversion::multiversion;

use super::draw::Mixture;
use super::margin::{COARSE, Margin};
use super::{NODES, normal};
use crate::numeric::add_scaled;

const POINTS: usize = 24;
const ORDERS: usize = 12;

/// Terms lighter than this are left out of the moments.
const NEGLIGIBLE: f64 = 2e-5;

/// Equally spaced scores, and at each its normal weight times the orthonormal Hermite polynomials.
static RULE: LazyLock<([f64; POINTS], [[f64; ORDERS]; POINTS])> = LazyLock::new(|| {
    let x: [f64; POINTS] = std::array::from_fn(|i| (i as f64 - (POINTS - 1) as f64 / 2.0) * 0.42);
    let mut rows = [x.map(normal::density); ORDERS];
    let total: f64 = rows[0].iter().sum();
    rows[0] = rows[0].map(|weight| weight / total);
    for r in 1..ORDERS {
        let (last, before) = (rows[r - 1], rows[r.saturating_sub(2)]);
        let (own, lower) = ((r as f64).sqrt(), (r as f64 - 1.0).sqrt());
        rows[r] = std::array::from_fn(|i| (x[i] * last[i] - lower * before[i]) / own);
    }
    (x, std::array::from_fn(|i| rows.map(|row| row[i])))
});

/// A margin's cdf less 1/2, on equal steps of x / (1 + |x|) for the standardised value x.
struct Ranks {
    median: f64,
    unit: f64,
    table: [f64; STEPS + 2],
}

const STEPS: usize = 160;

impl Ranks {
    fn new(margin: &Margin) -> Self {
        let (median, unit) = (
            margin.value(0.0).0,
            (margin.value(1.2).0 - margin.value(-1.2).0) / 1.5,
        );
        let table = std::array::from_fn(|i| {
            let t = 2.0 * i as f64 / STEPS as f64 - 1.0;
            normal::cdf(
                margin
                    .score(median + unit * t / (1.0 - t.abs()).max(1e-3))
                    .clamp(-9.0, 9.0),
            ) - 0.5
        });
        Self {
            median,
            unit,
            table,
        }
    }

    #[inline(always)]
    fn at(&self, value: f64) -> f64 {
        let x = value - self.median;
        let position = (x / (self.unit + x.abs()) + 1.0) * (STEPS / 2) as f64;
        let i = (position as u32).min(STEPS as u32);
        let (left, right) = (self.table[i as usize], self.table[i as usize + 1]);
        left + (position - f64::from(i)) * (right - left)
    }
}

/// Writes two matrices: Spearman's rho, and the correlations of (U - 1/2)².
///
/// Within a term, Mehler's formula makes each product moment a series in the correlation.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn rank_correlations(mixture: &Mixture, out: &mut [f64]) {
    let (width, (points, polynomials)) = (mixture.width, &*RULE);
    let ranks: Vec<Ranks> = mixture.margins(COARSE).iter().map(Ranks::new).collect();
    let terms: Vec<_> = (0..width).map(|j| mixture.terms(j)).collect();
    let (mut means, mut total) = (vec![[0.0; 2]; width], 0.0);
    let mut series = vec![[[0.0; ORDERS]; 2]; width];
    out.fill(0.0);
    for (t, first) in terms.first().into_iter().flatten().enumerate() {
        let (weight, component) = (first.weight, &mixture.components[t / NODES]);
        if weight < NEGLIGIBLE {
            continue;
        }
        total += weight;
        for j in 0..width {
            let (term, mut own) = (terms[j][t], [[0.0; ORDERS]; 2]);
            for (x, weights) in points.iter().zip(polynomials) {
                let rank = ranks[j].at(term.mean + term.sd * x);
                add_scaled(&mut own[0], rank, weights);
                add_scaled(&mut own[1], rank * rank, weights);
            }
            series[j] = own;
            add_scaled(&mut means[j], weight, &[own[0][0], own[1][0]]);
            for l in 0..=j {
                let rho = mixture.scales[t % NODES] * component.covariance(j, l)
                    / (term.sd * terms[l][t].sd);
                for (power, (own, other)) in own.iter().zip(&series[l]).enumerate() {
                    let product = (0..ORDERS)
                        .rev()
                        .fold(0.0, |sum, r| sum * rho + own[r] * other[r]);
                    out[(power * width + j) * width + l] += weight * product;
                }
            }
        }
    }
    for (power, out) in out.chunks_exact_mut((width * width).max(1)).enumerate() {
        // Dividing by the computed variances cancels most of the error of the series.
        let covariance =
            |j: usize, l: usize| out[j * width + l] - means[j][power] * means[l][power] / total;
        let matrix = symmetric(width, |j, l| {
            covariance(j, l) / (covariance(j, j) * covariance(l, l)).sqrt()
        });
        out.copy_from_slice(&matrix);
    }
}

/// The correlation matrix whose entries below the diagonal are these.
fn symmetric(width: usize, entry: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let cells = (0..width).flat_map(|j| (0..width).map(move |l| (j.max(l), j.min(l))));
    cells
        .map(|(j, l)| {
            if j == l {
                1.0
            } else {
                entry(j, l).clamp(-1.0, 1.0)
            }
        })
        .collect()
}

/// Pairs of terms are thinned to about this many, by systematic sampling of the light ones.
const TERM_PAIRS: f64 = 2000.0;

/// Writes the matrix of Kendall's tau: the mean product of the signs of a difference of two points.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn kendall_tau(mixture: &Mixture, out: &mut [f64]) {
    let (width, rule) = (mixture.width, normal::legendre::<4>());
    let terms: Vec<_> = (0..width).map(|j| mixture.terms(j)).collect();
    let [mut sd, mut centres, mut signs] = [(); 3].map(|()| vec![0.0; width]);
    let (mut owed, mut total) = (0.5 / TERM_PAIRS, 0.0);
    out.fill(0.0);
    for (a, b) in (0..terms.first().map_or(0, Vec::len)).flat_map(|a| (0..=a).map(move |b| (a, b)))
    {
        let mut weight = terms[0][a].weight * terms[0][b].weight * if a == b { 1.0 } else { 2.0 };
        if weight < 1.0 / TERM_PAIRS {
            owed += weight;
            if owed < 1.0 / TERM_PAIRS {
                continue;
            }
            (weight, owed) = (1.0 / TERM_PAIRS, owed - 1.0 / TERM_PAIRS);
        }
        total += weight;
        let covariance = |t: usize, j: usize, l: usize| {
            mixture.scales[t % NODES] * mixture.components[t / NODES].covariance(j, l)
        };
        for j in 0..width {
            sd[j] = (terms[j][a].sd.powi(2) + terms[j][b].sd.powi(2)).sqrt();
            centres[j] = (terms[j][a].mean - terms[j][b].mean) / sd[j];
            signs[j] = 2.0 * normal::cdf(centres[j]) - 1.0;
            for l in 0..j {
                let rho = (covariance(a, j, l) + covariance(b, j, l)) / (sd[j] * sd[l]);
                let excess = normal::orthant_excess(centres[j], centres[l], rho, &rule);
                out[j * width + l] += weight * (signs[j] * signs[l] + 4.0 * excess);
            }
        }
    }
    let matrix = symmetric(width, |j, l| out[j * width + l] / total);
    out.copy_from_slice(&matrix);
}
