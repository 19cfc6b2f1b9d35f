//! The standard normal law in one and two dimensions, for inner loops.

use std::f64::consts::{FRAC_1_SQRT_2, PI};
use std::sync::LazyLock;

use rand::RngExt;
use rand_distr::StandardNormal;

use crate::numeric::exp;
use crate::numeric::variates::{Stream, accept, exponential};

pub const LOG_ROOT_TWO_PI: f64 = 0.918_938_533_204_672_8;

/// The tail is tabulated this far, beyond which it is below 1e-32.
const TABULATED: f64 = 12.0;
const PER_UNIT: f64 = 64.0;

/// The coefficients of the cubic on [0, 1] with these values and slopes at its ends.
pub fn hermite(values: [f64; 2], slopes: [f64; 2]) -> [f64; 4] {
    let rise = values[1] - values[0];
    let cubic = slopes[0] + slopes[1] - 2.0 * rise;
    [values[0], slopes[0], rise - slopes[0] - cubic, cubic]
}

/// A cubic and its derivative at `t`.
#[inline(always)]
pub fn cubic([a, b, c, d]: [f64; 4], t: f64) -> (f64, f64) {
    (
        a + t * (b + t * (c + t * d)),
        b + t * (2.0 * c + t * 3.0 * d),
    )
}

static TAIL: LazyLock<Vec<[f64; 4]>> = LazyLock::new(|| {
    let piece = |i: usize| {
        let ends = [i as f64 / PER_UNIT, (i + 1) as f64 / PER_UNIT];
        hermite(ends.map(exact_tail), ends.map(|x| -density(x) / PER_UNIT))
    };
    (0..(TABULATED * PER_UNIT) as usize).map(piece).collect()
});

fn exact_tail(x: f64) -> f64 {
    libm::erfc(x * FRAC_1_SQRT_2) / 2.0
}

#[inline(always)]
pub fn log_density(x: f64) -> f64 {
    -0.5 * x * x - LOG_ROOT_TWO_PI
}

#[inline(always)]
pub fn density(x: f64) -> f64 {
    exp(log_density(x).max(-700.0))
}

/// The mass beyond `x` >= 0 and the density there, to 2e-10, and to six digits far out.
#[inline(always)]
pub fn tail(x: f64) -> (f64, f64) {
    if x < TABULATED {
        let piece = (x * PER_UNIT) as u32;
        let (mass, slope) = cubic(TAIL[piece as usize], x * PER_UNIT - f64::from(piece));
        (mass, -slope * PER_UNIT)
    } else if x < 37.0 {
        (exact_tail(x), density(x))
    } else {
        (0.0, 0.0)
    }
}

#[inline(always)]
pub fn cdf(x: f64) -> f64 {
    let beyond = tail(x.abs()).0;
    if x < 0.0 { beyond } else { 1.0 - beyond }
}

/// The interval, reflected if need be to lie mostly below 0, and the sign that undoes that.
#[inline(always)]
pub fn lowered(low: f64, high: f64) -> (f64, f64, f64) {
    if low > -high {
        (-high, -low, -1.0)
    } else {
        (low, high, 1.0)
    }
}

/// The mass of an interval, to relative accuracy in either tail.
#[inline(always)]
pub fn between(low: f64, high: f64) -> f64 {
    let (low, high, _) = lowered(low, high);
    (cdf(high) - cdf(low)).max(0.0)
}

/// The quantile at a level that is given as both `below` and `above` = 1 - `below`.
pub fn quantile(below: f64, above: f64) -> f64 {
    // Formula 26.2.23 of Abramowitz and Stegun has three digits; a Halley step trebles them.
    let level = below.min(above).max(1e-290);
    let t = (-2.0 * level.ln()).sqrt();
    let ratio = (2.515517 + t * (0.802853 + t * 0.010328))
        / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    let x = (t - ratio).max(0.0);
    let (mass, slope) = tail(x);
    let step = (mass - level) / slope;
    let x = x + step / (1.0 - 0.5 * x * step);
    if below < above { -x } else { x }
}

/// The point of an interval at the level that `score` has on the line, and the interval's mass.
pub fn squeezed(score: f64, low: f64, high: f64) -> (f64, f64) {
    let (low, high, sign) = lowered(low, high);
    let (start, mass) = (cdf(low), between(low, high));
    let below = start + mass * cdf(sign * score);
    let above = cdf(-high) + mass * cdf(-sign * score);
    (sign * quantile(below, above).max(low).min(high), mass)
}

#[inline(always)]
pub fn variate(rng: &mut Stream) -> f64 {
    rng.sample(StandardNormal)
}

