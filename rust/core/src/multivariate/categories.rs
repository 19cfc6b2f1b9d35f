//! The prior on a category's probabilities: Dirichlet in each component, about shared shares.
//!
//! The shares and the concentration are drawn through the auxiliary counts of Teh, Jordan, Beal
//! and Blei, "Hierarchical Dirichlet processes", with the components' probabilities summed out.

use rand::RngExt;

use super::assign::Sums;
use super::data::Category;
use super::model::Component;
use crate::numeric::variates::{Stream, beta_shares, gamma, log_gamma_variate};

/// The concentration is Gamma with this shape and rate.
const CONCENTRATION: (f64, f64) = (0.5, 0.01);

/// The logarithms of Dirichlet shares, written over their `shapes`.
pub fn log_dirichlet(shapes: &mut [f64], rng: &mut Stream) {
    shapes
        .iter_mut()
        .for_each(|x| *x = log_gamma_variate(rng, x.max(1e-100)));
    let top = shapes.iter().copied().fold(f64::MIN, f64::max);
    let log_total = shapes.iter().map(|x| (x - top).exp()).sum::<f64>().ln();
    shapes.iter_mut().for_each(|x| *x = *x - top - log_total);
}

fn dirichlet(shapes: &mut [f64], rng: &mut Stream) {
    log_dirichlet(shapes, rng);
    shapes.iter_mut().for_each(|x| *x = x.exp());
}

pub struct Shares {
    offset: usize,
    shares: Vec<f64>,
    concentration: f64,
}

impl Shares {
    pub fn new(category: &Category) -> Self {
        let shares = vec![1.0 / category.levels as f64; category.levels];
        Self {
            offset: category.offset,
            shares,
            concentration: 2.0,
        }
    }

    pub fn update(&mut self, all: &[Sums], rng: &mut Stream) {
        let mut tables = vec![0.0; self.shares.len()];
        let (shape, mut rate) = CONCENTRATION;
        for sums in all.iter().filter(|sums| sums.count > 0.0) {
            let mut total = 0.0;
            for (l, tables) in tables.iter_mut().enumerate() {
                // Weighted rows leave fractions, which are rounded at random.
                let count = (sums.levels[self.offset + l] + rng.random::<f64>()) as u32;
                let own = self.concentration * self.shares[l];
                let opened =
                    (1..count).filter(|&i| rng.random::<f64>() * (own + f64::from(i)) < own);
                *tables += opened.count() as f64 + f64::from(count.min(1));
                total += f64::from(count);
            }
            rate -= beta_shares(rng, self.concentration, total)
                .0
                .max(1e-300)
                .ln();
        }
        self.concentration = (gamma(rng, shape + tables.iter().sum::<f64>()) / rate).max(1e-6);
        self.shares = tables.iter().map(|tables| tables + 0.5).collect();
        dirichlet(&mut self.shares, rng);
    }

    pub fn draw(&self, component: &mut Component, sums: &Sums, rng: &mut Stream) {
        let own = &mut component.probabilities[self.offset..][..self.shares.len()];
        for (l, shape) in own.iter_mut().enumerate() {
            let count = sums.levels.get(self.offset + l).unwrap_or(&0.0);
            *shape = self.concentration * self.shares[l] + count;
        }
        dirichlet(own, rng);
    }
}
