//! The hierarchical prior on the components' regressions, and its Gibbs steps.
//!
//! A coefficient is N(centre, sd² / (local × spread precision)), and its centre is
//! N(loading × pattern, 1 / (local × centre precision)). The local precision is Gamma, so that a
//! slope which one component does without is near 0 in all. The pattern is that of a common factor:
//! without it, shrinking many small slopes would weaken the dependence as a whole. Residual
//! precisions are Gamma(shape, shape × variance).

use super::assign::Sums;
use super::dense::{Factor, inner};
use super::model::{Component, start};
use super::normal::variate;
use super::triangle;
use crate::numeric::add_scaled;
use crate::numeric::variates::{Stream, accept, gamma};

/// For intercepts, skews and slopes: the scales of the coefficients that the components share,
/// and of a component's departures from them, in units of its residual sd.
const CENTRE: [f64; 3] = [0.3, 0.25, 0.03];
const SPREAD: [f64; 3] = [1.0, 0.15, 0.1];

/// The degrees of freedom of a coefficient's Student law; fewer make it sparser.
const DEGREES: f64 = 2.0;

/// The least typical residual variance, which keeps columns that coincide apart.
const LEAST_VARIANCE: f64 = 1e-5;

/// The shape is log-uniform between these.
const SHAPES: (f64, f64) = (1.5, 30.0);

/// The prior precision of a loading, which is about the sum of a regression's slopes.
const LOADING_PRECISION: f64 = 1.0;

/// Intercept, skew or slope, for the position of a coefficient in its regression.
fn kind(position: usize) -> usize {
    position.min(2)
}

#[derive(Clone)]
pub struct Hierarchy {
    pub centres: Vec<f64>,
    /// For each coefficient; 0 for intercepts and skews.
    pattern: Vec<f64>,
    locals: Vec<f64>,
    centre_precisions: [f64; 3],
    spread_precisions: [f64; 3],
    shape: f64,
    variances: Vec<f64>,
    factor: Factor,
}

impl Hierarchy {
    /// `leading` is the variables' first principal direction.
    pub fn new(leading: &[f64]) -> Self {
        let (width, mut pattern) = (leading.len(), Vec::new());
        for j in 0..width {
            let total = leading[..j]
                .iter()
                .map(|x| x.abs())
                .sum::<f64>()
                .max(1e-100);
            pattern.extend(
                [0.0; 2]
                    .into_iter()
                    .chain(leading[..j].iter().map(|x| x / total)),
            );
        }
        Self {
            pattern,
            centres: vec![0.0; start(width)],
            locals: vec![1.0; start(width)],
            centre_precisions: [4.0, 25.0, 4.0],
            spread_precisions: [1.0, 25.0, 10.0],
            shape: 3.0,
            variances: vec![0.3; width],
            factor: Factor::default(),
        }
    }

    /// The prior precision of the centre of variable `j`'s coefficient at `position`.
    pub fn centre_precision(&self, j: usize, position: usize) -> f64 {
        self.locals[start(j) + position] * self.centre_precisions[kind(position)]
    }

    /// Divides the skews' centres and their two scales by `factor`.
    pub fn divide_skews(&mut self, factor: f64) {
        (0..self.variances.len()).for_each(|j| self.centres[start(j) + 1] /= factor);
        self.centre_precisions[1] *= factor * factor;
        self.spread_precisions[1] *= factor * factor;
    }

    /// The log prior ratio and Jacobian of `divide_skews`, if the components' skews follow.
    pub fn log_ratio_of_dividing_skews(&self, factor: f64) -> f64 {
        let rates = CENTRE[1].powi(2) * self.centre_precisions[1]
            + SPREAD[1].powi(2) * self.spread_precisions[1];
        4.0 * factor.ln() - rates * (factor * factor - 1.0)
    }

    /// The conjugate posterior of a component's regression `j`. Leaves the factor L of the
    /// coefficients' precision, writes Lᵀ times their mean into `b`, and returns the shape and the
    /// rate of the residual precision.
    fn posterior(&mut self, j: usize, sums: &Sums, b: &mut [f64]) -> (f64, f64) {
        let (size, own) = (j + 2, start(j)..start(j + 1));
        let (centres, locals) = (&self.centres[own.clone()], &self.locals[own]);
        let prior = |l: usize| locals[l] * self.spread_precisions[kind(l)];
        let cross = &sums.gram[triangle(size)..triangle(size + 1)];
        self.factor.refactor(size, |a, l| {
            sums.gram[triangle(a) + l] + if a == l { prior(l) } else { 0.0 }
        });
        let mut squares = cross[size];
        for l in 0..size {
            b[l] = cross[l] + prior(l) * centres[l];
            squares += prior(l) * centres[l].powi(2);
        }
        self.factor.forward(b);
        let residual = (squares - inner(b, b)).max(0.0);
        (
            self.shape + sums.count / 2.0,
            self.shape * self.variances[j] + residual / 2.0,
        )
    }

