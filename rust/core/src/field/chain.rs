//! Markov chains in the coordinates of an `Approximation`.
//!
//! Given a model and its hyperparameters, the position moves by Hamiltonian dynamics whose standard
//! normal part is an exact rotation. Models and hyperparameters change at a fixed position. Every
//! move is accepted on the true likelihood, so the approximation affects speed alone.

use std::sync::Arc;

use rand::RngExt;

use super::data::Data;
use super::family::Family;
use super::posterior::{Whitened, Workspace};
use super::state::{Component, Draw, State};
use crate::mcmc::{Flow, Hamiltonian, Momentum, Point, StepSize, Transition};
use crate::numeric::dot;
use crate::numeric::variates::{Stream, normals, stream};
use crate::parallel::Control;

/// The mean angle of a trajectory. A right angle would give independent normal draws.
const TURN: f64 = 1.3;
/// How many times longer than that the trajectories of very short steps may be.
const STRETCH: f64 = 8.0;
const MOST_STEPS: f64 = 48.0;
const ACCEPTANCE: f64 = 0.78;
/// The rate, per unit of angle, at which single steps forget their momentum.
const FRICTION: f64 = 0.4;

/// With no more observations than this, draws from the prior are worth proposing.
const FEW: f64 = 20.0;
/// A draw of the approximation with a lower log density would take a chain long to leave.
const UNLIKELY: f64 = -20.0;

#[derive(Clone)]
pub struct Chain {
    pub(super) family: Arc<Family>,
    pub(super) state: State,
    pub(super) rng: Stream,
    /// The working space, and the model that it was last used for.
    work: (Workspace, usize),
    summaries: Arc<[f64]>,
    momentum: Momentum,
    /// The angle of a Hamiltonian step.
    pub step: StepSize,
    /// The recent acceptance rate of proposals from the approximation of the hyperparameters.
    pub(super) independence_rate: f64,
    /// The trajectories that diverged, outside warm-up.
    pub divergences: usize,
}

impl Chain {
    /// Starts from a draw of the approximation. Each that is `UNLIKELY` pulls the next one in.
    pub fn new(family: Arc<Family>, data: &Data, summaries: Arc<[f64]>, seed: u64) -> Option<Self> {
        let mut chain = Self::unplaced(family, summaries, stream(seed));
        let dimension = chain.dimension();
        for share in [1.0, 1.0, 1.0, 0.85, 0.7, 0.5, 0.25, 0.0] {
            for _ in 0..8 {
                let next = chain.independent();
                chain.state.component = next.unwrap_or_else(|| chain.state.component.clone());
            }
            let mut component = chain.state.component.clone();
            if share == 0.0 {
                component.given = chain.family.model(component.model).top.clone();
            }
            let position = normals(&mut chain.rng, dimension);
            let position = position.iter().map(|x| share * x).collect();
            if chain.place(data, component, position).is_some()
                && chain.state.point.log_density > UNLIKELY
            {
                break;
            }
        }
        (!chain.state.point.position.is_empty()).then_some(chain)
    }

    pub(super) fn dimension(&self) -> usize {
        self.work.0.point.len()
    }

    /// Moves to a state that has nothing to do with the present one.
    pub(super) fn place(
        &mut self,
        data: &Data,
        component: Component,
        position: Vec<f64>,
    ) -> Option<()> {
        (self.work.1, self.momentum) = (usize::MAX, Momentum::new(&mut self.rng, position.len()));
        self.state = self.evaluate(data, component, position)?;
        Some(())
    }

    /// The draw at such a state, and its log density, without the gradient that a move would need.
    pub(super) fn weighed(
        &mut self,
        data: &Data,
        component: &Component,
        position: &[f64],
    ) -> Option<(Draw, f64)> {
        self.work.1 = usize::MAX;
        let log_density = self.target(data, component).0.at(position, None)?;
        let draw = Draw::new(component, &self.work.0, &self.summaries);
        Some((draw, log_density))
    }

    /// A chain whose state is yet to be evaluated.
    pub(super) fn unplaced(family: Arc<Family>, summaries: Arc<[f64]>, mut rng: Stream) -> Self {
        let model = family.model(0);
        Self {
            state: State {
                component: Component {
                    model: 0,
                    given: model.top.clone(),
                },
                point: Point::default(),
                draw: Draw::default(),
            },
            work: (model.centre.clone(), 0),
            momentum: Momentum::new(&mut rng, model.point().len()),
            step: StepSize::new(0.6, ACCEPTANCE, TURN),
            independence_rate: 0.3,
            divergences: 0,
            family,
            summaries,
            rng,
        }
    }

    pub fn draw(&self) -> &Draw {
        &self.state.draw
    }

    pub(super) fn component(&self, model: usize, hyper: Vec<f64>) -> Option<Component> {
        let given = Arc::new(self.family.model(model).quadratic.conditional(hyper)?);
        Some(Component { model, given })
    }

