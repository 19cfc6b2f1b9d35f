//! Bindings of the sampler of many variables, and of the questions put to its draws.

use std::sync::Arc;

use frechetbayes_core::multivariate::{
    self as core, Batch, Chain, Conditional, Data, GAP_BINS, KNOTS, Mixture, Pair, Record,
    Recording, Row, Warp,
};
use frechetbayes_core::parallel;
use numpy::{PyReadonlyArrayDyn, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::runtime::{interruptible, require, row_major};

type Floats<'py> = PyReadonlyArrayDyn<'py, f64>;
type Out<'py> = PyReadwriteArrayDyn<'py, f64>;

/// The attributes of `multivariate.copulas.Rows`.
#[derive(FromPyObject)]
struct Rows<'py> {
    low: Floats<'py>,
    high: Floats<'py>,
    codes: PyReadonlyArrayDyn<'py, i64>,
}

/// An array of three axes, whose first may have length 1 and then serves every position.
#[derive(Clone, Copy)]
struct Stack<'a, T> {
    items: &'a [T],
    shape: [usize; 3],
}

impl<'a, T: numpy::Element> Stack<'a, T> {
    fn new(array: &'a PyReadonlyArrayDyn<T>) -> PyResult<Self> {
        require(array.ndim() == 3, "the array must have three axes")?;
        Ok(Self {
            items: row_major(array)?,
            shape: std::array::from_fn(|i| array.shape()[i]),
        })
    }

    fn layer(&self, index: usize) -> &'a [T] {
        let size = self.shape[1] * self.shape[2];
        &self.items[index % self.shape[0] * size..][..size]
    }

    fn row(&self, index: usize, row: usize) -> &'a [T] {
        &self.layer(index)[row * self.shape[2]..][..self.shape[2]]
    }
}

impl Rows<'_> {
    /// The row at a position, as one draw sees it.
    fn reader<'a>(&'a self) -> PyResult<impl Fn(usize, usize) -> Row<'a> + Sync> {
        let (low, high, codes) = (
            Stack::new(&self.low)?,
            Stack::new(&self.high)?,
            Stack::new(&self.codes)?,
        );
        Ok(move |draw, i| Row {
            low: low.row(draw, i),
            high: high.row(draw, i),
            codes: codes.row(draw, i),
        })
    }
}

/// `count` equal parts, which may be empty.
fn parts<T>(items: &mut [T], count: usize) -> impl Iterator<Item = &mut [T]> {
    let size = items.len() / count.max(1);
    items
        .chunks_mut(size.max(1))
        .chain(std::iter::repeat_with(Default::default))
        .take(count)
}

#[pyclass]
struct Chains {
    chains: Vec<Chain>,
    threads: usize,
}

#[pymethods]
impl Chains {
    /// `columns` holds the rows' arrays transposed, with a variable on each line.
    #[new]
    fn new(
        columns: Rows,
        levels: Vec<usize>,
        weights: Floats,
        seeds: Vec<u64>,
        threads: usize,
    ) -> PyResult<Self> {
        let (width, ends) = (
            columns.low.shape()[0],
            (row_major(&columns.low)?, row_major(&columns.high)?),
        );
        let (py, codes, weights) = (
            weights.py(),
            row_major(&columns.codes)?,
            row_major(&weights)?,
        );
        let chains = py.detach(|| {
            let data = Arc::new(Data::new(width, ends, codes, &levels, weights));
            seeds.iter().map(|&seed| Chain::new(&data, seed)).collect()
        });
        Ok(Self { chains, threads })
    }

    fn warm_up(&mut self, py: Python, rows: usize, sweeps: usize, tick: Py<PyAny>) -> PyResult<()> {
        interruptible(py, Some(&tick), |control| {
            parallel::map(&mut self.chains, self.threads, |chain| {
                chain.warm_up(rows, sweeps, control)
            });
        })
    }

    /// Fills arrays of zeros whose first axes are chain and draw, in the order of `Record`.
    fn run(
        &mut self,
        out: (Out, PyReadwriteArrayDyn<f32>, [Out; 4]),
        design: (PyReadonlyArrayDyn<usize>, Floats),
        noise: Vec<f64>,
        thin: usize,
        tick: Py<PyAny>,
    ) -> PyResult<()> {
        let ((mut tails, mut moments, mut rest), (units, replicates)) = (out, design);
        let (py, draws, size) = (tails.py(), tails.shape()[1], tails.len());
        let (units, replicates) = (row_major(&units)?.to_vec(), Stack::new(&replicates)?);
        let recording = Recording { units, noise };
        let mut moments = parts(moments.as_slice_mut()?, size);
        let rest = rest
            .iter_mut()
            .map(|out| Ok(parts(out.as_slice_mut()?, size)));
        let mut rest = rest.collect::<PyResult<Vec<_>>>()?;
        let mut records = tails
            .as_slice_mut()?
            .iter_mut()
            .enumerate()
            .map_while(|(i, tail)| {
                Some(Record {
                    tail,
                    moments: moments.next()?,
                    weights: rest[0].next()?,
                    probabilities: rest[1].next()?,
                    warps: rest[2].next()?,
                    gaps: rest[3].next()?,
                    replicate: replicates.row(i / draws, i % draws),
                })
            });
        let own = |chain| (chain, records.by_ref().take(draws).collect());
        let tasks: Vec<(&mut Chain, Vec<Record>)> = self.chains.iter_mut().map(own).collect();
        interruptible(py, Some(&tick), |control| {
            parallel::map(tasks, self.threads, |(chain, records)| {
                for record in records.into_iter().take_while(|_| !control.stopped()) {
                    chain.run(thin, control);
                    chain.record(&recording, record);
                }
            });
        })
    }
}

