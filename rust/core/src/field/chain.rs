//! Markov chains in the coordinates of an `Approximation`.
//!
//! Given the hyperparameters, the position moves by Hamiltonian dynamics whose standard normal
//! part is a rotation, made exactly, so that only the posterior's departure from it limits the
//! step (Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte Carlo"). At a fixed position,
//! the chain jumps to other hyperparameters, and to other models of the same dimension.

use std::sync::Arc;

use rand::RngExt;

use super::data::Data;
use super::family::Family;
use super::state::{Draw, State};
use crate::numeric::variates::normals;
use crate::numeric::variates::{Stream, accept, stream};
use crate::numeric::{add_scaled, dot};
use crate::parallel::Control;

/// The mean angle of a trajectory. A right angle would give independent normal draws.
const TURN: f64 = 1.3;
const MOST_STEPS: f64 = 48.0;
/// The acceptance rate to which trajectories are tuned.
const TRAVEL_RATE: f64 = 0.73;

/// With no more observations than this, draws from the prior are worth proposing.
const FEW: f64 = 20.0;

pub struct Chain {
    pub(super) family: Arc<Family>,
    pub(super) state: State,
    pub(super) rng: Stream,
    /// The angle of a Hamiltonian step.
    pub step: f64,
    /// The recent acceptance rate of jumps.
    jump_rate: f64,
    tuned: f64,
    /// The sum of the acceptance probabilities of evaluated changes of model, and their number.
    pub changes: [f64; 2],
}

impl Chain {
    /// Starts from a draw of the likeliest model's approximation, pulled in if it is far too unlikely.
    pub fn new(family: Arc<Family>, data: &Data, seed: u64) -> Option<Self> {
        let (mut rng, first) = (stream(seed), family.likeliest());
        let model = family.model(first);
        let (noise, hyper) = (
            normals(&mut rng, model.point().len()),
            model.proposal.sample(&mut rng),
        );
        let state = [1.0, 0.5, 0.25, 0.1, 0.0].into_iter().find_map(|reach| {
            let between = hyper
                .iter()
                .zip(model.hyper())
                .map(|(to, from)| from + reach * (to - from));
            let given = model.quadratic.conditional(between.collect())?;
            let position = noise.iter().map(|x| reach * x).collect();
            let state = State::new(first, given, position, &model.mode).evaluated(&family, data)?;
            (reach == 0.0 || state.surprise(&family) > -20.0).then_some(state)
        })?;
        Some(Self::from(family, state, rng, 0.6))
    }

    pub(super) fn from(family: Arc<Family>, state: State, rng: Stream, step: f64) -> Self {
        Self {
            family,
            state,
            rng,
            step,
            jump_rate: 0.3,
            tuned: 0.0,
            changes: [0.0; 2],
        }
    }

    /// The same coefficients in the coordinates of another approximation to the same one model.
    pub(super) fn rebased(&self, family: Arc<Family>, data: &Data) -> Option<Self> {
        let model = family.model(0);
        let given = model
            .quadratic
            .conditional(self.state.given.hyper.clone())?;
        let position = model.position(&given, &self.state.work.point);
        let state = State::new(0, given, position, &self.state.work).evaluated(&family, data)?;
        Some(Self::from(family, state, self.rng.clone(), self.step))
    }

    /// The current state. `probes` are tables, one after another.
    pub fn draw(&mut self, probes: &[f64]) -> Draw {
        self.state.draw(probes)
    }

    /// Takes in data that have changed since the last sweep; false if they are impossible.
    pub fn refresh(&mut self, data: &Data) -> bool {
        let state = self.state.clone().evaluated(&self.family, data);
        state.map(|state| self.state = state).is_some()
    }

    /// So many sweeps, or fewer if the job is stopped.
    pub fn run(&mut self, data: &Data, sweeps: usize, tune: bool, control: &Control) {
        for _ in (0..sweeps).take_while(|_| !control.stopped()) {
            self.sweep(data, tune, control);
            control.advance(1);
        }
    }

