//! Densities, cdfs and conditional quantiles of a batch of spline copulas.

use std::borrow::Cow;

use multiversion::multiversion;

use super::spline::{Bands, Spline};
use crate::parallel;
use crate::scaling::vector::dot;

/// Points in a task: few enough to stay in the cache, and to share one copula among threads.
const TASK: usize = 1 << 13;

/// Tables of mixture weights, each asked about `points` points.
///
/// The tables, and every argument, have one row for all or one row for each row of the answer.
pub struct Copulas<'a> {
    pub spline: &'a Spline,
    pub tables: &'a [f64],
    pub points: usize,
    pub threads: usize,
}

impl Copulas<'_> {
    /// The mean density over rectangles, given by the low and the high ends of their sides.
    pub fn density(&self, u: [&[f64]; 2], v: [&[f64]; 2], out: &mut [f64]) {
        let push = |bands: &mut Bands, low, high| self.spline.push_mean(bands, low, high);
        self.each([u, v], push, out, |table, [x, y], _, out| {
            products(table, self.spline.count(), x, y, out);
        });
    }

    pub fn cdf(&self, u: &[f64], v: &[f64], out: &mut [f64]) {
        let push = |bands: &mut Bands, u, _| self.spline.push_cdf(bands, u);
        let width = self.spline.count() + 1;
        self.each([[u, u], [v, v]], push, out, |table, [x, y], _, out| {
            let mut sums = vec![0.0; width * width];
            for (j, row) in table.chunks_exact(width - 1).enumerate() {
                let (done, next) = sums.split_at_mut((j + 1) * width);
                accumulate(row, &mut next[..width]);
                next.iter_mut()
                    .zip(&done[j * width..])
                    .for_each(|(sum, above)| *sum += above);
            }
            products(&sums, width, x, y, out);
        });
    }

    /// The `q`-quantile of V, given that U lies in a span.
    pub fn conditional_ppf(&self, q: &[f64], u: [&[f64]; 2], out: &mut [f64]) {
        let push = |bands: &mut Bands, low, high| self.spline.push_mean(bands, low, high);
        let width = self.spline.count();
        self.each([u], push, out, |table, [x], at, out| {
            let (mut weights, mut sums) = (vec![0.0; width], vec![0.0; width + 1]);
            for (i, (out, &q)) in out.iter_mut().zip(&q[at % q.len()..]).enumerate() {
                if i == 0 || x.get(i) != x.get(i - 1) {
                    x.mix(i, table, width, 0..width, &mut weights);
                    accumulate(&weights, &mut sums);
                }
                *out = self.spline.quantile(&weights, &sums, q);
            }
        });
    }

    /// Calls `work` on runs of one row's points, with their place in the flat answer.
    fn each<const N: usize>(
        &self,
        spans: [[&[f64]; 2]; N],
        push: impl Fn(&mut Bands, f64, f64) + Sync,
        out: &mut [f64],
        work: impl Fn(&[f64], [&Bands; N], usize, &mut [f64]) + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let bands = |[low, high]: [&[f64]; 2], at: usize, count: usize| {
            let mut bands = Bands::default();
            let ends = low[at % low.len()..].iter().zip(&high[at % high.len()..]);
            ends.take(count)
                .for_each(|(&low, &high)| push(&mut bands, low, high));
            bands
        };
        let shared = spans.map(|ends| {
            let reused = ends.iter().all(|end| end.len() == self.points) && out.len() > self.points;
            let starts = (0..self.points).step_by(TASK);
            reused.then(|| starts.map(|at| bands(ends, at, TASK)).collect::<Vec<_>>())
        });
        let area = self.spline.count().pow(2);
        let threads = self
            .threads
            .min(1 + (out.len() + self.tables.len() / 32) / TASK);
        let tasks = out
            .chunks_mut(self.points)
            .enumerate()
            .flat_map(|(row, out)| {
                out.chunks_mut(TASK)
                    .enumerate()
                    .map(move |(run, out)| (row, run, out))
            });
        parallel::map(tasks, threads, |(row, run, out)| {
            let at = row * self.points + run * TASK;
            let own: [Cow<Bands>; N] = std::array::from_fn(|i| match &shared[i] {
                Some(runs) => Cow::Borrowed(&runs[run]),
                None => Cow::Owned(bands(spans[i], at, out.len())),
            });
            let table = &self.tables[row * area % self.tables.len()..][..area];
            work(table, own.each_ref().map(|bands| &**bands), at, out);
        });
    }
}

/// Writes the running sums of `values`, from 0.
fn accumulate(values: &[f64], sums: &mut [f64]) {
    let mut total = 0.0;
    for (sum, value) in sums[1..].iter_mut().zip(values) {
        total += value;
        *sum = total;
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn products(table: &[f64], width: usize, x: &Bands, y: &Bands, out: &mut [f64]) {
    for (i, out) in out.iter_mut().enumerate() {
        let ((top, down), (left, across)) = (x.get(i), y.get(i));
        let rows = (top..)
            .zip(down)
            .map(|(j, weight)| (&table[j * width + left..], weight));
        *out = match *across {
            [a, b, c] => rows
                .map(|(r, w)| w * (a * r[0] + b * r[1] + c * r[2]))
                .sum(),
            [a, b, c, d] => rows
                .map(|(r, w)| w * (a * r[0] + b * r[1] + c * r[2] + d * r[3]))
                .sum(),
            _ => rows.map(|(row, weight)| weight * dot(across, row)).sum(),
        };
    }
}
