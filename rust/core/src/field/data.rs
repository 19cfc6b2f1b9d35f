//! Counts of pairs of bins, and their likelihood as a function of a table of masses.

use std::ops::Range;

use multiversion::multiversion;

use super::ranks::{Levels, OrderStatistics};
use super::spline::{Bands, Spline};
use crate::numeric::{add_scaled, dot, ln};
use crate::scaling::Layout;

/// How the bins of one variable meet the rows, or the columns, of a table.
pub enum Axis {
    /// The mean density of a bin is a fixed vector times the table.
    Known(Bands),
    /// The bins are runs of ranks, whose boundaries are parameters.
    Ranked(Spline, OrderStatistics),
}

impl Axis {
    fn order(&self) -> Option<&OrderStatistics> {
        match self {
            Self::Known(_) => None,
            Self::Ranked(_, order) => Some(order),
        }
    }
}

/// Observations, as the occupied cells of a table of bins.
pub struct Data {
    pub(super) axes: [Axis; 2],
    /// The count of each bin of each axis.
    pub(super) totals: [Vec<f64>; 2],
    /// Where the cells of each bin of the first axis begin.
    starts: Vec<usize>,
    partners: Vec<usize>,
    counts: Vec<f64>,
    /// The number of observations.
    pub size: f64,
    log_constant: f64,
}

/// The bins at one value of their parameters, and working space.
#[derive(Clone, Default)]
pub struct Placement {
    pub levels: [Levels; 2],
    bands: [Bands; 2],
    pub log_likelihood: f64,
}

impl Data {
    /// Cell i pairs the bins `first[i]`, which never fall, and `second[i]`.
    pub fn new(axes: [Axis; 2], first: &[usize], second: &[usize], counts: &[f64]) -> Self {
        let mut totals = axes.each_ref().map(|axis| match axis {
            Axis::Known(bands) => vec![0.0; bands.count()],
            Axis::Ranked(_, order) => vec![0.0; order.ends.len()],
        });
        for ((&a, &b), count) in first.iter().zip(second).zip(counts) {
            totals[0][a] += count;
            totals[1][b] += count;
        }
        Self {
            starts: (0..=totals[0].len())
                .map(|a| first.partition_point(|&b| b < a))
                .collect(),
            partners: second.to_vec(),
            counts: counts.to_vec(),
            size: counts.iter().sum(),
            log_constant: axes
                .iter()
                .filter_map(Axis::order)
                .map(OrderStatistics::log_constant)
                .sum(),
            axes,
            totals,
        }
    }

    /// The number of the bins' parameters.
    pub(super) fn nuisance(&self) -> usize {
        self.coordinates(1).end
    }

    /// The places of an axis's parameters among those of both.
    pub(super) fn coordinates(&self, axis: usize) -> Range<usize> {
        let count = |axis: usize| self.axes[axis].order().map_or(0, |o| o.dimension());
        axis * count(0)..axis * count(0) + count(axis)
    }

