//! Metropolis moves on the permutations, with the observations' atoms summed out.

use rand::RngExt;

use super::atoms::Atoms;
use super::dense::Target;
use super::table::Table;
use super::variates::{accept, below, shuffle};
use crate::random::Stream;

/// Working space of the moves.
#[derive(Clone, Debug, Default)]
pub struct Moves {
    order: Vec<(u64, u32)>,
    rows: Vec<u16>,
    columns: Vec<u16>,
    gains: Vec<f64>,
    band: Vec<usize>,
}

impl Moves {
    /// Pairs off the rows, and lets each atom with a weight in `range` swap the columns of each pair.
    ///
    /// With `near`, rows are paired with their neighbours, which suits strong dependence.
    pub fn swap_rows(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        range: std::ops::Range<f64>,
        near: bool,
    ) {
        let k = atoms.k;
        self.rows.clear();
        self.rows.extend(0..k as u16);
        let reach = if near {
            4.max(k >> (2 + below(rng, 3)))
        } else {
            k
        };
        if near {
            self.rows.rotate_left(below(rng, k));
        }
        self.rows
            .chunks_mut(reach)
            .for_each(|rows| shuffle(rng, rows));
        let pairs = self.rows.as_chunks::<2>().0;
        self.columns.clear();
        self.columns.resize(k, 0);
        for (columns, &weight) in atoms.columns.chunks_exact_mut(k).zip(&atoms.weights) {
            if !range.contains(&weight) {
                continue;
            }
            for pair in pairs {
                let [a, b] = pair.map(usize::from);
                (self.columns[a], self.columns[b]) = (columns[b], columns[a]);
            }
            // The pairs share no cell, so their gains can all be found before any is taken.
            let (out, into) = table.transfer_gains(columns, &self.columns, weight);
            self.band.resize(pairs.len(), 0);
            let mut taken = 0;
            for (i, pair) in pairs.iter().enumerate() {
                let [a, b] = pair.map(usize::from);
                self.band[taken] = i;
                taken += usize::from(accept(rng, out[a] + into[a] + out[b] + into[b]));
            }
            for &i in &self.band[..taken] {
                for row in pairs[i].map(usize::from) {
                    table.add(row, columns[row], -weight);
                    table.add(row, self.columns[row], weight);
                    columns[row] = self.columns[row];
                }
            }
        }
    }

    /// Lets atoms above `least` trade cycles with others that are lighter by at most `gap`.
    ///
    /// The masses then move only by the difference of two weights, so even heavy atoms can change.
    pub fn trade_cycles(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        (least, gap): (f64, f64),
        passes: usize,
    ) {
        atoms.ascending(least, &mut self.order);
        for _ in 0..passes {
            let mut lightest = 0;
            for rank in 1..self.order.len() {
                let weight = |rank: usize| f64::from_bits(self.order[rank].0);
                while weight(lightest) < weight(rank) - gap {
                    lightest += 1;
                }
                if lightest < rank {
                    let other = lightest + below(rng, rank - lightest);
                    let pair = [rank, other].map(|rank| self.order[rank].1 as usize);
                    self.trade(rng, atoms, table, pair);
                }
            }
        }
    }

    fn trade(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        [s, t]: [usize; 2],
    ) {
        const DONE: u16 = u16::MAX;
        let (k, difference) = (atoms.k, atoms.weights[s] - atoms.weights[t]);
        let [first, second] = atoms
            .columns
            .get_disjoint_mut([s * k..(s + 1) * k, t * k..(t + 1) * k])
            .expect("the atoms differ");
        let (out, into) = table.transfer_gains(first, second, difference);
        self.gains.clear();
        self.gains.extend(out.iter().zip(into).map(|(a, b)| a + b));
        self.columns.resize(k, 0);
        for (row, &column) in first.iter().enumerate() {
            self.columns[usize::from(column)] = row as u16;
        }
        // `rows` maps each row to the next of its cycle.
        self.rows.clear();
        self.rows
            .extend(second.iter().map(|&h| self.columns[usize::from(h)]));
        for start in 0..k {
            let (mut row, mut gain, mut length) = (start, 0.0, 0);
            while self.rows[row] != DONE {
                self.columns[length] = row as u16;
                length += 1;
                gain += self.gains[row];
                row = std::mem::replace(&mut self.rows[row], DONE).into();
            }
            // Under Metropolis' rule, equal atoms would trade every cycle and so change nothing.
            if length > 1 && gain > -30.0 && rng.random::<f64>() * (1.0 + (-gain).exp()) < 1.0 {
                for row in self.columns[..length].iter().map(|&row| usize::from(row)) {
                    table.add(row, first[row], -difference);
                    table.add(row, second[row], difference);
                    std::mem::swap(&mut first[row], &mut second[row]);
                }
            }
        }
    }

    /// Tries to add or remove atoms with weights in `range`; a new one is log-uniform there.
    pub fn turn_over(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        target: Target,
        range: std::ops::Range<f64>,
        tries: usize,
    ) {
        let span = (range.end / range.start).ln();
        let expected = target.alpha * span;
        self.band.clear();
        self.band
            .extend((0..atoms.len()).filter(|&i| range.contains(&atoms.weights[i])));
        for _ in 0..tries {
            let present = self.band.len() as f64;
            if rng.random() {
                let (weight, i) = (
                    range.start * (span * rng.random::<f64>()).exp(),
                    atoms.len(),
                );
                atoms.push_random(rng, weight);
                let gain = table.gain(atoms.get(i), weight) - target.rate * weight;
                if accept(rng, gain + (expected / (present + 1.0)).ln()) {
                    table.add_along(atoms.get(i), weight);
                    self.band.push(i);
                } else {
                    atoms.swap_remove(i);
                }
            } else if present > 0.0 {
                let place = below(rng, self.band.len());
                let (i, weight) = (self.band[place], atoms.weights[self.band[place]]);
                let gain = table.gain(atoms.get(i), -weight) + target.rate * weight;
                if accept(rng, gain + (present / expected).ln()) {
                    table.add_along(atoms.get(i), -weight);
                    atoms.weights[i] = 0.0;
                    self.band.swap_remove(place);
                }
            }
        }
        for i in (0..atoms.len()).rev() {
            if atoms.weights[i] == 0.0 {
                atoms.swap_remove(i);
            }
        }
    }
}
