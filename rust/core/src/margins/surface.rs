//! A smooth copula's density, interpolated from a table, for moves that ask it millions of times.

use crate::checkerboard::Axis;
use crate::numeric::dot;

/// A density that is bilinear between nodes, the same on both sides.
pub struct Surface {
    nodes: Axis,
    values: Vec<f64>,
}

impl Surface {
    /// `nodes` rise from 0 to 1, and `values` has a row for each.
    pub fn new(nodes: &[f64], values: &[f64]) -> Self {
        Self {
            nodes: Axis::new(nodes),
            values: values.to_vec(),
        }
    }

    /// The mean density over each rectangle; a side with equal ends is a point.
    ///
    /// The sums have no negative term, so small densities keep their relative accuracy.
    pub fn density(&self, u: [&[f64]; 2], v: [&[f64]; 2]) -> Vec<f64> {
        let width = self.nodes.cells() + 1;
        let (mut down, mut across) = (Vec::new(), Vec::new());
        let rectangle = |i: usize| {
            let (u, v) = ([u[0][i], u[1][i]], [v[0][i], v[1][i]]);
            if let (Some((row, s)), Some((column, t))) = (self.within(u), self.within(v)) {
                let corners = &self.values[row * width + column..][..width + 2];
                let along = |at: usize| (1.0 - t) * corners[at] + t * corners[at + 1];
                return (1.0 - s) * along(0) + s * along(width);
            }
            let (row, column) = (self.weigh(u, &mut down), self.weigh(v, &mut across));
            let lines = self.values[row * width + column..].chunks(width);
            down.iter()
                .zip(lines)
                .map(|(weight, line)| weight * dot(&across, &line[..across.len()]))
                .sum()
        };
        (0..u[0].len()).map(rectangle).collect()
    }

    /// The interval between nodes that holds a whole span, and the place of its middle there.
    #[inline(always)]
    fn within(&self, [low, high]: [f64; 2]) -> Option<(usize, f64)> {
        let cell = self.nodes.cell(high);
        let start = self.nodes.edges()[cell];
        (low >= start).then(|| {
            (
                cell,
                (0.5 * (low + high) - start) * self.nodes.scales()[cell],
            )
        })
    }

    /// Fills in the weights that average a span, and returns the node that has the first.
    fn weigh(&self, [low, high]: [f64; 2], weights: &mut Vec<f64>) -> usize {
        let (first, last) = self.nodes.range(low, high);
        let (edges, scale) = (self.nodes.edges(), 1.0 / (high - low));
        weights.clear();
        let mut carried = 0.0;
        for cell in first..=last {
            let (start, end) = (low.max(edges[cell]), high.min(edges[cell + 1]));
            let share = if first == last {
                1.0
            } else {
                (end - start) * scale
            };
            let place = (0.5 * (start + end) - edges[cell]) * self.nodes.scales()[cell];
            weights.push(carried + share * (1.0 - place));
            carried = share * place;
        }
        weights.push(carried);
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bilinear_density_is_averaged_exactly() {
        let nodes = [0.0, 0.1, 0.15, 0.7, 1.0];
        let density = |u: f64, v: f64| 1.0 + (1.0 - 2.0 * u) * (0.5 - v);
        let values: Vec<f64> = nodes
            .iter()
            .flat_map(|&u| nodes.map(|v| density(u, v)))
            .collect();
        let u = [[0.0, 0.3, 0.05, 1.0], [0.0, 0.4, 0.9, 1.0]];
        let v = [[0.2, 0.0, 0.1, 0.12], [0.2, 1.0, 0.8, 0.75]];
        let densities = Surface::new(&nodes, &values).density([&u[0], &u[1]], [&v[0], &v[1]]);
        for (i, value) in densities.iter().enumerate() {
            let expected = density(0.5 * (u[0][i] + u[1][i]), 0.5 * (v[0][i] + v[1][i]));
            assert!((value - expected).abs() < 1e-14);
        }
    }
}
