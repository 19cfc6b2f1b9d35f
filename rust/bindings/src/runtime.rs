//! What every binding shares: checks, arrays in and out, and long jobs that Ctrl-C can stop.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use frechetbayes_core::parallel::Control;
use numpy::ndarray::{Dimension, IntoDimension};
use numpy::{Element, PyArray, PyArrayMethods, PyReadonlyArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub fn require(good: bool, message: &'static str) -> PyResult<()> {
    good.then_some(())
        .ok_or_else(|| PyValueError::new_err(message))
}

/// The elements in row-major order. `as_slice` alone would also accept Fortran order.
pub fn row_major<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    require(array.is_c_contiguous(), "the array must be C-contiguous")?;
    Ok(array.as_slice()?)
}

/// A new array, written off the interpreter.
pub fn filled<T: Element, D: Dimension>(
    py: Python<'_>,
    shape: impl IntoDimension<Dim = D>,
    fill: impl FnOnce(&mut [T]) + Send,
) -> PyResult<Bound<'_, PyArray<T, D>>> {
    // NumPy's own function raises MemoryError where the constructors in Rust would panic.
    let shape = shape.into_dimension().slice().to_vec();
    let array = py
        .import("numpy")?
        .call_method1("empty", (shape, T::get_dtype(py)))?;
    let array = array.cast_into::<PyArray<T, D>>()?;
    let mut view = array.readwrite();
    let out = view.as_slice_mut()?;
    py.detach(|| fill(out));
    Ok(array)
}

/// Runs `job` off the interpreter, while this thread polls for signals and reports progress.
///
/// The job must look at `Control::stopped` several times a second. `tick` is called with the
/// units of work finished since its last call. No worker outlives this function.
pub fn interruptible<R: Send>(
    py: Python<'_>,
    tick: Option<&Py<PyAny>>,
    job: impl FnOnce(&Control) -> R + Send,
) -> PyResult<R> {
    let control = &Control::default();
    let poll = || {
        Python::attach(|py| {
            py.check_signals()?;
            tick.map_or(Ok(()), |tick| {
                tick.call1(py, (control.take_progress(),)).map(drop)
            })
        })
    };
    py.detach(|| {
        std::thread::scope(|scope| {
            // Dropping the sender, on return or on panic, wakes the waiting thread at once.
            let (alive, finished) = channel::<()>();
            let worker = scope.spawn(move || {
                let _alive = alive;
                job(control)
            });
            while finished.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
            {
                poll().inspect_err(|_| control.stop())?;
            }
            let result = worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            poll().map(|()| result)
        })
    })
}
