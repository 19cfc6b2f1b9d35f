//! Markov chains in the coordinates of an `Approximation`.
//!
//! Given the hyperparameters, the position moves by Hamiltonian dynamics whose standard normal
//! part is a rotation, made exactly, so that only the posterior's departure from it limits the
//! step (Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte Carlo"). At a fixed position,
//! the chain jumps to other hyperparameters, and to other models of the same dimension.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::data::Data;
use super::posterior::{Approximation, Workspace};
use super::quadratic::{Conditional, normals};
use super::surface::EXACT;
use crate::parallel::Control;
use crate::random::{Stream, stream};
use crate::scaling::vector::{add_scaled, dot};

/// The mean angle of a trajectory. A right angle would give independent normal draws.
const TURN: f64 = 1.3;
const MOST_STEPS: f64 = 48.0;
/// The acceptance rate to which trajectories are tuned.
const TRAVEL_RATE: f64 = 0.72;

/// With no more observations than this, draws from the prior are worth proposing.
const FEW: f64 = 20.0;

/// A model with the log of its prior probability.
pub type Model = (Arc<Approximation>, f64);

/// A position with its `Approximation::excess`, and the evaluation that gave it.
#[derive(Clone)]
struct State {
    model: usize,
    given: Arc<Conditional>,
    position: Vec<f64>,
    excess: f64,
    gradient: Vec<f64>,
    work: Workspace,
}

impl State {
    /// A state that is yet to be evaluated.
    fn new(models: &[Model], model: usize, given: Conditional, position: Vec<f64>) -> Self {
        let (gradient, work) = (vec![0.0; position.len()], models[model].0.mode.clone());
        Self {
            model,
            given: Arc::new(given),
            position,
            excess: f64::NAN,
            gradient,
            work,
        }
    }

    fn evaluated(mut self, models: &[Model], data: &Data) -> Option<Self> {
        let (model, work) = (&models[self.model].0, &mut self.work);
        self.excess = model.excess(&self.given, data, work, &self.position, &mut self.gradient)?;
        Some(self)
    }

