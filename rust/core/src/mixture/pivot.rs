//! A move to another mixture with the very same cell masses, like a step of the simplex method.
//!
//! If one permutation runs within the cells of two others, their remaining cells make a fourth,
//! and the two pairs have equal sums. So weight can pass from one pair to the other until an atom
//! is used up, and the likelihood does not notice, however heavy the atoms are.

use super::atoms::Atoms;
use super::variates::shuffle;
use crate::random::{Stream, accept};

/// With more atoms than this, other moves do as well at less cost; and so with more rows.
const MOST: usize = 32;
const WIDEST: usize = u64::BITS as usize;

/// Atoms in a random order, and the rows in which each two of them differ.
struct Chosen {
    atoms: Vec<usize>,
    differences: [[u64; MOST]; MOST],
}

impl Chosen {
    /// Compares one of them with the first `count`.
    fn compare(&mut self, atoms: &Atoms, a: usize, count: usize) {
        for (b, &other) in self.atoms[..count].iter().enumerate() {
            let rows = atoms.get(self.atoms[a]).iter().zip(atoms.get(other));
            let rows = rows.fold(0, |rows, (x, y)| rows << 1 | u64::from(x != y));
            (self.differences[a][b], self.differences[b][a]) = (rows, rows);
        }
    }
}

/// Tries every triple of the atoms above `least`, which all stay above it.
///
/// Returns their number, which no such move changes; or `None` if they are too many.
pub fn pivot(rng: &mut Stream, atoms: &mut Atoms, least: f64) -> Option<usize> {
    let heavy = (0..atoms.len()).filter(|&i| atoms.weights[i] > least);
    let mut chosen = Chosen {
        atoms: heavy.collect(),
        differences: [[0; MOST]; MOST],
    };
    let count = chosen.atoms.len();
    if count > MOST || atoms.k > WIDEST {
        return None;
    }
    shuffle(rng, &mut chosen.atoms);
    (0..count).for_each(|a| chosen.compare(atoms, a, a));
    for spent in 0..count {
        for a in (1..count).filter(|&a| a != spent) {
            for b in 0..a {
                // Where a and b differ, the taker is one that always agrees with the spent atom.
                let (rows, own) = (chosen.differences[a][b], &chosen.differences[spent]);
                let takes = [own[a] & rows == 0, own[b] & rows == 0];
                if takes[0] == takes[1] || b == spent {
                    continue;
                }
                let triple = if takes[0] {
                    [spent, b, a]
                } else {
                    [spent, a, b]
                };
                if pass(rng, atoms, triple.map(|i| chosen.atoms[i]), least) {
                    chosen.compare(atoms, spent, count);
                }
            }
        }
    }
    Some(count)
}

/// Offers to take all of one atom's weight from it and from a giver, and to hand that to a taker
/// and to the fourth permutation. A second call with the last two exchanged would undo it.
fn pass(
    rng: &mut Stream,
    atoms: &mut Atoms,
    [spent, giver, taker]: [usize; 3],
    least: f64,
) -> bool {
    let [moved, held, before] = [spent, giver, taker].map(|i| atoms.weights[i]);
    let (left, after, k) = (held - moved, before + moved, atoms.k);
    // The prior density of a weight is its reciprocal, and the total does not change. Some offers are
    // dropped, lest two passes in a row cancel.
    if left <= least || !accept(rng, (held * before / (left * after)).ln().min(0.0) - 0.2) {
        return false;
    }
    (atoms.weights[giver], atoms.weights[taker]) = (left, after);
    for row in 0..k {
        if atoms.columns[spent * k + row] == atoms.columns[taker * k + row] {
            atoms.columns[spent * k + row] = atoms.columns[giver * k + row];
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::super::variates::gamma_process;
    use super::*;
    use crate::random::stream;

    #[test]
    fn the_masses_and_the_prior_are_kept() {
        let (rng, mut atoms) = (&mut stream(0), Atoms::new(4));
        let (mut before, mut after, mut sum, mut squares) = ([0.0; 16], [0.0; 16], 0.0, 0.0);
        let spread = |atoms: &Atoms| atoms.weights.iter().map(|w| w.ln()).sum::<f64>();
        for _ in 0..20_000 {
            atoms.clear();
            gamma_process(rng, 3.0, 0.01, |rng, g| atoms.push_random(rng, g));
            atoms.mass(0.0, &mut before);
            let first = spread(&atoms);
            pivot(rng, &mut atoms, 0.02);
            atoms.mass(0.0, &mut after);
            assert!(before.iter().zip(after).all(|(a, b)| (a - b).abs() < 1e-12));
            let change = spread(&atoms) - first;
            (sum, squares) = (sum + change, squares + change * change);
        }
        assert!(
            squares > 1000.0 && sum.abs() < 4.0 * squares.sqrt(),
            "{sum} {squares}"
        );
    }
}
