//! Exact transitions in the standard coordinates of the `Gaussian`.
//!
//! There the posterior is a standard normal law, tilted by the likelihood's excess over its
//! quadratic. The coordinates move by Hamiltonian rotations, and the hyperparameters by Metropolis
//! steps that carry the whole field along, so that neither few nor many data leave a funnel.

use std::f64::consts::{FRAC_PI_2, LN_2};
use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::gaussian::Gaussian;
use super::sites::{Posterior, Scalers, Value};
use crate::field::exp;
use crate::parallel::Control;
use crate::random::{Stream, accept, stream};
use crate::scaling::vector::{add_scaled, dot};

const MOST_STEPS: f64 = 256.0;

/// The acceptance rates that tuning aims at.
const TRAVEL_RATE: f64 = 0.8;
const HYPER_RATE: f64 = 0.44;

/// Independent normal laws of the hyperparameters, as means and standard deviations.
type Start<'a> = (&'a [f64], &'a [f64]);

#[derive(Clone)]
pub struct Chain {
    posterior: Arc<Posterior>,
    scalers: Scalers,
    rng: Stream,
    hyper: Vec<f64>,
    gaussian: Arc<Gaussian>,
    height: f64,
    position: Vec<f64>,
    value: Value,
    /// The angle of one Hamiltonian step, and the spread of each hyperparameter's proposal.
    step: f64,
    spreads: Vec<f64>,
    /// The spreads of the proposals that also stretch the coordinates by their slack.
    stretches: Vec<f64>,
    /// The running mean square of each coordinate, and the quarter turns that cross the widest.
    squares: Vec<f64>,
    reach: f64,
    tuned: f64,
}

impl Chain {
    /// Starts from a draw of the approximation, drawn in until the posterior can be evaluated.
    pub fn new(posterior: &Arc<Posterior>, seed: u64) -> Option<Self> {
        let start = (&posterior.hyper[..], &posterior.spreads[..]);
        [0.7, 0.2, 0.0]
            .into_iter()
            .find_map(|reach| Self::drawn(posterior, start, reach, seed))
    }

    fn drawn(posterior: &Arc<Posterior>, (mean, sd): Start, reach: f64, seed: u64) -> Option<Self> {
        let (mut rng, mut scalers) = (stream(seed), posterior.scalers.clone());
        let mut normal = || reach * rng.sample::<f64, _>(StandardNormal);
        let hyper: Vec<f64> = mean
            .iter()
            .zip(sd)
            .map(|(mean, sd)| mean + sd * normal())
            .collect();
        let position: Vec<f64> = (0..posterior.prior.dimension()).map(|_| normal()).collect();
        let (gaussian, height) = posterior.gaussian(&hyper, None)?;
        let value =
            posterior.evaluate(gaussian.field(&posterior.prior, &position), &mut scalers)?;
        Some(Self {
            posterior: posterior.clone(),
            gaussian: Arc::new(gaussian),
            step: 0.4,
            spreads: sd.iter().map(|sd| 2.0 * sd).collect(),
            stretches: sd.to_vec(),
            squares: vec![1.0; position.len()],
            reach: 1.0,
            tuned: 0.0,
            scalers,
            rng,
            hyper,
            height,
            position,
            value,
        })
    }

    /// So many sweeps, or fewer if the job is stopped. With `tune`, the steps adapt.
    pub fn run(&mut self, sweeps: usize, tune: bool, control: &Control) {
        for _ in (0..sweeps).take_while(|_| !control.stopped()) {
            self.tuned += f64::from(tune);
            let rate = f64::from(tune) * 3.0 / (self.tuned + 5.0).powf(0.75);
            let chance = self.travel(1.0);
            self.step = (self.step * (rate * (chance - TRAVEL_RATE)).exp()).clamp(1e-4, FRAC_PI_2);
            self.move_hyper(rate, 1.0, |_| 0.0);
            if tune {
                self.measure_reach();
            }
            control.advance(1);
        }
    }

    /// Where data bound the field on one side only, the posterior is far wider than the `Gaussian`.
    fn measure_reach(&mut self) {
        let (rate, mut widest) = (2.0 / (self.tuned + 10.0), 0.0_f64);
        for (square, x) in self.squares.iter_mut().zip(&self.position) {
            *square += rate * (x * x - *square);
            widest = widest.max(*square);
        }
        self.reach = (widest.sqrt() - 0.5).max(1.0);
    }

