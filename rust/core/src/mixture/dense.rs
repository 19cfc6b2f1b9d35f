//! The sampler that works from the table of counts, at a cost that hardly grows with n.
//!
//! Its target on unnormalised weights is the prior times Π massᶜᵒᵘⁿᵗ. Their total is then
//! Gamma(α + n), and their shares have the posterior law. A sweep draws the weights given the
//! partition, moves them with the partition summed out, and draws the partition again.

use std::sync::Arc;

use rand::RngExt;

use super::atoms::{Atoms, Splitter};
use super::chain::{Kernel, Pass, Phase};
use super::data::{Data, Hidden};
use super::draws::Expansion;
use super::hmc::{Density, Weights};
use super::model::{Base, Model, Parameters};
use super::table::{Table, log_product};
use crate::mcmc::{Flow, Hamiltonian, StepSize, Transition};
use crate::numeric::variates::Stream;
use crate::parallel::Control;

/// The prior, with weights that decay at `rate`, times the likelihood to the power `power`.
#[derive(Clone, Copy, Debug)]
pub struct Posterior {
    pub k: f64,
    pub crowding: f64,
    pub alpha: f64,
    pub power: f64,
    /// The number of observations, times `power`.
    pub n: f64,
    /// The mean of the total weight.
    pub total: f64,
    pub rate: f64,
}

impl Posterior {
    /// Tempering keeps the weights on the scale that they have given all `n` observations.
    pub fn new(data: &Data, alpha: f64, n: f64, power: f64) -> Self {
        let (total, n) = (alpha + n, n * power);
        Self {
            k: data.k as f64,
            crowding: data.crowding,
            alpha,
            power,
            n,
            total,
            rate: (alpha + n) / total,
        }
    }

    /// The weight of the data in a row against that of the prior.
    pub fn load(&self) -> f64 {
        self.n / (self.alpha * self.k)
    }

    /// The mass of a cell for each observation that it is likely to hold.
    pub fn per_count(&self) -> f64 {
        self.total / (self.alpha + self.n / self.k)
    }

    /// About the standard deviation of one weight given the others.
    pub fn unit(&self) -> f64 {
        self.total / ((self.alpha + 1.0).powi(2) + self.n * self.k).sqrt()
    }

    /// `slack`, in the cells that hold most of the observations.
    pub fn widest_slack(&self) -> f64 {
        self.slack() * self.crowding.sqrt()
    }

    /// About the most weight that a few cells can gain or lose at once.
    pub fn slack(&self) -> f64 {
        self.total / ((self.alpha + 1.0).powi(2) + self.n).sqrt()
    }
}

/// The parameters, the weights, and the table whose masses they make.
#[derive(Clone, Debug)]
pub struct State {
    pub alpha: f64,
    pub base: Base,
    pub atoms: Atoms,
    pub table: Table,
    pub splitter: Splitter,
    /// The cell of each observation that keeps its block in this sweep, and is not in the table.
    pub frozen: Vec<usize>,
}

/// What depends on whether the permutations are listed. It holds the partition.
pub trait Family: Clone + Send + Sync {
    fn new(model: &Arc<Model>, alpha: f64) -> Self;

    /// The least weight that an atom can have.
    fn floor(&self) -> f64;

    /// The weight that stands for the atoms below `floor`.
    fn residual(&self, alpha: f64) -> f64;

    /// Each atom's share of the concentration, if they are listed.
    fn shares(&self) -> Option<&[f64]>;

    /// Moves the parameters, and then draws the atoms, given the partition of `n` observations.
    fn redraw(&mut self, rng: &mut Stream, state: &mut State, n: f64, tune: bool);

    /// Prepares for moves without a partition. Returns the log posterior probability of the
    /// states that those can reach.
    fn start_annealing(&mut self, _alpha: f64) -> f64 {
        0.0
    }

    /// Draws the atoms from the prior, at the target's rate.
    fn draw_prior(&mut self, rng: &mut Stream, state: &mut State, target: Posterior);

    /// The log of the prior's normalising constant at the target's rate, over that at rate 1.
    fn log_constant(&self, target: Posterior) -> f64;

