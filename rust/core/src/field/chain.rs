//! Hamiltonian Monte Carlo in the coordinates of an `Approximation`.
//!
//! The standard normal part of the motion is a rotation, made exactly, so only the posterior's
//! departure from it limits the step (Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte
//! Carlo"). A chain may have several models of one dimension, and jumps between them at a fixed
//! position.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::data::Data;
use super::posterior::{Approximation, Workspace};
use super::surface::EXACT;
use crate::parallel::Control;
use crate::random::{Stream, stream};
use crate::scaling::vector::{add_scaled, dot};

/// The mean angle of a trajectory. A right angle would give independent normal draws.
const TURN: f64 = 1.4;
const MOST_STEPS: f64 = 48.0;
const ACCEPTANCE: f64 = 0.75;

/// A position with its `Approximation::excess`, and the evaluation that gave it.
#[derive(Clone)]
struct State {
    position: Vec<f64>,
    excess: f64,
    gradient: Vec<f64>,
    work: Workspace,
}

impl State {
    fn at(
        model: &Approximation,
        data: &Data,
        mut work: Workspace,
        position: Vec<f64>,
    ) -> Option<Self> {
        let mut gradient = vec![0.0; position.len()];
        let excess = model.excess(data, &mut work, &position, &mut gradient)?;
        Some(Self {
            position,
            excess,
            gradient,
            work,
        })
    }
}

/// What is kept of one state.
pub struct Draw {
    pub model: usize,
    pub coefficients: Vec<f64>,
    pub hyper: Vec<f64>,
    /// The column effects that give the coefficients their margins.
    pub shift: Vec<f64>,
    /// The boundaries of the ranked classes of the first side, then of the second.
    pub levels: Vec<f64>,
    pub log_likelihood: f64,
    /// The inner products of the masses with the probes.
    pub probed: Vec<f64>,
}

pub struct Chain {
    /// Each model with the log of its prior probability. The first is the likeliest.
    models: Vec<(Arc<Approximation>, f64)>,
    model: usize,
    state: State,
    rng: Stream,
    pub step: f64,
    /// The mean squared slope of the log density along each hyperparameter, which slows it.
    stiffness: Vec<f64>,
    tuned: f64,
    /// The sum of the acceptance probabilities of jumps, and their number.
    pub jumps: [f64; 2],
}

impl Chain {
    /// Starts from a draw of the first model's approximation, pulled in if it is far too unlikely.
    pub fn new(models: Vec<(Arc<Approximation>, f64)>, data: &Data, seed: u64) -> Option<Self> {
        let (mut rng, model) = (stream(seed), &models[0].0);
        let noise = normals(&mut rng, model.dimension());
        let state = [1.0, 0.5, 0.25, 0.1, 0.0].into_iter().find_map(|reach| {
            let position = noise.iter().map(|x| reach * x).collect();
            let state = State::at(model, data, model.mode.clone(), position)?;
            (reach == 0.0 || state.excess > model.log_evidence - 20.0).then_some(state)
        })?;
        let stiffness = vec![1.0; model.hyper.len()];
        Some(Self {
            models,
            model: 0,
            state,
            rng,
            step: 0.4,
            stiffness,
            tuned: 0.0,
            jumps: [0.0; 2],
        })
    }

    /// Takes in data that have changed since the last sweep; false if they are impossible.
    pub fn refresh(&mut self, data: &Data) -> bool {
        let State { work, position, .. } = self.state.clone();
        let state = State::at(&self.models[self.model].0, data, work, position);
        state.map(|state| self.state = state).is_some()
    }

    /// One trajectory and perhaps a jump. With `tune`, the step adapts.
    pub fn sweep(&mut self, data: &Data, tune: bool, control: &Control) {
        let accepted = self.travel(data, 1.0, control);
        if tune {
            self.adapt(accepted);
        }
        if self.models.len() > 1 && self.rng.random_bool(0.5) {
            self.jump(data);
        }
    }

    /// So many sweeps, or fewer if the job is stopped.
    pub fn run(&mut self, data: &Data, sweeps: usize, tune: bool, control: &Control) {
        for _ in (0..sweeps).take_while(|_| !control.stopped()) {
            self.sweep(data, tune, control);
            control.advance(1);
        }
    }

    fn adapt(&mut self, accepted: f64) {
        self.tuned += 1.0;
        let rate = 2.0 / (self.tuned + 5.0).powf(0.75);
        self.step = (self.step * (rate * (accepted - ACCEPTANCE)).exp()).clamp(1e-4, TURN);
        for (j, stiffness) in self.stiffness.iter_mut().enumerate() {
            let slope = self.state.gradient[j] - self.state.position[j];
            *stiffness +=
                (slope.powi(2).min(10.0 * *stiffness) - *stiffness) * 2.0 / (self.tuned + 10.0);
        }
    }

