//! The likelihood of a field, its quadratic about one table, and the search for that table.

use multiversion::multiversion;

use super::gaussian::{Gaussian, Prior};
use crate::field::exp;
use crate::parallel::Control;
use crate::scaling::Scaler;
use crate::scaling::vector::{add_scaled, dot};
use crate::weights::ln;

/// The most that a cell's logarithm moves in one step of the search.
const REACH: f64 = 1.5;
const MOST_STEPS: usize = 200;

/// No cell is taken to lie further than e to this power from the sites' table.
const FARTHEST: f64 = 200.0;

/// A table near the posterior's mode. The quadratic has its `slope` and Fisher's information.
#[derive(Clone)]
pub struct Sites {
    /// The number of observations.
    pub size: f64,
    pub mass: Vec<f64>,
    pub field: Vec<f64>,
    pub slope: Vec<f64>,
}

/// The likelihood at one field.
#[derive(Clone)]
pub struct Value {
    pub mass: Vec<f64>,
    pub log_likelihood: f64,
    /// The log likelihood less its quadratic, and the gradient of that in the field.
    pub excess: f64,
    pub gradient: Vec<f64>,
}

/// Two scalers, so that each keeps a factor that suits its tables.
#[derive(Clone)]
pub struct Scalers {
    fixed: Scaler,
    pub moving: Scaler,
}

/// A prior and counts, with all that chains on them share.
pub struct Posterior {
    pub prior: Prior,
    pub sites: Sites,
    pub scalers: Scalers,
    counts: Vec<f64>,
    /// The log likelihood of independence.
    baseline: f64,
    /// The approximate mode of the hyperparameters, and the spread of each given the others.
    pub hyper: Vec<f64>,
    pub spreads: Vec<f64>,
    /// For each scale, how much faster than the `Gaussian` each coordinate may spread with it.
    pub slack: Vec<Vec<f64>>,
    /// What the flat prior of the row and column effects adds to each `Gaussian::log_volume`.
    flat_volume: f64,
}

impl Posterior {
    /// `centre` has the positive margins `rows` and `columns`, and mass wherever there are counts.
    pub fn new(
        prior: Prior,
        centre: &[f64],
        (rows, columns): (&[f64], &[f64]),
        counts: &[f64],
        control: &Control,
    ) -> Option<Self> {
        let (zeros, scaler) = (vec![0.0; centre.len()], Scaler::new(rows, columns));
        let independent = rows
            .iter()
            .flat_map(|r| columns.iter().map(move |c| (r * c).ln()));
        let mut posterior = Self {
            sites: Sites {
                size: counts.iter().sum(),
                mass: centre.to_vec(),
                field: zeros.clone(),
                slope: zeros.clone(),
            },
            scalers: Scalers {
                fixed: scaler.clone(),
                moving: scaler,
            },
            counts: counts.to_vec(),
            baseline: independent
                .zip(counts)
                .map(|(log, count)| count * log)
                .sum(),
            // Scores that are all equal would be a saddle.
            hyper: (0..prior.hypers())
                .map(|j| {
                    if j < prior.scales() {
                        0.0
                    } else {
                        (j as f64).sin()
                    }
                })
                .collect(),
            spreads: vec![1.0; prior.hypers()],
            slack: Vec::new(),
            flat_volume: 0.0,
            prior,
        };
        posterior.move_by(&zeros)?;
        posterior.search(control)?;
        posterior.slack = posterior.measure_slack()?;
        let Prior { width, free, .. } = posterior.prior.clone();
        let (spreads, base) = (zeros, vec![0.0]);
        let flat = Prior {
            width,
            free,
            spreads,
            base,
            ..Prior::default()
        };
        posterior.flat_volume = Gaussian::new(&flat, &posterior.sites, &[], None)?.log_volume;
        Some(posterior)
    }

    /// The `Gaussian` at `hyper`, and the log of its marginal likelihood times the prior of `hyper`.
    pub fn gaussian(&self, hyper: &[f64], near: Option<&Gaussian>) -> Option<(Gaussian, f64)> {
        let gaussian = Gaussian::new(&self.prior, &self.sites, hyper, near)?;
        let height =
            gaussian.log_fit + gaussian.log_volume - self.flat_volume - 0.5 * dot(hyper, hyper);
        Some((gaussian, height))
    }

