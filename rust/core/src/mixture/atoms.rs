//! Weighted permutations, and the split of each cell's count among those that pass through it.

use rand::RngExt;

use super::variates::{below, inverted_binomial, shuffle};
use crate::random::Stream;

/// The column of a row in which an atom holds no observation.
pub(super) const FREE: u16 = u16::MAX;

/// Atom i sends row j to `columns[i * k + j]`.
#[derive(Clone, Debug)]
pub struct Atoms {
    pub k: usize,
    pub columns: Vec<u16>,
    pub weights: Vec<f64>,
}

impl Atoms {
    pub fn new(k: usize) -> Self {
        Self {
            k,
            columns: Vec::new(),
            weights: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(super) fn total(&self) -> f64 {
        self.weights.iter().sum()
    }

    pub(super) fn clear(&mut self) {
        self.columns.clear();
        self.weights.clear();
    }

    #[inline(always)]
    pub(super) fn get(&self, i: usize) -> &[u16] {
        &self.columns[i * self.k..][..self.k]
    }

    pub(super) fn push(&mut self, columns: &[u16], weight: f64) {
        self.columns.extend_from_slice(columns);
        self.weights.push(weight);
    }

    /// Adds a uniform permutation.
    pub(super) fn push_random(&mut self, rng: &mut Stream, weight: f64) {
        let start = self.columns.len();
        self.columns.resize(start + self.k, 0);
        let (columns, mut local) = (&mut self.columns[start..], rng.clone());
        for j in 1..columns.len() {
            let other = below(&mut local, j + 1);
            columns[j] = columns[other];
            columns[other] = j as u16;
        }
        *rng = local;
        self.weights.push(weight);
    }

    /// Adds a uniform completion of `partial`; `spare` is working space.
    pub(super) fn push_completed(
        &mut self,
        rng: &mut Stream,
        partial: &[u16],
        weight: f64,
        spare: &mut Vec<u16>,
    ) {
        // Which rows are free is hard to predict, so none of these loops branches on it.
        let k = self.k;
        spare.clear();
        spare.resize(k + 1, 1);
        for &column in partial {
            spare[usize::from(column).min(k)] = 0;
        }
        let mut free = 0;
        for column in 0..k {
            let unused = spare[column];
            spare[free] = column as u16;
            free += usize::from(unused);
        }
        shuffle(rng, &mut spare[..free]);
        let mut next = 0;
        self.columns.extend(partial.iter().map(|&column| {
            let (open, fill) = (column == FREE, spare[next]);
            next += usize::from(open);
            std::hint::select_unpredictable(open, fill, column)
        }));
        self.weights.push(weight);
    }

    /// Removes atom `i`, and puts the last in its place.
    pub(super) fn swap_remove(&mut self, i: usize) {
        let last = self.columns.len() - self.k;
        self.columns.copy_within(last.., i * self.k);
        self.columns.truncate(last);
        self.weights.swap_remove(i);
    }

    /// Writes the total weight through each cell, on top of `dust`.
    pub fn mass(&self, dust: f64, mass: &mut [f64]) {
        // A band of rows stays in the cache while all the atoms pass through it.
        let k = self.k;
        let height = (32_768 / k).max(32);
        mass.fill(dust);
        for (band, rows) in mass.chunks_mut(height * k).enumerate() {
            for (columns, &weight) in self.columns.chunks_exact(k).zip(&self.weights) {
                add(rows, k, &columns[band * height..], weight);
            }
        }
    }

    /// The positions of the atoms of at least this weight, from the lightest to the heaviest.
    pub(super) fn ascending(&self, least: f64, order: &mut Vec<(u64, u32)>) {
        let keys = self.weights.iter().zip(0..).filter(|(w, _)| **w >= least);
        order.clear();
        order.extend(keys.map(|(w, i)| (w.to_bits(), i)));
        order.sort_unstable_by_key(|key| key.0);
    }
}

/// Adds `weight` along a permutation to the rows of a table.
#[inline(always)]
pub(super) fn add(table: &mut [f64], k: usize, columns: &[u16], weight: f64) {
    for (row, &column) in table.chunks_exact_mut(k).zip(columns) {
        row[usize::from(column)] += weight;
    }
}

/// The sum of a table along a permutation.
#[inline(always)]
pub(super) fn along(table: &[f64], columns: &[u16]) -> f64 {
    let rows = table.chunks_exact(columns.len()).zip(columns);
    rows.map(|(row, &h)| row[usize::from(h)]).sum()
}

/// Working space for splitting the counts.
#[derive(Clone, Debug, Default)]
pub(super) struct Splitter {
    order: Vec<(u64, u32)>,
    /// For each atom in `order` and each row, the weight through its cell of it and all lighter.
    below: Vec<f64>,
    partial: Vec<u16>,
    hits: Vec<(usize, f64)>,
    /// The observations of each cell that no atom has taken.
    pub left: Vec<f64>,
}

impl Splitter {
    /// Gives each observation to an atom through its cell, or to the dust, by weight.
    ///
    /// `occupied` gets the position of each atom that takes any, how many it takes, and its
    /// columns in the rows where it does.
    pub fn split(
        &mut self,
        rng: &mut Stream,
        atoms: &Atoms,
        dust: f64,
        counts: &[f64],
        mut occupied: impl FnMut(usize, f64, &[u16]),
    ) {
        let k = atoms.k;
        atoms.ascending(0.0, &mut self.order);
        self.below.resize(atoms.columns.len(), 0.0);
        self.partial.resize(k, FREE);
        self.hits.resize(k, (0, 0.0));
        // Summed upwards, the weights lose no digits; spent downwards, the counts run out early.
        self.left.clear();
        self.left.resize(k * k, dust);
        for (&(_, i), below) in self.order.iter().zip(self.below.chunks_exact_mut(k)) {
            let (columns, weight) = (atoms.get(i as usize), atoms.weights[i as usize]);
            for ((row, &h), below) in self.left.chunks_exact_mut(k).zip(columns).zip(below) {
                row[usize::from(h)] += weight;
                *below = row[usize::from(h)];
            }
        }
        self.left.copy_from_slice(counts);
        for (&(_, i), below) in self.order.iter().zip(self.below.chunks_exact(k)).rev() {
            let (columns, weight) = (atoms.get(i as usize), atoms.weights[i as usize]);
            // Most rows take nothing, as `binomial` finds; here that is settled without a branch.
            let (mut hits, mut local) = (0, rng.clone());
            for (j, (&h, &whole)) in columns.iter().zip(below).enumerate() {
                let u: f64 = local.random();
                self.hits[hits] = (j, u);
                hits += usize::from(u * whole < self.left[j * k + usize::from(h)] * weight);
            }
            *rng = local;
            let mut size = 0.0;
            self.partial.fill(FREE);
            for &(j, u) in &self.hits[..hits] {
                let left = &mut self.left[j * k + usize::from(columns[j])];
                let taken = inverted_binomial(rng, *left, (weight / below[j]).min(1.0), u);
                *left -= taken;
                size += taken;
                self.partial[j] = if taken > 0.0 { columns[j] } else { FREE };
            }
            if size > 0.0 {
                occupied(i as usize, size, &self.partial);
            }
        }
    }
}
