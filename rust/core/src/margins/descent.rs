//! The cdf and quantiles of a random measure that is drawn by splitting its mass down a tree.
//!
//! The line is a row of unit steps, and a key counts the steps passed. Each node hands seeds to
//! its children, so an answer depends on the draw alone and never on what else was asked.

use rand::RngExt;

use crate::numeric::variates::{Stream, stream};
use crate::parallel;

/// One draw, cut by knots into pieces whose masses are given.
pub trait Measure {
    /// A run of steps with its mass.
    type Node: Copy;

    /// The keys of the ends of the pieces, from 0 to the last.
    fn knots(&self) -> &[u64];

    /// The cdf at a knot.
    fn height(&self, knot: usize) -> f64;

    /// The node from a knot to the next.
    fn piece(&self, knot: usize) -> Self::Node;

    fn mass(&self, node: &Self::Node) -> f64;

    /// The key at which a node of several steps is cut, and its two parts.
    fn split(&self, node: &Self::Node, rng: &mut Stream) -> (u64, [Self::Node; 2]);
}

/// A node, with its end keys and the cdf (or the survival function) there.
#[derive(Clone, Copy)]
struct Branch<N> {
    node: N,
    keys: [u64; 2],
    heights: [f64; 2],
    seed: u64,
}

impl<N: Copy> Branch<N> {
    fn root(measure: &impl Measure<Node = N>, knot: usize, seed: u64, upper: bool) -> Self {
        let heights = [knot, knot + 1].map(|k| measure.height(k));
        Self {
            node: measure.piece(knot),
            keys: [knot, knot + 1].map(|k| measure.knots()[k]),
            heights: if upper {
                heights.map(|h| 1.0 - h)
            } else {
                heights
            },
            seed: seed.wrapping_add(knot as u64),
        }
    }

    #[inline(always)]
    fn halves(&self, measure: &impl Measure<Node = N>, upper: bool) -> [Self; 2] {
        let mut rng = stream(self.seed);
        let (key, [left, right]) = measure.split(&self.node, &mut rng);
        let ([first, last], before, after) =
            (self.heights, measure.mass(&left), measure.mass(&right));
        // Summing from the end where the function is 0 keeps its small values accurate.
        let height = match upper {
            false if after > 0.0 => (first + before).min(last),
            false => last,
            true if before > 0.0 => (last + after).min(first),
            true => first,
        };
        let mut part = |node, keys, heights| Self {
            node,
            keys,
            heights,
            seed: rng.random(),
        };
        [
            part(left, [self.keys[0], key], [first, height]),
            part(right, [key, self.keys[1]], [height, last]),
        ]
    }

    /// Follows one key down. Most of the splits are made here, below where the keys part ways.
    fn height_at(mut self, measure: &impl Measure<Node = N>, key: u64, upper: bool) -> f64 {
        while self.keys[0] < key && key < self.keys[1] && self.heights[0] != self.heights[1] {
            let halves = self.halves(measure, upper);
            self = halves[usize::from(key > halves[0].keys[1])];
        }
        self.heights[usize::from(key >= self.keys[1])]
    }

    /// Answers sorted keys, all within this branch, into their columns of `out`.
    fn heights_at(
        &self,
        measure: &impl Measure<Node = N>,
        asked: &[(u64, usize)],
        upper: bool,
        out: &mut [f64],
    ) {
        if let [(key, column)] = *asked {
            out[column] = self.height_at(measure, key, upper);
            return;
        }
        let flat = self.heights[0] == self.heights[1];
        let start = asked.partition_point(|&(key, _)| flat || key <= self.keys[0]);
        let end = start + asked[start..].partition_point(|&(key, _)| key < self.keys[1]);
        asked[..start]
            .iter()
            .for_each(|&(_, column)| out[column] = self.heights[0]);
        asked[end..]
            .iter()
            .for_each(|&(_, column)| out[column] = self.heights[1]);
        if start < end {
            let [left, right] = self.halves(measure, upper);
            let inner = &asked[start..end];
            let (before, after) = inner.split_at(inner.partition_point(|a| a.0 <= left.keys[1]));
            for (half, part) in [(left, before), (right, after)] {
                if !part.is_empty() {
                    half.heights_at(measure, part, upper, out);
                }
            }
        }
    }