    /// Draws a component's regressions given its rows; from the prior if it has none.
    pub fn draw(&mut self, component: &mut Component, sums: &Sums, rng: &mut Stream) {
        for j in 0..self.variances.len() {
            let b = &mut component.coefficients[start(j)..start(j + 1)];
            let precision = &mut component.precisions[j];
            if sums.count == 0.0 {
                *precision = gamma(rng, self.shape) / (self.shape * self.variances[j]);
                for (l, (at, b)) in (start(j)..).zip(b).enumerate() {
                    let own = *precision * self.locals[at] * self.spread_precisions[kind(l)];
                    *b = self.centres[at] + variate(rng) / own.sqrt();
                }
                continue;
            }
            let (shape, rate) = self.posterior(j, sums, b);
            *precision = gamma(rng, shape) / rate;
            let sd = precision.sqrt().recip();
            b.iter_mut().for_each(|b| *b += sd * variate(rng));
            self.factor.backward(b);
        }
    }

    /// Sets the components to their means given the rows, and then shifts their coefficients and
    /// scales their precisions together, to fit the rows best. Shrinking those too would bias the
    /// correlations whose design effect is below the average.
    pub fn refit(mut self, occupied: &mut [(&mut Component, &Sums)]) {
        for j in 0..self.variances.len() {
            for (component, sums) in occupied.iter_mut() {
                let b = &mut component.coefficients[start(j)..start(j + 1)];
                let (shape, rate) = self.posterior(j, sums, b);
                self.factor.backward(b);
                component.precisions[j] = shape / rate;
            }
            // One row's information holds the shift at 0 wherever the rows say nothing.
            let (mut precision, mut shift) = (vec![0.0; triangle(j + 2)], vec![0.0; j + 2]);
            (0..j + 2).for_each(|a| precision[triangle(a) + a] = 1.0);
            self.add_rows(j, occupied, &mut precision, &mut shift);
            self.factor.backward(&mut shift);
            for (component, _) in occupied.iter_mut() {
                add_scaled(&mut component.coefficients[start(j)..], 1.0, &shift);
            }
            let (mut count, mut squares) = (1.0, 1.0);
            for (component, sums) in occupied.iter() {
                let b = [component.regression(j), &[-1.0]].concat();
                let row = |a: usize| &sums.gram[triangle(a)..triangle(a + 1)];
                let terms =
                    (0..b.len()).map(|a| b[a] * (2.0 * inner(row(a), &b) - row(a)[a] * b[a]));
                squares += component.precisions[j] * terms.sum::<f64>().max(0.0);
                count += sums.count;
            }
            for (component, _) in occupied.iter_mut() {
                component.precisions[j] *= count / squares;
            }
        }
    }

    /// Draws the shared parameters given the components that have rows.
    pub fn update(&mut self, occupied: &mut [(&mut Component, &Sums)], rng: &mut Stream) {
        let loadings: Vec<f64> = (0..self.variances.len())
            .map(|j| self.translate(j, occupied, rng))
            .collect();
        let components: Vec<&Component> = occupied.iter().map(|pair| &*pair.0).collect();
        self.update_coefficients(&loadings, &components, rng);
        self.update_variances(&components, rng);
    }

    /// Adds the rows' information and score for a shift of regression `j` in all the components.
    /// Leaves the factor L of the sum, and Lᵀ times the best shift.
    fn add_rows(
        &mut self,
        j: usize,
        occupied: &[(&mut Component, &Sums)],
        precision: &mut [f64],
        shift: &mut [f64],
    ) {
        let size = j + 2;
        for (component, sums) in occupied {
            let (b, own) = (component.regression(j), component.precisions[j]);
            for (entry, sum) in precision.iter_mut().zip(&sums.gram) {
                *entry += own * sum;
            }
            for a in 0..size {
                let row = &sums.gram[triangle(a)..triangle(a + 1)];
                shift[a] += own * (sums.gram[triangle(size) + a] - inner(row, b));
                for (shift, entry) in shift[..a].iter_mut().zip(row) {
                    *shift -= own * entry * b[a];
                }
            }
        }
        self.factor
            .refactor(size, |a, l| precision[triangle(a) + l]);
        self.factor.forward(shift);
    }

