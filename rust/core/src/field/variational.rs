//! A Gaussian variational fit of the posterior, with the hyperparameters at their marginal mode.
//!
//! As in a Poisson regression, the mean of the log likelihood under a Gaussian law has a closed
//! form: the mean of a cell's mass is that of a field which is higher by half its variance. So the
//! fit is a Laplace approximation under that inflated field, repeated until the variances settle.
//! Where data are absent the likelihood is flat at the mode and steep a little way off, and the
//! inflation lets the fit see the steep part.

use std::sync::Arc;

use faer::linalg::solvers::{Llt, Solve};
use faer::{ColRef, Mat};

use super::data::Data;
use super::information::Information;
use super::optimise::Objective;
use super::posterior::{Approximation, Workspace};
use super::proposal::Proposal;
use super::quadratic::{Quadratic, Scales};
use super::surface::Surface;
use crate::numeric::{add_scaled, dot, factorise, log_diagonal};
use crate::parallel::Control;

const HYPER_STEPS: usize = 8;
const MOST_ROUNDS: usize = 16;
/// A Newton decrement below this shows that the mode is near.
const NEAR: f64 = 3.0;
/// The fit ends when a round gains, and the inflation still promises, less log density than this
/// times the square of the number of features, or than `NEAR`. Small models are compared by their
/// evidence, which needs a finer fit than their draws do.
const SETTLED: f64 = 7e-5;
/// The standard deviations of a log mass beyond which its tail is left out of the mean.
const TAIL: f64 = 2.5;
/// The share of the wanted change of the inflation that is made at first, and at the least.
const DAMPING: [f64; 2] = [0.7, 0.3];

/// Where a fit starts.
pub enum Start<'a> {
    /// The coefficients, followed by any of the bins' parameters; the hyperparameters; and the
    /// inflation of each cell.
    At(Vec<f64>, Vec<f64>, Vec<f64>),
    /// The table of a fit to the same data, with the same layout and other features.
    Near(&'a Approximation),
}

/// The logarithm of the mean of e to a centred normal variable, whose far tail is left out.
///
/// The margins bound every mass, so the tail that would decide that mean is not there.
fn inflation_for(variance: f64) -> f64 {
    let sd = variance.sqrt();
    if sd < TAIL {
        variance / 2.0
    } else {
        TAIL * (sd - TAIL / 2.0)
    }
}

