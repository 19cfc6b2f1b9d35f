//! Copulas of many variables: mixtures of skewed, heavy-tailed laws, with their sampler.
//!
//! Given a scale w, a component is N(mean + (w - 1) skew, w covariance). The scale takes one of
//! `NODES` values, so a draw is a finite Gaussian mixture. Unordered categories are independent
//! within a component.

mod assign;
mod categories;
mod chain;
mod data;
mod dense;
mod dependence;
mod draw;
mod lanes;
mod latent;
mod margin;
mod model;
mod normal;
mod pair;
mod regressions;
mod replicate;
mod ridge;
mod rows;
mod simulate;
mod warp;

pub use chain::{Chain, GAP_BINS, Record, Recording};
pub use data::Data;
pub use dependence::{kendall_tau, rank_correlations};
pub use draw::{Batch, Mixture};
pub use model::COMPONENTS;
pub use pair::Pair;
pub use rows::{Conditional, Row};
pub use simulate::given_one;
pub use warp::{KNOTS, Warp};

/// The number of values of a component's scale.
const NODES: usize = 7;

/// The values of log w in units of its sd, and their probabilities. They follow the skewed law
/// that the log scale has under a Student law with few degrees of freedom.
const NODE_SCORES: [f64; NODES] = [-1.9, -0.85, 0.2, 1.3, 2.4, 3.5, 4.7];
const NODE_WEIGHTS: [f64; NODES] = [0.045, 0.335, 0.4, 0.165, 0.043, 0.01, 0.002];

/// The values of w, where log w has about the variance `tail`. At 0 a component is Gaussian.
fn scales(tail: f64) -> [f64; NODES] {
    NODE_SCORES.map(|score| (tail.sqrt() * score).exp())
}

/// The position of the first entry of row `j` in a lower triangle that is packed by rows.
const fn triangle(j: usize) -> usize {
    j * (j + 1) / 2
}
