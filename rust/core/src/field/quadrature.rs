//! A finite set of models and hyperparameters that stands for their continuum.
//!
//! Each node needs a Cholesky factor, which costs more than an evaluation of the likelihood. A
//! chain that keeps to the nodes can change its hyperparameters without computing any.

use std::sync::Arc;

use rand::RngExt;

use super::family::Family;
use super::state::Component;
use crate::numeric::variates::{Stream, stream};
use crate::parallel::Control;

/// Each node, with the share of the approximate posterior that lies on it and on those before it.
pub struct Quadrature(Vec<(Component, f64)>);

impl Quadrature {
    /// About `count` nodes, by quasi-Monte Carlo importance sampling. They depend on no seed.
    pub fn new(family: &Family, count: usize, control: &Control) -> Option<Self> {
        let scores = family
            .models
            .iter()
            .map(|(model, log_prior)| model.log_evidence + log_prior);
        let best = scores.clone().fold(f64::MIN, f64::max);
        let total: f64 = scores.clone().map(|score| (score - best).exp()).sum();
        let (mut nodes, mut sum, mut rng) = (Vec::new(), 0.0, stream(0));
        for (index, (score, (model, log_prior))) in scores.zip(&family.models).enumerate() {
            let own = 6 + (count as f64 * (score - best).exp() / total) as usize;
            for hyper in model.proposal.spread(own, &mut rng) {
                (!control.stopped()).then_some(())?;
                let Some(given) = model.quadratic.conditional(hyper).map(Arc::new) else {
                    continue;
                };
                let log_weight = log_prior + model.log_marginal(&given)
                    - model.proposal.log_density(&given.hyper);
                let weight = (log_weight - best).exp() / own as f64;
                if weight > 1e-4 / count as f64 {
                    sum += weight;
                    nodes.push((
                        Component {
                            model: index,
                            given,
                        },
                        sum,
                    ));
                }
            }
        }
        nodes.iter_mut().for_each(|node| node.1 /= sum);
        (sum > 0.0 && sum.is_finite()).then_some(Self(nodes))
    }

    pub(super) fn sample(&self, rng: &mut Stream) -> Component {
        let level: f64 = rng.random();
        let at = self.0.partition_point(|node| node.1 < level);
        self.0[at.min(self.0.len() - 1)].0.clone()
    }
}
