//! Raking to margins that may overlap, and the weighted regression of a table on its margins.

use std::collections::HashMap;
use std::ops::Range;

use multiversion::multiversion;

use crate::numeric::{add_scaled, dot, larger};

/// So many tables are raked side by side, one in each lane of the processor's vectors.
const LANES: usize = 8;

/// The error of a total is relative to that total plus this share, which allows for rounding.
const LEAST_SCALE: f64 = 1e-4;

const MOST_NEWTON_STEPS: usize = 150;

/// Margins share a `Block` as long as its classes hold so many cells on average.
const CLASS_SIZE: usize = 10;

/// The margins of a flat table. Their totals are numbered one margin after another.
#[derive(Clone, Debug)]
pub struct Margins {
    blocks: Vec<Block>,
    totals: usize,
}

/// Consecutive margins, which are all sums of one smaller table, so that one pass serves them all.
#[derive(Clone, Debug)]
struct Block {
    /// For each cell, the class that it adds to: its cell of the smaller table.
    classes: Vec<u32>,
    size: usize,
    /// For each margin, the total that each class adds to, and the range of those totals.
    margins: Vec<(Vec<u32>, Range<usize>)>,
}

impl Block {
    fn empty(cells: usize) -> Self {
        Self {
            classes: vec![0; cells],
            size: 1,
            margins: Vec::new(),
        }
    }

    /// With one more margin, which has these `groups` of cells.
    fn with(&self, groups: &[u32], range: Range<usize>) -> Self {
        let (mut numbers, mut pairs) = (HashMap::new(), Vec::new());
        let number = |(&class, &group): (&u32, &u32)| {
            *numbers.entry((class, group)).or_insert_with(|| {
                pairs.push((class as usize, group));
                pairs.len() as u32 - 1
            })
        };
        let classes = self.classes.iter().zip(groups).map(number).collect();
        let mut margins = self.margins.clone();
        for (totals, _) in &mut margins {
            *totals = pairs.iter().map(|pair| totals[pair.0]).collect();
        }
        margins.push((pairs.iter().map(|pair| pair.1).collect(), range));
        Self {
            classes,
            size: pairs.len(),
            margins,
        }
    }
}

impl Margins {
    /// For each margin and cell, `groups` has the total that the cell adds to. There is at least
    /// one margin, and its totals are all numbered below those of the next.
    pub fn new(groups: &[&[u32]]) -> Self {
        let (mut blocks, mut totals) = (Vec::<Block>::new(), 0);
        for margin in groups {
            let end = margin.iter().max().map_or(0, |&last| last as usize + 1);
            let range = std::mem::replace(&mut totals, end)..end;
            let joined = (blocks.last().map(|last| last.with(margin, range.clone())))
                .filter(|block| block.size * CLASS_SIZE <= margin.len());
            blocks.truncate(blocks.len() - usize::from(joined.is_some()));
            blocks.push(joined.unwrap_or_else(|| Block::empty(margin.len()).with(margin, range)));
        }
        Self { blocks, totals }
    }

    pub fn cells(&self) -> usize {
        self.blocks[0].classes.len()
    }

    pub fn totals(&self) -> usize {
        self.totals
    }

    pub fn sums(&self, table: &[f64]) -> Vec<f64> {
        let (mut sums, mut classes) = (vec![0.0; self.totals], Vec::new());
        for block in &self.blocks {
            classes.clear();
            classes.resize(block.size, [0.0]);
            add_up(&block.classes, &mut classes, |cell| [table[cell]]);
            for (groups, _) in &block.margins {
                add_up(groups, sums.as_chunks_mut().0, |class| classes[class]);
            }
        }
        sums
    }

    /// For each cell, the sum of the effects of its totals.
    pub fn spread(&self, effects: &[f64]) -> Vec<f64> {
        let add = |values: &mut [f64], groups: &[u32], effects: &[f64]| {
            (values.iter_mut().zip(groups)).for_each(|(x, &group)| *x += effects[group as usize]);
        };
        let (mut table, mut classes) = (vec![0.0; self.cells()], Vec::new());
        for block in &self.blocks {
            classes.clear();
            classes.resize(block.size, 0.0);
            (block.margins.iter()).for_each(|(groups, _)| add(&mut classes, groups, effects));
            add(&mut table, &block.classes, &classes);
        }
        table
    }

    /// Takes from `scores` the multiple of `weights`, additive in the margins, that leaves it with
    /// margins of 0. Returns the effects of that multiple.
    ///
    /// This turns a gradient in the logarithm of a raked table into that before the raking.
    pub fn project(&self, weights: &[f64], scores: &mut [f64], tolerance: f64) -> Vec<f64> {
        let effects = self.solve(weights, self.sums(scores), tolerance);
        for ((score, weight), fitted) in scores.iter_mut().zip(weights).zip(self.spread(&effects)) {
            *score -= weight * fitted;
        }
        effects
    }

