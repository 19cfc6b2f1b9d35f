//! Moving between a checkerboard's own cells and other bins.

use multiversion::multiversion;

use super::axis::{Axis, Cover};
use super::board::{Board, sum};
use crate::numeric::dot;

/// Rows of the result made together, so that each column's weights are read once for all.
const BAND: usize = 4;

/// The cells that make up each bin between `edges`.
pub fn bins(axis: &Axis, edges: &[f64]) -> Vec<Cover> {
    edges.windows(2).map(|e| axis.shares(e[0], e[1])).collect()
}

/// Writes the mass of each product of bins. Only non-negative terms are added, so none cancels.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn rebin(board: &Board, rows: &[Cover], columns: &[Cover], out: &mut [f64]) {
    let (width, bins) = (board.columns(), columns.len());
    let mut merged = vec![0.0; BAND * width];
    let mut band = vec![[0.0; BAND]; width];
    let mut result = vec![[0.0; BAND]; bins];
    for (rows, out) in rows.chunks(BAND).zip(out.chunks_mut(BAND * bins)) {
        for (cover, merged) in rows.iter().zip(merged.chunks_exact_mut(width)) {
            let ends = board.row(cover.first).iter().zip(board.row(cover.last));
            for (total, (first, last)) in merged.iter_mut().zip(ends) {
                *total = cover.head * first + cover.tail * last;
            }
            for j in cover.inside() {
                for (total, mass) in merged.iter_mut().zip(board.row(j)) {
                    *total += mass;
                }
            }
        }
        let lines: [&[f64]; BAND] = std::array::from_fn(|i| &merged[i * width..][..width]);
        for h in 0..width {
            band[h] = std::array::from_fn(|i| lines[i][h]);
        }
        for (total, cover) in result.iter_mut().zip(columns) {
            let (first, last) = (band[cover.first], band[cover.last]);
            *total = std::array::from_fn(|i| cover.head * first[i] + cover.tail * last[i]);
            for whole in &band[cover.inside()] {
                *total = std::array::from_fn(|i| total[i] + whole[i]);
            }
        }
        for (i, out) in out.chunks_exact_mut(bins).enumerate() {
            for (mass, total) in out.iter_mut().zip(&result) {
                *mass = total[i % BAND];
            }
        }
    }
}

/// The mean over each cell of the function that takes `values` between `edges`.
pub fn step_means(axis: &Axis, edges: &[f64], values: &[f64]) -> Vec<f64> {
    let mut means = vec![0.0; axis.cells()];
    for (ends, value) in edges.windows(2).zip(values) {
        if ends[1] > ends[0] {
            for (cells, share) in axis.shares(ends[0], ends[1]).runs() {
                means[cells].iter_mut().for_each(|m| *m += share * value);
            }
        }
    }
    means
}

/// The integral of `means` over each of `rows`, and the masses of those rows; others get 0.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn row_integrals(board: &Board, means: &[f64], rows: &[Cover]) -> (Vec<f64>, Vec<f64>) {
    let size = board.grid.x.cells();
    let (mut integrals, mut masses) = (vec![0.0; size], vec![0.0; size]);
    let mut done = vec![false; size];
    for j in rows.iter().flat_map(|cover| cover.first..=cover.last) {
        if !std::mem::replace(&mut done[j], true) {
            (integrals[j], masses[j]) = (dot(board.row(j), means), sum(board.row(j)));
        }
    }
    (integrals, masses)
}
