//! A random margin as the likelihood of pairs sees it: a row of cells that hold the data.
//!
//! Knots cut the cells into blocks. A state is the cdf at the knots, and the proportions within
//! each block, so that one move can stretch thousands of cells by changing a few numbers.

use std::ops::Range;

use rand::RngExt;

use crate::numeric::variates::{Stream, beta_shares, gamma_variate};

/// The mass from boundary `ends[0]` to `ends[2]` is divided at `ends[1]` by a Beta variate.
#[derive(Clone, Copy)]
pub struct Split {
    pub ends: [usize; 3],
    pub shapes: [f64; 2],
}

/// The law of the cells' masses, given the margin's own values alone.
pub struct Law {
    /// Cell i has the Dirichlet shape `counts[i] + concentration * base[i]`.
    pub counts: Vec<f64>,
    pub base: Vec<f64>,
    /// Under a discount d, the base's cells have the proportions of a concentration M, but the
    /// total of the shape M (1 - d) - d: the density is tilted by a power of that total.
    pub discount: f64,
    /// If there are any, parents first, they replace the Dirichlet law, which only sizes steps.
    pub splits: Vec<Split>,
}

impl Law {
    /// The Dirichlet shape of the base's total mass.
    fn total_shape(&self, state: &State) -> f64 {
        state.concentration * (1.0 - self.discount) - self.discount
    }
}

/// Where the rows of the data lie.
pub struct Rows<'a> {
    pub cell: &'a [usize],
    /// The part of its cell that each row covers.
    pub low: &'a [f64],
    pub high: &'a [f64],
    /// Cells of tied ranks. One of their rows, and which is unknown, lies at the cell's top.
    pub tied: &'a [usize],
}

/// A row's number, its cell, that cell's block, and the part of the cell that the row covers.
#[derive(Clone, Copy, Default)]
struct Place {
    row: u32,
    cell: u32,
    block: u32,
    last_in_block: bool,
    cover: [f64; 2],
}

/// What the chains of one margin share. Rows are numbered in the order of their cells.
pub struct Layout {
    pub law: Law,
    /// The boundaries between blocks, from 0 to the number of cells.
    pub knots: Vec<usize>,
    /// The block that starts at or runs across each boundary.
    block: Vec<u32>,
    /// Running sums of `counts` and `base` at the knots.
    sums: Vec<[f64; 2]>,
    /// The splits among the knots, by knot number, and those within each block.
    coarse: Vec<Split>,
    fine: Vec<Vec<Split>>,
    /// The first row of each cell.
    pub starts: Vec<usize>,
    /// The caller's number for each row.
    pub order: Vec<usize>,
    /// In the caller's order, so that a pass over the rows reads little memory at random.
    places: Vec<Place>,
    /// How many cells hold a row.
    pub occupied: usize,
    pub tied: Vec<usize>,
    /// Whether every row is a point.
    pub points: bool,
}

#[derive(Clone)]
pub struct State {
    pub concentration: f64,
    /// The cdf at the knots, with the final 1 repeated.
    pub heights: Vec<f64>,
    /// The share of its block that lies below each boundary.
    pub within: Vec<f64>,
    /// The share of each block that is the base's. Only a discount makes it matter.
    pub base_shares: Vec<f64>,
    /// Whether each row is the one at the top of its tied cell.
    pub on_top: Vec<bool>,
}

/// The point that has `share` of an interval below it; rounding cannot carry it past the end.
#[inline(always)]
fn between(low: f64, high: f64, share: f64) -> f64 {
    let point = low + share * (high - low);
    if point < high { point } else { high }
}

