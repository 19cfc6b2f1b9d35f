//! A Markov chain on the paths, with hotter replicas that carry it between modes.
//!
//! There is a `Model` for each path: two, or one if g and h come from the same.

use super::local::LocalMoves;
use super::model::{Data, Model};
use super::path::Path;
use super::renewal::Renewal;
use super::signs::SignDraws;
use super::steps::Run;
use crate::numeric::variates::{Stream, accept, stream};
use crate::parallel::Control;

/// The weights of a replica are given at the middles of so many equal classes of each path's place.
pub const CLASSES: usize = 20;

/// What one replica samples: the prior, times the likelihood to a power, times a weight.
#[derive(Clone, Copy)]
pub struct Tempered<'a> {
    pub power: f64,
    /// The log weight of each pair of classes.
    pub weights: &'a [f64],
}

/// All that a tempered target needs to know of a state.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    pub log_likelihood: f64,
    /// A number from 0 to 1 for each path, which tells modes apart; 0 unless signs are sampled.
    pub places: [f64; 2],
}

impl Tempered<'_> {
    /// The log weight, linear between the middles of the classes.
    pub(super) fn weight(&self, places: [f64; 2]) -> f64 {
        let [(row, down), (column, across)] = places.map(|place| {
            let at = place * CLASSES as f64 - 0.5;
            let class = (at as usize).min(CLASSES - 2);
            (class, at - class as f64)
        });
        let [upper, lower] = [row, row + 1].map(|row| {
            let pair = &self.weights[row * CLASSES + column..];
            pair[0] + across * (pair[1] - pair[0])
        });
        upper + down * (lower - upper)
    }

    fn log_density(&self, fit: Fit) -> f64 {
        self.power * fit.log_likelihood + self.weight(fit.places)
    }
}

pub(super) trait Sweep {
    fn sweep(&mut self, paths: &mut [Path], target: Tempered, rng: &mut Stream) -> Fit;
}

/// Paths one after the other, and the fit of every replica at each record.
#[derive(Default)]
pub struct Record {
    pub runs: Vec<Run>,
    pub fits: Vec<Fit>,
}

fn from_prior(models: &[Model], rng: &mut Stream) -> Vec<Path> {
    let path = |model| Path::from_prior(model, rng);
    models.iter().map(path).collect()
}

/// Appends the runs of g and then those of h.
fn encode(models: &[Model], paths: &[Path], runs: &mut Vec<Run>) {
    for side in [0, models.len() - 1] {
        models[side].encode(&paths[side].levels, runs);
    }
}

/// The runs of independent draws from the prior.
pub fn sample_prior(models: &[Model], draws: usize, seed: u64, control: &Control) -> Vec<Run> {
    let (mut runs, mut rng) = (Vec::new(), stream(seed));
    for _ in (0..draws).take_while(|_| !control.stopped()) {
        encode(models, &from_prior(models, &mut rng), &mut runs);
    }
    runs
}

/// What one run of a chain does.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// What each replica samples, from the coldest to the hottest.
    pub targets: &'a [Tempered<'a>],
    /// One sweep is made at each of these multiples of the targets' powers.
    pub powers: &'a [f64],
    /// Every so many sweeps the fits are recorded and, with `keep`, the first replica.
    pub thin: usize,
    pub keep: bool,
}

pub struct Chain {
    replicas: Vec<Vec<Path>>,
    /// The law of each path's signs, if only those are sampled.
    signs: Option<[Renewal; 2]>,
    rng: Stream,
}

impl Chain {
    /// Starts from the prior. `signs` needs two paths, and a φ that steps at 0.
    pub fn new(models: &[Model], replicas: usize, signs: bool, seed: u64) -> Self {
        let mut rng = stream(seed);
        Self {
            replicas: (0..replicas)
                .map(|_| from_prior(models, &mut rng))
                .collect(),
            signs: signs.then(|| [0, 1].map(|side| Renewal::new(&models[side].times))),
            rng,
        }
    }

    pub fn run(&mut self, models: &[Model], data: Data, plan: Plan, control: &Control) -> Record {
        let mut moves: Box<dyn Sweep> = match &mut self.signs {
            Some(renewals) => Box::new(SignDraws::new(models, data, renewals)),
            None => Box::new(LocalMoves::new(models, data, &self.replicas[0])),
        };
        let (mut record, mut fits) = (Record::default(), vec![Fit::default(); plan.targets.len()]);
        for (sweep, power) in plan
            .powers
            .iter()
            .enumerate()
            .take_while(|_| !control.stopped())
        {
            let target = |i: usize| Tempered {
                power: power * plan.targets[i].power,
                ..plan.targets[i]
            };
            for (i, paths) in self.replicas.iter_mut().enumerate() {
                fits[i] = moves.sweep(paths, target(i), &mut self.rng);
            }
            // Even and odd pairs in turn make a replica move steadily instead of diffusing.
            for hot in (1 + sweep % 2..fits.len()).step_by(2) {
                let gain = |to: usize, from: usize| {
                    target(to).log_density(fits[from]) - target(to).log_density(fits[to])
                };
                if accept(&mut self.rng, gain(hot, hot - 1) + gain(hot - 1, hot)) {
                    self.replicas.swap(hot - 1, hot);
                    fits.swap(hot - 1, hot);
                }
            }
            if (sweep + 1) % plan.thin == 0 {
                record.fits.extend_from_slice(&fits);
                if plan.keep {
                    encode(models, &self.replicas[0], &mut record.runs);
                }
            }
            control.advance(1);
        }
        record
    }
}
