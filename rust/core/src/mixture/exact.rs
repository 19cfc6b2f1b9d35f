//! The evidence of a few observations, summed exactly over their partitions.

use super::model::Model;

/// The most observations, beyond which the sums could overflow, and the most terms.
const MOST_POINTS: f64 = 30.0;
const MOST_TERMS: f64 = 1e7;

/// The log evidence of a table at each concentration, or `None` if there are too many terms.
///
/// Let a(N) be the sum over the partitions of a table N, divided by Π N!. Splitting off the block
/// B of one observation, in any cell e, gives N[e] a(N) = α Σ B[e] (|B| - 1)! / Π B! b(B) a(N - B),
/// where b(B) is the probability that a permutation from the base passes through all the cells of B.
pub fn log_evidence(model: &Model, counts: &[f64], alphas: &[f64]) -> Option<Vec<f64>> {
    let n: f64 = counts.iter().sum();
    let terms: f64 = counts
        .iter()
        .map(|count| (count + 1.0) * (count + 2.0) / 2.0)
        .product();
    if n > MOST_POINTS || terms * (1.0 + alphas.len() as f64 / 8.0) > MOST_TERMS {
        return None;
    }
    let cells: Vec<usize> = (0..counts.len())
        .filter(|&cell| counts[cell] > 0.0)
        .collect();
    let limits: Vec<usize> = cells.iter().map(|&cell| counts[cell] as usize).collect();
    let mut strides = vec![1];
    for limit in &limits {
        strides.push(strides[strides.len() - 1] * (limit + 1));
    }
    let states = strides[cells.len()];
    let digits = |state: usize| -> Vec<usize> {
        limits
            .iter()
            .zip(&strides)
            .map(|(limit, stride)| state / stride % (limit + 1))
            .collect()
    };
    let factorial = |m: usize| (1..=m).map(|i| i as f64).product::<f64>();
    let probabilities = base_probabilities(model, &cells);
    let factor = |state| {
        let block = digits(state);
        let support = block
            .iter()
            .rev()
            .fold(0, |support, &m| 2 * support + usize::from(m > 0));
        let orders = factorial(block.iter().sum::<usize>().saturating_sub(1));
        probabilities[support]
            * block
                .iter()
                .fold(orders, |orders, &m| orders / factorial(m))
    };
    let factors: Vec<f64> = (0..states).map(factor).collect();

    let width = alphas.len();
    let mut sums = vec![0.0; states * width];
    sums[..width].fill(1.0);
    for state in 1..states {
        let table = digits(state);
        let first = table.iter().position(|&m| m > 0)?;
        let (earlier, current) = sums.split_at_mut(state * width);
        let (mut block, mut index) = (vec![0; table.len()], strides[first]);
        block[first] = 1;
        loop {
            let factor = factors[index] * block[first] as f64 / table[first] as f64;
            for ((sum, rest), alpha) in current
                .iter_mut()
                .zip(&earlier[(state - index) * width..])
                .zip(alphas)
            {
                *sum += alpha * factor * rest;
            }
            let Some(place) = (first..table.len()).find(|&e| block[e] < table[e]) else {
                break;
            };
            for e in first..place {
                let least = usize::from(e == first);
                index -= (block[e] - least) * strides[e];
                block[e] = least;
            }
            block[place] += 1;
            index += strides[place];
        }
    }
    let orders: f64 = limits.iter().map(|&m| factorial(m).ln()).sum();
    let finish = |(sum, alpha): (&f64, &f64)| {
        let scale: f64 = (0..n as usize)
            .map(|i| (model.k as f64 / (alpha + i as f64)).ln())
            .sum();
        sum.ln() + orders + scale
    };
    Some(
        sums[(states - 1) * width..]
            .iter()
            .zip(alphas)
            .map(finish)
            .collect(),
    )
}

/// b for each subset of `cells`, indexed by its bits.
fn base_probabilities(model: &Model, cells: &[usize]) -> Vec<f64> {
    let (k, mut probabilities) = (model.k, vec![0.0; 1 << cells.len()]);
    if let Some(listed) = &model.listed {
        for (columns, share) in listed.columns.chunks_exact(k).zip(&listed.shares) {
            let through = |cell: &usize| usize::from(usize::from(columns[cell / k]) == cell % k);
            probabilities[cells
                .iter()
                .rev()
                .fold(0, |set, cell| 2 * set + through(cell))] += share;
        }
        for bit in (0..cells.len()).map(|e| 1 << e) {
            for set in (0..probabilities.len()).filter(|set| set & bit == 0) {
                probabilities[set] += probabilities[set | bit];
            }
        }
        return probabilities;
    }
    probabilities[0] = 1.0;
    for set in 1..probabilities.len() {
        let (cell, rest) = (cells[set.trailing_zeros() as usize], set & (set - 1));
        let clash =
            |e: usize| rest >> e & 1 == 1 && (cells[e] / k == cell / k || cells[e] % k == cell % k);
        if probabilities[rest] > 0.0 && !(0..cells.len()).any(clash) {
            probabilities[set] = probabilities[rest] / (k - rest.count_ones() as usize) as f64;
        }
    }
    probabilities
}
