//! Stored draws: step functions on the grid, as runs of cells at one level.

use super::grid::Grid;

/// The level of the greatest value of φ; its least value is at level 0.
pub const TOP: f64 = u16::MAX as f64;

/// The cell after the run's last, and the run's level.
pub type Run = [u16; 2];

/// Appends the runs of one path's levels.
pub fn encode(levels: &[u16], runs: &mut Vec<Run>) {
    let mut end = 0;
    for run in levels.chunk_by(|a, b| a == b) {
        end += run.len();
        runs.push([end as u16, run[0]]);
    }
}

/// One function, less its mean, in units of the range of φ. Its buffers serve many draws.
pub struct Steps {
    grid: Grid,
    edges: Vec<f64>,
    values: Vec<f64>,
    /// The integral from 0 to each edge.
    integrals: Vec<f64>,
    run_of_cell: Vec<u16>,
}

impl Steps {
    pub fn new(grid: Grid) -> Self {
        let run_of_cell = vec![0; grid.cells];
        Self {
            grid,
            edges: vec![],
            values: vec![],
            integrals: vec![],
            run_of_cell,
        }
    }

    pub fn load(&mut self, runs: &[Run]) {
        self.edges.resize(runs.len() + 1, 0.0);
        self.integrals.resize(runs.len() + 1, 0.0);
        self.values.resize(runs.len(), 0.0);
        // Whole numbers, so that the mean is exact and a constant centres to exactly 0.
        let (mut start, mut total) = (0, 0);
        for (index, &[end, level]) in runs.iter().enumerate() {
            let end = usize::from(end);
            total += (end * end - start * start) as u64 * u64::from(level);
            self.run_of_cell[start..end].fill(index as u16);
            self.edges[index + 1] = self.grid.edge(end);
            start = end;
        }
        let (mean, mut integral) = (total as f64 / (start * start) as f64, 0.0);
        for (index, &[_, level]) in runs.iter().enumerate() {
            self.values[index] = (f64::from(level) - mean) * (1.0 / TOP);
            integral += self.values[index] * (self.edges[index + 1] - self.edges[index]);
            self.integrals[index + 1] = integral;
        }
    }

    #[inline]
    fn run(&self, u: f64) -> usize {
        self.run_of_cell[self.grid.cell(u)].into()
    }

    /// The mean over (`low`, `high`], or the value at a point.
    #[inline]
    pub fn mean(&self, low: f64, high: f64) -> f64 {
        let last = self.run(high);
        if low == high || low >= self.edges[last] {
            return self.values[last];
        }
        let first = self.run(low);
        if first == last {
            return self.values[last];
        }
        let ends = self.values[first] * (self.edges[first + 1] - low)
            + self.values[last] * (high - self.edges[last]);
        ((self.integrals[last] - self.integrals[first + 1] + ends) / (high - low)).clamp(-1.0, 1.0)
    }

    /// The least v at which the density 1 + `weight` h has gathered the mass `q`.
    pub fn quantile(&self, weight: f64, q: f64) -> f64 {
        let below = |edge: usize| self.edges[edge] + weight * self.integrals[edge];
        let (mut run, mut after) = (0, self.values.len());
        while after - run > 1 {
            let middle = run.midpoint(after);
            *(if below(middle) < q {
                &mut run
            } else {
                &mut after
            }) = middle;
        }
        let v = self.edges[run] + (q - below(run)) / (1.0 + weight * self.values[run]);
        if q < 1.0 {
            v.min(self.edges[after])
        } else {
            1.0
        }
    }

    /// The integral of u times the function.
    pub fn first_moment(&self) -> f64 {
        let runs = self.edges.windows(2).zip(&self.values);
        runs.map(|(ends, value)| value * (ends[1] * ends[1] - ends[0] * ends[0]) / 2.0)
            .sum()
    }

    /// Adds the length, and the integrals of the function and its square, to equal bins of level.
    pub fn histogram(&self, runs: &[Run], bins: &mut [[f64; 3]]) {
        for ((ends, value), run) in self.edges.windows(2).zip(&self.values).zip(runs) {
            let width = ends[1] - ends[0];
            let bin = &mut bins[(usize::from(run[1]) * bins.len()) >> u16::BITS];
            *bin = [
                bin[0] + width,
                bin[1] + width * value,
                bin[2] + width * value * value,
            ];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_centred_and_inverted() {
        let (mut runs, mut steps) = (vec![], Steps::new(Grid { cells: 4 }));
        encode(&[u16::MAX, u16::MAX, 0, 0], &mut runs);
        steps.load(&runs);
        assert_eq!(
            [0.0, 0.25, 0.3, 1.0].map(|u| steps.mean(u, u)),
            [0.75, 0.75, -0.25, -0.25]
        );
        assert_eq!([1.0, 0.5].map(|u| steps.mean(0.0, u)), [0.0, 0.25]);
        assert_eq!(steps.quantile(1.0, 0.625), 0.5);
    }
}
