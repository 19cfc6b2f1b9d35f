//! The copula of two variables of a draw: the masses of a grid, and conditional laws.
//!
//! Within a term and a short interval of the first variable, the second is taken as normal with
//! its exact mean and variance.

use super::draw::Mixture;
use super::margin::{FINE, MEDIUM, Margin, Term};
use super::{NODES, normal};
use crate::scaling::scale;

/// A term is left out of a conditional law in which it has this weight.
const NEGLIGIBLE: f64 = 1e-7;

/// A conditional law cuts the given interval into pieces of this many normal scores.
const PIECE: f64 = 0.4;

/// The normal score of a level; the ends of [0, 1] lie far beyond all others.
fn score_of(level: f64) -> f64 {
    match level > 0.0 && level < 1.0 {
        true => normal::quantile(level, 1.0 - level),
        false => (level - 0.5) * 1e9,
    }
}

pub struct Pair {
    margins: Vec<Margin>,
    terms: [Vec<Term>; 2],
    correlations: Vec<f64>,
}

impl Pair {
    pub fn new(mixture: &Mixture) -> Self {
        let terms = [0, 1].map(|j| mixture.terms(j));
        Self {
            margins: mixture.margins(FINE),
            terms,
            correlations: mixture
                .components
                .iter()
                .map(|c| c.correlation(0, 1))
                .collect(),
        }
    }

    /// The terms of the second variable, weighted by their mass where the first is in an interval,
    /// or by their density at a point.
    fn given(&self, low: f64, high: f64) -> impl Iterator<Item = Term> {
        let pairs = self.terms[0].iter().zip(&self.terms[1]).enumerate();
        pairs.map(move |(t, (first, second))| {
            let (a, b) = (
                (low - first.mean) / first.sd,
                (high - first.mean) / first.sd,
            );
            let (mut mass, mut centre, mut variance) = (normal::density(a) / first.sd, a, 0.0);
            if a < b {
                mass = normal::between(a, b);
                let (left, right) = (normal::density(a) / mass, normal::density(b) / mass);
                centre = (left - right).max(a).min(b);
                variance =
                    (1.0 + a * left - b * right - centre * centre).min((b - a).powi(2) / 12.0);
            }
            let rho = self.correlations[t / NODES];
            Term {
                weight: first.weight * mass,
                mean: second.mean + second.sd * rho * centre,
                sd: second.sd
                    * (1.0 - rho * rho * (1.0 - variance.clamp(0.0, 1.0)))
                        .max(1e-14)
                        .sqrt(),
            }
        })
    }

    /// The law of the second variable given that the first is between two levels.
    fn law(&self, low: f64, high: f64) -> Margin {
        let [low, high] = [low, high].map(|level| score_of(level).clamp(-8.0, 8.0));
        // An open end is cut where a negligible share of the interval is left beyond it.
        let extent = (high.min(-low).min(0.0).powi(2) + 20.0).sqrt();
        let (low, high) = (low.max(-extent), high.min(extent));
        let pieces = ((high - low) / PIECE).ceil().max(1.0);
        let end = |i: usize| {
            self.margins[0]
                .value(low + (high - low) * i as f64 / pieces)
                .0
        };
        let mut terms: Vec<Term> = match high - low > 1e-6 {
            true => (0..pieces as usize)
                .flat_map(|i| self.given(end(i), end(i + 1)))
                .collect(),
            false => self.given(end(0), end(0)).collect(),
        };
        let total: f64 = terms.iter().map(|term| term.weight).sum();
        terms.iter_mut().for_each(|term| term.weight /= total);
        terms.retain(|term| term.weight > NEGLIGIBLE);
        Margin::new(&terms, MEDIUM)
    }

    /// Writes the masses of the cells between `edges`, which are levels, scaled to exact margins.
    pub fn cell_masses(&self, edges: [&[f64]; 2], out: &mut [f64]) {
        let [rows, columns] =
            edges.map(|edges| edges.windows(2).map(|e| e[1] - e[0]).collect::<Vec<_>>());
        let cuts: Vec<f64> = edges[1][1..]
            .iter()
            .map(|&v| self.margins[1].value(score_of(v)).0)
            .collect();
        for (i, out) in out.chunks_exact_mut(columns.len()).enumerate() {
            if rows[i] <= 0.0 {
                out.fill(0.0);
                continue;
            }
            let (law, mut below) = (self.law(edges[0][i], edges[0][i + 1]), 0.0);
            for ((out, &cut), column) in out.iter_mut().zip(&cuts).zip(&columns) {
                let level = normal::cdf(law.score(cut).clamp(-11.0, 11.0)).max(below);
                *out = rows[i] * (level - below + 1e-10 * column);
                below = level;
            }
        }
        // Every cell of positive area has mass, so the margins can be met; they are close already.
        let _ = scale(out, &rows, &columns);
    }

    /// Writes P(V <= level | U in (low, high]) for each of `levels`, or the `inverse` of that.
    pub fn conditional(
        &self,
        (low, high): (f64, f64),
        levels: &[f64],
        inverse: bool,
        out: &mut [f64],
    ) {
        let (own, margin) = (self.law(low, high), &self.margins[1]);
        let (from, to) = if inverse {
            (&own, margin)
        } else {
            (margin, &own)
        };
        for (out, &level) in out.iter_mut().zip(levels) {
            let moved = || normal::cdf(to.score(from.value(score_of(level)).0));
            *out = if level > 0.0 && level < 1.0 {
                moved()
            } else {
                level
            };
        }
    }
}
