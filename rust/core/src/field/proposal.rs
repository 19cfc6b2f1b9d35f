//! A law close to the hyperparameters' posterior, with heavier tails, to propose from.

use std::f64::consts::TAU;

use faer::{Col, ColRef, Mat};
use rand::RngExt;
use rand_distr::Open01;

use super::quadratic::{Derivatives, Quadratic};
use crate::numeric::log_diagonal;
use crate::numeric::variates::Stream;
use crate::numeric::variates::normals;
use crate::numeric::{add_scaled, dot, solve_upper};

/// A logistic law with this scale is about as wide as a standard normal one.
const LOGISTIC: f64 = 0.58;

/// The share of proposals that come from the prior. Where one group of features can stand in for
/// another, the posterior has arms that no ellipse covers.
const FROM_PRIOR: f64 = 0.25;

/// Independent logistic variables along the axes of the curvature, with a scale for each side,
/// mixed with the prior.
pub struct Proposal {
    pub mode: Vec<f64>,
    /// The lower factor of the curvature.
    factor: Mat<f64>,
    sides: Vec<[f64; 2]>,
}

impl Proposal {
    /// Takes each side's scale from the fall of the log posterior along it.
    pub fn new(model: &Quadratic, mode: Vec<f64>, derivatives: &Derivatives) -> Option<Self> {
        let top = model.conditional(mode.clone())?.marginal;
        let mut proposal = Self {
            mode,
            factor: derivatives.curvature.L().to_owned(),
            sides: Vec::new(),
        };
        for axis in 0..proposal.mode.len() {
            let sides = [-2.0, 2.0].map(|reach| {
                let step = (0..proposal.mode.len()).map(|j| if j == axis { reach } else { 0.0 });
                let there = model.conditional(proposal.moved(step.collect()));
                there.map_or(0.5, |there| {
                    (2.0 / (top - there.marginal).clamp(0.5, 8.0)).sqrt()
                })
            });
            proposal.sides.push(sides);
        }
        Some(proposal)
    }

    /// The mode, moved by a `step` in units of the posterior's spread.
    fn moved(&self, mut step: Vec<f64>) -> Vec<f64> {
        solve_upper(self.factor.as_ref(), &mut step);
        add_scaled(&mut step, 1.0, &self.mode);
        step
    }

    /// A step of a symmetric random walk: in the shape of the peak, or along one axis.
    ///
    /// Its length varies, as the likelihood's departure from the model often allows only short ones.
    pub fn nudge(&self, from: &[f64], rng: &mut Stream) -> Vec<f64> {
        let mut step = normals(rng, from.len());
        if rng.random_bool(0.5) {
            solve_upper(self.factor.as_ref(), &mut step);
        } else {
            let (axis, size) = (rng.random_range(0..from.len()), step[0]);
            step.fill(0.0);
            step[axis] = size;
        }
        let length = 1.5 * 0.2_f64.powf(rng.random());
        from.iter()
            .zip(step)
            .map(|(x, step)| x + length * step)
            .collect()
    }

    pub fn sample(&self, rng: &mut Stream) -> Vec<f64> {
        if rng.random_bool(FROM_PRIOR) {
            return normals(rng, self.mode.len());
        }
        let step = self.sides.iter().map(|&[below, above]| {
            let size = 2.0 * LOGISTIC * rng.sample::<f64, _>(Open01).atanh();
            size * if rng.random_bool(below / (below + above)) {
                -below
            } else {
                above
            }
        });
        self.moved(step.collect())
    }

    /// The log density, leaving out the constant of the standard normal one as the prior does.
    pub fn log_density(&self, hyper: &[f64]) -> f64 {
        let step: Col<f64> =
            self.factor.transpose() * (ColRef::from_slice(hyper) - ColRef::from_slice(&self.mode));
        let along = step.iter().zip(&self.sides).map(|(&x, sides)| {
            let size = x.abs() / (LOGISTIC * sides[usize::from(x > 0.0)]);
            (TAU.sqrt() / LOGISTIC).ln() - size - 2.0 * (-size).exp().ln_1p()
        });
        let peak = (1.0 - FROM_PRIOR).ln() + along.sum::<f64>() - self.log_volume();
        let prior = FROM_PRIOR.ln() - 0.5 * dot(hyper, hyper);
        peak.max(prior) + (-(peak - prior).abs()).exp().ln_1p()
    }

    /// The log of the volume under a unit peak of this width, over that for the standard normal.
    pub fn log_volume(&self) -> f64 {
        let widths = self
            .sides
            .iter()
            .map(|[below, above]| ((below + above) / 2.0).ln());
        widths.sum::<f64>() - log_diagonal(self.factor.as_ref())
    }
}
