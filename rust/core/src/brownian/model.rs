//! The prior on a grid, and the data.

use rand::RngExt;

use super::grid::Grid;
use crate::random::Stream;

/// φ is tabulated on this many equal bins of heights from -`RANGE` to `RANGE`.
pub const BINS: usize = 1 << 16;
pub const RANGE: f64 = 8.0;

/// The prior.
pub struct Model {
    pub grid: Grid,
    table: Box<[u16; BINS]>,
    /// The greatest value of φ less the least.
    pub(super) amplitude: f64,
    /// Heights about which φ changes.
    pivots: Vec<f64>,
    /// The time of each node, and the standard deviation of the step that leads to it.
    pub(super) times: Vec<f64>,
    pub(super) spreads: Vec<f64>,
}

impl Model {
    pub fn new(grid: Grid, table: &[u16; BINS], amplitude: f64, pivots: &[f64]) -> Self {
        let times = [vec![0.0], grid.midpoints()].concat();
        let steps = times.windows(2).map(|pair| (pair[1] - pair[0]).sqrt());
        let spreads = std::iter::once(0.0).chain(steps).collect();
        Self {
            grid,
            table: Box::new(*table),
            amplitude,
            pivots: pivots.to_vec(),
            times,
            spreads,
        }
    }

    #[inline]
    pub(super) fn level(&self, height: f64) -> u16 {
        self.table[usize::from(((height + RANGE) * (BINS as f64 / (2.0 * RANGE))) as u16)]
    }

    pub(super) fn levels(&self, heights: &[f64], out: &mut [u16]) {
        out.iter_mut()
            .zip(heights)
            .for_each(|(level, &height)| *level = self.level(height));
    }

    pub(super) fn pivot(&self, rng: &mut Stream) -> f64 {
        self.pivots[rng.random_range(0..self.pivots.len())]
    }
}

/// The low and high ends of the spans of u and of v, and how often each rectangle was seen.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub spans: [(&'a [f64], &'a [f64]); 2],
    pub counts: Option<&'a [f64]>,
}
