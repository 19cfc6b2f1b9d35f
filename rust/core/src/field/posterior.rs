//! The posterior density, in its own parameters and in those that make it nearly standard normal.

use std::sync::Arc;

use faer::linalg::solvers::Llt;
use faer::{ColMut, Mat};
use multiversion::multiversion;

use super::data::{Data, Placed};
use super::proposal::Proposal;
use super::quadratic::{Conditional, Quadratic};
use super::surface::{Surface, Table};
use crate::numeric::{add_scaled, dot, solve_lower, solve_upper};

/// The state of the last evaluation, from which the next one starts.
#[derive(Clone)]
pub struct Workspace {
    pub table: Table,
    pub placed: Placed,
    /// The coefficients, then the classes' parameters.
    pub point: Vec<f64>,
    /// The gradient there of what `evaluate` returned.
    pub gradient: Vec<f64>,
}

impl Workspace {
    pub fn new(surface: &Surface, point: Vec<f64>) -> Self {
        let (table, placed) = (surface.table(), Placed::default());
        Self {
            table,
            placed,
            gradient: vec![0.0; point.len()],
            point,
        }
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
    ) -> Option<f64> {
        let (features, width) = (surface.features(), surface.columns.len());
        if !point.iter().all(|value| value.abs() < 1e9) {
            return None;
        }
        let before = self.table.shift.clone();
        follow(response, &self.point, point, &mut self.table.shift);
        // Errors in the margins reach the log likelihood multiplied by about the root of the count.
        let tolerance = (5e-3 / data.size.sqrt()).clamp(1e-9, 1e-3);
        if surface.fill(point, &mut self.table, tolerance).is_err() {
            self.table.shift = before;
            return None;
        }
        self.point.copy_from_slice(point);
        let mut by_mass = vec![0.0; self.table.mass.len()];
        let (by_feature, by_class) = self.gradient.split_at_mut(features);
        let table = (&self.table.mass[..], width);
        let value = data.evaluate(
            table,
            &point[features..],
            &mut self.placed,
            &mut by_mass,
            by_class,
        );
        surface.pull_back(&mut self.table, &mut by_mass, by_feature);
        (value.is_finite() && self.gradient.iter().all(|g| g.is_finite())).then_some(value)
    }
}

/// Adds `response · (to - from)` to `shift`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn follow(response: &Mat<f64>, from: &[f64], to: &[f64], shift: &mut [f64]) {
    for k in 0..response.ncols() {
        add_scaled(shift, to[k] - from[k], response.col_as_slice(k));
    }
}

/// Maps that take a standard normal vector close to the posterior, given the hyperparameters.
///
/// The coefficients follow the quadratic model. The classes' parameters follow the coefficients.
pub struct Approximation {
    pub surface: Arc<Surface>,
    pub(super) quadratic: Quadratic,
    pub(super) proposal: Proposal,
    /// The quadratic model at the mode of the hyperparameters.
    pub(super) top: Conditional,
    /// The mode at the hyperparameters' marginal mode, and its table.
    pub(super) mode: Workspace,
    pub(super) response: Mat<f64>,
    /// The derivative of the classes' mode in the coefficients, and their precision given those.
    pub(super) drift: Mat<f64>,
    pub(super) classes: Llt<f64>,
    pub(super) log_determinant: f64,
    /// What turns `Conditional::marginal` into a forecast of `excess`.
    pub(super) level: f64,
    /// Each coefficient's posterior variance, relative to its prior one.
    pub variances: Vec<f64>,
    /// Laplace's approximation to the log Bayes factor.
    pub log_evidence: f64,
}

impl Approximation {
    /// The coefficients and then the classes' parameters, at the mode.
    pub fn point(&self) -> &[f64] {
        &self.mode.point
    }

    /// The mode of the hyperparameters' marginal posterior.
    pub fn hyper(&self) -> &[f64] {
        &self.proposal.mode
    }

    /// The position at which `excess` evaluates `point`.
    pub(super) fn position(&self, given: &Conditional, point: &[f64]) -> Vec<f64> {
        let (features, mut position) = (given.sd.len(), point.to_vec());
        given.whiten(&point[..features], &mut position);
        let classes = &mut position[features..];
        add_scaled(classes, -1.0, &self.mode.point[features..]);
        follow(&self.drift, point, &self.mode.point, classes);
        let mut classes = ColMut::from_slice_mut(classes);
        let whitened = self.classes.L().transpose() * &classes;
        classes.copy_from(whitened);
        position
    }

    /// The log of prior × likelihood over the standard normal density, at `position`.
    ///
    /// The mean of its exponential under that normal law is the Bayes factor at the
    /// hyperparameters of `given`, times their prior density. Writes its gradient.
    pub(super) fn excess(
        &self,
        given: &Conditional,
        data: &Data,
        work: &mut Workspace,
        position: &[f64],
        gradient: &mut [f64],
    ) -> Option<f64> {
        let (informed, features) = (given.mean.len(), given.sd.len());
        let mut point = position.to_vec();
        let (coefficients, classes) = point.split_at_mut(features);
        solve_upper(given.factor.L(), &mut coefficients[..informed]);
        add_scaled(coefficients, 1.0, &given.mean);
        let whitened = coefficients.to_vec();
        coefficients
            .iter_mut()
            .zip(&given.sd)
            .for_each(|(x, sd)| *x *= sd);
        solve_upper(self.classes.L(), classes);
        add_scaled(classes, 1.0, &self.mode.point[features..]);
        follow(&self.drift, &self.mode.point, coefficients, classes);
        let value = work.evaluate(&self.surface, data, &self.response, &point)?;

        gradient.copy_from_slice(&work.gradient);
        let (by_feature, by_class) = gradient.split_at_mut(features);
        pull(&self.drift, by_class, by_feature);
        for ((slope, sd), x) in by_feature.iter_mut().zip(&given.sd).zip(&whitened) {
            *slope = *slope * sd - x;
        }
        solve_lower(given.factor.L(), &mut by_feature[..informed]);
        solve_lower(self.classes.L(), by_class);
        add_scaled(gradient, 1.0, position);
        let squares =
            dot(position, position) - dot(&whitened, &whitened) - dot(&given.hyper, &given.hyper);
        let excess = value + 0.5 * squares - given.log_determinant - self.log_determinant;
        excess.is_finite().then_some(excess)
    }
}

/// Adds `matrixᵀ · x` to `out`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn pull(matrix: &Mat<f64>, x: &[f64], out: &mut [f64]) {
    for (k, out) in out.iter_mut().enumerate() {
        *out += dot(matrix.col_as_slice(k), x);
    }
}
