//! A sweep for a φ that steps at 0 and for data that are points: each path's signs drawn whole.
//!
//! Given h, the log-likelihood would be a sum over cells but for the mean m of φ(W), in which it
//! is nearly a convex quadratic. An auxiliary normal variable about m cancels that quadratic, and
//! a second stands in for the slope. What is left is drawn exactly by `Renewal`, and a Metropolis
//! test accounts for the small remainder.

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::blocks::Blocks;
use super::chain::Sweep;
use super::model::{Data, Model};
use super::path::Path;
use super::renewal::Renewal;
use super::steps::{Run, encode};
use crate::random::Stream;

/// The share of time that a path is positive, and the observations there by their other sign.
#[derive(Clone, Copy)]
struct Summary {
    mean: f64,
    counts: [f64; 2],
}

/// The other path: h and the number of observations, where it is negative and where positive.
struct Given {
    h: [f64; 2],
    totals: [f64; 2],
}

impl Given {
    /// The sum over the observations of a function of the density and of h.
    fn sum(&self, path: Summary, term: impl Fn(f64, f64) -> f64) -> f64 {
        let part = |count: f64, g: f64, h: f64| {
            if count > 0.0 {
                count * term(1.0 + g * h, h)
            } else {
                0.0
            }
        };
        (0..2)
            .map(|b| {
                part(path.counts[b], 1.0 - path.mean, self.h[b])
                    + part(self.totals[b] - path.counts[b], -path.mean, self.h[b])
            })
            .sum()
    }

    fn log_likelihood(&self, path: Summary) -> f64 {
        self.sum(path, |density, _| density.ln())
    }

    /// The derivative of the log-likelihood in the mean.
    fn slope(&self, path: Summary) -> f64 {
        self.sum(path, |density, h| -h / density)
    }
}

/// The auxiliary variables for the mean and the slope, and the law of the signs that they imply.
struct Proposal<'a> {
    given: &'a Given,
    power: f64,
    /// That of `mean` about the path's own. That of `slope` is `SLOPE_PRECISION` over this.
    precision: f64,
    mean: f64,
    slope: f64,
}

const SLOPE_PRECISION: f64 = 10.0;

impl<'a> Proposal<'a> {
    fn about(path: Summary, given: &'a Given, power: f64, rng: &mut Stream) -> Self {
        let curvature: f64 = given
            .totals
            .iter()
            .zip(given.h)
            .map(|(n, h)| n * h * h)
            .sum();
        // Far from equilibrium the slope changes more than is allowed for, so some steps are short.
        let caution = if rng.random_ratio(1, 8) {
            64f64.powf(rng.random())
        } else {
            1.0
        };
        let precision = caution * (1.0 + power * curvature);
        let mut noise = |precision: f64| rng.sample::<f64, _>(StandardNormal) / precision.sqrt();
        let mean = path.mean + noise(precision);
        let slope = power * given.slope(path) + noise(SLOPE_PRECISION / precision);
        Self {
            given,
            power,
            precision,
            mean,
            slope,
        }
    }

    /// The log weight that a positive stretch gains for each observation, by the other path's
    /// sign, and for each unit of time.
    fn gains(&self) -> ([f64; 2], f64) {
        let anchor = self.mean.clamp(1e-3, 1.0 - 1e-3);
        let each = |h: f64| self.power * ((1.0 + (1.0 - anchor) * h) / (1.0 - anchor * h)).ln();
        (
            self.given.h.map(each),
            self.slope + self.precision * (self.mean - anchor),
        )
    }

    /// The log density of a path and the auxiliary variables, less the log weight of the path.
    fn remainder(&self, path: Summary) -> f64 {
        let (each, tilt) = self.gains();
        let misses = [
            self.mean - path.mean,
            self.slope - self.power * self.given.slope(path),
        ];
        self.power * self.given.log_likelihood(path)
            - misses[0].powi(2) * self.precision / 2.0
            - misses[1].powi(2) * SLOPE_PRECISION / self.precision / 2.0
            - (each[0] * path.counts[0] + each[1] * path.counts[1] + tilt * path.mean)
    }
}

/// The ranges of blocks in which a path is positive.
fn positive_runs(levels: &[u16]) -> impl Iterator<Item = (usize, usize)> {
    let mut end = 0;
    levels.chunk_by(|a, b| a == b).filter_map(move |run| {
        end += run.len();
        (run[0] > 0).then_some((end - run.len(), end))
    })
}

/// One of the two variables, with the observations in its order.
struct Side {
    blocks: Blocks,
    renewal: Renewal,
    /// The block of each observation on the other side.
    partners: Vec<u16>,
    /// How many of the first so many observations are positive on the other side.
    positives: Vec<u32>,
    gains: Vec<f64>,
    trial: Vec<u16>,
}

/// The observations from `first` up to `after`, by their sign on the other side.
#[inline]
fn counts(positives: &[u32], first: u32, after: u32) -> [f64; 2] {
    let positive = positives[after as usize] - positives[first as usize];
    [f64::from(after - first - positive), f64::from(positive)]
}

