//! Bindings of spline copulas.

use frechetbayes_core::field;
use frechetbayes_core::scaling::Layout;
use numpy::{
    PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::{Matrix, Rows, Vector};
use crate::runtime::{filled, require, row_major};

type Tables<'py> = PyReadonlyArray3<'py, f64>;
type Stack<'py> = PyResult<Bound<'py, PyArray3<f64>>>;
type Sparse<'py> = (
    Bound<'py, PyArray1<f64>>,
    Bound<'py, PyArray1<i64>>,
    Bound<'py, PyArray1<i64>>,
);

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Spline(pub field::Spline, pub Layout);

impl Spline {
    pub fn bands(&self, low: &Vector, high: &Vector) -> PyResult<field::Bands> {
        let mut bands = field::Bands::default();
        for (&low, &high) in row_major(low)?.iter().zip(row_major(high)?) {
            self.0.push_mean(&mut bands, low, high);
        }
        Ok(bands)
    }

    /// The copulas of `tables`, which have `extra` more rows and columns than the weights.
    fn copulas<'a>(
        &'a self,
        tables: &'a Tables,
        extra: usize,
        points: usize,
        threads: usize,
    ) -> PyResult<field::Copulas<'a>> {
        let shape = [self.1.rows + extra, self.1.width + extra];
        require(
            tables.shape()[1..] == shape,
            "the tables must match the splines",
        )?;
        Ok(field::Copulas {
            spline: &self.0,
            tables: row_major(tables)?,
            layout: self.1,
            stride: shape[0] * shape[1],
            points,
            threads,
        })
    }

    fn ask<'py, const N: usize>(
        &self,
        (tables, extra): (Tables<'py>, usize),
        arguments: [Matrix; N],
        threads: usize,
        work: impl FnOnce(field::Copulas, &[&[f64]], &mut [f64]) + Send,
    ) -> PyResult<Rows<'py>> {
        let (slices, [rows, points]) = broadcast(tables.shape()[0], &arguments)?;
        let copulas = self.copulas(&tables, extra, points, threads)?;
        filled(tables.py(), [rows, points], |out| {
            work(copulas, &slices, out)
        })
    }
}

/// The values of equally long arguments, and their common shape beside so many `rows`.
fn broadcast<'a>(rows: usize, arguments: &'a [Matrix]) -> PyResult<(Vec<&'a [f64]>, [usize; 2])> {
    let mut heights = arguments.iter().map(|a| a.shape()[0]).chain([rows]);
    let rows = heights.clone().find(|&height| height != 1).unwrap_or(1);
    let points = arguments[0].shape()[1];
    let agree = heights.all(|height| height == 1 || height == rows)
        && arguments.iter().all(|a| a.shape()[1] == points);
    require(agree, "the shapes of the tables and the points must agree")?;
    let slices = arguments.iter().map(row_major).collect::<PyResult<_>>()?;
    Ok((slices, [rows, points]))
}

#[pymethods]
impl Spline {
    #[new]
    #[pyo3(signature = (breaks, band = 0))]
    fn new(breaks: Vec<f64>, band: isize) -> PyResult<Self> {
        require(
            breaks.len() > 1 && breaks.is_sorted_by(|a, b| a < b),
            "the breaks must rise",
        )?;
        let spline = field::Spline::new(&breaks);
        let layout = Layout::square(spline.count(), band);
        Ok(Self(spline, layout))
    }

    #[getter]
    fn weights<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.0.weights)
    }

    #[getter]
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let columns = self.1.positions().map(|(_, column)| column as i64);
        PyArray1::from_iter(py, columns).reshape([self.1.rows, self.1.width])
    }

    fn concordance<'py>(
        &self,
        tables: Tables<'py>,
        corners: Tables,
        means: Matrix,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (copulas, sums) = (
            self.copulas(&tables, 0, 0, threads)?,
            self.copulas(&corners, 1, 0, threads)?,
        );
        let agree = means.shape() == [self.1.rows, 6] && corners.shape()[0] == tables.shape()[0];
        require(agree, "the corners and the means must match the tables")?;
        let means = row_major(&means)?.as_chunks().0;
        filled(tables.py(), [tables.shape()[0]], |out| {
            copulas.concordance(sums.tables, means, out)
        })
    }

    fn means<'py>(&self, py: Python<'py>, low: Vector, high: Vector) -> PyResult<Sparse<'py>> {
        let bands = self.bands(&low, &high)?;
        let (mut values, mut columns, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for (first, weights) in (0..bands.count()).map(|band| bands.get(band)) {
            values.extend(weights);
            columns.extend((first as i64..).take(weights.len()));
            starts.push(values.len() as i64);
        }
        Ok((
            PyArray1::from_vec(py, values),
            PyArray1::from_vec(py, columns),
            PyArray1::from_vec(py, starts),
        ))
    }

    fn density<'py>(
        &self,
        tables: Tables<'py>,
        ends: [Matrix; 4],
        threads: usize,
    ) -> PyResult<Rows<'py>> {
        self.ask((tables, 0), ends, threads, |copulas, e, out| {
            copulas.density([e[0], e[1]], [e[2], e[3]], out)
        })
    }

    fn corners<'py>(&self, tables: Tables<'py>, upper: bool, threads: usize) -> Stack<'py> {
        let copulas = self.copulas(&tables, 0, 0, threads)?;
        let shape = [tables.shape()[0], self.1.rows + 1, self.1.width + 1];
        filled(tables.py(), shape, |out| copulas.corners(upper, out))
    }

    fn grid<'py>(
        &self,
        tables: Tables<'py>,
        x: [Matrix; 3],
        y: [Matrix; 3],
        threads: usize,
    ) -> Stack<'py> {
        let (x, [size, rows]) = broadcast(tables.shape()[0], &x)?;
        let (y, [size, columns]) = broadcast(size, &y)?;
        let copulas = self.copulas(&tables, 0, 0, threads)?;
        let sides = [x, y].map(|side| [side[0], side[1], side[2]]);
        filled(tables.py(), [size, rows, columns], |out| {
            copulas.grid(sides, [rows, columns], out)
        })
    }

    fn cdf<'py>(
        &self,
        corners: Tables<'py>,
        points: [Matrix; 2],
        threads: usize,
    ) -> PyResult<Rows<'py>> {
        self.ask((corners, 1), points, threads, |copulas, p, out| {
            copulas.cdf(p[0], p[1], out)
        })
    }

    fn conditional_ppf<'py>(
        &self,
        tables: Tables<'py>,
        given: [Matrix; 3],
        threads: usize,
    ) -> PyResult<Rows<'py>> {
        self.ask((tables, 0), given, threads, |copulas, g, out| {
            copulas.conditional_ppf(g[0], [g[1], g[2]], out)
        })
    }
}
