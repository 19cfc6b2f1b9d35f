//! Bindings of a field's surface, data and approximate posterior.

use std::sync::Arc;

use frechetbayes_core::{field, parallel};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::spline::Spline;
use super::{Matrix, Rows, Vector, require, shaped};
use crate::runtime::{filled, interruptible, row_major};

pub const IMPOSSIBLE: &str =
    "the field cannot be scaled to its margins, or gives the data no likelihood";

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Surface(Arc<field::Surface>);

#[pymethods]
impl Surface {
    #[new]
    fn new(
        spline: &Spline,
        offset: Matrix,
        dense: PyReadonlyArray2<f32>,
        rotated: (Matrix, Matrix, Vec<[usize; 2]>),
    ) -> PyResult<Self> {
        let (layout, (along, across, pairs)) = (spline.1, rotated);
        let functions = [along.shape()[0], across.shape()[0]];
        let agree = offset.shape() == [layout.rows, layout.width]
            && dense.shape()[1] == offset.len()
            && !dense.is_empty()
            && [along.shape()[1], across.shape()[1]] == [2 * layout.rows - 1; 2]
            && pairs
                .iter()
                .all(|&[a, b]| a < functions[0] && b < functions[1]);
        require(agree, "the splines, the offset and the features must agree")?;
        let features = field::Features::new(
            layout,
            row_major(&dense)?,
            row_major(&along)?,
            row_major(&across)?,
            pairs,
        );
        Ok(Self(Arc::new(field::Surface {
            layout,
            margins: spline.0.weights.clone(),
            offset: row_major(&offset)?.to_vec(),
            features: Arc::new(features),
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
    let cells = surfaces.first().map_or(0, |surface| surface.offset.len());
    let fits = |surface: &&field::Surface| {
        coefficients.shape() == [size, surface.features.count()]
            && shifts.shape() == [size, surface.margins.len()]
            && surface.layout == surfaces[0].layout
    };
    require(
        surfaces.iter().all(fits),
        "the coefficients and the shifts must fit the surfaces",
    )?;
    let (coefficients, mut shifts) = (row_major(&coefficients)?, row_major(&shifts)?.to_vec());
    let mut scaled = Ok(());
    let masses = filled(py, [size, cells], |out| {
        scaled = field::expand(&surfaces, coefficients, &mut shifts, threads, out);
    })?;
    require(scaled.is_ok(), IMPOSSIBLE)?;
    Ok((masses, shaped(py, shifts, [size, width])?))
}

#[derive(FromPyObject)]
enum Axis<'py> {
    Intervals(PyRef<'py, Spline>, Vector<'py>, Vector<'py>),
    Ranks(PyRef<'py, Spline>, (Vec<f64>, Vec<[usize; 2]>)),
}

impl Axis<'_> {
    fn convert(self) -> PyResult<field::Axis> {
        Ok(match self {
            Self::Intervals(spline, low, high) => field::Axis::Known(spline.bands(&low, &high)?),
            Self::Ranks(spline, (positions, ends)) => field::Axis::Ranked(
                spline.0.clone(),
                field::OrderStatistics::new(&positions, ends),
            ),
        })
    }
}

#[pyclass(frozen, module = "frechetbayes._core.field")]
pub struct Data(pub field::Data);

#[pymethods]
impl Data {
    #[new]
    fn new(
        x: Axis,
        y: Axis,
        first: PyReadonlyArray1<isize>,
        second: PyReadonlyArray1<isize>,
        counts: Vector,
    ) -> PyResult<Self> {
        let [first, second] = [first, second].map(|bins| {
            bins.as_array()
                .iter()
                .map(|&bin| bin as usize)
                .collect::<Vec<_>>()
        });
        require(
            first.is_sorted(),
            "the cells must be sorted by their first bin",
        )?;
        let axes = [x.convert()?, y.convert()?];
        Ok(Self(field::Data::new(
            axes,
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
pub struct Approximation(pub Arc<field::Approximation>);

#[derive(FromPyObject)]
enum Start<'py> {
    Near(PyRef<'py, Approximation>),
    At(Vector<'py>, Vector<'py>, Vector<'py>),
}

#[pymethods]
impl Approximation {
    #[new]
    fn new(
        py: Python<'_>,
        surface: &Surface,
        scales: &Scales,
        data: &Data,
        start: Start,
        floor: f64,
    ) -> PyResult<Self> {
        let (scales, features) = (scales.0.clone(), surface.0.features.count());
        let (start, fits) = match &start {
            Start::Near(near) => (
                field::Start::Near(&near.0),
                near.0.surface.layout == surface.0.layout,
            ),
            Start::At(point, hyper, inflation) => (
                field::Start::At(point.to_vec()?, hyper.to_vec()?, inflation.to_vec()?),
                point.len() >= features
                    && hyper.len() == scales.shape().1
                    && inflation.len() == surface.0.offset.len(),
            ),
        };
        require(
            fits && scales.shape().0 == features,
            "the scales and the start must fit the surface",
        )?;
        let fit = interruptible(py, None, |control| {
            field::approximate(surface.0.clone(), scales, &data.0, start, floor, control)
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
    fn table<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        let layout = self.0.surface.layout;
        shaped(py, self.0.table().to_vec(), [layout.rows, layout.width])
    }

    #[getter]
    fn inflation<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.0.inflation)
    }

    #[getter]
    fn information<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        let matrix = self.0.information();
        let entries = (0..matrix.ncols()).flat_map(|k| matrix.col_as_slice(k));
        shaped(py, entries.copied().collect(), [matrix.ncols(); 2])
    }

    #[getter]
    fn log_evidence(&self) -> f64 {
        self.0.log_evidence
    }

    fn derivatives<'py>(&self, py: Python<'py>) -> PyResult<Rows<'py>> {
        let shape = [self.0.variances.len(), self.0.table().len()];
        filled(py, shape, |out| self.0.derivatives(out))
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
