//! The posterior of the field under a quadratic likelihood.
//!
//! Given free row and column effects with a flat prior, that likelihood is a product over cells.
//! So the cells' own effects integrate out one by one, then each row's coefficients, and only the
//! columns and the shared features need a dense factorisation.

use std::sync::Arc;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par, Side};
use multiversion::multiversion;

use super::sites::Sites;
use crate::scaling::vector::{add_scaled, dot};
use crate::weights::ln;

/// The field is a sum of independent normal terms of mean 0.
///
/// Their log standard deviations are `base + design × hyper`, for standard normal hyperparameters:
/// first of the cells, then of each curve, then of each feature.
#[derive(Clone, Default)]
pub struct Prior {
    pub width: usize,
    /// Each cell has an effect of its own, with this multiple of the cells' standard deviation.
    pub spreads: Vec<f64>,
    /// Functions of the column, of which every row has its own multiples.
    pub curves: Vec<f64>,
    /// Whether there is one more curve, whose values, the scores, are `width` more hyperparameters.
    /// The last column of `design` then scales that curve and nothing else.
    pub latent: bool,
    /// Whole tables, one after another.
    pub features: Vec<f64>,
    /// The columns with an effect: all but one of each connected block of possible cells.
    pub free: Vec<usize>,
    pub base: Vec<f64>,
    pub design: Vec<f64>,
}

impl Prior {
    /// The hyperparameters that set standard deviations.
    pub fn scales(&self) -> usize {
        self.design.len() / self.base.len()
    }

    pub fn hypers(&self) -> usize {
        self.scales() + usize::from(self.latent) * self.width
    }

    /// How fast the log standard deviation of the latent curve grows with the last scale.
    pub fn latent_loading(&self) -> f64 {
        self.design[self.per_row() * self.scales() - 1]
    }

    /// The coefficients of one row: its effect, and its multiples of the curves.
    fn per_row(&self) -> usize {
        1 + self.curves.len() / self.width + usize::from(self.latent)
    }

    fn shared(&self) -> usize {
        self.free.len() + self.features.len() / self.spreads.len()
    }

    /// The number of standard coordinates: shared ones, those of the rows, those of the cells.
    pub fn dimension(&self) -> usize {
        self.shared() + self.spreads.len() / self.width * self.per_row() + self.spreads.len()
    }

    /// Writes the inner products of a table with the free columns and with the features.
    #[inline(always)]
    fn correlate(&self, table: &[f64], out: &mut [f64]) {
        let mut totals = vec![0.0; self.width];
        table
            .chunks_exact(self.width)
            .for_each(|row| add_scaled(&mut totals, 1.0, row));
        let (columns, features) = out.split_at_mut(self.free.len());
        columns
            .iter_mut()
            .zip(&self.free)
            .for_each(|(out, &h)| *out = totals[h]);
        for (out, feature) in features
            .iter_mut()
            .zip(self.features.chunks_exact(table.len()))
        {
            *out = dot(feature, table);
        }
    }
}

