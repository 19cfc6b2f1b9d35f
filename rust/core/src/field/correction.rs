//! Independent draws of the variational fit, corrected by weights or by many short exact chains.
//!
//! A seed stands for its draw, so a caller can weigh many and start chains from a few. Every step
//! keeps the true posterior, so the chains need only be long enough to remove the fit's own error.

use std::sync::Arc;

use rand::RngExt;

use super::chain::Chain;
use super::data::Data;
use super::family::Family;
use super::quadrature::Quadrature;
use super::state::{Component, Draw};
use crate::numeric::variates::{normals, stream};
use crate::parallel::{self, Control};

/// The chains that tune the step, and the steps of each.
const PILOTS: usize = 20;
const PILOT_STEPS: usize = 8;

/// One move in so many offers another model and other hyperparameters.
const SWITCH_PERIOD: usize = 3;

/// The items in one task, which share a random stream and a working space.
const TASK: usize = 16;

/// A node of the quadrature, and a position.
type Place = (Component, Vec<f64>);

pub struct Corrector {
    /// Copies of it do the work, and it keeps their step and their count of divergences.
    pub chain: Chain,
    quadrature: Quadrature,
    /// Where each short chain stands.
    places: Vec<Place>,
    threads: usize,
}

impl Corrector {
    /// The hyperparameters keep to a quadrature of about so many `nodes`.
    pub fn new(
        family: Family,
        nodes: usize,
        summaries: Arc<[f64]>,
        seed: u64,
        threads: usize,
        control: &Control,
    ) -> Option<Self> {
        Some(Self {
            quadrature: Quadrature::new(&family, nodes, control)?,
            chain: Chain::unplaced(Arc::new(family), summaries, stream(seed)),
            places: Vec::new(),
            threads,
        })
    }

    fn place(&self, seed: u64) -> Place {
        let rng = &mut stream(seed);
        let component = self.quadrature.sample(rng);
        (component, normals(rng, self.chain.dimension()))
    }

    /// `work` on each item, by copies of the chain.
    fn each<T: Sync, R: Send>(
        &mut self,
        items: &[T],
        control: &Control,
        work: impl Fn(&Self, &mut Chain, &T) -> R + Sync,
    ) -> Vec<R> {
        let tasks = items.chunks(TASK).map(|own| (own, self.chain.rng.random()));
        let runs = parallel::map(tasks.collect::<Vec<_>>(), self.threads, |(own, seed)| {
            let mut chain = self.chain.clone();
            (chain.rng, chain.divergences) = (stream(seed), 0);
            let own = own.iter().take_while(|_| !control.stopped());
            let results: Vec<R> = own.map(|item| work(self, &mut chain, item)).collect();
            (results, chain.divergences)
        });
        self.chain.divergences += runs.iter().map(|run| run.1).sum::<usize>();
        runs.into_iter().flat_map(|run| run.0).collect()
    }

    /// The draw of each seed with its log importance weight; None where it has no density.
    pub fn weigh(
        &mut self,
        data: &Data,
        seeds: &[u64],
        control: &Control,
    ) -> Vec<Option<(Draw, f64)>> {
        self.each(seeds, control, |own, chain, &seed| {
            let (component, position) = own.place(seed);
            control.advance(1);
            chain.weighed(data, &component, &position)
        })
    }

    /// Starts a short chain at the draw of each seed, and tunes the step on the first few.
    pub fn start(&mut self, data: &Data, seeds: &[u64], control: &Control) {
        self.places = seeds.iter().map(|&seed| self.place(seed)).collect();
        for (component, position) in self.places.iter().take(PILOTS).cloned() {
            if !control.stopped() && self.chain.place(data, component, position).is_some() {
                (0..PILOT_STEPS).for_each(|_| self.chain.advance(data, 1, true));
            }
        }
    }

    /// So many more draws of each short chain, `thin` moves apart, by trajectories of `steps`.
    /// There are none from a chain that is lost because its table cannot be scaled afresh.
    pub fn run(
        &mut self,
        data: &Data,
        [draws, thin, steps]: [usize; 3],
        control: &Control,
    ) -> Vec<Option<Vec<Draw>>> {
        let places = std::mem::take(&mut self.places);
        let runs = self.each(&places, control, |own, chain, (component, position)| {
            chain.place(data, component.clone(), position.clone())?;
            let mut kept = Vec::with_capacity(draws);
            for done in (1..=draws * thin).take_while(|_| !control.stopped()) {
                if done % SWITCH_PERIOD == 0 {
                    let node = own.quadrature.sample(&mut chain.rng);
                    chain.switch(data, node);
                } else {
                    chain.advance(data, steps, false);
                }
                kept.extend((done % thin == 0).then(|| chain.draw().clone()));
            }
            control.advance((draws * thin) as u64);
            let state = &chain.state;
            Some((
                (state.component.clone(), state.point.position.clone()),
                kept,
            ))
        });
        let ends = runs.iter().flatten().map(|run| run.0.clone());
        self.places = ends.collect();
        runs.into_iter().map(|run| Some(run?.1)).collect()
    }
}
