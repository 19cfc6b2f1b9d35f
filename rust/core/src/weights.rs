//! Log-likelihoods of many tables of masses at once.

use multiversion::multiversion;

use crate::parallel;

/// The natural logarithm of a positive, normal number, in a form that vectorises.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    // x = 2^e m with m within a factor √2 of 1, and log m = 2 artanh((m - 1) / (m + 1)).
    const HALF_ROOT: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    const SHIFT: f64 = (1u64 << 52) as f64;
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - HALF_ROOT);
    let e = f64::from_bits(SHIFT.to_bits() | bits >> 52) - (SHIFT + 1023.0);
    let m = f64::from_bits((bits & ((1 << 52) - 1)) + HALF_ROOT);
    let s = (m - 1.0) / (m + 1.0);
    let series = (0..9).rev().fold(2.0 / 19.0, |total, i| {
        total * (s * s) + 2.0 / f64::from(2 * i + 1)
    });
    e * std::f64::consts::LN_2 + s * series
}

/// Writes Σ counts × log(mass) for each table in `masses`, with 0 log 0 = 0.
pub fn log_likelihoods(masses: &[f64], counts: &[f64], threads: usize, out: &mut [f64]) {
    let step = ((1 << 16) / counts.len()).max(1);
    let tasks = masses.chunks(step * counts.len()).zip(out.chunks_mut(step));
    parallel::map(tasks, threads, |(masses, out)| {
        for (masses, out) in masses.chunks_exact(counts.len()).zip(out) {
            *out = one(masses, counts);
        }
    });
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn one(masses: &[f64], counts: &[f64]) -> f64 {
    let seen = masses.iter().zip(counts).filter(|(_, n)| **n > 0.0);
    seen.map(|(mass, n)| n * mass.ln()).sum()
}
