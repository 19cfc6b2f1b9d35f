//! An unknown margin, seen through bins of neighbouring ranks.
//!
//! Under the rank likelihood the bins' ends are uniform order statistics, reweighted by the
//! copula's mean densities. They are placed by bisection: the middle one first, then the middle one
//! of each half, each at a Beta share of the way between two earlier ones. A level then depends on
//! a few coordinates, nearly linearly, so that a strong copula leaves the posterior nearly normal.

use std::f64::consts::TAU;
use std::sync::Arc;

use multiversion::multiversion;

use crate::numeric::{exp, ln};

/// A point counts as an interval of this relative radius, whose ends give the density's slope too.
const POINT: f64 = 1e-4;

/// Where bins of ranks lie among levels that rise from 0 to 1.
pub struct OrderStatistics {
    /// Each comes after those that place the two levels around it.
    splits: Arc<[Split]>,
    /// The two levels that bound each bin. They are the same for a single row.
    pub ends: Vec<[usize; 2]>,
}

/// The middle one of three `levels` lies at a share of the way that is Beta with these `shapes`.
struct Split {
    levels: [usize; 3],
    shapes: [f64; 2],
    /// The share's log odds, as a rising cubic in a coordinate that is nearly standard normal.
    cubic: [f64; 4],
}

impl Split {
    /// The cubic inverts the signed root of the deviance, and allows for its own Jacobian.
    fn new(levels: [usize; 3], [a, b]: [f64; 2]) -> Self {
        let (p, q) = (a / (a + b), b / (a + b));
        let variance = (a * q).max(0.25).recip();
        let sd = variance.sqrt();
        let (square, cube) = ((p - q) * sd / 6.0, (1.0 - p * q) * variance / 36.0);
        let precision = 1.0 - 6.0 * cube + 4.0 * square * square;
        let (x, scale) = (2.0 * square / precision, precision.sqrt().recip());
        let cubic = [
            (a / b).ln() + sd * x * (1.0 + x * (square + x * cube)),
            sd * scale * (1.0 + x * (2.0 * square + 3.0 * x * cube)),
            sd * scale.powi(2) * (square + 3.0 * x * cube),
            sd * scale.powi(3) * cube,
        ];
        Self {
            levels,
            shapes: [a, b],
            cubic,
        }
    }
}

impl OrderStatistics {
    /// The gaps between levels are Dirichlet, and the levels' `positions` add up their shapes.
    pub fn new(positions: &[f64], ends: Vec<[usize; 2]>) -> Self {
        let (mut splits, mut pending) = (Vec::new(), vec![(0, positions.len() - 1)]);
        while let Some((low, high)) = pending.pop() {
            let off = |at: usize| (positions[low] + positions[high] - 2.0 * positions[at]).abs();
            if let Some(middle) = (low + 1..high).min_by(|&a, &b| off(a).total_cmp(&off(b))) {
                let shapes = [low, high].map(|end| (positions[end] - positions[middle]).abs());
                splits.push(Split::new([low, middle, high], shapes));
                pending.extend([(middle, high), (low, middle)]);
            }
        }
        Self {
            splits: splits.into(),
            ends,
        }
    }

    /// The number of coordinates.
    pub fn dimension(&self) -> usize {
        self.splits.len()
    }

    /// The constant of the log prior density, relative to that of standard normal coordinates.
    pub fn log_constant(&self) -> f64 {
        let each = |&Split { shapes: [a, b], .. }: &Split| {
            TAU.ln() / 2.0 + libm::lgamma(a + b) - libm::lgamma(a) - libm::lgamma(b)
        };
        self.splits.iter().map(each).sum()
    }
}

/// The order statistics on [0, 1] at one value of their coordinates.
#[derive(Clone, Default)]
pub struct Levels {
    pub values: Vec<f64>,
    splits: Arc<[Split]>,
    /// The share of each split, and its derivative in the coordinate.
    shares: Vec<[f64; 2]>,
}

/// The interval that stands for a point.
pub fn around(u: f64) -> [f64; 2] {
    let radius = POINT * u.min(1.0 - u);
    [u - radius, u + radius]
}

impl Levels {
    /// The interval of the bin that has these `ends`.
    pub fn interval(&self, ends: [usize; 2]) -> [f64; 2] {
        match ends[0] == ends[1] {
            true => around(self.values[ends[0]]),
            false => ends.map(|end| self.values[end]),
        }
    }

    /// Moves to `coordinates`. Returns their log prior density, and writes its `gradient`.
    pub fn place(
        &mut self,
        order: &OrderStatistics,
        coordinates: &[f64],
        gradient: &mut [f64],
    ) -> f64 {
        if !Arc::ptr_eq(&self.splits, &order.splits) {
            self.splits = order.splits.clone();
        }
        self.shares.resize(order.dimension(), [0.0; 2]);
        let log_density = shares(&self.splits, coordinates, &mut self.shares, gradient);
        self.values = vec![1.0; order.dimension() + 2];
        self.values[0] = 0.0;
        for (split, [share, _]) in self.splits.iter().zip(&self.shares) {
            let [low, _, high] = split.levels.map(|level| self.values[level]);
            self.values[split.levels[1]] = low + share * (high - low);
        }
        log_density
    }

    /// Adds to `out` the gradient in the coordinates that goes with one in the levels.
    pub fn pull_back(&self, gradient: &[f64], out: &mut [f64]) {
        let mut by_level = gradient[..self.values.len()].to_vec();
        for ((split, [share, rate]), out) in self.splits.iter().zip(&self.shares).zip(out).rev() {
            let [low, middle, high] = split.levels;
            let slope = by_level[middle];
            *out += slope * rate * (self.values[high] - self.values[low]);
            by_level[low] += slope * (1.0 - share);
            by_level[high] += slope * share;
        }
    }
}

/// Writes the shares with their derivatives, and the gradient of the log density returned.
#[multiversion(targets("x86_64+avx2+fma"))]
fn shares(
    splits: &[Split],
    coordinates: &[f64],
    out: &mut [[f64; 2]],
    gradient: &mut [f64],
) -> f64 {
    let mut logs = vec![0.0; splits.len()];
    let written = out.iter_mut().zip(gradient).zip(&mut logs);
    for ((split, x), ((out, gradient), log)) in splits.iter().zip(coordinates).zip(written) {
        let ([a, b], [c0, c1, c2, c3]) = (split.shapes, split.cubic);
        let log_odds = c0 + x * (c1 + x * (c2 + x * c3));
        let slope = c1 + x * (2.0 * c2 + 3.0 * x * c3);
        let small = exp((-log_odds.abs()).max(-100.0));
        let share = if log_odds > 0.0 { 1.0 } else { small } / (1.0 + small);
        *log =
            a * log_odds.min(0.0) - b * log_odds.max(0.0) - (a + b) * ln(1.0 + small) + ln(slope);
        *gradient = (a - (a + b) * share) * slope + (2.0 * c2 + 6.0 * x * c3) / slope;
        *out = [share, share * (1.0 - share) * slope];
    }
    logs.iter().sum()
}
