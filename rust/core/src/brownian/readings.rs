//! The means of φ(W) over the spans of the data and over all time, as a path changes.

use std::ops::Range;

use super::model::Model;
use super::steps::TOP;

/// The narrow and the wide spans that a change meets.
pub type Met = [Range<usize>; 2];

/// A span that covers more than one block.
struct Wide {
    first: usize,
    last: usize,
    /// The greatest `last` of this span and those before it.
    furthest: usize,
    /// Its lengths within the first and the last block, and in all.
    head: f64,
    tail: f64,
    length: f64,
}

impl Wide {
    /// The mean of a function, from its value in each block and its integral up to each.
    #[inline]
    fn mean(&self, value: impl Fn(usize) -> f64, upto: impl Fn(usize) -> f64) -> f64 {
        let ends = self.head * value(self.first) + self.tail * value(self.last);
        (upto(self.last) - upto(self.first + 1) + ends) / self.length
    }
}

/// The spans within one block come first, in order of block; then the wide ones by first block.
pub struct Readings<'a> {
    edges: &'a [f64],
    /// The original row of each span.
    pub rows: Vec<usize>,
    /// The block of each narrow span, and where those of each block start.
    blocks: Vec<u16>,
    starts: Vec<usize>,
    wide: Vec<Wide>,
    pub x: Vec<f64>,
    pub mean: f64,
    trial: Vec<f64>,
    trial_mean: f64,
    integrals: Vec<f64>,
}

impl<'a> Readings<'a> {
    pub fn new(model: &'a Model, low: &[f64], high: &[f64]) -> Self {
        let (edges, block) = (&model.edges, |u: f64| usize::from(model.block(u)));
        let mut keyed: Vec<(bool, usize, usize)> = (low.iter().zip(high).enumerate())
            .map(|(row, (&low, &high))| (block(low) < block(high), block(low), row))
            .collect();
        keyed.sort_unstable();
        let (narrow, wide) = keyed.split_at(keyed.partition_point(|key| !key.0));
        let mut starts = vec![0; edges.len()];
        narrow.iter().for_each(|key| starts[key.1 + 1] += 1);
        (1..edges.len()).for_each(|block| starts[block] += starts[block - 1]);
        let mut furthest = 0;
        let wide = wide.iter().map(|&(_, first, row)| {
            let last = block(high[row]);
            furthest = last.max(furthest);
            Wide {
                first,
                last,
                furthest,
                head: edges[first + 1] - low[row],
                tail: high[row] - edges[last],
                length: high[row] - low[row],
            }
        });
        Self {
            edges,
            rows: keyed.iter().map(|key| key.2).collect(),
            blocks: narrow.iter().map(|key| key.1 as u16).collect(),
            starts,
            wide: wide.collect(),
            x: vec![0.0; low.len()],
            mean: 0.0,
            trial: vec![0.0; low.len()],
            trial_mean: 0.0,
            integrals: vec![0.0; edges.len()],
        }
    }

    /// Integrates from the start of `blocks` to each of their edges, and returns the total.
    fn integrate(&mut self, blocks: Range<usize>, value: impl Fn(usize) -> f64) -> f64 {
        let mut total = 0.0;
        self.integrals[blocks.start] = 0.0;
        for block in blocks {
            total += value(block) * (self.edges[block + 1] - self.edges[block]);
            self.integrals[block + 1] = total;
        }
        total
    }

    pub fn read(&mut self, levels: &[u16]) {
        let value = |block: usize| f64::from(levels[block]) * (1.0 / TOP);
        self.mean = self.integrate(0..levels.len(), value);
        let (narrow, wide) = self.x.split_at_mut(self.blocks.len());
        for (x, &block) in narrow.iter_mut().zip(&self.blocks) {
            *x = value(block.into());
        }
        for (x, span) in wide.iter_mut().zip(&self.wide) {
            *x = span
                .mean(value, |edge| self.integrals[edge])
                .clamp(0.0, 1.0);
        }
    }

    /// Makes ready the readings of the levels `new`, which differ from `old` only within `blocks`.
    pub fn prepare(&mut self, blocks: Range<usize>, old: &[u16], new: &[u16]) -> Met {
        let Range { start, end } = blocks;
        let narrow = self.starts[start]..self.starts[end];
        let held = &self.blocks[narrow.clone()];
        for (x, &block) in self.trial[narrow.clone()].iter_mut().zip(held) {
            *x = f64::from(new[usize::from(block)]) * (1.0 / TOP);
        }
        let rise = |block: usize| (f64::from(new[block]) - f64::from(old[block])) * (1.0 / TOP);
        self.trial_mean = self.mean + self.integrate(start..end, rise);
        let after = self.wide.partition_point(|span| span.first < end);
        let from = self.wide[..after].partition_point(|span| span.furthest < start);
        let offset = self.blocks.len();
        for (i, span) in (offset + from..).zip(&self.wide[from..after]) {
            let gain = span.mean(
                |block| {
                    if blocks.contains(&block) {
                        rise(block)
                    } else {
                        0.0
                    }
                },
                |edge| self.integrals[edge.clamp(start, end)],
            );
            self.trial[i] = (self.x[i] + gain).clamp(0.0, 1.0);
        }
        [narrow, offset + from..offset + after]
    }

    /// Takes up the prepared readings, or on a second call goes back.
    pub fn exchange(&mut self, met: &Met) {
        std::mem::swap(&mut self.mean, &mut self.trial_mean);
        for range in met {
            self.x[range.clone()].swap_with_slice(&mut self.trial[range.clone()]);
        }
    }
}
