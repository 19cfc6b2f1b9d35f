//! The likelihood of one path while the other is held fixed.
//!
//! Observation i contributes log(1 + (x_i - m) h_i), where x_i is the mean of φ(W) over its
//! span and m the mean over all time. A local move changes few x_i, but also m and with it every
//! term. So the total is kept as a Taylor polynomial in m with a bound on the remainder, and
//! all the data are visited only when the bound leaves a decision open. Decisions are exact.

use std::ops::{Add, Range, Sub};

use super::grid::Grid;
use super::steps::{Steps, TOP};
use crate::series::likelihood::log_of_lanes;

/// Σ log f, Σ r, Σ r² and Σ |r|³, with f the density and r = h / f at an anchor for m.
#[derive(Clone, Copy, Default)]
struct Sums([f64; 4]);

impl Add for Sums {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|k| self.0[k] + other.0[k]))
    }
}

impl Sub for Sums {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|k| self.0[k] - other.0[k]))
    }
}

impl Sums {
    /// Bounds on the log-likelihood when m exceeds the anchor by `shift`.
    fn bounds(self, shift: f64) -> (f64, f64) {
        let [log, first, second, third] = self.0;
        let (tangent, cubes) = (log - shift * first, (shift * shift * shift * third).abs());
        // Below this, every |shift r| < 1/2, and the remainder is at most 2/3 of its cube.
        if cubes < 0.125 {
            let centre = tangent - shift * shift * second / 2.0;
            (centre - cubes * (2.0 / 3.0), centre + cubes * (2.0 / 3.0))
        } else {
            (f64::NEG_INFINITY, tangent)
        }
    }
}

#[multiversion::multiversion(targets = "simd")]
fn unit_sums(x: &[f64], h: &[f64], anchor: f64) -> Sums {
    const LANES: usize = 4;
    let mut total = Sums::default();
    // A density lies between 2^-33 and 2, so 16 of them multiply without underflow.
    for (x, h) in x.chunks(16 * LANES).zip(h.chunks(16 * LANES)) {
        let (mut product, mut powers) = ([1.0; LANES], [[0.0; LANES]; 3]);
        let mut gather = |lane: usize, x: f64, h: f64| {
            let density = 1.0 + (x - anchor) * h;
            let ratio = h / density;
            product[lane] *= density;
            powers[0][lane] += ratio;
            powers[1][lane] += ratio * ratio;
            powers[2][lane] += ratio * ratio * ratio.abs();
        };
        let ((x, x_rest), (h, h_rest)) = (x.as_chunks::<LANES>(), h.as_chunks::<LANES>());
        for (x, h) in x.iter().zip(h) {
            (0..LANES).for_each(|lane| gather(lane, x[lane], h[lane]));
        }
        x_rest
            .iter()
            .zip(h_rest)
            .for_each(|(&x, &h)| gather(0, x, h));
        let [first, second, third] = powers.map(|lanes| lanes.iter().sum());
        total = total + Sums([log_of_lanes(&product), first, second, third]);
    }
    total
}

/// A span that covers more than one cell.
struct Wide {
    low: f64,
    high: f64,
    first: usize,
    last: usize,
    /// The greatest `last` of this span and those before it.
    reach: usize,
}

/// The observations in one cell come first, in order of cell; then the wide ones by first cell.
pub struct Likelihood {
    grid: Grid,
    /// The original row of each observation.
    rows: Vec<usize>,
    /// The cell of each narrow observation, and where those of each cell start.
    cells: Vec<u16>,
    starts: Vec<usize>,
    wide: Vec<Wide>,
    counts: Option<Vec<f64>>,
    x: Vec<f64>,
    h: Vec<f64>,
    trial: Vec<f64>,
    /// The integral of a proposed change, up to each edge.
    change: Vec<f64>,
    mean: f64,
    anchor: f64,
    sums: Sums,
}

impl Likelihood {
    pub fn new(grid: Grid, low: &[f64], high: &[f64], counts: Option<&[f64]>) -> Self {
        let mut keyed: Vec<(bool, usize, usize)> = (low.iter().zip(high).enumerate())
            .map(|(row, (&low, &high))| (grid.cell(low) < grid.cell(high), grid.cell(low), row))
            .collect();
        keyed.sort_unstable();
        let (narrow, wide) = keyed.split_at(keyed.partition_point(|key| !key.0));
        let mut starts = vec![0; grid.cells + 1];
        narrow.iter().for_each(|key| starts[key.1 + 1] += 1);
        (0..grid.cells).for_each(|cell| starts[cell + 1] += starts[cell]);
        let mut reach = 0;
        let wide = wide.iter().map(|&(_, first, row)| {
            let last = grid.cell(high[row]);
            reach = last.max(reach);
            Wide {
                low: low[row],
                high: high[row],
                first,
                last,
                reach,
            }
        });
        Self {
            grid,
            rows: keyed.iter().map(|key| key.2).collect(),
            cells: narrow.iter().map(|key| key.1 as u16).collect(),
            starts,
            wide: wide.collect(),
            counts: counts.map(|counts| keyed.iter().map(|key| counts[key.2]).collect()),
            x: vec![0.0; low.len()],
            h: vec![0.0; low.len()],
            trial: vec![0.0; low.len()],
            change: vec![0.0; grid.cells + 1],
            mean: 0.0,
            anchor: 0.0,
            sums: Sums::default(),
        }
    }

