//! Independent draws of the variational fit, each corrected by a short exact chain.
//!
//! Every step keeps the true posterior, so the chains need only be long enough to remove the fit's
//! own error. They are many, so they need not cross the posterior.

use rand::RngExt;

use super::chain::Chain;
use super::data::Data;
use super::state::Draw;
use crate::numeric::variates::stream;
use crate::parallel::{self, Control};

/// The draws whose log densities show what is usual.
const TRIALS: usize = 16;
/// The chains that tune the step, and the steps of each.
const PILOTS: usize = 20;
const PILOT_STEPS: usize = 8;

/// The chains in one task, which share a random stream and a working space.
const TASK: usize = 16;

impl Chain {
    /// Tunes the step for `short_chains`, and finds how unlikely a draw they may start from.
    ///
    /// A draw far below the usual has met a wall of the likelihood, and would take long to return.
    pub fn tune_short_chains(&mut self, data: &Data, control: &Control) -> Option<()> {
        self.least = f64::NEG_INFINITY;
        let mut logs: Vec<f64> = (0..TRIALS)
            .map(|_| self.restart(data))
            .collect::<Option<_>>()?;
        logs.sort_by(f64::total_cmp);
        let (median, upper) = (logs[TRIALS / 2], logs[3 * TRIALS / 4]);
        self.least = median - 3.0 - 4.0 * (upper - median);
        for _ in (0..PILOTS).take_while(|_| !control.stopped()) {
            self.restart(data)?;
            (0..PILOT_STEPS).for_each(|i| self.single_step(data, i % 4 == 3, true));
        }
        Some(())
    }

    /// `count` chains, one after another, that each drop so many steps and keep the next so many.
    pub fn short_chains(
        &mut self,
        data: &Data,
        count: usize,
        (dropped, kept): (usize, usize),
        threads: usize,
        control: &Control,
    ) -> Option<Vec<Draw>> {
        let sizes = (0..count)
            .step_by(TASK)
            .map(|first| TASK.min(count - first));
        let tasks: Vec<(usize, u64)> = sizes.map(|size| (size, self.rng.random())).collect();
        let runs = parallel::map(tasks, threads, |(size, seed)| {
            let (mut chain, mut draws) = (self.clone(), Vec::with_capacity(size * kept));
            (chain.rng, chain.divergences) = (stream(seed), 0);
            for _ in (0..size).take_while(|_| !control.stopped()) {
                chain.restart(data)?;
                for step in 1..dropped + kept {
                    chain.single_step(data, step > 2 && step % 2 == 1, false);
                    if step >= dropped {
                        draws.push(chain.draw().clone());
                    }
                }
                control.advance(kept as u64);
            }
            Some((draws, chain.divergences))
        });
        let (runs, divergences): (Vec<_>, Vec<usize>) = runs.into_iter().collect::<Option<_>>()?;
        self.divergences += divergences.iter().sum::<usize>();
        Some(runs.into_iter().flatten().collect())
    }
}
