//! Random walks along three ridges of the posterior, with the rows' labels summed out.
//!
//! Heavier tails go with more curved warps, and more skew with leaning ones. Given the labels
//! neither can move far. The directions come from the information in six common shifts.
//! The third ridge trades the spread of the scale for the size of the skews.

use super::assign::Assignment;
use super::data::Data;
use super::dense::{Factor, inner};
use super::model::{Model, log_tail_density, start};
use super::regressions::Hierarchy;
use super::warp::{CURVATURE, knot};
use crate::mcmc::StepSize;
use crate::numeric::variates::Stream;

/// A change in the tail, the skews, and the warps' scale, lean, curvature and location.
pub type Shift = [f64; SHIFTS];
const SHIFTS: usize = 6;

/// The information is measured on no more rows than this.
const MEASURED_ROWS: usize = 4096;

pub struct Ridges {
    /// The leading principal direction of the scores, in which the variables are skewed together.
    pub leading: Vec<f64>,
    /// The same direction in the regressions' residuals.
    residual: Vec<f64>,
    /// For the tail and for the skews, a shift of one posterior sd.
    pub directions: [Shift; 2],
    pub steps: [StepSize; 3],
}

impl Ridges {
    pub fn new(data: &Data) -> Self {
        let (width, rows) = (data.width(), data.rows.min(MEASURED_ROWS));
        let column = |j: usize| &data.scores[j * data.stride..][..rows];
        let product = |j: usize, l: usize| {
            let sum: f32 = column(j).iter().zip(column(l)).map(|(a, b)| a * b).sum();
            f64::from(sum) + f64::from(j == l)
        };
        let gram: Vec<Vec<f64>> = (0..width)
            .map(|j| (0..width).map(|l| product(j, l)).collect())
            .collect();
        let mut leading: Vec<f64> = (0..width).map(|j| 1.0 / (1.0 + j as f64)).collect();
        for _ in 0..30 {
            leading = gram.iter().map(|row| inner(row, &leading)).collect();
            let size = (inner(&leading, &leading) / width as f64).sqrt();
            leading.iter_mut().for_each(|x| *x /= size);
        }
        let (factor, mut residual) = (Factor::of(width, |j, l| gram[j][l]), leading.clone());
        factor.forward(&mut residual);
        residual
            .iter_mut()
            .enumerate()
            .for_each(|(j, x)| *x *= factor.row(j)[j]);
        let steps = [1.5, 1.5, 0.3].map(|step| StepSize::new(step, 0.4, 10.0));
        Self {
            leading,
            residual,
            directions: [[0.0; SHIFTS]; 2],
            steps,
        }
    }

    /// The shifted model, and its log prior as far as that depends on the shift.
    pub fn shifted(&self, model: &Model, hierarchy: &Hierarchy, shift: Shift) -> (Model, f64) {
        let [tail, skew, scale, lean, curvature, location] = shift;
        let mut moved = model.clone();
        moved.tail += tail;
        let mut log_prior = log_tail_density(moved.tail);
        for (j, warp) in moved.warps.iter_mut().enumerate() {
            let (lean, skew) = (lean * self.leading[j], skew * self.residual[j]);
            let slopes = std::array::from_fn(|m| {
                warp.log_slopes[m] + scale + knot(m) * (lean + curvature * knot(m))
            });
            *warp = warp.moved(warp.location + location * self.leading[j], slopes);
            for component in &mut moved.components {
                component.coefficients[start(j) + 1] += skew;
            }
            let centre = hierarchy.centres[start(j) + 1] + skew;
            log_prior += warp.log_prior(moved.tail)
                - hierarchy.centre_precision(j, 1) * centre * centre / 2.0;
        }
        (moved, log_prior)
    }

    /// Moves the skews' centres along with a shift that was accepted.
    pub fn follow(&self, hierarchy: &mut Hierarchy, shift: Shift) {
        for (j, residual) in self.residual.iter().enumerate() {
            hierarchy.centres[start(j) + 1] += shift[1] * residual;
        }
    }

    /// Sets the directions from the rows' score vectors and the prior, by finite differences.
    pub fn measure(
        &mut self,
        (model, hierarchy): (&Model, &Hierarchy),
        (data, scores, rows): (&Data, &[f32], usize),
        work: &mut Assignment,
        rng: &mut Stream,
    ) {
        const STEP: f64 = 2e-3;
        let at = |steps: &[usize]| {
            let shift =
                std::array::from_fn(|a| STEP * steps.iter().filter(|&&b| b == a).count() as f64);
            let (moved, log_prior) = self.shifted(model, hierarchy, shift);
            // Beyond the tail's range this is NaN, and the directions stay as they were.
            let rest = log_prior - log_tail_density(moved.tail);
            (moved, rest)
        };
        let measured = rows.min(MEASURED_ROWS);
        let mut log_densities = |steps: &[usize]| {
            work.renew(data, scores, measured, &at(steps).0, rng);
            work.log_densities[..measured].to_vec()
        };
        let base = log_densities(&[]);
        let slopes: [Vec<f64>; SHIFTS] = std::array::from_fn(|a| {
            let rises = log_densities(&[a])
                .into_iter()
                .zip(&base)
                .zip(&data.weights);
            rises
                .map(|((moved, base), weight)| (moved - base) / STEP * weight.sqrt())
                .collect()
        });
        let information = Factor::of(SHIFTS, |a, b| {
            let of_prior = (at(&[a]).1 + at(&[b]).1 - at(&[a, b]).1 - at(&[]).1) / (STEP * STEP);
            let of_rows = inner(&slopes[a], &slopes[b]) * rows as f64 / measured.max(1) as f64;
            of_rows + of_prior + if a == b { 4.0 } else { 0.0 }
        });
        for (a, direction) in self.directions.iter_mut().enumerate() {
            let mut column: Shift = std::array::from_fn(|b| f64::from(a == b));
            information.forward(&mut column);
            information.backward(&mut column);
            if column.iter().all(|x| x.is_finite()) {
                *direction = column.map(|x| x / column[a].sqrt());
            }
        }
    }
}

/// The model in which the sd of the log scale is `factor` times larger and the skews are so many
/// times smaller, and the log of its prior ratio times the Jacobian. The warps follow their mean.
pub fn traded(model: &Model, hierarchy: &Hierarchy, factor: f64) -> (Model, f64) {
    let mut moved = model.clone();
    moved.tail *= factor * factor;
    let curvature = CURVATURE * (moved.tail - model.tail);
    for (j, warp) in moved.warps.iter_mut().enumerate() {
        let slopes = std::array::from_fn(|m| warp.log_slopes[m] + curvature * knot(m).powi(2));
        *warp = warp.moved(warp.location, slopes);
        for component in &mut moved.components {
            component.coefficients[start(j) + 1] /= factor;
        }
    }
    let of_tail = log_tail_density(moved.tail) - log_tail_density(model.tail);
    (
        moved,
        of_tail + 2.0 * factor.ln() + hierarchy.log_ratio_of_dividing_skews(factor),
    )
}