    /// Reads the path afresh: its levels, and the same as centred `steps`.
    pub fn read(&mut self, levels: &[u16], steps: &Steps) {
        self.mean = f64::from(levels[0]) / TOP - steps.mean(0.0, 0.0);
        let (narrow, wide) = self.x.split_at_mut(self.cells.len());
        for (x, &cell) in narrow.iter_mut().zip(&self.cells) {
            *x = f64::from(levels[usize::from(cell)]) * (1.0 / TOP);
        }
        for (x, span) in wide.iter_mut().zip(&self.wide) {
            *x = self.mean + steps.mean(span.low, span.high);
        }
    }

    /// Takes h from the other path, times `scale`. `by_row` is room for one number a row.
    pub fn condition_on(&mut self, other: &Self, scale: f64, by_row: &mut [f64]) {
        for (&row, x) in other.rows.iter().zip(&other.x) {
            by_row[row] = scale * (x - other.mean);
        }
        self.h
            .iter_mut()
            .zip(&self.rows)
            .for_each(|(h, &row)| *h = by_row[row]);
        self.anchor_here();
    }

    /// Σ h², which measures how much the data say about this path.
    pub fn information(&self) -> f64 {
        let count = |i: usize| self.counts.as_ref().map_or(1.0, |counts| counts[i]);
        self.h
            .iter()
            .enumerate()
            .map(|(i, h)| count(i) * h * h)
            .sum()
    }

    pub fn exact(&mut self) -> f64 {
        if self.anchor != self.mean {
            self.anchor_here();
        }
        self.sums.0[0]
    }

    fn anchor_here(&mut self) {
        self.anchor = self.mean;
        self.sums = self.sums_of(&self.x, 0..self.x.len(), self.mean);
    }

    fn sums_of(&self, x: &[f64], range: Range<usize>, anchor: f64) -> Sums {
        if range.is_empty() {
            return Sums::default();
        }
        let Some(counts) = &self.counts else {
            return unit_sums(&x[range.clone()], &self.h[range], anchor);
        };
        range.fold(Sums::default(), |total, i| {
            let density = 1.0 + (x[i] - anchor) * self.h[i];
            let r = self.h[i] / density;
            total + Sums([density.ln(), r, r * r, r * r * r.abs()].map(|term| counts[i] * term))
        })
    }

    /// Fills `trial` for a change within `cells`; gives the observations met, and the new mean.
    fn prepare(
        &mut self,
        cells: Range<usize>,
        old: &[u16],
        new: &[u16],
    ) -> ([Range<usize>; 2], f64) {
        let Range { start, end } = cells;
        let narrow = self.starts[start]..self.starts[end];
        for (x, &cell) in self.trial[narrow.clone()]
            .iter_mut()
            .zip(&self.cells[narrow.clone()])
        {
            *x = f64::from(new[usize::from(cell)]) * (1.0 / TOP);
        }
        let rise = |cell: usize| i64::from(new[cell]) - i64::from(old[cell]);
        let unit = self.grid.edge(1) / TOP;
        let after = self.wide.partition_point(|span| span.first < end);
        let from = self.wide[..after].partition_point(|span| span.reach < start);
        let mut total = 0;
        for cell in start..end {
            self.change[cell] = total as f64 * unit;
            total += (2 * cell as i64 + 1) * rise(cell);
        }
        let total = total as f64 * unit;
        let upto = |cell: usize, u: f64| match cell {
            _ if cell < start => 0.0,
            _ if cell >= end => total,
            _ => self.change[cell] + rise(cell) as f64 / TOP * (u - self.grid.edge(cell)),
        };
        let offset = self.cells.len();
        for (i, span) in (offset + from..).zip(&self.wide[from..after]) {
            let gain = upto(span.last, span.high) - upto(span.first, span.low);
            self.trial[i] = (self.x[i] + gain / (span.high - span.low)).clamp(0.0, 1.0);
        }
        ([narrow, offset + from..offset + after], self.mean + total)
    }

    /// Moves from the levels `old` to `new`, which differ only within `cells`, if the
    /// log-likelihood gains more than `least`.
    pub fn accept(&mut self, cells: Range<usize>, old: &[u16], new: &[u16], least: f64) -> bool {
        let (met, mean) = self.prepare(cells, old, new);
        let mut sums = met.iter().fold(self.sums, |sums, range| {
            sums - self.sums_of(&self.x, range.clone(), self.anchor)
                + self.sums_of(&self.trial, range.clone(), self.anchor)
        });
        let now = self.sums.bounds(self.mean - self.anchor);
        let then = sums.bounds(mean - self.anchor);
        if then.1 - now.0 < least {
            return false;
        }
        let swap = |this: &mut Self| {
            met.iter()
                .for_each(|r| this.x[r.clone()].swap_with_slice(&mut this.trial[r.clone()]));
        };
        if then.0 - now.1 > least {
            swap(self);
        } else {
            let current = self.exact();
            swap(self);
            sums = self.sums_of(&self.x, 0..self.x.len(), mean);
            if sums.0[0] - current > least {
                self.anchor = mean;
            } else {
                swap(self);
                return false;
            }
        }
        (self.sums, self.mean) = (sums, mean);
        true
    }
}
