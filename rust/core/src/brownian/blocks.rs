//! Runs of cells that share one sign, cut so that each holds one observation if it can.
//!
//! The likelihood reads a path only at the data. With a node at each point, the signs there have
//! the law that they have in continuous time, however wide the blocks between them.

use super::grid::Grid;

/// No block is wider than a cell of a grid with this many.
const COARSEST: usize = 512;

#[derive(Clone)]
pub struct Blocks {
    /// The first cell of each block, and then the number of cells.
    pub cuts: Vec<usize>,
    /// The same as times.
    pub edges: Vec<f64>,
    /// The origin, and then the time at which the path is read in each block.
    pub times: Vec<f64>,
    /// The first observation in each block, and then their number.
    pub starts: Vec<u32>,
}

impl Blocks {
    /// For observations in the sorted `cells`; neighbours share a block if they exceed `most`.
    pub fn new(grid: Grid, cells: &[usize], most: usize) -> Self {
        let between = (1..cells.len())
            .filter(|i| i * most / cells.len() > (i - 1) * most / cells.len())
            .map(|i| (cells[i - 1] + cells[i]).div_ceil(2));
        let mut cuts = vec![0];
        for cut in between.chain([grid.cells]) {
            let (last, widest) = (cuts[cuts.len() - 1], (grid.cells / COARSEST).max(1));
            let parts = (cut - last).div_ceil(widest);
            cuts.extend((1..=parts).map(|part| last + (cut - last) * part / parts));
        }
        let starts: Vec<_> = cuts
            .iter()
            .map(|&cut| cells.partition_point(|&c| c < cut))
            .collect();
        let nodes = cuts.windows(2).zip(starts.windows(2)).map(|(cut, held)| {
            let (first, after) = match &cells[held[0]..held[1]] {
                [] => (cut[0], cut[1]),
                held => (held[0], held[held.len() - 1] + 1),
            };
            grid.edge(first).midpoint(grid.edge(after))
        });
        Self {
            edges: cuts.iter().map(|&cut| grid.edge(cut)).collect(),
            times: std::iter::once(0.0).chain(nodes).collect(),
            starts: starts.iter().map(|&start| start as u32).collect(),
            cuts,
        }
    }

    pub fn count(&self) -> usize {
        self.cuts.len() - 1
    }

    pub fn holding(&self, cell: usize) -> usize {
        self.cuts.partition_point(|&cut| cut <= cell) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinct_points_get_blocks_of_their_own() {
        let cells = [0, 7, 7, 8, 900, 4095];
        let blocks = Blocks::new(Grid { cells: 4096 }, &cells, 100);
        let mut held = cells.map(|cell| blocks.holding(cell)).to_vec();
        held.dedup();
        assert_eq!(held.len(), 5);
        assert!(
            blocks
                .cuts
                .windows(2)
                .all(|cut| (1..=8).contains(&(cut[1] - cut[0])))
        );
        assert!(blocks.times.is_sorted_by(|a, b| a < b));
    }
}
