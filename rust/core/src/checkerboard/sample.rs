//! Points from a checkerboard: a cell by Walker's alias method, then a uniform point within it.

use rand::RngExt;

use super::board::{Board, sum};
use crate::numeric::variates::stream;

/// One of the equally likely slots, which its first cell wins with probability `share`.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    share: f64,
    cells: [[u32; 2]; 2],
}

/// Fills `out` with pairs (u, v).
pub fn sample(board: &Board, seed: u64, out: &mut [f64]) {
    let slots = board.sums.alias.get_or_init(|| slots(board));
    let (x, y, mut rng) = (&board.grid.x, &board.grid.y, stream(seed));
    for pair in out.as_chunks_mut().0 {
        // The high word of the product picks a slot, and the low word is uniform within it.
        let wide = u128::from(rng.random::<u64>()) * slots.len() as u128;
        let slot = &slots[(wide >> 64) as usize];
        let [j, h] = slot.cells[usize::from(fraction(wide as u64) >= slot.share)];
        let (s, t) = (fraction(rng.random()), fraction(rng.random()));
        *pair = [x.point(j as usize, s), y.point(h as usize, t)];
    }
}

/// A uniform number strictly between 0 and 1.
#[inline(always)]
fn fraction(bits: u64) -> f64 {
    f64::from_bits(1f64.to_bits() | bits >> 12) - (1.0 - f64::EPSILON / 2.0)
}

/// One slot for each cell that has mass.
fn slots(board: &Board) -> Vec<Slot> {
    let mut slots = Vec::with_capacity(board.cells.len());
    for (row, j) in board.cells.chunks_exact(board.columns()).zip(0..) {
        for (&share, h) in row.iter().zip(0..).filter(|(mass, _)| **mass > 0.0) {
            slots.push(Slot {
                share,
                cells: [[j, h]; 2],
            });
        }
    }
    let scale = slots.len() as f64 / sum(board.cells);
    slots.iter_mut().for_each(|slot| slot.share *= scale);
    let (mut light, mut heavy): (Vec<_>, Vec<_>) =
        (0..slots.len()).partition(|&i| slots[i].share < 1.0);
    while let (Some(small), Some(&large)) = (light.pop(), heavy.last()) {
        slots[small].cells[1] = slots[large].cells[0];
        slots[large].share -= 1.0 - slots[small].share;
        if slots[large].share < 1.0 {
            light.extend(heavy.pop());
        }
    }
    slots
}
