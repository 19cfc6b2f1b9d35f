//! Where a chain stands: a model, its hyperparameters and a standard normal position.

use std::sync::Arc;

use multiversion::multiversion;

use super::posterior::Workspace;
use super::quadratic::Conditional;
use crate::mcmc::Point;
use crate::numeric::dot;

/// A model, and its normal approximation given some hyperparameters.
#[derive(Clone)]
pub struct Component {
    pub model: usize,
    pub given: Arc<Conditional>,
}

#[derive(Clone)]
pub struct State {
    pub component: Component,
    /// The position, under `Whitened`.
    pub point: Point,
    pub draw: Draw,
}

/// What is kept of one state.
#[derive(Clone, Default)]
pub struct Draw {
    pub model: usize,
    pub hyper: Vec<f64>,
    pub coefficients: Vec<f64>,
    /// The column effects that give the coefficients their margins, nearly.
    pub shift: Vec<f64>,
    /// The order statistics of the first axis, then of the second.
    pub levels: Vec<f64>,
    pub log_likelihood: f64,
    /// The inner products of the masses with the chain's summaries.
    pub summaries: Vec<f64>,
}

impl Draw {
    /// That of the last evaluation in `work`. `summaries` holds pairs of vectors, for the rows and
    /// for the columns, whose outer products are the tables to sum the masses against.
    pub fn new(component: &Component, work: &Workspace, summaries: &[f64]) -> Self {
        let levels = &work.placement.levels;
        Self {
            model: component.model,
            hyper: component.given.hyper.clone(),
            coefficients: work.point[..component.given.sd.len()].to_vec(),
            shift: work.table.shift.clone(),
            levels: [&levels[0].values[..], &levels[1].values].concat(),
            log_likelihood: work.placement.log_likelihood,
            summaries: summarise(work, summaries),
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn summarise(work: &Workspace, summaries: &[f64]) -> Vec<f64> {
    let (layout, mut sums) = (work.table.layout, Vec::new());
    for pair in summaries.chunks_exact(2 * layout.rows) {
        let (mut sum, (left, right)) = (0.0, pair.split_at(layout.rows));
        for (j, row) in work.table.mass.chunks_exact(layout.width).enumerate() {
            if left[j] != 0.0 {
                sum += left[j] * dot(row, &right[layout.window(j)]);
            }
        }
        sums.push(sum);
    }
    sums
}
