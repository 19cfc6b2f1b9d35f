//! One checkerboard, and the running sums that make each answer take constant time.

use std::ops::Range;
use std::sync::OnceLock;

use multiversion::multiversion;

use super::axis::{Axis, Cover, Placed};
use super::sample::Slot;
use crate::numeric::{dot, ln};

/// A difference of running sums is trusted while it keeps this share of the largest of them.
const TRUSTED: f64 = 1e-4;

/// Blocks of up to this many cells are summed directly.
const SMALL_BLOCK: usize = 16;

/// Points that are placed together, within the fastest cache.
const STRIP: usize = 256;

/// The two axes of a checkerboard; x gives the row.
#[derive(Debug)]
pub struct Grid {
    pub x: Axis,
    pub y: Axis,
    reflected: OnceLock<Box<Grid>>,
}

impl Grid {
    pub fn new(x_edges: &[f64], y_edges: &[f64]) -> Self {
        Self::of(Axis::new(x_edges), Axis::new(y_edges))
    }

    fn of(x: Axis, y: Axis) -> Self {
        let reflected = OnceLock::new();
        Self { x, y, reflected }
    }

    pub fn cells(&self) -> usize {
        self.x.cells() * self.y.cells()
    }

    /// Places points a strip at a time, and visits each strip with the position of its first.
    #[inline(always)]
    pub fn strips(&self, u: &[f64], v: &[f64], mut visit: impl FnMut(usize, &Placed, &Placed)) {
        let (mut rows, mut columns) = (Placed::default(), Placed::default());
        for (strip, (u, v)) in u.chunks(STRIP).zip(v.chunks(STRIP)).enumerate() {
            self.x.place_all(u, &mut rows);
            self.y.place_all(v, &mut columns);
            visit(strip * STRIP, &rows, &columns);
        }
    }

    /// The grid of (1 - U, 1 - V).
    pub fn reflected(&self) -> &Self {
        let build = || Box::new(Self::of(self.x.reflected(), self.y.reflected()));
        self.reflected.get_or_init(build)
    }
}

/// Tables of one checkerboard, each built on first use. Their rows start with a 0.
#[derive(Debug, Default)]
pub struct Sums {
    along_rows: OnceLock<Vec<f64>>,
    lower: OnceLock<Vec<f64>>,
    upper: OnceLock<Vec<f64>>,
    pub(super) alias: OnceLock<Vec<Slot>>,
}

/// Cell masses on a grid. Nothing here assumes that their margins are uniform.
#[derive(Clone, Copy)]
pub struct Board<'a> {
    pub grid: &'a Grid,
    pub cells: &'a [f64],
    pub sums: &'a Sums,
    /// Whether enough will be asked of this board to repay building its tables.
    pub busy: bool,
}

