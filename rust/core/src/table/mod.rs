//! The posterior of a contingency table with known margins.
//!
//! The logarithm of the table is that of a centre, plus a Gaussian field, plus the row and column
//! effects that restore the margins. With the likelihood replaced by a quadratic (`Sites`), the
//! field's posterior is a `Gaussian` known exactly at every value of the hyperparameters, at a cost
//! linear in the cells. A `Chain` samples the true posterior in the standard coordinates of that.

mod chain;
mod gaussian;
mod sites;

pub use chain::{Chain, anneal};
pub use gaussian::Prior;
pub use sites::Posterior;
