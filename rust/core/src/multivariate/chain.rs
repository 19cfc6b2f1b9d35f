//! One Markov chain: blocked Gibbs sweeps, with random walks along the ridges.

use std::sync::Arc;

use super::assign::{Assignment, Sums, sums};
use super::categories::{Shares, log_dirichlet};
use super::data::{Data, Latent};
use super::latent::FullConditional;
use super::model::{COMPONENTS, CONCENTRATION, Component, Model, start};
use super::normal::variate;
use super::regressions::Hierarchy;
use super::replicate::refit;
use super::ridge::{Ridges, traded};
use super::warp::{KNOTS, Warp};
use crate::numeric::variates::{Stream, accept, below, stream};
use crate::parallel::Control;

/// A component is left out while it would hold fewer rows than this.
const NEGLIGIBLE_ROWS: f64 = 0.01;

/// A sweep over so many rows costs far more than another update of the components.
const ROWS_PER_STEP: usize = 8000;

/// Each of these takes its turn once in so many sweeps.
const NARROW_PERIOD: usize = 8;
const WARP_PERIOD: usize = 4;

/// The steps of stochastic EM by which a draw follows its replicate weights.
const REFITS: usize = 3;

/// Where one draw is written. Components come by falling weight, and those left out weigh 0.
pub struct Record<'a> {
    pub tail: &'a mut f64,
    pub weights: &'a mut [f64],
    /// For each component, its `Component::moments`.
    pub moments: &'a mut [f32],
    pub probabilities: &'a mut [f64],
    /// For each ordered variable, its warp's location and log slopes.
    pub warps: &'a mut [f64],
    /// For each ordered variable, the weight of its gaps whose scores are in each of `GAP_BINS`.
    pub gaps: &'a mut [f64],
    /// The replicate weight of each sampling unit; none for a random sample.
    pub replicate: &'a [f64],
}

/// Equal bins from -6 to 6.
pub const GAP_BINS: usize = 96;

/// What turns a state into a draw.
pub struct Recording {
    /// The sampling unit of each row.
    pub units: Vec<usize>,
    /// As in `Component::moments`.
    pub noise: Vec<f64>,
}

pub struct Chain {
    data: Arc<Data>,
    /// The rows in use: warm-up starts on the first few of a large table.
    rows: usize,
    scores: Vec<f32>,
    model: Model,
    concentration: f64,
    hierarchy: Hierarchy,
    shares: Vec<Shares>,
    ridges: Ridges,
    assignment: Assignment,
    proposed: Assignment,
    sums: Vec<Sums>,
    sweeps: usize,
    steps: usize,
    rng: Stream,
}

impl Chain {
    /// Starts with every component about a row of its own.
    pub fn new(data: &Arc<Data>, seed: u64) -> Self {
        let (mut rng, width, tail) = (stream(seed), data.width(), 0.1);
        let mut component = || {
            let mut coefficients = vec![0.0; start(width)];
            let mut probabilities = vec![1.0; data.levels + 1];
            if data.rows > 0 {
                let row = below(&mut rng, data.rows);
                (0..width).for_each(|j| {
                    coefficients[start(j)] = data.scores[j * data.stride + row].into()
                });
                data.categories
                    .iter()
                    .for_each(|c| probabilities[c.codes[row] as usize] = 5.0);
            }
            probabilities.pop();
            Component {
                log_weight: 0.0,
                live: true,
                coefficients,
                precisions: vec![2.0; width],
                probabilities,
            }
        };
        let components = (0..COMPONENTS).map(|_| component()).collect();
        let ridges = Ridges::new(data);
        Self {
            data: data.clone(),
            rows: data.rows,
            scores: data.scores.clone(),
            model: Model {
                tail,
                warps: vec![Warp::typical(tail); width],
                components,
            },
            concentration: CONCENTRATION,
            hierarchy: Hierarchy::new(&ridges.leading),
            shares: data.categories.iter().map(Shares::new).collect(),
            ridges,
            assignment: Assignment::default(),
            proposed: Assignment::default(),
            sums: Vec::new(),
            sweeps: 0,
            steps: 0,
            rng,
        }
    }

