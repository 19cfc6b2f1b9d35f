//! Weighted permutations, and the split of each cell's count among those that pass through it.

use rand::RngExt;

use super::table::Table;
use crate::numeric::variates::{Stream, inverted_binomial, shuffle};
use crate::permutations::{Mallows, Partial, inversions};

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

    /// The inversions of all the atoms.
    pub(super) fn inversions(&self) -> f64 {
        let permutations = self.columns.chunks_exact(self.k);
        permutations.map(|row| f64::from(inversions(row))).sum()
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

    /// Adds an atom, and gives its columns to be written.
    pub(super) fn push_blank(&mut self, weight: f64) -> &mut [u16] {
        let start = self.columns.len();
        self.columns.resize(start + self.k, 0);
        self.weights.push(weight);
        &mut self.columns[start..]
    }

    pub(super) fn push_drawn(&mut self, rng: &mut Stream, law: &Mallows, weight: f64) {
        law.draw(rng, self.push_blank(weight));
    }

    /// Adds a draw from `law` given that it passes through `cell`; `partial` is working space.
    pub(super) fn push_through(
        &mut self,
        rng: &mut Stream,
        law: &Mallows,
        cell: (usize, u16),
        weight: f64,
        partial: &mut Partial,
    ) {
        let columns = self.push_blank(weight);
        if law.is_uniform() {
            law.draw(rng, columns);
            let row = columns.iter().position(|&h| h == cell.1);
            columns.swap(cell.0, row.expect("every column is taken"));
        } else {
            partial.set(law, &[cell]);
            partial.complete(law, rng, 0, columns);
        }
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

    /// Adds the total weight through each cell.
    pub fn add_to(&self, mass: &mut [f64]) {
        // A band of rows stays in the cache while all the atoms pass through it.
        let k = self.k;
        let height = (32_768 / k).max(32);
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
pub struct Splitter {
    order: Vec<(u64, u32)>,
    /// For each atom in `order` and each row, the weight through its cell of it and all lighter.
    below: Vec<f64>,
    taken: Vec<u8>,
    hits: Vec<(usize, f64)>,
    /// The observations of each cell that no atom has taken.
    pub left: Vec<f64>,
}

impl Splitter {
    /// Gives each observation to an atom through its cell, or to the residual mass, by weight.
    ///
    /// `occupied` gets the position of each atom that takes any, how many it takes, and how
    /// many in each row, counted up to 255.
    pub fn split(
        &mut self,
        rng: &mut Stream,
        atoms: &Atoms,
        table: &Table,
        mut occupied: impl FnMut(usize, f64, &[u8]),
    ) {
        let k = atoms.k;
        atoms.ascending(0.0, &mut self.order);
        self.below.resize(atoms.columns.len(), 0.0);
        self.taken.resize(k, 0);
        self.hits.resize(k, (0, 0.0));
        // Summed upwards, the weights lose no digits; spent downwards, the counts run out early.
        self.left.clone_from(&table.residual);
        for (&(_, i), below) in self.order.iter().zip(self.below.chunks_exact_mut(k)) {
            let (columns, weight) = (atoms.get(i as usize), atoms.weights[i as usize]);
            for ((row, &h), below) in self.left.chunks_exact_mut(k).zip(columns).zip(below) {
                row[usize::from(h)] += weight;
                *below = row[usize::from(h)];
            }
        }
        self.left.copy_from_slice(&table.counts);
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
            self.taken.fill(0);
            for &(j, u) in &self.hits[..hits] {
                let left = &mut self.left[j * k + usize::from(columns[j])];
                let taken = inverted_binomial(rng, *left, (weight / below[j]).min(1.0), u);
                *left -= taken;
                size += taken;
                self.taken[j] = taken as u8;
            }
            if size > 0.0 {
                occupied(i as usize, size, &self.taken);
            }
        }
    }
}