    /// How far the excess is from the quadratic model's forecast of it.
    fn surprise(&self, models: &[Model]) -> f64 {
        self.excess - models[self.model].0.level - self.given.marginal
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
    /// The first is the likeliest.
    models: Vec<Model>,
    state: State,
    rng: Stream,
    /// The angle of a Hamiltonian step.
    pub step: f64,
    /// The recent acceptance rate of jumps.
    jump_rate: f64,
    tuned: f64,
    /// The sum of the acceptance probabilities of evaluated changes of model, and their number.
    pub jumps: [f64; 2],
}

impl Chain {
    /// Starts from a draw of the first model's approximation, pulled in if it is far too unlikely.
    pub fn new(models: Vec<Model>, data: &Data, seed: u64) -> Option<Self> {
        let (mut rng, model) = (stream(seed), &models[0].0);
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
            let state = State::new(&models, 0, given, position).evaluated(&models, data)?;
            (reach == 0.0 || state.surprise(&models) > -20.0).then_some(state)
        })?;
        Some(Self::from(models, state, rng, 0.6))
    }

    fn from(models: Vec<Model>, state: State, rng: Stream, step: f64) -> Self {
        Self {
            models,
            state,
            rng,
            step,
            jump_rate: 0.3,
            tuned: 0.0,
            jumps: [0.0; 2],
        }
    }

    /// Takes in data that have changed since the last sweep; false if they are impossible.
    pub fn refresh(&mut self, data: &Data) -> bool {
        let state = self.state.clone().evaluated(&self.models, data);
        state.map(|state| self.state = state).is_some()
    }

    /// So many sweeps, or fewer if the job is stopped.
    ///
    /// A caller asks for three or more between draws when the chain is slow, which is nearly
    /// always in the hyperparameters. These then get more moves, as they do when steps are short.
    pub fn run(&mut self, data: &Data, sweeps: usize, tune: bool, control: &Control) {
        for _ in (0..sweeps).take_while(|_| !control.stopped()) {
            self.sweep(data, tune, control);
            if !tune && (sweeps > 2 || self.step < 0.5) {
                for _ in 0..(0.4 / self.step).clamp(4.0, 10.0) as usize {
                    self.nudge(data);
                }
            }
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
        // Rescaling takes over where the data are so strong, or so skewed, that jumps fail.
        let rescales = (1.1 - 3.0 * self.jump_rate).clamp(0.1, 0.8);
        if self.rng.random_bool(rescales) {
            self.rescale(data);
        }
        if self.rng.random_bool(0.3) {
            self.nudge(data);
        }
        if self.rng.random_bool((1.2 - rescales).min(1.0)) {
            let chance = self.jump(data).unwrap_or(0.0);
            self.jump_rate += 0.5 * rate * (chance - self.jump_rate);
        }
    }

    /// One transition for the normal law tilted by `power` times the excess. Returns its chance.
    fn travel(&mut self, data: &Data, power: f64, control: &Control) -> f64 {
        // Now and then a much shorter step frees a chain from a corner where the density is steep.
        let short = self.rng.random_bool(0.1);
        let step = self.step
            * if short {
                0.35
            } else {
                self.rng.random_range(0.8..1.2)
            };
        // Short steps go with a skewed posterior, whose long tails need longer journeys.
        let turn = TURN * (1.0 + 3.0 * self.rng.random::<f64>() * (1.0 - self.step).max(0.0));
        let steps = (turn / self.step + self.rng.random::<f64>()).clamp(1.0, MOST_STEPS) as usize;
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
            let Some(next) = state.evaluated(&self.models, data) else {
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

    fn accepts(&mut self, log_ratio: f64) -> bool {
        log_ratio > -self.rng.sample::<f64, _>(Exp1)
    }

    /// Moves to `state` with Metropolis's chance, which it returns.
    fn offer(&mut self, log_ratio: f64, state: State) -> f64 {
        if self.accepts(log_ratio) {
            self.state = state;
        }
        log_ratio.exp().min(1.0)
    }

    /// The state at the current position under another model or other hyperparameters.
    fn moved(&self, data: &Data, model: usize, given: Conditional) -> Option<State> {
        let mut state = State::new(&self.models, model, given, self.state.position.clone());
        if model == self.state.model {
            state.work.clone_from(&self.state.work);
        }
        state.evaluated(&self.models, data)
    }

    /// Moves the hyperparameters with the coefficients held, which leaves the likelihood alone.
    fn rescale(&mut self, data: &Data) -> Option<()> {
        let (model, old) = (&self.models[self.state.model].0, &self.state.given);
        let coefficients = &self.state.work.point[..old.sd.len()];
        let hyper = model
            .quadratic
            .scales
            .walk(old.hyper.clone(), coefficients, &mut self.rng)?;
        let (mut state, given) = (self.state.clone(), model.quadratic.conditional(hyper)?);
        given.whiten(coefficients, &mut state.position);
        state.given = Arc::new(given);
        self.state = state.evaluated(&self.models, data)?;
        Some(())
    }

    /// A model, with chances in proportion to the exponential of `log_odds`.
    fn choose(&mut self, log_odds: impl Fn(&Model) -> f64) -> Option<usize> {
        let lots = self
            .models
            .iter()
            .map(|model| log_odds(model) - self.rng.sample::<f64, _>(Exp1).ln());
        Some(lots.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    /// Proposes a model, hyperparameters and coefficients from the prior.
    fn redraw(&mut self, data: &Data) -> Option<f64> {
        let target = self.choose(|(_, log_prior)| *log_prior)?;
        let model = &self.models[target].0;
        let given = model
            .quadratic
            .conditional(normals(&mut self.rng, model.hyper().len()))?;
        let coefficients: Vec<f64> = given
            .sd
            .iter()
            .map(|sd| sd * self.rng.sample::<f64, _>(StandardNormal))
            .collect();
        let mut state = State::new(&self.models, target, given, self.state.position.clone());
        state.given.whiten(&coefficients, &mut state.position);
        let state = state.evaluated(&self.models, data)?;
        let log_weight = |State {
                              given,
                              position,
                              work,
                              excess,
                              ..
                          }: &State| {
            let whitened = work
                .point
                .iter()
                .zip(&given.sd)
                .map(|(x, sd)| (x / sd).powi(2));
            let squares =
                whitened.sum::<f64>() + dot(&given.hyper, &given.hyper) - dot(position, position);
            excess + 0.5 * squares + given.log_determinant
        };
        Some(self.offer(log_weight(&state) - log_weight(&self.state), state))
    }

    /// A random walk of the hyperparameters, screened as `jump` is.
    fn nudge(&mut self, data: &Data) -> Option<f64> {
        let model = &self.models[self.state.model].0;
        let given = model
            .quadratic
            .conditional(model.proposal.nudge(&self.state.given.hyper, &mut self.rng))?;
        if !self.accepts(given.marginal - self.state.given.marginal) {
            return None;
        }
        let state = self.moved(data, self.state.model, given)?;
        Some(self.offer(
            state.surprise(&self.models) - self.state.surprise(&self.models),
            state,
        ))
    }

    /// Proposes a model and its hyperparameters afresh. The quadratic model screens the proposal,
    /// and the likelihood corrects it (Christen and Fox, "MCMC using an approximation").
    fn jump(&mut self, data: &Data) -> Option<f64> {
        let target = self.choose(|(model, log_prior)| model.log_evidence + log_prior)?;
        let model = &self.models[target].0;
        let given = model
            .quadratic
            .conditional(model.proposal.sample(&mut self.rng))?;
        let weight = |i: usize, given: &Conditional| {
            let model = &self.models[i].0;
            model.level + given.marginal
                - model.log_evidence
                - model.proposal.log_density(&given.hyper)
        };
        if !self.accepts(weight(target, &given) - weight(self.state.model, &self.state.given)) {
            return None;
        }
        let changes = f64::from(target != self.state.model);
        self.jumps[1] += changes;
        let state = self.moved(data, target, given)?;
        let chance = self.offer(
            state.surprise(&self.models) - self.state.surprise(&self.models),
            state,
        );
        self.jumps[0] += changes * chance;
        Some(chance)
    }

    /// The current state. `probes` are tables, one after another.
    pub fn draw(&mut self, probes: &[f64]) -> Draw {
        let State {
            model, given, work, ..
        } = &mut self.state;
        let table = &mut work.table;
        if table.scaler.scale(&mut table.mass, EXACT).is_ok() {
            add_scaled(&mut table.shift, 1.0, &table.scaler.shift);
        }
        Draw {
            model: *model,
            coefficients: work.point[..given.sd.len()].to_vec(),
            hyper: given.hyper.clone(),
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

/// The log of an unbiased estimate of one model's Bayes factor, by Neal's "Annealed importance
/// sampling" from its approximation through so many `stages`.
pub fn anneal(
    model: &Arc<Approximation>,
    data: &Data,
    (stages, step): (usize, f64),
    seed: u64,
    control: &Control,
) -> f64 {
    let (mut rng, models) = (stream(seed), vec![(model.clone(), 0.0)]);
    let (hyper, position) = (
        model.proposal.sample(&mut rng),
        normals(&mut rng, model.point().len()),
    );
    let mut log_weight = -model.proposal.log_density(&hyper);
    let start = model
        .quadratic
        .conditional(hyper)
        .map(|given| State::new(&models, 0, given, position));
    let Some(state) = start.and_then(|state| state.evaluated(&models, data)) else {
        return f64::NEG_INFINITY;
    };
    let mut chain = Chain::from(models, state, rng, step);
    // The excess has a long lower tail under the normal law, so the first stages are short.
    let power = |stage: usize| (stage as f64 / stages as f64).powi(3);
    for stage in (1..=stages).take_while(|_| !control.stopped()) {
        log_weight += (power(stage) - power(stage - 1)) * chain.state.excess;
        chain.travel(data, power(stage), control);
    }
    log_weight
}
