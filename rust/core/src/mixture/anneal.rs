//! Passes between the prior and the posterior through powers of the likelihood.
//!
//! Between the two, each observation of a rectangle has a hidden cell, and it is that cell's
//! mass which is raised to the power. Given those cells, the moves see only a table.

use rand::RngExt;

use super::chain::Pass;
use super::dense::{Dense, Family, Target, knob};
use super::model::log_scale;
use super::table::{TINY, log_product};
use crate::parallel::Control;
use crate::random::Stream;

impl<F: Family> Dense<F> {
    pub fn pass(
        mut self,
        rng: &mut Stream,
        from: Option<f64>,
        stages: usize,
        control: &Control,
    ) -> Pass {
        let (data, k, rising) = (self.data.clone(), self.model.k, from.is_some());
        if let Some(alpha) = from {
            self.state.alpha = alpha;
            self.family.draw_prior(
                rng,
                &mut self.state.atoms,
                Target::new(k, alpha, data.n, 0.0),
            );
        } else {
            while !self.redraw(rng, false) {}
        }
        let alpha = self.state.alpha;
        let target = |power| Target::new(k, alpha, data.n, power);
        // Without any dust, rounding would decide the mass of a cell that an atom has just left.
        let dust = self.family.dust(alpha).max(1e-14 * (alpha + data.n));
        let mut powers = self.powers(stages);
        if !rising {
            powers.reverse();
        }

        let typical = (alpha + data.n) / k as f64;
        let (mut work, mut logs, mut powered) = (0.0, Vec::new(), vec![1.0; k * k]);
        self.state.table.fill(&self.state.atoms, dust);
        for step in powers.windows(2).take_while(|_| !control.stopped()) {
            let (old, new) = (target(step[0]), target(step[1]));
            let table = &mut self.state.table;
            let counted = log_product(&data.counts, &table.mass) - data.counted() * typical.ln();
            work += (new.power - old.power) * counted
                - (new.rate - old.rate) * self.state.atoms.total();
            if !data.rectangles.is_empty() {
                logs.clear();
                logs.extend(
                    data.met
                        .iter()
                        .map(|&cell| (table.mass[cell] / typical).max(TINY).ln()),
                );
                for (power, sign) in [(old.power, -1.0), (new.power, 1.0)] {
                    for (&cell, log) in data.met.iter().zip(&logs) {
                        powered[cell] = (power * log).exp();
                    }
                    let terms = data
                        .rectangles
                        .iter()
                        .map(|r| r.count * r.mean(&powered).ln());
                    work += sign * terms.sum::<f64>();
                }
            }
            data.impute(rng, &powered, &mut table.counts);
            table
                .counts
                .iter_mut()
                .for_each(|count| *count *= new.power);
            if rng.random_bool(knob("ahmc", 0.5)) {
                self.leap(rng, new, knob("aleaps", 5.0) as usize, false);
            }
            self.family.explore(rng, &mut self.state, new);
            control.advance(1);
        }

        // The last term allows for the states that the atoms above the floor cannot express.
        let constant = data.n * (alpha + data.n).ln()
            + log_scale(alpha, data.n)
            + self.family.log_constant(target(0.0))
            + ((self.sweeps[0] + 1.0) / (self.sweeps[1] + 1.0)).ln();
        Pass {
            alpha,
            log_weight: constant + if rising { work } else { -work },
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
        let knee = knob("knee", 1.0) * k / (2.0 * variance).sqrt();
        let span = knee.recip().ln_1p();
        let power = |stage| (span * stage as f64 / stages as f64).exp_m1() / span.exp_m1();
        (0..=stages).map(power).collect()
    }
}
