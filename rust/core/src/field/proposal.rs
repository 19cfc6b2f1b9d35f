//! A law close to the hyperparameters' posterior, with heavier tails, to propose from.

use std::f64::consts::TAU;

use faer::{Col, ColRef, Mat};
use rand::RngExt;

use super::quadratic::{Derivatives, Quadratic};
use crate::numeric::log_diagonal;
use crate::numeric::variates::Stream;
use crate::numeric::variates::normals;
use crate::numeric::{add_scaled, dot, solve_upper};

/// A logistic law with this scale is about as wide as a standard normal one.
const LOGISTIC: f64 = 0.58;

/// The share of proposals that come from the prior. Where one group of features can stand in for
/// another, the posterior has arms that no ellipse covers.
const FROM_PRIOR: f64 = 0.15;

/// Independent logistic variables along the axes of the curvature, with a scale for each direction,
/// mixed with the prior.
pub struct Proposal {
    pub mode: Vec<f64>,
    /// The lower factor of the curvature.
    factor: Mat<f64>,
    scales: Vec<[f64; 2]>,
}

impl Proposal {
    /// Takes each direction's scale from the fall of the log posterior along it.
    pub fn new(model: &Quadratic, mode: Vec<f64>, derivatives: &Derivatives) -> Option<Self> {
        let top = model.conditional(mode.clone())?.marginal;
        let mut proposal = Self {
            mode,
            factor: derivatives.curvature.L().to_owned(),
            scales: Vec::new(),
        };
        for axis in 0..proposal.mode.len() {
            let scales = [-2.0, 2.0].map(|distance| {
                let step = (0..proposal.mode.len()).map(|j| if j == axis { distance } else { 0.0 });
                let there = model.conditional(proposal.moved(step.collect()));
                there.map_or(0.5, |there| {
                    (2.0 / (top - there.marginal).clamp(0.5, 8.0)).sqrt()
                })
            });
            proposal.scales.push(scales);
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
    pub fn random_walk(&self, from: &[f64], rng: &mut Stream) -> Vec<f64> {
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
        self.spread(1, rng).swap_remove(0)
    }

    /// So many draws, each with the law of the proposal, that together cover it evenly.
    ///
    /// Their uniform variables are a randomly shifted Kronecker sequence.
    pub fn spread(&self, count: usize, rng: &mut Stream) -> Vec<Vec<f64>> {
        let dimension = self.mode.len();
        // The generalised golden ratio, which solves x^(dimension + 1) = x + 1.
        let ratio = (0..30).fold(2.0_f64, |x, _| (1.0 + x).powf(1.0 / (dimension + 1) as f64));
        let shifts: Vec<f64> = (0..=dimension).map(|_| rng.random()).collect();
        let draw = |i: usize| {
            let level = |j: usize| {
                (shifts[j] + i as f64 / ratio.powi(j as i32 + 1))
                    .fract()
                    .max(1e-16)
            };
            if (i as f64 + shifts[dimension]) / (count as f64) < FROM_PRIOR {
                return normals(rng, dimension);
            }
            let step = self.scales.iter().enumerate().map(|(j, &[below, above])| {
                let centred = level(j) * (below + above) - below;
                let scale = if centred < 0.0 { below } else { above };
                2.0 * LOGISTIC * scale * (centred / scale).atanh()
            });
            self.moved(step.collect())
        };
        (0..count).map(draw).collect()
    }

    /// The log density, leaving out the constant of the standard normal one as the prior does.
    pub fn log_density(&self, hyper: &[f64]) -> f64 {
        let step: Col<f64> =
            self.factor.transpose() * (ColRef::from_slice(hyper) - ColRef::from_slice(&self.mode));
        let along = step.iter().zip(&self.scales).map(|(&x, scales)| {
            let size = x.abs() / (LOGISTIC * scales[usize::from(x > 0.0)]);
            (TAU.sqrt() / LOGISTIC).ln() - size - 2.0 * (-size).exp().ln_1p()
        });
        let peak = (1.0 - FROM_PRIOR).ln() + along.sum::<f64>() - self.log_volume();
        let prior = FROM_PRIOR.ln() - 0.5 * dot(hyper, hyper);
        peak.max(prior) + (-(peak - prior).abs()).exp().ln_1p()
    }

    /// The log of the volume under a unit peak of this width, over that for the standard normal.
    pub fn log_volume(&self) -> f64 {
        let widths = self
            .scales
            .iter()
            .map(|[below, above]| ((below + above) / 2.0).ln());
        widths.sum::<f64>() - log_diagonal(self.factor.as_ref())
    }
}
