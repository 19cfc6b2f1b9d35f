//! Random margins: draws that are expanded only where they are asked, and moves on them.

pub mod chain;
pub mod cuts;
pub mod descent;
pub mod layout;
pub mod measures;
pub mod surface;
pub mod twin;

use crate::random::{Stream, exponential, gamma};
use crate::weights::ln;

/// A finite logarithm, so that a chain that starts where the data are impossible is led out.
#[inline(always)]
fn log_density(density: f64) -> f64 {
    let bounded = if density > 1e-300 {
        density.min(1e300)
    } else {
        1e-300
    };
    ln(bounded)
}

/// A Gamma(`shape`, 1) variate. Most shapes are 0, 1 or tiny, and these take a short cut.
#[inline(always)]
fn gamma_variate(rng: &mut Stream, shape: f64) -> f64 {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::stream;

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
