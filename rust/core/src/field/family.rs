//! Alternative models of one dimension, and maps between their standard normal coordinates.

use std::sync::{Arc, OnceLock};

use faer::{ColMut, Mat};

use super::posterior::Approximation;
use crate::numeric::solve_lower;

/// A model with the log of its prior probability.
pub type Model = (Arc<Approximation>, f64);

/// Models in an order in which neighbours are alike.
pub struct Family {
    pub(super) models: Vec<Model>,
    /// For each model but the last, the orthogonal map from its positions to the next one's.
    links: Vec<OnceLock<Mat<f64>>>,
}

impl Family {
    pub fn new(models: Vec<Model>) -> Self {
        let links = models.iter().skip(1).map(|_| OnceLock::new()).collect();
        Self { models, links }
    }

    /// The family of one model.
    pub(super) fn alone(model: &Arc<Approximation>) -> Arc<Self> {
        Arc::new(Self::new(vec![(model.clone(), 0.0)]))
    }

    pub(super) fn model(&self, index: usize) -> &Approximation {
        &self.models[index].0
    }

    pub(super) fn likeliest(&self) -> usize {
        let score = |&i: &usize| self.models[i].0.log_evidence + self.models[i].1;
        let best = (0..self.models.len()).max_by(|a, b| score(a).total_cmp(&score(b)));
        best.unwrap_or(0)
    }

    /// Turns a position in one model into that of the most similar table in another.
    ///
    /// The map keeps the standard normal law, and the way back is its inverse.
    pub(super) fn carry(&self, from: usize, to: usize, position: &mut [f64]) {
        let link = |i: usize| self.links[i].get_or_init(|| align(self.model(i), self.model(i + 1)));
        let maps = (from..to).map(|i| link(i).as_ref());
        for map in maps.chain((to..from).rev().map(|i| link(i).transpose())) {
            let mut leading = ColMut::from_slice_mut(&mut position[..map.nrows()]);
            let turned = map * &leading;
            leading.copy_from(turned);
        }
    }
}

/// The solution of Procrustes's problem, with log masses compared where the mass lies.
fn align(from: &Approximation, to: &Approximation) -> Mat<f64> {
    let features = from.surface.features();
    let mut table = from.mode.table.clone();
    let (mut values, mut products) = (table.mass.clone(), Mat::zeros(features, features));
    for k in 0..features {
        from.surface.feature(k, &mut values);
        to.surface
            .pull_back(&mut table, &mut values, products.col_as_slice_mut(k));
    }
    for model in [to, from] {
        for k in 0..features {
            let (column, top) = (products.col_as_slice_mut(k), &model.top);
            column.iter_mut().zip(&top.sd).for_each(|(x, sd)| *x *= sd);
            solve_lower(top.factor.L(), &mut column[..top.mean.len()]);
        }
        products = products.transpose().to_owned();
    }
    match products.svd() {
        Ok(svd) => svd.U() * svd.V().transpose(),
        Err(_) => Mat::identity(features, features),
    }
}