/// What is left once the effects of the cells and the coefficients of the rows are integrated out.
struct Reduced {
    /// Of the cells and the curves.
    log_sd: Vec<f64>,
    scores: Vec<f64>,
    /// A cell's value is `kept` times the rest of the field, plus `pull`, plus `noise` times N(0, 1).
    kept: Vec<f64>,
    pull: Vec<f64>,
    noise: Vec<f64>,
    /// The precision with which each cell sees the rest of the field.
    weight: Vec<f64>,
    /// For each row, functions whose coefficients are independent with variance 1, and their means.
    basis: Vec<f64>,
    means: Vec<f64>,
    /// The coefficient of each of those functions on its own curve.
    row_scales: Vec<f64>,
    /// The likelihood of the shared coefficients.
    curvature: Mat<f64>,
    slope: Vec<f64>,
    log_fit: f64,
    log_volume: f64,
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn reduce(prior: &Prior, sites: &Sites, log_sd: &[f64], scores: &[f64]) -> Reduced {
    let (cells, width, per_row, shared) = (
        prior.spreads.len(),
        prior.width,
        prior.per_row(),
        prior.shared(),
    );
    let sd: Vec<f64> = log_sd.iter().map(|s| s.exp()).collect();
    let (mut kept, mut pull, mut noise) = (vec![0.0; cells], vec![0.0; cells], vec![0.0; cells]);
    let (mut weight, mut score, mut fit) = (vec![0.0; cells], vec![0.0; cells], vec![0.0; cells]);
    add_scaled(&mut noise, sd[0], &prior.spreads);
    let (mass, slope, at) = (
        &sites.mass[..cells],
        &sites.slope[..cells],
        &sites.field[..cells],
    );
    for c in 0..cells {
        let (curvature, variance) = (sites.size * mass[c], noise[c] * noise[c]);
        let w = 1.0 / (1.0 + variance * curvature);
        (kept[c], weight[c], score[c]) = (w, w * curvature, w * (slope[c] + curvature * at[c]));
        (pull[c], noise[c]) = (variance * score[c], noise[c] * w.sqrt());
        let at_zero = (slope[c] + 0.5 * curvature * at[c]) * at[c];
        fit[c] = 0.5 * ln(w) + w * (0.5 * variance * slope[c] * slope[c] - at_zero);
    }

    let count = cells / width * per_row;
    let (mut basis, mut means) = (vec![0.0; count * width], vec![0.0; count]);
    let (mut links, mut weighted) = (vec![0.0; count * shared], vec![0.0; width]);
    let (curve_sd, mut log_volume) = (&sd[1..], 0.0);
    let mut row_scales = Vec::with_capacity(count);
    let curves = [&prior.curves, scores].concat();
    // Gram-Schmidt, in the inner product of the posterior precision. `tails` holds the standardised
    // coefficients of each function, which carry the prior's share of that product.
    let mut tails = vec![0.0; per_row * per_row];
    for (j, (functions, weight)) in basis
        .chunks_exact_mut(per_row * width)
        .zip(weight.chunks_exact(width))
        .enumerate()
    {
        tails.fill(0.0);
        for i in 0..per_row {
            let (done, rest) = functions.split_at_mut(i * width);
            let (done_tails, rest_tails) = tails.split_at_mut(i * per_row);
            let (function, tail) = (&mut rest[..width], &mut rest_tails[..per_row]);
            if i == 0 {
                function.fill(1.0);
            } else {
                add_scaled(function, curve_sd[i - 1], &curves[(i - 1) * width..]);
                tail[i] = 1.0;
            }
            for (other, other_tail) in done
                .chunks_exact(width)
                .zip(done_tails.chunks_exact(per_row))
            {
                multiply(&mut weighted, weight, function);
                let overlap = dot(&weighted, other) + dot(tail, other_tail);
                add_scaled(function, -overlap, other);
                add_scaled(tail, -overlap, other_tail);
            }
            multiply(&mut weighted, weight, function);
            let scale = (dot(&weighted, function) + dot(tail, tail)).sqrt().recip();
            for part in [&mut *function, tail, &mut weighted] {
                part.iter_mut().for_each(|x| *x *= scale);
            }
            log_volume += ln(scale);
            row_scales.push(if i == 0 {
                scale
            } else {
                scale * curve_sd[i - 1]
            });
            means[j * per_row + i] = dot(function, &score[j * width..]);
            let (columns, features) =
                links[(j * per_row + i) * shared..][..shared].split_at_mut(prior.free.len());
            columns
                .iter_mut()
                .zip(&prior.free)
                .for_each(|(link, &h)| *link = weighted[h]);
            for (link, feature) in features.iter_mut().zip(prior.features.chunks_exact(cells)) {
                *link = dot(&weighted, &feature[j * width..]);
            }
        }
    }

    let (mut curvature, mut slope) = (Mat::zeros(shared, shared), vec![0.0; shared]);
    let free = prior.free.len();
    prior.correlate(&weight, &mut slope);
    (0..free).for_each(|h| curvature[(h, h)] = slope[h]);
    let mut scaled = prior.features.clone();
    for (k, feature) in scaled.chunks_exact_mut(cells).enumerate() {
        feature
            .iter_mut()
            .zip(&weight)
            .for_each(|(x, weight)| *x *= weight);
        prior.correlate(feature, &mut slope[..free]);
        (0..free).for_each(|h| curvature[(free + k, h)] = slope[h]);
    }
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let tables = |values| MatRef::from_column_major_slice(values, cells, shared - free);
    let (corner, left) = (
        curvature.get_mut(free.., free..),
        tables(&scaled).transpose(),
    );
    matmul(
        corner,
        lower,
        Accum::Add,
        left,
        full,
        tables(&prior.features),
        full,
        1.0,
        Par::Seq,
    );
    let linked = MatRef::from_column_major_slice(&links, shared, count);
    matmul(
        &mut curvature,
        lower,
        Accum::Add,
        linked,
        full,
        linked.transpose(),
        full,
        -1.0,
        Par::Seq,
    );
    prior.correlate(&score, &mut slope);
    for (i, mean) in means.iter().enumerate() {
        add_scaled(&mut slope, -mean, &links[i * shared..]);
    }
    let log_fit = fit.iter().sum::<f64>() + 0.5 * dot(&means, &means);
    let (log_sd, scores) = (log_sd.to_vec(), scores.to_vec());
    Reduced {
        log_sd,
        scores,
        kept,
        pull,
        noise,
        weight,
        basis,
        means,
        row_scales,
        curvature,
        slope,
        log_fit,
        log_volume,
    }
}

#[inline(always)]
fn multiply(out: &mut [f64], a: &[f64], b: &[f64]) {
    out.iter_mut()
        .zip(a.iter().zip(b))
        .for_each(|(out, (a, b))| *out = a * b);
}

/// The approximate posterior of the field at one value of the hyperparameters.
pub struct Gaussian {
    reduced: Arc<Reduced>,
    /// Cholesky's factor of the shared coefficients' precision, and their standardised mean.
    factor: Mat<f64>,
    mean: Vec<f64>,
    /// The logarithm of the normalising constant is the sum of these two.
    pub log_fit: f64,
    pub log_volume: f64,
}

impl Gaussian {
    /// `near` is another on the same sites, whose work is reused if only the features' spreads differ.
    pub fn new(prior: &Prior, sites: &Sites, hyper: &[f64], near: Option<&Self>) -> Option<Self> {
        let (scales, scores) = hyper.split_at(prior.scales());
        let log_sd = |k: usize| prior.base[k] + dot(scales, &prior.design[k * scales.len()..]);
        let log_sd: Vec<f64> = (0..prior.base.len()).map(log_sd).collect();
        let (inner, outer) = log_sd.split_at(prior.per_row());
        let reduced = match near {
            Some(near) if near.reduced.log_sd == inner && near.reduced.scores == scores => {
                near.reduced.clone()
            }
            _ => Arc::new(reduce(prior, sites, inner, scores)),
        };
        let (mut precision, mut mean) = (reduced.curvature.clone(), reduced.slope.clone());
        for (k, log_sd) in (prior.free.len()..).zip(outer) {
            precision[(k, k)] += (-2.0 * log_sd).exp();
        }
        let factor = precision.llt(Side::Lower).ok()?.L().to_owned();
        forward(&factor, &mut mean);
        let log_pivots: f64 = (0..mean.len()).map(|k| ln(factor[(k, k)])).sum();
        let log_fit = reduced.log_fit + 0.5 * dot(&mean, &mean);
        let log_volume = reduced.log_volume - log_pivots - outer.iter().sum::<f64>();
        (log_fit + log_volume).is_finite().then_some(Self {
            reduced,
            factor,
            mean,
            log_fit,
            log_volume,
        })
    }

