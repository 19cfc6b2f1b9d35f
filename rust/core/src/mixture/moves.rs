//! Metropolis moves on the permutations, with the observations' atoms summed out.

use rand::RngExt;

use super::atoms::Atoms;
use super::dense::Target;
use super::table::Table;
use super::variates::{below, shuffle};
use crate::random::{Stream, accept};

/// Working space of the moves.
#[derive(Clone, Debug, Default)]
pub struct Moves {
    order: Vec<(u64, u32)>,
    rows: Vec<u16>,
    columns: Vec<u16>,
    gains: Vec<f64>,
    band: Vec<usize>,
    group: Vec<(usize, usize)>,
}

/// On a larger grid, two atoms have too few short cycles to be worth trading.
const WIDEST_TRADE: usize = u128::BITS as usize;

/// The most rows in a cycle, and the most atoms, that `Moves::redeal` works on.
const LONGEST_CYCLE: usize = 5;
const LARGEST_DEAL: usize = 8;

type Cycle = [(usize, [u16; 2]); LONGEST_CYCLE];

/// The rows of the cycle of two permutations through `start`, each with the two columns.
fn short_cycle(first: &[u16], second: &[u16], start: usize) -> Option<(Cycle, usize)> {
    let (mut cycle, mut row) = (Cycle::default(), start);
    for length in 1..=LONGEST_CYCLE {
        cycle[length - 1] = (row, [first[row], second[row]]);
        if second[row] == first[start] {
            return (length > 1).then_some((cycle, length));
        }
        row = first.iter().position(|&column| column == second[row])?;
    }
    None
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
            let gains = table.transfer_gains(0..k, columns, &self.columns, weight);
            self.band.resize(pairs.len(), 0);
            let (mut taken, mut local) = (0, rng.clone());
            for (i, pair) in pairs.iter().enumerate() {
                let [a, b] = pair.map(usize::from);
                self.band[taken] = i;
                taken += usize::from(accept(
                    &mut local,
                    gains[a][0] + gains[a][1] + gains[b][0] + gains[b][1],
                ));
            }
            *rng = local;
            for &i in &self.band[..taken] {
                for row in pairs[i].map(usize::from) {
                    table.add(row, columns[row], -weight);
                    table.add(row, self.columns[row], weight);
                    columns[row] = self.columns[row];
                }
            }
        }
    }

    /// Lets heavy atoms trade cycles with others of nearly their weight, `passes` times each.
    ///
    /// The masses then move only by the difference of two weights, so even heavy atoms can change.
    pub fn trade_cycles(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        target: Target,
        passes: usize,
    ) {
        let (k, slack, gap) = (atoms.k, target.slack(), 1.1 * target.widest_slack());
        if k > WIDEST_TRADE {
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
                    self.trade(rng, atoms, table, ranks, slack);
                }
            }
        }
    }

    /// One trade between two atoms in `order`, whose inverses are in `columns`.
    fn trade(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        [a, b]: [usize; 2],
        slack: f64,
    ) {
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
        // longest is tried seldom: were all cycles traded, the atoms would just swap their weights.
        let limit = (5.0 * (slack / difference).powi(2)).max(3.0) as usize;
        let limit = if rng.random_ratio(1, 6) {
            limit
        } else {
            limit.min(k / 2)
        };
        let (mut listed, mut ends) = ([0u8; WIDEST_TRADE], [0u8; WIDEST_TRADE]);
        let (mut length, mut cycles, mut unseen) = (0, 0, u128::MAX >> (WIDEST_TRADE - k));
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
        for end in ends[..cycles].iter().map(|&end| usize::from(end)) {
            let gain: f64 = gains[start..end].iter().map(|[out, into]| out + into).sum();
            if accept(rng, gain) && (difference > slack / 4.0 || rng.random()) {
                taken |= u128::MAX >> (WIDEST_TRADE - (end - start)) << start;
            }
            start = end;
        }
        while taken != 0 {
            let row = usize::from(listed[taken.trailing_zeros() as usize]);
            taken &= taken - 1;
            let (from, to) = (first[row], second[row]);
            table.add(row, from, -difference);
            table.add(row, to, difference);
            (first[row], second[row]) = (to, from);
            (first_rows[usize::from(to)], second_rows[usize::from(from)]) =
                (row as u16, row as u16);
        }
    }

    /// Deals two patterns out again among all the atoms above `least` that have either one.
    ///
    /// The patterns are those of two atoms on a short cycle. The new deal gives each about the
    /// same weight as before, so that one heavy atom can trade with several lighter ones.
    pub fn redeal(
        &mut self,
        rng: &mut Stream,
        atoms: &mut Atoms,
        table: &mut Table,
        target: Target,
        least: f64,
        tries: usize,
    ) {
        let k = atoms.k;
        atoms.ascending(least, &mut self.order);
        for _ in 0..if self.order.len() > 2 { tries } else { 0 } {
            let [s, t] = [(); 2].map(|()| self.order[below(rng, self.order.len())].1 as usize);
            let Some((cycle, length)) = short_cycle(atoms.get(s), atoms.get(t), below(rng, k))
            else {
                continue;
            };
            let cycle = &cycle[..length];
            let side_of = |i: usize| {
                let columns = atoms.get(i);
                (0..2).find(|&side| cycle.iter().all(|(row, ends)| columns[*row] == ends[side]))
            };
            let mut sides = [0, 0];
            self.group.clear();
            for &(_, i) in &self.order {
                if let Some(side) = side_of(i as usize) {
                    self.group.push((i as usize, side));
                    sides[side] += 1;
                }
            }
            while self.group.len() > LARGEST_DEAL {
                self.group.swap_remove(below(rng, self.group.len()));
            }

            // Each subset of the group that changes sides moves this much weight to side 1.
            self.gains.clear();
            self.gains.push(0.0);
            for &(i, side) in &self.group {
                let (half, change) = (self.gains.len(), atoms.weights[i] * [1.0, -1.0][side]);
                self.gains.extend_from_within(..);
                self.gains[half..]
                    .iter_mut()
                    .for_each(|moved| *moved += change);
            }
            let cells = cycle
                .iter()
                .flat_map(|(row, ends)| ends.map(|h| row * k + usize::from(h)));
            let stiffness: f64 = cells.map(|cell| 1.0 / (table.counts[cell] + 1.0)).sum();
            let width = 6.0 * target.per_count() / stiffness.sqrt();
            let centre = width * (rng.random::<f64>() - 0.5);
            self.band.resize(self.gains.len(), 0);
            let mut found = 0;
            for (subset, moved) in self.gains.iter().enumerate().skip(1) {
                self.band[found] = subset;
                found += usize::from((moved - centre).abs() < width / 2.0);
            }
            if found == 0 {
                continue;
            }

            let subset = self.band[below(rng, found)];
            let (moved, pairs) = (self.gains[subset], sides[0] * sides[1]);
            let changing = self
                .group
                .iter()
                .enumerate()
                .filter(|(bit, _)| subset >> bit & 1 == 1);
            for (_, &(_, side)) in changing.clone() {
                sides[side] -= 1;
                sides[1 - side] += 1;
            }
            let gain = |&(row, [from, to]): &(usize, [u16; 2])| {
                table.cell_gain(row, from, -moved) + table.cell_gain(row, to, moved)
            };
            // This cycle is found through any pair of atoms on opposite sides.
            let odds = f64::from(sides[0] * sides[1]) / f64::from(pairs);
            if accept(rng, cycle.iter().map(gain).sum::<f64>() + odds.ln()) {
                for &(row, ends) in cycle {
                    table.add(row, ends[0], -moved);
                    table.add(row, ends[1], moved);
                    for (_, &(i, side)) in changing.clone() {
                        atoms.columns[i * k + row] = ends[1 - side];
                    }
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
