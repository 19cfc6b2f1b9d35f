//! From the coefficients of a field to a table of masses with exact margins, and back.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use multiversion::multiversion;

use crate::numeric::{add_scaled, dot, exp, larger};
use crate::parallel;
use crate::scaling::{Scaler, Unscalable};

/// The relative error in the margins of a finished draw.
pub const EXACT: f64 = 1e-11;
/// No cell has less than e to this power of the largest mass in its row.
const FLOOR: f64 = -200.0;

/// Features of a square table that are a function of j + h times a function of h - j.
///
/// All of them together cost about as much as a few dense features. The sum and the difference
/// have the same parity, so the table is two interleaved matrix products.
#[derive(Clone)]
pub struct Rotated {
    size: usize,
    /// The functions of the sum, at its even and at its odd values, as columns.
    along: [Mat<f64>; 2],
    /// The functions of the difference, at the values that go with those sums.
    across: [Mat<f64>; 2],
    pairs: Vec<[usize; 2]>,
}

impl Rotated {
    /// Each function is tabulated at 2 `size` - 1 places; `pairs` picks two for each feature.
    pub fn new(size: usize, along: &[f64], across: &[f64], pairs: Vec<[usize; 2]>) -> Self {
        let places = 2 * size - 1;
        let half = |table: &[f64], parity: usize| {
            Mat::from_fn(size, table.len() / places, |i, function| {
                let place = 2 * i + parity;
                if place < places {
                    table[function * places + place]
                } else {
                    0.0
                }
            })
        };
        Self {
            size,
            along: [0, 1].map(|parity| half(along, parity)),
            across: [0, 1].map(|parity| half(across, (parity + size - 1) % 2)),
            pairs,
        }
    }

    /// Visits the cells with sums of one parity: the cell, then its places along and across.
    #[inline(always)]
    fn cells(&self, parity: usize, mut visit: impl FnMut(usize, usize, usize)) {
        for j in 0..self.size {
            let first = (j + parity) % 2;
            let (along, across) = ((j + first) / 2, (first + self.size - 1 - j) / 2);
            for i in 0..(self.size - first).div_ceil(2) {
                visit(j * self.size + first + 2 * i, along + i, across + i);
            }
        }
    }

    fn add(&self, coefficients: &[f64], field: &mut [f64]) {
        let mut matrix = Mat::<f64>::zeros(self.across[0].ncols(), self.along[0].ncols());
        for (&[a, b], coefficient) in self.pairs.iter().zip(coefficients) {
            matrix[(b, a)] += coefficient;
        }
        let mut product = vec![0.0; self.size * self.size];
        for parity in 0..2 {
            let profiles = &self.across[parity] * &matrix;
            let out = faer::MatMut::from_column_major_slice_mut(&mut product, self.size, self.size);
            matmul(
                out,
                Accum::Replace,
                &self.along[parity],
                profiles.transpose(),
                1.0,
                Par::Seq,
            );
            self.cells(parity, |cell, s, t| {
                field[cell] += product[t * self.size + s]
            });
        }
    }

    fn adjoint(&self, weights: &[f64], out: &mut [f64]) {
        let mut matrix = Mat::<f64>::zeros(self.along[0].ncols(), self.across[0].ncols());
        for parity in 0..2 {
            let mut turned = vec![0.0; self.size * self.size];
            self.cells(parity, |cell, s, t| {
                turned[s * self.size + t] = weights[cell]
            });
            let turned = faer::MatRef::from_column_major_slice(&turned, self.size, self.size);
            let profiles = turned * &self.along[parity];
            matmul(
                &mut matrix,
                Accum::Add,
                profiles.transpose(),
                &self.across[parity],
                1.0,
                Par::Seq,
            );
        }
        for (out, &[a, b]) in out.iter_mut().zip(&self.pairs) {
            *out = matrix[(a, b)];
        }
    }

