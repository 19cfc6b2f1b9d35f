//! Gaussian fields, exponentiated and scaled to exact margins, and their posteriors.
//!
//! A `Surface` turns the coefficients of its `Features` into a table of masses, which are the
//! weights of a `Spline` copula. `Data` give such a table a likelihood. `approximate` fits a
//! Gaussian law to the posterior, and a `Chain` samples the posterior itself in the coordinates in
//! which that law is standard normal.

mod anneal;
mod chain;
mod copulas;
mod correction;
mod data;
mod family;
mod features;
mod information;
mod moves;
mod optimise;
mod posterior;
mod proposal;
mod quadratic;
mod quadrature;
mod ranks;
mod spline;
mod state;
mod surface;
#[cfg(test)]
mod tests;
mod variational;

pub use anneal::anneal;
pub use chain::Chain;
pub use copulas::Copulas;
pub use correction::Corrector;
pub use data::{Axis, Data};
pub use family::Family;
pub use features::Features;
pub use posterior::Approximation;
pub use quadratic::Scales;
pub use ranks::OrderStatistics;
pub use spline::{Bands, Spline};
pub use state::Draw;
pub use surface::{Surface, expand};
pub use variational::{Start, approximate};
