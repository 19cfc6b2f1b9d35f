//! A linear model of the cells, with a square root of its coefficients' covariance.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::numeric::{add_scaled, dot};

/// Up to so many multiplications, plain loops are faster than a call of the library.
const SMALL_PRODUCT: usize = 160;

/// The table is seen as `rows` × `width`. Its coefficients come in the order of the fields: those
/// of the `shared` and of the `dense` functions, then each row's own of the `local` ones.
///
/// Given the first two kinds the rows are independent, so the square root is block triangular.
/// Every method takes any number of vectors, one after another.
#[derive(Clone, Debug)]
pub struct Linear {
    pub rows: usize,
    pub width: usize,
    /// Functions of the column.
    pub shared: Vec<f64>,
    /// Functions of the cell.
    pub dense: Vec<f64>,
    /// Functions of the column; there is at least one.
    pub local: Vec<f64>,
    /// The square root for the shared and dense coefficients, and that of each row given them.
    pub root: Vec<f64>,
    pub roots: Vec<f64>,
    /// The regression of the rows' coefficients on the others.
    pub links: Vec<f64>,
}

fn matrix(values: &[f64], rows: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, rows, values.len() / rows.max(1))
}

fn matrix_mut(values: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    MatMut::from_row_major_slice_mut(values, rows, values.len() / rows.max(1))
}

fn add_product(mut out: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>) {
    if a.ncols() == 0 {
        return;
    }
    if out.nrows() * out.ncols() * a.ncols() > SMALL_PRODUCT {
        return matmul(out, Accum::Add, a, b, 1.0, Par::Seq);
    }
    for i in 0..out.nrows() {
        for j in 0..out.ncols() {
            out[(i, j)] += (0..a.ncols()).map(|k| a[(i, k)] * b[(k, j)]).sum::<f64>();
        }
    }
}

impl Linear {
    pub fn cells(&self) -> usize {
        self.rows * self.width
    }

    /// The numbers of shared, of dense and of local functions.
    fn functions(&self) -> (usize, usize, usize) {
        let (shared, local) = (self.shared.len(), self.local.len());
        let dense = self.dense.len() / self.cells();
        (shared / self.width, dense, local / self.width)
    }

    pub fn coefficients(&self) -> usize {
        let (shared, dense, local) = self.functions();
        shared + dense + self.rows * local
    }

    /// The square root times standard coordinates.
    pub fn colour(&self, standard: &[f64]) -> Vec<f64> {
        let ((shared, dense, local), size) = (self.functions(), self.coefficients());
        let (common, count) = (shared + dense, standard.len() / size);
        let mut out = vec![0.0; standard.len()];
        for (out, z) in out.chunks_exact_mut(size).zip(standard.chunks_exact(size)) {
            let lines = out[common..].iter_mut().zip(self.roots.chunks_exact(local));
            for (k, (out, line)) in lines.enumerate() {
                *out = dot(line, &z[common + k / local * local..][..local]);
            }
        }
        let (mut head, tail) = matrix_mut(&mut out, count).split_at_col_mut(common);
        let z = matrix(standard, count).subcols(0, common);
        add_product(head.as_mut(), z, matrix(&self.root, common).transpose());
        let links = matrix(&self.links, size - common);
        add_product(tail, head.as_ref(), links.transpose());
        out
    }

    /// The transpose of `colour`, which turns a gradient into that in the standard coordinates.
    pub fn whiten(&self, mut gradient: Vec<f64>) -> Vec<f64> {
        let ((shared, dense, local), size) = (self.functions(), self.coefficients());
        let (common, count) = (shared + dense, gradient.len() / size);
        let mut out = vec![0.0; gradient.len()];
        for (out, slopes) in out.chunks_exact_mut(size).zip(gradient.chunks_exact(size)) {
            let lines = slopes[common..].iter().zip(self.roots.chunks_exact(local));
            for (k, (&slope, line)) in lines.enumerate() {
                add_scaled(&mut out[common + k / local * local..][..local], slope, line);
            }
        }
        let (mut head, tail) = matrix_mut(&mut gradient, count).split_at_col_mut(common);
        let links = matrix(&self.links, size - common);
        add_product(head.as_mut(), tail.as_ref(), links);
        let standard = matrix_mut(&mut out, count).subcols_mut(0, common);
        add_product(standard, head.as_ref(), matrix(&self.root, common));
        out
    }

    /// The tables that have these coefficients.
    pub fn expand(&self, coefficients: &[f64]) -> Vec<f64> {
        let ((shared, dense, local), size) = (self.functions(), self.coefficients());
        let count = coefficients.len() / size;
        let (all, mut lines) = (matrix(coefficients, count), vec![0.0; count * self.width]);
        let functions = matrix(&self.shared, shared);
        add_product(
            matrix_mut(&mut lines, count),
            all.subcols(0, shared),
            functions,
        );
        let mut tables = Vec::with_capacity(count * self.cells());
        for (line, own) in lines
            .chunks_exact(self.width)
            .zip(coefficients.chunks(size))
        {
            let start = tables.len();
            (0..self.rows).for_each(|_| tables.extend_from_slice(line));
            let own = matrix(&own[shared + dense..], self.rows);
            let table = matrix_mut(&mut tables[start..], self.rows);
            add_product(table, own, matrix(&self.local, local));
        }
        let functions = matrix(&self.dense, dense);
        add_product(
            matrix_mut(&mut tables, count),
            all.subcols(shared, dense),
            functions,
        );
        tables
    }

    /// The transpose of `expand`.
    pub fn correlate(&self, tables: &[f64]) -> Vec<f64> {
        let ((shared, dense, local), size) = (self.functions(), self.coefficients());
        let count = tables.len() / self.cells();
        let (mut out, mut lines) = (vec![0.0; count * size], vec![0.0; count * self.width]);
        let each = lines.chunks_exact_mut(self.width).zip(out.chunks_mut(size));
        for ((line, own), table) in each.zip(tables.chunks_exact(self.cells())) {
            (table.chunks_exact(self.width)).for_each(|row| add_scaled(line, 1.0, row));
            let own = matrix_mut(&mut own[shared + dense..], self.rows);
            let functions = matrix(&self.local, local).transpose();
            add_product(own, matrix(table, self.rows), functions);
        }
        let (first, rest) = matrix_mut(&mut out, count).split_at_col_mut(shared);
        let functions = matrix(&self.shared, shared).transpose();
        add_product(first, matrix(&lines, count), functions);
        let functions = matrix(&self.dense, dense).transpose();
        add_product(rest.subcols_mut(0, dense), matrix(tables, count), functions);
        out
    }
}
