//! Bindings of the permutation mixture.

use std::sync::Arc;

use frechetbayes_core::mixture::{
    self, Chain, Draw, Expansion, Importance, Listed, MALLOWS_LIMIT, MALLOWS_SCALE, Parameters,
};
use frechetbayes_core::parallel::{self, Control};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::runtime::{interruptible, row_major};

type Vector<'py, T> = PyReadonlyArray1<'py, T>;
type Matrix<'py, T> = PyReadonlyArray2<'py, T>;
type Flat<'py, T> = Bound<'py, PyArray1<T>>;

/// All the partitions' bytes; and where each draw's start and end, and its two parameters.
type Stored<'py> = (Vector<'py, u8>, Matrix<'py, i64>, Matrix<'py, f64>);

/// The concentration and the Mallows parameter.
type Pair = [f64; 2];

/// The table of counts, and the ends and count of each rectangle that straddles its cells.
type Counted<'py> = (Matrix<'py, f64>, Matrix<'py, f64>);

/// One chain's partitions and monitored values.
type Recorded<'py> = (Vec<Bound<'py, PyBytes>>, Flat<'py, f64>);

fn parameters([alpha, theta]: Pair) -> Parameters {
    Parameters { alpha, theta }
}

fn damaged() -> PyErr {
    PyValueError::new_err("the stored draws of this permutation mixture are damaged")
}

#[pyclass(frozen)]
struct Model(Arc<mixture::Model>);

impl Model {
    fn draws<'a>(&'a self, (bytes, ends, pairs): &'a Stored) -> PyResult<Vec<Draw<'a>>> {
        let bytes = row_major(bytes)?;
        let draw = |(ends, &[alpha, theta]): (&[i64], &Pair)| {
            let partition = bytes.get(ends[0] as usize..ends[1] as usize)?;
            let sound = alpha > 0.0 && alpha.is_finite() && theta.abs() <= MALLOWS_LIMIT;
            sound.then_some(Draw {
                model: &self.0,
                partition,
                parameters: Parameters { alpha, theta },
            })
        };
        let stored = row_major(ends)?
            .chunks_exact(2)
            .zip(row_major(pairs)?.as_chunks().0);
        stored.map(draw).collect::<Option<_>>().ok_or_else(damaged)
    }

    fn data(&self, (table, rectangles): &Counted) -> PyResult<mixture::Data> {
        Ok(mixture::Data::new(
            self.0.k,
            row_major(table)?.to_vec(),
            row_major(rectangles)?,
        ))
    }