    /// The log of how far each standard coordinate moves its own coefficient.
    pub fn log_scales(&self, prior: &Prior) -> Vec<f64> {
        let Reduced {
            noise, row_scales, ..
        } = &*self.reduced;
        let shared = (0..prior.shared()).map(|k| self.factor[(k, k)].recip());
        shared
            .chain(row_scales.iter().chain(noise).copied())
            .map(ln)
            .collect()
    }

    /// The field at standard coordinates `z`.
    pub fn field(&self, prior: &Prior, z: &[f64]) -> Vec<f64> {
        spread(self, prior, z)
    }

    /// Turns a gradient in the field into that in the standard coordinates.
    pub fn pull_back(&self, prior: &Prior, gradient: &[f64]) -> Vec<f64> {
        gather(self, prior, gradient)
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn spread(gaussian: &Gaussian, prior: &Prior, z: &[f64]) -> Vec<f64> {
    let (reduced, width, per_row) = (&gaussian.reduced, prior.width, prior.per_row());
    let (by_row, by_cell) = z[prior.shared()..].split_at(reduced.means.len());
    let mut shared = gaussian.mean.clone();
    add_scaled(&mut shared, 1.0, z);
    for k in (0..shared.len()).rev() {
        let column = gaussian.factor.col_as_slice(k);
        shared[k] = (shared[k] - dot(&column[k + 1..], &shared[k + 1..])) / column[k];
    }
    let mut line = vec![0.0; width];
    prior
        .free
        .iter()
        .zip(&shared)
        .for_each(|(&h, &effect)| line[h] = effect);
    let mut field = line.repeat(by_cell.len() / width);
    for (feature, &coefficient) in prior
        .features
        .chunks_exact(by_cell.len())
        .zip(&shared[prior.free.len()..])
    {
        add_scaled(&mut field, coefficient, feature);
    }
    for (j, row) in field.chunks_exact_mut(width).enumerate() {
        multiply(&mut line, &reduced.weight[j * width..], row);
        for i in j * per_row..(j + 1) * per_row {
            let function = &reduced.basis[i * width..];
            add_scaled(
                row,
                reduced.means[i] + by_row[i] - dot(&line, function),
                function,
            );
        }
    }
    let terms = reduced
        .kept
        .iter()
        .zip(&reduced.pull)
        .zip(reduced.noise.iter().zip(by_cell));
    for (value, ((kept, pull), (noise, z))) in field.iter_mut().zip(terms) {
        *value = kept * *value + pull + noise * z;
    }
    field
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn gather(gaussian: &Gaussian, prior: &Prior, gradient: &[f64]) -> Vec<f64> {
    let (reduced, width, per_row) = (&gaussian.reduced, prior.width, prior.per_row());
    let (mut out, mut rest) = (vec![0.0; prior.dimension()], vec![0.0; gradient.len()]);
    let (shared, others) = out.split_at_mut(prior.shared());
    let (by_row, by_cell) = others.split_at_mut(reduced.means.len());
    multiply(by_cell, &reduced.noise, gradient);
    multiply(&mut rest, &reduced.kept, gradient);
    let mut line = vec![0.0; width];
    for (j, row) in rest.chunks_exact_mut(width).enumerate() {
        line.fill(0.0);
        for (i, out) in by_row
            .iter_mut()
            .enumerate()
            .skip(j * per_row)
            .take(per_row)
        {
            *out = dot(row, &reduced.basis[i * width..]);
            add_scaled(&mut line, *out, &reduced.basis[i * width..]);
        }
        for ((value, line), weight) in row.iter_mut().zip(&line).zip(&reduced.weight[j * width..]) {
            *value -= weight * line;
        }
    }
    prior.correlate(&rest, shared);
    forward(&gaussian.factor, shared);
    out
}

/// Solves L x = b in place.
#[inline(always)]
fn forward(factor: &Mat<f64>, x: &mut [f64]) {
    for k in 0..x.len() {
        let column = factor.col_as_slice(k);
        x[k] /= column[k];
        let pivot = x[k];
        add_scaled(&mut x[k + 1..], -pivot, &column[k + 1..]);
    }
}
