//! Moves of listed weights that leave the cell masses as they are, or nearly so.
//!
//! Two sets of permutations may have the same sum as matrices. The data cannot then tell how weight
//! is shared between the sets, so these moves go as far at any sample size.

use rand::RngExt;

use super::atoms::Atoms;
use super::model::Listed;
use super::table::{TINY, Table};
use crate::numeric::variates::{Stream, accept, beta_shares, stream};

/// The longest lists whose pairs, and whose triples, are compared.
const MOST_PAIRED: usize = 120;
const MOST_TRIPLED: usize = 24;

/// Two disjoint sets of permutations with the same sum.
type Relation<const N: usize> = [[usize; N]; 2];

#[derive(Debug)]
pub struct Relations {
    pairs: Vec<Relation<2>>,
    triples: Vec<Relation<3>>,
}

/// The relations among `sets`, found by adding up the permutations' additive `keys`.
fn matched<const N: usize>(
    sets: impl Iterator<Item = [usize; N]>,
    keys: &[u128],
) -> Vec<Relation<N>> {
    let sum = |set: [usize; N]| (set.iter().map(|&i| keys[i]).sum::<u128>(), set);
    let mut sums: Vec<_> = sets.map(sum).collect();
    sums.sort_unstable();
    sums.windows(2)
        .filter(|two| two[0].0 == two[1].0 && !two[0].1.iter().any(|i| two[1].1.contains(i)))
        .map(|two| [two[0].1, two[1].1])
        .collect()
}

impl Relations {
    pub fn new(k: usize, listed: &Listed) -> Self {
        // With a random number of 96 bits for each cell, only equal tables have equal sums.
        let label = |cell: usize| stream(cell as u64).random::<u128>() >> 32;
        let key = |columns: &[u16]| {
            let cells = columns.iter().enumerate();
            cells.map(|(j, &h)| label(j * k + usize::from(h))).sum()
        };
        let count = listed.shares.len();
        let within = |most: usize| if count <= most { count } else { 0 };
        let rows = listed.columns.chunks_exact(k);
        let keys: Vec<u128> = rows.take(within(MOST_PAIRED)).map(key).collect();
        let pairs = |end: usize| (0..end).flat_map(|b| (0..b).map(move |a| [a, b]));
        let triples = (0..within(MOST_TRIPLED)).flat_map(|c| pairs(c).map(move |[a, b]| [a, b, c]));
        Self {
            pairs: matched(pairs(keys.len()), &keys),
            triples: matched(triples, &keys),
        }
    }

    /// One pass over the relations. `shape` gives each weight's gamma shape.
    pub fn sweep(
        &self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        shape: impl Fn(usize) -> f64,
        negligible: f64,
    ) {
        for &[first, [c, d]] in &self.pairs {
            slide(rng, &mut atoms.weights, [first, [c, d]], &shape, negligible);
            let second = if rng.random() { [c, d] } else { [d, c] };
            if (0..2).all(|i| shape(first[i]) == shape(second[i])) {
                exchange(rng, atoms, table, [first, second], negligible);
            }
        }
        // Triples are many, and pairs do most of their work.
        if self.pairs.is_empty() || rng.random_ratio(1, 6) {
            for &relation in &self.triples {
                slide(rng, &mut atoms.weights, relation, &shape, negligible);
            }
        }
    }
}

/// Passes weight from one set to the other, which changes no mass.
///
/// The lightest of each set bounds the move, and these two share their weight anew by their prior.
fn slide<const N: usize>(
    rng: &mut Stream,
    weights: &mut [f64],
    relation: Relation<N>,
    shape: impl Fn(usize) -> f64,
    negligible: f64,
) {
    let lighter = |a: usize, b: usize| if weights[b] < weights[a] { b } else { a };
    let ends = relation.map(|set| set.into_iter().fold(set[0], lighter));
    let before = ends.map(|i| weights[i]);
    let room = before[0] + before[1];
    if room < negligible {
        return;
    }
    let shares: [f64; 2] = beta_shares(rng, shape(ends[0]), shape(ends[1])).into();
    let moved = [0, 1].map(|side| {
        relation[side].map(|i| ((weights[i] - before[side]) + room * shares[side]).max(TINY))
    });
    let changes = || relation.iter().flatten().zip(moved.iter().flatten());
    let gains = changes()
        .filter(|(i, _)| !ends.contains(i))
        .map(|(&i, new)| (shape(i) - 1.0) * (new / weights[i]).ln());
    if accept(rng, gains.sum()) {
        changes().for_each(|(&i, &new)| weights[i] = new);
    }
}

/// Swaps the weights of two pairs. Masses change only as the pairs' own differences do.
fn exchange(
    rng: &mut Stream,
    atoms: &mut Atoms,
    table: &mut Table,
    [[a, b], [c, d]]: Relation<2>,
    negligible: f64,
) {
    let [wa, wb, wc, wd] = [a, b, c, d].map(|i| atoms.weights[i]);
    if wa + wb + wc + wd < negligible {
        return;
    }
    // As a + b = c + d, the whole change is this much weight going from a to c.
    let change = (wa - wc) - (wb - wd);
    let (from, to) = (atoms.get(a), atoms.get(c));
    let rows = (0..atoms.k).filter(|&j| from[j] != to[j]);
    let gains = table.transfer_gains(rows.clone(), from, to, change);
    if accept(rng, gains.as_flattened().iter().sum()) {
        for j in rows {
            table.add(j, from[j], -change);
            table.add(j, to[j], change);
        }
        atoms.weights.swap(a, c);
        atoms.weights.swap(b, d);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::variates::gamma;

    #[test]
    fn the_prior_is_kept_and_the_table_follows_the_weights() {
        let all = (0..256u16).map(|code| [0, 2, 4, 6].map(|shift| code >> shift & 3));
        let columns = all.filter(|row| (0..4).all(|h| row.contains(&h))).flatten();
        let listed = Listed {
            columns: columns.collect(),
            shares: vec![1.0; 24],
        };
        let relations = Relations::new(4, &listed);
        assert_eq!(relations.pairs.len(), 18);

        let (rng, shape) = (&mut stream(0), |i: usize| if i < 4 { 1.5 } else { 0.3 });
        let (mut atoms, mut table, mut mass) = (Atoms::new(4), Table::new(4), [0.0; 16]);
        let (mut sums, mut squares) = ([0.0; 24], [0.0; 24]);
        atoms.columns = listed.columns;
        for _ in 0..4000 {
            let before: Vec<f64> = (0..24).map(|i| gamma(rng, shape(i))).collect();
            atoms.weights.clone_from(&before);
            table.fill(&atoms);
            relations.sweep(rng, &mut atoms, &mut table, shape, 1e-3);
            mass.fill(0.0);
            atoms.add_to(&mut mass);
            assert!(
                mass.iter()
                    .zip(&table.mass)
                    .all(|(a, b)| (a - b).abs() < 1e-12)
            );
            for i in 0..24 {
                let change = (atoms.weights[i] / before[i]).ln();
                (sums[i], squares[i]) = (sums[i] + change, squares[i] + change * change);
            }
        }
        assert!((0..24).all(|i| squares[i] > 100.0 && sums[i].abs() < 4.0 * squares[i].sqrt()));
    }
}
