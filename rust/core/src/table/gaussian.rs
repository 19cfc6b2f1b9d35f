//! The posterior of the field under a quadratic likelihood.
//!
//! Given free row and column effects with a flat prior, that likelihood is a product over cells.
//! So the cells' own effects integrate out one by one, then each row's coefficients, and only the
//! columns and the shared features need a dense factorisation.

use std::sync::Arc;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use multiversion::multiversion;

use super::sites::Sites;
use crate::checkerboard::sum;
use crate::scaling::vector::{add_scaled, dot, solve_lower, solve_upper};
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

/// The likelihood once each cell's own effect is integrated out.
struct Cells {
    /// A cell's value is `kept` times the rest of the field, plus `pull`, plus `noise` × N(0, 1).
    kept: Vec<f64>,
    pull: Vec<f64>,
    noise: Vec<f64>,
    /// The curvature and the slope at 0 with which each cell sees the rest of the field.
    weight: Vec<f64>,
    score: Vec<f64>,
    log_fit: f64,
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn integrate_cells(prior: &Prior, sites: &Sites, sd: f64) -> Cells {
    let count = prior.spreads.len();
    let (mut kept, mut pull, mut noise) = (vec![0.0; count], vec![0.0; count], vec![0.0; count]);
    let (mut weight, mut score, mut fit) = (vec![0.0; count], vec![0.0; count], vec![0.0; count]);
    let (mass, slope, at) = (
        &sites.mass[..count],
        &sites.slope[..count],
        &sites.field[..count],
    );
    for c in 0..count {
        let (curvature, variance) = (sites.size * mass[c], (sd * prior.spreads[c]).powi(2));
        let w = 1.0 / (1.0 + variance * curvature);
        (kept[c], weight[c], score[c]) = (w, w * curvature, w * (slope[c] + curvature * at[c]));
        (pull[c], noise[c]) = (variance * score[c], (variance * w).sqrt());
        let at_zero = (slope[c] + 0.5 * curvature * at[c]) * at[c];
        fit[c] = 0.5 * ln(w) + w * (0.5 * variance * slope[c] * slope[c] - at_zero);
    }
    Cells {
        kept,
        pull,
        noise,
        weight,
        score,
        log_fit: sum(&fit),
    }
}

/// For each row, functions of the column whose coefficients are independent with variance 1.
struct Rows {
    basis: Vec<f64>,
    /// The means of those coefficients when the shared ones are 0.
    means: Vec<f64>,
    /// The coefficient of each function on its own curve.
    scales: Vec<f64>,
    log_volume: f64,
}

/// Gram-Schmidt on a constant and the `curves`, in the inner product of the posterior precision.
#[multiversion(targets("x86_64+avx2+fma"))]
fn integrate_rows(prior: &Prior, cells: &Cells, curves: &[f64], curve_sd: &[f64]) -> Rows {
    let (width, per_row) = (prior.width, prior.per_row());
    let mut basis = vec![0.0; cells.weight.len() * per_row];
    let (mut means, mut scales, mut log_volume) = (Vec::new(), Vec::new(), 0.0);
    // The standardised coefficients of each function carry the prior's share of the product.
    let (mut tails, mut weighted) = (vec![0.0; per_row * per_row], vec![0.0; width]);
    for (j, functions) in basis.chunks_exact_mut(per_row * width).enumerate() {
        let (weight, score) = (&cells.weight[j * width..], &cells.score[j * width..]);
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
            function.iter_mut().chain(tail).for_each(|x| *x *= scale);
            log_volume += ln(scale);
            scales.push(if i == 0 {
                scale
            } else {
                scale * curve_sd[i - 1]
            });
            means.push(dot(function, score));
        }
    }
    Rows {
        basis,
        means,
        scales,
        log_volume,
    }
}

