//! The random stream of every sampler, and the variates that they share.
//!
//! Saved draws are expanded again from their seeds, so what a variate takes from its stream is fixed.

use rand::{RngExt, SeedableRng};
use rand_distr::{Binomial, Exp1, Gamma, Poisson, StandardNormal};

/// A named algorithm, so that a stored seed gives the same stream on every platform.
pub type Stream = rand::rngs::Xoshiro256PlusPlus;

/// One stream for each chain or draw, never for each thread.
pub fn stream(seed: u64) -> Stream {
    Stream::seed_from_u64(seed)
}

#[inline(always)]
pub fn exponential(rng: &mut Stream) -> f64 {
    rng.sample(Exp1)
}

/// Metropolis' rule. A ratio of NaN is refused.
#[inline(always)]
pub fn accept(rng: &mut Stream, log_ratio: f64) -> bool {
    log_ratio + exponential(rng) > 0.0
}

/// A Gamma(`shape`, 1) variate, which may underflow to 0 for a tiny shape.
#[inline]
pub fn gamma(rng: &mut Stream, shape: f64) -> f64 {
    rng.sample(Gamma::new(shape, 1.0).expect("shapes are positive"))
}

/// The logarithm of a Gamma(`shape`, 1) variate; a shape of 0 gives minus infinity.
///
/// The variate itself underflows to 0 in most draws at shape 1e-4.
pub fn log_gamma_variate(rng: &mut Stream, shape: f64) -> f64 {
    debug_assert!(shape >= 0.0 && shape.is_finite());
    let small = shape < 1.0;
    let log = gamma(rng, shape + f64::from(small)).ln();
    if small {
        log - exponential(rng) / shape
    } else {
        log
    }
}

/// A Gamma(`shape`, 1) variate. Most shapes are 0, 1 or tiny, and these take a short cut.
#[inline(always)]
pub fn gamma_variate(rng: &mut Stream, shape: f64) -> f64 {
    if shape <= 0.0 {
        return 0.0;
    }
    if shape > 1.0 {
        return gamma(rng, shape);
    }
    let exponential = exponential(rng);
    if shape == 1.0 {
        exponential
    } else if exponential > 700.0 * shape {
        0.0
    } else {
        gamma(rng, shape + 1.0) * (-exponential / shape).exp()
    }
}

/// A Beta(`a`, `b`) variate and its complement, each to relative accuracy. One shape may be 0.
#[inline(always)]
pub fn beta_shares(rng: &mut Stream, a: f64, b: f64) -> (f64, f64) {
    if a <= 0.0 || b <= 0.0 {
        return if b <= 0.0 { (1.0, 0.0) } else { (0.0, 1.0) };
    }
    // Gamma(a) is Gamma(a + 1) exp(-E / a); only the ratio of the two factors is needed.
    let mut decay = |shape: f64| match shape < 1.0 {
        true => exponential(rng) / shape.max(1e-300),
        false => 0.0,
    };
    let log_ratio = decay(b) - decay(a);
    if log_ratio.abs() > 700.0 {
        return if log_ratio > 0.0 {
            (1.0, 0.0)
        } else {
            (0.0, 1.0)
        };
    }
    let mut gamma = |shape: f64| gamma_variate(rng, if shape < 1.0 { shape + 1.0 } else { shape });
    let (mut left, mut right) = (gamma(a), gamma(b));
    if log_ratio < 0.0 {
        left *= log_ratio.exp();
    } else if log_ratio > 0.0 {
        right *= (-log_ratio).exp();
    }
    let scale = 1.0 / (left + right);
    (left * scale, right * scale)
}

/// Independent standard normal variates.
pub fn normals(rng: &mut Stream, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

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

#[cfg(test)]
mod tests {
    use super::*;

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
    fn tiny_shapes_have_the_right_mean_logarithm() {
        // The logarithm has mean and standard deviation close to -1/shape and 1/shape.
        let (mut rng, size) = (stream(0), 10_000);
        let total: f64 = (0..size).map(|_| log_gamma_variate(&mut rng, 1e-4)).sum();
        assert!((total / f64::from(size) + 1e4).abs() < 4.0 * 1e4 / 100.0);
    }

    #[test]
    fn shares_have_the_moments_of_a_beta_law() {
        let (mut rng, size) = (stream(0), 40_000);
        for (a, b) in [(1e-6, 3e-6), (0.3, 2.0), (1.0, 1.0), (50.0, 0.9)] {
            let squares: f64 = (0..size)
                .map(|_| beta_shares(&mut rng, a, b).0.powi(2))
                .sum();
            let expected = a * (a + 1.0) / ((a + b) * (a + b + 1.0));
            assert!((squares / f64::from(size) - expected).abs() < 4.0 * 0.5 / 200.0);
        }
    }
}
