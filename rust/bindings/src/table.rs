//! Bindings of the sampler of contingency tables.

use std::sync::Arc;

use frechetbayes_core::parallel;
use frechetbayes_core::table::{Chain, Posterior, Prior, anneal};
use numpy::{PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::{interruptible, row_major};

type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;

/// The attributes of `tables.field.Field`.
#[derive(FromPyObject)]
struct Field<'py> {
    rows: Floats<'py>,
    columns: Floats<'py>,
    center: Floats<'py>,
    spreads: Floats<'py>,
    curves: Floats<'py>,
    latent: bool,
    features: Floats<'py>,
    free: PyReadonlyArray1<'py, usize>,
    base: Floats<'py>,
    design: Floats<'py>,
}

#[pyclass]
struct Chains {
    chains: Vec<Chain>,
    threads: usize,
}

#[pymethods]
impl Chains {
    #[new]
    fn new(
        py: Python,
        field: Field,
        counts: Floats,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        let prior = Prior {
            width: field.columns.len(),
            spreads: row_major(&field.spreads)?.to_vec(),
            curves: row_major(&field.curves)?.to_vec(),
            latent: field.latent,
            features: row_major(&field.features)?.to_vec(),
            free: row_major(&field.free)?.to_vec(),
            base: row_major(&field.base)?.to_vec(),
            design: row_major(&field.design)?.to_vec(),
        };
        let margins = (row_major(&field.rows)?, row_major(&field.columns)?);
        let (center, counts) = (row_major(&field.center)?, row_major(&counts)?);
        let chains = interruptible(py, None, |control| {
            let posterior = Arc::new(Posterior::new(prior, center, margins, counts, control)?);
            seeds
                .iter()
                .map(|&seed| Chain::new(&posterior, seed))
                .collect::<Option<_>>()
        })?;
        let failure = "the counts are too far from every table with these margins; check both";
        let chains = chains.ok_or_else(|| PyValueError::new_err(failure))?;
        Ok(Self { chains, threads })
    }

    #[getter]
    fn steps(&self) -> Vec<f64> {
        self.chains.iter().map(Chain::steps).collect()
    }

    fn warm_up(&mut self, py: Python, sweeps: usize, tick: Py<PyAny>) -> PyResult<()> {
        interruptible(py, Some(&tick), |control| {
            parallel::map(&mut self.chains, self.threads, |chain| {
                chain.run(sweeps, true, control)
            });
        })
    }

    fn run(
        &mut self,
        mut out: PyReadwriteArray3<f64>,
        thin: usize,
        tick: Py<PyAny>,
    ) -> PyResult<()> {
        let (py, draws, width) = (out.py(), out.shape()[1], out.shape()[2]);
        let tasks = self
            .chains
            .iter_mut()
            .zip(out.as_slice_mut()?.chunks_mut(draws * width));
        interruptible(py, Some(&tick), |control| {
            parallel::map(tasks, self.threads, |(chain, out)| {
                for row in out.chunks_mut(width).take_while(|_| !control.stopped()) {
                    chain.run(thin, false, control);
                    chain.record(row);
                }
            });
        })
    }

    fn anneal(
        &self,
        py: Python,
        mean: Vec<f64>,
        sd: Vec<f64>,
        stages: usize,
        seeds: Vec<u64>,
    ) -> PyResult<Vec<f64>> {
        interruptible(py, None, |control| {
            parallel::map(seeds, self.threads, |seed| {
                anneal(&self.chains[0], (&mean, &sd), stages, seed, control)
            })
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Chains>()
}
