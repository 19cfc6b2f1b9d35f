//! All k! permutations as a gamma process, of which only the atoms above a floor are drawn.
//!
//! Nothing is truncated. Atoms below the floor that hold no observation integrate to 1. Those that
//! hold one add a multiple of the base measure's mean table to the masses: the residual mass. Those
//! that hold more keep their observations through the sweep. So the floor sets the speed, and has
//! no effect on the law.

use std::sync::Arc;

use rand::RngExt;

use super::atoms::{Atoms, add};
use super::blocks::{Blocks, Partition};
use super::data::Data;
use super::dense::{Family, Posterior, State};
use super::gamma_process::{gamma_process, points_above};
use super::model::{Model, log_scale, walk_theta};
use super::moves::Moves;
use super::table::log_product;
use crate::mcmc::StepSize;
use crate::numeric::add_scaled;
use crate::numeric::variates::{Stream, accept, exponential, gamma, poisson};
use crate::permutations::Partial;

const FLOOR: f64 = 0.5;

#[derive(Clone)]
pub struct Process {
    model: Arc<Model>,
    partition: Partition,
    /// The blocks that sit out this sweep, their atoms being below the floor.
    frozen: Blocks,
    floor: f64,
    /// The sweeps after the warm-up, and those in which `annealing_floor` would freeze no block.
    sweeps: [f64; 2],
    /// A running mean of the concentration, which stays fixed after the warm-up.
    usual: f64,
    /// The weight, in units, up to which `thin` adds and removes atoms.
    thinning: StepSize,
    /// The scale of `rescale`, as a multiple of its natural one.
    rescaling: StepSize,
    moves: Moves,
    proposed: Atoms,
    mass: Vec<f64>,
    partial: Partial,
}

/// Annealing has no blocks to freeze. Only about α floor² / 4 of the posterior would need one.
fn annealing_floor(alpha: f64) -> f64 {
    (0.6 / alpha.sqrt()).min(0.3)
}

impl Family for Process {
    fn new(model: &Arc<Model>, alpha: f64) -> Self {
        Self {
            model: model.clone(),
            partition: Partition::new(model.k),
            frozen: Blocks::new(model.k),
            floor: FLOOR,
            sweeps: [1.0; 2],
            usual: alpha,
            thinning: StepSize::new(0.3, 0.35, 2.0),
            rescaling: StepSize::new(2.0, 0.35, 10.0),
            moves: Moves::default(),
            proposed: Atoms::new(model.k),
            mass: Vec::new(),
            partial: Partial::default(),
        }
    }

    fn floor(&self) -> f64 {
        self.floor
    }

    fn residual(&self, alpha: f64) -> f64 {
        -alpha * (-self.floor).exp_m1()
    }

    fn shares(&self) -> Option<&[f64]> {
        None
    }

    fn redraw(&mut self, rng: &mut Stream, state: &mut State, n: f64, tune: bool) {
        let (model, partition) = (&self.model, &mut self.partition);
        if n > 0.0 {
            let blocks = partition.len() as f64;
            state.alpha = model.walk_alpha_given_blocks(rng, state.alpha, n, blocks);
            partition.update(rng, &mut state.base, model.learns_theta());
        }
        if tune {
            self.usual += 0.03 * (state.alpha - self.usual);
        }
        let (k, law, atoms) = (model.k, &state.base.law, &mut state.atoms);
        atoms.clear();
        self.frozen.clear();
        state.frozen.clear();
        let mut lightest = f64::INFINITY;
        for (columns, counts, size) in partition.blocks.iter() {
            let weight = gamma(rng, size);
            lightest = lightest.min(weight);
            if weight > self.floor {
                atoms.push(columns, weight);
                continue;
            }
            self.frozen.push(columns, counts, size);
            for (row, (&column, &count)) in columns.iter().zip(counts).enumerate() {
                let cell = row * k + usize::from(column);
                state.frozen.extend(std::iter::repeat_n(cell, count.into()));
            }
        }
        for &cell in &partition.singles {
            let weight = exponential(rng);
            if weight > self.floor {
                let cell = (cell / k, (cell % k) as u16);
                atoms.push_through(rng, law, cell, weight, &mut self.partial);
            }
        }
        gamma_process(rng, state.alpha, self.floor, |rng, g| {
            atoms.push_drawn(rng, law, g)
        });
        if !tune {
            self.sweeps[0] += 1.0;
            self.sweeps[1] += f64::from(lightest > annealing_floor(state.alpha));
        }
    }

    fn start_annealing(&mut self, alpha: f64) -> f64 {
        self.floor = annealing_floor(alpha);
        (self.sweeps[1] / self.sweeps[0]).ln()
    }

    fn draw_prior(&mut self, rng: &mut Stream, state: &mut State, target: Posterior) {
        let (atoms, law) = (&mut state.atoms, &state.base.law);
        atoms.clear();
        let emit = |rng: &mut Stream, g| atoms.push_drawn(rng, law, g / target.rate);
        gamma_process(rng, target.alpha, self.floor * target.rate, emit);
    }

