//! A draw of the weighted permutations, from a partition and a seed.
//!
//! Saved draws are expanded again by this code, so what it takes from the stream is fixed.

use super::atoms::Atoms;
use super::model::{Base, Model, Parameters};
use super::partition::{read_listed, read_mallows, read_partial};
use crate::numeric::variates::{Stream, exponential, gamma, log_gamma_variate, shuffle, stream};
use crate::permutations::Partial;

/// Sticks are broken off the prior's part of a draw until this share of it is left.
const UNBROKEN: f64 = 1e-3;

/// Under a Mallows law, the most permutations that stand for the rest, and their most cells.
const MOST_ATOMS: usize = 1 << 12;
const MOST_CELLS: usize = 1 << 19;

/// Methods answer `None` if the partition's bytes are damaged.
#[derive(Clone, Copy)]
pub struct Draw<'a> {
    pub model: &'a Model,
    pub partition: &'a [u8],
    pub parameters: Parameters,
}

/// Atoms, and a weight on the base measure itself, which add up to 1.
pub struct Expansion {
    pub atoms: Atoms,
    pub residual: f64,
    pub(super) base: Base,
    pub(super) partial: Partial,
}

impl Expansion {
    pub fn new(k: usize) -> Self {
        Self {
            atoms: Atoms::new(k),
            residual: 0.0,
            base: Base::new(k, 0.0),
            partial: Partial::default(),
        }
    }

    /// Writes the doubly stochastic matrix.
    pub fn matrix(&self, out: &mut [f64]) {
        for (cell, mean) in out.iter_mut().zip(&self.base.mean) {
            *cell = self.residual * mean;
        }
        self.atoms.add_to(out);
    }

    /// Adds a draw from the base measure given some of its cells, or all.
    pub(super) fn push_given(
        &mut self,
        rng: &mut Stream,
        cells: &[(usize, u16)],
        key: u64,
        g: f64,
    ) {
        let columns = self.atoms.push_blank(g);
        if cells.len() == columns.len() {
            cells.iter().for_each(|&(row, h)| columns[row] = h);
        } else {
            self.partial.set(&self.base.law, cells);
            self.partial.complete(&self.base.law, rng, key, columns);
        }
    }
}

impl Draw<'_> {
    /// Listed atoms come in their own order.
    pub fn expand(&self, seed: u64, out: &mut Expansion) -> Option<()> {
        let (rng, k, Parameters { alpha, theta }) =
            (&mut stream(seed), self.model.k, self.parameters);
        out.atoms.clear();
        out.residual = 0.0;
        if let Some(listed) = &self.model.listed {
            out.atoms.columns.extend_from_slice(&listed.columns);
            out.atoms.weights = dirichlet(rng, self.listed_shapes()?.into_iter());
            return Some(());
        }
        out.base.set(theta);
        let (mut spare, mut n) = (Vec::new(), 0.0);
        if self.model.is_symmetric() {
            read_partial(self.partition, k, |size, partial| {
                let weight = gamma(rng, size);
                out.atoms.push_completed(rng, partial, weight, &mut spare);
                n += size;
            })?;
        } else {
            read_mallows(self.partition, k, |size, cells, key| {
                let weight = gamma(rng, size);
                out.push_given(rng, cells, key, weight);
                n += size;
            })?;
        }
        // The part that holds no observation is a draw from the prior, and so is what is left of
        // it after any number of sticks.
        let (weight, mut left) = (if n > 0.0 { gamma(rng, alpha) } else { 1.0 }, 1.0);
        for _ in 0..(32_768 / k).max(256) {
            if left < UNBROKEN {
                break;
            }
            let kept = left * (-exponential(rng) / alpha).exp();
            (out.atoms).push_drawn(rng, &out.base.law, weight * (left - kept));
            left = kept;
        }
        if self.model.is_symmetric() {
            self.push_latin_squares(rng, &mut out.atoms, weight, left, alpha / (alpha + n));
        } else {
            self.push_equal_atoms(rng, out, weight * left);
        }
        let total = out.atoms.total() + out.residual;
        (out.atoms.weights.iter_mut()).for_each(|weight| *weight /= total);
        out.residual /= total;
        Some(())
    }

    /// The Dirichlet parameter of each listed permutation, given the partition.
    pub(super) fn listed_shapes(&self) -> Option<Vec<f64>> {
        let shares = self.model.shares(self.parameters.theta)?;
        let sizes = read_listed(self.partition, shares.len())?;
        let shape = |(n, share)| n + self.parameters.alpha * share;
        Some(sizes.into_iter().zip(shares).map(shape).collect())
    }

    /// Stands in for a draw from the prior with a total of `weight`, by some equal atoms and the
    /// base measure itself. The cells' means and covariances are exact; and with about α / 4
    /// atoms, their third moments match too.
    fn push_equal_atoms(&self, rng: &mut Stream, out: &mut Expansion, weight: f64) {
        let alpha = self.parameters.alpha;
        let matching = ((alpha + 2.0).powi(2) / (4.0 * (alpha + 1.0))) as usize;
        let count = matching.clamp(1, MOST_ATOMS.min(MOST_CELLS / self.model.k));
        let each = (count as f64 * (alpha + 1.0)).sqrt().recip();
        for _ in 0..count {
            out.atoms.push_drawn(rng, &out.base.law, weight * each);
        }
        out.residual = weight * (1.0 - count as f64 * each);
    }

    /// Stands in for a draw from the symmetric prior with a total of `weight` times `left`, where
    /// the whole of `weight` holds `share` of the variance.
    ///
    /// It is made of random Latin squares, whose k permutations each have a gamma weight. That
    /// leaves every row and column with its exact Dirichlet law, and all the cells with their exact
    /// first three moments.
    fn push_latin_squares(
        &self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        weight: f64,
        left: f64,
        share: f64,
    ) {
        let (k, alpha) = (self.model.k, self.parameters.alpha);
        // The fourth moments are right too once the atoms far outnumber α or the cells.
        let wanted = share * left * left * (8.0 * alpha).min((16 * k * k) as f64);
        let squares = ((wanted / k as f64).ceil() as usize).clamp(1, ((1 << 23) / (k * k)).max(1));
        let shape = alpha / (squares * k) as f64;
        let weights = dirichlet(rng, std::iter::repeat_n(shape, squares * k));
        let (mut rows, mut columns): (Vec<usize>, Vec<u16>) = (0..k).zip(0..).unzip();
        for weights in weights.chunks(k) {
            shuffle(rng, &mut rows);
            columns.truncate(k);
            shuffle(rng, &mut columns);
            columns.extend_from_within(..);
            for (shifted, part) in columns.windows(k).zip(weights) {
                atoms.columns.extend(rows.iter().map(|&row| shifted[row]));
                atoms.weights.push(weight * left * part);
            }
        }
    }
}

/// Weights that add up to 1, however small the shapes.
fn dirichlet(rng: &mut Stream, shapes: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut weights: Vec<f64> = shapes.map(|shape| log_gamma_variate(rng, shape)).collect();
    let largest = weights.iter().copied().fold(f64::MIN, f64::max);
    weights
        .iter_mut()
        .for_each(|weight| *weight = (*weight - largest).exp());
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}