    /// The mean number of Hamiltonian steps in a sweep.
    pub fn steps(&self) -> f64 {
        (FRAC_PI_2 * self.reach / self.step).min(MOST_STEPS)
    }

    /// Writes the table with exact margins, the hyperparameters, and the log likelihood.
    pub fn record(&mut self, out: &mut [f64]) {
        let (mass, rest) = out.split_at_mut(self.value.mass.len());
        mass.copy_from_slice(&self.value.mass);
        if self.scalers.moving.scale(mass, 1e-12).is_err() {
            mass.fill(f64::NAN);
        }
        rest[..self.hyper.len()].copy_from_slice(&self.hyper);
        rest[self.hyper.len()] = self.value.log_likelihood;
    }

    /// A quarter turn or more, under `power` times the excess. Returns its chance of acceptance.
    fn travel(&mut self, power: f64) -> f64 {
        let (posterior, rng) = (&self.posterior, &mut self.rng);
        // An occasional short step gets out of the steep wall that an empty cell puts up.
        let step = self.step
            * if rng.random_bool(0.05) {
                0.3
            } else {
                rng.random_range(0.8..1.2)
            };
        let turn = FRAC_PI_2 * (1.0 + 2.0 * (self.reach - 1.0) * rng.random::<f64>());
        let steps = (turn / self.step + rng.random::<f64>()).clamp(1.0, MOST_STEPS) as usize;
        let (sin, cos) = step.sin_cos();
        let mut position = self.position.clone();
        let mut momentum: Vec<f64> = position
            .iter()
            .map(|_| rng.sample(StandardNormal))
            .collect();
        let energy =
            |x: &[f64], p: &[f64], at: &Value| 0.5 * (dot(x, x) + dot(p, p)) - power * at.excess;
        let (start, mut value) = (
            energy(&position, &momentum, &self.value),
            self.value.clone(),
        );
        let mut force = self.gaussian.pull_back(&posterior.prior, &value.gradient);
        let mut loss = 0.0;
        for _ in 0..steps {
            add_scaled(&mut momentum, 0.5 * power * step, &force);
            for (x, p) in position.iter_mut().zip(&mut momentum) {
                (*x, *p) = (cos * *x + sin * *p, cos * *p - sin * *x);
            }
            let field = self.gaussian.field(&posterior.prior, &position);
            let Some(next) = posterior.evaluate(field, &mut self.scalers) else {
                return 0.0;
            };
            (force, value) = (
                self.gaussian.pull_back(&posterior.prior, &next.gradient),
                next,
            );
            add_scaled(&mut momentum, 0.5 * power * step, &force);
            loss = energy(&position, &momentum, &value) - start;
            if loss > 500.0 {
                return 0.0;
            }
        }
        if accept(rng, -loss) {
            (self.position, self.value) = (position, value);
        }
        (-loss).exp().min(1.0)
    }

    /// Metropolis steps of the hyperparameters, whose spreads adapt at `rate`. They aim at the
    /// posterior to `power` times `start`, a log density, to the power that is left.
    fn move_hyper(&mut self, rate: f64, power: f64, start: impl Fn(&[f64]) -> f64 + Copy) {
        for j in 0..self.hyper.len() {
            let mut hyper = self.hyper.clone();
            hyper[j] += self.spreads[j] * self.stride();
            let chance = self.propose(hyper, None, 0.0, power, start);
            self.spreads[j] *= (rate * (chance - HYPER_RATE)).exp();
        }
        let posterior = self.posterior.clone();
        for (j, slack) in posterior.slack.iter().enumerate() {
            if dot(slack, slack) > 0.1 {
                let (mut hyper, change) = (self.hyper.clone(), self.stretches[j] * self.stride());
                hyper[j] += change;
                let stretched = self
                    .position
                    .iter()
                    .zip(slack)
                    .map(|(x, s)| x * exp(s * change));
                let (position, log_jacobian) =
                    (stretched.collect(), change * slack.iter().sum::<f64>());
                let chance = self.propose(hyper, Some(position), log_jacobian, power, start);
                self.stretches[j] *= (rate * (chance - HYPER_RATE)).exp();
            }
        }
        if self.posterior.prior.latent {
            // The data see neither the mean of the scores, nor how their size and its scale share
            // the strength of the latent term. Single steps would cross those ridges slowly.
            let (scales, loading) = (
                self.posterior.prior.scales(),
                self.posterior.prior.latent_loading(),
            );
            let count = (self.hyper.len() - scales) as f64;
            let (lift, growth) = (2.0 * self.stride(), 1.5 * self.stride());
            for (lift, growth) in [(lift / count.sqrt(), 0.0), (0.0, growth / count.sqrt())] {
                let mut hyper = self.hyper.clone();
                let mean = hyper[scales..].iter().sum::<f64>() / count;
                hyper[scales - 1] -= growth / loading;
                hyper[scales..]
                    .iter_mut()
                    .for_each(|x| *x = mean + lift + (*x - mean) * growth.exp());
                self.propose(hyper, None, (count - 1.0) * growth, power, start);
            }
        }
    }

