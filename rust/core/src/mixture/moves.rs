//! Metropolis moves on the permutations, with the observations' atoms summed out.

use rand::RngExt;

use super::dense::{Posterior, State};
use crate::numeric::variates::{Stream, accept, below, exponential, shuffle};
use crate::permutations::{Padded, inversions};

/// Working space of the moves.
#[derive(Clone, Debug, Default)]
pub struct Moves {
    order: Vec<(u64, u32)>,
    rows: Vec<u16>,
    columns: Vec<u16>,
    band: Vec<usize>,
    offers: Vec<(usize, f64)>,
    padded: Padded,
}

/// On a larger grid, two atoms have too few short cycles to be worth exchanging.
const WIDEST_EXCHANGE: usize = u128::BITS as usize;

impl Moves {
    /// Pairs off the rows, and lets each atom with a weight in `range` swap the columns of each pair.
    ///
    /// Returns the inversions gained, unless the base measure is uniform.
    pub fn swap_rows(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        range: std::ops::Range<f64>,
    ) -> f64 {
        let (atoms, table, law) = (&mut state.atoms, &mut state.table, &state.base.law);
        let k = atoms.k;
        self.rows.clear();
        self.rows.extend(0..k as u16);
        // Under strong dependence only rows that are near each other can swap.
        let mut span = k.min((8.0 * k as f64 / law.theta.abs()) as usize);
        if rng.random_bool(0.4) {
            span >>= 2 + below(rng, 3);
        }
        self.rows.rotate_left(below(rng, k));
        (self.rows.chunks_mut(span.max(4))).for_each(|rows| shuffle(rng, rows));
        // The most that the base measure could add to a swap's log ratio.
        let mut gained = 0.0;
        let bound = if law.is_uniform() { 0.0 } else { f64::INFINITY };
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
            let gains = table.transfer_gains(0..k, columns, &self.columns, weight);
            self.offers.resize(pairs.len(), (0, 0.0));
            let (mut offered, mut local) = (0, rng.clone());
            for (i, pair) in pairs.iter().enumerate() {
                let [a, b] = pair.map(usize::from);
                let gain = gains[a][0] + gains[a][1] + gains[b][0] + gains[b][1];
                let margin = gain + exponential(&mut local);
                self.offers[offered] = (i, margin);
                offered += usize::from(margin + bound > 0.0);
            }
            *rng = local;
            if bound > 0.0 {
                self.padded.set(columns);
            }
            for &(i, margin) in &self.offers[..offered] {
                if bound > 0.0 {
                    let [a, b] = pairs[i].map(usize::from);
                    let change = self.padded.gained(a, b).into();
                    if margin + law.log_ratio(change) <= 0.0 {
                        continue;
                    }
                    self.padded.swap(a, b);
                    gained += change;
                }
                for row in pairs[i].map(usize::from) {
                    table.add(row, columns[row], -weight);
                    table.add(row, self.columns[row], weight);
                    columns[row] = self.columns[row];
                }
            }
        }
        gained
    }

    /// Lets heavy atoms exchange cycles with others of nearly their weight, `passes` times each.
    ///
    /// The masses then move only by the difference of two weights, so even heavy atoms can change.
    pub fn exchange_cycles(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        target: Posterior,
        passes: usize,
    ) {
        let atoms = &state.atoms;
        let (k, slack, gap) = (atoms.k, target.slack(), 1.1 * target.widest_slack());
        if k > WIDEST_EXCHANGE {
            return;
        }
        atoms.ascending(slack / 2.0, &mut self.order);
        self.columns.resize(self.order.len() * k, 0);
        for (&(_, i), rows) in self.order.iter().zip(self.columns.chunks_exact_mut(k)) {
            for (row, &column) in atoms.get(i as usize).iter().enumerate() {
                rows[usize::from(column)] = row as u16;
            }
        }
        for _ in 0..passes {
            let mut lightest = 0;
            for rank in 1..self.order.len() {
                let weight = |rank: usize| f64::from_bits(self.order[rank].0);
                while weight(lightest) < weight(rank) - gap {
                    lightest += 1;
                }
                if lightest < rank {
                    let ranks = [rank, lightest + below(rng, rank - lightest)];
                    self.exchange(rng, state, ranks, slack);
                }
            }
        }
    }

    /// One exchange between two atoms in `order`, whose inverses are in `columns`.
    fn exchange(&mut self, rng: &mut Stream, state: &mut State, [a, b]: [usize; 2], slack: f64) {
        let (atoms, table, law) = (&mut state.atoms, &mut state.table, &state.base.law);
        let (k, s, t) = (atoms.k, self.order[a].1 as usize, self.order[b].1 as usize);
        let difference = atoms.weights[s] - atoms.weights[t];
        let both = |s: usize, t: usize| [s * k..(s + 1) * k, t * k..(t + 1) * k];
        let [first, second] = atoms
            .columns
            .get_disjoint_mut(both(s, t))
            .expect("they differ");
        let [first_rows, second_rows] = self
            .columns
            .get_disjoint_mut(both(a, b))
            .expect("they differ");

        // A cycle loses about its length times the squared difference, in units of the slack. The
        // longest is tried seldom: were all cycles exchanged, the atoms would just swap their weights.
        let limit = (5.0 * (slack / difference).powi(2)).max(3.0) as usize;
        let limit = if rng.random_ratio(1, 6) {
            limit
        } else {
            limit.min(k / 2)
        };
        let (mut listed, mut ends) = ([0u8; WIDEST_EXCHANGE], [0u8; WIDEST_EXCHANGE]);
        let (mut length, mut cycles, mut unseen) = (0, 0, u128::MAX >> (WIDEST_EXCHANGE - k));
        while unseen != 0 {
            let (start, before) = (unseen.trailing_zeros() as usize, length);
            let mut row = start;
            loop {
                listed[length] = row as u8;
                length += 1;
                unseen ^= 1 << row;
                row = first_rows[usize::from(second[row])].into();
                if row == start {
                    break;
                }
            }
            let kept = (2..=limit).contains(&(length - before));
            ends[cycles] = length as u8;
            cycles += usize::from(kept);
            length = if kept { length } else { before };
        }
        if cycles == 0 {
            return;
        }

        let rows = listed[..length].iter().map(|&row| usize::from(row));
        let gains = table.transfer_gains(rows, first, second, difference);
        let (mut start, mut taken) = (0, 0u128);
        let mut counted = None;
        for end in ends[..cycles].iter().map(|&end| usize::from(end)) {
            let gain: f64 = gains[start..end].iter().map(|[out, into]| out + into).sum();
            if accept(rng, gain) && (difference > slack / 4.0 || rng.random()) {
                let exchange = |first: &mut [u16], second: &mut [u16]| {
                    for row in listed[start..end].iter().map(|&row| usize::from(row)) {
                        std::mem::swap(&mut first[row], &mut second[row]);
                    }
                };
                // The base measure has its say in a second stage, as inversions are slow to count.
                let count = |a: &[u16], b: &[u16]| match law.is_uniform() {
                    true => 0.0,
                    false => f64::from(inversions(a) + inversions(b)),
                };
                let before = *counted.get_or_insert_with(|| count(first, second));
                exchange(first, second);
                let after = count(first, second);
                if after == before || accept(rng, law.log_ratio(after - before)) {
                    taken |= u128::MAX >> (WIDEST_EXCHANGE - (end - start)) << start;
                    counted = Some(after);
                } else {
                    exchange(first, second);
                }
            }
            start = end;
        }
        while taken != 0 {
            let row = usize::from(listed[taken.trailing_zeros() as usize]);
            taken &= taken - 1;
            let (to, from) = (first[row], second[row]);
            table.add(row, from, -difference);
            table.add(row, to, difference);
            (first_rows[usize::from(to)], second_rows[usize::from(from)]) =
                (row as u16, row as u16);
        }
    }

    /// Tries to add or remove atoms with weights in `range`; a new one is log-uniform there.
    pub fn birth_death(
        &mut self,
        rng: &mut Stream,
        state: &mut State,
        target: Posterior,
        range: std::ops::Range<f64>,
        tries: usize,
    ) {
        let (atoms, table, law) = (&mut state.atoms, &mut state.table, &state.base.law);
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
                atoms.push_drawn(rng, law, weight);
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
