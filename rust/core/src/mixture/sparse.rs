//! The sampler for weak data under a uniform base, whose cost depends on n and hardly on k or α.

use std::sync::Arc;

use rand::RngExt;

use super::chain::{Kernel, Phase};
use super::data::Data;
use super::draws::Expansion;
use super::model::{Model, Parameters, log_scale};
use super::partition::write_partial;
use super::restaurant::{Point, Restaurant};
use crate::numeric::variates::{Stream, accept, shuffle};
use crate::parallel::Control;

#[derive(Clone)]
pub struct Sparse {
    model: Arc<Model>,
    data: Arc<Data>,
    alpha: f64,
    /// The step of log α when all the points are seated anew.
    step: f64,
    /// How many such moves the warm-up tried, and how many it accepted.
    proposals: [f64; 2],
    restaurant: Restaurant,
    spare: Restaurant,
}

/// Seats the points of `range` in turn, after those before it. Returns the log of the product of
/// k times their total weights, which `log_scale` turns into their predictive density.
fn seat_in_turn(
    rng: &mut Stream,
    restaurant: &mut Restaurant,
    range: std::ops::Range<usize>,
    (k, alpha): (usize, f64),
) -> f64 {
    let mut product = LogProduct::default();
    for i in range {
        let choices = restaurant.weigh(restaurant.points[i].row, restaurant.points[i].column);
        product.times(k as f64 * choices.total(alpha / k as f64));
        restaurant.seat(rng, i, i, choices, alpha / k as f64);
    }
    product.log()
}

/// A product whose logarithm is taken only when it nears the end of the range.
#[derive(Default)]
pub struct LogProduct(f64, Option<f64>);

impl LogProduct {
    pub fn times(&mut self, factor: f64) {
        let product = self.1.unwrap_or(1.0) * factor;
        self.1 = Some(product);
        if !(1e-200..1e200).contains(&product) {
            *self = Self(self.log(), None);
        }
    }

    pub fn log(&self) -> f64 {
        self.0 + self.1.map_or(0.0, f64::ln)
    }
}

/// The points of a table, cell by cell, and those that are alone in theirs last.
///
/// Seated in this order, points of one cell meet before the blocks have grown, and so the
/// product of the weights varies least.
pub fn points_of(rng: &mut Stream, k: usize, mut cells: Vec<(usize, f64)>) -> Vec<Point> {
    shuffle(rng, &mut cells);
    cells.sort_by_key(|cell| cell.1 < 2.0);
    let repeated = |(cell, count): (usize, f64)| {
        std::iter::repeat_n(Point::new((cell / k, cell % k), None), count as usize)
    };
    cells.into_iter().flat_map(repeated).collect()
}

/// The cells that hold observations, and their counts.
pub fn occupied(counts: &[f64]) -> Vec<(usize, f64)> {
    let cells = counts.iter().copied().enumerate();
    cells.filter(|cell| cell.1 > 0.0).collect()
}

impl Sparse {
    pub fn new(
        rng: &mut Stream,
        model: Arc<Model>,
        data: Arc<Data>,
        alpha: f64,
        step: f64,
    ) -> Self {
        let k = model.k;
        let mut points = points_of(rng, k, occupied(&data.counts));
        for (rectangle, position) in data.rectangles.iter().zip(0..) {
            let point = |_| {
                Point::new(
                    rectangle.cell_at(rng.random(), rng.random()),
                    Some(position),
                )
            };
            points.extend((0..rectangle.count as usize).map(point));
        }
        let mut restaurant = Restaurant::new(k, points);
        let spare = restaurant.clone();
        seat_in_turn(rng, &mut restaurant, 0..spare.points.len(), (k, alpha));
        Self {
            model,
            data,
            alpha,
            step,
            proposals: [0.0; 2],
            restaurant,
            spare,
        }
    }

    /// Seats each of the first `count` points again, given the others among them.
    fn gibbs(&mut self, rng: &mut Stream, count: usize) {
        let (restaurant, opening) = (&mut self.restaurant, self.alpha / self.model.k as f64);
        restaurant.refresh();
        for i in 0..count {
            restaurant.leave(i);
            let point = restaurant.points[i];
            let mut choices = restaurant.weigh(point.row, point.column);
            if let Some(position) = point.rectangle {
                let cell =
                    self.data.rectangles[position as usize].cell_at(rng.random(), rng.random());
                let moved = Point::new(cell, point.rectangle);
                let others = restaurant.weigh(moved.row, moved.column);
                if rng.random::<f64>() * choices.total(opening) < others.total(opening) {
                    (restaurant.points[i], choices) = (moved, others);
                } else {
                    restaurant.weigh(point.row, point.column);
                }
            }
            restaurant.seat(rng, i, count, choices, opening);
        }
    }

    /// Proposes another concentration with a whole new partition, made in turn.
    ///
    /// Given the number of blocks, α is all but fixed; this move is limited only by the data.
    fn propose_partition(&mut self, rng: &mut Stream) -> bool {
        let (k, n, old) = (self.model.k, self.restaurant.points.len(), self.alpha);
        let step = if self.model.learns_alpha() {
            self.step
        } else {
            0.0
        };
        let Some(new) = self.model.propose_alpha(rng, old, step) else {
            return false;
        };
        let (mut product, mut labels) =
            (LogProduct::default(), vec![None; self.restaurant.labels()]);
        self.spare.reset(&self.restaurant.points);
        for (i, point) in self.restaurant.points.iter().enumerate() {
            product.times(
                k as f64
                    * self
                        .spare
                        .weigh(point.row, point.column)
                        .total(old / k as f64),
            );
            let block = *labels[point.block as usize].get_or_insert_with(|| self.spare.open());
            self.spare.join(i, block);
        }
        self.spare.reset(&self.restaurant.points);
        let proposed =
            seat_in_turn(rng, &mut self.spare, 0..n, (k, new)) + log_scale(new, n as f64);
        let accepted = accept(rng, proposed - product.log() - log_scale(old, n as f64));
        if accepted {
            std::mem::swap(&mut self.restaurant, &mut self.spare);
            self.alpha = new;
        }
        accepted
    }

