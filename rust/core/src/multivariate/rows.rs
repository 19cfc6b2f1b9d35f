//! A draw's copula given one row, whose values are points, intervals, levels or gaps.
//!
//! Points and levels reweight the terms in closed form. Intervals are filled one after the other
//! from truncated normal laws, with importance weights: the Geweke-Hajivassiliou-Keane simulator.

use super::dense::{Factor, inner};
use super::draw::Mixture;
use super::margin::{FINE, Margin};
use super::{NODE_WEIGHTS, NODES, normal};
use crate::numeric::exp;

/// An interval of normal scores that is shorter than this is taken at its middle.
const POINT: f64 = 2e-3;

/// The normal scores of the ordered variables lie in (`low`, `high`]. A negative code is a gap.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub low: &'a [f64],
    pub high: &'a [f64],
    pub codes: &'a [i64],
}

impl Row<'_> {
    /// 0 for a point, 1 for an interval and 2 for a gap: the order in which they are filled.
    fn kind(&self, j: usize) -> usize {
        let (low, high) = (self.low[j], self.high[j]);
        usize::from(high - low >= POINT) + usize::from(low == f64::NEG_INFINITY && high == -low)
    }
}

/// What one component says of the variables that are not points, in the order of filling.
#[derive(Default)]
struct Remainder {
    factor: Factor,
    /// The skew, in the innovations of the points.
    innovation_skew: Vec<f64>,
    log_determinant: f64,
    mean: Vec<f64>,
    skew: Vec<f64>,
    sd: Vec<f64>,
}

pub struct Conditional<'a> {
    mixture: &'a Mixture<'a>,
    margins: Vec<Margin>,
    /// Rows in a run with the same kinds of value share the factors.
    kinds: Vec<usize>,
    order: Vec<usize>,
    points: usize,
    remainders: Vec<Remainder>,
    /// The ends of each interval on the mixture's scale.
    bounds: Vec<(f64, f64)>,
    /// The terms' weights given the points and levels, in units of exp(`log_unit`).
    weights: Vec<f64>,
    log_unit: f64,
    /// For each term, the mass of its least likely interval. Terms are proposed in proportion
    /// to weight × ceiling, which `cumulative` adds up by scale and then by component.
    ceilings: Vec<f64>,
    cumulative: Vec<f64>,
}

impl<'a> Conditional<'a> {
    pub fn new(mixture: &'a Mixture<'a>) -> Self {
        Self {
            mixture,
            margins: mixture.margins(FINE),
            kinds: Vec::new(),
            order: Vec::new(),
            points: 0,
            remainders: Vec::new(),
            bounds: Vec::new(),
            weights: Vec::new(),
            log_unit: 0.0,
            ceilings: Vec::new(),
            cumulative: Vec::new(),
        }
    }

    fn arrange(&mut self, row: Row) {
        let width = self.mixture.width;
        if !self.remainders.is_empty() && (0..width).all(|j| self.kinds[j] == row.kind(j)) {
            return;
        }
        self.kinds = (0..width).map(|j| row.kind(j)).collect();
        self.order = (0..width).collect();
        self.order.sort_by_key(|&j| self.kinds[j]);
        self.points = self.kinds.iter().filter(|&&kind| kind == 0).count();
        let (order, points) = (&self.order, self.points);
        let remainders = self.mixture.components.iter().map(|component| {
            let factor = component.factor(order);
            let mut innovation_skew: Vec<f64> =
                order[..points].iter().map(|&j| component.skew[j]).collect();
            factor.forward(&mut innovation_skew);
            let skew = |a: usize| component.skew[order[a]] - inner(&innovation_skew, factor.row(a));
            let sd = |a: usize| inner(&factor.row(a)[points..], &factor.row(a)[points..]).sqrt();
            Remainder {
                log_determinant: (0..points).map(|a| factor.row(a)[a]).product::<f64>().ln(),
                mean: vec![0.0; width - points],
                skew: (points..width).map(skew).collect(),
                sd: (points..width).map(sd).collect(),
                innovation_skew,
                factor,
            }
        });
        self.remainders = remainders.collect();
    }

