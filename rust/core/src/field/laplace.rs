//! Finds the posterior's mode and curvature, with the hyperparameters at their marginal mode.

use std::sync::Arc;

use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::linalg::triangular_inverse::invert_upper_triangular;
use faer::{Col, ColRef, Mat, MatMut, MatRef, Par, Side};

use super::data::Data;
use super::information::information;
use super::posterior::{Approximation, Scales, Workspace};
use super::ranks;
use super::surface::Surface;
use crate::parallel::Control;
use crate::scaling::vector::{add_scaled, dot};

const MOST_ROUNDS: usize = 25;
/// The search ends when a fresh quadratic model promises less than this, in log density.
const SETTLED: f64 = 1.0;

/// The point whose table under `surface` is most like the mode of `near`, as far as data can tell.
pub fn carry_over(
    near: &Approximation,
    surface: &Surface,
    data: &Data,
    threads: usize,
    control: &Control,
) -> Option<Vec<f64>> {
    // A ridge regression of the wanted field, put in as a first feature, on the others.
    let wanted = near.mode.table.mass.iter().zip(&surface.offset);
    let mut widened = surface.clone();
    widened.dense.splice(
        ..0,
        wanted.map(|(mass, offset)| (mass.ln() - offset).clamp(-1e4, 1e4) as f32),
    );
    let (products, _) = information(&widened, data, &near.mode, threads, control);
    let features = surface.features();
    let mut normal = products.submatrix(1, 1, features, features).to_owned();
    for (k, log_sd) in near.scales.log_sd(&near.hyper).into_iter().enumerate() {
        normal[(k, k)] += (-2.0 * log_sd).exp();
    }
    let coefficients = factorise(normal)?.solve(products.col(0).subrows(1, features));
    Some(
        coefficients
            .iter()
            .chain(&near.point()[features..])
            .copied()
            .collect(),
    )
}

/// Alternates between the hyperparameters, on a quadratic model of the likelihood, and the rest.
///
/// `point` starts the coefficients and, if it is long enough, the classes' parameters. Returns
/// None if the search is stopped, or the likelihood cannot be evaluated at the start.
pub fn approximate(
    surface: Arc<Surface>,
    scales: Scales,
    data: &Data,
    (mut point, mut hyper): (Vec<f64>, Vec<f64>),
    threads: usize,
    control: &Control,
) -> Option<Approximation> {
    let features = surface.features();
    point.extend(
        data.nuisance()
            .map(ranks::centre)
            .skip(point.len() - features),
    );
    let mut work = Workspace::new(&surface, point.clone());
    let mut value = work.evaluate(&surface, data, &Mat::new(), &point)?;
    let mut summit = false;
    for round in 1.. {
        let t0 = std::time::Instant::now();
        let (mut curvature, response) = information(&surface, data, &work, threads, control);
        if control.stopped() {
            break;
        }
        for (k, count) in (features..).zip(data.nuisance()) {
            curvature[(k, k)] += ranks::precision(count);
        }
        let t1 = t0.elapsed();
        let model = Quadratic::new(&curvature, &work, features)?;
        // Away from the mode, the quadratic model would send the hyperparameters astray.
        let (marginal, arrived) =
            model.maximise(&scales, &mut hyper, if summit { 6 } else { 0 })?;
        let t2 = t0.elapsed();
        let precision: Vec<f64> = scales
            .log_sd(&hyper)
            .iter()
            .map(|s| (-2.0 * s).exp())
            .collect();
        let conditional: Vec<f64> = (0..features).map(|k| model.curvature[(k, k)]).collect();
        (0..features).for_each(|k| curvature[(k, k)] += precision[k]);
        let cholesky = factorise(curvature)?;
        let search = Search {
            surface: &surface,
            data,
            response: &response,
            precision: &precision,
        };
        let gain;
        (gain, summit) = search.climb(&cholesky, &mut work, &mut value, control);
        if std::env::var("DEBUG").is_ok() {
            eprintln!(
                "{round} gain {gain:.2} value {value:.2} {hyper:.2?} {t1:.1?} {t2:.1?} {:.1?}",
                t0.elapsed()
            );
        }
        if (gain > SETTLED || !arrived) && round < MOST_ROUNDS {
            continue;
        }

        let tune: f64 = std::env::var("MIX").map_or(0.5, |s| s.parse().unwrap());
        // The information on one coefficient lies between that with the others known and unknown.
        let freedom: Vec<f64> = (0..features)
            .map(|k| {
                let alone = (1.0 / marginal.variances[k] - 1.0).max(0.0);
                1.0 / (1.0
                    + alone.powf(1.0 - tune) * (conditional[k].max(0.0) / precision[k]).powf(tune))
            })
            .collect();
        let moved = |k: usize, j: usize| {
            if k < features {
                work.point[k] * scales.design[(k, j)]
            } else {
                0.0
            }
        };
        let shape = (work.point.len(), hyper.len());
        let mut drift = Mat::from_fn(shape.0, shape.1, |k, j| {
            2.0 * moved(k, j) * precision.get(k).unwrap_or(&0.0)
        });
        cholesky.solve_in_place(&mut drift);
        drift -= Mat::from_fn(shape.0, shape.1, |k, j| {
            moved(k, j) * freedom.get(k).unwrap_or(&0.0)
        });
        let (factor, hyper_factor) = (
            covariance_factor(&cholesky),
            covariance_factor(&marginal.curvature),
        );
        let columns = (0..shape.0).flat_map(|j| &factor.col_as_slice(j)[..=j]);
        let diagonal = (0..shape.0).map(|j| f64::from(factor[(j, j)] as f32));
        let mut fit = Approximation {
            log_determinant: diagonal.map(f64::ln).sum::<f64>()
                + log_diagonal(hyper_factor.as_ref()),
            factor: columns.map(|&entry| entry as f32).collect(),
            mode: work.clone(),
            log_evidence: 0.0,
            variances: marginal.variances,
            surface,
            scales,
            hyper,
            response,
            hyper_factor,
            drift,
            freedom,
        };
        let origin = vec![0.0; fit.dimension()];
        fit.log_evidence = fit.excess(data, &mut work, &origin, &mut origin.clone())?;
        return Some(fit);
    }
    None
}

