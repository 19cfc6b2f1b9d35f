//! Python bindings: convert, release the interpreter, call the core. No arithmetic lives here.

use pyo3::prelude::*;

mod brownian;
mod checkerboard;
mod dirichlet_mean;
mod field;
mod margins;
mod mixture;
mod multivariate;
mod permutations;
mod rearrangement;
mod runtime;
mod series;
mod table;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let parts: [(&str, Register); _] = [
        ("brownian", brownian::register),
        ("checkerboard", checkerboard::register),
        ("dirichlet_mean", dirichlet_mean::register),
        ("field", field::register),
        ("margins", margins::register),
        ("mixture", mixture::register),
        ("permutations", permutations::register),
        ("multivariate", multivariate::register),
        ("rearrangement", rearrangement::register),
        ("series", series::register),
        ("table", table::register),
    ];
    for (name, register) in parts {
        let part = PyModule::new(module.py(), name)?;
        register(&part)?;
        module.add_submodule(&part)?;
    }
    Ok(())
}
