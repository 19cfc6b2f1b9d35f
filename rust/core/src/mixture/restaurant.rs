//! The Chinese restaurant process: a partition of single observations, with the weights and the
//! unoccupied rows integrated out.
//!
//! An observation joins a block that already has its cell in proportion to the block's size, one
//! that has neither its row nor its column in proportion to the size over the number of free rows,
//! and a new block in proportion to α / k.

use rand::RngExt;

use crate::numeric::variates::{Stream, below};

const NOWHERE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub row: u16,
    pub column: u16,
    /// The position of the rectangle whose hidden cell this is, if there is one.
    pub rectangle: Option<u32>,
    pub block: u32,
}

impl Point {
    pub fn new((row, column): (usize, usize), rectangle: Option<u32>) -> Self {
        Self {
            row: row as u16,
            column: column as u16,
            rectangle,
            block: NOWHERE,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Block {
    /// The size over the number of free rows; 0 if there is none.
    weight: f64,
    size: u32,
    rows: u32,
}

/// The observations that one block has in one row.
#[derive(Clone, Copy, Debug)]
struct Entry {
    block: u32,
    count: u32,
    column: u16,
}

/// The weights of the choices open to an observation, other than a new block.
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    same_cell: f64,
    free: f64,
    /// What the weight of each block that has the cell has been divided by.
    density: f64,
}

#[derive(Clone, Debug)]
pub struct Restaurant {
    pub points: Vec<Point>,
    blocks: Vec<Block>,
    vacant: Vec<u32>,
    by_row: Vec<Vec<Entry>>,
    by_column: Vec<Vec<u32>>,
    /// The blocks that clash with the cell last weighed carry `stamp` here.
    marks: Vec<u64>,
    stamp: u64,
    weight: f64,
    /// No block with a free row has more occupied rows than this.
    widest: u32,
    inverses: Vec<f64>,
}

impl Choices {
    /// The choices if a permutation is so many times as likely to pass through the cell.
    pub fn given(self, density: f64) -> Self {
        Self {
            same_cell: self.same_cell / density,
            density,
            ..self
        }
    }

    pub fn total(&self, opening: f64) -> f64 {
        self.same_cell + self.free + opening
    }
}

impl Restaurant {
    pub fn new(k: usize, points: Vec<Point>) -> Self {
        let inverse = |rows| {
            if rows < k {
                1.0 / (k - rows) as f64
            } else {
                0.0
            }
        };
        Self {
            points,
            blocks: Vec::new(),
            vacant: Vec::new(),
            by_row: vec![Vec::new(); k],
            by_column: vec![Vec::new(); k],
            marks: Vec::new(),
            stamp: 0,
            weight: 0.0,
            widest: 0,
            inverses: (0..=k).map(inverse).collect(),
        }
    }

    /// Takes these points, none of them seated.
    pub fn reset(&mut self, points: &[Point]) {
        self.points.clear();
        self.points.extend(points.iter().map(|&point| Point {
            block: NOWHERE,
            ..point
        }));
        self.blocks.clear();
        self.vacant.clear();
        self.marks.clear();
        self.by_row.iter_mut().for_each(Vec::clear);
        self.by_column.iter_mut().for_each(Vec::clear);
        (self.weight, self.widest) = (0.0, 0);
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len() - self.vacant.len()
    }

    /// One more than the largest label of a block.
    pub fn labels(&self) -> usize {
        self.blocks.len()
    }

    /// Clears the rounding error of the running total, and tightens the bound on the widths.
    pub fn refresh(&mut self) {
        let open = self.blocks.iter().filter(|block| block.weight > 0.0);
        self.weight = open.clone().map(|block| block.weight).sum();
        self.widest = open.map(|block| block.rows).max().unwrap_or(0);
    }

    #[inline]
    pub fn weigh(&mut self, row: u16, column: u16) -> Choices {
        self.stamp += 1;
        let (mut same_cell, mut clashing) = (0, 0.0);
        for entry in &self.by_row[usize::from(row)] {
            let block = self.blocks[entry.block as usize];
            self.marks[entry.block as usize] = self.stamp;
            clashing += block.weight;
            same_cell += u32::from(entry.column == column) * block.size;
        }
        for &block in &self.by_column[usize::from(column)] {
            let mark = std::mem::replace(&mut self.marks[block as usize], self.stamp);
            clashing += f64::from(mark != self.stamp) * self.blocks[block as usize].weight;
        }
        Choices {
            same_cell: same_cell.into(),
            free: (self.weight - clashing).max(0.0),
            density: 1.0,
        }
    }

    /// Seats point `i`, whose cell was the last weighed. Only the first `among` may be seated.
    #[inline]
    pub fn seat(
        &mut self,
        rng: &mut Stream,
        i: usize,
        among: usize,
        choices: Choices,
        opening: f64,
    ) {
        let Point { row, column, .. } = self.points[i];
        let mut level = rng.random::<f64>() * choices.total(opening);
        let block = if level < choices.same_cell {
            level *= choices.density;
            let same = self.by_row[usize::from(row)]
                .iter()
                .filter(|entry| entry.column == column);
            same.map(|entry| entry.block).find(|&block| {
                level -= f64::from(self.blocks[block as usize].size);
                level < 0.0
            })
        } else if level < choices.same_cell + choices.free {
            self.free_block(rng, among, level - choices.same_cell)
        } else {
            None
        };
        let block = block.unwrap_or_else(|| self.open());
        self.join(i, block);
    }

    /// A block that does not clash, by its weight; `level` is uniform up to their total.
    fn free_block(&self, rng: &mut Stream, among: usize, mut level: f64) -> Option<u32> {
        // The block of a random observation is drawn by size, which is nearly right.
        let most = self.inverses[self.widest as usize];
        for _ in 0..32.min(among) {
            let block = self.points[below(rng, among)].block;
            if block != NOWHERE
                && self.marks[block as usize] != self.stamp
                && rng.random::<f64>() * most
                    < self.inverses[self.blocks[block as usize].rows as usize]
            {
                return Some(block);
            }
        }
        (0..self.blocks.len() as u32)
            .filter(|&b| self.marks[b as usize] != self.stamp)
            .find(|&b| {
                level -= self.blocks[b as usize].weight;
                level < 0.0
            })
    }

    /// The label of an empty block, which must be joined at once.
    pub fn open(&mut self) -> u32 {
        self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(Block::default());
            self.marks.push(0);
            self.blocks.len() as u32 - 1
        })
    }

