//! The density that a Hamiltonian chain samples.

/// A log density with its gradient. It may keep what it computed at the last position.
pub trait Target {
    /// The log density, up to a constant; None where there is none. Writes its gradient.
    ///
    /// For `Flow::Rotation` this is the density relative to the standard normal law.
    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Option<f64>;

    /// Writes the same gradient, for the steps inside a trajectory, which need no more.
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Option<()> {
        self.log_density(position, gradient).map(drop)
    }
}

/// A position, with what a `Target` gave there.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub position: Vec<f64>,
    pub log_density: f64,
    pub gradient: Vec<f64>,
}

impl Point {
    pub fn new(target: &mut impl Target, position: Vec<f64>) -> Option<Self> {
        let mut gradient = vec![0.0; position.len()];
        let log_density = target.log_density(&position, &mut gradient)?;
        log_density.is_finite().then_some(Self {
            position,
            log_density,
            gradient,
        })
    }
}

/// The largest gap between the gradient and central differences, over the gradient's largest entry.
///
/// Metropolis's rule turns a wrong gradient into mere slowness, so only this check can show one.
#[cfg(test)]
pub fn gradient_error(target: &mut impl Target, position: &[f64], step: f64) -> f64 {
    let mut at = |position| Point::new(target, position).expect("the density is positive here");
    let gradient = at(position.to_vec()).gradient;
    let gaps = gradient.iter().enumerate().map(|(k, slope)| {
        let [below, above] = [-step, step].map(|step| {
            let mut moved = position.to_vec();
            moved[k] += step;
            at(moved).log_density
        });
        ((above - below) / (2.0 * step) - slope).abs()
    });
    let largest = gradient
        .iter()
        .fold(f64::MIN_POSITIVE, |a, b| a.max(b.abs()));
    gaps.max_by(f64::total_cmp).unwrap_or(0.0) / largest
}
