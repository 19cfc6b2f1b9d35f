//! All k! permutations as a gamma process, of which only the atoms above a floor are held.
//!
//! Nothing is truncated. Atoms below the floor that hold no observation integrate to 1, and those
//! that hold one add the same dust to every cell. If one should hold more, the sweep leaves the
//! partition as it is. So the floor sets the speed and has no effect on the law.

use std::sync::Arc;

use rand::RngExt;

use super::atoms::{Atoms, FREE, add};
use super::data::Data;
use super::dense::{Family, State, Target};
use super::model::{Model, log_scale};
use super::moves::Moves;
use super::partition::write_partial;
use super::pivot::pivot;
use super::table::log_product;
use super::variates::{gamma_process, points_above, poisson};
use crate::random::{Stream, accept, exponential, gamma};

#[derive(Clone)]
pub struct Process {
    model: Arc<Model>,
    /// The occupied rows of each block, with its size in place of a weight.
    blocks: Atoms,
    floor: f64,
    /// A running mean of the concentration, which stays fixed after the warm-up.
    usual: f64,
    /// The weight, in units, up to which `thin` adds and removes atoms.
    reach: f64,
    /// The scale of `stretch`, as a multiple of its natural one.
    stride: f64,
    moves: Moves,
    proposed: Atoms,
    mass: Vec<f64>,
    spare: Vec<u16>,
}

/// Rounds of pivots end when their number times the cube of the heavy atoms' passes this.
const PIVOT_WORK: usize = 20_000;

/// About α floor² / 4 of the sweeps are lost to an atom below the floor.
fn floor_for(alpha: f64) -> f64 {
    (0.6 / alpha.sqrt()).min(0.3)
}

impl Family for Process {
    fn new(model: &Arc<Model>, alpha: f64) -> Self {
        Self {
            model: model.clone(),
            blocks: Atoms::new(model.k),
            floor: floor_for(alpha),
            usual: alpha,
            reach: 0.3,
            stride: 2.0,
            moves: Moves::default(),
            proposed: Atoms::new(model.k),
            mass: Vec::new(),
            spare: Vec::new(),
        }
    }

    fn floor(&self) -> f64 {
        self.floor
    }

    fn dust(&self, alpha: f64) -> f64 {
        -alpha * (-self.floor).exp_m1() / self.model.k as f64
    }

    fn redraw(&mut self, rng: &mut Stream, state: &mut State, n: f64, tune: bool) -> bool {
        if n > 0.0 {
            state.alpha =
                self.model
                    .walk_given_blocks(rng, state.alpha, n, self.blocks.len() as f64);
        }
        if tune {
            self.usual += 0.03 * (state.alpha - self.usual);
            self.floor = floor_for(self.usual);
        }
        let weights = &mut self.proposed.weights;
        weights.clear();
        for &size in &self.blocks.weights {
            let weight = gamma(rng, size);
            if weight <= self.floor && size > 1.0 {
                return false;
            }
            weights.push(weight);
        }
        let atoms = &mut state.atoms;
        atoms.clear();
        for (i, &weight) in weights.iter().enumerate().filter(|(_, w)| **w > self.floor) {
            atoms.push_completed(rng, self.blocks.get(i), weight, &mut self.spare);
        }
        gamma_process(rng, state.alpha, self.floor, |rng, g| {
            atoms.push_random(rng, g)
        });
        true
    }

    fn draw_prior(&self, rng: &mut Stream, atoms: &mut Atoms, target: Target) {
        atoms.clear();
        let emit = |rng: &mut Stream, g| atoms.push_random(rng, g / target.rate);
        gamma_process(rng, target.alpha, self.floor * target.rate, emit);
    }

    fn log_constant(&self, target: Target) -> f64 {
        target.alpha * (points_above(self.floor * target.rate) - points_above(self.floor))
    }

    fn explore(&mut self, rng: &mut Stream, state: &mut State, target: Target) {
        let State { atoms, table, .. } = state;
        let (slack, strength) = (target.slack(), target.load() * target.crowding);
        let strong = strength > 3.0;
        // In the posterior, redrawing the atoms already renews those that hold few observations.
        let top = 2.0 * target.unit();
        if top > 2.0 * self.floor && (strong || target.rate < 1.0) {
            let bottom = if rng.random_ratio(1, 4) {
                0.0
            } else {
                top / 30.0
            };
            let tries = 2 + (2.0 * target.alpha) as usize;
            self.moves.turn_over(
                rng,
                atoms,
                table,
                target,
                bottom.max(self.floor)..top,
                tries,
            );
        }
        let passes = if strong || target.rate < 1.0 {
            2
        } else {
            (atoms.k / 16).clamp(1, 6)
        };
        for pass in 0..passes {
            // Under strong data heavy atoms seldom move alone, but one pass gives them the chance.
            let most = if strong && pass > 0 {
                2.0 * target.widest_slack()
            } else {
                f64::INFINITY
            };
            let least = if strong { 0.15 } else { 0.5 } * slack;
            let near = rng.random_bool(0.4);
            self.moves.swap_rows(rng, atoms, table, least..most, near);
        }
        if strong {
            let passes = strength.sqrt().min(7.0) as usize;
            self.moves.trade_cycles(rng, atoms, table, target, passes);
        }
        // A pivot gives heavy atoms new weights, and so new partners to trade with.
        for round in 1..=(strength.sqrt() / 10.0).min(5.0) as usize {
            let count = pivot(rng, atoms, self.floor.max(0.1 * slack));
            if count.is_none_or(|count| round * count.pow(3) > PIVOT_WORK) {
                break;
            }
            self.moves.trade_cycles(rng, atoms, table, target, 2);
        }
        // Atoms share patterns only where few cells of a row are in use.
        if strength > 10.0 && target.k < 10.0 * target.crowding {
            let tries = ((strength.sqrt() / 3.0).min(8.0) * target.k) as usize;
            self.moves
                .redeal(rng, atoms, table, target, 0.3 * slack, tries);
        }
    }