    /// Conditions on `row`, which the other methods then speak of.
    pub fn set(&mut self, row: Row) {
        self.arrange(row);
        let (mixture, points) = (self.mixture, self.points);
        let (mut values, mut log_unit) = (Vec::with_capacity(points), 0.0);
        self.bounds.clear();
        for &j in &self.order {
            let (low, high, margin) = (row.low[j], row.high[j], &self.margins[j]);
            if self.kinds[j] == 0 {
                let (value, slope) = margin.value((low + high) / 2.0);
                // The ratio of the mixture's density to that of its margins.
                log_unit += (low + high).powi(2) / 8.0 - slope.ln();
                values.push(value);
            } else if self.kinds[j] == 1 {
                self.bounds
                    .push((margin.value(low).0, margin.value(high).0));
                log_unit -= normal::between(low, high).max(1e-300).ln();
            }
        }
        let of_scale: [f64; NODES] = std::array::from_fn(|m| {
            NODE_WEIGHTS[m].ln() - 0.5 * points as f64 * mixture.scales[m].ln()
        });
        self.weights.clear();
        let mut innovations = vec![0.0; points];
        for (component, rest) in mixture.components.iter().zip(&mut self.remainders) {
            for a in 0..points {
                innovations[a] = values[a] - component.mean[self.order[a]];
            }
            rest.factor.forward(&mut innovations);
            for (a, mean) in (points..).zip(&mut rest.mean) {
                *mean = component.mean[self.order[a]] + inner(&innovations, rest.factor.row(a));
            }
            let (mut weight, mut offset) = (component.weight, 0);
            for (&code, levels) in row.codes.iter().zip(mixture.levels) {
                weight *= if code < 0 {
                    1.0
                } else {
                    component.probabilities[offset + code as usize]
                };
                offset += levels;
            }
            let own = weight.max(1e-300).ln() - rest.log_determinant;
            let skew = &rest.innovation_skew;
            let (a, b, c) = (
                inner(&innovations, &innovations),
                inner(&innovations, skew),
                inner(skew, skew),
            );
            self.weights
                .extend(mixture.scales.iter().zip(of_scale).map(|(w, of_scale)| {
                    own + of_scale - (a - (w - 1.0) * (2.0 * b - (w - 1.0) * c)) / (2.0 * w)
                }));
        }
        let top = self.weights.iter().copied().fold(f64::MIN, f64::max);
        self.weights
            .iter_mut()
            .for_each(|x| *x = exp((*x - top).max(-700.0)));
        self.log_unit = log_unit + top;
        self.cumulative.clear();
    }

    /// Interval `a` in the standard units of a term.
    fn standardised(&self, term: usize, a: usize) -> (f64, f64) {
        let (rest, w) = (
            &self.remainders[term / NODES],
            self.mixture.scales[term % NODES],
        );
        let (mean, sd) = (
            rest.mean[a] + (w - 1.0) * rest.skew[a],
            w.sqrt() * rest.sd[a],
        );
        (
            (self.bounds[a].0 - mean) / sd,
            (self.bounds[a].1 - mean) / sd,
        )
    }

    /// The term at a position of `cumulative`.
    fn term(&self, position: usize) -> usize {
        position % self.remainders.len() * NODES + position / self.remainders.len()
    }

    /// The total weight of the proposal, which is set up on the first call for a row.
    fn proposal(&mut self) -> f64 {
        if self.cumulative.is_empty() {
            let ceiling = |term: usize| {
                let masses = (0..self.bounds.len()).map(|a| self.standardised(term, a));
                masses
                    .map(|(low, high)| normal::between(low, high))
                    .fold(1.0, f64::min)
                    .max(1e-300)
            };
            self.ceilings = (0..self.weights.len()).map(ceiling).collect();
            let mut total = 0.0;
            for position in 0..self.weights.len() {
                total += self.weights[self.term(position)] * self.ceilings[self.term(position)];
                self.cumulative.push(total);
            }
        }
        self.cumulative[self.cumulative.len() - 1]
    }

