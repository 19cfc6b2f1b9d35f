//! Alternative models of one dimension, and maps between their standard normal coordinates.

use std::sync::Arc;

use faer::Mat;

use super::posterior::Approximation;
use crate::numeric::solve_lower;

/// A model with the log of its prior probability.
pub type Model = (Arc<Approximation>, f64);

/// Models in an order in which neighbours are alike.
pub struct Family {
    pub(super) models: Vec<Model>,
    /// What each model's approximate log evidence lacks. It is added to the log prior and taken off
    /// the log likelihood, which improves the proposals and leaves the posterior as it is.
    pub(super) corrections: Vec<f64>,
    /// For each model but the first, the orthogonal map to its own standard normal coordinates
    /// from the first one's. A position then stands for much the same table in every model.
    rotations: Vec<Mat<f64>>,
}

impl Family {
    /// Without `aligned`, which saves time, every rotation is left out.
    pub fn new(mut models: Vec<Model>, corrections: Vec<f64>, aligned: bool) -> Self {
        for (model, correction) in models.iter_mut().zip(&corrections) {
            model.1 += correction;
        }
        let mut rotations: Vec<Mat<f64>> = Vec::new();
        for pair in models.windows(2).filter(|_| aligned) {
            let link = align(&pair[0].0, &pair[1].0);
            rotations.push(
                rotations
                    .last()
                    .map_or(link.clone(), |before| link * before),
            );
        }
        Self {
            models,
            corrections,
            rotations,
        }
    }

    /// The family of one model.
    pub(super) fn alone(model: &Arc<Approximation>) -> Arc<Self> {
        Arc::new(Self::new(vec![(model.clone(), 0.0)], vec![0.0], false))
    }

    pub(super) fn model(&self, index: usize) -> &Approximation {
        &self.models[index].0
    }

    pub(super) fn rotation(&self, index: usize) -> Option<&Mat<f64>> {
        self.rotations.get(index.checked_sub(1)?)
    }
}

/// The solution of Procrustes's problem, with log masses compared where the mass lies.
fn align(from: &Approximation, to: &Approximation) -> Mat<f64> {
    let features = from.surface.features.count();
    let mut table = from.centre.table.clone();
    let (mut values, mut products) = (table.mass.clone(), Mat::zeros(features, features));
    for k in 0..features {
        from.surface
            .features
            .values(k, &mut table.scratch[0], &mut values);
        to.surface
            .pull_back(&mut table, &mut values, 1e-2, products.col_as_slice_mut(k));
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