    /// The effects whose spread, times `weights`, has these sums: by conjugate gradients.
    fn solve(&self, weights: &[f64], mut residual: Vec<f64>, tolerance: f64) -> Vec<f64> {
        let diagonal = self.sums(weights);
        let scaled = |residual: &[f64]| -> Vec<f64> {
            let ratio = |(r, &d): (&f64, &f64)| if d > 0.0 { r / d } else { 0.0 };
            residual.iter().zip(&diagonal).map(ratio).collect()
        };
        let (mut effects, mut direction) = (vec![0.0; residual.len()], scaled(&residual));
        let mut size = dot(&residual, &direction);
        let goal = larger(size * tolerance * tolerance, 1e-34);
        for _ in 0..(3 * effects.len() + 10).min(400) {
            if size <= goal {
                break;
            }
            let mut table = self.spread(&direction);
            table.iter_mut().zip(weights).for_each(|(x, w)| *x *= w);
            let mut image = self.sums(&table);
            // Margins share their grand total, so the system is singular without this ridge.
            for ((y, x), d) in image.iter_mut().zip(&direction).zip(&diagonal) {
                *y += 1e-14 * d * x;
            }
            let step = size / dot(&image, &direction);
            if !(step.is_finite() && step > 0.0) {
                break;
            }
            add_scaled(&mut effects, step, &direction);
            add_scaled(&mut residual, -step, &image);
            let mut next = scaled(&residual);
            let next_size = dot(&residual, &next);
            add_scaled(&mut next, next_size / size, &direction);
            (direction, size) = (next, next_size);
        }
        effects
    }

    /// Rakes a table in place to shares that sum to 1, and says whether it met the tolerance.
    pub fn rake(&self, table: &mut [f64], targets: &[f64], tolerance: f64) -> bool {
        let (cells, totals) = (table.as_chunks_mut::<1>().0, targets.as_chunks::<1>().0);
        sweep(self, cells, totals, tolerance, 40)[0] || self.newton(table, targets, tolerance)
    }

    /// Rakes tables that lie one after another, each to its own targets or all to the same.
    pub fn rake_all(&self, tables: &mut [f64], targets: &[f64], tolerance: f64) -> bool {
        let (cells, totals) = (self.cells(), self.totals());
        if tables.len() == cells {
            return self.rake(tables, targets, tolerance);
        }
        let mut targets = targets.chunks_exact(totals).cycle();
        let (mut buffer, mut goals) = (Vec::new(), vec![[0.0; LANES]; totals]);
        let lanes = aligned::<LANES>(&mut buffer, cells);
        tables.chunks_mut(cells * LANES).all(|batch| {
            let wanted: Vec<_> = targets.by_ref().take(batch.len() / cells).collect();
            for lane in 0..LANES {
                let own = lane % wanted.len();
                (lanes.iter_mut().zip(&batch[own * cells..])).for_each(|(x, y)| x[lane] = *y);
                (goals.iter_mut().zip(wanted[own])).for_each(|(x, y)| x[lane] = *y);
            }
            let met = sweep(self, lanes, &goals, tolerance, 250);
            (batch.chunks_exact_mut(cells).enumerate()).all(|(lane, table)| {
                (table.iter_mut().zip(&*lanes)).for_each(|(x, y)| *x = y[lane]);
                met[lane] || self.newton(table, wanted[lane], tolerance)
            })
        })
    }

    /// Newton's method on the convex dual, for tables that are close to falling into blocks.
    fn newton(&self, table: &mut [f64], targets: &[f64], tolerance: f64) -> bool {
        let mut failures = 0;
        for _ in 0..MOST_NEWTON_STEPS {
            let (cells, totals) = (table.as_chunks_mut::<1>().0, targets.as_chunks::<1>().0);
            if sweep(self, cells, totals, tolerance, 2)[0] {
                return true;
            }
            let mut gaps = targets.to_vec();
            add_scaled(&mut gaps, -1.0, &self.sums(table));
            let effects = self.solve(table, gaps.clone(), 1e-2);
            let mut change = self.spread(&effects);
            (change.iter_mut().zip(&*table)).for_each(|(x, mass)| *x *= f64::from(*mass > 0.0));
            let widest = change.iter().fold(0.0, |most, x| larger(most, x.abs()));
            let gain = dot(&effects, &gaps);
            let descends = |step: &f64| {
                let loss = |(mass, x): (&f64, &f64)| mass * ((step * x).exp_m1() - step * x);
                table.iter().zip(&change).map(loss).sum::<f64>() <= 0.75 * step * gain
            };
            let longest = (20.0 / widest).min(1.0);
            match (0..12).map(|k| longest * 0.5f64.powi(k)).find(descends) {
                Some(step) => {
                    for (mass, x) in table.iter_mut().zip(&change).filter(|(m, _)| **m > 0.0) {
                        *mass = larger(*mass * (step * x).exp(), 1e-200);
                    }
                }
                None if failures == 10 => return false,
                None => failures += 1,
            }
        }
        false
    }
}

