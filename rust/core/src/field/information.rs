//! The Fisher information that data hold about a field and about the bins' boundaries.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatRef, Par};
use multiversion::multiversion;

use super::data::{Axis, Data};
use super::posterior::Workspace;
use super::quadratic::Conditional;
use super::ranks::around;
use super::spline::{Bands, Spline};
use super::surface::Surface;
use crate::parallel::Control;
use crate::scaling::Layout;

/// Pairs of bins that expect fewer observations than this are left out.
const NEGLIGIBLE: f64 = 2e-3;
/// Cells of the table that expect fewer observations than this need no variance.
const EMPTY: f64 = 1e-9;
/// An axis with more bins than this, as arbitrary censoring gives, is thinned.
const MOST_BINS: usize = 600;

/// The most points that stand for a single rank.
const MOST_POINTS: usize = 8;

/// The bins of one axis over which expectations are taken.
#[derive(Default)]
struct Nodes {
    bands: Bands,
    /// The rows that each stands for.
    totals: Vec<f64>,
    /// For ranks: the levels that place each, its interval, and how fast it moves with them.
    places: Vec<([usize; 2], [f64; 2], f64)>,
}

impl Nodes {
    fn new(data: &Data, work: &Workspace, axis: usize) -> Self {
        let (totals, mut nodes) = (&data.totals[axis], Self::default());
        match &data.axes[axis] {
            Axis::Known(bands) => {
                let step = totals.len().div_ceil(MOST_BINS);
                for (run, totals) in totals.chunks(step).enumerate() {
                    let largest =
                        (0..totals.len()).max_by(|&a, &b| totals[a].total_cmp(&totals[b]));
                    nodes
                        .bands
                        .push(bands.get(run * step + largest.unwrap_or(0)));
                    nodes.totals.push(totals.iter().sum());
                }
            }
            Axis::Ranked(spline, order) => {
                for (&ends, &total) in order.ends.iter().zip(totals) {
                    nodes.push_ranks(spline, &work.placement.levels[axis].values, ends, total);
                }
            }
        }
        nodes
    }

    /// A single rank is spread halfway to its neighbours, on the scale of log odds. The points
    /// alone would miss the sides of a ridge that is narrower than the gaps between them.
    fn push_ranks(&mut self, spline: &Spline, levels: &[f64], ends: [usize; 2], total: f64) {
        let mut push = |interval: [f64; 2], share: f64, rate: f64| {
            spline.push_mean(&mut self.bands, interval[0], interval[1]);
            self.totals.push(total * share);
            self.places.push((ends, interval, rate));
        };
        if ends[0] != ends[1] {
            return push(ends.map(|end| levels[end]), 1.0, 1.0);
        }
        let level = levels[ends[0]];
        let [low, high] = [ends[0] - 1, ends[0] + 1].map(|next| (level + levels[next]) / 2.0);
        let count = (1 + 2 * (spline.piece(high) - spline.piece(low))).min(MOST_POINTS);
        for i in 0..count {
            let u = low + (high - low) * (i as f64 + 0.5) / count as f64;
            let rate = u * (1.0 - u) / (level * (1.0 - level));
            push(around(u), (count as f64).recip(), rate);
        }
    }
}

/// A pair of nodes, with the mean density over it and the root of its expected count.
struct Cell {
    bins: [usize; 2],
    density: f64,
    root: f64,
}

/// The linear model of the table, and the curvature of the log likelihood, at one state.
pub struct Information {
    /// For the coefficients and then the bins' parameters.
    pub matrix: Mat<f64>,
    /// The information between a given field and each feature.
    pub products: Vec<f64>,
    /// How the column effects move with each feature, as a column for each.
    pub response: Mat<f64>,
    /// The cells of the table that are not `EMPTY`.
    pub occupied: Vec<usize>,
    /// The derivatives of their log masses, as a column for each feature.
    slopes: Mat<f64>,
}

