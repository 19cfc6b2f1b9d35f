//! Bindings of a field's Markov chains.

use std::sync::Arc;

use frechetbayes_core::field;
use frechetbayes_core::parallel;
use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::model::{Approximation, Data, IMPOSSIBLE};
use super::{Vector, require, shaped};
use crate::runtime::{interruptible, row_major};

#[pyclass(module = "frechetbayes._core.field")]
pub struct Chains {
    chains: Vec<field::Chain>,
    threads: usize,
}

#[pymethods]
impl Chains {
    #[new]
    fn new(
        models: Vec<(PyRef<Approximation>, f64)>,
        data: &Data,
        summaries: Vector,
        nodes: Option<usize>,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        require(
            !models.is_empty() && !seeds.is_empty(),
            "there must be a model and a seed",
        )?;
        let models = models
            .iter()
            .map(|(fit, weight)| (fit.0.clone(), *weight))
            .collect();
        let (py, summaries): (_, Arc<[f64]>) = (summaries.py(), row_major(&summaries)?.into());
        let chains = interruptible(py, None, |control| {
            let family = Arc::new(field::Family::new(models, nodes.is_none()));
            let quadrature = match nodes {
                Some(count) => Some(Arc::new(field::Quadrature::new(&family, count, control)?)),
                None => None,
            };
            let start = |seed| {
                field::Chain::new(
                    family.clone(),
                    quadrature.clone(),
                    &data.0,
                    summaries.clone(),
                    seed,
                )
            };
            seeds.into_iter().map(start).collect::<Option<_>>()
        })?;
        Ok(Self {
            chains: chains.ok_or_else(|| PyValueError::new_err(IMPOSSIBLE))?,
            threads,
        })
    }

    #[getter]
    fn steps(&self) -> Vec<f64> {
        self.chains.iter().map(|chain| chain.step.value).collect()
    }

    #[getter]
    fn divergences(&self) -> usize {
        self.chains.iter().map(|chain| chain.divergences).sum()
    }

    fn step(&mut self, py: Python<'_>, data: &Data, tune: bool) -> PyResult<()> {
        for chain in &mut self.chains {
            require(chain.refresh(&data.0), IMPOSSIBLE)?;
            py.detach(|| chain.run(&data.0, 1, tune, &parallel::Control::default()));
        }
        Ok(())
    }

    fn warm_up(
        &mut self,
        py: Python<'_>,
        data: &Data,
        sweeps: usize,
        tick: Py<PyAny>,
    ) -> PyResult<()> {
        interruptible(py, Some(&tick), |control| {
            parallel::map(&mut self.chains, self.threads, |chain| {
                chain.run(&data.0, sweeps, true, control)
            });
        })
    }

    fn run<'py>(
        &mut self,
        py: Python<'py>,
        data: &Data,
        draws: usize,
        thin: usize,
        tick: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let runs = interruptible(py, Some(&tick), |control| {
            parallel::map(&mut self.chains, self.threads, |chain| {
                let draw = |_| {
                    chain.run(&data.0, thin, false, control);
                    chain.draw().clone()
                };
                (0..draws)
                    .take_while(|_| !control.stopped())
                    .map(draw)
                    .collect::<Vec<_>>()
            })
        })?;
        columns(py, &runs.iter().flatten().collect::<Vec<_>>())
    }

    fn weigh<'py>(
        &mut self,
        py: Python<'py>,
        data: &Data,
        seeds: Vec<u64>,
        tick: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let weighed = interruptible(py, Some(&tick), |control| {
            self.chains[0].weigh(&data.0, &seeds, self.threads, control)
        })?;
        // A draw without a density holds the chain's state in its place, with no weight.
        let nothing = (self.chains[0].draw().clone(), f64::NEG_INFINITY);
        let rows = weighed.iter().map(|row| row.as_ref().unwrap_or(&nothing));
        let (draws, logs): (Vec<_>, Vec<f64>) = rows.map(|(draw, log)| (draw, *log)).unzip();
        let trace = columns(py, &draws)?;
        trace.set_item("log_weight", PyArray1::from_vec(py, logs))?;
        Ok(trace)
    }

    fn start(&mut self, data: &Data, seeds: Vec<u64>) {
        for (chain, seed) in self.chains.iter_mut().zip(seeds) {
            chain.start(&data.0, seed);
        }
    }

    fn tune_short(&mut self, py: Python<'_>, data: &Data, seeds: Vec<u64>) -> PyResult<f64> {
        let chain = &mut self.chains[0];
        interruptible(py, None, |control| {
            chain.tune_short_chains(&data.0, &seeds, control)
        })?;
        Ok(chain.step.value)
    }

    fn run_short<'py>(
        &mut self,
        py: Python<'py>,
        data: &Data,
        seeds: Vec<u64>,
        length: (usize, usize),
        tick: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let draws = interruptible(py, Some(&tick), |control| {
            self.chains[0].short_chains(&data.0, &seeds, length, self.threads, control)
        })?;
        require(!draws.is_empty(), IMPOSSIBLE)?;
        columns(py, &draws.iter().collect::<Vec<_>>())
    }

    fn state<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        columns(
            py,
            &self
                .chains
                .iter()
                .map(field::Chain::draw)
                .collect::<Vec<_>>(),
        )
    }
}

/// Each field of the draws as a matrix with a row for each.
fn columns<'py>(py: Python<'py>, draws: &[&field::Draw]) -> PyResult<Bound<'py, PyDict>> {
    let trace = PyDict::new(py);
    let put = |name: &str, part: fn(&field::Draw) -> &[f64]| {
        let parts: Vec<&[f64]> = draws.iter().map(|draw| part(draw)).collect();
        let shape = [draws.len(), parts.first().map_or(0, |part| part.len())];
        trace.set_item(name, shaped(py, parts.concat(), shape)?)
    };
    put("coefficients", |draw| &draw.coefficients)?;
    put("hyper", |draw| &draw.hyper)?;
    put("shift", |draw| &draw.shift)?;
    put("levels", |draw| &draw.levels)?;
    put("summaries", |draw| &draw.summaries)?;
    put("log_likelihood", |draw| {
        std::slice::from_ref(&draw.log_likelihood)
    })?;
    let models = draws.iter().map(|draw| draw.model as i64);
    trace.set_item("model", PyArray1::from_iter(py, models))?;
    Ok(trace)
}
