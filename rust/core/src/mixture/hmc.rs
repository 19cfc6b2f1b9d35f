//! Hamiltonian moves on the weights, with the observations' atoms and cells summed out.
//!
//! An atom above a threshold moves in x, where its weight is the threshold plus its own unit times
//! softplus(x): the scale is logarithmic for light atoms and linear for heavy ones.

use multiversion::multiversion;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::atoms::{Atoms, add, along};
use super::data::Rectangle;
use super::dense::Target;
use super::table::{TINY, log_product};
use crate::field::exp;
use crate::random::{Stream, accept};
use crate::scaling::vector::larger;
use crate::weights::ln;

/// What the weights are drawn from: Π gˢʰᵃᵖᵉ⁻¹ exp(-rate g) times the likelihood.
pub struct Landscape<'a> {
    pub target: Target,
    /// Each atom's share of the concentration, if they are listed; else every shape is 0.
    pub shares: Option<&'a [f64]>,
    pub counts: &'a [f64],
    pub rectangles: &'a [Rectangle],
    /// Rough counts, which set the units and so may not depend on the weights.
    pub spread: &'a [f64],
}

#[derive(Clone, Copy)]
pub struct Leaps {
    pub threshold: f64,
    pub step: f64,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub struct Hamiltonian {
    moving: Atoms,
    positions: Vec<usize>,
    shapes: Vec<f64>,
    units: Vec<f64>,
    x: Vec<f64>,
    momenta: Vec<f64>,
    slopes: Vec<f64>,
    forces: Vec<f64>,
    /// The mass of the atoms that stay.
    base: Vec<f64>,
    mass: Vec<f64>,
    pull: Vec<f64>,
}

impl Hamiltonian {
    pub fn new(k: usize) -> Self {
        Self {
            moving: Atoms::new(k),
            positions: Vec::new(),
            shapes: Vec::new(),
            units: Vec::new(),
            x: Vec::new(),
            momenta: Vec::new(),
            slopes: Vec::new(),
            forces: Vec::new(),
            base: vec![0.0; k * k],
            mass: vec![0.0; k * k],
            pull: vec![0.0; k * k],
        }
    }

    /// One trajectory. Returns its chance of acceptance, or `None` if no atom could move.
    pub fn run(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        mass: &mut Vec<f64>,
        dust: f64,
        landscape: &Landscape,
        leaps: Leaps,
    ) -> Option<f64> {
        let Leaps {
            threshold,
            step,
            count,
        } = leaps;
        self.choose(atoms, dust, landscape, threshold);
        if self.positions.is_empty() {
            return None;
        }
        self.x.resize(self.positions.len(), 0.0);
        positions(
            &self.moving.weights,
            &self.units,
            threshold,
            &mut self.x,
            &mut self.slopes,
        );
        self.momenta.clear();
        let normal = |_| rng.sample::<f64, _>(StandardNormal);
        self.momenta.extend(self.x.iter().map(normal));
        self.fill();
        mass.copy_from_slice(&self.mass);
        let start = self.log_density(landscape);

        self.kick(landscape, threshold, step / 2.0);
        for leap in 1..=count {
            for (x, momentum) in self.x.iter_mut().zip(&self.momenta) {
                *x += step * momentum;
            }
            self.kick(
                landscape,
                threshold,
                if leap < count { step } else { step / 2.0 },
            );
        }

        exact_weights(
            &self.x,
            &self.units,
            threshold,
            &mut self.moving.weights,
            &mut self.slopes,
        );
        self.fill();
        let log_ratio = self.log_density(landscape) - start;
        if accept(rng, log_ratio) {
            std::mem::swap(mass, &mut self.mass);
            for (&i, &weight) in self.positions.iter().zip(&self.moving.weights) {
                atoms.weights[i] = weight;
            }
        }
        Some(if log_ratio.is_nan() {
            0.0
        } else {
            log_ratio.min(0.0).exp()
        })
    }