    /// One transition for the normal law tilted by `power` times the excess. Returns its chance.
    fn travel(&mut self, data: &Data, power: f64, control: &Control) -> f64 {
        let model = &self.models[self.model].0;
        // Now and then a much shorter step frees a chain from a corner where the density is steep.
        let step = self.step
            * if self.rng.random_bool(0.05) {
                0.3
            } else {
                self.rng.random_range(0.8..1.2)
            };
        let steps = (TURN / self.step + self.rng.random::<f64>()).clamp(1.0, MOST_STEPS) as usize;
        let mut angles = vec![step; model.dimension()];
        let mut turns = vec![step.sin_cos(); model.dimension()];
        for (j, stiffness) in self.stiffness.iter().enumerate() {
            angles[j] /= stiffness.max(1.0).sqrt();
            turns[j] = angles[j].sin_cos();
        }
        let energy = |state: &State, momentum: &[f64]| {
            0.5 * (dot(momentum, momentum) + dot(&state.position, &state.position))
                - power * state.excess
        };
        let kick = |state: &State, momentum: &mut [f64]| {
            for ((p, slope), angle) in momentum.iter_mut().zip(&state.gradient).zip(&angles) {
                *p += 0.5 * power * angle * slope;
            }
        };
        let mut momentum = normals(&mut self.rng, model.dimension());
        let (start, mut state) = (energy(&self.state, &momentum), self.state.clone());
        for _ in 0..steps {
            kick(&state, &mut momentum);
            for ((x, p), (sin, cos)) in state.position.iter_mut().zip(&mut momentum).zip(&turns) {
                (*x, *p) = (cos * *x + sin * *p, cos * *p - sin * *x);
            }
            let Some(next) = State::at(model, data, state.work, state.position) else {
                return 0.0;
            };
            state = next;
            kick(&state, &mut momentum);
            if control.stopped() || energy(&state, &momentum) > start + 200.0 {
                return 0.0;
            }
        }
        let log_ratio = start - energy(&state, &momentum);
        if self.accept(log_ratio) {
            self.state = state;
        }
        log_ratio.exp().min(1.0)
    }

    fn accept(&mut self, log_ratio: f64) -> bool {
        log_ratio > -self.rng.sample::<f64, _>(Exp1)
    }

    /// Proposes another model, with odds that are the square roots of the approximate ones.
    fn jump(&mut self, data: &Data) {
        let log_odds = |i: usize| {
            let [own, best] = [i, 0].map(|i| self.models[i].0.log_evidence + self.models[i].1);
            0.5 * (own - best)
        };
        let odds: Vec<f64> = (0..self.models.len()).map(|i| log_odds(i).exp()).collect();
        let others = |i: usize| (0..odds.len()).filter(move |&other| other != i);
        let rest = |i: usize| others(i).map(|other| odds[other]).sum::<f64>();
        let mut left = rest(self.model) * self.rng.random::<f64>();
        let Some(target) = others(self.model).find(|&other| {
            left -= odds[other];
            left <= 0.0
        }) else {
            return;
        };
        let model = &self.models[target].0;
        self.jumps[1] += 1.0;
        let Some(state) = State::at(model, data, model.mode.clone(), self.state.position.clone())
        else {
            return;
        };
        let weight =
            |i: usize, state: &State| state.excess + self.models[i].1 - (odds[i] * rest(i)).ln();
        let log_ratio = weight(target, &state) - weight(self.model, &self.state);
        self.jumps[0] += log_ratio.exp().min(1.0);
        if self.accept(log_ratio) {
            (self.model, self.state) = (target, state);
        }
    }

    /// The current state. `probes` are tables, one after another.
    pub fn draw(&mut self, probes: &[f64]) -> Draw {
        let (model, work) = (&self.models[self.model].0, &mut self.state.work);
        let table = &mut work.table;
        if table.scaler.scale(&mut table.mass, EXACT).is_ok() {
            add_scaled(&mut table.shift, 1.0, &table.scaler.shift);
        }
        Draw {
            model: self.model,
            coefficients: work.point[..model.surface.features()].to_vec(),
            hyper: model.hyper_at(&self.state.position),
            shift: table.shift.clone(),
            levels: work
                .placed
                .cuts
                .iter()
                .flat_map(|cuts| &cuts.levels)
                .copied()
                .collect(),
            log_likelihood: work.placed.log_likelihood,
            probed: probes
                .chunks_exact(table.mass.len())
                .map(|probe| dot(probe, &table.mass))
                .collect(),
        }
    }
}

fn normals(rng: &mut Stream, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

/// The log of an unbiased estimate of one model's Bayes factor, by Neal's "Annealed importance
/// sampling" from its approximation through so many `stages`.
pub fn anneal(
    model: &Arc<Approximation>,
    data: &Data,
    (stages, step): (usize, f64),
    seed: u64,
    control: &Control,
) -> f64 {
    let mut rng = stream(seed);
    let position = normals(&mut rng, model.dimension());
    let Some(state) = State::at(model, data, model.mode.clone(), position) else {
        return f64::NEG_INFINITY;
    };
    let (models, stiffness) = (vec![(model.clone(), 0.0)], vec![2.0; model.hyper.len()]);
    let mut chain = Chain {
        models,
        model: 0,
        state,
        rng,
        step,
        stiffness,
        tuned: 0.0,
        jumps: [0.0; 2],
    };
    // The excess has a long lower tail under the normal law, so the first stages are short.
    let power = |stage: usize| (stage as f64 / stages as f64).powi(3);
    let mut log_weight = 0.0;
    for stage in (1..=stages).take_while(|_| !control.stopped()) {
        log_weight += (power(stage) - power(stage - 1)) * chain.state.excess;
        chain.travel(data, power(stage), control);
    }
    log_weight
}