/// A variate within an interval, by Robert, "Simulation of truncated normal variables".
pub fn truncated(rng: &mut Stream, low: f64, high: f64) -> f64 {
    let (low, high, sign) = lowered(low, high);
    let nearest = high.min(0.0);
    let short = (high - low) * (1.0 - nearest) < 2.0;
    loop {
        let (x, log_ratio) = if short {
            let x = low + (high - low) * rng.random::<f64>();
            (x, (nearest * nearest - x * x) / 2.0)
        } else if high > 0.0 {
            (variate(rng), 0.0)
        } else {
            let rate = ((high * high + 4.0).sqrt() - high) / 2.0;
            let x = high - exponential(rng) / rate;
            (x, -(x + rate).powi(2) / 2.0)
        };
        if !(x < low || x > high) && (log_ratio == 0.0 || x.is_nan() || accept(rng, log_ratio)) {
            return sign * x;
        }
    }
}

/// The nodes and weights of the Gauss-Legendre rule on [0, 1].
pub fn legendre<const N: usize>() -> ([f64; N], [f64; N]) {
    let roots: [(f64, f64); N] = std::array::from_fn(|i| {
        let (mut x, mut slope) = ((PI * (i as f64 + 0.75) / (N as f64 + 0.5)).cos(), 0.0);
        for _ in 0..6 {
            let (mut before, mut value) = (1.0, x);
            for n in (2..=N).map(|n| n as f64) {
                (before, value) = (
                    value,
                    ((2.0 * n - 1.0) * x * value - (n - 1.0) * before) / n,
                );
            }
            slope = N as f64 * (x * value - before) / (x * x - 1.0);
            x -= value / slope;
        }
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
    });
    (roots.map(|root| root.0), roots.map(|root| root.1))
}

/// P(X <= h, Y <= k) less its value under independence, for finite h and k.
///
/// This is the integral of the density over the correlation sin θ, taken in t = tan(θ / 2).
#[inline(always)]
pub fn orthant_excess<const N: usize>(
    h: f64,
    k: f64,
    rho: f64,
    rule: &([f64; N], [f64; N]),
) -> f64 {
    let end = rho / (1.0 + (1.0 - rho * rho).max(1e-14).sqrt());
    let terms: [f64; N] = std::array::from_fn(|i| {
        let t = end * rule.0[i];
        let (plus, minus) = (1.0 + t * t, 1.0 - t * t);
        let power = (2.0 * h * k * t - 0.5 * (h * h + k * k) * plus) * plus / (minus * minus);
        rule.1[i] * exp(power.max(-700.0)) / plus
    });
    terms.iter().sum::<f64>() * end / PI
}

/// The mass of the rectangle `x` × `y` under the bivariate law with correlation `rho`.
pub fn rectangle(x: (f64, f64), y: (f64, f64), rho: f64) -> f64 {
    static RULE: LazyLock<([f64; 20], [f64; 20])> = LazyLock::new(legendre);
    let ((a, b, x_sign), (c, d, y_sign)) = (lowered(x.0, x.1), lowered(y.0, y.1));
    let excess = |h: f64, k: f64| match h.abs().max(k.abs()) < 37.0 {
        true => orthant_excess(h, k, rho * x_sign * y_sign, &RULE),
        false => 0.0,
    };
    let dependent = excess(b, d) - excess(a, d) - excess(b, c) + excess(a, c);
    (between(a, b) * between(c, d) + dependent).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::variates::stream;

    #[test]
    fn the_quantile_undoes_the_cdf_in_both_tails() {
        for x in (-300..=300).map(|i| f64::from(i) * 0.1003) {
            assert!((cdf(-x.abs()) / exact_tail(x.abs()) - 1.0).abs() < 1e-5);
            assert!((quantile(cdf(x), cdf(-x)) - x).abs() < 1e-6);
        }
    }

    #[test]
    fn a_quadrant_has_sheppards_mass() {
        for rho in [-0.99_f64, -0.3, 0.6, 0.9999] {
            let mass = rectangle((0.0, f64::INFINITY), (0.0, f64::INFINITY), rho);
            assert!((mass - 0.25 - rho.asin() / (2.0 * PI)).abs() < 1e-10);
        }
    }

    #[test]
    fn truncated_variates_have_the_right_mean() {
        let (mut rng, size) = (stream(0), 20_000);
        for (low, high) in [
            (-0.3, 0.5),
            (-0.2, 50.0),
            (3.0, 50.0),
            (-6.0, -5.5),
            (1.0, 1.4),
        ] {
            let total: f64 = (0..size).map(|_| truncated(&mut rng, low, high)).sum();
            let mean = (density(low) - density(high)) / between(low, high);
            assert!((total / f64::from(size) - mean).abs() < 4.0 * 0.7 / f64::from(size).sqrt());
        }
    }
}