/// Cholesky's factor, after a small rise of the diagonal if rounding has spoilt the matrix.
fn factorise(mut matrix: Mat<f64>) -> Option<Llt<f64>> {
    (0..6).find_map(|retry| {
        let factor = matrix.llt(Side::Lower).ok();
        (0..matrix.nrows()).for_each(|k| matrix[(k, k)] *= 1.0 + 1e-12 * 100f64.powi(retry));
        factor
    })
}

/// The upper triangular U for which U Uᵀ is the inverse of the factorised matrix.
fn covariance_factor(precision: &Llt<f64>) -> Mat<f64> {
    let mut factor = Mat::zeros(precision.L().nrows(), precision.L().nrows());
    invert_upper_triangular(factor.as_mut(), precision.L().transpose(), Par::Seq);
    factor
}

fn log_diagonal(matrix: MatRef<f64>) -> f64 {
    (0..matrix.nrows()).map(|k| matrix[(k, k)].ln()).sum()
}

/// The log likelihood of the coefficients as `slope · θ - θ · curvature · θ / 2`, with the
/// classes' parameters integrated out.
struct Quadratic {
    curvature: Mat<f64>,
    slope: Col<f64>,
}

/// The hyperparameters' marginal log posterior under a quadratic model, at one value of them.
struct Marginal {
    value: f64,
    gradient: Col<f64>,
    curvature: Llt<f64>,
    /// The coefficients' posterior variances, relative to their prior ones.
    variances: Vec<f64>,
}

impl Quadratic {
    fn new(full: &Mat<f64>, work: &Workspace, features: usize) -> Option<Self> {
        let (own, _, cross, classes) = full.split_at(features, features);
        let (slope, by_class) = ColRef::from_slice(&work.gradient).split_at_row(features);
        let solved = factorise(classes.to_owned())?.solve(cross);
        let curvature = own - cross.transpose() * &solved;
        let point = ColRef::from_slice(&work.point[..features]);
        let slope = slope - solved.transpose() * by_class + &curvature * point;
        Some(Self { curvature, slope })
    }

    fn marginal(&self, scales: &Scales, hyper: &[f64]) -> Option<Marginal> {
        let sd: Vec<f64> = scales.log_sd(hyper).iter().map(|s| s.exp()).collect();
        let (size, identity) = (sd.len(), |i: usize, j: usize| f64::from(i == j));
        let cholesky = factorise(Mat::from_fn(size, size, |i, j| {
            sd[i] * self.curvature[(i, j)] * sd[j] + identity(i, j)
        }))?;
        let covariance = cholesky.inverse();
        let slope = Col::from_fn(size, |k| sd[k] * self.slope[k]);
        let mean = &covariance * &slope;
        let variances: Vec<f64> = (0..size).map(|k| covariance[(k, k)]).collect();
        let by_scale = Col::from_fn(size, |k| mean[k] * mean[k] + variances[k] - 1.0);
        let fisher = Mat::from_fn(size, size, |i, j| {
            2.0 * (identity(i, j) - covariance[(i, j)]).powi(2)
        });
        let design = &scales.design;
        let prior = Mat::<f64>::identity(hyper.len(), hyper.len());
        Some(Marginal {
            value: 0.5 * (slope.transpose() * &mean - dot(hyper, hyper))
                - log_diagonal(cholesky.L()),
            gradient: design.transpose() * by_scale - ColRef::from_slice(hyper),
            curvature: factorise(design.transpose() * (fisher * design) + prior)?,
            variances,
        })
    }

