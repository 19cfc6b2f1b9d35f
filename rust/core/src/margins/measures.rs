//! Draws of Dirichlet and Pitman-Yor processes and of Pólya trees, as trees of Beta splits.

use rand::RngExt;

use super::descent::Measure;
use crate::numeric::variates::{Stream, beta_shares, stream};

/// The base's levels are cut into this many steps. So an atom has a place that survives the
/// rounding of a trip through the base's quantile function and back.
pub const BASE_STEPS: u64 = 1 << 40;

/// How many atoms of a Pitman-Yor process are drawn one by one.
const STICKS: usize = 64;

/// The row of one draw, from an array that has one row for all the draws or one for each.
fn row(values: &[f64], width: usize, draw: usize) -> &[f64] {
    if values.len() == width {
        values
    } else {
        &values[draw * width..][..width]
    }
}

/// A batch of measures, each with Dirichlet weights on a sample and a process along a base.
///
/// Every sample value is one step, placed among the steps of the base.
pub struct Bridges<'a> {
    /// The key at the start of each sample value's step.
    pub places: &'a [u64],
    /// Rows of running sums of the sample's shapes, from 0.
    pub shapes: &'a [f64],
    /// Of the process along the base, in each draw.
    pub concentration: &'a [f64],
    /// A positive discount allows no knots but the two ends.
    pub discount: f64,
    pub knots: &'a [u64],
    /// Rows of the cdf at the knots.
    pub heights: &'a [f64],
    /// Rows of the part of each piece's mass that belongs to the base.
    pub base_shares: &'a [f64],
    pub seeds: &'a [u64],
}

pub struct Bridge<'a> {
    places: &'a [u64],
    shapes: &'a [f64],
    knots: &'a [u64],
    /// How many sample values come before each knot.
    passed: &'a [usize],
    heights: &'a [f64],
    base_shares: &'a [f64],
    /// The Dirichlet shape of one step of the base.
    step_shape: f64,
    /// The base step and weight of each atom that was drawn by itself, in order.
    sticks: Vec<(u64, f64)>,
    /// The weight that the sticks leave over.
    rest: f64,
}

impl Bridges<'_> {
    /// How many sample values come before each knot.
    pub fn passed(&self) -> Vec<usize> {
        self.knots
            .iter()
            .map(|&knot| self.places.partition_point(|&place| place < knot))
            .collect()
    }

    pub fn draw<'a>(&'a self, index: usize, passed: &'a [usize]) -> Bridge<'a> {
        let (mut concentration, discount) = (self.concentration[index], self.discount);
        let (mut sticks, mut rest) = (Vec::new(), 1.0);
        if discount > 0.0 {
            let mut rng = stream(!self.seeds[index]);
            for _ in 0..STICKS {
                concentration += discount;
                let (taken, left) = beta_shares(&mut rng, 1.0 - discount, concentration);
                sticks.push((rng.random_range(0..BASE_STEPS), rest * taken));
                rest *= left;
            }
            sticks.sort_unstable_by_key(|stick| stick.0);
            // The Dirichlet process with the means and covariances of what is left.
            concentration = (concentration + discount) / (1.0 - discount);
        }
        Bridge {
            places: self.places,
            shapes: row(self.shapes, self.places.len() + 1, index),
            knots: self.knots,
            passed,
            heights: row(self.heights, self.knots.len(), index),
            base_shares: row(self.base_shares, self.knots.len() - 1, index),
            // Every smaller concentration gives a single atom too, and would underflow.
            step_shape: concentration.max(1e-100) / BASE_STEPS as f64,
            sticks,
            rest,
        }
    }
}

/// Ranges of sample values, of base steps and of sticks, with the mass that they hold.
#[derive(Clone, Copy)]
pub struct Stretch {
    values: [usize; 2],
    steps: [u64; 2],
    sticks: [usize; 2],
    sample_mass: f64,
    base_mass: f64,
}

impl Bridge<'_> {
    /// The numbers of sample values and of base steps before the point at which to cut.
    #[inline(always)]
    fn middle(&self, node: &Stretch) -> (usize, u64) {
        let ([first, last], [low, high]) = (node.values, node.steps);
        let level = |value: usize| self.places[value] - value as u64;
        match last - first {
            0 => (first, low + (high - low) / 2),
            1 if level(first) < high => (last, level(first)),
            1 => (first, high),
            count => (first + count / 2, level(first + count / 2 - 1)),
        }
    }
}