    fn log_constant(&self, target: Posterior) -> f64 {
        target.alpha * (points_above(self.floor * target.rate) - points_above(self.floor))
    }

    fn explore(&mut self, rng: &mut Stream, state: &mut State, target: Posterior) {
        let (slack, strength) = (target.slack(), target.load() * target.crowding);
        let (strong, annealing) = (strength > 3.0, target.rate < 1.0);
        // In the posterior, redrawing the atoms already renews those that hold few observations.
        let top = 2.0 * target.unit();
        if top > 2.0 * self.floor && (strong || annealing) {
            let bottom = if rng.random_ratio(1, 4) {
                0.0
            } else {
                top / 30.0
            };
            let tries = 2 + (2.0 * target.alpha) as usize;
            let weights = bottom.max(self.floor)..top;
            self.moves.birth_death(rng, state, target, weights, tries);
        }
        let passes = match strong || annealing {
            true => 2,
            false if self.model.is_symmetric() => (state.atoms.k / 16).clamp(1, 6),
            false => 1,
        };
        for pass in 0..passes {
            // Under strong data heavy atoms seldom move alone, but one pass lets them try.
            let most = if strong && pass > 0 {
                2.0 * target.widest_slack()
            } else {
                f64::INFINITY
            };
            let least = if strong { 0.15 } else { 0.5 };
            self.moves.swap_rows(rng, state, least * slack..most);
        }
        if strong {
            let passes = strength
                .sqrt()
                .min(if self.model.is_symmetric() { 7.0 } else { 2.0 })
                as usize;
            self.moves.exchange_cycles(rng, state, target, passes);
        }
    }

    fn move_parameters(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        data: &Data,
        n: f64,
        tune: bool,
    ) {
        let usual = Posterior::new(data, self.usual, n, 1.0);
        let load = usual.load();
        if self.model.learns_theta() && load > 3.0 && !state.base.law.is_uniform() {
            self.move_theta(rng, state, load.ln() as usize);
        }
        if !self.model.learns_alpha() {
            return;
        }
        let mut fit = state.table.log_likelihood();
        let rescalings = match load {
            ..2.0 => 4,
            2.0..20.0 => 1,
            _ => 0,
        };
        for _ in 0..rescalings {
            let moved = self.rescale(rng, state, n, &mut fit);
            if tune {
                self.rescaling.adapt(moved.into());
            }
        }
        for _ in 0..if load > 1.0 { 8 } else { 0 } {
            let moved = self.thin(rng, state, n, self.thinning.value * usual.unit(), &mut fit);
            if tune {
                self.thinning.adapt(moved.into());
            }
        }
    }

    fn allocate(&mut self, rng: &mut Stream, state: &mut State) {
        let Partition {
            blocks, singles, ..
        } = &mut self.partition;
        let (k, atoms) = (self.model.k, &state.atoms);
        blocks.clear();
        singles.clear();
        if !state.frozen.is_empty() {
            std::mem::swap(blocks, &mut self.frozen);
        }
        let occupied = |i: usize, size: f64, counts: &[u8]| {
            if size > 1.0 {
                blocks.push(atoms.get(i), counts, size);
            } else if let Some(row) = counts.iter().position(|&count| count > 0) {
                singles.push(row * k + usize::from(atoms.get(i)[row]));
            }
        };
        state.splitter.split(rng, atoms, &state.table, occupied);
        for (cell, &left) in state.splitter.left.iter().enumerate() {
            singles.extend(std::iter::repeat_n(cell, left as usize));
        }
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        self.partition.encode(bytes, self.model.is_symmetric());
    }
}

impl Process {
    /// Alternates swaps in every atom with steps of the Mallows parameter, which suits strong data.
    ///
    /// Light atoms then have no free rows. They bear on no mass, but pin the parameter as hard as
    /// heavy ones do.
    fn move_theta(&mut self, rng: &mut Stream, state: &mut State, rounds: usize) {
        if state.frozen.is_empty() {
            self.frozen.clear();
        }
        let (count, residual) = (
            state.atoms.len() + self.frozen.len(),
            self.residual(state.alpha),
        );
        let mut total = state.atoms.inversions() + self.frozen.atoms.inversions();
        for _ in 0..rounds {
            total += self.moves.swap_rows(rng, state, 0.0..f64::INFINITY);
            let State { base, table, .. } = state;
            add_scaled(&mut table.mass, -residual, &base.mean);
            let theta = walk_theta(rng, base.law.theta, (count * table.k) as f64, |theta| {
                base.set(theta);
                self.mass.clear();
                let cells = table.mass.iter().zip(&base.mean);
                (self.mass).extend(cells.map(|(mass, mean)| mass.max(0.0) + residual * mean));
                base.law.log_probability(count as f64, total)
                    + log_product(&table.counts, &self.mass)
            });
            base.set(theta);
            table.set_residual(residual, base);
            table.fill(&state.atoms);
        }
    }