    /// Moves the atoms at fixed parameters.
    fn explore(&mut self, rng: &mut Stream, state: &mut State, target: Posterior);

    /// Moves the learned parameters together with the atoms.
    fn move_parameters(&mut self, _: &mut Stream, _: &mut State, _: &Data, _n: f64, _tune: bool) {}

    /// Draws the partition given the atoms.
    fn allocate(&mut self, rng: &mut Stream, state: &mut State);

    fn encode(&self, bytes: &mut Vec<u8>);
}

#[derive(Clone)]
pub struct Dense<F> {
    pub model: Arc<Model>,
    pub data: Arc<Data>,
    pub family: F,
    pub state: State,
    /// The data without the frozen observations.
    active: Data,
    /// The cells that the observations of rectangles are in.
    hidden: Vec<Hidden>,
    weights: Weights,
    step: StepSize,
    divergences: u64,
    /// How many observations the partition holds; fewer than all, early in the warm-up.
    seen: f64,
}

impl<F: Family> Dense<F> {
    pub fn new(
        model: Arc<Model>,
        data: Arc<Data>,
        Parameters { alpha, theta }: Parameters,
    ) -> Self {
        let k = model.k;
        Self {
            family: F::new(&model, alpha),
            state: State {
                alpha,
                base: Base::new(k, theta),
                atoms: Atoms::new(k),
                table: Table::new(k),
                splitter: Splitter::default(),
                frozen: Vec::new(),
            },
            active: Data::clone(&data),
            hidden: Vec::new(),
            weights: Weights::new(k),
            step: StepSize::new(0.3, 0.75, 1.5),
            divergences: 0,
            seen: 0.0,
            model,
            data,
        }
    }

    /// Draws the atoms given the partition, and fills the table with their masses.
    pub fn redraw(&mut self, rng: &mut Stream, tune: bool) {
        let state = &mut self.state;
        self.family.redraw(rng, state, self.seen, tune);
        (state.table).set_residual(self.family.residual(state.alpha), &state.base);
        state.table.fill(&state.atoms);
    }

    /// One trajectory. With `whole`, the likelihood is that of the data and not of the table.
    pub fn move_weights(
        &mut self,
        rng: &mut Stream,
        posterior: Posterior,
        steps: usize,
        whole: bool,
    ) -> Option<Transition> {
        let State {
            atoms, table, base, ..
        } = &mut self.state;
        // No atom can cross the threshold, so it has to vary.
        let threshold = posterior.unit() * 0.2 * (-3.0 * rng.random::<f64>()).exp();
        let density = Density {
            posterior,
            shares: self.family.shares(),
            counts: if whole {
                &self.active.counts
            } else {
                &table.counts
            },
            rectangles: if whole { &self.active.rectangles } else { &[] },
            spread: &self.data.spread,
            mean: &base.mean,
            residual: &table.residual,
            threshold: threshold.max(self.family.floor()),
        };
        let hamiltonian = Hamiltonian {
            flow: Flow::Straight,
            step: self.step.value * rng.random_range(0.5..1.0),
            steps,
            power: 1.0,
        };
        (self.weights).transition(rng, atoms, &mut table.mass, &density, hamiltonian)
    }

    /// Lets in more of the data. Heavy atoms fitted to all of it at once would stay badly placed.
    fn admit(&mut self, rng: &mut Stream, progress: f64) {
        let (data, state) = (&self.data, &mut self.state);
        let (table, share) = (&mut state.table, (data.k as f64 / data.n).min(1.0));
        let share = share.powf(1.0 - progress);
        state.frozen.clear();
        self.hidden.clear();
        data.impute(rng, &table.mass, &mut table.counts, &mut self.hidden);
        for (cell, count) in table.counts.iter_mut().enumerate() {
            // Each cell rounds at its own point, the same in every sweep.
            *count = (*count * share + (cell as f64 * 0.618_033_988_749_895).fract()).floor();
        }
        let (seen, floor) = (table.counts.iter().sum::<f64>(), self.family.floor());
        let growth = (state.alpha + seen) / (state.alpha + self.seen);
        for weight in &mut state.atoms.weights {
            *weight = floor + (*weight - floor) * growth;
        }
        table.fill(&state.atoms);
        self.seen = seen;
    }
}

