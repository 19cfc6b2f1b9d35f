//! A partition of the observations among unlisted permutations, and the moves that keep it.

use multiversion::multiversion;
use rand::RngExt;

use super::atoms::Atoms;
use super::model::{Base, walk_theta};
use super::partition::{write_partial, write_single, write_whole};
use super::table::log_product;
use crate::numeric::variates::Stream;
use crate::permutations::{Mallows, Padded};

/// Blocks of several observations, each with a whole permutation.
#[derive(Clone, Debug)]
pub struct Blocks {
    /// The permutations, with the sizes of the blocks in place of weights.
    pub atoms: Atoms,
    /// The observations of each block in each row, counted up to 255.
    counts: Vec<u8>,
}

impl Blocks {
    pub fn new(k: usize) -> Self {
        Self {
            atoms: Atoms::new(k),
            counts: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.atoms.len()
    }

    pub fn clear(&mut self) {
        self.atoms.clear();
        self.counts.clear();
    }

    pub fn push(&mut self, columns: &[u16], counts: &[u8], size: f64) {
        self.atoms.push(columns, size);
        self.counts.extend_from_slice(counts);
    }

    /// The permutation, the counts and the size of each block.
    pub fn iter(&self) -> impl Iterator<Item = (&[u16], &[u8], f64)> {
        let counts = self.counts.chunks_exact(self.atoms.k);
        (counts.zip(0..)).map(|(counts, i)| (self.atoms.get(i), counts, self.atoms.weights[i]))
    }
}

/// Moves the rows that hold no observation, by a Fisher-Yates shuffle whose swaps are accepted by
/// Metropolis's rule. Under the uniform law that is an independent draw.
///
/// Returns the inversions gained, if they are to be `counted`.
#[multiversion(targets("x86_64+avx2+fma"))]
fn shuffle_free_rows(blocks: &mut Blocks, rng: &mut Stream, law: &Mallows, counted: bool) -> f64 {
    const LEVELS: f64 = (1u64 << 32) as f64;
    let (k, Blocks { atoms, counts }) = (law.k, blocks);
    // Rows further apart than this would seldom be swapped.
    let span = ((3.0 * k as f64 / law.theta.abs()) as usize).max(2);
    let (mut gained, mut local, plain) = (0, rng.clone(), law.is_uniform() && !counted);
    let (mut rows, mut padded) = (vec![0; k], Padded::default());
    for (columns, counts) in atoms
        .columns
        .chunks_exact_mut(k)
        .zip(counts.chunks_exact(k))
    {
        let mut free = 0;
        for (row, &count) in counts.iter().enumerate() {
            rows[free] = row;
            free += usize::from(count == 0);
        }
        if !plain {
            padded.set(columns);
        }
        for i in (1..free).rev() {
            // One half of the bits picks the partner, and the other decides.
            let bits: u64 = local.random();
            let back = ((bits >> 32) * span.min(i + 1) as u64) >> 32;
            let (mut a, b) = (rows[i - back as usize], rows[i]);
            if !plain {
                let change = padded.gained(a, b);
                let accepted = f64::from(bits as u32) < LEVELS * law.acceptance(change);
                a = std::hint::select_unpredictable(accepted, a, b);
                gained += i64::from(accepted) * i64::from(change);
                padded.swap(a, b);
            }
            columns.swap(a, b);
        }
    }
    *rng = local;
    gained as f64
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub blocks: Blocks,
    /// The cell of each observation that is alone in its block, whose other rows are integrated out.
    pub singles: Vec<usize>,
}

impl Partition {
    pub fn new(k: usize) -> Self {
        Self {
            blocks: Blocks::new(k),
            singles: Vec::new(),
        }
    }

    /// The number of blocks of any size.
    pub fn len(&self) -> usize {
        self.blocks.len() + self.singles.len()
    }

    /// Moves the free rows and, if it is to be learned, the Mallows parameter.
    ///
    /// Given whole permutations the parameter is pinned harder than the observations pin it, by
    /// the ratio of all their cells to those that are occupied. The alternations grow with it.
    pub fn update(&mut self, rng: &mut Stream, base: &mut Base, learn: bool) {
        shuffle_free_rows(&mut self.blocks, rng, &base.law, false);
        if !learn {
            return;
        }
        let (k, count, singles) = (base.law.k, self.blocks.len(), self.singles.len());
        let occupied = self.blocks.counts.iter().filter(|&&n| n > 0).count() + singles;
        let cells = (k * count + singles) as f64;
        let rounds = (cells / (3 * occupied + 1) as f64).ceil() as usize;
        let mut table = vec![0.0; k * k];
        self.singles.iter().for_each(|&cell| table[cell] += 1.0);
        let mut total = self.blocks.atoms.inversions();
        for round in 0..rounds.max(1) {
            if round > 0 {
                total += shuffle_free_rows(&mut self.blocks, rng, &base.law, true);
            }
            let theta = walk_theta(rng, base.law.theta, cells, |theta| {
                base.set(theta);
                base.law.log_probability(count as f64, total) + log_product(&table, &base.mean)
            });
            base.set(theta);
        }
    }

    /// Under a uniform base only the occupied rows are written, as the others are easy to draw.
    pub fn encode(&self, bytes: &mut Vec<u8>, symmetric: bool) {
        let k = self.blocks.atoms.k;
        let mut cells = vec![(0, 0); k];
        for (columns, counts, size) in self.blocks.iter() {
            if !symmetric {
                write_whole(bytes, size, columns);
                continue;
            }
            let mut occupied = 0;
            for (row, (&column, &count)) in columns.iter().zip(counts).enumerate() {
                cells[occupied] = (row, column);
                occupied += usize::from(count > 0);
            }
            write_partial(bytes, k, size, &cells[..occupied]);
        }
        for cell in self
            .singles
            .iter()
            .map(|cell| (cell / k, (cell % k) as u16))
        {
            if symmetric {
                write_partial(bytes, k, 1.0, &[cell]);
            } else {
                write_single(bytes, cell);
            }
        }
    }
}