    /// Sets apart the atoms that move, each with a unit near its conditional standard deviation.
    fn choose(&mut self, atoms: &Atoms, dust: f64, landscape: &Landscape, threshold: f64) {
        let (k, target) = (atoms.k, landscape.target);
        let (alpha, side) = (target.alpha, k as f64);
        let per_count = target.per_count();
        for (curvature, &count) in self.pull.iter_mut().zip(landscape.spread) {
            let count = count * target.power;
            let expected = per_count * (count + alpha / side);
            *curvature = count / (expected * expected);
        }
        self.moving.clear();
        self.positions.clear();
        self.shapes.clear();
        self.units.clear();
        self.base.fill(dust);
        for (i, &weight) in atoms.weights.iter().enumerate() {
            if weight > threshold {
                let shape = landscape.shares.map_or(0.0, |shares| alpha * shares[i]);
                let prior = ((alpha + 1.0) / target.total).powi(2) / shape.max(1.0);
                self.moving.push(atoms.get(i), weight);
                self.positions.push(i);
                self.shapes.push(shape);
                self.units
                    .push((prior + along(&self.pull, atoms.get(i))).sqrt().recip());
            } else {
                add(&mut self.base, k, atoms.get(i), weight);
            }
        }
        self.slopes.resize(self.positions.len(), 0.0);
        self.forces.resize(self.positions.len(), 0.0);
    }

    fn fill(&mut self) {
        self.mass.copy_from_slice(&self.base);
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
    }

    /// The log density of x and the momenta, from the weights, slopes and masses at hand.
    fn log_density(&mut self, landscape: &Landscape) -> f64 {
        let rectangles = landscape.rectangles.iter();
        let straddling: f64 = rectangles.map(|r| r.count * r.mean(&self.mass).ln()).sum();
        let kinetic: f64 = self.momenta.iter().map(|p| p * p).sum();
        self.forces.fill(1.0);
        let jacobian = log_product(&self.forces, &self.slopes);
        for (power, shape) in self.forces.iter_mut().zip(&self.shapes) {
            *power = shape - 1.0;
        }
        let prior = log_product(&self.forces, &self.moving.weights)
            - landscape.target.rate * self.moving.total();
        log_product(landscape.counts, &self.mass) + straddling + prior + jacobian - kinetic / 2.0
    }

    /// Adds `step` times the force at x to the momenta. Any function of x would keep the law.
    fn kick(&mut self, landscape: &Landscape, threshold: f64, step: f64) {
        rough_weights(
            &self.x,
            &self.units,
            threshold,
            &mut self.moving.weights,
            &mut self.slopes,
        );
        self.fill();
        ratios(landscape.counts, &self.mass, &mut self.pull);
        for rectangle in landscape.rectangles {
            let ratio = rectangle.count / rectangle.mean(&self.mass);
            rectangle.cells(|cell, share| self.pull[cell] += share * ratio);
        }
        unrolled(
            self.moving.k,
            #[inline(always)]
            |k| {
                let (pull, columns) = (&self.pull[..k * k], self.moving.columns.chunks_exact(k));
                for (force, columns) in self.forces.iter_mut().zip(columns) {
                    *force = along(pull, columns) - landscape.target.rate;
                }
            },
        );
        let length = self.momenta.len();
        let (forces, shapes, units) = (
            &self.forces[..length],
            &self.shapes[..length],
            &self.units[..length],
        );
        let (weights, slopes) = (&self.moving.weights[..length], &self.slopes[..length]);
        for (i, momentum) in self.momenta.iter_mut().enumerate() {
            let on_weight = forces[i] + (shapes[i] - 1.0) / weights[i];
            *momentum += step * (on_weight * units[i] * slopes[i] + 1.0 - slopes[i]);
        }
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

/// The x of each weight, and the slope of softplus there.
#[multiversion(targets("x86_64+avx2+fma"))]
fn positions(weights: &[f64], units: &[f64], threshold: f64, x: &mut [f64], slopes: &mut [f64]) {
    for ((x, slope), (weight, unit)) in x.iter_mut().zip(slopes).zip(weights.iter().zip(units)) {
        let height = (weight - threshold) / unit;
        // The second term takes over where the first has lost its digits.
        *slope = larger(1.0 - exp(larger(-height, -100.0)), height / (1.0 + height));
        *x = height + ln(*slope);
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
