//! The Mallows law given some of a permutation's cells.
//!
//! The m given cells cut the other rows into m + 1 bands, and the other columns likewise. Their
//! inversions with the rest of the permutation depend only on its contingency table over those
//! bands. Without the given cells the rest is Mallows, and its table is a chain of q-hypergeometric
//! variates. Such tables therefore give an unbiased estimate of the probability of the cells; and
//! given its table, the rest can be drawn exactly.

use rand::RngExt;

use super::mallows::Mallows;
use crate::numeric::variates::{Stream, stream};
use crate::numeric::{exp, larger};

/// A q-hypergeometric law is cut where its probabilities fall below this.
const NEGLIGIBLE: f64 = 1e-11;

/// Some cells of a permutation, and working space. Columns are reversed here if θ is negative.
#[derive(Clone, Debug, Default)]
pub struct Partial {
    /// Each cell's row and column, by row; the columns in order; and the rank of each cell's.
    cells: Vec<(usize, usize)>,
    sorted: Vec<usize>,
    ranks: Vec<usize>,
    table: Vec<usize>,
    left: Vec<usize>,
    terms: Vec<f64>,
    order: Vec<u16>,
    labels: Vec<usize>,
    slots: Vec<u16>,
}

/// Band `i` of `0..k`, between the cuts that `cut` gives for 0 to `m - 1`.
fn band(i: usize, m: usize, k: usize, cut: impl Fn(usize) -> usize) -> std::ops::Range<usize> {
    (if i == 0 { 0 } else { cut(i - 1) + 1 })..(if i == m { k } else { cut(i) })
}

/// The q-hypergeometric law of how many of the first `a` rows take one of the first `b` columns,
/// out of `n`.
struct Overlap<'a> {
    law: &'a Mallows,
    n: usize,
    a: usize,
    b: usize,
}

impl Overlap<'_> {
    fn support(&self) -> (usize, usize) {
        ((self.a + self.b).saturating_sub(self.n), self.a.min(self.b))
    }

    fn log_probability(&self, s: usize) -> f64 {
        let (&Self { law, n, a, b }, logs) = (self, &self.law.log_factorials);
        let binomial = |n: usize, m: usize| logs[n] - logs[m] - logs[n - m];
        binomial(b, s) + binomial(n - b, a - s)
            - binomial(n, a)
            - law.rate * ((a - s) * (b - s)) as f64
    }

    /// The probability of s + 1 over that of s, as a fraction.
    fn step(&self, s: usize) -> (f64, f64) {
        let (&Self { law, n, a, b }, numbers) = (self, &self.law.numbers);
        let below = numbers[s + 1] * numbers[n + s + 1 - a - b];
        (
            numbers[a - s] * numbers[b - s],
            below * law.powers[a + b - 2 * s - 1],
        )
    }

    /// About the mean, which solves [s] = [a] [b] / [n].
    fn centre(&self) -> f64 {
        let (&Self { law, n, a, b }, q) = (self, &self.law.powers);
        if law.rate * (n as f64) < 0.01 {
            return (a * b) as f64 / n as f64;
        }
        -((q[a] + q[b] - q[a] * q[b] - q[n]) / (1.0 - q[n])).ln() / law.rate
    }

    /// The least value whose probability, with that of all smaller ones, is above `level`.
    fn quantile(&self, level: f64) -> usize {
        let (least, most) = self.support();
        if least == most {
            return least;
        }
        let mut s = ((self.centre() + 0.5) as usize).clamp(least, most);
        let mut probability = self.log_probability(s).exp();
        let (mut lower, mut term, mut left) = (s, probability, level);
        while lower > least && term > NEGLIGIBLE {
            lower -= 1;
            let (up, down) = self.step(lower);
            term *= down / up;
            left -= term;
        }
        while left < 0.0 && s > lower {
            s -= 1;
            let (up, down) = self.step(s);
            probability *= down / up;
            left += probability;
        }
        while left >= probability && s < most && probability > NEGLIGIBLE {
            let (up, down) = self.step(s);
            (left, s) = (left - probability, s + 1);
            probability *= up / down;
        }
        s
    }

    /// A draw given that the next row takes the next column, which then has two inversions fewer
    /// for each of the s.
    fn given_corner(&self, rng: &mut Stream, terms: &mut Vec<f64>) -> usize {
        let (least, most) = self.support();
        let log = |s| self.log_probability(s) + 2.0 * self.law.rate * s as f64;
        terms.clear();
        terms.extend((least..=most).map(log));
        let largest = terms.iter().copied().fold(f64::MIN, larger);
        (terms.iter_mut()).for_each(|term| *term = exp(larger(*term - largest, -700.0)));
        let mut left = rng.random::<f64>() * terms.iter().sum::<f64>();
        let reached = terms.iter().position(|term| {
            left -= term;
            left < 0.0
        });
        reached.map_or(most, |place| least + place)
    }
}

