//! Bindings of the permutation kernels.

use frechetbayes_core::birkhoff;
use frechetbayes_core::numeric::variates::stream;
use frechetbayes_core::permutations::{self, Mallows};
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2,
    PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::runtime::{filled, interruptible, require, row_major};

type Integers<'py> = PyResult<Bound<'py, PyArray2<i64>>>;

#[pyfunction]
fn radices(k: usize) -> Vec<i64> {
    permutations::radices(k)
}

#[pyfunction]
fn rank<'py>(rows: PyReadonlyArray2<'py, i64>) -> Integers<'py> {
    let (size, k, items) = (rows.shape()[0], rows.shape()[1], row_major(&rows)?);
    let shape = [size, radices(k).len()];
    filled(rows.py(), shape, |out| permutations::rank(items, k, out))
}

#[pyfunction]
fn unrank<'py>(ranks: PyReadonlyArray2<'py, i64>, k: usize) -> Integers<'py> {
    require(
        ranks.shape()[1] == radices(k).len(),
        "a rank needs all its words",
    )?;
    let (shape, words) = ([ranks.shape()[0], k], row_major(&ranks)?);
    filled(ranks.py(), shape, |out| permutations::unrank(words, k, out))
}

#[derive(FromPyObject)]
enum Table<'py> {
    Bytes(PyReadonlyArray1<'py, i8>, PyReadwriteArray2<'py, i8>),
    Short(PyReadonlyArray1<'py, i16>, PyReadwriteArray2<'py, i16>),
    Long(PyReadonlyArray1<'py, i32>, PyReadwriteArray2<'py, i32>),
}

fn fill<T: Element + Copy + Ord>(
    first: &PyReadonlyArray1<T>,
    mut out: PyReadwriteArray2<T>,
    threads: usize,
) -> PyResult<()> {
    let (py, first, out) = (first.py(), row_major(first)?, out.as_slice_mut()?);
    interruptible(py, None, |control| {
        permutations::table(first, out, threads, control)
    })
}

#[pyfunction]
fn table(first_and_out: Table, threads: usize) -> PyResult<()> {
    match first_and_out {
        Table::Bytes(first, out) => fill(&first, out, threads),
        Table::Short(first, out) => fill(&first, out, threads),
        Table::Long(first, out) => fill(&first, out, threads),
    }
}

#[pyfunction]
fn mass(
    first: PyReadonlyArray1<i64>,
    weights: PyReadonlyArray1<f64>,
    mut out: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<bool> {
    let (py, first, weights) = (first.py(), row_major(&first)?, row_major(&weights)?);
    let out = out.as_slice_mut()?;
    interruptible(py, None, |control| {
        permutations::mass(first, weights, out, threads, control)
    })
}

/// Draws from the Mallows law into the rows of `out`.
#[pyfunction]
fn mallows(theta: f64, seed: u64, mut out: PyReadwriteArray2<i64>) -> PyResult<()> {
    let (py, k, out) = (out.py(), out.shape()[1], out.as_slice_mut()?);
    require(k > 0, "a permutation needs an item")?;
    interruptible(py, None, |control| {
        let (law, mut rng, mut tree) = (Mallows::new(k, theta), stream(seed), Vec::new());
        for row in out.chunks_exact_mut(k).take_while(|_| !control.stopped()) {
            law.draw_long(&mut rng, row, &mut tree);
        }
    })
}

#[pyfunction]
fn mean_table(py: Python<'_>, k: usize, theta: f64) -> PyResult<Bound<'_, PyArray2<f64>>> {
    require(k > 0, "a permutation needs an item")?;
    filled(py, [k, k], |out| Mallows::new(k, theta).mean_table(out))
}

type Terms<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f64>>);

#[pyfunction]
fn decompose<'py>(matrix: PyReadonlyArray2<'py, f64>) -> PyResult<Terms<'py>> {
    let (py, k, entries) = (matrix.py(), matrix.shape()[0], row_major(&matrix)?.to_vec());
    require(k > 0 && entries.len() == k * k, "the matrix must be square")?;
    let (items, weights) =
        interruptible(py, None, |control| birkhoff::decompose(entries, k, control))?;
    Ok((items.into_pyarray(py), weights.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(radices, module)?)?;
    module.add_function(wrap_pyfunction!(rank, module)?)?;
    module.add_function(wrap_pyfunction!(unrank, module)?)?;
    module.add_function(wrap_pyfunction!(table, module)?)?;
    module.add_function(wrap_pyfunction!(mass, module)?)?;
    module.add_function(wrap_pyfunction!(mallows, module)?)?;
    module.add_function(wrap_pyfunction!(mean_table, module)?)?;
    module.add_function(wrap_pyfunction!(decompose, module)?)
}
