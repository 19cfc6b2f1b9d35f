//! From the coefficients of a field to a table of masses with exact margins, and back.

use std::sync::Arc;

use multiversion::multiversion;

use super::features::Features;
use crate::numeric::{add_scaled, dot, exp, larger};
use crate::parallel;
use crate::scaling::{Layout, Scaler, Unscalable};

/// The relative error in the margins of a finished draw.
const EXACT: f64 = 2e-11;
/// No cell has less than e to this power of the largest mass in its row.
const FLOOR: f64 = -200.0;

/// Square tables whose logarithm is an offset, plus a sum of features, plus row and column effects.
#[derive(Clone)]
pub struct Surface {
    pub layout: Layout,
    /// The positive totals of the rows, which are also those of the columns.
    pub margins: Vec<f64>,
    pub offset: Vec<f64>,
    pub features: Arc<Features>,
}

/// A table, with what makes the next one quick to find.
#[derive(Clone)]
pub struct Table {
    pub layout: Layout,
    pub mass: Vec<f64>,
    /// The column effects.
    pub shift: Vec<f64>,
    pub scaler: Scaler,
    /// For `Features::combine`, then for `Features::correlate`.
    pub scratch: [Vec<f64>; 2],
}

impl Surface {
    /// Room for a table, with a first guess at its column effects.
    pub fn table(&self) -> Table {
        Table {
            layout: self.layout,
            mass: vec![0.0; self.offset.len()],
            shift: self.margins.iter().map(|total| total.ln()).collect(),
            scaler: Scaler::with_layout(&self.margins, &self.margins, self.layout),
            scratch: [0, 1].map(|_| self.features.scratch()),
        }
    }

    /// Makes `table` the one with these coefficients, starting from its column effects.
    pub fn fill(
        &self,
        coefficients: &[f64],
        table: &mut Table,
        scale: impl Fn(&mut Scaler, &mut [f64]) -> Result<(), Unscalable>,
    ) -> Result<(), Unscalable> {
        // After a poor guess at the effects, the floor has cut the wrong cells.
        for _ in 0..32 {
            self.features.combine(
                &self.offset,
                coefficients,
                &mut table.scratch[0],
                &mut table.mass,
            );
            exponentiate(&mut table.mass, self.layout, &table.shift);
            scale(&mut table.scaler, &mut table.mass)?;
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

    /// Turns `gradient`, in the masses of `table`, into that in the field, and writes that in the
    /// coefficients.
    pub fn pull_back(
        &self,
        table: &mut Table,
        gradient: &mut [f64],
        tolerance: f64,
        out: &mut [f64],
    ) {
        table.project(gradient, tolerance);
        self.features
            .correlate(gradient, &mut table.scratch[1], out);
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
    const TASK: usize = 16;
    let Some(first) = surfaces.first() else {
        return Ok(());
    };
    let (size, cells, count) = (
        first.margins.len(),
        first.offset.len(),
        first.features.count(),
    );
    let room = shifts
        .chunks_mut(TASK * size)
        .zip(out.chunks_mut(TASK * cells));
    let draws = surfaces.chunks(TASK).zip(coefficients.chunks(TASK * count));
    let results = parallel::map(
        draws.zip(room),
        threads,
        |((surfaces, coefficients), (shifts, out))| {
            let mut table = first.table();
            let (fresh, ones) = (table.scaler.clone(), vec![1.0; size]);
            for (i, surface) in surfaces.iter().enumerate() {
                // No draw inherits another's factor, so none depends on the batch that it is in.
                table.scaler.clone_from(&fresh);
                table.shift.copy_from_slice(&shifts[i * size..][..size]);
                surface.fill(
                    &coefficients[i * count..],
                    &mut table,
                    |scaler, mass| match first.layout.is_full() {
                        true => scaler.scale(mass, EXACT),
                        false => scaler.rescale(mass, &ones, EXACT),
                    },
                )?;
                shifts[i * size..][..size].copy_from_slice(&table.shift);
                out[i * cells..][..cells].copy_from_slice(&table.mass);
            }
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
        let (rows, columns) = totals(values, &self.mass, self.layout);
        let (a, b) = self.scaler.effects(&self.mass, &rows, &columns, tolerance);
        remove(values, &self.mass, self.layout, &a, &b);
        b
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn exponentiate(field: &mut [f64], layout: Layout, shift: &[f64]) {
    for (j, row) in field.chunks_exact_mut(layout.width).enumerate() {
        add_scaled(row, 1.0, &shift[layout.window(j)]);
        let (fours, rest) = row.as_chunks::<4>();
        let tops = fours.iter().fold([f64::MIN; 4], |top, four| {
            std::array::from_fn(|i| larger(top[i], four[i]))
        });
        let top = tops.iter().chain(rest).copied().fold(f64::MIN, larger);
        row.iter_mut()
            .for_each(|value| *value = larger(FLOOR, *value - top));
    }
    // Many at a time, as each is a long chain of dependent steps.
    let (blocks, rest) = field.as_chunks_mut::<16>();
    for block in blocks {
        for value in block {
            *value = exp(*value);
        }
    }
    rest.iter_mut().for_each(|value| *value = exp(*value));
}

/// The totals of the rows and of the columns of `values` times `mass`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn totals(values: &[f64], mass: &[f64], layout: Layout) -> (Vec<f64>, Vec<f64>) {
    let (mut rows, mut columns) = (Vec::with_capacity(layout.rows), vec![0.0; layout.columns]);
    let lines = values
        .chunks_exact(layout.width)
        .zip(mass.chunks_exact(layout.width));
    for (j, (values, mass)) in lines.enumerate() {
        rows.push(dot(values, mass));
        for ((value, mass), total) in values.iter().zip(mass).zip(&mut columns[layout.window(j)]) {
            *total += value * mass;
        }
    }
    (rows, columns)
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn remove(values: &mut [f64], mass: &[f64], layout: Layout, rows: &[f64], columns: &[f64]) {
    let lines = values
        .chunks_exact_mut(layout.width)
        .zip(mass.chunks_exact(layout.width));
    for (j, ((values, mass), a)) in lines.zip(rows).enumerate() {
        for ((value, mass), b) in values.iter_mut().zip(mass).zip(&columns[layout.window(j)]) {
            *value = mass * (*value - a - b);
        }
    }
}
