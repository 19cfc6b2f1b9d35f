//! Bindings of the rearrangement algorithm.

use frechetbayes_core::rearrangement;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::runtime::{interruptible, require, row_major};

#[pyfunction]
fn rearranged<'py>(
    columns: PyReadonlyArray2<'py, f64>,
    tolerance: f64,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, rows, sorted) = (columns.py(), columns.shape()[1], row_major(&columns)?);
    require(
        (1..1 << 31).contains(&rows),
        "a column must have from 1 to 2^31 values",
    )?;
    let sums = interruptible(py, None, |control| {
        rearrangement::rearranged(sorted, rows, tolerance, control)
    })?;
    Ok(sums.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(rearranged, module)?)
}
