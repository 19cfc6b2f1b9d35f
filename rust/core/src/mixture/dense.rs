//! The sampler that works from the table of counts, at a cost that hardly grows with n.
//!
//! Its target on unnormalised weights is the prior times Π massᶜᵒᵘⁿᵗ. Their total is then
//! Gamma(α + n), and their shares have the posterior law. A sweep draws the weights given the
//! partition, moves them with the partition summed out, and draws the partition again.

use std::sync::Arc;

use rand::RngExt;

use super::atoms::{Atoms, Splitter};
use super::chain::{Kernel, Pass, Phase};
use super::data::Data;
use super::hmc::{Hamiltonian, Landscape, Leaps};
use super::model::Model;
use super::table::{Table, log_product};
use crate::parallel::Control;
use crate::random::Stream;

/// The prior, with weights that decay at `rate`, times the likelihood to the power `power`.
#[derive(Clone, Copy, Debug)]
pub struct Target {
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

impl Target {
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

/// The weights, and the table whose masses they make.
#[derive(Clone, Debug)]
pub struct State {
    pub alpha: f64,
    pub atoms: Atoms,
    pub table: Table,
    pub splitter: Splitter,
}

/// What depends on whether the permutations are listed. It holds the partition.
pub trait Family: Clone + Send + Sync {
    fn new(model: &Arc<Model>, alpha: f64) -> Self;

    /// The least weight that an atom can have.
    fn floor(&self) -> f64;

    /// The mass in each cell that stands for the atoms below `floor`.
    fn dust(&self, alpha: f64) -> f64;

    /// Draws the concentration, and then the atoms, given the partition of `n` observations.
    ///
    /// If that fails, the sweep must leave the partition as it is.
    fn redraw(&mut self, rng: &mut Stream, state: &mut State, n: f64, tune: bool) -> bool;

    /// Draws the atoms from the prior, at the target's rate.
    fn draw_prior(&self, rng: &mut Stream, atoms: &mut Atoms, target: Target);

    /// The log of the prior's normalising constant at the target's rate, over that at rate 1.
    fn log_constant(&self, target: Target) -> f64;

    /// Moves the atoms at a fixed concentration.
    fn explore(&mut self, rng: &mut Stream, state: &mut State, target: Target);

    /// Moves the concentration together with the atoms.
    fn resize(
        &mut self,
        _rng: &mut Stream,
        _state: &mut State,
        _data: &Data,
        _n: f64,
        _tune: bool,
    ) {
    }

    /// Draws the partition given the atoms.
    fn allocate(&mut self, rng: &mut Stream, state: &mut State, dust: f64);

    fn encode(&self, bytes: &mut Vec<u8>);
}

#[derive(Clone)]
pub struct Dense<F> {
    pub model: Arc<Model>,
    pub data: Arc<Data>,
    pub family: F,
    pub state: State,
    hamiltonian: Hamiltonian,
    step: f64,
    /// How many observations the partition holds; fewer than all, early in the warm-up.
    seen: f64,
    /// Sweeps after the warm-up, and those of them in which the atoms could be drawn.
    pub sweeps: [f64; 2],
}

impl<F: Family> Dense<F> {
    pub fn new(model: Arc<Model>, data: Arc<Data>, alpha: f64) -> Self {
        let k = model.k;
        let (atoms, table, splitter) = (Atoms::new(k), Table::new(k), Splitter::default());
        Self {
            family: F::new(&model, alpha),
            state: State {
                alpha,
                atoms,
                table,
                splitter,
            },
            hamiltonian: Hamiltonian::new(k),
            step: 0.3,
            seen: 0.0,
            sweeps: [0.0; 2],
            model,
            data,
        }
    }

    /// Draws the atoms given the partition, and fills the table with their masses.
    pub fn redraw(&mut self, rng: &mut Stream, tune: bool) -> bool {
        let drawn = self.family.redraw(rng, &mut self.state, self.seen, tune);
        if drawn {
            self.state
                .table
                .fill(&self.state.atoms, self.family.dust(self.state.alpha));
        }
        drawn
    }

