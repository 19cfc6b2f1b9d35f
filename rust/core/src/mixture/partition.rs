//! The stored form of a partition of the observations: bytes, seven bits of a number in each.
//!
//! A block is its size and then its permutation. A listed one is given by its position. Any
//! other is known only in the rows where the block has observations: each such row is written
//! as the step from the last one and its column, and a step of 0 ends the block.

use super::atoms::FREE;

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

/// `cells` are rows and columns, in rising order of row.
pub fn write_partial(bytes: &mut Vec<u8>, size: f64, cells: &[(usize, u16)]) {
    write(bytes, size as u64);
    let mut passed = 0;
    for &(row, column) in cells {
        write(bytes, (row + 1 - passed) as u64);
        write(bytes, column.into());
        passed = row + 1;
    }
    bytes.push(0);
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
    while !bytes.is_empty() {
        let size = read(&mut bytes).filter(|&size| size > 0)?;
        partial.fill(FREE);
        used.fill(false);
        let mut passed = 0usize;
        while let step @ 1.. = read(&mut bytes)? {
            passed = passed.checked_add(step as usize)?;
            let column = read(&mut bytes)? as usize;
            *used.get_mut(column).filter(|used| !**used)? = true;
            *partial.get_mut(passed - 1)? = column as u16;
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
        let mut bytes = Vec::new();
        write_partial(&mut bytes, 1e9, &[(0, 299), (200, 1)]);
        let mut seen = Vec::new();
        let visit = |size, columns: &[u16]| seen.push((size, columns[0], columns[1], columns[200]));
        assert!(read_partial(&bytes, 300, visit).is_some());
        assert_eq!(seen, [(1e9, 299, FREE, 1)]);
        assert!(read_partial(&bytes, 250, |_, _| ()).is_none());
        assert!(read_partial(&bytes[..bytes.len() - 1], 300, |_, _| ()).is_none());
    }
}