    /// Picks a term by `noise[0]`, and fills the first `values` after the points by the rest of
    /// `noise`. Returns the term and the importance weight. `proposal` must have been called.
    fn fill(&self, noise: &[f64], innovations: &mut [f64], values: &mut [f64]) -> (usize, f64) {
        let last = self.cumulative.len() - 1;
        let level = normal::cdf(noise[0]) * self.cumulative[last];
        let term = self.term(self.cumulative[..last].partition_point(|&sum| sum <= level));
        let (rest, w) = (
            &self.remainders[term / NODES],
            self.mixture.scales[term % NODES],
        );
        let (root, mut weight) = (w.sqrt(), self.ceilings[term].recip());
        for a in 0..values.len() {
            let row = &rest.factor.row(self.points + a)[self.points..];
            let mean =
                rest.mean[a] + (w - 1.0) * rest.skew[a] + root * inner(&innovations[..a], row);
            let sd = root * row[a];
            innovations[a] = noise[1 + self.order[self.points + a]];
            if let Some((low, high)) = self.bounds.get(a) {
                let mass;
                (innovations[a], mass) =
                    normal::squeezed(innovations[a], (low - mean) / sd, (high - mean) / sd);
                weight *= mass;
            }
            values[a] = mean + sd * innovations[a];
        }
        (term, weight)
    }

    /// The log of the copula's mean density over the row's intervals, times the probability of its
    /// levels. Up to two intervals are exact; more are averaged over the rows of `noise`.
    pub fn log_density(&mut self, noise: &[f64]) -> f64 {
        let total = match self.bounds.len() {
            0 => self.weights.iter().sum(),
            1 => self.proposal(),
            2 => {
                let least = 1e-13 * self.proposal();
                let terms =
                    (0..self.weights.len()).filter(|&t| self.weights[t] * self.ceilings[t] > least);
                let mass = |term: usize| {
                    let rest = &self.remainders[term / NODES];
                    let rho = rest.factor.row(self.points + 1)[self.points] / rest.sd[1];
                    normal::rectangle(self.standardised(term, 0), self.standardised(term, 1), rho)
                };
                terms.map(|term| self.weights[term] * mass(term)).sum()
            }
            count => {
                let (total, points) = (
                    self.proposal(),
                    noise.chunks_exact(1 + self.mixture.variables()),
                );
                let (size, [mut innovations, mut values]) =
                    (points.len(), [(); 2].map(|()| vec![0.0; count]));
                let weights = points.map(|noise| self.fill(noise, &mut innovations, &mut values).1);
                total * weights.sum::<f64>() / size as f64
            }
        };
        self.log_unit + total.ln()
    }

    /// For each row of `noise`, writes an importance weight, then the normal scores of the
    /// ordered variables, then the levels of the categories.
    pub fn sample(&mut self, row: Row, noise: &[f64], out: &mut [f64]) {
        self.proposal();
        let (width, size) = (self.mixture.width, 1 + self.mixture.variables());
        let [mut innovations, mut values] = [(); 2].map(|()| vec![0.0; width - self.points]);
        for (noise, out) in noise.chunks_exact(size).zip(out.chunks_exact_mut(size)) {
            let (term, weight) = self.fill(noise, &mut innovations, &mut values);
            out[0] = weight;
            for (a, &j) in self.order.iter().enumerate() {
                let score = a
                    .checked_sub(self.points)
                    .map_or(row.high[j], |a| self.margins[j].score(values[a]));
                out[1 + j] = score.max(row.low[j]).min(row.high[j]);
            }
            let levels = &mut out[1 + width..];
            self.mixture
                .pick_levels(term / NODES, &noise[1 + width..], levels);
            for (level, &code) in levels.iter_mut().zip(row.codes).filter(|pair| *pair.1 >= 0) {
                *level = code as f64;
            }
        }
    }
}
