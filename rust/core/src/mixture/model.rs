//! The prior: which permutations may carry weight, and how much concentration they share.

use libm::lgamma;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::random::{Stream, accept};

#[derive(Debug)]
pub struct Model {
    pub k: usize,
    /// `None` stands for all the k! permutations in equal shares, without listing them.
    pub listed: Option<Listed>,
    /// The total concentration is log-uniform from `low` to `high`, or fixed if they are equal.
    pub low: f64,
    pub high: f64,
}

/// Distinct permutations, k columns each, and their shares of the concentration.
#[derive(Debug)]
pub struct Listed {
    pub columns: Vec<u16>,
    pub shares: Vec<f64>,
}

impl Model {
    pub fn learns(&self) -> bool {
        self.low < self.high
    }

    /// A random step of scale `step` in log `alpha`, unless it leaves the prior's support.
    pub(super) fn propose(&self, rng: &mut Stream, alpha: f64, step: f64) -> Option<f64> {
        let new = alpha * (step * rng.sample::<f64, _>(StandardNormal)).exp();
        (self.low..=self.high).contains(&new).then_some(new)
    }

    /// Metropolis steps on the concentration, given a partition of `n` observations.
    ///
    /// `numerator` is the log probability of the partition, but for the factor of `log_scale`.
    pub(super) fn walk(
        &self,
        rng: &mut Stream,
        mut alpha: f64,
        n: f64,
        step: f64,
        numerator: impl Fn(f64) -> f64,
    ) -> f64 {
        if !self.learns() {
            return alpha;
        }
        let density = |alpha| numerator(alpha) + log_scale(alpha, n);
        let mut current = density(alpha);
        for _ in 0..4 {
            if let Some(new) = self.propose(rng, alpha, step) {
                let value = density(new);
                if accept(rng, value - current) {
                    (alpha, current) = (new, value);
                }
            }
        }
        alpha
    }

    /// `walk`, where the base is not listed and only the number of blocks matters.
    pub(super) fn walk_given_blocks(
        &self,
        rng: &mut Stream,
        alpha: f64,
        n: f64,
        blocks: f64,
    ) -> f64 {
        let step = 2.5 / (1.0 + blocks.min(n - blocks)).sqrt();
        self.walk(rng, alpha, n, step, |alpha| blocks * alpha.ln())
    }
}

/// log Γ(α) / Γ(α + n), which turns a product of n unnormalised masses into a likelihood.
pub(super) fn log_scale(alpha: f64, n: f64) -> f64 {
    lgamma(alpha) - lgamma(alpha + n)
}
