//! The exponential and the logarithm, without branches or calls, so that loops vectorise.

/// e to a power between -700 and 700, in a form that vectorises.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    // Adding ROUND leaves the nearest integer in the low bits. ln 2 is split, so that its
    // multiples are exact.
    const ROUND: f64 = 1.5 * (1u64 << 52) as f64;
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let rounded = x * std::f64::consts::LOG2_E + ROUND;
    let r = x - (rounded - ROUND) * LN_2[0] - (rounded - ROUND) * LN_2[1];
    let (mut even, mut odd, mut factorial) = (0.0, 0.0, 39_916_800.0);
    for power in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        odd = odd * (r * r) + 1.0 / factorial;
        even = even * (r * r) + power / factorial;
        factorial /= power * (power - 1.0);
    }
    (even + odd * r) * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// The natural logarithm of a positive, normal number, in a form that vectorises.
///
/// Any other number gives a finite value of no meaning.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^e m with m within a factor √2 of 1, and log m = 2 artanh((m - 1) / (m + 1)).
    const HALF_ROOT: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    const SHIFT: f64 = (1u64 << 52) as f64;
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - HALF_ROOT);
    let e = f64::from_bits(SHIFT.to_bits() | bits >> 52) - (SHIFT + 1023.0);
    let m = f64::from_bits((bits & ((1 << 52) - 1)) + HALF_ROOT);
    let s = (m - 1.0) / (m + 1.0);
    // Paired terms make a shorter chain of dependent steps than Horner's rule.
    let (z, pair) = (s * s, |i: f64| 2.0 / i + 2.0 / (i + 2.0) * (s * s));
    let (z2, z4) = (z * z, (z * z) * (z * z));
    let high = (pair(9.0) + z2 * pair(13.0)) + z4 * pair(17.0);
    let series = (pair(1.0) + z2 * pair(5.0)) + z4 * high;
    e * std::f64::consts::LN_2 + s * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_is_right_to_rounding() {
        for x in (-3000..3000)
            .map(|i| 1.26_f64.powi(i))
            .chain([1.0 + 1e-12, 1.0 - 1e-9])
        {
            assert!(
                (ln(x) - x.ln()).abs() <= 3.0 * f64::EPSILON * x.ln().abs(),
                "at {x}"
            );
        }
    }

    #[test]
    fn the_exponential_is_accurate() {
        for x in (-7000..7000).map(|i| f64::from(i) * 0.0987) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 2e-14);
        }
    }
}