/// The attributes of `multivariate.copulas.Mixtures`.
#[derive(FromPyObject)]
struct Draws<'py> {
    tails: Floats<'py>,
    weights: Floats<'py>,
    moments: PyReadonlyArrayDyn<'py, f32>,
    width: usize,
    variables: Vec<usize>,
    probabilities: Floats<'py>,
    levels: Vec<usize>,
}

impl Draws<'_> {
    /// Calls `work` with each draw, its position and its part of `out`.
    fn each(
        &self,
        mut out: Out,
        threads: usize,
        work: impl Fn(&Mixture, usize, &mut [f64]) + Sync,
    ) -> PyResult<()> {
        let batch = Batch {
            tails: row_major(&self.tails)?,
            weights: row_major(&self.weights)?,
            moments: row_major(&self.moments)?,
            width: self.width,
            variables: &self.variables,
            probabilities: row_major(&self.probabilities)?,
            levels: &self.levels,
        };
        let tasks: Vec<_> = parts(out.as_slice_mut()?, batch.tails.len())
            .enumerate()
            .collect();
        interruptible(self.tails.py(), None, |control| {
            parallel::map(tasks, threads, |(index, out)| {
                if !control.stopped() {
                    work(&batch.draw(index), index, out);
                }
            });
        })
    }
}

#[pyfunction]
fn log_density(draws: Draws, rows: Rows, noise: Floats, out: Out, threads: usize) -> PyResult<()> {
    let (row, noise) = (rows.reader()?, Stack::new(&noise)?);
    draws.each(out, threads, |mixture, index, out| {
        let mut conditional = Conditional::new(mixture);
        for (i, out) in out.iter_mut().enumerate() {
            conditional.set(row(index, i));
            *out = conditional.log_density(noise.layer(index));
        }
    })
}

/// `noise` has a layer for each row of each draw, or fewer, which then repeat.
#[pyfunction]
fn sample(draws: Draws, rows: Rows, noise: Floats, out: Out, threads: usize) -> PyResult<()> {
    let (row, noise, count) = (rows.reader()?, Stack::new(&noise)?, out.shape()[1]);
    draws.each(out, threads, |mixture, index, out| {
        let mut conditional = Conditional::new(mixture);
        for (i, out) in parts(out, count).enumerate() {
            conditional.set(row(index, i));
            conditional.sample(row(index, i), noise.layer(index * count + i), out);
        }
    })
}

#[pyfunction]
fn given_one(
    draws: Draws,
    given: PyReadonlyArrayDyn<usize>,
    noise: Floats,
    out: Out,
    threads: usize,
) -> PyResult<()> {
    let (given, noise) = (row_major(&given)?, row_major(&noise)?);
    draws.each(out, threads, |mixture, _, out| {
        core::given_one(mixture, given, noise, out)
    })
}

/// The first variable's own normal score at each of the `scores` before its warp.
#[pyfunction]
fn margin_scores(
    draws: Draws,
    warps: Floats,
    scores: Vec<f64>,
    out: Out,
    threads: usize,
) -> PyResult<()> {
    let warps = row_major(&warps)?;
    draws.each(out, threads, |mixture, index, out| {
        let own = &warps[index * (KNOTS + 1)..];
        let warp = Warp::new(own[0], std::array::from_fn(|m| own[m + 1]));
        out.iter_mut()
            .zip(&scores)
            .for_each(|(out, &score)| *out = warp.apply(score).0);
        mixture.score(0, out);
    })
}

#[pyfunction]
fn rank_correlations(draws: Draws, out: Out, threads: usize) -> PyResult<()> {
    draws.each(out, threads, |mixture, _, out| {
        core::rank_correlations(mixture, out)
    })
}

#[pyfunction]
fn kendall_tau(draws: Draws, out: Out, threads: usize) -> PyResult<()> {
    draws.each(out, threads, |mixture, _, out| {
        core::kendall_tau(mixture, out)
    })
}

#[pyfunction]
fn cell_masses(
    draws: Draws,
    x_edges: Floats,
    y_edges: Floats,
    out: Out,
    threads: usize,
) -> PyResult<()> {
    let (x, y) = (Stack::new(&x_edges)?, Stack::new(&y_edges)?);
    draws.each(out, threads, |mixture, index, out| {
        Pair::new(mixture).cell_masses([x.layer(index), y.layer(index)], out)
    })
}

/// `given` holds the two ends of each interval, and `levels` a row for each or one for all.
#[pyfunction]
fn conditional(
    draws: Draws,
    given: Floats,
    levels: Floats,
    inverse: bool,
    out: Out,
    threads: usize,
) -> PyResult<()> {
    let (given, levels) = (Stack::new(&given)?, Stack::new(&levels)?);
    draws.each(out, threads, |mixture, index, out| {
        let pair = Pair::new(mixture);
        for (i, out) in parts(out, given.shape[1]).enumerate() {
            let (ends, levels) = (given.row(index, i), levels.row(index, i % levels.shape[1]));
            pair.conditional((ends[0], ends[1]), levels, inverse, out);
        }
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("COMPONENTS", core::COMPONENTS)?;
    module.add("KNOTS", KNOTS)?;
    module.add("GAP_BINS", GAP_BINS)?;
    module.add_class::<Chains>()?;
    module.add_function(wrap_pyfunction!(log_density, module)?)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(given_one, module)?)?;
    module.add_function(wrap_pyfunction!(margin_scores, module)?)?;
    module.add_function(wrap_pyfunction!(rank_correlations, module)?)?;
    module.add_function(wrap_pyfunction!(kendall_tau, module)?)?;
    module.add_function(wrap_pyfunction!(conditional, module)?)?;
    module.add_function(wrap_pyfunction!(cell_masses, module)?)
}
