//! Permutations of 0..k: their lexicographic order, and the Mallows law.

mod inversions;
mod mallows;
mod mass;
mod partial;
mod rank;
mod table;

pub use inversions::{Padded, inversions};
pub use mallows::Mallows;
pub use mass::mass;
pub use partial::Partial;
pub use rank::{radices, rank, unrank};
pub use table::table;

fn factorial(n: usize) -> usize {
    (1..=n).product()
}

/// Cuts the `count` permutations from `first` on into runs, and visits each in turn.
///
/// A run holds every order of its last `depth` items, so it starts with those in rising order.
/// `visit` gets that first permutation and the depth, which is at most `deepest`.
fn runs<T: Copy + Ord>(
    mut first: Vec<T>,
    mut count: usize,
    deepest: usize,
    mut visit: impl FnMut(&[T], usize),
) {
    let k = first.len();
    while count > 0 {
        let grows = |d: usize| first[k - d - 1] < first[k - d] && factorial(d + 1) <= count;
        let deepest = deepest.min(k);
        let depth = (1..deepest).find(|&d| !grows(d)).unwrap_or(deepest);
        visit(&first, depth);
        count -= factorial(depth);
        first[k - depth..].reverse();
        advance(&mut first);
    }
}

/// Steps to the next permutation; the last stays as it is.
pub fn advance<T: Ord>(items: &mut [T]) {
    if let Some(pivot) = items.windows(2).rposition(|pair| pair[0] < pair[1]) {
        items[pivot + 1..].reverse();
        let larger = items[pivot + 1..].partition_point(|item| *item < items[pivot]);
        items.swap(pivot, pivot + 1 + larger);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_tile_a_range() {
        let mut seen = Vec::new();
        runs(vec![0, 3, 2, 1], 10, 9, |first, depth| {
            seen.push((first.to_vec(), depth))
        });
        let expected = [
            ([0, 3, 2, 1], 1),
            ([1, 0, 2, 3], 3),
            ([2, 0, 1, 3], 2),
            ([2, 1, 0, 3], 1),
        ];
        assert_eq!(seen, expected.map(|(first, depth)| (first.to_vec(), depth)));
    }
}