    /// Finds the step in which the cdf reaches each of the sorted levels, given by their bits.
    fn steps_at(&self, measure: &impl Measure<Node = N>, asked: &[(u64, usize)], out: &mut [u64]) {
        if self.keys[1] - self.keys[0] <= 1 {
            return asked
                .iter()
                .for_each(|&(_, column)| out[column] = self.keys[0]);
        }
        let [left, right] = self.halves(measure, false);
        let reached = |a: &(u64, usize)| f64::from_bits(a.0) <= left.heights[1];
        let (before, after) = asked.split_at(asked.partition_point(reached));
        for (half, part) in [(left, before), (right, after)] {
            if !part.is_empty() {
                half.steps_at(measure, part, out);
            }
        }
    }
}

/// What a batch of draws is asked: one row of `columns` for all the draws, or one for each.
#[derive(Clone, Copy)]
pub struct Asked<'a, T> {
    pub values: &'a [T],
    pub columns: usize,
    pub seeds: &'a [u64],
    pub threads: usize,
}

impl<T: Copy + Sync> Asked<'_, T> {
    /// Calls `answer(draw, sorted values with their columns, row of the result)` for every draw.
    fn rows<R: Clone + Default + Send>(
        &self,
        order: impl Fn(T) -> u64 + Sync,
        answer: impl Fn(usize, &[(u64, usize)], &mut [R]) + Sync,
    ) -> Vec<R> {
        let mut out = vec![R::default(); self.seeds.len() * self.columns];
        if out.is_empty() {
            return out;
        }
        let sorted = |row: usize| {
            let values = &self.values[row * self.columns..][..self.columns];
            let mut pairs: Vec<_> = values.iter().map(|&value| order(value)).zip(0..).collect();
            pairs.sort_unstable();
            pairs
        };
        let shared = (self.values.len() == self.columns).then(|| sorted(0));
        let step = (1024 / self.columns).max(1);
        parallel::map(
            out.chunks_mut(step * self.columns).zip(0..),
            self.threads,
            |(rows, block)| {
                for (row, draw) in rows.chunks_mut(self.columns).zip(block * step..) {
                    match &shared {
                        Some(pairs) => answer(draw, pairs, row),
                        None => answer(draw, &sorted(draw), row),
                    }
                }
            },
        );
        out
    }
}

/// The mass before each key or, if `upper`, after it.
pub fn heights<M: Measure>(
    draw: impl Fn(usize) -> M + Sync,
    keys: Asked<u64>,
    upper: bool,
) -> Vec<f64> {
    keys.rows(
        |key| key,
        |index, mut asked, out| {
            let measure = draw(index);
            let inner = &measure.knots()[1..measure.knots().len() - 1];
            while let Some(&(first, _)) = asked.first() {
                let knot = inner.partition_point(|&key| key < first);
                let end = inner.get(knot).copied().unwrap_or(u64::MAX);
                let part;
                (part, asked) = asked.split_at(asked.partition_point(|a| a.0 <= end));
                Branch::root(&measure, knot, keys.seeds[index], upper)
                    .heights_at(&measure, part, upper, out);
            }
        },
    )
}

/// The key at the start of the step in which the cdf reaches each level of (0, 1].
pub fn steps<M: Measure>(draw: impl Fn(usize) -> M + Sync, levels: Asked<f64>) -> Vec<u64> {
    // Positive floats are ordered as their bits are.
    levels.rows(f64::to_bits, |index, mut asked, out| {
        let measure = draw(index);
        let pieces = measure.knots().len() - 1;
        for knot in 0..pieces {
            let end = if knot + 1 < pieces {
                measure.height(knot + 1)
            } else {
                f64::INFINITY
            };
            let count = asked
                .iter()
                .take_while(|a| f64::from_bits(a.0) <= end)
                .count();
            if count > 0 {
                let part;
                (part, asked) = asked.split_at(count);
                Branch::root(&measure, knot, levels.seeds[index], false)
                    .steps_at(&measure, part, out);
            }
        }
    })
}
