//! Many checkerboards on one grid, asked about many points, on several threads.

use std::borrow::Cow;

use super::axis::{Axis, Placed};
use super::board::{Board, Grid, Sums};
use super::rebin::{bins, rebin, row_integrals, step_means};
use super::sample::sample;
use crate::parallel;

/// The numbers read or written in one task; less than two tasks' work stays on one thread.
const TASK: usize = 1 << 16;

/// An argument with one row for all draws, or one for each.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub values: &'a [f64],
    pub width: usize,
}

impl<'a> Rows<'a> {
    fn shared(&self) -> bool {
        self.values.len() == self.width
    }

    fn row(&self, draw: usize) -> &'a [f64] {
        let start = if self.shared() { 0 } else { draw * self.width };
        &self.values[start..start + self.width]
    }
}

/// Intervals (low, high], or the points `low` when there is no `high`.
#[derive(Clone, Copy)]
pub struct Spans<'a> {
    pub low: Rows<'a>,
    pub high: Option<Rows<'a>>,
}

impl<'a> Spans<'a> {
    pub fn ends(&self) -> [Rows<'a>; 2] {
        [self.low, self.high.unwrap_or(self.low)]
    }
}

/// Checkerboards that answer into `out`, one row each; a batch of one fills every row.
pub struct Batch<'a> {
    pub grid: &'a Grid,
    pub cells: &'a [f64],
    /// Where a batch of one keeps its tables between calls.
    pub kept: &'a Sums,
    pub threads: usize,
}

