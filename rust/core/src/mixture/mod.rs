//! Dirichlet mixtures of permutation densities: samplers, evidence and draws.
//!
//! The weights of the permutations are a normalised gamma process. Given which observations
//! share an atom of that process, the posterior is conjugate, so that partition is the state of
//! every chain and, with a seed, the stored form of a draw.

mod anneal;
mod atoms;
mod blocks;
mod chain;
mod data;
mod dense;
mod draws;
mod exact;
mod gamma_process;
mod hmc;
mod importance;
mod listed;
mod mean_weights;
mod model;
mod moves;
mod partition;
mod process;
mod relations;
mod restaurant;
mod sparse;
mod table;

pub use chain::{Chain, ConditionalChain, Pass, Trace, sequential_log_evidence};
pub use data::Data;
pub use draws::{Draw, Expansion};
pub use exact::log_evidence;
pub use importance::{Importance, Weighted};
pub use mean_weights::mean_weights;
pub use model::{Listed, MALLOWS_LIMIT, MALLOWS_SCALE, Model, Parameters};
