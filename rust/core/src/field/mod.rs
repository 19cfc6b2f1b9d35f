//! Gaussian fields, exponentiated and scaled to exact margins, and their posteriors.
//!
//! A `Surface` turns coefficients into a table of masses. `Data` give such a table a likelihood,
//! directly or as the weights of a `Spline` copula. `approximate` finds a Gaussian close to the
//! posterior, and a `Chain` samples the posterior itself in the coordinates of that Gaussian.

mod chain;
mod copulas;
mod data;
mod information;
mod laplace;
mod posterior;
mod proposal;
mod quadratic;
mod ranks;
mod spline;
mod surface;

pub use chain::{Chain, Draw, anneal};
pub use copulas::Copulas;
pub use data::{Data, Side};
pub use laplace::{approximate, carry_over};
pub use posterior::Approximation;
pub use quadratic::Scales;
pub use spline::{Bands, Spline};
pub use surface::{Rotated, Surface, exp};
