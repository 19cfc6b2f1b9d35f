//! The prior of one path, and the data.

use rand::RngExt;

use super::grid::Grid;
use super::steps::{Run, encode};
use crate::numeric::variates::Stream;

/// φ is tabulated on this many equal bins of heights from -`RANGE` to `RANGE`.
pub const BINS: usize = 1 << 16;
pub const RANGE: f64 = 8.0;

#[derive(Clone)]
pub struct Phi {
    pub table: Box<[u16; BINS]>,
    /// The greatest value less the least.
    pub amplitude: f64,
    /// Heights about which it changes.
    pub pivots: Vec<f64>,
}

/// A path that is read at one node in each block, which is a run of the grid's cells.
pub struct Model {
    pub(super) phi: Phi,
    grid: Grid,
    /// The first cell of each block, and then the number of cells; and the same as times.
    cuts: Vec<u16>,
    pub(super) edges: Vec<f64>,
    block_of_cell: Vec<u16>,
    /// The origin and then each node, and the standard deviation of the step that leads to it.
    pub(super) times: Vec<f64>,
    pub(super) spreads: Vec<f64>,
}

impl Model {
    pub fn new(phi: Phi, cuts: &[u16], nodes: &[f64]) -> Self {
        let grid = Grid {
            cells: cuts[nodes.len()].into(),
        };
        let times = [&[0.0], nodes].concat();
        let steps = times.windows(2).map(|pair| (pair[1] - pair[0]).sqrt());
        let blocks = cuts.windows(2).enumerate();
        Self {
            phi,
            grid,
            cuts: cuts.to_vec(),
            edges: cuts.iter().map(|&cut| grid.edge(cut.into())).collect(),
            block_of_cell: blocks
                .flat_map(|(block, ends)| (ends[0]..ends[1]).map(move |_| block as u16))
                .collect(),
            spreads: std::iter::once(0.0).chain(steps).collect(),
            times,
        }
    }

    pub(super) fn blocks(&self) -> usize {
        self.cuts.len() - 1
    }

    /// The right-closed block that holds `u`.
    #[inline]
    pub(super) fn block(&self, u: f64) -> u16 {
        self.block_of_cell[self.grid.cell(u)]
    }

    /// Appends the runs of cells of a path with one level for each block.
    pub(super) fn encode(&self, levels: &[u16], runs: &mut Vec<Run>) {
        let first = runs.len();
        encode(levels, runs);
        for [end, _] in &mut runs[first..] {
            *end = self.cuts[usize::from(*end)];
        }
    }

    #[inline]
    pub(super) fn level(&self, height: f64) -> u16 {
        self.phi.table[usize::from(((height + RANGE) * (BINS as f64 / (2.0 * RANGE))) as u16)]
    }

    pub(super) fn levels(&self, heights: &[f64], out: &mut [u16]) {
        out.iter_mut()
            .zip(heights)
            .for_each(|(level, &height)| *level = self.level(height));
    }

    pub(super) fn pivot(&self, rng: &mut Stream) -> f64 {
        self.phi.pivots[rng.random_range(0..self.phi.pivots.len())]
    }
}

/// The low and high ends of the spans of u and of v, and how often each rectangle was seen.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub spans: [(&'a [f64], &'a [f64]); 2],
    pub counts: Option<&'a [f64]>,
}
