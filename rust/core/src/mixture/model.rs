//! The prior: a base measure on the permutations, and a concentration.

use libm::lgamma;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::table::TINY;
use crate::numeric::variates::{Stream, accept};
use crate::permutations::{Mallows, inversions};

/// A learned Mallows parameter has a Cauchy prior of this scale, under which Kendall's tau is
/// nearly uniform. It is cut where the probability of a corner cell would near `TINY`.
pub const MALLOWS_SCALE: f64 = 5.0;
pub const MALLOWS_LIMIT: f64 = 300.0;

#[derive(Debug)]
pub struct Model {
    pub k: usize,
    /// `None` stands for all the k! permutations, without listing them.
    pub listed: Option<Listed>,
    /// The total concentration is log-uniform from `low` to `high`, or fixed if they are equal.
    pub low: f64,
    pub high: f64,
    /// The parameter of the Mallows base measure, or `None` if it is learned.
    pub mallows: Option<f64>,
}

/// The concentration and the Mallows parameter.
#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    pub alpha: f64,
    pub theta: f64,
}

/// Distinct permutations, k columns each, and their shares of the concentration.
#[derive(Debug)]
pub struct Listed {
    pub columns: Vec<u16>,
    /// Given the Mallows parameter, unless it is learned.
    pub shares: Vec<f64>,
}

/// The base measure at one value of its parameter.
#[derive(Clone, Debug)]
pub struct Base {
    pub law: Mallows,
    /// The probability that a permutation passes through each cell.
    pub mean: Vec<f64>,
}

impl Base {
    pub fn new(k: usize, theta: f64) -> Self {
        let (law, mut mean) = (Mallows::new(k, theta), vec![0.0; k * k]);
        law.mean_table(&mut mean);
        Self { law, mean }
    }

    pub fn set(&mut self, theta: f64) {
        if theta != self.law.theta {
            self.law = Mallows::new(self.law.k, theta);
            self.law.mean_table(&mut self.mean);
        }
    }
}

impl Listed {
    pub(super) fn inversions(&self, k: usize) -> Vec<u32> {
        self.columns.chunks_exact(k).map(inversions).collect()
    }
}

/// The Mallows probability of a permutation with each number of inversions.
pub(super) fn by_inversions(law: &Mallows) -> Vec<f64> {
    let probability = |count| law.log_probability(1.0, count as f64).exp().max(TINY);
    (0..=law.most_inversions()).map(probability).collect()
}

impl Model {
    pub fn learns_alpha(&self) -> bool {
        self.low < self.high
    }

    pub fn learns_theta(&self) -> bool {
        self.mallows.is_none()
    }

    /// Whether the base measure is uniform.
    pub fn is_symmetric(&self) -> bool {
        self.mallows == Some(0.0)
    }

    /// The share of each listed permutation.
    pub(super) fn shares(&self, theta: f64) -> Option<Vec<f64>> {
        let listed = self.listed.as_ref()?;
        if !self.learns_theta() {
            return Some(listed.shares.clone());
        }
        let probabilities = by_inversions(&Mallows::new(self.k, theta));
        let counts = listed.inversions(self.k).into_iter();
        Some(counts.map(|count| probabilities[count as usize]).collect())
    }

    /// A random step of scale `step` in log `alpha`, unless it leaves the prior's support.
    pub(super) fn propose_alpha(&self, rng: &mut Stream, alpha: f64, step: f64) -> Option<f64> {
        let new = alpha * (step * rng.sample::<f64, _>(StandardNormal)).exp();
        (self.low..=self.high).contains(&new).then_some(new)
    }

    /// Metropolis steps on the concentration, given a partition of `n` observations.
    ///
    /// `numerator` is the log probability of the partition, but for the factor of `log_scale`.
    pub(super) fn walk_alpha(
        &self,
        rng: &mut Stream,
        mut alpha: f64,
        n: f64,
        step: f64,
        numerator: impl Fn(f64) -> f64,
    ) -> f64 {
        if !self.learns_alpha() {
            return alpha;
        }
        let density = |alpha| numerator(alpha) + log_scale(alpha, n);
        let mut current = density(alpha);
        for _ in 0..4 {
            if let Some(new) = self.propose_alpha(rng, alpha, step) {
                let value = density(new);
                if accept(rng, value - current) {
                    (alpha, current) = (new, value);
                }
            }
        }
        alpha
    }

    /// `walk_alpha`, where the base is not listed and only the number of blocks matters.
    pub(super) fn walk_alpha_given_blocks(
        &self,
        rng: &mut Stream,
        alpha: f64,
        n: f64,
        blocks: f64,
    ) -> f64 {
        let step = 2.5 / (1.0 + blocks.min(n - blocks)).sqrt();
        self.walk_alpha(rng, alpha, n, step, |alpha| blocks * alpha.ln())
    }
}

/// Metropolis steps on asinh(θ / scale), whose likelihood rests on about so many `cells`.
pub(super) fn walk_theta(
    rng: &mut Stream,
    mut theta: f64,
    cells: f64,
    mut log_likelihood: impl FnMut(f64) -> f64,
) -> f64 {
    let mut density = |theta: f64| log_likelihood(theta) - theta.hypot(MALLOWS_SCALE).ln();
    let mut current = density(theta);
    for _ in 0..3 {
        // Some steps are long, for the flat likelihood of nearly perfect dependence.
        let length = rng.random_range(-5.0..1.0f64).max(0.0);
        let step = 2.6 * (1.0 + cells).powf((length - 1.0) / 2.0);
        let moved = (theta / MALLOWS_SCALE).asinh() + step * rng.sample::<f64, _>(StandardNormal);
        let new = MALLOWS_SCALE * moved.sinh();
        if new.abs() <= MALLOWS_LIMIT {
            let value = density(new);
            if accept(rng, value - current) {
                (theta, current) = (new, value);
            }
        }
    }
    theta
}

/// log Γ(α) / Γ(α + n), which turns a product of n unnormalised masses into a likelihood.
pub(super) fn log_scale(alpha: f64, n: f64) -> f64 {
    lgamma(alpha) - lgamma(alpha + n)
}
