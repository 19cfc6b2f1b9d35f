//! Hamiltonian moves on the weights, with the observations' atoms and cells summed out.
//!
//! An atom above a threshold moves in x, where its weight is the threshold plus its own unit times
//! softplus(x): the scale is logarithmic for light atoms and linear for heavy ones.

use multiversion::multiversion;

use super::atoms::{Atoms, add, along};
use super::data::Rectangle;
use super::dense::Posterior;
use super::table::{TINY, log_product};
use crate::mcmc::{Hamiltonian, Point, Target, Transition};
use crate::numeric::variates::Stream;
use crate::numeric::{exp, larger, ln};

/// What the weights are drawn from: Π gˢʰᵃᵖᵉ⁻¹ exp(-rate g) times the likelihood.
pub struct Density<'a> {
    pub posterior: Posterior,
    /// Each atom's share of the concentration, if they are listed; else every shape is 0.
    pub shares: Option<&'a [f64]>,
    pub counts: &'a [f64],
    pub rectangles: &'a [Rectangle],
    /// Rough counts, which set the units and so may not depend on the weights.
    pub spread: &'a [f64],
    /// The base measure's mean table, and the mass that stands for the atoms not drawn.
    pub mean: &'a [f64],
    pub residual: &'a [f64],
    /// Only the atoms above this weight move, and they stay above it.
    pub threshold: f64,
}

/// The atoms that move, and working space.
#[derive(Clone, Debug)]
pub struct Weights {
    moving: Atoms,
    places: Vec<usize>,
    /// Each one's shape less 1.
    exponents: Vec<f64>,
    units: Vec<f64>,
    slopes: Vec<f64>,
    /// The mass of the atoms that stay.
    fixed: Vec<f64>,
    mass: Vec<f64>,
    /// The derivative of the log-likelihood in each cell's mass.
    scores: Vec<f64>,
}

impl Weights {
    pub fn new(k: usize) -> Self {
        Self {
            moving: Atoms::new(k),
            places: Vec::new(),
            exponents: Vec::new(),
            units: Vec::new(),
            slopes: Vec::new(),
            fixed: vec![0.0; k * k],
            mass: vec![0.0; k * k],
            scores: vec![0.0; k * k],
        }
    }

    /// One trajectory, unless no atom can move. `mass` is kept in step with the weights.
    pub fn transition(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        mass: &mut Vec<f64>,
        density: &Density,
        hamiltonian: Hamiltonian,
    ) -> Option<Transition> {
        let position = self.choose(atoms, density)?;
        let mut point = Point::new(&mut (&mut *self, density), position)?;
        mass.copy_from_slice(&self.mass);
        let transition = hamiltonian.transition(&mut (&mut *self, density), &mut point, rng);
        if transition.accepted {
            std::mem::swap(mass, &mut self.mass);
            for (&i, &weight) in self.places.iter().zip(&self.moving.weights) {
                atoms.weights[i] = weight;
            }
        }
        Some(transition)
    }

    /// Sets apart the atoms that move, each with a unit near its conditional standard deviation.
    /// Returns their x, if there are any.
    fn choose(&mut self, atoms: &Atoms, density: &Density) -> Option<Vec<f64>> {
        let (k, target) = (atoms.k, density.posterior);
        let (alpha, per_count) = (target.alpha, target.per_count());
        let cells = density.spread.iter().zip(density.mean);
        for (curvature, (&count, mean)) in self.scores.iter_mut().zip(cells) {
            let count = count * target.power;
            let expected = per_count * (count + alpha * mean);
            *curvature = count / larger(expected * expected, TINY);
        }
        self.moving.clear();
        self.places.clear();
        self.exponents.clear();
        self.units.clear();
        self.fixed.copy_from_slice(density.residual);
        for (i, &weight) in atoms.weights.iter().enumerate() {
            if weight > density.threshold {
                let shape = density.shares.map_or(0.0, |shares| alpha * shares[i]);
                let prior = ((alpha + 1.0) / target.total).powi(2) / shape.max(1.0);
                self.moving.push(atoms.get(i), weight);
                self.places.push(i);
                self.exponents.push(shape - 1.0);
                (self.units).push((prior + along(&self.scores, atoms.get(i))).sqrt().recip());
            } else {
                add(&mut self.fixed, k, atoms.get(i), weight);
            }
        }
        self.slopes.resize(self.places.len(), 0.0);
        let mut x = vec![0.0; self.places.len()];
        positions(&self.moving.weights, &self.units, density.threshold, &mut x);
        (!x.is_empty()).then_some(x)
    }

