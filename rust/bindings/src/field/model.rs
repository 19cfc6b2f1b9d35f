//! Bindings of a field's surface, data, approximate posterior and chains.

use std::sync::Arc;

use frechetbayes_core::{field, parallel};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::spline::Spline;
use super::{Matrix, Rows, Vector, require, shaped};
use crate::runtime::{filled, interruptible, row_major};

const IMPOSSIBLE: &str =
    "the field cannot be scaled to its margins, or gives the data no likelihood";

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Surface(Arc<field::Surface>);

#[pymethods]
impl Surface {
    #[new]
    fn new(
        rows: Vec<f64>,
        columns: Vec<f64>,
        offset: Matrix,
        dense: PyReadonlyArray2<f32>,
        rotated: (Matrix, Matrix, Vec<[usize; 2]>),
    ) -> PyResult<Self> {
        let agree =
            offset.shape() == [rows.len(), columns.len()] && dense.shape()[1] == offset.len();
        require(
            agree && !offset.is_empty(),
            "the margins, the offset and the features must agree",
        )?;
        let (along, across, pairs) = rotated;
        let rotated =
            field::Rotated::new(rows.len(), row_major(&along)?, row_major(&across)?, pairs);
        let (offset, dense) = (row_major(&offset)?.to_vec(), row_major(&dense)?.to_vec());
        Ok(Self(Arc::new(field::Surface {
            rows,
            columns,
            offset,
            dense,
            rotated,
        })))
    }
}

#[pyfunction]
pub fn expand<'py>(
    py: Python<'py>,
    surfaces: Vec<PyRef<Surface>>,
    coefficients: Matrix,
    shifts: Matrix,
    threads: usize,
) -> PyResult<(Rows<'py>, Rows<'py>)> {
    let (size, width) = (surfaces.len(), shifts.shape()[1]);
    let surfaces: Vec<_> = surfaces.iter().map(|surface| &*surface.0).collect();
    let fits = |surface: &&field::Surface| {
        coefficients.shape() == [size, surface.features()]
            && shifts.shape() == [size, surface.columns.len()]
            && surface.rows.len() == width
    };
    require(
        surfaces.iter().all(fits),
        "the coefficients and the shifts must fit the surfaces",
    )?;
    let (coefficients, mut shifts) = (row_major(&coefficients)?, row_major(&shifts)?.to_vec());
    let mut scaled = Ok(());
    let masses = filled(py, [size, width * width], |out| {
        scaled = field::expand(&surfaces, coefficients, &mut shifts, threads, out);
    })?;
    require(scaled.is_ok(), IMPOSSIBLE)?;
    Ok((masses, shaped(py, shifts, [size, width])?))
}

#[derive(FromPyObject)]
enum Side<'py> {
    Spans(PyRef<'py, Spline>, Vector<'py>, Vector<'py>),
    Ranks(PyRef<'py, Spline>, (Vec<f64>, Vec<[usize; 2]>)),
}

impl Side<'_> {
    fn convert(self) -> PyResult<field::Side> {
        Ok(match self {
            Self::Spans(spline, low, high) => field::Side::Known(spline.bands(&low, &high)?),
            Self::Ranks(spline, (shapes, ends)) => {
                field::Side::Ranked(spline.0.clone(), field::Ladder { shapes, ends })
            }
        })
    }
}

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Data(field::Data);

#[pymethods]
impl Data {
    #[new]
    fn new(
        x: Side,
        y: Side,
        first: PyReadonlyArray1<isize>,
        second: PyReadonlyArray1<isize>,
        counts: Vector,
    ) -> PyResult<Self> {
        let [first, second] = [first, second].map(|classes| {
            classes
                .as_array()
                .iter()
                .map(|&class| class as usize)
                .collect::<Vec<_>>()
        });
        require(
            first.is_sorted(),
            "the cells must be sorted by their first class",
        )?;
        let sides = [x.convert()?, y.convert()?];
        Ok(Self(field::Data::new(
            sides,
            &first,
            &second,
            row_major(&counts)?,
        )))
    }

    #[getter]
    fn size(&self) -> f64 {
        self.0.size
    }
}

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Scales(field::Scales);

#[pymethods]
impl Scales {
    #[new]
    fn new(base: Vec<f64>, design: Matrix, ceiling: Vec<f64>) -> PyResult<Self> {
        let (rows, count) = (design.shape()[0], design.shape()[1]);
        require(
            base.len() == rows && ceiling.len() == rows,
            "each coefficient needs a base, a row of the design and a ceiling",
        )?;
        Ok(Self(field::Scales::new(
            base,
            row_major(&design)?,
            ceiling,
            count,
        )))
    }

    fn __len__(&self) -> usize {
        self.0.shape().0
    }

    fn sd<'py>(&self, hyper: Matrix<'py>) -> PyResult<Rows<'py>> {
        let (features, count) = self.0.shape();
        require(
            hyper.shape()[1] == count,
            "the hyperparameters must fit the design",
        )?;
        let rows = row_major(&hyper)?
            .chunks(count)
            .flat_map(|row| self.0.sd(row));
        shaped(hyper.py(), rows.collect(), [hyper.shape()[0], features])
    }
}

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Approximation(Arc<field::Approximation>);

