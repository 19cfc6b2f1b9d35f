//! An unknown margin, seen through bins of neighbouring ranks.
//!
//! Under the rank likelihood the bins' ends are uniform order statistics, reweighted by the
//! copula's mean densities. Each gap between them is a normalised gamma variable, whose
//! coordinate is its cube root, which is nearly normal, extended to the whole line by a softplus.

use std::f64::consts::PI;

use multiversion::multiversion;

use crate::numeric::{exp, ln};

const SHARPNESS: f64 = 4.0;

/// A point counts as an interval of this relative radius, whose ends give the density's slope too.
const POINT: f64 = 1e-4;

/// Where bins of ranks lie among levels that rise from 0 to 1.
pub struct OrderStatistics {
    /// The gamma shape of each gap between levels.
    pub shapes: Vec<f64>,
    /// The two levels that bound each bin. They are the same for a single row.
    pub ends: Vec<[usize; 2]>,
}

/// The order statistics on [0, 1] at one value of their coordinates.
#[derive(Clone, Default)]
pub struct Levels {
    pub values: Vec<f64>,
    /// The derivative of each gamma variable in its coordinate, over the sum of them all.
    rates: Vec<f64>,
}

/// The coordinate near the prior's mode for a gap with this shape.
pub fn centre(shape: f64) -> f64 {
    (shape - 1.0 / 3.0).cbrt()
}

/// The prior's precision there.
pub fn precision(shape: f64) -> f64 {
    9.0 * centre(shape)
}

/// The constant of the log prior density, relative to that of standard normal coordinates.
pub fn log_constant(shapes: &[f64]) -> f64 {
    let each = |&n: &f64| (3.0 * (2.0 * PI).sqrt()).ln() - libm::lgamma(n);
    shapes.iter().map(each).sum()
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
    pub fn place(&mut self, shapes: &[f64], coordinates: &[f64], gradient: &mut [f64]) -> f64 {
        self.values.resize(shapes.len() + 1, 0.0);
        self.rates.resize(shapes.len(), 0.0);
        let log_density = gaps(
            shapes,
            coordinates,
            (&mut self.values[1..], &mut self.rates),
            gradient,
        );
        let mut total = 0.0;
        for value in &mut self.values {
            total += *value;
            *value = total;
        }
        self.values.iter_mut().for_each(|value| *value /= total);
        self.rates.iter_mut().for_each(|rate| *rate /= total);
        log_density
    }

    /// Adds to `out` the gradient in the coordinates that goes with one in the levels.
    pub fn pull_back(&self, gradient: &[f64], out: &mut [f64]) {
        let mut later = -crate::numeric::dot(&self.values, gradient);
        for gap in (0..self.rates.len()).rev() {
            later += gradient[gap + 1];
            out[gap] += self.rates[gap] * later;
        }
    }
}

/// Writes the gamma variables, their derivatives, and the gradient of the log density returned.
#[multiversion(targets("x86_64+avx2+fma"))]
fn gaps(
    shapes: &[f64],
    coordinates: &[f64],
    (gammas, rates): (&mut [f64], &mut [f64]),
    gradient: &mut [f64],
) -> f64 {
    let count = shapes.len();
    let (coordinates, gammas) = (&coordinates[..count], &mut gammas[..count]);
    let (rates, gradient, mut logs) = (
        &mut rates[..count],
        &mut gradient[..count],
        vec![0.0; count],
    );
    for i in 0..count {
        let y = coordinates[i];
        let small = exp((-SHARPNESS * y.abs()).max(-100.0));
        let root = y.max(0.0) + ln(1.0 + small) / SHARPNESS;
        let slope = if y > 0.0 { 1.0 } else { small } / (1.0 + small);
        let (gamma, power) = (root * root * root, 3.0 * shapes[i] - 1.0);
        logs[i] = power * ln(root) - gamma + ln(slope);
        gradient[i] = (power - 3.0 * gamma) / root * slope + SHARPNESS * (1.0 - slope);
        (gammas[i], rates[i]) = (gamma, 3.0 * root * root * slope);
    }
    logs.iter().sum()
}
