//! Recorded draws, read back as the mixtures of some of their variables.

use super::dense::Factor;
use super::margin::{Accuracy, Margin, Term, Terms};
use super::{NODE_WEIGHTS, NODES, scales, triangle};

/// Draws as `Chain::record` wrote them, one after the other.
pub struct Batch<'a> {
    pub tails: &'a [f64],
    pub weights: &'a [f64],
    pub moments: &'a [f32],
    /// The ordered variables that `moments` describes, and those of them that are wanted.
    pub width: usize,
    pub variables: &'a [usize],
    /// Of the wanted categories only, which have `levels` levels.
    pub probabilities: &'a [f64],
    pub levels: &'a [usize],
}

pub(super) struct Component<'a> {
    pub weight: f64,
    pub mean: Vec<f64>,
    pub skew: Vec<f64>,
    pub covariance: Vec<f64>,
    pub probabilities: &'a [f64],
}

impl Component<'_> {
    #[inline(always)]
    pub fn covariance(&self, j: usize, l: usize) -> f64 {
        self.covariance[j * self.mean.len() + l]
    }

    #[inline(always)]
    pub fn correlation(&self, j: usize, l: usize) -> f64 {
        self.covariance(j, l) / (self.covariance(j, j) * self.covariance(l, l)).sqrt()
    }

    /// The Cholesky factor of the covariance, with the variables in this order.
    pub fn factor(&self, order: &[usize]) -> Factor {
        Factor::of(order.len(), |a, b| self.covariance(order[a], order[b]))
    }
}

/// One draw. A term is a component at one scale, and is numbered component × `NODES` + scale.
pub struct Mixture<'a> {
    pub(super) width: usize,
    pub(super) tail: f64,
    pub(super) scales: [f64; NODES],
    pub(super) components: Vec<Component<'a>>,
    pub(super) levels: &'a [usize],
}

impl<'a> Batch<'a> {
    pub fn draw(&self, index: usize) -> Mixture<'a> {
        let count = self.weights.len() / self.tails.len();
        let (size, levels) = (
            2 * self.width + triangle(self.width),
            self.levels.iter().sum(),
        );
        let component = |at: usize| {
            let moments = &self.moments[at * size..][..size];
            let row = |j: usize| &moments[2 * self.width + triangle(j)..][..j + 1];
            let entry = |j: usize, l: usize| -> f64 {
                row(j)
                    .iter()
                    .zip(row(l))
                    .map(|(&a, &b)| f64::from(a) * f64::from(b))
                    .sum()
            };
            let wanted = || self.variables.iter().copied();
            Component {
                weight: self.weights[at],
                mean: wanted().map(|j| moments[j].into()).collect(),
                skew: wanted().map(|j| moments[self.width + j].into()).collect(),
                covariance: wanted()
                    .flat_map(|j| wanted().map(move |l| entry(j, l)))
                    .collect(),
                probabilities: &self.probabilities[at * levels..][..levels],
            }
        };
        let own = (index * count..(index + 1) * count).filter(|&at| self.weights[at] > 0.0);
        Mixture {
            width: self.variables.len(),
            tail: self.tails[index],
            scales: scales(self.tails[index]),
            components: own.map(component).collect(),
            levels: self.levels,
        }
    }
}

impl Mixture<'_> {
    /// The number of variables, ordered ones and then categories.
    pub fn variables(&self) -> usize {
        self.width + self.levels.len()
    }

    /// The laws of variable `j` in the terms.
    pub(super) fn terms(&self, j: usize) -> Vec<Term> {
        let mut terms = Vec::with_capacity(self.components.len() * NODES);
        for c in &self.components {
            terms.extend(
                self.scales
                    .iter()
                    .zip(NODE_WEIGHTS)
                    .map(|(w, weight)| Term {
                        weight: c.weight * weight,
                        mean: c.mean[j] + (w - 1.0) * c.skew[j],
                        sd: (w * c.covariance(j, j)).sqrt(),
                    }),
            );
        }
        terms
    }

    pub(super) fn margins(&self, accuracy: Accuracy) -> Vec<Margin> {
        (0..self.width)
            .map(|j| Margin::new(&self.terms(j), accuracy))
            .collect()
    }

    /// Replaces values of variable `j` by the normal scores of the mixture's own margin.
    pub fn score(&self, j: usize, values: &mut [f64]) {
        let terms = Terms::new(&self.terms(j));
        values
            .iter_mut()
            .for_each(|value| *value = terms.score(*value));
    }

    /// Writes a level of each category of a component, at the levels that `noise` has as scores.
    pub(super) fn pick_levels(&self, component: usize, noise: &[f64], out: &mut [f64]) {
        let mut rest = self.components[component].probabilities;
        for ((&levels, &score), out) in self.levels.iter().zip(noise).zip(out) {
            let (mut level, own) = (super::normal::cdf(score), &rest[..levels]);
            let passed = own[..levels - 1].iter().take_while(|&p| {
                level -= p;
                level >= 0.0
            });
            (*out, rest) = (passed.count() as f64, &rest[levels..]);
        }
    }
}