impl<F: Family> Kernel for Dense<F> {
    fn sweep(&mut self, rng: &mut Stream, phase: Phase) {
        let (tune, data) = (phase != Phase::Sampling, self.data.clone());
        self.redraw(rng, tune);
        let whole = match phase {
            Phase::Admitting(progress) => {
                self.admit(rng, progress);
                false
            }
            _ if self.seen < data.n => {
                self.admit(rng, 1.0);
                false
            }
            _ => {
                (self.active).leave_out(rng, &data, &self.state.frozen, &mut self.hidden);
                true
            }
        };
        let (seen, frozen) = (self.seen, self.hidden.len());
        let target = Posterior {
            power: seen / data.n,
            ..Posterior::new(&data, self.state.alpha, seen, 1.0)
        };
        let load = target.load();
        let rounds = if load < 150.0 { 1 } else { 2 };
        // Long trajectories change the heavy weights, which bear on the parameters and on little
        // else. On a large grid with weak data, drawing the weights given the partition does as well.
        let learns = self.model.learns_alpha() || self.model.learns_theta();
        let weak = load * data.crowding < 3.0 && data.k >= 32 && data.counted > data.n / 2.0;
        let steps = 6 + if learns {
            load.sqrt().min(80.0)
        } else {
            (load.sqrt() / 4.0).min(2.0)
        } as usize;
        for round in 0..rounds {
            if !weak && let Some(transition) = self.move_weights(rng, target, steps, whole) {
                if tune {
                    self.step.adapt(transition.acceptance);
                } else {
                    self.divergences += u64::from(transition.divergent);
                }
            }
            if whole && (round == 0 || !data.rectangles.is_empty()) {
                let table = &mut self.state.table;
                self.hidden.truncate(frozen);
                (self.active).impute(rng, &table.mass, &mut table.counts, &mut self.hidden);
            }
            self.family.explore(rng, &mut self.state, target);
        }
        (self.family).move_parameters(rng, &mut self.state, &data, seen, tune);
        self.family.allocate(rng, &mut self.state);
    }

    fn condition(&mut self, rng: &mut Stream, data: Arc<Data>, draw: &Expansion) {
        let state = &mut self.state;
        state.atoms.clone_from(&draw.atoms);
        state.table.set_residual(draw.residual, &state.base);
        state.table.fill(&state.atoms);
        state.frozen.clear();
        self.hidden.clear();
        let table = &mut state.table;
        data.impute(rng, &table.mass, &mut table.counts, &mut self.hidden);
        self.family.allocate(rng, state);
        self.active.clone_from(&data);
        (self.seen, self.data) = (data.n, data);
    }

    fn parameters(&self) -> Parameters {
        Parameters {
            alpha: self.state.alpha,
            theta: self.state.base.law.theta,
        }
    }

    fn divergences(&self) -> u64 {
        self.divergences
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        self.family.encode(bytes);
    }

    fn monitor(&mut self, cells: &[usize], out: &mut Vec<f64>) {
        let (k, mass) = (self.model.k, &self.state.table.mass);
        let total: f64 = mass[..k].iter().sum();
        let score = |j: usize| (j as f64 + 0.5) / k as f64 - 0.5;
        let moment = |row: &[f64]| {
            row.iter()
                .enumerate()
                .map(|(h, m)| m * score(h))
                .sum::<f64>()
        };
        let rho: f64 = mass
            .chunks_exact(k)
            .enumerate()
            .map(|(j, row)| score(j) * moment(row))
            .sum();
        let fit = log_product(&self.data.spread, mass) - self.data.n * total.ln();
        out.extend([12.0 * rho / (k as f64 * total), fit]);
        out.extend(cells.iter().map(|&cell| mass[cell] / total));
    }

    fn anneal(
        &self,
        rng: &mut Stream,
        from: Option<Parameters>,
        stages: usize,
        control: &Control,
    ) -> Option<Pass> {
        Some(self.clone().pass(rng, from, stages, control))
    }
}
