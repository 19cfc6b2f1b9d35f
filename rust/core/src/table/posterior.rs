//! The exact posterior density, in the coordinates of a `Transport`.

use std::sync::Arc;

use multiversion::multiversion;

use super::transport::{Cell, SKEW, Trace, Transport, trace};
use crate::mcmc::Target;
use crate::numeric::{add_scaled, dot, ln};

/// The multinomial likelihood of `counts`, relative to `Transport::table`, times the prior.
///
/// The coefficients that raking replaces are auxiliary variables, normal given the rest.
/// The density leaves out the determinants of the transport's constant matrices.
#[derive(Clone)]
pub struct Posterior {
    pub transport: Arc<Transport>,
    pub counts: Arc<[f64]>,
    /// Of the raking. The likelihood is corrected to first order for what that leaves.
    pub tolerance: f64,
}

impl Posterior {
    /// The log likelihood, and its gradients in the field and in the random margins' parameters.
    fn likelihood(&self, table: &mut [f64], parameters: &[f64]) -> Option<(f64, [Vec<f64>; 2])> {
        let (map, random) = (&*self.transport, &self.transport.random);
        let (mut targets, mut tilted) = (map.targets.clone(), Vec::new());
        if !parameters.is_empty() {
            tilted = random.tilted(&map.margins, parameters);
            (random
                .known
                .rake(&mut tilted, &random.targets, self.tolerance))
            .then_some(())?;
            targets = map.margins.sums(&tilted);
        }
        (map.margins.rake(table, &targets, self.tolerance)).then_some(())?;

        let (size, accuracy) = (self.counts.iter().sum::<f64>(), self.tolerance.sqrt());
        let mut scores = self.counts.to_vec();
        add_scaled(&mut scores, -size, table);
        let effects = map.margins.project(table, &mut scores, accuracy);
        add_scaled(&mut targets, -1.0, &map.margins.sums(table));
        let mut value = dot(&effects, &targets) + size * (1.0 - table.iter().sum::<f64>());
        for ((count, mass), reference) in self.counts.iter().zip(&*table).zip(&map.table) {
            if *count > 0.0 {
                value += count * (mass / reference).ln();
            }
        }

        let mut slopes = Vec::new();
        if !parameters.is_empty() {
            let mut moved = map.margins.spread(&effects);
            moved
                .iter_mut()
                .zip(&tilted)
                .for_each(|(x, mass)| *x *= mass);
            random.known.project(&tilted, &mut moved, accuracy);
            let sums = map.margins.sums(&moved);
            slopes.extend(
                random
                    .directions
                    .chunks(sums.len())
                    .map(|row| dot(row, &sums)),
            );
        }
        Some((value, [scores, slopes]))
    }
}

impl Target for Posterior {
    fn log_density(&mut self, z: &[f64], gradient: &mut [f64]) -> Option<f64> {
        let map = &*self.transport;
        let ([hypers, scales, values], effects) = (map.starts(), &map.effects);
        let (hyper, parameters) = (map.hyper.at(z), map.random.parameters.at(&z[hypers..]));
        let mut steps = trace(map, z);
        let (mut value, [scores, mut slopes]) = self.likelihood(&mut steps.tables, &parameters)?;
        value -= 0.5 * (dot(&hyper, &hyper) + dot(&parameters, &parameters));
        value -= 0.5 * (dot(&steps.raked, &steps.raked) - dot(z, z));
        add_scaled(&mut slopes, -1.0, &parameters);
        (map.random.parameters).pull_back(&slopes, &mut gradient[hypers..scales]);

        let (by_scale, by_value) = gradient[scales..].split_at_mut(values - scales);
        let (density, by_level) =
            effects_density(map, &steps, &z[values..], scores, by_scale, by_value);

        value += density;
        let mut by_group = vec![0.0; effects.loadings.len() / hypers - 1];
        by_group.push(by_level);
        for (k, slope) in by_scale.iter_mut().enumerate() {
            let local = effects.local_mean[k] + effects.local_sd[k] * z[scales + k];
            by_group[effects.groups[k] as usize] += *slope;
            *slope = effects.local_sd[k] * (effects.tails[k] * *slope - local);
            value -= 0.5 * local * local;
        }
        let mut by_hyper: Vec<f64> = hyper.iter().map(|x| -x).collect();
        for (row, slope) in effects.loadings.chunks(hypers).zip(by_group) {
            add_scaled(&mut by_hyper, slope, row);
        }
        map.hyper.pull_back(&by_hyper, &mut gradient[..hypers]);
        add_scaled(gradient, 1.0, z);
        value.is_finite().then_some(value)
    }
}