    /// Fisher scoring for the table, and once that is close, for the hyperparameters too.
    ///
    /// Only the speed of the chains depends on how near it gets.
    fn search(&mut self, control: &Control) -> Option<()> {
        let origin = vec![0.0; self.prior.dimension()];
        let (mut last, mut length) = (vec![0.0; self.counts.len()], 1.0_f64);
        for _ in 0..MOST_STEPS {
            let mut step = self
                .gaussian(&self.hyper, None)?
                .0
                .field(&self.prior, &origin);
            add_scaled(&mut step, -1.0, &self.sites.field);
            remove_effects(
                &mut step,
                &self.sites.mass,
                &mut self.scalers.fixed,
                self.prior.width,
            );
            let product = |a: &[f64], b: &[f64]| -> f64 {
                a.iter()
                    .zip(b)
                    .zip(&self.sites.mass)
                    .map(|((a, b), mass)| a * b * mass)
                    .sum()
            };
            let largest = step.iter().fold(0.0, |top: f64, x| top.max(x.abs()));
            let settled = largest < 0.1 && self.sites.size * product(&step, &step) < 0.1;
            // Fisher's information is too small where a sample is at odds with the margins.
            let turned = product(&step, &last) < -0.5 * product(&last, &last);
            length = (length * if turned { 0.5 } else { 1.25 }).min(1.0);
            let moved = if largest < 0.5 {
                self.climb(control)?
            } else {
                1.0
            };
            if control.stopped() || (settled && moved < 0.05) {
                break;
            }
            last.clone_from(&step);
            step.iter_mut()
                .for_each(|x| *x = length * x.clamp(-REACH, REACH));
            self.move_by(&step)?;
        }
        Some(())
    }

    /// One Newton step for each hyperparameter; returns the longest.
    fn climb(&mut self, control: &Control) -> Option<f64> {
        let mut longest = 0.0_f64;
        for j in (0..self.hyper.len()).take_while(|_| !control.stopped()) {
            let (near, middle) = self.gaussian(&self.hyper, None)?;
            let height = |offset: f64| {
                let mut hyper = self.hyper.clone();
                hyper[j] += offset;
                self.gaussian(&hyper, Some(&near)).map(|(_, height)| height)
            };
            let (low, high) = (height(-0.1)?, height(0.1)?);
            let curvature = ((2.0 * middle - low - high) / 0.01).max(1.0);
            let step = ((high - low) / 0.2 / curvature).clamp(-0.7, 0.7);
            self.hyper[j] += step;
            self.spreads[j] = curvature.sqrt().recip();
            longest = longest.max(step.abs());
        }
        Some(longest)
    }

    /// An empty cell is bounded only from above, however sure of it the quadratic is. So what rests
    /// on such cells spreads with the prior as it would if they said nothing.
    fn measure_slack(&self) -> Option<Vec<Vec<f64>>> {
        let mut muted = self.sites.clone();
        for (mass, _) in muted
            .mass
            .iter_mut()
            .zip(&self.counts)
            .filter(|(_, n)| **n == 0.0)
        {
            *mass *= 1e-3;
        }
        let gap = |hyper: &[f64]| {
            let mut gap = Gaussian::new(&self.prior, &muted, hyper, None)?.log_scales(&self.prior);
            add_scaled(
                &mut gap,
                -1.0,
                &self.gaussian(hyper, None)?.0.log_scales(&self.prior),
            );
            Some(gap)
        };
        let here = gap(&self.hyper)?;
        let slope = |j: usize| {
            let mut hyper = self.hyper.clone();
            hyper[j] += 1.0;
            let mut slope = gap(&hyper)?;
            add_scaled(&mut slope, -1.0, &here);
            Some(slope)
        };
        (0..self.prior.scales()).map(slope).collect()
    }

    fn move_by(&mut self, step: &[f64]) -> Option<()> {
        let mut scalers = self.scalers.clone();
        let (mass, _, slope) = self.likelihood(step, &mut scalers.moving, 1e-12)?;
        scalers.fixed.factorise(&mass, 1e-12);
        add_scaled(&mut self.sites.field, 1.0, step);
        (self.sites.mass, self.sites.slope, self.scalers) = (mass, slope, scalers);
        Some(())
    }