impl Layout {
    pub fn new(law: Law, knots: Vec<usize>, rows: &Rows) -> Self {
        let (cells, blocks) = (law.counts.len(), knots.len() - 1);
        let mut block = vec![blocks as u32; cells + 1];
        let mut sums = vec![[0.0; 2]];
        for (b, ends) in knots.windows(2).enumerate() {
            block[ends[0]..ends[1]].fill(b as u32);
            let total = |values: &[f64]| values[ends[0]..ends[1]].iter().sum::<f64>();
            sums.push([
                sums[b][0] + total(&law.counts),
                sums[b][1] + total(&law.base),
            ]);
        }
        let (mut coarse, mut fine) = (Vec::new(), vec![Vec::new(); blocks]);
        for &split in &law.splits {
            let ends = split.ends.map(|end| block[end] as usize);
            if knots[ends[1]] == split.ends[1] {
                coarse.push(Split { ends, ..split });
            } else {
                fine[ends[1]].push(split);
            }
        }
        let mut order: Vec<usize> = (0..rows.cell.len()).collect();
        order.sort_by_key(|&row| rows.cell[row]);
        let mut starts = vec![0; cells + 1];
        rows.cell.iter().for_each(|&cell| starts[cell + 1] += 1);
        (0..cells).for_each(|cell| starts[cell + 1] += starts[cell]);
        let mut places = vec![Place::default(); order.len()];
        for (row, &i) in order.iter().enumerate() {
            let cell = rows.cell[i];
            places[i] = Place {
                row: row as u32,
                cell: cell as u32,
                block: block[cell],
                last_in_block: block[cell] != block[cell + 1],
                cover: [rows.low[i], rows.high[i]],
            };
        }
        Self {
            places,
            occupied: starts.windows(2).filter(|ends| ends[0] < ends[1]).count(),
            tied: rows.tied.to_vec(),
            points: rows.low == rows.high,
            law,
            knots,
            block,
            sums,
            coarse,
            fine,
            starts,
            order,
        }
    }

    pub fn blocks(&self) -> usize {
        self.knots.len() - 1
    }

    pub fn block_of(&self, cell: usize) -> usize {
        self.block[cell] as usize
    }

    pub fn cells(&self, blocks: Range<usize>) -> Range<usize> {
        self.knots[blocks.start]..self.knots[blocks.end]
    }

    #[inline(always)]
    pub fn rows(&self, cells: Range<usize>) -> Range<usize> {
        self.starts[cells.start]..self.starts[cells.end]
    }

    /// The total Dirichlet shape of some blocks.
    pub fn shape(&self, state: &State, blocks: Range<usize>) -> f64 {
        let ([a, b], [c, d]) = (self.sums[blocks.start], self.sums[blocks.end]);
        (c - a) + state.concentration * (d - b)
    }

    /// The share of the data below a knot.
    pub fn share_below(&self, knot: usize) -> f64 {
        self.sums[knot][0] / self.sums[self.blocks()][0]
    }

    pub fn nearest_knot(&self, share: f64) -> usize {
        let count = share * self.sums[self.blocks()][0];
        let above = self
            .sums
            .partition_point(|sum| sum[0] < count)
            .clamp(1, self.blocks());
        above - usize::from(2.0 * count < self.sums[above - 1][0] + self.sums[above][0])
    }

    /// The cdf at a boundary.
    #[inline(always)]
    pub fn height(&self, state: &State, boundary: usize) -> f64 {
        let block = self.block_of(boundary);
        between(
            state.heights[block],
            state.heights[block + 1],
            state.within[boundary],
        )
    }

    /// The part of [0, 1] that one of the caller's rows covers.
    #[inline(always)]
    pub fn span(&self, state: &State, row: usize) -> [f64; 2] {
        let Place {
            row,
            cell,
            block,
            last_in_block,
            cover,
        } = self.places[row];
        let (start, end) = (
            state.heights[block as usize],
            state.heights[block as usize + 1],
        );
        let height = |boundary: u32| between(start, end, state.within[boundary as usize]);
        let (low, high) = (
            height(cell),
            if last_in_block { end } else { height(cell + 1) },
        );
        let on_top = !self.tied.is_empty() && state.on_top[row as usize];
        let [from, to] = if on_top { [1.0; 2] } else { cover };
        [between(low, high, from), between(low, high, to)]
    }

