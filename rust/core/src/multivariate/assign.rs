//! The pass over the rows: their likelihood, a component and a scale for each, and their sums.

use multiversion::multiversion;
use rand::RngExt;

use super::data::{BLOCK, Data};
use super::model::{Component, Model, start};
use super::{NODE_WEIGHTS, NODES, scales, triangle};
use crate::numeric::variates::Stream;
use crate::numeric::{dot, ln};

type Lanes = [f32; BLOCK];

/// e to a power of at most 0, to five digits, in a form that vectorises.
#[inline(always)]
pub fn exp32(x: f32) -> f32 {
    // Adding ROUND leaves the nearest integer in the low bits.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    let x = if x > -80.0 { x } else { -80.0 };
    let rounded = x * std::f32::consts::LOG2_E + ROUND;
    let r = x - (rounded - ROUND) * std::f32::consts::LN_2;
    let high = 1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0));
    let series = (1.0 + r) + r * r * (0.5 + r * high);
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

/// A live component in single precision, with its regressions divided by their sds.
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
    fn new(index: usize, component: &Component, scales: &[f64; NODES]) -> Self {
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
        let offsets = std::array::from_fn(|m| {
            let (w, own) = (
                scales[m],
                component.log_weight + ln(determinant * NODE_WEIGHTS[m]),
            );
            (own - 0.5 * (width as f64 * ln(w) + skew * (w - 1.0).powi(2) / w)) as f32
        });
        let logs = component
            .probabilities
            .iter()
            .map(|&p| ln(p.max(1e-300)) as f32);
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
        self.log_densities.resize(data.stride, 0.0);
        pass(self, data, scores, rows, model, rng);
        self.log_likelihood = dot(&self.log_densities[..rows], &data.weights);
    }
}

/// Writes a component's log density at each of its scales, given the sum of the `levels`' logs.
#[multiversion(targets("x86_64+avx2+fma"))]
fn log_fits(
    component: &Standardised,
    z: &[Lanes],
    levels: &Lanes,
    by_scale: &[[f32; 2]; NODES],
    fits: &mut [Lanes],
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

/// Picks one of the log `fits` of each row, at its uniform `level`, and writes their log sum.
#[multiversion(targets("x86_64+avx2+fma"))]
fn choose(
    fits: &mut [Lanes],
    level: &Lanes,
    jacobian: &[f64; BLOCK],
    logs: &mut [f64; BLOCK],
) -> [u32; BLOCK] {
    let (mut top, mut total, mut chosen) = ([f32::MIN; BLOCK], [0.0; BLOCK], [0; BLOCK]);
    for fit in fits.iter() {
        for i in 0..BLOCK {
            top[i] = if fit[i] > top[i] { fit[i] } else { top[i] };
        }
    }
    for fit in fits.iter_mut() {
        for i in 0..BLOCK {
            total[i] += exp32(fit[i] - top[i]);
        }
        *fit = total;
    }
    for i in 0..BLOCK {
        logs[i] = f64::from(top[i]) + ln(f64::from(total[i]) * jacobian[i]);
        total[i] *= level[i];
    }
    for sums in &fits[..fits.len() - 1] {
        for i in 0..BLOCK {
            chosen[i] += u32::from(sums[i] <= total[i]);
        }
    }
    chosen
}

fn pass(
    out: &mut Assignment,
    data: &Data,
    scores: &[f32],
    rows: usize,
    model: &Model,
    rng: &mut Stream,
) {
    let scales = scales(model.tail);
    let by_scale = scales.map(|w| [(-0.5 / w) as f32, ((w - 1.0) / w) as f32]);
    let components = model.components.iter().enumerate().filter(|(_, c)| c.live);
    let live: Vec<_> = components
        .map(|(k, c)| Standardised::new(k, c, &scales))
        .collect();
    let mut z: Vec<Lanes> = vec![[0.0; BLOCK]; data.width()];
    let mut fits: Vec<Lanes> = vec![[0.0; BLOCK]; live.len() * NODES];
    for first in (0..rows).step_by(BLOCK) {
        let mut jacobian = [1.0; BLOCK];
        for (j, (z, warp)) in z.iter_mut().zip(&model.warps).enumerate() {
            let block = j * data.stride + first..j * data.stride + first + BLOCK;
            for ((z, jacobian), &score) in
                z.iter_mut().zip(&mut jacobian).zip(&scores[block.clone()])
            {
                let (value, slope) = warp.apply(score.into());
                (*z, *jacobian) = (value as f32, *jacobian * slope);
            }
            out.values[block].copy_from_slice(z);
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
        let level = std::array::from_fn(|_| rng.random());
        let logs = &mut out.log_densities[first..].as_chunks_mut().0[0];
        for (label, term) in out.labels[first..]
            .iter_mut()
            .zip(choose(&mut fits, &level, &jacobian, logs))
        {
            *label = (live[term as usize / NODES].index * NODES + term as usize % NODES) as u16;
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

/// The statistics of every component, from the first `rows` rows.
pub fn sums(data: &Data, assignment: &Assignment, rows: usize, model: &Model) -> Vec<Sums> {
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
                data.weights[row],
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
    for (row, &label) in assignment.labels[..rows].iter().enumerate() {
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
