//! Inversions: the pairs of rows whose columns are in falling order.

use multiversion::multiversion;

const LANES: usize = 16;

/// A permutation of up to 2¹⁵ items, padded to whole vectors, so that counts take no branches.
#[derive(Clone, Debug, Default)]
pub struct Padded {
    k: usize,
    vectors: Vec<[i16; LANES]>,
}

impl Padded {
    #[inline(always)]
    pub fn set(&mut self, columns: &[u16]) {
        if self.k != columns.len() {
            self.k = columns.len();
            self.vectors = vec![[i16::MAX; LANES]; self.k.div_ceil(LANES)];
        }
        let items = self.vectors.as_flattened_mut().iter_mut().zip(columns);
        items.for_each(|(item, &column)| *item = column as i16);
    }

    #[inline(always)]
    pub fn swap(&mut self, a: usize, b: usize) {
        self.vectors.as_flattened_mut().swap(a, b);
    }

    /// How many rows strictly between two have a column strictly between two.
    #[inline(always)]
    fn inside(&self, rows: [usize; 2], [low, high]: [i16; 2]) -> i32 {
        // A short permutation is read whole, which spares a branch that is hard to predict.
        let (first, last) = match self.vectors.len() {
            length @ ..=4 => (0, length),
            _ => (rows[0] / LANES, rows[1] / LANES + 1),
        };
        let mut places: [i16; LANES] = std::array::from_fn(|i| (first * LANES + i) as i16);
        let ([above, below], mut counts) = (rows.map(|row| row as i16), [0i16; LANES]);
        for vector in &self.vectors[first..last] {
            // Left to itself the compiler would vectorise the outer loop, which is very short.
            let vector = std::hint::black_box(vector);
            for ((count, place), &h) in counts.iter_mut().zip(&mut places).zip(vector) {
                *count += i16::from((above < *place) & (*place < below) & (low < h) & (h < high));
                *place += LANES as i16;
            }
        }
        counts.iter().sum::<i16>().into()
    }

    /// How many inversions are gained if two rows swap their columns.
    #[inline(always)]
    pub fn gained(&self, a: usize, b: usize) -> i32 {
        let rows = [a.min(b), a.max(b)];
        let [x, y] = rows.map(|row| self.vectors.as_flattened()[row]);
        (1 + 2 * self.inside(rows, [x.min(y), x.max(y)])) * i32::from(y - x).signum()
    }
}

/// Counts, for each row, the larger columns that earlier rows have set in a list of bits.
#[multiversion(targets("x86_64+avx2+fma+popcnt"))]
pub fn inversions(columns: &[u16]) -> u32 {
    let (mut short, mut long, mut total) = ([0u64], Vec::new(), 0);
    if columns.len() > 64 {
        long.resize(columns.len().div_ceil(64), 0);
    }
    let seen = if long.is_empty() {
        &mut short[..]
    } else {
        &mut long
    };
    for &column in columns {
        let (word, bit) = (usize::from(column / 64), column % 64);
        total += (seen[word] >> bit).count_ones();
        total += seen[word + 1..]
            .iter()
            .map(|bits| bits.count_ones())
            .sum::<u32>();
        seen[word] |= 1 << bit;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::variates::{below, shuffle, stream};

    #[test]
    fn counts_agree_with_the_definition() {
        let (rng, mut padded) = (&mut stream(0), Padded::default());
        for k in [2, 5, 16, 50, 64, 65, 300] {
            let plain = |columns: &[u16]| {
                let pairs = (0..k).flat_map(|b| (0..b).map(move |a| (a, b)));
                pairs.filter(|&(a, b)| columns[a] > columns[b]).count() as i32
            };
            let mut columns: Vec<u16> = (0..k as u16).collect();
            for _ in 0..20 {
                shuffle(rng, &mut columns);
                let (before, a) = (plain(&columns), below(rng, k));
                let b = (a + 1 + below(rng, k - 1)) % k;
                assert_eq!(inversions(&columns) as i32, before);
                padded.set(&columns);
                columns.swap(a, b);
                assert_eq!(padded.gained(a, b), plain(&columns) - before);
            }
        }
    }
}
