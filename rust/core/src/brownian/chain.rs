//! A Markov chain on the two paths, with hotter replicas that carry it between modes.

use rand::RngExt;
use rand_distr::Exp1;

use super::local::LocalMoves;
use super::model::{Data, Model};
use super::path::Path;
use super::signs::SignDraws;
use super::steps::{Run, encode};
use crate::parallel::Control;
use crate::random::{Stream, stream};

pub(super) trait Sweep {
    /// Moves both paths under the likelihood raised to `power`; returns its logarithm afterwards.
    fn sweep(&mut self, paths: &mut [Path; 2], power: f64, rng: &mut Stream) -> f64;

    /// Appends the runs of both paths.
    fn encode(&self, paths: &[Path; 2], runs: &mut Vec<Run>) {
        paths.iter().for_each(|path| encode(&path.levels, runs));
    }
}

/// Paths one after the other, and the log-likelihood of every replica at each record.
#[derive(Default)]
pub struct Record {
    pub runs: Vec<Run>,
    pub log_likelihoods: Vec<f64>,
}

/// The runs of independent paths from the prior.
pub fn sample_prior(model: &Model, paths: usize, seed: u64, control: &Control) -> Vec<Run> {
    let (mut runs, mut rng) = (Vec::new(), stream(seed));
    for _ in (0..paths).take_while(|_| !control.stopped()) {
        encode(&Path::from_prior(model, &mut rng).levels, &mut runs);
    }
    runs
}

/// What one run of a chain does.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// One sweep is made at each of these powers of the likelihood.
    pub powers: &'a [f64],
    /// Every so many sweeps the log-likelihoods are recorded and, with `keep`, the first replica.
    pub thin: usize,
    pub keep: bool,
}

pub struct Chain {
    /// Each replica's share of the power, from 1 downward.
    ladder: Vec<f64>,
    replicas: Vec<[Path; 2]>,
    /// If φ is a step at 0 and the data are points, only signs need be sampled, at so many nodes.
    signs: Option<usize>,
    rng: Stream,
}

impl Chain {
    /// Starts from the prior.
    pub fn new(model: &Model, ladder: &[f64], signs: Option<usize>, seed: u64) -> Self {
        let mut rng = stream(seed);
        let replicas = ladder
            .iter()
            .map(|_| [(); 2].map(|()| Path::from_prior(model, &mut rng)));
        Self {
            ladder: ladder.to_vec(),
            replicas: replicas.collect(),
            signs,
            rng,
        }
    }

    pub fn run(&mut self, model: &Model, data: Data, plan: Plan, control: &Control) -> Record {
        let mut moves: Box<dyn Sweep> = if let Some(most) = self.signs {
            Box::new(SignDraws::new(model, data, most))
        } else {
            Box::new(LocalMoves::new(model, data, &self.replicas[0]))
        };
        let (mut record, mut logs) = (Record::default(), vec![0.0; self.ladder.len()]);
        for (sweep, power) in plan
            .powers
            .iter()
            .enumerate()
            .take_while(|_| !control.stopped())
        {
            for ((paths, share), log) in self.replicas.iter_mut().zip(&self.ladder).zip(&mut logs) {
                *log = moves.sweep(paths, power * share, &mut self.rng);
            }
            // Even and odd pairs in turn make a replica travel the ladder instead of diffusing.
            for hot in (1 + sweep % 2..logs.len()).step_by(2) {
                let gap = power * (self.ladder[hot - 1] - self.ladder[hot]);
                if gap * (logs[hot] - logs[hot - 1]) + self.rng.sample::<f64, _>(Exp1) > 0.0 {
                    self.replicas.swap(hot - 1, hot);
                    logs.swap(hot - 1, hot);
                }
            }
            if (sweep + 1) % plan.thin == 0 {
                record.log_likelihoods.extend_from_slice(&logs);
                if plan.keep {
                    moves.encode(&self.replicas[0], &mut record.runs);
                }
            }
            control.advance(1);
        }
        record
    }
}
