//! Moves on both margins at once, for data whose ranks nearly agree or nearly disagree.
//!
//! Either margin then holds the other in place, but the two can still move together.

use std::ops::Range;

use super::chain::{Chain, Move};
use super::cuts::effort;
use super::layout::{Layout, State};
use super::log_density;
use crate::checkerboard::Axis;
use crate::numeric::variates::accept;

/// The lower and upper ends of the rectangles' two sides.
pub type Rectangles = [[Vec<f64>; 2]; 2];

/// The two chains, and how often each row counts.
pub struct CoupledChains<'a> {
    pub chains: [&'a mut Chain; 2],
    pub weights: &'a [f64],
    /// Whether high ranks of one variable go with low ranks of the other.
    pub opposed: bool,
}

impl CoupledChains<'_> {
    /// Moves under any density.
    pub fn sweep<E>(
        &mut self,
        density: impl FnMut(Rectangles) -> Result<Vec<f64>, E>,
    ) -> Result<(), E> {
        self.rounds(1, None, density)
    }

    /// Moves under a checkerboard.
    pub fn sweep_board(&mut self, cells: &[f64], edges: [&[f64]; 2]) {
        let [rows, columns] = edges.map(Axis::new);
        let density = |[u, v]: Rectangles| {
            let mean = |i: usize| -> f64 {
                let across = columns.mean(v[0][i], v[1][i]);
                let line = |j: usize| across.dot(&cells[j * columns.cells()..]);
                rows.mean(u[0][i], u[1][i])
                    .runs()
                    .map(|(run, weight)| weight * run.map(line).sum::<f64>())
                    .sum()
            };
            Ok::<_, std::convert::Infallible>((0..u[0].len()).map(mean).collect())
        };
        let rounds = self
            .chains
            .iter()
            .map(|chain| effort(&chain.layout))
            .min()
            .unwrap_or(0);
        let Ok(()) = self.rounds(rounds.div_ceil(3), Some(edges), density);
    }

    fn rounds<E>(
        &mut self,
        rounds: usize,
        edges: Option<[&[f64]; 2]>,
        mut density: impl FnMut(Rectangles) -> Result<Vec<f64>, E>,
    ) -> Result<(), E> {
        let leader = usize::from(self.chains[1].layout.blocks() < self.chains[0].layout.blocks());
        let (mut seen, mut rows) = (vec![false; self.weights.len()], Vec::new());
        for (knots, shift) in self.chains[leader].random_stretches(rounds) {
            let Some(moves) = self.propose(leader, knots, shift) else {
                continue;
            };
            for (side, chain) in self.chains.iter().enumerate() {
                for cells in touched(chain, moves[side], edges.map(|both| both[side])) {
                    let inside = &chain.layout.order[chain.layout.rows(cells)];
                    rows.extend(
                        inside
                            .iter()
                            .filter(|&&row| !std::mem::replace(&mut seen[row], true)),
                    );
                }
            }
            let values = density(self.rectangles(&rows))?;
            let mut ratio = self.chains[0].own_ratio(moves[0]) + self.chains[1].own_ratio(moves[1]);
            for (row, pair) in rows.drain(..).zip(values.chunks(2)) {
                ratio += self.weights[row] * (log_density(pair[1]) - log_density(pair[0]));
                seen[row] = false;
            }
            let accepted = ratio.is_finite() && accept(&mut self.chains[0].rng, ratio);
            for (chain, proposal) in self.chains.iter_mut().zip(moves) {
                chain.finish(proposal, accepted);
            }
        }
        Ok(())
    }

    /// A stretch of the leader, and one of the other at the knots with the same ranks.
    fn propose(&mut self, leader: usize, knots: [usize; 3], shift: f64) -> Option<[Move; 2]> {
        let matching = |knot: usize| {
            let share = self.chains[leader].layout.share_below(knot);
            self.chains[1 - leader]
                .layout
                .nearest_knot(if self.opposed { 1.0 - share } else { share })
        };
        let mut other = knots.map(matching);
        other.sort_unstable();
        (other[0] < other[1] && other[1] < other[2]).then(|| {
            let stretches = [
                (knots, shift),
                (other, if self.opposed { -shift } else { shift }),
            ];
            [0, 1].map(|side| {
                let (knots, shift) = stretches[side ^ leader];
                self.chains[side].stretch(knots, shift, 0.0)
            })
        })
    }

    /// Each row as it is, and then as it is proposed.
    fn rectangles(&self, rows: &[usize]) -> Rectangles {
        [0, 1].map(|side| {
            let Chain {
                layout, now, next, ..
            } = &*self.chains[side];
            let mut ends = [(); 2].map(|()| Vec::with_capacity(2 * rows.len()));
            for &row in rows {
                for state in [now, next] {
                    let [low, high] = layout.span(state, row);
                    ends[0].push(low);
                    ends[1].push(high);
                }
            }
            ends
        })
    }
}

/// The cells whose rows' density a move may change: on a grid, those that meet or cross an edge.
fn touched(chain: &Chain, proposal: Move, edges: Option<&[f64]>) -> Vec<Range<usize>> {
    let (layout, blocks) = (&*chain.layout, chain.blocks(proposal));
    let Some(edges) = edges else {
        return vec![layout.cells(blocks)];
    };
    let moved = chain.now.heights[blocks.start]..chain.now.heights[blocks.end];
    let crossed = |&edge: &f64| {
        let [old, new] = [&chain.now, &chain.next]
            .map(|state| holding(layout, state, layout.cells(blocks.clone()), edge));
        old.min(new)..old.max(new) + 1
    };
    edges
        .iter()
        .filter(|&&edge| edge > 0.0 && moved.contains(&edge))
        .map(crossed)
        .collect()
}

/// The first of some cells whose top is above `edge`.
fn holding(layout: &Layout, state: &State, mut cells: Range<usize>, edge: f64) -> usize {
    while cells.len() > 1 {
        let middle = cells.start + cells.len() / 2;
        if layout.height(state, middle) <= edge {
            cells.start = middle;
        } else {
            cells.end = middle;
        }
    }
    cells.start
}
