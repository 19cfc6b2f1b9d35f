//! Bindings of the checkerboard kernels.

use frechetbayes_core::checkerboard::{self, Axis, Batch, Grid, Rows, Spans, Sums};
use frechetbayes_core::weights;
use numpy::ndarray::{Dimension, IntoDimension};
use numpy::{
    IntoPyArray, PyArray, PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1,
    PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::runtime::{filled, require, row_major};

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;
type Ends<'py> = (Matrix<'py>, Option<Matrix<'py>>);
type Flat<'py> = Bound<'py, PyArray1<f64>>;
type Answer<'py> = PyResult<Bound<'py, PyArray2<f64>>>;

fn rows<'a>(matrix: &'a Matrix) -> PyResult<Rows<'a>> {
    let (values, width) = (row_major(matrix)?, matrix.shape()[1]);
    Ok(Rows { values, width })
}

fn spans<'a>((low, high): &'a Ends) -> PyResult<Spans<'a>> {
    let same = high.as_ref().is_none_or(|high| high.shape() == low.shape());
    require(same, "the ends of intervals must have one shape")?;
    let (low, high) = (rows(low)?, high.as_ref().map(rows).transpose()?);
    Ok(Spans { low, high })
}

fn grid(x_edges: &Vector, y_edges: &Vector) -> PyResult<Grid> {
    require(
        x_edges.len() > 1 && y_edges.len() > 1,
        "a grid needs a cell",
    )?;
    Ok(Grid::new(row_major(x_edges)?, row_major(y_edges)?))
}

/// Checkerboards on one grid; a batch of one keeps its running sums between calls.
#[pyclass(frozen)]
struct Boards {
    grid: Grid,
    cells: Py<PyArray3<f64>>,
    size: usize,
    kept: Sums,
}

impl Boards {
    fn run<'py, D: Dimension>(
        &self,
        py: Python<'py>,
        shape: impl IntoDimension<Dim = D>,
        threads: usize,
        work: impl FnOnce(&Batch, &mut [f64]) + Send,
    ) -> PyResult<Bound<'py, PyArray<f64, D>>> {
        let cells = self.cells.bind(py).readonly();
        let batch = Batch {
            grid: &self.grid,
            cells: row_major(&cells)?,
            kept: &self.kept,
            threads,
        };
        filled(py, shape, |out| work(&batch, out))
    }

    /// The rows of the answer to these arguments.
    fn height(&self, arguments: &[&Matrix]) -> PyResult<usize> {
        let heights = || arguments.iter().map(|a| a.shape()[0]);
        let height = heights().fold(self.size, |all, one| if all == 1 { one } else { all });
        let fits = heights().all(|one| one == 1 || one == height);
        require(fits, "arguments must have one row, or one for each draw")?;
        Ok(height)
    }

    fn shape(&self, a: &Matrix, b: &Matrix) -> PyResult<[usize; 2]> {
        require(
            a.shape()[1] == b.shape()[1],
            "arguments must be equally long",
        )?;
        Ok([self.height(&[a, b])?, a.shape()[1]])
    }
}

#[pymethods]
impl Boards {
    #[new]
    fn new(cells: Bound<PyArray3<f64>>, x_edges: Vector, y_edges: Vector) -> PyResult<Self> {
        let grid = grid(&x_edges, &y_edges)?;
        let fits = cells.shape()[1..] == [grid.x.cells(), grid.y.cells()];
        require(fits, "the cells must match the edges")?;
        Ok(Self {
            grid,
            size: cells.shape()[0],
            cells: cells.unbind(),
            kept: Sums::default(),
        })
    }

