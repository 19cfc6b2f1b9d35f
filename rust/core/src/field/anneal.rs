//! The evidence of one model.

use std::sync::Arc;

use super::chain::Chain;
use super::data::Data;
use super::family::Family;
use super::posterior::Approximation;
use crate::mcmc::{self, Tempered};
use crate::numeric::variates::{normals, stream};
use crate::parallel::Control;

impl Tempered for (Chain, &Data) {
    fn log_ratio(&mut self, from: f64, to: f64) -> f64 {
        (to - from) * self.0.state.point.log_density
    }

    fn transition(&mut self, power: f64) {
        self.0.trajectory(self.1, power);
    }
}

/// The log of an unbiased estimate of one model's Bayes factor, by annealing from its
/// approximation through so many `stages`.
pub fn anneal(
    model: &Arc<Approximation>,
    data: &Data,
    (stages, step): (usize, f64),
    seed: u64,
    control: &Control,
) -> f64 {
    let mut chain = Chain::unplaced(Family::alone(model), Arc::new([]), stream(seed));
    let hyper = model.proposal.sample(&mut chain.rng);
    let position = normals(&mut chain.rng, model.point().len());
    let Some(state) = chain
        .component(0, hyper)
        .and_then(|start| chain.evaluate(data, start, position))
    else {
        return f64::NEG_INFINITY;
    };
    let given = &state.component.given;
    let log_weight = model.log_marginal(given) - model.proposal.log_density(&given.hyper);
    (chain.state, chain.step.value) = (state, step);
    // The log ratio has a long lower tail under the normal law, so the first stages are short.
    log_weight + mcmc::anneal(&mut (chain, data), mcmc::powers(stages, 3.0), control)
}
