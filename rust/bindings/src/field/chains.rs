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

type Models<'py> = Vec<(PyRef<'py, Approximation>, f64)>;

fn shared(models: Models) -> PyResult<Vec<(Arc<field::Approximation>, f64)>> {
    require(!models.is_empty(), "there must be a model")?;
    Ok(models.iter().map(|(fit, p)| (fit.0.clone(), *p)).collect())
}

#[pyclass(module = "frechetbayes._core.field")]
pub struct Chains {
    chains: Vec<field::Chain>,
    threads: usize,
}

#[pymethods]
impl Chains {
    #[new]
    fn new(
        models: Models,
        data: &Data,
        summaries: Vector,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        let (py, summaries): (_, Arc<[f64]>) = (summaries.py(), row_major(&summaries)?.into());
        let (corrections, models) = (vec![0.0; models.len()], shared(models)?);
        let chains = interruptible(py, None, |_| {
            let family = Arc::new(field::Family::new(models, corrections, true));
            let start = |seed| field::Chain::new(family.clone(), &data.0, summaries.clone(), seed);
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

#[pyclass(module = "frechetbayes._core.field")]
pub struct Corrector(field::Corrector);

#[pymethods]
impl Corrector {
    #[new]
    fn new(
        models: Models,
        corrections: Vec<f64>,
        summaries: Vector,
        nodes: usize,
        seed: u64,
        threads: usize,
    ) -> PyResult<Self> {
        require(
            corrections.len() == models.len(),
            "each model needs a correction",
        )?;
        let family = field::Family::new(shared(models)?, corrections, false);
        let (py, summaries) = (summaries.py(), row_major(&summaries)?.into());
        let corrector = interruptible(py, None, |control| {
            field::Corrector::new(family, nodes, summaries, seed, threads, control)
        })?;
        corrector
            .map(Self)
            .ok_or_else(|| PyValueError::new_err(IMPOSSIBLE))
    }

    #[getter]
    fn divergences(&self) -> usize {
        self.0.chain.divergences
    }

    fn weigh<'py>(
        &mut self,
        py: Python<'py>,
        data: &Data,
        seeds: Vec<u64>,
        tick: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let weighed = interruptible(py, Some(&tick), |control| {
            self.0.weigh(&data.0, &seeds, control)
        })?;
        let (draws, logs): (Vec<_>, Vec<f64>) = weighed
            .iter()
            .flatten()
            .map(|(draw, log)| (draw, *log))
            .unzip();
        let trace = columns(py, &draws)?;
        let valid = seeds.iter().zip(&weighed).filter(|pair| pair.1.is_some());
        trace.set_item("seed", PyArray1::from_iter(py, valid.map(|pair| *pair.0)))?;
        trace.set_item("log_weight", PyArray1::from_vec(py, logs))?;
        Ok(trace)
    }

    fn start(&mut self, py: Python<'_>, data: &Data, seeds: Vec<u64>) -> PyResult<f64> {
        interruptible(py, None, |control| self.0.start(&data.0, &seeds, control))?;
        Ok(self.0.chain.step.value)
    }

    fn run<'py>(
        &mut self,
        py: Python<'py>,
        data: &Data,
        draws: usize,
        thin: usize,
        steps: usize,
        tick: Py<PyAny>,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<bool>)> {
        let runs = interruptible(py, Some(&tick), |control| {
            self.0.run(&data.0, [draws, thin, steps], control)
        })?;
        let kept: Vec<_> = runs.iter().flatten().flatten().collect();
        require(!kept.is_empty(), IMPOSSIBLE)?;
        Ok((
            columns(py, &kept)?,
            runs.iter().map(Option::is_some).collect(),
        ))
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