    /// One trajectory, then moves of the hyperparameters. With `tune`, the moves adapt.
    pub fn sweep(&mut self, data: &Data, tune: bool, control: &Control) {
        self.tuned += f64::from(tune);
        let rate = if tune {
            2.0 / (self.tuned + 8.0).powf(0.8)
        } else {
            0.0
        };
        let chance = self.travel(data, 1.0, control);
        self.step = (self.step * (rate * (chance - TRAVEL_RATE)).exp()).clamp(1e-4, TURN);
        if data.size <= FEW {
            self.redraw(data);
        }
        // Local moves take over where the data are so strong, or so skewed, that jumps fail.
        let local = (1.0 - 3.0 * self.jump_rate).max(0.1);
        if self.rng.random_bool(local * 0.5) {
            self.rescale(data);
        }
        // The more a trajectory costs, the more of these moves go with it.
        let rounds = (0.8 / self.step.sqrt()).clamp(1.0, 4.0) + self.rng.random::<f64>();
        for _ in 0..rounds as usize {
            if self.rng.random_bool(local.max(0.3)) {
                for _ in 0..if local > 0.3 { 3 } else { 1 } {
                    self.nudge(data);
                }
            }
            if local > 0.1 && self.rng.random_bool(local) {
                self.hop(data);
            }
            if self.rng.random_bool((1.1 - local).min(1.0)) {
                let chance = self.jump(data).unwrap_or(0.0);
                self.jump_rate += 0.5 * rate * (chance - self.jump_rate);
            }
        }
    }

    /// One transition for the normal law tilted by `power` times the excess. Returns its chance.
    pub(super) fn travel(&mut self, data: &Data, power: f64, control: &Control) -> f64 {
        // Hyperparameters that allow a much wilder field than usual make the density stiffer.
        let (sd, usual) = (
            &self.state.given.sd,
            &self.family.model(self.state.model).top.sd,
        );
        let typical = self.step / (dot(sd, sd) / dot(usual, usual) / 3.0).max(1.0).powf(0.4);
        // Now and then a much shorter step frees a chain from a corner where the density is steep.
        let short = self.rng.random_bool(0.1);
        let step = typical
            * if short {
                0.3
            } else {
                self.rng.random_range(0.8..1.2)
            };
        // Short steps go with a skewed posterior, whose long tails need longer journeys.
        let turn = TURN * (1.0 + 2.0 * self.rng.random::<f64>() * (1.0 - self.step).max(0.0));
        let steps = (turn / typical + self.rng.random::<f64>()).clamp(1.0, MOST_STEPS) as usize;
        let (sin, cos) = step.sin_cos();
        let energy = |state: &State, momentum: &[f64]| {
            0.5 * (dot(momentum, momentum) + dot(&state.position, &state.position))
                - power * state.excess
        };
        let mut momentum = normals(&mut self.rng, self.state.position.len());
        let (start, mut state) = (energy(&self.state, &momentum), self.state.clone());
        for _ in 0..steps {
            add_scaled(&mut momentum, 0.5 * power * step, &state.gradient);
            for (x, p) in state.position.iter_mut().zip(&mut momentum) {
                (*x, *p) = (cos * *x + sin * *p, cos * *p - sin * *x);
            }
            let Some(next) = state.evaluated(&self.family, data) else {
                return 0.0;
            };
            state = next;
            add_scaled(&mut momentum, 0.5 * power * step, &state.gradient);
            if control.stopped() || energy(&state, &momentum) > start + 200.0 {
                return 0.0;
            }
        }
        self.offer(start - energy(&state, &momentum), state)
    }

    /// Moves to `state` with Metropolis's chance, which it returns.
    pub(super) fn offer(&mut self, log_ratio: f64, state: State) -> f64 {
        let chance = log_ratio.exp().min(1.0);
        if state.model != self.state.model {
            self.changes = [self.changes[0] + chance, self.changes[1] + 1.0];
        }
        if accept(&mut self.rng, log_ratio) {
            self.state = state;
        }
        chance
    }
}