    fn feature(&self, k: usize, out: &mut [f64]) {
        let [a, b] = self.pairs[k];
        for parity in 0..2 {
            let (along, across) = (
                self.along[parity].col_as_slice(a),
                self.across[parity].col_as_slice(b),
            );
            self.cells(parity, |cell, s, t| out[cell] = along[s] * across[t]);
        }
    }
}

/// Tables whose logarithm is an offset, plus a sum of features, plus row and column effects.
#[derive(Clone)]
pub struct Surface {
    /// The positive margins of every table.
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
    pub offset: Vec<f64>,
    /// The first features, one table after another.
    pub dense: Vec<f32>,
    pub rotated: Rotated,
}

/// A table, with what makes the next one quick to find.
#[derive(Clone)]
pub struct Table {
    pub mass: Vec<f64>,
    /// The column effects.
    pub shift: Vec<f64>,
    pub scaler: Scaler,
}

impl Surface {
    pub fn features(&self) -> usize {
        self.dense_features() + self.rotated.pairs.len()
    }

    fn dense_features(&self) -> usize {
        self.dense.len() / self.offset.len()
    }

    /// Room for a table, with a first guess at its column effects.
    pub fn table(&self) -> Table {
        Table {
            mass: vec![0.0; self.offset.len()],
            shift: self.columns.iter().map(|total| total.ln()).collect(),
            scaler: Scaler::new(&self.rows, &self.columns),
        }
    }

    /// Makes `table` the one with these coefficients, starting from its column effects.
    pub fn fill(
        &self,
        coefficients: &[f64],
        table: &mut Table,
        tolerance: f64,
    ) -> Result<(), Unscalable> {
        // After a poor guess at the effects, the floor has cut the wrong cells.
        for _ in 0..32 {
            combine(&self.offset, &self.dense, coefficients, &mut table.mass);
            self.rotated
                .add(&coefficients[self.dense_features()..], &mut table.mass);
            exponentiate(&mut table.mass, &table.shift);
            table.scaler.scale(&mut table.mass, tolerance)?;
            add_scaled(&mut table.shift, 1.0, &table.scaler.shift);
            if table
                .scaler
                .shift
                .iter()
                .all(|shift| shift.abs() < -FLOOR / 4.0)
            {
                break;
            }
        }
        Ok(())
    }

    /// Turns `gradient`, in the masses of `table`, into that in the coefficients.
    pub fn pull_back(&self, table: &mut Table, gradient: &mut [f64], out: &mut [f64]) {
        table.project(gradient, 1e-4);
        correlate(&self.dense, gradient, out);
        self.rotated
            .adjoint(gradient, &mut out[self.dense_features()..]);
    }

    /// Writes the values of feature `k`.
    pub fn feature(&self, k: usize, out: &mut [f64]) {
        match k.checked_sub(self.dense_features()) {
            Some(k) => self.rotated.feature(k, out),
            None => {
                let values = &self.dense[k * out.len()..];
                out.iter_mut()
                    .zip(values)
                    .for_each(|(out, &value)| *out = value.into());
            }
        }
    }
}

/// Writes the table of each draw, which is a surface and its row of `coefficients`, and mends
/// its column effects in `shifts`. The surfaces have one shape.
pub fn expand(
    surfaces: &[&Surface],
    coefficients: &[f64],
    shifts: &mut [f64],
    threads: usize,
    out: &mut [f64],
) -> Result<(), Unscalable> {
    let Some(first) = surfaces.first() else {
        return Ok(());
    };
    let threads = threads.min(1 + out.len() / (1 << 15));
    let room = shifts
        .chunks_mut(first.columns.len())
        .zip(out.chunks_mut(first.offset.len()));
    let draws = surfaces.iter().zip(coefficients.chunks(first.features()));
    let results = parallel::map(
        draws.zip(room),
        threads,
        |((surface, coefficients), (shift, out))| {
            let (mass, scaler) = (
                vec![0.0; out.len()],
                Scaler::new(&surface.rows, &surface.columns),
            );
            let mut table = Table {
                mass,
                shift: shift.to_vec(),
                scaler,
            };
            surface.fill(coefficients, &mut table, 2.0 * EXACT)?;
            shift.copy_from_slice(&table.shift);
            out.copy_from_slice(&table.mass);
            Ok(())
        },
    );
    results.into_iter().collect()
}

