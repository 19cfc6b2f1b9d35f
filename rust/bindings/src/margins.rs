//! Bindings of the draws of random margins, and of the moves on them.

use frechetbayes_core::margins::descent::{self, Asked, Measure};
use frechetbayes_core::margins::measures::{BASE_STEPS, Bridges, PolyaTree};
use numpy::{
    Element, IntoPyArray, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::runtime::row_major;

type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;
type Keys<'py> = PyReadonlyArrayDyn<'py, u64>;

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

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("BASE_STEPS", BASE_STEPS)?;
    module.add_function(wrap_pyfunction!(ask_bridges, module)?)?;
    module.add_function(wrap_pyfunction!(ask_polya_trees, module)?)
}
