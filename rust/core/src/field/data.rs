//! Counts of pairs of classes, and their likelihood as a function of a table of masses.

use std::ops::Range;

use multiversion::multiversion;

use super::ranks::{self, Cuts, Ladder};
use super::spline::{Bands, Spline};
use crate::numeric::ln;
use crate::numeric::{add_scaled, dot};

/// How the classes of one variable meet the rows, or the columns, of a table.
pub enum Side {
    /// The mean density of a class is a fixed vector times the table.
    Known(Bands),
    /// The classes are runs of ranks, whose boundaries are parameters.
    Ranked(Spline, Ladder),
}

/// Observations, as the occupied cells of a table of classes.
pub struct Data {
    pub(super) sides: [Side; 2],
    /// The count of each class of each side.
    pub(super) totals: [Vec<f64>; 2],
    /// Where the cells of each class of the first side begin.
    starts: Vec<usize>,
    partners: Vec<usize>,
    counts: Vec<f64>,
    /// The number of observations.
    pub size: f64,
    log_constant: f64,
}

/// The classes at one value of their parameters, and working space.
#[derive(Clone, Default)]
pub struct Placed {
    pub cuts: [Cuts; 2],
    bands: [Bands; 2],
    pub log_likelihood: f64,
}

impl Data {
    /// Cell i pairs the classes `first[i]`, which never fall, and `second[i]`.
    pub fn new(sides: [Side; 2], first: &[usize], second: &[usize], counts: &[f64]) -> Self {
        let mut totals = sides.each_ref().map(|side| match side {
            Side::Known(bands) => vec![0.0; bands.count()],
            Side::Ranked(_, ladder) => vec![0.0; ladder.ends.len()],
        });
        for ((&a, &b), count) in first.iter().zip(second).zip(counts) {
            totals[0][a] += count;
            totals[1][b] += count;
        }
        let mut data = Self {
            starts: (0..=totals[0].len())
                .map(|a| first.partition_point(|&b| b < a))
                .collect(),
            partners: second.to_vec(),
            counts: counts.to_vec(),
            size: counts.iter().sum(),
            log_constant: 0.0,
            sides,
            totals,
        };
        data.log_constant = (0..2)
            .map(|side| ranks::log_constant(data.ranked(side)))
            .sum();
        data
    }

    /// The shapes of a side's gaps if its classes are runs of ranks, else none.
    pub(super) fn ranked(&self, side: usize) -> &[f64] {
        match &self.sides[side] {
            Side::Known(_) => &[],
            Side::Ranked(_, ladder) => &ladder.shapes,
        }
    }

    /// The shape behind each parameter of the classes.
    pub(super) fn nuisance(&self) -> impl Iterator<Item = f64> {
        self.ranked(0).iter().chain(self.ranked(1)).copied()
    }

    /// The places of a side's parameters among those of both.
    pub(super) fn coordinates(&self, side: usize) -> Range<usize> {
        let start = side * self.ranked(0).len();
        start..start + self.ranked(side).len()
    }

