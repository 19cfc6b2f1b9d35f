//! One side of a grid: which cells a point or an interval falls in.

use std::ops::Range;

use multiversion::multiversion;

/// Equal buckets of [0, 1] for each cell of an uneven axis; most then lie within one cell.
const BUCKETS_PER_CELL: usize = 16;

/// Edges that are off by less than this share of a cell count as evenly spaced.
const EVEN: f64 = 1e-11;

/// Right-closed cells of [0, 1], with 0 in the first. Cells of no width hold no point.
#[derive(Debug)]
pub struct Axis {
    edges: Vec<f64>,
    /// The reciprocal of each width, or 0 for a cell of no width.
    scales: Vec<f64>,
    /// The cell of each multiple of `1 / buckets`; empty when the cells are equal.
    guide: Vec<u32>,
    buckets: f64,
}

/// Weights on a run of cells: `head` on the first, `tail` on the last and `body` in between.
///
/// A run of one cell has all its weight in `head`.
#[derive(Clone, Copy, Debug)]
pub struct Cover {
    pub first: usize,
    pub last: usize,
    pub head: f64,
    pub body: f64,
    pub tail: f64,
}

impl Cover {
    /// The cells strictly between the first and the last.
    #[inline(always)]
    pub fn inside(&self) -> Range<usize> {
        self.first + 1..self.last.max(self.first + 1)
    }

    /// The runs of equal weight, leaving out those with no cell.
    #[inline(always)]
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, f64)> {
        let tail = self.inside().end..self.last + 1;
        let head = (self.first..self.first + 1, self.head);
        [head, (self.inside(), self.body), (tail, self.tail)]
            .into_iter()
            .filter(|(cells, _)| !cells.is_empty())
    }

    /// The weighted sum of one value for each cell.
    #[inline(always)]
    pub fn dot(&self, values: &[f64]) -> f64 {
        let inside: f64 = values[self.inside()].iter().sum();
        self.head * values[self.first] + self.body * inside + self.tail * values[self.last]
    }
}

/// The cell of each of some points, and the share of it that lies below the point.
#[derive(Default)]
pub struct Placed {
    pub cells: Vec<u32>,
    pub shares: Vec<f64>,
}

impl Placed {
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        let cells = self.cells.iter().map(|&cell| cell as usize);
        cells.zip(self.shares.iter().copied())
    }
}

#[inline(always)]
fn clear_of_edges(share: f64) -> bool {
    (share - 0.5).abs() < 0.5 - 100.0 * EVEN
}

/// Places points among `k` equal cells by arithmetic alone, and tells whether all are certain.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn place_evenly(points: &[f64], k: f64, placed: &mut Placed) -> bool {
    // Adding this rounds to a whole number, which is then the low bits of the sum.
    const ROUND: f64 = (3u64 << 51) as f64;
    let mut certain = true;
    for ((cell, share), &u) in placed.cells.iter_mut().zip(&mut placed.shares).zip(points) {
        let rounded = (u * k - 0.5) + ROUND;
        *cell = (rounded.to_bits() as u32).min(k as u32 - 1);
        *share = u * k - (rounded - ROUND);
        certain &= clear_of_edges(*share);
    }
    certain
}

impl Axis {
    /// `edges` rise from 0 to 1, and may repeat themselves.
    pub fn new(edges: &[f64]) -> Self {
        let cells = edges.len() - 1;
        let scale = |w: &[f64]| {
            if w[1] > w[0] {
                1.0 / (w[1] - w[0])
            } else {
                0.0
            }
        };
        let mut axis = Self {
            edges: edges.to_vec(),
            scales: edges.windows(2).map(scale).collect(),
            guide: Vec::new(),
            buckets: cells as f64,
        };
        let off = |(j, edge): (usize, &f64)| (edge * cells as f64 - j as f64).abs() > EVEN;
        if edges.iter().enumerate().any(off) {
            // A power of two, so that the bucket of a point is found without rounding.
            let buckets = (cells * BUCKETS_PER_CELL).next_power_of_two();
            axis.buckets = buckets as f64;
            let mut cell = 0;
            for bucket in 0..buckets + 2 {
                let start = (bucket as f64 / axis.buckets).max(f64::MIN_POSITIVE);
                while cell + 1 < cells && edges[cell + 1] < start {
                    cell += 1;
                }
                axis.guide.push(cell as u32);
            }
        }
        axis
    }

    /// The axis of 1 - U.
    pub fn reflected(&self) -> Self {
        Self::new(&self.edges.iter().rev().map(|e| 1.0 - e).collect::<Vec<_>>())
    }