    /// The lower and upper ends of all the rows in the caller's order; points have only upper.
    pub fn spans(&self, state: &State) -> (Option<Vec<f64>>, Vec<f64>) {
        let mut highs = vec![0.0; self.order.len()];
        let mut lows = (!self.points).then(|| highs.clone());
        for row in 0..highs.len() {
            let [low, high] = self.span(state, row);
            highs[row] = high;
            if let Some(lows) = &mut lows {
                lows[row] = low;
            }
        }
        (lows, highs)
    }

    /// A draw from the margin's own law, or close to one under a discount.
    pub fn start(&self, concentration: f64, rng: &mut Stream) -> State {
        let blocks = self.blocks();
        let mut state = State {
            concentration,
            heights: vec![0.0; blocks + 2],
            within: vec![0.0; self.block.len()],
            base_shares: vec![0.0; blocks],
            on_top: vec![false; self.order.len()],
        };
        let masses: Vec<f64> = (0..blocks)
            .map(|b| self.redraw(&mut state, b, rng))
            .collect();
        state.set_masses(&masses);
        for split in &self.coarse {
            let [low, middle, high] = split.ends;
            let share = beta_shares(rng, split.shapes[0], split.shapes[1]).0;
            let heights = &mut state.heights;
            heights[middle] = heights[low] + share * (heights[high] - heights[low]);
        }
        for &cell in &self.tied {
            self.redraw_top(&mut state, cell, rng);
        }
        state
    }

    pub fn redraw_top(&self, state: &mut State, cell: usize, rng: &mut Stream) {
        let rows = self.rows(cell..cell + 1);
        state.on_top[rows.clone()].fill(false);
        state.on_top[rng.random_range(rows)] = true;
    }

    /// Draws the proportions within a block afresh. Returns the sum of the gamma variates used.
    pub fn redraw(&self, state: &mut State, block: usize, rng: &mut Stream) -> f64 {
        let (law, cells) = (&self.law, self.cells(block..block + 1));
        if !law.splits.is_empty() {
            for split in &self.fine[block] {
                let [low, middle, high] = split.ends;
                let (low, high) = (
                    state.within[low],
                    if high < cells.end {
                        state.within[high]
                    } else {
                        1.0
                    },
                );
                let share = beta_shares(rng, split.shapes[0], split.shapes[1]).0;
                state.within[middle] = between(low, high, share);
            }
            return 1.0;
        }
        let (concentration, total_shape) = (state.concentration, law.total_shape(state));
        if law.discount == 0.0 {
            return state.set_within(cells, |cell| {
                gamma_variate(rng, concentration * law.base[cell])
                    + gamma_variate(rng, law.counts[cell])
            });
        }
        // The base's total gets the block's part of its own shape, which spreads it no less
        // widely than the tilted law does.
        let parts: Vec<f64> = law.base[cells.clone()]
            .iter()
            .map(|base| gamma_variate(rng, concentration * base))
            .collect();
        let sum: f64 = parts.iter().sum();
        let base = if sum > 0.0 {
            gamma_variate(rng, total_shape * self.base_in(block))
        } else {
            0.0
        };
        let (first, sum) = (cells.start, sum.max(f64::MIN_POSITIVE));
        let total = state.set_within(cells, |cell| {
            base * (parts[cell - first] / sum) + gamma_variate(rng, law.counts[cell])
        });
        state.base_shares[block] = base / total;
        total
    }

    fn base_in(&self, block: usize) -> f64 {
        self.sums[block + 1][1] - self.sums[block][1]
    }

