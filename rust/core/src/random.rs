//! The random stream of every sampler, and the variates that they share.

use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, Gamma};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiny_shapes_have_the_right_mean_logarithm() {
        // The logarithm has mean and standard deviation close to -1/shape and 1/shape.
        let (mut rng, size) = (stream(0), 10_000);
        let total: f64 = (0..size).map(|_| log_gamma_variate(&mut rng, 1e-4)).sum();
        assert!((total / f64::from(size) + 1e4).abs() < 4.0 * 1e4 / 100.0);
    }
}