    /// Moves one regression's centres and all the components with them, which the centred step
    /// cannot do where the components are tied closely to the centres. The loading is integrated
    /// out of this step, and is then drawn and returned.
    fn translate(
        &mut self,
        j: usize,
        occupied: &mut [(&mut Component, &Sums)],
        rng: &mut Stream,
    ) -> f64 {
        let size = j + 2;
        let mut precision = vec![0.0; triangle(size)];
        let mut shift = vec![0.0; size];
        let pulls: Vec<f64> = (0..size)
            .map(|l| self.centre_precision(j, l) * self.pattern[start(j) + l])
            .collect();
        let of_loading = LOADING_PRECISION + inner(&pulls, &self.pattern[start(j)..]);
        let loading = |centres: &[f64]| inner(&pulls, &centres[start(j)..]) / of_loading;
        let before = loading(&self.centres);
        for a in 0..size {
            for l in 0..=a {
                precision[triangle(a) + l] = -pulls[a] * pulls[l] / of_loading;
            }
            precision[triangle(a) + a] += self.centre_precision(j, a);
            shift[a] = pulls[a] * before - self.centre_precision(j, a) * self.centres[start(j) + a];
        }
        self.add_rows(j, occupied, &mut precision, &mut shift);
        shift.iter_mut().for_each(|x| *x += variate(rng));
        self.factor.backward(&mut shift);
        let components = occupied.iter_mut().map(|pair| &mut pair.0.coefficients);
        for coefficients in components.chain([&mut self.centres]) {
            for (b, shift) in coefficients[start(j)..].iter_mut().zip(&shift) {
                *b += shift;
            }
        }
        loading(&self.centres) + variate(rng) / of_loading.sqrt()
    }

    fn update_coefficients(
        &mut self,
        loadings: &[f64],
        components: &[&Component],
        rng: &mut Stream,
    ) {
        let count = components.len() as f64;
        let [mut members, mut centre_squares, mut spread_squares] = [[0.0; 3]; 3];
        for (j, loading) in loadings.iter().enumerate() {
            let total: f64 = components.iter().map(|c| c.precisions[j]).sum();
            for (position, at) in (start(j)..start(j + 1)).enumerate() {
                let kind = kind(position);
                let (of_centre, of_spread) =
                    (self.centre_precisions[kind], self.spread_precisions[kind]);
                let sum: f64 = components
                    .iter()
                    .map(|c| c.precisions[j] * c.coefficients[at])
                    .sum();
                let precision = of_centre + of_spread * total;
                let expected = loading * self.pattern[at];
                let centre = (of_centre * expected + of_spread * sum) / precision
                    + variate(rng) / (self.locals[at] * precision).sqrt();
                let departures = components
                    .iter()
                    .map(|c| c.precisions[j] * (c.coefficients[at] - centre).powi(2));
                let squares: f64 = departures.sum();
                let rate = DEGREES + of_centre * (centre - expected).powi(2) + of_spread * squares;
                let local = 2.0 * gamma(rng, (DEGREES + 1.0 + count) / 2.0) / rate;
                (self.centres[at], self.locals[at]) = (centre, local);
                members[kind] += 1.0;
                centre_squares[kind] += local * (centre - expected).powi(2);
                spread_squares[kind] += local * squares;
            }
        }
        // Each precision is exponential, with its scale squared as the rate.
        let mut precision = |scale: f64, terms: f64, squares: f64| {
            gamma(rng, 1.0 + terms / 2.0) / (scale * scale + squares / 2.0)
        };
        for kind in 0..3 {
            let terms = members[kind];
            self.centre_precisions[kind] = precision(CENTRE[kind], terms, centre_squares[kind]);
            self.spread_precisions[kind] =
                precision(SPREAD[kind], terms * count, spread_squares[kind]);
        }
    }

    fn update_variances(&mut self, components: &[&Component], rng: &mut Stream) {
        let count = components.len() as f64;
        // Σ log(x) - x, over each residual precision times its typical variance.
        let mut misfit = 0.0;
        for (j, variance) in self.variances.iter_mut().enumerate() {
            let total: f64 = components.iter().map(|c| c.precisions[j]).sum();
            let proposed = gamma(rng, 1.0 + count * self.shape) / (2.0 + self.shape * total);
            if proposed > LEAST_VARIANCE {
                *variance = proposed;
            }
            let product: f64 = components
                .iter()
                .map(|c| c.precisions[j] * *variance)
                .product();
            misfit += product.ln() - total * *variance;
        }
        let terms = count * self.variances.len() as f64;
        let fit = |shape: f64| terms * (shape * shape.ln() - libm::lgamma(shape)) + shape * misfit;
        let proposed = self.shape * (3.0 * variate(rng) / (2.0 + terms).sqrt()).exp();
        if proposed > SHAPES.0
            && proposed < SHAPES.1
            && accept(rng, fit(proposed) - fit(self.shape))
        {
            self.shape = proposed;
        }
    }
}
