//! Densities, cdfs, masses and conditional quantiles of a batch of spline copulas.

use std::borrow::Cow;

use multiversion::multiversion;

use super::spline::{Bands, Spline};
use crate::numeric::{add_scaled, dot};
use crate::parallel;
use crate::scaling::Layout;

/// Points in a task: few enough to stay in the cache, and to share one copula among threads.
const TASK: usize = 1 << 13;

/// Square tables, each asked about `points` points.
///
/// The tables, and every argument, have one row for all or one row for each row of the answer.
pub struct Copulas<'a> {
    pub spline: &'a Spline,
    /// The mixture weights; for `cdf`, their `corners`.
    pub tables: &'a [f64],
    /// That of the mixture weights.
    pub layout: Layout,
    /// The numbers in one of the `tables`.
    pub stride: usize,
    pub points: usize,
    pub threads: usize,
}

impl Copulas<'_> {
    /// The mean density over rectangles, given by the low and the high ends of their sides.
    pub fn density(&self, u: [&[f64]; 2], v: [&[f64]; 2], out: &mut [f64]) {
        let locate = |ends: [&[f64]; 2]| self.means(ends, None);
        self.each([u, v], locate, out, |table, [x, y], _, out| {
            products(table, self.layout, x, y, out);
        });
    }

    /// The running sums of each table from 0; those of the survival copula if `upper`.
    ///
    /// They have one more row, and one more entry in each. Row j + 1 starts where row j does.
    pub fn corners(&self, upper: bool, out: &mut [f64]) {
        let (Layout { rows, width, .. }, length) = (self.layout, self.layout.width + 1);
        self.each_table(out, (rows + 1) * length, |_, table, sums| {
            sums[..length].fill(0.0);
            for j in 0..rows {
                let (done, next) = sums[..(j + 2) * length].split_at_mut((j + 1) * length);
                // The splines are symmetric about 1/2, so the survival copula's table is reversed.
                match upper {
                    true => accumulate(table[(rows - 1 - j) * width..][..width].iter().rev(), next),
                    false => accumulate(table[j * width..][..width].iter(), next),
                }
                self.add_corners(done, (j, self.layout.window(j).start), 1.0, next);
            }
        });
    }

    /// Adds `weight` times the running sums of one row, from a column on, to `out`.
    #[inline(always)]
    fn add_corners(
        &self,
        sums: &[f64],
        (row, column): (usize, usize),
        weight: f64,
        out: &mut [f64],
    ) {
        let (window, below) = (self.layout.window(row.saturating_sub(1)), &self.spline.sums);
        let stored = &sums[row * (window.len() + 1)..][..window.len() + 1];
        if column >= window.start && column + out.len() <= window.end + 1 {
            return add_scaled(out, weight, &stored[column - window.start..]);
        }
        // Away from the band, the margins settle the sums.
        for (h, out) in (column..).zip(out) {
            *out += weight
                * match (window.start <= h && h <= window.end, self.layout.falling) {
                    (true, _) => stored[h - window.start],
                    (false, false) => below[row.min(h)],
                    (false, true) if h < window.start => 0.0,
                    (false, true) => below[row] + below[h] - 1.0,
                };
        }
    }

    pub fn cdf(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let locate = |[u]: [&[f64]; 1]| -> Vec<_> {
            u.iter().map(|&u| self.spline.cdf_weights(u)).collect()
        };
        self.each([[u], [v]], locate, out, |sums, [x, y], _, out| {
            for ((out, (top, down)), (left, across)) in out.iter_mut().zip(x).zip(y) {
                let mut line = [0.0; 4];
                for (j, &weight) in (*top..).zip(down) {
                    self.add_corners(sums, (j, *left), weight, &mut line);
                }
                *out = short_dot(across, &line).clamp(0.0, 1.0);
            }
        });
    }

    /// The probability that one point lies below another in both variables, for each table.
    ///
    /// `means[j]` takes a mixture's running sums, from max(j, 2) - 2 on, to the mean of its cdf
    /// under density j.
    pub fn concordance(&self, corners: &[f64], means: &[[f64; 6]], out: &mut [f64]) {
        let (size, width) = (self.layout.rows, self.layout.width);
        self.each_table(out, 1, |draw, table, out| {
            let sums = &corners[draw * (size + 1) * (width + 1)..];
            let (mut line, mut total) = (vec![0.0; size + 6], 0.0);
            for (j, row) in table.chunks_exact(width).enumerate() {
                let window = self.layout.window(j);
                let columns = window.start.saturating_sub(2)..(window.end + 3).min(size + 1);
                line[columns.clone()].fill(0.0);
                for (k, &weight) in (j.saturating_sub(2)..=size).zip(&means[j]) {
                    self.add_corners(sums, (k, columns.start), weight, &mut line[columns.clone()]);
                }
                let terms = window.zip(row);
                total += terms
                    .map(|(h, mass)| mass * dot(&means[h], &line[h.saturating_sub(2)..]))
                    .sum::<f64>();
            }
            out[0] = total;
        });
    }

    /// The `q`-quantile of V, given that U lies in a span.
    pub fn conditional_ppf(&self, q: &[f64], u: [&[f64]; 2], out: &mut [f64]) {
        let (width, locate) = (self.layout.columns, |ends: [&[f64]; 2]| {
            self.means(ends, None)
        });
        self.each([u], locate, out, |table, [x], at, out| {
            let (mut weights, mut sums) = (vec![0.0; width], vec![0.0; width + 1]);
            for (i, (out, &q)) in out.iter_mut().zip(&q[at % q.len()..]).enumerate() {
                if i == 0 || x.get(i) != x.get(i - 1) {
                    x.mix(i, (table, self.layout), 0..width, &mut weights);
                    accumulate(weights.iter(), &mut sums);
                }
                *out = self.spline.quantile(&weights, &sums, q);
            }
        });
    }

    /// The mean density over each product of a span of u and one of v, times a factor for each.
    ///
    /// A side holds the low ends, the high ends and the factors of `counts` spans in each row.
    pub fn grid(&self, sides: [[&[f64]; 3]; 2], counts: [usize; 2], out: &mut [f64]) {
        let bands = |side: usize, row: usize| {
            let [low, high, factors] =
                sides[side].map(|a| run(a, row * counts[side], counts[side]));
            self.means([low, high], Some(factors))
        };
        let shared = [0, 1].map(|i| (sides[i][0].len() == counts[i]).then(|| bands(i, 0)));
        self.each_table(out, counts[0] * counts[1], |row, table, out| {
            let [x, y] = [0, 1].map(|i| match &shared[i] {
                Some(bands) => Cow::Borrowed(bands),
                None => Cow::Owned(bands(i, row)),
            });
            outer_products(table, self.layout, &x, &y, out);
        });
    }

    fn table(&self, row: usize) -> &[f64] {
        run(self.tables, row * self.stride, self.stride)
    }

    fn means(&self, [low, high]: [&[f64]; 2], factors: Option<&[f64]>) -> Bands {
        let mut bands = Bands::with_capacity(low.len());
        for (i, (&low, &high)) in low.iter().zip(high).enumerate() {
            self.spline.push_mean(&mut bands, low, high);
            if let Some(factors) = factors {
                bands.scale_last(factors[i]);
            }
        }
        bands
    }

    /// Calls `work` on the number, the table and the `length` results of each row.
    fn each_table(
        &self,
        out: &mut [f64],
        length: usize,
        work: impl Fn(usize, &[f64], &mut [f64]) + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let step = (8 * TASK).div_ceil(length + self.stride);
        let tasks = out.chunks_mut(step * length).enumerate();
        parallel::map(tasks, self.threads, |(task, out)| {
            for (row, out) in (task * step..).zip(out.chunks_exact_mut(length)) {
                work(row, self.table(row), out);
            }
        });
    }

    /// Calls `work` on runs of one row's points, with their place in the flat answer.
    ///
    /// `locate` needs only the splines, so points that all the rows share go through it once.
    fn each<const N: usize, const ENDS: usize, L: Clone + Sync>(
        &self,
        sides: [[&[f64]; ENDS]; N],
        locate: impl Fn([&[f64]; ENDS]) -> L + Sync,
        out: &mut [f64],
        work: impl Fn(&[f64], [&L; N], usize, &mut [f64]) + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let located = |ends: [&[f64]; ENDS], at, count| locate(ends.map(|end| run(end, at, count)));
        let shared = sides.map(|ends| {
            let reused = ends.iter().all(|end| end.len() == self.points) && out.len() > self.points;
            let starts = (0..self.points).step_by(TASK);
            let runs = starts.map(|at| located(ends, at, TASK.min(self.points - at)));
            reused.then(|| runs.collect::<Vec<_>>())
        });
        let threads = self
            .threads
            .min(1 + (out.len() + self.tables.len() / 32) / TASK);
        // A task is a few whole rows, or a part of one.
        let rows = (TASK / 4 / self.points).max(1);
        let tasks = out.chunks_mut(rows * self.points).enumerate();
        let tasks = tasks.flat_map(|(i, out)| {
            let starts = (i * rows * self.points..).step_by(TASK);
            starts.zip(out.chunks_mut(TASK))
        });
        parallel::map(tasks, threads, |(start, out)| {
            for (at, out) in (start..)
                .step_by(self.points)
                .zip(out.chunks_mut(self.points))
            {
                let own: [Cow<L>; N] = std::array::from_fn(|i| match &shared[i] {
                    Some(runs) => Cow::Borrowed(&runs[at % self.points / TASK]),
                    None => Cow::Owned(located(sides[i], at, out.len())),
                });
                let table = self.table(at / self.points);
                work(table, own.each_ref().map(|side| &**side), at, out);
            }
        });
    }
}

