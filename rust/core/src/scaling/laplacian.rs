//! The Hessian of matrix scaling: the Laplacian of the graph in which rows link columns.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::solvers::Llt;
use faer::{Accum, Mat, MatRef, Par, Side};
use multiversion::multiversion;

use super::Layout;
use crate::numeric::{add_scaled, dot, solve_lower, solve_upper};

/// The least damping that keeps the Laplacian positive definite in floating point.
const LEAST_DAMPING: f64 = 1e-14;

/// Its Cholesky factor. Equal factors on all columns change no table, so a term pins them down.
pub enum Laplacian {
    Full(Llt<f64>),
    /// So many entries of each column, from the diagonal down.
    Banded(usize, Vec<f64>),
}

impl Laplacian {
    /// That of `mass`, plus `damping` times the column totals, or more if rounding demands it.
    pub fn new(
        mass: &[f64],
        layout: Layout,
        (rows, columns): (&[f64], &[f64]),
        damping: f64,
    ) -> Option<Self> {
        let mut shares = mass.to_vec();
        for (row, total) in shares.chunks_exact_mut(layout.width).zip(rows) {
            // Entries whose products would be subnormal slow the processor down and add nothing.
            let weight = total.sqrt().recip();
            row.iter_mut()
                .for_each(|p| *p = if *p > 1e-60 * total { *p * weight } else { 0.0 });
        }
        let mut dampings = (0..8).map(|retry| damping.max(LEAST_DAMPING) * 100f64.powi(retry));
        if layout.is_full() {
            let (mut matrix, degrees) = full(&shares, columns);
            dampings.find_map(|damping| {
                (0..columns.len()).for_each(|h| matrix[(h, h)] = degrees[h] + damping * columns[h]);
                matrix.llt(Side::Lower).ok().map(Self::Full)
            })
        } else {
            let matrix = banded(&shares, layout, columns);
            dampings.find_map(|damping| {
                let mut factor = matrix.clone();
                let diagonal = factor.iter_mut().step_by(layout.width);
                diagonal
                    .zip(columns)
                    .for_each(|(entry, total)| *entry += damping * total);
                factorise_banded(&mut factor, layout.width)
                    .then_some(Self::Banded(layout.width, factor))
            })
        }
    }

    pub fn solve(&self, x: &mut [f64]) {
        match self {
            Self::Full(factor) => {
                solve_lower(factor.L(), x);
                solve_upper(factor.L(), x);
            }
            Self::Banded(width, factor) => solve_banded(factor, *width, x),
        }
    }
}

/// The entries below the diagonal, and the diagonal.
fn full(shares: &[f64], columns: &[f64]) -> (Mat<f64>, Vec<f64>) {
    let width = columns.len();
    let shares = MatRef::from_column_major_slice(shares, width, shares.len() / width);
    let mut matrix = Mat::zeros(width, width);
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let (left, right) = (shares, shares.transpose());
    matmul(
        &mut matrix,
        lower,
        Accum::Replace,
        left,
        full,
        right,
        full,
        -1.0,
        Par::Seq,
    );
    // Summing the links gives the diagonal without cancellation.
    let mut degrees = vec![0.0; width];
    for h in 0..width {
        let links = &matrix.col_as_slice(h)[h + 1..];
        degrees[h] -= links.iter().sum::<f64>();
        add_scaled(&mut degrees[h + 1..], -1.0, links);
    }
    let total: f64 = columns.iter().sum();
    for (h, degree) in degrees.iter_mut().enumerate() {
        let share = columns[h] / total;
        add_scaled(&mut matrix.col_as_slice_mut(h)[h..], share, &columns[h..]);
        *degree += share * columns[h];
    }
    (matrix, degrees)
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn banded(shares: &[f64], layout: Layout, columns: &[f64]) -> Vec<f64> {
    let width = layout.width;
    let mut matrix = vec![0.0; columns.len() * width];
    for (j, row) in shares.chunks_exact(width).enumerate() {
        for (i, h) in layout.window(j).enumerate() {
            add_scaled(&mut matrix[h * width + 1..], -row[i], &row[i + 1..]);
        }
    }
    for h in 0..columns.len() {
        for below in 1..width.min(columns.len() - h) {
            let link = matrix[h * width + below];
            matrix[h * width] -= link;
            matrix[(h + below) * width] -= link;
        }
    }
    matrix[columns.len() / 2 * width] += columns[columns.len() / 2];
    matrix
}

/// Factorises in place, leaving the reciprocals of the diagonal; false if a pivot is not positive.
#[multiversion(targets("x86_64+avx2+fma"))]
fn factorise_banded(matrix: &mut [f64], width: usize) -> bool {
    for start in (0..matrix.len()).step_by(width) {
        let (column, later) = matrix[start..].split_at_mut(width);
        let scale = column[0].sqrt().recip();
        if !scale.is_finite() {
            return false;
        }
        column.iter_mut().for_each(|entry| *entry *= scale);
        column[0] = scale;
        for (i, next) in (1..width).zip(later.chunks_exact_mut(width)) {
            add_scaled(next, -column[i], &column[i..]);
        }
    }
    true
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn solve_banded(factor: &[f64], width: usize, x: &mut [f64]) {
    for (h, column) in factor.chunks_exact(width).enumerate() {
        x[h] *= column[0];
        let value = x[h];
        add_scaled(&mut x[h + 1..], -value, &column[1..]);
    }
    for (h, column) in factor.chunks_exact(width).enumerate().rev() {
        let end = x.len().min(h + width);
        x[h] = (x[h] - dot(&x[h + 1..end], &column[1..])) * column[0];
    }
}
