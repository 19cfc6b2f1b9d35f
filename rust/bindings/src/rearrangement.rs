//! Bindings of the rearrangement module.

use pyo3::prelude::*;

pub fn register(_: &Bound<'_, PyModule>) -> PyResult<()> {
    Ok(())
}
