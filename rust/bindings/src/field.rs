//! Bindings of the field kernels.

use frechetbayes_core::scaling;
use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::row_major;

#[pyfunction]
fn scale<'py>(
    py: Python<'py>,
    matrix: PyReadonlyArray2<f64>,
    rows: PyReadonlyArray1<f64>,
    columns: PyReadonlyArray1<f64>,
) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
    let (rows, columns) = (row_major(&rows)?, row_major(&columns)?);
    if matrix.as_array().dim() != (rows.len(), columns.len()) {
        return Err(PyValueError::new_err("the totals must match the matrix"));
    }
    let mut mass = row_major(&matrix)?.to_vec();
    let scaled = py.detach(|| scaling::scale(&mut mass, rows, columns));
    let shaped = |()| PyArray1::from_vec(py, mass).reshape([rows.len(), columns.len()]);
    scaled.ok().map(shaped).transpose()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(scale, module)?)
}
