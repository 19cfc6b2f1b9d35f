//! The posterior density, in its own parameters and in those that make it nearly standard normal.

use std::sync::Arc;

use faer::Mat;
use faer::linalg::solvers::Llt;
use multiversion::multiversion;

use super::data::{Data, Placement};
use super::proposal::Proposal;
use super::quadratic::{Conditional, Quadratic};
use super::surface::{Surface, Table};
use crate::mcmc::Target;
use crate::numeric::{add_scaled, dot, solve_lower, solve_upper};

/// The relative error in the heavy columns' totals, which summaries of the table inherit.
const TOLERANCE: f64 = 3e-6;

/// The state of the last evaluation, from which the next one starts.
#[derive(Clone)]
pub struct Workspace {
    pub table: Table,
    pub placement: Placement,
    /// The coefficients, then the bins' parameters.
    pub point: Vec<f64>,
    /// The gradient there of what `evaluate` returned.
    pub gradient: Vec<f64>,
    /// Its gradient in the field.
    pub residuals: Vec<f64>,
    /// How much an error in each column's total matters.
    importance: Vec<f64>,
}

impl Workspace {
    pub fn new(surface: &Surface, data: &Data, point: Vec<f64>) -> Self {
        // A column matters by its mass, or as soon as it expects a few observations.
        let heavy = (0.5 / surface.margins.len() as f64).min(20.0 / data.size);
        Self {
            table: surface.table(),
            placement: Placement::default(),
            gradient: vec![0.0; point.len()],
            residuals: vec![0.0; surface.offset.len()],
            importance: surface
                .margins
                .iter()
                .map(|total| (total / heavy).clamp(1e-4, 1.0))
                .collect(),
            point,
        }
    }

    /// Makes the next evaluation start from `other`, which has the same shape.
    pub fn restart(&mut self, other: &Self) {
        self.table.shift.clone_from(&other.table.shift);
        self.table.scaler.clone_from(&other.table.scaler);
        self.point.clone_from(&other.point);
    }

    /// The log posterior at `point` but for the coefficients' prior; None if it cannot be had.
    ///
    /// `response` is the derivative of the column effects in the coefficients, or near it.
    pub fn evaluate(
        &mut self,
        surface: &Surface,
        data: &Data,
        response: &Mat<f64>,
        point: &[f64],
        with_gradient: bool,
    ) -> Option<f64> {
        let (features, root) = (surface.features.count(), data.size.sqrt());
        if !point.iter().all(|value| value.abs() < 1e9) {
            return None;
        }
        let before = self.table.shift.clone();
        add_product(response, &self.point, point, &mut self.table.shift);
        // Errors in the margins reach the log likelihood multiplied by about the root of the count.
        let (importance, tolerance) = (&self.importance, (5e-3 / root).clamp(1e-9, TOLERANCE));
        let filled = surface.fill(point, &mut self.table, |scaler, mass| {
            scaler.rescale(mass, importance, tolerance)
        });
        if filled.is_err() {
            self.table.shift = before;
            return None;
        }
        self.point.copy_from_slice(point);
        let (by_feature, by_bin) = self.gradient.split_at_mut(features);
        let table = (&self.table.mass[..], surface.layout);
        let value = data.evaluate(
            table,
            &point[features..],
            &mut self.placement,
            with_gradient.then_some(&mut self.residuals),
            by_bin,
        );
        if !with_gradient {
            return value.is_finite().then_some(value);
        }
        surface.pull_back(
            &mut self.table,
            &mut self.residuals,
            (0.02 / root).min(1e-3),
            by_feature,
        );
        (value.is_finite() && self.gradient.iter().all(|g| g.is_finite())).then_some(value)
    }
}

/// Adds `matrix · (to - from)` to `out`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn add_product(matrix: &Mat<f64>, from: &[f64], to: &[f64], out: &mut [f64]) {
    for k in 0..matrix.ncols() {
        add_scaled(out, to[k] - from[k], matrix.col_as_slice(k));
    }
}

/// Adds `matrixᵀ · x` to `out`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn add_transposed(matrix: &Mat<f64>, x: &[f64], out: &mut [f64]) {
    for (k, out) in out.iter_mut().enumerate() {
        *out += dot(matrix.col_as_slice(k), x);
    }
}

/// Multiplies the leading entries of `x` by the transpose of any `rotation`.
pub fn rotate_back(rotation: Option<&Mat<f64>>, x: &mut [f64]) {
    if let Some(rotation) = rotation {
        let own = x[..rotation.nrows()].to_vec();
        x[..own.len()].fill(0.0);
        add_transposed(rotation, &own, &mut x[..own.len()]);
    }
}

