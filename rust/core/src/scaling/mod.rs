//! Scales the rows and columns of a non-negative matrix until it has given margins.
//!
//! With the rows normalised, the logarithms of the column factors minimise a convex function
//! whose Hessian is a graph Laplacian. Sinkhorn's steps are taken while they pay, then Newton's,
//! which do not slow down when the matrix nearly falls apart into blocks.

mod laplacian;
mod layout;
mod smooth;

use std::sync::Arc;

use laplacian::Laplacian;
pub use layout::Layout;

use multiversion::multiversion;

use crate::numeric::{add_scaled, dot};

/// The relative error that `scale` leaves in any row or column total.
pub const TOLERANCE: f64 = 1e-13;
/// Newton steps in a row that may fail to halve the error. They can cross the range of a float.
const PATIENCE: usize = 60;

/// No matrix with these zeros has the margins; `error` is the least relative error reached.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Unscalable {
    pub error: f64,
}

/// Scales the row-major `matrix` in place to the totals `rows` and `columns`, which may hold zeros.
///
/// The two must have the same sum, up to rounding. Entries that the margins force to 0 end
/// below the tolerance. After a failure the matrix is unchanged.
pub fn scale(matrix: &mut [f64], rows: &[f64], columns: &[f64]) -> Result<(), Unscalable> {
    let used = |totals: &[f64], stride: usize| -> (Vec<usize>, Vec<f64>) {
        let positive = totals.iter().enumerate().filter(|(_, total)| **total > 0.0);
        positive.map(|(at, total)| (at * stride, *total)).unzip()
    };
    let (mut long, mut short) = (used(rows, columns.len()), used(columns, 1));
    if long.0.len() < short.0.len() {
        std::mem::swap(&mut long, &mut short);
    }
    if short.0.is_empty() && !long.0.is_empty() {
        return Err(Unscalable { error: 1.0 });
    }
    let cells = || {
        long.0
            .iter()
            .flat_map(|j| short.0.iter().map(move |h| j + h))
    };
    let mut mass: Vec<f64> = cells().map(|at| matrix[at]).collect();
    if !mass.is_empty() {
        for row in mass.chunks_exact_mut(short.0.len()) {
            let largest = row.iter().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
            row.iter_mut().for_each(|entry| *entry /= largest);
        }
        Scaler::new(&long.1, &short.1).scale(&mut mass, TOLERANCE / 2.0)?;
    }
    matrix.fill(0.0);
    cells().zip(mass).for_each(|(at, entry)| matrix[at] = entry);
    Ok(())
}

/// Scales one matrix after another to the same positive margins.
///
/// It keeps its last Cholesky factor, which serves for as long as the matrices stay alike.
#[derive(Clone)]
pub struct Scaler {
    rows: Vec<f64>,
    columns: Vec<f64>,
    layout: Layout,
    factor: Option<Arc<Laplacian>>,
    /// The logarithm of what the last call of `scale` multiplied each column by.
    pub shift: Vec<f64>,
}

/// Column factors, the row factors that go with them, and the column totals that result.
struct Trial {
    columns: Vec<f64>,
    rows: Vec<f64>,
    totals: Vec<f64>,
    error: f64,
}

impl Scaler {
    pub fn new(rows: &[f64], columns: &[f64]) -> Self {
        Self::with_layout(rows, columns, Layout::full(rows.len(), columns.len()))
    }

    pub fn with_layout(rows: &[f64], columns: &[f64], layout: Layout) -> Self {
        Self {
            layout,
            rows: rows.to_vec(),
            columns: columns.to_vec(),
            factor: None,
            shift: vec![0.0; columns.len()],
        }
    }

