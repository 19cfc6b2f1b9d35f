//! The pass over the rows: their likelihood, a component and a scale for each, and their sums.

use std::f64::consts::{LN_2, LOG2_E};

use multiversion::multiversion;
use rand::RngExt;

use super::data::{BLOCK, Data};
use super::lanes::exp2;
use super::model::{Component, Model, start};
use super::{NODE_WEIGHTS, NODES, scales, triangle};
use crate::numeric::variates::Stream;
use crate::numeric::{dot, ln};

type Block = [f32; BLOCK];

/// A live component in single precision, with its regressions divided by their sds. Its
/// logarithms are to base 2.
struct Standardised {
    index: usize,
    coefficients: Vec<f32>,
    roots: Vec<f32>,
    /// The terms of the log density at each scale that are the same for all rows.
    offsets: [f32; NODES],
    /// With a last entry of 0, for a gap.
    log_probabilities: Vec<f32>,
}

impl Standardised {
    fn new(
        index: usize,
        component: &Component,
        scales: &[f64; NODES],
        of_scale: &[f64; NODES],
    ) -> Self {
        let width = component.precisions.len();
        let (mut coefficients, mut roots) = (Vec::with_capacity(start(width)), vec![0.0; width]);
        let (mut determinant, mut skew) = (1.0, 0.0);
        for (j, precision) in component.precisions.iter().enumerate() {
            let (root, regression) = (precision.sqrt(), component.regression(j));
            coefficients.extend(regression.iter().map(|b| (b * root) as f32));
            roots[j] = root as f32;
            determinant *= root;
            skew += precision * regression[1].powi(2);
        }
        let own = component.log_weight + ln(determinant);
        let offsets = std::array::from_fn(|m| {
            let w = scales[m];
            (LOG2_E * (own + of_scale[m] - 0.5 * skew * (w - 1.0).powi(2) / w)) as f32
        });
        let logs = component
            .probabilities
            .iter()
            .map(|&p| (LOG2_E * ln(p.max(1e-300))) as f32);
        Self {
            index,
            coefficients,
            roots,
            offsets,
            log_probabilities: logs.chain([0.0]).collect(),
        }
    }
}

/// What one pass finds, for each of the rows that it covers and the padding after them.
#[derive(Default)]
pub struct Assignment {
    /// The warped scores, by columns.
    pub values: Vec<f32>,
    /// The component × `NODES` + the scale.
    pub labels: Vec<u16>,
    /// The log density of each row's scores, up to a constant.
    pub log_densities: Vec<f64>,
    pub log_likelihood: f64,
}

/// Writes a component's log density at each of its scales, given the sum of the `levels`' logs.
#[multiversion(targets("x86_64+avx2+fma"))]
fn log_fits(
    component: &Standardised,
    z: &[Block],
    levels: &Block,
    by_scale: &[[f32; 2]; NODES],
    fits: &mut [Block],
) {
    let [mut square, mut skew] = [[0.0_f32; BLOCK]; 2];
    for (j, (own, &root)) in z.iter().zip(&component.roots).enumerate() {
        let b = &component.coefficients[start(j)..start(j + 1)];
        let (intercept, lean, mut residual) = (b[0], b[1], [0.0; BLOCK]);
        for i in 0..BLOCK {
            residual[i] = own[i] * root - intercept;
        }
        for (&slope, earlier) in b[2..].iter().zip(z) {
            for i in 0..BLOCK {
                residual[i] -= slope * earlier[i];
            }
        }
        for i in 0..BLOCK {
            square[i] += residual[i] * residual[i];
            skew[i] += residual[i] * lean;
        }
    }
    for ((fit, &[by_square, by_skew]), &offset) in
        fits.iter_mut().zip(by_scale).zip(&component.offsets)
    {
        for i in 0..BLOCK {
            fit[i] = (offset + levels[i]) + (square[i] * by_square + skew[i] * by_skew);
        }
    }
}

