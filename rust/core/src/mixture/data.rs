//! Observations on a k × k grid: counted cells, and rectangles that meet several cells.

use crate::checkerboard::{Axis, Cover};
use crate::numeric::variates::{Stream, below, binomial};

#[derive(Clone, Debug)]
pub struct Data {
    pub(super) k: usize,
    pub(super) counts: Vec<f64>,
    pub(super) rectangles: Vec<Rectangle>,
    /// The counts, with each rectangle spread evenly over its area.
    pub(super) spread: Vec<f64>,
    pub(super) n: f64,
    /// How many observations lie within one cell.
    pub(super) counted: f64,
    /// About the integral of the squared density, which is 1 under independence.
    pub(super) crowding: f64,
}

/// `count` observations, whose likelihood is the mean density over one rectangle.
#[derive(Clone, Debug)]
pub struct Rectangle {
    k: usize,
    rows: Cover,
    columns: Cover,
    pub count: f64,
}

/// So many observations of one rectangle, imputed to one cell.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hidden {
    pub rectangle: usize,
    pub cell: usize,
    pub count: f64,
}

impl Data {
    /// Each five numbers of `rectangles` are the ends of u, the ends of v, and a count.
    pub fn new(k: usize, counts: Vec<f64>, rectangles: &[f64]) -> Self {
        let edges: Vec<f64> = (0..=k).map(|j| j as f64 / k as f64).collect();
        let axis = Axis::new(&edges);
        let rectangle = |r: &[f64]| Rectangle {
            k,
            rows: axis.mean(r[0], r[1]),
            columns: axis.mean(r[2], r[3]),
            count: r[4],
        };
        let rectangles: Vec<_> = rectangles.chunks_exact(5).map(rectangle).collect();
        let mut spread = counts.clone();
        for rectangle in &rectangles {
            rectangle.cells(|cell, share| spread[cell] += share * rectangle.count);
        }
        let counted: f64 = counts.iter().sum();
        let n = counted + rectangles.iter().map(|r| r.count).sum::<f64>();
        let pairs: f64 = spread.iter().map(|count| count * (count - 1.0)).sum();
        Self {
            k,
            counts,
            rectangles,
            spread,
            n,
            counted,
            crowding: ((k * k) as f64 * pairs / (n * n + 1.0)).max(1.0),
        }
    }

    /// Writes the counts, with each observation of a rectangle put in a cell drawn by `mass`.
    /// Those cells are appended to `hidden`.
    pub(super) fn impute(
        &self,
        rng: &mut Stream,
        mass: &[f64],
        counts: &mut [f64],
        hidden: &mut Vec<Hidden>,
    ) {
        counts.copy_from_slice(&self.counts);
        let add = |entry: Hidden| {
            counts[entry.cell] += entry.count;
            hidden.push(entry);
        };
        self.scatter(rng, mass, |_, count, _| count, add);
    }

    /// Puts observations of each rectangle in cells drawn by `mass`: as many as `number` says,
    /// given the rectangle's count and its mean mass.
    pub(super) fn scatter(
        &self,
        rng: &mut Stream,
        mass: &[f64],
        number: impl Fn(&mut Stream, f64, f64) -> f64,
        mut visit: impl FnMut(Hidden),
    ) {
        let mut options = Vec::new();
        for (position, rectangle) in self.rectangles.iter().enumerate() {
            options.clear();
            let mut total = 0.0;
            rectangle.cells(|cell, share| {
                total += share * mass[cell];
                options.push((cell, share * mass[cell], total));
            });
            let mut left = number(rng, rectangle.count, total);
            for &(cell, part, whole) in options.iter().rev() {
                let count = binomial(rng, left, part, whole);
                if count > 0.0 {
                    visit(Hidden {
                        rectangle: position,
                        cell,
                        count,
                    });
                    left -= count;
                }
                if left == 0.0 {
                    break;
                }
            }
        }
    }

    /// Takes the counts of `whole`, less one observation in each of the `cells`.
    ///
    /// Each is drawn among those counted in its cell and those that `hidden` has there. Afterwards
    /// `hidden` has only those that were taken out.
    pub(super) fn leave_out(
        &mut self,
        rng: &mut Stream,
        whole: &Self,
        cells: &[usize],
        hidden: &mut Vec<Hidden>,
    ) {
        self.counts.copy_from_slice(&whole.counts);
        for (rectangle, full) in self.rectangles.iter_mut().zip(&whole.rectangles) {
            rectangle.count = full.count;
        }
        if !cells.is_empty() {
            hidden.sort_unstable_by_key(|entry| (entry.cell, entry.rectangle));
        }
        let mut taken = Vec::new();
        for &cell in cells {
            let first = hidden.partition_point(|entry| entry.cell < cell);
            let length = hidden[first..].partition_point(|entry| entry.cell == cell);
            let here = &mut hidden[first..first + length];
            let total = self.counts[cell] + here.iter().map(|entry| entry.count).sum::<f64>();
            let mut level = below(rng, total as usize) as f64;
            let reached = here.iter_mut().find(|entry| {
                level -= entry.count;
                level < 0.0
            });
            if let Some(entry) = reached {
                entry.count -= 1.0;
                self.rectangles[entry.rectangle].count -= 1.0;
                taken.push(Hidden {
                    count: 1.0,
                    ..*entry
                });
            } else {
                self.counts[cell] -= 1.0;
            }
        }
        hidden.clone_from(&taken);
    }
}

impl Rectangle {
    /// Visits each cell that it meets, with the share of its area that lies there.
    #[inline(always)]
    pub fn cells(&self, mut visit: impl FnMut(usize, f64)) {
        let area = 1.0 / (self.k * self.k) as f64;
        for j in self.rows.first..=self.rows.last {
            let row = weight(&self.rows, j) * area;
            for h in self.columns.first..=self.columns.last {
                visit(j * self.k + h, row * weight(&self.columns, h));
            }
        }
    }

    /// The mean of one value for each cell.
    #[inline(always)]
    pub fn mean(&self, values: &[f64]) -> f64 {
        let mut total = 0.0;
        self.cells(|cell, share| total += share * values[cell]);
        total
    }

    /// The row and column of the point that lies these shares of the way along the sides.
    pub fn cell_at(&self, u: f64, v: f64) -> (usize, usize) {
        let along = |side: &Cover, share: f64| {
            let beyond = share * self.k as f64 - side.head;
            let steps = if beyond < 0.0 {
                0
            } else {
                1 + (beyond / side.body) as usize
            };
            side.first.saturating_add(steps).min(side.last)
        };
        (along(&self.rows, u), along(&self.columns, v))
    }
}

#[inline(always)]
fn weight(side: &Cover, cell: usize) -> f64 {
    if cell == side.first {
        side.head
    } else if cell == side.last {
        side.tail
    } else {
        side.body
    }
}
