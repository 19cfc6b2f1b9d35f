//! Densities, cdfs, masses and conditional quantiles of a batch of spline copulas.

use std::borrow::Cow;

use multiversion::multiversion;

use super::spline::{Bands, Spline};
use crate::numeric::{add_scaled, dot};
use crate::parallel;

/// Points in a task: few enough to stay in the cache, and to share one copula among threads.
const TASK: usize = 1 << 13;

/// Square tables, each asked about `points` points.
///
/// The tables, and every argument, have one row for all or one row for each row of the answer.
pub struct Copulas<'a> {
    pub spline: &'a Spline,
    /// The mixture weights; for `cdf`, their `corners`.
    pub tables: &'a [f64],
    /// The length of a table's side.
    pub width: usize,
    pub points: usize,
    pub threads: usize,
}

impl Copulas<'_> {
    /// The mean density over rectangles, given by the low and the high ends of their sides.
    pub fn density(&self, u: [&[f64]; 2], v: [&[f64]; 2], out: &mut [f64]) {
        let locate = |ends: [&[f64]; 2]| self.means(ends, None);
        self.each([u, v], locate, out, |table, [x, y], _, out| {
            products(table, self.width, x, y, out);
        });
    }

    /// The running sums of each table from 0; those of the survival copula if `upper`.
    pub fn corners(&self, upper: bool, out: &mut [f64]) {
        let width = self.width + 1;
        self.each_table(out, width * width, |_, table, sums| {
            sums[..width].fill(0.0);
            for j in 0..self.width {
                let (done, next) = sums[j * width..][..2 * width].split_at_mut(width);
                // The splines are symmetric about 1/2, so the survival copula's table is reversed.
                match upper {
                    true => accumulate(self.row(table, self.width - 1 - j).iter().rev(), next),
                    false => accumulate(self.row(table, j).iter(), next),
                }
                add_scaled(next, 1.0, done);
            }
        });
    }

    pub fn cdf(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let locate = |[u]: [&[f64]; 1]| -> Vec<_> {
            u.iter().map(|&u| self.spline.cdf_weights(u)).collect()
        };
        self.each([[u], [v]], locate, out, |sums, [x, y], _, out| {
            for ((out, (top, down)), (left, across)) in out.iter_mut().zip(x).zip(y) {
                let mut line = [0.0; 4];
                for (j, &weight) in (*top..).zip(down) {
                    add_scaled(&mut line, weight, &sums[j * self.width + left..][..4]);
                }
                *out = short_dot(across, &line).clamp(0.0, 1.0);
            }
        });
    }

    /// The `q`-quantile of V, given that U lies in a span.
    pub fn conditional_ppf(&self, q: &[f64], u: [&[f64]; 2], out: &mut [f64]) {
        let (width, locate) = (self.width, |ends: [&[f64]; 2]| self.means(ends, None));
        self.each([u], locate, out, |table, [x], at, out| {
            let (mut weights, mut sums) = (vec![0.0; width], vec![0.0; width + 1]);
            for (i, (out, &q)) in out.iter_mut().zip(&q[at % q.len()..]).enumerate() {
                if i == 0 || x.get(i) != x.get(i - 1) {
                    x.mix(i, table, width, 0..width, &mut weights);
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
            outer_products(table, self.width, &x, &y, out);
        });
    }

    fn row<'a>(&self, table: &'a [f64], j: usize) -> &'a [f64] {
        &table[j * self.width..][..self.width]
    }

    fn table(&self, row: usize) -> &[f64] {
        run(self.tables, row * self.width.pow(2), self.width.pow(2))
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
        let step = (8 * TASK).div_ceil(length + self.width.pow(2));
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

#[multiversion(targets("x86_64+avx2+fma"))]
fn products(table: &[f64], width: usize, x: &Bands, y: &Bands, out: &mut [f64]) {
    for (i, out) in out.iter_mut().enumerate() {
        let ((top, down), (left, across)) = (x.get(i), y.get(i));
        *out = 0.0;
        for (j, weight) in (top..).zip(down) {
            *out += weight * short_dot(across, &table[j * width + left..]);
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn outer_products(table: &[f64], width: usize, x: &Bands, y: &Bands, out: &mut [f64]) {
    let columns = y.count();
    let mut half = vec![0.0; width * columns];
    for column in 0..columns {
        let (left, across) = y.get(column);
        let rows = table.chunks_exact(width);
        for (row, half) in rows.zip(half.chunks_exact_mut(columns)) {
            half[column] = short_dot(across, &row[left..]);
        }
    }
    for (row, out) in out.chunks_exact_mut(columns).enumerate() {
        x.mix(row, &half, columns, 0..columns, out);
    }
}