impl Information {
    /// That at the state of `work`. None if the job is stopped.
    pub fn new(
        surface: &Surface,
        data: &Data,
        work: &Workspace,
        field: Option<&[f64]>,
        control: &Control,
    ) -> Option<Self> {
        let nodes = [0, 1].map(|axis| Nodes::new(data, work, axis));
        let (features, cells) = (surface.features.count(), expected_cells(&nodes, work));
        let (bands, mut table) = (nodes.each_ref().map(|n| &n.bands), work.table.clone());
        table.scaler.factorise(&table.mass, 1e-12);
        let occupied: Vec<_> = (0..table.mass.len())
            .filter(|&i| data.size * table.mass[i] > EMPTY)
            .collect();
        let reciprocals: Vec<f64> = occupied.iter().map(|&i| table.mass[i].recip()).collect();
        let weights: Vec<f64> = cells.iter().map(|cell| cell.root / cell.density).collect();

        let count = features + usize::from(field.is_some());
        let mut scores = Mat::zeros(cells.len(), count);
        let mut slopes = Mat::zeros(occupied.len(), features);
        let mut response = Mat::zeros(table.shift.len(), features);
        let mut values = table.mass.clone();
        for k in 0..count {
            (!control.stopped()).then_some(())?;
            match field.filter(|_| k == features) {
                Some(field) => values.copy_from_slice(field),
                None => surface
                    .features
                    .values(k, &mut table.scratch[0], &mut values),
            }
            let effects = table.project(&mut values, 1e-5);
            let score = scores.col_as_slice_mut(k);
            cell_means((&values, table.layout), bands, &cells, score);
            score
                .iter_mut()
                .zip(&weights)
                .for_each(|(score, weight)| *score *= weight);
            if k < features {
                let ratios = occupied
                    .iter()
                    .zip(&reciprocals)
                    .map(|(&i, r)| values[i] * r);
                slopes
                    .col_as_slice_mut(k)
                    .iter_mut()
                    .zip(ratios)
                    .for_each(|(out, ratio)| *out = ratio);
                response
                    .col_as_slice_mut(k)
                    .iter_mut()
                    .zip(effects)
                    .for_each(|(out, b)| *out = -b);
            }
        }

        let (scores, extra) = scores.split_at_col(features);
        let size = features + data.nuisance();
        let mut matrix = Mat::zeros(size, size);
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        let corner = matrix.submatrix_mut(0, 0, features, features);
        matmul(
            corner,
            lower,
            Accum::Replace,
            scores.transpose(),
            full,
            scores,
            full,
            1.0,
            Par::Seq,
        );
        if size > features {
            add_boundaries(data, work, (&nodes, &cells), scores, &mut matrix);
        }
        for j in 0..size {
            for i in 0..j {
                matrix[(i, j)] = matrix[(j, i)];
            }
        }
        let products = extra.col_iter().flat_map(|field| {
            (scores.transpose() * field)
                .iter()
                .copied()
                .collect::<Vec<_>>()
        });
        Some(Self {
            products: products.collect(),
            matrix,
            response,
            occupied,
            slopes,
        })
    }

    /// The variance of the log mass of each occupied cell, under a normal law of the coefficients.
    pub fn variances(&mut self, given: &Conditional) -> Vec<f64> {
        let mut slopes = std::mem::replace(&mut self.slopes, Mat::new());
        for (k, sd) in given.sd.iter().enumerate() {
            slopes.col_as_slice_mut(k).iter_mut().for_each(|x| *x *= sd);
        }
        let informed = slopes.subcols_mut(0, given.mean.len()).transpose_mut();
        solve_lower_triangular_in_place(given.factor.L(), informed, Par::Seq);
        let mut variances = vec![0.0; slopes.nrows()];
        for k in 0..slopes.ncols() {
            variances
                .iter_mut()
                .zip(slopes.col_as_slice(k))
                .for_each(|(v, x)| *v += x * x);
        }
        variances
    }
}