/// The likelihood of the shared coefficients, once the cells and the rows are integrated out.
struct Reduced {
    /// What it was made for: the log standard deviations of cells and curves, and the scores.
    log_sd: Vec<f64>,
    scores: Vec<f64>,
    cells: Cells,
    rows: Rows,
    /// Only the lower triangle is filled.
    curvature: Mat<f64>,
    slope: Vec<f64>,
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn reduce(prior: &Prior, sites: &Sites, log_sd: &[f64], scores: &[f64]) -> Reduced {
    let sd: Vec<f64> = log_sd.iter().map(|s| s.exp()).collect();
    let cells = integrate_cells(prior, sites, sd[0]);
    let rows = integrate_rows(prior, &cells, &[&prior.curves, scores].concat(), &sd[1..]);
    let (count, width, free, shared) = (
        prior.spreads.len(),
        prior.width,
        prior.free.len(),
        prior.shared(),
    );

    let (mut curvature, mut slope) = (Mat::zeros(shared, shared), vec![0.0; shared]);
    prior.correlate(&cells.weight, &mut slope[..free]);
    (0..free).for_each(|h| curvature[(h, h)] = slope[h]);
    let mut scaled = vec![0.0; prior.features.len()];
    for (k, scaled) in scaled.chunks_exact_mut(count).enumerate() {
        multiply(scaled, &cells.weight, &prior.features[k * count..]);
        prior.correlate(scaled, &mut slope[..free]);
        (0..free).for_each(|h| curvature[(free + k, h)] = slope[h]);
    }
    let tables = |values| MatRef::from_column_major_slice(values, count, shared - free).transpose();
    add_lower(
        curvature.get_mut(free.., free..),
        1.0,
        tables(&scaled),
        tables(&prior.features),
    );
    prior.correlate(&cells.score, &mut slope);

    // What the rows' own coefficients can explain is taken off.
    let (mut links, mut weighted) = (Mat::zeros(shared, rows.means.len()), vec![0.0; width]);
    for (i, (function, mean)) in rows.basis.chunks_exact(width).zip(&rows.means).enumerate() {
        let start = i / prior.per_row() * width;
        multiply(&mut weighted, &cells.weight[start..], function);
        let (columns, features) = links.col_as_slice_mut(i).split_at_mut(free);
        columns
            .iter_mut()
            .zip(&prior.free)
            .for_each(|(link, &h)| *link = weighted[h]);
        for (link, feature) in features.iter_mut().zip(prior.features.chunks_exact(count)) {
            *link = dot(&weighted, &feature[start..]);
        }
        add_scaled(&mut slope, -mean, links.col_as_slice(i));
    }
    add_lower(curvature.as_mut(), -1.0, links.as_ref(), links.as_ref());
    Reduced {
        log_sd: log_sd.to_vec(),
        scores: scores.to_vec(),
        cells,
        rows,
        curvature,
        slope,
    }
}

/// Adds the lower triangle of `factor` A Bᵀ.
fn add_lower(out: MatMut<f64>, factor: f64, a: MatRef<f64>, b: MatRef<f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(
        out,
        lower,
        Accum::Add,
        a,
        full,
        b.transpose(),
        full,
        factor,
        Par::Seq,
    );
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
        solve_lower(factor.as_ref(), &mut mean);
        let log_pivots: f64 = (0..mean.len()).map(|k| ln(factor[(k, k)])).sum();
        let log_fit = reduced.cells.log_fit
            + 0.5 * (dot(&reduced.rows.means, &reduced.rows.means) + dot(&mean, &mean));
        let log_volume = reduced.rows.log_volume - log_pivots - outer.iter().sum::<f64>();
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
        let Reduced { cells, rows, .. } = &*self.reduced;
        let shared = (0..prior.shared()).map(|k| self.factor[(k, k)].recip());
        shared
            .chain(rows.scales.iter().chain(&cells.noise).copied())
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
    let Reduced { cells, rows, .. } = &*gaussian.reduced;
    let (width, per_row) = (prior.width, prior.per_row());
    let (by_row, by_cell) = z[prior.shared()..].split_at(rows.means.len());
    let mut shared = gaussian.mean.clone();
    add_scaled(&mut shared, 1.0, z);
    solve_upper(gaussian.factor.as_ref(), &mut shared);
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
        multiply(&mut line, &cells.weight[j * width..], row);
        for (i, z) in by_row.iter().enumerate().skip(j * per_row).take(per_row) {
            let function = &rows.basis[i * width..];
            add_scaled(row, rows.means[i] + z - dot(&line, function), function);
        }
    }
    let terms = cells
        .kept
        .iter()
        .zip(&cells.pull)
        .zip(cells.noise.iter().zip(by_cell));
    for (value, ((kept, pull), (noise, z))) in field.iter_mut().zip(terms) {
        *value = kept * *value + pull + noise * z;
    }
    field
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn gather(gaussian: &Gaussian, prior: &Prior, gradient: &[f64]) -> Vec<f64> {
    let Reduced { cells, rows, .. } = &*gaussian.reduced;
    let (width, per_row) = (prior.width, prior.per_row());
    let (mut out, mut rest) = (vec![0.0; prior.dimension()], vec![0.0; gradient.len()]);
    let (shared, others) = out.split_at_mut(prior.shared());
    let (by_row, by_cell) = others.split_at_mut(rows.means.len());
    multiply(by_cell, &cells.noise, gradient);
    multiply(&mut rest, &cells.kept, gradient);
    let mut line = vec![0.0; width];
    for (j, row) in rest.chunks_exact_mut(width).enumerate() {
        line.fill(0.0);
        for (i, out) in by_row
            .iter_mut()
            .enumerate()
            .skip(j * per_row)
            .take(per_row)
        {
            *out = dot(row, &rows.basis[i * width..]);
            add_scaled(&mut line, *out, &rows.basis[i * width..]);
        }
        for ((value, line), weight) in row.iter_mut().zip(&line).zip(&cells.weight[j * width..]) {
            *value -= weight * line;
        }
    }
    prior.correlate(&rest, shared);
    solve_lower(gaussian.factor.as_ref(), shared);
    out
}
