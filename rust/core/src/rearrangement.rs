//! The rearrangement algorithm, for bounds on a sum of risks.
//!
//! See Embrechts, Puccetti and Rüschendorf, "Model uncertainty and VaR aggregation". Each column
//! in turn is ordered against the sum of the others, which can only even out the sums of the rows.

use rand::RngExt;

use crate::numeric::variates::stream;
use crate::parallel::Control;

const MAX_SWEEPS: usize = 500;
const DIGIT_BITS: usize = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Orders rows by single-precision keys, with a radix sort that reuses its buffers.
struct Sorter {
    /// Each entry is a key in its upper half, and a row in its lower half.
    entries: Vec<u64>,
    spare: Vec<u64>,
}

impl Sorter {
    fn new(rows: usize) -> Self {
        Self {
            entries: vec![0; rows],
            spare: vec![0; rows],
        }
    }

    /// The rows by increasing value. The bits of floats that are not negative sort as they do.
    fn order(&mut self, values: &[f64]) -> impl DoubleEndedIterator<Item = usize> {
        let digit = |entry: u64, pass: usize| (entry >> (32 + DIGIT_BITS * pass)) as usize % DIGITS;
        let mut places = [[0u32; DIGITS]; 3];
        for (row, (entry, &value)) in self.entries.iter_mut().zip(values).enumerate() {
            *entry = u64::from((value as f32).abs().to_bits()) << 32 | row as u64;
            for (pass, counts) in places.iter_mut().enumerate() {
                counts[digit(*entry, pass)] += 1;
            }
        }
        for (pass, places) in places.iter_mut().enumerate() {
            let mut total = 0;
            for place in places.iter_mut() {
                total += std::mem::replace(place, total);
            }
            for &entry in &self.entries {
                let place = &mut places[digit(entry, pass)];
                self.spare[*place as usize] = entry;
                *place += 1;
            }
            std::mem::swap(&mut self.entries, &mut self.spare);
        }
        self.entries.iter().map(|&entry| entry as u32 as usize)
    }
}

/// The least of the sums, and their variance.
fn evenness(sums: &[f64], mean: f64) -> (f64, f64) {
    let (least, squares) = sums
        .iter()
        .fold((f64::INFINITY, 0.0), |(low, total), &sum| {
            (low.min(sum), total + (sum - mean).powi(2))
        });
    (least, squares / sums.len() as f64)
}

/// The sums of the rows, once the columns have been rearranged to make them as even as they can.
///
/// `sorted` holds columns of `rows` values each, which rise from at least 0. The sweeps end when
/// one raises the least sum by no more than `tolerance` of it, and barely lowers the variance.
pub fn rearranged(sorted: &[f64], rows: usize, tolerance: f64, control: &Control) -> Vec<f64> {
    let (mut rng, mut sorter) = (stream(0), Sorter::new(rows));
    let (mut matrix, mut sums) = (sorted.to_vec(), vec![0.0; rows]);
    for column in matrix.chunks_exact_mut(rows) {
        for row in 1..rows {
            column.swap(row, rng.random_range(0..=row as u32) as usize);
        }
        for (sum, value) in sums.iter_mut().zip(column) {
            *sum += *value;
        }
    }
    let mean = sums.iter().sum::<f64>() / rows as f64;
    let (mut least, mut variance) = evenness(&sums, mean);
    for _ in 0..MAX_SWEEPS {
        for (column, values) in matrix.chunks_exact_mut(rows).zip(sorted.chunks_exact(rows)) {
            if control.stopped() {
                return sums;
            }
            for (sum, value) in sums.iter_mut().zip(&*column) {
                *sum -= value;
            }
            for (row, &value) in sorter.order(&sums).rev().zip(values) {
                column[row] = value;
            }
            for (sum, value) in sums.iter_mut().zip(&*column) {
                *sum += value;
            }
        }
        let (last, before) = (least, variance);
        (least, variance) = evenness(&sums, mean);
        let stalled = least - last <= tolerance * least && variance >= 0.99 * before;
        if stalled || mean - least <= tolerance * least {
            break;
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_ordered_by_value() {
        let values = [3.5, 0.0, 1e30, 3.25, 1e-20, 700.0];
        let order: Vec<usize> = Sorter::new(6).order(&values).collect();
        assert_eq!(order, [1, 4, 3, 0, 5, 2]);
    }

    #[test]
    fn two_equal_uniform_columns_mix_completely() {
        let sorted: Vec<f64> = (0..100).chain(0..100).map(f64::from).collect();
        assert_eq!(
            rearranged(&sorted, 100, 0.0, &Control::default()),
            [99.0; 100]
        );
    }
}
