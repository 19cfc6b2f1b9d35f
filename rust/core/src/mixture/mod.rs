//! Dirichlet mixtures of permutation densities: samplers, evidence and draws.
//!
//! The weights of the permutations are a normalised gamma process. Given which observations
//! share an atom of that process, the posterior is conjugate, so that partition is the state of
//! every chain and, with a seed, the stored form of a draw.

mod anneal;
mod atoms;
mod chain;
mod data;
mod dense;
mod draws;
mod exact;
mod hmc;
mod listed;
mod model;
mod moves;
mod partition;
mod pivot;
mod process;
mod relations;
mod seating;
mod sparse;
mod table;
mod variates;

pub use atoms::Atoms;
pub use chain::{Chain, Following, Pass, Trace, seated_log_evidence};
pub use data::Data;
pub use draws::{Draw, mean_weights};
pub use exact::log_evidence;
pub use model::{Listed, Model};