/// Picks one of the log `fits` of each row, at its uniform `level`, and replaces its Jacobian
/// in `logs` by its log density.
#[multiversion(targets("x86_64+avx2+fma"))]
fn choose(fits: &mut [Block], level: &Block, logs: &mut [f64; BLOCK]) -> Block {
    let (mut top, mut total, mut chosen) = ([f32::MIN; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
    for fit in fits.iter() {
        for i in 0..BLOCK {
            top[i] = if fit[i] > top[i] { fit[i] } else { top[i] };
        }
    }
    for fit in fits.iter_mut() {
        for i in 0..BLOCK {
            total[i] += exp2::<true>(fit[i] - top[i]);
        }
        *fit = total;
    }
    for i in 0..BLOCK {
        logs[i] = LN_2 * f64::from(top[i]) + ln(f64::from(total[i]) * logs[i]);
        total[i] *= level[i];
    }
    // Counted in integers, this loop is compiled across the fits and not across the rows.
    for sums in &fits[..fits.len() - 1] {
        for i in 0..BLOCK {
            chosen[i] += if sums[i] <= total[i] { 1.0 } else { 0.0 };
        }
    }
    chosen
}

impl Assignment {
    /// Warps the first `rows` rows of `scores`, and draws their labels under `model`.
    pub fn renew(
        &mut self,
        data: &Data,
        scores: &[f32],
        rows: usize,
        model: &Model,
        rng: &mut Stream,
    ) {
        self.values.resize(scores.len(), 0.0);
        self.labels.resize(data.stride, 0);
        self.log_densities.clear();
        self.log_densities.resize(rows.next_multiple_of(BLOCK), 1.0);
        let columns = self
            .values
            .chunks_mut(data.stride.max(1))
            .zip(scores.chunks(data.stride.max(1)));
        for ((values, scores), warp) in columns.zip(&model.warps) {
            for ((z, jacobian), &score) in
                values.iter_mut().zip(&mut self.log_densities).zip(scores)
            {
                let (value, slope) = warp.apply(score.into());
                (*z, *jacobian) = (value as f32, *jacobian * slope);
            }
        }
        self.relabel(data, rows, model, rng);
        self.log_likelihood = dot(&self.log_densities[..rows], &data.weights);
    }

    /// Draws the labels of values that are warped already. The log densities are then right only
    /// if they held the warps' Jacobians.
    pub fn relabel(&mut self, data: &Data, rows: usize, model: &Model, rng: &mut Stream) {
        let scales = scales(model.tail);
        let by_scale = scales.map(|w| [-0.5, w - 1.0].map(|x| (LOG2_E * x / w) as f32));
        let of_scale = std::array::from_fn(|m| {
            ln(NODE_WEIGHTS[m]) - 0.5 * data.width() as f64 * ln(scales[m])
        });
        let components = model.components.iter().enumerate().filter(|(_, c)| c.live);
        let live: Vec<_> = components
            .map(|(k, c)| Standardised::new(k, c, &scales, &of_scale))
            .collect();
        let mut z: Vec<Block> = vec![[0.0; BLOCK]; data.width()];
        let mut fits: Vec<Block> = vec![[0.0; BLOCK]; live.len() * NODES];
        for first in (0..rows).step_by(BLOCK) {
            for (j, z) in z.iter_mut().enumerate() {
                z.copy_from_slice(&self.values[j * data.stride + first..][..BLOCK]);
            }
            for (component, fits) in live.iter().zip(fits.chunks_exact_mut(NODES)) {
                let mut levels = [0.0; BLOCK];
                for category in &data.categories {
                    for (sum, &code) in levels.iter_mut().zip(&category.codes[first..]) {
                        *sum += component.log_probabilities[code as usize];
                    }
                }
                log_fits(component, &z, &levels, &by_scale, fits);
            }
            let mut level = [0.0; BLOCK];
            level.iter_mut().for_each(|level| *level = rng.random());
            let logs = &mut self.log_densities[first..].as_chunks_mut().0[0];
            for (label, term) in self.labels[first..]
                .iter_mut()
                .zip(choose(&mut fits, &level, logs))
            {
                let term = usize::from(term as u16);
                *label = (live[term / NODES].index * NODES + term % NODES) as u16;
            }
        }
    }
}

/// The sufficient statistics of one component.
#[derive(Clone)]
pub struct Sums {
    pub count: f64,
    /// The packed lower triangle of Σ x xᵀ / w, where x = (1, w - 1, z).
    pub gram: Vec<f64>,
    /// The count of each level, and then of the gaps.
    pub levels: Vec<f64>,
}

/// A component's rows are gathered so many at a time.
const CHUNK: usize = 128;

#[multiversion(targets("x86_64+avx2+fma"))]
fn add_products(x: &[[f64; CHUNK]], length: usize, gram: &mut [f64]) {
    for (a, first) in x.iter().enumerate() {
        for (entry, second) in gram[triangle(a)..].iter_mut().zip(&x[..=a]) {
            *entry += dot(&first[..length], second);
        }
    }
}

/// The statistics of every component, from the first rows, which have these `weights`.
pub fn sums(data: &Data, assignment: &Assignment, weights: &[f64], model: &Model) -> Vec<Sums> {
    let (size, scales) = (data.width() + 2, scales(model.tail));
    let empty = Sums {
        count: 0.0,
        gram: Vec::new(),
        levels: Vec::new(),
    };
    let mut all = vec![empty; model.components.len()];
    let mut members = vec![Vec::new(); all.len()];
    let mut x = vec![[0.0; CHUNK]; size];
    let mut flush = |sums: &mut Sums, members: &mut Vec<usize>| {
        sums.gram.resize(triangle(size), 0.0);
        sums.levels.resize(data.levels + 1, 0.0);
        for (i, &row) in members.iter().enumerate() {
            let (w, weight) = (
                scales[assignment.labels[row] as usize % NODES],
                weights[row],
            );
            x[0][i] = (weight / w).sqrt();
            x[1][i] = x[0][i] * (w - 1.0);
            sums.count += weight;
            for category in &data.categories {
                sums.levels[category.codes[row] as usize] += weight;
            }
        }
        let (own, values) = x.split_at_mut(2);
        for (x, column) in values.iter_mut().zip(assignment.values.chunks(data.stride)) {
            for ((x, root), &row) in x.iter_mut().zip(&own[0]).zip(members.iter()) {
                *x = root * f64::from(column[row]);
            }
        }
        add_products(&x, members.len(), &mut sums.gram);
        members.clear();
    };
    for (row, &label) in assignment.labels[..weights.len()].iter().enumerate() {
        let k = label as usize / NODES;
        members[k].push(row);
        if members[k].len() == CHUNK {
            flush(&mut all[k], &mut members[k]);
        }
    }
    for (sums, members) in all
        .iter_mut()
        .zip(&mut members)
        .filter(|pair| !pair.1.is_empty())
    {
        flush(sums, members);
    }
    all
}