impl Side {
    fn summary(&self, levels: &[u16]) -> Summary {
        let Blocks { edges, starts, .. } = &self.blocks;
        let (mut mean, mut totals) = (0.0, [0.0; 2]);
        for (start, end) in positive_runs(levels) {
            let more = counts(&self.positives, starts[start], starts[end]);
            mean += edges[end] - edges[start];
            totals = [totals[0] + more[0], totals[1] + more[1]];
        }
        Summary {
            mean,
            counts: totals,
        }
    }

    /// Takes note of the other path's signs, and returns how many observations have each.
    fn condition(&mut self, other: &[u16]) -> [f64; 2] {
        let mut positives = 0;
        for (sum, &block) in self.positives[1..].iter_mut().zip(&self.partners) {
            positives += u32::from(other[usize::from(block)] & 1);
            *sum = positives;
        }
        counts(&self.positives, 0, self.partners.len() as u32)
    }

    /// Weighs the prior for a proposal, and returns the log of the total weight.
    fn weigh(&mut self, proposal: &Proposal) -> f64 {
        let ([negative, positive], tilt) = proposal.gains();
        let blocks = self
            .blocks
            .starts
            .windows(2)
            .zip(self.blocks.edges.windows(2));
        for (gain, (held, edges)) in self.gains.iter_mut().zip(blocks) {
            let counts = counts(&self.positives, held[0], held[1]);
            *gain = negative * counts[0] + positive * counts[1] + tilt * (edges[1] - edges[0]);
        }
        self.renewal.weigh(&self.gains)
    }

    fn redraw(
        &mut self,
        levels: &mut Vec<u16>,
        given: &Given,
        power: f64,
        rng: &mut Stream,
    ) -> Summary {
        let old = self.summary(levels);
        let mut proposal = Proposal::about(old, given, power, rng);
        let total = self.weigh(&proposal);
        let mut least = proposal.remainder(old) - rng.sample::<f64, _>(Exp1);
        if rng.random() {
            // With the signs summed out, the auxiliary mean can leap far beyond its spread.
            let stride = 0.5 * proposal.precision.powf(-0.25 * rng.random::<f64>());
            proposal.mean += stride * rng.random_range(-1.0..1.0);
            least -= self.weigh(&proposal) - total;
        }
        self.renewal.draw(&mut self.trial, rng);
        let new = self.summary(&self.trial);
        if proposal.remainder(new) > least {
            std::mem::swap(levels, &mut self.trial);
            return new;
        }
        old
    }
}

/// Under this sweep a path has one level for each block, and its heights play no part.
pub struct SignDraws {
    sides: [Side; 2],
    scale: f64,
}

impl SignDraws {
    /// Each side gives blocks of their own to at most `most` observations.
    pub fn new(model: &Model, data: Data, most: usize) -> Self {
        let grid = model.grid;
        let sorted = [0, 1].map(|side| {
            let points = data.spans[side].0.iter().zip(data.spans[1 - side].0);
            let mut cells: Vec<_> = points
                .map(|(&a, &b)| (grid.cell(a), grid.cell(b)))
                .collect();
            cells.sort_unstable();
            cells.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()
        });
        let blocks = sorted
            .each_ref()
            .map(|(own, _)| Blocks::new(grid, own, most));
        let sides = [0, 1].map(|side| {
            let (own, others) = (&blocks[side], &sorted[side].1);
            Side {
                blocks: own.clone(),
                renewal: Renewal::new(&own.times),
                partners: others
                    .iter()
                    .map(|&cell| blocks[1 - side].holding(cell) as u16)
                    .collect(),
                positives: vec![0; others.len() + 1],
                gains: vec![0.0; own.count()],
                trial: vec![0; own.count()],
            }
        });
        Self {
            sides,
            scale: model.amplitude.powi(2),
        }
    }
}

impl Sweep for SignDraws {
    fn sweep(&mut self, paths: &mut [Path; 2], power: f64, rng: &mut Stream) -> f64 {
        for (path, Side { blocks, .. }) in paths.iter_mut().zip(&self.sides) {
            // A chain starts from the prior, with a level for each cell.
            if path.levels.len() > blocks.count() {
                path.levels = blocks.cuts[1..]
                    .iter()
                    .map(|cut| path.levels[cut - 1])
                    .collect();
            }
        }
        let (mut mean, mut log_likelihood) = (self.sides[1].summary(&paths[1].levels).mean, 0.0);
        for (index, side) in self.sides.iter_mut().enumerate() {
            let totals = side.condition(&paths[1 - index].levels);
            let given = Given {
                h: [-mean, 1.0 - mean].map(|h| h * self.scale),
                totals,
            };
            let path = side.redraw(&mut paths[index].levels, &given, power, rng);
            (mean, log_likelihood) = (path.mean, given.log_likelihood(path));
        }
        log_likelihood
    }

    fn encode(&self, paths: &[Path; 2], runs: &mut Vec<Run>) {
        for (path, side) in paths.iter().zip(&self.sides) {
            let first = runs.len();
            encode(&path.levels, runs);
            for [end, _] in &mut runs[first..] {
                *end = side.blocks.cuts[usize::from(*end)] as u16;
            }
        }
    }
}