impl Batch<'_> {
    pub fn size(&self) -> usize {
        self.cells.len() / self.grid.cells()
    }

    fn with_board<R>(&self, draw: usize, asked: usize, work: impl FnOnce(Board) -> R) -> R {
        let (grid, alone, fresh) = (self.grid, self.size() == 1, Sums::default());
        let start = if alone { 0 } else { draw * grid.cells() };
        work(Board {
            grid,
            cells: &self.cells[start..start + grid.cells()],
            sums: if alone { self.kept } else { &fresh },
            busy: alone || asked >= 8,
        })
    }

    /// Calls `work` on each draw and its row of `out`; a draw costs `cost` beyond that row.
    fn each_draw(
        &self,
        out: &mut [f64],
        width: usize,
        cost: usize,
        work: impl Fn(Board, usize, &mut [f64]) + Sync,
    ) {
        if out.is_empty() {
            return;
        }
        let step = (TASK / (width + cost)).max(1);
        let threads = self.threads.min(out.len() / width / (2 * step));
        parallel::map(
            out.chunks_mut(step * width).enumerate(),
            threads,
            |(task, out)| {
                for (draw, out) in (task * step..).zip(out.chunks_exact_mut(width)) {
                    self.with_board(draw, width, |board| work(board, draw, out));
                }
            },
        );
    }

    /// Calls `work` on pieces of the rows of `out`, with the draw and the start of each piece.
    fn each_piece(
        &self,
        out: &mut [f64],
        width: usize,
        cost: usize,
        work: impl Fn(Board, usize, usize, &mut [f64]) + Sync,
    ) {
        if out.len() > width {
            return self.each_draw(out, width, cost, |board, draw, out| {
                work(board, draw, 0, out)
            });
        }
        if !out.is_empty() {
            let (tasks, threads) = (
                out.chunks_mut(TASK).enumerate(),
                self.threads.min(width / TASK),
            );
            self.with_board(0, width, |board| {
                parallel::map(tasks, threads, |(task, out)| {
                    work(board, 0, task * TASK, out)
                });
            });
        }
    }

    /// Answers from the places of points on `grid`, which are found once if all draws share them.
    fn each_place(
        &self,
        grid: &Grid,
        [u, v]: [Rows; 2],
        out: &mut [f64],
        cost: usize,
        answer: impl Fn(Board, &Placed, &Placed, &mut [f64]) + Sync,
    ) {
        if out.len() > u.width && u.shared() && v.shared() {
            let (mut rows, mut columns) = (Placed::default(), Placed::default());
            grid.x.place_all(u.values, &mut rows);
            grid.y.place_all(v.values, &mut columns);
            return self.each_draw(out, u.width, cost, |board, _, out| {
                answer(board, &rows, &columns, out)
            });
        }
        self.each_piece(out, u.width, cost, |board, draw, start, out| {
            let [u, v] = [u, v].map(|side| &side.row(draw)[start..start + out.len()]);
            grid.strips(u, v, |at, rows, columns| {
                answer(board, rows, columns, &mut out[at..])
            });
        });
    }

    /// Answers point by point: `locate` needs only the grid, so shared points go through it once.
    #[inline(always)]
    fn each_point<const N: usize, P: Copy + Sync>(
        &self,
        arguments: [Rows; N],
        out: &mut [f64],
        locate: impl Fn([f64; N]) -> P + Sync,
        answer: impl Fn(&Board, P) -> f64 + Sync,
    ) {
        let (width, cost) = (arguments[0].width, self.table_cost());
        if out.len() > width && arguments.iter().all(Rows::shared) {
            let points: Vec<P> = (0..width)
                .map(|i| locate(arguments.map(|a| a.values[i])))
                .collect();
            return self.each_draw(out, width, cost, |board, _, out| {
                for (out, &point) in out.iter_mut().zip(&points) {
                    *out = answer(&board, point);
                }
            });
        }
        self.each_piece(out, width, cost, |board, draw, start, out| {
            let rows = arguments.map(|a| &a.row(draw)[start..start + out.len()]);
            for (i, out) in out.iter_mut().enumerate() {
                *out = answer(&board, locate(std::array::from_fn(|a| rows[a][i])));
            }
        });
    }

    /// The cost of building one table for a draw.
    fn table_cost(&self) -> usize {
        if self.size() == 1 {
            0
        } else {
            self.grid.cells()
        }
    }

    /// The mean density over each rectangle.
    pub fn density(&self, u: Spans, v: Spans, out: &mut [f64]) {
        let Grid { x, y, .. } = self.grid;
        if u.high.is_none() && v.high.is_none() {
            return self.each_place(
                self.grid,
                [u.low, v.low],
                out,
                0,
                |board, rows, columns, out| {
                    let (a, b, cells) = (x.scales(), y.scales(), board.cells);
                    fill(out, rows, columns, |(j, _), (h, _)| {
                        cells[j * b.len() + h] * (a[j] * b[h])
                    });
                },
            );
        }
        let ([a, b], [c, d]) = (u.ends(), v.ends());
        let locate = |[a, b, c, d]: [f64; 4]| (x.mean(a, b), y.mean(c, d));
        self.each_point([a, b, c, d], out, locate, |board, (u, v)| {
            board.weighted(&u, &v)
        });
    }

    /// P(U <= u, V <= v), or if `upper` P(U > 1 - u, V > 1 - v), summed from that corner.
    pub fn cdf(&self, u: Rows, v: Rows, upper: bool, out: &mut [f64]) {
        let grid = if upper {
            self.grid.reflected()
        } else {
            self.grid
        };
        self.each_place(
            grid,
            [u, v],
            out,
            self.table_cost(),
            |board, rows, columns, out| {
                let (table, width) = (board.corners(upper), board.columns() + 1);
                fill(out, rows, columns, |(j, s), (h, t)| {
                    let corners = &table[j * width + h..][..width + 2];
                    let left = blend(corners[0], corners[width], s);
                    let right = blend(corners[1], corners[width + 1], s);
                    at_most_one(blend(left, right, t))
                });
            },
        );
    }

    /// Whether the running sums of every row are worth building for so many points.
    fn tabulates(&self, u: Spans) -> bool {
        u.high.is_none() && (self.size() == 1 || u.low.width >= self.grid.x.cells())
    }

    /// P(V <= v | U in u).
    pub fn conditional_cdf(&self, v: Rows, u: Spans, out: &mut [f64]) {
        let Grid { x, y, .. } = self.grid;
        if self.tabulates(u) {
            let (points, cost) = ([u.low, v], self.table_cost());
            return self.each_place(self.grid, points, out, cost, |board, rows, columns, out| {
                let (table, width) = (board.along_rows(), board.columns() + 1);
                fill(out, rows, columns, |(j, _), (h, t)| {
                    let ends = &table[j * width + h..][..2];
                    blend(ends[0], ends[1], t)
                });
            });
        }
        let ([low, high], all) = (u.ends(), y.shares(0.0, 1.0));
        let locate = |[v, low, high]: [f64; 3]| (x.mean(low, high), y.shares(0.0, v));
        self.each_point([v, low, high], out, locate, |board, (u, v)| {
            at_most_one(ratio(board.weighted(&u, &v), board.weighted(&u, &all)))
        });
    }

    /// The least v at which `conditional_cdf` reaches q.
    pub fn conditional_ppf(&self, q: Rows, u: Spans, out: &mut [f64]) {
        let Grid { x, y, .. } = self.grid;
        if self.tabulates(u) {
            let width = y.cells() + 1;
            let locate = |[q, u]: [f64; 2]| (q, x.cell(u) * width);
            return self.each_point([q, u.low], out, locate, |board, (q, at)| {
                let row = &board.along_rows()[at..at + width];
                let h = row[1..width - 1].partition_point(|&below| below < q);
                board.between(h, q, row[h], row[h + 1])
            });
        }
        let [low, high] = u.ends();
        let locate = |[q, low, high]: [f64; 3]| (q, x.mean(low, high));
        self.each_point([q, low, high], out, locate, |board, (q, u)| {
            board.conditional_ppf(q, &u)
        });
    }

    /// E[s(V) | U in u], where s takes `values` between `edges`.
    pub fn conditional_expectation(&self, u: Spans, edges: Rows, values: &[f64], out: &mut [f64]) {
        let (Grid { x, y, .. }, [low, high]) = (self.grid, u.ends());
        let means = per_draw(edges.shared(), |draw| {
            step_means(y, edges.row(draw), values)
        });
        let given = per_draw(low.shared() && high.shared(), |draw| {
            let ends = low.row(draw).iter().zip(high.row(draw));
            ends.map(|(&low, &high)| x.mean(low, high)).collect()
        });
        self.each_draw(out, low.width, self.grid.cells(), |board, draw, out| {
            let given = given.get(draw);
            let (integrals, masses) = row_integrals(&board, &means.get(draw), &given);
            for (out, cover) in out.iter_mut().zip(given.iter()) {
                *out = ratio(cover.dot(&integrals), cover.dot(&masses));
            }
        });
    }

    /// The masses of the grid with these edges.
    pub fn mass(&self, x_edges: Rows, y_edges: Rows, out: &mut [f64]) {
        let side = |axis: &Axis, edges: Rows, draw| bins(axis, edges.row(draw));
        let rows = per_draw(x_edges.shared(), |draw| side(&self.grid.x, x_edges, draw));
        let columns = per_draw(y_edges.shared(), |draw| side(&self.grid.y, y_edges, draw));
        let width = (x_edges.width - 1) * (y_edges.width - 1);
        self.each_draw(out, width, self.grid.cells(), |board, draw, out| {
            rebin(&board, &rows.get(draw), &columns.get(draw), out);
        });
    }

    /// Independent pairs from each draw, on a stream of its own for each of its `seeds`.
    pub fn sample(&self, seeds: &[u64], out: &mut [f64]) {
        let width = out.len() / self.size().max(1);
        let threads = if self.size() == 1 {
            self.threads.min(width / TASK)
        } else {
            1
        };
        self.each_draw(out, width, self.grid.cells(), |board, draw, out| {
            let tasks = out.chunks_mut(TASK).zip(0..);
            parallel::map(tasks, threads, |(out, task)| {
                sample(&board, seeds[draw].wrapping_add(task), out);
            });
        });
    }

    /// One number for each draw.
    pub fn measure(&self, out: &mut [f64], of: impl Fn(&Board) -> f64 + Sync) {
        self.each_draw(out, 1, self.grid.cells(), |board, _, out| {
            out[0] = of(&board)
        });
    }
}