    /// Fills the masses, and writes the gradient in x, from the weights and slopes at hand.
    fn differentiate(&mut self, density: &Density, gradient: &mut [f64]) {
        self.mass.copy_from_slice(&self.fixed);
        unrolled(
            self.moving.k,
            #[inline(always)]
            |k| {
                let (mass, atoms) = (&mut self.mass[..k * k], &self.moving);
                for (columns, &weight) in atoms.columns.chunks_exact(k).zip(&atoms.weights) {
                    add(mass, k, columns, weight);
                }
            },
        );
        ratios(density.counts, &self.mass, &mut self.scores);
        for rectangle in density.rectangles {
            let ratio = rectangle.count / larger(rectangle.mean(&self.mass), TINY);
            rectangle.cells(|cell, share| self.scores[cell] += share * ratio);
        }
        unrolled(
            self.moving.k,
            #[inline(always)]
            |k| {
                let (scores, columns) =
                    (&self.scores[..k * k], self.moving.columns.chunks_exact(k));
                for (entry, columns) in gradient.iter_mut().zip(columns) {
                    *entry = along(scores, columns) - density.posterior.rate;
                }
            },
        );
        let length = gradient.len();
        let (exponents, units) = (&self.exponents[..length], &self.units[..length]);
        let (weights, slopes) = (&self.moving.weights[..length], &self.slopes[..length]);
        for (i, entry) in gradient.iter_mut().enumerate() {
            let in_weight = *entry + exponents[i] / weights[i];
            *entry = in_weight * units[i] * slopes[i] + 1.0 - slopes[i];
        }
    }
}

impl Target for (&mut Weights, &Density<'_>) {
    fn log_density(&mut self, x: &[f64], gradient: &mut [f64]) -> Option<f64> {
        let (own, density) = self;
        let weights = &mut own.moving.weights;
        exact_weights(x, &own.units, density.threshold, weights, &mut own.slopes);
        gradient.fill(1.0);
        let jacobian = log_product(gradient, &own.slopes);
        own.differentiate(density, gradient);
        let rectangles = density.rectangles.iter();
        let straddling = rectangles.map(|r| r.count * larger(r.mean(&own.mass), TINY).ln());
        let prior = log_product(&own.exponents, &own.moving.weights)
            - density.posterior.rate * own.moving.total();
        Some(log_product(density.counts, &own.mass) + straddling.sum::<f64>() + prior + jacobian)
    }

    /// Right to about four digits. Inside a trajectory, any function of x would keep the law.
    fn gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Option<()> {
        let (own, density) = self;
        let weights = &mut own.moving.weights;
        rough_weights(x, &own.units, density.threshold, weights, &mut own.slopes);
        own.differentiate(density, gradient);
        Some(())
    }
}

