//! The map from standard normal coordinates to tables.
//!
//! The coordinates are, in order: the hyperparameters, the random margins, the local scale of each
//! effect, and the effects. The effects are the coefficients of a `Linear` model, then one for each
//! cell. An effect is normal given its scale, and moves with that scale as far as the data leave it
//! free to, so that neither few nor many data leave a funnel.

use multiversion::multiversion;

use super::linear::Linear;
use super::raking::Margins;
use crate::numeric::{add_scaled, dot, exp, larger};

/// A cell's slope in its coordinate falls by this share far above its mean, and rises far below.
pub(super) const SKEW: f64 = 0.7;

/// Raking starts with no cell further than e to this power from the `Transport::table`.
const FARTHEST: f64 = 40.0;

/// A multivariate normal law, by its mean and a square root of its covariance.
#[derive(Clone, Debug)]
pub struct Normal {
    pub mean: Vec<f64>,
    pub root: Vec<f64>,
}

impl Normal {
    pub(super) fn at(&self, z: &[f64]) -> Vec<f64> {
        let size = self.mean.len();
        let value = |(k, mean)| mean + dot(&self.root[k * size..][..size], &z[..size]);
        self.mean.iter().enumerate().map(value).collect()
    }

    /// Writes the gradient in the standard coordinates, from that in the values.
    pub(super) fn pull_back(&self, gradient: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        for (k, &slope) in gradient.iter().enumerate() {
            add_scaled(out, slope, &self.root[k * out.len()..][..out.len()]);
        }
    }
}

/// One value for each effect.
#[derive(Clone, Debug)]
pub struct Effects {
    /// The log standard deviation is `log_sd`, plus the `loadings` of the effect's group times the
    /// hyperparameters, plus `tails` times its local scale. A priori those are standard normal.
    /// The cells are the last group.
    pub log_sd: Vec<f64>,
    pub groups: Vec<u32>,
    pub loadings: Vec<f64>,
    pub tails: Vec<f64>,
    pub local_mean: Vec<f64>,
    pub local_sd: Vec<f64>,
    /// The curvature of the log likelihood in the effect. For a coefficient, the cells' own effects
    /// are integrated out.
    pub curvature: Vec<f64>,
    /// For each coefficient, its mean, and the prior variance that this and the `Linear` assume.
    pub mean: Vec<f64>,
    pub variance: Vec<f64>,
    /// For each coefficient, how far its curvature is inversely proportional to the cells' variance.
    pub dilution: Vec<f64>,
    /// For each cell, the slope at 0 of the quadratic that stands for its log likelihood.
    pub slope: Vec<f64>,
    /// The variance that a cell's effect has besides that of its scale.
    pub least_variance: Vec<f64>,
}

/// The totals of every margin are those of `table`, tilted by the `directions` times standard
/// normal parameters, and raked to the margins that are `known`.
#[derive(Clone, Debug)]
pub struct RandomMargins {
    pub known: Margins,
    pub targets: Vec<f64>,
    pub table: Vec<f64>,
    pub directions: Vec<f64>,
    pub parameters: Normal,
}

#[derive(Clone, Debug)]
pub struct Transport {
    pub margins: Margins,
    /// The totals of every margin, if none is random.
    pub targets: Vec<f64>,
    pub random: RandomMargins,
    pub linear: Linear,
    /// The part of `linear` that raking replaces, with the covariance it has given the rest.
    pub raked: Linear,
    pub hyper: Normal,
    pub effects: Effects,
    /// A sum of the effects in each cell, and the table that it gives.
    pub field: Vec<f64>,
    pub table: Vec<f64>,
    /// The most that each cell has before raking. The density is exact only where none is reached.
    pub ceiling: Vec<f64>,
}

/// What leads from some coordinates to their tables, for one draw after another.
pub(super) struct Trace {
    pub log_sd: Vec<f64>,
    /// The variance of the cells' effects, over that at the mean of the hyperparameters.
    pub widening: Vec<f64>,
    /// The coefficients' departures from their means, before they follow their scales.
    pub departures: Vec<f64>,
    pub predictors: Vec<f64>,
    /// The share of the field that raking undoes, in standard coordinates and in the cells.
    pub raked: Vec<f64>,
    pub undone: Vec<f64>,
    /// The tables before raking.
    pub tables: Vec<f64>,
}