    /// Tunes the chain on the first `rows` rows.
    pub fn warm_up(&mut self, rows: usize, sweeps: usize, control: &Control) {
        (self.rows, self.sweeps) = (rows.min(self.data.rows), 0);
        for sweep in (0..sweeps).take_while(|_| !control.stopped()) {
            if sweep % sweeps.div_ceil(4) == sweeps / 16 {
                let state = (&self.model, &self.hierarchy);
                let rows = (&*self.data, &self.scores[..], self.rows);
                self.ridges
                    .measure(state, rows, &mut self.proposed, &mut self.rng);
            }
            self.sweep(true);
            control.advance(1);
        }
    }

    /// Goes on for so many steps, each of which updates the components. In a large table, only
    /// one in a few is a sweep over the rows.
    pub fn run(&mut self, steps: usize, control: &Control) {
        let period = (1 + self.rows / ROWS_PER_STEP).min(4);
        for _ in (0..steps).take_while(|_| !control.stopped()) {
            self.steps += 1;
            if self.steps.is_multiple_of(period) {
                self.sweep(false);
            } else {
                self.update_parameters();
            }
            control.advance(1);
        }
    }

    fn sweep(&mut self, tune: bool) {
        // A walk costs another pass over the rows, and the tail hardly moves without it.
        let period = match self.rows {
            ..300 => 1,
            300..ROWS_PER_STEP => 2,
            _ => 4,
        };
        let (data, ridge) = (&self.data, self.sweeps / period % self.ridges.steps.len());
        if self.sweeps.is_multiple_of(period) {
            self.assignment
                .renew(data, &self.scores, self.rows, &self.model, &mut self.rng);
            self.walk(ridge, tune);
        } else {
            self.assignment
                .relabel(data, self.rows, &self.model, &mut self.rng);
        }
        self.update_columns();
        self.sums = sums(
            &self.data,
            &self.assignment,
            &self.data.weights[..self.rows],
            &self.model,
        );
        self.update_parameters();
        self.sweeps += 1;
    }

    /// The steps that need only the components' sufficient statistics.
    fn update_parameters(&mut self) {
        let sums = std::mem::take(&mut self.sums);
        self.update_weights(&sums);
        self.update_components(&sums);
        self.sums = sums;
    }

    fn walk(&mut self, ridge: usize, tune: bool) {
        let length = self.ridges.steps[ridge].value * variate(&mut self.rng);
        let hierarchy = &self.hierarchy;
        let shift = self
            .ridges
            .directions
            .get(ridge)
            .map(|direction| direction.map(|x| x * length));
        let (model, mut log_ratio) = match shift {
            Some(shift) => {
                let shifted = |shift| self.ridges.shifted(&self.model, hierarchy, shift);
                let (model, log_prior) = shifted(shift);
                (model, log_prior - shifted(Default::default()).1)
            }
            None => traded(&self.model, hierarchy, length.exp()),
        };
        if log_ratio.is_finite() {
            self.proposed
                .renew(&self.data, &self.scores, self.rows, &model, &mut self.rng);
            log_ratio += self.proposed.log_likelihood - self.assignment.log_likelihood;
        }
        let accepted = accept(&mut self.rng, log_ratio);
        if accepted {
            self.model = model;
            match shift {
                Some(shift) => self.ridges.follow(&mut self.hierarchy, shift),
                None => self.hierarchy.divide_skews(length.exp()),
            }
            std::mem::swap(&mut self.assignment, &mut self.proposed);
        }
        if tune {
            self.ridges.steps[ridge].adapt(accepted.into());
        }
    }

    fn update_columns(&mut self) {
        let Self {
            data,
            model,
            scores,
            assignment,
            rng,
            ..
        } = self;
        for (j, column) in data.columns.iter().enumerate() {
            let used =
                |latent: &[Latent]| latent.partition_point(|cell| (cell.row as usize) < self.rows);
            let (wide, narrow) = (
                &column.wide[..used(&column.wide)],
                &column.narrow[..used(&column.narrow)],
            );
            let narrow = if (self.sweeps + j).is_multiple_of(NARROW_PERIOD) {
                narrow
            } else {
                &[]
            };
            let rewarp = (self.sweeps + j).is_multiple_of(WARP_PERIOD);
            if !rewarp && wide.is_empty() && narrow.is_empty() {
                continue;
            }
            let law = FullConditional::new(data, model, j);
            if rewarp {
                law.update_warp(model, scores, assignment, self.rows, rng);
            }
            law.impute(wide, &model.warps[j], scores, assignment, rng);
            law.impute(narrow, &model.warps[j], scores, assignment, rng);
        }
    }