/// Fits the coefficients, the hyperparameters and the inflation in turn, until none moves.
///
/// It gives up early on a fit whose log evidence will clearly stay under `floor`. Returns None if
/// the job is stopped, or the likelihood cannot be evaluated at the start.
pub fn approximate(
    surface: Arc<Surface>,
    scales: Scales,
    data: &Data,
    start: Start,
    floor: f64,
    control: &Control,
) -> Option<Approximation> {
    let (mut fit, mut information) = Fit::new(&surface, &scales, data, start, control)?;
    let (mut damping, mut last) = (DAMPING[0], Vec::new());
    let mut near_mode = false;
    let settled = NEAR.min(SETTLED * (surface.features.count() as f64).powi(2));
    for round in 1.. {
        let mut local = information
            .take()
            .or_else(|| Information::new(&fit.inflated, data, &fit.work, None, control))?;
        let curvature = Curvature::new(&mut local)?;
        let mut gain = 0.0;
        let mut maximise = |fit: &mut Fit| {
            let (gained, decrement) = fit.maximise(&scales, &curvature, control)?;
            gain += gained;
            Some(decrement < NEAR)
        };
        // Away from the mode, the quadratic model would send the hyperparameters astray.
        near_mode = near_mode || maximise(&mut fit)?;
        let before = fit.hyper.clone();
        let quadratic = curvature.quadratic(&scales, &fit.work);
        let (derivatives, arrived) =
            quadratic.maximise(&mut fit.hyper, if near_mode { HYPER_STEPS } else { 0 })?;
        let top = quadratic.conditional(fit.hyper.clone())?;

        let mut change = vec![0.0; surface.offset.len()];
        let mut roots = change.clone();
        if near_mode {
            for (variance, &cell) in local.variances(&top).into_iter().zip(&local.occupied) {
                let count = data.size * fit.work.table.mass[cell];
                let wanted = inflation_for(variance);
                // A cell that might soon expect an observation is raised only a little at a time.
                change[cell] = (wanted - fit.inflation[cell]).min((0.05 / count).ln().max(1.5));
                roots[cell] = change[cell] * (count * (0.5 * change[cell]).exp()).sqrt();
            }
            // Aitken's rule: the damping that would have been best for the last round's change.
            if !last.is_empty() {
                let (old, mixed, new) =
                    (dot(&last, &last), dot(&last, &roots), dot(&roots, &roots));
                damping = (damping * (old - mixed) / (old - 2.0 * mixed + new + 1e-12))
                    .clamp(DAMPING[1], 1.0);
            }
            last = roots.clone();
            fit.inflate(&surface, damping, &change, &curvature.response);
            near_mode = maximise(&mut fit)?;
        }

        let squares = fit
            .work
            .point
            .iter()
            .zip(&top.sd)
            .map(|(x, sd)| (x / sd).powi(2));
        let log_prior = -0.5 * (squares.sum::<f64>() + dot(&top.hyper, &top.hyper));
        let log_determinant = log_diagonal(curvature.bins.L());
        let bound = fit.value - dot(&fit.work.residuals, &fit.inflation) + log_prior
            - top.log_determinant
            - log_determinant;
        let unsettled = gain + 0.5 * dot(&roots, &roots);
        let hopeless = near_mode && bound + 2.0 * unsettled.min(gain + 5.0) < floor;
        // A round that moved nothing would only repeat itself.
        let stalled = gain == 0.0 && fit.hyper == before;
        if (unsettled <= settled && arrived) || hopeless || stalled || round == MOST_ROUNDS {
            let quadratic = curvature.quadratic(&scales, &fit.work);
            let top = quadratic.conditional(fit.hyper.clone())?;
            let proposal = Proposal::new(&quadratic, fit.hyper, &derivatives)?;
            let mut centre = fit.work;
            centre.table.scaler.factorise(&centre.table.mass, 1e-12);
            return Some(Approximation {
                level: bound - top.marginal,
                log_evidence: bound + proposal.log_volume(),
                variances: derivatives.variances,
                inflation: fit.inflation,
                response: curvature.response,
                regression: curvature.regression,
                bins: curvature.bins,
                surface,
                quadratic,
                proposal,
                top: Arc::new(top),
                centre,
                log_determinant,
            });
        }
    }
    None
}

/// A fit under way.
struct Fit<'a> {
    data: &'a Data,
    /// The surface, with the inflation in its offset.
    inflated: Surface,
    inflation: Vec<f64>,
    hyper: Vec<f64>,
    work: Workspace,
    /// What `Workspace::evaluate` last gave.
    value: f64,
}

