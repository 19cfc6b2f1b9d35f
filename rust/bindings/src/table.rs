//! Bindings of raking, and of the draws and chains of contingency tables.

use std::sync::Arc;

use frechetbayes_core::mcmc::Target;
use frechetbayes_core::numeric::variates::{normals, stream};
use frechetbayes_core::{parallel, table};
use numpy::{
    PyArray2, PyReadonlyArray2, PyReadonlyArrayDyn, PyReadwriteArray2, PyReadwriteArray3,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::{filled, interruptible, require, row_major};

/// So many draws go through the matrix products together.
const BATCH: usize = 16;

const UNRAKED: &str = "a table could not be raked to the margins; merge the rarest categories";

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

fn floats(owner: &Bound<PyAny>, name: &str) -> PyResult<Vec<f64>> {
    let array: PyReadonlyArrayDyn<f64> = owner.getattr(name)?.extract()?;
    Ok(array
        .as_array()
        .as_standard_layout()
        .into_owned()
        .into_raw_vec_and_offset()
        .0)
}

fn normal(owner: &Bound<PyAny>) -> PyResult<table::Normal> {
    Ok(table::Normal {
        mean: floats(owner, "mean")?,
        root: floats(owner, "root")?,
    })
}

/// From a `tables.linear.Factor`.
fn linear(factor: &Bound<PyAny>) -> PyResult<table::Linear> {
    let basis = factor.getattr("basis")?;
    Ok(table::Linear {
        rows: basis.getattr("rows")?.extract()?,
        width: basis.getattr("width")?.extract()?,
        shared: floats(&basis, "shared")?,
        dense: floats(&basis, "dense")?,
        local: floats(&basis, "local")?,
        root: floats(factor, "root")?,
        roots: floats(factor, "roots")?,
        links: floats(factor, "links")?,
    })
}

fn margins(owner: &Bound<PyAny>) -> PyResult<table::Margins> {
    Ok(owner.getattr("kernel")?.cast::<Margins>()?.get().0.clone())
}

#[pyclass(frozen)]
struct Margins(table::Margins);

#[pymethods]
impl Margins {
    #[new]
    fn new(groups: PyReadonlyArray2<u32>) -> PyResult<Self> {
        require(!groups.is_empty(), "there must be a margin and a cell")?;
        let lines = row_major(&groups)?.chunks(groups.shape()[1]);
        Ok(Self(table::Margins::new(&lines.collect::<Vec<_>>())))
    }

    fn sums<'py>(&self, tables: PyReadonlyArray2<'py, f64>) -> PyResult<Matrix<'py>> {
        let (values, totals) = (row_major(&tables)?, self.0.totals());
        filled(tables.py(), [tables.shape()[0], totals], |out| {
            for (out, table) in out.chunks_mut(totals).zip(values.chunks(self.0.cells())) {
                out.copy_from_slice(&self.0.sums(table));
            }
        })
    }

    fn project(
        &self,
        weights: PyReadonlyArrayDyn<f64>,
        mut scores: PyReadwriteArray2<f64>,
        tolerance: f64,
    ) -> PyResult<()> {
        let (py, weights) = (scores.py(), row_major(&weights)?);
        for scores in scores.as_slice_mut()?.chunks_mut(self.0.cells()) {
            py.detach(|| self.0.project(weights, scores, tolerance));
            py.check_signals()?;
        }
        Ok(())
    }

    fn rake(
        &self,
        mut tables: PyReadwriteArray2<f64>,
        targets: PyReadonlyArrayDyn<f64>,
        tolerance: f64,
    ) -> PyResult<bool> {
        let (py, targets) = (tables.py(), row_major(&targets)?);
        for batch in tables.as_slice_mut()?.chunks_mut(BATCH * self.0.cells()) {
            if !py.detach(|| self.0.rake_all(batch, targets, tolerance)) {
                return Ok(false);
            }
            py.check_signals()?;
        }
        Ok(true)
    }
}

#[pyclass(frozen)]
struct Transport(Arc<table::Transport>);

impl Transport {
    fn posterior(&self, counts: Vec<f64>, tolerance: f64) -> table::Posterior {
        table::Posterior {
            transport: self.0.clone(),
            counts: counts.into(),
            tolerance,
        }
    }

    /// Fills `out` with the tables at the coordinates of each batch.
    fn fill<B: Send, C: AsRef<[f64]>>(
        &self,
        mut out: PyReadwriteArray2<f64>,
        batches: impl Iterator<Item = B> + Send,
        coordinates: impl Fn(B) -> C + Sync,
        tolerance: f64,
        threads: usize,
    ) -> PyResult<()> {
        let py = out.py();
        let tasks = batches.zip(out.as_slice_mut()?.chunks_mut(BATCH * self.0.table.len()));
        let raked = interruptible(py, None, |control| {
            parallel::map(tasks, threads, |(batch, out)| {
                (!control.stopped()).then_some(())?;
                out.copy_from_slice(&self.0.tables(coordinates(batch).as_ref(), tolerance)?);
                Some(())
            })
        })?;
        require(raked.iter().all(Option::is_some), UNRAKED)
    }
}

