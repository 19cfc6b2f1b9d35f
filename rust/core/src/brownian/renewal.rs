//! The sign of a Brownian path as a hidden Markov chain, which can be drawn whole.
//!
//! Excursions from 0 have fair, independent signs, and Itô's measure gives their lengths a tail
//! proportional to x^(-1/2). That is a mixture of exponentials, with weight λ^(1/2) on each step
//! of log λ. Taking the rate λ of the current excursion as a hidden state makes the sign Markov.

use rand::RngExt;

use crate::numeric::exp;
use crate::numeric::variates::Stream;

/// Rates from 0.02 upward by factors of 4, after one for all the slower; the tail errs by 0.2%.
const RATES: usize = 16;

type ByRate = [f32; RATES];

/// On the way into one cell: the probability that an excursion ends, and the law of a new one.
struct Transition {
    ends: ByRate,
    /// Of either sign, so that these sum to one half.
    births: ByRate,
    /// The probability that a new one has a given sign and ends on the way into the next cell.
    brief: f32,
}

pub struct Renewal {
    transitions: Vec<Transition>,
    /// The likelihood of either sign in each cell; the greater is 1.
    emissions: Vec<[f32; 2]>,
    /// The filtered weights of each cell by sign and rate, and the weight of all that end next.
    weights: Vec<[ByRate; 2]>,
    ending: Vec<f32>,
}

impl Renewal {
    /// `times` are the origin and then the node of each cell.
    pub fn new(times: &[f64]) -> Self {
        let cells = times.len() - 1;
        let rates: [(f64, f64); RATES] = std::array::from_fn(|k| match k as i32 {
            0 => (0.02 / 7.0, 1.0),
            k => (0.02 * 4f64.powi(k - 1), 2f64.powi(k - 1)),
        });
        let transitions = times.windows(2).map(|pair| {
            let ends = rates.map(|(rate, _)| -(rate * (pair[0] - pair[1])).exp_m1());
            let births: [f64; RATES] = std::array::from_fn(|k| ends[k] * rates[k].1 / rates[k].0);
            let total = 2.0 * births.iter().sum::<f64>();
            Transition {
                ends: ends.map(|p| p as f32),
                births: births.map(|p| (p / total) as f32),
                brief: 0.0,
            }
        });
        // The end of time ends every excursion.
        let last = Transition {
            ends: [1.0; RATES],
            births: [0.0; RATES],
            brief: 0.0,
        };
        let mut transitions: Vec<_> = transitions.chain([last]).collect();
        for cell in 0..cells {
            let ends = transitions[cell + 1].ends;
            transitions[cell].brief = transitions[cell]
                .births
                .iter()
                .zip(ends)
                .map(|(a, b)| a * b)
                .sum();
        }
        Self {
            transitions,
            emissions: vec![[0.0; 2]; cells],
            weights: vec![[[0.0; RATES]; 2]; cells],
            ending: vec![0.0; cells],
        }
    }

    /// Weighs the prior by exp(Σ `gains[cell]`) over the positive cells; returns the log total.
    /// Only with `keep` can that law be drawn from.
    pub fn weigh(&mut self, gains: &[f64], keep: bool) -> f64 {
        let kept = if keep { gains.len() } else { 0 };
        emit(gains, &mut self.emissions)
            + filter(
                &self.transitions,
                &self.emissions,
                &mut self.weights[..kept],
                &mut self.ending,
            )
    }

    /// Draws `levels` from the law that was weighed last.
    pub fn draw(&self, levels: &mut [u16], rng: &mut Stream) {
        let mut end = levels.len();
        while end > 0 {
            let (sign, rate) = choose(&self.weights[end - 1], &self.transitions[end].ends, rng);
            // Go back until the probability of a still older excursion falls below a threshold.
            let (threshold, mut older, mut start) = (rng.random::<f64>(), 1.0, end - 1);
            while start > 0 {
                let Transition { ends, births, .. } = &self.transitions[start];
                let kept = f64::from(self.weights[start - 1][sign][rate] * (1.0 - ends[rate]));
                older *= kept / (kept + f64::from(self.ending[start - 1] * births[rate]));
                if older <= threshold {
                    break;
                }
                start -= 1;
            }
            levels[start..end].fill([0, u16::MAX][sign]);
            end = start;
        }
    }
}