impl Partial {
    /// Takes cells in distinct rows and columns, in rising order of row.
    pub fn set(&mut self, law: &Mallows, cells: &[(usize, u16)]) {
        let reversed = |h: usize| if law.theta < 0.0 { law.k - 1 - h } else { h };
        self.cells.clear();
        (self.cells).extend(cells.iter().map(|&(j, h)| (j, reversed(h.into()))));
        self.sorted.clear();
        self.sorted.extend(self.cells.iter().map(|cell| cell.1));
        self.sorted.sort_unstable();
        self.ranks.clear();
        let rank = |cell: &(usize, usize)| self.sorted.partition_point(|&h| h < cell.1);
        self.ranks.extend(self.cells.iter().map(rank));
    }

    /// The log of an unbiased estimate of the probability of the cells, and a key for `complete`.
    ///
    /// Weighted by the estimate, the key's table has its law given the cells. The estimate is the
    /// mean over two antithetic tables, whose errors cancel to first order.
    pub fn log_probability(&mut self, law: &Mallows, rng: &mut Stream) -> (f64, u64) {
        let (m, key) = (self.cells.len(), u64::from(rng.random::<u32>()) << 1);
        let [first, second] = [key, key + 1].map(|key| {
            self.draw_table(law, key);
            -law.rate * self.inversions() as f64
        });
        let sum = first.max(second) + (-(first - second).abs()).exp().ln_1p();
        let others = law.log_factorials[law.k - m] - law.log_factorials[law.k];
        let chosen = u64::from(rng.random::<f64>() < (second - sum).exp());
        (sum - std::f64::consts::LN_2 + others, key + chosen)
    }

    /// Writes a draw given the cells. More than one cell needs a `key` from `log_probability`.
    pub fn complete(&mut self, law: &Mallows, rng: &mut Stream, key: u64, out: &mut [u16]) {
        let (k, m) = (law.k, self.cells.len());
        if m == 1 {
            let ((a, b), n) = (self.cells[0], k - 1);
            let s = Overlap { law, n, a, b }.given_corner(rng, &mut self.terms);
            self.table.clear();
            self.table.extend([s, a - s, b - s, n + s - a - b]);
        } else {
            self.draw_table(law, key);
        }
        // Within a band of columns, the bands of rows that take them are shuffled as the values of
        // a Mallows permutation are. `slots` gets the columns by band of rows, in rising order.
        self.left.clear();
        let mut filled = 0;
        self.left.extend(self.table.iter().map(|count| {
            filled += count;
            filled - count
        }));
        self.slots.resize(k, 0);
        self.order.resize(k, 0);
        for c in 0..=m {
            let columns = band(c, m, k, |i| self.sorted[i]);
            self.labels.clear();
            for entry in (c..self.table.len()).step_by(m + 1) {
                (self.labels).extend(std::iter::repeat_n(entry, self.table[entry]));
            }
            law.draw_rising(rng, &mut self.order[..columns.len()]);
            for (column, &value) in columns.zip(&self.order) {
                let slot = &mut self.left[self.labels[usize::from(value)]];
                self.slots[*slot] = column as u16;
                *slot += 1;
            }
        }
        // Each band of rows takes its columns in the order of a Mallows permutation.
        for r in 0..=m {
            let rows = band(r, m, k, |i| self.cells[i].0);
            let (slots, out) = (&self.slots[rows.start - r..], &mut out[rows]);
            law.draw_rising(rng, out);
            out.iter_mut().for_each(|h| *h = slots[usize::from(*h)]);
        }
        self.cells.iter().for_each(|&(j, h)| out[j] = h as u16);
        if law.theta < 0.0 {
            out.iter_mut().for_each(|h| *h = k as u16 - 1 - *h);
        }
    }

