//! A sweep for a φ that steps at 0 and for data that are points: each path's signs drawn whole.
//!
//! Given h, the log-likelihood would be a sum over cells but for the mean m of φ(W), in which it
//! is nearly a convex quadratic. An auxiliary normal variable about m cancels that quadratic, and
//! a second stands in for the slope. What is left is drawn exactly by `Renewal`, and a Metropolis
//! test accounts for the small remainder.

use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use super::chain::Sweep;
use super::model::{Data, Model};
use super::path::Path;
use super::renewal::Renewal;
use crate::random::Stream;

/// Of eight draws, so many try a leap.
const LEAPS: u32 = 4;

/// The observations in order of their cell on one side.
struct Side {
    /// The cell of each on the other side.
    partners: Vec<u16>,
    starts: Vec<u32>,
}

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

pub struct SignDraws<'a> {
    model: &'a Model,
    sides: [Side; 2],
    renewal: Renewal,
    /// How many of the first so many observations are positive on the other side.
    positives: Vec<u32>,
    gains: Vec<f64>,
    trial: Vec<u16>,
}

/// The ranges of cells in which a path is positive.
fn positive_runs(levels: &[u16]) -> impl Iterator<Item = (usize, usize)> {
    let mut end = 0;
    levels.chunk_by(|a, b| a == b).filter_map(move |run| {
        end += run.len();
        (run[0] > 0).then_some((end - run.len(), end))
    })
}

impl<'a> SignDraws<'a> {
    pub fn new(model: &'a Model, data: Data) -> Self {
        let grid = model.grid;
        let sides = [0, 1].map(|side| {
            let points = data.spans[side].0.iter().zip(data.spans[1 - side].0);
            let mut cells: Vec<_> = points
                .map(|(&a, &b)| (grid.cell(a), grid.cell(b) as u16))
                .collect();
            cells.sort_unstable();
            let starts = (0..=grid.cells).map(|cell| cells.partition_point(|c| c.0 < cell) as u32);
            Side {
                partners: cells.iter().map(|c| c.1).collect(),
                starts: starts.collect(),
            }
        });
        Self {
            model,
            positives: vec![0; sides[0].partners.len() + 1],
            sides,
            renewal: Renewal::new(grid, &model.times),
            gains: vec![0.0; grid.cells],
            trial: vec![0; grid.cells],
        }
    }

    /// The observations between two edges, by their sign on the other side.
    fn counts(&self, first: u32, after: u32) -> [f64; 2] {
        let positive = self.positives[after as usize] - self.positives[first as usize];
        [f64::from(after - first - positive), f64::from(positive)]
    }

    fn summary(&self, side: usize, levels: &[u16]) -> Summary {
        let (grid, starts) = (self.model.grid, &self.sides[side].starts);
        let mut summary = Summary {
            mean: 0.0,
            counts: [0.0; 2],
        };
        for (start, end) in positive_runs(levels) {
            let counts = self.counts(starts[start], starts[end]);
            summary.mean += grid.edge(end) - grid.edge(start);
            summary.counts = [summary.counts[0] + counts[0], summary.counts[1] + counts[1]];
        }
        summary
    }

    /// Takes note of the other path, which is positive for the share `mean` of the time.
    fn condition(&mut self, side: usize, other: &[u16], mean: f64) -> Given {
        let mut positives = 0;
        for (sum, &cell) in self.positives[1..]
            .iter_mut()
            .zip(&self.sides[side].partners)
        {
            positives += u32::from(other[usize::from(cell)] & 1);
            *sum = positives;
        }
        Given {
            h: [-mean, 1.0 - mean].map(|h| h * self.model.amplitude.powi(2)),
            totals: self.counts(0, self.sides[side].partners.len() as u32),
        }
    }

    /// Weighs the prior for a proposal, and returns the log of the total weight.
    fn weigh(&mut self, side: usize, proposal: &Proposal) -> f64 {
        let ([negative, positive], tilt) = proposal.gains();
        let (mut gains, unit) = (
            std::mem::take(&mut self.gains),
            tilt * self.model.grid.edge(1),
        );
        let mut lean = unit;
        for (gain, ends) in gains.iter_mut().zip(self.sides[side].starts.windows(2)) {
            let counts = self.counts(ends[0], ends[1]);
            *gain = negative * counts[0] + positive * counts[1] + lean;
            lean += 2.0 * unit;
        }
        self.gains = gains;
        self.renewal.weigh(&self.gains)
    }

    fn redraw(
        &mut self,
        side: usize,
        levels: &mut Vec<u16>,
        given: &Given,
        power: f64,
        rng: &mut Stream,
    ) -> Summary {
        let old = self.summary(side, levels);
        let mut proposal = Proposal::about(old, given, power, rng);
        let total = self.weigh(side, &proposal);
        let mut least = proposal.remainder(old) - rng.sample::<f64, _>(Exp1);
        if rng.random_ratio(LEAPS, 8) {
            // With the signs summed out, the auxiliary mean can leap far beyond its spread.
            let stride = 0.5 * proposal.precision.powf(-0.25 * rng.random::<f64>());
            proposal.mean += stride * rng.random_range(-1.0..1.0);
            least -= self.weigh(side, &proposal) - total;
        }
        self.renewal.draw(&mut self.trial, rng);
        let new = self.summary(side, &self.trial);
        if proposal.remainder(new) > least {
            std::mem::swap(levels, &mut self.trial);
            return new;
        }
        old
    }
}

impl Sweep for SignDraws<'_> {
    /// Only the levels of the paths are kept up; their heights play no part.
    fn sweep(&mut self, paths: &mut [Path; 2], power: f64, rng: &mut Stream) -> f64 {
        let grid = self.model.grid;
        let lengths =
            positive_runs(&paths[1].levels).map(|(start, end)| grid.edge(end) - grid.edge(start));
        let (mut mean, mut log_likelihood) = (lengths.sum(), 0.0);
        for side in 0..2 {
            let given = self.condition(side, &paths[1 - side].levels, mean);
            let path = self.redraw(side, &mut paths[side].levels, &given, power, rng);
            (mean, log_likelihood) = (path.mean, given.log_likelihood(path));
        }
        log_likelihood
    }
}
