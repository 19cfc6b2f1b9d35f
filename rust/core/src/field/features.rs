//! The linear map from coefficients to a field on the cells of a square table.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use multiversion::multiversion;

use crate::numeric::dot;
use crate::scaling::Layout;

/// The cells of a dense feature that are stored together.
const BLOCK: usize = 32;

/// Dense features, given cell by cell, and then rotated ones: a function of j + h times one of h - j.
///
/// All the rotated features together cost about as much as the few dense ones. The sum and the
/// difference have the same parity, so their table is two interleaved matrix products.
pub struct Features {
    /// For each block of cells, each dense feature in turn. These are small where the mass lies,
    /// so single precision does.
    dense: Vec<[f32; BLOCK]>,
    dense_count: usize,
    /// The functions of the sum, at its even and at its odd values, as columns.
    along: [Mat<f64>; 2],
    /// The functions of the difference, at the values that go with those sums.
    across: [Mat<f64>; 2],
    pairs: Vec<[usize; 2]>,
    /// Where each cell lies in the two products, which are stored one after the other.
    places: Vec<u32>,
}

impl Features {
    /// `dense` holds one table after another. Each function of `along` and of `across` is
    /// tabulated at 2 × size - 1 places, and `pairs` picks two for each rotated feature.
    pub fn new(
        layout: Layout,
        dense: &[f32],
        along: &[f64],
        across: &[f64],
        pairs: Vec<[usize; 2]>,
    ) -> Self {
        let (cells, length) = (layout.cells(), 2 * layout.rows - 1);
        let rotated = || {
            layout
                .positions()
                .map(|(j, h)| [j + h, h + layout.rows - 1 - j])
        };
        // Only the sums and the differences that occur are kept.
        let [s, t] = [0, 1].map(|axis| {
            let halves = || rotated().map(|cell| cell[axis] / 2);
            halves().min().unwrap_or(0)..halves().max().unwrap_or(0) + 1
        });
        let half = |table: &[f64], kept: &std::ops::Range<usize>, parity: usize| {
            Mat::from_fn(kept.len(), table.len() / length, |i, function| {
                let place = 2 * (kept.start + i) + parity;
                table[function * length..][..length]
                    .get(place)
                    .copied()
                    .unwrap_or(0.0)
            })
        };
        let place = |[sum, difference]: [usize; 2]| {
            ((sum % 2 * t.len() + difference / 2 - t.start) * s.len() + sum / 2 - s.start) as u32
        };
        let blocks = (0..cells).step_by(BLOCK).flat_map(|start| {
            let block = move |table: &[f32]| {
                std::array::from_fn(|i| table.get(start + i).copied().unwrap_or(0.0))
            };
            dense.chunks_exact(cells).map(block)
        });
        Self {
            dense: blocks.collect(),
            dense_count: dense.len() / cells,
            along: [0, 1].map(|parity| half(along, &s, parity)),
            across: [0, 1].map(|parity| half(across, &t, (parity + layout.rows - 1) % 2)),
            places: rotated().map(place).collect(),
            pairs,
        }
    }

    pub fn count(&self) -> usize {
        self.dense_count + self.pairs.len()
    }

    fn shape(&self) -> (usize, usize) {
        (self.along[0].nrows(), self.across[0].nrows())
    }

    /// Working space for `combine` or for `correlate`. The two may not share it.
    pub fn scratch(&self) -> Vec<f64> {
        vec![0.0; 2 * self.shape().0 * self.shape().1]
    }

    /// Writes `offset` plus the sum of the features times their `coefficients`.
    pub fn combine(
        &self,
        offset: &[f64],
        coefficients: &[f64],
        scratch: &mut [f64],
        field: &mut [f64],
    ) {
        let mut matrix = Mat::<f64>::zeros(self.across[0].ncols(), self.along[0].ncols());
        for (&[a, b], coefficient) in self.pairs.iter().zip(&coefficients[self.dense_count..]) {
            matrix[(b, a)] += coefficient;
        }
        let (rows, columns) = self.shape();
        for (parity, product) in scratch.chunks_exact_mut(rows * columns).enumerate() {
            let profiles = &self.across[parity] * &matrix;
            let out = MatMut::from_column_major_slice_mut(product, rows, columns);
            matmul(
                out,
                Accum::Replace,
                &self.along[parity],
                profiles.transpose(),
                1.0,
                Par::Seq,
            );
        }
        let singles: Vec<f32> = coefficients[..self.dense_count]
            .iter()
            .map(|&c| c as f32)
            .collect();
        add_dense(&self.dense, &singles, offset, field);
        for (value, &place) in field.iter_mut().zip(&self.places) {
            *value += scratch[place as usize];
        }
    }

