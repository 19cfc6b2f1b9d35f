//! Bindings of the draws of random margins, and of the moves on them.

use std::convert::Infallible;
use std::sync::Arc;

use frechetbayes_core::margins::chain::{self, Likelihood};
use frechetbayes_core::margins::coupled::{CoupledChains, Rectangles};
use frechetbayes_core::margins::cuts::{self, Board};
use frechetbayes_core::margins::descent::{self, Asked, Measure};
use frechetbayes_core::margins::layout::{self, Law, Rows, Split};
use frechetbayes_core::margins::measures::{BASE_STEPS, Bridges, PolyaTree};
use frechetbayes_core::margins::surface;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::runtime::row_major;

type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;
type Keys<'py> = PyReadonlyArrayDyn<'py, u64>;
type Indexes<'py> = PyReadonlyArrayDyn<'py, usize>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// Keys ask for heights, and levels for steps.
#[derive(FromPyObject)]
enum Question<'py> {
    Heights(PyReadonlyArray2<'py, u64>, bool),
    Steps(PyReadonlyArray2<'py, f64>),
}

fn asked<'a, T: Element>(
    array: &'a PyReadonlyArray2<'_, T>,
    seeds: &'a [u64],
    threads: usize,
) -> PyResult<Asked<'a, T>> {
    Ok(Asked {
        values: row_major(array)?,
        columns: array.shape()[1],
        seeds,
        threads,
    })
}

fn answer<'py, M: Measure>(
    py: Python<'py>,
    draw: impl Fn(usize) -> M + Sync,
    question: &Question<'py>,
    seeds: &[u64],
    threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(match question {
        Question::Heights(keys, upper) => {
            let (keys, upper) = (asked(keys, seeds, threads)?, *upper);
            let heights = py.detach(|| descent::heights(&draw, keys, upper));
            heights
                .into_pyarray(py)
                .reshape([seeds.len(), keys.columns])?
                .into_any()
        }
        Question::Steps(levels) => {
            let levels = asked(levels, seeds, threads)?;
            let steps = py.detach(|| descent::steps(&draw, levels));
            steps
                .into_pyarray(py)
                .reshape([seeds.len(), levels.columns])?
                .into_any()
        }
    })
}

#[pyfunction]
fn ask_bridges<'py>(
    py: Python<'py>,
    sample: (Keys<'py>, Floats<'py>),
    process: (Floats<'py>, f64),
    pieces: (Keys<'py>, Floats<'py>, Floats<'py>),
    seeds: Keys<'py>,
    question: Question<'py>,
    threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let bridges = Bridges {
        places: row_major(&sample.0)?,
        shapes: row_major(&sample.1)?,
        concentration: row_major(&process.0)?,
        discount: process.1,
        knots: row_major(&pieces.0)?,
        heights: row_major(&pieces.1)?,
        base_shares: row_major(&pieces.2)?,
        seeds: row_major(&seeds)?,
    };
    let passed = bridges.passed();
    answer(
        py,
        |index| bridges.draw(index, &passed),
        &question,
        bridges.seeds,
        threads,
    )
}

#[pyfunction]
fn ask_polya_trees<'py>(
    py: Python<'py>,
    shapes: Floats<'py>,
    pieces: (Keys<'py>, Floats<'py>),
    seeds: Keys<'py>,
    question: Question<'py>,
    threads: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let trees = PolyaTree {
        shapes: row_major(&shapes)?,
        knots: row_major(&pieces.0)?,
        heights: row_major(&pieces.1)?,
    };
    answer(
        py,
        |index| trees.draw(index),
        &question,
        row_major(&seeds)?,
        threads,
    )
}

#[pyclass(frozen)]
struct Layout(Arc<layout::Layout>);

#[pymethods]
impl Layout {
    #[new]
    fn new(
        dirichlet: (Floats, Floats, f64),
        splits: (Indexes, Floats),
        knots: Indexes,
        rows: (Indexes, Floats, Floats, Indexes),
    ) -> PyResult<Self> {
        let (ends, shapes) = (
            row_major(&splits.0)?.as_chunks().0,
            row_major(&splits.1)?.as_chunks().0,
        );
        let law = Law {
            counts: row_major(&dirichlet.0)?.to_vec(),
            base: row_major(&dirichlet.1)?.to_vec(),
            discount: dirichlet.2,
            splits: ends
                .iter()
                .zip(shapes)
                .map(|(&ends, &shapes)| Split { ends, shapes })
                .collect(),
        };
        let rows = Rows {
            cell: row_major(&rows.0)?,
            low: row_major(&rows.1)?,
            high: row_major(&rows.2)?,
            tied: row_major(&rows.3)?,
        };
        Ok(Self(Arc::new(layout::Layout::new(
            law,
            row_major(&knots)?.to_vec(),
            &rows,
        ))))
    }
}

#[pyclass(frozen)]
struct Surface(surface::Surface);

fn pair<'a>((low, high): &'a (Floats, Floats)) -> PyResult<[&'a [f64]; 2]> {
    Ok([row_major(low)?, row_major(high)?])
}

#[pymethods]
impl Surface {
    #[new]
    fn new(nodes: Floats, values: Floats) -> PyResult<Self> {
        Ok(Self(surface::Surface::new(
            row_major(&nodes)?,
            row_major(&values)?,
        )))
    }

