//! The Mallows law with Kendall's distance: σ has a weight of exp(-θ inversions(σ) / k).
//!
//! The formulas are in q = exp(-|θ| / k) and the q-numbers [n] = 1 + q + ... + qⁿ⁻¹. A negative θ
//! gives the law of |θ| with the columns reversed.

use crate::numeric::variates::{Stream, below, exponential};

/// Below this |θ| / k, the first digits of a geometric variate would leave none for its remainder.
const LEAST_RATE: f64 = 1e-10;

#[derive(Clone, Debug)]
pub struct Mallows {
    pub k: usize,
    pub theta: f64,
    /// -log q.
    pub(super) rate: f64,
    /// qⁿ, [n] and log [n]!, for n from 0 to k.
    pub(super) powers: Vec<f64>,
    pub(super) numbers: Vec<f64>,
    pub(super) log_factorials: Vec<f64>,
}

impl Mallows {
    pub fn new(k: usize, theta: f64) -> Self {
        let rate = theta.abs() / k as f64;
        let powers: Vec<f64> = (0..=k).map(|n| (-rate * n as f64).exp()).collect();
        let (mut numbers, mut log_factorials) = (vec![0.0; k + 1], vec![0.0; k + 1]);
        for n in 1..=k {
            numbers[n] = numbers[n - 1] + powers[n - 1];
            log_factorials[n] = log_factorials[n - 1] + numbers[n].ln();
        }
        Self {
            k,
            theta,
            rate,
            powers,
            numbers,
            log_factorials,
        }
    }

    pub fn is_uniform(&self) -> bool {
        self.theta == 0.0
    }

    /// The most inversions that a permutation can have.
    pub fn most_inversions(&self) -> usize {
        self.k * (self.k - 1) / 2
    }

    /// The log probability of `count` independent permutations with so many inversions in all.
    pub fn log_probability(&self, count: f64, inversions: f64) -> f64 {
        let distance = if self.theta < 0.0 {
            count * self.most_inversions() as f64 - inversions
        } else {
            inversions
        };
        -self.rate * distance - count * self.log_factorials[self.k]
    }

    /// The log of the factor by which `change` more inversions multiply a probability.
    #[inline(always)]
    pub fn log_ratio(&self, change: f64) -> f64 {
        -self.theta / self.k as f64 * change
    }

    /// The probability with which Metropolis's rule accepts an odd `change` in the inversions.
    #[inline(always)]
    pub fn acceptance(&self, change: i32) -> f64 {
        let half = self.powers[change.unsigned_abs() as usize / 2];
        let downhill = (change > 0) == (self.theta > 0.0);
        std::hint::select_unpredictable(downhill, half * half * self.powers[1], 1.0)
    }

    /// The place, among `left` unused columns in rising order, of the one that the next row takes.
    ///
    /// It is a geometric variate cut off at `left`, which has the law of the remainder of a whole one.
    #[inline(always)]
    fn place(&self, rng: &mut Stream, left: usize) -> usize {
        if self.rate < LEAST_RATE {
            return below(rng, left);
        }
        let length = left as i64 as f64;
        let turns = exponential(rng) / (self.rate * length);
        let place = (turns - turns as i64 as f64) * length;
        (place as i64 as usize).min(left - 1)
    }

    /// Writes a draw with this q on as many items as `out` has. Its time is quadratic, but small.
    pub(super) fn draw_rising(&self, rng: &mut Stream, out: &mut [u16]) {
        out.iter_mut().zip(0..).for_each(|(item, j)| *item = j);
        let (length, mut local) = (out.len(), rng.clone());
        for row in 0..length.saturating_sub(1) {
            let taken = row + self.place(&mut local, length - row);
            let column = out[taken];
            out.copy_within(row..taken, row + 1);
            out[row] = column;
        }
        *rng = local;
    }