    /// Changes α with the randomness behind the atoms held fixed, which suits weak data.
    ///
    /// The atoms of a gamma process of scale s are s e exp(-t / α), for the times t of a unit
    /// Poisson process and exponential marks e. With s = 1 + n / α, the total stays near α + n.
    fn rescale(&mut self, rng: &mut Stream, state: &mut State, n: f64, fit: &mut f64) -> bool {
        let (old, floor, k) = (state.alpha, self.floor, self.model.k as f64);
        let step = |alpha: f64| (self.rescaling.value * (alpha / (k * n + 1.0)).sqrt()).min(1.0);
        let Some(new) = self.model.propose_alpha(rng, old, step(old)) else {
            return false;
        };
        let jump = (new / old).ln();
        let density = |alpha| -step(alpha).ln() - 0.5 * (jump / step(alpha)).powi(2);
        let (old_scale, new_scale) = (1.0 + n / old, 1.0 + n / new);
        let remap = |rng: &mut Stream, g: f64, power: f64| {
            let mark = g + exponential(rng);
            mark * (power * (g / mark).ln()).exp()
        };
        let proposed = &mut self.proposed;
        proposed.clear();
        for (i, weight) in state.atoms.weights.iter().enumerate() {
            let moved = new_scale * remap(rng, weight / old_scale, old / new);
            if moved > floor {
                proposed.push(state.atoms.get(i), moved);
            }
        }
        gamma_process(rng, new, floor / new_scale, |rng, g| {
            if old_scale * remap(rng, g, new / old) <= floor {
                proposed.push_drawn(rng, &state.base.law, new_scale * g);
            }
        });
        let log_weight = |alpha: f64, atoms: &Atoms| {
            let scale = 1.0 + n / alpha;
            log_scale(alpha, n) + alpha * (points_above(floor / scale) - points_above(floor))
                - atoms.total() * (1.0 - 1.0 / scale)
        };
        let log_ratio =
            log_weight(new, proposed) - log_weight(old, &state.atoms) + density(new) - density(old);
        let residual = self.residual(new);
        self.mass.clear();
        (self.mass).extend(state.base.mean.iter().map(|mean| residual * mean));
        self.proposed.add_to(&mut self.mass);
        self.decide(rng, state, new, log_ratio, fit)
    }

    /// Changes α by adding or thinning atoms below `top`, which suits strong data.
    fn thin(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        n: f64,
        top: f64,
        fit: &mut f64,
    ) -> bool {
        let (k, old, top) = (self.model.k, state.alpha, top.max(self.floor));
        let heavy = state.atoms.weights.iter().filter(|&&g| g > top).count() as f64;
        let Some(new) = (self.model).propose_alpha(rng, old, 1.5 / (heavy + 1.0).sqrt()) else {
            return false;
        };
        let (span, shift) = ((top / self.floor).ln(), self.residual(new - old));
        self.mass.clone_from(&state.table.mass);
        add_scaled(&mut self.mass, shift, &state.base.mean);
        self.proposed.clear();
        for (i, &weight) in state.atoms.weights.iter().enumerate() {
            if weight > top || new > old || rng.random::<f64>() * old < new {
                self.proposed.push(state.atoms.get(i), weight);
            } else {
                add(&mut self.mass, k, state.atoms.get(i), -weight);
            }
        }
        for _ in 0..poisson(rng, (new - old) * span) {
            let (weight, i) = (
                self.floor * (span * rng.random::<f64>()).exp(),
                self.proposed.len(),
            );
            self.proposed.push_drawn(rng, &state.base.law, weight);
            add(&mut self.mass, k, self.proposed.get(i), weight);
        }
        let log_ratio = log_scale(new, n) - log_scale(old, n) + heavy * (new / old).ln()
            - (new - old) * (points_above(self.floor) - span)
            - (self.proposed.total() - state.atoms.total());
        self.decide(rng, state, new, log_ratio, fit)
    }

    /// Accepts or refuses the proposed atoms; `log_ratio` lacks the frozen blocks and the fit.
    fn decide(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        alpha: f64,
        log_ratio: f64,
        fit: &mut f64,
    ) -> bool {
        let new_fit = log_product(&state.table.counts, &self.mass);
        let frozen = self.frozen.len() * usize::from(!state.frozen.is_empty());
        let blocks = frozen as f64 * (alpha / state.alpha).ln();
        let accepted = accept(rng, log_ratio + blocks + new_fit - *fit);
        if accepted {
            std::mem::swap(&mut state.atoms, &mut self.proposed);
            std::mem::swap(&mut state.table.mass, &mut self.mass);
            state.table.set_residual(self.residual(alpha), &state.base);
            (state.alpha, *fit) = (alpha, new_fit);
        }
        accepted
    }
}
