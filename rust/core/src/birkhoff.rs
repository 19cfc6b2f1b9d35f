//! A doubly stochastic matrix as a mixture of permutations.

use crate::parallel::Control;

/// Entries that fall to this level are rounding error.
const NEGLIGIBLE: f64 = 1e-15;

/// Each pass admits entries down to this share of the least that the pass before admitted.
const STEP: f64 = 0.5;

const FREE: usize = usize::MAX;

/// The permutations, as rows of `k` items, and their weights, roughly from the heaviest down.
///
/// Each term empties an entry of its own permutation, so what is left lies in a face of the
/// Birkhoff polytope of lower dimension: whatever the rounding, there are at most (k - 1)² + 1.
/// Taking heavy permutations first makes them far fewer, and one matching is repaired throughout.
pub fn decompose(mut matrix: Vec<f64>, k: usize, control: &Control) -> (Vec<i64>, Vec<f64>) {
    let (mut permutations, mut weights) = (Vec::new(), Vec::new());
    let mut matching = Matching::new(k);
    let mut level = 1.0;
    while level > NEGLIGIBLE && !control.stopped() {
        level *= STEP;
        for (cell, _) in matrix.iter().enumerate().filter(|(_, m)| **m >= level) {
            matching.allow(cell / k, cell % k);
        }
        while matching.complete() && !control.stopped() {
            let entries = matching
                .column_of
                .iter()
                .enumerate()
                .map(|(j, h)| matrix[j * k + h]);
            let weight = entries.fold(f64::INFINITY, f64::min);
            permutations.extend(matching.column_of.iter().map(|&h| h as i64));
            weights.push(weight);
            for j in 0..k {
                let entry = &mut matrix[j * k + matching.column_of[j]];
                *entry -= weight;
                if *entry < level {
                    matching.forbid_match(j);
                }
            }
        }
    }
    (permutations, weights)
}

/// A matching of rows to columns; sets of columns are bit masks of `words` words.
struct Matching {
    words: usize,
    allowed: Vec<u64>,
    unmatched: Vec<u64>,
    column_of: Vec<usize>,
    row_of: Vec<usize>,
    seen: Vec<u64>,
    reached_from: Vec<usize>,
    queue: Vec<usize>,
}

impl Matching {
    fn new(k: usize) -> Self {
        let words = k.div_ceil(64);
        Self {
            words,
            allowed: vec![0; k * words],
            unmatched: vec![u64::MAX; words],
            column_of: vec![FREE; k],
            row_of: vec![FREE; k],
            seen: vec![0; words],
            reached_from: vec![FREE; k],
            queue: Vec::with_capacity(k),
        }
    }

    fn allow(&mut self, row: usize, column: usize) {
        self.allowed[row * self.words + column / 64] |= 1 << (column % 64);
    }

    fn forbid_match(&mut self, row: usize) {
        let column = std::mem::replace(&mut self.column_of[row], FREE);
        self.allowed[row * self.words + column / 64] &= !(1 << (column % 64));
        self.unmatched[column / 64] |= 1 << (column % 64);
    }

    /// Matches every free row, if that can be done.
    fn complete(&mut self) -> bool {
        (0..self.column_of.len()).all(|row| self.column_of[row] != FREE || self.augment(row))
    }

    /// Searches breadth first for an alternating path from `start` to an unmatched column.
    fn augment(&mut self, start: usize) -> bool {
        self.seen.fill(0);
        self.queue.clear();
        self.queue.push(start);
        let mut next = 0;
        while let Some(&row) = self.queue.get(next) {
            next += 1;
            let allowed = &self.allowed[row * self.words..][..self.words];
            let open = allowed.iter().zip(&self.unmatched).map(|(a, b)| a & b);
            if let Some((word, bits)) = open.enumerate().find(|(_, bits)| *bits != 0) {
                self.unmatched[word] ^= 1 << bits.trailing_zeros();
                self.flip(row, 64 * word + bits.trailing_zeros() as usize);
                return true;
            }
            for (word, (allowed, seen)) in allowed.iter().zip(&mut self.seen).enumerate() {
                let mut fresh = allowed & !*seen;
                *seen |= fresh;
                while fresh != 0 {
                    let column = 64 * word + fresh.trailing_zeros() as usize;
                    fresh &= fresh - 1;
                    self.reached_from[column] = row;
                    self.queue.push(self.row_of[column]);
                }
            }
        }
        false
    }

    /// Gives `column` to `row`, and each column so freed to the row that reached it.
    fn flip(&mut self, mut row: usize, mut column: usize) {
        loop {
            self.row_of[column] = row;
            column = std::mem::replace(&mut self.column_of[row], column);
            if column == FREE {
                return;
            }
            row = self.reached_from[column];
        }
    }
}