    pub(super) fn bands<'a>(&'a self, placement: &'a Placement) -> [&'a Bands; 2] {
        [0, 1].map(|axis| match &self.axes[axis] {
            Axis::Known(bands) => bands,
            Axis::Ranked(..) => &placement.bands[axis],
        })
    }

    /// The log likelihood of `mass`, plus the log prior of the bins' parameters `nuisance`.
    ///
    /// Writes the gradients in both, if there is room for the first. The
    /// result is not finite if a bin has no width.
    pub fn evaluate(
        &self,
        table: (&[f64], Layout),
        nuisance: &[f64],
        placement: &mut Placement,
        mass_gradient: Option<&mut [f64]>,
        gradient: &mut [f64],
    ) -> f64 {
        let mut log_prior = self.log_constant;
        for axis in 0..2 {
            if let Axis::Ranked(spline, order) = &self.axes[axis] {
                let (levels, at) = (&mut placement.levels[axis], self.coordinates(axis));
                log_prior += levels.place(order, &nuisance[at.clone()], &mut gradient[at]);
                if !levels.values.is_sorted_by(|low, high| low < high) {
                    return f64::NEG_INFINITY;
                }
                placement.bands[axis].clear();
                for [low, high] in order.ends.iter().map(|&ends| levels.interval(ends)) {
                    spline.push_mean(&mut placement.bands[axis], low, high);
                }
            }
        }
        let bands = self.bands(placement);
        let moving = [0, 1].map(|axis| mass_gradient.as_ref().and(self.axes[axis].order()));
        let mut by_weight =
            [0, 1].map(|axis| vec![0.0; moving[axis].map_or(0, |_| bands[axis].stored())]);
        let mass_gradient = mass_gradient.unwrap_or_default();
        let log_likelihood = accumulate(self, table, bands, mass_gradient, &mut by_weight);
        for axis in (0..2).filter(|&axis| !by_weight[axis].is_empty()) {
            if let Axis::Ranked(spline, order) = &self.axes[axis] {
                let levels = &placement.levels[axis];
                let mut slopes = vec![0.0; levels.values.len()];
                for (bin, &ends) in order.ends.iter().enumerate() {
                    let (at, pieces) = (bands[axis].padded(bin).1, bands[axis].support(bin));
                    let interval = levels.interval(ends);
                    // The count, were the bin to shrink to one of its ends.
                    let [low, high] =
                        [(0, pieces.start), (1, pieces.end - 3)].map(|(end, piece)| {
                            let by_weight = &by_weight[axis][at + piece - pieces.start..];
                            dot(&spline.at(piece, interval[end]), by_weight)
                        });
                    let (count, length) = (self.totals[axis][bin], interval[1] - interval[0]);
                    slopes[ends[0]] += (count - low) / length;
                    slopes[ends[1]] += (high - count) / length;
                }
                levels.pull_back(&slopes, &mut gradient[self.coordinates(axis)]);
            }
        }
        placement.log_likelihood = log_likelihood;
        log_likelihood + log_prior
    }
}

/// The log likelihood. Writes its gradients in `mass` and in the bands' weights, where they have
/// room.
#[multiversion(targets("x86_64+avx2+fma"))]
fn accumulate(
    data: &Data,
    (mass, layout): (&[f64], Layout),
    bands: [&Bands; 2],
    gradient: &mut [f64],
    by_weight: &mut [Vec<f64>; 2],
) -> f64 {
    let [x, y] = bands;
    gradient.fill(0.0);
    let (mut line, mut back) = (vec![0.0; layout.columns + 4], vec![0.0; layout.columns + 4]);
    let (mut densities, mut ratios) = (vec![0.0; data.counts.len()], Vec::new());
    for (bin, cells) in data.starts.windows(2).enumerate() {
        let cells = cells[0]..cells[1];
        let (partners, densities) = (&data.partners[cells.clone()], &mut densities[cells.clone()]);
        let supports = partners.iter().map(|&partner| y.support(partner));
        let Some(columns) = supports.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            continue;
        };
        x.mix(bin, (mass, layout), columns.clone(), &mut line);
        for (density, &partner) in densities.iter_mut().zip(partners) {
            *density = y.dot(partner, &line).max(1e-200);
        }
        if gradient.is_empty() {
            continue;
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
                if !by_weight[1].is_empty() {
                    add_fours(
                        &mut by_weight[1][at..],
                        ratios[i],
                        &line[first..].as_chunks().0[..fours.len()],
                    );
                }
            }
        }
        let ((first, weights), at) = (x.get(bin), x.padded(bin).1);
        for (i, &weight) in weights.iter().enumerate() {
            let (stored, cells) = layout.overlap(first + i, &columns);
            add_scaled(&mut gradient[cells.clone()], weight, &back[stored.clone()]);
            if !by_weight[0].is_empty() {
                by_weight[0][at + i] = dot(&mass[cells], &back[stored]);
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