    /// The first `width` numbers for each draw, and so on, written by runs of draws in parallel.
    fn each<'py>(
        &self,
        py: Python<'py>,
        stored: &Stored,
        (width, threads): (usize, usize),
        write: impl Fn(usize, &Draw, &mut Expansion, &mut [f64]) -> Option<()> + Sync,
    ) -> PyResult<Flat<'py, f64>> {
        let draws = self.draws(stored)?;
        let mut out = vec![0.0; draws.len() * width];
        let run = draws.len().div_ceil(4 * threads).max(1);
        let job = |control: &Control| {
            let tasks = out.chunks_mut(run * width.max(1)).enumerate();
            parallel::map(tasks, threads, |(task, out)| {
                let mut space = Expansion::new(self.0.k);
                let rows = (task * run..).zip(out.chunks_mut(width));
                rows.take_while(|_| !control.stopped())
                    .try_for_each(|(i, out)| write(i, &draws[i], &mut space, out))
            })
        };
        interruptible(py, None, job)?
            .into_iter()
            .collect::<Option<()>>()
            .ok_or_else(damaged)?;
        Ok(out.into_pyarray(py))
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(
        k: usize,
        low: f64,
        high: f64,
        mallows: Option<f64>,
        listed: Option<(Matrix<u16>, Vector<f64>)>,
    ) -> PyResult<Self> {
        let listed = match listed {
            Some((columns, shares)) => {
                let (columns, shares) =
                    (row_major(&columns)?.to_vec(), row_major(&shares)?.to_vec());
                if columns.len() != k * shares.len() || columns.iter().any(|&h| usize::from(h) >= k)
                {
                    return Err(damaged());
                }
                Some(Listed { columns, shares })
            }
            None => None,
        };
        Ok(Self(Arc::new(mixture::Model {
            k,
            listed,
            low,
            high,
            mallows,
        })))
    }

    /// The doubly stochastic matrix of each draw.
    fn matrices<'py>(
        &self,
        py: Python<'py>,
        stored: Stored,
        seeds: Vector<u64>,
        threads: usize,
    ) -> PyResult<Flat<'py, f64>> {
        let seeds = row_major(&seeds)?;
        self.each(
            py,
            &stored,
            (self.0.k * self.0.k, threads),
            |i, draw, space, out| {
                draw.expand(*seeds.get(i)?, space)
                    .map(|()| space.matrix(out))
            },
        )
    }

    /// The permutations and weights of the first draw, and its weight on the base measure.
    fn components<'py>(
        &self,
        py: Python<'py>,
        stored: Stored,
        seed: u64,
    ) -> PyResult<(Flat<'py, u16>, Flat<'py, f64>, f64)> {
        let mut space = Expansion::new(self.0.k);
        let draws = self.draws(&stored)?;
        draws
            .first()
            .and_then(|draw| draw.expand(seed, &mut space))
            .ok_or_else(damaged)?;
        Ok((
            space.atoms.columns.into_pyarray(py),
            space.atoms.weights.into_pyarray(py),
            space.residual,
        ))
    }

    /// For each draw, the mean weights of the listed permutations, or else of those in `columns`.
    fn weights<'py>(
        &self,
        py: Python<'py>,
        stored: Stored,
        columns: Matrix<u16>,
        threads: usize,
    ) -> PyResult<Flat<'py, f64>> {
        let columns = row_major(&columns)?;
        self.each(
            py,
            &stored,
            (columns.len() / self.0.k, threads),
            |_, draw, space, out| draw.weights_of(columns, space, out),
        )
    }

    fn mean_weights<'py>(&self, py: Python<'py>, stored: Stored) -> PyResult<Flat<'py, f64>> {
        let draws = self.draws(&stored)?;
        let weights = interruptible(py, None, |control| {
            mixture::mean_weights(self.0.k, &draws, control)
        })?;
        Ok(weights.ok_or_else(damaged)?.into_pyarray(py))
    }

    fn exact_log_evidence(
        &self,
        table: Matrix<f64>,
        alphas: Vec<f64>,
    ) -> PyResult<Option<Vec<f64>>> {
        Ok(mixture::log_evidence(&self.0, row_major(&table)?, &alphas))
    }

    /// One estimate for each concentration and seed; `effort` is the batches and the tries.
    fn sequential_log_evidence(
        &self,
        py: Python<'_>,
        data: Counted,
        starts: Vec<(f64, u64)>,
        effort: (usize, usize),
        threads: usize,
    ) -> PyResult<Vec<f64>> {
        let data = Arc::new(self.data(&data)?);
        interruptible(py, None, |control| {
            parallel::map(starts, threads, |(alpha, seed)| {
                let given = || (self.0.clone(), data.clone());
                if control.stopped() {
                    0.0
                } else {
                    mixture::sequential_log_evidence(given(), alpha, effort, seed, control)
                }
            })
        })
    }

    /// A weighted partition for each pair of parameters and seed: its log weight, its number of
    /// blocks and its bytes.
    fn importance<'py>(
        &self,
        py: Python<'py>,
        data: Counted,
        starts: Vec<(Pair, u64)>,
        threads: usize,
    ) -> PyResult<Vec<(f64, usize, Bound<'py, PyBytes>)>> {
        let (data, run) = (self.data(&data)?, starts.len().div_ceil(threads).max(1));
        let runs = interruptible(py, None, |control| {
            parallel::map(starts.chunks(run), threads, |starts| {
                let mut sampler = Importance::new(&data);
                let starts = starts.iter().take_while(|_| !control.stopped());
                let draws = starts.map(|&(pair, seed)| sampler.draw(parameters(pair), seed));
                draws.collect::<Vec<_>>()
            })
        })?;
        let convert = |draw: mixture::Weighted| {
            (
                draw.log_weight,
                draw.blocks,
                PyBytes::new(py, &draw.partition),
            )
        };
        Ok(runs.into_iter().flatten().map(convert).collect())
    }

    /// One chain for each pair of parameters and seed.
    fn chains(
        &self,
        py: Python<'_>,
        data: Counted,
        starts: Vec<(Pair, u64)>,
        sparse: Option<f64>,
        threads: usize,
    ) -> PyResult<Chains> {
        let data = Arc::new(self.data(&data)?);
        let start =
            |(pair, seed)| Chain::new(self.0.clone(), data.clone(), parameters(pair), sparse, seed);
        let chains = py.detach(|| parallel::map(starts, threads, start));
        Ok(Chains {
            model: self.0.clone(),
            chains,
            threads,
        })
    }
}