    fn density<'py>(&self, u: Ends<'py>, v: Ends, threads: usize) -> Answer<'py> {
        let (py, shape) = (u.0.py(), self.shape(&u.0, &v.0)?);
        let (u, v) = (spans(&u)?, spans(&v)?);
        self.run(py, shape, threads, |batch, out| batch.density(u, v, out))
    }

    fn cdf<'py>(&self, u: Matrix<'py>, v: Matrix, upper: bool, threads: usize) -> Answer<'py> {
        let (py, shape) = (u.py(), self.shape(&u, &v)?);
        let (u, v) = (rows(&u)?, rows(&v)?);
        self.run(py, shape, threads, |batch, out| batch.cdf(u, v, upper, out))
    }

    fn conditional_cdf<'py>(&self, v: Matrix<'py>, u: Ends, threads: usize) -> Answer<'py> {
        let (py, shape) = (v.py(), self.shape(&v, &u.0)?);
        let (v, u) = (rows(&v)?, spans(&u)?);
        self.run(py, shape, threads, |batch, out| {
            batch.conditional_cdf(v, u, out)
        })
    }

    fn conditional_ppf<'py>(&self, q: Matrix<'py>, u: Ends, threads: usize) -> Answer<'py> {
        let (py, shape) = (q.py(), self.shape(&q, &u.0)?);
        let (q, u) = (rows(&q)?, spans(&u)?);
        self.run(py, shape, threads, |batch, out| {
            batch.conditional_ppf(q, u, out)
        })
    }

    fn conditional_expectation<'py>(
        &self,
        u: Ends<'py>,
        edges: Matrix,
        values: Vector,
        threads: usize,
    ) -> Answer<'py> {
        let (py, shape) = (u.0.py(), [self.height(&[&u.0, &edges])?, u.0.shape()[1]]);
        let (u, edges, values) = (spans(&u)?, rows(&edges)?, row_major(&values)?);
        self.run(py, shape, threads, |batch, out| {
            batch.conditional_expectation(u, edges, values, out);
        })
    }

    fn mass<'py>(
        &self,
        x_edges: Matrix<'py>,
        y_edges: Matrix,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        let (py, height) = (x_edges.py(), self.height(&[&x_edges, &y_edges])?);
        let (x, y) = (rows(&x_edges)?, rows(&y_edges)?);
        require(x.width > 0 && y.width > 0, "a grid needs edges")?;
        let shape = [height, x.width - 1, y.width - 1];
        self.run(py, shape, threads, |batch, out| batch.mass(x, y, out))
    }

    fn sample<'py>(
        &self,
        count: usize,
        seeds: PyReadonlyArray1<'py, u64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray3<f64>>> {
        require(seeds.len() == self.size, "each draw needs a seed")?;
        let (py, seeds, shape) = (seeds.py(), row_major(&seeds)?, [self.size, count, 2]);
        self.run(py, shape, threads, |batch, out| batch.sample(seeds, out))
    }

    fn kendall_tau<'py>(&self, py: Python<'py>, threads: usize) -> PyResult<Flat<'py>> {
        self.run(py, self.size, threads, |batch, out| {
            batch.measure(out, |b| b.kendall_tau())
        })
    }

    fn mutual_information<'py>(&self, py: Python<'py>, threads: usize) -> PyResult<Flat<'py>> {
        self.run(py, self.size, threads, |batch, out| {
            batch.measure(out, |board| board.mutual_information());
        })
    }
}

#[pyfunction]
fn locate<'py>(points: Vector<'py>, edges: Vector) -> PyResult<Bound<'py, PyArray1<i64>>> {
    require(edges.len() > 1, "an axis needs a cell")?;
    let axis = Axis::new(row_major(&edges)?);
    let cells = row_major(&points)?.iter().map(|&u| axis.cell(u) as i64);
    Ok(PyArray1::from_iter(points.py(), cells))
}

#[pyfunction]
fn count<'py>(
    u: Ends<'py>,
    v: Ends,
    counts: Option<Vector>,
    x_edges: Vector,
    y_edges: Vector,
    threads: usize,
) -> PyResult<(Flat<'py>, Flat<'py>)> {
    let (py, grid) = (u.0.py(), grid(&x_edges, &y_edges)?);
    let counts = counts.as_ref().map(row_major).transpose()?;
    let fits = u.0.len() == v.0.len() && counts.is_none_or(|c| c.len() == u.0.len());
    require(fits, "arguments must be equally long")?;
    let (u, v) = (spans(&u)?, spans(&v)?);
    let counted = py.detach(|| checkerboard::count(&grid, u, v, counts, threads));
    let straddling = counted.straddling.into_flattened();
    Ok((counted.table.into_pyarray(py), straddling.into_pyarray(py)))
}

#[pyfunction]
fn log_likelihoods<'py>(
    masses: PyReadonlyArray3<'py, f64>,
    counts: Matrix,
    threads: usize,
) -> Answer<'py> {
    let fits = masses.shape()[1..] == *counts.shape() && !counts.is_empty();
    require(fits, "the counts must match the masses")?;
    let (py, size) = (masses.py(), masses.shape()[0]);
    let (masses, counts) = (row_major(&masses)?, row_major(&counts)?);
    filled(py, [size, 2], |out| {
        weights::log_likelihoods(masses, counts, threads, out.as_chunks_mut().0);
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Boards>()?;
    module.add_function(wrap_pyfunction!(locate, module)?)?;
    module.add_function(wrap_pyfunction!(count, module)?)?;
    module.add_function(wrap_pyfunction!(log_likelihoods, module)?)
}