    /// Makes the row totals of `mass` exact, and its column totals right to a relative `tolerance`.
    pub fn scale(&mut self, mass: &mut [f64], tolerance: f64) -> Result<(), Unscalable> {
        let width = self.columns.len();
        self.shift.fill(0.0);
        let mut now = self.trial(mass, vec![1.0; width]);
        let (mut best, mut radius, mut stalled) = (f64::INFINITY, 8.0_f64, 0);
        while now.error > tolerance {
            if now.error < best / 2.0 {
                (best, stalled) = (now.error, 0);
            }
            // A cheap step is kept if it gains about as much, for its cost, as Newton's would.
            let cheap = match self.factor {
                Some(_) if now.error < 0.5 => self.newton(mass, &now),
                _ => self.sinkhorn(mass, &now),
            };
            if cheap.error < 0.7 * best.min(now.error) {
                now = cheap;
                continue;
            }
            stalled += 1;
            // Only zeros can put the margins out of reach, so a matrix without any gets longer.
            if (stalled > PATIENCE && mass.contains(&0.0))
                || stalled > 20 * PATIENCE
                || !now.error.is_finite()
            {
                return Err(Unscalable { error: best });
            }
            if now.error >= 0.5 {
                now = cheap;
            }
            self.absorb(mass, &mut now);
            // By the maximum principle, this damping keeps every step within the radius.
            self.factorise(mass, now.error / radius);
            let next = self.newton(mass, &now);
            let short = next.columns.iter().all(|b| (0.6..1.6).contains(b));
            if next.error.is_finite() && (short || self.gain(&next) > 0.0) {
                (now, radius) = (next, (2.0 * radius).min(64.0));
            } else {
                radius /= 4.0;
            }
        }
        self.absorb(mass, &mut now);
        Ok(())
    }

    /// Effects a and b for which `mass[j][h] * (a[j] + b[h])` has the given row and column totals.
    ///
    /// `mass` is a scaled matrix. With the totals of a gradient in log `mass`, taking that product
    /// off gives the gradient in the logarithm of the matrix before scaling. With the totals of
    /// `mass` times a feature, the feature less the effects is the derivative of log `mass`.
    pub fn effects(
        &mut self,
        mass: &[f64],
        row_totals: &[f64],
        column_totals: &[f64],
        tolerance: f64,
    ) -> (Vec<f64>, Vec<f64>) {
        let width = self.columns.len();
        let mut a: Vec<f64> = row_totals
            .iter()
            .zip(&self.rows)
            .map(|(t, r)| t / r)
            .collect();
        let mut residual = column_totals.to_vec();
        // Only with the actual totals is the operator a Laplacian, which is never negative.
        let totals = transposed(mass, self.layout, &vec![1.0; a.len()]);
        add_scaled(&mut residual, -1.0, &transposed(mass, self.layout, &a));
        let size = |x: &[f64], w: &[f64]| x.iter().zip(w).map(|(x, w)| x * x / w).sum::<f64>();
        let goal =
            tolerance.powi(2) * (size(column_totals, &self.columns) + size(row_totals, &self.rows));
        let (mut b, mut direction, mut last) = (vec![0.0; width], vec![0.0; width], f64::INFINITY);
        // Conjugate gradients, begun afresh with a new factor if the old one serves badly.
        for step in 0..32 {
            if size(&residual, &self.columns) <= goal {
                break;
            }
            if self.factor.is_none() || step == 8 {
                self.factorise(mass, 1e-9);
                last = f64::INFINITY;
            }
            let mut solved = residual.clone();
            self.solve(&mut solved);
            let product = dot(&solved, &residual);
            add_scaled(&mut solved, product / last, &direction);
            (direction, last) = (solved, product);
            let (means, mut image) =
                sweep(mass, self.layout, &direction, |j, sum| -sum / self.rows[j]);
            for h in 0..width {
                image[h] += totals[h] * direction[h];
            }
            let length = product / dot(&image, &direction);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut a, length, &means);
            add_scaled(&mut b, length, &direction);
            add_scaled(&mut residual, -length, &image);
        }
        (a, b)
    }

    /// Factorises the Laplacian of `mass`, plus `damping` times the column totals.
    pub fn factorise(&mut self, mass: &[f64], damping: f64) {
        let margins = (&self.rows[..], &self.columns[..]);
        self.factor = Laplacian::new(mass, self.layout, margins, damping).map(Arc::new);
    }

    fn solve(&self, x: &mut [f64]) {
        match &self.factor {
            Some(factor) => factor.solve(x),
            None => x.iter_mut().zip(&self.columns).for_each(|(x, c)| *x /= c),
        }
    }

    fn trial(&self, mass: &[f64], columns: Vec<f64>) -> Trial {
        let (rows, mut totals) = sweep(mass, self.layout, &columns, |j, sum| self.rows[j] / sum);
        let mut error = 0.0_f64;
        for ((total, factor), wanted) in totals.iter_mut().zip(&columns).zip(&self.columns) {
            *total *= factor;
            let miss = (*total / wanted - 1.0).abs();
            error = error.max(if miss.is_nan() { f64::INFINITY } else { miss });
        }
        Trial {
            columns,
            rows,
            totals,
            error,
        }
    }

    fn sinkhorn(&self, mass: &[f64], now: &Trial) -> Trial {
        let ratio = |h: usize| (self.columns[h] / now.totals[h]).min(1e100);
        self.trial(
            mass,
            (0..self.columns.len())
                .map(|h| now.columns[h] * ratio(h))
                .collect(),
        )
    }

    fn newton(&self, mass: &[f64], now: &Trial) -> Trial {
        let mut step = self.columns.clone();
        add_scaled(&mut step, -1.0, &now.totals);
        self.solve(&mut step);
        for (step, factor) in step.iter_mut().zip(&now.columns) {
            *step = factor * step.exp();
        }
        self.trial(mass, step)
    }

    /// How far the convex objective lies below its value at factors of 1.
    fn gain(&self, trial: &Trial) -> f64 {
        let part = |w: &[f64], x: &[f64]| w.iter().zip(x).map(|(w, x)| w * x.ln()).sum::<f64>();
        part(&self.rows, &trial.rows) + part(&self.columns, &trial.columns)
    }

    /// Moves the factors into the matrix, so that they never overflow.
    fn absorb(&mut self, mass: &mut [f64], now: &mut Trial) {
        multiply(mass, self.layout, &now.rows, &now.columns);
        for (shift, factor) in self.shift.iter_mut().zip(&now.columns) {
            *shift += factor.ln();
        }
        now.rows.fill(1.0);
        now.columns.fill(1.0);
    }
}

