//! Gaussian fields, exponentiated and scaled to exact margins, and their posteriors.
//!
//! A `Surface` turns coefficients into a table of masses. `Data` give such a table a likelihood,
//! directly or as the weights of a `Spline` copula. `approximate` finds a Gaussian close to the
//! posterior, `refine` brings it closer, and a `Chain` samples the posterior itself in the
//! coordinates of that Gaussian.

mod anneal;
mod chain;
mod copulas;
mod data;
mod family;
mod information;
mod laplace;
mod moves;
mod posterior;
mod proposal;
mod quadratic;
mod ranks;
mod refine;
mod spline;
mod state;
mod surface;

pub use crate::numeric::exp;
pub use anneal::anneal;
pub use chain::Chain;
pub use copulas::Copulas;
pub use data::{Data, Side};
pub use family::Family;
pub use laplace::{approximate, carry_over};
pub use posterior::Approximation;
pub use quadratic::Scales;
pub use ranks::Ladder;
pub use refine::refine;
pub use spline::{Bands, Spline};
pub use state::Draw;
pub use surface::{Rotated, Surface, expand};