    fn update_weights(&mut self, sums: &[Sums]) {
        let (size, total) = (
            sums.len() as f64,
            sums.iter().map(|sums| sums.count).sum::<f64>(),
        );
        let fit = |alpha: f64| {
            let occupied = sums.iter().filter(|sums| sums.count > 0.0);
            let (own, empty) = (alpha / size, libm::lgamma(alpha / size));
            let counts: f64 = occupied
                .map(|sums| libm::lgamma(own + sums.count) - empty)
                .sum();
            let log_prior = 2.0 * (alpha.ln() - alpha / CONCENTRATION);
            log_prior + counts + libm::lgamma(alpha) - libm::lgamma(alpha + total)
        };
        let proposed = self.concentration * variate(&mut self.rng).exp();
        if accept(&mut self.rng, fit(proposed) - fit(self.concentration)) {
            self.concentration = proposed;
        }
        let mut logs: Vec<f64> = sums
            .iter()
            .map(|sums| sums.count + self.concentration / size)
            .collect();
        log_dirichlet(&mut logs, &mut self.rng);
        let least = (NEGLIGIBLE_ROWS / (total + 10.0)).ln();
        for ((component, log), sums) in self.model.components.iter_mut().zip(logs).zip(sums) {
            (component.log_weight, component.live) = (log, log > least || sums.count > 0.0);
        }
    }

    /// The shared parameters see only the components with rows, so the others are drawn after them.
    fn update_components(&mut self, sums: &[Sums]) {
        let rng = &mut self.rng;
        let live = self
            .model
            .components
            .iter_mut()
            .zip(sums)
            .filter(|pair| pair.0.live);
        let (mut occupied, mut empty): (Vec<_>, Vec<_>) = live.partition(|pair| pair.1.count > 0.0);
        for (component, sums) in &mut occupied {
            self.hierarchy.draw(component, sums, rng);
        }
        self.hierarchy.update(&mut occupied, rng);
        for (component, sums) in &mut empty {
            self.hierarchy.draw(component, sums, rng);
        }
        for shares in &mut self.shares {
            shares.update(sums, rng);
            for (component, sums) in occupied.iter_mut().chain(&mut empty) {
                shares.draw(component, sums, rng);
            }
        }
    }

    /// Writes the state into arrays of zeros.
    pub fn record(&mut self, recording: &Recording, out: Record) {
        let (data, mut model) = (&*self.data, self.model.clone());
        if !out.replicate.is_empty() {
            let rows = data.weights.iter().zip(&recording.units);
            let weights: Vec<f64> = rows
                .map(|(weight, &unit)| weight * out.replicate[unit])
                .collect();
            for step in 0..REFITS {
                if step > 0 {
                    self.proposed
                        .renew(data, &self.scores, self.rows, &model, &mut self.rng);
                }
                let labels = if step > 0 {
                    &self.proposed
                } else {
                    &self.assignment
                };
                let sums = sums(data, labels, &weights, &model);
                refit(data, &mut model, &self.hierarchy, &sums);
            }
        }
        for (j, (column, bins)) in data
            .columns
            .iter()
            .zip(out.gaps.chunks_mut(GAP_BINS))
            .enumerate()
        {
            for row in column
                .wide
                .iter()
                .map(|cell| cell.row as usize)
                .filter(|&row| column.missing[row])
            {
                let place = (self.scores[j * data.stride + row] / 12.0 + 0.5) * GAP_BINS as f32;
                bins[(place as usize).min(GAP_BINS - 1)] += data.weights[row];
            }
        }
        *out.tail = self.model.tail;
        let mut live: Vec<&Component> = model.components.iter().filter(|c| c.live).collect();
        live.sort_by(|a, b| b.log_weight.total_cmp(&a.log_weight));
        let total: f64 = live.iter().map(|c| c.log_weight.exp()).sum();
        for (k, component) in live.iter().enumerate() {
            out.weights[k] = component.log_weight.exp() / total;
            let (moments, levels) = (component.moments(&recording.noise), self.data.levels);
            for (out, moment) in out.moments[k * moments.len()..].iter_mut().zip(&moments) {
                *out = *moment as f32;
            }
            out.probabilities[k * levels..][..levels].copy_from_slice(&component.probabilities);
        }
        for (out, warp) in out.warps.chunks_exact_mut(KNOTS + 1).zip(&self.model.warps) {
            out[0] = warp.location;
            out[1..].copy_from_slice(&warp.log_slopes);
        }
    }
}
