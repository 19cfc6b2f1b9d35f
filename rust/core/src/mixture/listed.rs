//! Listed permutations, each with a gamma weight of its own.

use std::sync::{Arc, OnceLock};

use libm::lgamma;
use rand::RngExt;

use super::atoms::Atoms;
use super::dense::{Family, Posterior, State};
use super::model::{Listed, Model, by_inversions, walk_theta};
use super::partition::write_listed;
use super::relations::Relations;
use super::table::TINY;
use crate::numeric::variates::{Stream, accept, below, binomial, exponential, gamma};
use crate::permutations::Mallows;

/// Above this load, local moves cross the weights that fit the data too slowly.
const STRONG: f64 = 30.0;

#[derive(Clone)]
pub struct Listing {
    model: Arc<Model>,
    /// How many observations each permutation holds.
    sizes: Vec<f64>,
    /// Their shares of the concentration, and their inversions if those decide the shares.
    shares: Vec<f64>,
    inversions: Vec<u32>,
    /// The permutations that pass through each cell, and their running weight in one.
    through: Arc<Vec<Vec<u32>>>,
    relations: Arc<OnceLock<Relations>>,
    sums: Vec<f64>,
    levels: Vec<f64>,
}

impl Listing {
    fn listed(&self) -> &Listed {
        self.model
            .listed
            .as_ref()
            .expect("the model lists its permutations")
    }

    /// Brings the shares into line with a learned Mallows parameter.
    fn set_shares(&mut self, law: &Mallows) {
        let probabilities = by_inversions(law);
        for (share, &count) in self.shares.iter_mut().zip(&self.inversions) {
            *share = probabilities[count as usize];
        }
    }

    /// The log probability of the partition, but for the factor of `log_scale`.
    fn log_numerator(&self, alpha: f64) -> f64 {
        let blocks = self.sizes.iter().zip(&self.shares).filter(|b| *b.0 > 0.0);
        let rising = |(size, share)| lgamma(alpha * share + size) - lgamma(alpha * share);
        blocks.map(rising).sum()
    }

    fn draw(&self, rng: &mut Stream, atoms: &mut Atoms, shape: impl Fn(usize) -> f64, rate: f64) {
        if atoms.columns.is_empty() {
            atoms.columns.clone_from(&self.listed().columns);
        }
        let weights = (0..self.sizes.len()).map(|i| (gamma(rng, shape(i)) / rate).max(TINY));
        atoms.weights.clear();
        atoms.weights.extend(weights);
    }
}

/// Gives each of `levels` to the first of the `members` whose running sum reaches it.
#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
fn assign(levels: &[f64], sums: &[f64], members: &[u32], sizes: &mut [f64]) {
    const LANES: usize = 8;
    let mut dealt = 0;
    for (sums, members) in sums.chunks(LANES).zip(members.chunks(LANES)) {
        let bounds: [f64; LANES] = std::array::from_fn(|i| sums[i.min(sums.len() - 1)]);
        let mut reached = [0i64; LANES];
        for level in levels {
            for (reached, bound) in reached.iter_mut().zip(&bounds) {
                *reached += i64::from(level <= bound);
            }
        }
        for (&member, reached) in members.iter().zip(reached) {
            sizes[member as usize] += (reached - dealt) as f64;
            dealt = reached;
        }
    }
}

impl Family for Listing {
    fn new(model: &Arc<Model>, _alpha: f64) -> Self {
        let (k, mut through) = (model.k, vec![Vec::new(); model.k * model.k]);
        let listed = model
            .listed
            .as_ref()
            .expect("the model lists its permutations");
        let (columns, learned) = (&listed.columns, model.learns_theta());
        for (at, &column) in columns.iter().enumerate() {
            through[at % k * k + usize::from(column)].push((at / k) as u32);
        }
        Self {
            model: model.clone(),
            sizes: vec![0.0; columns.len() / k],
            shares: listed.shares.clone(),
            inversions: if learned {
                listed.inversions(k)
            } else {
                Vec::new()
            },
            through: Arc::new(through),
            relations: Arc::default(),
            sums: Vec::new(),
            levels: Vec::new(),
        }
    }

    fn floor(&self) -> f64 {
        TINY
    }

    fn residual(&self, _alpha: f64) -> f64 {
        0.0
    }

    fn shares(&self) -> Option<&[f64]> {
        Some(&self.shares)
    }

