//! Cholesky factors of matrices so small that a library call would cost more than the arithmetic.

use super::triangle;

#[inline(always)]
pub fn inner(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(a, b)| a * b).sum()
}

/// A lower triangular matrix, packed by rows.
#[derive(Clone, Default)]
pub struct Factor {
    entries: Vec<f64>,
    /// Of the diagonal.
    reciprocals: Vec<f64>,
}

impl Factor {
    /// The factor of the positive definite matrix whose lower triangle is `entry(i, j)`.
    pub fn of(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut factor = Self::default();
        factor.refactor(size, entry);
        factor
    }

    /// As `of`, in the same memory. A pivot that is lost to rounding is kept just above 0.
    pub fn refactor(&mut self, size: usize, entry: impl Fn(usize, usize) -> f64) {
        self.reciprocals.resize(size, 0.0);
        self.entries.resize(triangle(size), 0.0);
        for i in 0..size {
            let (above, row) = self.entries.split_at_mut(triangle(i));
            for j in 0..i {
                let other = &above[triangle(j)..triangle(j + 1)];
                row[j] = (entry(i, j) - inner(&row[..j], other)) * self.reciprocals[j];
            }
            let diagonal = entry(i, i);
            row[i] = (diagonal - inner(&row[..i], row))
                .max(1e-14 * diagonal)
                .sqrt();
            self.reciprocals[i] = row[i].recip();
        }
    }

    /// Row `i`, up to and with the diagonal.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.entries[triangle(i)..triangle(i + 1)]
    }

    /// Solves L x = b in place, for as many leading rows as `x` has.
    pub fn forward(&self, x: &mut [f64]) {
        for i in 0..x.len() {
            x[i] = (x[i] - inner(&x[..i], self.row(i))) * self.reciprocals[i];
        }
    }

    /// Solves Lᵀ x = b in place.
    pub fn backward(&self, x: &mut [f64]) {
        for i in (0..self.reciprocals.len()).rev() {
            let row = self.row(i);
            x[i] *= self.reciprocals[i];
            let solved = x[i];
            for (x, entry) in x[..i].iter_mut().zip(row) {
                *x -= entry * solved;
            }
        }
    }
}
