//! The one pass over the data, after which a grid prior's cost does not grow with their number.

use std::collections::HashMap;
use std::ops::Range;

use super::axis::Axis;
use super::batch::Spans;
use super::board::Grid;
use crate::parallel;

/// The fewest observations that are worth a thread.
const SHARE: usize = 1 << 16;

/// Observations reduced to what the likelihood of a checkerboard depends on.
pub struct Counted {
    /// How many lie within each cell.
    pub table: Vec<f64>,
    /// The others in sorted order, as (u low, u high, v low, v high, count). A side that lies
    /// within one cell is widened to that cell, which leaves its mean density as it was.
    pub straddling: Vec<[f64; 5]>,
}

/// Counts rectangles, each seen `counts` times or once. Whole counts add up exactly in any order.
pub fn count(grid: &Grid, u: Spans, v: Spans, counts: Option<&[f64]>, threads: usize) -> Counted {
    let size = u.low.values.len();
    let parts = threads.min(size / SHARE.max(grid.cells())).max(1);
    let ranges = (0..parts).map(|part| part * size / parts..(part + 1) * size / parts);
    let mut parts = parallel::map(ranges, parts, |range| tally(grid, u, v, counts, range));
    let (mut table, mut straddling) = parts.swap_remove(0);
    for (more, others) in parts {
        table.iter_mut().zip(more).for_each(|(n, more)| *n += more);
        for (ends, more) in others {
            *straddling.entry(ends).or_default() += more;
        }
    }
    let mut straddling: Vec<_> = straddling.into_iter().collect();
    straddling.sort_unstable_by_key(|&(ends, _)| ends);
    let unpack = |(ends, count): ([u64; 4], f64)| {
        let [a, b, c, d] = ends.map(f64::from_bits);
        [a, b, c, d, count]
    };
    let straddling = straddling.into_iter().map(unpack).collect();
    Counted { table, straddling }
}

fn tally(
    grid: &Grid,
    u: Spans,
    v: Spans,
    counts: Option<&[f64]>,
    range: Range<usize>,
) -> (Vec<f64>, HashMap<[u64; 4], f64>) {
    let (mut table, mut straddling) = (vec![0.0; grid.cells()], HashMap::new());
    let Grid { x, y, .. } = grid;
    let [[a, b], [c, d]] = [u, v].map(|side| side.ends().map(|end| &end.values[range.clone()]));
    if u.high.is_none() && v.high.is_none() && counts.is_none() {
        let (cells, width) = (table.as_mut_slice(), y.cells());
        grid.strips(a, c, |_, rows, columns| {
            for ((j, _), (h, _)) in rows.iter().zip(columns.iter()) {
                cells[j * width + h] += 1.0;
            }
        });
        return (table, straddling);
    }
    for i in 0..range.len() {
        let count = counts.map_or(1.0, |counts| counts[range.start + i]);
        let ((j, [a, b]), (h, [c, d])) = (side(x, a[i], b[i]), side(y, c[i], d[i]));
        if let (Some(j), Some(h)) = (j, h) {
            table[j * y.cells() + h] += count;
        } else if count > 0.0 {
            *straddling
                .entry([a, b, c, d].map(f64::to_bits))
                .or_default() += count;
        }
    }
    (table, straddling)
}

/// The one cell that holds an interval and its edges, or else the interval itself.
#[inline(always)]
fn side(axis: &Axis, low: f64, high: f64) -> (Option<usize>, [f64; 2]) {
    match axis.range(low, high) {
        (first, last) if first < last => (None, [low, high]),
        (cell, _) => (Some(cell), [axis.edges()[cell], axis.edges()[cell + 1]]),
    }
}
