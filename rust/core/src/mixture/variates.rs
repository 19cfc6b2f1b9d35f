//! The random variates of the inner loops.

use rand::RngExt;
use rand_distr::{Binomial, Poisson};

use crate::random::{Stream, exponential};

/// A uniform index, whose bias is at most `length` / 2⁶⁴.
#[inline(always)]
pub fn below(rng: &mut Stream, length: usize) -> usize {
    ((u128::from(rng.random::<u64>()) * length as u128) >> 64) as usize
}

#[inline(always)]
pub fn shuffle<T>(rng: &mut Stream, items: &mut [T]) {
    // A local copy of the stream stays in registers.
    let mut local = rng.clone();
    for i in (1..items.len()).rev() {
        items.swap(i, below(&mut local, i + 1));
    }
    *rng = local;
}

pub fn poisson(rng: &mut Stream, mean: f64) -> usize {
    Poisson::new(mean).map_or(0, |law| rng.sample(law) as usize)
}

/// How many of `trials` fall in `part` of `whole`.
#[inline(always)]
pub fn binomial(rng: &mut Stream, trials: f64, part: f64, whole: f64) -> f64 {
    // (1 - p)ⁿ ≥ 1 - np, so most calls end without a division or a power.
    let u: f64 = rng.random();
    if u * whole >= trials * part {
        0.0
    } else {
        inverted_binomial(rng, trials, (part / whole).min(1.0), u)
    }
}

/// The rest of `binomial`, for `u` below the mean: `1 - u` is the level to invert, unless the mean is large.
#[inline]
pub fn inverted_binomial(rng: &mut Stream, trials: f64, p: f64, u: f64) -> f64 {
    if trials == 1.0 {
        return 1.0;
    }
    let rare = p.min(1.0 - p);
    // A mean of 1 or more always comes here, so `u` may then be dropped or reflected.
    if trials * rare > 16.0 {
        return rng.sample(Binomial::new(trials as u64, p).expect("p is a probability")) as f64;
    }
    let mut term = if trials < 16.0 {
        let (mut power, mut square) = (1.0, 1.0 - rare);
        for bit in 0..4 {
            power *= [1.0, square][trials as usize >> bit & 1];
            square *= square;
        }
        power
    } else {
        (trials * (-rare).ln_1p()).exp()
    };
    let (odds, mut level, mut count) = (rare / (1.0 - rare), 1.0 - u, 0.0);
    while level > term && count < trials && term > 0.0 {
        level -= term;
        term *= odds * (trials - count) / (count + 1.0);
        count += 1.0;
    }
    if p > 0.5 { trials - count } else { count }
}

/// The points above `floor` of a Poisson process of intensity `alpha` exp(-g) / g; `floor` < 1.
pub fn gamma_process(
    rng: &mut Stream,
    alpha: f64,
    floor: f64,
    mut emit: impl FnMut(&mut Stream, f64),
) {
    // The intensity is thinned from alpha / g below 1, and from alpha exp(-g) above it.
    let span = -floor.ln();
    for _ in 0..poisson(rng, alpha * span) {
        let g = floor * (span * rng.random::<f64>()).exp();
        if exponential(rng) > g {
            emit(rng, g);
        }
    }
    for _ in 0..poisson(rng, alpha / std::f64::consts::E) {
        let g = 1.0 + exponential(rng);
        if rng.random::<f64>() * g < 1.0 {
            emit(rng, g);
        }
    }
}

/// The exponential integral E₁(x) for x up to 1: the mean number of such points above x, over alpha.
pub fn points_above(x: f64) -> f64 {
    const EULER: f64 = 0.577_215_664_901_532_9;
    let (mut total, mut term) = (-EULER - x.ln(), -1.0);
    for i in (1..18).map(f64::from) {
        term *= -x / i;
        total += term / i;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::stream;

    #[test]
    fn binomials_have_their_mean_and_variance_on_every_path() {
        let (mut rng, size) = (stream(0), 40_000.0);
        for trials in [1.0, 2.0, 9.0, 100.0, 1e7] {
            for p in [1e-7, 0.02, 0.3, 0.6, 0.97, 1.0] {
                let (mean, variance) = (trials * p, trials * p * (1.0 - p));
                let draws = (0..size as usize).map(|_| binomial(&mut rng, trials, 2.0 * p, 2.0));
                let (sum, squares) = draws.fold((0.0, 0.0), |(s, q), x| {
                    (s + x - mean, q + (x - mean).powi(2))
                });
                assert!(
                    sum.abs() <= 5.0 * (size * variance).sqrt() + 1.0,
                    "{trials}, {p}"
                );
                let error = (size * (2.0 * variance * variance + variance)).sqrt();
                assert!(
                    (squares - size * variance).abs() <= 5.0 * error + 1.0,
                    "{trials}, {p}"
                );
            }
        }
    }

    #[test]
    fn the_gamma_process_has_its_mean_count_and_total() {
        let (mut count, mut total) = (0.0, 0.0);
        gamma_process(&mut stream(0), 1e5, 0.1, |_, g| {
            (count, total) = (count + 1.0, total + g)
        });
        assert!((points_above(0.1) - 1.822_923_958_419_39).abs() < 1e-12);
        assert!((count - 1e5 * points_above(0.1)).abs() < 5.0 * 430.0);
        assert!((total - 1e5 * (-0.1f64).exp()).abs() < 5.0 * 320.0);
    }
}
