//! Lexicographic ranks of any size.
//!
//! Digit i of a rank counts the later items that are smaller than item i, in radix k - i. Runs of
//! digits are packed into words below 2^63, most significant first; up to k = 20 there is one.

use std::ops::Range;

use multiversion::multiversion;

/// The positions whose digits share each word, and that word's radix.
fn words(k: usize) -> Vec<(Range<usize>, i64)> {
    let mut words = vec![(0..0, 1i64)];
    for i in 0..k {
        let (positions, radix) = words.last_mut().expect("there is a first word");
        match radix.checked_mul((k - i) as i64) {
            Some(product) => (positions.end, *radix) = (i + 1, product),
            None => words.push((i..i + 1, (k - i) as i64)),
        }
    }
    words
}

/// The radix of each word of a rank.
pub fn radices(k: usize) -> Vec<i64> {
    words(k).into_iter().map(|(_, radix)| radix).collect()
}

/// Writes the words of the rank of each row of `k` items.
#[multiversion(targets("x86_64+avx2"))]
pub fn rank(permutations: &[i64], k: usize, out: &mut [i64]) {
    let words = words(k);
    for (items, out) in permutations
        .chunks_exact(k)
        .zip(out.chunks_exact_mut(words.len()))
    {
        for ((positions, _), out) in words.iter().zip(out) {
            *out = 0;
            for i in positions.clone() {
                let smaller: i64 = items[i..].iter().map(|&x| i64::from(x < items[i])).sum();
                *out = *out * (k - i) as i64 + smaller;
            }
        }
    }
}

/// Writes the permutation of each rank, given by its words.
pub fn unrank(ranks: &[i64], k: usize, out: &mut [i64]) {
    let words = words(k);
    for (rank, items) in ranks.chunks_exact(words.len()).zip(out.chunks_exact_mut(k)) {
        for ((positions, _), &word) in words.iter().zip(rank).rev() {
            let mut word = word.unsigned_abs();
            for i in positions.clone().rev() {
                let digit = (word % (k - i) as u64) as i64;
                word /= (k - i) as u64;
                // The later items are a permutation of their own; make room in it for this one.
                items[i] = digit;
                items[i + 1..]
                    .iter_mut()
                    .for_each(|x| *x += i64::from(*x >= digit));
            }
        }
    }
}
