//! Contingency tables of any number of variables, with given margins.
//!
//! The logarithm of a table is that of a centre, plus a sum of random effects, plus the effects
//! that raking adds to meet the `Margins`. A `Transport` maps standard normal coordinates to tables
//! that follow the prior, or nearly follow the posterior. A `Chain` samples the exact posterior in
//! those coordinates.

mod chain;
mod linear;
mod posterior;
mod raking;
mod transport;

pub use chain::Chain;
pub use linear::Linear;
pub use posterior::Posterior;
pub use raking::Margins;
pub use transport::{Effects, Normal, RandomMargins, Transport};
