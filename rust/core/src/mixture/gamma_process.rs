//! The points of a gamma process above a floor.

use rand::RngExt;

use crate::numeric::variates::{Stream, exponential, poisson};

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
    use crate::numeric::variates::stream;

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