/// Calls `work` with k as a constant if it is small, so that loops over the rows unroll.
#[inline(always)]
fn unrolled(k: usize, mut work: impl FnMut(usize)) {
    match k {
        3 => work(3),
        4 => work(4),
        5 => work(5),
        6 => work(6),
        7 => work(7),
        8 => work(8),
        _ => work(k),
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn ratios(counts: &[f64], mass: &[f64], out: &mut [f64]) {
    for ((out, count), &mass) in out.iter_mut().zip(counts).zip(mass) {
        *out = count / larger(mass, TINY);
    }
}

/// The x of each weight.
#[multiversion(targets("x86_64+avx2+fma"))]
fn positions(weights: &[f64], units: &[f64], threshold: f64, x: &mut [f64]) {
    for (x, (weight, unit)) in x.iter_mut().zip(weights.iter().zip(units)) {
        let height = (weight - threshold) / unit;
        // The second term takes over where the first has lost its digits.
        let slope = larger(1.0 - exp(larger(-height, -100.0)), height / (1.0 + height));
        *x = height + ln(slope);
    }
}

/// The weights at x, and the slopes of softplus.
#[multiversion(targets("x86_64+avx2+fma"))]
fn exact_weights(
    x: &[f64],
    units: &[f64],
    threshold: f64,
    weights: &mut [f64],
    slopes: &mut [f64],
) {
    for ((weight, slope), (&x, unit)) in weights.iter_mut().zip(slopes).zip(x.iter().zip(units)) {
        let small = exp(larger(-x.abs(), -700.0));
        let bend = larger(ln(1.0 + small), small / (1.0 + small));
        *weight = threshold + unit * (larger(x, 0.0) + bend);
        *slope = if x > 0.0 { 1.0 } else { small } / (1.0 + small);
    }
}

/// The same to about four digits.
#[multiversion(targets("x86_64+avx2+fma"))]
fn rough_weights(
    x: &[f64],
    units: &[f64],
    threshold: f64,
    weights: &mut [f64],
    slopes: &mut [f64],
) {
    for ((weight, slope), (&x, unit)) in weights.iter_mut().zip(slopes).zip(x.iter().zip(units)) {
        let y = -larger(-x.abs(), -100.0) / 16.0;
        let root = 1.0 + y * (1.0 + y * (0.5 + y * (1.0 / 6.0 + y * (1.0 / 24.0))));
        let large = (0..4).fold(root, |power, _| power * power);
        // log(1 + 1 / large) is twice the inverse hyperbolic tangent of z.
        let z = 1.0 / (1.0 + 2.0 * large);
        let bend = z * (2.0 + z * z * (2.0 / 3.0 + z * z * (0.4 + z * z * 0.31)));
        let lower = 1.0 / (1.0 + large);
        *weight = threshold + unit * (larger(x, 0.0) + bend);
        *slope = if x > 0.0 { 1.0 - lower } else { lower };
    }
}

#[cfg(test)]
mod tests {
    use super::super::data::Data;
    use super::*;
    use crate::mcmc::gradient_error;
    use crate::numeric::variates::stream;
    use crate::permutations::Mallows;

    #[test]
    fn the_gradient_agrees_with_finite_differences() {
        let counts = vec![5.0, 1.0, 0.0, 2.0, 7.0, 1.0, 0.0, 3.0, 4.0];
        let data = Data::new(3, counts, &[0.1, 0.8, 0.2, 0.5, 6.0]);
        let (mut atoms, rng) = (Atoms::new(3), &mut stream(0));
        for weight in [0.05, 0.3, 1.0, 4.0, 9.0, 20.0] {
            atoms.push_drawn(rng, &Mallows::new(3, 1.0), weight);
        }
        for shares in [None, Some(&[0.1, 0.2, 0.05, 0.05, 0.5, 0.1][..])] {
            let density = Density {
                posterior: Posterior::new(&data, 4.0, data.n, 0.7),
                shares,
                counts: &data.counts,
                rectangles: &data.rectangles,
                spread: &data.spread,
                mean: &[1.0 / 3.0; 9],
                residual: &[0.1; 9],
                threshold: 0.2,
            };
            let mut weights = Weights::new(3);
            let x = weights.choose(&atoms, &density).unwrap();
            let (target, mut exact, mut rough) =
                (&mut (&mut weights, &density), [0.0; 5], [0.0; 5]);
            assert!(gradient_error(target, &x, 1e-5) < 1e-7);
            target.log_density(&x, &mut exact);
            target.gradient(&x, &mut rough);
            assert!(exact.iter().zip(rough).all(|(a, b)| (a - b).abs() < 1e-2));
        }
    }
}
