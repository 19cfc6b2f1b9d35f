//! Binding of the cdf of a Dirichlet mean.

use frechetbayes_core::dirichlet_mean::{Measure, NODES, ORDER, WEIGHTS};
use frechetbayes_core::parallel;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use crate::runtime::{interruptible, row_major};

/// The cdf at each of `z`, for the row `rows[i]` of `values` and `panels`, at `concentrations[i]`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn cdf<'py>(
    py: Python<'py>,
    z: PyReadonlyArray1<f64>,
    rows: PyReadonlyArray1<usize>,
    concentrations: PyReadonlyArray1<f64>,
    values: PyReadonlyArray2<f64>,
    counts: PyReadonlyArray1<f64>,
    shares: PyReadonlyArray1<f64>,
    panels: PyReadonlyArray3<f64>,
    mass: PyReadonlyArray1<f64>,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (values, counts, shares) = (
        row_major(&values)?,
        row_major(&counts)?,
        row_major(&shares)?,
    );
    let (panels, mass) = (
        row_major(&panels)?.as_chunks::<ORDER>().0,
        row_major(&mass)?,
    );
    let tasks = row_major(&z)?.iter().zip(row_major(&rows)?);
    let tasks = tasks.zip(row_major(&concentrations)?);
    let probabilities = interruptible(py, None, |control| {
        parallel::map(tasks, threads, |((&z, &row), &concentration)| {
            if control.stopped() {
                return f64::NAN;
            }
            let measure = Measure {
                values: &values[row * counts.len()..][..counts.len()],
                counts,
                shares,
                panels: &panels[row * mass.len()..][..mass.len()],
                mass,
            };
            measure.cdf(concentration, z)
        })
    })?;
    Ok(probabilities.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("NODES", NODES)?;
    module.add("WEIGHTS", WEIGHTS)?;
    module.add_function(wrap_pyfunction!(cdf, module)?)
}
