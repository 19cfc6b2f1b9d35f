//! A sweep for any φ and any data: Metropolis moves at every scale, on one path and then the other.

use rand::RngExt;
use rand_distr::Exp1;

use super::chain::Sweep;
use super::likelihood::Likelihood;
use super::model::{Data, Model};
use super::path::{Mover, Path};
use super::steps::{Run, Steps, encode};
use crate::random::Stream;

pub struct LocalMoves<'a> {
    model: &'a Model,
    likelihoods: [Likelihood; 2],
    trials: [Path; 2],
    steps: Steps,
    runs: Vec<Run>,
    by_row: Vec<f64>,
}

impl<'a> LocalMoves<'a> {
    pub fn new(model: &'a Model, data: Data, paths: &[Path; 2]) -> Self {
        let grid = model.grid;
        Self {
            model,
            likelihoods: data
                .spans
                .map(|(low, high)| Likelihood::new(grid, low, high, data.counts)),
            trials: paths.clone(),
            steps: Steps::new(grid),
            runs: vec![],
            by_row: vec![0.0; data.spans[0].0.len()],
        }
    }

    /// Starts again from the paths themselves, so that rounding errors cannot build up.
    fn read(&mut self, paths: &[Path; 2]) {
        for (path, likelihood) in paths.iter().zip(&mut self.likelihoods) {
            self.runs.clear();
            encode(&path.levels, &mut self.runs);
            self.steps.load(&self.runs);
            likelihood.read(&path.levels, &self.steps);
        }
    }

    fn condition(&mut self, side: usize) {
        let [first, second] = &mut self.likelihoods;
        let (own, other) = if side == 0 {
            (first, second)
        } else {
            (second, first)
        };
        own.condition_on(other, self.model.amplitude.powi(2), &mut self.by_row);
    }
}

impl Sweep for LocalMoves<'_> {
    fn sweep(&mut self, paths: &mut [Path; 2], power: f64, rng: &mut Stream) -> f64 {
        let model = self.model;
        self.read(paths);
        for (side, path) in paths.iter_mut().enumerate() {
            self.condition(side);
            let (trial, likelihood) = (&mut self.trials[side], &mut self.likelihoods[side]);
            Mover {
                model,
                path,
                trial,
                likelihood,
                power,
                rng,
            }
            .sweep();
        }
        let current = self.likelihoods[1].exact();
        if !rng.random_ratio(1, 8) {
            return current;
        }
        // Turning both g and h over leaves their product much as it was.
        let (pivot, mut turned) = (model.pivot(rng), paths.clone());
        turned
            .iter_mut()
            .for_each(|path| path.reflect(model, pivot, rng));
        self.read(&turned);
        self.condition(1);
        let proposed = self.likelihoods[1].exact();
        if power * (proposed - current) + rng.sample::<f64, _>(Exp1) > 0.0 {
            *paths = turned;
            return proposed;
        }
        current
    }
}
