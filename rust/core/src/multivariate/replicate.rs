//! Draws under a sampling design: a chain's state, refitted to replicate weights.
//!
//! A power of the likelihood gives every answer the same design effect. A few steps of stochastic
//! EM replace the noise of the Gibbs steps by that of a bootstrap of the design's units, which is
//! right for each mean, share and correlation.

use super::assign::Sums;
use super::data::Data;
use super::model::Model;
use super::regressions::Hierarchy;

/// Added to counts, so that no weight or probability becomes 0.
const LEAST_COUNT: f64 = 0.01;

pub fn refit(data: &Data, model: &mut Model, hierarchy: &Hierarchy, sums: &[Sums]) {
    let mut occupied = Vec::new();
    for (component, sums) in model.components.iter_mut().zip(sums) {
        component.log_weight = (sums.count + LEAST_COUNT).ln();
        if sums.count > 0.0 {
            occupied.push((component, sums));
        }
    }
    hierarchy.clone().refit(&mut occupied);
    // Proportional fitting brings each category to its shares among the rows.
    for category in data.categories.iter().flat_map(|category| [category; 4]) {
        let own = category.offset..category.offset + category.levels;
        let mut counts = vec![[LEAST_COUNT; 2]; category.levels];
        for (component, sums) in &occupied {
            let total: f64 = sums.levels[own.clone()].iter().sum();
            for ([seen, expected], l) in counts.iter_mut().zip(own.clone()) {
                *seen += sums.levels[l];
                *expected += total * component.probabilities[l];
            }
        }
        for (component, _) in &mut occupied {
            let shares = &mut component.probabilities[own.clone()];
            for (share, [seen, expected]) in shares.iter_mut().zip(&counts) {
                *share *= seen / expected;
            }
            let total: f64 = shares.iter().sum();
            shares.iter_mut().for_each(|share| *share /= total);
        }
    }
}