impl Measure for Bridge<'_> {
    type Node = Stretch;

    fn knots(&self) -> &[u64] {
        self.knots
    }

    fn height(&self, knot: usize) -> f64 {
        self.heights[knot]
    }

    fn piece(&self, knot: usize) -> Stretch {
        let (mass, share) = (
            self.heights[knot + 1] - self.heights[knot],
            self.base_shares[knot],
        );
        Stretch {
            values: [knot, knot + 1].map(|k| self.passed[k]),
            steps: [knot, knot + 1].map(|k| self.knots[k] - self.passed[k] as u64),
            sticks: [0, self.sticks.len()],
            sample_mass: mass * (1.0 - share),
            base_mass: mass * share * self.rest,
        }
    }

    #[inline(always)]
    fn mass(&self, node: &Stretch) -> f64 {
        let sticks = &self.sticks[node.sticks[0]..node.sticks[1]];
        let weight: f64 = sticks.iter().map(|stick| stick.1).sum();
        node.sample_mass + node.base_mass + weight * self.base_shares[0]
    }

    #[inline(always)]
    fn split(&self, node: &Stretch, rng: &mut Stream) -> (u64, [Stretch; 2]) {
        let (value, step) = self.middle(node);
        let ([first, last], [low, high], [start, end]) = (node.values, node.steps, node.sticks);
        let stick = start + self.sticks[start..end].partition_point(|stick| stick.0 < step);
        let mut divide = |mass: f64, a: f64, b: f64| {
            let (left, right) = if mass > 0.0 {
                beta_shares(rng, a, b)
            } else {
                (0.0, 0.0)
            };
            (mass * left, mass * right)
        };
        let shape = |from: usize, to: usize| self.shapes[to] - self.shapes[from];
        let sample = divide(node.sample_mass, shape(first, value), shape(value, last));
        let shape = |from: u64, to: u64| (to - from) as f64 * self.step_shape;
        let base = divide(node.base_mass, shape(low, step), shape(step, high));
        let part = |values, steps, sticks, sample_mass, base_mass| Stretch {
            values,
            steps,
            sticks,
            sample_mass,
            base_mass,
        };
        let left = part(
            [first, value],
            [low, step],
            [start, stick],
            sample.0,
            base.0,
        );
        let right = part([value, last], [step, high], [stick, end], sample.1, base.1);
        (value as u64 + step, [left, right])
    }
}

/// Pólya trees whose steps are their leaves. Each piece between knots is a node of the tree.
#[derive(Clone, Copy)]
pub struct PolyaTree<'a> {
    /// The Beta shape of each node against its sibling, with the children of i at 2i and 2i + 1.
    pub shapes: &'a [f64],
    pub knots: &'a [u64],
    /// Rows of the cdf at the knots.
    pub heights: &'a [f64],
}

impl PolyaTree<'_> {
    pub fn draw(&self, index: usize) -> Self {
        Self {
            heights: row(self.heights, self.knots.len(), index),
            ..*self
        }
    }
}

impl Measure for PolyaTree<'_> {
    /// The first leaf, the number of leaves and the mass.
    type Node = (u64, u64, f64);

    fn knots(&self) -> &[u64] {
        self.knots
    }

    fn height(&self, knot: usize) -> f64 {
        self.heights[knot]
    }

    fn piece(&self, knot: usize) -> Self::Node {
        let mass = self.heights[knot + 1] - self.heights[knot];
        (
            self.knots[knot],
            self.knots[knot + 1] - self.knots[knot],
            mass,
        )
    }

    fn mass(&self, node: &Self::Node) -> f64 {
        node.2
    }

    fn split(
        &self,
        &(first, width, mass): &Self::Node,
        rng: &mut Stream,
    ) -> (u64, [Self::Node; 2]) {
        let half = width / 2;
        let child = ((self.shapes.len() as u64 / 2 + first) / half) as usize;
        let (left, right) = beta_shares(rng, self.shapes[child], self.shapes[child + 1]);
        (
            first + half,
            [
                (first, half, mass * left),
                (first + half, half, mass * right),
            ],
        )
    }
}
