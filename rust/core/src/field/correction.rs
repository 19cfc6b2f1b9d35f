//! Independent draws of the variational fit, corrected by weights or by short exact chains.
//!
//! A seed stands for its draw, so a caller can weigh many and start chains from a few. Every step
//! keeps the true posterior, so the chains need only be long enough to remove the fit's own error.

use rand::RngExt;

use super::chain::Chain;
use super::data::Data;
use super::state::{Component, Draw};
use crate::numeric::variates::{normals, stream};
use crate::parallel::{self, Control};

/// The steps of each chain that tunes the step.
const PILOT_STEPS: usize = 8;

/// The seeds in one task, which share a random stream and a working space.
const TASK: usize = 16;

impl Chain {
    /// The draw of the approximation that has this seed. The chain must keep to nodes.
    fn candidate(&self, seed: u64) -> Option<(Component, Vec<f64>)> {
        let mut rng = stream(seed);
        let component = self.quadrature.as_ref()?.sample(&mut rng);
        Some((component, normals(&mut rng, self.dimension())))
    }

    /// `work` for each seed, on copies of this chain.
    fn each<R: Send>(
        &mut self,
        seeds: &[u64],
        (threads, control): (usize, &Control),
        work: impl Fn(&mut Self, u64) -> R + Sync,
    ) -> Vec<R> {
        let tasks = seeds.chunks(TASK).map(|own| (own, self.rng.random()));
        let runs = parallel::map(tasks.collect::<Vec<_>>(), threads, |(own, seed)| {
            let mut chain = self.clone();
            (chain.rng, chain.divergences) = (stream(seed), 0);
            let own = own.iter().take_while(|_| !control.stopped());
            let results: Vec<R> = own.map(|&seed| work(&mut chain, seed)).collect();
            (results, chain.divergences)
        });
        self.divergences += runs.iter().map(|run| run.1).sum::<usize>();
        runs.into_iter().flat_map(|run| run.0).collect()
    }

    /// The draw of each seed with its log importance weight; None where it has no density.
    pub fn weigh(
        &mut self,
        data: &Data,
        seeds: &[u64],
        threads: usize,
        control: &Control,
    ) -> Vec<Option<(Draw, f64)>> {
        self.each(seeds, (threads, control), |chain, seed| {
            control.advance(1);
            let (component, position) = chain.candidate(seed)?;
            chain.weighed(data, &component, &position)
        })
    }

    /// Moves to the draw of this seed.
    pub fn start(&mut self, data: &Data, seed: u64) -> Option<()> {
        let (component, position) = self.candidate(seed)?;
        self.place(data, component, position)
    }

    /// Tunes the step for `short_chains`, on a few chains from the draws of these seeds.
    pub fn tune_short_chains(&mut self, data: &Data, seeds: &[u64], control: &Control) {
        for &seed in seeds.iter().take_while(|_| !control.stopped()) {
            if self.start(data, seed).is_some() {
                (0..PILOT_STEPS).for_each(|i| self.single_step(data, i % 4 == 3, true));
            }
        }
    }

    /// A chain from the draw of each seed, which drops so many steps and keeps the next so many.
    pub fn short_chains(
        &mut self,
        data: &Data,
        seeds: &[u64],
        (dropped, kept): (usize, usize),
        threads: usize,
        control: &Control,
    ) -> Vec<Draw> {
        let runs = self.each(seeds, (threads, control), |chain, seed| {
            chain.start(data, seed)?;
            let draws = (1..dropped + kept).filter_map(|step| {
                chain.single_step(data, step > 2 && step % 2 == 1, false);
                (step >= dropped).then(|| chain.draw().clone())
            });
            let draws: Vec<Draw> = draws.collect();
            control.advance(kept as u64);
            Some(draws)
        });
        runs.into_iter().flatten().flatten().collect()
    }
}
