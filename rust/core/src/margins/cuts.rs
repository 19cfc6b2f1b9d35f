//! Moves on a random margin under a checkerboard, where only rows near the grid's edges matter.
//!
//! The likelihood jumps whenever a row crosses an edge, so it is rough and has many modes. But a
//! move costs only the rows that cross, which pays for thousands of moves in every sweep.

use std::collections::HashMap;
use std::sync::Arc;

use super::chain::{Chain, Move};
use super::layout::{Layout, State};
use super::log_density;
use crate::checkerboard::Axis;

/// A checkerboard whose columns are those of the moving margin, and the data's other side.
pub struct Board<'a> {
    pub cells: &'a [f64],
    pub row_edges: &'a [f64],
    pub column_edges: &'a [f64],
    /// In the caller's order: the span of each observation along the rows, and its weight.
    pub low: &'a [f64],
    pub high: &'a [f64],
    pub weights: &'a [f64],
}

/// Where an inner edge of the grid falls among the margin's cells.
#[derive(Clone, Copy, Default)]
struct Cut {
    cell: usize,
    /// What the cell's rows add to the log-likelihood by not all lying in the column of its
    /// top. The first cut in a cell carries it.
    excess: f64,
}

struct Cuts<'a> {
    layout: &'a Layout,
    columns: Axis,
    /// For each distinct other side, the mass of every column and the log density in it.
    masses: Vec<f64>,
    logs: Vec<f64>,
    /// For each row, where its other side starts in those two, and its weight.
    rows: Vec<(usize, f64)>,
    now: Vec<Cut>,
    next: Vec<Cut>,
}

impl<'a> Cuts<'a> {
    fn new(layout: &'a Layout, state: &State, board: &Board) -> Self {
        let (axis, columns) = (Axis::new(board.row_edges), Axis::new(board.column_edges));
        let width = columns.cells();
        let lines = board.cells.chunks(width).zip(axis.scales());
        let mut masses: Vec<f64> = lines
            .flat_map(|(line, &scale)| line.iter().map(move |m| m * scale))
            .collect();
        let mut straddling = HashMap::new();
        let mut side = |low: f64, high: f64| {
            let (first, last) = axis.range(low, high);
            if first == last {
                return first * width;
            }
            *straddling
                .entry([low, high].map(f64::to_bits))
                .or_insert_with(|| {
                    let start = masses.len();
                    masses.resize(start + width, 0.0);
                    for (lines, weight) in axis.mean(low, high).runs() {
                        for line in
                            board.cells[lines.start * width..lines.end * width].chunks(width)
                        {
                            masses[start..]
                                .iter_mut()
                                .zip(line)
                                .for_each(|(sum, m)| *sum += weight * m);
                        }
                    }
                    start
                })
        };
        let rows = layout
            .order
            .iter()
            .map(|&i| (side(board.low[i], board.high[i]), board.weights[i]))
            .collect();
        let scales = columns.scales().iter().cycle();
        let logs = masses
            .iter()
            .zip(scales)
            .map(|(m, scale)| log_density(m * scale))
            .collect();
        let mut cuts = Self {
            layout,
            columns,
            masses,
            logs,
            rows,
            now: Vec::new(),
            next: vec![Cut::default(); width - 1],
        };
        for cut in 0..width - 1 {
            let edge = board.column_edges[cut + 1];
            let block = state.heights[1..layout.blocks()].partition_point(|&height| height <= edge);
            cuts.place(state, cut, layout.knots[block]);
        }
        cuts.now.clone_from(&cuts.next);
        cuts
    }

    /// Finds a cut of `next` by walking from a cell nearby. The cut before it must be in place.
    fn place(&mut self, state: &State, cut: usize, mut cell: usize) {
        let (layout, edge) = (self.layout, self.columns.edges()[cut + 1]);
        while cell + 1 < layout.law.counts.len() && layout.height(state, cell + 1) <= edge {
            cell += 1;
        }
        while layout.height(state, cell) > edge {
            cell -= 1;
        }
        let mut excess = 0.0;
        if cut == 0 || self.next[cut - 1].cell != cell {
            let height = layout.height(state, cell + 1);
            let above = self.columns.edges()[cut + 2..self.columns.cells()].iter();
            let top = cut + 1 + above.take_while(|&&edge| edge < height).count();
            for row in layout.rows(cell..cell + 1) {
                let ((side, weight), [low, high]) =
                    (self.rows[row], layout.span(state, layout.order[row]));
                let cover = self.columns.mean(low, high);
                let log = match cover.first == cover.last {
                    true => self.logs[side + cover.first],
                    false => log_density(cover.dot(&self.masses[side..])),
                };
                excess += weight * (log - self.logs[side + top]);
            }
        }
        self.next[cut] = Cut { cell, excess };
    }

    fn settle(&mut self, chain: &mut Chain, proposal: Move) {
        let (blocks, inner) = (
            chain.blocks(proposal),
            &self.columns.edges()[1..self.columns.cells()],
        );
        let [first, end] = [blocks.start, blocks.end]
            .map(|k| inner.partition_point(|&edge| edge < chain.now.heights[k]));
        let mut change = 0.0;
        for cut in first..end {
            self.place(&chain.next, cut, self.now[cut].cell);
            let (old, new) = (self.now[cut], self.next[cut]);
            let crossed = self
                .layout
                .rows(old.cell.min(new.cell)..old.cell.max(new.cell));
            let fall = |&(side, weight): &(usize, f64)| {
                weight * (self.logs[side + cut] - self.logs[side + cut + 1])
            };
            let falls: f64 = self.rows[crossed].iter().map(fall).sum();
            change += new.excess - old.excess + if new.cell > old.cell { falls } else { -falls };
        }
        match chain.settle(proposal, change) {
            true => self.now[first..end].copy_from_slice(&self.next[first..end]),
            false => self.next[first..end].copy_from_slice(&self.now[first..end]),
        }
    }
}

/// How many rounds of stretches a sweep takes.
///
/// The likelihood grows rougher with the square root of the rows. Ties smooth it, and make each
/// move dearer.
pub fn effort(layout: &Layout) -> usize {
    (layout.occupied as f64 / (layout.order.len() as f64).sqrt() / 5.0).clamp(2.0, 100.0) as usize
}

/// Moves every part of the state.
pub fn sweep(chain: &mut Chain, board: &Board, concentration: Option<f64>) {
    let layout = Arc::clone(&chain.layout);
    let (mut cuts, blocks) = (Cuts::new(&layout, &chain.now, board), layout.blocks());
    chain.forget();
    for (knots, shift) in chain.random_stretches(effort(&layout)) {
        let proposal = chain.stretch(knots, shift, 0.0);
        cuts.settle(chain, proposal);
    }
    for block in 0..blocks {
        let proposal = chain.redraw(block);
        cuts.settle(chain, proposal);
    }
    for &cell in &layout.tied {
        let proposal = chain.redraw_top(cell);
        cuts.settle(chain, proposal);
    }
    if let Some(value) = concentration {
        let proposal = chain.reconcentrate(value);
        cuts.settle(chain, proposal);
    }
}