#[pymethods]
impl Transport {
    /// From a `tables.approximation.Approximation`.
    #[new]
    fn new(source: &Bound<PyAny>) -> PyResult<Self> {
        let (effects, random) = (source.getattr("effects")?, source.getattr("random")?);
        let (all, known) = (random.getattr("margins")?, random.getattr("known")?);
        let groups: PyReadonlyArrayDyn<u32> = effects.getattr("groups")?.extract()?;
        Ok(Self(Arc::new(table::Transport {
            margins: margins(&all)?,
            targets: floats(&all, "targets")?,
            random: table::RandomMargins {
                known: margins(&known)?,
                targets: floats(&known, "targets")?,
                table: floats(&random, "table")?,
                directions: floats(&random, "directions")?,
                parameters: normal(&source.getattr("parameters")?)?,
            },
            linear: linear(&source.getattr("factor")?)?,
            raked: linear(&source.getattr("raked")?)?,
            hyper: normal(&source.getattr("hyper")?)?,
            effects: table::Effects {
                log_sd: floats(&effects, "log_sd")?,
                groups: row_major(&groups)?.to_vec(),
                loadings: floats(&effects, "loadings")?,
                tails: floats(&effects, "tails")?,
                local_mean: floats(source, "local_mean")?,
                local_sd: floats(source, "local_sd")?,
                curvature: floats(source, "curvature")?,
                mean: floats(source, "mean")?,
                variance: floats(source, "variance")?,
                dilution: floats(source, "dilution")?,
                slope: floats(source, "slope")?,
                least_variance: floats(&effects, "least_variance")?,
            },
            field: floats(source, "field")?,
            table: floats(source, "table")?,
            ceiling: floats(source, "ceiling")?,
        })))
    }

    #[getter]
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    fn tables(
        &self,
        coordinates: PyReadonlyArray2<f64>,
        out: PyReadwriteArray2<f64>,
        tolerance: f64,
        threads: usize,
    ) -> PyResult<()> {
        let batches = row_major(&coordinates)?.chunks(BATCH * self.0.dimension());
        self.fill(out, batches, |batch| batch, tolerance, threads)
    }

    fn draw(
        &self,
        hyper: PyReadonlyArray2<f64>,
        seeds: Vec<u64>,
        out: PyReadwriteArray2<f64>,
        tolerance: f64,
        threads: usize,
    ) -> PyResult<()> {
        let (given, size) = (self.0.hyper.mean.len(), self.0.dimension());
        let batches = (row_major(&hyper)?.chunks(BATCH * given)).zip(seeds.chunks(BATCH));
        let coordinates = |(hyper, seeds): (&[f64], &[u64])| {
            let mut z = Vec::with_capacity(seeds.len() * size);
            for (hyper, &seed) in hyper.chunks(given).zip(seeds) {
                z.extend_from_slice(hyper);
                z.extend(normals(&mut stream(seed), size - given));
            }
            z
        };
        self.fill(out, batches, coordinates, tolerance, threads)
    }

    fn log_density(
        &self,
        counts: Vec<f64>,
        coordinates: PyReadonlyArray2<f64>,
        mut gradients: PyReadwriteArray2<f64>,
        tolerance: f64,
    ) -> PyResult<Vec<f64>> {
        let (py, size) = (coordinates.py(), self.0.dimension());
        let mut posterior = self.posterior(counts, tolerance);
        let points =
            (row_major(&coordinates)?.chunks(size)).zip(gradients.as_slice_mut()?.chunks_mut(size));
        interruptible(py, None, |control| {
            let points = points.take_while(|_| !control.stopped());
            let values = points.map(|(z, gradient)| posterior.log_density(z, gradient));
            values.map(|x| x.unwrap_or(f64::NEG_INFINITY)).collect()
        })
    }
}

#[pyclass]
struct Chains {
    chains: Vec<table::Chain>,
    threads: usize,
}

#[pymethods]
impl Chains {
    #[new]
    fn new(
        py: Python,
        transport: &Transport,
        counts: Vec<f64>,
        tolerance: f64,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        let posterior = transport.posterior(counts, tolerance);
        let start = |&seed: &u64| table::Chain::new(&posterior, seed);
        let chains: Option<_> = py.detach(|| seeds.iter().map(start).collect());
        let failure = "the counts are too far from every table with these margins; check both";
        let chains = chains.ok_or_else(|| PyValueError::new_err(failure))?;
        Ok(Self { chains, threads })
    }

    #[getter]
    fn steps(&self) -> Vec<f64> {
        self.chains.iter().map(table::Chain::steps).collect()
    }

    #[getter]
    fn divergences(&self) -> usize {
        self.chains.iter().map(|chain| chain.divergences).sum()
    }

    fn warm_up(&mut self, py: Python, transitions: usize, tick: Py<PyAny>) -> PyResult<()> {
        interruptible(py, Some(&tick), |control| {
            parallel::map(&mut self.chains, self.threads, |chain| {
                chain.warm_up(transitions, control)
            });
        })
    }

    fn run(
        &mut self,
        mut out: PyReadwriteArray3<f32>,
        thin: usize,
        tick: Py<PyAny>,
    ) -> PyResult<()> {
        let (py, draws, width) = (out.py(), out.shape()[1], out.shape()[2]);
        let tasks = (self.chains.iter_mut()).zip(out.as_slice_mut()?.chunks_mut(draws * width));
        interruptible(py, Some(&tick), |control| {
            parallel::map(tasks, self.threads, |(chain, out)| {
                for row in out.chunks_mut(width).take_while(|_| !control.stopped()) {
                    chain.run(thin, control);
                    (row.iter_mut().zip(chain.position())).for_each(|(x, z)| *x = *z as f32);
                }
            });
        })
    }

    fn anneal(&self, py: Python, stages: usize, seeds: Vec<u64>) -> PyResult<Vec<f64>> {
        interruptible(py, None, |control| {
            parallel::map(seeds, self.threads, |seed| {
                self.chains[0].anneal(stages, seed, control)
            })
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Margins>()?;
    module.add_class::<Transport>()?;
    module.add_class::<Chains>()
}