    fn resize(&mut self, rng: &mut Stream, state: &mut State, data: &Data, n: f64, tune: bool) {
        let usual = Target::new(data, self.usual, n, 1.0);
        let gain = |moved: bool| {
            if tune {
                (0.1 * (f64::from(moved) - 0.35)).exp()
            } else {
                1.0
            }
        };
        let mut fit = state.table.log_likelihood();
        let stretches = match usual.load() {
            ..2.0 => 4,
            2.0..20.0 => 1,
            _ => 0,
        };
        for _ in 0..stretches {
            let moved = self.stretch(rng, state, n, &mut fit);
            self.stride = (self.stride * gain(moved)).clamp(0.1, 10.0);
        }
        for _ in 0..if usual.load() > 1.0 { 8 } else { 0 } {
            let moved = self.thin(rng, state, n, self.reach * usual.unit(), &mut fit);
            self.reach = (self.reach * gain(moved)).clamp(1e-4, 2.0);
        }
    }

    fn allocate(&mut self, rng: &mut Stream, state: &mut State, dust: f64) {
        let (k, blocks) = (self.model.k, &mut self.blocks);
        blocks.clear();
        let occupied = |_, size, partial: &[u16]| blocks.push(partial, size);
        state
            .splitter
            .split(rng, &state.atoms, dust, &state.table.counts, occupied);
        for (cell, &left) in state
            .splitter
            .left
            .iter()
            .enumerate()
            .filter(|(_, n)| **n > 0.0)
        {
            self.spare.clear();
            self.spare.resize(k, FREE);
            self.spare[cell / k] = (cell % k) as u16;
            (0..left as usize).for_each(|_| blocks.push(&self.spare, 1.0));
        }
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        let mut cells = vec![(0, 0); self.model.k];
        for (i, &size) in self.blocks.weights.iter().enumerate() {
            let mut occupied = 0;
            for (row, &column) in self.blocks.get(i).iter().enumerate() {
                cells[occupied] = (row, column);
                occupied += usize::from(column != FREE);
            }
            write_partial(bytes, self.model.k, size, &cells[..occupied]);
        }
    }
}

impl Process {
    /// Changes α with the randomness behind the atoms held fixed, which suits weak data.
    ///
    /// The atoms of a gamma process of scale s are s e exp(-t / α), for the times t of a unit
    /// Poisson process and exponential marks e. With s = 1 + n / α, the total stays near α + n.
    fn stretch(&mut self, rng: &mut Stream, state: &mut State, n: f64, fit: &mut f64) -> bool {
        let (old, floor) = (state.alpha, self.floor);
        let step =
            |alpha: f64| (self.stride * (alpha / (self.model.k as f64 * n + 1.0)).sqrt()).min(1.0);
        let Some(new) = self.model.propose(rng, old, step(old)) else {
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
                proposed.push_random(rng, new_scale * g);
            }
        });
        let excess = |alpha: f64, atoms: &Atoms| {
            let scale = 1.0 + n / alpha;
            log_scale(alpha, n) + alpha * (points_above(floor / scale) - points_above(floor))
                - atoms.total() * (1.0 - 1.0 / scale)
        };
        let log_ratio =
            excess(new, proposed) - excess(old, &state.atoms) + density(new) - density(old);
        self.mass.resize(state.table.mass.len(), 0.0);
        self.proposed.mass(self.dust(new), &mut self.mass);
        self.settle(rng, state, new, log_ratio, fit)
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
        let heavy = state
            .atoms
            .weights
            .iter()
            .filter(|&&weight| weight > top)
            .count() as f64;
        let Some(new) = self.model.propose(rng, old, 1.5 / (heavy + 1.0).sqrt()) else {
            return false;
        };
        let (span, shift) = ((top / self.floor).ln(), self.dust(new) - state.table.dust);
        self.mass.clear();
        self.mass
            .extend(state.table.mass.iter().map(|mass| mass + shift));
        self.proposed.clear();
        for (i, &weight) in state.atoms.weights.iter().enumerate() {
            if weight > top || new > old || rng.random::<f64>() * old < new {
                self.proposed.push(state.atoms.get(i), weight);
            } else {
                add(&mut self.mass, k, state.atoms.get(i), -weight);
            }
        }
        for _ in 0..poisson(rng, (new - old) * span) {
            let weight = self.floor * (span * rng.random::<f64>()).exp();
            self.proposed.push_random(rng, weight);
            add(
                &mut self.mass,
                k,
                self.proposed.get(self.proposed.len() - 1),
                weight,
            );
        }
        let log_ratio = log_scale(new, n) - log_scale(old, n) + heavy * (new / old).ln()
            - (new - old) * (points_above(self.floor) - span)
            - (self.proposed.total() - state.atoms.total());
        self.settle(rng, state, new, log_ratio, fit)
    }

    /// Accepts or refuses the proposed atoms; `log_ratio` lacks only the likelihoods.
    fn settle(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        alpha: f64,
        log_ratio: f64,
        fit: &mut f64,
    ) -> bool {
        let new_fit = log_product(&state.table.counts, &self.mass);
        let accepted = accept(rng, log_ratio + new_fit - *fit);
        if accepted {
            std::mem::swap(&mut state.atoms, &mut self.proposed);
            std::mem::swap(&mut state.table.mass, &mut self.mass);
            (state.alpha, state.table.dust, *fit) = (alpha, self.dust(alpha), new_fit);
        }
        accepted
    }
}
