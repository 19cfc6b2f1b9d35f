//! A Markov chain on partitions, whichever sampler drives it.

use std::sync::Arc;

use rand::RngExt;

use super::data::Data;
use super::dense::Dense;
use super::draws::{Draw, Expansion};
use super::listed::Listing;
use super::model::{Model, Parameters};
use super::process::Process;
use super::sparse::Sparse;
use crate::numeric::variates::{Stream, stream};
use crate::parallel::Control;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// Early warm-up, while the data are let in; it holds the progress from 0 to 1.
    Admitting(f64),
    Tuning,
    Sampling,
}

pub(super) trait Kernel: Send + Sync {
    fn sweep(&mut self, rng: &mut Stream, phase: Phase);

    /// Takes other data, and draws their partition given all the atoms of a draw.
    fn condition(&mut self, rng: &mut Stream, data: Arc<Data>, draw: &Expansion);

    fn parameters(&self) -> Parameters;

    /// How many Hamiltonian trajectories have diverged since the warm-up.
    fn divergences(&self) -> u64 {
        0
    }

    fn encode(&self, bytes: &mut Vec<u8>);

    /// Appends Spearman's rho, a measure of fit, and k times the mass of each of `cells`.
    fn monitor(&mut self, cells: &[usize], out: &mut Vec<f64>);

    fn anneal(
        &self,
        _: &mut Stream,
        _from: Option<Parameters>,
        _stages: usize,
        _: &Control,
    ) -> Option<Pass> {
        None
    }
}

/// One annealing pass. Upwards, the mean of exp(`log_weight`) is the evidence given the
/// parameters; downwards, the mean of exp(-`log_weight`) is its reciprocal.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub parameters: Parameters,
    pub log_weight: f64,
}

/// The recorded sweeps of one chain.
#[derive(Debug, Default)]
pub struct Trace {
    pub partitions: Vec<Vec<u8>>,
    /// For each, the parameters and then what `Kernel::monitor` gives.
    pub values: Vec<f64>,
}

/// Neighbours in a list run on different threads, so their streams must not share a cache line.
#[repr(align(128))]
pub struct Chain {
    rng: Stream,
    kernel: Box<dyn Kernel>,
}

impl Chain {
    /// A chain that starts at these parameters.
    ///
    /// `sparse` chooses the sampler for weak data, and is then its step in log `alpha`.
    pub fn new(
        model: Arc<Model>,
        data: Arc<Data>,
        start: Parameters,
        sparse: Option<f64>,
        seed: u64,
    ) -> Self {
        let mut rng = stream(seed);
        let kernel: Box<dyn Kernel> = match (&model.listed, sparse) {
            (Some(_), _) => Box::new(Dense::<Listing>::new(model, data, start)),
            (None, None) => Box::new(Dense::<Process>::new(model, data, start)),
            (None, Some(step)) => Box::new(Sparse::new(&mut rng, model, data, start.alpha, step)),
        };
        Self { rng, kernel }
    }

    pub fn warm_up(&mut self, sweeps: usize, control: &Control) {
        for sweep in (0..sweeps).take_while(|_| !control.stopped()) {
            let progress = 1.5 * sweep as f64 / sweeps as f64;
            let phase = if progress < 1.0 {
                Phase::Admitting(progress)
            } else {
                Phase::Tuning
            };
            self.kernel.sweep(&mut self.rng, phase);
            control.advance(1);
        }
    }

    /// Records every `thin`-th sweep; the partitions only if they are to be kept.
    pub fn run(
        &mut self,
        draws: usize,
        thin: usize,
        cells: &[usize],
        keep: bool,
        control: &Control,
    ) -> Trace {
        let (mut trace, mut bytes) = (Trace::default(), Vec::new());
        for _ in (0..draws).take_while(|_| !control.stopped()) {
            for _ in (0..thin).take_while(|_| !control.stopped()) {
                self.kernel.sweep(&mut self.rng, Phase::Sampling);
            }
            control.advance(thin as u64);
            let Parameters { alpha, theta } = self.kernel.parameters();
            trace.values.extend([alpha, theta]);
            self.kernel.monitor(cells, &mut trace.values);
            if keep {
                bytes.clear();
                self.kernel.encode(&mut bytes);
                trace.partitions.push(bytes.clone());
            }
        }
        trace
    }

    pub fn divergences(&self) -> u64 {
        self.kernel.divergences()
    }

    /// A pass up from the prior with the parameters `from`, or else down from the chain's
    /// next state. The sparse sampler makes none.
    pub fn anneal(
        &mut self,
        from: Option<Parameters>,
        stages: usize,
        control: &Control,
    ) -> Option<Pass> {
        if from.is_none() {
            self.run(1, 10 + stages / 50, &[], false, control);
        }
        self.kernel.anneal(&mut self.rng, from, stages, control)
    }
}

/// An estimate of the log evidence given `alpha`, from the observations in turn, in `batches`,
/// each of them `tries` times. With one batch its exponential is unbiased.
pub fn sequential_log_evidence(
    (model, data): (Arc<Model>, Arc<Data>),
    alpha: f64,
    (batches, tries): (usize, usize),
    seed: u64,
    control: &Control,
) -> f64 {
    let rng = &mut stream(seed);
    Sparse::new(rng, model, data, alpha, 0.0).log_evidence(rng, batches, tries, control)
}

/// A chain whose data change between sweeps, having been moved given its current draw.
pub struct ConditionalChain {
    model: Arc<Model>,
    /// Boxed, since a Python object would not keep its alignment.
    chain: Box<Chain>,
    expansion: Expansion,
    pub partition: Vec<u8>,
    pub seed: u64,
}

impl ConditionalChain {
    /// Takes over a chain that has been warmed up.
    pub fn new(model: Arc<Model>, chain: Chain) -> Self {
        let mut conditional = Self {
            expansion: Expansion::new(model.k),
            model,
            chain: Box::new(chain),
            partition: Vec::new(),
            seed: 0,
        };
        conditional.draw();
        conditional
    }

    pub fn step(&mut self, data: Data, sweeps: usize, tune: bool) {
        let Chain { rng, kernel } = &mut *self.chain;
        kernel.condition(rng, Arc::new(data), &self.expansion);
        for _ in 0..sweeps {
            kernel.sweep(rng, if tune { Phase::Tuning } else { Phase::Sampling });
        }
        self.draw();
    }

    pub fn parameters(&self) -> Parameters {
        self.chain.kernel.parameters()
    }

    pub fn expansion(&self) -> &Expansion {
        &self.expansion
    }

    fn draw(&mut self) {
        self.partition.clear();
        self.chain.kernel.encode(&mut self.partition);
        self.seed = self.chain.rng.random();
        let draw = Draw {
            model: &self.model,
            partition: &self.partition,
            parameters: self.parameters(),
        };
        draw.expand(self.seed, &mut self.expansion)
            .expect("the partition was just written");
    }
}