    /// A symmetric step of about unit length. Keeping away from 0, it is seldom wasted.
    fn stride(&mut self) -> f64 {
        self.rng.random_range(0.5..1.5) * if self.rng.random() { 1.0 } else { -1.0 }
    }

    /// Accepts `hyper`, and any new `position` with it, or not, and returns the chance.
    fn propose(
        &mut self,
        hyper: Vec<f64>,
        position: Option<Vec<f64>>,
        log_jacobian: f64,
        power: f64,
        start: impl Fn(&[f64]) -> f64,
    ) -> f64 {
        let (posterior, moved) = (&self.posterior, position.as_ref().unwrap_or(&self.position));
        let Some((gaussian, height)) = posterior.gaussian(&hyper, Some(&self.gaussian)) else {
            return 0.0;
        };
        let field = gaussian.field(&posterior.prior, moved);
        let Some(value) = posterior.evaluate(field, &mut self.scalers) else {
            return 0.0;
        };
        let gain = log_jacobian
            + 0.5 * (dot(&self.position, &self.position) - dot(moved, moved))
            + power * (height + value.excess - self.height - self.value.excess)
            + (1.0 - power) * (start(&hyper) - start(&self.hyper));
        if accept(&mut self.rng, gain) {
            (self.hyper, self.gaussian, self.height, self.value) =
                (hyper, Arc::new(gaussian), height, value);
            if let Some(position) = position {
                self.position = position;
            }
        }
        gain.exp().min(1.0)
    }
}

/// The log of an unbiased estimate of the Bayes factor against independence, by Neal's "Annealed
/// importance sampling" from the approximation, with the steps of a `tuned` chain.
pub fn anneal(
    tuned: &Chain,
    (mean, sd): Start,
    stages: usize,
    seed: u64,
    control: &Control,
) -> f64 {
    let Some(mut chain) = Chain::drawn(&tuned.posterior, (mean, sd), 1.0, seed) else {
        return f64::NEG_INFINITY;
    };
    (chain.step, chain.reach) = (tuned.step, tuned.reach);
    (chain.stretches, chain.spreads) = (tuned.stretches.clone(), tuned.spreads.clone());
    // The scores and their negatives give the same tables, so the start is an even mixture of both.
    let scales = tuned.posterior.prior.scales();
    let start = |hyper: &[f64]| {
        let [own, mirrored] = [1.0, -1.0].map(|sign| {
            let gap =
                |j: usize| (hyper[j] - if j < scales { mean[j] } else { sign * mean[j] }) / sd[j];
            (0..hyper.len())
                .map(|j| -0.5 * gap(j).powi(2) - sd[j].ln())
                .sum::<f64>()
        });
        own.max(mirrored) + (-(own - mirrored).abs()).exp().ln_1p() - LN_2
    };
    let (mut log_weight, mut before) = (0.0, 0.0);
    for stage in (1..=stages).take_while(|_| !control.stopped()) {
        let power = (stage as f64 / stages as f64).powi(2);
        log_weight += (power - before) * (chain.height + chain.value.excess - start(&chain.hyper));
        before = power;
        chain.travel(power);
        chain.move_hyper(0.0, power, start);
    }
    log_weight
}