#[pymethods]
impl Approximation {
    #[new]
    fn new(
        py: Python<'_>,
        surface: &Surface,
        scales: &Scales,
        data: &Data,
        start: (Vec<f64>, Vec<f64>),
        threads: usize,
    ) -> PyResult<Self> {
        let (scales, features) = (scales.0.clone(), surface.0.features());
        let agree = scales.shape() == (features, start.1.len());
        require(
            agree && start.0.len() >= features,
            "the scales and the start must fit the surface",
        )?;
        let fit = interruptible(py, None, |control| {
            field::approximate(surface.0.clone(), scales, &data.0, start, threads, control)
        })?;
        fit.map(|fit| Self(Arc::new(fit)))
            .ok_or_else(|| PyValueError::new_err(IMPOSSIBLE))
    }

    #[getter]
    fn point<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.point())
    }

    #[getter]
    fn hyper<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.hyper())
    }

    #[getter]
    fn variances<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.0.variances)
    }

    #[getter]
    fn log_evidence(&self) -> f64 {
        self.0.log_evidence
    }

    fn carry_over<'py>(
        &self,
        py: Python<'py>,
        surface: &Surface,
        data: &Data,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let point = interruptible(py, None, |control| {
            field::carry_over(&self.0, &surface.0, &data.0, threads, control)
        })?;
        Ok(PyArray1::from_vec(
            py,
            point.ok_or_else(|| PyValueError::new_err(IMPOSSIBLE))?,
        ))
    }

    fn anneal(
        &self,
        py: Python<'_>,
        data: &Data,
        stages: usize,
        step: f64,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Vec<f64>> {
        interruptible(py, None, |control| {
            parallel::map(seeds, threads, |seed| {
                field::anneal(&self.0, &data.0, (stages, step), seed, control)
            })
        })
    }
}

#[pyfunction]
pub fn refine(
    py: Python<'_>,
    models: Vec<PyRef<Approximation>>,
    data: &Data,
    seeds: Vec<u64>,
    threads: usize,
) -> PyResult<Vec<Approximation>> {
    let models: Vec<_> = models
        .iter()
        .map(|model| model.0.clone())
        .zip(seeds)
        .collect();
    let refined = interruptible(py, None, |control| {
        parallel::map(models, threads, |(model, seed)| {
            field::refine(model, &data.0, seed, control).map(Approximation)
        })
    })?;
    refined
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(|| PyValueError::new_err(IMPOSSIBLE))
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
        models: Vec<(PyRef<Approximation>, f64)>,
        data: &Data,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        let models: Vec<_> = models
            .iter()
            .map(|(fit, weight)| (fit.0.clone(), *weight))
            .collect();
        let family = Arc::new(field::Family::new(models));
        let chains = seeds
            .into_iter()
            .map(|seed| field::Chain::new(family.clone(), &data.0, seed));
        let chains = chains
            .collect::<Option<_>>()
            .ok_or_else(|| PyValueError::new_err(IMPOSSIBLE))?;
        Ok(Self { chains, threads })
    }

    #[getter]
    fn steps(&self) -> Vec<f64> {
        self.chains.iter().map(|chain| chain.step).collect()
    }

    #[getter]
    fn changes(&self) -> Vec<[f64; 2]> {
        self.chains.iter().map(|chain| chain.changes).collect()
    }

    fn step(&mut self, py: Python<'_>, data: &Data, tune: bool) -> PyResult<()> {
        for chain in &mut self.chains {
            require(chain.refresh(&data.0), IMPOSSIBLE)?;
            py.detach(|| chain.sweep(&data.0, tune, &parallel::Control::default()));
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
        data: &Data,
        draws: usize,
        thin: usize,
        probes: Matrix<'py>,
        tick: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, probes) = (probes.py(), row_major(&probes)?);
        let runs = interruptible(py, Some(&tick), |control| {
            parallel::map(&mut self.chains, self.threads, |chain| {
                let draw = |_| {
                    chain.run(&data.0, thin, false, control);
                    chain.draw(probes)
                };
                (0..draws)
                    .take_while(|_| !control.stopped())
                    .map(draw)
                    .collect::<Vec<_>>()
            })
        })?;
        columns(py, &runs.into_iter().flatten().collect::<Vec<_>>())
    }

    fn state<'py>(&mut self, probes: Matrix<'py>) -> PyResult<Bound<'py, PyDict>> {
        let values = row_major(&probes)?;
        columns(
            probes.py(),
            &self
                .chains
                .iter_mut()
                .map(|chain| chain.draw(values))
                .collect::<Vec<_>>(),
        )
    }
}

/// Each field of the draws as a matrix with a row for each.
fn columns<'py>(py: Python<'py>, draws: &[field::Draw]) -> PyResult<Bound<'py, PyDict>> {
    let trace = PyDict::new(py);
    let put = |name: &str, part: fn(&field::Draw) -> &[f64]| {
        let parts: Vec<&[f64]> = draws.iter().map(part).collect();
        let shape = [draws.len(), parts.first().map_or(0, |part| part.len())];
        trace.set_item(name, shaped(py, parts.concat(), shape)?)
    };
    put("coefficients", |draw| &draw.coefficients)?;
    put("hyper", |draw| &draw.hyper)?;
    put("shift", |draw| &draw.shift)?;
    put("levels", |draw| &draw.levels)?;
    put("probed", |draw| &draw.probed)?;
    put("log_likelihood", |draw| {
        std::slice::from_ref(&draw.log_likelihood)
    })?;
    let models = draws.iter().map(|draw| draw.model as i64);
    trace.set_item("model", PyArray1::from_iter(py, models))?;
    Ok(trace)
}
