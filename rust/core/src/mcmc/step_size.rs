//! The tuning of a step to a rate of acceptance.

/// The gain after t adaptations is `GAIN / (t + DELAY)^DECAY`.
const GAIN: f64 = 2.5;
const DELAY: f64 = 6.0;
const DECAY: f64 = 0.75;
const SHORTEST: f64 = 1e-6;

/// The step of a Hamiltonian move or of a random walk, whose logarithm follows the recursion of
/// Robbins and Monro (Andrieu and Thoms, "A tutorial on adaptive MCMC", algorithm 4).
#[derive(Clone, Copy, Debug)]
pub struct StepSize {
    pub value: f64,
    acceptance: f64,
    longest: f64,
    adaptations: f64,
}

impl StepSize {
    /// Starts at `value`, and seeks this mean `acceptance` with steps up to `longest`.
    pub fn new(value: f64, acceptance: f64, longest: f64) -> Self {
        Self {
            value,
            acceptance,
            longest,
            adaptations: 0.0,
        }
    }

    /// Takes in one move's probability of acceptance. Only a warm-up may call this.
    pub fn adapt(&mut self, acceptance: f64) {
        self.adaptations += 1.0;
        let gain = GAIN / (self.adaptations + DELAY).powf(DECAY);
        let factor = (gain * (acceptance - self.acceptance)).exp();
        self.value = (self.value * factor).clamp(SHORTEST, self.longest);
    }
}
