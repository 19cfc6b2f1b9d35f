//! The mean weights of single permutations, given a draw's partition and parameters.
//!
//! The concentration is spread as the base measure is, and so is the size of each block, given the
//! block's known cells.

use std::collections::BTreeMap;

use super::atoms::{FREE, along};
use super::draws::{Draw, Expansion};
use super::model::by_inversions;
use super::partition::{read_mallows, read_partial};
use crate::numeric::add_scaled;
use crate::numeric::variates::stream;
use crate::parallel::Control;
use crate::permutations::{advance, inversions};

impl Draw<'_> {
    /// Visits the size and the columns of blocks whose free rows, if any, are uniform.
    ///
    /// Returns the total of α and all the sizes. For α and the blocks of one cell under a Mallows
    /// law, it adds to `factors` a table whose sum along a permutation, times that one's base
    /// probability, is their weight on it.
    fn decompose(
        &self,
        space: &mut Expansion,
        factors: &mut [f64],
        mut visit: impl FnMut(f64, &[u16]),
    ) -> Option<f64> {
        let (k, mut total) = (self.model.k, self.parameters.alpha);
        space.base.set(self.parameters.theta);
        factors.fill(total / k as f64);
        if self.model.is_symmetric() {
            read_partial(self.partition, k, |size, partial| {
                visit(size, partial);
                total += size;
            })?;
            return Some(total);
        }
        read_mallows(self.partition, k, |size, cells, key| {
            total += size;
            if let &[(row, column)] = cells {
                let cell = row * k + usize::from(column);
                factors[cell] += size / space.base.mean[cell];
            } else {
                space.atoms.clear();
                space.push_given(&mut stream(!key), cells, key, size);
                visit(size, space.atoms.get(0));
            }
        })?;
        Some(total)
    }

    /// Writes the mean weight of each permutation in `columns`, or else of each listed one.
    pub fn weights_of(
        &self,
        columns: &[u16],
        space: &mut Expansion,
        out: &mut [f64],
    ) -> Option<()> {
        if self.model.listed.is_some() {
            let shapes = self.listed_shapes()?;
            let total: f64 = shapes.iter().sum();
            (out.iter_mut().zip(shapes)).for_each(|(out, shape)| *out = shape / total);
            return Some(());
        }
        let k = self.model.k;
        let (uniform, mut factors) = (inverse_factorials(k), vec![0.0; k * k]);
        out.fill(0.0);
        let total = self.decompose(space, &mut factors, |size, partial| {
            let free = partial.iter().filter(|&&column| column == FREE).count();
            for (columns, out) in columns.chunks_exact(k).zip(&mut *out) {
                let mut rows = partial.iter().zip(columns);
                if rows.all(|(&held, &column)| held == FREE || held == column) {
                    *out += size * uniform[free];
                }
            }
        })?;
        for (columns, out) in columns.chunks_exact(k).zip(out) {
            let log = (space.base.law).log_probability(1.0, inversions(columns).into());
            *out = (*out + log.exp() * along(&factors, columns)) / total;
        }
        Some(())
    }
}

/// 1 / m! for m from 0 to k: the probability of any one way to fill m free rows.
fn inverse_factorials(k: usize) -> Vec<f64> {
    let divide = |probability: &mut f64, m: usize| {
        *probability /= m.max(1) as f64;
        Some(*probability)
    };
    (0..=k).scan(1.0, divide).collect()
}

/// The weight of each of the k! permutations by rank, averaged over unlisted draws.
pub fn mean_weights(k: usize, draws: &[Draw], control: &Control) -> Option<Vec<f64>> {
    let (mut space, mut factors) = (Expansion::new(k), vec![0.0; k * k]);
    // For each number of inversions, the mean of the factors times the base probability.
    let mut tables = vec![vec![0.0; k * k]; space.base.law.most_inversions() + 1];
    let mut pooled = BTreeMap::<Vec<u16>, f64>::new();
    for draw in draws.iter().take_while(|_| !control.stopped()) {
        let mut blocks = Vec::new();
        let keep = |size, partial: &[u16]| blocks.push((partial.to_vec(), size));
        let total = draw.decompose(&mut space, &mut factors, keep)? * draws.len() as f64;
        for (partial, size) in blocks {
            *pooled.entry(partial).or_default() += size / total;
        }
        for (table, probability) in tables.iter_mut().zip(by_inversions(&space.base.law)) {
            add_scaled(table, probability / total, &factors);
        }
    }
    let (uniform, mut weights) = (inverse_factorials(k), vec![0.0; (1..=k).product()]);
    let mut columns = Vec::from_iter(0..k as u16);
    for weight in &mut weights {
        *weight = along(&tables[inversions(&columns) as usize], &columns);
        advance(&mut columns);
    }
    for (partial, weight) in pooled.iter().take_while(|_| !control.stopped()) {
        let held = partial
            .iter()
            .filter(|&&h| h != FREE)
            .fold(0u32, |held, h| held | 1 << h);
        let each = weight * uniform[k - held.count_ones() as usize];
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