    #[inline(always)]
    pub fn cells(&self) -> usize {
        self.scales.len()
    }

    #[inline(always)]
    pub fn edges(&self) -> &[f64] {
        &self.edges
    }

    /// The reciprocals of the widths.
    #[inline(always)]
    pub fn scales(&self) -> &[f64] {
        &self.scales
    }

    /// The cell that holds `u`. It is settled against the edges, since `k * u` can round across one.
    #[inline(always)]
    pub fn cell(&self, u: f64) -> usize {
        let bucket = (u * self.buckets) as u32 as usize;
        if self.guide.is_empty() {
            let guess = bucket.min(self.cells() - 1);
            if self.edges[guess] < u && u <= self.edges[guess + 1] {
                return guess;
            }
            return self.search(
                u,
                guess.saturating_sub(1),
                (guess + 1).min(self.cells() - 1),
            );
        }
        let bucket = bucket.min(self.guide.len() - 2);
        let (low, high) = (self.guide[bucket] as usize, self.guide[bucket + 1] as usize);
        if high - low <= 1 {
            return (low + usize::from(self.edges[low + 1] < u)).min(high);
        }
        self.search(u, low, high)
    }

    #[cold]
    fn search(&self, u: f64, low: usize, high: usize) -> usize {
        low + self.edges[low + 1..=high].partition_point(|&edge| edge < u)
    }

    /// The cell that holds `u`, and the share of it that lies below `u`.
    #[inline(always)]
    pub fn place(&self, u: f64) -> (usize, f64) {
        let cell = self.cell(u);
        let share = (u - self.edges[cell]) * self.scales[cell];
        (cell, if u < self.edges[cell + 1] { share } else { 1.0 })
    }

    /// `place` for many points.
    pub fn place_all(&self, points: &[f64], placed: &mut Placed) {
        placed.cells.resize(points.len(), 0);
        placed.shares.resize(points.len(), 0.0);
        let even = self.guide.is_empty();
        if even && place_evenly(points, self.buckets, placed) {
            return;
        }
        for ((cell, share), &u) in placed.cells.iter_mut().zip(&mut placed.shares).zip(points) {
            if !(even && clear_of_edges(*share)) {
                let place = self.place(u);
                (*cell, *share) = (place.0 as u32, place.1);
            }
        }
    }

    /// The point that has `share` of `cell` below it.
    #[inline(always)]
    pub fn point(&self, cell: usize, share: f64) -> f64 {
        let (low, high) = (self.edges[cell], self.edges[cell + 1]);
        (low + share * (high - low)).min(high)
    }

    /// The first and last cells that (`low`, `high`] meets; equal ends make a point.
    #[inline(always)]
    pub fn range(&self, low: f64, high: f64) -> (usize, usize) {
        let last = self.cell(high);
        if low >= self.edges[last] {
            return (last, last);
        }
        (self.cell(low.next_up()).min(last), last)
    }

    /// The share of each cell that lies in (`low`, `high`]: it turns cell masses into a mass.
    #[inline(always)]
    pub fn shares(&self, low: f64, high: f64) -> Cover {
        let (first, last) = self.range(low, high);
        let within = |cell: usize| {
            let length = high.min(self.edges[cell + 1]) - low.max(self.edges[cell]);
            length.max(0.0) * self.scales[cell]
        };
        Cover {
            first,
            last,
            head: within(first),
            body: 1.0,
            tail: if last > first { within(last) } else { 0.0 },
        }
    }

    /// The weights that turn cell masses into the mean density over (`low`, `high`].
    #[inline(always)]
    pub fn mean(&self, low: f64, high: f64) -> Cover {
        let mut cover = self.shares(low, high);
        if cover.first == cover.last {
            cover.head = self.scales[cover.first];
        } else {
            cover.body = 1.0 / (high - low);
            cover.head *= cover.body;
            cover.tail *= cover.body;
        }
        cover
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_on_and_beside_edges_fall_in_right_closed_cells() {
        let even: Vec<f64> = (0..=100).map(|j| f64::from(j) / 100.0).collect();
        let uneven = vec![0.0, 0.0, 1e-12, 1e-9, 0.25, 0.25, 0.7, 1.0 - 1e-9, 1.0, 1.0];
        for edges in [even, uneven] {
            let axis = Axis::new(&edges);
            for u in edges.iter().flat_map(|e| [e.next_down(), *e, e.next_up()]) {
                let u = u.clamp(0.0, 1.0);
                let below = edges[1..].iter().filter(|&&e| e < u || e == 0.0).count();
                assert_eq!(axis.cell(u), below, "at {u}");
            }
        }
    }
}