    /// The table whose field is `change` from the sites', its log likelihood, and the gradient.
    fn likelihood(
        &self,
        change: &[f64],
        scaler: &mut Scaler,
        tolerance: f64,
    ) -> Option<(Vec<f64>, f64, Vec<f64>)> {
        let mut mass = tilted(&self.sites.mass, change)?;
        scaler.scale(&mut mass, tolerance).ok()?;
        let (mut terms, mut gradient) = scores(&mass, &self.counts, self.sites.size);
        remove_effects(&mut gradient, &mass, scaler, self.prior.width);
        gradient
            .iter_mut()
            .zip(&mass)
            .for_each(|(slope, mass)| *slope *= mass);
        terms -= self.baseline;
        terms.is_finite().then_some((mass, terms, gradient))
    }

    /// None where no table can be had in floating point, which chains take as impossible.
    pub fn evaluate(&self, mut field: Vec<f64>, scalers: &mut Scalers) -> Option<Value> {
        let Sites {
            size,
            mass: fixed,
            slope,
            ..
        } = &self.sites;
        add_scaled(&mut field, -1.0, &self.sites.field);
        // Taking the effects out also leaves the margins right to first order.
        remove_effects(&mut field, fixed, &mut scalers.fixed, self.prior.width);
        let tolerance = (1e-3 / size).clamp(1e-12, 1e-6);
        let (mass, log_likelihood, mut gradient) =
            self.likelihood(&field, &mut scalers.moving, tolerance)?;
        let mut excess = log_likelihood;
        for ((gradient, change), (fixed, slope)) in
            gradient.iter_mut().zip(&field).zip(fixed.iter().zip(slope))
        {
            excess -= (slope - 0.5 * size * fixed * change) * change;
            *gradient -= slope - size * fixed * change;
        }
        excess.is_finite().then_some(Value {
            mass,
            log_likelihood,
            excess,
            gradient,
        })
    }
}

/// Leaves the residuals of a fit by row and column effects, weighted by `mass`; 0 where that is.
#[multiversion(targets("x86_64+avx2+fma"))]
fn remove_effects(values: &mut [f64], mass: &[f64], scaler: &mut Scaler, width: usize) {
    let (mut rows, mut columns) = (Vec::with_capacity(mass.len() / width), vec![0.0; width]);
    for (values, mass) in values.chunks_exact(width).zip(mass.chunks_exact(width)) {
        rows.push(dot(values, mass));
        for (total, (value, mass)) in columns.iter_mut().zip(values.iter().zip(mass)) {
            *total += value * mass;
        }
    }
    let (by_row, by_column) = scaler.effects(mass, &rows, &columns, 1e-8);
    for ((values, mass), a) in values
        .chunks_exact_mut(width)
        .zip(mass.chunks_exact(width))
        .zip(by_row)
    {
        for ((value, mass), b) in values.iter_mut().zip(mass).zip(&by_column) {
            *value = if *mass > 0.0 { *value - a - b } else { 0.0 };
        }
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn tilted(mass: &[f64], change: &[f64]) -> Option<Vec<f64>> {
    let (mut tilted, mut near) = (mass.to_vec(), true);
    for (mass, &change) in tilted.iter_mut().zip(change) {
        near &= change.abs() < FARTHEST;
        *mass *= exp(change);
    }
    near.then_some(tilted)
}

/// Σ counts × log(mass), and its derivative in each mass less `size`, which the effects absorb.
#[multiversion(targets("x86_64+avx2+fma"))]
fn scores(mass: &[f64], counts: &[f64], size: f64) -> (f64, Vec<f64>) {
    let (mut logs, mut slopes) = (vec![0.0; mass.len()], vec![0.0; mass.len()]);
    for ((log, slope), (&mass, count)) in logs
        .iter_mut()
        .zip(&mut slopes)
        .zip(mass.iter().zip(counts))
    {
        let mass = if mass > 1e-290 { mass } else { 1e-290 };
        (*log, *slope) = (ln(mass), count / mass - size);
    }
    (dot(&logs, counts), slopes)
}