/// Maps that take a standard normal vector close to the posterior, given the hyperparameters.
///
/// The coefficients follow the quadratic model. The bins' parameters follow the coefficients.
pub struct Approximation {
    pub surface: Arc<Surface>,
    pub(super) quadratic: Quadratic,
    pub(super) proposal: Proposal,
    /// The quadratic model at the mode of the hyperparameters.
    pub(super) top: Arc<Conditional>,
    /// The mean of the parameters there, with the mean table.
    pub(super) centre: Workspace,
    /// What the field's variance adds to the logarithm of the mean table.
    pub inflation: Vec<f64>,
    pub(super) response: Mat<f64>,
    /// The derivative of the bins' mean in the coefficients, and their precision given those.
    pub(super) regression: Mat<f64>,
    pub(super) bins: Llt<f64>,
    pub(super) log_determinant: f64,
    /// What turns `Conditional::marginal` into a log evidence given the hyperparameters.
    pub(super) level: f64,
    /// Each coefficient's posterior variance, relative to its prior one.
    pub variances: Vec<f64>,
    /// The variational bound on the log Bayes factor, summed over the hyperparameters.
    pub log_evidence: f64,
}

impl Approximation {
    /// The mean of the coefficients and then of the bins' parameters.
    pub fn point(&self) -> &[f64] {
        &self.centre.point
    }

    /// The mode of the hyperparameters' marginal posterior.
    pub fn hyper(&self) -> &[f64] {
        &self.proposal.mode
    }

    /// The posterior mean of the table.
    pub fn table(&self) -> &[f64] {
        &self.centre.table.mass
    }

    /// The curvature of the log likelihood in the coefficients, with the bins integrated out.
    pub fn information(&self) -> &Mat<f64> {
        &self.quadratic.curvature
    }

    /// The derivatives of the table in each coefficient, one table after another.
    pub fn derivatives(&self, out: &mut [f64]) {
        let mut table = self.centre.table.clone();
        for (k, values) in out.chunks_exact_mut(table.mass.len()).enumerate() {
            self.surface
                .features
                .values(k, &mut table.scratch[0], values);
            table.project(values, 1e-8);
        }
    }

    /// The log of prior × likelihood, integrated over all but the hyperparameters, as the
    /// approximation has it.
    pub(super) fn log_marginal(&self, given: &Conditional) -> f64 {
        self.level + given.marginal
    }
}

/// The posterior given a model and its hyperparameters, in standard normal coordinates.
///
/// Its log density is that of prior × likelihood, less the standard normal one and less
/// `Approximation::log_marginal`. It would be 0 everywhere if the approximation were exact.
pub struct Whitened<'a> {
    pub model: &'a Approximation,
    pub given: &'a Conditional,
    /// From the position to the model's own standard normal coordinates.
    pub rotation: Option<&'a Mat<f64>>,
    /// What else is taken off the log density.
    pub correction: f64,
    pub data: &'a Data,
    pub work: &'a mut Workspace,
}

impl Target for Whitened<'_> {
    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Option<f64> {
        self.at(position, Some(gradient))
    }
}

impl Whitened<'_> {
    /// The log density. Writes its gradient if there is room for it.
    pub fn at(&mut self, position: &[f64], gradient: Option<&mut [f64]>) -> Option<f64> {
        let Self {
            model,
            given,
            rotation,
            correction,
            data,
            work,
        } = self;
        let (informed, features) = (given.mean.len(), given.sd.len());
        let mut point = position.to_vec();
        let (coefficients, bins) = point.split_at_mut(features);
        if let Some(rotation) = rotation {
            coefficients.fill(0.0);
            add_product(rotation, &vec![0.0; features], position, coefficients);
        }
        solve_upper(given.factor.L(), &mut coefficients[..informed]);
        add_scaled(coefficients, 1.0, &given.mean);
        let standardised = coefficients.to_vec();
        coefficients
            .iter_mut()
            .zip(&given.sd)
            .for_each(|(x, sd)| *x *= sd);
        solve_upper(model.bins.L(), bins);
        add_scaled(bins, 1.0, &model.centre.point[features..]);
        add_product(&model.regression, &model.centre.point, coefficients, bins);
        let value = work.evaluate(
            &model.surface,
            data,
            &model.response,
            &point,
            gradient.is_some(),
        )?;

        if let Some(gradient) = gradient {
            gradient.copy_from_slice(&work.gradient);
            let (by_feature, by_bin) = gradient.split_at_mut(features);
            add_transposed(&model.regression, by_bin, by_feature);
            for ((slope, sd), x) in by_feature.iter_mut().zip(&given.sd).zip(&standardised) {
                *slope = *slope * sd - x;
            }
            solve_lower(given.factor.L(), &mut by_feature[..informed]);
            rotate_back(*rotation, by_feature);
            solve_lower(model.bins.L(), by_bin);
            add_scaled(gradient, 1.0, position);
        }
        let squares = dot(position, position)
            - dot(&standardised, &standardised)
            - dot(&given.hyper, &given.hyper);
        let log_ratio = value + 0.5 * squares - given.log_determinant - model.log_determinant;
        log_ratio
            .is_finite()
            .then(|| log_ratio - model.log_marginal(given) - *correction)
    }
}
