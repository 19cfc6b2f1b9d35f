//! Hamiltonian chains on the exact posterior, which is close to a standard normal law.

use std::f64::consts::FRAC_PI_2;

use rand::RngExt;

use super::posterior::Posterior;
use crate::mcmc::{Flow, Hamiltonian, Point, StepSize, Tempered, Transition, anneal, powers};
use crate::numeric::variates::{Stream, normals, stream};
use crate::parallel::Control;

const MOST_STEPS: f64 = 128.0;
const MOST_WIDTH: f64 = 6.0;
const ACCEPTANCE: f64 = 0.9;

/// A trajectory turns by a random multiple of a right angle, in this range.
const TURNS: std::ops::Range<f64> = 0.8..1.7;

#[derive(Clone)]
pub struct Chain {
    posterior: Posterior,
    point: Point,
    rng: Stream,
    step: StepSize,
    /// The standard deviation of the widest coordinate, by which the trajectories are lengthened.
    width: f64,
    /// Those after the warm-up.
    pub divergences: usize,
}

impl Chain {
    /// Starts from a draw of the approximation, drawn in until the density can be evaluated.
    pub fn new(posterior: &Posterior, seed: u64) -> Option<Self> {
        ([1.0, 0.3, 0.0].into_iter()).find_map(|scale| Self::drawn(posterior, scale, seed))
    }

    fn drawn(posterior: &Posterior, scale: f64, seed: u64) -> Option<Self> {
        let (mut posterior, mut rng) = (posterior.clone(), stream(seed));
        let mut position = normals(&mut rng, posterior.transport.dimension());
        position.iter_mut().for_each(|x| *x *= scale);
        Some(Self {
            point: Point::new(&mut posterior, position)?,
            step: StepSize::new(0.3, ACCEPTANCE, 0.8),
            width: 1.0,
            divergences: 0,
            posterior,
            rng,
        })
    }

    pub fn position(&self) -> &[f64] {
        &self.point.position
    }

    /// The mean number of steps in a transition.
    pub fn steps(&self) -> f64 {
        (FRAC_PI_2 * self.width * TURNS.start.midpoint(TURNS.end) / self.step.value).min(MOST_STEPS)
    }

    /// Adapts the step and the length of the trajectories, over so many transitions.
    pub fn warm_up(&mut self, transitions: usize, control: &Control) {
        let mut squares = vec![1.0; self.point.position.len()];
        for done in (0..transitions).take_while(|_| !control.stopped()) {
            let outcome = self.advance(1.0);
            self.step.adapt(outcome.acceptance);
            for (square, x) in squares.iter_mut().zip(&self.point.position) {
                *square += (x * x - *square) / (done + 10) as f64;
            }
            let widest = squares.iter().copied().fold(0.0, f64::max).sqrt();
            self.width = (1.0 + 1.5 * (widest - 1.3)).clamp(1.0, MOST_WIDTH);
            control.advance(1);
        }
    }

    /// So many transitions, or fewer if the job is stopped.
    pub fn run(&mut self, transitions: usize, control: &Control) {
        for _ in (0..transitions).take_while(|_| !control.stopped()) {
            self.divergences += usize::from(self.advance(1.0).divergent);
            control.advance(1);
        }
    }

    /// The log of an unbiased estimate of the density's integral, with this chain's step.
    pub fn anneal(&self, stages: usize, seed: u64, control: &Control) -> f64 {
        Self::drawn(&self.posterior, 1.0, seed).map_or(f64::NEG_INFINITY, |mut chain| {
            chain.step = self.step;
            anneal(&mut chain, powers(stages, 2.0), control)
        })
    }

    fn advance(&mut self, power: f64) -> Transition {
        // An occasional short step gets away from the steep side of an empty cell's likelihood.
        let step = self.step.value * if self.rng.random_bool(0.05) { 0.3 } else { 1.0 };
        let angle = FRAC_PI_2 * self.width * self.rng.random_range(TURNS);
        let steps = (angle / step).ceil();
        let trajectory = Hamiltonian {
            flow: Flow::Rotation,
            step: angle / steps,
            steps: steps.min(MOST_STEPS) as usize,
            power,
        };
        trajectory.transition(&mut self.posterior, &mut self.point, &mut self.rng)
    }
}

impl Tempered for Chain {
    fn log_ratio(&mut self, from: f64, to: f64) -> f64 {
        (to - from) * self.point.log_density
    }

    fn transition(&mut self, power: f64) {
        self.advance(power);
    }
}