#[pyclass]
struct Chains {
    model: Arc<mixture::Model>,
    chains: Vec<Chain>,
    threads: usize,
}

impl Chains {
    fn each<T: Send, R: Send>(
        &mut self,
        py: Python<'_>,
        tick: Option<Py<PyAny>>,
        tasks: Vec<T>,
        work: impl Fn(&mut Chain, T, &Control) -> R + Sync,
    ) -> PyResult<Vec<R>> {
        interruptible(py, tick.as_ref(), |control| {
            let tasks = self.chains.iter_mut().zip(tasks);
            parallel::map(tasks, self.threads, |(chain, task)| {
                work(chain, task, control)
            })
        })
    }
}

#[pymethods]
impl Chains {
    fn warm_up(&mut self, py: Python<'_>, sweeps: usize, tick: Option<Py<PyAny>>) -> PyResult<()> {
        self.each(py, tick, vec![sweeps; self.chains.len()], Chain::warm_up)
            .map(drop)
    }

    /// For each chain, as many partitions and rows of monitored values as `draws` asks of it.
    fn run<'py>(
        &mut self,
        py: Python<'py>,
        draws: Vec<usize>,
        thin: usize,
        cells: Vec<usize>,
        keep: bool,
        tick: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Recorded<'py>>> {
        let traces = self.each(py, tick, draws, |chain, draws, control| {
            chain.run(draws, thin, &cells, keep, control)
        })?;
        let convert = |trace: mixture::Trace| {
            let partitions = trace
                .partitions
                .into_iter()
                .map(|bytes| PyBytes::new(py, &bytes));
            (partitions.collect(), trace.values.into_pyarray(py))
        };
        Ok(traces.into_iter().map(convert).collect())
    }

    /// Each chain's passes: up from a pair of parameters, or down for `None`.
    fn anneal(
        &mut self,
        py: Python<'_>,
        starts: Vec<Vec<Option<Pair>>>,
        stages: usize,
    ) -> PyResult<Vec<Vec<[f64; 3]>>> {
        self.each(py, None, starts, |chain, starts, control| {
            let passes = starts
                .into_iter()
                .filter_map(|from| chain.anneal(from.map(parameters), stages, control));
            passes
                .map(|pass| {
                    [
                        pass.parameters.alpha,
                        pass.parameters.theta,
                        pass.log_weight,
                    ]
                })
                .collect()
        })
    }

    fn divergences(&self) -> u64 {
        self.chains.iter().map(Chain::divergences).sum()
    }

    /// Hands over the last chain, to be stepped with changing data.
    fn conditional(&mut self) -> Option<ConditionalChain> {
        let chain = mixture::ConditionalChain::new(self.model.clone(), self.chains.pop()?);
        Some(ConditionalChain {
            model: Model(self.model.clone()),
            chain,
        })
    }
}

#[pyclass]
struct ConditionalChain {
    model: Model,
    chain: mixture::ConditionalChain,
}

#[pymethods]
impl ConditionalChain {
    fn step(&mut self, py: Python<'_>, data: Counted, sweeps: usize, tune: bool) -> PyResult<()> {
        let data = self.model.data(&data)?;
        py.detach(|| self.chain.step(data, sweeps, tune));
        Ok(())
    }

    /// The partition, parameters, seed and doubly stochastic matrix of the current draw.
    fn state<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>, Pair, u64, Flat<'py, f64>) {
        let (state, mut matrix) = (&self.chain, vec![0.0; self.model.0.k.pow(2)]);
        state.expansion().matrix(&mut matrix);
        let Parameters { alpha, theta } = state.parameters();
        (
            PyBytes::new(py, &state.partition),
            [alpha, theta],
            state.seed,
            matrix.into_pyarray(py),
        )
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MALLOWS_SCALE", MALLOWS_SCALE)?;
    module.add("MALLOWS_LIMIT", MALLOWS_LIMIT)?;
    module.add_class::<Model>()?;
    module.add_class::<Chains>()?;
    module.add_class::<ConditionalChain>()
}