impl Table {
    /// Replaces `values` by the masses times what row and column effects leave of them, and
    /// returns the column effects. This is the derivative of the masses along a change of the
    /// field, and also its own adjoint.
    pub fn project(&mut self, values: &mut [f64], tolerance: f64) -> Vec<f64> {
        let (rows, columns) = weigh(values, &self.mass, self.shift.len());
        let (a, b) = self.scaler.effects(&self.mass, &rows, &columns, tolerance);
        remove(values, &self.mass, &a, &b);
        b
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn exponentiate(field: &mut [f64], shift: &[f64]) {
    for row in field.chunks_exact_mut(shift.len()) {
        add_scaled(row, 1.0, shift);
        let (fours, rest) = row.as_chunks::<4>();
        let tops = fours.iter().fold([f64::MIN; 4], |top, four| {
            std::array::from_fn(|i| larger(top[i], four[i]))
        });
        let top = tops.iter().chain(rest).copied().fold(f64::MIN, larger);
        for value in row {
            *value = exp(larger(FLOOR, *value - top));
        }
    }
}

/// Writes `offset` plus a sum of `features`. These are small where the mass lies, so single
/// precision does for the sum.
#[multiversion(targets("x86_64+avx2+fma"))]
fn combine(offset: &[f64], features: &[f32], coefficients: &[f64], field: &mut [f64]) {
    let mut sum = vec![0.0_f32; field.len()];
    for (feature, &coefficient) in features.chunks_exact(field.len()).zip(coefficients) {
        for (sum, value) in sum.iter_mut().zip(feature) {
            *sum += coefficient as f32 * value;
        }
    }
    for ((out, offset), sum) in field.iter_mut().zip(offset).zip(sum) {
        *out = offset + f64::from(sum);
    }
}

/// The inner product of each feature with `weights`, to single precision.
#[multiversion(targets("x86_64+avx2+fma"))]
fn correlate(features: &[f32], weights: &[f64], out: &mut [f64]) {
    const LANES: usize = 32;
    // Subnormal numbers would slow the processor down.
    let single = |&w: &f64| if w.abs() > 1e-25 { w as f32 } else { 0.0 };
    let singles: Vec<f32> = weights.iter().map(single).collect();
    for (feature, out) in features.chunks_exact(weights.len()).zip(out) {
        let (blocks, rest) = feature.as_chunks::<LANES>();
        let mut sums = [0.0_f32; LANES];
        for (values, weights) in blocks.iter().zip(singles.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                sums[lane] += values[lane] * weights[lane];
            }
        }
        *out = dot(&sums, &[1.0; LANES]) + dot(rest, &weights[LANES * blocks.len()..]);
    }
}

/// Multiplies `values` by `mass`, and returns the totals of the rows and of the columns.
#[multiversion(targets("x86_64+avx2+fma"))]
fn weigh(values: &mut [f64], mass: &[f64], width: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut rows, mut columns) = (Vec::with_capacity(mass.len() / width), vec![0.0; width]);
    for (values, mass) in values.chunks_exact_mut(width).zip(mass.chunks_exact(width)) {
        rows.push(dot(values, mass));
        for ((value, mass), total) in values.iter_mut().zip(mass).zip(&mut columns) {
            *value *= mass;
            *total += *value;
        }
    }
    (rows, columns)
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn remove(values: &mut [f64], mass: &[f64], rows: &[f64], columns: &[f64]) {
    let lines = values
        .chunks_exact_mut(columns.len())
        .zip(mass.chunks_exact(columns.len()));
    for ((values, mass), a) in lines.zip(rows) {
        for ((value, mass), b) in values.iter_mut().zip(mass).zip(columns) {
            *value -= mass * (a + b);
        }
    }
}