/// So many values from a place in the flat answer, of an argument whose one row may serve all.
fn run(values: &[f64], at: usize, count: usize) -> &[f64] {
    &values[at % values.len().max(1)..][..count]
}

/// Writes the running sums of `values`, from 0.
#[inline(always)]
fn accumulate<'a>(values: impl Iterator<Item = &'a f64>, sums: &mut [f64]) {
    let mut total = 0.0;
    sums[0] = total;
    for (sum, value) in sums[1..].iter_mut().zip(values) {
        total += value;
        *sum = total;
    }
}

/// `dot`, for weights that are most often those of one piece or of two.
#[inline(always)]
fn short_dot(weights: &[f64], values: &[f64]) -> f64 {
    match (weights, values) {
        ([a, b, c], [p, q, r, ..]) => a * p + b * q + c * r,
        ([a, b, c, d], [p, q, r, s, ..]) => (a * p + b * q) + (c * r + d * s),
        _ => dot(weights, values),
    }
}

/// The inner product of a run of weights, from column `left` on, with one row of a table.
#[inline(always)]
fn row_dot(table: &[f64], layout: Layout, row: usize, (left, across): (usize, &[f64])) -> f64 {
    if layout.is_full() {
        return short_dot(across, &table[row * layout.width + left..]);
    }
    let (stored, cells) = layout.overlap(row, &(left..left + across.len()));
    short_dot(
        &across[stored.start - left..stored.end - left],
        &table[cells],
    )
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn products(table: &[f64], layout: Layout, x: &Bands, y: &Bands, out: &mut [f64]) {
    for (i, out) in out.iter_mut().enumerate() {
        let (top, down) = x.get(i);
        // As in a full table, whose masses have a floor, no density is exactly 0.
        *out = 1e-200;
        for (j, weight) in (top..).zip(down) {
            *out += weight * row_dot(table, layout, j, y.get(i));
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn outer_products(table: &[f64], layout: Layout, x: &Bands, y: &Bands, out: &mut [f64]) {
    let columns = y.count();
    if !layout.is_full() {
        let mut line = vec![0.0; layout.columns + 4];
        for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            let stored = layout.windows(x.support(row));
            x.mix(row, (table, layout), stored.clone(), &mut line);
            for (column, out) in out.iter_mut().enumerate() {
                let support = y.support(column);
                let meets = support.start < stored.end && stored.start < support.end;
                *out = if meets { y.dot(column, &line) } else { 0.0 };
            }
            line[stored].fill(0.0);
        }
        return;
    }
    let mut half = vec![0.0; layout.rows * columns];
    for column in 0..columns {
        for (j, half) in half.chunks_exact_mut(columns).enumerate() {
            half[column] = row_dot(table, layout, j, y.get(column));
        }
    }
    for (row, out) in out.chunks_exact_mut(columns).enumerate() {
        x.mix(
            row,
            (&half, Layout::full(layout.rows, columns)),
            0..columns,
            out,
        );
    }
}