    #[inline]
    pub fn join(&mut self, i: usize, block: u32) {
        self.points[i].block = block;
        let Point { row, column, .. } = self.points[i];
        let entries = &mut self.by_row[usize::from(row)];
        let added = match entries.iter_mut().find(|entry| entry.block == block) {
            Some(entry) => {
                entry.count += 1;
                0
            }
            None => {
                entries.push(Entry {
                    block,
                    count: 1,
                    column,
                });
                self.by_column[usize::from(column)].push(block);
                1
            }
        };
        self.resize(block, 1, added);
    }

    #[inline]
    pub fn leave(&mut self, i: usize) {
        let Point {
            row, column, block, ..
        } = self.points[i];
        self.points[i].block = NOWHERE;
        let entries = &mut self.by_row[usize::from(row)];
        let place = entries
            .iter()
            .position(|entry| entry.block == block)
            .expect("it is seated");
        entries[place].count -= 1;
        let emptied = entries[place].count == 0;
        if emptied {
            entries.swap_remove(place);
            let blocks = &mut self.by_column[usize::from(column)];
            blocks.swap_remove(
                blocks
                    .iter()
                    .position(|&b| b == block)
                    .expect("it is seated"),
            );
        }
        self.resize(block, -1, -i32::from(emptied));
        if self.blocks[block as usize].size == 0 {
            self.vacant.push(block);
        }
    }

    #[inline]
    fn resize(&mut self, label: u32, points: i32, rows: i32) {
        let block = &mut self.blocks[label as usize];
        block.size = block.size.wrapping_add_signed(points);
        block.rows = block.rows.wrapping_add_signed(rows);
        let weight = f64::from(block.size) * self.inverses[block.rows as usize];
        self.weight += weight - std::mem::replace(&mut block.weight, weight);
        if weight > 0.0 {
            self.widest = self.widest.max(block.rows);
        }
    }

    /// The sum over the blocks of size times the mean of Σ score(row) score(column), for a score
    /// that adds up to 0.
    pub fn moment(&self, score: impl Fn(usize) -> f64) -> f64 {
        let (mut total, mut sums) = (0.0, vec![[0.0; 2]; self.blocks.len()]);
        for (row, entries) in self.by_row.iter().enumerate() {
            for entry in entries {
                let (a, b, label) = (score(row), score(entry.column.into()), entry.block as usize);
                total += f64::from(self.blocks[label].size) * a * b;
                sums[label] = [sums[label][0] + a, sums[label][1] + b];
            }
        }
        total
            + self
                .blocks
                .iter()
                .zip(sums)
                .map(|(block, [a, b])| block.weight * a * b)
                .sum::<f64>()
    }

    /// Visits the size of each block, and its cells in rising order of row.
    pub fn blocks_by_row(&self, mut visit: impl FnMut(f64, &[(usize, u16)])) {
        let mut filled = 0;
        let mut ends: Vec<usize> = (self.blocks.iter())
            .map(|block| {
                filled += block.rows as usize;
                filled - block.rows as usize
            })
            .collect();
        let mut cells = vec![(0, 0); filled];
        for (row, entries) in self.by_row.iter().enumerate() {
            for entry in entries {
                cells[ends[entry.block as usize]] = (row, entry.column);
                ends[entry.block as usize] += 1;
            }
        }
        for (block, end) in self
            .blocks
            .iter()
            .zip(ends)
            .filter(|(block, _)| block.size > 0)
        {
            let cells = &cells[end - block.rows as usize..end];
            visit(block.size.into(), cells);
        }
    }
}
