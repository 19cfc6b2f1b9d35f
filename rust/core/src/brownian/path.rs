//! One path, and moves that each leave Wiener measure invariant.
//!
//! Node j lies in block j - 1, and node 0 is the origin.

use std::ops::Range;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::likelihood::Likelihood;
use super::model::Model;
use crate::numeric::variates::{Stream, exponential};

/// The nodes from one end of the shortest bridges to the other.
const FINEST: usize = 8;

#[derive(Clone)]
pub struct Path {
    /// By node.
    pub heights: Vec<f64>,
    /// By block.
    pub levels: Vec<u16>,
}

impl Path {
    pub fn from_prior(model: &Model, rng: &mut Stream) -> Self {
        let mut heights = vec![0.0; model.times.len()];
        walk(&model.spreads[1..], 0.0, &mut heights[1..], rng);
        let levels = heights[1..].iter().map(|&w| model.level(w)).collect();
        Self { heights, levels }
    }

    /// The first node from `node` on before which the continuous path touched `pivot`.
    ///
    /// The touch is drawn given the nodes. Its law does not change when a stretch between two
    /// touches is reflected, as in the cluster moves of Swendsen and Wang.
    fn next_touch(&self, model: &Model, node: usize, pivot: f64, rng: &mut Stream) -> usize {
        let touched = |&j: &usize| {
            let product = 2.0 * (self.heights[j - 1] - pivot) * (self.heights[j] - pivot);
            let time = model.times[j] - model.times[j - 1];
            product <= 0.0 || product < 37.0 * time && product < exponential(rng) * time
        };
        (node..self.heights.len())
            .find(touched)
            .unwrap_or(self.heights.len())
    }

    /// Reflects all of the path after it first touches `pivot`.
    pub fn reflect(&mut self, model: &Model, pivot: f64, rng: &mut Stream) {
        for node in self.next_touch(model, 1, pivot, rng)..self.heights.len() {
            self.heights[node] = 2.0 * pivot - self.heights[node];
            self.levels[node - 1] = model.level(self.heights[node]);
        }
    }
}

fn walk(spreads: &[f64], mut height: f64, out: &mut [f64], rng: &mut Stream) {
    for (out, spread) in out.iter_mut().zip(spreads) {
        height += spread * rng.sample::<f64, _>(StandardNormal);
        *out = height;
    }
}

/// Metropolis moves on one path, under the likelihood raised to `power`.
pub struct Mover<'a, 'm> {
    pub model: &'a Model,
    pub path: &'a mut Path,
    pub trial: &'a mut Path,
    pub likelihood: &'a mut Likelihood<'m>,
    pub power: f64,
    pub rng: &'a mut Stream,
}

impl Mover<'_, '_> {
    pub fn sweep(&mut self) {
        let blocks = self.model.blocks();
        let information = 4.0 * self.power * self.likelihood.information();
        let scales = (blocks / FINEST).max(1).ilog2() + 2;
        for span in [FINEST, FINEST << self.rng.random_range(1..scales)] {
            for (left, right) in self.tiles(span) {
                self.bridge(left, right);
            }
        }
        self.flip_excursions();
        for scale in 1..scales {
            for (left, right) in self.tiles(FINEST << scale) {
                self.tent(left, left.midpoint(right).min(blocks), right, information);
            }
        }
        // A ramp near the start lifts the whole path, which the data may hardly notice.
        let top = (blocks as f64).powf(self.rng.random()) as usize;
        self.tent(top / 2, top, blocks + 1, information);
    }

    /// Pairs of nodes `span` apart, from a random offset. The last may end beyond the path.
    fn tiles(&mut self, span: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (first, blocks) = (self.rng.random_range(1..=span), self.model.blocks());
        let rights = (first..blocks + span).step_by(span);
        rights
            .map(move |right| (right.saturating_sub(span), right))
            .filter(|(l, r)| r - l > 1)
    }

    /// Redraws the path strictly between two nodes.
    fn bridge(&mut self, left: usize, right: usize) {
        let (times, heights) = (&self.model.times, &self.path.heights);
        let trial = &mut self.trial.heights[left + 1..times.len().min(right + 1)];
        walk(
            &self.model.spreads[left + 1..],
            heights[left],
            trial,
            self.rng,
        );
        if right < times.len() {
            let slope = (heights[right] - trial[right - left - 1]) / (times[right] - times[left]);
            for (height, time) in trial.iter_mut().zip(&times[left + 1..]) {
                *height += slope * (time - times[left]);
            }
        }
        self.decide(left + 1..right.min(times.len()));
    }

    /// A preconditioned Crank-Nicolson step on the height of a tent; without a right end, a ramp.
    fn tent(&mut self, left: usize, top: usize, right: usize, information: f64) {
        let (times, heights) = (&self.model.times, &self.path.heights);
        let (rise, end) = (times[top] - times[left], right.min(times.len()));
        let (fall, far) = match times.get(right) {
            Some(time) => (time - times[top], heights[right]),
            None => (f64::INFINITY, 0.0),
        };
        let share = rise / (rise + fall);
        let spread = (rise * (1.0 - share)).sqrt();
        let offset = heights[top] - heights[left] - share * (far - heights[left]);
        // Steps range from a fresh draw down to the least that the data could call for.
        let tightness = 1.0 + spread * spread * information * (times[end - 1] - times[left]);
        let step = (1.5 * tightness.powf(-0.5 * self.rng.random::<f64>())).min(1.0);
        let noise: f64 = self.rng.sample(StandardNormal);
        let lift = ((1.0 - step * step).sqrt() - 1.0) * offset + step * spread * noise;
        for (nodes, slope) in [(left + 1..top, lift / rise), (top..end, -lift / fall)] {
            let old = heights[nodes.clone()].iter().zip(&times[nodes.clone()]);
            for (new, (height, time)) in self.trial.heights[nodes].iter_mut().zip(old) {
                *new = height + lift + slope * (time - times[top]);
            }
        }
        self.decide(left + 1..end);
    }

    /// Offers to reflect each excursion from a height at which φ changes.
    fn flip_excursions(&mut self) {
        let pivot = self.model.pivot(self.rng);
        let mut start = self.path.next_touch(self.model, 1, pivot, self.rng);
        while start < self.path.heights.len() {
            let end = self.path.next_touch(self.model, start + 1, pivot, self.rng);
            if self.rng.random_ratio(3, 4) {
                let old = &self.path.heights[start..end];
                for (new, height) in self.trial.heights[start..end].iter_mut().zip(old) {
                    *new = 2.0 * pivot - height;
                }
                self.decide(start..end);
            }
            start = end;
        }
    }

    /// Accepts or rejects the trial heights at `nodes`.
    fn decide(&mut self, nodes: Range<usize>) {
        let blocks = nodes.start - 1..nodes.end - 1;
        let (old, new) = (&mut self.path.levels, &mut self.trial.levels);
        self.model
            .levels(&self.trial.heights[nodes.clone()], &mut new[blocks.clone()]);
        if old[blocks.clone()] != new[blocks.clone()] {
            let pairs = || old[blocks.clone()].iter().zip(&new[blocks.clone()]);
            let first = blocks.start + pairs().take_while(|(a, b)| a == b).count();
            let end = blocks.end - pairs().rev().take_while(|(a, b)| a == b).count();
            let least = -exponential(self.rng) / self.power;
            if !self.likelihood.accept(first..end, old, new, least) {
                return;
            }
            old[first..end].copy_from_slice(&new[first..end]);
        }
        self.path.heights[nodes.clone()].copy_from_slice(&self.trial.heights[nodes]);
    }
}