    /// The log ratio of the law's densities, for `next` against `now`, after `knots[1]` moved on
    /// the logit scale and stretched the blocks out to the other two.
    pub fn stretch_ratio(&self, now: &State, next: &State, knots: [usize; 3]) -> f64 {
        let [low, middle, high] = knots;
        let growth = |a: usize, b: usize| {
            ((next.heights[b] - next.heights[a]) / (now.heights[b] - now.heights[a])).ln()
        };
        let (left, right) = (growth(low, middle), growth(middle, high));
        if self.coarse.is_empty() {
            let dirichlet =
                self.shape(now, low..middle) * left + self.shape(now, middle..high) * right;
            return dirichlet + self.tilt_ratio(now, next, low..high);
        }
        // Other blocks of `next` may hold proposals of their own.
        let moved = |k: usize| {
            if low < k && k < high {
                next.heights[k]
            } else {
                now.heights[k]
            }
        };
        let growth =
            |a: usize, b: usize| ((moved(b) - moved(a)) / (now.heights[b] - now.heights[a])).ln();
        let touched = self
            .coarse
            .iter()
            .filter(|s| s.ends[0] < high && low < s.ends[2]);
        let tree: f64 = touched
            .map(
                |&Split {
                     ends: [i, j, k],
                     shapes: [a, b],
                 }| {
                    (a - 1.0) * growth(i, j) + (b - 1.0) * growth(j, k)
                        - (a + b - 1.0) * growth(i, k)
                },
            )
            .sum();
        tree + (middle - low) as f64 * left + (high - middle) as f64 * right
    }

    /// The log ratio of the law's density to that of `redraw`, for `next` against `now`.
    pub fn redraw_ratio(&self, now: &State, next: &State, block: usize) -> f64 {
        if self.law.discount == 0.0 {
            return 0.0;
        }
        let power = (now.concentration - self.law.total_shape(now)) * self.base_in(block);
        let log_share = |state: &State| state.base_shares[block].max(f64::MIN_POSITIVE).ln();
        power * (log_share(next) - log_share(now)) + self.tilt_ratio(now, next, block..block + 1)
    }

    /// The log ratio of the law's density to that of a Dirichlet law, after `blocks` changed.
    pub fn tilt_ratio(&self, now: &State, next: &State, blocks: Range<usize>) -> f64 {
        if self.law.discount == 0.0 {
            return 0.0;
        }
        let mass = |state: &State, blocks: Range<usize>| -> f64 {
            blocks
                .map(|b| state.base_shares[b] * (state.heights[b + 1] - state.heights[b]))
                .sum()
        };
        let others = mass(now, 0..blocks.start) + mass(now, blocks.end..self.blocks());
        let log_tilt = |state: &State| {
            let total = (others + mass(state, blocks.clone())).max(f64::MIN_POSITIVE);
            let tilt = (self.law.total_shape(state) - state.concentration) * total.ln();
            if now.concentration == next.concentration {
                return tilt;
            }
            let log_beta = |shape: f64| {
                libm::lgamma(shape) - libm::lgamma(shape + self.sums[self.blocks()][0])
            };
            tilt + log_beta(state.concentration) - log_beta(self.law.total_shape(state))
        };
        log_tilt(next) - log_tilt(now)
    }
}

impl State {
    /// Sets the proportions of one block's cells from their masses, whose total it returns.
    pub fn set_within(&mut self, cells: Range<usize>, mut mass: impl FnMut(usize) -> f64) -> f64 {
        let mut total = 0.0;
        for cell in cells.clone() {
            self.within[cell] = total;
            total += mass(cell);
        }
        let total = total.max(f64::MIN_POSITIVE);
        let scale = 1.0 / total;
        self.within[cells]
            .iter_mut()
            .for_each(|share| *share *= scale);
        total
    }

    /// Sets the heights from the masses of the blocks, on any scale.
    pub fn set_masses(&mut self, masses: &[f64]) {
        let (total, mut below) = (masses.iter().sum::<f64>(), 0.0);
        for (height, mass) in self.heights[1..].iter_mut().zip(masses) {
            below += mass;
            *height = below / total;
        }
        self.heights[masses.len()..].fill(1.0);
    }
}
