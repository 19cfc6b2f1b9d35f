//! The rearrangement algorithm, for bounds on a sum of risks.
//!
//! See Embrechts, Puccetti and Rüschendorf, "Model uncertainty and VaR aggregation". Each column
//! in turn is ordered against the sum of the others, which can only even out the sums of the rows.

use rand::RngExt;

use crate::numeric::variates::stream;
use crate::parallel::Control;

const MAX_SWEEPS: usize = 500;
const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 1 << DIGIT_BITS;

/// Ranks values by a radix sort of two digits, which reuses its buffers.
struct Sorter {
    keys: Vec<u32>,
    /// The rows in the order of their low digits, each with its high digit.
    entries: Vec<(u32, u32)>,
}

impl Sorter {
    fn new(rows: usize) -> Self {
        Self {
            keys: vec![0; rows],
            entries: vec![(0, 0); rows],
        }
    }

    /// Calls `place(row, rank)` for each of `values`, the least having rank 0.
    ///
    /// They are told apart to a few parts in a million of `scale` or of themselves.
    fn rank(&mut self, values: &[f64], scale: f64, mut place: impl FnMut(usize, usize)) {
        // The bits of floats that are not negative sort as they do.
        let (mut least, mut most) = (i32::MAX, 0);
        for (key, value) in self.keys.iter_mut().zip(values) {
            *key = ((value / scale) as f32 + 1.0).to_bits();
            (least, most) = (least.min(*key as i32), most.max(*key as i32));
        }
        let shift =
            (u32::BITS - most.wrapping_sub(least).leading_zeros()).saturating_sub(2 * DIGIT_BITS);
        let digits = |key: u32| {
            let key = (key.wrapping_sub(least as u32) >> shift) as usize;
            [key % DIGITS, key / DIGITS % DIGITS]
        };
        let (mut low, mut high) = ([0u32; DIGITS], [0u32; DIGITS]);
        for [first, second] in self.keys.iter().map(|&key| digits(key)) {
            low[first] += 1;
            high[second] += 1;
        }
        for counts in [&mut low, &mut high] {
            let mut total = 0;
            for count in counts {
                total += std::mem::replace(count, total);
            }
        }
        let next = |place: &mut u32| std::mem::replace(place, *place + 1) as usize;
        for (row, [first, second]) in (0..).zip(self.keys.iter().map(|&key| digits(key))) {
            self.entries[next(&mut low[first])] = (row, second as u32);
        }
        for &(row, second) in &self.entries {
            place(row as usize, next(&mut high[second as usize % DIGITS]));
        }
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
            let descending = |row, rank| column[row] = values[rows - 1 - rank];
            sorter.rank(&sums, mean.max(f64::MIN_POSITIVE), descending);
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
        let values = [3.5, 0.0, 1e30, 3.25, 1e-3, 700.0];
        let mut order = [0; 6];
        Sorter::new(6).rank(&values, 1.0, |row, rank| order[rank] = row);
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
