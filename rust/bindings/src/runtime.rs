//! What every binding shares: row-major views of arrays, and long jobs that Ctrl-C can stop.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use frechetbayes_core::parallel::Control;
use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The elements in row-major order. `as_slice` alone would also accept Fortran order.
pub fn row_major<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<'_, T, D>,
) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("the array must be C-contiguous"));
    }
    Ok(array.as_slice()?)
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