/// A coefficient, given its scale.
pub(super) struct Coefficient {
    pub precision: f64,
    /// What its curvature is divided by, and the prior's share of its conditional precision.
    pub divisor: f64,
    pub free: f64,
    /// The ratio of its conditional variance to that at the assumed scales.
    pub ratio: f64,
    pub mean: f64,
    pub value: f64,
}

/// A cell's own effect, given its scale and the linear predictor. Its law is skewed, since the
/// likelihood of a small count falls much faster above its mode than below.
pub(super) struct Cell {
    /// The prior variance, and the part of it that is due to the scale.
    pub prior: f64,
    pub scaled: f64,
    pub variance: f64,
    pub mean: f64,
    /// How soon the skew sets in, and the hypotenuses of 1 with that times the coordinate and 1.
    pub bend: f64,
    pub lengths: (f64, f64),
    pub shift: f64,
    pub value: f64,
}

impl Cell {
    #[inline(always)]
    pub fn new(
        log_sd: f64,
        least: f64,
        curvature: f64,
        slope: f64,
        predictor: f64,
        z: f64,
    ) -> Self {
        let scaled = exp(2.0 * log_sd);
        let prior = scaled + least;
        let variance = prior / (1.0 + prior * curvature);
        let (sd, mean) = (variance.sqrt(), variance * (slope - curvature * predictor));
        let bend = 0.5 * curvature * variance * sd;
        let lengths = (
            (1.0 + (bend * z).powi(2)).sqrt(),
            (1.0 + bend * bend).sqrt(),
        );
        let shift = SKEW * bend * (z * z - 1.0) / (lengths.0 + lengths.1);
        Self {
            prior,
            scaled,
            variance,
            mean,
            bend,
            lengths,
            shift,
            value: mean + sd * (z - shift),
        }
    }
}

impl Effects {
    #[inline(always)]
    pub(super) fn coefficient(
        &self,
        k: usize,
        log_sd: f64,
        widening: f64,
        departure: f64,
    ) -> Coefficient {
        let (precision, divisor) = (
            exp(-2.0 * log_sd),
            1.0 + self.dilution[k] * (widening - 1.0),
        );
        let variance = 1.0 / (precision + self.curvature[k] / divisor);
        let ratio = (1.0 / self.variance[k] + self.curvature[k]) * variance;
        let mean = ratio / divisor * self.mean[k];
        Coefficient {
            precision,
            divisor,
            free: precision * variance,
            ratio,
            mean,
            value: mean + ratio.sqrt() * departure,
        }
    }
}

impl RandomMargins {
    /// The tilted table at these parameters.
    pub(super) fn tilted(&self, all: &Margins, parameters: &[f64]) -> Vec<f64> {
        let mut effects = vec![0.0; all.totals()];
        for (&parameter, direction) in parameters.iter().zip(self.directions.chunks(all.totals())) {
            add_scaled(&mut effects, parameter, direction);
        }
        let tilt = |(mass, x): (&f64, f64)| mass * exp(x.clamp(-FARTHEST, FARTHEST));
        self.table
            .iter()
            .zip(all.spread(&effects))
            .map(tilt)
            .collect()
    }
}

impl Transport {
    /// Where the coordinates of the random margins, the local scales and the effects start.
    pub(super) fn starts(&self) -> [usize; 3] {
        let scales = self.hyper.mean.len() + self.random.parameters.mean.len();
        [
            self.hyper.mean.len(),
            scales,
            scales + self.effects.log_sd.len(),
        ]
    }

    pub fn dimension(&self) -> usize {
        self.starts()[2] + self.effects.log_sd.len()
    }