/// The pairs of nodes that matter. Their expected counts about keep the nodes' totals.
fn expected_cells(nodes: &[Nodes; 2], work: &Workspace) -> Vec<Cell> {
    let [first, second] = nodes.each_ref().map(|nodes| {
        let totals = nodes.totals.iter().copied().enumerate();
        totals.filter(|node| node.1 > 0.0).collect::<Vec<_>>()
    });
    let (x, y, layout) = (&nodes[0].bands, &nodes[1].bands, work.table.layout);
    let (mut cells, mut line) = (Vec::new(), vec![0.0; layout.columns + 4]);
    for &(a, row_total) in &first {
        x.mix(a, (&work.table.mass, layout), 0..layout.columns, &mut line);
        let densities: Vec<f64> = second.iter().map(|&(b, _)| y.dot(b, &line)).collect();
        let total: f64 = second
            .iter()
            .zip(&densities)
            .map(|(bin, density)| bin.1 * density)
            .sum();
        for (&(b, column_total), &density) in second.iter().zip(&densities) {
            let expected = (row_total * column_total * density / total).min(column_total);
            if expected > NEGLIGIBLE * row_total.min(1.0) * column_total.min(1.0)
                && density > 1e-100
            {
                cells.push(Cell {
                    bins: [a, b],
                    density,
                    root: expected.sqrt(),
                });
            }
        }
    }
    cells
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn cell_means(table: (&[f64], Layout), [x, y]: [&Bands; 2], cells: &[Cell], out: &mut [f64]) {
    let (mut line, mut mixed, mut stored) = (vec![0.0; table.1.columns + 4], usize::MAX, 0..0);
    for (cell, out) in cells.iter().zip(out) {
        if cell.bins[0] != mixed {
            line[stored].fill(0.0);
            (mixed, stored) = (cell.bins[0], table.1.windows(x.support(cell.bins[0])));
            x.mix(mixed, table, stored.clone(), &mut line);
        }
        *out = y.dot(cell.bins[1], &line);
    }
}

/// Fills the rows of `information` that belong to the bins' parameters.
fn add_boundaries(
    data: &Data,
    work: &Workspace,
    (nodes, cells): (&[Nodes; 2], &[Cell]),
    scores: MatRef<f64>,
    information: &mut Mat<f64>,
) {
    let features = scores.ncols();
    let levels = &work.placement.levels;
    // A cell depends on two levels of each ranked axis: their places, and its scores in them.
    let mut terms: Vec<(Vec<usize>, Vec<f64>)> = Vec::new();
    let offsets = [0, levels[0].values.len()];
    for axis in 0..2 {
        let Axis::Ranked(spline, _) = &data.axes[axis] else {
            continue;
        };
        let own = &nodes[axis].places;
        for (end, sign) in [(0, -1.0), (1, 1.0)] {
            let mut points = Bands::default();
            for (_, interval, _) in own {
                spline.push_mean(&mut points, interval[end], interval[end]);
            }
            let mut bands = nodes.each_ref().map(|nodes| &nodes.bands);
            bands[axis] = &points;
            let (table, mut slopes) = (&work.table, vec![0.0; cells.len()]);
            cell_means((&table.mass, table.layout), bands, cells, &mut slopes);
            for (slope, cell) in slopes.iter_mut().zip(cells) {
                let (_, [low, high], rate) = own[cell.bins[axis]];
                *slope = sign * rate * cell.root * (*slope / cell.density - 1.0) / (high - low);
            }
            let place = |cell: &Cell| offsets[axis] + own[cell.bins[axis]].0[end];
            terms.push((cells.iter().map(place).collect(), slopes));
        }
    }
    let (count, nuisance) = (
        offsets[1] + levels[1].values.len(),
        information.nrows() - features,
    );
    let pull_back = |by_level: &[f64], out: &mut [f64]| {
        for axis in 0..2 {
            levels[axis].pull_back(&by_level[offsets[axis]..], &mut out[data.coordinates(axis)]);
        }
    };
    for k in 0..features {
        let mut by_level = vec![0.0; count];
        for (i, score) in scores.col(k).iter().enumerate() {
            terms
                .iter()
                .for_each(|(places, slopes)| by_level[places[i]] += score * slopes[i]);
        }
        pull_back(&by_level, &mut information.col_as_slice_mut(k)[features..]);
    }
    let mut square = Mat::zeros(count, count);
    for (rows, left) in &terms {
        for (columns, right) in &terms {
            (0..cells.len()).for_each(|i| square[(rows[i], columns[i])] += left[i] * right[i]);
        }
    }
    let mut half = Mat::zeros(nuisance, count);
    (0..count).for_each(|j| pull_back(square.col_as_slice(j), half.col_as_slice_mut(j)));
    let half = half.transpose().to_owned();
    for j in 0..nuisance {
        pull_back(
            half.col_as_slice(j),
            &mut information.col_as_slice_mut(features + j)[features..],
        );
    }
}