    fn redraw(&mut self, rng: &mut Stream, state: &mut State, n: f64, _tune: bool) {
        let occupied = self.sizes.iter().filter(|&&size| size > 0.0).count() as f64;
        if n > 0.0 {
            let step = 2.5 / occupied.sqrt();
            state.alpha = (self.model)
                .walk_alpha(rng, state.alpha, n, step, |alpha| self.log_numerator(alpha));
        }
        if self.model.learns_theta() {
            let (k, alpha) = (self.model.k, state.alpha);
            let theta = walk_theta(
                rng,
                state.base.law.theta,
                k as f64 * alpha.min(n),
                |theta| {
                    self.set_shares(&Mallows::new(k, theta));
                    self.log_numerator(alpha)
                },
            );
            state.base.set(theta);
            self.set_shares(&state.base.law);
        }
        let shape = |i| state.alpha * self.shares[i] + self.sizes[i];
        self.draw(rng, &mut state.atoms, shape, 1.0);
    }

    fn draw_prior(&mut self, rng: &mut Stream, state: &mut State, target: Posterior) {
        if self.model.learns_theta() {
            self.set_shares(&state.base.law);
        }
        let shape = |i| target.alpha * self.shares[i];
        self.draw(rng, &mut state.atoms, shape, target.rate);
    }

    fn log_constant(&self, target: Posterior) -> f64 {
        -target.alpha * target.rate.ln()
    }

    /// A small shape puts most of a weight's law on values that hold no observation. These
    /// moves jump between those and the values that matter, which nothing local can do.
    fn explore(&mut self, rng: &mut Stream, state: &mut State, target: Posterior) {
        let State { atoms, table, .. } = state;
        let (length, shares) = (atoms.len(), &self.shares);
        let (top, negligible) = (2.0 * target.unit(), 1e-3 * target.unit());
        if target.load() > STRONG {
            let search = || Relations::new(atoms.k, self.listed());
            let (relations, shape) = (self.relations.get_or_init(search), |i| {
                target.alpha * shares[i]
            });
            relations.sweep(rng, atoms, table, shape, negligible);
        }
        for i in (0..length).filter(|&i| target.alpha * shares[i] < 1.0) {
            let (shape, old) = (target.alpha * shares[i], atoms.weights[i]);
            let top = if rng.random_ratio(1, 8) {
                target.total
            } else {
                top
            };
            if old < top {
                let new = (top * (-exponential(rng) / shape).exp()).max(TINY);
                let gain = table.gain(atoms.get(i), new - old);
                if accept(rng, gain - target.rate * (new - old)) {
                    table.add_along(atoms.get(i), new - old);
                    atoms.weights[i] = new;
                }
            }
            let other = below(rng, length);
            let (mine, theirs) = (atoms.weights[i], atoms.weights[other]);
            if other == i || mine.max(theirs) < negligible {
                continue;
            }
            let excess = shape - target.alpha * shares[other];
            if excess != 0.0 && mine.min(theirs) == TINY {
                continue;
            }
            let (from, to) = (atoms.get(i), atoms.get(other));
            let moved = (0..atoms.k).filter(|&j| from[j] != to[j]);
            let gains = table.transfer_gains(moved.clone(), from, to, mine - theirs);
            let gain: f64 = gains.as_flattened().iter().sum();
            if accept(rng, gain + excess * (theirs / mine).ln()) {
                for j in moved {
                    table.add(j, from[j], theirs - mine);
                    table.add(j, to[j], mine - theirs);
                }
                atoms.weights.swap(i, other);
            }
        }
    }

    fn allocate(&mut self, rng: &mut Stream, state: &mut State) {
        self.sizes.fill(0.0);
        let (weights, mut local) = (&state.atoms.weights, rng.clone());
        for (members, &count) in self.through.iter().zip(&state.table.counts) {
            if count == 0.0 || members.is_empty() {
                continue;
            }
            let mut total = 0.0;
            self.sums.clear();
            self.sums.extend(members.iter().map(|&i| {
                total += weights[i as usize];
                total
            }));
            // Counting levels is cheaper than a binomial for each permutation, unless they are many.
            if count <= 256.0 {
                self.levels.clear();
                self.levels
                    .extend((0..count as usize).map(|_| total * local.random::<f64>()));
                assign(&self.levels, &self.sums, members, &mut self.sizes);
                continue;
            }
            let mut left = count;
            for (&i, &whole) in members.iter().zip(&self.sums).rev() {
                let taken = binomial(&mut local, left, weights[i as usize], whole);
                self.sizes[i as usize] += taken;
                left -= taken;
            }
        }
        *rng = local;
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        for (i, &size) in self
            .sizes
            .iter()
            .enumerate()
            .filter(|(_, size)| **size > 0.0)
        {
            write_listed(bytes, size, i);
        }
    }
}
