//! Checkerboards: laws on the unit square with a constant density on each cell of a grid.

mod axis;
mod batch;
mod board;
mod count;
mod rebin;
mod sample;

pub use axis::{Axis, Cover};
pub use batch::{Batch, Rows, Spans};
pub use board::{Board, Grid, Sums, sum};
pub use count::{Counted, count};