    /// Writes a draw into k columns, which must be 0 on entry.
    pub fn draw(&self, rng: &mut Stream, out: &mut [u16]) {
        if self.is_uniform() {
            let mut local = rng.clone();
            for j in 1..out.len() {
                let other = below(&mut local, j + 1);
                out[j] = out[other];
                out[other] = j as u16;
            }
            *rng = local;
            return;
        }
        self.draw_rising(rng, out);
        if self.theta < 0.0 {
            out.iter_mut().for_each(|h| *h = self.k as u16 - 1 - *h);
        }
    }

    /// Writes a draw of any length in time k log k, with the unused columns in a Fenwick tree.
    pub fn draw_long(&self, rng: &mut Stream, out: &mut [i64], tree: &mut Vec<u32>) {
        let size = self.k.next_power_of_two();
        tree.clear();
        tree.extend((0..size as u32).map(|node| node & node.wrapping_neg()));
        for (row, item) in out.iter_mut().enumerate() {
            let mut place = self.place(rng, self.k - row) as u32;
            let (mut column, mut half) = (0, size / 2);
            while half > 0 {
                let before = &mut tree[column + half];
                let beyond = place >= *before;
                place -= u32::from(beyond) * *before;
                *before -= u32::from(!beyond);
                column += usize::from(beyond) * half;
                half /= 2;
            }
            *item = if self.theta < 0.0 {
                self.k - 1 - column
            } else {
                column
            } as i64;
        }
    }

    /// Writes the probability that σ(j) = h, for each cell, to full relative accuracy.
    ///
    /// The rows with σ(j) < h are a sample of size h with odds qʲ, so their probabilities of
    /// inclusion obey p(h) = f(h) (1 - p(h - 1)), with f(h) = qʲ⁻ʰ⁺¹ [h] / [k - h + 1]; see Chen,
    /// Dempster and Liu, "Weighted finite population sampling to maximize entropy". The recursion
    /// is stable upwards while f ≤ 1, and downwards from the other end.
    pub fn mean_table(&self, table: &mut [f64]) {
        let k = self.k;
        if self.is_uniform() {
            return table.fill(1.0 / k as f64);
        }
        let ratios: Vec<f64> = (0..k)
            .map(|h| self.numbers[h + 1] / self.numbers[k - h])
            .collect();
        let above = self.powers[1..k].iter().rev().map(|power| power.recip());
        let powers: Vec<f64> = above.chain(self.powers[..k].iter().copied()).collect();
        let columns: Vec<usize> = (0..k - 1).collect();
        let factors = |j: usize| {
            let powers = powers[j..j + k].iter().rev();
            powers.zip(&ratios).map(|(power, ratio)| power * ratio)
        };
        // A half turn of the table leaves it as it is.
        for (j, row) in table.chunks_exact_mut(k).enumerate().take(k.div_ceil(2)) {
            // The cell left over holds the median, which rounding must not push f past.
            let middle = columns.partition_point(|&h| powers[j + k - 1 - h] * ratios[h] < 0.99);
            let before = differences(factors(j), row[..middle].iter_mut());
            let after = differences(factors(k - 1 - j), row[middle + 1..].iter_mut().rev());
            row[middle] = 1.0 - before - after;
            if self.theta < 0.0 {
                row.reverse();
            }
        }
        let (upper, lower) = table.split_at_mut(k.div_ceil(2) * k);
        (lower.iter_mut().rev().zip(upper)).for_each(|(cell, image)| *cell = *image);
    }
}

/// Writes the steps of p(h) = f(h) (1 - p(h - 1)) from p = 0, and returns the last p.
#[inline(always)]
fn differences<'a>(
    factors: impl Iterator<Item = f64>,
    cells: impl Iterator<Item = &'a mut f64>,
) -> f64 {
    factors.zip(cells).fold(0.0, |total, (factor, cell)| {
        let next = factor - factor * total;
        *cell = next - total;
        next
    })
}
