//! Whole partitions with importance weights, for weak data under a Mallows base measure.
//!
//! The observations are seated in turn, as if a permutation passed through some cells with the
//! uniform law's probability times k times the mean table at each. That is exact for one cell. For
//! a block of more, the weight takes in an unbiased estimate of the true probability over this
//! one. So the mean weight is the evidence, and the weighted partitions have their posterior law.

use super::data::{Data, Hidden};
use super::model::{Base, Parameters, log_scale};
use super::partition::{write_keyed, write_single};
use super::restaurant::Restaurant;
use super::sparse::{LogProduct, occupied, points_of};
use crate::numeric::variates::{Stream, stream};
use crate::permutations::Partial;

pub struct Weighted {
    pub log_weight: f64,
    pub blocks: usize,
    pub partition: Vec<u8>,
}

pub struct Importance<'a> {
    data: &'a Data,
    /// The cells that hold counted observations, and their counts.
    counted: Vec<(usize, f64)>,
    base: Base,
    restaurant: Restaurant,
    partial: Partial,
}

impl<'a> Importance<'a> {
    pub fn new(data: &'a Data) -> Self {
        Self {
            data,
            counted: occupied(&data.counts),
            base: Base::new(data.k, 0.0),
            restaurant: Restaurant::new(data.k, Vec::new()),
            partial: Partial::default(),
        }
    }

    pub fn draw(&mut self, Parameters { alpha, theta }: Parameters, seed: u64) -> Weighted {
        let (rng, k) = (&mut stream(seed), self.data.k);
        self.base.set(theta);
        let (cells, mut log_weight) = self.cells(rng);
        let (restaurant, Base { law, mean }) = (&mut self.restaurant, &self.base);
        let (side, points) = (k as f64, points_of(rng, k, cells));
        let density = |(row, column): (usize, u16)| side * mean[row * k + usize::from(column)];
        let mut product = LogProduct::default();
        restaurant.reset(&points);
        for (i, point) in points.iter().enumerate() {
            let choices = restaurant.weigh(point.row, point.column);
            let choices = choices.given(density((point.row.into(), point.column)));
            product.times(side * choices.total(alpha / side));
            restaurant.seat(rng, i, i, choices, alpha / side);
        }
        let mut partition = Vec::new();
        restaurant.blocks_by_row(|size, cells| {
            if size == 1.0 {
                return write_single(&mut partition, cells[0]);
            }
            let mut key = 0;
            if cells.len() > 1 {
                self.partial.set(law, cells);
                let (log_probability, drawn) = self.partial.log_probability(law, rng);
                for (&cell, before) in cells.iter().zip(0..) {
                    product.times((k - before) as f64 / density(cell));
                }
                (log_weight, key) = (log_weight + log_probability, drawn);
            }
            write_keyed(&mut partition, size, cells, key);
        });
        Weighted {
            log_weight: log_weight + product.log() + log_scale(alpha, self.data.n),
            blocks: restaurant.blocks(),
            partition,
        }
    }

    /// The count of each occupied cell, with hidden cells drawn by the mean table; and the
    /// log-likelihood of that table.
    fn cells(&self, rng: &mut Stream) -> (Vec<(usize, f64)>, f64) {
        let (data, mean, side) = (self.data, &self.base.mean, self.data.k as f64);
        let counted = (self.counted.iter()).map(|&(cell, count)| count * (side * mean[cell]).ln());
        let mut log_likelihood: f64 = counted.sum();
        let mut cells = self.counted.clone();
        for rectangle in &data.rectangles {
            log_likelihood += rectangle.count * (side * rectangle.mean(mean)).ln();
        }
        let keep = |Hidden { cell, count, .. }| cells.push((cell, count));
        data.scatter(rng, mean, |_, count, _| count, keep);
        cells.sort_by_key(|cell| cell.0);
        let runs = cells.chunk_by(|a, b| a.0 == b.0);
        let merged = runs.map(|run| (run[0].0, run.iter().map(|cell| cell.1).sum()));
        (merged.collect(), log_likelihood)
    }
}
