//! Ratios of normalising constants, by Neal's "Annealed importance sampling".

use crate::parallel::Control;

/// A chain on a path of densities, from one that can be drawn from, at power 0, to the target at 1.
pub trait Tempered {
    /// The log density of the present state at the power `to`, less that at `from`.
    fn log_ratio(&mut self, from: f64, to: f64) -> f64;

    /// A move that keeps the law at this power.
    fn transition(&mut self, power: f64);
}

/// Powers from 0 to 1 in so many `stages`. An `exponent` above 1 makes the first ones short.
pub fn powers(stages: usize, exponent: f64) -> impl DoubleEndedIterator<Item = f64> {
    (0..=stages).map(move |stage| (stage as f64 / stages as f64).powf(exponent))
}

/// The log of an unbiased estimate of the normalising constant at the last of the `powers`, over
/// that at the first, whose law the chain must start in. The powers may rise or fall.
pub fn anneal(
    chain: &mut impl Tempered,
    powers: impl IntoIterator<Item = f64>,
    control: &Control,
) -> f64 {
    let mut powers = powers.into_iter();
    let (mut from, mut log_weight) = (powers.next().unwrap_or(0.0), 0.0);
    for to in powers.take_while(|_| !control.stopped()) {
        log_weight += chain.log_ratio(from, to);
        chain.transition(to);
        from = to;
    }
    log_weight
}
