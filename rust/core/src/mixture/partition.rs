//! The stored form of a partition of the observations: bytes, seven bits of a number in each.
//!
//! A block is its size and then its permutation. A listed one is given by its position. Any
//! other is known only in the rows where the block has observations: each such row is written
//! as the step from the last one and its column, and a step of 0 ends the block.
//!
//! On a small grid, a first byte of 0 says that each block's rows are instead the digits of one
//! number in base k + 1, which are 0 if free and else one more than the column.
//!
//! Under a Mallows base measure, a block's size is followed by its number of known rows, unless the
//! size is 1. Then come each such row and its column, and for more than one the key of their
//! `Partial`. A number of 0 stands for a whole permutation, whose columns are packed as bits.

use super::atoms::FREE;

/// The greatest k whose blocks fit in one number.
const MOST_PACKED: usize = 15;

fn write(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 128 {
        bytes.push(number as u8 | 128);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 127) << shift;
        if byte < 128 {
            return Some(number);
        }
    }
    None
}

pub fn write_listed(bytes: &mut Vec<u8>, size: f64, position: usize) {
    write(bytes, size as u64);
    write(bytes, position as u64);
}

/// Appends a block to its partition; `cells` are rows and columns, in rising order of row.
pub fn write_partial(bytes: &mut Vec<u8>, k: usize, size: f64, cells: &[(usize, u16)]) {
    if k <= MOST_PACKED && bytes.is_empty() {
        bytes.push(0);
    }
    write(bytes, size as u64);
    if k <= MOST_PACKED {
        let digit = |&(row, h): &(usize, u16)| (u64::from(h) + 1) * (k as u64 + 1).pow(row as u32);
        return write(bytes, cells.iter().map(digit).sum());
    }
    let mut passed = 0;
    for &(row, column) in cells {
        write(bytes, (row + 1 - passed) as u64);
        write(bytes, column.into());
        passed = row + 1;
    }
    bytes.push(0);
}

pub fn write_single(bytes: &mut Vec<u8>, (row, column): (usize, u16)) {
    for number in [1, row as u64, column.into()] {
        write(bytes, number);
    }
}

pub fn write_keyed(bytes: &mut Vec<u8>, size: f64, cells: &[(usize, u16)], key: u64) {
    write(bytes, size as u64);
    write(bytes, cells.len() as u64);
    for &(row, column) in cells {
        write(bytes, row as u64);
        write(bytes, column.into());
    }
    if cells.len() > 1 {
        write(bytes, key);
    }
}

/// The bits of a column, and how many columns go in one number.
fn packing(k: usize) -> (usize, usize) {
    let bits = (k.next_power_of_two().ilog2() as usize).max(1);
    (bits, 63 / bits)
}

pub fn write_whole(bytes: &mut Vec<u8>, size: f64, columns: &[u16]) {
    write(bytes, size as u64);
    bytes.push(0);
    let (bits, length) = packing(columns.len());
    for columns in columns.chunks(length) {
        let packed = (columns.iter().rev()).fold(0, |packed, &h| packed << bits | u64::from(h));
        write(bytes, packed);
    }
}

/// Visits the size, the known cells and the key of each block under a Mallows base measure;
/// `None` for damaged bytes.
pub fn read_mallows(
    mut bytes: &[u8],
    k: usize,
    mut visit: impl FnMut(f64, &[(usize, u16)], u64),
) -> Option<()> {
    let (mut cells, mut used, (bits, length)) = (Vec::new(), vec![false; k], packing(k));
    while !bytes.is_empty() {
        let size = read(&mut bytes).filter(|&size| size > 0)?;
        let known = if size == 1 { 1 } else { read(&mut bytes)? };
        let (mut packed, mut key) = (0, 0);
        cells.clear();
        for row in 0..if known == 0 { k } else { known as usize } {
            if known > 0 {
                cells.push((read(&mut bytes)? as usize, read(&mut bytes)? as u16));
                continue;
            }
            if row % length == 0 {
                packed = read(&mut bytes)?;
            }
            cells.push((row, (packed & ((1 << bits) - 1)) as u16));
            packed >>= bits;
        }
        if known > 1 {
            key = read(&mut bytes)?;
        }
        used.fill(false);
        let mut next_row = 0;
        for &(row, column) in &cells {
            *used.get_mut(usize::from(column)).filter(|used| !**used)? = true;
            next_row = (next_row..k).contains(&row).then(|| row + 1)?;
        }
        visit(size as f64, &cells, key);
    }
    Some(())
}

/// The size of the block of each of `length` listed permutations; `None` for damaged bytes.
pub fn read_listed(mut bytes: &[u8], length: usize) -> Option<Vec<f64>> {
    let mut sizes = vec![0.0; length];
    while !bytes.is_empty() {
        let size = read(&mut bytes)?;
        *sizes.get_mut(read(&mut bytes)? as usize)? = size as f64;
    }
    Some(sizes)
}

/// Visits the size and the columns of each block; `None` for damaged bytes.
pub fn read_partial(mut bytes: &[u8], k: usize, mut visit: impl FnMut(f64, &[u16])) -> Option<()> {
    let (mut partial, mut used) = (vec![FREE; k], vec![false; k]);
    let packed = bytes.first() == Some(&0);
    bytes = &bytes[usize::from(packed)..];
    while !bytes.is_empty() {
        let size = read(&mut bytes).filter(|&size| size > 0)?;
        partial.fill(FREE);
        used.fill(false);
        let mut place = |row: usize, column: usize| {
            *used.get_mut(column).filter(|used| !**used)? = true;
            *partial.get_mut(row)? = column as u16;
            Some(())
        };
        if packed {
            let (mut code, base) = (read(&mut bytes)?, k as u64 + 1);
            for row in 0..k {
                if let Some(column) = (code % base).checked_sub(1) {
                    place(row, column as usize)?;
                }
                code /= base;
            }
        } else {
            let mut passed = 0usize;
            while let step @ 1.. = read(&mut bytes)? {
                passed = passed.checked_add(step as usize)?;
                place(passed - 1, read(&mut bytes)? as usize)?;
            }
        }
        visit(size as f64, &partial);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_come_back_and_damage_is_noticed() {
        for k in [3, MOST_PACKED, 300] {
            let (mut bytes, mut partial, mut seen) = (Vec::new(), vec![FREE; k], Vec::new());
            (partial[0], partial[k - 1]) = (k as u16 - 1, 1);
            for size in [1e9, 1.0] {
                write_partial(&mut bytes, k, size, &[(0, partial[0]), (k - 1, 1)]);
            }
            let visit = |size, columns: &[u16]| seen.push((size, columns.to_vec()));
            assert!(read_partial(&bytes, k, visit).is_some());
            assert_eq!(seen, [(1e9, partial.clone()), (1.0, partial.clone())]);
            assert!(read_partial(&bytes[..bytes.len() - 1], k, |_, _| ()).is_none());
            write_partial(&mut bytes, k, 1.0, &[(0, 1), (1, 1)]);
            assert!(read_partial(&bytes, k, |_, _| ()).is_none());
        }
    }
}