    /// The key is a seed, with a last bit that reflects every level.
    fn draw_table(&mut self, law: &Mallows, key: u64) {
        let (mut rng, reflected) = (stream(key >> 1), (key & 1) as f64);
        let (k, m) = (law.k, self.cells.len());
        self.left.clear();
        (self.left).extend((0..=m).map(|c| band(c, m, k, |i| self.sorted[i]).len()));
        self.table.clear();
        for r in 0..=m {
            let rows = band(r, m, k, |i| self.cells[i].0);
            let (mut wanted, mut unused) = (rows.len(), k - m + r - rows.start);
            for columns in &mut self.left {
                let (n, a, b) = (unused, wanted, *columns);
                let taken =
                    Overlap { law, n, a, b }.quantile((reflected - rng.random::<f64>()).abs());
                self.table.push(taken);
                (wanted, unused) = (wanted - taken, unused - *columns);
                *columns -= taken;
            }
        }
    }

    /// The inversions that involve a given cell, if the rest has the table at hand.
    fn inversions(&mut self) -> usize {
        let (m, mut total) = (self.cells.len(), 0);
        self.left.fill(0);
        for (i, (&(row, column), &rank)) in self.cells.iter().zip(&self.ranks).enumerate() {
            let entries = &self.table[i * (m + 1)..];
            (self.left.iter_mut().zip(entries)).for_each(|(sum, count)| *sum += count);
            let corner: usize = self.left[..=rank].iter().sum();
            total += (row - i) + (column - rank) - 2 * corner;
            total += self.ranks[..i]
                .iter()
                .filter(|&&other| other > rank)
                .count();
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::{advance, inversions};
    use super::*;

    fn listed(law: &Mallows) -> BTreeMap<Vec<u16>, f64> {
        let mut items: Vec<u16> = (0..law.k as u16).collect();
        let next = |_| {
            let entry = (
                items.clone(),
                law.log_probability(1.0, inversions(&items).into()).exp(),
            );
            advance(&mut items);
            entry
        };
        (0..(1..=law.k).product()).map(next).collect()
    }

    #[test]
    fn weighted_completions_have_the_probability_of_each_permutation() {
        let patterns: [&[(usize, u16)]; 3] =
            [&[(2, 4)], &[(1, 3), (4, 1)], &[(0, 5), (2, 2), (3, 3)]];
        let (rng, mut partial, size) = (&mut stream(0), Partial::default(), 100_000.0);
        for (law, cells) in [4.0, -2.5]
            .iter()
            .flat_map(|&t| patterns.map(|p| (Mallows::new(6, t), p)))
        {
            let mut exact = listed(&law);
            exact.retain(|columns, _| cells.iter().all(|&(j, h)| columns[j] == h));
            let (whole, mut sums) = (exact.values().sum::<f64>(), BTreeMap::new());
            partial.set(&law, cells);
            for _ in 0..size as usize {
                let ((log, key), mut out) = (partial.log_probability(&law, rng), vec![0; 6]);
                partial.complete(&law, rng, key, &mut out);
                let weight = if cells.len() == 1 { whole } else { log.exp() };
                let (sum, squares) = sums.entry(out).or_insert((0.0, 0.0));
                (*sum, *squares) = (*sum + weight, *squares + weight * weight);
            }
            assert!(sums.keys().eq(exact.keys()));
            for (&(sum, squares), probability) in sums.values().zip(exact.values()) {
                assert!(
                    (sum - size * probability).abs() < 4.5 * f64::sqrt(squares),
                    "{cells:?}"
                );
            }
        }
    }
}
