//! Weights of consecutive permutations, folded into a matrix without making the permutations.

use multiversion::multiversion;

use super::{factorial, runs};
use crate::checkerboard::sum;
use crate::parallel::{self, Control};

/// The depth of the run in one task.
const TASK_DEPTH: usize = 9;

/// Runs of this depth that order the same items are added up, and only their sum is unfolded.
const POOL_DEPTH: u32 = 5;

/// Adds Σ `weights[i]` × (matrix of the i-th permutation from `first`) / k to `out`.
///
/// Returns whether no weight has a minus sign.
pub fn mass(
    first: &[i64],
    weights: &[f64],
    out: &mut [f64],
    threads: usize,
    control: &Control,
) -> bool {
    let (k, mut rest, mut tasks) = (first.len(), weights, Vec::new());
    runs(first.to_vec(), weights.len(), TASK_DEPTH, |first, depth| {
        let weights = rest
            .split_off(..factorial(depth))
            .expect("runs tile the weights");
        tasks.push((first.to_vec(), depth, weights));
    });
    let threads = threads.min(weights.len() / factorial(TASK_DEPTH));
    let folds = parallel::map(&tasks, threads, |(_, depth, weights)| {
        (!control.stopped()).then(|| Fold::of(weights, *depth))
    });
    let mut unsigned = true;
    for ((first, depth, _), fold) in tasks.iter().zip(folds) {
        let Some(fold) = fold else { break };
        let (fixed, free) = first.split_at(k - depth);
        let mut rows = out.chunks_exact_mut(k);
        for (&item, row) in fixed.iter().zip(&mut rows) {
            row[item as usize] += fold.total / k as f64;
        }
        for (sums, row) in fold.sums[..*depth].iter().rev().zip(rows) {
            for (&item, sum) in free.iter().zip(sums) {
                row[item as usize] += sum / k as f64;
            }
        }
        unsigned &= fold.bits >> 63 == 0;
    }
    unsigned
}

/// The matrix of one run, whose items are numbered in rising order; a set of them is a bit mask.
#[derive(Default)]
struct Fold {
    /// By position from the end, and item.
    sums: [[f64; TASK_DEPTH]; TASK_DEPTH],
    total: f64,
    /// The union of the bits of the weights.
    bits: u64,
}

impl Fold {
    fn of(weights: &[f64], depth: usize) -> Self {
        let (mut fold, all) = (Self::default(), (1 << depth) - 1);
        let mut pools = vec![Vec::new(); 1 << depth];
        fold.total = fold.split(weights, all, &mut pools);
        // A pool feeds only its subsets, whose masks are smaller.
        for items in (1..all).rev() {
            let pool = std::mem::take(&mut pools[items]);
            if !pool.is_empty() {
                fold.split(&pool, items, &mut pools);
            }
        }
        fold
    }

    /// Credits the first position of the orders of `items`, passes the others on, gives the total.
    fn split(&mut self, weights: &[f64], items: usize, pools: &mut [Vec<f64>]) -> f64 {
        let depth = items.count_ones();
        let (mut left, mut total) = (items, 0.0);
        for part in weights.chunks_exact(weights.len() / depth as usize) {
            let item = left.trailing_zeros() as usize;
            left &= left - 1;
            let others = items ^ (1 << item);
            let weight = if depth > POOL_DEPTH + 1 {
                self.split(part, others, pools)
            } else {
                pools[others].resize(part.len(), 0.0);
                pour(part, &mut pools[others], &mut self.bits)
            };
            self.sums[depth as usize - 1][item] += weight;
            total += weight;
        }
        total
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn pour(weights: &[f64], pool: &mut [f64], bits: &mut u64) -> f64 {
    let mut seen = 0;
    for (pooled, weight) in pool.iter_mut().zip(weights) {
        *pooled += weight;
        seen |= weight.to_bits();
    }
    *bits |= seen;
    sum(weights)
}
