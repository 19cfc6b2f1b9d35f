//! Fits the quadratic model to the bulk of the posterior, where that is far from the mode.
//!
//! Where data are absent, the likelihood is a wall: flat at the mode, and steep a little way off.
//! A pilot chain gives the mean gradient and the mean curvature, which take the walls into account.

use std::sync::Arc;

use faer::Mat;

use super::chain::Chain;
use super::data::Data;
use super::family::Family;
use super::information::information;
use super::laplace::Curvature;
use super::posterior::Approximation;
use super::state::State;
use crate::numeric::add_scaled;
use crate::parallel::Control;

/// A pilot's states at which the curvature is taken.
const CURVATURES: usize = 6;

/// Each pilot's sweeps, and the step above which it is the last.
const PILOTS: [(usize, f64); 3] = [(36, 1.0), (72, 0.3), (144, 0.0)];

/// A model closer to the posterior than `model`, or that one if none can be had.
///
/// It keeps Laplace's evidence. None means that the job was stopped.
pub fn refine(
    mut model: Arc<Approximation>,
    data: &Data,
    seed: u64,
    control: &Control,
) -> Option<Arc<Approximation>> {
    let mut chain = Chain::new(Family::alone(&model), data, seed)?;
    for (sweeps, easy) in PILOTS {
        (0..sweeps / 3).for_each(|_| chain.sweep(data, true, control));
        let mut states = Vec::new();
        for _ in (0..sweeps).take_while(|_| !control.stopped()) {
            chain.sweep(data, true, control);
            states.push(chain.state.clone());
        }
        if control.stopped() {
            return None;
        }
        let mean = |part: fn(&State) -> &[f64]| {
            let mut total = vec![0.0; part(&chain.state).len()];
            for state in &states {
                add_scaled(&mut total, 1.0 / sweeps as f64, part(state));
            }
            total
        };
        let (point, gradient) = (mean(|s| &s.work.point), mean(|s| &s.work.gradient));
        let mut curvature = Mat::zeros(point.len(), point.len());
        for state in states.iter().rev().step_by(sweeps / CURVATURES) {
            let (one, _) = information(&model.surface, data, &state.work, 1, control);
            curvature += one / CURVATURES as f64;
        }
        let refit = Curvature::new(curvature, model.response.clone(), data).and_then(|local| {
            local.centred(&model, data, (&point, &gradient), mean(|s| &s.given.hyper))
        });
        let Some(refit) = refit.map(Arc::new) else {
            break;
        };
        let Some(moved) = chain.rebased(Family::alone(&refit), data) else {
            break;
        };
        (model, chain) = (refit, moved);
        if chain.step > easy {
            break;
        }
    }
    Some(model)
}