    /// Writes the inner product of each feature with `weights`.
    pub fn correlate(&self, weights: &[f64], scratch: &mut [f64], out: &mut [f64]) {
        correlate_dense(&self.dense, weights, &mut out[..self.dense_count]);
        for (&weight, &place) in weights.iter().zip(&self.places) {
            scratch[place as usize] = weight;
        }
        let (rows, columns) = self.shape();
        let mut matrix = Mat::<f64>::zeros(self.along[0].ncols(), self.across[0].ncols());
        for (parity, turned) in scratch.chunks_exact(rows * columns).enumerate() {
            let profiles =
                MatRef::from_column_major_slice(turned, rows, columns) * &self.across[parity];
            matmul(
                &mut matrix,
                Accum::Add,
                self.along[parity].transpose(),
                profiles,
                1.0,
                Par::Seq,
            );
        }
        for (out, &[a, b]) in out[self.dense_count..].iter_mut().zip(&self.pairs) {
            *out = matrix[(a, b)];
        }
    }

    /// Writes the values of feature `k`. `scratch` is that of `combine`.
    pub fn values(&self, k: usize, scratch: &mut [f64], out: &mut [f64]) {
        let Some(&[a, b]) = k.checked_sub(self.dense_count).map(|k| &self.pairs[k]) else {
            let blocks = self.dense[k..].iter().step_by(self.dense_count);
            for (out, block) in out.chunks_mut(BLOCK).zip(blocks) {
                out.iter_mut()
                    .zip(block)
                    .for_each(|(out, &value)| *out = value.into());
            }
            return;
        };
        let (rows, columns) = self.shape();
        for (i, column) in scratch.chunks_exact_mut(rows).enumerate() {
            let (parity, t) = (i / columns, i % columns);
            let (along, across) = (
                self.along[parity].col_as_slice(a),
                self.across[parity][(t, b)],
            );
            column
                .iter_mut()
                .zip(along)
                .for_each(|(out, along)| *out = along * across);
        }
        for (out, &place) in out.iter_mut().zip(&self.places) {
            *out = scratch[place as usize];
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn add_dense(features: &[[f32; BLOCK]], coefficients: &[f32], offset: &[f64], field: &mut [f64]) {
    let blocks = field.chunks_mut(BLOCK).zip(offset.chunks(BLOCK));
    for ((field, offset), features) in blocks.zip(features.chunks_exact(coefficients.len())) {
        let mut sum = [0.0_f32; BLOCK];
        for (feature, coefficient) in features.iter().zip(coefficients) {
            for i in 0..BLOCK {
                sum[i] += coefficient * feature[i];
            }
        }
        for ((out, offset), sum) in field.iter_mut().zip(offset).zip(&sum) {
            *out = offset + f64::from(*sum);
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn correlate_dense(features: &[[f32; BLOCK]], weights: &[f64], out: &mut [f64]) {
    let mut singles = vec![0.0_f32; weights.len().next_multiple_of(BLOCK)];
    // Subnormal numbers would slow the processor down.
    for (single, &weight) in singles.iter_mut().zip(weights) {
        *single = if weight.abs() > 1e-25 {
            weight as f32
        } else {
            0.0
        };
    }
    let mut sums = vec![[0.0_f32; 8]; out.len()];
    let blocks = features.chunks_exact(out.len());
    for (block, w) in blocks.zip(singles.as_chunks::<BLOCK>().0) {
        for (sum, f) in sums.iter_mut().zip(block) {
            let pair = |i: usize| f[i] * w[i] + f[i + 8] * w[i + 8];
            *sum = std::array::from_fn(|i| sum[i] + (pair(i) + pair(i + 16)));
        }
    }
    for (out, sum) in out.iter_mut().zip(&sums) {
        *out = dot(sum, &[1.0; 8]);
    }
}
