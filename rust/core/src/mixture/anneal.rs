//! Passes between the prior and the posterior through powers of the likelihood.
//!
//! A counted cell takes fractional powers as they are. A rectangle cannot, as its observations are
//! put in hidden cells: a fractional count there is so many whole observations, and one more that
//! is present with a chance equal to the fraction.

use rand::RngExt;

use super::chain::Pass;
use super::data::Data;
use super::dense::{Dense, Family, State, Target};
use super::model::log_scale;
use super::table::{TINY, log_product};
use crate::parallel::Control;
use crate::random::Stream;

impl State {
    /// The change in the log density of this state from one power to another.
    fn rise(&self, data: &Data, from: f64, to: f64) -> f64 {
        let typical = (self.alpha + data.n) / data.k as f64;
        let counted = log_product(&data.counts, &self.table.mass) - data.counted * typical.ln();
        let rate = |power| Target::new(data, self.alpha, data.n, power).rate;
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

impl<F: Family> Dense<F> {
    /// Fills the table. Without any dust, rounding would set the mass that an atom leaves behind.
    fn fill_tempered(&mut self) {
        let State {
            alpha,
            atoms,
            table,
            ..
        } = &mut self.state;
        table.fill(
            atoms,
            self.family.dust(*alpha).max(1e-14 * (*alpha + self.data.n)),
        );
    }

    /// One round of moves at a power of the likelihood.
    fn move_at(&mut self, rng: &mut Stream, power: f64) {
        let target = Target::new(&self.data, self.state.alpha, self.data.n, power);
        self.fill_tempered();
        let (table, typical) = (&mut self.state.table, target.total / target.k);
        for (count, whole) in table.counts.iter_mut().zip(&self.data.counts) {
            *count = whole * power;
        }
        self.data
            .scatter(rng, &table.mass, &mut table.counts, |rng, count, mean| {
                let (whole, fraction) = ((count * power).floor(), (count * power).fract());
                let present = fraction * mean / typical;
                whole + f64::from(rng.random::<f64>() * (1.0 - fraction + present) < present)
            });
        if rng.random_bool(0.5) {
            self.leap(rng, target, 5, false);
        }
        self.family.explore(rng, &mut self.state, target);
    }

    /// A pass up from the prior with the concentration `from`, or else down from this state.
    pub fn pass(
        mut self,
        rng: &mut Stream,
        from: Option<f64>,
        stages: usize,
        control: &Control,
    ) -> Pass {
        let data = self.data.clone();
        let prior = |alpha| Target::new(&data, alpha, data.n, 0.0);
        if let Some(alpha) = from {
            self.state.alpha = alpha;
            self.family
                .draw_prior(rng, &mut self.state.atoms, prior(alpha));
        } else {
            while !self.redraw(rng, false) {}
        }
        let (alpha, mut powers) = (self.state.alpha, self.powers(stages));
        if from.is_none() {
            powers.reverse();
        }
        self.fill_tempered();
        let mut work = 0.0;
        for step in powers.windows(2).take_while(|_| !control.stopped()) {
            work += self.state.rise(&data, step[0], step[1]);
            self.move_at(rng, step[1]);
        }
        // The last term allows for the states that the atoms above the floor cannot express.
        let constant = data.n * (alpha + data.n).ln()
            + log_scale(alpha, data.n)
            + self.family.log_constant(prior(alpha))
            + ((self.sweeps[0] + 1.0) / (self.sweeps[1] + 1.0)).ln();
        Pass {
            alpha,
            log_weight: constant + if from.is_some() { work } else { -work },
        }
    }

    /// Powers from 0 to 1, spaced so that the log-likelihood varies as much across each step.
    ///
    /// Its standard deviation at power β is about k / (√2 (β + knee)), where the knee is set
    /// by the variance under the prior.
    fn powers(&self, stages: usize) -> Vec<f64> {
        let (k, n, alpha) = (self.model.k as f64, self.data.n, self.state.alpha);
        let uneven: f64 = self
            .data
            .spread
            .iter()
            .map(|count| (count - n / (k * k)).powi(2))
            .sum();
        let variance = uneven * k / alpha * (1.0 + k / alpha) + (n / alpha).powi(2) / 2.0;
        let knee = 1.0 * k / (2.0 * variance).sqrt();
        let span = knee.recip().ln_1p();
        let power = |stage| (span * stage as f64 / stages as f64).exp_m1() / span.exp_m1();
        (0..=stages).map(power).collect()
    }
}