/// The log prior density of the effects, with the Jacobian of their map. From the likelihood's
/// `scores` in the cells, it writes the gradients in the log scales and in the coordinates `z`.
/// Also returns the derivative in the cells' common log scale that passes through the coefficients.
#[multiversion(targets("x86_64+avx2+fma"))]
fn effects_density(
    map: &Transport,
    steps: &Trace,
    z: &[f64],
    mut scores: Vec<f64>,
    by_scale: &mut [f64],
    by_value: &mut [f64],
) -> (f64, f64) {
    let (effects, size, cells) = (&map.effects, map.effects.mean.len(), scores.len());
    let mut terms = vec![0.0; size + cells];
    {
        let (log_sd, z) = (&steps.log_sd[size..][..cells], &z[size..][..cells]);
        let (curvature, slope) = (&effects.curvature[size..][..cells], &effects.slope[..cells]);
        let (predictors, undone) = (&steps.predictors[..cells], &steps.undone[..cells]);
        let (by_scale, by_value) = (
            &mut by_scale[size..][..cells],
            &mut by_value[size..][..cells],
        );
        let (terms, least) = (
            &mut terms[size..][..cells],
            &effects.least_variance[size..][..cells],
        );
        for c in 0..cells {
            let cell = Cell::new(
                log_sd[c],
                least[c],
                curvature[c],
                slope[c],
                predictors[c],
                z[c],
            );
            let precision = 1.0 / cell.prior;
            let (sd, free) = (cell.variance.sqrt(), cell.variance * precision);
            let (length, unit_length) = cell.lengths;
            let stretch = 1.0 - SKEW * cell.bend * z[c] / length;
            let bending = -SKEW * cell.bend / (length.powi(3) * stretch);
            let square = precision * cell.value * cell.value;
            terms[c] = 0.5 * (ln(free * stretch * stretch) - square);

            let in_field = scores[c] - curvature[c] * undone[c];
            let in_effect = in_field - precision * cell.value;
            let growth = cell.mean + cell.value - 3.0 * sd * cell.shift / (length * unit_length);
            by_value[c] = in_effect * sd * stretch + bending;
            let by_sd = free * (in_effect * growth + 1.0 + 3.0 * bending * z[c]) + square - 1.0;
            by_scale[c] = by_sd * cell.scaled * precision;
            scores[c] = in_field - in_effect * curvature[c] * cell.variance;
        }
    }
    let mut slopes = map.linear.correlate(&scores);
    let (widening, mut by_level) = (steps.widening[0], 0.0);
    for (k, slope) in slopes.iter_mut().enumerate() {
        let own = effects.coefficient(k, steps.log_sd[k], widening, steps.departures[k]);
        let square = own.precision * own.value * own.value;
        terms[k] = 0.5 * ln(own.ratio) - steps.log_sd[k] - 0.5 * square;
        let in_effect = *slope - own.precision * own.value;
        by_scale[k] = own.free * (in_effect * (own.mean + own.value) + 1.0) + square - 1.0;
        let spreading = (1.0 - own.free) * (in_effect * (own.value - own.mean) + 1.0);
        let shrinking = 2.0 * own.free * in_effect * own.mean;
        by_level += effects.dilution[k] * widening / own.divisor * (spreading - shrinking);
        *slope = in_effect * own.ratio.sqrt();
    }
    by_value[..size].copy_from_slice(&map.linear.whiten(slopes));
    (terms.iter().sum(), by_level)
}
