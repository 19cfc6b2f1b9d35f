//! The likelihood Π massᶜᵒᵘⁿᵗ of a table, and how it changes as weight moves between cells.

use multiversion::multiversion;

use super::atoms::Atoms;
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
    /// Triples of count, mass and change, gathered so that their logarithms vectorise.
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

    /// The change in log-likelihood from adding `change` along a permutation.
    #[inline(always)]
    pub fn gain(&mut self, columns: &[u16], change: f64) -> f64 {
        self.gather(0, columns, change);
        self.evaluate(self.k).iter().sum()
    }

    /// For each row, the gain from taking `weight` out of column `from`, and from adding it to `to`.
    ///
    /// Where the two columns are the same, the pair has no meaning.
    #[inline(always)]
    pub fn transfer_gains(&mut self, from: &[u16], to: &[u16], weight: f64) -> (&[f64], &[f64]) {
        let k = self.k;
        self.gather(0, from, -weight);
        self.gather(k, to, weight);
        self.evaluate(2 * k).split_at(k)
    }

    #[inline(always)]
    fn gather(&mut self, start: usize, columns: &[u16], change: f64) {
        let k = self.k;
        let [counts, masses, changes] = &mut self.gathered;
        let slots = counts[start..].iter_mut().zip(&mut masses[start..]);
        let (all_counts, all_masses) = (&self.counts[..k * k], &self.mass[..k * k]);
        for ((count, mass), (j, &h)) in slots.zip(columns.iter().enumerate()) {
            let cell = j * k + usize::from(h);
            (*count, *mass) = (all_counts[cell], all_masses[cell]);
        }
        changes[start..start + k].fill(change);
    }

    #[inline(always)]
    fn evaluate(&mut self, length: usize) -> &[f64] {
        let [counts, masses, changes] = &mut self.gathered;
        let padded = length.next_multiple_of(LANES);
        gains(counts, masses, &mut changes[..padded], self.dust.max(TINY));
        &changes[..length]
    }
}

/// The larger of two numbers, in the one instruction that ignoring NaN allows.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Replaces each change of mass with its gain.
#[multiversion(targets("x86_64+avx2+fma"))]
fn gains(counts: &[f64], masses: &[f64], changes: &mut [f64], least: f64) {
    let inputs = counts
        .as_chunks::<LANES>()
        .0
        .iter()
        .zip(masses.as_chunks::<LANES>().0);
    for (change, (count, mass)) in changes.as_chunks_mut::<LANES>().0.iter_mut().zip(inputs) {
        *change = std::array::from_fn(|i| {
            count[i] * ln(larger(mass[i] + change[i], least) / larger(mass[i], least))
        });
    }
}

/// Σ counts × log(mass).
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn log_product(counts: &[f64], mass: &[f64]) -> f64 {
    let term = |count: f64, mass: f64| count * ln(larger(mass, TINY));
    let (counts, last_counts) = counts.as_chunks::<LANES>();
    let (mass, last_mass) = mass.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (counts, mass) in counts.iter().zip(mass) {
        sums = std::array::from_fn(|i| sums[i] + term(counts[i], mass[i]));
    }
    let last = last_counts
        .iter()
        .zip(last_mass)
        .map(|(&count, &mass)| term(count, mass));
    last.chain(sums).sum()
}