impl<'a> Board<'a> {
    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.grid.y.cells()
    }

    #[inline(always)]
    pub fn row(&self, j: usize) -> &'a [f64] {
        &self.cells[j * self.columns()..][..self.columns()]
    }

    /// The share of each row's mass that lies to the left of each edge.
    #[inline(always)]
    pub fn along_rows(&self) -> &'a [f64] {
        self.sums.along_rows.get_or_init(|| {
            let mut table = Vec::with_capacity(self.cells.len() + self.grid.x.cells());
            for row in self.cells.chunks_exact(self.columns()) {
                table.push(0.0);
                table.extend(running(row.iter()));
                let start = table.len() - row.len();
                let whole = table[table.len() - 1].max(f64::MIN_POSITIVE);
                table[start..].iter_mut().for_each(|left| *left /= whole);
            }
            table
        })
    }

    /// The distribution function at each corner; that of (1 - U, 1 - V) if `upper`.
    #[inline(always)]
    pub fn corners(&self, upper: bool) -> &'a [f64] {
        let rows = self.cells.chunks_exact(self.columns());
        if upper {
            let reversed = rows.rev().map(|row| row.iter().rev());
            self.sums.upper.get_or_init(|| self.accumulate(reversed))
        } else {
            let forward = rows.map(<[f64]>::iter);
            self.sums.lower.get_or_init(|| self.accumulate(forward))
        }
    }

    fn accumulate(&self, rows: impl Iterator<Item = impl Iterator<Item = &'a f64>>) -> Vec<f64> {
        let width = self.columns() + 1;
        let mut table = vec![0.0; (self.grid.x.cells() + 1) * width];
        for (j, row) in rows.enumerate() {
            let (previous, next) = table[j * width..].split_at_mut(width);
            for ((corner, below), left) in
                next[1..].iter_mut().zip(&previous[1..]).zip(running(row))
            {
                *corner = below + left;
            }
        }
        table
    }

    /// The mass of a block of whole cells, to relative accuracy however small it is.
    #[inline]
    pub fn block(&self, rows: Range<usize>, columns: Range<usize>) -> f64 {
        if self.busy && rows.len() * columns.len() > SMALL_BLOCK {
            let (table, width) = (self.corners(false), self.columns() + 1);
            let at = |j: usize, h: usize| table[j * width + h];
            let strip = |j| at(j, columns.end) - at(j, columns.start);
            let mass = strip(rows.end) - strip(rows.start);
            if mass >= TRUSTED * at(rows.end, columns.end) {
                return mass;
            }
        }
        rows.map(|j| sum(&self.row(j)[columns.clone()])).sum()
    }

    /// The sum of the cells under the product of two sets of weights.
    #[inline(always)]
    pub fn weighted(&self, u: &Cover, v: &Cover) -> f64 {
        if u.first == u.last && v.first == v.last {
            return self.row(u.first)[v.first] * u.head * v.head;
        }
        v.runs()
            .map(|(columns, b)| b * self.strip(u, columns))
            .sum()
    }

    #[inline]
    fn strip(&self, u: &Cover, columns: Range<usize>) -> f64 {
        let part = |(rows, a)| a * self.block(rows, columns.clone());
        u.runs().map(part).sum()
    }

    /// The least v at which the distribution function of V, given U in `u`, reaches `q`.
    pub fn conditional_ppf(&self, q: f64, u: &Cover) -> f64 {
        let below = |h| self.strip(u, 0..h);
        let target = q * below(self.columns());
        let (mut low, mut high) = (0, self.columns());
        while high - low > 1 {
            let middle = (low + high) / 2;
            *(if below(middle) < target {
                &mut low
            } else {
                &mut high
            }) = middle;
        }
        self.between(low, target, below(low), below(high))
    }

    /// The point of `column` at which a line from `start` to `end` reaches `target`.
    #[inline(always)]
    pub fn between(&self, column: usize, target: f64, start: f64, end: f64) -> f64 {
        // `max` also turns the 0 / 0 of an empty cell into its left edge.
        let share = ((target - start) / (end - start)).max(0.0);
        self.grid.y.point(column, share)
    }

    /// Twice the mass of concordant less that of discordant pairs of cells.
    pub fn kendall_tau(&self) -> f64 {
        // `signed[h]` is the mass of earlier rows to the left of column h less that to its right.
        let mut signed = vec![0.0; self.columns()];
        let mut total = 0.0;
        for row in self.cells.chunks_exact(self.columns()) {
            total += dot(row, &signed);
            let whole = sum(row);
            for ((entry, mass), left) in signed.iter_mut().zip(row).zip(running(row.iter())) {
                *entry += 2.0 * left - mass - whole;
            }
        }
        2.0 * total
    }

    /// The mean logarithm of the density.
    pub fn mutual_information(&self) -> f64 {
        information(self.cells, self.grid.x.scales(), self.grid.y.scales()).max(0.0)
    }
}

#[inline(always)]
fn running<'a>(values: impl Iterator<Item = &'a f64>) -> impl Iterator<Item = f64> {
    let mut total = 0.0;
    values.map(move |value| {
        total += value;
        total
    })
}

/// The sum in eight fixed lanes, which vectorises and rounds alike on every CPU.
#[inline(always)]
pub fn sum(values: &[f64]) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let rest: f64 = rest.iter().sum();
    if blocks.is_empty() {
        return rest;
    }
    let add = |totals: [f64; 8], block: &[f64; 8]| std::array::from_fn(|i| totals[i] + block[i]);
    let totals = blocks.iter().fold([0.0; 8], add);
    let half: [f64; 4] = std::array::from_fn(|i| totals[i] + totals[i + 4]);
    (half[0] + half[2]) + (half[1] + half[3]) + rest
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn information(cells: &[f64], x_scales: &[f64], y_scales: &[f64]) -> f64 {
    let mut terms = vec![0.0; y_scales.len()];
    let mut total = 0.0;
    for (row, a) in cells.chunks_exact(y_scales.len()).zip(x_scales) {
        for ((term, mass), b) in terms.iter_mut().zip(row).zip(y_scales) {
            *term = ln((mass * a * b).max(f64::MIN_POSITIVE));
        }
        total += dot(row, &terms);
    }
    total
}
