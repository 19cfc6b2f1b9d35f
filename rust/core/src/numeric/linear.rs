//! Loops over slices, written so that they vectorise inside a `multiversion` caller.

use faer::linalg::solvers::Llt;
use faer::{Mat, MatRef, Side};
use multiversion::multiversion;

const LANES: usize = 8;

/// The inner product, summed in an order that does not depend on the processor.
#[inline(always)]
pub fn dot<T: Copy + Into<f64>>(x: &[T], y: &[f64]) -> f64 {
    let (x_blocks, x_rest) = x.as_chunks::<LANES>();
    let (y_blocks, y_rest) = y[..x.len()].as_chunks::<LANES>();
    let mut s = [0.0; LANES];
    for (a, b) in x_blocks.iter().zip(y_blocks) {
        for lane in 0..LANES {
            s[lane] += a[lane].into() * b[lane];
        }
    }
    let rest: f64 = x_rest.iter().zip(y_rest).map(|(&a, b)| a.into() * b).sum();
    let half: [f64; 4] = std::array::from_fn(|lane| s[lane] + s[lane + 4]);
    (half[0] + half[2]) + (half[1] + half[3]) + rest
}

/// Adds `factor * x` to `y`.
#[inline(always)]
pub fn add_scaled(y: &mut [f64], factor: f64, x: &[f64]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y += factor * x;
    }
}

/// The larger of two numbers, in the one instruction that ignoring NaN allows.
#[inline(always)]
pub fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
fn column<'a>(matrix: MatRef<'a, f64>, j: usize) -> &'a [f64] {
    matrix
        .col(j)
        .try_as_col_major()
        .expect("factors are stored by columns")
        .as_slice()
}

/// Solves L x = b in place, for lower triangular L. faer's solver is built for many right-hand
/// sides. Four columns go at once, so that each pass over x does more work.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn solve_lower(factor: MatRef<f64>, x: &mut [f64]) {
    for start in (0..x.len()).step_by(4) {
        let end = x.len().min(start + 4);
        let (done, rest) = x.split_at_mut(end);
        for j in start..end {
            let entries = column(factor, j);
            done[j] *= entries[j].recip();
            for i in j + 1..end {
                done[i] -= done[j] * entries[i];
            }
        }
        if let [p, q, r, s] = done[start..] {
            let (a, b) = (
                &column(factor, start)[end..],
                &column(factor, start + 1)[end..],
            );
            let (c, d) = (
                &column(factor, start + 2)[end..],
                &column(factor, start + 3)[end..],
            );
            for ((((x, a), b), c), d) in rest.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *x -= (p * a + q * b) + (r * c + s * d);
            }
        }
    }
}

/// Solves Lᵀ x = b in place.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn solve_upper(factor: MatRef<f64>, x: &mut [f64]) {
    for end in (1..=x.len()).rev().step_by(LANES) {
        let start = end.saturating_sub(LANES);
        let (rest, done) = x.split_at_mut(end);
        // These sums do not wait for one another, unlike those within the block.
        for (j, x) in (start..).zip(&mut rest[start..]) {
            *x -= dot(&column(factor, j)[end..], done);
        }
        for j in (start..end).rev() {
            let entries = column(factor, j);
            let later: f64 = (j + 1..end).rev().map(|i| entries[i] * rest[i]).sum();
            rest[j] = (rest[j] - later) * entries[j].recip();
        }
    }
}

/// Cholesky's factor, after a small rise of the diagonal if rounding has spoilt the matrix.
pub fn factorise(mut matrix: Mat<f64>) -> Option<Llt<f64>> {
    (0..6).find_map(|retry| {
        let factor = matrix.llt(Side::Lower).ok();
        (0..matrix.nrows()).for_each(|k| matrix[(k, k)] *= 1.0 + 1e-12 * 100f64.powi(retry));
        factor
    })
}

/// The sum of the logarithms of the diagonal: for a Cholesky factor, half the log determinant.
pub fn log_diagonal(matrix: MatRef<f64>) -> f64 {
    (0..matrix.nrows()).map(|k| matrix[(k, k)].ln()).sum()
}
