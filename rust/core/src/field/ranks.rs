//! An unknown margin, seen through classes of neighbouring ranks.
//!
//! Under the rank likelihood the classes' ends are uniform order statistics, reweighted by the
//! copula's mean densities. Each gap between them is a normalised gamma variable, whose
//! coordinate is its cube root, which is nearly normal, extended to the whole line by a softplus.

use std::f64::consts::PI;

const SHARPNESS: f64 = 4.0;

/// A point counts as a span of this relative reach, whose ends then give the density's slope too.
const POINT: f64 = 1e-4;

/// Where classes of ranks lie among levels that rise from 0 to 1.
pub struct Ladder {
    /// The gamma shape of each gap between levels.
    pub shapes: Vec<f64>,
    /// The two levels that bound each class. They are the same for a single row.
    pub ends: Vec<[usize; 2]>,
}

/// The classes' boundaries on [0, 1] at one value of their coordinates.
#[derive(Clone, Default)]
pub struct Cuts {
    pub levels: Vec<f64>,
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

impl Cuts {
    /// The span of the class that has these `ends`.
    pub fn span(&self, ends: [usize; 2]) -> [f64; 2] {
        let [low, high] = ends.map(|end| self.levels[end]);
        let reach = if ends[0] == ends[1] {
            POINT * low.min(1.0 - low)
        } else {
            0.0
        };
        [low - reach, high + reach]
    }

    /// Moves to `coordinates`. Returns their log prior density, and writes its `gradient`.
    pub fn place(&mut self, shapes: &[f64], coordinates: &[f64], gradient: &mut [f64]) -> f64 {
        self.levels.clear();
        self.rates.clear();
        self.levels.push(0.0);
        let (mut total, mut log_density) = (0.0, 0.0);
        for ((&y, shape), gradient) in coordinates.iter().zip(shapes).zip(gradient) {
            let (mut root, mut slope) = (y, 1.0);
            if SHARPNESS * y < 36.0 {
                let grown = (SHARPNESS * y).exp();
                (root, slope) = (grown.ln_1p() / SHARPNESS, grown / (1.0 + grown));
            }
            let (gamma, power) = (root.powi(3), 3.0 * shape - 1.0);
            log_density += power * root.ln() - gamma + slope.ln();
            *gradient = (power - 3.0 * gamma) / root * slope + SHARPNESS * (1.0 - slope);
            total += gamma;
            self.levels.push(total);
            self.rates.push(3.0 * root * root * slope);
        }
        self.levels
            .iter_mut()
            .chain(&mut self.rates)
            .for_each(|value| *value /= total);
        log_density
    }

    /// Adds to `out` the gradient in the coordinates that goes with one in the levels.
    pub fn pull_back(&self, gradient: &[f64], out: &mut [f64]) {
        let mut later: f64 = gradient
            .iter()
            .zip(&self.levels)
            .map(|(g, level)| -g * level)
            .sum();
        for gap in (0..self.rates.len()).rev() {
            later += gradient[gap + 1];
            out[gap] += self.rates[gap] * later;
        }
    }
}