/// A list that is made once if all the draws share it, and otherwise when each asks.
struct PerDraw<T, F> {
    shared: Option<Vec<T>>,
    make: F,
}

fn per_draw<T, F: Fn(usize) -> Vec<T>>(shared: bool, make: F) -> PerDraw<T, F> {
    let shared = shared.then(|| make(0));
    PerDraw { shared, make }
}

impl<T: Clone, F: Fn(usize) -> Vec<T>> PerDraw<T, F> {
    fn get(&self, draw: usize) -> Cow<'_, [T]> {
        let made = || Cow::Owned((self.make)(draw));
        self.shared.as_deref().map_or_else(made, Cow::Borrowed)
    }
}

#[inline(always)]
fn fill(
    out: &mut [f64],
    rows: &Placed,
    columns: &Placed,
    answer: impl Fn((usize, f64), (usize, f64)) -> f64,
) {
    for (out, (row, column)) in out.iter_mut().zip(rows.iter().zip(columns.iter())) {
        *out = answer(row, column);
    }
}

/// One instruction, where `min` spends several on NaN.
#[inline(always)]
fn at_most_one(x: f64) -> f64 {
    if x < 1.0 { x } else { 1.0 }
}

#[inline(always)]
fn blend(start: f64, end: f64, share: f64) -> f64 {
    start + share * (end - start)
}

/// `part / whole`, and 0 given an event of no mass.
#[inline(always)]
fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}
