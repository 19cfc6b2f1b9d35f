//! The Fisher information that data hold about a field and about the classes' boundaries.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, Par};
use multiversion::multiversion;

use super::data::{Data, Side};
use super::posterior::Workspace;
use super::spline::Bands;
use super::surface::Surface;
use crate::parallel::{self, Control};

/// Pairs of classes that expect fewer observations than this are left out.
const NEGLIGIBLE: f64 = 1e-3;
/// A side with more classes than this, as arbitrary censoring gives, is thinned.
const MOST_CLASSES: usize = 400;
/// Features in a task.
const TASK: usize = 32;

/// A pair of classes, with the mean density over it and the root of its expected count.
struct Cell {
    classes: [usize; 2],
    density: f64,
    root: f64,
}

/// The information at the state of `work`, for the coefficients and then the classes' parameters.
///
/// Also returns, as a column for each feature, how the column effects move with it.
pub fn information(
    surface: &Surface,
    data: &Data,
    work: &Workspace,
    threads: usize,
    control: &Control,
) -> (Mat<f64>, Mat<f64>) {
    let (features, width) = (surface.features(), surface.columns.len());
    let cells = expected_cells(data, work);
    let bands = data.bands(&work.placed);
    let mut table = work.table.clone();
    table.scaler.factorise(&table.mass, 1e-9);

    let mut scores = Mat::zeros(cells.len(), features);
    let mut response = Mat::zeros(width, features);
    let mut columns: Vec<_> = scores.col_iter_mut().zip(response.col_iter_mut()).collect();
    parallel::map(
        columns.chunks_mut(TASK).enumerate(),
        threads,
        |(task, columns)| {
            let (mut table, mut values) = (table.clone(), table.mass.clone());
            let mut means = vec![0.0; cells.len()];
            for (k, (score, response)) in (task * TASK..)
                .zip(columns)
                .take_while(|_| !control.stopped())
            {
                surface.feature(k, &mut values);
                let effects = table.project(&mut values, 1e-5);
                cell_means(&values, width, bands, &cells, &mut means);
                for ((score, mean), cell) in score.as_mut().iter_mut().zip(&means).zip(&cells) {
                    *score = mean * cell.root / cell.density;
                }
                response
                    .as_mut()
                    .iter_mut()
                    .zip(effects)
                    .for_each(|(out, effect)| *out = -effect);
            }
        },
    );

    let size = features + data.nuisance().count();
    let mut information = Mat::zeros(size, size);
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    let halves = [0..cells.len() / 2, cells.len() / 2..cells.len()];
    for half in parallel::map(halves, threads, |rows| {
        let (mut half, part) = (
            Mat::zeros(features, features),
            scores.subrows(rows.start, rows.len()),
        );
        matmul(
            &mut half,
            lower,
            Accum::Replace,
            part.transpose(),
            full,
            part,
            full,
            1.0,
            Par::Seq,
        );
        half
    }) {
        let mut corner = information.submatrix_mut(0, 0, features, features);
        corner += half;
    }
    if size > features {
        add_boundaries(data, work, &cells, &scores, &mut information);
    }
    for j in 0..size {
        for i in 0..j {
            information[(i, j)] = information[(j, i)];
        }
    }
    (information, response)
}

