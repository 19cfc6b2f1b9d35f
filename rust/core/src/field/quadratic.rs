//! A quadratic model of the log likelihood, under which normal coefficients integrate out.

use crate::numeric::{factorise, log_diagonal, variates::normals};
use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::{Col, ColMut, ColRef, Mat};

use crate::numeric::exp;
use crate::numeric::ln;
use crate::numeric::variates::{Stream, accept};
use crate::numeric::{add_scaled, dot, solve_lower, solve_upper};

/// Trailing coefficients that together hold less information than this keep their prior law.
const UNINFORMED: f64 = 0.2;

/// The prior of the coefficients: independent normals whose log standard deviations are
/// `base + design × hyper`, for standard normal hyperparameters, bent to stay under a ceiling.
#[derive(Clone)]
pub struct Scales {
    base: Vec<f64>,
    design: Mat<f64>,
    /// The largest standard deviations. Their precisions add to those of the linear form.
    ceiling: Vec<f64>,
}

impl Scales {
    /// `design` has a row for each coefficient and `count` columns.
    pub fn new(base: Vec<f64>, design: &[f64], ceiling: Vec<f64>, count: usize) -> Self {
        let design = Mat::from_fn(base.len(), count, |k, j| design[k * count + j]);
        Self {
            base,
            design,
            ceiling,
        }
    }

    /// The numbers of coefficients and of hyperparameters.
    pub fn shape(&self) -> (usize, usize) {
        self.design.shape()
    }

    /// The standard deviations at these hyperparameters.
    pub fn sd(&self, hyper: &[f64]) -> Vec<f64> {
        let mut linear = self.base.clone();
        for (j, &value) in hyper.iter().enumerate() {
            add_scaled(&mut linear, value, self.design.col_as_slice(j));
        }
        let bent = |(x, top): (&f64, &f64)| {
            (exp((-2.0 * x).clamp(-600.0, 600.0)) + top.powi(-2))
                .sqrt()
                .recip()
        };
        linear.iter().zip(&self.ceiling).map(bent).collect()
    }

    /// Metropolis steps from `hyper` that keep its law given the `coefficients`.
    pub(super) fn random_walk(
        &self,
        mut hyper: Vec<f64>,
        coefficients: &[f64],
        rng: &mut Stream,
    ) -> Option<Vec<f64>> {
        let log_density = |hyper: &[f64]| {
            let terms = self.sd(hyper).into_iter().zip(coefficients);
            -terms
                .map(|(s, x)| ln(s) + 0.5 * (x / s).powi(2))
                .sum::<f64>()
                - 0.5 * dot(hyper, hyper)
        };
        let prior = Mat::<f64>::identity(hyper.len(), hyper.len());
        let precision = factorise(self.design.transpose() * &self.design + prior)?;
        let mut height = log_density(&hyper);
        for _ in 0..8 * hyper.len() {
            let mut next = normals(rng, hyper.len());
            solve_upper(precision.L(), &mut next);
            add_scaled(&mut next, 1.0, &hyper);
            let reached = log_density(&next);
            if accept(rng, reached - height) {
                (hyper, height) = (next, reached);
            }
        }
        Some(hyper)
    }
}

/// The log likelihood of the coefficients as `slope · θ - θ · curvature · θ / 2`.
pub struct Quadratic {
    pub scales: Scales,
    pub curvature: Mat<f64>,
    slope: Col<f64>,
    /// How much the data say of each coefficient, per unit of its prior variance.
    influence: Vec<f64>,
}

/// The normal law of the coefficients over their prior scales, given the hyperparameters.
pub struct Conditional {
    pub hyper: Vec<f64>,
    pub sd: Vec<f64>,
    /// The mean of the leading coefficients, and the lower factor of their precision.
    pub mean: Vec<f64>,
    pub factor: Llt<f64>,
    pub log_determinant: f64,
    /// The hyperparameters' log posterior, up to a constant.
    pub marginal: f64,
}

impl Conditional {
    /// Writes the standard normal coordinates of the `coefficients` at the start of `out`.
    pub fn whiten(&self, coefficients: &[f64], out: &mut [f64]) {
        for ((out, x), sd) in out.iter_mut().zip(coefficients).zip(&self.sd) {
            *out = x / sd;
        }
        let mut leading = ColMut::from_slice_mut(&mut out[..self.mean.len()]);
        let centred = &leading - ColRef::from_slice(&self.mean);
        leading.copy_from(self.factor.L().transpose() * centred);
    }
}

