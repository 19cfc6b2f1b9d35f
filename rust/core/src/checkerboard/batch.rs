//! Many checkerboards on one grid, asked about many points, on several threads.

use std::borrow::Cow;
use std::ops::Range;

use super::axis::Axis;
use super::board::{Board, Grid, Sums};
use super::rebin::{bins, rebin, row_integrals, step_means};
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

    /// Answers point by point: `locate` needs only the grid, so shared points go through it once.
    #[inline(always)]
    fn each_point<const N: usize, P: Copy + Sync>(
        &self,
        arguments: [Rows; N],
        out: &mut [f64],
        cost: usize,
        locate: impl Fn([f64; N]) -> P + Sync,
        answer: impl Fn(&Board, P) -> f64 + Sync,
    ) {
        let width = arguments[0].width;
        let located = |draw: usize, part: Range<usize>| {
            let (rows, locate) = (arguments.map(|a| &a.row(draw)[part.clone()]), &locate);
            (0..part.len()).map(move |i| locate(std::array::from_fn(|a| rows[a][i])))
        };
        let fill = |board: Board, draw: usize, start: usize, out: &mut [f64]| {
            let points = located(draw, start..start + out.len());
            for (out, point) in out.iter_mut().zip(points) {
                *out = answer(&board, point);
            }
        };
        if out.len() == width {
            self.with_board(0, width, |board| {
                let tasks = out.chunks_mut(TASK).enumerate();
                let threads = self.threads.min(width / TASK);
                parallel::map(tasks, threads, |(task, out)| {
                    fill(board, 0, task * TASK, out)
                });
            });
        } else if arguments.iter().all(Rows::shared) {
            let points: Vec<P> = located(0, 0..width).collect();
            self.each_draw(out, width, cost, |board, _, out| {
                for (out, &point) in out.iter_mut().zip(&points) {
                    *out = answer(&board, point);
                }
            });
        } else {
            self.each_draw(out, width, cost, |board, draw, out| {
                fill(board, draw, 0, out)
            });
        }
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
            let locate = |[u, v]: [f64; 2]| {
                let (j, h) = (x.cell(u), y.cell(v));
                (j * y.cells() + h, x.scales()[j] * y.scales()[h])
            };
            let answer = |board: &Board, (cell, scale): (usize, f64)| board.cells[cell] * scale;
            return self.each_point([u.low, v.low], out, 0, locate, answer);
        }
        let ([a, b], [c, d]) = (u.ends(), v.ends());
        let locate = |[a, b, c, d]: [f64; 4]| (x.mean(a, b), y.mean(c, d));
        self.each_point(
            [a, b, c, d],
            out,
            self.table_cost(),
            locate,
            |board, (u, v)| board.weighted(&u, &v),
        );
    }

    /// P(U <= u, V <= v), or if `upper` P(U > 1 - u, V > 1 - v), summed from that corner.
    pub fn cdf(&self, u: Rows, v: Rows, upper: bool, out: &mut [f64]) {
        let Grid { x, y, .. } = if upper {
            self.grid.reflected()
        } else {
            self.grid
        };
        let width = y.cells() + 1;
        let locate = |[u, v]: [f64; 2]| {
            let ((j, s), (h, t)) = (x.place(u), y.place(v));
            (j * width + h, s, t)
        };
        self.each_point(
            [u, v],
            out,
            self.table_cost(),
            locate,
            |board, (corner, s, t)| {
                let table = &board.corners(upper)[corner..corner + width + 2];
                let line = |at: usize| blend(table[at], table[at + 1], t);
                blend(line(0), line(width), s).min(1.0)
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
            let width = y.cells() + 1;
            let locate = |[v, u]: [f64; 2]| (x.cell(u) * width, y.place(v));
            return self.each_point(
                [v, u.low],
                out,
                self.table_cost(),
                locate,
                |board, (at, (h, t))| {
                    let row = &board.along_rows()[at..at + width];
                    ratio(blend(row[h], row[h + 1], t), row[width - 1]).min(1.0)
                },
            );
        }
        let ([low, high], all) = (u.ends(), y.shares(0.0, 1.0));
        let locate = |[v, low, high]: [f64; 3]| (x.mean(low, high), y.shares(0.0, v));
        self.each_point(
            [v, low, high],
            out,
            self.table_cost(),
            locate,
            |board, (u, v)| ratio(board.weighted(&u, &v), board.weighted(&u, &all)).min(1.0),
        );
    }

    /// The least v at which `conditional_cdf` reaches q.
    pub fn conditional_ppf(&self, q: Rows, u: Spans, out: &mut [f64]) {
        let Grid { x, y, .. } = self.grid;
        if self.tabulates(u) {
            let width = y.cells() + 1;
            let locate = |[q, u]: [f64; 2]| (q, x.cell(u) * width);
            return self.each_point(
                [q, u.low],
                out,
                self.table_cost(),
                locate,
                |board, (q, at)| {
                    let row = &board.along_rows()[at..at + width];
                    let target = q * row[width - 1];
                    let h = row[1..width - 1].partition_point(|&below| below < target);
                    board.between(h, target, row[h], row[h + 1])
                },
            );
        }
        let [low, high] = u.ends();
        let locate = |[q, low, high]: [f64; 3]| (q, x.mean(low, high));
        self.each_point(
            [q, low, high],
            out,
            self.table_cost(),
            locate,
            |board, (q, u)| board.conditional_ppf(q, &u),
        );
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
fn blend(start: f64, end: f64, share: f64) -> f64 {
    start + share * (end - start)
}

/// `part / whole`, and 0 given an event of no mass.
#[inline(always)]
fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}
