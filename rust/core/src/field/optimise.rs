//! The mode of the posterior at fixed hyperparameters, by limited-memory BFGS.

use faer::Mat;
use faer::linalg::solvers::Llt;

use super::data::Data;
use super::posterior::Workspace;
use super::surface::Surface;
use crate::numeric::{add_scaled, dot, solve_lower, solve_upper};
use crate::parallel::Control;

const MOST_STEPS: usize = 30;
/// The search ends when Newton's decrement, twice the gain that a step promises, is below this.
const DECREMENT: f64 = 0.1;

/// The log posterior, for a normal prior of the coefficients with this `precision`.
pub struct Objective<'a> {
    pub surface: &'a Surface,
    pub data: &'a Data,
    pub response: &'a Mat<f64>,
    pub precision: &'a [f64],
}

impl Objective<'_> {
    /// Adds the coefficients' prior to a `value` of `Workspace::evaluate` and to its gradient.
    fn with_prior(&self, work: &Workspace, mut value: f64) -> (f64, Vec<f64>) {
        let mut gradient = work.gradient.clone();
        for ((slope, x), precision) in gradient.iter_mut().zip(&work.point).zip(self.precision) {
            *slope -= precision * x;
            value -= 0.5 * precision * x * x;
        }
        (value, gradient)
    }

    /// Moves `work` and its `value` uphill, with `curvature` as the first guess at the Hessian.
    /// Returns the height gained, and the last decrement.
    pub fn maximise(
        &self,
        curvature: &Llt<f64>,
        work: &mut Workspace,
        value: &mut f64,
        control: &Control,
    ) -> (f64, f64) {
        let (first, mut gradient) = self.with_prior(work, *value);
        let (mut height, mut decrement, mut trial) = (first, f64::INFINITY, work.clone());
        // Each step, the fall of the gradient along it, and their inner product.
        let mut history: Vec<(Vec<f64>, Vec<f64>, f64)> = Vec::new();
        for _ in (0..MOST_STEPS).take_while(|_| !control.stopped()) {
            let (mut step, mut weights) = (gradient.clone(), Vec::new());
            for (moved, fall, product) in history.iter().rev() {
                weights.push(dot(moved, &step) / product);
                add_scaled(&mut step, -weights[weights.len() - 1], fall);
            }
            solve_lower(curvature.L(), &mut step);
            solve_upper(curvature.L(), &mut step);
            for ((moved, fall, product), weight) in history.iter().zip(weights.iter().rev()) {
                let correction = weight - dot(fall, &step) / product;
                add_scaled(&mut step, correction, moved);
            }
            decrement = dot(&step, &gradient);
            if decrement < DECREMENT {
                break;
            }
            let accepted = (0..14).map(|cuts| 0.4_f64.powi(cuts)).find_map(|length| {
                let mut point = work.point.clone();
                add_scaled(&mut point, length, &step);
                trial.restart(work);
                let value = trial.evaluate(self.surface, self.data, self.response, &point, true)?;
                let (next, slope) = self.with_prior(&trial, value);
                (next > height + 0.1 * length * decrement).then_some((value, next, slope, length))
            });
            let Some((next_value, next, slope, length)) = accepted else {
                break;
            };
            step.iter_mut().for_each(|x| *x *= length);
            add_scaled(&mut gradient, -1.0, &slope);
            let product = dot(&step, &gradient);
            if product > 0.0 {
                history.push((step, gradient, product));
            }
            std::mem::swap(work, &mut trial);
            (*value, height, gradient) = (next_value, next, slope);
        }
        (height - first, decrement)
    }
}
