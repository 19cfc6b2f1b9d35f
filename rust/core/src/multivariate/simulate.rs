//! Points of a draw's copula, each given the value of one variable.
//!
//! The given values are the same for all draws, and can lie as far in a tail as a question needs.
//! See Arbenz, Cambou and Hofert, "An importance sampling approach for copula models in insurance".

use multiversion::multiversion;

use super::assign::exp32;
use super::dense::{Factor, inner};
use super::draw::Mixture;
use super::margin::FINE;
use super::{NODES, normal};

const LANES: usize = 8;

/// The terms of one variable, by scale and then by component, padded to whole vectors.
struct Terms {
    offsets: Vec<f32>,
    means: Vec<f32>,
    roots: Vec<f32>,
}

impl Terms {
    fn new(mixture: &Mixture, j: usize) -> Self {
        let (terms, count) = (mixture.terms(j), mixture.components.len());
        let column = |of: fn(super::margin::Term) -> f64, padding: f32| {
            let own = (0..terms.len()).map(|at| of(terms[at % count * NODES + at / count]) as f32);
            let mut column: Vec<f32> = own.collect();
            column.resize(terms.len().next_multiple_of(LANES), padding);
            column
        };
        Self {
            offsets: column(|term| (term.weight / term.sd).ln(), -1e30),
            means: column(|term| term.mean, 0.0),
            roots: column(|term| (2.0_f64.sqrt() * term.sd).recip(), 0.0),
        }
    }

    /// The position of the term at `level` of their law given `value`.
    #[inline(always)]
    fn pick(&self, value: f32, level: f32, work: &mut [f32]) -> usize {
        for (((fit, offset), mean), root) in work
            .iter_mut()
            .zip(&self.offsets)
            .zip(&self.means)
            .zip(&self.roots)
        {
            *fit = offset - ((value - mean) * root).powi(2);
        }
        let vectors = work.as_chunks_mut::<LANES>().0;
        let larger = |a: f32, b: f32| if a > b { a } else { b };
        let tops = vectors.iter().fold([f32::MIN; LANES], |top, fits| {
            std::array::from_fn(|i| larger(top[i], fits[i]))
        });
        let (top, mut totals) = (tops.into_iter().fold(f32::MIN, larger), [0.0; LANES]);
        for fits in vectors.iter_mut() {
            for i in 0..LANES {
                fits[i] = exp32(fits[i] - top);
                totals[i] += fits[i];
            }
        }
        let mut left = level * totals.iter().sum::<f32>();
        let passed = work.iter().take_while(|&fit| {
            left -= fit;
            left > 0.0
        });
        passed.count()
    }
}

/// For each row of `noise`, writes the normal scores and then the levels of a point. Its variable
/// in `given` takes that row's own noise as its score; `noise[0]` picks the term.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn given_one(mixture: &Mixture, given: &[usize], noise: &[f64], out: &mut [f64]) {
    let (width, size, count) = (mixture.width, mixture.variables(), mixture.components.len());
    let margins = mixture.margins(FINE);
    let mut innovations = vec![0.0; width];
    for j in 0..width {
        let terms = Terms::new(mixture, j);
        let order: Vec<usize> = [j]
            .into_iter()
            .chain((0..width).filter(|&l| l != j))
            .collect();
        let mut factors: Vec<Option<Factor>> = vec![None; count];
        let mut work = terms.means.clone();
        for i in (0..given.len()).filter(|&i| given[i] == j) {
            let (noise, out) = (
                &noise[i * (size + 1)..][..size + 1],
                &mut out[i * size..][..size],
            );
            let value = margins[j].value(noise[1 + j]).0;
            let level = (normal::cdf(noise[0]) as f32).clamp(1e-7, 1.0 - 1e-5);
            let position = terms
                .pick(value as f32, level, &mut work)
                .min(count * NODES - 1);
            let (k, w) = (position % count, mixture.scales[position / count]);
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
