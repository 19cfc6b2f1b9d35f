//! Bindings of the series kernels.

use frechetbayes_core::numeric::variates::stream;
use frechetbayes_core::parallel::{self, Control};
use frechetbayes_core::series::basis::{self, Basis};
use frechetbayes_core::series::likelihood::Likelihood;
use frechetbayes_core::series::prior::Prior;
use frechetbayes_core::series::sampler::{Sampler, Surrogate};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::runtime::{interruptible, row_major};

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;

/// The breaks, the coefficients of the powers, and the integrals.
type Tables<'py> = (Vector<'py>, PyReadonlyArray3<'py, f64>, Matrix<'py>);

fn basis<'a>((breaks, powers, integrals): &'a Tables<'_>) -> PyResult<Basis<'a>> {
    Ok(Basis {
        breaks: row_major(breaks)?,
        powers: row_major(powers)?,
        integrals: row_major(integrals)?,
        order: powers.shape()[1],
        terms: powers.shape()[2],
    })
}

#[pyfunction]
fn means<'py>(
    py: Python<'py>,
    tables: Tables<'py>,
    low: Vector<'py>,
    high: Vector<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (basis, low, high) = (basis(&tables)?, row_major(&low)?, row_major(&high)?);
    let result = PyArray2::zeros(py, [low.len(), basis.terms], false);
    let mut view = result.readwrite();
    let out = view.as_slice_mut()?;
    py.detach(|| basis::means(&basis, low, high, out));
    Ok(result)
}

#[pyfunction]
fn quantiles<'py>(
    py: Python<'py>,
    tables: Tables<'py>,
    weights: Matrix<'py>,
    q: Vector<'py>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (basis, weights, q) = (basis(&tables)?, row_major(&weights)?, row_major(&q)?);
    let rows = weights.chunks_exact(basis.terms).zip(q);
    let values: Vec<f64> = py.detach(|| rows.map(|(row, &q)| basis.quantile(row, q)).collect());
    Ok(values.into_pyarray(py))
}

#[pyclass(frozen, name = "Likelihood")]
struct PyLikelihood(Likelihood);

#[pymethods]
impl PyLikelihood {
    #[new]
    fn new(features: Matrix, counts: Vector) -> PyResult<Self> {
        let terms = features.shape()[1];
        Ok(Self(Likelihood::new(
            row_major(&features)?,
            row_major(&counts)?,
            terms,
        )))
    }

    fn at<'py>(
        &self,
        py: Python<'py>,
        coefficients: Matrix<'py>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let terms = coefficients.shape()[1];
        let blocks = row_major(&coefficients)?.chunks(64 * terms);
        let values = interruptible(py, None, |control| {
            parallel::map(blocks, threads, |block| {
                let rows = block.chunks_exact(terms).take_while(|_| !control.stopped());
                rows.map(|row| self.0.at(row)).collect::<Vec<f64>>()
            })
        })?;
        Ok(values.concat().into_pyarray(py))
    }
}

#[pyclass(frozen)]
struct Priors(Vec<Prior>);

#[pymethods]
impl Priors {
    #[new]
    fn new(pieces: Vec<Matrix>) -> PyResult<Self> {
        let priors = pieces
            .iter()
            .map(|pieces| row_major(pieces).map(Prior::new));
        priors.collect::<PyResult<_>>().map(Self)
    }

    #[expect(clippy::too_many_arguments)]
    fn run<'py>(
        &self,
        py: Python<'py>,
        surrogate: (Vector<'py>, Matrix<'py>, Matrix<'py>),
        likelihood: Option<&PyLikelihood>,
        mut positions: PyReadwriteArray2<'py, f64>,
        seeds: Vec<u64>,
        draws: usize,
        thin: usize,
        threads: usize,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let sampler = Sampler {
            priors: &self.0,
            surrogate: Surrogate {
                linear: row_major(&surrogate.0)?,
                curvature: row_major(&surrogate.1)?,
                directions: row_major(&surrogate.2)?,
            },
            likelihood: likelihood.map(|exact| &exact.0),
        };
        let chains = positions
            .as_slice_mut()?
            .chunks_exact_mut(self.0.len())
            .zip(seeds);
        let job = |control: &Control| {
            parallel::map(chains, threads, |(positions, seed)| {
                sampler.run(positions, draws, thin, &mut stream(seed), control)
            })
        };
        let traces = match tick {
            Some(tick) => interruptible(py, Some(&tick), job)?,
            None => py.detach(|| job(&Control::default())),
        };
        Ok(traces.concat().into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(means, module)?)?;
    module.add_function(wrap_pyfunction!(quantiles, module)?)?;
    module.add_class::<PyLikelihood>()?;
    module.add_class::<Priors>()
}
