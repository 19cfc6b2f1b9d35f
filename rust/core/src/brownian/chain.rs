//! A Markov chain on the two paths.

use rand::RngExt;
use rand_distr::Exp1;

use super::grid::Grid;
use super::likelihood::Likelihood;
use super::path::{Mover, Path};
use super::steps::{Run, Steps, encode};
use crate::parallel::Control;
use crate::random::{Stream, stream};

/// φ is tabulated on this many equal bins of heights from -`RANGE` to `RANGE`.
pub const BINS: usize = 1 << 16;
pub const RANGE: f64 = 8.0;

/// The prior.
pub struct Model {
    pub grid: Grid,
    table: Box<[u16; BINS]>,
    /// The greatest value of φ less the least.
    amplitude: f64,
    /// Heights about which φ changes.
    pivots: Vec<f64>,
    /// The time of each node, and the standard deviation of the step that leads to it.
    pub(super) times: Vec<f64>,
    pub(super) spreads: Vec<f64>,
}

impl Model {
    pub fn new(grid: Grid, table: &[u16; BINS], amplitude: f64, pivots: &[f64]) -> Self {
        let times = [vec![0.0], grid.midpoints()].concat();
        let steps = times.windows(2).map(|pair| (pair[1] - pair[0]).sqrt());
        let spreads = std::iter::once(0.0).chain(steps).collect();
        Self {
            grid,
            table: Box::new(*table),
            amplitude,
            pivots: pivots.to_vec(),
            times,
            spreads,
        }
    }

    #[inline]
    pub(super) fn level(&self, height: f64) -> u16 {
        self.table[usize::from(((height + RANGE) * (BINS as f64 / (2.0 * RANGE))) as u16)]
    }

    pub(super) fn levels(&self, heights: &[f64], out: &mut [u16]) {
        out.iter_mut()
            .zip(heights)
            .for_each(|(level, &height)| *level = self.level(height));
    }

    pub(super) fn pivot(&self, rng: &mut Stream) -> f64 {
        self.pivots[rng.random_range(0..self.pivots.len())]
    }

    /// Independent paths from the prior.
    pub fn sample(&self, paths: usize, rng: &mut Stream, control: &Control) -> Record {
        let mut record = Record::default();
        for _ in (0..paths).take_while(|_| !control.stopped()) {
            record.push(&Path::from_prior(self, rng));
        }
        record
    }
}

/// Paths one after the other, and the log-likelihood of each pair that a chain made.
#[derive(Default)]
pub struct Record {
    pub runs: Vec<Run>,
    pub log_likelihoods: Vec<f64>,
}

impl Record {
    fn push(&mut self, path: &Path) {
        encode(&path.levels, &mut self.runs);
    }
}

/// The low and high ends of the spans of u and of v, and how often each rectangle was seen.
#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub spans: [(&'a [f64], &'a [f64]); 2],
    pub counts: Option<&'a [f64]>,
}

pub struct Chain {
    paths: [Path; 2],
    rng: Stream,
}

impl Chain {
    /// Starts from the prior.
    pub fn new(model: &Model, seed: u64) -> Self {
        let mut rng = stream(seed);
        Self {
            paths: [(); 2].map(|()| Path::from_prior(model, &mut rng)),
            rng,
        }
    }

    /// One sweep at each of the `powers` of the likelihood. Every `thin`-th records its
    /// log-likelihood and, with `keep`, its paths.
    pub fn run(
        &mut self,
        model: &Model,
        data: Data,
        powers: &[f64],
        thin: usize,
        keep: bool,
        control: &Control,
    ) -> Record {
        let (mut record, mut work) = (Record::default(), Work::new(model, data, &self.paths));
        for (sweep, &power) in powers.iter().enumerate().take_while(|_| !control.stopped()) {
            let log_likelihood = work.sweep(&mut self.paths, power, &mut self.rng);
            if (sweep + 1) % thin == 0 {
                record.log_likelihoods.push(log_likelihood);
                self.paths
                    .iter()
                    .filter(|_| keep)
                    .for_each(|path| record.push(path));
            }
            control.advance(1);
        }
        record
    }
}

/// What a run needs besides the state.
struct Work<'a> {
    model: &'a Model,
    likelihoods: [Likelihood; 2],
    trials: [Path; 2],
    steps: Steps,
    runs: Vec<Run>,
    by_row: Vec<f64>,
}

impl<'a> Work<'a> {
    fn new(model: &'a Model, data: Data, paths: &[Path; 2]) -> Self {
        let grid = model.grid;
        let mut work = Self {
            model,
            likelihoods: data
                .spans
                .map(|(low, high)| Likelihood::new(grid, low, high, data.counts)),
            trials: paths.clone(),
            steps: Steps::new(grid),
            runs: vec![],
            by_row: vec![0.0; data.spans[0].0.len()],
        };
        work.read(paths);
        work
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

    /// Returns the log-likelihood afterwards.
    fn sweep(&mut self, paths: &mut [Path; 2], power: f64, rng: &mut Stream) -> f64 {
        let model = self.model;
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
        self.read(paths);
        current
    }
}