    /// One trajectory. With `whole`, the likelihood is that of the data and not of the table.
    pub fn leap(
        &mut self,
        rng: &mut Stream,
        target: Target,
        count: usize,
        whole: bool,
    ) -> Option<f64> {
        let State { atoms, table, .. } = &mut self.state;
        let landscape = Landscape {
            target,
            shares: self.model.listed.as_ref().map(|listed| &listed.shares[..]),
            counts: if whole {
                &self.data.counts
            } else {
                &table.counts
            },
            rectangles: if whole { &self.data.rectangles } else { &[] },
            spread: &self.data.spread,
        };
        // No atom can cross the threshold, so it has to vary.
        let threshold = target.unit() * 0.2 * (-3.0 * rng.random::<f64>()).exp();
        let leaps = Leaps {
            threshold: threshold.max(self.family.floor()),
            step: self.step * rng.random_range(0.5..1.0),
            count,
        };
        self.hamiltonian
            .run(rng, atoms, &mut table.mass, table.dust, &landscape, leaps)
    }

    /// Lets in more of the data. Heavy atoms fitted to all of it at once would stay badly placed.
    fn admit(&mut self, rng: &mut Stream, progress: f64) {
        let (
            data,
            State {
                alpha,
                atoms,
                table,
                ..
            },
        ) = (&self.data, &mut self.state);
        let share = (data.k as f64 / data.n).min(1.0).powf(1.0 - progress);
        data.impute(rng, &table.mass, &mut table.counts);
        for (cell, count) in table.counts.iter_mut().enumerate() {
            // Each cell rounds at its own point, the same in every sweep.
            *count = (*count * share + (cell as f64 * 0.618_033_988_749_895).fract()).floor();
        }
        let seen: f64 = table.counts.iter().sum();
        let (floor, growth) = (self.family.floor(), (*alpha + seen) / (*alpha + self.seen));
        for weight in &mut atoms.weights {
            *weight = floor + (*weight - floor) * growth;
        }
        table.fill(atoms, table.dust);
        self.seen = seen;
    }
}

impl<F: Family> Kernel for Dense<F> {
    fn sweep(&mut self, rng: &mut Stream, phase: Phase) {
        let tune = phase != Phase::Sampling;
        let drawn = self.redraw(rng, tune);
        if !tune {
            self.sweeps = [self.sweeps[0] + 1.0, self.sweeps[1] + f64::from(drawn)];
        }
        if !drawn {
            return;
        }
        let whole = match phase {
            Phase::Admitting(progress) => {
                self.admit(rng, progress);
                false
            }
            _ if self.seen < self.data.n => {
                self.admit(rng, 1.0);
                false
            }
            _ => true,
        };
        let (data, seen, share) = (self.data.clone(), self.seen, self.seen / self.data.n);
        let target = |alpha| Target {
            power: share,
            ..Target::new(&data, alpha, seen, 1.0)
        };
        let load = target(self.state.alpha).load();
        let rounds = if load < 150.0 { 1 } else { 2 };
        // Long trajectories change the heavy weights, which bear on α and on little else. On a
        // large grid with weak data, drawing the weights given the partition does as well.
        let most = if self.model.learns() { 40.0 } else { 2.0 };
        let weak = load * data.crowding < 3.0 && data.k >= 32 && data.counted > data.n / 2.0;
        let leaps = 6 + (load.sqrt() / 4.0).min(most) as usize;
        for round in 0..rounds {
            let target = target(self.state.alpha);
            if !weak
                && let Some(chance) = self.leap(rng, target, leaps, whole)
                && tune
            {
                self.step = (self.step * (0.1 * (chance - 0.75)).exp()).clamp(1e-4, 1.5);
            }
            if whole && (round == 0 || !self.data.rectangles.is_empty()) {
                let table = &mut self.state.table;
                self.data.impute(rng, &table.mass, &mut table.counts);
            }
            self.family.explore(rng, &mut self.state, target);
        }
        if self.model.learns() {
            self.family.resize(rng, &mut self.state, &data, seen, tune);
        }
        let dust = self.family.dust(self.state.alpha);
        self.family.allocate(rng, &mut self.state, dust);
    }

    fn follow(&mut self, rng: &mut Stream, data: Arc<Data>, atoms: Atoms) {
        let table = &mut self.state.table;
        table.fill(&atoms, 0.0);
        data.impute(rng, &table.mass, &mut table.counts);
        self.state.atoms = atoms;
        self.family.allocate(rng, &mut self.state, 0.0);
        (self.seen, self.data) = (data.n, data);
    }

    fn alpha(&self) -> f64 {
        self.state.alpha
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
        from: Option<f64>,
        stages: usize,
        control: &Control,
    ) -> Option<Pass> {
        Some(self.clone().pass(rng, from, stages, control))
    }
}
