//! The numerics of frechetbayes. Arrays are row-major slices, checked by the caller.

pub mod birkhoff;
pub mod brownian;
pub mod checkerboard;
pub mod dirichlet_mean;
pub mod field;
pub mod margins;
pub mod mcmc;
pub mod mixture;
pub mod multivariate;
pub mod numeric;
pub mod parallel;
pub mod permutations;
pub mod rearrangement;
pub mod scaling;
pub mod series;
pub mod table;
pub mod weights;
