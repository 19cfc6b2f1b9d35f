//! Log-likelihoods of many tables of masses at once.

use std::collections::BinaryHeap;

use multiversion::multiversion;

use crate::checkerboard::sum;
use crate::numeric::dot;
use crate::numeric::ln;
use crate::parallel;

/// Cells whose logarithms are taken together, within the fastest cache.
const STRETCH: usize = 256;

/// The numbers read in one task.
const TASK: usize = 1 << 17;

/// The masses that are multiplied before one logarithm is taken.
const GROUP: usize = 8;

/// With fewer tables than this, grouping their cells would cost more than it saves.
const WORTH_GROUPING: usize = 256;

/// For each table in `masses`, writes Σ counts × log(mass), with 0 log 0 = 0, and Σ mass.
///
/// The total is NaN if a mass is negative.
pub fn log_likelihoods(masses: &[f64], counts: &[f64], threads: usize, out: &mut [[f64; 2]]) {
    let groups = (out.len() >= WORTH_GROUPING)
        .then(|| Groups::of(counts))
        .flatten();
    let step = TASK.div_ceil(counts.len());
    let tasks = masses.chunks(step * counts.len()).zip(out.chunks_mut(step));
    parallel::map(tasks, threads, |(masses, out)| {
        let mut products = vec![0.0; groups.as_ref().map_or(0, |g| g.counts.len())];
        for (masses, out) in masses.chunks_exact(counts.len()).zip(out) {
            let total = checked_total(masses);
            // Products of such masses cannot overflow, and underflow is seen.
            let usable = groups.as_ref().filter(|_| total < 1e6);
            let grouped = usable.and_then(|groups| groups.log_likelihood(masses, &mut products));
            *out = [
                grouped.unwrap_or_else(|| log_likelihood(masses, counts)),
                total,
            ];
        }
    });
}

/// Σ counts × log(mass) rewritten with fewer logarithms, as n log a + n log b = n log ab.
struct Groups {
    products: Vec<[u32; GROUP]>,
    singles: Vec<u32>,
    /// Of the products, then of the singles.
    counts: Vec<f64>,
}

impl Groups {
    /// Takes the cells of largest count together, and puts back what exceeds the least of them.
    /// Gives up once that is no cheaper than a logarithm for every cell.
    fn of(counts: &[f64]) -> Option<Self> {
        // The bits of positive floats are in the order of their values.
        let seen = counts.iter().zip(0..).filter(|(count, _)| **count > 0.0);
        let mut left: BinaryHeap<(u64, u32)> = seen.map(|(n, cell)| (n.to_bits(), cell)).collect();
        let (mut products, mut singles) = (Vec::new(), Vec::new());
        while !left.is_empty() {
            let top = std::iter::from_fn(|| left.pop()).take(GROUP);
            let mut top: Vec<_> = top.map(|(n, cell)| (f64::from_bits(n), cell)).collect();
            let least = top.get(GROUP - 1).map_or(0.0, |&(count, _)| count);
            if top[0].0 > 3.0 * least {
                singles.push(top.remove(0));
            } else {
                products.push((least, std::array::from_fn(|i| top[i].1)));
                top.iter_mut().for_each(|(count, _)| *count -= least);
            }
            left.extend(
                top.iter()
                    .filter(|t| t.0 > 0.0)
                    .map(|&(n, cell)| (n.to_bits(), cell)),
            );
            if 4 * products.len() + singles.len() > counts.len() {
                return None;
            }
        }
        let (mut counts, products): (Vec<_>, _) = products.into_iter().unzip();
        counts.extend(singles.iter().map(|&(count, _)| count));
        let singles = singles.into_iter().map(|(_, cell)| cell).collect();
        Some(Self {
            products,
            singles,
            counts,
        })
    }

    /// None if a product underflows.
    fn log_likelihood(&self, masses: &[f64], scratch: &mut [f64]) -> Option<f64> {
        let (products, singles) = scratch.split_at_mut(self.products.len());
        for (product, cells) in products.iter_mut().zip(&self.products) {
            let pair = |i: usize| masses[cells[i] as usize] * masses[cells[i + 1] as usize];
            *product = (pair(0) * pair(2)) * (pair(4) * pair(6));
        }
        for (single, &cell) in singles.iter_mut().zip(&self.singles) {
            *single = masses[cell as usize];
        }
        weighted_logs(scratch, &self.counts)
    }
}

fn log_likelihood(masses: &[f64], counts: &[f64]) -> f64 {
    let seen = || masses.iter().zip(counts).filter(|(_, count)| **count > 0.0);
    weighted_logs(masses, counts).unwrap_or_else(|| {
        if seen().any(|(&mass, _)| mass == 0.0) {
            return f64::NEG_INFINITY;
        }
        seen().map(|(mass, count)| count * mass.ln()).sum()
    })
}

/// Σ counts × log(values), or None if a value that is counted is 0, subnormal or negative.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn weighted_logs(values: &[f64], counts: &[f64]) -> Option<f64> {
    let (mut logs, mut total) = ([0.0; STRETCH], 0.0);
    for (values, counts) in values.chunks(STRETCH).zip(counts.chunks(STRETCH)) {
        let mut signs = 0;
        for ((log, &value), count) in logs.iter_mut().zip(values).zip(counts) {
            *log = ln(value);
            signs |= (value - f64::MIN_POSITIVE).to_bits() & (0.0 - count).to_bits();
        }
        if signs >> 63 == 1 {
            return None;
        }
        total += dot(counts, &logs);
    }
    Some(total)
}

#[multiversion(targets("x86_64+avx2"))]
fn checked_total(masses: &[f64]) -> f64 {
    let signed = masses.iter().fold(0, |bits, mass| bits | mass.to_bits()) >> 63 == 1;
    if signed && masses.iter().any(|&mass| mass < 0.0) {
        f64::NAN
    } else {
        sum(masses)
    }
}
