//! A sweep for any φ and any data: Metropolis moves at every scale, on each path in turn.

use rand::RngExt;

use super::chain::{Fit, Sweep, Tempered};
use super::likelihood::Likelihood;
use super::model::{Data, Model};
use super::path::{Mover, Path};
use crate::numeric::variates::{Stream, accept};

pub struct LocalMoves<'a> {
    models: &'a [Model],
    likelihoods: Vec<Likelihood<'a>>,
    trials: Vec<Path>,
    by_row: Vec<f64>,
}

impl<'a> LocalMoves<'a> {
    pub fn new(models: &'a [Model], data: Data, paths: &[Path]) -> Self {
        let separate = |(model, (low, high))| Likelihood::new(model, low, high, data.counts);
        Self {
            models,
            likelihoods: match models {
                [model] => vec![Likelihood::shared(model, data)],
                _ => models.iter().zip(data.spans).map(separate).collect(),
            },
            trials: paths.to_vec(),
            by_row: vec![0.0; data.spans[0].0.len()],
        }
    }

    /// Starts again from the paths themselves, so that rounding errors cannot build up.
    fn read(&mut self, paths: &[Path]) {
        for (path, likelihood) in paths.iter().zip(&mut self.likelihoods) {
            likelihood.read(&path.levels);
        }
    }

    /// Readies the likelihood of one path, and returns its logarithm.
    fn condition(&mut self, side: usize) -> f64 {
        let scale = self.models[0].phi.amplitude.powi(2);
        match (&mut self.likelihoods[..], side) {
            ([own, other], 0) | ([other, own], _) => own.condition_on(other, &mut self.by_row),
            _ => {}
        }
        self.likelihoods[side].start(scale)
    }
}

impl Sweep for LocalMoves<'_> {
    fn sweep(
        &mut self,
        paths: &mut [Path],
        Tempered { power, .. }: Tempered,
        rng: &mut Stream,
    ) -> Fit {
        self.read(paths);
        for (side, path) in paths.iter_mut().enumerate() {
            self.condition(side);
            Mover {
                model: &self.models[side],
                path,
                trial: &mut self.trials[side],
                likelihood: &mut self.likelihoods[side],
                power,
                rng,
            }
            .sweep();
        }
        let mut log_likelihood = self.likelihoods[paths.len() - 1].exact();
        if rng.random_ratio(1, 8) {
            // Turning both g and h over leaves their product much as it was.
            let (pivot, mut turned) = (self.models[0].pivot(rng), paths.to_vec());
            for (path, model) in turned.iter_mut().zip(self.models) {
                path.reflect(model, pivot, rng);
            }
            self.read(&turned);
            let proposed = self.condition(0);
            if accept(rng, power * (proposed - log_likelihood)) {
                paths.swap_with_slice(&mut turned);
                log_likelihood = proposed;
            }
        }
        Fit {
            log_likelihood,
            places: [0.0; 2],
        }
    }
}