/// Returns the logarithm of the factor that it leaves out.
#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
fn emit(gains: &[f64], emissions: &mut [[f32; 2]]) -> f64 {
    for (emission, &gain) in emissions.iter_mut().zip(gains) {
        let less = exp(if gain.abs() < 30.0 {
            -gain.abs()
        } else {
            -30.0
        }) as f32;
        emission[0] = if gain > 0.0 { less } else { 1.0 };
        emission[1] = if gain > 0.0 { 1.0 } else { less };
    }
    let (fours, rest) = gains.as_chunks::<4>();
    let mut sums = [rest.iter().map(|gain| gain.max(0.0)).sum(), 0.0, 0.0, 0.0];
    for four in fours {
        for (sum, &gain) in sums.iter_mut().zip(four) {
            *sum += if gain > 0.0 { gain } else { 0.0 };
        }
    }
    sums.iter().sum()
}

#[inline(always)]
fn total(mut terms: ByRate) -> f32 {
    for half in [8, 4, 2, 1] {
        for k in 0..half {
            terms[k] += terms[k + half];
        }
    }
    terms[0]
}

#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
fn filter(
    transitions: &[Transition],
    emissions: &[[f32; 2]],
    weights: &mut [[ByRate; 2]],
    ending: &mut [f32],
) -> f64 {
    let (mut now, mut born, mut scale) = ([[0.0f32; RATES]; 2], 1.0, 1.0);
    for (cell, (pair, emission)) in transitions.windows(2).zip(emissions).enumerate() {
        let (factors, mut terms) = ([emission[0] * scale, emission[1] * scale], [0.0; RATES]);
        for k in 0..RATES {
            let (keeps, fresh) = (1.0 - pair[0].ends[k], born * pair[0].births[k]);
            let kept = [
                now[0][k] * (keeps * factors[0]),
                now[1][k] * (keeps * factors[1]),
            ];
            terms[k] = (kept[0] + kept[1]) * pair[1].ends[k];
            now[0][k] = kept[0] + fresh * factors[0];
            now[1][k] = kept[1] + fresh * factors[1];
        }
        // The newborn are summed apart, so that the slow sum across rates need not wait for them.
        let next = total(terms) + born * ((factors[0] + factors[1]) * pair[0].brief);
        scale = if cell % 4 == 0 { 1.0 / born } else { 1.0 };
        (ending[cell], born) = (next, next);
        if let Some(kept) = weights.get_mut(cell) {
            *kept = now;
        }
    }
    // Each fourth cell divided the next by the weight that had ended before it.
    let (mut log, mut product) = (0.0, f64::from(born));
    for &divisor in ending[..ending.len() - 2].iter().skip(3).step_by(4) {
        product *= f64::from(divisor);
        if !(1e-200..1e200).contains(&product) {
            (log, product) = (log + product.ln(), 1.0);
        }
    }
    log + product.ln()
}

/// A sign and a rate, in proportion to `weights` times `ends`.
fn choose(weights: &[ByRate; 2], ends: &ByRate, rng: &mut Stream) -> (usize, usize) {
    let (mut sums, mut sum) = ([0.0; 2 * RATES], 0.0);
    for (k, (upto, weight)) in sums.iter_mut().zip(weights.as_flattened()).enumerate() {
        sum += weight * ends[k % RATES];
        *upto = sum;
    }
    let level = sum * rng.random::<f32>();
    let state = sums[..2 * RATES - 1]
        .iter()
        .filter(|&&upto| upto <= level)
        .count();
    (state / RATES, state % RATES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::brownian::grid::Grid;
    use crate::numeric::variates::stream;

    #[test]
    fn signs_agree_as_often_as_the_arcsine_law_says() {
        let (grid, size) = (Grid { cells: 256 }, 20_000);
        let times: Vec<_> = (0..=256).map(|node| grid.edge(node)).collect();
        let (mut renewal, mut levels, mut rng) = (Renewal::new(&times), [0; 256], stream(0));
        let pairs = [(20, 255), (128, 255), (180, 200)];
        let mut agreed = [0.0; 3];
        assert!(renewal.weigh(&[0.0; 256], true).abs() < 1e-4);
        for _ in 0..size {
            renewal.draw(&mut levels, &mut rng);
            for (share, (s, t)) in agreed.iter_mut().zip(pairs) {
                *share += f64::from(levels[s] == levels[t]) / f64::from(size);
            }
        }
        for (share, (s, t)) in agreed.into_iter().zip(pairs) {
            let exact = 0.5 + (times[s + 1] / times[t + 1]).sqrt().asin() / std::f64::consts::PI;
            assert!(
                (share - exact).abs() < 4.0 * 0.5 / f64::from(size).sqrt(),
                "{share} {exact}"
            );
        }
    }
}