    pub(super) fn bands<'a>(&'a self, placed: &'a Placed) -> [&'a Bands; 2] {
        [0, 1].map(|side| match &self.sides[side] {
            Side::Known(bands) => bands,
            Side::Ranked(..) => &placed.bands[side],
        })
    }

    /// The log likelihood of `mass`, plus the log prior of the classes' parameters `nuisance`.
    ///
    /// Writes the gradients in both. The result is not finite if a class has no width.
    pub fn evaluate(
        &self,
        (mass, width): (&[f64], usize),
        nuisance: &[f64],
        placed: &mut Placed,
        mass_gradient: &mut [f64],
        gradient: &mut [f64],
    ) -> f64 {
        let mut log_prior = self.log_constant;
        for side in 0..2 {
            if let Side::Ranked(spline, ladder) = &self.sides[side] {
                let (cuts, at) = (&mut placed.cuts[side], self.coordinates(side));
                log_prior += cuts.place(&ladder.shapes, &nuisance[at.clone()], &mut gradient[at]);
                if !cuts.levels.is_sorted_by(|low, high| low < high) {
                    return f64::NEG_INFINITY;
                }
                placed.bands[side].clear();
                for [low, high] in ladder.ends.iter().map(|&ends| cuts.span(ends)) {
                    spline.push_mean(&mut placed.bands[side], low, high);
                }
            }
        }
        let bands = self.bands(placed);
        let mut pulls = [0, 1].map(|side| match self.sides[side] {
            Side::Known(_) => Vec::new(),
            Side::Ranked(..) => vec![0.0; bands[side].stored()],
        });
        let log_likelihood = accumulate(self, mass, width, bands, mass_gradient, &mut pulls);
        for side in 0..2 {
            if let Side::Ranked(spline, ladder) = &self.sides[side] {
                let cuts = &placed.cuts[side];
                let mut slopes = vec![0.0; cuts.levels.len()];
                for (class, &ends) in ladder.ends.iter().enumerate() {
                    let ((first, at, _), span) = (bands[side].padded(class), cuts.span(ends));
                    // The count, were the class to shrink to one of its ends.
                    let [low, high] = span.map(|end| {
                        let (piece, values) = spline.at(end);
                        dot(&values, &pulls[side][at + piece - first..])
                    });
                    let (count, length) = (self.totals[side][class], span[1] - span[0]);
                    slopes[ends[0]] += (count - low) / length;
                    slopes[ends[1]] += (high - count) / length;
                }
                cuts.pull_back(&slopes, &mut gradient[self.coordinates(side)]);
            }
        }
        placed.log_likelihood = log_likelihood;
        log_likelihood + log_prior
    }
}

/// The log likelihood. Writes its gradient in `mass`, and in the bands' weights where
/// `pulls` has room for that.
#[multiversion(targets("x86_64+avx2+fma"))]
fn accumulate(
    data: &Data,
    mass: &[f64],
    width: usize,
    bands: [&Bands; 2],
    gradient: &mut [f64],
    pulls: &mut [Vec<f64>; 2],
) -> f64 {
    let [x, y] = bands;
    gradient.fill(0.0);
    let (mut line, mut back) = (vec![0.0; width + 4], vec![0.0; width + 4]);
    let (mut densities, mut ratios) = (vec![0.0; data.counts.len()], Vec::new());
    for (class, cells) in data.starts.windows(2).enumerate() {
        let cells = cells[0]..cells[1];
        let (partners, densities) = (&data.partners[cells.clone()], &mut densities[cells.clone()]);
        let columns = match *partners {
            [] => continue,
            [only] => y.get(only).0..y.get(only).0 + y.get(only).1.len(),
            _ => 0..width,
        };
        x.mix(class, mass, width, columns.clone(), &mut line);
        for (density, &partner) in densities.iter_mut().zip(partners) {
            *density = y.dot(partner, &line).max(1e-200);
        }
        ratios.clear();
        ratios.extend(
            data.counts[cells]
                .iter()
                .zip(densities)
                .map(|(count, c)| count / *c),
        );
        back[columns.clone()].fill(0.0);
        // Neighbours write to overlapping places, which stalls the processor; so they take turns.
        for turn in 0..partners.len().min(4) {
            for i in (turn..partners.len()).step_by(4) {
                let (first, at, fours) = y.padded(partners[i]);
                add_fours(&mut back[first..], ratios[i], fours);
                if !pulls[1].is_empty() {
                    add_fours(
                        &mut pulls[1][at..],
                        ratios[i],
                        &line[first..].as_chunks().0[..fours.len()],
                    );
                }
            }
        }
        let ((first, weights), at) = (x.get(class), x.padded(class).1);
        for (i, &weight) in weights.iter().enumerate() {
            let row = (first + i) * width;
            add_scaled(
                &mut gradient[row..][columns.clone()],
                weight,
                &back[columns.clone()],
            );
            if !pulls[0].is_empty() {
                pulls[0][at + i] = dot(&mass[row..][columns.clone()], &back[columns.clone()]);
            }
        }
    }
    densities
        .iter_mut()
        .for_each(|density| *density = ln(*density));
    dot(&data.counts, &densities)
}

#[inline(always)]
fn add_fours(y: &mut [f64], factor: f64, x: &[[f64; 4]]) {
    for (y, x) in y.as_chunks_mut::<4>().0.iter_mut().zip(x) {
        *y = std::array::from_fn(|i| y[i] + factor * x[i]);
    }
}
