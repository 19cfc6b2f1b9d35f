//! Finds the posterior's mode and curvature, with the hyperparameters at their marginal mode.

use std::sync::Arc;

use faer::linalg::solvers::{Llt, Solve};
use faer::{ColRef, Mat, MatMut};

use super::data::Data;
use super::information::information;
use super::posterior::{Approximation, Workspace};
use super::proposal::Proposal;
use super::quadratic::{Derivatives, Quadratic, Scales};
use super::ranks;
use super::surface::Surface;
use crate::numeric::factorise;
use crate::numeric::log_diagonal;
use crate::numeric::{add_scaled, dot};
use crate::parallel::Control;

const HYPER_STEPS: usize = 8;
const MOST_ROUNDS: usize = 25;
/// The search ends when a fresh quadratic model promises less than this, in log density.
const SETTLED: f64 = 3.0;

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
    for (k, sd) in near
        .quadratic
        .scales
        .sd(near.hyper())
        .into_iter()
        .enumerate()
    {
        normal[(k, k)] += sd.powi(-2);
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
        let (full, response) = information(&surface, data, &work, threads, control);
        let local = Curvature::new(full, response, data).filter(|_| !control.stopped())?;
        let mut gain = 0.0;
        let mut climb = |hyper: &[f64], work: &mut Workspace| {
            let precision: Vec<f64> = scales.sd(hyper).iter().map(|sd| sd.powi(-2)).collect();
            let mut start = local.full.clone();
            (0..features).for_each(|k| start[(k, k)] += precision[k]);
            let search = Search {
                surface: &surface,
                data,
                response: &local.response,
                precision: &precision,
            };
            let (gained, summit) = search.climb(&factorise(start)?, work, &mut value, control);
            gain += gained;
            Some(summit)
        };
        // Away from the mode, the quadratic model would send the hyperparameters astray.
        summit = summit || climb(&hyper, &mut work)?;
        let before = hyper.clone();
        let steps = if summit { HYPER_STEPS } else { 0 };
        let (derivatives, arrived) = local
            .quadratic(&scales, &work.point, &work.gradient)
            .maximise(&mut hyper, steps)?;
        if hyper != before {
            summit = climb(&hyper, &mut work)?;
        }
        // A round that moved nothing would only repeat itself.
        let stalled = gain == 0.0 && hyper == before;
        if (gain <= SETTLED && arrived) || stalled || round == MOST_ROUNDS {
            let quadratic = local.quadratic(&scales, &work.point, &work.gradient);
            return local.finish(surface, quadratic, (hyper, derivatives), work, value);
        }
    }
    None
}

/// The curvature of the log posterior, but for the coefficients' prior.
pub struct Curvature {
    full: Mat<f64>,
    /// That in the coefficients, with the classes' parameters integrated out.
    reduced: Mat<f64>,
    classes: Llt<f64>,
    drift: Mat<f64>,
    response: Mat<f64>,
}

impl Curvature {
    /// From what `information` returns.
    pub fn new(mut full: Mat<f64>, response: Mat<f64>, data: &Data) -> Option<Self> {
        let features = response.ncols();
        for (k, shape) in (features..).zip(data.nuisance()) {
            full[(k, k)] += ranks::precision(shape);
        }
        let (own, _, cross, classes) = full.split_at(features, features);
        let classes = factorise(classes.to_owned())?;
        let drift = -classes.solve(cross);
        Some(Self {
            reduced: own + cross.transpose() * &drift,
            full,
            classes,
            drift,
            response,
        })
    }

    fn quadratic(&self, scales: &Scales, point: &[f64], gradient: &[f64]) -> Quadratic {
        let features = self.reduced.nrows();
        let (slope, by_class) = ColRef::from_slice(gradient).split_at_row(features);
        let gradient = slope + self.drift.transpose() * by_class;
        Quadratic::new(
            scales.clone(),
            self.reduced.clone(),
            &point[..features],
            gradient,
        )
    }

    /// What takes the place of `old`, given the posterior's mean point, gradient and `hyper`.
    pub fn centred(
        self,
        old: &Approximation,
        data: &Data,
        (point, gradient): (&[f64], &[f64]),
        hyper: Vec<f64>,
    ) -> Option<Approximation> {
        let features = self.reduced.nrows();
        let mut quadratic = self.quadratic(&old.quadratic.scales, point, gradient);
        let derivatives = quadratic.level_at(hyper.clone())?;
        let (mut centre, mut work) = (point.to_vec(), old.mode.clone());
        let rise = self
            .classes
            .solve(ColRef::from_slice(&gradient[features..]));
        centre[features..]
            .iter_mut()
            .zip(rise.iter())
            .for_each(|(x, rise)| *x += rise);
        let value = work.evaluate(&old.surface, data, &self.response, &centre)?;
        let mut new = self.finish(
            old.surface.clone(),
            quadratic,
            (hyper, derivatives),
            work,
            value,
        )?;
        new.level += old.log_evidence - new.log_evidence;
        new.log_evidence = old.log_evidence;
        Some(new)
    }

    /// The approximation around `mode`, where `Workspace::evaluate` gave `value`.
    fn finish(
        self,
        surface: Arc<Surface>,
        quadratic: Quadratic,
        (hyper, derivatives): (Vec<f64>, Derivatives),
        mode: Workspace,
        value: f64,
    ) -> Option<Approximation> {
        let top = quadratic.conditional(hyper.clone())?;
        let proposal = Proposal::new(&quadratic, hyper, &derivatives)?;
        let log_determinant = log_diagonal(self.classes.L());
        let squares = mode
            .point
            .iter()
            .zip(&top.sd)
            .map(|(x, sd)| (x / sd).powi(2));
        let log_prior = -0.5 * (squares.sum::<f64>() + dot(&top.hyper, &top.hyper));
        let peak = value + log_prior - top.log_determinant - log_determinant;
        Some(Approximation {
            level: peak - top.marginal,
            log_evidence: peak + proposal.log_volume(),
            variances: derivatives.variances,
            response: self.response,
            drift: self.drift,
            classes: self.classes,
            surface,
            quadratic,
            proposal,
            top,
            mode,
            log_determinant,
        })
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
