//! The exact posterior of independent coefficients.
//!
//! Slice sampling under a quadratic surrogate for the log-likelihood makes a nearly independent
//! proposal without touching the data. One pass over the data then accepts or rejects it: the
//! surrogate transition method of Liu, *Monte Carlo Strategies in Scientific Computing*.

use rand::RngExt;

use super::likelihood::Likelihood;
use super::prior::Prior;
use crate::numeric::dot;
use crate::numeric::variates::{Stream, accept, exponential};
use crate::parallel::Control;

/// Passes forth and back over all the moves in one proposal.
const PASSES: usize = 2;

/// One proposal in so many halves the surrogate, whose tails may be lighter than the target's.
const FLATTENED: u32 = 8;

/// The surrogate `linear` · U - U' `curvature` U / 2.
pub struct Surrogate<'a> {
    pub linear: &'a [f64],
    pub curvature: &'a [f64],
    /// Lines along ridges, of shape (lines, terms). They are 0 in every term that has atoms.
    pub directions: &'a [f64],
}

#[derive(Clone)]
struct State {
    positions: Vec<f64>,
    values: Vec<f64>,
}

pub struct Sampler<'a> {
    pub priors: &'a [Prior],
    pub surrogate: Surrogate<'a>,
    /// Without it, the chain samples the surrogate itself.
    pub likelihood: Option<&'a Likelihood>,
}

/// One slice-sampling step from `x`, which shrinks the interval from `low` to `high`.
fn slice(x: f64, mut low: f64, mut high: f64, rng: &mut Stream, log: impl Fn(f64) -> f64) -> f64 {
    let level = log(x) - exponential(rng);
    for _ in 0..200 {
        let trial = low + (high - low) * rng.random::<f64>();
        if log(trial) >= level {
            return trial;
        }
        *(if trial < x { &mut low } else { &mut high }) = trial;
    }
    x
}

impl Sampler<'_> {
    fn row(&self, term: usize) -> &[f64] {
        &self.surrogate.curvature[term * self.priors.len()..][..self.priors.len()]
    }

    fn slope(&self, term: usize, values: &[f64]) -> f64 {
        self.surrogate.linear[term] - dot(self.row(term), values)
    }

    fn log_surrogate(&self, values: &[f64]) -> f64 {
        let halves = values.iter().enumerate();
        halves
            .map(|(d, u)| u * (self.surrogate.linear[d] + self.slope(d, values)) / 2.0)
            .sum()
    }

    fn move_term(&self, term: usize, scale: f64, state: &mut State, rng: &mut Stream) {
        let (prior, old) = (&self.priors[term], state.values[term]);
        let slope = scale * self.slope(term, &state.values);
        let bend = scale * self.row(term)[term] / 2.0;
        let position = slice(
            state.positions[term],
            0.0,
            prior.length(),
            rng,
            |position| {
                let (value, log_prior) = prior.at(position);
                log_prior + (value - old) * (slope - bend * (value - old))
            },
        );
        (state.positions[term], state.values[term]) = (position, prior.at(position).0);
    }

    fn move_along(&self, direction: &[f64], scale: f64, state: &mut State, rng: &mut Stream) {
        let moved = || {
            direction
                .iter()
                .copied()
                .enumerate()
                .filter(|&(_, rate)| rate != 0.0)
        };
        let (mut slope, mut bend) = (0.0, 0.0);
        let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
        for (d, rate) in moved() {
            slope += scale * rate * self.slope(d, &state.values);
            bend += scale * rate * dot(self.row(d), direction) / 2.0;
            let (least, most) = self.priors[d].support();
            let ends = [least, most].map(|end| (end - state.values[d]) / rate);
            (low, high) = (
                low.max(ends[0].min(ends[1])),
                high.min(ends[0].max(ends[1])),
            );
        }
        let step = slice(0.0, low, high, rng, |step| {
            let priors =
                moved().map(|(d, rate)| self.priors[d].locate(state.values[d] + step * rate));
            priors.map(|(_, log)| log).sum::<f64>() + step * (slope - bend * step)
        });
        for (d, rate) in moved() {
            state.positions[d] = self.priors[d].locate(state.values[d] + step * rate).0;
            state.values[d] = self.priors[d].at(state.positions[d]).0;
        }
    }

    /// The order of the moves reads the same backwards, which makes the whole reversible.
    fn propose(&self, scale: f64, state: &mut State, rng: &mut Stream) {
        let terms = self.priors.len();
        let moves = terms + self.surrogate.directions.len() / terms;
        for _ in 0..PASSES {
            for index in (0..moves).chain((0..moves).rev()) {
                if let Some(line) = index.checked_sub(terms) {
                    let direction = &self.surrogate.directions[line * terms..][..terms];
                    self.move_along(direction, scale, state, rng);
                } else {
                    self.move_term(index, scale, state, rng);
                }
            }
        }
    }

    /// Offers one term any position, since a prior may have modes where the surrogate is poor.
    /// Returns the log-likelihood afterwards.
    fn independence_move(
        &self,
        exact: &Likelihood,
        current: f64,
        state: &mut State,
        rng: &mut Stream,
    ) -> f64 {
        let term = rng.random_range(0..self.priors.len());
        let prior = &self.priors[term];
        if prior.length() == 1.0 {
            return current;
        }
        let position = prior.length() * rng.random::<f64>();
        let ((new, gain), (old, loss)) = (prior.at(position), prior.at(state.positions[term]));
        state.values[term] = new;
        let proposed = exact.at(&state.values);
        if accept(rng, proposed + gain - loss - current) {
            state.positions[term] = position;
            return proposed;
        }
        state.values[term] = old;
        current
    }

    /// Advances `positions`, and returns each `thin`-th state followed by its log-likelihood.
    pub fn run(
        &self,
        positions: &mut [f64],
        draws: usize,
        thin: usize,
        rng: &mut Stream,
        control: &Control,
    ) -> Vec<f64> {
        let values = self
            .priors
            .iter()
            .zip(&*positions)
            .map(|(prior, &at)| prior.at(at).0);
        let mut state = State {
            positions: positions.to_vec(),
            values: values.collect(),
        };
        let mut trial = state.clone();
        let mut current = self.likelihood.map_or(0.0, |exact| exact.at(&state.values));
        let mut out = Vec::with_capacity(draws * (positions.len() + 1));
        for _ in 0..draws {
            for _ in 0..thin {
                if control.stopped() {
                    return out;
                }
                let Some(exact) = self.likelihood else {
                    self.propose(1.0, &mut state, rng);
                    continue;
                };
                let scale = if rng.random_ratio(1, FLATTENED) {
                    0.5
                } else {
                    1.0
                };
                trial.positions.copy_from_slice(&state.positions);
                trial.values.copy_from_slice(&state.values);
                self.propose(scale, &mut trial, rng);
                let expected =
                    scale * (self.log_surrogate(&trial.values) - self.log_surrogate(&state.values));
                let proposed = exact.at(&trial.values);
                if accept(rng, proposed - expected - current) {
                    std::mem::swap(&mut state, &mut trial);
                    current = proposed;
                }
                current = self.independence_move(exact, current, &mut state, rng);
            }
            out.extend_from_slice(&state.values);
            out.push(current);
            control.advance(thin as u64);
        }
        positions.copy_from_slice(&state.positions);
        out
    }
}
