//! Where a chain stands: a model, its hyperparameters and a standard normal position.

use std::sync::Arc;

use super::data::Data;
use super::family::Family;
use super::posterior::Workspace;
use super::quadratic::Conditional;
use super::surface::EXACT;
use crate::numeric::{add_scaled, dot};

/// A position with its `Approximation::excess`, and the evaluation that gave it.
#[derive(Clone)]
pub struct State {
    pub model: usize,
    pub given: Arc<Conditional>,
    pub position: Vec<f64>,
    pub excess: f64,
    pub gradient: Vec<f64>,
    pub work: Workspace,
}

impl State {
    /// A state that is yet to be evaluated, starting from `near`.
    pub fn new(model: usize, given: Conditional, position: Vec<f64>, near: &Workspace) -> Self {
        let (gradient, work) = (vec![0.0; position.len()], near.clone());
        Self {
            model,
            given: Arc::new(given),
            position,
            excess: f64::NAN,
            gradient,
            work,
        }
    }

    pub fn evaluated(mut self, family: &Family, data: &Data) -> Option<Self> {
        let (model, work) = (family.model(self.model), &mut self.work);
        self.excess = model.excess(&self.given, data, work, &self.position, &mut self.gradient)?;
        Some(self)
    }

    /// How far the excess is from the quadratic model's forecast of it.
    pub fn surprise(&self, family: &Family) -> f64 {
        self.excess - family.model(self.model).level - self.given.marginal
    }

    /// What is kept of it. `probes` are tables, one after another.
    pub fn draw(&mut self, probes: &[f64]) -> Draw {
        let State {
            model, given, work, ..
        } = self;
        let table = &mut work.table;
        if table.scaler.scale(&mut table.mass, EXACT).is_ok() {
            add_scaled(&mut table.shift, 1.0, &table.scaler.shift);
        }
        Draw {
            model: *model,
            coefficients: work.point[..given.sd.len()].to_vec(),
            hyper: given.hyper.clone(),
            shift: table.shift.clone(),
            levels: work
                .placed
                .cuts
                .iter()
                .flat_map(|cuts| &cuts.levels)
                .copied()
                .collect(),
            log_likelihood: work.placed.log_likelihood,
            probed: probes
                .chunks_exact(table.mass.len())
                .map(|probe| dot(probe, &table.mass))
                .collect(),
        }
    }
}

/// What is kept of one state.
pub struct Draw {
    pub model: usize,
    pub coefficients: Vec<f64>,
    pub hyper: Vec<f64>,
    /// The column effects that give the coefficients their margins.
    pub shift: Vec<f64>,
    /// The boundaries of the ranked classes of the first side, then of the second.
    pub levels: Vec<f64>,
    pub log_likelihood: f64,
    /// The inner products of the masses with the probes.
    pub probed: Vec<f64>,
}