    /// The evidence as a product over batches of points, each batch's density being averaged
    /// over `tries` partitions of the earlier ones.
    pub fn log_evidence(
        mut self,
        rng: &mut Stream,
        batches: usize,
        tries: usize,
        control: &Control,
    ) -> f64 {
        let (k, n) = (self.model.k, self.restaurant.points.len());
        self.restaurant.reset(&self.spare.points);
        let (mut total, mut first) = (log_scale(self.alpha, n as f64), 0);
        for batch in 1..=batches {
            // The variance grows with the number seated, so the later batches are smaller.
            let last = (n as f64 * (batch as f64 / batches as f64).sqrt()).round() as usize;
            let (mut sum, mut kept) = (f64::NEG_INFINITY, Vec::new());
            for _ in (0..tries).take_while(|_| !control.stopped()) {
                self.gibbs(rng, first);
                for point in &mut self.restaurant.points[first..last] {
                    if let Some(position) = point.rectangle {
                        let rectangle = &self.data.rectangles[position as usize];
                        *point = Point::new(
                            rectangle.cell_at(rng.random(), rng.random()),
                            point.rectangle,
                        );
                    }
                }
                let log = seat_in_turn(rng, &mut self.restaurant, first..last, (k, self.alpha));
                sum = sum.max(log) + (-(sum - log).abs()).exp().ln_1p();
                // One of the tries goes on, chosen by its weight.
                if accept(rng, log - sum) {
                    kept.clone_from(&self.restaurant.points);
                }
                (first..last).for_each(|i| self.restaurant.leave(i));
                control.advance(1);
            }
            if control.stopped() {
                break;
            }
            self.restore(&kept, last);
            total += sum - (tries as f64).ln();
            first = last;
        }
        total
    }

    /// Seats the first `count` of these points as their labels say.
    fn restore(&mut self, points: &[Point], count: usize) {
        let length = points[..count]
            .iter()
            .map(|point| point.block as usize + 1)
            .max();
        let mut labels = vec![None; length.unwrap_or(0)];
        self.restaurant.reset(points);
        for (i, point) in points[..count].iter().enumerate() {
            let block = *labels[point.block as usize].get_or_insert_with(|| self.restaurant.open());
            self.restaurant.join(i, block);
        }
    }
}

impl Kernel for Sparse {
    fn sweep(&mut self, rng: &mut Stream, phase: Phase) {
        let n = self.restaurant.points.len();
        self.gibbs(rng, n);
        self.alpha = self.model.walk_alpha_given_blocks(
            rng,
            self.alpha,
            n as f64,
            self.restaurant.blocks() as f64,
        );
        // The move costs more than the rest, so it is dropped if the warm-up finds it useless.
        let [tried, accepted] = self.proposals;
        if self.model.learns_alpha() && accepted + 1.0 > 0.02 * tried {
            let moved = self.propose_partition(rng);
            if phase != Phase::Sampling {
                self.proposals = [tried + 1.0, accepted + f64::from(moved)];
            }
        }
    }

    fn condition(&mut self, rng: &mut Stream, data: Arc<Data>, draw: &Expansion) {
        let (k, atoms) = (self.model.k, &draw.atoms);
        let (mut mass, mut counts) = (vec![0.0; k * k], vec![0.0; k * k]);
        atoms.add_to(&mut mass);
        data.impute(rng, &mass, &mut counts, &mut Vec::new());
        let mut points = points_of(rng, k, occupied(&counts));
        for point in &mut points {
            let row = usize::from(point.row);
            let mut level = rng.random::<f64>() * mass[row * k + usize::from(point.column)];
            for i in (0..atoms.len()).filter(|&i| atoms.columns[i * k + row] == point.column) {
                point.block = i as u32;
                level -= atoms.weights[i];
                if level < 0.0 {
                    break;
                }
            }
        }
        self.restore(&points, points.len());
        self.data = data;
    }

    fn parameters(&self) -> Parameters {
        Parameters {
            alpha: self.alpha,
            theta: 0.0,
        }
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        let write = |size, cells: &[_]| write_partial(bytes, self.model.k, size, cells);
        self.restaurant.blocks_by_row(write);
    }

    /// The means given the partition stand for the values, and the number of blocks for the fit.
    fn monitor(&mut self, cells: &[usize], out: &mut Vec<f64>) {
        let (k, total) = (self.model.k, self.alpha + self.data.n);
        let rho = self
            .restaurant
            .moment(|j| (j as f64 + 0.5) / k as f64 - 0.5);
        out.extend([
            12.0 * rho / (k as f64 * total),
            self.restaurant.blocks() as f64,
        ]);
        for &cell in cells {
            let choices = self.restaurant.weigh((cell / k) as u16, (cell % k) as u16);
            out.push(choices.total(self.alpha / k as f64) / total);
        }
    }
}
