//! A sweep for a φ that steps at 0: each path's signs drawn whole, given data that are points.
//!
//! A rectangle is first given a hidden point, which suits those that hold few other observations.
//! Given h, the log-likelihood would be a sum over cells but for the mean m of φ(W), in which it
//! is nearly a convex quadratic. An auxiliary normal variable about m cancels that quadratic, and
//! the slope is taken at the present path. What is left is drawn exactly by `Renewal`, and a
//! Metropolis test accounts for the small remainder.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::chain::{Fit, Sweep, Tempered};
use super::model::{Data, Model};
use super::path::Path;
use super::renewal::Renewal;
use crate::numeric::dot;
use crate::numeric::variates::{Stream, accept};

/// The share of time that a path is positive, and the observations there by their other sign.
#[derive(Clone, Copy)]
struct Summary {
    mean: f64,
    /// Whether it is positive more often in its second half than in its first.
    rises: bool,
    counts: [f64; 2],
}

impl Summary {
    /// The place of a path that lies like this one and has some `mean`: that mean, once the path
    /// is turned so that it rises.
    fn place(self, mean: f64) -> f64 {
        if self.rises { mean } else { 1.0 - mean }
    }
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

/// The law of one path given the other and an auxiliary variable about its mean.
struct Target<'a> {
    given: &'a Given,
    power: f64,
    /// The log weight of each place.
    weight: &'a dyn Fn(f64) -> f64,
    auxiliary: f64,
    precision: f64,
}

/// The log weight that a positive stretch gains in a proposal: for each observation, by the other
/// path's sign, and for each unit of time.
struct Gains([f64; 2], f64);

impl Target<'_> {
    /// Those that match this law near the path `from`.
    fn gains(&self, from: Summary) -> Gains {
        let anchor = self.auxiliary.clamp(1e-3, 1.0 - 1e-3);
        let each = |h: f64| self.power * ((1.0 + (1.0 - anchor) * h) / (1.0 - anchor * h)).ln();
        let [left, right] = [-0.02, 0.02].map(|step| (self.weight)(from.place(anchor + step)));
        let slope = self.power * self.given.slope(from) + (right - left) / 0.04;
        Gains(
            self.given.h.map(each),
            slope + self.precision * (self.auxiliary - anchor),
        )
    }

    /// The log density of a path and the auxiliary variable, less the path's `gains`.
    fn remainder(&self, path: Summary, Gains(each, tilt): &Gains) -> f64 {
        self.power * self.given.log_likelihood(path) + (self.weight)(path.place(path.mean))
            - (self.auxiliary - path.mean).powi(2) * self.precision / 2.0
            - (each[0] * path.counts[0] + each[1] * path.counts[1] + tilt * path.mean)
    }
}

/// One of the two variables.
struct Side<'a> {
    model: &'a Model,
    renewal: &'a mut Renewal,
    widths: Vec<f64>,
    /// The block of each observation.
    places: Vec<u16>,
    /// How many observations in each block are negative on the other side, and how many positive.
    held: [Vec<u32>; 2],
    gains: Vec<f64>,
    trial: Vec<u16>,
}

/// The time for which a path is positive.
#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
fn time_above(levels: &[u16], widths: &[f64]) -> f64 {
    let (mut signs, mut total) = ([0.0; 128], 0.0);
    for (levels, widths) in levels.chunks(signs.len()).zip(widths.chunks(signs.len())) {
        for (sign, level) in signs.iter_mut().zip(levels) {
            *sign = f64::from(level & 1);
        }
        total += dot(widths, &signs);
    }
    total
}

impl Side<'_> {
    fn summary(&self, levels: &[u16]) -> Summary {
        let above = |held: &Vec<u32>| -> u32 {
            let blocks = held.iter().zip(levels);
            blocks.map(|(n, &level)| n & level as i16 as u32).sum()
        };
        let (half, edges) = (levels.len() / 2, &self.model.edges);
        let early = time_above(&levels[..half], &self.widths[..half]);
        let mean = early + time_above(&levels[half..], &self.widths[half..]);
        Summary {
            mean,
            rises: early < mean * edges[half],
            counts: self.held.each_ref().map(above).map(f64::from),
        }
    }

    /// Takes note of the other path's signs, and returns how many observations have each.
    fn condition(&mut self, places: &[u16], levels: &[u16]) -> [f64; 2] {
        self.held.iter_mut().for_each(|held| held.fill(0));
        for (&own, &other) in self.places.iter().zip(places) {
            self.held[sign(levels, other)][usize::from(own)] += 1;
        }
        let total = |held: &Vec<u32>| f64::from(held.iter().sum::<u32>());
        self.held.each_ref().map(total)
    }

    /// Weighs the prior for a proposal, and returns the log of the total weight.
    fn weigh(&mut self, Gains(each, tilt): &Gains, keep: bool) -> f64 {
        let blocks = self.held[0].iter().zip(&self.held[1]).zip(&self.widths);
        for (gain, ((&below, &above), width)) in self.gains.iter_mut().zip(blocks) {
            *gain = each[0] * f64::from(below) + each[1] * f64::from(above) + tilt * width;
        }
        self.renewal.weigh(&self.gains, keep)
    }

    fn redraw(
        &mut self,
        levels: &mut Vec<u16>,
        given: &Given,
        power: f64,
        weight: &dyn Fn(f64) -> f64,
        rng: &mut Stream,
    ) -> Summary {
        let old = self.summary(levels);
        let parts = given.totals.iter().zip(given.h);
        let curvature: f64 = parts.map(|(n, h)| n * h * h).sum();
        // Far from equilibrium the slope changes more than is allowed for, so some steps are short.
        let caution = if rng.random_ratio(1, 16) {
            64f64.powf(rng.random())
        } else {
            1.0
        };
        let precision = caution * (1.0 + 0.8 * power * curvature);
        let target = Target {
            given,
            power,
            weight,
            auxiliary: old.mean + rng.sample::<f64, _>(StandardNormal) / precision.sqrt(),
            precision,
        };
        let forth = target.gains(old);
        let total = self.weigh(&forth, true);
        self.renewal.draw(&mut self.trial, rng);
        let new = self.summary(&self.trial);
        let back = target.gains(new);
        let gain = total + target.remainder(new, &forth) - target.remainder(old, &back);
        if accept(rng, gain - self.weigh(&back, false)) {
            std::mem::swap(levels, &mut self.trial);
            return new;
        }
        old
    }
}