    /// The tables at these coordinates, one after another; None if one cannot be raked.
    pub fn tables(&self, coordinates: &[f64], tolerance: f64) -> Option<Vec<f64>> {
        let (mut tables, random) = (trace(self, coordinates).tables, &self.random);
        let mut targets = self.targets.clone();
        if !random.directions.is_empty() {
            let parameters = |z: &[f64]| random.parameters.at(&z[self.starts()[0]..]);
            let mut tilted: Vec<f64> = (coordinates.chunks_exact(self.dimension()))
                .flat_map(|z| random.tilted(&self.margins, &parameters(z)))
                .collect();
            (random
                .known
                .rake_all(&mut tilted, &random.targets, tolerance))
            .then_some(())?;
            let sums = |table| self.margins.sums(table);
            targets = tilted.chunks(self.table.len()).flat_map(sums).collect();
        }
        (self.margins.rake_all(&mut tables, &targets, tolerance)).then_some(tables)
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub(super) fn trace(map: &Transport, coordinates: &[f64]) -> Trace {
    let (effects, [hypers, scales, values]) = (&map.effects, map.starts());
    let (size, cells) = (effects.mean.len(), map.table.len());
    let all = size + cells;
    let draws = || coordinates.chunks_exact(map.dimension());

    let (mut log_sd, mut widening) = (effects.log_sd.repeat(draws().len()), Vec::new());
    let usual = dot(
        &effects.loadings[effects.loadings.len() - hypers..],
        &map.hyper.mean,
    );
    for (log_sd, z) in log_sd.chunks_exact_mut(all).zip(draws()) {
        let hyper = map.hyper.at(z);
        let levels: Vec<f64> = effects
            .loadings
            .chunks(hypers)
            .map(|row| dot(row, &hyper))
            .collect();
        widening.push(exp(
            2.0 * (levels[levels.len() - 1] - usual).clamp(-100.0, 100.0)
        ));
        let (mean, sd) = (&effects.local_mean[..all], &effects.local_sd[..all]);
        let (tails, z) = (&effects.tails[..all], &z[scales..][..all]);
        for (x, &group) in log_sd[..size].iter_mut().zip(&effects.groups) {
            *x += levels[group as usize];
        }
        let level = levels[levels.len() - 1];
        log_sd[size..].iter_mut().for_each(|x| *x += level);
        for k in 0..all {
            log_sd[k] = (log_sd[k] + tails[k] * (mean[k] + sd[k] * z[k])).clamp(-100.0, 100.0);
        }
    }

    let standard: Vec<&[f64]> = draws().map(|z| &z[values..values + size]).collect();
    let departures = map.linear.colour(&standard.concat());
    let mut coefficients = departures.clone();
    for (draw, own) in coefficients.chunks_exact_mut(size).enumerate() {
        let (log_sd, widening) = (&log_sd[draw * all..][..size], widening[draw]);
        for (k, x) in own.iter_mut().enumerate() {
            *x = effects.coefficient(k, log_sd[k], widening, *x).value;
        }
    }

    let predictors = map.linear.expand(&coefficients);
    let (mut tables, mut weighted) = (vec![0.0; predictors.len()], vec![0.0; predictors.len()]);
    let (curvature, slope) = (&effects.curvature[size..][..cells], &effects.slope[..cells]);
    let (field, table) = (&map.field[..cells], &map.table[..cells]);
    let least = &effects.least_variance[size..][..cells];
    for (draw, z) in draws().enumerate() {
        let log_sd = &log_sd[draw * all + size..][..cells];
        let (z, predictor) = (
            &z[values + size..][..cells],
            &predictors[draw * cells..][..cells],
        );
        let change = &mut tables[draw * cells..][..cells];
        let weighted = &mut weighted[draw * cells..][..cells];
        for c in 0..cells {
            let cell = Cell::new(
                log_sd[c],
                least[c],
                curvature[c],
                slope[c],
                predictor[c],
                z[c],
            );
            change[c] = predictor[c] + cell.value - field[c];
            weighted[c] = curvature[c] * change[c];
        }
    }

    let raked = map.raked.whiten(map.raked.correlate(&weighted));
    let undone = map.raked.expand(&map.raked.colour(&raked));
    for (changes, undone) in tables
        .chunks_exact_mut(cells)
        .zip(undone.chunks_exact(cells))
    {
        let bounded = table.iter().zip(&map.ceiling);
        for ((x, undone), (mass, most)) in changes.iter_mut().zip(undone).zip(bounded) {
            *x = -larger(-mass * exp((*x - undone).clamp(-FARTHEST, FARTHEST)), -most);
        }
    }
    Trace {
        log_sd,
        widening,
        departures,
        predictors,
        raked,
        undone,
        tables,
    }
}