    /// Moves `hyper` toward its mode by Fisher scoring, and says whether it got there.
    fn maximise(
        &self,
        scales: &Scales,
        hyper: &mut Vec<f64>,
        steps: usize,
    ) -> Option<(Marginal, bool)> {
        let mut now = self.marginal(scales, hyper)?;
        let (mut longest, mut travelled) = (1.0_f64, 0.0);
        for taken in 0.. {
            let step = now.curvature.solve(&now.gradient);
            if step.transpose() * &now.gradient < 0.2 {
                break;
            } else if taken == steps || travelled >= 1.0 {
                return Some((now, false));
            }
            let length = (longest / step.norm_max()).min(1.0);
            let moved: Vec<f64> = hyper
                .iter()
                .zip(step.iter())
                .map(|(h, s)| h + length * s)
                .collect();
            match self.marginal(scales, &moved) {
                Some(next) if next.value > now.value => {
                    (now, *hyper) = (next, moved);
                    travelled += length * step.norm_max();
                }
                _ => longest = length * step.norm_max() / 3.0,
            }
        }
        Some((now, true))
    }
}

/// The log posterior at fixed hyperparameters.
struct Search<'a> {
    surface: &'a Surface,
    data: &'a Data,
    response: &'a Mat<f64>,
    precision: &'a [f64],
}

impl Search<'_> {
    /// Adds the coefficients' prior to a `value` of `Workspace::evaluate` and to its gradient.
    fn with_prior(&self, work: &Workspace, mut value: f64) -> (f64, Vec<f64>) {
        let mut gradient = work.gradient.clone();
        for ((slope, x), precision) in gradient.iter_mut().zip(&work.point).zip(self.precision) {
            *slope -= precision * x;
            value -= 0.5 * precision * x * x;
        }
        (value, gradient)
    }

    /// Climbs by limited-memory BFGS from the curvature `start`, Returns the height gained, and
    /// whether the top is near.
    fn climb(
        &self,
        start: &Llt<f64>,
        work: &mut Workspace,
        value: &mut f64,
        control: &Control,
    ) -> (f64, bool) {
        let (first, mut gradient) = self.with_prior(work, *value);
        let (mut height, mut promise) = (first, f64::INFINITY);
        let mut history: Vec<(Vec<f64>, Vec<f64>, f64)> = Vec::new();
        for _ in (0..30).take_while(|_| !control.stopped()) {
            let mut step = gradient.clone();
            let mut weights = Vec::new();
            for (moved, turned, product) in history.iter().rev() {
                weights.push(dot(moved, &step) / product);
                add_scaled(&mut step, -weights[weights.len() - 1], turned);
            }
            let size = step.len();
            start.solve_in_place(MatMut::from_column_major_slice_mut(&mut step, size, 1));
            for ((moved, turned, product), weight) in history.iter().zip(weights.iter().rev()) {
                let correction = weight - dot(turned, &step) / product;
                add_scaled(&mut step, correction, moved);
            }
            promise = dot(&step, &gradient);
            if promise < 0.02 {
                break;
            }
            let found = (0..20)
                .map(|halvings| 0.5_f64.powi(halvings))
                .find_map(|length| {
                    let (mut trial, mut point) = (work.clone(), work.point.clone());
                    add_scaled(&mut point, length, &step);
                    let value = trial.evaluate(self.surface, self.data, self.response, &point)?;
                    let (reached, slope) = self.with_prior(&trial, value);
                    (reached > height + 0.1 * length * promise)
                        .then_some((trial, value, reached, slope, length))
                });
            let Some((trial, next, reached, slope, length)) = found else {
                break;
            };
            step.iter_mut().for_each(|x| *x *= length);
            add_scaled(&mut gradient, -1.0, &slope);
            let product = dot(&step, &gradient);
            if product > 0.0 {
                history.push((step, gradient, product));
            }
            (*work, *value, height, gradient) = (trial, next, reached, slope);
        }
        (height - first, promise < SETTLED)
    }
}