#[inline]
fn sign(levels: &[u16], block: u16) -> usize {
    usize::from(levels[usize::from(block)] & 1)
}

/// Under this sweep the heights of a path play no part.
pub struct SignDraws<'a> {
    sides: [Side<'a>; 2],
    /// The observations that cover several blocks, each with the ends of its two spans.
    hidden: Vec<(usize, [[f64; 2]; 2])>,
}

impl<'a> SignDraws<'a> {
    pub fn new(models: &'a [Model], data: Data, renewals: &'a mut [Renewal; 2]) -> Self {
        let repeats = |row: usize| data.counts.map_or(1, |counts| counts[row] as usize);
        let ends = |row: usize| data.spans.map(|(low, high)| [low[row], high[row]]);
        let rectangles =
            (0..data.spans[0].0.len()).flat_map(|row| std::iter::repeat_n(ends(row), repeats(row)));
        let covers =
            |(model, [low, high]): (&Model, [f64; 2])| model.block(low) < model.block(high);
        let [first, second] = renewals;
        let sides = [(0, first), (1, second)].map(|(side, renewal)| {
            let model = &models[side];
            let places = rectangles.clone().map(|ends| model.block(ends[side][1]));
            Side {
                model,
                renewal,
                widths: model.edges.windows(2).map(|at| at[1] - at[0]).collect(),
                places: places.collect(),
                held: [(); 2].map(|()| vec![0; model.blocks()]),
                gains: vec![0.0; model.blocks()],
                trial: vec![0; model.blocks()],
            }
        });
        let hidden = rectangles
            .enumerate()
            .filter(|(_, ends)| models.iter().zip(*ends).any(covers));
        Self {
            sides,
            hidden: hidden.collect(),
        }
    }

    /// Draws the hidden points by rejection, given the density to a power for each pair of signs.
    fn impute(&mut self, paths: &[Path], densities: [[f64; 2]; 2], rng: &mut Stream) {
        let most = densities.as_flattened().iter().fold(0.0, |a, &b| b.max(a));
        for &(row, ends) in &self.hidden {
            loop {
                let [a, b] = [0, 1].map(|index| {
                    let (side, [low, high]) = (&mut self.sides[index], ends[index]);
                    side.places[row] = side.model.block(high - (high - low) * rng.random::<f64>());
                    sign(&paths[index].levels, side.places[row])
                });
                if most * rng.random::<f64>() <= densities[a][b] {
                    break;
                }
            }
        }
    }
}

impl Sweep for SignDraws<'_> {
    fn sweep(&mut self, paths: &mut [Path], target: Tempered, rng: &mut Stream) -> Fit {
        let scale = self.sides[0].model.phi.amplitude.powi(2);
        let centred = |path: Summary| [-path.mean, 1.0 - path.mean];
        let (mut last, mut fit) = (self.sides[1].summary(&paths[1].levels), Fit::default());
        if !self.hidden.is_empty() {
            let density = |g: f64, h: f64| (1.0 + scale * g * h).max(0.0).powf(target.power);
            let g = centred(self.sides[0].summary(&paths[0].levels));
            self.impute(paths, g.map(|g| centred(last).map(|h| density(g, h))), rng);
        }
        for index in 0..2 {
            let [own, other] = self
                .sides
                .get_disjoint_mut([index, 1 - index])
                .expect("they differ");
            let given = Given {
                h: centred(last).map(|h| h * scale),
                totals: own.condition(&other.places, &paths[1 - index].levels),
            };
            let held = last.place(last.mean);
            let places = |place: f64| [[place, held], [held, place]][index];
            let weight = |place| target.weight(places(place));
            last = own.redraw(&mut paths[index].levels, &given, target.power, &weight, rng);
            fit = Fit {
                log_likelihood: given.log_likelihood(last),
                places: places(last.place(last.mean)),
            };
        }
        fit
    }
}
