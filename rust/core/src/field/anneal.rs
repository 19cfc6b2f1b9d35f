//! The evidence of one model.

use std::sync::Arc;

use super::chain::Chain;
use super::data::Data;
use super::family::Family;
use super::posterior::Approximation;
use super::state::State;
use crate::numeric::variates::normals;
use crate::numeric::variates::stream;
use crate::parallel::Control;

/// The log of an unbiased estimate of one model's Bayes factor, by Neal's "Annealed importance
/// sampling" from its approximation through so many `stages`.
pub fn anneal(
    model: &Arc<Approximation>,
    data: &Data,
    (stages, step): (usize, f64),
    seed: u64,
    control: &Control,
) -> f64 {
    let (mut rng, family) = (stream(seed), Family::alone(model));
    let (hyper, position) = (
        model.proposal.sample(&mut rng),
        normals(&mut rng, model.point().len()),
    );
    let mut log_weight = -model.proposal.log_density(&hyper);
    let start = model
        .quadratic
        .conditional(hyper)
        .map(|given| State::new(0, given, position, &model.mode));
    let Some(state) = start.and_then(|state| state.evaluated(&family, data)) else {
        return f64::NEG_INFINITY;
    };
    let mut chain = Chain::from(family, state, rng, step);
    // The excess has a long lower tail under the normal law, so the first stages are short.
    let power = |stage: usize| (stage as f64 / stages as f64).powi(3);
    for stage in (1..=stages).take_while(|_| !control.stopped()) {
        log_weight += (power(stage) - power(stage - 1)) * chain.state.excess;
        chain.travel(data, power(stage), control);
    }
    log_weight
}