    fn density<'py>(
        &self,
        py: Python<'py>,
        u: (Floats, Floats),
        v: (Floats, Floats),
    ) -> PyResult<Vector<'py>> {
        Ok(self.0.density(pair(&u)?, pair(&v)?).into_pyarray(py))
    }
}

/// The two ends of spans; one array twice if they are points.
fn ends(py: Python<'_>, (low, high): chain::Spans) -> (Vector<'_>, Vector<'_>) {
    let high = high.into_pyarray(py);
    (
        low.map_or_else(|| high.clone(), |low| low.into_pyarray(py)),
        high,
    )
}

#[pyclass]
struct Chain(chain::Chain);

#[pymethods]
impl Chain {
    #[new]
    fn new(layout: &Layout, concentration: f64, seed: u64) -> Self {
        Self(chain::Chain::new(
            Arc::clone(&layout.0),
            concentration,
            seed,
        ))
    }

    #[getter]
    fn concentration(&self) -> f64 {
        self.0.now.concentration
    }

    fn spans<'py>(&self, py: Python<'py>) -> (Vector<'py>, Vector<'py>) {
        ends(py, self.0.layout.spans(&self.0.now))
    }

    fn heights<'py>(&self, py: Python<'py>, boundaries: Indexes) -> PyResult<Vector<'py>> {
        let height = |&boundary: &usize| self.0.layout.height(&self.0.now, boundary);
        Ok(PyArray1::from_iter(
            py,
            row_major(&boundaries)?.iter().map(height),
        ))
    }

    fn forget(&mut self) {
        self.0.forget();
    }

    fn sweep(
        &mut self,
        density: &Bound<'_, PyAny>,
        weights: Floats,
        concentration: Option<f64>,
        gain: f64,
        dear: bool,
    ) -> PyResult<()> {
        let mut density = |spans| {
            let values: Floats = density.call1(ends(density.py(), spans))?.extract()?;
            Ok(row_major(&values)?.to_vec())
        };
        let mut likelihood = Likelihood {
            density: &mut density,
            weights: row_major(&weights)?,
            dear,
        };
        self.0.sweep(&mut likelihood, concentration, gain)
    }

    fn sweep_surface(
        &mut self,
        surface: &Bound<'_, Surface>,
        other: (Floats, Floats),
        weights: Floats,
        concentration: Option<f64>,
        gain: f64,
    ) -> PyResult<()> {
        let (table, other, weights) = (&surface.get().0, pair(&other)?, row_major(&weights)?);
        let Ok(()) = surface.py().detach(|| {
            let density = &mut |(low, high): chain::Spans| {
                Ok::<_, Infallible>(table.density(other, [low.as_ref().unwrap_or(&high), &high]))
            };
            self.0.sweep(
                &mut Likelihood {
                    density,
                    weights,
                    dear: false,
                },
                concentration,
                gain,
            )
        });
        Ok(())
    }

    fn sweep_board(
        &mut self,
        py: Python<'_>,
        grid: (Floats, Floats, Floats),
        other: (Floats, Floats),
        weights: Floats,
        concentration: Option<f64>,
    ) -> PyResult<()> {
        let board = Board {
            cells: row_major(&grid.0)?,
            row_edges: row_major(&grid.1)?,
            column_edges: row_major(&grid.2)?,
            low: row_major(&other.0)?,
            high: row_major(&other.1)?,
            weights: row_major(&weights)?,
        };
        py.detach(|| cuts::sweep(&mut self.0, &board, concentration));
        Ok(())
    }
}

/// What gives the density for moves on both margins.
#[derive(FromPyObject)]
enum Density<'py> {
    Table(Bound<'py, Surface>),
    Grid(Floats<'py>, Floats<'py>, Floats<'py>),
    Function(Bound<'py, PyAny>),
}

#[pyfunction]
fn sweep_both(
    py: Python<'_>,
    x: &mut Chain,
    y: &mut Chain,
    density: Density,
    weights: Floats,
    opposed: bool,
) -> PyResult<()> {
    let points = [x.0.layout.points, y.0.layout.points];
    let mut coupled = CoupledChains {
        chains: [&mut x.0, &mut y.0],
        weights: row_major(&weights)?,
        opposed,
    };
    match density {
        Density::Table(surface) => {
            let table = &surface.get().0;
            let density = |[u, v]: Rectangles| Ok(table.density([&u[0], &u[1]], [&v[0], &v[1]]));
            py.detach(|| coupled.sweep(density))
        }
        Density::Grid(cells, rows, columns) => {
            let (cells, edges) = (
                row_major(&cells)?,
                [row_major(&rows)?, row_major(&columns)?],
            );
            py.detach(|| coupled.sweep_board(cells, edges));
            Ok(())
        }
        Density::Function(function) => coupled.sweep(|[u, v]| {
            let side = |[low, high]: [Vec<f64>; 2], points: bool| {
                ends(py, ((!points).then_some(low), high))
            };
            let values: Floats = function
                .call1((side(u, points[0]), side(v, points[1])))?
                .extract()?;
            Ok(row_major(&values)?.to_vec())
        }),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Layout>()?;
    module.add_class::<Chain>()?;
    module.add_class::<Surface>()?;
    module.add_function(wrap_pyfunction!(sweep_both, module)?)?;
    module.add("BASE_STEPS", BASE_STEPS)?;
    module.add_function(wrap_pyfunction!(ask_bridges, module)?)?;
    module.add_function(wrap_pyfunction!(ask_polya_trees, module)?)
}
