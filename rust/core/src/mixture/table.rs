//! The likelihood Π massᶜᵒᵘⁿᵗ of a table, and how it changes as weight moves between cells.

use multiversion::multiversion;

use super::atoms::Atoms;
use super::model::Base;
use crate::numeric::{dot, larger, ln};

/// Masses are kept above this, so that an empty cell of no mass adds 0 and not NaN.
pub const TINY: f64 = 1e-200;

const LANES: usize = 4;

#[derive(Clone, Debug)]
pub struct Table {
    pub k: usize,
    /// Tempering makes these fractional.
    pub counts: Vec<f64>,
    /// The weight of the atoms through each cell, plus `residual`.
    pub mass: Vec<f64>,
    /// The mass that stands for the atoms that are not drawn, and the least of it.
    pub residual: Vec<f64>,
    least: f64,
    /// Counts and masses, gathered so that their logarithms vectorise, and their gains.
    gathered: [Vec<f64>; 3],
}

impl Table {
    pub fn new(k: usize) -> Self {
        let gathered = [0.0, 1.0, 0.0].map(|x| vec![x; (2 * k).next_multiple_of(LANES)]);
        Self {
            k,
            counts: vec![0.0; k * k],
            mass: vec![0.0; k * k],
            residual: vec![0.0; k * k],
            least: TINY,
            gathered,
        }
    }

    /// Spreads a total `weight` as the base measure's mean table does.
    pub fn set_residual(&mut self, weight: f64, base: &Base) {
        for (residual, mean) in self.residual.iter_mut().zip(&base.mean) {
            *residual = weight * mean;
        }
        // The least probable cell is in a corner.
        self.least = larger(self.residual[0].min(self.residual[self.k - 1]), TINY);
    }

    pub fn fill(&mut self, atoms: &Atoms) {
        self.mass.copy_from_slice(&self.residual);
        atoms.add_to(&mut self.mass);
    }

    pub fn log_likelihood(&self) -> f64 {
        log_product(&self.counts, &self.mass)
    }

    /// Adds `change` to a cell; rounding never takes it below the least residual mass.
    #[inline(always)]
    pub fn add(&mut self, row: usize, column: u16, change: f64) {
        let mass = &mut self.mass[row * self.k + usize::from(column)];
        *mass = larger(*mass + change, self.least);
    }

    pub fn add_along(&mut self, columns: &[u16], change: f64) {
        for (row, &column) in columns.iter().enumerate() {
            self.add(row, column, change);
        }
    }

    /// The change in log-likelihood from adding `change` to one cell.
    #[inline(always)]
    pub fn cell_gain(&self, row: usize, column: u16, change: f64) -> f64 {
        let (cell, least) = (row * self.k + usize::from(column), self.least);
        let mass = larger(self.mass[cell], least);
        self.counts[cell] * (larger(mass + change, least) / mass).ln()
    }

    /// The change in log-likelihood from adding `change` along a permutation.
    #[inline(always)]
    pub fn gain(&mut self, columns: &[u16], change: f64) -> f64 {
        let (k, [counts, masses, out]) = (self.k, &mut self.gathered);
        for ((count, mass), (j, &h)) in counts
            .iter_mut()
            .zip(&mut *masses)
            .zip(columns.iter().enumerate())
        {
            let cell = j * k + usize::from(h);
            (*count, *mass) = (self.counts[cell], self.mass[cell]);
        }
        gains(
            &counts[..k.next_multiple_of(LANES)],
            masses,
            [change; 2],
            self.least,
            out,
        );
        out[..k].iter().sum()
    }

    /// For each of `rows`, the gains from taking `weight` out of its column in `from` and from
    /// adding it to that in `to`. Where the two are the same, the pair has no meaning.
    #[inline(always)]
    pub fn transfer_gains(
        &mut self,
        rows: impl Iterator<Item = usize>,
        from: &[u16],
        to: &[u16],
        weight: f64,
    ) -> &[[f64; 2]] {
        let (k, [counts, masses, out]) = (self.k, &mut self.gathered);
        let (all_counts, all_masses, mut length) = (&self.counts[..k * k], &self.mass[..k * k], 0);
        let slots = counts
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(masses.as_chunks_mut().0);
        for (j, (count, mass)) in rows.zip(slots) {
            let (a, b) = (j * k + usize::from(from[j]), j * k + usize::from(to[j]));
            (*count, *mass) = (
                [all_counts[a], all_counts[b]],
                [all_masses[a], all_masses[b]],
            );
            length += 2;
        }
        gains(
            &counts[..usize::next_multiple_of(length, LANES)],
            masses,
            [-weight, weight],
            self.least,
            out,
        );
        out[..length].as_chunks().0
    }
}

/// Writes the gain of each cell, whose masses change by the two `changes` in turn.
#[multiversion(targets("x86_64+avx2+fma"))]
fn gains(counts: &[f64], masses: &[f64], changes: [f64; 2], least: f64, out: &mut [f64]) {
    let out = &mut out[..counts.len()];
    out.as_chunks_mut().0.fill(changes);
    for ((out, count), &mass) in out.iter_mut().zip(counts).zip(masses) {
        *out = count * ln(larger(mass + *out, least) / larger(mass, least));
    }
}

/// Σ counts × log(mass).
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn log_product(counts: &[f64], mass: &[f64]) -> f64 {
    let (mut logs, mut total) = ([0.0; 128], 0.0);
    for (counts, mass) in counts.chunks(logs.len()).zip(mass.chunks(logs.len())) {
        for (log, &mass) in logs.iter_mut().zip(mass) {
            *log = ln(larger(mass, TINY));
        }
        total += dot(counts, &logs);
    }
    total
}
