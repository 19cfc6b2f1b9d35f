//! Bindings of the Brownian kernels.

use frechetbayes_core::brownian::chain::{CLASSES, Chain, Plan, Record, Tempered, sample_prior};
use frechetbayes_core::brownian::grid::Grid;
use frechetbayes_core::brownian::model::{BINS, Data, Model, Phi, RANGE};
use frechetbayes_core::brownian::steps::{Run, Steps};
use frechetbayes_core::parallel::{self, Control};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::runtime::{interruptible, row_major};

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;
type Table<'py> = Bound<'py, PyArray2<f64>>;
type Flat<'py, T> = Bound<'py, PyArray1<T>>;

/// The number of cells, the runs, and the first run and the run after the last of each path.
type Paths<'py> = (
    usize,
    PyReadonlyArray2<'py, u16>,
    PyReadonlyArray2<'py, i64>,
);

/// A table of `rows` rows, each filled from its own path, or all from a lone one.
fn tabulate<'py>(
    py: Python<'py>,
    (cells, runs, extents): &Paths<'py>,
    [rows, columns]: [usize; 2],
    fill: impl Fn(&Steps, &[Run], usize, &mut [f64]) + Sync,
) -> PyResult<Table<'py>> {
    let (runs, extents) = (
        row_major(runs)?.as_chunks().0,
        row_major(extents)?.as_chunks().0,
    );
    let result = PyArray2::zeros(py, [rows.max(extents.len()), columns], false);
    let mut view = result.readwrite();
    let (out, mut steps) = (view.as_slice_mut()?, Steps::new(Grid { cells: *cells }));
    py.detach(|| {
        let mut own = &runs[..0];
        for (row, out) in out.chunks_exact_mut(columns.max(1)).enumerate() {
            if let Some(&[start, stop]) = extents.get(row) {
                own = &runs[start as usize..stop as usize];
                steps.load(own);
            }
            fill(&steps, own, row, out);
        }
    });
    Ok(result)
}

/// `apply` on each path and the elements of two arguments, which have one row or one for each.
fn elementwise<'py>(
    py: Python<'py>,
    paths: &Paths<'py>,
    [first, second]: [Matrix<'py>; 2],
    apply: impl Fn(&Steps, f64, f64) -> f64 + Sync,
) -> PyResult<Table<'py>> {
    let shape = [first.shape()[0].max(second.shape()[0]), first.shape()[1]];
    let arguments = [row_major(&first)?, row_major(&second)?];
    tabulate(py, paths, shape, |steps, _, row, out| {
        let [first, second] = arguments.map(|all| &all[row * shape[1] % all.len()..]);
        for (out, (&a, &b)) in out.iter_mut().zip(first.iter().zip(second)) {
            *out = apply(steps, a, b);
        }
    })
}

#[pyfunction]
fn means<'py>(
    py: Python<'py>,
    paths: Paths<'py>,
    low: Matrix<'py>,
    high: Matrix<'py>,
) -> PyResult<Table<'py>> {
    elementwise(py, &paths, [low, high], Steps::mean)
}

#[pyfunction]
fn quantiles<'py>(
    py: Python<'py>,
    paths: Paths<'py>,
    weights: Matrix<'py>,
    q: Matrix<'py>,
) -> PyResult<Table<'py>> {
    elementwise(py, &paths, [weights, q], Steps::quantile)
}

#[pyfunction]
fn first_moments<'py>(py: Python<'py>, paths: Paths<'py>) -> PyResult<Table<'py>> {
    tabulate(py, &paths, [1, 1], |steps, _, _, out| {
        out[0] = steps.first_moment()
    })
}

#[pyfunction]
fn histograms<'py>(py: Python<'py>, paths: Paths<'py>, bins: usize) -> PyResult<Table<'py>> {
    tabulate(py, &paths, [1, 3 * bins], |steps, runs, _, out| {
        steps.histogram(runs, out.as_chunks_mut().0);
    })
}

/// The prior on one set of blocks for each path, and chains that start from it.
#[pyclass]
struct Chains {
    models: Vec<Model>,
    chains: Vec<Chain>,
}

#[pymethods]
impl Chains {
    #[new]
    fn new(
        phi: (PyReadonlyArray1<u16>, f64, Vec<f64>),
        paths: Vec<(PyReadonlyArray1<u16>, Vector)>,
        replicas: usize,
        signs: bool,
        seeds: Vec<u64>,
    ) -> PyResult<Self> {
        let (table, amplitude, pivots) = phi;
        let phi = Phi {
            table: Box::new(row_major(&table)?.try_into()?),
            amplitude,
            pivots,
        };
        let models = paths
            .iter()
            .map(|(cuts, nodes)| Ok(Model::new(phi.clone(), row_major(cuts)?, row_major(nodes)?)))
            .collect::<PyResult<Vec<_>>>()?;
        let chain = |&seed| Chain::new(&models, replicas, signs, seed);
        Ok(Self {
            chains: seeds.iter().map(chain).collect(),
            models,
        })
    }

    fn sample_prior<'py>(
        &self,
        py: Python<'py>,
        draws: usize,
        seed: u64,
    ) -> PyResult<Flat<'py, u16>> {
        let job = |control: &Control| sample_prior(&self.models, draws, seed, control);
        Ok(interruptible(py, None, job)?
            .into_flattened()
            .into_pyarray(py))
    }

    #[expect(clippy::too_many_arguments)]
    fn run<'py>(
        &mut self,
        py: Python<'py>,
        ends: [Vector<'py>; 4],
        counts: Option<Vector<'py>>,
        targets: (Vec<f64>, Matrix<'py>),
        powers: Vector<'py>,
        thin: usize,
        keep: bool,
        threads: usize,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<(Flat<'py, u16>, Flat<'py, f64>, Flat<'py, f64>)> {
        let [a, b, c, d] = ends.each_ref().map(row_major);
        let counts = counts.as_ref().map(row_major).transpose()?;
        let (data, powers) = (
            Data {
                spans: [(a?, b?), (c?, d?)],
                counts,
            },
            row_major(&powers)?,
        );
        let pairs = targets
            .0
            .iter()
            .zip(row_major(&targets.1)?.chunks(CLASSES * CLASSES));
        let targets: &Vec<_> = &pairs
            .map(|(&power, weights)| Tempered { power, weights })
            .collect();
        let plan = Plan {
            targets,
            powers,
            thin,
            keep,
        };
        let mut job = |control: &Control| {
            parallel::map(&mut self.chains, threads, |chain| {
                chain.run(&self.models, data, plan, control)
            })
        };
        let records = match tick {
            Some(tick) => interruptible(py, Some(&tick), job)?,
            None => py.detach(|| job(&Control::default())),
        };
        let mut all = Record::default();
        for record in records {
            all.runs.extend(record.runs);
            all.fits.extend(record.fits);
        }
        let fits = all.fits.iter().map(|fit| (fit.log_likelihood, fit.places));
        let (logs, places): (Vec<_>, Vec<_>) = fits.unzip();
        Ok((
            all.runs.into_flattened().into_pyarray(py),
            logs.into_pyarray(py),
            places.into_flattened().into_pyarray(py),
        ))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BINS", BINS)?;
    module.add("CLASSES", CLASSES)?;
    module.add("RANGE", RANGE)?;
    module.add_function(wrap_pyfunction!(means, module)?)?;
    module.add_function(wrap_pyfunction!(quantiles, module)?)?;
    module.add_function(wrap_pyfunction!(first_moments, module)?)?;
    module.add_function(wrap_pyfunction!(histograms, module)?)?;
    module.add_class::<Chains>()
}