/// So many vectors of zeros within `buffer`, none of which straddles two cache lines.
fn aligned<const N: usize>(buffer: &mut Vec<f64>, count: usize) -> &mut [[f64; N]] {
    *buffer = vec![0.0; (count + 1) * N];
    let start = buffer.as_ptr().align_offset(N * size_of::<f64>()).min(N);
    &mut buffer[start..].as_chunks_mut().0[..count]
}

/// Adds the value at each position to the sum of its group. A run of one group adds up in registers.
#[inline(always)]
fn add_up<const N: usize>(
    groups: &[u32],
    sums: &mut [[f64; N]],
    mut value: impl FnMut(usize) -> [f64; N],
) {
    let (mut current, mut sum) = (groups[0], sums[groups[0] as usize]);
    for (position, &group) in groups.iter().enumerate() {
        if group != current {
            sums[current as usize] = sum;
            (current, sum) = (group, sums[group as usize]);
        }
        let term = value(position);
        (0..N).for_each(|k| sum[k] += term[k]);
    }
    sums[current as usize] = sum;
}

/// Multiplies `values` by `factors` in place, and returns the products.
#[inline(always)]
fn scale<const N: usize>(values: &mut [f64; N], factors: [f64; N]) -> [f64; N] {
    let products = std::array::from_fn(|k| values[k] * factors[k]);
    *values = products;
    products
}

/// Iterative proportional fitting of `N` tables, and whether each met the tolerance.
///
/// The steps are over-relaxed by the factor that is best for the observed rate of convergence, as
/// in Young's theory of successive over-relaxation.
#[multiversion(targets("x86_64+avx2+fma"))]
fn sweep<const N: usize>(
    margins: &Margins,
    tables: &mut [[f64; N]],
    targets: &[[f64; N]],
    tolerance: f64,
    most: usize,
) -> [bool; N] {
    let largest = margins.blocks.iter().map(|block| block.size).max();
    let (mut buffer, largest) = (Vec::new(), largest.unwrap_or(0));
    let space = aligned::<N>(&mut buffer, 2 * largest + targets.len());
    let (factors, space) = space.split_at_mut(largest);
    let (classes, sums) = space.split_at_mut(largest);
    factors.fill([1.0; N]);
    let (mut relaxation, mut earlier, mut errors) = (1.0_f64, f64::INFINITY, [0.0; N]);
    let mut pending = &margins.blocks[0].classes;
    for round in 0..most {
        errors = [0.0; N];
        for block in &margins.blocks {
            // One pass applies the last block's factors and adds up this block's classes.
            classes[..block.size].fill([0.0; N]);
            add_up(&block.classes, classes, |cell| {
                scale(&mut tables[cell], factors[pending[cell] as usize])
            });
            factors[..block.size].fill([1.0; N]);
            for (groups, range) in &block.margins {
                sums[range.clone()].fill([0.0; N]);
                add_up(groups, sums, |class| classes[class]);
                for (sum, target) in sums[range.clone()].iter_mut().zip(&targets[range.clone()]) {
                    *sum = std::array::from_fn(|k| {
                        let error = (sum[k] - target[k]) / (target[k] + LEAST_SCALE);
                        errors[k] += error * error;
                        let ratio = target[k] / larger(sum[k], 1e-300);
                        ratio * (1.0 + (relaxation - 1.0) * (ratio - 1.0).clamp(-0.1, 0.1))
                    });
                }
                for ((class, factor), &group) in classes.iter_mut().zip(&mut *factors).zip(groups) {
                    scale(class, sums[group as usize]);
                    scale(factor, sums[group as usize]);
                }
            }
            pending = &block.classes;
        }
        if errors.iter().all(|error| *error <= tolerance * tolerance) {
            break;
        }
        if round % 2 == 1 {
            let error = errors.iter().sum::<f64>();
            let rate = (error / std::mem::replace(&mut earlier, error)).powf(0.25);
            if rate < 1.0 && rate > (relaxation - 1.0).powf(0.7) {
                let plain = (rate + relaxation - 1.0).powi(2) / (rate * relaxation * relaxation);
                relaxation = (2.0 / (1.0 + larger(1.0 - plain, 0.0).sqrt())).min(1.85);
            }
        }
    }
    for (cell, &last) in tables.iter_mut().zip(pending) {
        scale(cell, factors[last as usize]);
    }
    errors.map(|error| error <= tolerance * tolerance)
}
