//! Gibbs steps on one column, given the others and the labels: its warp and its latent scores.

use super::assign::Assignment;
use super::data::{Data, Latent};
use super::model::Model;
use super::normal::truncated;
use super::warp::{Warp, WarpStatistics};
use super::{NODES, scales};
use crate::numeric::variates::Stream;

/// The normal law of column `j` given the others, in each component.
pub struct FullConditional<'a> {
    data: &'a Data,
    j: usize,
    scales: [f64; NODES],
    /// For each component: the precision, and the coefficients of the mean on (1, w - 1, z).
    laws: Vec<f64>,
}

impl<'a> FullConditional<'a> {
    pub fn new(data: &'a Data, model: &Model, j: usize) -> Self {
        let width = data.width();
        let mut laws = vec![0.0; model.components.len() * (width + 3)];
        let all = model
            .components
            .iter()
            .zip(laws.chunks_exact_mut(width + 3));
        for (component, law) in all.filter(|pair| pair.0.live) {
            let (precision, mean) = law.split_at_mut(1);
            // Column j is in its own regression, and in every later one.
            for later in j..width {
                let b = component.regression(later);
                let loading = if later == j { 1.0 } else { -b[j + 2] };
                let pull = component.precisions[later] * loading;
                precision[0] += pull * loading;
                mean.iter_mut()
                    .zip(b)
                    .for_each(|(mean, b)| *mean += pull * b);
                mean[later + 2] -= pull;
            }
            mean[j + 2] = 0.0;
            mean.iter_mut().for_each(|mean| *mean /= precision[0]);
        }
        Self {
            data,
            j,
            scales: scales(model.tail),
            laws,
        }
    }

    /// The mean and the precision of one row's value.
    #[inline(always)]
    fn of(&self, assignment: &Assignment, row: usize) -> (f64, f64) {
        let (label, size) = (assignment.labels[row] as usize, self.data.width() + 3);
        let (law, w) = (
            &self.laws[label / NODES * size..][..size],
            self.scales[label % NODES],
        );
        let value = |l: usize| f64::from(assignment.values[l * self.data.stride + row]);
        let others: f64 = law[3..].iter().enumerate().map(|(l, b)| b * value(l)).sum();
        (law[1] + law[2] * (w - 1.0) + others, law[0] / w)
    }

    /// Draws the warp with the column's gaps integrated out, so `impute` must come next.
    pub fn update_warp(
        &self,
        model: &mut Model,
        scores: &[f32],
        assignment: &mut Assignment,
        rows: usize,
        rng: &mut Stream,
    ) {
        let own = self.j * self.data.stride..self.j * self.data.stride + rows;
        let (scores, missing) = (&scores[own.clone()], &self.data.columns[self.j].missing);
        let mut statistics = WarpStatistics::default();
        for row in (0..rows).filter(|&row| !missing[row]) {
            let (mean, precision) = self.of(assignment, row);
            statistics.add(scores[row].into(), mean, precision, self.data.weights[row]);
        }
        let warp = statistics.update(&model.warps[self.j], model.tail, rng);
        for (value, &score) in assignment.values[own].iter_mut().zip(scores) {
            *value = warp.apply(score.into()).0 as f32;
        }
        model.warps[self.j] = warp;
    }

    /// Draws each of the `latent` scores within its interval.
    pub fn impute(
        &self,
        latent: &[Latent],
        warp: &Warp,
        scores: &mut [f32],
        assignment: &mut Assignment,
        rng: &mut Stream,
    ) {
        for cell in latent {
            let (mean, precision) = self.of(assignment, cell.row as usize);
            let root = precision.sqrt();
            let [low, high] =
                [cell.low, cell.high].map(|end| (warp.apply(end.into()).0 - mean) * root);
            let value = mean + truncated(rng, low, high) / root;
            let at = self.j * self.data.stride + cell.row as usize;
            assignment.values[at] = value as f32;
            scores[at] = (warp.invert(value) as f32).max(cell.low).min(cell.high);
        }
    }
}
