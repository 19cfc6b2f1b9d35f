//! The likelihood Π massᶜᵒᵘⁿᵗ of a table, and how it changes as weight moves between cells.

use multiversion::multiversion;

use super::atoms::Atoms;
use crate::scaling::vector::{dot, larger};
use crate::weights::ln;

/// Masses are kept above this, so that an empty cell of no mass adds 0 and not NaN.
pub const TINY: f64 = 1e-200;

const LANES: usize = 4;

#[derive(Clone, Debug)]
pub struct Table {
    pub k: usize,
    /// Tempering makes these fractional.
    pub counts: Vec<f64>,
    /// The weight of the atoms through each cell, plus `dust`.
    pub mass: Vec<f64>,
    pub dust: f64,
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
            dust: 0.0,
            gathered,
        }
    }

    pub fn fill(&mut self, atoms: &Atoms, dust: f64) {
        self.dust = dust;
        atoms.mass(dust, &mut self.mass);
    }

    pub fn log_likelihood(&self) -> f64 {
        log_product(&self.counts, &self.mass)
    }

    /// Adds `change` to a cell; rounding never takes it below the dust.
    #[inline(always)]
    pub fn add(&mut self, row: usize, column: u16, change: f64) {
        let mass = &mut self.mass[row * self.k + usize::from(column)];
        *mass = larger(*mass + change, self.dust);
    }

    pub fn add_along(&mut self, columns: &[u16], change: f64) {
        for (row, &column) in columns.iter().enumerate() {
            self.add(row, column, change);
        }
    }

    /// The change in log-likelihood from adding `change` to one cell.
    #[inline(always)]
    pub fn cell_gain(&self, row: usize, column: u16, change: f64) -> f64 {
        let (cell, least) = (row * self.k + usize::from(column), self.dust.max(TINY));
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
            self.dust.max(TINY),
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
            self.dust.max(TINY),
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
