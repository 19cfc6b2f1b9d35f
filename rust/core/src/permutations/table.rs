//! Consecutive permutations, written at the speed of memory.

use multiversion::multiversion;

use super::{factorial, runs};
use crate::parallel::{self, Control};

/// The bytes of a run are read back while it is written, so its parts must stay in cache.
const RUN_BYTES: usize = 1 << 19;

/// The bytes of one task: several huge pages, so that two threads seldom fault on the same one.
const TASK_BYTES: usize = 1 << 23;

/// Fills `out` with the permutations from `first` on.
pub fn table<T>(first: &[T], out: &mut [T], threads: usize, control: &Control)
where
    T: Copy + Ord + Send + Sync,
{
    let (k, row_bytes) = (first.len(), size_of_val(first));
    let deepest = (1..9)
        .take_while(|&d| factorial(d + 1) * row_bytes <= RUN_BYTES)
        .count()
        + 1;
    let (mut tasks, mut rest) = (Vec::new(), out);
    // Runs that fill a task are found first, and the few shorter ones at the ends with them.
    let task_depth = (deepest..12).take_while(|&d| factorial(d + 1) * row_bytes <= TASK_BYTES);
    let task_depth = deepest + task_depth.count();
    let threads = threads.min(size_of_val(rest) / RUN_BYTES);
    runs(
        first.to_vec(),
        rest.len() / k,
        task_depth,
        |first, depth| {
            let part = rest
                .split_off_mut(..factorial(depth) * k)
                .expect("runs tile the table");
            tasks.push((first.to_vec(), part));
        },
    );
    parallel::map(tasks, threads, |(first, mut rest)| {
        if !control.stopped() {
            runs(first, rest.len() / k, deepest, |first, depth| {
                let part = rest.split_off_mut(..factorial(depth) * k);
                fill_run(first, depth, part.expect("runs tile the task"));
            });
        }
    });
}

/// Among the orders of d rising items, those that start with the next item are those that start
/// with this one, with the two exchanged. So each part of a run is a copy of the part before.
#[multiversion(targets("x86_64+avx2"))]
fn fill_run<T: Copy + Ord>(first: &[T], depth: usize, out: &mut [T]) {
    let k = first.len();
    out[..k].copy_from_slice(first);
    for d in 2..=depth {
        let length = factorial(d - 1) * k;
        for (i, pair) in first[k - d..].windows(2).enumerate() {
            let (a, b) = (pair[0], pair[1]);
            let (previous, next) = out[i * length..].split_at_mut(length);
            for (new, &old) in next.iter_mut().zip(&*previous) {
                let other = if old == b { a } else { old };
                *new = if old == a { b } else { other };
            }
        }
    }
}