/// The derivatives of the hyperparameters' log posterior.
pub struct Derivatives {
    gradient: Col<f64>,
    pub curvature: Llt<f64>,
    /// The coefficients' posterior variances, relative to their prior ones.
    pub variances: Vec<f64>,
}

impl Quadratic {
    /// The model with this `gradient` at `point`.
    pub fn new(scales: Scales, curvature: Mat<f64>, point: &[f64], gradient: Col<f64>) -> Self {
        let influence = (0..point.len())
            .map(|k| curvature[(k, k)] + gradient[k].powi(2))
            .collect();
        let slope = gradient + &curvature * ColRef::from_slice(point);
        Self {
            scales,
            curvature,
            slope,
            influence,
        }
    }

    pub fn conditional(&self, hyper: Vec<f64>) -> Option<Conditional> {
        let (sd, mut neglected) = (self.scales.sd(&hyper), 0.0);
        let informed = (0..sd.len()).rposition(|k| {
            neglected += sd[k] * sd[k] * self.influence[k];
            neglected > UNINFORMED
        });
        let size = informed.map_or(0, |last| last + 1);
        let mut precision = Mat::zeros(size, size);
        for j in 0..size {
            let entries = self.curvature.col_as_slice(j)[j..].iter().zip(&sd[j..]);
            let column = &mut precision.col_as_slice_mut(j)[j..];
            column
                .iter_mut()
                .zip(entries)
                .for_each(|(out, (c, s))| *out = c * s * sd[j]);
            column[0] += 1.0;
        }
        let factor = factorise(precision)?;
        let mut mean: Vec<f64> = (0..size).map(|k| sd[k] * self.slope[k]).collect();
        solve_lower(factor.L(), &mut mean);
        let log_determinant = log_diagonal(factor.L());
        let marginal = 0.5 * (dot(&mean, &mean) - dot(&hyper, &hyper)) - log_determinant;
        solve_upper(factor.L(), &mut mean);
        Some(Conditional {
            hyper,
            sd,
            mean,
            factor,
            log_determinant,
            marginal,
        })
    }

    fn derivatives(&self, at: &Conditional) -> Option<Derivatives> {
        let (size, covariance) = (at.mean.len(), at.factor.inverse());
        let variance = |k: usize| if k < size { covariance[(k, k)] } else { 1.0 };
        let by_scale = Col::from_fn(size, |k| at.mean[k].powi(2) + variance(k) - 1.0);
        let fisher = Mat::from_fn(size, size, |i, j| {
            2.0 * (f64::from(i == j) - covariance[(i, j)]).powi(2)
        });
        let design = &Mat::from_fn(size, at.hyper.len(), |k, j| {
            self.scales.design[(k, j)] * (1.0 - (at.sd[k] / self.scales.ceiling[k]).powi(2))
        });
        let prior = Mat::<f64>::identity(at.hyper.len(), at.hyper.len());
        Some(Derivatives {
            gradient: design.transpose() * by_scale - ColRef::from_slice(&at.hyper),
            curvature: factorise(design.transpose() * (fisher * design) + prior)?,
            variances: (0..at.sd.len()).map(variance).collect(),
        })
    }

    /// Moves `hyper` toward its mode by Fisher scoring, and says whether it got there.
    ///
    /// It goes little further than one prior standard deviation, as the model is only local.
    pub fn maximise(&self, hyper: &mut Vec<f64>, steps: usize) -> Option<(Derivatives, bool)> {
        let start = self.conditional(hyper.clone())?;
        let (mut height, mut now) = (start.marginal, self.derivatives(&start)?);
        let (mut longest, mut travelled) = (1.0_f64, 0.0);
        for taken in 0.. {
            let step = now.curvature.solve(&now.gradient);
            if step.transpose() * &now.gradient < 0.2 || longest < 0.03 {
                break;
            } else if taken == steps || travelled >= 1.0 {
                return Some((now, false));
            }
            let length = (longest / step.norm_max()).min(1.0);
            let moved = hyper.iter().zip(step.iter()).map(|(h, s)| h + length * s);
            match self.conditional(moved.collect()) {
                Some(next) if next.marginal > height => {
                    (now, height, *hyper) = (self.derivatives(&next)?, next.marginal, next.hyper);
                    travelled += length * step.norm_max();
                }
                _ => longest = length * step.norm_max() / 3.0,
            }
        }
        Some((now, true))
    }
}