/// The pairs of classes that matter. Their expected counts keep the classes' observed totals.
fn expected_cells(data: &Data, work: &Workspace) -> Vec<Cell> {
    let [first, second] = [0, 1].map(|side| {
        let totals = &data.totals[side];
        let known = data.ranked(side).is_empty();
        let step = if known {
            totals.len().div_ceil(MOST_CLASSES)
        } else {
            1
        };
        let merged = totals.chunks(step).enumerate().map(|(run, totals)| {
            let largest = (0..totals.len()).max_by(|&a, &b| totals[a].total_cmp(&totals[b]));
            (
                run * step + largest.unwrap_or(0),
                totals.iter().sum::<f64>(),
            )
        });
        merged.collect::<Vec<_>>()
    });
    let ([x, y], width) = (data.bands(&work.placed), work.table.shift.len());
    let (mut cells, mut line) = (Vec::new(), vec![0.0; width + 4]);
    for &(a, row_total) in &first {
        x.mix(a, &work.table.mass, width, 0..width, &mut line);
        for &(b, column_total) in &second {
            let density = y.dot(b, &line);
            let expected =
                (row_total * column_total / data.size * density).min(row_total.min(column_total));
            if expected > NEGLIGIBLE {
                cells.push(Cell {
                    classes: [a, b],
                    density,
                    root: expected.sqrt(),
                });
            }
        }
    }
    cells
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn cell_means(table: &[f64], width: usize, bands: [&Bands; 2], cells: &[Cell], out: &mut [f64]) {
    let (mut line, mut mixed) = (vec![0.0; width + 4], usize::MAX);
    for (cell, out) in cells.iter().zip(out) {
        if cell.classes[0] != mixed {
            mixed = cell.classes[0];
            bands[0].mix(mixed, table, width, 0..width, &mut line);
        }
        *out = bands[1].dot(cell.classes[1], &line);
    }
}

/// Fills the rows of `information` that belong to the classes' parameters.
fn add_boundaries(
    data: &Data,
    work: &Workspace,
    cells: &[Cell],
    scores: &Mat<f64>,
    information: &mut Mat<f64>,
) {
    let (features, width) = (scores.ncols(), work.table.shift.len());
    let cuts = &work.placed.cuts;
    // A cell depends on two levels of each ranked side: their places, and its scores in them.
    let mut terms: Vec<(Vec<usize>, Vec<f64>)> = Vec::new();
    let offsets = [0, cuts[0].levels.len()];
    for side in 0..2 {
        let Side::Ranked(spline, ladder) = &data.sides[side] else {
            continue;
        };
        let spans: Vec<_> = ladder
            .ends
            .iter()
            .map(|&ends| cuts[side].span(ends))
            .collect();
        for (end, sign) in [(0, -1.0), (1, 1.0)] {
            let mut points = Bands::default();
            spans
                .iter()
                .for_each(|span| spline.push_mean(&mut points, span[end], span[end]));
            let mut bands = data.bands(&work.placed);
            bands[side] = &points;
            let mut slopes = vec![0.0; cells.len()];
            cell_means(&work.table.mass, width, bands, cells, &mut slopes);
            for (slope, cell) in slopes.iter_mut().zip(cells) {
                let [low, high] = spans[cell.classes[side]];
                *slope = sign * cell.root * (*slope / cell.density - 1.0) / (high - low);
            }
            let places = cells
                .iter()
                .map(|cell| offsets[side] + ladder.ends[cell.classes[side]][end]);
            terms.push((places.collect(), slopes));
        }
    }
    let (levels, nuisance) = (
        offsets[1] + cuts[1].levels.len(),
        information.nrows() - features,
    );
    let pull_back = |by_level: &[f64], out: &mut [f64]| {
        for side in 0..2 {
            cuts[side].pull_back(&by_level[offsets[side]..], &mut out[data.coordinates(side)]);
        }
    };
    for k in 0..features {
        let mut by_level = vec![0.0; levels];
        for (i, score) in scores.col_as_slice(k).iter().enumerate() {
            terms
                .iter()
                .for_each(|(places, slopes)| by_level[places[i]] += score * slopes[i]);
        }
        pull_back(&by_level, &mut information.col_as_slice_mut(k)[features..]);
    }
    let mut square = Mat::zeros(levels, levels);
    for (rows, left) in &terms {
        for (columns, right) in &terms {
            (0..cells.len()).for_each(|i| square[(rows[i], columns[i])] += left[i] * right[i]);
        }
    }
    let mut half = Mat::zeros(nuisance, levels);
    (0..levels).for_each(|j| pull_back(square.col_as_slice(j), half.col_as_slice_mut(j)));
    let half = half.transpose().to_owned();
    for j in 0..nuisance {
        pull_back(
            half.col_as_slice(j),
            &mut information.col_as_slice_mut(features + j)[features..],
        );
    }
}
