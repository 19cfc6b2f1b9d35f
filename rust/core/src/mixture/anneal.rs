//! Passes between the prior and the posterior through powers of the likelihood.
//!
//! A counted cell takes fractional powers as they are. A rectangle cannot, as its observations are
//! put in hidden cells: a fractional count there is so many whole observations, and one more that
//! is present with a probability equal to the fraction.

use rand::RngExt;

use super::chain::Pass;
use super::data::{Data, Hidden};
use super::dense::{Dense, Family, Posterior, State};
use super::model::{Parameters, log_scale};
use super::table::{TINY, log_product};
use crate::mcmc::{Tempered, anneal};
use crate::numeric::variates::Stream;
use crate::parallel::Control;

impl State {
    /// The change in the log density of this state from one power to another.
    fn log_ratio(&self, data: &Data, from: f64, to: f64) -> f64 {
        let typical = (self.alpha + data.n) / data.k as f64;
        let counted = log_product(&data.counts, &self.table.mass) - data.counted * typical.ln();
        let rate = |power| Posterior::new(data, self.alpha, data.n, power).rate;
        let mut rise = (to - from) * counted - (rate(to) - rate(from)) * self.atoms.total();
        for rectangle in &data.rectangles {
            let mean = (rectangle.mean(&self.table.mass) / typical).max(TINY);
            let [before, after] = [from, to].map(|power| power * rectangle.count);
            let last = |count: f64| 1.0 - count.fract() + count.fract() * mean;
            rise +=
                (after.floor() - before.floor()) * mean.ln() + (last(after) / last(before)).ln();
        }
        rise
    }
}

impl<F: Family> Tempered for (&mut Dense<F>, &mut Stream) {
    fn log_ratio(&mut self, from: f64, to: f64) -> f64 {
        self.0.state.log_ratio(&self.0.data, from, to)
    }

    fn transition(&mut self, power: f64) {
        let (chain, rng) = self;
        let target = Posterior::new(&chain.data, chain.state.alpha, chain.data.n, power);
        let (table, typical) = (&mut chain.state.table, target.total / target.k);
        table.fill(&chain.state.atoms);
        for (count, whole) in table.counts.iter_mut().zip(&chain.data.counts) {
            *count = whole * power;
        }
        let number = |rng: &mut Stream, count: f64, mean: f64| {
            let (whole, fraction) = ((count * power).floor(), (count * power).fract());
            let present = fraction * mean / typical;
            whole + f64::from(rng.random::<f64>() * (1.0 - fraction + present) < present)
        };
        let add = |Hidden { cell, count, .. }| table.counts[cell] += count;
        chain.data.scatter(rng, &table.mass, number, add);
        if rng.random_bool(0.5) {
            chain.move_weights(rng, target, 5, false);
        }
        chain.family.explore(rng, &mut chain.state, target);
    }
}

impl<F: Family> Dense<F> {
    /// A pass up from the prior with the parameters `from`, or else down from this state.
    pub fn pass(
        mut self,
        rng: &mut Stream,
        from: Option<Parameters>,
        stages: usize,
        control: &Control,
    ) -> Pass {
        let (data, state) = (self.data.clone(), &mut self.state);
        let prior = |alpha| Posterior::new(&data, alpha, data.n, 0.0);
        let log_reached = (self.family).start_annealing(from.map_or(state.alpha, |p| p.alpha));
        if let Some(Parameters { alpha, theta }) = from {
            state.alpha = alpha;
            state.base.set(theta);
            self.family.draw_prior(rng, state, prior(alpha));
        } else {
            self.family.redraw(rng, state, data.n, false);
            while !state.frozen.is_empty() {
                self.family.redraw(rng, state, data.n, false);
            }
        }
        // Without any residual mass, rounding would set the mass that an atom leaves behind.
        let (alpha, theta) = (state.alpha, state.base.law.theta);
        let residual = self.family.residual(alpha).max(1e-13 * (alpha + data.n));
        state.table.set_residual(residual, &state.base);
        state.table.fill(&state.atoms);
        let (mut powers, mut start) = (self.powers(stages), self.family.log_constant(prior(alpha)));
        start += data.n * (alpha + data.n).ln() + log_scale(alpha, data.n) - log_reached;
        if from.is_none() {
            powers.reverse();
        }
        let work = anneal(&mut (&mut self, rng), powers, control);
        Pass {
            parameters: Parameters { alpha, theta },
            log_weight: start + if from.is_some() { work } else { -work },
        }
    }

    /// Powers from 0 to 1, spaced so that the log-likelihood varies as much across each step.
    ///
    /// Its standard deviation at power β is about k / (√2 (β + knee)), where the knee is set
    /// by the variance under the prior.
    fn powers(&self, stages: usize) -> Vec<f64> {
        let (k, n, alpha) = (self.model.k as f64, self.data.n, self.state.alpha);
        let cells = self.data.spread.iter().zip(&self.state.base.mean);
        let variances = cells.map(|(count, mean)| {
            // A cell's mass has the variance of the logarithm of a gamma variate of this shape.
            let (shape, excess) = (alpha * mean.max(0.1 / k), count - n * mean / k);
            excess * excess * (1.0 + 1.0 / shape) / shape
        });
        let knee = k / (2.0 * variances.sum::<f64>() + (n / alpha).powi(2)).sqrt();
        let span = knee.recip().ln_1p();
        let power = |stage| (span * stage as f64 / stages as f64).exp_m1() / span.exp_m1();
        (0..=stages).map(power).collect()
    }
}
