//! The posterior density, in its own parameters and in those that make it nearly standard normal.

use std::sync::Arc;

use faer::Mat;
use multiversion::multiversion;

use super::data::{Data, Placed};
use super::surface::{Surface, Table, exp};
use crate::scaling::vector::{add_scaled, dot};
use crate::weights::ln;

/// The prior of the coefficients: independent normals whose log standard deviations are
/// `base + design × hyper`, for standard normal hyperparameters.
#[derive(Clone)]
pub struct Scales {
    pub base: Vec<f64>,
    pub design: Mat<f64>,
}

impl Scales {
    /// `design` has a row for each coefficient and `count` columns.
    pub fn new(base: Vec<f64>, design: &[f64], count: usize) -> Self {
        let design = Mat::from_fn(base.len(), count, |k, j| design[k * count + j]);
        Self { base, design }
    }

    pub fn log_sd(&self, hyper: &[f64]) -> Vec<f64> {
        let mut log_sd = self.base.clone();
        for (j, &value) in hyper.iter().enumerate() {
            add_scaled(&mut log_sd, value, self.design.col_as_slice(j));
        }
        log_sd
    }
}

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
        let tolerance = (1e-3 / data.size.sqrt()).max(1e-9);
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

#[multiversion(targets("x86_64+avx2+fma"))]
fn follow(response: &Mat<f64>, from: &[f64], to: &[f64], shift: &mut [f64]) {
    for k in 0..response.ncols() {
        add_scaled(shift, to[k] - from[k], response.col_as_slice(k));
    }
}

/// A smooth map that takes a standard normal vector close to the posterior.
///
/// The vector's first coordinates set the hyperparameters. The rest move the other parameters
/// from their mode, which drifts with the hyperparameters. Last, each coefficient is stretched as
/// its posterior spread would be: with its prior scale if the data say nothing, else not at all.
pub struct Approximation {
    pub surface: Arc<Surface>,
    pub scales: Scales,
    /// The mode of the hyperparameters' marginal posterior.
    pub hyper: Vec<f64>,
    /// The mode of the other parameters given those, and its table.
    pub(super) mode: Workspace,
    pub(super) response: Mat<f64>,
    /// Factors of the two covariances. The larger is upper triangular, packed by columns.
    pub(super) hyper_factor: Mat<f64>,
    pub(super) factor: Vec<f32>,
    pub(super) log_determinant: f64,
    pub(super) drift: Mat<f64>,
    /// The share of each coefficient's precision that comes from its prior, at the mode.
    pub(super) freedom: Vec<f64>,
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

    pub fn dimension(&self) -> usize {
        self.hyper.len() + self.mode.point.len()
    }

    pub(super) fn hyper_at(&self, position: &[f64]) -> Vec<f64> {
        let mut hyper = self.hyper.clone();
        for (j, &value) in position[..hyper.len()].iter().enumerate() {
            add_scaled(&mut hyper, value, self.hyper_factor.col_as_slice(j));
        }
        hyper
    }

    /// The log of prior × likelihood over the standard normal density, at `position`.
    ///
    /// Its exponential has the Bayes factor as its mean under that normal law. Writes its gradient.
    pub(super) fn excess(
        &self,
        data: &Data,
        work: &mut Workspace,
        position: &[f64],
        gradient: &mut [f64],
    ) -> Option<f64> {
        let hyper = self.hyper_at(position);
        let (count, features) = (hyper.len(), self.freedom.len());
        let mut point = self.mode.point.clone();
        spread(&self.factor, &position[count..], &mut point);
        for j in 0..count {
            add_scaled(
                &mut point,
                hyper[j] - self.hyper[j],
                self.drift.col_as_slice(j),
            );
        }
        let [centre, log_sd] = [&self.hyper, &hyper].map(|hyper| self.scales.log_sd(hyper));
        let terms = stretch(&self.freedom, &centre, &log_sd, &mut point);
        let value = work.evaluate(&self.surface, data, &self.response, &point)?;

        let (mut by_point, mut by_scale) = (work.gradient.clone(), vec![0.0; features]);
        let mut log_prior = -0.5 * dot(&hyper, &hyper);
        for k in 0..features {
            let pull = point[k] * terms.precision[k];
            let slope = by_point[k] - pull;
            log_prior += terms.log_ratio[k] - 0.5 * pull * point[k];
            by_scale[k] = pull * point[k] - 1.0 + terms.freedom[k] * (1.0 + slope * point[k]);
            by_point[k] = slope * terms.stretch[k];
        }
        let by_hyper: Vec<f64> = (0..count)
            .map(|j| {
                let direct = dot(self.scales.design.col_as_slice(j), &by_scale) - hyper[j];
                direct + dot(self.drift.col_as_slice(j), &by_point)
            })
            .collect();
        for (j, out) in gradient[..count].iter_mut().enumerate() {
            *out = dot(self.hyper_factor.col_as_slice(j), &by_hyper);
        }
        gather(&self.factor, &by_point, &mut gradient[count..]);
        add_scaled(gradient, 1.0, position);
        let excess = value + log_prior + self.log_determinant + 0.5 * dot(position, position);
        excess.is_finite().then_some(excess)
    }
}

/// For each coefficient, at the current hyperparameters.
struct Terms {
    stretch: Vec<f64>,
    /// The log of the stretch over the prior standard deviation.
    log_ratio: Vec<f64>,
    precision: Vec<f64>,
    freedom: Vec<f64>,
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn stretch(freedom: &[f64], centre: &[f64], log_sd: &[f64], point: &mut [f64]) -> Terms {
    let count = freedom.len();
    let (centre, log_sd, point) = (&centre[..count], &log_sd[..count], &mut point[..count]);
    let [mut stretch, mut log_ratio, mut precision, mut now] = [(); 4].map(|()| vec![0.0; count]);
    for k in 0..count {
        let from_prior = freedom[k] * exp((2.0 * (centre[k] - log_sd[k])).clamp(-600.0, 600.0));
        let total = from_prior + (1.0 - freedom[k]);
        stretch[k] = 1.0 / total.sqrt();
        log_ratio[k] = -0.5 * ln(total) - log_sd[k];
        precision[k] = exp((-2.0 * log_sd[k]).clamp(-600.0, 600.0));
        now[k] = from_prior / total;
        point[k] *= stretch[k];
    }
    Terms {
        stretch,
        log_ratio,
        precision,
        freedom: now,
    }
}

/// Adds the product of a packed upper triangle and `x` to `out`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn spread(factor: &[f32], x: &[f64], out: &mut [f64]) {
    for (j, &x) in x.iter().enumerate() {
        add_scaled(out, x, &factor[j * (j + 1) / 2..][..=j]);
    }
}

/// Writes the product of the transpose of a packed upper triangle and `x`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn gather(factor: &[f32], x: &[f64], out: &mut [f64]) {
    for (j, out) in out.iter_mut().enumerate() {
        *out = dot(&factor[j * (j + 1) / 2..][..=j], x);
    }
}
