//! The prior's constants, and the parameters that the likelihood depends on.

use super::dense::{Factor, inner};
use super::triangle;
use super::warp::Warp;

/// The most components; those that the data do not need get next to no weight.
pub const COMPONENTS: usize = 24;

/// The prior mean of the Dirichlet concentration of the weights, which is Gamma(2).
pub const CONCENTRATION: f64 = 1.0;

/// The variance of the log scale is the first of these times a Gamma(1/2) variable, and below the
/// second. A Student law with 2 degrees of freedom has 1.6.
const TAIL: (f64, f64) = (0.8, 2.0);

pub fn log_tail_density(tail: f64) -> f64 {
    match tail > 0.0 && tail < TAIL.1 {
        true => -0.5 * tail.ln() - tail / TAIL.0,
        false => f64::NEG_INFINITY,
    }
}

/// Where the coefficients of variable `j` start. It has `j + 2`: the intercept, the skew, and a
/// slope on each earlier variable.
pub const fn start(j: usize) -> usize {
    triangle(j) + j
}

/// A component as a chain of regressions: z_j = b_j · (1, w - 1, z_0, ..) + √(w / precision_j) ε.
#[derive(Clone)]
pub struct Component {
    pub log_weight: f64,
    /// Whether the weight is large enough to matter. If not, the rest is stale.
    pub live: bool,
    pub coefficients: Vec<f64>,
    pub precisions: Vec<f64>,
    /// Of the levels of all categories.
    pub probabilities: Vec<f64>,
}

impl Component {
    pub fn regression(&self, j: usize) -> &[f64] {
        &self.coefficients[start(j)..start(j + 1)]
    }

    /// The mean, the skew and the packed Cholesky factor of the covariance, one after the other.
    ///
    /// Each variable loses the share in `noise` of its variance given the others.
    pub fn moments(&self, noise: &[f64]) -> Vec<f64> {
        let width = self.precisions.len();
        let mut moments = vec![0.0; 2 * width + triangle(width)];
        let (means, rest) = moments.split_at_mut(width);
        let (skews, factor) = rest.split_at_mut(width);
        for j in 0..width {
            let (own, slopes) = self.regression(j).split_at(2);
            means[j] = own[0] + inner(slopes, means);
            skews[j] = own[1] + inner(slopes, skews);
            let (above, row) = factor.split_at_mut(triangle(j));
            for (l, slope) in slopes.iter().enumerate() {
                for (entry, earlier) in row.iter_mut().zip(&above[triangle(l)..triangle(l + 1)]) {
                    *entry += slope * earlier;
                }
            }
            row[j] = self.precisions[j].sqrt().recip();
        }
        let row = |j: usize| &factor[triangle(j)..triangle(j + 1)];
        let precision = |j: usize| {
            let later =
                (j + 1..width).map(|l| self.precisions[l] * self.regression(l)[j + 2].powi(2));
            self.precisions[j] + later.sum::<f64>()
        };
        let corrected = Factor::of(width, |j, l| {
            inner(row(j), row(l)) - if j == l { noise[j] / precision(j) } else { 0.0 }
        });
        for j in 0..width {
            factor[triangle(j)..triangle(j + 1)].copy_from_slice(corrected.row(j));
        }
        moments
    }
}

#[derive(Clone)]
pub struct Model {
    /// The variance of the log scale.
    pub tail: f64,
    pub warps: Vec<Warp>,
    pub components: Vec<Component>,
}
