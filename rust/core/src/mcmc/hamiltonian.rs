//! Hamiltonian Monte Carlo with a unit mass matrix, in coordinates that the target has whitened.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::target::{Point, Target};
use crate::numeric::variates::{Stream, normals};
use crate::numeric::{add_scaled, dot};

/// A trajectory whose energy rises by more than this has diverged.
const DIVERGENCE: f64 = 1000.0;

/// The part of the motion that is followed exactly, between kicks by the target's gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    /// Free flight, which makes the integrator the plain leapfrog.
    Straight,
    /// The motion under a standard normal law, so that only the target's departure from that law
    /// limits the step (Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte Carlo").
    /// Steps that add up to a right angle give independent draws of that law.
    Rotation,
}

/// The settings of one trajectory.
#[derive(Clone, Copy, Debug)]
pub struct Hamiltonian {
    pub flow: Flow,
    pub step: f64,
    /// The number of steps, at least 1.
    pub steps: usize,
    /// What the target's log density is multiplied by: 1, unless it is being annealed.
    pub power: f64,
}

/// The outcome of one trajectory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    /// Metropolis's probability of moving.
    pub acceptance: f64,
    /// If so, the target's last evaluation was `Target::log_density` at the new point.
    pub accepted: bool,
    /// Whether the energy ran away, or the trajectory left the region where there is a density.
    pub divergent: bool,
}

/// What a chain of short trajectories carries from each to the next, so that together they act as
/// a long one (Horowitz, "A generalized guided Monte Carlo algorithm").
#[derive(Clone, Debug)]
pub struct Momentum {
    values: Vec<f64>,
    /// Its size is the uniform variable of Metropolis's rule. It drifts, so that rejections, which
    /// turn the chain back, come in runs (Neal, "Non-reversibly updating a uniform [0,1] value for
    /// Metropolis accept/reject decisions").
    uniform: f64,
}

impl Momentum {
    pub fn new(rng: &mut Stream, dimension: usize) -> Self {
        Self {
            values: normals(rng, dimension),
            uniform: rng.random_range(-1.0..1.0),
        }
    }

    /// Mixes in fresh noise, leaving a correlation of `kept` with the values before.
    pub fn refresh(&mut self, kept: f64, rng: &mut Stream) {
        let fresh = (1.0 - kept * kept).sqrt();
        for value in &mut self.values {
            *value = kept * *value + fresh * rng.sample::<f64, _>(StandardNormal);
        }
        self.uniform = (self.uniform + 1.0 + (1.0 - kept) / 3.0) % 2.0 - 1.0;
    }
}

impl Hamiltonian {
    /// Draws a momentum, follows the trajectory, and moves `point` to its end or leaves it.
    pub fn transition(
        &self,
        target: &mut impl Target,
        point: &mut Point,
        rng: &mut Stream,
    ) -> Transition {
        self.resume(target, point, &mut Momentum::new(rng, point.position.len()))
    }

    /// The same from a given momentum, which goes on with the point, or is reversed if that stays.
    pub fn resume(
        &self,
        target: &mut impl Target,
        point: &mut Point,
        momentum: &mut Momentum,
    ) -> Transition {
        let (mut end, mut values) = (point.clone(), momentum.values.clone());
        let start = self.energy(point, &values);
        let ratio = self
            .integrate(target, &mut end, &mut values)
            .map(|()| self.energy(&end, &values) - start)
            .filter(|error| error.is_finite() && *error < DIVERGENCE)
            .map(|error| (-error).exp());
        let accepted = ratio.filter(|ratio| momentum.uniform.abs() < *ratio);
        if let Some(ratio) = accepted {
            (*point, momentum.values) = (end, values);
            momentum.uniform /= ratio;
        } else {
            momentum.values.iter_mut().for_each(|p| *p = -*p);
        }
        Transition {
            acceptance: ratio.map_or(0.0, |ratio| ratio.min(1.0)),
            accepted: accepted.is_some(),
            divergent: ratio.is_none(),
        }
    }

    fn energy(&self, point: &Point, momentum: &[f64]) -> f64 {
        let normal = match self.flow {
            Flow::Straight => 0.0,
            Flow::Rotation => dot(&point.position, &point.position),
        };
        0.5 * (dot(momentum, momentum) + normal) - self.power * point.log_density
    }

