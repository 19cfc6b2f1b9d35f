//! What a partition implies: a draw of the weighted permutations, and their mean weights.

use std::collections::BTreeMap;

use super::atoms::{Atoms, FREE};
use super::model::Model;
use super::partition::{read_listed, read_partial};
use super::variates::shuffle;
use crate::parallel::Control;
use crate::random::{Stream, exponential, gamma, log_gamma_variate, stream};

/// Sticks are broken off the prior's part of a draw until this share of it is left.
const UNBROKEN: f64 = 1e-3;

/// Methods answer `None` if the partition's bytes are damaged.
#[derive(Clone, Copy)]
pub struct Draw<'a> {
    pub model: &'a Model,
    pub partition: &'a [u8],
    pub alpha: f64,
}

impl Draw<'_> {
    /// Writes the atoms, whose weights add up to 1. Listed ones come in their own order.
    pub fn expand(&self, seed: u64, atoms: &mut Atoms) -> Option<()> {
        let rng = &mut stream(seed);
        atoms.clear();
        if let Some(listed) = &self.model.listed {
            let sizes = read_listed(self.partition, listed.shares.len())?;
            let shapes = sizes
                .iter()
                .zip(&listed.shares)
                .map(|(n, share)| n + self.alpha * share);
            atoms.columns.extend_from_slice(&listed.columns);
            atoms.weights = dirichlet(rng, shapes);
            return Some(());
        }
        let (mut spare, mut n) = (Vec::new(), 0.0);
        read_partial(self.partition, self.model.k, |size, partial| {
            let weight = gamma(rng, size);
            atoms.push_completed(rng, partial, weight, &mut spare);
            n += size;
        })?;
        let weight = if n > 0.0 { gamma(rng, self.alpha) } else { 1.0 };
        self.push_prior(rng, atoms, weight, self.alpha / (self.alpha + n));
        let total = atoms.total();
        atoms.weights.iter_mut().for_each(|weight| *weight /= total);
        Some(())
    }

    /// Adds a draw from the prior with a total of `weight`; it holds `share` of the variance.
    ///
    /// What is left after any number of sticks is again such a draw. It is made of random Latin
    /// squares, whose k permutations each have a gamma weight. That leaves every row and column
    /// with its exact Dirichlet law, and all the cells with their exact first three moments.
    fn push_prior(&self, rng: &mut Stream, atoms: &mut Atoms, weight: f64, share: f64) {
        let (k, mut left) = (self.model.k, 1.0);
        for _ in 0..(32_768 / k).max(256) {
            if left < UNBROKEN {
                break;
            }
            let kept = left * (-exponential(rng) / self.alpha).exp();
            atoms.push_random(rng, weight * (left - kept));
            left = kept;
        }
        // The fourth moments are right too once the atoms far outnumber α or the cells.
        let wanted = share * left * left * (8.0 * self.alpha).min((16 * k * k) as f64);
        let squares = ((wanted / k as f64).ceil() as usize).clamp(1, ((1 << 23) / (k * k)).max(1));
        let shape = self.alpha / (squares * k) as f64;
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

    /// Writes the mean weight, given the partition, of each permutation in `columns`.
    pub fn weights_of(&self, columns: &[u16], out: &mut [f64]) -> Option<()> {
        let (k, mut total) = (self.model.k, self.alpha);
        let chances = chances(k);
        out.fill(self.alpha * chances[k]);
        read_partial(self.partition, k, |size, partial| {
            let free = partial.iter().filter(|&&column| column == FREE).count();
            for (columns, out) in columns.chunks_exact(k).zip(&mut *out) {
                if partial
                    .iter()
                    .zip(columns)
                    .all(|(&held, &column)| held == FREE || held == column)
                {
                    *out += size * chances[free];
                }
            }
            total += size;
        })?;
        out.iter_mut().for_each(|weight| *weight /= total);
        Some(())
    }

    /// The mean weight of each listed permutation, given the partition.
    pub fn listed_weights(&self) -> Option<Vec<f64>> {
        let shares = &self.model.listed.as_ref()?.shares;
        let sizes = read_listed(self.partition, shares.len())?;
        let total = self.alpha + sizes.iter().sum::<f64>();
        Some(
            sizes
                .iter()
                .zip(shares)
                .map(|(n, share)| (n + self.alpha * share) / total)
                .collect(),
        )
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

/// 1 / m! for m from 0 to k: the chance of any one way to fill m free rows.
fn chances(k: usize) -> Vec<f64> {
    let divide = |chance: &mut f64, m: usize| {
        *chance /= m.max(1) as f64;
        Some(*chance)
    };
    (0..=k).scan(1.0, divide).collect()
}

/// The weight of each of the k! permutations by rank, averaged over unlisted draws.
pub fn mean_weights(k: usize, draws: &[Draw], control: &Control) -> Option<Vec<f64>> {
    let mut pooled = BTreeMap::from([(vec![FREE; k], 0.0)]);
    for draw in draws.iter().take_while(|_| !control.stopped()) {
        let mut blocks = vec![(vec![FREE; k], draw.alpha)];
        read_partial(draw.partition, k, |size, partial| {
            blocks.push((partial.to_vec(), size))
        })?;
        let total = blocks.iter().map(|block| block.1).sum::<f64>() * draws.len() as f64;
        for (partial, size) in blocks {
            *pooled.entry(partial).or_default() += size / total;
        }
    }
    let (chances, mut weights) = (chances(k), vec![0.0; (1..=k).product()]);
    for (partial, weight) in pooled.iter().take_while(|_| !control.stopped()) {
        let held = partial
            .iter()
            .filter(|&&h| h != FREE)
            .fold(0u32, |held, h| held | 1 << h);
        let each = weight * chances[k - held.count_ones() as usize];
        spread(partial, (1 << k) - 1, held, each, &mut weights);
    }
    Some(weights)
}

/// Adds `each` to every completion of `partial` among the orderings of the `unused` columns.
fn spread(partial: &[u16], unused: u32, held: u32, each: f64, weights: &mut [f64]) {
    if unused & held == 0 || partial.len() == 1 {
        return weights.iter_mut().for_each(|weight| *weight += each);
    }
    let mut allowed = if partial[0] == FREE {
        unused & !held
    } else {
        1 << partial[0]
    };
    let length = weights.len() / partial.len();
    while allowed != 0 {
        let column = allowed & allowed.wrapping_neg();
        let start = (unused & (column - 1)).count_ones() as usize * length;
        spread(
            &partial[1..],
            unused ^ column,
            held,
            each,
            &mut weights[start..start + length],
        );
        allowed ^= column;
    }
}
