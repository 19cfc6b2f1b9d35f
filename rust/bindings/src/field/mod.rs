//! Bindings of the scaling and field kernels.

use frechetbayes_core::scaling;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::runtime::{require, row_major};

mod chains;
mod model;
mod spline;

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;
type Rows<'py> = Bound<'py, PyArray2<f64>>;

fn shaped(py: Python<'_>, values: Vec<f64>, shape: [usize; 2]) -> PyResult<Rows<'_>> {
    PyArray1::from_vec(py, values).reshape(shape)
}

#[pyfunction]
fn scale<'py>(
    py: Python<'py>,
    matrix: Matrix,
    rows: Vector,
    columns: Vector,
) -> PyResult<Option<Rows<'py>>> {
    let (rows, columns) = (row_major(&rows)?, row_major(&columns)?);
    let shape = [rows.len(), columns.len()];
    require(
        matrix.as_array().shape() == shape,
        "the totals must match the matrix",
    )?;
    let mut mass = row_major(&matrix)?.to_vec();
    let scaled = py.detach(|| scaling::scale(&mut mass, rows, columns));
    scaled.ok().map(|()| shaped(py, mass, shape)).transpose()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scale, module)?)?;
    module.add_function(wrap_pyfunction!(model::expand, module)?)?;
    module.add_class::<spline::Spline>()?;
    module.add_class::<model::Surface>()?;
    module.add_class::<model::Data>()?;
    module.add_class::<model::Scales>()?;
    module.add_class::<model::Approximation>()?;
    module.add_class::<chains::Corrector>()?;
    module.add_class::<chains::Chains>()
}