    /// None if the trajectory breaks down on the way.
    fn integrate(
        &self,
        target: &mut impl Target,
        point: &mut Point,
        momentum: &mut [f64],
    ) -> Option<()> {
        let (kick, (sin, cos)) = (self.power * self.step, self.step.sin_cos());
        // A momentum has a square of about its dimension, all along a sound trajectory.
        let runaway = 4.0 * (DIVERGENCE + momentum.len() as f64);
        add_scaled(momentum, kick / 2.0, &point.gradient);
        for left in (0..self.steps).rev() {
            match self.flow {
                Flow::Straight => add_scaled(&mut point.position, self.step, momentum),
                Flow::Rotation => {
                    for (x, p) in point.position.iter_mut().zip(&mut *momentum) {
                        (*x, *p) = (cos * *x + sin * *p, cos * *p - sin * *x);
                    }
                }
            }
            if left == 0 {
                point.log_density = target.log_density(&point.position, &mut point.gradient)?;
                add_scaled(momentum, kick / 2.0, &point.gradient);
            } else {
                target.gradient(&point.position, &mut point.gradient)?;
                add_scaled(momentum, kick, &point.gradient);
                (dot(momentum, momentum) < runaway).then_some(())?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mcmc::{StepSize, Tempered, anneal, gradient_error, powers};
    use crate::numeric::variates::stream;
    use crate::parallel::Control;

    /// Independent logarithms of Gamma(3) variables, whose exponentials have mean 3.
    struct LogGamma(Flow);

    impl Target for LogGamma {
        fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Option<f64> {
            let normal = f64::from(self.0 == Flow::Rotation);
            let terms = position.iter().zip(gradient).map(|(x, slope)| {
                *slope = 3.0 - x.exp() + normal * x;
                3.0 * x - x.exp() + normal * x * x / 2.0
            });
            Some(terms.sum())
        }
    }

    fn moves(flow: Flow, step: f64, power: f64) -> Hamiltonian {
        Hamiltonian {
            flow,
            step,
            steps: 2,
            power,
        }
    }

    #[test]
    fn both_flows_keep_the_target_and_reach_the_wanted_acceptance() {
        for flow in [Flow::Straight, Flow::Rotation] {
            let (mut target, mut rng) = (LogGamma(flow), stream(0));
            assert!(gradient_error(&mut target, &[0.3, -1.0], 1e-5) < 1e-8);
            let mut point = Point::new(&mut target, vec![0.0; 4]).unwrap();
            let (mut step, mut total, mut rate) = (StepSize::new(0.05, 0.8, 1.5), 0.0, 0.0);
            for sweep in 0..22_000 {
                let outcome =
                    moves(flow, step.value, 1.0).transition(&mut target, &mut point, &mut rng);
                if sweep < 2000 {
                    step.adapt(outcome.acceptance);
                } else {
                    total += point.position[0].exp() / 20_000.0;
                    rate += f64::from(outcome.accepted) / 20_000.0;
                }
            }
            // The standard deviation is √3, and at least a quarter of the draws are effective.
            assert!(
                (total - 3.0).abs() < 4.0 * (3.0_f64 / 5000.0).sqrt(),
                "{total}"
            );
            assert!((rate - 0.8).abs() < 0.05, "{rate}");
        }
    }

    #[test]
    fn a_kept_momentum_keeps_the_target() {
        let (mut target, mut rng) = (LogGamma(Flow::Rotation), stream(0));
        let mut point = Point::new(&mut target, vec![0.0; 4]).unwrap();
        let mut momentum = Momentum::new(&mut rng, 4);
        let total: f64 = (0..80_000)
            .map(|_| {
                momentum.refresh(0.8, &mut rng);
                moves(Flow::Rotation, 0.6, 1.0).resume(&mut target, &mut point, &mut momentum);
                point.position[0].exp() / 80_000.0
            })
            .sum();
        assert!(
            (total - 3.0).abs() < 4.0 * (3.0_f64 / 20_000.0).sqrt(),
            "{total}"
        );
    }

    #[test]
    fn a_step_that_is_far_too_long_diverges() {
        let mut target = LogGamma(Flow::Straight);
        let mut point = Point::new(&mut target, vec![0.0; 4]).unwrap();
        let outcome =
            moves(Flow::Straight, 9.0, 1.0).transition(&mut target, &mut point, &mut stream(0));
        assert!(outcome.divergent && !outcome.accepted && point.position == [0.0; 4]);
    }

    impl Tempered for (Point, Stream) {
        fn log_ratio(&mut self, from: f64, to: f64) -> f64 {
            (to - from) * self.0.log_density
        }

        fn transition(&mut self, power: f64) {
            let mut target = LogGamma(Flow::Rotation);
            moves(Flow::Rotation, 0.5, power).transition(&mut target, &mut self.0, &mut self.1);
        }
    }

    #[test]
    fn annealing_gives_the_normalising_constant() {
        let weights = (0..2000).map(|seed| {
            let mut rng = stream(seed);
            let start = Point::new(&mut LogGamma(Flow::Rotation), normals(&mut rng, 1)).unwrap();
            anneal(&mut (start, rng), powers(20, 2.0), &Control::default()).exp()
        });
        let (sum, squares) = weights.fold((0.0, 0.0), |(s, q), w| (s + w / 2e3, q + w * w / 2e3));
        let exact = 2.0 / std::f64::consts::TAU.sqrt();
        assert!((sum - exact).abs() < 4.0 * ((squares - sum * sum) / 2e3).sqrt());
    }
}