/// y = `weight` of each element of `mass · x`, and `massᵀ · y`, in one pass over the matrix.
#[multiversion(targets("x86_64+avx2+fma"))]
fn sweep<W: Fn(usize, f64) -> f64>(
    mass: &[f64],
    layout: Layout,
    x: &[f64],
    weight: W,
) -> (Vec<f64>, Vec<f64>) {
    let (mut y, mut back) = (vec![0.0; layout.rows], vec![0.0; x.len()]);
    // Several rows at a time, so that their sums and divisions overlap.
    for (block, (rows, y)) in mass
        .chunks(8 * layout.width)
        .zip(y.chunks_mut(8))
        .enumerate()
    {
        for (j, (row, y)) in (8 * block..).zip(rows.chunks_exact(layout.width).zip(y.iter_mut())) {
            *y = weight(j, dot(row, &x[layout.window(j)]));
        }
        add_rows(&mut back, (8 * block, rows), layout, y);
    }
    (y, back)
}

/// Adds to `out` the `rows` from the `first`, times `factors`.
#[inline(always)]
fn add_rows(out: &mut [f64], (first, rows): (usize, &[f64]), layout: Layout, factors: &[f64]) {
    let width = layout.width;
    if layout.is_full() && factors.len() == 8 {
        // Four rows to a pass, as the stores are what limits the speed.
        for (rows, f) in rows.chunks_exact(4 * width).zip(factors.as_chunks::<4>().0) {
            let [a, b, c, d] = [0, 1, 2, 3].map(|i| &rows[i * width..][..width]);
            for (h, out) in out[..width].iter_mut().enumerate() {
                *out += (f[0] * a[h] + f[1] * b[h]) + (f[2] * c[h] + f[3] * d[h]);
            }
        }
    } else {
        for (j, (row, factor)) in (first..).zip(rows.chunks_exact(width).zip(factors)) {
            add_scaled(&mut out[layout.window(j)], *factor, row);
        }
    }
}

/// `massᵀ · y`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn transposed(mass: &[f64], layout: Layout, y: &[f64]) -> Vec<f64> {
    let mut back = vec![0.0; layout.columns];
    for (block, (rows, y)) in mass.chunks(8 * layout.width).zip(y.chunks(8)).enumerate() {
        add_rows(&mut back, (8 * block, rows), layout, y);
    }
    back
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn multiply(mass: &mut [f64], layout: Layout, rows: &[f64], columns: &[f64]) {
    for (j, (row, a)) in mass.chunks_exact_mut(layout.width).zip(rows).enumerate() {
        for (entry, b) in row.iter_mut().zip(&columns[layout.window(j)]) {
            *entry = *entry * b * a;
        }
    }
}