    /// The posterior given a component, with what else a Hamiltonian move needs.
    fn target<'a>(
        &'a mut self,
        data: &'a Data,
        component: &'a Component,
    ) -> (Whitened<'a>, &'a mut Point, &'a mut Momentum) {
        let (model, (work, used)) = (self.family.model(component.model), &mut self.work);
        if std::mem::replace(used, component.model) != component.model {
            work.restart(&model.centre);
        }
        (
            Whitened {
                model,
                given: &component.given,
                rotation: self.family.rotation(component.model),
                correction: self.family.corrections[component.model],
                data,
                work,
            },
            &mut self.state.point,
            &mut self.momentum,
        )
    }

    pub(super) fn evaluate(
        &mut self,
        data: &Data,
        component: Component,
        position: Vec<f64>,
    ) -> Option<State> {
        let point = Point::new(&mut self.target(data, &component).0, position);
        self.work.1 = if point.is_some() {
            self.work.1
        } else {
            usize::MAX
        };
        let point = point?;
        let draw = Draw::new(&component, &self.work.0, &self.summaries);
        Some(State {
            component,
            point,
            draw,
        })
    }

    /// Takes in data that have changed since the last sweep; false if they are impossible.
    pub fn refresh(&mut self, data: &Data) -> bool {
        let state = self.evaluate(
            data,
            self.state.component.clone(),
            self.state.point.position.clone(),
        );
        state.map(|state| self.state = state).is_some()
    }

    /// A trajectory of so many steps, which keeps much of the momentum for the next.
    pub(super) fn advance(&mut self, data: &Data, steps: usize, tune: bool) {
        // The error in the energy takes a few steps to reach its full size.
        let shrunk = if steps > 1 { 0.8 } else { 1.0 };
        let step = self.typical_step() * shrunk * self.rng.random_range(0.7..1.2);
        let outcome = self.follow(data, (step, steps), 1.0);
        self.momentum
            .refresh((-FRICTION * self.step.value).exp(), &mut self.rng);
        self.note(outcome, tune);
    }

    fn note(&mut self, outcome: Transition, tune: bool) {
        match tune {
            true => self.step.adapt(outcome.acceptance),
            false => self.divergences += usize::from(outcome.divergent),
        }
    }

    /// So many sweeps, or fewer if the job is stopped. With `tune`, the moves adapt.
    pub fn run(&mut self, data: &Data, sweeps: usize, tune: bool, control: &Control) {
        for _ in (0..sweeps).take_while(|_| !control.stopped()) {
            self.sweep(data, tune);
            control.advance(1);
        }
    }

    /// A whole trajectory, then moves of the hyperparameters and of the model.
    fn sweep(&mut self, data: &Data, tune: bool) {
        let outcome = self.trajectory(data, 1.0);
        self.note(outcome, tune);
        if data.size <= FEW {
            self.prior_move(data);
        }
        // Local moves take over where the data are so strong, or so skewed, that others fail.
        let local = (1.0 - 3.0 * self.independence_rate).max(0.1);
        if self.rng.random_bool(local * 0.5) {
            self.centred_move(data);
        }
        // The more a trajectory costs, the more of these moves go with it.
        let rounds = (0.8 / self.step.value.sqrt()).clamp(1.0, 4.0) + self.rng.random::<f64>();
        for _ in 0..rounds as usize {
            if self.rng.random_bool(local.max(0.3)) {
                for _ in 0..if local > 0.3 { 3 } else { 1 } {
                    self.random_walk()
                        .and_then(|component| self.switch(data, component));
                }
            }
            if local > 0.1 && self.rng.random_bool(local) {
                self.neighbour_move(data);
            }
            if self.rng.random_bool((1.1 - local).min(1.0)) {
                let acceptance = self
                    .independent()
                    .and_then(|component| self.switch(data, component));
                self.independence_rate +=
                    0.05 * f64::from(tune) * (acceptance.unwrap_or(0.0) - self.independence_rate);
            }
        }
    }

    /// Hyperparameters that allow a much wilder field than usual make the density stiffer.
    fn typical_step(&self) -> f64 {
        let component = &self.state.component;
        let (sd, usual) = (
            &component.given.sd,
            &self.family.model(component.model).top.sd,
        );
        self.step.value / (dot(sd, sd) / dot(usual, usual) / 3.0).max(1.0).powf(0.4)
    }

    /// Now and then a much shorter step frees a chain from a corner where the density is steep.
    fn jitter(&mut self) -> f64 {
        if self.rng.random_bool(0.1) {
            0.3
        } else {
            self.rng.random_range(0.8..1.2)
        }
    }

    /// A trajectory from a fresh momentum, with the log density of `Whitened` times `power`.
    pub(super) fn trajectory(&mut self, data: &Data, power: f64) -> Transition {
        let typical = self.typical_step();
        let step = typical * self.jitter();
        // Short steps go with a skewed posterior, whose long tails need longer trajectories.
        let turn = TURN
            * (1.0 + STRETCH * self.rng.random::<f64>() * (1.0 - self.step.value).max(0.0).powi(2));
        let steps = (turn / typical + self.rng.random::<f64>()).clamp(1.0, MOST_STEPS) as usize;
        self.momentum = Momentum::new(&mut self.rng, self.state.point.position.len());
        self.follow(data, (step, steps), power)
    }

    fn follow(&mut self, data: &Data, (step, steps): (f64, usize), power: f64) -> Transition {
        let component = self.state.component.clone();
        let (mut target, point, momentum) = self.target(data, &component);
        let outcome = Hamiltonian {
            flow: Flow::Rotation,
            step,
            steps,
            power,
        }
        .resume(&mut target, point, momentum);
        if outcome.accepted {
            self.state.draw = Draw::new(&component, &self.work.0, &self.summaries);
        } else if outcome.acceptance < 1e-6 {
            // The table of a wild point would be a poor start for the next one.
            self.work.1 = usize::MAX;
        }
        outcome
    }
}
