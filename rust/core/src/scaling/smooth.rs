//! Scaling a matrix whose column effects vary smoothly, and which is much like those before it.
//!
//! When such a matrix is nearly diagonal, a local imbalance must move the effects of all the
//! columns on one side of it. Damped steps would pass that on a few columns at a time, so these are
//! undamped, and limit the differences between neighbours instead.

use multiversion::multiversion;

use super::{Layout, Scaler, Unscalable, multiply, sweep};
use crate::numeric::{add_scaled, dot, exp, larger, ln};

/// The most fresh Cholesky factors for one matrix.
const MOST_FACTORS: usize = 60;
/// The most that one step may change the difference between two neighbouring effects.
const STEEPEST: f64 = 1.0;

impl Scaler {
    /// `scale`, in which a column's relative error counts times its entry of `weights`, none above
    /// 1, so that light columns need not hold the rest up.
    ///
    /// After its first matrix, it gives up on one that is too unlike any smooth one.
    pub fn rescale(
        &mut self,
        mass: &mut [f64],
        weights: &[f64],
        tolerance: f64,
    ) -> Result<(), Unscalable> {
        let (first, width) = (self.factor.is_none(), self.columns.len());
        let (mut shift, mut error) = (vec![0.0; width], 0.0);
        for _ in 0..MOST_FACTORS {
            if error < 0.3 && self.with_last_factor(mass, weights, tolerance) {
                add_scaled(&mut self.shift, 1.0, &shift);
                return Ok(());
            }
            // Sinkhorn's step mends single columns, and then Newton's the flow between them.
            let mut now = self.sinkhorn(mass, &self.trial(mass, vec![1.0; width]));
            error = now.error;
            if !error.is_finite() {
                return Err(Unscalable { error });
            }
            self.shift.fill(0.0);
            self.absorb(mass, &mut now);
            self.factorise(mass, 1e-12);
            let mut step = self.columns.clone();
            add_scaled(&mut step, -1.0, &now.totals);
            self.solve(&mut step);
            let (mut before, mut limited) = (step[0], 0.0);
            for value in &mut step {
                limited += (*value - before).clamp(-STEEPEST, STEEPEST);
                (before, *value) = (*value, limited);
            }
            let middle = step[width / 2];
            step.iter_mut().for_each(|value| *value -= middle);
            tilt(mass, self.layout, &step);
            add_scaled(&mut shift, 1.0, &step);
            add_scaled(&mut shift, 1.0, &self.shift);
        }
        if !first {
            return Err(Unscalable { error });
        }
        self.scale(mass, tolerance)?;
        add_scaled(&mut self.shift, 1.0, &shift);
        Ok(())
    }

    /// Newton's steps with the factor at hand. False, with `mass` unchanged, if they slow down.
    fn with_last_factor(&mut self, mass: &mut [f64], weights: &[f64], tolerance: f64) -> bool {
        let width = self.columns.len();
        let (mut factors, mut step, mut last) = (vec![1.0; width], vec![0.0; width], f64::INFINITY);
        self.shift.fill(0.0);
        loop {
            let (rows, totals) = sweep(mass, self.layout, &factors, |j, sum| self.rows[j] / sum);
            let error = log_residuals(&self.columns, (&totals, &factors), weights, &mut step);
            if error <= tolerance {
                multiply(mass, self.layout, &rows, &factors);
                return true;
            } else if self.factor.is_none() || error.is_nan() || error > 0.7 * last {
                return false;
            }
            self.solve(&mut step);
            add_scaled(&mut self.shift, 1.0, &step);
            if self
                .shift
                .iter()
                .any(|shift| shift.is_nan() || shift.abs() > 200.0)
            {
                return false;
            }
            exponentials(&self.shift, &mut factors);
            last = error;
        }
    }
}

/// Multiplies each column by e to its `step`, and each row by what keeps its entries in range.
#[multiversion(targets("x86_64+avx2+fma"))]
fn tilt(mass: &mut [f64], layout: Layout, step: &[f64]) {
    for (j, row) in mass.chunks_exact_mut(layout.width).enumerate() {
        let step = &step[layout.window(j)];
        let middle = step[step.len() / 2];
        for (entry, value) in row.iter_mut().zip(step) {
            *entry = larger(*entry, 1e-150) * exp(value - middle);
        }
    }
}

/// Writes Newton's right-hand side for the logarithms of the column totals, which unlike that for
/// the totals is also right for a light column that is far off. Returns the largest weighted error.
#[multiversion(targets("x86_64+avx2+fma"))]
fn log_residuals(
    wanted: &[f64],
    (totals, factors): (&[f64], &[f64]),
    weights: &[f64],
    out: &mut [f64],
) -> f64 {
    for (((out, wanted), total), factor) in out.iter_mut().zip(wanted).zip(totals).zip(factors) {
        *out = -ln(larger(total * factor / wanted, 1e-300));
    }
    let error = out
        .iter()
        .zip(weights)
        .map(|(miss, weight)| miss.abs() * weight);
    let (error, mean) = (
        error.fold(0.0, larger),
        dot(out, wanted) / wanted.iter().sum::<f64>(),
    );
    for (out, wanted) in out.iter_mut().zip(wanted) {
        *out = (*out - mean) * wanted;
    }
    if dot(totals, factors).is_finite() {
        error
    } else {
        f64::NAN
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn exponentials(x: &[f64], out: &mut [f64]) {
    for (out, x) in out.iter_mut().zip(x) {
        *out = exp(*x);
    }
}
