//! Points of a draw's copula, each given the value of one variable.
//!
//! The given values are the same for all draws, and can lie as far in a tail as a question needs.
//! See Arbenz, Cambou and Hofert, "An importance sampling approach for copula models in insurance".

use multiversion::multiversion;

use super::dense::{Factor, inner};
use super::draw::Mixture;
use super::lanes::{Lanes, exp2};
use super::margin::{FINE, Terms};
use super::{NODES, normal};

/// The position of the term at `level` of the terms' law given `value`, by lane and then by vector.
#[multiversion(targets("x86_64+avx2+fma"))]
fn pick(terms: &Terms, value: f32, level: f32, sums: &mut [Lanes]) -> (usize, usize) {
    let mut totals = Lanes::default();
    for (sum, &[weight, mean, root]) in sums.iter_mut().zip(&terms.0) {
        let x = (mean - value) * root;
        totals =
            totals + weight * root * (x * x * (-0.5 * std::f32::consts::LOG2_E)).map(exp2::<true>);
        *sum = totals;
    }
    let (mut left, mut lane) = (level * totals.sum() as f32, 0);
    while lane < NODES - 1 && left > totals.0[lane] {
        (left, lane) = (left - totals.0[lane], lane + 1);
    }
    (
        lane,
        sums[..sums.len() - 1].partition_point(|sum| sum.0[lane] < left),
    )
}

/// For each row of `noise`, writes the normal scores and then the levels of a point. Its variable
/// in `given` takes that row's own noise as its score; `noise[0]` picks the term.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn given_one(mixture: &Mixture, given: &[usize], noise: &[f64], out: &mut [f64]) {
    let (width, size, count) = (mixture.width, mixture.variables(), mixture.components.len());
    let margins = mixture.margins(FINE);
    let mut innovations = vec![0.0; width];
    for j in 0..width {
        // Each vector is a component, with a scale in each lane but the last.
        let own = mixture.terms(j);
        let terms = Terms(
            own.chunks(NODES)
                .flat_map(|own| Terms::new(own).0)
                .collect(),
        );
        let order: Vec<usize> = [j]
            .into_iter()
            .chain((0..width).filter(|&l| l != j))
            .collect();
        let mut factors: Vec<Option<Factor>> = vec![None; count];
        let mut work = vec![Lanes::default(); count];
        for i in (0..given.len()).filter(|&i| given[i] == j) {
            let (noise, out) = (
                &noise[i * (size + 1)..][..size + 1],
                &mut out[i * size..][..size],
            );
            let value = margins[j].value(noise[1 + j]).0;
            let level = (normal::cdf(noise[0]) as f32).clamp(1e-7, 1.0 - 1e-5);
            let (scale, k) = pick(&terms, value as f32, level, &mut work);
            let w = mixture.scales[scale];
            let (component, root) = (&mixture.components[k], w.sqrt());
            let factor = factors[k].get_or_insert_with(|| component.factor(&order));
            let mean = |l: usize| component.mean[l] + (w - 1.0) * component.skew[l];
            innovations[0] = (value - mean(j)) / (root * factor.row(0)[0]);
            out[j] = noise[1 + j];
            for (a, &l) in order.iter().enumerate().skip(1) {
                innovations[a] = noise[1 + l];
                out[l] = margins[l].score(mean(l) + root * inner(factor.row(a), &innovations));
            }
            mixture.pick_levels(k, &noise[1 + width..], &mut out[width..]);
        }
    }
}