impl<'a> Fit<'a> {
    /// The fit at its start, with the information there if that has been computed.
    fn new(
        surface: &Surface,
        scales: &Scales,
        data: &'a Data,
        start: Start,
        control: &Control,
    ) -> Option<(Self, Option<Information>)> {
        let (features, mut information) = (surface.features.count(), None);
        let (mut point, hyper, inflation) = match start {
            Start::At(point, hyper, inflation) => (point, hyper, inflation),
            Start::Near(near) => {
                // A ridge regression of the other fit's field on these features.
                let mut field = near.surface.offset.clone();
                let (old, scratch) = (&near.surface, &mut near.surface.features.scratch());
                old.features
                    .combine(&old.offset, near.point(), scratch, &mut field);
                add_scaled(&mut field, -1.0, &surface.offset);
                let local = information.insert(Information::new(
                    surface,
                    data,
                    &near.centre,
                    Some(&field),
                    control,
                )?);
                let mut normal = local.matrix.submatrix(0, 0, features, features).to_owned();
                for (k, sd) in scales.sd(near.hyper()).into_iter().enumerate() {
                    normal[(k, k)] += sd.powi(-2);
                }
                let coefficients = factorise(normal)?.solve(ColRef::from_slice(&local.products));
                let point = coefficients
                    .iter()
                    .chain(&near.point()[old.features.count()..]);
                (
                    point.copied().collect(),
                    near.hyper().to_vec(),
                    near.inflation.clone(),
                )
            }
        };
        point.resize(features + data.nuisance(), 0.0);
        let mut inflated = surface.clone();
        add_scaled(&mut inflated.offset, 1.0, &inflation);
        let mut work = Workspace::new(surface, data, point.clone());
        let value = work.evaluate(&inflated, data, &Mat::new(), &point, true)?;
        Some((
            Self {
                data,
                inflated,
                inflation,
                hyper,
                work,
                value,
            },
            information,
        ))
    }

    /// Moves the parameters to their mode. Returns the gain and the last Newton decrement.
    fn maximise(
        &mut self,
        scales: &Scales,
        curvature: &Curvature,
        control: &Control,
    ) -> Option<(f64, f64)> {
        let precision: Vec<f64> = scales
            .sd(&self.hyper)
            .iter()
            .map(|sd| sd.powi(-2))
            .collect();
        let mut hessian = curvature.full.clone();
        precision
            .iter()
            .enumerate()
            .for_each(|(k, precision)| hessian[(k, k)] += precision);
        let objective = Objective {
            surface: &self.inflated,
            data: self.data,
            response: &curvature.response,
            precision: &precision,
        };
        Some(objective.maximise(
            &factorise(hessian)?,
            &mut self.work,
            &mut self.value,
            control,
        ))
    }

    /// Adds `share` times `change` to the inflation, unless the likelihood then cannot be had.
    fn inflate(&mut self, surface: &Surface, share: f64, change: &[f64], response: &Mat<f64>) {
        let (mut inflation, mut inflated, mut work) =
            (self.inflation.clone(), surface.clone(), self.work.clone());
        add_scaled(&mut inflation, share, change);
        add_scaled(&mut inflated.offset, 1.0, &inflation);
        if let Some(value) = work.evaluate(&inflated, self.data, response, &self.work.point, true) {
            (self.inflation, self.inflated, self.work, self.value) =
                (inflation, inflated, work, value);
        }
    }
}

/// The curvature of the log posterior, but for the coefficients' prior.
struct Curvature {
    full: Mat<f64>,
    /// That in the coefficients, with the bins' parameters integrated out.
    reduced: Mat<f64>,
    bins: Llt<f64>,
    regression: Mat<f64>,
    response: Mat<f64>,
}

impl Curvature {
    /// Takes the matrices out of `information`.
    fn new(information: &mut Information) -> Option<Self> {
        let [mut full, response] = [&mut information.matrix, &mut information.response]
            .map(|m| std::mem::replace(m, Mat::new()));
        let features = response.ncols();
        (features..full.nrows()).for_each(|k| full[(k, k)] += 1.0);
        let (own, _, cross, bins) = full.split_at(features, features);
        let bins = factorise(bins.to_owned())?;
        let regression = -bins.solve(cross);
        Some(Self {
            reduced: own + cross.transpose() * &regression,
            full,
            bins,
            regression,
            response,
        })
    }

    fn quadratic(&self, scales: &Scales, work: &Workspace) -> Quadratic {
        let features = self.reduced.nrows();
        let (slope, by_bin) = ColRef::from_slice(&work.gradient).split_at_row(features);
        let gradient = slope + self.regression.transpose() * by_bin;
        Quadratic::new(
            scales.clone(),
            self.reduced.clone(),
            &work.point[..features],
            gradient,
        )
    }
}
